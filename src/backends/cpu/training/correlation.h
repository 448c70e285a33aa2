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

#endif
