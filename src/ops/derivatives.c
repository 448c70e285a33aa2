#include "ops/derivatives.h"

#include <stdlib.h>

/* ---- Arithmetic ---- */

tz_value *tz_scalar_like(tz_grad *g, const tz_value *x, double number) {
    return tz_emit_scalar(g->b, x->fact->dtype, number);
}

tz_value *tz_unary(tz_grad *g, const char *op, tz_value *x) {
    return tz_emit(g->b, TZ_IN(x), "%s", op);
}

tz_value *tz_binary(tz_grad *g, const char *op, tz_value *x, tz_value *y) {
    return tz_emit(g->b, TZ_IN(x, y), "%s", op);
}

tz_value *tz_with(tz_grad *g, const char *op, tz_value *x, double number) {
    return tz_binary(g, op, x, tz_scalar_like(g, x, number));
}

tz_value *tz_where(tz_grad *g, tz_value *condition, tz_value *x, tz_value *y) {
    if (!x) x = tz_scalar_like(g, y, 0);
    if (!y) y = tz_scalar_like(g, x, 0);
    return tz_emit(g->b, TZ_IN(condition, x, y), "Where");
}

tz_value *tz_square(tz_grad *g, tz_value *x) { return tz_mul(g, x, x); }

tz_value *tz_one_minus(tz_grad *g, tz_value *x) { return tz_sub(g, tz_scalar_like(g, x, 1), x); }

tz_value *tz_div_or_zero(tz_grad *g, tz_value *x, tz_value *y) {
    return tz_where(g, tz_with(g, "Equal", y, 0), NULL, tz_div(g, x, y));
}

/* ---- Shapes ---- */

static bool has_rank(const tz_fact *fact) {
    return fact->kind == TZ_FACT_TENSOR && fact->rank != TZ_UNKNOWN;
}

static bool has_same_shape(const tz_fact *a, const tz_fact *b) {
    bool same = has_rank(a) && has_rank(b) && a->rank == b->rank;
    for (int axis = 0; same && axis < a->rank; axis++)
        same = tz_dim_equal(a->dims[axis], b->dims[axis]);
    return same;
}

tz_value *tz_emit_axes(tz_builder *b, uint32_t axes) {
    int64_t list[TZ_MAX_RANK], count = 0;
    for (int axis = 0; axis < TZ_MAX_RANK; axis++)
        if (axes >> axis & 1) list[count++] = axis;
    return tz_emit_ints(b, list, count);
}

tz_value *tz_reduce(tz_grad *g, const char *op, tz_value *x, uint32_t axes) {
    return axes ? tz_binary(g, op, x, tz_emit_axes(g->b, axes)) : x;
}

tz_value *tz_sizes_of(tz_grad *g, tz_value *x, uint32_t axes) {
    tz_value *sizes[TZ_MAX_RANK];
    int64_t numbers[TZ_MAX_RANK];
    int count = 0;
    bool constant = true;
    for (int axis = 0; axis < x->fact->rank; axis++) {
        if (!(axes >> axis & 1)) continue;
        constant &= tz_dim_is_const(x->fact->dims[axis]);
        numbers[count] = x->fact->dims[axis].value;
        sizes[count++] = g->size(g, x, axis);
    }
    if (constant) return tz_emit_ints(g->b, numbers, count);
    return count == 1 ? sizes[0] : tz_emit(g->b, (tz_inputs){sizes, count}, "Concat axis=0");
}

tz_value *tz_shape_of(tz_grad *g, tz_value *x) {
    return has_rank(x->fact) ? tz_sizes_of(g, x, ~0U) : tz_unary(g, "Shape", x);
}

tz_value *tz_size_between(tz_grad *g, tz_value *x, int begin, int end) {
    return tz_unary(g, "ReduceProd", tz_sizes_of(g, x, tz_axes_between(begin, end)));
}

tz_value *tz_entry_of(tz_grad *g, tz_value *list, int index) {
    if (list->fact->rank != 1) list = tz_binary(g, "Reshape", list, TZ_INTS(g->b, -1));
    return tz_binary(g, "Gather", list, TZ_INTS(g->b, index));
}

tz_value *tz_count_of(tz_grad *g, tz_value *x, uint32_t axes, tazza_dtype dtype) {
    return tz_emit_as(g->b, tz_unary(g, "ReduceProd keepdims=0", tz_sizes_of(g, x, axes)), dtype);
}

tz_value *tz_reshaped(tz_grad *g, tz_value *x, tz_value *like) {
    if (has_same_shape(x->fact, like->fact)) return x;
    return tz_binary(g, "Reshape allowzero=1", x, tz_shape_of(g, like));
}

tz_value *tz_spread(tz_grad *g, tz_value *x, tz_value *like) {
    if (has_same_shape(x->fact, like->fact)) return x;
    return tz_binary(g, "Expand", x, tz_shape_of(g, like));
}

tz_value *tz_summed(tz_grad *g, tz_value *x, const tz_fact *shape, tz_value *like) {
    const tz_fact *target = like->fact;
    if (has_rank(target) && !target->rank)
        return has_same_shape(shape, target) ? x : tz_unary(g, "ReduceSum keepdims=0", x);
    if (!has_rank(shape) || !has_rank(target))
        return tz_binary(g, "tazza.SumTo", x, tz_shape_of(g, like));
    const int extra = shape->rank - target->rank;
    uint32_t axes = 0;
    bool undecided = false; /* whether a symbol is 1 where the other side is not */
    for (int axis = 0; axis < shape->rank; axis++) {
        const tz_dim size = axis < extra ? tz_dim_of(1) : target->dims[axis - extra];
        if (tz_dim_is(size, 1))
            axes |= (uint32_t)!tz_dim_is(shape->dims[axis], 1) << axis;
        else
            undecided |= !tz_dim_one_implies(g->b->arena, size, shape->dims[axis]);
    }
    x = tz_reduce(g, "ReduceSum", x, axes);
    if (undecided) return tz_binary(g, "tazza.SumTo", x, tz_shape_of(g, like));
    return extra ? tz_reshaped(g, x, like) : x;
}

tz_value *tz_zeros_like(tz_grad *g, tz_value *like) {
    return tz_spread(g, tz_scalar_like(g, like, 0), like);
}

static int by_place(const void *first, const void *second) {
    const tz_part *a = first, *b = second;
    if (a->axis != b->axis) return a->axis - b->axis;
    if (a->begin != b->begin) return a->begin < b->begin ? -1 : 1;
    return a->gradient->id - b->gradient->id;
}

static tz_value *emit_gap(tz_grad *g, tz_value *like, int axis, int64_t size) {
    tz_value *shape =
        tz_emit(g->b,
                TZ_IN(tz_sizes_of(g, like, tz_axes_between(0, axis)), TZ_INTS(g->b, size),
                      tz_sizes_of(g, like, ~tz_axes_between(0, axis + 1))),
                "Concat axis=0");
    return tz_binary(g, "Expand", tz_scalar_like(g, like, 0), shape);
}

/* Joins the first part with as many later ones as fit beside it. */
static tz_value *join_layer(tz_grad *g, tz_part *parts, size_t count, tz_value *like) {
    TZ_LIST(tz_value *) row = {0};
    const int axis = parts->axis;
    int64_t end = 0;
    for (tz_part *p = parts; p < parts + count && p->axis == axis; p++) {
        if (!p->gradient || p->begin < end) continue;
        if (p->begin > end) TZ_PUSH(g->b->arena, row, emit_gap(g, like, axis, p->begin - end));
        TZ_PUSH(g->b->arena, row, p->gradient);
        p->gradient = NULL;
        end = p->end;
    }
    const int64_t rest = like->fact->dims[axis].value - end;
    if (rest) TZ_PUSH(g->b->arena, row, emit_gap(g, like, axis, rest));
    return tz_emit(g->b, (tz_inputs){row.items, (int)row.count}, "Concat axis=%d", axis);
}

tz_value *tz_joined(tz_grad *g, tz_part *parts, size_t count, tz_value *like) {
    tz_value *sum = NULL;
    qsort(parts, count, sizeof *parts, by_place);
    for (size_t i = 0; i < count; i++)
        if (parts[i].gradient)
            sum = tz_emit_sum(g->b, sum, join_layer(g, parts + i, count - i, like));
    return sum;
}

/* ---- The node ---- */

void tz_grad_add(tz_grad *g, int input, tz_value *d) {
    if (g->wanted[input]) g->add(g, g->in[input], d);
}

void tz_grad_sum(tz_grad *g, int input, tz_value *d) {
    if (g->wanted[input]) g->add(g, g->in[input], tz_summed(g, d, g->out[0]->fact, g->in[input]));
}

void tz_grad_as(tz_grad *g, tz_value *same) { g->add(g, same, g->dout[0]); }

/* Moves `count` axes from `axis` to the front, or back again. */
static tz_value *to_front(tz_grad *g, tz_value *x, int rank, int axis, int count, bool back) {
    if (!axis || !count) return x;
    const int shift = back ? count : axis;
    tz_label order = {0};
    for (int i = 0; i < rank; i++)
        tz_label_add(&order, "%s%d", i ? "," : "",
                     i < axis + count ? (i + shift) % (axis + count) : i);
    return tz_emit(g->b, TZ_IN(x), "Transpose perm=[%s]", order.text);
}

void tz_grad_scatter(tz_grad *g, tz_value *x, int axis, tz_value *indices, tz_value *d) {
    if (g->b->status) return;
    const int rank = x->fact->rank, index_rank = indices->fact->rank;
    tz_value *so_far = g->take(g, x);
    tz_value *sums = to_front(g, so_far ? so_far : tz_zeros_like(g, x), rank, axis, 1, false);
    tz_value *places = tz_binary(g, "Unsqueeze", indices, TZ_INTS(g->b, -1));
    d = to_front(g, d, rank - 1 + index_rank, axis, index_rank, false);
    sums = tz_emit(g->b, TZ_IN(sums, places, d), "ScatterND reduction=add");
    g->add(g, x, to_front(g, sums, rank, axis, 1, true));
}

void tz_grad_reinfer(tz_grad *g, int old) {
    const tz_node *node = g->node;
    const tz_fact **facts = TZ_NEW(g->b->arena, const tz_fact *, old);
    for (int i = 0; i < old; i++) facts[i] = node->outputs[i] ? node->outputs[i]->fact : NULL;
    if (!g->b->status) g->b->status = g->b->infer(g->b, g->node);
    for (int i = 0; i < node->output_count; i++) {
        tz_value *output = node->outputs[i];
        if (output && i < old && facts[i]) output->fact = facts[i];
        if (output && !output->fact) output->fact = &tz_fact_any;
    }
}

tz_value *tz_grad_output(tz_grad *g, int output) {
    if (g->out[output]) return g->out[output];
    tz_node *node = g->node;
    const int old = node->output_count;
    g->out[output] = tz_value_create(g->b->arena, g->b->graph, NULL);
    g->out[output]->producer = node;
    node->output_count = (int)tz_max(old, output + 1);
    node->outputs = tz_arena_copy(g->b->arena, (const void *)g->out, (size_t)node->output_count,
                                  sizeof(tz_value *));
    tz_grad_reinfer(g, old);
    return g->out[output];
}

tz_value *tz_grad_again(tz_grad *g, tz_inputs inputs) {
    tz_builder *b = g->b;
    tz_node *node = tz_node_create(b->arena, b->graph, g->node->op, inputs.items, inputs.count, 1);
    for (size_t i = 0; i < g->node->attrs.count; i++)
        tz_attr_set(b->arena, node, g->node->attrs.items[i]);
    tz_emit_node(b, node);
    return node->outputs[0];
}

/* ---- Whole gradients ---- */

void tz_gradient_of_view(tz_grad *g) { tz_grad_add(g, 0, tz_reshaped(g, g->dout[0], g->in[0])); }

/* The elements are numbered from 1, in float64 since some operators move only floats. */
void tz_gradient_of_move(tz_grad *g, uint32_t moved) {
    tz_builder *b = g->b;
    tz_value *inputs[TZ_MIN_SLOTS], *begins[TZ_MIN_SLOTS] = {0}, *ends[TZ_MIN_SLOTS] = {0};
    tz_value *total = TZ_INTS(b, 1);
    for (int i = 0; i < g->node->input_count; i++) {
        inputs[i] = g->in[i];
        if (!inputs[i] || !tz_mask_has(moved, i)) continue;
        tz_value *count = tz_unary(g, "ReduceProd", tz_shape_of(g, inputs[i]));
        begins[i] = total;
        ends[i] = total = tz_add(g, total, count);
        tz_value *numbers = tz_add(g, tz_emit_count_to(b, count), begins[i]);
        inputs[i] = tz_reshaped(g, tz_emit_as(b, numbers, TAZZA_FLOAT64), inputs[i]);
    }
    tz_value *flat = TZ_INTS(b, -1), *d = tz_binary(g, "Reshape", g->dout[0], flat);
    tz_value *sources = tz_grad_again(g, (tz_inputs){inputs, g->node->input_count});
    sources = tz_emit_as(b, tz_binary(g, "Reshape", sources, flat), TAZZA_INT64);
    tz_value *zeros = tz_binary(g, "Expand", tz_scalar_like(g, d, 0), total);
    tz_value *sums = tz_emit(b, TZ_IN(zeros, sources, d), "ScatterElements reduction=add");
    for (int i = 0; i < g->node->input_count; i++)
        if (g->wanted[i] && tz_mask_has(moved, i))
            tz_grad_add(g, i,
                        tz_reshaped(g, tz_emit_slice(b, sums, 0, begins[i], ends[i]), g->in[i]));
}
