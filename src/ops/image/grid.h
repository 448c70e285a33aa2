/* What GridSample and AffineGrid share with their gradients. */
#ifndef TZ_OPS_IMAGE_GRID_H
#define TZ_OPS_IMAGE_GRID_H

#include "graph/op.h"

/* The taps along each axis. */
static inline int tz_grid_width(const tz_node *node) {
    if (tz_attr_is(node, "mode", "nearest")) return 1;
    return tz_attr_is(node, "mode", "linear") ? 2 : 4;
}

/* Interpolates `x` [N, C, d...] into [N, C, points], by look-ups that can be differentiated. Each
 * spatial axis has its `positions` [N, 1, points], in pixels. Outside there are zeros, unless the
 * node has another padding_mode. NULL if it refuses. */
tz_value *tz_emit_interpolated(tz_grad *g, tz_value *x, tz_value *const *positions, int width);

tz_gradient tz_grid_sample_gradient, tz_affine_grid_gradient;

#endif
