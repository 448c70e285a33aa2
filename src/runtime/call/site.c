#include "runtime/call/site.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define MOST_SPARE_BYTES ((size_t)256 << 20)

/* ---- Names ---- */

bool tz_site_parse(const char *name, int32_t *dlpack_type, int32_t *ordinal) {
    const size_t kind = strcspn(name, ":");
    *dlpack_type = kind == 4 && !strncasecmp(name, "cuda", kind)     ? TZ_DLPACK_CUDA
                   : kind == 6 && !strncasecmp(name, "opencl", kind) ? TZ_DLPACK_OPENCL
                                                                     : 0;
    const char *number = name[kind] ? name + kind + 1 : "0";
    const size_t digits = strspn(number, "0123456789");
    *ordinal = (int32_t)strtol(number, NULL, 10);
    return *dlpack_type && digits && digits < 10 && !number[digits];
}

bool tz_site_is(const tz_site *site, const tz_device *device) {
    int32_t type, ordinal;
    return device && device->memory == site->device->memory &&
           tz_site_parse(device->name, &type, &ordinal) && ordinal == site->ordinal;
}

/* ---- Memory ---- */

tazza_status tz_site_allocate(const tz_site *site, size_t size, void **buffer, tazza_error *err) {
    tz_device_buffer made = {.queue = &(tz_queue){.device = site->device}};
    TZ_TRY(tz_device_reserve(&made, (int64_t)size, err));
    *buffer = made.handle;
    return TAZZA_OK;
}

static tz_allocation take_spare(tz_site *site, size_t index) {
    const tz_allocation taken = site->spares[index];
    memmove(site->spares + index, site->spares + index + 1,
            (--site->spare_count - index) * sizeof taken);
    site->spare_bytes -= taken.size;
    return taken;
}

static void release(const tz_site *site, tz_allocation dead) {
    site->device->memory->release(site->device->context, dead.buffer);
}

/* Up to an eighth more, so that a tensor that grows a little each run seldom needs a new buffer. */
static size_t size_class(const tz_site *site, size_t size) {
    int64_t step = 256;
    while (step * 16 <= (int64_t)size) step *= 2;
    const int64_t rounded = tz_round_up((int64_t)size, step);
    return size <= MOST_SPARE_BYTES && rounded <= site->device->max_buffer_size ? (size_t)rounded
                                                                                : size;
}

static tazza_status obtain(tz_site *site, size_t size, tz_allocation *out, tazza_error *err) {
    out->size = size_class(site, size);
    for (size_t i = 0; i < site->spare_count; i++) {
        if (site->spares[i].size != out->size) continue;
        *out = take_spare(site, i);
        return TAZZA_OK;
    }
    const tazza_status status = tz_site_allocate(site, out->size, &out->buffer, err);
    if (status != TAZZA_NO_MEMORY || !site->spare_count) return status;
    while (site->spare_count) release(site, take_spare(site, 0));
    return tz_site_allocate(site, out->size, &out->buffer, err);
}

tazza_status tz_site_memory_create(tz_site *site, size_t size, tz_site_memory **out,
                                   tazza_error *err) {
    tz_site_memory *memory = malloc(sizeof *memory);
    if (!memory) return tz_fail(err, TAZZA_NO_MEMORY, "out of memory");
    *memory = (tz_site_memory){.holders = 1, .site = site};
    pthread_mutex_lock(&site->lock);
    const tazza_status status = size ? obtain(site, size, &memory->own, err) : TAZZA_OK;
    pthread_mutex_unlock(&site->lock);
    if (status)
        free(memory);
    else
        *out = memory;
    return status;
}

static void keep_spare(tz_site *site, tz_allocation spare) {
    pthread_mutex_lock(&site->lock);
    while (site->spare_count == TZ_SITE_SPARES || site->spare_bytes + spare.size > MOST_SPARE_BYTES)
        release(site, take_spare(site, 0));
    site->spares[site->spare_count++] = spare;
    site->spare_bytes += spare.size;
    pthread_mutex_unlock(&site->lock);
}

void tz_site_memory_drop(tz_site_memory *memory) {
    if (!memory || --memory->holders) return;
    if (memory->give_back) memory->give_back(memory->lender);
    if (memory->own.buffer && (memory->is_lent || memory->own.size > MOST_SPARE_BYTES))
        release(memory->site, memory->own);
    else if (memory->own.buffer)
        keep_spare(memory->site, memory->own);
    free(memory);
}

tazza_status tz_site_transfer(tz_site *site, const tz_data *to, const tz_data *from,
                              tazza_error *err) {
    pthread_mutex_lock(&site->lock);
    const tazza_status status = tz_queue_transfer(&site->queue, to, from, err);
    const tazza_status finished = tz_queue_finish(&site->queue, status ? NULL : err);
    pthread_mutex_unlock(&site->lock);
    return status ? status : finished;
}
