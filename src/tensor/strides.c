#include "tensor/strides.h"

#include <string.h>

void tz_dense_strides(int rank, const int64_t *dims, int64_t unit, int64_t *strides) {
    for (int axis = rank - 1; axis >= 0; axis--) {
        strides[axis] = unit;
        unit *= dims[axis];
    }
}

void tz_broadcast_strides(const tz_data *tensor, int rank, int64_t unit, int64_t *strides) {
    for (int axis = rank - 1, own = tensor->rank - 1; axis >= 0; axis--, own--) {
        int64_t size = own >= 0 ? tensor->dims[own] : 1;
        strides[axis] = size == 1 ? 0 : unit;
        unit *= size;
    }
}

void tz_byte_strides(const tz_data *tensor, int rank, int64_t *strides) {
    tz_broadcast_strides(tensor, rank, (int64_t)tazza_dtype_size(tensor->dtype), strides);
    for (int back = 1; tensor->strides && back <= tensor->rank && back <= rank; back++)
        if (tensor->dims[tensor->rank - back] != 1)
            strides[rank - back] = tensor->strides[tensor->rank - back];
}

bool tz_is_dense(const tz_data *tensor) {
    int64_t dense = (int64_t)tazza_dtype_size(tensor->dtype);
    for (int axis = tensor->rank - 1; tensor->strides && tensor->count && axis >= 0; axis--) {
        if (tensor->dims[axis] != 1 && tensor->strides[axis] != dense) return false;
        dense *= tensor->dims[axis];
    }
    return true;
}

bool tz_same_strides(const tz_data *a, const tz_data *b) {
    if (!a->strides || !b->strides) return tz_is_dense(a) && tz_is_dense(b);
    for (int axis = 0; a->count && axis < a->rank; axis++)
        if (a->dims[axis] != 1 && a->strides[axis] != b->strides[axis]) return false;
    return true;
}

bool tz_reshape_strides(const tz_data *from, int rank, const int64_t *dims, int64_t *strides) {
    tz_dense_strides(rank, dims, (int64_t)tazza_dtype_size(from->dtype), strides);
    if (tz_is_dense(from)) return true;
    int64_t runs[TZ_MAX_RANK], steps[1][TZ_MAX_RANK];
    memcpy(runs, from->dims, sizeof runs);
    tz_byte_strides(from, from->rank, steps[0]);
    /* Each new axis must lie within one evenly spaced run of the old ones. */
    for (int axis = rank - 1, run = tz_merge_axes(from->rank, runs, 1, steps) - 1; axis >= 0;
         axis--) {
        if (runs[run] == 1 && run > 0) run--;
        if (runs[run] % dims[axis]) return false;
        strides[axis] = steps[0][run];
        steps[0][run] *= dims[axis];
        runs[run] /= dims[axis];
    }
    return true;
}

int tz_merge_axes(int rank, int64_t *dims, int count, int64_t (*strides)[TZ_MAX_RANK]) {
    int kept = 0;
    for (int axis = 0; axis < rank; axis++) {
        int64_t size = dims[axis];
        if (size == 1) continue;
        bool joins = kept > 0;
        for (int i = 0; joins && i < count; i++)
            joins = strides[i][kept - 1] == strides[i][axis] * size;
        if (joins) size *= dims[--kept];
        dims[kept] = size;
        for (int i = 0; i < count; i++) strides[i][kept] = strides[i][axis];
        kept++;
    }
    if (kept) return kept;
    dims[0] = 1;
    for (int i = 0; i < count; i++) strides[i][0] = 0;
    return 1;
}

static inline void copy_each(int64_t count, size_t size, char *to, int64_t to_step,
                             const char *from, int64_t from_step) {
    for (int64_t i = 0; i < count; i++) memcpy(to + i * to_step, from + i * from_step, size);
}

void tz_copy_row(int64_t count, size_t size, void *to, int64_t to_step, const void *from,
                 int64_t from_step) {
    if (to_step == (int64_t)size && from_step == to_step) {
        memcpy(to, from, (size_t)count * size);
        return;
    }
    switch (size) { /* constant sizes make each copy one move */
    case 1: copy_each(count, 1, to, to_step, from, from_step); break;
    case 2: copy_each(count, 2, to, to_step, from, from_step); break;
    case 3: copy_each(count, 3, to, to_step, from, from_step); break;
    case 4: copy_each(count, 4, to, to_step, from, from_step); break;
    case 8: copy_each(count, 8, to, to_step, from, from_step); break;
    case 12: copy_each(count, 12, to, to_step, from, from_step); break;
    case 16: copy_each(count, 16, to, to_step, from, from_step); break;
    default: copy_each(count, size, to, to_step, from, from_step);
    }
}

void tz_copy_strided(int rank, const int64_t *dims, size_t size, void *to,
                     const int64_t *to_strides, const void *from, const int64_t *from_strides) {
    int64_t shape[TZ_MAX_RANK], strides[2][TZ_MAX_RANK], dense = (int64_t)size;
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (!dims[axis]) return;
        shape[axis] = dims[axis];
        strides[0][axis] = to_strides ? to_strides[axis] : dense;
        strides[1][axis] = from_strides ? from_strides[axis] : dense;
        dense *= dims[axis];
    }
    int last = tz_merge_axes(rank, shape, 2, strides) - 1;
    if (last > 0 && strides[0][last] == (int64_t)size && strides[1][last] == (int64_t)size)
        size *= (size_t)shape[last--];
    int64_t index[TZ_MAX_RANK] = {0};
    do {
        tz_copy_row(shape[last], size, (char *)to + tz_offset(last, index, strides[0]),
                    strides[0][last], (const char *)from + tz_offset(last, index, strides[1]),
                    strides[1][last]);
    } while (tz_next_index(last, shape, index));
}
