/* The GPU driver for OpenCL 1.2. */
#ifndef TZ_BACKENDS_OPENCL_OPENCL_H
#define TZ_BACKENDS_OPENCL_OPENCL_H

#include "backends/gpu/driver.h"

extern const tz_gpu_driver tz_opencl_driver;

#endif
