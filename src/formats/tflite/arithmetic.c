/* Elementwise operators of several inputs. */
#include <math.h>
#include <stdlib.h>

#include "formats/tflite/translations.h"
#include "ops/quant/fixed.h"

enum { ACTIVATION, POWERS_OF_TWO };

static const tz_tfl_bounds unbounded = {-INFINITY, INFINITY};

/* The node's spelling on its inputs as they are: for copies of codes, and for logic. */
tz_value *tz_tfl_plain(tz_builder *b, tz_tfl_node *n) {
    tz_value **inputs = TZ_NEW(b->arena, tz_value *, n->op->inputs);
    for (int i = 0; i < n->op->inputs; i++) inputs[i] = n->in[i]->value;
    return tz_emit(b, (tz_inputs){inputs, n->op->inputs}, "%s", n->op->spelling);
}

static tz_value *activated(tz_builder *b, tz_tfl_node *n) {
    return tz_tfl_activate(b, tz_tfl_plain(b, n), n->out[0], tz_tfl_byte(n, ACTIVATION));
}

static tz_value *encode(tz_builder *b, const tz_tfl_node *n, tz_value *y) {
    return tz_tfl_encode(b, y, n->out[0], tz_tfl_activation_bounds(b, tz_tfl_byte(n, ACTIVATION)));
}

/* An input, widened by `bits` and then brought to the scale `unit`. */
static tz_value *aligned(tz_builder *b, const tz_tfl_tensor *t, int bits, double unit) {
    return tz_tfl_rescale(b, tz_tfl_with(b, "Mul", tz_tfl_centred(b, t), 1 << bits),
                          t->scale / unit);
}

static double common_unit(const tz_tfl_node *n) {
    return 2 * (double)fmaxf(n->in[0]->scale, n->in[1]->scale);
}

/* The exponent of a scale that is nearly a power of two, else NaN. */
static float power_of(const tz_tfl_tensor *t) {
    const float power = logf(t->scale) * (1 / logf(2));
    return fabsf(power - roundf(power)) < 1e-3F ? roundf(power) : NAN;
}

/* Where all scales of 16-bit codes are powers of two, each input is only shifted. */
static bool only_shifts(const tz_tfl_node *n) {
    const float top = power_of(n->out[0]);
    return n->out[0]->dtype == TAZZA_INT16 && n->options.at &&
           tz_flat_int(n->options, POWERS_OF_TWO, TAZZA_UINT8, 1) && power_of(n->in[0]) <= top &&
           power_of(n->in[1]) <= top;
}

static tz_value *shifted(tz_builder *b, const tz_tfl_node *n, int input) {
    return tz_tfl_shift(b, tz_tfl_centred(b, n->in[input]),
                        (int)(power_of(n->out[0]) - power_of(n->in[input])));
}

tz_value *tz_tfl_add(tz_builder *b, tz_tfl_node *n) {
    if (!tz_tfl_is_coded(n->out[0])) return activated(b, n);
    if (!tz_tfl_all_coded(b, n, 2)) return NULL;
    if (only_shifts(n)) {
        tz_value *first = shifted(b, n, 0);
        return encode(b, n, APPLY(b, n->op->spelling, first, shifted(b, n, 1)));
    }
    const int bits = n->out[0]->dtype == TAZZA_INT16 ? 15 : 20;
    const double unit = common_unit(n);
    tz_value *y = aligned(b, n->in[0], bits, unit);
    y = APPLY(b, n->op->spelling, y, aligned(b, n->in[1], bits, unit));
    return encode(b, n, tz_tfl_rescale(b, y, unit / ldexp(n->out[0]->scale, bits)));
}

tz_value *tz_tfl_mul(tz_builder *b, tz_tfl_node *n) {
    if (!tz_tfl_is_coded(n->out[0])) return activated(b, n);
    if (!tz_tfl_all_coded(b, n, 2)) return NULL;
    tz_value *y = tz_tfl_centred(b, n->in[0]);
    y = APPLY(b, "Mul", y, tz_tfl_centred(b, n->in[1]));
    return encode(b, n, tz_tfl_rescale(b, y, n->in[0]->scale * n->in[1]->scale / n->out[0]->scale));
}

/* By the divisor's reciprocal. Division by zero saturates. */
static int64_t divide_codes(int32_t above, int32_t below, tz_fixed factor) {
    if (below < 0) above = -above, below = -below;
    if (!below || !above) return (int64_t)above * INT16_MAX;
    const tz_fixed inverse = tz_fixed_reciprocal(below, 31);
    const int room = __builtin_clz((uint32_t)abs(above)) - 1 + (above < 0 && !(-above & ~above));
    const int64_t quotient =
        tz_fixed_multiply(32, (int64_t)above * ((int64_t)1 << room), inverse.mantissa);
    const int shift = room - inverse.exponent - factor.exponent;
    return tz_shift_rounding(tz_fixed_multiply(32, quotient, factor.mantissa),
                             (int)tz_min(shift, 62));
}

/* Two bytes index a table of every quotient. */
static tz_value *divide_bytes(tz_builder *b, const tz_tfl_node *n) {
    const tz_tfl_tensor *x = n->in[0], *by = n->in[1], *y = n->out[0];
    const tz_tfl_bounds codes =
        tz_tfl_code_bounds(y, tz_tfl_activation_bounds(b, tz_tfl_byte(n, ACTIVATION)));
    const tz_fixed factor = tz_fixed_of(x->scale / (by->scale * y->scale));
    const int lowest = (int)tz_dtype_lowest(y->dtype);
    const tz_data *table = tz_tfl_new_table(n, y->dtype, 1 << 16);
    for (int i = 0; i < table->count; i++) {
        const int64_t code = y->zero + divide_codes((i >> 8) + lowest - x->zero,
                                                    (i & UINT8_MAX) + lowest - by->zero, factor);
        tz_set_f64(table, i, fmin(fmax((double)code, codes.low), codes.high));
    }
    tz_value *index = tz_tfl_with(b, "Mul", tz_emit_as(b, x->value, TAZZA_INT32), 256);
    index = APPLY(b, "Add", index, tz_emit_as(b, by->value, TAZZA_INT32));
    return tz_tfl_look_up(b, tz_tfl_with(b, "Sub", index, 257 * lowest), table);
}

tz_value *tz_tfl_div(tz_builder *b, tz_tfl_node *n) {
    const tz_tfl_tensor *y = n->out[0];
    if (!tz_tfl_is_coded(y)) return activated(b, n);
    if (!tz_tfl_all_coded(b, n, 2)) return NULL;
    if (y->dtype != TAZZA_INT16 && n->in[0]->dtype == y->dtype && n->in[1]->dtype == y->dtype)
        return divide_bytes(b, n);
    tz_value *real = APPLY(b, "Div", tz_tfl_real(b, n->in[0]), tz_tfl_real(b, n->in[1]));
    return tz_tfl_activate(b, tz_tfl_quantize(b, real, y), y, tz_tfl_byte(n, ACTIVATION));
}

tz_value *tz_tfl_squared_difference(tz_builder *b, tz_tfl_node *n) {
    if (!tz_tfl_is_coded(n->out[0])) {
        tz_value *difference = APPLY(b, "Sub", n->in[0]->value, n->in[1]->value);
        return APPLY(b, "Mul", difference, difference);
    }
    if (!tz_tfl_all_coded(b, n, 2)) return NULL;
    const int bits = n->out[0]->dtype == TAZZA_INT16 ? 0 : 7;
    const double unit = common_unit(n);
    tz_value *y = aligned(b, n->in[0], bits, unit);
    y = APPLY(b, "Sub", y, aligned(b, n->in[1], bits, unit));
    y = tz_tfl_rescale(b, APPLY(b, "Mul", y, y), unit * unit / ldexp(n->out[0]->scale, 2 * bits));
    return tz_tfl_encode(b, y, n->out[0], unbounded);
}

tz_value *tz_tfl_prelu(tz_builder *b, tz_tfl_node *n) {
    const tz_tfl_tensor *x = n->in[0], *slope = n->in[1], *y = n->out[0];
    if (!tz_tfl_is_coded(y)) return APPLY(b, "PRelu", x->value, tz_tfl_real(b, slope));
    if (!tz_tfl_all_coded(b, n, 2)) return NULL;
    tz_value *centred = tz_tfl_centred(b, x);
    tz_value *above = tz_tfl_rescale(b, tz_tfl_with(b, "Max", centred, 0), x->scale / y->scale);
    tz_value *below = APPLY(b, "Mul", tz_tfl_with(b, "Min", centred, 0), tz_tfl_centred(b, slope));
    below = tz_tfl_rescale(b, below, x->scale * slope->scale / y->scale);
    return tz_tfl_encode(b, APPLY(b, "Add", above, below), y, unbounded);
}

tz_value *tz_tfl_compare(tz_builder *b, tz_tfl_node *n) {
    tz_value *sides[2];
    const bool coded = tz_tfl_is_coded(n->in[0]) && tz_tfl_is_coded(n->in[1]);
    for (int i = 0; i < 2; i++) {
        const tz_tfl_tensor *t = n->in[i];
        sides[i] = !coded                    ? t->value
                   : t->dtype == TAZZA_INT16 ? tz_tfl_real(b, t)
                                             : aligned(b, t, 8, 1);
    }
    const bool negated = n->op->spelling[0] == '!';
    tz_value *y = APPLY(b, n->op->spelling + negated, sides[0], sides[1]);
    return negated ? APPLY(b, "Not", y) : y;
}

tz_value *tz_tfl_floor_div(tz_builder *b, tz_tfl_node *n) {
    tz_value *x = n->in[0]->value, *by = n->in[1]->value;
    if (tz_is_float(n->in[0]->dtype)) return APPLY(b, "Floor", APPLY(b, "Div", x, by));
    /* The nearest multiple below may lie outside the type. */
    x = tz_emit_as(b, x, TAZZA_INT64), by = tz_emit_as(b, by, TAZZA_INT64);
    tz_value *y = APPLY(b, "Div", APPLY(b, "Sub", x, APPLY(b, "Mod", x, by)), by);
    return tz_emit_as(b, y, n->in[0]->dtype);
}

tz_value *tz_tfl_floor_mod(tz_builder *b, tz_tfl_node *n) {
    tz_value *x = n->in[0]->value, *by = n->in[1]->value;
    if (!tz_is_float(n->in[0]->dtype)) return APPLY(b, "Mod", x, by);
    tz_value *rest = APPLY(b, "Mod fmod=1", x, by);
    tz_value *signs = APPLY(b, "Mul", APPLY(b, "Sign", rest), APPLY(b, "Sign", by));
    return APPLY(b, "Where", tz_tfl_with(b, "Less", signs, 0), APPLY(b, "Add", rest, by), rest);
}

tz_value *tz_tfl_atan2(tz_builder *b, tz_tfl_node *n) {
    tz_value *y = n->in[0]->value, *x = n->in[1]->value;
    tz_value *negative[2];
    for (int i = 0; i < 2; i++) { /* a reciprocal shows the sign of a zero */
        tz_value *v = n->in[i]->value;
        negative[i] = tz_tfl_with(b, "Less", APPLY(b, "Add", v, APPLY(b, "Reciprocal", v)), 0);
    }
    tz_value *rise = APPLY(b, "Abs", y), *run = APPLY(b, "Abs", x);
    tz_value *slope = APPLY(b, "Where", APPLY(b, "Equal", rise, run), APPLY(b, "Sign", rise),
                            APPLY(b, "Div", rise, run));
    tz_value *angle = APPLY(b, "Atan", slope);
    tz_value *behind = tz_tfl_with(b, "Add", APPLY(b, "Neg", angle), M_PI);
    angle = APPLY(b, "Where", negative[1], behind, angle);
    return APPLY(b, "Where", negative[0], APPLY(b, "Neg", angle), angle);
}

tz_value *tz_tfl_right_shift(tz_builder *b, tz_tfl_node *n) {
    tz_value *amount = tz_tfl_clip(b, n->in[1]->value, 0, tz_dtype(n->in[0]->dtype)->bits - 1);
    return APPLY(b, "BitShift direction=RIGHT", n->in[0]->value, amount);
}

tz_value *tz_tfl_add_n(tz_builder *b, tz_tfl_node *n) {
    tz_value *y = tz_tfl_is_coded(n->out[0]) ? tz_tfl_real(b, n->in[0]) : n->in[0]->value;
    for (int i = 1; i < n->in_count; i++)
        if (n->in[i])
            y = APPLY(b, "Add", y,
                      tz_tfl_is_coded(n->out[0]) ? tz_tfl_real(b, n->in[i]) : n->in[i]->value);
    return tz_tfl_quantize(b, y, n->out[0]);
}

/* A vector of conditions chooses along the first axis. */
tz_value *tz_tfl_select(tz_builder *b, tz_tfl_node *n) {
    tz_value *condition = n->in[0]->value;
    int64_t shape[TZ_MAX_RANK] = {-1};
    for (int axis = 1; axis < TZ_MAX_RANK; axis++) shape[axis] = 1;
    if (tz_tfl_rank(n->in[0]) == 1 && tz_tfl_rank(n->in[1]) > 1)
        condition = APPLY(b, "Reshape", condition, tz_emit_ints(b, shape, tz_tfl_rank(n->in[1])));
    return APPLY(b, "Where", condition, n->in[1]->value, n->in[2]->value);
}
