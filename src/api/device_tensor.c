/* Making and copying the tensors of tazza/device.h. */
#include "api/sites.h"
#include "runtime/call/site_tensor.h"
#include "tazza/device.h"

/* What kernels and the vendors' libraries may assume of an address. */
enum { LEAST_ALIGNMENT = 16 };

/* ---- Making ---- */

static tazza_status new_value(void *out) {
    *(tazza_value **)out = tz_value_new(&tz_system_allocator);
    return TAZZA_OK;
}

static tazza_status make(tz_site *site, size_t size, tazza_value **out, tazza_error *err) {
    tz_site_memory *memory = NULL;
    TZ_TRY(tz_site_memory_create(site, size, &memory, err));
    const tazza_status status = tz_guard(new_value, (void *)out, err);
    if (status)
        tz_site_memory_drop(memory);
    else
        (*out)->owner->on_site = memory;
    return status;
}

static tazza_status describe(tazza_dtype dtype, int rank, const int64_t *dims, tz_data *shape,
                             tazza_value **out, tazza_error *err) {
    if (!out) return tz_fail(err, TAZZA_BAD_ARGUMENT, "out is NULL");
    *out = NULL;
    TZ_TRY(tz_header_make(dtype, rank, dims, shape, err));
    return tz_site_check(shape, err);
}

tazza_status tazza_device_tensor(const char *device, tazza_dtype dtype, int rank,
                                 const int64_t *dims, tazza_value **out, tazza_error *err) {
    tz_data shape = {0};
    tz_site *site = NULL;
    TZ_TRY(describe(dtype, rank, dims, &shape, out, err));
    TZ_TRY(tz_site_named(device, &site, err));
    TZ_TRY(make(site, tz_bytes(&shape), out, err));
    tz_site_place(*out, &shape, (*out)->owner->on_site->own.buffer, 0);
    return TAZZA_OK;
}

tazza_status tazza_device_wrap(const char *device, tazza_dtype dtype, int rank, const int64_t *dims,
                               void *buffer, size_t offset, tazza_value **out, tazza_error *err) {
    tz_data shape = {0};
    tz_site *site = NULL;
    TZ_TRY(describe(dtype, rank, dims, &shape, out, err));
    TZ_TRY(tz_site_named(device, &site, err));
    if (!buffer && shape.count)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "the buffer of %s is NULL",
                       tz_show_data(&shape).text);
    if (offset > (size_t)TZ_MAX_BYTES)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "the offset %zu is too large", offset);
    if (buffer && site->dlpack_type == TZ_DLPACK_CUDA) { /* so that all offsets share a plan */
        buffer = (char *)buffer + offset;
        offset = 0;
    }
    const uintptr_t start = site->dlpack_type == TZ_DLPACK_CUDA ? (uintptr_t)buffer : offset;
    if (shape.count && start % LEAST_ALIGNMENT)
        return tz_fail(err, TAZZA_BAD_ARGUMENT,
                       "%s on %s is not aligned to %d bytes, as a copy of it would be",
                       tz_show_data(&shape).text, site->name, LEAST_ALIGNMENT);
    TZ_TRY(make(site, 0, out, err));
    tz_site_place(*out, &shape, shape.count ? buffer : NULL, offset);
    (*out)->owner->wrapped = true;
    return TAZZA_OK;
}

const char *tazza_value_device(const tazza_value *value, size_t *offset) {
    const tz_site *site = value ? tz_site_of(value) : NULL;
    if (offset) *offset = site ? (size_t)value->offset : 0;
    return site ? site->name : NULL;
}

/* ---- Copying ---- */

typedef struct copying {
    tazza_value *to;
    const tazza_value *from;
    tz_arena scratch;
    tazza_error *err;
} copying;

static tazza_status copy(void *argument) {
    copying *c = argument;
    tazza_value *to = c->to;
    if (!to->device && !to->owner->strided)
        return tz_site_transfer(tz_site_of(c->from), to, c->from, c->err);
    tz_data dense = tz_value_dense(&c->scratch, c->from);
    if (dense.device) TZ_TRY(tz_site_fetch(&c->scratch, c->from, &dense, c->err));
    if (to->device) return tz_site_transfer(tz_site_of(to), to, &dense, c->err);
    tz_value_assign(to, &dense);
    return TAZZA_OK;
}

tazza_status tazza_device_copy(tazza_value *to, const tazza_value *from, tazza_error *err) {
    if (!to || !from || !to->owner)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "a tensor is NULL, or `to` is a container's item");
    if (!(to->device || from->device) || (to->device && !tz_site_of(to)) ||
        (from->device && !tz_site_of(from)))
        return tz_fail(
            err, TAZZA_BAD_ARGUMENT,
            "expected a tensor of tazza/device.h, and another such or one of the host's");
    const bool same_type = to->kind == from->kind && to->dtype == from->dtype;
    if (!same_type || !tz_same_shape(to, from))
        return tz_fail(err, same_type ? TAZZA_BAD_SHAPE : TAZZA_BAD_TYPE, "cannot copy %s to %s",
                       tz_show_data(from).text, tz_show_data(to).text);
    if (to->device && to->owner->on_site->is_read_only)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "the tensor to copy to is read-only");
    copying c = {to, from, tz_arena_make(&tz_system_allocator), err};
    const tazza_status status = tz_guard(copy, &c, err);
    tz_arena_release(&c.scratch);
    return status;
}
