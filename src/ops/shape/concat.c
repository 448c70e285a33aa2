/* Concat and Split. */
#include "ops/derivatives.h"
#include "ops/shape/common.h"

static tazza_status concat_infer(tz_infer *cx) {
    const tz_fact *first = NULL;
    for (int i = 0; i < cx->in_count && !first; i++)
        if (cx->in[i]->rank != TZ_UNKNOWN) first = cx->in[i];
    if (!first) return tz_infer_open(cx, TZ_UNKNOWN);
    int axis;
    TZ_TRY(tz_infer_axis(cx, tz_attr_int(cx->node, "axis"), first->rank, &axis));
    tz_dim dims[TZ_MAX_RANK];
    tz_copy_dims(dims, first);
    dims[axis] = tz_dim_of(0);
    for (int i = 0; i < cx->in_count; i++) {
        const tz_fact *part = cx->in[i];
        if (part->rank == TZ_UNKNOWN) {
            dims[axis] = tz_dim_unknown();
            continue;
        }
        bool fits = part->rank == first->rank;
        for (int a = 0; fits && a < first->rank; a++)
            fits = a == axis || tz_unify(cx, &dims[a], part->dims[a]);
        if (!fits)
            return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "cannot join %s and %s along axis %d",
                                 tz_show(first).text, tz_show(part).text, axis);
        dims[axis] = tz_dim_add(cx->arena, dims[axis], part->dims[axis]);
    }
    return tz_infer_tensor(cx, 0, first->dtype, first->rank, dims);
}

static void concat_places(const tz_call *call, tz_place *places) {
    const tz_data *y = call->out[0];
    const int axis = tz_axis(tz_attr_int(call->node, "axis"), y->rank);
    for (int64_t i = 0, start = 0; i < call->in_count; start += call->in[i++]->dims[axis]) {
        tz_byte_strides(y, y->rank, places[i].strides);
        places[i].offset = start * places[i].strides[axis];
    }
}

static void concat_gradient(tz_grad *g) {
    const int count = g->node->input_count, axis = (int)tz_attr_int(g->node, "axis");
    tz_value **sizes = TZ_NEW(g->b->arena, tz_value *, count);
    for (int i = 0; i < count; i++) sizes[i] = g->size(g, g->in[i], axis);
    tz_value *split = tz_emit(g->b, (tz_inputs){sizes, count}, "Concat axis=0");
    tz_value **parts = tz_emit_many(g->b, count, TZ_IN(g->dout[0], split), "Split axis=%d", axis);
    for (int i = 0; i < count; i++) tz_grad_add(g, i, parts[i]);
}

const tz_op tz_op_concat = {
    .name = "Concat",
    .schema = "(inputs...: T) -> (concat_result: T); T: any",
    .attributes = "axis: int",
    .doc = "Joins tensors along an axis. Their other axes must match.",
    .flags = TZ_OP_ANY_RANK | TZ_OP_JOINS,
    .moved_inputs = TZ_ALL_INPUTS,
    .infer = concat_infer,
    .reference = tz_reference_places,
    .places = concat_places,
    .gradient = TZ_GRADIENT(concat_gradient),
};

/* Part `index` of `count` equal ones, of which the last is shorter if need be. */
static tz_dim equal_part(tz_arena *arena, tz_dim whole, int count, int index) {
    tz_dim part = tz_dim_ceil_div(arena, whole, tz_dim_of(count));
    if (index < count - 1) return part;
    return tz_dim_sub(arena, whole, tz_dim_mul(arena, part, tz_dim_of(count - 1)));
}

static tazza_status split_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[0], *split = cx->in[1];
    const int count = cx->out_count;
    int axis;
    TZ_TRY(tz_infer_axis(cx, tz_attr_int(cx->node, "axis"), x->rank, &axis));
    const tz_attr *stated = tz_attr_find(cx->node, "num_outputs");
    if (stated && stated->i != count)
        return tz_infer_fail(cx, TAZZA_BAD_MODEL,
                             "num_outputs is %" PRId64 ", but the node has %d outputs", stated->i,
                             count);
    if (split && tz_fact_count(split) == 0) split = NULL;
    if (split) TZ_TRY(tz_infer_length(cx, 1, "split", count));

    tz_dim dims[TZ_MAX_RANK], total = tz_dim_of(0);
    tz_copy_dims(dims, x);
    for (int i = 0; i < count; i++) {
        dims[axis] =
            split ? tz_fact_element(split, i) : equal_part(cx->arena, x->dims[axis], count, i);
        if (tz_dim_is_const(dims[axis]) && dims[axis].value < 0)
            return tz_infer_fail(cx, TAZZA_BAD_SHAPE,
                                 "part %d of axis %d of %s would have the size %" PRId64, i, axis,
                                 tz_show(x).text, dims[axis].value);
        total = tz_dim_add(cx->arena, total, dims[axis]);
        if (tz_dim_is_const(total) && total.value > TZ_MAX_BYTES) break;
        TZ_TRY(tz_infer_tensor(cx, i, x->dtype, x->rank, dims));
    }
    if (tz_unify(cx, &total, x->dims[axis])) return TAZZA_OK;
    return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "the parts add up to %s, which is not axis %d of %s",
                         tz_show_dim(total).text, axis, tz_show(x).text);
}

static void split_places(const tz_call *call, tz_place *places) {
    const tz_data *x = call->in[0], *split = call->in[1];
    const int axis = tz_axis(tz_attr_int(call->node, "axis"), x->rank);
    int64_t start = 0;
    for (int i = 0; i < call->out_count; i++) {
        tz_byte_strides(x, x->rank, places[i].strides);
        places[i].offset = start * places[i].strides[axis];
        start +=
            split && split->count
                ? tz_get_i64(split, i)
                : equal_part(call->scratch, tz_dim_of(x->dims[axis]), call->out_count, i).value;
    }
}

static void split_gradient(tz_grad *g) {
    const int count = g->node->output_count;
    for (int i = 0; i < count; i++)
        if (!g->dout[i]) g->dout[i] = tz_zeros_like(g, tz_grad_output(g, i));
    tz_grad_add(g, 0,
                tz_emit_with(g->b, &tz_op_concat, (tz_inputs){g->dout, count}, g->node, "axis"));
}

const tz_op tz_op_split = {
    .name = "Split",
    .schema = "(input: T, split?: int64) -> (outputs...: T); T: any",
    .attributes = "axis: int = 0, num_outputs?: int",
    .doc = "Cuts an axis into parts of the listed sizes, or into equal parts of which the last may "
           "be shorter.",
    .shape_inputs = TZ_INPUT(1),
    .moved_inputs = TZ_INPUT(0),
    .infer = split_infer,
    .reference = tz_reference_places,
    .places = split_places,
    .gradient = TZ_GRADIENT(split_gradient),
};
