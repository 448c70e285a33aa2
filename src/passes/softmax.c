/* Softmax and LogSoftmax from their pieces. Only the forms that subtract the maximum are taken,
 * since the others overflow where the operators do not. */
#include <math.h>

#include "passes/rules.h"

/* What `value` holds the elements of. JAX drops the reduced axis and then puts it back. */
static const tz_value *before_reshaping(const tz_value *value) {
    for (const tz_node *node = NULL; value && (node = value->producer);) {
        const int other = node->op == &tz_op_max && node->input_count == 2 &&
                          tz_is_scalar(node->inputs[0], -INFINITY);
        const bool keeps_all =
            node->op == &tz_op_expand || (node->op == &tz_op_max && node->input_count == 2 &&
                                          tz_is_scalar(node->inputs[!other], -INFINITY));
        if (!(node->op->flags & TZ_OP_VIEW) &&
            !(keeps_all && tz_same_dims(value, node->inputs[other])))
            break;
        value = node->inputs[other];
    }
    return value;
}

static bool has_dims_but_one(const tz_value *value, const tz_value *x, int64_t from_end) {
    const int rank = tz_rank_of(x);
    bool has = rank != TZ_UNKNOWN && tz_rank_of(value) == rank;
    for (int axis = 0; has && axis < rank; axis++)
        has = tz_dim_equal(value->fact->dims[axis],
                           axis - rank == from_end ? tz_dim_of(1) : x->fact->dims[axis]);
    return has;
}

/* x, if `value` is `op` of x along one axis, which is kept. */
static tz_value *match_reduction(const tz_value *value, const tz_op *op, int64_t *axis) {
    const tz_node *node = tz_made_by(before_reshaping(value), op);
    const tz_data *axes = node ? tz_constant_of(tz_input(node, 1)) : NULL;
    if (!axes || axes->count != 1) return NULL;
    tz_value *x = node->inputs[0];
    *axis = tz_get_i64(axes, 0);
    if (*axis >= 0 && tz_rank_of(x) != TZ_UNKNOWN) *axis -= tz_rank_of(x);
    const bool is_direct = node == value->producer && tz_attr_int(node, "keepdims");
    return is_direct || has_dims_but_one(value, x, *axis) ? x : NULL;
}

/* The Sub, if `total` is sum(exp(x - max(x))) along one axis. */
static const tz_node *match_total(const tz_value *total, int64_t *axis) {
    const tz_node *power = tz_made_by(match_reduction(total, &tz_op_reduce_sum, axis), &tz_op_exp);
    const tz_node *shift = power ? tz_made_by(power->inputs[0], &tz_op_sub) : NULL;
    int64_t peak_axis = 0;
    if (!shift) return NULL;
    const tz_value *x = match_reduction(shift->inputs[1], &tz_op_reduce_max, &peak_axis);
    return x == shift->inputs[0] && peak_axis == *axis ? shift : NULL;
}

bool tz_recognise_softmax(tz_builder *b, tz_node *node, void *argument) {
    (void)argument;
    const bool logarithmic = node->op == &tz_op_sub;
    if (!logarithmic && node->op != &tz_op_div) return false;
    /* It is exp(d) / total, or d - log(total). */
    const tz_node *step = logarithmic ? tz_made_by(node->inputs[1], &tz_op_log)
                                      : tz_made_by(node->inputs[0], &tz_op_exp);
    if (!step) return false;
    const tz_value *d = logarithmic ? node->inputs[0] : step->inputs[0];
    int64_t axis = 0;
    const tz_node *shift = match_total(logarithmic ? step->inputs[0] : node->inputs[1], &axis);
    return shift && shift->outputs[0] == d &&
           tz_become(node, tz_emit(b, TZ_IN(shift->inputs[0]), "%sSoftmax axis=%lld",
                                   logarithmic ? "Log" : "", (long long)axis));
}
