#include "train/loss.h"

#include <math.h>
#include <string.h>

#include "ops/nn/compose.h"

/* ---- The meaning of a target ---- */

/* Whether a target has these sizes without the one at `skipped`, but for axes of size 1. Open sizes
 * fit any. */
static bool fits(const int64_t *dims, int rank, int skipped, const tz_data *target) {
    int64_t wanted[TZ_MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < rank; axis++)
        if (axis != skipped && dims[axis] != 1) wanted[count++] = dims[axis];
    int spare = target->rank - count, next = count;
    for (int axis = target->rank; axis-- > 0;) {
        const int64_t size = target->dims[axis];
        const bool is_next = next > 0 && (wanted[next - 1] < 0 || wanted[next - 1] == size);
        if (size == 1 && spare > 0 && !(is_next && next > axis))
            spare--;
        else if (is_next)
            next--;
        else
            return false;
    }
    return next == 0 || (!target->rank && count == 1 && wanted[0] < 0);
}

static bool sums_to_one(const tz_data *target, int axis) {
    const int64_t size = target->dims[axis];
    const int64_t step = tz_dims_product(target->dims, axis + 1, target->rank);
    for (int64_t line = 0; line < target->count / size; line++) {
        double sum = 0;
        for (int64_t i = 0; i < size; i++)
            sum += tz_get_f64(target, (line / step * size + i) * step + line % step);
        if (fabs(sum - 1) > 0.01) return false;
    }
    return true;
}

/* Classes are on axis 1, as in PyTorch and ONNX, or last. A fixed size is likelier than an open. */
static void list_class_axes(const tz_scores *s, int axes[2]) {
    const int last = s->rank - 1;
    const bool last_first = last < 2 || s->dims[1] == 1 || (s->dims[1] < 0 && s->dims[last] > 1);
    axes[0] = s->class_axis >= 0 ? s->class_axis : last_first ? last : 1;
    axes[1] = axes[0] == last ? 1 : last;
    if (s->class_axis >= 0 || last < 2 || s->dims[axes[1]] == 1) axes[1] = axes[0];
}

tz_target_form tz_target_form_of(tz_scores *s, const tz_data *target) {
    if (s->rank == TZ_UNKNOWN) return (tz_target_form){!target || !tz_is_float(target->dtype), -1};
    int axes[2];
    list_class_axes(s, axes);
    if (!target) return (tz_target_form){true, axes[0]};
    if (target->rank && fits(s->dims, s->rank, -1, target) &&
        !(s->dims[axes[0]] < 0 && target->dims[target->rank - 1] == 1)) {
        if (axes[0] != axes[1] && target->rank == s->rank)
            s->class_axis = axes[0] =
                axes[!sums_to_one(target, axes[0]) && sums_to_one(target, axes[1])];
        return (tz_target_form){false, axes[0]};
    }
    const bool second =
        !fits(s->dims, s->rank, axes[0], target) && fits(s->dims, s->rank, axes[1], target);
    return (tz_target_form){true, axes[second]};
}

static bool only_moves(const tz_op *op) {
    return op->flags & TZ_OP_VIEW || op == &tz_op_transpose || op == &tz_op_cast;
}

/* The Softmax or LogSoftmax whose elements these are, in whatever shape or type; or NULL. */
static const tz_node *final_softmax(const tz_value *output) {
    const tz_node *node = output->producer;
    for (int depth = 0; node && only_moves(node->op) && depth < TZ_MAX_NESTING; depth++)
        node = node->inputs[0]->producer;
    return node && (node->op == &tz_op_softmax || node->op == &tz_op_log_softmax) ? node : NULL;
}

tazza_status tz_describe_scores(const tz_settings *settings, const tz_port *port, tz_scores *s,
                                tazza_error *err) {
    const tz_value *output = port->value;
    const tz_fact *fact = output->fact;
    if (fact->kind != TZ_FACT_TENSOR || !tz_is_float(fact->dtype))
        return tz_fail(err, TAZZA_BAD_TYPE,
                       "\"%s\" is %s, and a loss needs floats; name another tensor as the %s",
                       port->name, tz_show(fact).text,
                       settings->loss == TZ_LOSS_IN_GRAPH ? "loss" : "output");
    s->rank = fact->rank;
    s->class_axis = -1;
    for (int axis = 0; axis < s->rank; axis++)
        s->dims[axis] = tz_dim_is_const(fact->dims[axis]) ? fact->dims[axis].value : -1;
    if (settings->loss != TZ_CROSS_ENTROPY || s->rank == TZ_UNKNOWN) return TAZZA_OK;

    const int given = settings->how.class_axis;
    const tz_node *softmax = final_softmax(output);
    if (given && (given >= s->rank || given < -s->rank))
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "class_axis is %d, but \"%s\" is %s", given,
                       port->name, tz_show(fact).text);
    if (given || (softmax && softmax == output->producer))
        s->class_axis = tz_axis(given ? given : tz_attr_int(softmax, "axis"), s->rank);
    if (!s->rank || s->dims[tz_target_form_of(s, NULL).axis] == 1)
        return tz_fail(err, TAZZA_BAD_SHAPE,
                       "\"%s\" is %s, and cross-entropy needs scores for two classes or more; "
                       "for one number, the loss is \"mse\"",
                       port->name, tz_show(fact).text);
    return TAZZA_OK;
}

/* ---- The operator that checks and converts it ---- */

static tazza_status target_infer(tz_infer *cx) {
    const tz_fact *target = cx->in[0];
    const tazza_dtype dtype = (tazza_dtype)tz_attr_int(cx->node, "to");
    const bool has_indices = dtype == TAZZA_INT64;
    const int rank = (int)tz_fact_count(cx->in[1]);
    tz_dim dims[TZ_MAX_RANK], rows = tz_dim_of(1);
    int64_t sizes[TZ_MAX_RANK];
    const int skipped = has_indices ? tz_axis(tz_attr_int(cx->node, "axis"), rank) : -1;
    tz_data given = {.dtype = target->dtype, .rank = target->rank};
    bool known = rank >= 0 && tz_fact_is_static(target, given.dims);
    tz_label shape = {""}, wanted = {""};
    for (int axis = 0; axis < rank; axis++) {
        dims[axis] = tz_fact_element(cx->in[1], axis);
        sizes[axis] = dims[axis].value;
        known &= tz_dim_is_const(dims[axis]);
        if (axis != skipped) rows = tz_dim_mul(cx->arena, rows, dims[axis]);
    }
    if (!known || fits(sizes, rank, skipped, &given))
        return has_indices ? tz_infer_tensor(cx, 0, dtype, 1, rank < 0 ? NULL : &rows)
                           : tz_infer_tensor(cx, 0, dtype, rank, rank < 0 ? NULL : dims);
    for (int axis = 0; axis < rank; axis++) {
        tz_label_add(&shape, "%s%lld", axis ? "," : "", (long long)sizes[axis]);
        if (axis != skipped)
            tz_label_add(&wanted, "%s%lld", *wanted.text ? "," : "", (long long)sizes[axis]);
    }
    tz_node_fail(cx->err, TAZZA_BAD_SHAPE, cx->node, "the target is %s, but the output is [%s]",
                 tz_show(target).text, shape.text);
    if (has_indices)
        tz_explain(cx->err, "; expected class indices [%s] or probabilities [%s]", wanted.text,
                   shape.text);
    return TAZZA_BAD_SHAPE;
}

static tazza_status target_reference(const tz_call *call) {
    const tz_data *target = call->in[0], *shape = call->in[1], *out = call->out[0];
    const int axis = tz_axis(tz_attr_int(call->node, "axis"), (int)shape->count);
    const int64_t classes = out->dtype == TAZZA_INT64 ? tz_get_i64(shape, axis) : 0;
    if (!classes && target->dtype == out->dtype) return tz_reference_copy(call);
    for (int64_t i = 0; i < out->count; i++) {
        const double value = tz_get_f64(target, i);
        if (classes && value != TZ_IGNORED_CLASS &&
            !(value >= 0 && value < (double)classes && value == floor(value)))
            return tz_call_fail(call, TAZZA_BAD_DATA,
                                "element %lld of the target is %g; expected a class from 0 to %lld",
                                (long long)i, value, (long long)classes - 1);
        tz_set_f64(out, i, value);
    }
    return TAZZA_OK;
}

/* Gives a list of class indices, if `to` is int64, or else the target in the output's shape. */
static const tz_op target_op = {
    .name = "tazza.Target",
    .schema = "(target: number|bool, shape: int64) -> (converted: number)",
    .attributes = "to: int, axis: int",
    .flags = TZ_OP_ANY_RANK,
    .shape_inputs = TZ_INPUT(1),
    .infer = target_infer,
    .reference = target_reference,
};

static tz_value *emit_target(tz_builder *b, tz_target_form form, tz_value *target, tz_value *like) {
    tz_value *const inputs[] = {target, tz_emit(b, TZ_IN(like), "Shape")};
    tz_node *node = tz_node_create(b->arena, b->graph, &target_op, inputs, 2, 1);
    tz_attr_set(
        b->arena, node,
        (tz_attr){"to", TZ_ATTR_INT, .i = form.has_indices ? TAZZA_INT64 : like->fact->dtype});
    tz_attr_set(b->arena, node, (tz_attr){"axis", TZ_ATTR_INT, .i = form.axis});
    tz_emit_node(b, node);
    return node->outputs[0];
}

/* ---- Losses ---- */

/* Repeats the way from the final softmax to `value`, on logarithms. Those of the probabilities
 * themselves would be infinite where they round to 0. */
static tz_value *emit_logarithms(tz_builder *b, const tz_node *softmax, const tz_value *value) {
    const tz_node *node = value->producer;
    if (node == softmax)
        return tz_emit_with(b, &tz_op_log_softmax, TZ_IN(node->inputs[0]), node, "axis");
    tz_value *source = emit_logarithms(b, softmax, node->inputs[0]);
    tz_node *copy =
        tz_node_create(b->arena, b->graph, node->op, node->inputs, node->input_count, 1);
    copy->inputs[0] = source;
    copy->attrs = node->attrs;
    tz_emit_node(b, copy);
    return copy->outputs[0];
}

/* A row for each prediction, and a column for each class. */
static tz_value *emit_rows(tz_builder *b, tz_value *x, int axis) {
    const int last = x->fact->rank - 1;
    if (axis >= 0 && axis != last) x = tz_emit_move_axis(b, x, axis, last);
    return last == 1 ? x : tz_emit(b, TZ_IN(x), "Flatten axis=-1");
}

static tz_value *emit_mean(tz_builder *b, tz_value *x) {
    return x->fact->rank ? tz_emit(b, TZ_IN(x), "ReduceMean keepdims=0") : x;
}

static tz_value *emit_cross_entropy(tz_builder *b, tz_target_form form, tz_value *output,
                                    tz_value *target) {
    const tz_node *softmax = final_softmax(output);
    if (softmax && softmax->op == &tz_op_softmax) output = emit_logarithms(b, softmax, output);
    output = tz_emit_widened(b, output);
    target = emit_target(b, form, target, output);
    if (b->status) return output;
    if (form.has_indices)
        return tz_emit(b, TZ_IN(emit_rows(b, output, form.axis), target), "%s ignore_index=%d",
                       softmax ? "NegativeLogLikelihoodLoss" : "SoftmaxCrossEntropyLoss",
                       TZ_IGNORED_CLASS);
    tz_value *logs = softmax ? output : tz_emit(b, TZ_IN(output), "LogSoftmax axis=%d", form.axis);
    tz_value *each = tz_emit(
        b, TZ_IN(tz_emit(b, TZ_IN(logs, target), "Mul"), TZ_INTS(b, form.axis)), "ReduceSum");
    return tz_emit(b, TZ_IN(emit_mean(b, each)), "Neg");
}

tz_value *tz_emit_loss(tz_builder *b, const tz_settings *settings, tz_target_form form,
                       tz_value *output, tz_value *target) {
    b->origin = (tz_origin){settings->how.loss, .op = "the loss"};
    if (settings->loss == TZ_CROSS_ENTROPY) return emit_cross_entropy(b, form, output, target);
    output = tz_emit_widened(b, output);
    if (settings->loss == TZ_LOSS_IN_GRAPH) return emit_mean(b, output);
    tz_value *error = tz_emit(b, TZ_IN(output, emit_target(b, form, target, output)), "Sub");
    return emit_mean(b, tz_emit(b, TZ_IN(error, error), "Mul"));
}
