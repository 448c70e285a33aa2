#include "workspace/blob.h"

#include <string.h>

/* ---- Memory ---- */

_Static_assert(sizeof(tz_memory) <= TZ_ALIGNMENT, "the elements follow the header");

tz_memory *tz_memory_create(const tazza_allocator *allocator, size_t size) {
    tz_memory *memory = tz_allocate(allocator, TZ_ALIGNMENT + size);
    *memory = (tz_memory){.holders = 1, .capacity = size, .allocator = *allocator};
    return memory;
}

tz_memory *tz_memory_of_strings(const tazza_allocator *allocator, const tz_data *strings) {
    const tazza_string *from = tz_strings(strings);
    size_t size = tz_bytes(strings);
    for (int64_t i = 0; i < strings->count; i++) size += from[i].size;
    tz_memory *memory = tz_memory_create(allocator, size);
    tazza_string *to = tz_memory_data(memory);
    char *bytes = (char *)(to + strings->count);
    for (int64_t i = 0; i < strings->count; bytes += from[i++].size) {
        to[i] = (tazza_string){bytes, from[i].size};
        if (from[i].size) memcpy(bytes, from[i].data, from[i].size);
    }
    return memory;
}

void tz_memory_drop(tz_memory *memory) {
    if (!memory || --memory->holders) return;
    tazza_allocator allocator = memory->allocator;
    tz_release(&allocator, memory, TZ_ALIGNMENT + memory->capacity);
}

/* ---- Writing ---- */

static void let_go_of_object(tazza_blob *blob) {
    const tazza_object_type *type = blob->type;
    blob->type = NULL;
    if (type && type->destroy) type->destroy(blob->object);
}

void tz_blob_clear(tazza_blob *blob) {
    blob->kind = TAZZA_BLOB_EMPTY;
    blob->int8 = (tz_c2_int8){0};
    tz_memory_drop(blob->memory);
    blob->memory = NULL;
    let_go_of_object(blob);
}

static void become(tazza_blob *blob, const tz_data *shape, tz_memory *memory) {
    tz_data *tensor = &blob->tensor;
    tensor->dtype = shape->dtype;
    tensor->count = shape->count;
    tensor->rank = shape->rank;
    for (int axis = 0; axis < shape->rank; axis++) tensor->dims[axis] = shape->dims[axis];
    tensor->data = tz_memory_data(memory);
    blob->memory = memory;
    blob->kind = TAZZA_BLOB_TENSOR;
    blob->int8 = (tz_c2_int8){0};
    atomic_store_explicit(&blob->removed, false, memory_order_relaxed);
    let_go_of_object(blob);
}

void tz_blob_touch(tazza_blob *blob) {
    static _Atomic uint64_t writes;
    uint64_t earlier = atomic_fetch_add_explicit(&writes, 1, memory_order_relaxed);
    atomic_store_explicit(&blob->memory->stamp, earlier + 1, memory_order_relaxed);
}

static void become_written(tazza_blob *blob, const tz_data *shape, tz_memory *memory) {
    become(blob, shape, memory);
    tz_blob_touch(blob);
}

static bool has_room(const tazza_blob *blob, const tz_data *shape) {
    enum { MOST_SLACK = 1 << 20 };
    size_t size = tz_bytes(shape);
    if (!blob->memory || size > blob->memory->capacity || shape->dtype == TAZZA_STRING)
        return false;
    return tz_blob_is_shared(blob) ? shape->dtype == blob->tensor.dtype
                                   : blob->memory->capacity < 4 * size + MOST_SLACK;
}

void *tz_blob_reshape(tazza_blob *blob, const tz_data *shape) {
    tz_memory *old = blob->memory;
    bool kept = has_room(blob, shape);
    become_written(blob, shape, kept ? old : tz_memory_create(blob->allocator, tz_bytes(shape)));
    if (!kept) tz_memory_drop(old);
    return blob->tensor.data;
}

void tz_blob_assign(tazza_blob *blob, const tz_data *tensor) {
    tz_memory *old = blob->memory, *memory = old;
    if (tensor->dtype == TAZZA_STRING) {
        memory = tz_memory_of_strings(blob->allocator, tensor);
    } else {
        if (!has_room(blob, tensor)) memory = tz_memory_create(blob->allocator, tz_bytes(tensor));
        if (tz_memory_data(memory) != tensor->data)
            memmove(tz_memory_data(memory), tensor->data, tz_bytes(tensor));
    }
    become_written(blob, tensor, memory);
    if (memory != old) tz_memory_drop(old);
}

tz_memory *tz_blob_exchange(tazza_blob *blob, const tz_data *shape, tz_memory *memory) {
    tz_memory *old = blob->memory;
    bool shared = tz_blob_is_shared(blob);
    if (shared && has_room(blob, shape)) {
        memcpy(tz_blob_reshape(blob, shape), tz_memory_data(memory), tz_bytes(shape));
        return memory;
    }
    become_written(blob, shape, memory);
    if (shared) tz_memory_drop(old);
    return shared ? NULL : old;
}

void tz_blob_quantize(tazza_blob *blob, tz_c2_int8 int8) {
    blob->kind = int8.present ? TAZZA_BLOB_INT8 : TAZZA_BLOB_TENSOR;
    blob->int8 = int8;
}

void tz_blob_assign_bytes(tazza_blob *blob, tazza_string bytes) {
    const tz_data scalar = tz_tensor_view(TAZZA_STRING, 0, NULL, &bytes);
    tz_blob_assign(blob, &scalar);
    blob->kind = TAZZA_BLOB_BYTES;
}

void tz_blob_alias(tazza_blob *blob, const tazza_blob *source) {
    tz_memory *old = blob->memory;
    const tz_c2_int8 int8 = source->int8;
    source->memory->holders++;
    become(blob, &source->tensor, source->memory);
    tz_blob_quantize(blob, int8);
    tz_memory_drop(old);
}

void tazza_blob_set_object(tazza_blob *blob, const tazza_object_type *type, void *object) {
    if (blob->type == type && blob->object == object) return;
    tz_blob_clear(blob);
    if (!type) return;
    blob->kind = TAZZA_BLOB_OBJECT;
    blob->type = type;
    blob->object = object;
    blob->removed = false;
}

/* ---- Reading ---- */

const char *tazza_blob_name(const tazza_blob *blob) { return blob->name; }
tazza_blob_kind tazza_blob_kind_of(const tazza_blob *blob) { return blob->kind; }

const char *tazza_blob_type_name(const tazza_blob *blob) {
    static const char *const names[] = {"nothing", "tensor", "Int8 tensor", "bytes", "object"};
    return blob->type && blob->type->name ? blob->type->name : names[blob->kind];
}

const tazza_value *tazza_blob_tensor(const tazza_blob *blob) {
    bool has_one = blob && (tz_blob_is_tensor(blob) || blob->kind == TAZZA_BLOB_BYTES);
    return has_one ? &blob->tensor : NULL;
}

bool tazza_blob_quantization(const tazza_blob *blob, float *scale, int32_t *zero_point) {
    if (!blob || blob->kind != TAZZA_BLOB_INT8) return false;
    if (scale) *scale = blob->int8.scale;
    if (zero_point) *zero_point = blob->int8.zero_point;
    return true;
}

void *tazza_blob_object(const tazza_blob *blob, const tazza_object_type *type) {
    return blob && type && blob->type == type ? blob->object : NULL;
}
