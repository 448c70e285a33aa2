/* The back end "cuda". */
#include "backends/cuda/driver.h"
#include "backends/gpu/gpu.h"

static tazza_status open_backend(tazza_backend_context *context, tazza_error *err) {
    return tz_gpu_open(context, &tz_cuda_driver, err);
}

const tazza_backend tazza_backend_entry = TZ_GPU_BACKEND("cuda", open_backend);
