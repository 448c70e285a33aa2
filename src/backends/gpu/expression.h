/* The generator: a group's elementwise members, written as macros for a kernel's body. */
#ifndef TZ_BACKENDS_GPU_EXPRESSION_H
#define TZ_BACKENDS_GPU_EXPRESSION_H

#include "backends/gpu/writer.h"

/* Defines `name(at)`, an element of a tensor that is in memory. */
void tz_gpu_define_load(tz_gpu_writer *w, const char *name, const tz_gpu_tensor *tensor);
/* Defines the statement `name(to, at)`, which sets `to` to an element of `tensor` as it is
 * broadcast to `shape`. The members that make the tensor are computed on the way. */
void tz_gpu_define_value(tz_gpu_writer *w, const char *name, const tz_gpu_tensor *tensor,
                         const tz_gpu_tensor *shape);
/* Defines the statement `STORE(at, value)`. The value is an element of `made`, and the members
 * between that and `into`, which has as many elements, are its epilogue. */
void tz_gpu_define_store(tz_gpu_writer *w, const tz_gpu_tensor *made, const tz_gpu_tensor *into);

/* Launches a kernel that computes the planner's output from tensors in memory. */
void tz_gpu_map(tz_gpu_planner *p);

/* Puts `y = alpha * sum + beta * addend` at the head of the epilogue, and returns `sum`, which is
 * `y` if that changes nothing. The addend may be NULL. */
const tz_gpu_tensor *tz_gpu_add_bias(tz_gpu_planner *p, const tz_gpu_tensor *y, double alpha,
                                     const tz_gpu_tensor *addend, double beta);

#endif
