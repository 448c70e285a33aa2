/* The layout in which tiles read B: panels of kernels->panel columns, one after another, each
 * stored row by row. The last may be narrower, and is filled up to whole vectors with zeros. */
#ifndef TZ_BACKENDS_CPU_PACK_H
#define TZ_BACKENDS_CPU_PACK_H

#include "backends/cpu/workloads.h"

/* It may be unaligned. */
typedef struct tz_matrix {
    const float *data;
    int64_t rows, columns, row_step, column_step;
} tz_matrix;

/* The floats in a packed row of this many columns. */
static inline int64_t tz_packed_width(const tz_kernels *kernels, int64_t columns) {
    return (columns + kernels->lanes - 1) & -kernels->lanes;
}

/* Packs a matrix of at most one panel's columns. */
void tz_pack_panel(const tz_kernels *kernels, const tz_matrix *from, float *to);

/* Packs `count` matrices, `step` floats apart, on all threads. Each has `taps` times the rows of
 * `first`: those of one tap, then those that start one float later, and so on. That is the order in
 * which a convolution reads its weights. */
void tz_pack(const tz_host *host, const tz_kernels *kernels, const tz_matrix *first, int64_t taps,
             int64_t count, int64_t step, float *to);

/* Whole numbers give exact sums by the direct method, which quantised models may rely on. */
bool tz_is_whole(const tz_data *weights);

/* Room for packed weights, in a block of its own if it is large. */
float *tz_weights_create(tz_arena *arena, int64_t count);

#endif
