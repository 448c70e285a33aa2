/* Trilu and ReverseSequence: the input's shape, with some elements cleared or moved. */
#include "ops/derivatives.h"
#include "ops/shape/common.h"

/* Each is its own transpose. */
TZ_SLOPE(rearrangement, tz_grad_again(g, TZ_IN(dy, g->in[1])))

static tazza_status trilu_infer(tz_infer *cx) {
    TZ_TRY(tz_infer_rank(cx, 0, 2, TZ_MAX_RANK));
    TZ_TRY(tz_infer_single(cx, 1));
    return tz_infer_same(cx);
}

static tazza_status trilu_reference(const tz_call *call) {
    const tz_data *x = call->in[0], *y = call->out[0];
    const int64_t rows = y->dims[y->rank - 2], columns = y->dims[y->rank - 1];
    const int64_t k = call->in[1] ? tz_min(tz_max(tz_get_i64(call->in[1], 0), -rows), columns) : 0;
    const bool upper = tz_attr_int(call->node, "upper");
    const size_t size = tazza_dtype_size(y->dtype);
    memset(y->data, 0, tz_bytes(y));
    for (int64_t row = 0; row < y->count / columns; row++) {
        const int64_t diagonal = row % rows + k;
        const int64_t begin = upper ? tz_max(diagonal, 0) : 0;
        const int64_t end = upper ? columns : tz_min(diagonal + 1, columns);
        if (begin < end)
            memcpy(tz_element(y, row * columns + begin), tz_element(x, row * columns + begin),
                   (size_t)(end - begin) * size);
    }
    return TAZZA_OK;
}

const tz_op tz_op_trilu = {
    .name = "Trilu",
    .schema = "(input: T, k?: int64) -> (output: T); T: any",
    .attributes = "upper: int = 1",
    .doc = "Keeps the upper or lower triangle of each matrix, up to the diagonal k places above "
           "the main one, and clears the rest.",
    .flags = TZ_OP_ANY_RANK,
    .infer = trilu_infer,
    .reference = trilu_reference,
    .gradient = TZ_GRADIENT(rearrangement_gradient),
};

static tazza_status reverse_sequence_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[0], *lengths = cx->in[1];
    const int64_t batch_axis = tz_attr_int(cx->node, "batch_axis");
    if (batch_axis == tz_attr_int(cx->node, "time_axis"))
        return tz_infer_fail(cx, TAZZA_BAD_MODEL, "batch_axis and time_axis are both %" PRId64,
                             batch_axis);
    TZ_TRY(tz_infer_rank(cx, 0, 2, TZ_MAX_RANK));
    tz_dim batch = x->dims[batch_axis];
    if (lengths->rank == 1 && tz_unify(cx, &batch, lengths->dims[0])) return tz_infer_same(cx);
    return tz_infer_fail(cx, TAZZA_BAD_SHAPE,
                         "sequence_lens is %s, expected one for each of axis %" PRId64 " of %s",
                         tz_show(lengths).text, batch_axis, tz_show(x).text);
}

static tazza_status reverse_sequence_reference(const tz_call *call) {
    const tz_data *x = call->in[0], *y = call->out[0];
    const int batch_axis = (int)tz_attr_int(call->node, "batch_axis"), time_axis = 1 - batch_axis;
    const int64_t steps = x->dims[time_axis];
    int64_t strides[TZ_MAX_RANK];
    tz_dense_strides(x->rank, x->dims, (int64_t)tazza_dtype_size(x->dtype), strides);
    for (int64_t b = 0; b < x->dims[batch_axis]; b++) {
        const int64_t length = tz_get_i64(call->in[1], b);
        if (length < 0 || length > steps)
            return tz_call_fail(call, TAZZA_BAD_DATA,
                                "a sequence's length is %" PRId64 ", expected 0 to %" PRId64,
                                length, steps);
        const char *from = (const char *)x->data + b * strides[batch_axis];
        char *to = (char *)y->data + b * strides[batch_axis];
        for (int64_t t = 0; t < steps; t++)
            tz_move(to + t * strides[time_axis],
                    from + (t < length ? length - 1 - t : t) * strides[time_axis],
                    (size_t)strides[1]);
    }
    return TAZZA_OK;
}

const tz_op tz_op_reverse_sequence = {
    .name = "ReverseSequence",
    .schema = "(input: T, sequence_lens: int64) -> (Y: T); T: any",
    .attributes = "batch_axis: int = 1 (0|1), time_axis: int = 0 (0|1)",
    .doc = "Reverses the first sequence_lens[i] steps of sample i, and keeps the rest in place.",
    .infer = reverse_sequence_infer,
    .reference = reverse_sequence_reference,
    .gradient = TZ_GRADIENT(rearrangement_gradient),
};
