/* Fused nodes as elementwise programs, and running those over whole tensors. */
#ifndef TZ_BACKENDS_CPU_EXPRESSION_H
#define TZ_BACKENDS_CPU_EXPRESSION_H

#include "backends/cpu/workloads.h"

enum {
    TZ_MAX_FUSED = TZ_REGISTERS - 4, /* nodes; each also needs registers for what it loads */
    TZ_MAX_OPERANDS = 3 * TZ_MAX_FUSED + 1,
};

/* Operand i is input inputs[i] of the fused node or, where that is negative, the anchor's result.
 */
typedef struct tz_formula {
    tz_expression expression;
    int operand_count;
    int inputs[TZ_MAX_OPERANDS];
} tz_formula;

/* TZ_FUSE_NEVER unless the interpreter can run the node. */
tz_fusion_role tz_elementwise_role(const tz_node *node);
/* Which input of a fused node a value of its body is; -1 if none. */
int tz_fused_input(const tz_node *fused, const tz_value *inner);
/* Whether a node of a fused node's body is a Relu or a Clip with constant bounds. */
bool tz_clamp_bounds(const tz_node *fused, const tz_node *node, float *low, float *high);
/* Compiles the body from node `first` on. Of earlier nodes it may read the last: the anchor. */
tz_formula tz_formula_compile(tz_arena *arena, const tz_node *fused, size_t first);

/* A formula over tensors of known shapes, broadcast to the output's. */
typedef struct tz_pass tz_pass;

/* `anchor` is the shape of the anchor's result, or NULL. */
const tz_pass *tz_pass_plan(tz_arena *arena, const tz_formula *formula, const tz_call *call,
                            const tz_data *anchor);
void tz_pass_run(const tz_pass *pass, const tz_step *step, float *anchor);

#endif
