/* The core of the GPU back ends. A plug-in is this folder, src/base and a driver, which ends with:
 *
 *     static tazza_status open_backend(tazza_backend_context *context, tazza_error *err) {
 *         return tz_gpu_open(context, &driver, err);
 *     }
 *     const tazza_backend tazza_backend_entry = TZ_GPU_BACKEND("name", open_backend);
 */
#ifndef TZ_BACKENDS_GPU_GPU_H
#define TZ_BACKENDS_GPU_GPU_H

#include "backends/gpu/driver.h"

/* All sessions on one device share it, so a buffer of one is good in another. */
tazza_status tz_gpu_open(tazza_backend_context *context, const tz_gpu_driver *driver,
                         tazza_error *err);

extern const tazza_backend_memory tz_gpu_memory;
const char *tz_gpu_refusal(const tazza_backend_context *context, const tazza_backend_node *node);
tazza_fusion tz_gpu_fusion(const tazza_backend_context *context, const tazza_backend_node *node);
tazza_status tz_gpu_prepare(const tazza_backend_context *context, const tazza_backend_node *node,
                            tazza_workload *workload, tazza_error *err);
tazza_status tz_gpu_plan_step(const tazza_backend_context *context, tazza_backend_step *step,
                              tazza_error *err);
void tz_gpu_release_plan(const tazza_backend_context *context, void *state);
tazza_status tz_gpu_run(const tazza_backend_context *context, const tazza_backend_step *step,
                        tazza_error *err);

#define TZ_GPU_BACKEND(NAME, OPEN)                                                                \
    {                                                                                             \
        .version = TAZZA_BACKEND_VERSION, .name = (NAME), .memory = &tz_gpu_memory,               \
        .open = (OPEN), .refusal = tz_gpu_refusal, .fusion = tz_gpu_fusion,                       \
        .prepare = tz_gpu_prepare, .plan = tz_gpu_plan_step, .release_plan = tz_gpu_release_plan, \
        .run = tz_gpu_run,                                                                        \
    }

#endif
