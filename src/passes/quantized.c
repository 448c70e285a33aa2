/* Models are usually quantised by putting QuantizeLinear and DequantizeLinear around float
 * operators. These rules turn that into the integer arithmetic that it stands for. */
#include <math.h>

#include "ops/quant/requantize.h"
#include "passes/rules.h"

/* Bytes, and the float32 constants that say what they stand for. */
typedef struct coding {
    tz_value *codes, *zero;
    const tz_data *scale;
    int64_t axis; /* of the scale, unless that is one number */
} coding;

static bool is_byte(tazza_dtype dtype) { return dtype == TAZZA_INT8 || dtype == TAZZA_UINT8; }

/* `node` is a QuantizeLinear, a DequantizeLinear or NULL. */
static bool read_coding(const tz_node *node, coding *c) {
    if (!node) return false;
    const bool decodes = node->op == &tz_op_dequantize_linear;
    const tz_value *real = decodes ? node->outputs[0] : node->inputs[0];
    *c = (coding){decodes ? node->inputs[0] : node->outputs[0], tz_input(node, 2),
                  tz_constant_of(node->inputs[1]), tz_attr_int(node, "axis")};
    if (c->axis < 0 && tz_rank_of(c->codes) > 0) c->axis += tz_rank_of(c->codes);
    if (!is_byte(c->codes->fact->dtype) || real->fact->dtype != TAZZA_FLOAT32 || !c->scale ||
        c->scale->dtype != TAZZA_FLOAT32 || c->scale->rank > 1 || tz_attr_int(node, "block_size") ||
        tz_attr_int(node, "precision") > TAZZA_FLOAT32)
        return false;
    for (int64_t i = 0; i < c->scale->count; i++)
        if (!(tz_get_f64(c->scale, i) > 1e-18 && tz_get_f64(c->scale, i) < 1e18)) return false;
    return !c->zero || (c->zero->constant && c->zero->constant->count == c->scale->count);
}

static bool read_single_coding(const tz_node *node, coding *c) {
    return read_coding(node, c) && c->scale->count == 1;
}

static double zero_of(const coding *c) { return c->zero ? tz_get_f64(c->zero->constant, 0) : 0; }

/* ---- Products ---- */

/* The weights of a product, as bytes whose columns (a convolution's filters) have a scale each. */
static bool read_weights(const tz_node *node, coding *w, bool *transposed) {
    const tz_value *weights = tz_match_product(node, transposed);
    const int rank = tz_rank_of(weights);
    const bool is_conv = node->op == &tz_op_conv;
    return read_coding(tz_made_by(weights, &tz_op_dequantize_linear), w) && w->codes->constant &&
           (is_conv ? rank <= 4 : rank == 2) &&
           (w->scale->count == 1 || w->axis == (is_conv || *transposed ? 0 : 1));
}

static tz_value *emit_sums(tz_builder *b, const tz_node *node, const coding *x, const coding *w,
                           bool transposed) {
    tz_value *inputs[] = {x->codes,
                          transposed ? tz_emit(b, TZ_IN(w->codes), "Transpose") : w->codes, x->zero,
                          w->zero};
    if (node->op != &tz_op_conv) return tz_emit(b, (tz_inputs){inputs, 4}, "MatMulInteger");
    tz_node *conv = tz_node_create(b->arena, b->graph, &tz_op_conv_integer, inputs, 4, 1);
    for (size_t i = 0; i < node->attrs.count; i++)
        tz_attr_set(b->arena, conv, node->attrs.items[i]);
    tz_emit_node(b, conv);
    return conv->outputs[0];
}

bool tz_recognise_integer_product(tz_builder *b, tz_node *node, void *argument) {
    (void)argument;
    coding x, w;
    bool transposed = false;
    if (!read_weights(node, &w, &transposed) ||
        !read_single_coding(tz_made_by(node->inputs[0], &tz_op_dequantize_linear), &x))
        return false;
    tz_value *bias = tz_input(node, 2);
    if (bias && tz_rank_of(bias) == TZ_UNKNOWN) return false;
    const tz_data *weights = w.codes->constant;
    const int64_t columns = weights->dims[node->op == &tz_op_conv || transposed ? 0 : 1];
    if (!weights->count || weights->count / columns > INT32_MAX / (UINT8_MAX * UINT8_MAX))
        return false; /* the sums might wrap */
    const int spatial = node->op == &tz_op_conv ? weights->rank - 2 : 0;
    tz_data *factors = tz_tensor_create(b->arena, TAZZA_FLOAT32, 1, &w.scale->count);
    for (int64_t i = 0; i < factors->count; i++)
        tz_set_f64(factors, i, tz_get_f64(x.scale, 0) * tz_get_f64(w.scale, i));
    tz_value *y = tz_emit_as(b, emit_sums(b, node, &x, &w, transposed), TAZZA_FLOAT32);
    y = tz_emit(b, TZ_IN(y, tz_emit_parameter(b, tz_emit_constant(b, factors), spatial)), "Mul");
    if (bias) y = tz_emit(b, TZ_IN(y, tz_emit_parameter(b, bias, spatial)), "Add");
    return tz_become(node, y);
}

/* ---- Quantising their results again ---- */

/* Steps back over a Relu, or a Clip with constant bounds, and narrows the range of the codes. */
static tz_value *skip_clamp(tz_value *value, const coding *y, double *bounds) {
    const tz_node *relu = tz_solely_made_by(value, &tz_op_relu);
    const tz_node *node = relu ? relu : tz_solely_made_by(value, &tz_op_clip);
    double limits[] = {relu ? 0 : -INFINITY, INFINITY};
    if (!node) return value;
    for (int i = 0; i < 2; i++)
        if (tz_input(node, i + 1) && !tz_match_scalar(node->inputs[i + 1], &limits[i]))
            return value;
    if (!(limits[0] <= limits[1])) return value;
    const double lowest = bounds[0], highest = bounds[1];
    for (int i = 0; i < 2; i++) {
        const double code = rintf((float)(limits[i] / tz_get_f64(y->scale, 0))) + zero_of(y);
        bounds[i] = fmin(fmax(code, lowest), highest);
    }
    return node->inputs[0];
}

/* The bias in units of the sums; NULL if it does not line up with the factors, or is too large. */
static const tz_data *bias_as_sums(tz_arena *arena, const tz_data *bias, const tz_data *factors) {
    if (factors->count > 1 && !tz_same_shape(bias, factors)) return NULL;
    tz_data *sums = tz_tensor_create(arena, TAZZA_INT32, bias->rank, bias->dims);
    for (int64_t i = 0; i < bias->count; i++) {
        const double sum = rint(tz_get_f64(bias, i) / tz_get_f64(factors, i % factors->count));
        if (!(fabs(sum) < 0x1p30)) return NULL;
        tz_set_f64(sums, i, sum);
    }
    return sums;
}

static bool requantize_sums(tz_builder *b, const tz_node *node, const coding *y) {
    const tazza_dtype dtype = y->codes->fact->dtype;
    double bounds[] = {tz_dtype_lowest(dtype), tz_dtype_highest(dtype)};
    tz_value *value = skip_clamp(node->inputs[0], y, bounds);
    const tz_data *bias = tz_step_back(&value, &tz_op_add);
    const tz_data *factors = tz_step_back(&value, &tz_op_mul);
    const tz_node *cast = tz_solely_made_by(value, &tz_op_cast);
    if (!factors || !factors->count || !cast) return false;
    tz_value *sums = cast->inputs[0];
    if (!tz_made_by(sums, &tz_op_conv_integer) && !tz_made_by(sums, &tz_op_matmul_integer))
        return false;
    tz_data *steps = tz_tensor_create(b->arena, TAZZA_FLOAT32, factors->rank, factors->dims);
    for (int64_t i = 0; i < steps->count; i++) {
        tz_set_f64(steps, i, tz_get_f64(factors, i) / tz_get_f64(y->scale, 0));
        /* With a larger one, rounding the bias would show. */
        if (!(fabs(tz_get_f64(steps, i)) <= (bias ? 0.25 : 1e9))) return false;
    }
    if (bias && !(bias = bias_as_sums(b->arena, bias, factors))) return false;
    if (bias) sums = tz_emit(b, TZ_IN(sums, tz_emit_constant(b, bias)), "Add");
    value =
        tz_emit(b, TZ_IN(tz_emit_as(b, sums, TAZZA_FLOAT32), tz_emit_constant(b, steps)), "Mul");
    value = tz_emit(b, TZ_IN(value), "Round");
    value = tz_emit(b, TZ_IN(value, tz_emit_scalar(b, TAZZA_FLOAT32, zero_of(y))), "Add");
    value = tz_emit(b,
                    TZ_IN(value, tz_emit_scalar(b, TAZZA_FLOAT32, bounds[0]),
                          tz_emit_scalar(b, TAZZA_FLOAT32, bounds[1])),
                    "Clip");
    return tz_become(node, tz_emit_as(b, value, dtype));
}

/* ---- Operators that can work on the codes ---- */

/* The codes behind `value`, if quantising it by `y` gives them back. */
static tz_value *same_codes(const tz_value *value, const coding *y) {
    coding x;
    const bool same = read_single_coding(tz_made_by(value, &tz_op_dequantize_linear), &x) &&
                      x.codes->fact->dtype == y->codes->fact->dtype && zero_of(&x) == zero_of(y) &&
                      tz_get_f64(x.scale, 0) == tz_get_f64(y->scale, 0);
    return same ? x.codes : NULL;
}

static bool move_codes(tz_builder *b, const tz_node *node, const coding *y) {
    const tz_node *move = node->inputs[0]->producer;
    if (!move || move->output_count != 1 || node->inputs[0]->uses != 1) return false;
    const tz_op *op = move->op;
    if (!op->places && !(op->flags & TZ_OP_VIEW && op->moved_inputs) && op != &tz_op_max_pool &&
        op != &tz_op_gather)
        return false;
    tz_value **inputs =
        tz_arena_copy(b->arena, move->inputs, (size_t)move->input_count, sizeof(tz_value *));
    for (int i = 0; i < (op->flags & TZ_OP_JOINS ? move->input_count : 1); i++)
        if (!(inputs[i] = same_codes(inputs[i], y))) return false;
    tz_node *copy = tz_node_create(b->arena, b->graph, op, inputs, move->input_count, 1);
    for (size_t i = 0; i < move->attrs.count; i++)
        tz_attr_set(b->arena, copy, move->attrs.items[i]);
    b->origin = move->origin;
    tz_emit_node(b, copy);
    return tz_become(node, copy->outputs[0]);
}

bool tz_recognise_requantization(tz_builder *b, tz_node *node, void *argument) {
    (void)argument;
    coding y;
    if (node->op != &tz_op_quantize_linear || !read_single_coding(node, &y)) return false;
    tz_value *codes = same_codes(node->inputs[0], &y);
    return codes ? tz_become(node, codes) : requantize_sums(b, node, &y) || move_codes(b, node, &y);
}
