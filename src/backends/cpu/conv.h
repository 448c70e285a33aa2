/* What the algorithms for convolution share. Images have their channels last. */
#ifndef TZ_BACKENDS_CPU_CONV_H
#define TZ_BACKENDS_CPU_CONV_H

#include "backends/cpu/gemm.h"

typedef struct tz_conv {
    tz_epilogue epilogue;
    int64_t groups;
    const float *weights; /* in the algorithm's layout; NULL unless they are constant */
} tz_conv;

/* The window of a planned step, and the plan of its epilogue. */
tz_window tz_conv_plan(tz_step *step, tz_arena *arena, tz_epilogue_plan *epilogue);

/* Each of these takes the node if its algorithm suits it, and fills conv->weights. */
const tz_kernel *tz_choose_depthwise(tz_arena *arena, const tz_host *host, const tz_node *node,
                                     tz_conv *conv);

#endif
