/* Products by cuBLASLt and convolutions by cuDNN. Each library has several methods for a problem,
 * and the fastest is found by trying them. */
#ifndef TZ_BACKENDS_CUDA_ROUTINE_H
#define TZ_BACKENDS_CUDA_ROUTINE_H

#include "backends/cuda/device.h"

/* The first member of each kind of routine. */
typedef struct tz_cuda_routine tz_cuda_routine;
struct tz_cuda_routine {
    tazza_status (*call)(const tz_cuda_device *d, tz_cuda_stream *s, const tz_cuda_routine *routine,
                         const tz_gpu_operands *operands, tazza_error *err);
    void (*release)(const tz_cuda_device *d, tz_cuda_routine *routine);
    int method, method_count; /* the likeliest comes first */
    size_t workspace_sizes[TZ_CUDA_MAX_METHODS];
    /* For the trials. */
    uint64_t problem;    /* a hash of all that the choice depends on */
    int64_t elements[3]; /* of the operands and the result */
    double multiply_adds;
};

/* These three are called with `planning` held and `trials` open. The first two set `*out` as soon
 * as there is something to release. To decline, they leave it NULL or give it no method. */
tazza_status tz_cuda_describe_product(tz_cuda_device *d, const tz_gpu_product *product,
                                      tz_cuda_routine **out, tazza_error *err);
tazza_status tz_cuda_describe_convolution(tz_cuda_device *d, const tz_gpu_convolution *convolution,
                                          tz_cuda_routine **out, tazza_error *err);
/* Sets `method`, to -1 if none works. */
tazza_status tz_cuda_tune(tz_cuda_device *d, tz_cuda_routine *routine, tazza_error *err);

/* A product that takes its operands in the other order: B, and then A. */
void tz_cuda_swap_operands(tz_cuda_routine *product);

#endif
