/* Finding an OpenCL device, and asking for its limits. */
#ifndef TZ_BACKENDS_OPENCL_DEVICE_H
#define TZ_BACKENDS_OPENCL_DEVICE_H

#include "backends/gpu/driver.h"
#include "backends/opencl/api.h"

typedef struct tz_opencl_device {
    tz_cl_api cl;
    tz_cl_device id;
    tz_cl_context context;
    const char *options; /* for the compiler */
    uint64_t memory_size;
    _Atomic uint64_t memory_used;
} tz_opencl_device;

/* The driver's `open`. */
tazza_status tz_opencl_open(const char *argument, void **out, tz_gpu_limits *limits,
                            tazza_error *err);

#endif
