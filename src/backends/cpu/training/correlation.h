/* The quick methods of convolution, for filters that change between runs. With flipped filters they
 * also give the gradient of the input. */
#ifndef TZ_BACKENDS_CPU_TRAINING_CORRELATION_H
#define TZ_BACKENDS_CPU_TRAINING_CORRELATION_H

#include "backends/cpu/training/squares.h"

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

const tz_correlation *tz_plan_winograd(tz_step *step, tz_arena *arena, const tz_correlation *c);

/* Whether a convolution is 3x3, on images that are mostly edge. That method takes any stride, and
 * also gives the gradient of the weights. */
typedef struct tz_tiny tz_tiny;
bool tz_is_tiny(const tz_sliding *s);
const tz_correlation *tz_plan_tiny(tz_step *step, tz_arena *arena, const tz_sliding *s,
                                   const tz_correlation *c);
const tz_tiny *tz_plan_tiny_sums(tz_step *step, tz_arena *arena, const tz_sliding *s);
void tz_run_tiny_sums(const tz_tiny *t, const tz_step *step);

/* Of 3x3 filters, at most a panel wide. */
typedef struct tz_filter_piece {
    const tz_correlation *correlation;
    const tz_step *step;
    tz_interval columns, channels;
} tz_filter_piece;

/* As [channel, tap, column], with rows of whole vectors. */
void tz_load_taps(const tz_filter_piece *piece, float *to);
/* The one with the next channels, or else the first of the next panel. */
void tz_fetch_next_piece(tz_fetches *fetches, const tz_filter_piece *piece);

#endif
