/* Finding the 8-bit products that have a kernel, and the steps after them that it can take on. */
#include <math.h>

#include "backends/cpu/integer.h"
#include "ops/quant/rescale.h"
#include "passes/match.h"

static bool is_per_column(const tz_data *parameter, int64_t columns) {
    return parameter &&
           (parameter->count == 1 ||
            (parameter->count == columns && parameter->dims[parameter->rank - 1] == columns));
}

bool tz_has_integer_kernel(const tz_node *node) {
    const bool is_conv = node->op == &tz_op_conv_integer;
    const tz_fact *x = node->inputs[0]->fact;
    const tz_data *w = tz_constant_of(node->inputs[1]);
    const tz_value *x_zero = tz_input(node, 2), *w_zero = tz_input(node, 3);
    if (!w || !w->count || x->kind != TZ_FACT_TENSOR || !x->dtype) return false;
    if (is_conv ? w->rank > 4 || x->rank != w->rank : w->rank != 2) return false;
    return (!x_zero || tz_fact_count(x_zero->fact) == 1) &&
           (!w_zero || is_per_column(tz_constant_of(w_zero), w->dims[!is_conv]));
}

static void set_int(tz_arena *arena, tz_node *node, const char *name, int64_t value) {
    tz_attr_set(arena, node, (tz_attr){.name = name, .type = TZ_ATTR_INT, .i = value});
}

tz_value *tz_lower_integer(tz_lowering *l, const tz_node *node, tz_value *image) {
    tz_value *zero = tz_emit_scalar(l->b, TAZZA_INT32, 0);
    tz_value *inputs[TZ_INTEGER_INPUTS];
    for (int i = 0; i < TZ_INTEGER_INPUTS; i++)
        inputs[i] = i == TZ_IMAGE ? image : tz_input(node, i) ? node->inputs[i] : zero;
    const tz_attr to = {.name = "to", .type = TZ_ATTR_INT, .i = TAZZA_INT32};
    const tz_op *op =
        node->op == &tz_op_conv_integer ? &tz_cpu_integer_conv : &tz_cpu_integer_matmul;
    return tz_emit_like(l, op, node, (tz_inputs){inputs, TZ_INTEGER_INPUTS}, 1, &to)->outputs[0];
}

/* ---- Looking back from a Cast ---- */

/* NaN unless it is one whole number that a byte can hold. */
static double byte_of(const tz_data *data) {
    const double x = data && data->count == 1 ? tz_get_f64(data, 0) : NAN;
    return x == floor(x) && x >= INT8_MIN && x <= UINT8_MAX ? x : NAN;
}

static const tz_node *product_of(const tz_value *value, tazza_dtype dtype) {
    const tz_node *node = tz_solely_made_by(value, &tz_cpu_integer_conv);
    if (!node) node = tz_solely_made_by(value, &tz_cpu_integer_matmul);
    return node && value->fact->dtype == dtype ? node : NULL;
}

static int64_t columns_of(const tz_node *product) {
    return product->inputs[TZ_WEIGHTS]->constant->dims[product->op == &tz_cpu_integer_matmul];
}

/* What a node will become. */
typedef struct chain {
    const tz_node *product;
    const tz_data *bias, *factor;
    double low, high, zero;
} chain;

static bool match_sums(chain *c, tz_value *value) {
    const tz_data *bias = tz_step_back(&value, &tz_op_add);
    c->product = product_of(value, TAZZA_INT32);
    if (!c->product) return false;
    c->bias = bias ? bias : c->product->inputs[TZ_BIAS]->constant;
    return is_per_column(c->bias, columns_of(c->product));
}

/* The kernels double a sum, and shift it left for a factor of one or more. */
static bool has_headroom(const chain *c) {
    const tz_data *factors = c->factor, *bias = c->bias;
    const int64_t terms = c->product->inputs[TZ_WEIGHTS]->constant->count / columns_of(c->product);
    double most = 0;
    int exponent = 0;
    for (int64_t i = 0; i < bias->count; i++) most = fmax(most, fabs(tz_get_f64(bias, i)));
    for (int64_t i = 0; i < factors->count; i++)
        exponent = (int)tz_max(exponent, tz_fixed_of(tz_get_f64(factors, i)).exponent);
    return ldexp(most + (double)terms * UINT8_MAX * UINT8_MAX, exponent) < 0x1p30;
}

static bool match_factor(chain *c, tz_value *value) {
    const tz_node *round = tz_solely_made_by(value, &tz_op_round);
    if (round) {
        value = round->inputs[0];
        c->factor = tz_step_back(&value, &tz_op_mul);
        c->product = product_of(value, TAZZA_FLOAT32);
        if (!c->factor || !c->product) return false;
        c->bias = c->product->inputs[TZ_BIAS]->constant;
    } else {
        const tz_node *rescale = value->producer;
        c->factor = tz_step_back(&value, &tz_op_rescale);
        if (!c->factor || !tz_attr_is(rescale, "rounding", "twice") || !match_sums(c, value) ||
            !has_headroom(c))
            return false;
    }
    const tz_data *factors = c->factor;
    for (int64_t i = 0; i < factors->count; i++)
        if (!isfinite(tz_get_f64(factors, i)) || tz_get_f64(factors, i) < 0) return false;
    return is_per_column(factors, columns_of(c->product));
}

static bool match_bytes(chain *c, tz_value *value, tazza_dtype dtype) {
    const tz_node *clip = tz_solely_made_by(value, &tz_op_clip);
    if (!clip) return false;
    c->low = byte_of(tz_constant_of(tz_input(clip, 1)));
    c->high = byte_of(tz_constant_of(tz_input(clip, 2)));
    value = clip->inputs[0];
    const tz_data *zero = tz_step_back(&value, &tz_op_add);
    c->zero = zero ? byte_of(zero) : 0;
    return c->low >= tz_dtype_lowest(dtype) && c->low <= c->high &&
           c->high <= tz_dtype_highest(dtype) && !isnan(c->zero) && match_factor(c, value);
}

bool tz_absorb_requantization(tz_builder *b, tz_node *node, void *lowering) {
    if (node->op != &tz_op_cast || (node->backend && node->backend != &tz_backend_cpu))
        return false;
    const tz_fact *result = node->outputs[0]->fact;
    chain c = {0};
    const bool to_bytes = result->dtype == TAZZA_INT8 || result->dtype == TAZZA_UINT8;
    if (to_bytes ? !match_bytes(&c, node->inputs[0], result->dtype)
                 : result->dtype != TAZZA_FLOAT32 || !match_sums(&c, node->inputs[0]))
        return false;
    if (result->rank == TZ_UNKNOWN || result->rank != c.product->outputs[0]->fact->rank)
        return false;
    tz_value *const *in = c.product->inputs;
    tz_inputs inputs = TZ_IN(in[TZ_IMAGE], in[TZ_WEIGHTS], in[TZ_IMAGE_ZERO], in[TZ_WEIGHT_ZERO],
                             tz_emit_constant(b, c.bias),
                             to_bytes ? tz_emit_constant(b, c.factor) : in[TZ_FACTOR]);
    const tz_attr to = {.name = "to", .type = TZ_ATTR_INT, .i = result->dtype};
    b->origin = c.product->origin;
    tz_node *whole = tz_emit_like(lowering, c.product->op, c.product, inputs, 1, &to);
    set_int(b->arena, whole, "low", (int64_t)c.low);
    set_int(b->arena, whole, "high", (int64_t)c.high);
    set_int(b->arena, whole, "zero", (int64_t)c.zero);
    return tz_become(node, whole->outputs[0]);
}
