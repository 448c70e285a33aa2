/* The quick methods of convolution, for filters that change between runs. With flipped filters they
 * also give the gradient of the input. */
#ifndef TZ_BACKENDS_CPU_TRAINING_CORRELATION_H
#define TZ_BACKENDS_CPU_TRAINING_CORRELATION_H

#include "backends/cpu/training/sliding.h"

enum {
    TZ_WINOGRAD_SIDE = 4,
    TZ_WINOGRAD_POINTS = 36,
    TZ_WINOGRAD_CHANNELS = 16, /* the least on either side */
};

/* The image is input 0 of the step, and the filters are input 1. */
typedef struct tz_correlation tz_correlation;
struct tz_correlation {
    tz_sweep sweep;
    int64_t batch, filters;
    bool flips;
    tz_epilogue_plan epilogue;
    tazza_status (*run)(const tz_correlation *c, const tz_step *step);
};

/* NULL if no quick method suits. `result` is the shape of the anchor's. */
const tz_correlation *tz_plan_correlation(tz_step *step, tz_arena *arena, const tz_sliding *s,
                                          bool flips, const tz_epilogue *epilogue,
                                          const tz_data *result);

bool tz_winograd_pays(const tz_host *host, const tz_sliding *s);
const tz_correlation *tz_plan_winograd(tz_step *step, tz_arena *arena, const tz_correlation *c);

/* The squares of a batch's results. */
typedef struct tz_squares {
    int64_t grid[3], count; /* images, down and across */
    int64_t point_step, step;
} tz_squares;

/* With the steps of a transformed input. */
tz_squares tz_squares_of(const tz_kernels *kernels, const tz_sweep *sweep, int64_t batch);
void tz_transform_squares(const tz_kernels *kernels, const tz_sweep *s, const tz_squares *squares,
                          tz_interval which, const float *images, float *to);
/* The number of the first result of the square at `at`; and how many it has along each axis. */
int64_t tz_square_pixels(const tz_sweep *s, const int64_t *at, int64_t *pixels);

#endif
