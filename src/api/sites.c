#include "api/sites.h"

#include <stdio.h>
#include <stdlib.h>

#include "api/backends.h"
#include "backends/plugin/plugin.h"

typedef struct opening {
    tz_site *site;
    tazza_error *err;
} opening;

static tazza_status open_backend(void *argument) {
    const opening *o = argument;
    tz_site *site = o->site;
    const tazza_options options = {.backends = site->name, .precision = "f32"};
    const tz_host host = {.pool = tz_pool_create(&site->arena, 1)};
    tz_backends list = {0};
    const tazza_status status = tz_choose_backends(&site->arena, &options, &host, &list, o->err);
    if (status == TAZZA_BAD_ARGUMENT) /* the name is right, so the library is missing */
        return tz_fail(o->err, TAZZA_UNSUPPORTED, "%s: this build of Tazza has no such back end",
                       site->name);
    TZ_TRY(status);
    TZ_TRY(tz_plugin_require(list.items[0], o->err));
    site->queue.device = site->device = list.items[0]->device;
    if (!site->device)
        return tz_fail(o->err, TAZZA_UNSUPPORTED, "%s has no memory of its own", site->name);
    return tz_site_allocate(site, 1, &site->nothing, o->err);
}

static tazza_status open_site(int32_t dlpack_type, int32_t ordinal, tz_site **out,
                              tazza_error *err) {
    tz_site *site = calloc(1, sizeof *site);
    if (!site) return tz_fail(err, TAZZA_NO_MEMORY, "out of memory");
    site->dlpack_type = dlpack_type;
    site->ordinal = ordinal;
    site->arena = tz_arena_make(&tz_system_allocator);
    snprintf(site->name, sizeof site->name, "%s:%d",
             dlpack_type == TZ_DLPACK_CUDA ? "cuda" : "opencl", (int)ordinal);
    tazza_error ignored;
    const tazza_status status = tz_guard(open_backend, &(opening){site, err ? err : &ignored}, err);
    if (status) {
        tz_arena_release(&site->arena);
        free(site);
        return status;
    }
    pthread_mutex_init(&site->lock, NULL);
    *out = site;
    return TAZZA_OK;
}

tazza_status tz_site_named(const char *name, tz_site **out, tazza_error *err) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static tz_site *all;
    int32_t type, ordinal;
    if (!name || !tz_site_parse(name, &type, &ordinal))
        return tz_fail(
            err, TAZZA_BAD_ARGUMENT,
            "found the device \"%s\"; expected cuda or opencl, perhaps with a number, as "
            "in \"cuda:1\"",
            name ? name : "");
    pthread_mutex_lock(&lock);
    tz_site **at = &all;
    while (*at && ((*at)->dlpack_type != type || (*at)->ordinal != ordinal)) at = &(*at)->next;
    const tazza_status status = *at ? TAZZA_OK : open_site(type, ordinal, at, err);
    *out = *at;
    pthread_mutex_unlock(&lock);
    return status;
}
