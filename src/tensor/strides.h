/* Walking and copying tensors at any strides. */
#ifndef TZ_TENSOR_STRIDES_H
#define TZ_TENSOR_STRIDES_H

#include "tensor/data.h"

/* Strides of C order, in units of `unit`: 1 for elements, or an element's size for bytes. */
void tz_dense_strides(int rank, const int64_t *dims, int64_t unit, int64_t *strides);
/* The strides that read `tensor` as if broadcast to `rank` axes: 0 along the repeated ones. */
void tz_broadcast_strides(const tz_data *tensor, int rank, int64_t unit, int64_t *strides);

/* A tensor's own strides in bytes, dense or not, and broadcast in the same way. */
void tz_byte_strides(const tz_data *tensor, int rank, int64_t *strides);
/* Whether strides in bytes are those of C order, axes of size 1 aside. NULL strides are. */
bool tz_is_dense(const tz_data *tensor);
/* Of two tensors of one type and shape. */
bool tz_same_strides(const tz_data *a, const tz_data *b);
/* The strides in bytes that show `from` in another shape of as many elements; false if none do. */
bool tz_reshape_strides(const tz_data *from, int rank, const int64_t *dims, int64_t *strides);

/* Steps a multi-index in C order; after the last one it returns false, back at zeros. */
static inline bool tz_next_index(int rank, const int64_t *dims, int64_t *index) {
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (++index[axis] < dims[axis]) return true;
        index[axis] = 0;
    }
    return false;
}

static inline int64_t tz_offset(int rank, const int64_t *index, const int64_t *strides) {
    int64_t offset = 0;
    for (int axis = 0; axis < rank; axis++) offset += index[axis] * strides[axis];
    return offset;
}

/* Drops axes of size 1 and joins neighbours that all `count` operands walk as one, in place.
 * Returns the new rank, which is at least 1. */
int tz_merge_axes(int rank, int64_t *dims, int count, int64_t (*strides)[TZ_MAX_RANK]);

/* Copies elements of `size` bytes, in the longest runs it can. Strides are in bytes and of any
 * sign; NULL is C order. The two sides must not overlap. */
void tz_copy_strided(int rank, const int64_t *dims, size_t size, void *to,
                     const int64_t *to_strides, const void *from, const int64_t *from_strides);

/* The same along one axis. */
void tz_copy_row(int64_t count, size_t size, void *to, int64_t to_step, const void *from,
                 int64_t from_step);

/* Between two tensors of one type and shape. */
static inline void tz_copy_tensor(const tz_data *to, const tz_data *from) {
    tz_copy_strided(from->rank, from->dims, tazza_dtype_size(from->dtype), to->data, to->strides,
                    from->data, from->strides);
}

#endif
