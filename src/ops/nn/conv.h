/* What the kinds of convolution share. */
#ifndef TZ_OPS_NN_CONV_H
#define TZ_OPS_NN_CONV_H

#include "ops/nn/window.h"

#define TZ_CONV_ATTRIBUTES TZ_WINDOW_ATTRIBUTES ", group: int = 1, kernel_shape?: ints"

/* Checks input 0 against the weights and the bias (or NULL), and gives the x->rank dimensions of
 * the result. */
tazza_status tz_conv_infer(tz_infer *cx, const tz_fact *weights, const tz_fact *bias, tz_dim *dims);
tazza_status tz_conv_reference(const tz_call *call);
/* For a node whose output 0 is a convolution by input 1. */
tz_dim tz_conv_multiply_adds(tz_arena *arena, const tz_node *node);

#endif
