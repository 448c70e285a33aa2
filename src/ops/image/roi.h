/* Where RoiAlign takes its samples. Positions are worked out in float32, since they choose pixels.
 */
#ifndef TZ_OPS_IMAGE_ROI_H
#define TZ_OPS_IMAGE_ROI_H

#include "graph/op.h"

/* The attributes of a node. Axis 0 is the height, here and below. */
typedef struct tz_roi_rules {
    int64_t bins[2], ratio;
    float scale;
    bool half_pixel;
} tz_roi_rules;

/* One side of a region: each bin has `per_bin` samples. */
typedef struct tz_roi_side {
    float begin, bin;
    int64_t per_bin;
} tz_roi_side;

typedef struct tz_roi_sample {
    int64_t low, high;
    double fraction; /* of the way to `high` */
} tz_roi_sample;

tz_roi_rules tz_roi_rules_of(const tz_node *node);
/* Refuses a region that is of no image, is not finite, or has too many samples. */
tazza_status tz_roi_check(const tz_call *call, const tz_roi_rules *rules);
/* Of a region that has been checked. */
tz_roi_side tz_roi_side_of(const tz_roi_rules *rules, const tz_data *rois, int64_t region,
                           int axis);

/* False for a sample outside an axis of this length. */
static inline bool tz_roi_sample_at(const tz_roi_side *side, int64_t bin, int64_t i, int64_t length,
                                    tz_roi_sample *out) {
    float x =
        side->begin + (float)bin * side->bin + ((float)i + 0.5F) * side->bin / (float)side->per_bin;
    if (!length || x < -1 || x > (float)length) return false;
    x = x > 0 ? x : 0;
    const int64_t low = tz_min((int64_t)x, length - 1), high = tz_min(low + 1, length - 1);
    *out = (tz_roi_sample){low, high, high > low ? x - (double)low : 0};
    return true;
}

#endif
