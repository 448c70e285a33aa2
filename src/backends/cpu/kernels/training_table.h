/* The entries of tz_training_kernels, for the instruction set that is being compiled. */
#ifndef TZ_BACKENDS_CPU_KERNELS_TRAINING_TABLE_H
#define TZ_BACKENDS_CPU_KERNELS_TRAINING_TABLE_H

#include "backends/cpu/kernels/table.h"
#include "backends/cpu/training/kernels.h"

// clang-format off
#define TZ_TRAINING_KERNEL_NAMES(X) \
    X(gather_runs) X(scatter_runs) X(correlate_runs) X(accumulate) X(unpool) X(winograd_slopes) \
    X(winograd_taps) X(sum_columns) X(scale_columns) X(normalize_back) X(softmax_back) \
    X(draw_mask) X(finish_rows) X(gate) X(tile_across)
// clang-format on

#define TZ_DECLARE_TRAINING_KERNEL(name) \
    __typeof__(*((tz_training_kernels *)0)->name) TZ_ISA(tz_##name);
TZ_TRAINING_KERNEL_NAMES(TZ_DECLARE_TRAINING_KERNEL)

/* Steps `i` over `count` floats, of which `left` remain. */
#define TZ_EACH_VECTOR(count) \
    for (int64_t i = 0, left = (count); left > 0; i += TZ_LANES, left -= TZ_LANES)

#endif
