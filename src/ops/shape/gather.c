/* Gather, GatherElements and GatherND. */
#include "ops/derivatives.h"
#include "ops/shape/indices.h"

static tazza_status gather_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[0], *indices = cx->in[1];
    int axis, rank = 0;
    TZ_TRY(tz_infer_axis(cx, tz_attr_int(cx->node, "axis"), x->rank, &axis));
    tz_dim dims[2 * TZ_MAX_RANK];
    for (int i = 0; i < axis; i++) dims[rank++] = x->dims[i];
    for (int i = 0; i < indices->rank; i++) dims[rank++] = indices->dims[i];
    for (int i = axis + 1; i < x->rank; i++) dims[rank++] = x->dims[i];
    return tz_infer_tensor(cx, 0, x->dtype, rank, dims);
}

/* The table may be unaligned, so it is only ever copied from. */
static tazza_status gather_reference(const tz_call *call) {
    const tz_data *x = call->in[0];
    const int axis = tz_axis(tz_attr_int(call->node, "axis"), x->rank);
    const int64_t count = call->in[1]->count, outer = tz_dims_product(x->dims, 0, axis);
    int64_t *indices = tz_widen_i64(call->scratch, call->in[1]);
    for (int64_t i = 0; i < count; i++) TZ_TRY(tz_check_index(call, axis, &indices[i]));
    const size_t run = tz_bytes_from(x, axis + 1), pitch = tz_bytes_from(x, axis);
    const char *from = x->data;
    char *to = call->out[0]->data;
    for (int64_t o = 0; o < outer; o++, from += pitch)
        for (int64_t i = 0; i < count; i++, to += run)
            tz_move(to, from + (size_t)indices[i] * run, run);
    return TAZZA_OK;
}

static void gather_gradient(tz_grad *g) {
    const int axis = tz_axis(tz_attr_int(g->node, "axis"), g->in[0]->fact->rank);
    const tz_fact *indices = g->in[1]->fact;
    const tz_dim size = g->in[0]->fact->dims[axis];
    const tz_dim index = indices->rank ? tz_dim_unknown() : tz_fact_element(indices, 0);
    if (tz_dim_is_const(index) && tz_dim_is_const(size) && index.value >= -size.value &&
        index.value < size.value) {
        const int64_t begin = index.value < 0 ? index.value + size.value : index.value;
        tz_value *d = tz_binary(g, "Unsqueeze", g->dout[0], TZ_INTS(g->b, axis));
        g->add_part(g, g->in[0], (tz_part){axis, begin, begin + 1, d});
    } else {
        tz_grad_scatter(g, g->in[0], axis, g->in[1], g->dout[0]);
    }
}

const tz_op tz_op_gather = {
    .name = "Gather",
    .schema = "(data: T, indices: index) -> (output: T); T: any",
    .attributes = "axis: int = 0",
    .doc = "Picks slices along an axis, which the axes of the indices replace. A negative index "
           "counts from the back.",
    .moved_inputs = TZ_INPUT(0),
    .infer = gather_infer,
    .reference = gather_reference,
    .gradient = TZ_GRADIENT(gather_gradient),
};

static void gather_places(const tz_call *call, const tz_places *places) {
    const size_t size = tazza_dtype_size(call->in[0]->dtype), run = (size_t)places->width * size;
    const char *from = call->in[0]->data;
    char *to = call->out[0]->data;
    for (int64_t i = 0; i < places->count; i++, to += run)
        tz_move(to, from + (size_t)places->at[i] * size, run);
}

static tazza_status gather_elements_infer(tz_infer *cx) {
    TZ_TRY(tz_infer_element_indices(cx));
    return tz_infer_tensor(cx, 0, cx->in[0]->dtype, cx->in[1]->rank, cx->in[1]->dims);
}

static tazza_status gather_elements_reference(const tz_call *call) {
    tz_places places;
    TZ_TRY(tz_element_places(call, &places));
    gather_places(call, &places);
    return TAZZA_OK;
}

TZ_SLOPE(gather_elements,
         tz_emit(g->b, TZ_IN(tz_zeros_like(g, x), g->in[1], dy),
                 "ScatterElements reduction=add axis=%d", (int)tz_attr_int(g->node, "axis")))

const tz_op tz_op_gather_elements = {
    .name = "GatherElements",
    .schema = "(data: T, indices: index) -> (output: T); T: any",
    .attributes = "axis: int = 0",
    .doc = "Picks one element for each index: the one at the index's own position, except that "
           "along axis the index takes its place.",
    .moved_inputs = TZ_INPUT(0),
    .infer = gather_elements_infer,
    .reference = gather_elements_reference,
    .gradient = TZ_GRADIENT(gather_elements_gradient),
};

static tazza_status gather_nd_infer(tz_infer *cx) {
    tz_dim dims[2 * TZ_MAX_RANK];
    int rank;
    TZ_TRY(tz_infer_tuple_indices(cx, tz_attr_int(cx->node, "batch_dims"), &rank, dims));
    return tz_infer_tensor(cx, 0, cx->in[0]->dtype, rank, dims);
}

static tazza_status gather_nd_reference(const tz_call *call) {
    tz_places places;
    TZ_TRY(tz_tuple_places(call, (int)tz_attr_int(call->node, "batch_dims"), &places));
    gather_places(call, &places);
    return TAZZA_OK;
}

static void gather_nd_gradient(tz_grad *g) {
    if (tz_attr_int(g->node, "batch_dims")) {
        tz_gradient_of_move(g, TZ_INPUT(0));
        return;
    }
    tz_value *zeros = tz_zeros_like(g, g->in[0]);
    tz_grad_add(g, 0, tz_emit(g->b, TZ_IN(zeros, g->in[1], g->dout[0]), "ScatterND reduction=add"));
}

const tz_op tz_op_gather_nd = {
    .name = "GatherND",
    .schema = "(data: T, indices: index) -> (output: T); T: any",
    .attributes = "batch_dims: int = 0",
    .doc = "Picks the slice that each tuple along the last axis of the indices addresses. The "
           "first batch_dims axes are shared, and the tuples start after them.",
    .moved_inputs = TZ_INPUT(0),
    .infer = gather_nd_infer,
    .reference = gather_nd_reference,
    .gradient = TZ_GRADIENT(gather_nd_gradient),
};
