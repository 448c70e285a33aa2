#include "ops/sequence/pieces.h"

#include <inttypes.h>
#include <string.h>

static void copy_piece(const tz_data *whole, int axis, int64_t start, int64_t size, char *piece,
                       bool into_whole) {
    if (!whole->count || !size) return;
    size_t entry = (size_t)tz_dims_product(whole->dims, axis + 1, whole->rank) *
                   tazza_dtype_size(whole->dtype);
    size_t run = entry * (size_t)size;
    for (int64_t i = 0, outer = tz_dims_product(whole->dims, 0, axis); i < outer; i++) {
        char *place = (char *)whole->data + (size_t)(i * whole->dims[axis] + start) * entry;
        memcpy(into_whole ? place : piece, into_whole ? piece : place, run);
        piece += run;
    }
}

tz_data tz_new_piece(tz_arena *arena, const tz_data *whole, int axis, int64_t size,
                     bool drop_axis) {
    int64_t dims[TZ_MAX_RANK];
    int rank = 0;
    for (int i = 0; i < whole->rank; i++)
        if (i != axis || !drop_axis) dims[rank++] = i == axis ? size : whole->dims[i];
    tz_data piece = tz_tensor_view(whole->dtype, rank, dims, NULL);
    piece.data = tz_arena_take(arena, tz_bytes(&piece), 1);
    return piece;
}

void tz_get_piece(const tz_data *whole, int axis, int64_t start, int64_t size,
                  const tz_data *piece) {
    copy_piece(whole, axis, start, size, piece->data, false);
}

void tz_put_piece(const tz_data *whole, int axis, int64_t start, int64_t size,
                  const tz_data *piece) {
    copy_piece(whole, axis, start, size, piece->data, true);
}

tazza_status tz_infer_stack(tz_infer *cx, int output, const tz_fact *item, int64_t axis,
                            tz_dim size) {
    if (item->kind != TZ_FACT_TENSOR && item->kind != TZ_FACT_ANY && item->kind != TZ_FACT_NEVER)
        return tz_infer_fail(cx, TAZZA_BAD_TYPE, "cannot stack %s, which is not a tensor",
                             tz_show(item).text);
    if (item->kind != TZ_FACT_TENSOR || item->rank == TZ_UNKNOWN)
        return tz_infer_tensor(cx, output, item->dtype, TZ_UNKNOWN, NULL);
    int at;
    TZ_TRY(tz_infer_axis(cx, axis, item->rank + 1, &at));
    tz_dim dims[TZ_MAX_RANK + 1];
    for (int i = 0; i <= item->rank; i++) dims[i] = i == at ? size : item->dims[i - (i > at)];
    return tz_infer_tensor(cx, output, item->dtype, item->rank + 1, dims);
}

tazza_status tz_call_stack(const tz_call *call, int output, const tz_data *item, int64_t axis,
                           int64_t size, tz_data **stack, int *stack_axis) {
    if (item->kind != TAZZA_TENSOR || item->rank == TZ_MAX_RANK)
        return tz_call_fail(call, TAZZA_BAD_SHAPE,
                            "cannot stack %s: it must be a tensor of fewer than %d axes",
                            tz_show_data(item).text, TZ_MAX_RANK);
    TZ_TRY(tz_call_axis(call, axis, item->rank + 1, stack_axis));
    int64_t dims[TZ_MAX_RANK];
    for (int i = 0; i <= item->rank; i++)
        dims[i] = i == *stack_axis ? size : item->dims[i - (i > *stack_axis)];
    *stack = tz_call_output(call, output, item->dtype, item->rank + 1, dims);
    return TAZZA_OK;
}

tazza_status tz_call_axis(const tz_call *call, int64_t axis, int rank, int *out) {
    *out = 0;
    if (axis < -rank || axis >= rank)
        return tz_call_fail(call, TAZZA_BAD_SHAPE, "axis %" PRId64 " is out of range for rank %d",
                            axis, rank);
    *out = tz_axis(axis, rank);
    return TAZZA_OK;
}
