#include "tensor/data.h"

#include <inttypes.h>
#include <string.h>

enum { SHARED_BYTES = 16 << 10, WIDEST_ELEMENT = 16 };

bool tz_count_elements(int rank, const int64_t *dims, int64_t *count) {
    int64_t product = 1;
    bool empty = false;
    for (int axis = 0; axis < rank; axis++) {
        empty |= dims[axis] == 0;
        if (dims[axis] < 0 || __builtin_mul_overflow(product, tz_max(dims[axis], 1), &product))
            return false;
    }
    *count = empty ? 0 : product;
    return product <= TZ_MAX_BYTES / WIDEST_ELEMENT;
}

int64_t tz_dims_product(const int64_t *dims, int begin, int end) {
    int64_t product = 1;
    for (int axis = begin; axis < end; axis++) product *= dims[axis];
    return product;
}

tz_data tz_tensor_view(tazza_dtype dtype, int rank, const int64_t *dims, void *elements) {
    tz_data tensor = {.dtype = dtype, .rank = rank, .data = elements};
    if (rank > TZ_MAX_RANK || !tz_count_elements(rank, dims, &tensor.count))
        tz_out_of_memory(SIZE_MAX);
    for (int axis = 0; axis < rank; axis++) tensor.dims[axis] = dims[axis];
    return tensor;
}

static tz_data *create_uninitialised(tz_arena *arena, tazza_dtype dtype, int rank,
                                     const int64_t *dims) {
    tz_data *tensor = TZ_NEW(arena, tz_data, 1);
    *tensor = tz_tensor_view(dtype, rank, dims, NULL);
    size_t bytes = tz_bytes(tensor);
    if (bytes >= SHARED_BYTES && dtype != TAZZA_STRING)
        tensor->storage = tz_storage_create(arena, bytes);
    tensor->data = tensor->storage ? tensor->storage->data : tz_arena_take(arena, bytes, 1);
    return tensor;
}

tz_data *tz_tensor_create(tz_arena *arena, tazza_dtype dtype, int rank, const int64_t *dims) {
    tz_data *tensor = create_uninitialised(arena, dtype, rank, dims);
    if (tensor->storage) tz_fetch_pages(tensor->data, tz_bytes(tensor));
    memset(tensor->data, 0, tz_bytes(tensor));
    return tensor;
}

tz_data *tz_tensor_scalar(tz_arena *arena, tazza_dtype dtype, double value) {
    tz_data *tensor = tz_tensor_create(arena, dtype, 0, NULL);
    /* A complex number is its real part, then its imaginary one. */
    if (dtype == TAZZA_COMPLEX64) dtype = TAZZA_FLOAT32;
    if (dtype == TAZZA_COMPLEX128) dtype = TAZZA_FLOAT64;
    if (dtype != TAZZA_STRING) tz_store_f64(dtype, tensor->data, 0, value);
    return tensor;
}

tz_data *tz_tensor_ints(tz_arena *arena, const int64_t *values, int64_t count) {
    tz_data *tensor = create_uninitialised(arena, TAZZA_INT64, 1, &count);
    if (count) memcpy(tensor->data, values, tz_bytes(tensor));
    return tensor;
}

tz_data tz_container(tz_arena *arena, tazza_kind kind, tazza_dtype dtype, int64_t count) {
    return (tz_data){
        .kind = kind, .dtype = dtype, .count = count, .data = TZ_NEW(arena, tz_data, count)};
}

tz_data tz_data_copy(tz_arena *arena, const tz_data *data) {
    if (data->kind != TAZZA_TENSOR) {
        tz_data copy = tz_container(arena, data->kind, data->dtype, data->count);
        for (int64_t i = 0; i < data->count; i++)
            tz_items(&copy)[i] = tz_data_copy(arena, &tz_items(data)[i]);
        return copy;
    }
    tz_data copy = tz_tensor_view(data->dtype, data->rank, data->dims,
                                  tz_arena_copy(arena, data->data, tz_bytes(data), 1));
    for (int64_t i = 0; data->dtype == TAZZA_STRING && i < data->count; i++) {
        tazza_string *string = &tz_strings(&copy)[i];
        string->data = tz_strndup(arena, string->data, string->size);
    }
    return copy;
}

bool tz_is_aligned(const tz_data *data) {
    size_t size = tazza_dtype_size(data->dtype);
    return data->kind != TAZZA_TENSOR || !((uintptr_t)data->data & (size - 1) & 7);
}

const tz_data *tz_data_keep(tz_arena *arena, const tz_data *data, bool keep_mapped) {
    const tz_storage *storage = data->storage;
    bool plain = data->kind == TAZZA_TENSOR && data->dtype != TAZZA_STRING;
    /* A small part of a large block is copied, so that the rest can go. */
    if (plain && storage && (storage->mapped ? keep_mapped : tz_bytes(data) >= storage->size / 2)) {
        tz_storage_hold(arena, data->storage);
        return tz_arena_copy(arena, data, 1, sizeof *data);
    }
    if (!plain) {
        tz_data copy = tz_data_copy(arena, data);
        return tz_arena_copy(arena, &copy, 1, sizeof copy);
    }
    tz_data *copy = create_uninitialised(arena, data->dtype, data->rank, data->dims);
    if (data->count) memcpy(copy->data, data->data, tz_bytes(data));
    return copy;
}

const tz_data *tz_data_aligned(tz_arena *arena, const tz_data *data) {
    if (tz_is_aligned(data)) return data;
    tz_data *copy = create_uninitialised(arena, data->dtype, data->rank, data->dims);
    memcpy(copy->data, data->data, tz_bytes(data));
    return copy;
}

bool tz_same_shape(const tz_data *a, const tz_data *b) {
    bool same = a->rank == b->rank;
    for (int axis = 0; same && axis < a->rank; axis++) same = a->dims[axis] == b->dims[axis];
    return same;
}

bool tz_data_equal(const tz_data *a, const tz_data *b) {
    if (a->kind != b->kind || a->dtype != b->dtype || a->count != b->count) return false;
    if (a->kind != TAZZA_TENSOR) {
        for (int64_t i = 0; i < a->count; i++)
            if (!tz_data_equal(&tz_items(a)[i], &tz_items(b)[i])) return false;
        return true;
    }
    if (!tz_same_shape(a, b)) return false;
    if (!a->count || a->data == b->data) return true;
    if (a->dtype != TAZZA_STRING) return !memcmp(a->data, b->data, tz_bytes(a));
    for (int64_t i = 0; i < a->count; i++) {
        tazza_string x = tz_strings(a)[i], y = tz_strings(b)[i];
        if (x.size != y.size || (x.size && memcmp(x.data, y.data, x.size) != 0)) return false;
    }
    return true;
}

tz_label tz_show_data(const tz_data *data) {
    tz_label label = {""};
    switch (data->kind) {
    case TAZZA_NONE: tz_label_add(&label, "none"); break;
    case TAZZA_MAP: tz_label_add(&label, "a map"); break;
    case TAZZA_LIST:
    case TAZZA_TUPLE:
        tz_label_add(&label, "a %s of %" PRId64 " items",
                     TZ_WITH(format_mindir) && data->kind == TAZZA_TUPLE ? "tuple" : "list",
                     data->count);
        break;
    case TAZZA_TENSOR:
        tz_label_add(&label, "%s[", tazza_dtype_name(data->dtype));
        for (int axis = 0; axis < data->rank; axis++)
            tz_label_add(&label, "%s%" PRId64, axis ? "," : "", data->dims[axis]);
        tz_label_add(&label, "]");
    }
    return label;
}

double *tz_widen_f64(tz_arena *arena, const tz_data *tensor) {
    double *values = tz_arena_take(arena, (size_t)tensor->count, sizeof *values);
    if (tensor->dtype == TAZZA_FLOAT32 && tz_is_aligned(tensor))
        for (int64_t i = 0; i < tensor->count; i++) values[i] = ((const float *)tensor->data)[i];
    else
        for (int64_t i = 0; i < tensor->count; i++) values[i] = tz_get_f64(tensor, i);
    return values;
}

int64_t *tz_widen_i64(tz_arena *arena, const tz_data *tensor) {
    int64_t *values = tz_arena_take(arena, (size_t)tensor->count, sizeof *values);
    if (tensor->dtype == TAZZA_INT64 && tensor->count)
        return memcpy(values, tensor->data, tz_bytes(tensor));
    for (int64_t i = 0; i < tensor->count; i++) values[i] = tz_get_i64(tensor, i);
    return values;
}

#define STORE(type, value) \
    for (int64_t i = 0, count = tensor->count; i < count; i++) ((type *)to)[i] = (type)(value)

void tz_narrow_f64(const tz_data *tensor, const double *values) {
    void *to = tensor->data;
    switch (tensor->dtype) {
    case TAZZA_FLOAT32: STORE(float, values[i]); break;
    case TAZZA_FLOAT64: STORE(double, values[i]); break;
    case TAZZA_BOOL: STORE(uint8_t, values[i] != 0); break;
    default:
        for (int64_t i = 0; i < tensor->count; i++) tz_set_f64(tensor, i, values[i]);
    }
}

void tz_narrow_i64(const tz_data *tensor, const int64_t *values) {
    void *to = tensor->data;
    switch (tz_is_integer(tensor->dtype) ? tz_dtype(tensor->dtype)->bits : 0) {
    case 64: STORE(uint64_t, values[i]); break;
    case 32: STORE(uint32_t, values[i]); break;
    case 16: STORE(uint16_t, values[i]); break;
    case 8: STORE(uint8_t, values[i]); break;
    default:
        for (int64_t i = 0; i < tensor->count; i++) tz_set_i64(tensor, i, values[i]);
    }
}
