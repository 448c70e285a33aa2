/* Generated kernels: NVRTC compiles them, and the driver loads and launches them. */
#include <stdio.h>
#include <stdlib.h>

#include "backends/cuda/device.h"

enum { MAX_ARCHITECTURES = 128 };

/* NVRTC's defaults are what float32 needs: exact division and roots, and denormal numbers. */
static const char LANGUAGE[] = "--std=c++17";

typedef struct loaded {
    CUmodule module;
    CUfunction function;
} loaded;

static tazza_status check(const tz_cuda_device *d, nvrtcResult result, tazza_error *err) {
    if (result == NVRTC_SUCCESS) return TAZZA_OK;
    return tz_fail(err, result == NVRTC_ERROR_OUT_OF_MEMORY ? TAZZA_NO_MEMORY : TAZZA_UNSUPPORTED,
                   "%s", d->api.nvrtcGetErrorString(result));
}

static bool wants_ptx(const tz_cuda_device *d) { return d->target != d->capability; }

static tz_label architecture(const tz_cuda_device *d) {
    tz_label option = {0};
    tz_label_add(&option, "--gpu-architecture=%s_%d", wants_ptx(d) ? "compute" : "sm", d->target);
    return option;
}

tazza_status tz_cuda_choose_target(tz_cuda_device *d, tz_gpu_limits *limits, tazza_error *err) {
    int major = 0, minor = 0, count = 0, known[MAX_ARCHITECTURES];
    TZ_TRY(check(d, d->api.nvrtcVersion(&major, &minor), err));
    TZ_TRY(check(d, d->api.nvrtcGetNumSupportedArchs(&count), err));
    if (count > MAX_ARCHITECTURES)
        return tz_fail(err, TAZZA_UNSUPPORTED, "NVRTC lists %d architectures", count);
    TZ_TRY(check(d, d->api.nvrtcGetSupportedArchs(known), err));
    for (int i = 0; i < count; i++)
        if (known[i] <= d->capability && known[i] > d->target) d->target = known[i];
    if (!d->target)
        return tz_fail(err, TAZZA_UNSUPPORTED, "%s is of sm_%d, which is too old for NVRTC %d.%d",
                       limits->name, d->capability, major, minor);
    snprintf(limits->identity, sizeof limits->identity, "NVRTC %d.%d %s %s", major, minor,
             architecture(d).text, LANGUAGE);
    return TAZZA_OK;
}

static void quote_log(const tz_cuda_device *d, nvrtcProgram program, tazza_error *err) {
    size_t size = 0;
    char *log = d->api.nvrtcGetProgramLogSize(program, &size) ? NULL : calloc(size + 1, 1);
    if (log && !d->api.nvrtcGetProgramLog(program, log)) tz_explain(err, "\n%s", log);
    free(log);
}

static tazza_status build(const tz_cuda_device *d, nvrtcProgram program, void **binary,
                          size_t *size, tazza_error *err) {
    const tz_label target = architecture(d);
    const char *const options[] = {target.text, LANGUAGE};
    tazza_status status =
        check(d, d->api.nvrtcCompileProgram(program, TZ_COUNT(options), options), err);
    if (status) {
        quote_log(d, program, err);
        return tz_blame(err, status, "a kernel does not compile for sm_%d", d->target);
    }
    TZ_TRY(check(
        d, (wants_ptx(d) ? d->api.nvrtcGetPTXSize : d->api.nvrtcGetCUBINSize)(program, size), err));
    char *code = malloc(*size); /* the size of PTX includes its NUL */
    if (!code) return tz_cuda_no_memory(err);
    status =
        check(d, (wants_ptx(d) ? d->api.nvrtcGetPTX : d->api.nvrtcGetCUBIN)(program, code), err);
    if (status)
        free(code);
    else
        *binary = code;
    return status;
}

tazza_status tz_cuda_compile(void *device, const char *source, void **binary, size_t *size,
                             tazza_error *err) {
    const tz_cuda_device *d = device;
    nvrtcProgram program = NULL;
    TZ_TRY(check(d, d->api.nvrtcCreateProgram(&program, source, "tazza.cu", 0, NULL, NULL), err));
    const tazza_status status = build(d, program, binary, size, err);
    d->api.nvrtcDestroyProgram(&program);
    return status;
}

static tazza_status fill(const tz_cuda_device *d, const void *binary, loaded *k, int *threads,
                         tazza_error *err) {
    CUmodule module = NULL;
    TZ_CUDA_TRY(cuModuleLoadData(&module, binary), "loading a kernel");
    k->module = module;
    TZ_CUDA_TRY(cuModuleGetFunction(&k->function, module, TZ_GPU_KERNEL_NAME), "loading a kernel");
    TZ_CUDA_TRY(cuFuncGetAttribute(threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, k->function),
                "loading a kernel");
    return TAZZA_OK;
}

tazza_status tz_cuda_load(const tz_cuda_device *d, const void *binary, void **kernel, int *threads,
                          tazza_error *err) {
    loaded *k = calloc(1, sizeof *k);
    if (!k) return tz_cuda_no_memory(err);
    const tazza_status status = fill(d, binary, k, threads, err);
    if (status)
        tz_cuda_unload(d, k);
    else
        *kernel = k;
    return status;
}

void tz_cuda_unload(const tz_cuda_device *d, void *kernel) {
    loaded *k = kernel;
    if (k->module) d->api.cuModuleUnload(k->module);
    free(k);
}

tazza_status tz_cuda_launch(const tz_cuda_device *d, const tz_cuda_stream *s,
                            const tz_gpu_launch *launch, tazza_error *err) {
    const loaded *k = launch->kernel;
    void *parameters[TZ_GPU_MAX_BUFFERS + 1]; /* the address of each, which is only read */
    for (size_t i = 0; i < launch->buffer_count; i++) parameters[i] = (void *)&launch->buffers[i];
    parameters[launch->buffer_count] = (void *)launch->sizes;
    if (launch->groups)
        TZ_CUDA_TRY(cuLaunchKernel(k->function, launch->groups, 1, 1, launch->threads, 1, 1, 0,
                                   tz_cuda_current(s), parameters, NULL),
                    "launching a kernel");
    return TAZZA_OK;
}
