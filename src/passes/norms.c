/* LayerNormalization and RMSNormalization from their pieces. The division by the deviation becomes
 * the operator with a scale of ones, which then absorbs the scale and the bias that follow. */
#include "passes/rules.h"

typedef struct norm {
    tz_value *x;
    const tz_value *mean; /* NULL for the root mean square */
    int axis;
    double epsilon;
} norm;

/* x, if `value` is its mean over the axes from `*axis` on, which are kept. */
static tz_value *match_mean(const tz_value *value, int *axis) {
    const tz_node *pool = tz_made_by(value, &tz_op_global_average_pool);
    const tz_node *mean = tz_made_by(value, &tz_op_reduce_mean);
    int rank = tz_rank_of(value);
    *axis = 2;
    if (pool && rank > 2) return pool->inputs[0];
    const tz_data *axes = mean ? tz_constant_of(tz_input(mean, 1)) : NULL;
    if (!axes || !axes->count || axes->count > rank || !tz_attr_int(mean, "keepdims")) return NULL;
    *axis = rank - (int)axes->count;
    unsigned seen = 0;
    for (int64_t i = 0; i < axes->count; i++) {
        int64_t given = tz_get_i64(axes, i), at = given < 0 ? given + rank : given;
        if (at < *axis || at >= rank || seen >> at & 1) return NULL;
        seen |= 1U << at;
    }
    return mean->inputs[0];
}

static tz_value *match_square(const tz_value *value) {
    const tz_node *power = tz_made_by(value, &tz_op_pow), *product = tz_made_by(value, &tz_op_mul);
    if (power && tz_is_scalar(power->inputs[1], 2)) return power->inputs[0];
    return product && product->inputs[0] == product->inputs[1] ? product->inputs[0] : NULL;
}

/* v, if `value` is v to the power of 0.5 or, if `inverse`, of -0.5. */
static const tz_value *match_root(const tz_value *value, bool inverse) {
    const tz_node *node = tz_made_by(value, &tz_op_pow);
    if (node && tz_is_scalar(node->inputs[1], inverse ? -0.5 : 0.5)) return node->inputs[0];
    if (inverse) {
        const tz_node *reciprocal = tz_made_by(value, &tz_op_reciprocal);
        const tz_node *quotient = tz_made_by(value, &tz_op_div);
        value = reciprocal                                         ? reciprocal->inputs[0]
                : quotient && tz_is_scalar(quotient->inputs[0], 1) ? quotient->inputs[1]
                                                                   : NULL;
    }
    node = tz_made_by(value, &tz_op_sqrt);
    return node ? node->inputs[0] : NULL;
}

/* d, if `value` is mean(d * d) + epsilon. */
static tz_value *match_variance(const tz_value *value, norm *n) {
    const tz_node *sum = tz_made_by(value, &tz_op_add);
    if (!sum) return NULL;
    int side = sum->inputs[0]->constant != NULL;
    tz_value *d = match_square(match_mean(sum->inputs[side], &n->axis));
    if (!d || !tz_match_scalar(sum->inputs[!side], &n->epsilon) || !(n->epsilon >= 0)) return NULL;
    const tz_node *centring = tz_made_by(d, &tz_op_sub);
    int axis;
    bool centred = centring && match_mean(centring->inputs[1], &axis) == centring->inputs[0] &&
                   axis == n->axis;
    n->x = centred ? centring->inputs[0] : d;
    n->mean = centred ? centring->inputs[1] : NULL;
    return tz_rank_of(d) == tz_rank_of(value) ? d : NULL;
}

/* The normalised axes, which must be static, as a tensor without elements. */
static bool normalised_shape(const tz_value *x, int axis, tz_data *shape) {
    *shape = (tz_data){.dtype = x->fact->dtype, .rank = tz_rank_of(x) - axis};
    if (axis < 0 || shape->rank < 1) return false;
    for (int i = 0; i < shape->rank; i++) {
        if (!tz_dim_is_const(x->fact->dims[axis + i])) return false;
        shape->dims[i] = x->fact->dims[axis + i].value;
    }
    return tz_count_elements(shape->rank, shape->dims, &shape->count) && shape->count > 0;
}

/* A constant in the shape of the normalised axes, if `value` is one but for leading ones. */
static tz_value *as_parameter(tz_builder *b, const tz_value *value, const tz_value *x, int axis) {
    const tz_data *data = tz_constant_of(value);
    tz_data shape;
    if (!data || !normalised_shape(x, axis, &shape) || data->count != shape.count ||
        data->rank > tz_rank_of(x))
        return NULL;
    for (int i = 1; i <= shape.rank; i++)
        if (shape.dims[shape.rank - i] != (i <= data->rank ? data->dims[data->rank - i] : 1))
            return NULL;
    shape.data = data->data;
    shape.storage = data->storage;
    return tz_constant_create(b->arena, b->graph, value->name,
                              tz_arena_copy(b->arena, &shape, 1, sizeof shape));
}

static tz_value *emit_ones(tz_builder *b, const tz_pass *pass, const norm *n) {
    tz_data shape;
    if (!normalised_shape(n->x, n->axis, &shape) || !tz_spend(pass, (int64_t)tz_bytes(&shape)))
        return NULL;
    tz_data *ones = tz_tensor_create(b->arena, shape.dtype, shape.rank, shape.dims);
    for (int64_t i = 0; i < ones->count; i++) tz_set_f64(ones, i, 1);
    return tz_emit_constant(b, ones);
}

static bool emit_norm(tz_builder *b, const tz_node *node, const norm *n, tz_value *scale,
                      tz_value *bias) {
    if (!scale || tz_rank_of(node->outputs[0]) != tz_rank_of(n->x)) return false;
    tz_inputs inputs = {(tz_value *[]){n->x, scale, bias}, bias ? 3 : 2};
    bool wide = n->x->fact->dtype == TAZZA_FLOAT64;
    return tz_become(node, tz_emit(b, inputs, "%sNormalization axis=%d epsilon=%a stash_type=%d",
                                   n->mean ? "Layer" : "RMS", n->axis - tz_rank_of(n->x),
                                   n->epsilon, wide ? TAZZA_FLOAT64 : TAZZA_FLOAT32));
}

/* d / sqrt(variance), or d times the inverse. */
static bool recognise_division(tz_builder *b, const tz_pass *pass, const tz_node *node) {
    bool inverse = node->op == &tz_op_mul;
    for (int side = 0; side < 1 + inverse; side++) {
        norm n;
        const tz_value *d = match_variance(match_root(node->inputs[!side], inverse), &n);
        if (d && d == node->inputs[side])
            return emit_norm(b, node, &n, emit_ones(b, pass, &n), NULL);
    }
    return false;
}

/* TensorFlow's x * k + (bias - mean * k), where k is scale / sqrt(variance). */
static bool recognise_distributed(tz_builder *b, const tz_node *node, int side) {
    const tz_node *scaled = tz_made_by(node->inputs[side], &tz_op_mul);
    const tz_node *offset = tz_made_by(node->inputs[!side], &tz_op_sub);
    for (int i = 0; scaled && offset && i < 4; i++) {
        const tz_value *x = scaled->inputs[i & 1], *k = scaled->inputs[!(i & 1)];
        const tz_node *factor = tz_made_by(k, &tz_op_mul);
        norm n;
        if (!factor || !match_variance(match_root(factor->inputs[i >> 1], true), &n) || n.x != x ||
            !n.mean || tz_other_input(tz_made_by(offset->inputs[1], &tz_op_mul), k) != n.mean)
            continue;
        tz_value *bias = as_parameter(b, offset->inputs[0], x, n.axis);
        return bias &&
               emit_norm(b, node, &n, as_parameter(b, factor->inputs[!(i >> 1)], x, n.axis), bias);
    }
    return false;
}

static bool is_ones(const tz_data *data) {
    for (int64_t i = 0; data && i < data->count; i++)
        if (tz_get_f64(data, i) != 1) return false;
    return data != NULL;
}

static bool absorb_parameter(tz_builder *b, const tz_node *node, int side) {
    bool scales = node->op == &tz_op_mul;
    tz_node *normal = tz_solely_made_by(node->inputs[side], &tz_op_layer_normalization);
    if (!normal && scales) normal = tz_solely_made_by(node->inputs[side], &tz_op_rms_normalization);
    if (!normal || tz_input(normal, 2) || !node->inputs[!side]->constant ||
        (scales && !is_ones(tz_constant_of(normal->inputs[1]))))
        return false;
    const tz_value *y = normal->outputs[0];
    int64_t axis = tz_attr_int(normal, "axis");
    tz_value *parameter =
        as_parameter(b, node->inputs[!side], y, (int)(axis < 0 ? axis + tz_rank_of(y) : axis));
    if (!parameter) return false;
    tz_set_input(b->arena, normal, scales ? 1 : 2, parameter);
    return tz_absorb(normal, node);
}

bool tz_recognise_norm(tz_builder *b, tz_node *node, void *argument) {
    if (node->op == &tz_op_div) return recognise_division(b, argument, node);
    if (node->op != &tz_op_mul && node->op != &tz_op_add) return false;
    if (absorb_parameter(b, node, 0) || absorb_parameter(b, node, 1)) return true;
    if (node->op == &tz_op_mul) return recognise_division(b, argument, node);
    return recognise_distributed(b, node, 0) || recognise_distributed(b, node, 1);
}
