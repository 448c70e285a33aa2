/* The order of work on a device: launches now, or later as one recording, and the faults that
 * kernels find in their data. */
#ifndef TZ_BACKENDS_GPU_STREAM_H
#define TZ_BACKENDS_GPU_STREAM_H

#include "backends/gpu/device.h"

/* A launch, or else a call of a routine. */
typedef struct tz_gpu_command {
    tz_gpu_launch launch;
    void *routine;
    uint64_t serial; /* of the routine's plan, since a later routine can have the same address */
    tz_gpu_operands operands;
} tz_gpu_command;

/* A step whose kernels check their data. It lasts until the stream has finished. */
typedef struct tz_gpu_suspect {
    uint32_t number; /* not 0; its kernels report it */
    const char *label;
} tz_gpu_suspect;

typedef struct tz_gpu_stream {
    const tz_gpu_device *device;
    void *handle;
    void *fault; /* a buffer that `FAULT` in common.cl writes */
    tz_arena arena;
    TZ_LIST(const tz_gpu_suspect *) suspects;
    struct tz_gpu_backlog *backlog; /* NULL unless the driver can replay */
} tz_gpu_stream;

/* These two allocate, and so need a guard. */
tazza_status tz_gpu_submit(tz_gpu_stream *stream, const tz_gpu_command *command, tazza_error *err);
void tz_gpu_watch(tz_gpu_stream *stream, const tz_gpu_suspect *suspect);

#endif
