/* The planners of the operators that are not elementwise. A failure is left in the planner. */
#ifndef TZ_BACKENDS_GPU_OPERATORS_H
#define TZ_BACKENDS_GPU_OPERATORS_H

#include "backends/gpu/plan.h"

typedef void tz_gpu_plan_node(tz_gpu_planner *p, const tz_gpu_node *node);

tz_gpu_plan_node tz_gpu_plan_matmul, tz_gpu_plan_conv, tz_gpu_plan_pool, tz_gpu_plan_attention;
tz_gpu_plan_node tz_gpu_plan_reduction, tz_gpu_plan_peak, tz_gpu_plan_normalization;
tz_gpu_plan_node tz_gpu_plan_places, tz_gpu_plan_tile, tz_gpu_plan_fill, tz_gpu_plan_gather;
tz_gpu_plan_node tz_gpu_plan_resample;

/* What is done with an operator. */
typedef struct tz_gpu_operator {
    const char *op;
    tz_gpu_plan_node *plan; /* NULL for an elementwise one */
    tazza_fusion fusion;
    enum { TZ_GPU_FLOATS, TZ_GPU_NUMBERS, TZ_GPU_BITS } takes;
    uint32_t sizes; /* the inputs that only a plan reads */
    /* May be NULL. Why it cannot run this node, or NULL. */
    const char *(*refusal)(const tz_gpu_node *node);
} tz_gpu_operator;

/* NULL if the node's operator has no kernel. */
const tz_gpu_operator *tz_gpu_operator_of(const tz_gpu_node *node);

/* The nodes that a step runs: the members of a group, or itself. */
static inline size_t tz_gpu_part_count(const tz_gpu_node *step) {
    return step->member_count ? step->member_count : 1;
}
static inline const tz_gpu_node *tz_gpu_part(const tz_gpu_node *step, size_t index) {
    return step->member_count ? step->members[index] : step;
}

#endif
