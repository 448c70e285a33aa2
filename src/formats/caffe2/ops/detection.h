/* What the float and Int8 operators on regions share. */
#ifndef TZ_FORMATS_CAFFE2_OPS_DETECTION_H
#define TZ_FORMATS_CAFFE2_OPS_DETECTION_H

#include "formats/caffe2/context.h"

#define TZ_C2_ROI_OPERANDS \
    "rois: rows [image, x1, y1, x2, y2]; without the first column, they are of image 0\n"
#define TZ_C2_ROI_ARGUMENTS                                                                      \
    "spatial_scale: float = 1: what turns the regions' coordinates into those of X\n"            \
    "pooled_h: int = 1: how many bins a region has from top to bottom\n"                         \
    "pooled_w: int = 1: and from left to right\n"                                                \
    "sampling_ratio: int = -1: samples along each side of a bin; unless positive, one a pixel\n" \
    "aligned: bool = 0: whether pixels' centres are at halves, and regions may be less than one\n"

/* Pools the regions in input 1 of the images `x`, by RoiAlign or an operator like it. */
tz_value *tz_c2_align_regions(tz_c2_context *c, const char *op, tz_value *x, bool nhwc);

#endif
