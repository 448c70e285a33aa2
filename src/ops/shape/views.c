/* Identity, Flatten, Squeeze and Unsqueeze: the same bytes, in a shape that is easily derived. */
#include "ops/derivatives.h"
#include "ops/shape/common.h"

static tazza_status identity_infer(tz_infer *cx) {
    cx->out[0] = cx->in[0];
    return TAZZA_OK;
}

static tazza_status identity_reference(const tz_call *call) {
    if (call->in[0]->kind == TAZZA_TENSOR) return tz_reference_copy(call);
    *call->out[0] = *call->in[0];
    return TAZZA_OK;
}

TZ_SLOPE(identity, dy)

const tz_op tz_op_identity = {
    .name = "Identity",
    .schema = "(input: value) -> (output: value)",
    .doc = "Its input, which may be a tensor, a sequence or an optional.",
    .flags = TZ_OP_VIEW | TZ_OP_ANY_RANK,
    .infer = identity_infer,
    .reference = identity_reference,
    .gradient = TZ_GRADIENT(identity_gradient),
};

static tazza_status flatten_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[0];
    if (x->rank == TZ_UNKNOWN) return tz_infer_open(cx, 2);
    int64_t asked = tz_attr_int(cx->node, "axis");
    int axis = x->rank;
    if (asked != x->rank) TZ_TRY(tz_infer_axis(cx, asked, x->rank, &axis));
    tz_dim dims[TZ_MAX_RANK + 1];
    tz_copy_dims(dims, x);
    const tz_dim matrix[] = {tz_dim_product(cx->arena, dims, axis),
                             tz_dim_product(cx->arena, dims + axis, x->rank - axis)};
    return tz_infer_tensor(cx, 0, x->dtype, 2, matrix);
}

const tz_op tz_op_flatten = {
    .name = "Flatten",
    .schema = "(input: T) -> (output: T); T: any",
    .attributes = "axis: int = 1",
    .doc = "A matrix whose rows are the axes before axis, and whose columns are the rest.",
    .flags = TZ_OP_VIEW | TZ_OP_ANY_RANK,
    .moved_inputs = TZ_INPUT(0),
    .infer = flatten_infer,
    .reference = tz_reference_copy,
    .gradient = TZ_GRADIENT(tz_gradient_of_view),
};

static tazza_status squeeze_all(tz_infer *cx) {
    const tz_fact *x = cx->in[0];
    tz_dim dims[TZ_MAX_RANK];
    int rank = 0;
    for (int i = 0; i < x->rank; i++) {
        if (tz_dim_is(x->dims[i], 1)) continue;
        if (!tz_dim_conflicts(cx->arena, x->dims[i], tz_dim_of(1)))
            return tz_infer_open(cx, TZ_UNKNOWN);
        dims[rank++] = x->dims[i];
    }
    return tz_infer_tensor(cx, 0, x->dtype, rank, dims);
}

static tazza_status squeeze_infer(tz_infer *cx) {
    if (!cx->in[1]) return squeeze_all(cx);
    const tz_fact *x = cx->in[0];
    tz_axes axes;
    TZ_TRY(tz_infer_axes_input(cx, 1, x->rank, &axes));
    if (axes.count == TZ_UNKNOWN) {
        int64_t count = tz_fact_count(cx->in[1]);
        return tz_infer_open(cx, count < 0 || count > x->rank ? TZ_UNKNOWN : x->rank - (int)count);
    }
    bool dropped[TZ_MAX_RANK] = {0};
    for (int i = 0; i < axes.count; i++) {
        tz_dim size = x->dims[axes.at[i]];
        if (!tz_unify(cx, &size, tz_dim_of(1)))
            return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "cannot drop axis %d of %s, which is not 1",
                                 axes.at[i], tz_show(x).text);
        dropped[axes.at[i]] = true;
    }
    tz_dim dims[TZ_MAX_RANK];
    int rank = 0;
    for (int i = 0; i < x->rank; i++)
        if (!dropped[i]) dims[rank++] = x->dims[i];
    return tz_infer_tensor(cx, 0, x->dtype, rank, dims);
}

const tz_op tz_op_squeeze = {
    .name = "Squeeze",
    .schema = "(data: T, axes?: int64) -> (squeezed: T); T: any",
    .doc = "Drops the listed axes, which must be of size 1; without a list, every such axis.",
    .flags = TZ_OP_VIEW,
    .shape_inputs = TZ_INPUT(1),
    .moved_inputs = TZ_INPUT(0),
    .infer = squeeze_infer,
    .reference = tz_reference_copy,
    .gradient = TZ_GRADIENT(tz_gradient_of_view),
};

static tazza_status unsqueeze_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[0];
    tz_sizes list;
    TZ_TRY(tz_infer_sizes(cx, 1, TZ_MAX_RANK, &list));
    if (list.count == TZ_UNKNOWN) return tz_infer_open(cx, TZ_UNKNOWN);
    int rank = x->rank + list.count;
    tz_axes axes = {.count = TZ_UNKNOWN};
    if (rank <= TZ_MAX_RANK) TZ_TRY(tz_infer_axes_input(cx, 1, rank, &axes));
    if (axes.count == TZ_UNKNOWN) return tz_infer_open(cx, rank);
    bool added[TZ_MAX_RANK] = {0};
    for (int i = 0; i < axes.count; i++) added[axes.at[i]] = true;
    tz_dim dims[TZ_MAX_RANK];
    for (int i = 0, from = 0; i < rank; i++) dims[i] = added[i] ? tz_dim_of(1) : x->dims[from++];
    return tz_infer_tensor(cx, 0, x->dtype, rank, dims);
}

const tz_op tz_op_unsqueeze = {
    .name = "Unsqueeze",
    .schema = "(data: T, axes: int64) -> (expanded: T); T: any",
    .doc = "Adds axes of size 1, at the listed places of the result.",
    .flags = TZ_OP_VIEW,
    .shape_inputs = TZ_INPUT(1),
    .moved_inputs = TZ_INPUT(0),
    .infer = unsqueeze_infer,
    .reference = tz_reference_copy,
    .gradient = TZ_GRADIENT(tz_gradient_of_view),
};
