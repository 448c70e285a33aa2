/* Finding the 8-bit products that have a kernel, and the steps after them that it can take on. */
#include <math.h>
#include <string.h>

#include "backends/cpu/integer.h"
#include "ops/quant/rescale.h"
#include "passes/match.h"

static bool is_byte(tazza_dtype dtype) { return dtype == TAZZA_INT8 || dtype == TAZZA_UINT8; }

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

/* Whether the kernels can add the half that rounds a sum, without overflow. */
static bool has_headroom(const chain *c) {
    const int64_t columns = columns_of(c->product);
    const int64_t terms = c->product->inputs[TZ_WEIGHTS]->constant->count / columns;
    for (int64_t j = 0; j < columns; j++) {
        const tz_fixed factor = tz_fixed_of(tz_get_f64(c->factor, j % c->factor->count));
        const double most =
            fabs(tz_get_f64(c->bias, j % c->bias->count)) + (double)terms * UINT8_MAX * UINT8_MAX;
        if (factor.exponent < 0 &&
            ldexp(fmin(most, 0x1p31) * factor.mantissa, -31) + ldexp(1, -factor.exponent - 1) >=
                INT32_MAX)
            return false;
        if (factor.exponent > 0 && ldexp(most, factor.exponent) >= INT32_MAX) return false;
    }
    return true;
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
        const tz_node *rescale = tz_made_by(value, &tz_op_rescale);
        c->factor = tz_step_back(&value, &tz_op_rescale);
        if (!c->factor || !tz_attr_is(rescale, "rounding", "twice") || !match_sums(c, value))
            return false;
    }
    const tz_data *factors = c->factor;
    for (int64_t i = 0; i < factors->count; i++)
        if (!isfinite(tz_get_f64(factors, i)) || tz_get_f64(factors, i) < 0) return false;
    return is_per_column(factors, columns_of(c->product)) && (round || has_headroom(c));
}

/* Steps back over adding a zero and clamping to bytes; NULL unless that is what gave `value`. */
static tz_value *match_clamp(chain *c, tz_value *value, tazza_dtype dtype) {
    const tz_node *clip = tz_solely_made_by(value, &tz_op_clip);
    if (!clip || !is_byte(dtype)) return NULL;
    c->low = byte_of(tz_constant_of(tz_input(clip, 1)));
    c->high = byte_of(tz_constant_of(tz_input(clip, 2)));
    value = clip->inputs[0];
    const tz_data *zero = tz_step_back(&value, &tz_op_add);
    c->zero = zero ? byte_of(zero) : 0;
    const bool fits =
        c->low >= tz_dtype_lowest(dtype) && c->low <= c->high && c->high <= tz_dtype_highest(dtype);
    return fits && !isnan(c->zero) ? value : NULL;
}

static void set_clamp(tz_arena *arena, tz_node *node, const chain *c) {
    set_int(arena, node, "low", (int64_t)c->low);
    set_int(arena, node, "high", (int64_t)c->high);
    set_int(arena, node, "zero", (int64_t)c->zero);
}

/* ---- Additions ---- */

/* Of a tz_cpu_quantize or tz_cpu_dequantize; false unless they are constant and moderate. */
static bool read_parameters(const tz_node *node, float *scale, int32_t *zero) {
    double numbers[2];
    if (!node || !tz_match_scalar(node->inputs[1], &numbers[0]) ||
        !tz_match_scalar(node->inputs[2], &numbers[1]) ||
        !(numbers[0] > 1e-18 && numbers[0] < 1e18))
        return false;
    *scale = (float)numbers[0], *zero = (int32_t)numbers[1];
    return true;
}

/* The product that gives one side, if it can take on the addition. */
static const tz_node *match_summands(const tz_node *add, int side, tz_summing *s,
                                     tz_value **other) {
    const tz_node *own = tz_solely_made_by(add->inputs[side], &tz_cpu_dequantize);
    const tz_node *rest = tz_made_by(add->inputs[!side], &tz_cpu_dequantize);
    int32_t zero = 0;
    if (!read_parameters(own, &s->scales[0], &zero) ||
        !read_parameters(rest, &s->scales[1], &s->other_zero))
        return NULL;
    const tz_node *product = product_of(own->inputs[0], own->inputs[0]->fact->dtype);
    *other = rest->inputs[0];
    s->flip = (*other)->fact->dtype == TAZZA_INT8 ? 128 : 0;
    s->other_zero += s->flip;
    enum { WIDEST_VECTOR = 16 };
    if (!product || product->input_count > TZ_ADDEND || zero != tz_attr_int(product, "zero") ||
        product->inputs[TZ_FACTOR]->constant->dtype != TAZZA_FLOAT32 ||
        !tz_same_dims(own->inputs[0], *other))
        return NULL;
    const int64_t groups = product->op == &tz_cpu_integer_conv ? tz_attr_int(product, "group") : 1;
    return columns_of(product) / groups % WIDEST_VECTOR ? NULL : product;
}

static bool absorb_addition(tz_builder *b, tz_node *node, void *lowering) {
    tz_summing s = {0};
    if (!read_parameters(node, &s.result_scale, &s.zero)) return false;
    const tz_node *relu = tz_solely_made_by(node->inputs[0], &tz_op_relu);
    const tz_node *add = tz_solely_made_by((relu ? relu : node)->inputs[0], &tz_op_add),
                  *product = NULL;
    tz_value *other = NULL;
    for (int side = 0; add && side < 2 && !product; side++)
        product = match_summands(add, side, &s, &other);
    if (!product) return false;
    const tazza_dtype dtype = node->outputs[0]->fact->dtype;
    s.low = relu ? 0 : (float)(tz_dtype_lowest(dtype) - s.zero);
    s.high = (float)(tz_dtype_highest(dtype) - s.zero);
    const tz_data *terms = tz_tensor_create(b->arena, TAZZA_UINT8, 1, &(int64_t){sizeof s});
    memcpy(terms->data, &s, sizeof s);
    tz_value *inputs[TZ_SUMMING + 1] = {[TZ_ADDEND] = other, tz_emit_constant(b, terms)};
    for (int i = 0; i < TZ_ADDEND; i++) inputs[i] = product->inputs[i];
    const tz_attr to = {.name = "to", .type = TZ_ATTR_INT, .i = dtype};
    b->origin = product->origin;
    return tz_become(node, tz_emit_like(lowering, product->op, product,
                                        (tz_inputs){inputs, TZ_SUMMING + 1}, 1, &to)
                               ->outputs[0]);
}

/* ---- The rule ---- */

bool tz_absorb_requantization(tz_builder *b, tz_node *node, void *lowering) {
    if (TZ_WITH(dequantize_linear) && node->op == &tz_cpu_quantize)
        return absorb_addition(b, node, lowering);
    if (node->op != &tz_op_cast || (node->backend && node->backend != &tz_backend_cpu))
        return false;
    const tz_fact *result = node->outputs[0]->fact;
    chain c = {0};
    const bool to_bytes = is_byte(result->dtype);
    if (to_bytes ? !match_factor(&c, match_clamp(&c, node->inputs[0], result->dtype))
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
    set_clamp(b->arena, whole, &c);
    return tz_become(node, whole->outputs[0]);
}

/* ---- Rescaling apart from products ---- */

/* Steps back over an operator with one constant number, which it gives. */
static int64_t number_before(tz_value **value, const tz_op *op, int64_t otherwise) {
    tz_value *before = *value;
    const tz_data *number = tz_step_back(&before, op);
    if (!number || number->rank) return otherwise;
    *value = before;
    return tz_get_i64(number, 0);
}

static bool absorb_inputs(tz_lowering *l, const tz_node *node) {
    tz_value *x = node->inputs[0];
    const tz_data *factor = tz_constant_of(node->inputs[1]);
    if (!factor || factor->rank || x->fact->dtype != TAZZA_INT32 ||
        !tz_attr_is(node, "rounding", "twice"))
        return false;
    const int64_t times = number_before(&x, &tz_op_mul, 1), less = number_before(&x, &tz_op_sub, 0);
    const tz_node *cast = tz_made_by(x, &tz_op_cast);
    if (cast && is_byte(cast->inputs[0]->fact->dtype)) x = cast->inputs[0];
    const tz_attr to = {.name = "to", .type = TZ_ATTR_INT, .i = TAZZA_INT32};
    tz_node *whole = tz_emit_like(l, &tz_cpu_rescale, NULL, TZ_IN(x), 1, &to);
    const tz_fixed fixed = tz_fixed_of(tz_get_f64(factor, 0));
    set_int(l->b->arena, whole, "less", less);
    set_int(l->b->arena, whole, "times", times);
    set_int(l->b->arena, whole, "mantissa", fixed.mantissa);
    set_int(l->b->arena, whole, "exponent", fixed.exponent);
    return tz_become(node, whole->outputs[0]);
}

bool tz_absorb_rescaling(tz_builder *b, tz_node *node, void *lowering) {
    if (node->backend && node->backend != &tz_backend_cpu) return false;
    if (node->op == &tz_op_rescale) return absorb_inputs(lowering, node);
    if (node->op != &tz_op_cast) return false;
    const tz_fact *result = node->outputs[0]->fact;
    chain c = {0};
    const tz_node *rescale =
        tz_solely_made_by(match_clamp(&c, node->inputs[0], result->dtype), &tz_cpu_rescale);
    if (!rescale || rescale->outputs[0]->fact->dtype != TAZZA_INT32 || result->rank == TZ_UNKNOWN ||
        result->rank != rescale->outputs[0]->fact->rank)
        return false;
    const tz_attr to = {.name = "to", .type = TZ_ATTR_INT, .i = result->dtype};
    tz_node *whole =
        tz_emit_like(lowering, rescale->op, rescale, TZ_IN(rescale->inputs[0]), 1, &to);
    set_clamp(b->arena, whole, &c);
    return tz_become(node, whole->outputs[0]);
}
