#include "runtime/call/value.h"

#include <string.h>

#include "graph/graph.h"
#include "runtime/call/site.h"
#include "tensor/strides.h"

typedef struct handle {
    tazza_value value;
    tz_owner owner;
} handle;

tazza_value *tz_value_new(const tazza_allocator *allocator) {
    handle *made = tz_allocate(allocator, sizeof *made);
    made->value = (tazza_value){.kind = TAZZA_NONE, .data = made, .owner = &made->owner};
    made->owner = (tz_owner){.items = tz_arena_make(allocator)};
    return &made->value;
}

void tazza_value_free(tazza_value *value) {
    if (!value || !value->owner) return;
    tazza_allocator allocator = value->owner->items.allocator;
    if (TZ_WITH(format_mindir) && value->owner->leaves) {
        for (size_t i = 0; i < value->owner->leaf_count; i++)
            tazza_value_free(value->owner->leaves[i]);
        tz_release(&allocator, value->owner->leaves,
                   value->owner->leaf_count * sizeof(tazza_value *));
    }
    if (TZ_WITH(plugins) && value->owner->on_site) tz_site_memory_drop(value->owner->on_site);
    tz_buffer_release(&value->owner->elements, &allocator);
    tz_arena_release(&value->owner->items);
    tz_release(&allocator, value, sizeof(handle));
}

tazza_value **tz_value_leaves(tazza_value *value, size_t count) {
    tz_owner *owner = value->owner;
    const tazza_allocator *allocator = &owner->items.allocator;
    if (count > owner->leaf_count) {
        tazza_value **more = tz_allocate(allocator, count * sizeof(tazza_value *));
        for (size_t i = 0; i < count; i++)
            more[i] = i < owner->leaf_count ? owner->leaves[i] : NULL;
        if (owner->leaves)
            tz_release(allocator, owner->leaves, owner->leaf_count * sizeof(tazza_value *));
        owner->leaves = more;
        owner->leaf_count = count;
    }
    for (size_t i = 0; i < count; i++)
        if (!owner->leaves[i]) owner->leaves[i] = tz_value_new(allocator);
    return owner->leaves;
}

static void become(tazza_value *value, const tz_data *header, void *data) {
    tz_owner *owner = value->owner;
    *value = *header;
    value->data = data;
    value->storage = NULL;
    value->owner = owner;
}

/* So that the value stays valid if an allocation fails. */
static void become_none(tazza_value *value) {
    become(value, &(tz_data){.kind = TAZZA_NONE}, value);
}

void *tz_value_reshape(tazza_value *value, const tz_data *shape) {
    tz_owner *owner = value->owner;
    if (tz_bytes(shape) > owner->elements.capacity || !owner->elements.data) become_none(value);
    become(value, shape,
           tz_buffer_reserve(&owner->elements, &owner->items.allocator, tz_bytes(shape)));
    return value->data;
}

void tz_value_assign(tazza_value *value, const tz_data *from) {
    tz_owner *owner = value->owner;
    if (owner->wrapped) {
        tz_copy_strided(from->rank, from->dims, tazza_dtype_size(from->dtype), value->data,
                        owner->strides, from->data, NULL);
    } else if (from->kind == TAZZA_TENSOR && from->dtype != TAZZA_STRING) {
        memcpy(tz_value_reshape(value, from), from->data, tz_bytes(from));
    } else {
        become_none(value);
        tz_arena_reset(&owner->items);
        tz_data copy = tz_data_copy(&owner->items, from);
        become(value, &copy, copy.data);
    }
}

tz_data tz_value_dense(tz_arena *arena, const tazza_value *value) {
    tz_data dense = *value;
    dense.owner = NULL;
    if (!value->owner || !value->owner->strided) return dense;
    dense.data = tz_arena_take(arena, tz_bytes(value), 1);
    tz_copy_strided(value->rank, value->dims, tazza_dtype_size(value->dtype), dense.data, NULL,
                    value->data, value->owner->strides);
    return dense;
}

typedef struct extent {
    uintptr_t begin, end;
} extent;

static extent extent_of(const tazza_value *value) {
    const tz_owner *owner = value->owner;
    uintptr_t first = (uintptr_t)value->data;
    if (owner && owner->elements.data == value->data)
        return (extent){first, first + owner->elements.capacity};
    if (value->kind != TAZZA_TENSOR) return (extent){first, first + 1};
    if (!owner || !owner->strided) return (extent){first, first + tz_bytes(value)};
    extent span = {first, first + tazza_dtype_size(value->dtype)};
    for (int axis = 0; axis < value->rank; axis++)
        *(owner->strides[axis] < 0 ? &span.begin : &span.end) +=
            (uintptr_t)(value->dims[axis] - 1) * (uintptr_t)owner->strides[axis];
    return span;
}

bool tz_values_overlap(const tazza_value *a, const tazza_value *b) {
    /* What the items of a container or of strings share with another value is not worth tracing. */
    if (a == b || (a->owner && a->owner->items.blocks)) return true;
    extent x = extent_of(a), y = extent_of(b);
    return x.begin < y.end && y.begin < x.end;
}

/* ---- Making values ---- */

typedef struct request {
    tazza_value **out;
    tz_data header;
    const int64_t *strides;
    tazza_value *const *items;
} request;

static tazza_status make(tazza_status (*body)(void *), request *r, tazza_error *err) {
    tazza_status status = tz_guard(body, r, err);
    if (status) tazza_value_free(*r->out);
    if (status) *r->out = NULL;
    return status;
}

tazza_status tz_header_make(tazza_dtype dtype, int rank, const int64_t *dims, tz_data *out,
                            tazza_error *err) {
    if (!tazza_dtype_size(dtype))
        return tz_fail(err, TAZZA_BAD_TYPE, "%d is not an element type", (int)dtype);
    if (rank < 0 || rank > TZ_MAX_RANK)
        return tz_fail(err, TAZZA_BAD_SHAPE, "the rank is %d; expected 0 to %d", rank, TZ_MAX_RANK);
    if (rank && !dims)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "the rank is %d, but dims is NULL", rank);
    *out = (tz_data){.dtype = dtype, .rank = rank};
    for (int axis = 0; axis < rank; axis++) out->dims[axis] = dims[axis];
    if (tz_count_elements(rank, dims, &out->count)) return TAZZA_OK;
    return tz_fail(err, TAZZA_BAD_SHAPE, "%s has a negative size, or is too large",
                   tz_show_data(out).text);
}

static tazza_status describe(tazza_dtype dtype, int rank, const int64_t *dims, request *r,
                             tazza_error *err) {
    if (!r->out) return tz_fail(err, TAZZA_BAD_ARGUMENT, "out is NULL");
    *r->out = NULL;
    return tz_header_make(dtype, rank, dims, &r->header, err);
}

static tazza_status create_tensor(void *argument) {
    request *r = argument;
    *r->out = tz_value_new(&tz_system_allocator);
    memset(tz_value_reshape(*r->out, &r->header), 0, tz_bytes(&r->header));
    return TAZZA_OK;
}

tazza_status tazza_tensor_create(tazza_dtype dtype, int rank, const int64_t *dims,
                                 tazza_value **out, tazza_error *err) {
    request r = {.out = out};
    TZ_TRY(describe(dtype, rank, dims, &r, err));
    return make(create_tensor, &r, err);
}

static tazza_status wrap_tensor(void *argument) {
    request *r = argument;
    tazza_value *value = *r->out = tz_value_new(&tz_system_allocator);
    tz_owner *owner = value->owner;
    become(value, &r->header, r->header.count ? r->header.data : value);
    owner->wrapped = true;
    owner->strided = !tz_is_aligned(value);
    tz_dense_strides(value->rank, value->dims, (int64_t)tazza_dtype_size(value->dtype),
                     owner->strides);
    for (int axis = 0; r->strides && value->count && axis < value->rank; axis++) {
        if (value->dims[axis] == 1) continue;
        owner->strided |= owner->strides[axis] != r->strides[axis];
        owner->strides[axis] = r->strides[axis];
    }
    return TAZZA_OK;
}

tazza_status tazza_tensor_wrap(tazza_dtype dtype, int rank, const int64_t *dims,
                               const int64_t *strides, void *data, tazza_value **out,
                               tazza_error *err) {
    request r = {.out = out, .strides = strides};
    TZ_TRY(describe(dtype, rank, dims, &r, err));
    if (!data && r.header.count)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "the data of %s is NULL",
                       tz_show_data(&r.header).text);
    r.header.data = data;
    return make(wrap_tensor, &r, err);
}

static tazza_status create_container(void *argument) {
    request *r = argument;
    tazza_value *value = *r->out = tz_value_new(&tz_system_allocator);
    tz_arena *arena = &value->owner->items, *scratch = tz_arena_child(arena);
    tz_data container = tz_container(arena, r->header.kind, r->header.dtype, r->header.count);
    for (int64_t i = 0; i < container.count; i++) {
        tz_data dense = tz_value_dense(scratch, r->items[i]);
        tz_items(&container)[i] = tz_data_copy(arena, &dense);
    }
    tz_arena_release(scratch);
    become(value, &container, container.data);
    return TAZZA_OK;
}

static int nesting_of(const tazza_value *value) {
    int64_t deepest = 0;
    for (int64_t i = 0; value->kind != TAZZA_TENSOR && i < value->count; i++)
        deepest = tz_max(deepest, 1 + nesting_of(&tz_items(value)[i]));
    return (int)deepest;
}

tazza_status tazza_value_create(tazza_kind kind, tazza_value *const *items, size_t count,
                                tazza_value **out, tazza_error *err) {
    if (!out) return tz_fail(err, TAZZA_BAD_ARGUMENT, "out is NULL");
    *out = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!items || !items[i]) return tz_fail(err, TAZZA_BAD_ARGUMENT, "item %zu is NULL", i);
        if (items[i]->device)
            return tz_fail(err, TAZZA_BAD_ARGUMENT, "item %zu is not in host memory", i);
        if (nesting_of(items[i]) >= TZ_MAX_NESTING)
            return tz_fail(err, TAZZA_UNSUPPORTED, "values nest at most %d deep", TZ_MAX_NESTING);
    }
    if (kind != TAZZA_LIST && !(TZ_WITH(format_mindir) && kind == TAZZA_TUPLE) &&
        !(kind == TAZZA_MAP && count == 2) && !(kind == TAZZA_NONE && count == 0))
        return tz_fail(
            err, TAZZA_BAD_ARGUMENT,
            "found kind %d with %zu items; expected a list, a tuple, a map of 2 or none of 0",
            (int)kind, count);
    if (kind == TAZZA_MAP && (items[0]->kind != TAZZA_TENSOR || items[0]->count != items[1]->count))
        return tz_fail(err, TAZZA_BAD_SHAPE,
                       "a map needs a tensor of keys and as many values; found %s and %s",
                       tz_show_data(items[0]).text, tz_show_data(items[1]).text);
    request r = {.out = out, .header = {.kind = kind, .count = (int64_t)count}, .items = items};
    if (kind == TAZZA_LIST && count && items[0]->kind == TAZZA_TENSOR)
        r.header.dtype = items[0]->dtype;
    return make(create_container, &r, err);
}

/* ---- Reading values ---- */

tazza_kind tazza_value_kind(const tazza_value *value) { return value->kind; }
tazza_dtype tazza_value_dtype(const tazza_value *value) { return value->dtype; }
int tazza_value_rank(const tazza_value *value) { return value->rank; }
const int64_t *tazza_value_dims(const tazza_value *value) { return value->dims; }
int64_t tazza_value_count(const tazza_value *value) { return value->count; }
void *tazza_value_data(const tazza_value *value) {
    return value->kind == TAZZA_TENSOR ? value->data : NULL;
}

const tazza_value *tazza_value_item(const tazza_value *value, int64_t index) {
    return value->kind != TAZZA_TENSOR && index >= 0 && index < value->count
               ? &tz_items(value)[index]
               : NULL;
}
