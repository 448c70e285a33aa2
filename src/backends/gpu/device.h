/* A device, with the kernels that were compiled for it. Both last as long as the process. */
#ifndef TZ_BACKENDS_GPU_DEVICE_H
#define TZ_BACKENDS_GPU_DEVICE_H

#include <pthread.h>

#include "backends/gpu/driver.h"
#include "base/table.h"

typedef struct tz_gpu_kernel {
    void *handle;
    int threads; /* the most that it can have in a work-group */
} tz_gpu_kernel;

typedef struct tz_gpu_device {
    const tz_gpu_driver *driver;
    void *handle;
    tz_gpu_limits limits;
    char argument[32];
    struct tz_gpu_device *next;
    pthread_mutex_t lock; /* of the two below */
    tz_arena arena;
    tz_table kernels; /* by source */
} tz_gpu_device;

/* Fails in a forked child, which lacks the driver's threads and would wait for them for ever. Such
 * a child must not call the driver at all, even to release something. */
tazza_status tz_gpu_check_process(tazza_error *err);

/* From memory, from the disk, or else from the compiler. `source` lacks the dialect's prelude. */
tazza_status tz_gpu_find_kernel(tz_gpu_device *device, const char *source, tz_gpu_kernel *out,
                                tazza_error *err);

#endif
