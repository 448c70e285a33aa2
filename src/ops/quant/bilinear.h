/* Where tazza.Bilinear reads. */
#ifndef TZ_OPS_QUANT_BILINEAR_H
#define TZ_OPS_QUANT_BILINEAR_H

#include "graph/op.h"

/* The two neighbours of a position, and the weight of the second: as a float, or out of 1024. */
typedef struct tz_neighbours {
    int64_t low, high;
    float share;
    int64_t parts;
} tz_neighbours;

/* For each index of the result along an axis. */
const tz_neighbours *tz_bilinear_neighbours(tz_arena *arena, const tz_call *call, int axis);

#endif
