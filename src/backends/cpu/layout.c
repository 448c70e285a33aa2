#include "backends/cpu/layout.h"

#include <string.h>

#include "infer/infer.h"

tz_order tz_order_moving(int rank, int from, int to) {
    tz_order order = {.rank = rank};
    for (int axis = 0, source = 0; axis < rank; axis++) {
        source += source == from;
        order.axes[axis] = axis == to ? from : source++;
    }
    return order;
}

tz_order tz_order_inverse(tz_order order) {
    tz_order inverse = {.rank = order.rank};
    for (int axis = 0; axis < order.rank; axis++) inverse.axes[order.axes[axis]] = axis;
    return inverse;
}

tz_order tz_order_of(const tz_node *node, const char *name, int rank) {
    int64_t count = 0;
    const int64_t *perm = tz_attr_ints(node, name, &count);
    tz_order order = {.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        order.axes[axis] = count                          ? (int)((perm[axis] + rank) % rank)
                           : node->op == &tz_op_transpose ? rank - 1 - axis
                                                          : axis;
    return order;
}

static bool same_order(tz_order a, tz_order b) { return !memcmp(&a, &b, sizeof a); }

tz_value *tz_transposed_from(const tz_value *value, tz_order *order) {
    const tz_node *node = value->producer;
    if (!node || node->op != &tz_op_transpose ||
        (node->backend && node->backend != &tz_backend_cpu))
        return NULL;
    if (node->inputs[0]->fact->rank == TZ_UNKNOWN) return NULL;
    *order = tz_order_of(node, "perm", node->inputs[0]->fact->rank);
    return node->inputs[0];
}

tz_node *tz_emit_like(tz_lowering *l, const tz_op *op, const tz_node *like, tz_inputs inputs,
                      int output_count, const tz_attr *changed) {
    tz_builder *b = l->b;
    tz_node *node =
        tz_node_create(b->arena, b->graph, op, inputs.items, inputs.count, output_count);
    node->origin = b->origin;
    for (size_t i = 0; like && i < like->attrs.count; i++)
        tz_attr_set(b->arena, node, like->attrs.items[i]);
    if (changed) tz_attr_set(b->arena, node, *changed);
    if (!b->status) b->status = b->infer(b, node);
    for (int i = 0; b->status && i < output_count; i++) node->outputs[i]->fact = &tz_fact_any;
    for (int i = 0; i < inputs.count; i++)
        if (inputs.items[i]) inputs.items[i]->uses++;
    TZ_PUSH(b->arena, b->graph->nodes, node);
    return node;
}

static tz_value *emit_transpose(tz_lowering *l, tz_value *value, tz_order order) {
    int64_t *perm = TZ_NEW(l->b->arena, int64_t, order.rank);
    for (int axis = 0; axis < order.rank; axis++) perm[axis] = order.axes[axis];
    tz_attr attr = {.name = "perm", .type = TZ_ATTR_INTS, .count = order.rank, .ints = perm};
    tz_node *node = tz_emit_like(l, &tz_op_transpose, NULL, TZ_IN(value), 1, &attr);
    const tz_data *folded[TZ_MIN_SLOTS] = {0};
    if (!value->constant || l->b->status ||
        tz_evaluate(l->b->arena, node, &value->constant, folded, l->b->err))
        return node->outputs[0];
    return tz_emit_constant(l->b, folded[0]);
}

tz_value *tz_permute(tz_lowering *l, tz_value *value, tz_order order) {
    tz_order earlier;
    for (tz_value *source = NULL; (source = tz_transposed_from(value, &earlier)); value = source)
        for (int axis = 0; axis < order.rank; axis++)
            order.axes[axis] = earlier.axes[order.axes[axis]];
    if (same_order(order, tz_order_moving(order.rank, 0, 0))) return value;
    const struct {
        int id;
        tz_order order;
    } key = {value->id, order};
    tz_value *made = tz_table_get(&l->transposed, &key, sizeof key);
    if (!made)
        tz_table_put(&l->transposed, &key, sizeof key, made = emit_transpose(l, value, order));
    return made;
}

bool tz_was_channels_last(const tz_value *value, int rank) {
    tz_order order;
    return value && tz_transposed_from(value, &order) &&
           same_order(order, tz_order_moving(rank, rank - 1, 1));
}

/* Gives a broadcast operand the full rank first. */
static tz_value *to_channels_last(tz_lowering *l, tz_value *value, int rank) {
    if (!value || tz_fact_count(value->fact) == 1) return value;
    int64_t axes[TZ_MAX_RANK], missing = rank - value->fact->rank;
    if (missing && value->constant) {
        tz_data *wider = tz_arena_copy(l->b->arena, value->constant, 1, sizeof *wider);
        wider->rank = rank;
        for (int axis = 0; axis < rank; axis++)
            wider->dims[axis] = axis < missing ? 1 : value->constant->dims[axis - missing];
        value = tz_emit_constant(l->b, wider);
    } else if (missing) {
        for (int axis = 0; axis < missing; axis++) axes[axis] = axis;
        value = tz_emit(l->b, TZ_IN(value, tz_emit_ints(l->b, axes, missing)), "Unsqueeze");
    }
    return tz_permute(l, value, tz_order_moving(rank, 1, rank - 1));
}

/* Where an axis lies once channels are last. */
static int64_t moved_axis(int64_t axis, int rank) {
    return tz_order_moving(rank, rank - 1, 1).axes[(axis + rank) % rank];
}

static bool sink_reduction(tz_lowering *l, tz_node *node, int rank) {
    const uint32_t axes = tz_reduced_axes(node, tz_input(node, 1), rank),
                   spatial = (1U << rank) - 4;
    const bool keeps = tz_attr_int(node, "keepdims") != 0;
    if (axes != spatial && axes != 2 && !(TZ_KEEPS_TRAINING && axes == (spatial | 1)))
        return false; /* each leaves the other axes in their order */
    int64_t moved[TZ_MAX_RANK], count = 0;
    for (int axis = 0; axis < rank; axis++)
        if (axes >> axis & 1) moved[count++] = moved_axis(axis, rank);
    tz_value *x = tz_permute(l, node->inputs[0], tz_order_moving(rank, 1, rank - 1));
    tz_value *y =
        tz_emit_like(l, node->op, node, TZ_IN(x, tz_emit_ints(l->b, moved, count)), 1, NULL)
            ->outputs[0];
    tz_replace(node->outputs[0], keeps ? tz_permute(l, y, tz_order_moving(rank, rank - 1, 1)) : y);
    return true;
}

/* Pad and Resize only need to be told where their axes went. */
static bool sink_with_axes(tz_lowering *l, tz_node *node, int rank) {
    const bool pads = node->op == &tz_op_pad;
    const tz_value *given = pads ? tz_input(node, 3) : NULL;
    if (given && !given->constant) return false;
    int64_t count = 0, *moved = TZ_NEW(l->b->arena, int64_t, rank);
    const int64_t *listed =
        given ? tz_widen_i64(l->b->arena, given->constant) : tz_attr_ints(node, "axes", &count);
    count = given ? given->constant->count : count ? count : rank;
    for (int64_t i = 0; i < count; i++) moved[i] = moved_axis(listed ? listed[i] : i, rank);
    tz_value *inputs[] = {tz_permute(l, node->inputs[0], tz_order_moving(rank, 1, rank - 1)),
                          tz_input(node, 1), tz_input(node, 2),
                          pads ? tz_emit_ints(l->b, moved, count) : tz_input(node, 3)};
    const tz_attr axes = {.name = "axes", .type = TZ_ATTR_INTS, .count = count, .ints = moved};
    tz_value *y =
        tz_emit_like(l, node->op, node, (tz_inputs){inputs, 4}, 1, pads ? NULL : &axes)->outputs[0];
    tz_replace(node->outputs[0], tz_permute(l, y, tz_order_moving(rank, rank - 1, 1)));
    return true;
}

static tz_value *size_of(tz_builder *b, tz_value *value, int axis) {
    return tz_emit(b, TZ_IN(value), "Shape start=%d end=%d", axis, axis + 1);
}

/* A Reshape that lines up an image's pixels, as transformers do before they transpose them. */
static bool sink_flattening(tz_lowering *l, tz_node *node) {
    const tz_fact *from = node->inputs[0]->fact, *to = node->outputs[0]->fact;
    if (from->rank != 4 || to->rank != 3 || !tz_was_channels_last(node->inputs[0], 4) ||
        !tz_dim_equal(from->dims[0], to->dims[0]) || !tz_dim_equal(from->dims[1], to->dims[1]))
        return false;
    tz_builder *b = l->b;
    tz_value *x = tz_permute(l, node->inputs[0], tz_order_moving(4, 1, 3));
    tz_value *pixels = tz_emit(b, TZ_IN(size_of(b, x, 1), size_of(b, x, 2)), "Mul");
    tz_value *shape =
        tz_emit(b, TZ_IN(size_of(b, x, 0), pixels, size_of(b, x, 3)), "Concat axis=0");
    tz_value *y = tz_emit(b, TZ_IN(x, shape), "Reshape allowzero=1");
    tz_replace(node->outputs[0], tz_permute(l, y, tz_order_moving(3, 2, 1)));
    return true;
}

bool tz_sink_transposes(tz_lowering *l, tz_node *node) {
    const tz_op *op = node->op;
    if (TZ_WITH(reshape) + TZ_WITH(shape) + TZ_WITH(mul) + TZ_WITH(concat) == 4 &&
        op == &tz_op_reshape)
        return sink_flattening(l, node);
    if (op == &tz_op_pad || op == &tz_op_resize) {
        const int rank = node->inputs[0]->fact->rank;
        return rank >= 3 && tz_was_channels_last(node->inputs[0], rank) &&
               sink_with_axes(l, node, rank);
    }
    if (tz_is_reduction(op)) {
        const int rank = node->inputs[0]->fact->rank;
        return rank >= 3 && tz_was_channels_last(node->inputs[0], rank) &&
               sink_reduction(l, node, rank);
    }
    if (!(op->flags & TZ_OP_ELEMENTWISE) && op != &tz_op_concat && op != &tz_op_split) return false;
    const int data_inputs = op == &tz_op_split ? 1 : node->input_count,
              rank = node->outputs[0] ? node->outputs[0]->fact->rank : 0;
    int balance = 0; /* Transposes saved, less those added */
    bool any = false;
    for (int i = 0; rank >= 3 && i < data_inputs; i++) {
        const tz_value *input = node->inputs[i];
        if (input && (input->fact->rank == TZ_UNKNOWN || input->fact->rank > rank)) return false;
        any |= tz_was_channels_last(input, rank);
        if (input && !input->constant) balance += tz_was_channels_last(input, rank) ? 1 : -1;
    }
    if (!any || balance < 0) return false;
    tz_value **inputs =
        tz_arena_copy(l->b->arena, node->inputs, (size_t)node->input_count, sizeof(tz_value *));
    for (int i = 0; i < data_inputs; i++) inputs[i] = to_channels_last(l, inputs[i], rank);
    const tz_attr axis = {
        .name = "axis", .type = TZ_ATTR_INT, .i = moved_axis(tz_attr_int(node, "axis"), rank)};
    const tz_node *moved =
        tz_emit_like(l, op, node, (tz_inputs){inputs, node->input_count}, node->output_count,
                     op->flags & TZ_OP_ELEMENTWISE ? NULL : &axis);
    for (int i = 0; i < node->output_count; i++)
        tz_replace(node->outputs[i],
                   tz_permute(l, moved->outputs[i], tz_order_moving(rank, rank - 1, 1)));
    return true;
}
