/* From a tensor to a list of its pieces, and back. */
#include <inttypes.h>

#include "ops/sequence/containers.h"
#include "ops/sequence/gradient.h"
#include "ops/sequence/pieces.h"

#define BAD_CHUNK "split is %" PRId64 ", but must be positive"

static const tz_fact *piece_fact(tz_infer *cx, int axis, tz_dim size, bool drop_axis) {
    const tz_fact *x = cx->in[0];
    tz_dim dims[TZ_MAX_RANK];
    int rank = 0;
    for (int i = 0; i < x->rank; i++)
        if (i != axis || !drop_axis) dims[rank++] = i == axis ? size : x->dims[i];
    return tz_fact_tensor(cx->arena, x->dtype, rank, dims);
}

static tazza_status infer_listed_split(tz_infer *cx, int axis, int64_t count) {
    const tz_fact *x = cx->in[0], *items[TZ_MAX_LISTED_ITEMS];
    tz_dim total = tz_dim_of(0);
    for (int64_t i = 0; i < count; i++) {
        tz_dim size = tz_fact_element(cx->in[1], i);
        if (tz_dim_at_most(cx->arena, size, tz_dim_of(-1)))
            return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "split has the negative size %s",
                                 tz_show_dim(size).text);
        total = tz_dim_add(cx->arena, total, size);
        items[i] = piece_fact(cx, axis, size, false);
    }
    if (!tz_unify(cx, &total, x->dims[axis]))
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "split adds up to %s, but axis %d of %s does not",
                             tz_show_dim(total).text, axis, tz_show(x).text);
    cx->out[0] = tz_fact_list(cx->arena, x->dtype, count, items);
    return TAZZA_OK;
}

static tazza_status split_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[0], *split = cx->in[1];
    TZ_TRY(tz_infer_rank(cx, 1, 0, 1));
    if (x->kind != TZ_FACT_TENSOR || x->rank == TZ_UNKNOWN) {
        const tz_fact *item = tz_fact_tensor(cx->arena, x->dtype, TZ_UNKNOWN, NULL);
        cx->out[0] = tz_list_of(cx->arena, x->dtype, TZ_UNKNOWN, item);
        return TAZZA_OK;
    }
    int axis;
    TZ_TRY(tz_infer_axis(cx, tz_attr_int(cx->node, "axis"), x->rank, &axis));
    int64_t listed = split && split->rank == 1 ? tz_fact_count(split) : TZ_UNKNOWN;
    if (listed != TZ_UNKNOWN && listed <= TZ_MAX_LISTED_ITEMS)
        return infer_listed_split(cx, axis, listed);

    bool drop_axis = !split && !tz_attr_int(cx->node, "keepdims");
    tz_dim chunk = split ? tz_only_element(split) : tz_dim_of(1), whole = x->dims[axis];
    if (tz_dim_is_const(chunk) && chunk.value < 1)
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, BAD_CHUNK, chunk.value);
    tz_dim count = tz_dim_ceil_div(cx->arena, whole, chunk);
    if (!tz_dim_is_const(count) || count.value > TZ_MAX_LISTED_ITEMS) {
        bool even = tz_dim_is(chunk, 1) || tz_dim_is(tz_dim_mod(cx->arena, whole, chunk), 0);
        const tz_fact *item = piece_fact(cx, axis, even ? chunk : tz_dim_unknown(), drop_axis);
        cx->out[0] = tz_list_of(cx->arena, x->dtype, TZ_UNKNOWN, item);
        return TAZZA_OK;
    }
    const tz_fact *items[TZ_MAX_LISTED_ITEMS];
    for (int64_t i = 0; i < count.value; i++) {
        items[i] = piece_fact(cx, axis, i < count.value - 1 ? chunk : whole, drop_axis);
        whole = tz_dim_sub(cx->arena, whole, chunk);
    }
    cx->out[0] = tz_fact_list(cx->arena, x->dtype, count.value, items);
    return TAZZA_OK;
}

static tazza_status split_reference(const tz_call *call) {
    const tz_data *x = call->in[0], *split = call->in[1];
    int axis;
    TZ_TRY(tz_call_require(call, 0, TAZZA_TENSOR));
    if (split) TZ_TRY(tz_call_require(call, 1, TAZZA_TENSOR));
    TZ_TRY(tz_call_axis(call, tz_attr_int(call->node, "axis"), x->rank, &axis));
    bool listed = split && split->rank == 1;
    int64_t chunk = 1, whole = x->dims[axis], start = 0, i = 0;
    if (split && !listed) TZ_TRY(tz_call_single(call, split, "split", &chunk));
    if (chunk < 1) return tz_call_fail(call, TAZZA_BAD_DATA, BAD_CHUNK, chunk);

    bool drop_axis = !split && !tz_attr_int(call->node, "keepdims");
    tz_data *list = call->out[0];
    *list = tz_container(call->results, TAZZA_LIST, x->dtype,
                         listed ? split->count : tz_ceil_div(whole, chunk));
    for (; i < list->count; i++) {
        int64_t size = listed ? tz_get_i64(split, i) : tz_min(chunk, whole - start);
        if (size < 0 || size > whole - start) break;
        tz_items(list)[i] = tz_new_piece(call->results, x, axis, size, drop_axis);
        tz_get_piece(x, axis, start, size, &tz_items(list)[i]);
        start += size;
    }
    if (i == list->count && start == whole) return TAZZA_OK;
    return tz_call_fail(call, TAZZA_BAD_DATA, "the sizes in split do not add up to axis %d of %s",
                        axis, tz_show_data(x).text);
}

const tz_op tz_op_split_to_sequence = {
    .name = "SplitToSequence",
    .schema = "(input: any, split?: index) -> (output_sequence: value)",
    .attributes = "axis: int = 0, keepdims: int = 1",
    .doc = "Cuts a tensor along an axis into a list. split holds the size of each piece, or is one "
           "size for all but a shorter last. Without split the pieces have size 1, and lose the "
           "axis unless keepdims.",
    .flags = TZ_OP_DYNAMIC | TZ_OP_ANY_RANK,
    .infer = split_infer,
    .reference = split_reference,
    .gradient = TZ_GRADIENT(tz_list_gradient),
};

#define EMPTY_LIST "the list is empty, so the result has no shape"
#define MISFIT "cannot join %s with %s, which is item %" PRId64

static tazza_status concat_infer(tz_infer *cx) {
    const tz_fact *list;
    TZ_TRY(tz_infer_list(cx, 0, &list));
    if (list->length == 0) return tz_infer_fail(cx, TAZZA_BAD_DATA, EMPTY_LIST);
    bool open = list->length == TZ_UNKNOWN, stacking = tz_attr_int(cx->node, "new_axis");
    int64_t count = open ? 1 : list->length, given = tz_attr_int(cx->node, "axis");
    const tz_fact *first = NULL;
    tz_dim dims[TZ_MAX_RANK], total = open ? tz_dim_unknown() : tz_dim_of(0);
    int axis = -1;
    for (int64_t i = 0; i < count; i++) {
        const tz_fact *item = list->items[i];
        if (item->kind != TZ_FACT_TENSOR || item->rank == TZ_UNKNOWN) {
            total = tz_dim_unknown();
            continue;
        }
        if (!first) {
            first = item;
            if (!stacking) TZ_TRY(tz_infer_axis(cx, given, item->rank, &axis));
            for (int a = 0; a < item->rank; a++) dims[a] = item->dims[a];
        }
        bool fits = item->rank == first->rank;
        for (int a = 0; fits && a < item->rank; a++)
            fits = a == axis || tz_unify(cx, &dims[a], item->dims[a]);
        if (!fits)
            return tz_infer_fail(cx, TAZZA_BAD_SHAPE, MISFIT, tz_show(first).text,
                                 tz_show(item).text, i);
        if (!stacking) total = tz_dim_add(cx->arena, total, item->dims[axis]);
    }
    if (!first) return tz_infer_tensor(cx, 0, list->dtype, TZ_UNKNOWN, NULL);
    if (stacking)
        return tz_infer_stack(cx, 0, tz_fact_tensor(cx->arena, first->dtype, first->rank, dims),
                              given, open ? tz_dim_unknown() : tz_dim_of(count));
    dims[axis] = total;
    return tz_infer_tensor(cx, 0, first->dtype, first->rank, dims);
}

static tazza_status concat_reference(const tz_call *call) {
    TZ_TRY(tz_call_require(call, 0, TAZZA_LIST));
    int64_t count = call->in[0]->count, given = tz_attr_int(call->node, "axis"), total = 0;
    if (!count) return tz_call_fail(call, TAZZA_BAD_DATA, EMPTY_LIST);
    const tz_data *items = tz_items(call->in[0]), *first = items;
    bool stacking = tz_attr_int(call->node, "new_axis");
    int axis = -1;
    if (!stacking) TZ_TRY(tz_call_axis(call, given, first->rank, &axis));
    for (int64_t i = 0; i < count; i++) {
        const tz_data *item = &items[i];
        bool fits =
            item->kind == TAZZA_TENSOR && item->dtype == first->dtype && item->rank == first->rank;
        for (int a = 0; fits && a < item->rank; a++)
            fits = a == axis || item->dims[a] == first->dims[a];
        if (!fits || (!stacking && __builtin_add_overflow(total, item->dims[axis], &total)))
            return tz_call_fail(call, TAZZA_BAD_SHAPE, MISFIT, tz_show_data(first).text,
                                tz_show_data(item).text, i);
    }

    tz_data *out = NULL, shape = *first;
    if (stacking) {
        TZ_TRY(tz_call_stack(call, 0, first, given, count, &out, &axis));
    } else {
        shape.dims[axis] = total;
        out = tz_call_output(call, 0, shape.dtype, shape.rank, shape.dims);
    }
    for (int64_t i = 0, start = 0; i < count; i++) {
        int64_t size = stacking ? 1 : items[i].dims[axis];
        tz_put_piece(out, axis, start, size, &items[i]);
        start += size;
    }
    return TAZZA_OK;
}

const tz_op tz_op_concat_from_sequence = {
    .name = "ConcatFromSequence",
    .schema = "(input_sequence: value) -> (concat_result: any)",
    .attributes = "axis: int, new_axis: int = 0 (0|1)",
    .doc = "Joins the tensors of a list along an axis or, with new_axis, stacks them along a new "
           "one.",
    .flags = TZ_OP_DYNAMIC | TZ_OP_ANY_RANK,
    .infer = concat_infer,
    .reference = concat_reference,
    .gradient = TZ_GRADIENT(tz_concat_from_sequence_gradient),
};
