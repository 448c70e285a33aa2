/* Fused nodes as elementwise programs, and walking whole tensors block by block to run them. */
#ifndef TZ_BACKENDS_CPU_EXPRESSION_H
#define TZ_BACKENDS_CPU_EXPRESSION_H

#include "backends/cpu/workloads.h"

enum {
    TZ_MAX_FUSED =
        TZ_REGISTERS - TZ_MAX_SOURCES - 1, /* nodes; each also needs registers for what it loads */
    TZ_MAX_LOADS = TZ_MAX_SOURCES * TZ_MAX_FUSED + 1,
};

/* Operand i is input inputs[i] of the fused node or, where that is negative, the anchor's result.
 */
typedef struct tz_compiled {
    tz_expression expression;
    int operand_count;
    int inputs[TZ_MAX_LOADS];
} tz_compiled;

/* Whether the interpreter can run a node, with vector code or else with its reference kernel. */
bool tz_is_interpreted(const tz_node *node);
/* Which input of a fused node a value of its body is; -1 if none. */
int tz_fused_input(const tz_node *fused, const tz_value *inner);
/* Whether a node of a fused node's body is a float32 Relu, or Clip with constant bounds. */
bool tz_clamp_bounds(const tz_node *fused, const tz_node *node, float *low, float *high);
/* Compiles the body's nodes from `first` up to the one that gives `result`. Of earlier nodes they
 * may read only the last, which counts as the anchor. */
tz_compiled tz_compile(tz_arena *arena, const tz_node *fused, size_t first, const tz_value *result);

/* A program's operands and its result, over one shape. Axes are sorted by stride and merged. The
 * last two make the blocks, and the others are walked. */
typedef struct tz_pass {
    const tz_compiled *program;
    int rank;
    int64_t dims[TZ_MAX_RANK];
    int64_t counts[TZ_MAX_RANK]; /* of blocks along each axis */
    int64_t block[2];
    bool streams; /* its blocks are larger than TZ_BLOCK */
    tz_reach reach;
    tz_operand *only_block; /* if there is just one, and no anchor: a run sets their data */
    tz_fault *fault;
    int64_t (*strides)[TZ_MAX_RANK]; /* of each operand, then of the result; in bytes */
} tz_pass;

/* Operands and the result broadcast to `shape`. `anchor` may be NULL. */
tz_pass tz_pass_plan(tz_arena *arena, const tz_compiled *program, const tz_call *call,
                     const tz_data *anchor, const tz_data *result, const tz_data *shape);
/* About what one block costs. */
static inline int64_t tz_pass_cycles(const tz_pass *pass) {
    return (pass->program->expression.count + 1) * pass->block[0] * pass->block[1] / 8 + 50;
}

/* One thread's place in a pass. */
typedef struct tz_cursor {
    char *bases[TZ_MAX_LOADS + 1];
    tz_operand operands[TZ_MAX_LOADS + 1]; /* then the result */
    int64_t rows, columns;
} tz_cursor;

void tz_cursor_open(tz_cursor *cursor, const tz_pass *pass, const tz_call *call, float *anchor);
/* `index` counts blocks. */
void tz_cursor_move(tz_cursor *cursor, const tz_pass *pass, const int64_t *index);

/* Runs the program on the cursor's block. */
static inline void tz_cursor_evaluate(const tz_cursor *cursor, const tz_pass *pass,
                                      const tz_step *step, const tz_operand *result,
                                      tz_reach reach) {
    const tz_expression *expression = &pass->program->expression;
    if (pass->streams)
        tz_kernels_of(step)->stream(expression, cursor->operands, result, cursor->rows,
                                    cursor->columns, reach, pass->fault);
    else
        tz_kernels_of(step)->evaluate(expression, cursor->operands, result, cursor->rows,
                                      cursor->columns, pass->fault);
}

tazza_status tz_pass_run(const tz_pass *pass, const tz_step *step, float *anchor);

/* What a pass's tasks met, once they are done; that clears it for the next run. */
static inline tazza_status tz_fault_take(tz_fault *fault) {
    return fault->status ? atomic_exchange(&fault->status, TAZZA_OK) : TAZZA_OK;
}

#endif
