/* Where Pad's elements come from. */
#ifndef TZ_OPS_SHAPE_PAD_H
#define TZ_OPS_SHAPE_PAD_H

#include "graph/op.h"

/* For each index of the result along an axis, the input's, or -1 for the constant. */
const int64_t *tz_pad_sources(tz_arena *arena, const tz_call *call, int axis);

#endif
