/* What GridSample and AffineGrid share with their gradients. */
#ifndef TZ_OPS_IMAGE_GRID_H
#define TZ_OPS_IMAGE_GRID_H

#include "graph/op.h"

/* The taps along each axis. */
static inline int tz_grid_width(const tz_node *node) {
    if (tz_attr_is(node, "mode", "nearest")) return 1;
    return tz_attr_is(node, "mode", "linear") ? 2 : 4;
}

tz_gradient tz_grid_sample_gradient, tz_affine_grid_gradient;

#endif
