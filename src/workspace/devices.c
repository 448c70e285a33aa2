#include "workspace/devices.h"

#include "backends/plugin/plugin.h"

typedef struct tz_selected {
    struct tz_selected *next;
    int32_t type, id;
    const tz_backend *backend;
} selected;

typedef struct search {
    tz_engine *engine;
    const tz_c2_device *device;
    const tz_backend **out;
    tazza_error *err;
} search;

static tazza_status find_or_open(void *argument) {
    const search *s = argument;
    tz_engine *engine = s->engine;
    const selected *known = engine->selected;
    while (known && (known->type != s->device->type || known->id != s->device->id))
        known = known->next;
    if (known) {
        *s->out = known->backend;
        return TAZZA_OK;
    }
    tz_arena *arena = &engine->model.arena;
    const char *name = tz_c2_backend_of(s->device);
    const tazza_backend *table = NULL;
    TZ_TRY(tz_plugin_load(arena, name, &table, s->err));
    if (!table)
        return tz_fail(s->err, TAZZA_UNSUPPORTED, "there is no library libtazza-%s.so", name);
    const char *number = s->device->id ? tz_format(arena, "%d", (int)s->device->id) : "";
    TZ_TRY(tz_plugin_open(arena, table, &engine->model.host, number, engine->precision, s->out,
                          s->err));
    const selected made = {engine->selected, s->device->type, s->device->id, *s->out};
    engine->selected = tz_arena_copy(arena, &made, 1, sizeof made);
    return TAZZA_OK;
}

tazza_status tz_device_backend(tz_engine *engine, const tz_c2_device *device,
                               const tz_backend **out, tazza_error *err) {
    *out = NULL;
    if (!tz_c2_backend_of(device)) return TAZZA_OK;
    tz_enter(&engine->selecting);
    tazza_status status = tz_guard(find_or_open, &(search){engine, device, out, err}, err);
    tz_leave(&engine->selecting);
    if (!status) status = tz_plugin_require(*out, err);
    if (status) *out = NULL;
    if (status == TAZZA_UNSUPPORTED && engine->has_own_list) return TAZZA_OK;
    return tz_blame(err, status, "its device option");
}

tz_backends tz_backends_after(const tz_engine *engine, const tz_backend *first) {
    tz_backends list = engine->model.backends;
    if (!first) return list;
    list.count = (int)tz_min(list.count + 1, TZ_MAX_BACKENDS);
    for (int i = list.count - 1; i > 0; i--) list.items[i] = list.items[i - 1];
    list.items[0] = first;
    return list;
}
