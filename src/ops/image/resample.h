/* Resize's arithmetic, once the scale of each axis is settled. */
#ifndef TZ_OPS_IMAGE_RESAMPLE_H
#define TZ_OPS_IMAGE_RESAMPLE_H

#include <math.h>

#include "ops/shape/common.h"

typedef struct tz_scaling {
    double scale;
    double roi_begin, roi_end; /* 0 and 1 unless the node crops */
} tz_scaling;

/* These fill output 0 from input 0, with a scaling for each axis. */
void tz_resample_nearest(const tz_call *call, const tz_scaling *scalings);
void tz_resample_filtered(const tz_call *call, const tz_scaling *scalings);

/* Refuses a mode other than "nearest" on an input 0 that does not hold real numbers. */
tazza_status tz_infer_interpolation(tz_infer *cx);

/* Keys' cubic convolution kernel. */
static inline double tz_cubic_weight(double distance, double a) {
    const double x = fabs(distance);
    if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

#endif
