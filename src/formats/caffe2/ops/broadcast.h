/* The two operands of an elementwise operator, under NumPy's rules or Caffe2's older ones. */
#ifndef TZ_FORMATS_CAFFE2_OPS_BROADCAST_H
#define TZ_FORMATS_CAFFE2_OPS_BROADCAST_H

#include "formats/caffe2/context.h"

#define TZ_C2_BROADCAST_ARGUMENTS                                                   \
    "broadcast: bool = 0: B matches a run of A's axes, in place of NumPy's rules\n" \
    "axis: int = -1: where that run starts; -1 puts it at the end\n"                \
    "axis_str: string: the same, as a letter of `order`\n"

/* Applies `op` to `a` and `b`, which have the shapes of inputs 0 and 1. */
tz_value *tz_c2_broadcast(tz_c2_context *c, tz_value *a, tz_value *b, const char *op);

#endif
