/* Running a formula over whole tensors, block by block. */
#include "backends/cpu/expression.h"

/* Axes are merged. The last two make the blocks, and the others are walked. */
struct tz_pass {
    const tz_formula *formula;
    int rank;
    int64_t dims[TZ_MAX_RANK];
    int64_t counts[TZ_MAX_RANK]; /* of blocks along each axis */
    int64_t block_rows, block_columns;
    int64_t (*strides)[TZ_MAX_RANK]; /* of each operand, then of the output; in bytes */
};

const tz_pass *tz_pass_plan(tz_arena *arena, const tz_formula *formula, const tz_call *call,
                            const tz_data *anchor) {
    const tz_data *out = call->out[0];
    const int count = formula->operand_count + 1;
    tz_pass *pass = TZ_NEW(arena, tz_pass, 1);
    pass->formula = formula;
    pass->strides = tz_arena_zeros(arena, (size_t)count, sizeof *pass->strides);
    for (int i = 0; i < count; i++) {
        const tz_data *t = i + 1 == count           ? out
                           : formula->inputs[i] < 0 ? anchor
                                                    : call->in[formula->inputs[i]];
        tz_broadcast_strides(t, out->rank, (int64_t)tazza_dtype_size(t->dtype), pass->strides[i]);
    }
    for (int axis = 0; axis < out->rank; axis++) pass->dims[axis] = out->dims[axis];
    pass->rank = tz_merge_axes(out->rank, pass->dims, count, pass->strides);
    if (pass->rank == 1) { /* one row */
        pass->dims[pass->rank++] = pass->dims[0];
        pass->dims[0] = 1;
        for (int i = 0; i < count; i++) pass->strides[i][1] = pass->strides[i][0];
    }
    const int last = pass->rank - 1;
    pass->block_columns = tz_min(pass->dims[last], TZ_BLOCK);
    pass->block_rows = TZ_BLOCK / pass->block_columns;
    for (int axis = 0; axis <= last; axis++)
        pass->counts[axis] = tz_ceil_div(pass->dims[axis], axis == last       ? pass->block_columns
                                                           : axis == last - 1 ? pass->block_rows
                                                                              : 1);
    return pass;
}

typedef struct pass_run {
    const tz_pass *pass;
    const tz_step *step;
    float *anchor;
} pass_run;

static void run_blocks(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const pass_run *run = argument;
    const tz_pass *pass = run->pass;
    const tz_formula *formula = pass->formula;
    const tz_call *call = &run->step->call;
    const int last = pass->rank - 1, count = formula->operand_count;
    tz_operand operands[TZ_MAX_OPERANDS + 1];
    char *bases[TZ_MAX_OPERANDS + 1];
    for (int i = 0; i <= count; i++) {
        const tz_data *t = i == count               ? call->out[0]
                           : formula->inputs[i] < 0 ? NULL
                                                    : call->in[formula->inputs[i]];
        bases[i] = t ? t->data : (char *)run->anchor;
        operands[i] = (tz_operand){t ? t->dtype : TAZZA_FLOAT32, NULL, pass->strides[i][last - 1],
                                   pass->strides[i][last]};
    }
    int64_t index[TZ_MAX_RANK] = {0};
    if (begin) tz_unravel(pass->rank, pass->counts, begin, index);
    for (int64_t block = begin; block < end;
         block++, tz_next_index(pass->rank, pass->counts, index)) {
        const int64_t row = index[last - 1] * pass->block_rows,
                      column = index[last] * pass->block_columns;
        for (int i = 0; i <= count; i++)
            operands[i].data = bases[i] + tz_offset(last - 1, index, pass->strides[i]) +
                               row * operands[i].row_step + column * operands[i].column_step;
        tz_kernels_of(run->step)->evaluate(&formula->expression, operands, &operands[count],
                                           tz_min(pass->block_rows, pass->dims[last - 1] - row),
                                           tz_min(pass->block_columns, pass->dims[last] - column));
    }
}

void tz_pass_run(const tz_pass *pass, const tz_step *step, float *anchor) {
    const int64_t cycles = (int64_t)pass->formula->expression.count * TZ_BLOCK / 8;
    tz_split(step->host, tz_dims_product(pass->counts, 0, pass->rank), cycles, run_blocks,
             &(pass_run){pass, step, anchor});
}

static void plan(tz_step *step, tz_arena *arena) {
    step->sizes = tz_pass_plan(arena, step->state, &step->call, NULL);
}

static tazza_status run(const tz_step *step) {
    tz_pass_run(step->sizes, step, NULL);
    return TAZZA_OK;
}

tz_workload tz_prepare_elementwise(tz_arena *arena, const tz_host *host, const tz_node *node) {
    (void)host;
    static const tz_kernel kernel = {"elementwise", plan, run};
    tz_formula formula = tz_formula_compile(arena, node, 0);
    return (tz_workload){.kernel = &kernel,
                         .state = tz_arena_copy(arena, &formula, 1, sizeof formula)};
}
