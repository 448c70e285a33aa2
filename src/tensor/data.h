/* What flows through a running graph: a tensor, a list, a map or none. */
#ifndef TZ_TENSOR_DATA_H
#define TZ_TENSOR_DATA_H

#include "base/storage.h"
#include "tensor/dtype.h"

enum { TZ_MAX_RANK = 16 };

/* A view that owns nothing. Inside the engine tensors are dense, in C order, and `data` is never
 * NULL. Kernels see aligned elements; a large constant in a graph may lie unaligned in its file. */
typedef struct tazza_value tz_data;
struct tazza_value {
    tazza_kind kind;
    tazza_dtype dtype; /* of a list, that of its tensors, so that an empty one has a type */
    int rank;
    int64_t count; /* elements, or items */
    void *data;    /* elements, or an array of tz_data */
    /* In bytes, and of any sign; NULL for C order. Only a frame's inputs and targets, and what a
     * plan gives to kernels that ask for it, have strides. */
    const int64_t *strides;
    tz_storage *storage;    /* what holds a large constant's elements, or NULL */
    struct tz_owner *owner; /* set only in a value that the public interface handed out */
    /* NULL in host memory. Otherwise `data` is a buffer of the device's, and the elements lie
     * `offset` bytes into it. Only the kernels of that device's back end meet such a tensor. */
    const struct tz_device *device;
    int64_t offset;
    int64_t dims[TZ_MAX_RANK];
};

/* The product of `dims`; false if one is negative or the tensor would pass TZ_MAX_BYTES. Zeros
 * count as ones for that limit, so no partial product of a valid shape overflows. */
bool tz_count_elements(int rank, const int64_t *dims, int64_t *count);
/* The product of dims[begin] to dims[end - 1]. */
int64_t tz_dims_product(const int64_t *dims, int begin, int end);

/* A header over `elements`. A shape that tz_count_elements refuses is a failed allocation. */
tz_data tz_tensor_view(tazza_dtype dtype, int rank, const int64_t *dims, void *elements);
/* A tensor of zeros. A large one gets a storage, so that other arenas can hold it too. */
tz_data *tz_tensor_create(tz_arena *arena, tazza_dtype dtype, int rank, const int64_t *dims);
tz_data *tz_tensor_scalar(tz_arena *arena, tazza_dtype dtype, double value);
tz_data *tz_tensor_ints(tz_arena *arena, const int64_t *values, int64_t count);
/* A list or map of `count` zeroed items, or none. */
tz_data tz_container(tz_arena *arena, tazza_kind kind, tazza_dtype dtype, int64_t count);

/* A deep, aligned copy in the arena's own memory, the bytes of strings included. */
tz_data tz_data_copy(tz_arena *arena, const tz_data *data);
/* An equal value that lasts as long as `arena`, and depends on no file unless `keep_mapped`. A
 * storage is held, where it can be, instead of copied. */
const tz_data *tz_data_keep(tz_arena *arena, const tz_data *data, bool keep_mapped);
bool tz_is_aligned(const tz_data *data);
/* `data` itself if its elements are aligned, else a copy. */
const tz_data *tz_data_aligned(tz_arena *arena, const tz_data *data);

/* Equal in kind, type, shape and every bit. */
bool tz_data_equal(const tz_data *a, const tz_data *b);
bool tz_same_shape(const tz_data *a, const tz_data *b);
/* "float32[2,3]" */
tz_label tz_show_data(const tz_data *data);

static inline size_t tz_bytes(const tz_data *t) {
    return (size_t)t->count * tazza_dtype_size(t->dtype);
}
static inline tz_data *tz_items(const tz_data *container) { return container->data; }
static inline tazza_string *tz_strings(const tz_data *t) { return t->data; }
static inline void *tz_element(const tz_data *t, int64_t i) {
    return (char *)t->data + i * (int64_t)tazza_dtype_size(t->dtype);
}

static inline double tz_get_f64(const tz_data *t, int64_t i) {
    return tz_load_f64(t->dtype, t->data, i);
}
static inline int64_t tz_get_i64(const tz_data *t, int64_t i) {
    return tz_load_i64(t->dtype, t->data, i);
}
static inline void tz_set_f64(const tz_data *t, int64_t i, double v) {
    tz_store_f64(t->dtype, t->data, i, v);
}
static inline void tz_set_i64(const tz_data *t, int64_t i, int64_t v) {
    tz_store_i64(t->dtype, t->data, i, v);
}

/* Every element at once, for kernels that read each many times; and the way back. */
double *tz_widen_f64(tz_arena *arena, const tz_data *tensor);
int64_t *tz_widen_i64(tz_arena *arena, const tz_data *tensor);
void tz_narrow_f64(const tz_data *tensor, const double *values);
void tz_narrow_i64(const tz_data *tensor, const int64_t *values);

#endif
