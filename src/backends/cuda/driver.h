#ifndef TZ_BACKENDS_CUDA_DRIVER_H
#define TZ_BACKENDS_CUDA_DRIVER_H

#include "backends/gpu/driver.h"

extern const tz_gpu_driver tz_cuda_driver;

#endif
