/* What follows the anchor of a fused node. The anchor's result is seen as rows of its last axis.
 * Additions and a clamp at the head of the program are done in registers, and the rest on each tile
 * while it is in cache. If the operands do not line up with rows, it all runs afterwards. */
#ifndef TZ_BACKENDS_CPU_EPILOGUE_H
#define TZ_BACKENDS_CPU_EPILOGUE_H

#include "backends/cpu/expression.h"

typedef struct tz_epilogue {
    tz_finish head; /* without its pointers */
    bool gates;     /* by its extra operand, next: see tz_gate_block */
    int addend_inputs[TZ_MAX_ADDENDS];
    tz_compiled tail, whole; /* after the head, and with it */
} tz_epilogue;

typedef struct tz_epilogue_plan {
    const tz_epilogue *epilogue;
    int64_t pitch; /* floats from one of the anchor's rows to the next */
    tz_fault *fault;
    tz_finish head;
    const tz_compiled *on_tiles;      /* or NULL */
    tz_operand *operands;             /* of that, without their pointers */
    const tz_instruction *activation; /* or NULL: all that it does, to the anchor's result */
    int64_t flat_columns; /* the length of whole rows, if they follow each other in all of those */
    const tz_pass *afterwards; /* or NULL */
    int64_t scratch;           /* where the anchor's result goes; negative for the output itself */
} tz_epilogue_plan;

tz_epilogue tz_epilogue_prepare(tz_arena *arena, const tz_node *fused);
/* `columns` is the length of the anchor's rows, which is its last axis unless that was dropped. */
tz_epilogue_plan tz_epilogue_make_plan(tz_arena *arena, const tz_epilogue *epilogue, tz_step *step,
                                       const tz_data *anchor, int64_t columns);

/* For tz_step's `spent_inputs`, if the anchor writes each result once, just after its head. */
uint32_t tz_epilogue_spent_inputs(const tz_epilogue_plan *plan);

/* Where the anchor writes. */
float *tz_epilogue_target(const tz_epilogue_plan *plan, const tz_step *step);
/* To be called on each finished block, and once when all are done. */
void tz_epilogue_block(const tz_epilogue_plan *plan, const tz_step *step, int64_t row,
                       int64_t column, int64_t rows, int64_t columns);
tazza_status tz_epilogue_end(const tz_epilogue_plan *plan, const tz_step *step);

/* Gives a head that ends before the body's node `next` its extra operand, if that is of use, and
 * returns where the tail starts then. */
size_t tz_extend_head(const tz_node *fused, size_t next, tz_epilogue *epilogue);
/* The gradient of a clamp: zeroes the results unless the extra operand lies between the head's
 * bounds, either of which may be NaN for none. */
void tz_gate_block(const tz_epilogue_plan *plan, const tz_step *step, int64_t row, int64_t column,
                   int64_t rows, int64_t columns);

/* The head, for a block that starts here. */
static inline void tz_epilogue_head(const tz_epilogue_plan *plan, const tz_step *step, int64_t row,
                                    int64_t column, tz_finish *head) {
    *head = plan->head;
    for (int i = 0; i < tz_operand_count(head); i++)
        head->addends[i] = (const float *)step->call.in[plan->epilogue->addend_inputs[i]]->data +
                           row * head->addend_steps[i] + column;
}

#endif
