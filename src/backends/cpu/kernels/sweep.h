/* Where a window lies, for the kernels that keep channels apart and are vectorised over them. */
#ifndef TZ_BACKENDS_CPU_KERNELS_SWEEP_H
#define TZ_BACKENDS_CPU_KERNELS_SWEEP_H

#include "backends/cpu/kernels/table.h"
#include "ops/nn/window.h"

static inline int64_t origin(const tz_sweep *s, int axis, int64_t output) {
    return output * s->stride[axis] - s->pad_begin[axis];
}

/* The taps that fall on the image. */
static inline tz_interval taps_inside(const tz_sweep *s, int axis, int64_t output) {
    int64_t first = origin(s, axis, output);
    if (s->dilation[axis] > 1)
        return tz_interval_inside(first, s->dilation[axis], s->kernel[axis], s->input[axis]);
    int64_t begin = tz_max(-first, 0);
    return (tz_interval){begin, tz_max(begin, tz_min(s->kernel[axis], s->input[axis] - first))};
}

static inline const float *input_row(const tz_sweep *s, const float *image, int64_t row,
                                     int64_t tap) {
    return image + (origin(s, 0, row) + tap * s->dilation[0]) * s->input[1] * s->channels;
}

#endif
