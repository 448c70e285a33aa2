/* NVIDIA's libraries, which are loaded when a device is opened and then stay. */
#ifndef TZ_BACKENDS_CUDA_LIBRARIES_H
#define TZ_BACKENDS_CUDA_LIBRARIES_H

#include "backends/cuda/abi.h"
#include "base/status.h"

/* NOLINTNEXTLINE(bugprone-macro-parentheses): these are parts of a declaration */
#define TZ_DECLARE_POINTER(result, name, parameters) result(*name) parameters;

typedef struct tz_cuda_api {
    TZ_CUDA_FUNCTIONS(TZ_DECLARE_POINTER)
} tz_cuda_api;

/* Both fail with TAZZA_UNSUPPORTED. The first also starts the driver. The second takes the other
 * three libraries from CUDA `newest`, or else from 12. */
tazza_status tz_cuda_load_driver(tz_cuda_api *api, tazza_error *err);
tazza_status tz_cuda_load_toolkit(tz_cuda_api *api, int newest, tazza_error *err);

/* What a call returned, as a status. `doing` is such as "launching a kernel". */
tazza_status tz_cuda_check(const tz_cuda_api *api, CUresult result, const char *doing,
                           tazza_error *err);

#endif
