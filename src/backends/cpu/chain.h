/* Chains: layers that follow each other and are run band by band, so that the large images between
 * them never leave the cache. The body of tz_cpu_chain has a node for each *stage*, which is a
 * fused convolution or a pool, and whose first input is the result of the one before. The chain's
 * inputs are the other inputs of the stages in turn. A second output is the mean of each channel of
 * each image of the first, with the rank of the attribute "means". */
#ifndef TZ_BACKENDS_CPU_CHAIN_H
#define TZ_BACKENDS_CPU_CHAIN_H

#include "backends/cpu/epilogue.h"

enum { TZ_MOST_STAGES = 5, TZ_MOST_STAGE_INPUTS = 8 };

/* The start of a stage's state. */
typedef struct tz_stage {
    /* NULL if it cannot be run in bands. It takes the step; lines are those of all images in turn.
     */
    tz_range_task *run_lines;
    const tz_epilogue_plan *(*epilogue_of)(const tz_step *step); /* NULL for a pool */
    int64_t together; /* above 1, a run of lines starts at a multiple of this in its image */
    /* Or NULL. Asks a planned stage to write bfloat16, for one that would round its image anyway.
     */
    bool (*round_results)(const tz_step *step);
    bool takes_bfloat16;
} tz_stage;

/* tz_prepare_conv, for a stage. */
tz_preparer tz_prepare_stage;

/* Where an image would start if the float at `offset` lay at `room`. Only a band is ever touched.
 */
static inline float *tz_slid(float *room, int64_t offset) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address may lie outside any object
    return (float *)((uintptr_t)room - (uintptr_t)offset * sizeof(float));
}

/* The node of a stage that has its window. */
static inline const tz_node *tz_window_of(const tz_node *stage) {
    return stage->op == &tz_op_fused ? tz_anchor(stage) : stage;
}

/* Fills in the facts of the stages' results, from those of the chain's inputs. */
tazza_status tz_infer_stages(const tz_infer *cx, const tz_fact **images);

#endif
