/* Products in bfloat16. Two neighbours along the depth make a pair as large as a float, so that
 * packing and the loops around the tile treat the operands as floats of half the depth. */
#ifndef TZ_BACKENDS_CPU_BFLOAT16_H
#define TZ_BACKENDS_CPU_BFLOAT16_H

#include "backends/cpu/workloads.h"

/* The header of a dense tensor once it is paired along an axis; an odd one is filled with zero. */
static inline tz_data tz_paired_shape(const tz_data *t, int axis) {
    tz_data paired = *t;
    paired.dims[axis] = tz_ceil_div(t->dims[axis], 2);
    return tz_tensor_view(TAZZA_FLOAT32, t->rank, paired.dims, NULL);
}

/* Pairs weights, which may be unaligned. */
tz_data tz_pair_weights(tz_arena *arena, const tz_host *host, const tz_data *weights, int axis);

#endif
