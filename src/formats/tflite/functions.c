/* Functions of one number. Of codes, most are a table that is filled as the reference computes. */
#include <math.h>
#include <stdlib.h>

#include "formats/tflite/translations.h"
#include "ops/quant/fixed.h"

/* The centred result for a centred input. */
typedef int64_t code_rule(const tz_tfl_node *n, int32_t x, void *context);

static tz_value *tabulate(tz_builder *b, const tz_tfl_node *n, code_rule *rule, void *context) {
    const tz_tfl_tensor *x = n->in[0], *y = n->out[0];
    if (!tz_tfl_all_coded(b, n, 1)) return NULL;
    const int count = 1 << tz_dtype(x->dtype)->bits, lowest = (int)tz_dtype_lowest(x->dtype);
    const int64_t low = (int64_t)tz_dtype_lowest(y->dtype),
                  high = (int64_t)tz_dtype_highest(y->dtype);
    const tz_data *table = tz_tfl_new_table(n, y->dtype, count);
    for (int code = lowest; code < lowest + count; code++) {
        const int64_t result = rule(n, code - x->zero, context) + y->zero;
        tz_set_i64(table, code & (count - 1), tz_max(tz_min(result, high), low));
    }
    return tz_tfl_look_up(b, x->value, table);
}

static int64_t whole(float x) { return (int64_t)fminf(fmaxf(x, -0x1p30F), 0x1p30F); }

static int64_t recode(const tz_tfl_node *n, int32_t centred, void *context) {
    (void)context;
    const tz_tfl_tensor *x = n->in[0];
    const float ratio = x->scale * (1 / n->out[0]->scale);
    return whole(roundf((float)(centred + x->zero) * ratio + (float)-x->zero * ratio));
}

tz_value *tz_tfl_recoded(tz_builder *b, const tz_tfl_node *n, int input) {
    const tz_tfl_tensor *x = n->in[input], *y = n->out[0];
    if (!tz_tfl_is_coded(x) || !tz_tfl_is_coded(y) || (x->scale == y->scale && x->zero == y->zero))
        return x->value;
    tz_tfl_node alone = *n;
    alone.in += input;
    return tabulate(b, &alone, recode, NULL);
}

/* ---- Sampled functions ---- */

typedef double real_function(double x, const void *node);

static int64_t sample(const tz_tfl_node *n, int32_t x, void *context) {
    tz_curve *curve = context;
    if (n->in[0]->dtype == TAZZA_INT16) return tz_curve_at(curve, x + n->in[0]->zero);
    const float y = (float)curve->function(n->in[0]->scale * (float)x, n);
    return whole(roundf(y * (1 / n->out[0]->scale)));
}

/* The node's spelling on real numbers, and `function` on codes. */
static tz_value *sampled(tz_builder *b, tz_tfl_node *n, real_function *function) {
    const tz_tfl_tensor *x = n->in[0], *y = n->out[0];
    if (!tz_tfl_is_coded(x)) return tz_tfl_plain(b, n);
    tz_curve curve = {function, n, x->scale, y->scale, x->zero, y->zero, .in_float32 = true};
    return tabulate(b, n, sample, &curve);
}

static double real_exp(double x, const void *node) { return (void)node, expf((float)x); }
static double real_sin(double x, const void *node) { return (void)node, sinf((float)x); }
static double real_cos(double x, const void *node) { return (void)node, cosf((float)x); }
static double real_tanh(double x, const void *node) { return (void)node, tanhf((float)x); }
static double real_elu(double x, const void *node) {
    return (void)node, x < 0 ? expm1f((float)x) : x;
}
static double real_sigmoid(double x, const void *node) {
    return (void)node, 1 / (1 + expf((float)-x));
}

static double real_log(double x, const void *node) {
    const tz_tfl_tensor *y = ((const tz_tfl_node *)node)->out[0];
    return x > 0 ? logf((float)x) : (tz_dtype_lowest(y->dtype) - y->zero) * y->scale;
}

static double real_rsqrt(double x, const void *node) {
    return x > 0 ? 1 / sqrtf((float)x) : INT16_MAX * ((const tz_tfl_node *)node)->out[0]->scale;
}

static double real_gelu(double wide, const void *node) {
    const float x = (float)wide, root = (float)(M_2_SQRTPI * M_SQRT1_2);
    if (!tz_tfl_byte(node, 0)) return 0.5F * x * erfcf(x * (float)-M_SQRT1_2);
    return 0.5F * x * (1 + tanhf(root * (x + 0.044715F * x * x * x)));
}

tz_value *tz_tfl_exp(tz_builder *b, tz_tfl_node *n) { return sampled(b, n, real_exp); }
tz_value *tz_tfl_log(tz_builder *b, tz_tfl_node *n) { return sampled(b, n, real_log); }
tz_value *tz_tfl_sin(tz_builder *b, tz_tfl_node *n) { return sampled(b, n, real_sin); }
tz_value *tz_tfl_cos(tz_builder *b, tz_tfl_node *n) { return sampled(b, n, real_cos); }
tz_value *tz_tfl_elu(tz_builder *b, tz_tfl_node *n) { return sampled(b, n, real_elu); }

tz_value *tz_tfl_gelu(tz_builder *b, tz_tfl_node *n) {
    if (tz_tfl_is_coded(n->in[0])) return sampled(b, n, real_gelu);
    return APPLY(b, tz_tfl_byte(n, 0) ? "Gelu approximate=tanh" : "Gelu", n->in[0]->value);
}

/* ---- Sigmoid and tanh of 16 bits, which share 256 points of the sigmoid, 1/24 apart ---- */

typedef struct s_curve {
    bool is_tanh;
    int64_t multiplier;
    int shift;
    int32_t points[256];
} s_curve;

static double sigmoid_at(double point) { return 65536 / (1 + exp(-point / 24)); }

static int64_t follow_s_curve(const tz_tfl_node *n, int32_t x, void *context) {
    (void)n;
    const s_curve *s = context;
    const int64_t position = (x * s->multiplier + ((int64_t)1 << s->shift >> 1)) >> s->shift;
    const int bits = s->is_tanh ? 8 : 9;
    const int64_t i = llabs(position) >> bits, between = llabs(position) & ((1 << bits) - 1);
    const int64_t y = i < UINT8_MAX
                          ? (s->points[i] << bits) + between * (s->points[i + 1] - s->points[i])
                      : s->is_tanh ? UINT16_MAX << 8
                                   : INT16_MAX << 10;
    if (s->is_tanh) return (position < 0 ? (1 << 23) - y + 127 : y - (1 << 23) + 128) >> 8;
    return (position < 0 ? (1 << 25) - y + 511 : y + 512) >> 10;
}

static tz_value *s_shaped(tz_builder *b, tz_tfl_node *n, real_function *function) {
    if (n->in[0]->dtype != TAZZA_INT16) return sampled(b, n, function);
    s_curve s = {.is_tanh = function == real_tanh};
    /* Each is raised by half of what the lines to its neighbours lose at their middles. */
    for (int i = 0; i < UINT8_MAX; i++)
        s.points[i] =
            (int32_t)lround(1.5 * sigmoid_at(i) - (sigmoid_at(i - 0.5) + sigmoid_at(i + 0.5)) / 4);
    s.points[UINT8_MAX] = UINT16_MAX;
    double multiplier = fmin(n->in[0]->scale * 4096.0 * 3, INT32_MAX);
    for (; multiplier <= INT16_MAX / 2.0 && s.shift <= 30; s.shift++) multiplier *= 2;
    s.multiplier = (int64_t)multiplier;
    return tabulate(b, n, follow_s_curve, &s);
}

tz_value *tz_tfl_logistic(tz_builder *b, tz_tfl_node *n) { return s_shaped(b, n, real_sigmoid); }
tz_value *tz_tfl_tanh(tz_builder *b, tz_tfl_node *n) { return s_shaped(b, n, real_tanh); }

/* ---- Functions with integer arithmetic of their own ---- */

static float ratio_of(const tz_tfl_node *n) { return n->in[0]->scale / n->out[0]->scale; }

/* `context` has the factors from zero up, and below. */
static int64_t follow_lines(const tz_tfl_node *n, int32_t x, void *context) {
    (void)n;
    const tz_fixed factor = ((const tz_fixed *)context)[x < 0];
    return factor.mantissa >= 0
               ? tz_rescale_twice(x, factor)
               : -(int64_t)tz_rescale_twice(x, (tz_fixed){-factor.mantissa, factor.exponent});
}

tz_value *tz_tfl_leaky_relu(tz_builder *b, tz_tfl_node *n) {
    const float alpha = tz_flat_float(n->options, 0);
    if (!tz_tfl_is_coded(n->in[0]))
        return tz_emit(b, TZ_IN(n->in[0]->value), "LeakyRelu alpha=%a", alpha);
    tz_fixed factors[] = {tz_fixed_of(ratio_of(n)),
                          tz_fixed_of(n->in[0]->scale * alpha / n->out[0]->scale)};
    return tabulate(b, n, follow_lines, factors);
}

static int64_t code_abs(const tz_tfl_node *n, int32_t x, void *context) {
    return (void)context, tz_rescale_twice(abs(x), tz_fixed_of(ratio_of(n)));
}

tz_value *tz_tfl_abs(tz_builder *b, tz_tfl_node *n) {
    return tz_tfl_is_coded(n->in[0]) ? tabulate(b, n, code_abs, NULL) : tz_tfl_plain(b, n);
}

static int64_t code_sqrt(const tz_tfl_node *n, int32_t x, void *context) {
    return (void)context, whole(sqrtf(n->in[0]->scale * (float)tz_max(x, 0)) / n->out[0]->scale);
}

tz_value *tz_tfl_sqrt(tz_builder *b, tz_tfl_node *n) {
    return tz_tfl_is_coded(n->in[0]) ? tabulate(b, n, code_sqrt, NULL) : tz_tfl_plain(b, n);
}

static int64_t code_rsqrt(const tz_tfl_node *n, int32_t x, void *context) {
    enum { HEADROOM = 20 };
    (void)context;
    if (x <= 0) return INT32_MAX;
    tz_fixed root = tz_fixed_inverse_root(x);
    root.exponent += HEADROOM;
    const double factor = 1. / (sqrtf(n->in[0]->scale) * n->out[0]->scale);
    return tz_rescale_twice(tz_rescale_twice(1, root), tz_fixed_of(ldexp(factor, -HEADROOM)));
}

tz_value *tz_tfl_rsqrt(tz_builder *b, tz_tfl_node *n) {
    const tz_tfl_tensor *x = n->in[0];
    if (!tz_tfl_is_coded(x)) return APPLY(b, "Reciprocal", APPLY(b, "Sqrt", x->value));
    return x->dtype == TAZZA_INT16 ? sampled(b, n, real_rsqrt) : tabulate(b, n, code_rsqrt, NULL);
}

static int64_t to_int16(int64_t x) { return tz_max(tz_min(x, INT16_MAX), INT16_MIN); }

static int64_t times_short(int64_t x, tz_fixed factor) {
    return tz_fixed_multiply(16, x, to_int16(tz_shift_rounding(factor.mantissa, 16)));
}

/* x times a gate, both in 16 bits. */
static int64_t code_hard_swish(const tz_tfl_node *n, int32_t x, void *context) {
    (void)context;
    const float unit = n->in[0]->scale / 128;
    const tz_fixed out = tz_fixed_of(unit / n->out[0]->scale),
                   in = tz_fixed_of(unit / (3.0F / 32768));
    const int64_t fine = x * 128;
    int64_t gate = in.exponent > 0 ? to_int16(fine * ((int64_t)1 << (in.exponent - 1))) : fine;
    gate = times_short(gate, in);
    gate = in.exponent > 0 ? to_int16(2 * gate) : tz_shift_rounding(gate, -in.exponent);
    const int64_t y = ((gate + (1 << 15)) >> 1) * times_short(fine, out) / (1 << 15);
    return tz_shift_rounding(y * ((int64_t)1 << tz_max(out.exponent, 0)), -out.exponent);
}

static double real_hard_swish(double x, const void *node) {
    return (void)node, x * fmin(fmax(x + 3, 0), 6) / 6;
}

tz_value *tz_tfl_hard_swish(tz_builder *b, tz_tfl_node *n) {
    const bool bytes = tz_tfl_is_coded(n->in[0]) && tazza_dtype_size(n->in[0]->dtype) == 1;
    return bytes ? tabulate(b, n, code_hard_swish, NULL) : sampled(b, n, real_hard_swish);
}

/* The spelling is the two bounds. */
tz_value *tz_tfl_relu(tz_builder *b, tz_tfl_node *n) {
    char *end = NULL;
    const double low = strtod(n->op->spelling, &end), high = strtod(end, NULL);
    if (!tz_tfl_is_coded(n->in[0]))
        return isinf(high) ? APPLY(b, "Relu", n->in[0]->value)
                           : tz_tfl_clip(b, n->in[0]->value, low, high);
    if (!tz_tfl_all_coded(b, n, 1)) return NULL;
    tz_value *y = tz_tfl_rescale(b, tz_tfl_centred(b, n->in[0]), ratio_of(n));
    return tz_tfl_encode(b, y, n->out[0], (tz_tfl_bounds){low, high});
}

/* ---- Functions that the reference has for real numbers only ---- */

tz_value *tz_tfl_on_reals(tz_builder *b, tz_tfl_node *n) {
    if (!tz_tfl_is_coded(n->in[0])) return tz_tfl_plain(b, n);
    tz_value *inputs[] = {tz_tfl_real(b, n->in[0]),
                          n->op->inputs > 1 ? tz_tfl_real(b, n->in[1]) : NULL};
    tz_value *y = tz_emit(b, (tz_inputs){inputs, n->op->inputs}, "%s", n->op->spelling);
    return tz_tfl_quantize(b, y, n->out[0]);
}

tz_value *tz_tfl_square(tz_builder *b, tz_tfl_node *n) {
    tz_value *x = tz_tfl_is_coded(n->in[0]) ? tz_tfl_real(b, n->in[0]) : n->in[0]->value;
    return tz_tfl_quantize(b, APPLY(b, "Mul", x, x), n->out[0]);
}
