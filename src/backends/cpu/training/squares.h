/* A batch of images cut into the squares of Winograd's F(4x4, 3x3). */
#ifndef TZ_BACKENDS_CPU_TRAINING_SQUARES_H
#define TZ_BACKENDS_CPU_TRAINING_SQUARES_H

#include "backends/cpu/training/sliding.h"

enum {
    TZ_WINOGRAD_POINTS = 36,
    TZ_WINOGRAD_CHANNELS = 16, /* the least on either side */
    TZ_WIDEST_PANEL = 64,
};

bool tz_winograd_pays(const tz_host *host, const tz_sliding *s);

/* Where transformed squares lie: in floats from point to point, and from square to square. */
typedef struct tz_points {
    int64_t step, pitch;
} tz_points;

tz_points tz_points_for(int64_t channels);

typedef struct tz_squares {
    tz_sweep sweep;
    int64_t grid[3], count; /* images, down and across */
    tz_points inputs;
} tz_squares;

tz_squares tz_squares_of(const tz_sweep *sweep, int64_t batch);
void tz_transform_squares(const tz_kernels *kernels, const tz_squares *q, tz_interval which,
                          const float *images, float *to);
/* The number of the first result of the square at `at`; and how many it has along each axis. */
int64_t tz_square_pixels(const tz_squares *q, const int64_t *at, int64_t *pixels);
/* Plans to fetch what these squares, and none before them, read of the input; or else what they
 * cover of a tensor like the result, whose pixels are `pitch` apart. */
void tz_fetch_inputs(tz_fetches *fetches, const tz_squares *q, tz_interval which,
                     const float *images);
void tz_fetch_results(tz_fetches *fetches, const tz_squares *q, tz_interval which,
                      const float *first, int64_t columns, int64_t pitch);

/* The gradient of the weights, as a step's whole work. */
typedef struct tz_square_sums tz_square_sums;
const tz_square_sums *tz_plan_square_sums(tz_step *step, tz_arena *arena, const tz_sliding *s);
void tz_run_square_sums(const tz_square_sums *g, const tz_step *step);

#endif
