/* What a name in a workspace holds. */
#ifndef TZ_WORKSPACE_BLOB_H
#define TZ_WORKSPACE_BLOB_H

#include "formats/caffe2/translate.h"
#include "tazza/workspace.h"

/* The elements of a tensor, which Alias lets several blobs share. */
typedef struct tz_memory {
    atomic_size_t holders;
    _Atomic uint64_t stamp; /* never the same for two contents */
    size_t capacity;
    tazza_allocator allocator;
} tz_memory;

tz_memory *tz_memory_create(const tazza_allocator *allocator, size_t size);
/* A copy of a dense tensor of strings, with their bytes. */
tz_memory *tz_memory_of_strings(const tazza_allocator *allocator, const tz_data *strings);
void tz_memory_drop(tz_memory *memory);
static inline void *tz_memory_data(tz_memory *memory) { return (char *)memory + TZ_ALIGNMENT; }

struct tazza_blob {
    const char *name;
    const tazza_allocator *allocator;
    tazza_blob_kind kind;
    atomic_bool removed; /* until it is next written */
    tz_c2_int8 int8;
    tz_memory *memory; /* NULL where the tensor is borrowed, or there is none */
    const tazza_object_type *type;
    void *object;
    tz_data tensor;
};

static inline bool tz_blob_is_tensor(const tazza_blob *blob) {
    return blob->kind == TAZZA_BLOB_TENSOR || blob->kind == TAZZA_BLOB_INT8;
}
/* Whether an Int8 tensor can be of this type. */
static inline bool tz_holds_codes(tazza_dtype dtype) {
    return dtype == TAZZA_UINT8 || dtype == TAZZA_INT8 || dtype == TAZZA_INT32;
}
static inline bool tz_blob_is_shared(const tazza_blob *blob) {
    return blob->memory && blob->memory->holders > 1;
}
static inline uint64_t tz_blob_stamp(const tazza_blob *blob) {
    return blob->memory ? atomic_load_explicit(&blob->memory->stamp, memory_order_relaxed) : 0;
}

void tz_blob_clear(tazza_blob *blob);
/* Each of these leaves a plain tensor. Memory is kept where it can be, and aliases then see what is
 * written. */

/* Room for a tensor of this type, which is not string, and shape. */
void *tz_blob_reshape(tazza_blob *blob, const tz_data *shape);
/* Copies a dense tensor, which may be the blob's own. */
void tz_blob_assign(tazza_blob *blob, const tz_data *tensor);
/* Takes the elements in `memory`, and returns the memory that is left over, or NULL. */
tz_memory *tz_blob_exchange(tazza_blob *blob, const tz_data *shape, tz_memory *memory);

/* To follow a write to its elements where they lie. */
void tz_blob_touch(tazza_blob *blob);
void tz_blob_quantize(tazza_blob *blob, tz_c2_int8 int8);
void tz_blob_assign_bytes(tazza_blob *blob, tazza_string bytes);
void tz_blob_alias(tazza_blob *blob, const tazza_blob *source);

#endif
