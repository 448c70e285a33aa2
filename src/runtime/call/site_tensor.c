#include "runtime/call/site_tensor.h"

void tz_site_place(tazza_value *value, const tz_data *shape, void *buffer, size_t offset) {
    const tz_site *site = tz_site_of(value);
    tz_owner *owner = value->owner;
    *value = tz_tensor_view(shape->dtype, shape->rank, shape->dims, NULL);
    value->data = buffer ? buffer : site->nothing;
    value->offset = buffer ? (int64_t)offset : 0;
    value->device = site->device;
    value->owner = owner;
}

tazza_status tz_site_check(const tz_data *data, tazza_error *err) {
    if (data->kind == TAZZA_TENSOR && data->dtype != TAZZA_STRING) return TAZZA_OK;
    return tz_fail(err, TAZZA_BAD_TYPE, "%s stays on the host; a device holds tensors of numbers",
                   tz_show_data(data).text);
}

tazza_status tz_site_reshape(tazza_value *value, const tz_data *shape, tazza_error *err) {
    tz_site_memory *memory = value->owner->on_site;
    TZ_TRY(tz_site_check(shape, err));
    if (tz_bytes(shape) > memory->own.size) {
        TZ_TRY(tz_site_memory_create(memory->site, tz_bytes(shape), &value->owner->on_site, err));
        tz_site_memory_drop(memory);
    }
    tz_site_place(value, shape, value->owner->on_site->own.buffer, 0);
    return TAZZA_OK;
}

tazza_status tz_site_assign(tazza_value *value, const tz_data *from, tazza_error *err) {
    if (!value->owner->wrapped) TZ_TRY(tz_site_reshape(value, from, err));
    return tz_site_transfer(tz_site_of(value), value, from, err);
}

tazza_status tz_site_fetch(tz_arena *arena, const tazza_value *value, tz_data *out,
                           tazza_error *err) {
    *out = tz_tensor_view(value->dtype, value->rank, value->dims,
                          tz_arena_take(arena, tz_bytes(value), 1));
    return tz_site_transfer(tz_site_of(value), out, value, err);
}
