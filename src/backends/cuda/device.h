/* What the files of the CUDA driver share. Each function here expects the device's context to be
 * current, which driver.c sees to. */
#ifndef TZ_BACKENDS_CUDA_DEVICE_H
#define TZ_BACKENDS_CUDA_DEVICE_H

#include <pthread.h>

#include "backends/cuda/libraries.h"
#include "backends/gpu/driver.h"

enum {
    TZ_CUDA_ALIGNMENT = 256,        /* of allocations and of workspaces */
    TZ_CUDA_OPERAND_ALIGNMENT = 16, /* all that routines assume, since a buffer may be a caller's */
    TZ_CUDA_MAX_METHODS = 8,
    TZ_CUDA_MAX_WORKSPACE = 64 << 20,
    TZ_CUDA_REMEMBERED_CHOICES = 4096,
};

typedef struct tz_cuda_stream {
    /* `work` waits for the legacy default stream, on which other libraries hand tensors over. To
     * capture such a stream would break their use of the default one, so `capture` stands in. */
    CUstream work, capture;
    bool is_recording;
    cudnnHandle_t cudnn; /* made on first use; threads cannot share one */
    /* Pinned memory for uploads. What is `staged` is in use until the stream is next idle. */
    char *staging;
    size_t staging_size, staged;
} tz_cuda_stream;

typedef struct tz_cuda_choice {
    uint64_t problem;
    int method; /* -1 if none works */
} tz_cuda_choice;

typedef struct tz_cuda_device {
    tz_cuda_api api;
    CUcontext context;
    int capability; /* 90 for 9.0 */
    int target;     /* of NVRTC: the same, or an older one whose PTX the driver finishes */
    bool tunes;
    pthread_mutex_t planning; /* guards the rest, though any thread may use a `cublas` once made */
    cublasLtHandle_t cublas;
    tz_cuda_stream *trials;
    tz_cuda_choice choices[TZ_CUDA_REMEMBERED_CHOICES];
} tz_cuda_device;

static inline CUdeviceptr tz_cuda_address(tz_gpu_address at) {
    return (CUdeviceptr)(uintptr_t)at.buffer + at.offset;
}

static inline void *tz_cuda_pointer(tz_gpu_address at) { return (char *)at.buffer + at.offset; }

static inline tazza_status tz_cuda_no_memory(tazza_error *err) {
    return tz_fail(err, TAZZA_NO_MEMORY, "out of host memory");
}

/* Returns early if a function of the driver fails. It uses `d` and `err`. */
#define TZ_CUDA_TRY(call, doing) TZ_TRY(tz_cuda_check(&d->api, d->api.call, doing, err))

/* ---- stream.c: as in tz_gpu_driver ---- */

/* Where launches go. */
static inline CUstream tz_cuda_current(const tz_cuda_stream *s) {
    return s->is_recording ? s->capture : s->work;
}

tazza_status tz_cuda_allocate(const tz_cuda_device *d, size_t size, void **buffer,
                              tazza_error *err);
tazza_status tz_cuda_open_stream(const tz_cuda_device *d, tz_cuda_stream **out, tazza_error *err);
void tz_cuda_close_stream(const tz_cuda_device *d, tz_cuda_stream *s);
tazza_status tz_cuda_upload(const tz_cuda_device *d, tz_cuda_stream *s, CUdeviceptr to,
                            const void *from, size_t size, tazza_error *err);
tazza_status tz_cuda_download(const tz_cuda_device *d, tz_cuda_stream *s, CUdeviceptr from,
                              void *to, size_t size, tazza_error *err);
tazza_status tz_cuda_finish(const tz_cuda_device *d, tz_cuda_stream *s, tazza_error *err);
tazza_status tz_cuda_record(const tz_cuda_device *d, tz_cuda_stream *s, tazza_error *err);
tazza_status tz_cuda_seal(const tz_cuda_device *d, tz_cuda_stream *s, void **recording,
                          tazza_error *err);
tazza_status tz_cuda_replay(const tz_cuda_device *d, const tz_cuda_stream *s, void *recording,
                            tazza_error *err);

/* ---- kernel.c: as in tz_gpu_driver ---- */

/* Sets `target`, and names all that a compiled kernel depends on. */
tazza_status tz_cuda_choose_target(tz_cuda_device *d, tz_gpu_limits *limits, tazza_error *err);
tazza_status tz_cuda_compile(void *device, const char *source, void **binary, size_t *size,
                             tazza_error *err);
tazza_status tz_cuda_load(const tz_cuda_device *d, const void *binary, void **kernel, int *threads,
                          tazza_error *err);
void tz_cuda_unload(const tz_cuda_device *d, void *kernel);
tazza_status tz_cuda_launch(const tz_cuda_device *d, const tz_cuda_stream *s,
                            const tz_gpu_launch *launch, tazza_error *err);

#endif
