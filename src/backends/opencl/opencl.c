#include "backends/opencl/opencl.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#include "backends/opencl/device.h"

/* ---- Memory ---- */

/* Drivers give a buffer its memory only when it is first used, and then some fail badly. So the
 * total is counted here. */
static tazza_status allocate(void *state, size_t size, void **buffer, tazza_error *err) {
    tz_opencl_device *device = state;
    const uint64_t used = (device->memory_used += size) - size;
    int32_t code = TZ_CL_MEM_OBJECT_ALLOCATION_FAILURE;
    if (used + size <= device->memory_size)
        *buffer = device->cl.CreateBuffer(device->context, TZ_CL_MEM_READ_WRITE, size, NULL, &code);
    const tazza_status status = tz_cl_check(code, "make a buffer", err);
    if (!status) return TAZZA_OK;
    device->memory_used -= size;
    tz_explain(err, ", with %" PRIu64 " of its %" PRIu64 " bytes in use", used,
               device->memory_size);
    return status;
}

static void release(void *state, void *buffer) {
    tz_opencl_device *device = state;
    size_t size = 0;
    (void)device->cl.GetMemObjectInfo(buffer, TZ_CL_MEM_SIZE, sizeof size, &size, NULL);
    (void)device->cl.ReleaseMemObject(buffer);
    device->memory_used -= size;
}

static tazza_status open_stream(void *state, void **stream, tazza_error *err) {
    const tz_opencl_device *device = state;
    int32_t code = 0;
    *stream = device->cl.CreateCommandQueue(device->context, device->id, 0, &code);
    return tz_cl_check(code, "make a queue", err);
}

static void close_stream(void *state, void *stream) {
    (void)((const tz_opencl_device *)state)->cl.ReleaseCommandQueue(stream);
}

static tazza_status upload(void *state, void *stream, tz_gpu_address to, const void *from,
                           size_t size, tazza_error *err) {
    const tz_cl_api *cl = &((const tz_opencl_device *)state)->cl;
    return tz_cl_check(
        cl->EnqueueWriteBuffer(stream, to.buffer, true, to.offset, size, from, 0, NULL, NULL),
        "copy to the device", err);
}

static tazza_status download(void *state, void *stream, tz_gpu_address from, void *to, size_t size,
                             tazza_error *err) {
    const tz_cl_api *cl = &((const tz_opencl_device *)state)->cl;
    return tz_cl_check(
        cl->EnqueueReadBuffer(stream, from.buffer, true, from.offset, size, to, 0, NULL, NULL),
        "copy from the device", err);
}

static tazza_status finish(void *state, void *stream, tazza_error *err) {
    return tz_cl_check(((const tz_opencl_device *)state)->cl.Finish(stream), "finish the work",
                       err);
}

/* ---- Kernels ---- */

typedef struct kernel {
    tz_cl_kernel handle;
    pthread_mutex_t lock; /* its arguments are set, and then it is launched */
} kernel;

static tazza_status build(const tz_opencl_device *device, tz_cl_program program, tazza_error *err) {
    const tz_cl_api *cl = &device->cl;
    const tazza_status status =
        tz_cl_check(cl->BuildProgram(program, 1, &device->id, device->options, NULL, NULL),
                    "compile a kernel", err);
    size_t size = 0;
    if (!status ||
        cl->GetProgramBuildInfo(program, device->id, TZ_CL_PROGRAM_BUILD_LOG, 0, NULL, &size))
        return status;
    char *log = calloc(size + 1, 1);
    if (log &&
        !cl->GetProgramBuildInfo(program, device->id, TZ_CL_PROGRAM_BUILD_LOG, size, log, NULL))
        tz_explain(err, ". The compiler says: %s", log);
    free(log);
    return status;
}

static tazza_status read_binary(const tz_cl_api *cl, tz_cl_program program, void **binary,
                                size_t *size, tazza_error *err) {
    int32_t code =
        cl->GetProgramInfo(program, TZ_CL_PROGRAM_BINARY_SIZES, sizeof *size, size, NULL);
    if (!code && !(*binary = malloc(*size + 1))) code = TZ_CL_OUT_OF_HOST_MEMORY;
    if (!code)
        code = cl->GetProgramInfo(program, TZ_CL_PROGRAM_BINARIES, sizeof *binary, (void *)binary,
                                  NULL);
    return tz_cl_check(code, "read a compiled kernel", err);
}

static tazza_status compile(void *state, const char *source, void **binary, size_t *size,
                            tazza_error *err) {
    const tz_opencl_device *device = state;
    const tz_cl_api *cl = &device->cl;
    int32_t code = 0;
    tz_cl_program program = cl->CreateProgramWithSource(device->context, 1, &source, NULL, &code);
    TZ_TRY(tz_cl_check(code, "compile a kernel", err));
    tazza_status status = build(device, program, err);
    if (!status) status = read_binary(cl, program, binary, size, err);
    (void)cl->ReleaseProgram(program);
    return status;
}

static void unload(void *state, void *loaded) {
    kernel *k = loaded;
    if (k->handle) (void)((const tz_opencl_device *)state)->cl.ReleaseKernel(k->handle);
    pthread_mutex_destroy(&k->lock);
    free(k);
}

static tazza_status find_entry(const tz_opencl_device *device, tz_cl_program program, kernel *k,
                               int *threads, tazza_error *err) {
    TZ_TRY(build(device, program, err));
    int32_t code = 0;
    size_t most = 0;
    k->handle = device->cl.CreateKernel(program, TZ_GPU_KERNEL_NAME, &code);
    if (!code)
        code = device->cl.GetKernelWorkGroupInfo(
            k->handle, device->id, TZ_CL_KERNEL_WORK_GROUP_SIZE, sizeof most, &most, NULL);
    *threads = (int)tz_min((int64_t)most, INT32_MAX);
    return tz_cl_check(code, "load a kernel", err);
}

static tazza_status load(void *state, const void *binary, size_t size, void **loaded, int *threads,
                         tazza_error *err) {
    const tz_opencl_device *device = state;
    kernel *k = calloc(1, sizeof *k);
    if (!k) return tz_fail(err, TAZZA_NO_MEMORY, "out of memory: cannot load a kernel");
    pthread_mutex_init(&k->lock, NULL);
    int32_t code = 0;
    const unsigned char *bytes = binary;
    tz_cl_program program = device->cl.CreateProgramWithBinary(device->context, 1, &device->id,
                                                               &size, &bytes, NULL, &code);
    tazza_status status = tz_cl_check(code, "load a kernel", err);
    if (!status) {
        status = find_entry(device, program, k, threads, err);
        (void)device->cl.ReleaseProgram(program);
    }
    if (status)
        unload(state, k);
    else
        *loaded = k;
    return status;
}

static tazza_status launch(void *state, void *stream, const tz_gpu_launch *l, tazza_error *err) {
    const tz_cl_api *cl = &((const tz_opencl_device *)state)->cl;
    kernel *k = l->kernel;
    const size_t group = l->threads, all = group * l->groups;
    pthread_mutex_lock(&k->lock);
    int32_t code = cl->SetKernelArg(k->handle, (uint32_t)l->buffer_count, l->sizes_size, l->sizes);
    for (uint32_t i = 0; i < l->buffer_count && !code; i++)
        code = cl->SetKernelArg(k->handle, i, sizeof(void *), (const void *)&l->buffers[i]);
    if (!code)
        code = cl->EnqueueNDRangeKernel(stream, k->handle, 1, NULL, &all, &group, 0, NULL, NULL);
    pthread_mutex_unlock(&k->lock);
    return tz_cl_check(code, "launch a kernel", err);
}

const tz_gpu_driver tz_opencl_driver = {.dialect = TZ_GPU_OPENCL,
                                        .open = tz_opencl_open,
                                        .allocate = allocate,
                                        .release = release,
                                        .open_stream = open_stream,
                                        .close_stream = close_stream,
                                        .upload = upload,
                                        .download = download,
                                        .finish = finish,
                                        .compile = compile,
                                        .load = load,
                                        .unload = unload,
                                        .launch = launch};
