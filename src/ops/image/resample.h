/* Resize's arithmetic, once the scale of each axis is settled. */
#ifndef TZ_OPS_IMAGE_RESAMPLE_H
#define TZ_OPS_IMAGE_RESAMPLE_H

#include <math.h>

#include "ops/shape/common.h"

typedef struct tz_scaling {
    double scale;
    double roi_begin, roi_end; /* 0 and 1 unless the node crops */
} tz_scaling;

typedef struct tz_tap {
    int64_t index;
    double weight;
} tz_tap;

/* Output i of one axis sums taps[first[i]] up to taps[first[i + 1]], and is outside if that is
 * none. */
typedef struct tz_filter {
    int axis;
    int64_t from, to; /* its lengths */
    int64_t *first;
    tz_tap *taps;
} tz_filter;

/* For each output along an axis, its source's index times `stride`, or -1 outside the input. */
int64_t *tz_nearest_offsets(tz_arena *arena, const tz_call *call, const tz_scaling *scalings,
                            int axis, int64_t stride);
/* Counts the axes that change. Those that shrink come first, so that nothing on the way is larger
 * than both ends. */
int tz_make_filters(tz_arena *arena, const tz_call *call, const tz_scaling *scalings,
                    tz_filter *filters);
/* The same two for a Resize, which has its scalings in its inputs. */
const int64_t *tz_nearest_sources(tz_arena *arena, const tz_call *call, int axis);
int tz_resize_filters(tz_arena *arena, const tz_call *call, tz_filter *filters);

/* These fill output 0 from input 0, with a scaling for each axis. */
void tz_resample_nearest(const tz_call *call, const tz_scaling *scalings);
void tz_resample_filtered(const tz_call *call, const tz_scaling *scalings);
/* The transpose of either: fills input 0 from output 0. */
void tz_resample_backwards(const tz_call *call, const tz_scaling *scalings);

/* Refuses a mode other than "nearest" on an input 0 that does not hold real numbers. */
tazza_status tz_infer_interpolation(tz_infer *cx);

/* Keys' cubic convolution kernel. */
static inline double tz_cubic_weight(double distance, double a) {
    const double x = fabs(distance);
    if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

#endif
