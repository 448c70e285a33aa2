/* Softmax and LogSoftmax from their pieces. Only the forms that subtract the maximum are taken,
 * since the others overflow where the operators do not. */
#include "passes/rules.h"

/* x, if `value` is `op` of x along one axis, which is kept. */
static tz_value *match_reduction(const tz_value *value, const tz_op *op, int64_t *axis) {
    const tz_node *node = tz_made_by(value, op);
    const tz_data *axes = node ? tz_constant_of(tz_input(node, 1)) : NULL;
    if (!axes || axes->count != 1 || !tz_attr_int(node, "keepdims")) return NULL;
    *axis = tz_get_i64(axes, 0);
    if (*axis >= 0 && tz_rank_of(value) != TZ_UNKNOWN) *axis -= tz_rank_of(value);
    return node->inputs[0];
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
