/* The `cuda` back end: opening a device, and the table that the GPU core calls. It works in the
 * device's primary context, as PyTorch and CuPy do, so their pointers and its own are the same
 * kind. Each call makes that context current, and leaves the thread's as it found it. */
#include "backends/cuda/driver.h"

#include <stdlib.h>

#include "backends/cuda/routine.h"

/* ---- Opening ---- */

static tazza_status find_device(const tz_cuda_device *d, const char *argument, CUdevice *out,
                                tazza_error *err) {
    int count = 0;
    const long ordinal = strtol(argument, NULL, 10);
    TZ_CUDA_TRY(cuDeviceGetCount(&count), "counting devices");
    if (ordinal >= count)
        return tz_fail(err, TAZZA_UNSUPPORTED, "there is no CUDA device %s; the driver has %d",
                       argument, count);
    TZ_CUDA_TRY(cuDeviceGet(out, (int)ordinal), "finding the device");
    return TAZZA_OK;
}

static tazza_status read_limits(tz_cuda_device *d, CUdevice device, tz_gpu_limits *limits,
                                tazza_error *err) {
    int major = 0, minor = 0, shared = 0;
    const struct {
        CUdevice_attribute which;
        int *value;
    } wanted[] = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, &shared},
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, &limits->threads},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &limits->units},
    };
    const char *doing = "asking about the device";
    for (size_t i = 0; i < TZ_COUNT(wanted); i++)
        TZ_CUDA_TRY(cuDeviceGetAttribute(wanted[i].value, wanted[i].which, device), doing);
    TZ_CUDA_TRY(cuDeviceGetName(limits->name, sizeof limits->name, device), doing);
    TZ_CUDA_TRY(cuDeviceTotalMem_v2(&limits->buffer_size, device), doing);
    d->capability = 10 * major + minor;
    limits->local_size = (size_t)shared;
    limits->alignment = TZ_CUDA_ALIGNMENT;
    limits->doubles = true;
    return TAZZA_OK;
}

static tazza_status start(tz_cuda_device *d, const char *argument, tz_gpu_limits *limits,
                          tazza_error *err) {
    if (!*argument || argument[strspn(argument, "0123456789")])
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "found \"%s\"; expected the number of a device",
                       argument);
    TZ_TRY(tz_cuda_load_driver(&d->api, err));
    int version = 0;
    TZ_CUDA_TRY(cuDriverGetVersion(&version), "asking for the driver's version");
    if (version < 12000)
        return tz_fail(err, TAZZA_UNSUPPORTED, "the driver is for CUDA %d.%d; expected 12 or later",
                       version / 1000, version % 1000 / 10);
    CUdevice device = 0;
    TZ_TRY(find_device(d, argument, &device, err));
    TZ_TRY(read_limits(d, device, limits, err));
    /* A driver runs no toolkit of a later major version, and CUDA 13 starts at sm_75. */
    TZ_TRY(tz_cuda_load_toolkit(&d->api, version >= 13000 && d->capability >= 75 ? 13 : 12, err));
    TZ_TRY(tz_cuda_choose_target(d, limits, err));
    const char *tune = secure_getenv("TAZZA_CUDA_TUNE");
    d->tunes = !tune || strcmp(tune, "0") != 0;
    TZ_CUDA_TRY(cuDevicePrimaryCtxRetain(&d->context, device), "opening the device");
    return TAZZA_OK;
}

static tazza_status open_device(const char *argument, void **device, tz_gpu_limits *limits,
                                tazza_error *err) {
    tz_cuda_device *d = calloc(1, sizeof *d);
    if (!d) return tz_cuda_no_memory(err);
    const tazza_status status = start(d, argument, limits, err);
    if (status) {
        free(d);
        return status;
    }
    pthread_mutex_init(&d->planning, NULL);
    *device = d;
    return TAZZA_OK;
}

/* ---- Routines ---- */

/* One of `product` and `convolution` is NULL. */
static tazza_status choose(tz_cuda_device *d, const tz_gpu_product *product,
                           const tz_gpu_convolution *convolution, tz_cuda_routine **out,
                           tazza_error *err) {
    if (!d->trials) TZ_TRY(tz_cuda_open_stream(d, &d->trials, err));
    TZ_TRY(product ? tz_cuda_describe_product(d, product, out, err)
                   : tz_cuda_describe_convolution(d, convolution, out, err));
    return *out ? tz_cuda_tune(d, *out, err) : TAZZA_OK;
}

static tazza_status plan(tz_cuda_device *d, const tz_gpu_product *product,
                         const tz_gpu_convolution *convolution, tz_gpu_routine *out,
                         tazza_error *err) {
    tz_cuda_routine *made = NULL;
    pthread_mutex_lock(&d->planning);
    const tazza_status status = choose(d, product, convolution, &made, err);
    pthread_mutex_unlock(&d->planning);
    *out = (tz_gpu_routine){0};
    if (made && (status || made->method < 0))
        made->release(d, made);
    else if (made)
        *out = (tz_gpu_routine){made, made->workspace_sizes[made->method]};
    return status;
}

/* A misaligned read would end the context, and with it all of the program's work on the device. */
static tazza_status call_aligned(const tz_cuda_device *d, tz_cuda_stream *s,
                                 const tz_cuda_routine *routine, const tz_gpu_operands *operands,
                                 tazza_error *err) {
    if ((tz_cuda_address(operands->a) | tz_cuda_address(operands->b) |
         tz_cuda_address(operands->result)) %
        TZ_CUDA_OPERAND_ALIGNMENT)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "a tensor's address is no multiple of %d",
                       TZ_CUDA_OPERAND_ALIGNMENT);
    return routine->call(d, s, routine, operands, err);
}

/* ---- The table ---- */

static tazza_status enter(const tz_cuda_device *d, tazza_error *err) {
    return tz_cuda_check(&d->api, d->api.cuCtxPushCurrent_v2(d->context), "entering the context",
                         err);
}

static tazza_status leave(const tz_cuda_device *d, tazza_status status) {
    CUcontext left;
    d->api.cuCtxPopCurrent_v2(&left);
    return status;
}

/* Both use `device`, and the first `err`. A driver that has shut down has nothing to release. */
#define IN_CONTEXT(work) (enter(device, err) ? err->status : leave(device, (work)))
#define RELEASE_IN_CONTEXT(work)                           \
    do {                                                   \
        const tz_cuda_device *d = device;                  \
        if (!enter(d, NULL)) leave(d, ((work), TAZZA_OK)); \
    } while (0)

static tazza_status allocate(void *device, size_t size, void **buffer, tazza_error *err) {
    return IN_CONTEXT(tz_cuda_allocate(device, size, buffer, err));
}

static void release(void *device, void *buffer) {
    RELEASE_IN_CONTEXT(d->api.cuMemFree_v2((uintptr_t)buffer));
}

static tazza_status open_stream(void *device, void **stream, tazza_error *err) {
    tz_cuda_stream *made = NULL;
    TZ_TRY(IN_CONTEXT(tz_cuda_open_stream(device, &made, err)));
    *stream = made;
    return TAZZA_OK;
}

static void close_stream(void *device, void *stream) {
    RELEASE_IN_CONTEXT(tz_cuda_close_stream(d, stream));
}

static tazza_status upload(void *device, void *stream, tz_gpu_address to, const void *from,
                           size_t size, tazza_error *err) {
    return IN_CONTEXT(tz_cuda_upload(device, stream, tz_cuda_address(to), from, size, err));
}

static tazza_status download(void *device, void *stream, tz_gpu_address from, void *to, size_t size,
                             tazza_error *err) {
    return IN_CONTEXT(tz_cuda_download(device, stream, tz_cuda_address(from), to, size, err));
}

static tazza_status finish(void *device, void *stream, tazza_error *err) {
    return IN_CONTEXT(tz_cuda_finish(device, stream, err));
}

static tazza_status load(void *device, const void *binary, size_t size, void **kernel, int *threads,
                         tazza_error *err) {
    (void)size;
    return IN_CONTEXT(tz_cuda_load(device, binary, kernel, threads, err));
}

static void unload(void *device, void *kernel) { RELEASE_IN_CONTEXT(tz_cuda_unload(d, kernel)); }

static tazza_status launch(void *device, void *stream, const tz_gpu_launch *wanted,
                           tazza_error *err) {
    return IN_CONTEXT(tz_cuda_launch(device, stream, wanted, err));
}

static tazza_status plan_product(void *device, const tz_gpu_product *product,
                                 tz_gpu_routine *routine, tazza_error *err) {
    return IN_CONTEXT(plan(device, product, NULL, routine, err));
}

static tazza_status plan_convolution(void *device, const tz_gpu_convolution *convolution,
                                     tz_gpu_routine *routine, tazza_error *err) {
    return IN_CONTEXT(plan(device, NULL, convolution, routine, err));
}

static tazza_status call(void *device, void *stream, void *routine, const tz_gpu_operands *operands,
                         tazza_error *err) {
    return IN_CONTEXT(call_aligned(device, stream, routine, operands, err));
}

static void release_routine(void *device, void *routine) {
    tz_cuda_routine *dead = routine;
    RELEASE_IN_CONTEXT(dead->release(d, dead));
}

static tazza_status record(void *device, void *stream, tazza_error *err) {
    return IN_CONTEXT(tz_cuda_record(device, stream, err));
}

static tazza_status seal(void *device, void *stream, void **recording, tazza_error *err) {
    return IN_CONTEXT(tz_cuda_seal(device, stream, recording, err));
}

static tazza_status replay(void *device, void *stream, void *recording, tazza_error *err) {
    return IN_CONTEXT(tz_cuda_replay(device, stream, recording, err));
}

/* The driver keeps a graph that is under way until it has ended. */
static void forget(void *device, void *recording) {
    RELEASE_IN_CONTEXT(d->api.cuGraphExecDestroy(recording));
}

const tz_gpu_driver tz_cuda_driver = {
    .dialect = TZ_GPU_CUDA,
    .open = open_device,
    .allocate = allocate,
    .release = release,
    .open_stream = open_stream,
    .close_stream = close_stream,
    .upload = upload,
    .download = download,
    .finish = finish,
    .compile = tz_cuda_compile,
    .load = load,
    .unload = unload,
    .launch = launch,
    .plan_product = plan_product,
    .plan_convolution = plan_convolution,
    .call = call,
    .release_routine = release_routine,
    .record = record,
    .seal = seal,
    .replay = replay,
    .forget = forget,
};
