/* Memory, the order of work, and CUDA graphs. */
#include <stdlib.h>

#include "backends/cuda/device.h"

enum { LEAST_STAGING = 64 << 10, MOST_STAGING = 8 << 20 };

tazza_status tz_cuda_allocate(const tz_cuda_device *d, size_t size, void **buffer,
                              tazza_error *err) {
    CUdeviceptr address = 0;
    TZ_CUDA_TRY(cuMemAlloc_v2(&address, size ? size : 1), "allocating device memory");
    *buffer = (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
    return TAZZA_OK;
}

tazza_status tz_cuda_open_stream(const tz_cuda_device *d, tz_cuda_stream **out, tazza_error *err) {
    tz_cuda_stream *s = calloc(1, sizeof *s);
    if (!s) return tz_cuda_no_memory(err);
    const tazza_status status = tz_cuda_check(
        &d->api, d->api.cuStreamCreate(&s->work, CU_STREAM_DEFAULT), "making a stream", err);
    if (status)
        free(s);
    else
        *out = s;
    return status;
}

void tz_cuda_close_stream(const tz_cuda_device *d, tz_cuda_stream *s) {
    d->api.cuStreamSynchronize(s->work);
    if (s->cudnn) d->api.cudnnDestroy(s->cudnn);
    if (s->staging) d->api.cuMemFreeHost(s->staging);
    if (s->capture) d->api.cuStreamDestroy_v2(s->capture);
    d->api.cuStreamDestroy_v2(s->work);
    free(s);
}

tazza_status tz_cuda_finish(const tz_cuda_device *d, tz_cuda_stream *s, tazza_error *err) {
    TZ_CUDA_TRY(cuStreamSynchronize(s->work), "waiting for the device");
    s->staged = 0;
    return TAZZA_OK;
}

/* ---- Copies ---- */

/* Grows until all of a run's uploads fit, so that none of them waits. */
static tazza_status make_room(const tz_cuda_device *d, tz_cuda_stream *s, size_t size,
                              tazza_error *err) {
    const size_t needed = s->staged + size;
    if (needed <= s->staging_size) return TAZZA_OK;
    TZ_TRY(tz_cuda_finish(d, s, err));
    if (s->staging_size == MOST_STAGING) return TAZZA_OK;
    size_t grown = LEAST_STAGING;
    while (grown < needed && grown < MOST_STAGING) grown *= 2;
    void *memory = NULL;
    TZ_CUDA_TRY(cuMemAllocHost_v2(&memory, grown), "pinning host memory");
    if (s->staging) d->api.cuMemFreeHost(s->staging);
    s->staging = memory;
    s->staging_size = grown;
    return TAZZA_OK;
}

/* The caller's memory may itself be pinned, and the device would then read it at some later time.
 */
tazza_status tz_cuda_upload(const tz_cuda_device *d, tz_cuda_stream *s, CUdeviceptr to,
                            const void *from, size_t size, tazza_error *err) {
    if (!size) return TAZZA_OK;
    if (size > MOST_STAGING) {
        TZ_CUDA_TRY(cuMemcpyHtoDAsync_v2(to, from, size, s->work), "copying to the device");
        return tz_cuda_finish(d, s, err);
    }
    const size_t room = (size_t)tz_round_up((int64_t)size, TZ_CUDA_ALIGNMENT);
    TZ_TRY(make_room(d, s, room, err));
    const void *staged = memcpy(s->staging + s->staged, from, size);
    s->staged += room;
    TZ_CUDA_TRY(cuMemcpyHtoDAsync_v2(to, staged, size, s->work), "copying to the device");
    return TAZZA_OK;
}

tazza_status tz_cuda_download(const tz_cuda_device *d, tz_cuda_stream *s, CUdeviceptr from,
                              void *to, size_t size, tazza_error *err) {
    if (size) TZ_CUDA_TRY(cuMemcpyDtoHAsync_v2(to, from, size, s->work), "copying from the device");
    return tz_cuda_finish(d, s, err);
}

/* ---- Graphs ---- */

/* A relaxed capture forbids nothing to the program's other threads. */
tazza_status tz_cuda_record(const tz_cuda_device *d, tz_cuda_stream *s, tazza_error *err) {
    if (!s->capture)
        TZ_CUDA_TRY(cuStreamCreate(&s->capture, CU_STREAM_NON_BLOCKING), "making a stream");
    TZ_CUDA_TRY(cuStreamBeginCapture_v2(s->capture, CU_STREAM_CAPTURE_MODE_RELAXED),
                "capturing a graph");
    s->is_recording = true;
    return TAZZA_OK;
}

tazza_status tz_cuda_seal(const tz_cuda_device *d, tz_cuda_stream *s, void **recording,
                          tazza_error *err) {
    CUgraph graph = NULL;
    CUgraphExec made = NULL;
    s->is_recording = false;
    TZ_CUDA_TRY(cuStreamEndCapture(s->capture, &graph), "capturing a graph");
    const CUresult result = d->api.cuGraphInstantiateWithFlags(&made, graph, 0);
    d->api.cuGraphDestroy(graph);
    if (result == CUDA_SUCCESS) *recording = made;
    return tz_cuda_check(&d->api, result, "instantiating a graph", err);
}

tazza_status tz_cuda_replay(const tz_cuda_device *d, const tz_cuda_stream *s, void *recording,
                            tazza_error *err) {
    return tz_cuda_check(&d->api, d->api.cuGraphLaunch(recording, s->work), "launching a graph",
                         err);
}
