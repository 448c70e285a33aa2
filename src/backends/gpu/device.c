#include "backends/gpu/device.h"

#include <stdlib.h>

#include "backends/gpu/disk.h"
#include "backends/gpu/gpu.h"
#include "backends/gpu/sources.h"

/* Each member can bring two more buffers, and a kernel's arguments may take only 1,024 bytes. */
enum { MOST_FUSED_NODES = 24 };

static pthread_mutex_t devices_lock = PTHREAD_MUTEX_INITIALIZER;
static tz_gpu_device *devices;
static bool forked;

static void before_fork(void) { pthread_mutex_lock(&devices_lock); }
static void in_parent(void) { pthread_mutex_unlock(&devices_lock); }

static void in_child(void) {
    forked = devices != NULL;
    pthread_mutex_unlock(&devices_lock);
}

static void watch_forks(void) { pthread_atfork(before_fork, in_parent, in_child); }

tazza_status tz_gpu_check_process(tazza_error *err) {
    if (!forked) return TAZZA_OK;
    return tz_fail(err, TAZZA_UNSUPPORTED,
                   "this process was forked after the device was opened; spawn it instead");
}

static tazza_status find_device(const tz_gpu_driver *driver, const char *argument,
                                tz_gpu_device **out, tazza_error *err) {
    for (*out = devices; *out; *out = (*out)->next)
        if ((*out)->driver == driver && !strcmp((*out)->argument, argument)) return TAZZA_OK;
    if (strlen(argument) >= sizeof(*out)->argument)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "\"%s\" is not the number of a device", argument);
    tz_gpu_device *device = calloc(1, sizeof *device);
    if (!device) return tz_fail(err, TAZZA_NO_MEMORY, "out of memory: cannot open a device");
    const tazza_status status = driver->open(argument, &device->handle, &device->limits, err);
    if (status) {
        free(device);
        return status;
    }
    device->driver = driver;
    device->limits.alignment = (size_t)tz_max((int64_t)device->limits.alignment, TZ_ALIGNMENT);
    memcpy(device->argument, argument, strlen(argument) + 1);
    pthread_mutex_init(&device->lock, NULL);
    device->arena = tz_arena_make(NULL);
    device->kernels.arena = &device->arena;
    device->next = devices;
    *out = devices = device;
    return TAZZA_OK;
}

tazza_status tz_gpu_open(tazza_backend_context *context, const tz_gpu_driver *driver,
                         tazza_error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    TZ_TRY(tz_gpu_check_process(err));
    tz_gpu_device *device = NULL;
    pthread_mutex_lock(&devices_lock);
    const tazza_status status =
        find_device(driver, *context->argument ? context->argument : "0", &device, err);
    pthread_mutex_unlock(&devices_lock);
    if (status) return status;
    context->state = device;
    context->alignment = device->limits.alignment;
    context->max_buffer_size = device->limits.buffer_size;
    context->max_fused_nodes = MOST_FUSED_NODES;
    return TAZZA_OK;
}

/* ---- Kernels ---- */

typedef struct search {
    tz_gpu_device *device;
    const char *source;
    tz_gpu_kernel *kernel;
    tazza_error *err;
    tz_arena scratch;
    void *binary; /* from the driver */
} search;

static tazza_status build(search *s, tz_gpu_kernel *kernel) {
    const tz_gpu_device *device = s->device;
    const tz_gpu_driver *driver = device->driver;
    const char *source =
        tz_format(&s->scratch, "%s%s%s",
                  driver->dialect == TZ_GPU_CUDA ? tz_gpu_source_cuda : tz_gpu_source_opencl,
                  tz_gpu_source_common, s->source);
    const char *key = tz_format(&s->scratch, "%s\n%s", device->limits.identity, source);
    size_t size = 0;
    const void *stored = tz_gpu_disk_read(&s->scratch, key, &size);
    if (stored &&
        !driver->load(device->handle, stored, size, &kernel->handle, &kernel->threads, s->err))
        return TAZZA_OK;
    TZ_TRY(driver->compile(device->handle, source, &s->binary, &size, s->err));
    tz_gpu_disk_write(&s->scratch, key, s->binary, size);
    return driver->load(device->handle, s->binary, size, &kernel->handle, &kernel->threads, s->err);
}

static tazza_status find_kernel(void *argument) {
    search *s = argument;
    tz_gpu_device *device = s->device;
    tz_gpu_kernel *kernel = tz_table_get(&device->kernels, s->source, strlen(s->source));
    if (!kernel) {
        kernel = TZ_NEW(&device->arena, tz_gpu_kernel, 1);
        tz_table_put(&device->kernels, s->source, strlen(s->source), kernel);
    }
    *s->kernel = *kernel;
    if (kernel->handle) return TAZZA_OK;
    TZ_TRY(build(s, s->kernel));
    *kernel = *s->kernel;
    return TAZZA_OK;
}

tazza_status tz_gpu_find_kernel(tz_gpu_device *device, const char *source, tz_gpu_kernel *out,
                                tazza_error *err) {
    search s = {device, source, out, err, tz_arena_make(NULL), NULL};
    pthread_mutex_lock(&device->lock);
    const tazza_status status = tz_guard(find_kernel, &s, err);
    pthread_mutex_unlock(&device->lock);
    tz_arena_release(&s.scratch);
    free(s.binary);
    return status;
}
