/* What the algorithms for convolution share. Images have their channels last. */
#ifndef TZ_BACKENDS_CPU_CONV_H
#define TZ_BACKENDS_CPU_CONV_H

#include "backends/cpu/chain.h"
#include "backends/cpu/gemm.h"

typedef struct tz_conv {
    tz_stage stage;
    const tz_kernel *kernel;
    tz_epilogue epilogue;
    int64_t groups;
    bool by_dots, is_column;
    bool keeps_filters; /* as they are, for Winograd's kernel to transform */
    bool in_chain;
    tz_pairing pairing;
    const tz_crossing *crossing;
    const float *weights; /* in the algorithm's layout; NULL unless they are constant */
    /* For an algorithm that is quicker only on large images: whether it is on this result, whose
     * open sizes it takes to be large. */
    bool (*pays)(const struct tz_conv *conv, const tz_node *anchor, const tz_fact *result,
                 const tz_data *filters);
} tz_conv;

/* The window of a planned step, and the plan of its epilogue. */
tz_window tz_conv_plan(tz_step *step, tz_arena *arena, tz_epilogue_plan *epilogue);

/* Of a list of strides or dilations, which may be absent. */
bool tz_is_all_ones(const tz_node *conv, const char *name);
/* Of a 1x1 convolution, to which `auto_pad` adds none. */
bool tz_has_no_padding(const tz_node *conv);

/* Fills conv->weights and returns the kernel, or returns NULL if the algorithm does not suit. */
typedef const tz_kernel *tz_chooser(tz_arena *arena, const tz_host *host, const tz_node *node,
                                    tz_conv *conv);
tz_chooser tz_choose_depthwise, tz_choose_winograd, tz_choose_winograd_rows;
tz_chooser tz_choose_direct; /* which always suits */

#endif
