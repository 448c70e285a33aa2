/* Matrix products, for the operators that are made of them. */
#ifndef TZ_BACKENDS_GPU_PRODUCT_H
#define TZ_BACKENDS_GPU_PRODUCT_H

#include "backends/gpu/writer.h"

/* Matrices that lie in a tensor. Strides count elements. */
typedef struct tz_gpu_matrices {
    const tz_gpu_tensor *tensor;
    tz_gpu_layout starts; /* of each matrix */
    int64_t row_stride, column_stride;
} tz_gpu_matrices;

/* C = A B for each of the starts. If `c.tensor` is not in memory, its epilogue ends in the
 * planner's output. */
typedef struct tz_gpu_multiplication {
    tz_gpu_matrices a, b, c;
    int64_t m, n, k;
} tz_gpu_multiplication;

void tz_gpu_multiply(tz_gpu_planner *p, const tz_gpu_multiplication *product);

/* Offers a library the work of making `sum` from A and B, or X and W, and adds the epilogue. */
bool tz_gpu_use_library(tz_gpu_planner *p, const tz_gpu_product *product,
                        const tz_gpu_convolution *convolution, const tz_gpu_tensor *a,
                        const tz_gpu_tensor *b, const tz_gpu_tensor *sum);

/* Launches tiles.cl, after `loads`, which defines what that asks for. */
void tz_gpu_launch_tiles(tz_gpu_writer *w, const char *loads, int64_t batch, int64_t m, int64_t n,
                         int64_t k);
/* The most local memory that any kernel takes with this many threads. */
size_t tz_gpu_local_size(int threads);

#endif
