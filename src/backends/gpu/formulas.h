/* Elementwise operators, as expressions in a kernel. */
#ifndef TZ_BACKENDS_GPU_FORMULAS_H
#define TZ_BACKENDS_GPU_FORMULAS_H

#include "backends/gpu/writer.h"

/* The most inputs of an elementwise node, and the most with which it may join a group. */
enum { TZ_GPU_MAX_OPERANDS = 32, TZ_GPU_MAX_FUSED_OPERANDS = 3 };

static inline bool tz_gpu_is_variadic(const tz_gpu_node *node) {
    return tz_gpu_is(node, "Min") || tz_gpu_is(node, "Max");
}

/* Whether the operator has one for the node's types. */
bool tz_gpu_has_formula(const tz_gpu_node *node);
/* The node's result before it is rounded, from the names of its inputs' values; of a variadic
 * node, from the first two. */
const char *tz_gpu_formula(tz_gpu_writer *w, const tz_gpu_node *node, const char *const *inputs);

#endif
