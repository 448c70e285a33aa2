/* Running a program over whole tensors, block by block. */
#include <stdlib.h>

#include "backends/cpu/expression.h"

enum {
    TURNED_ROWS = 16, /* of a block, when an operand is read across its rows */
    /* Elements of a block. */
    TINY_BLOCK = TZ_BLOCK / 8,
    LEAST_STREAMED = 8 * TZ_BLOCK,
    MOST_STREAMED = 256 * TZ_BLOCK,
    /* So that threads can share a pass, its blocks grow only when it has this many. */
    LEAST_BLOCKS = 64,
    /* Of all tensors, up to which they may be in some cache; and of a result, from which it is not
     * worth putting there. */
    CACHED_BYTES = 8 << 20,
    UNCACHED_BYTES = 16 << 20,
};

static void move_axis(tz_pass *pass, int count, int from, int to) {
    for (int i = -1; i < count; i++) {
        int64_t *line = i < 0 ? pass->dims : pass->strides[i], moved = line[from];
        for (int axis = from; axis != to; axis += from < to ? 1 : -1)
            line[axis] = line[axis + (from < to ? 1 : -1)];
        line[to] = moved;
    }
}

/* So that `lead` is walked in the order of its memory. Axes that it repeats along stay put. */
static void sort_axes(tz_pass *pass, int count, const int64_t *lead) {
    for (int axis = 1; axis < pass->rank; axis++) {
        int to = axis;
        for (int before = axis - 1;
             before >= 0 && (!lead[before] || llabs(lead[before]) < llabs(lead[axis])); before--)
            if (lead[before]) to = before;
        move_axis(pass, count, axis, to);
    }
}

/* The axis along which some operand is contiguous, if it is not so along the last; else -1. */
static int turned_axis(const tz_pass *pass, int count) {
    for (int i = 0, last = pass->rank - 1; i < count; i++)
        for (int axis = 0; llabs(pass->strides[i][last]) >= TZ_ALIGNMENT && axis < last; axis++)
            if (pass->strides[i][axis] && llabs(pass->strides[i][axis]) <= 8) return axis;
    return -1;
}

/* The axis to take a block's rows from, if the last two would make it tiny; else -1. */
static int longer_axis(const tz_pass *pass) {
    const int last = pass->rank - 1;
    if (pass->dims[last - 1] * pass->dims[last] >= TINY_BLOCK) return -1;
    for (int axis = last - 2; axis >= 0; axis--)
        if (pass->dims[axis] >= 4 * pass->dims[last - 1]) return axis;
    return -1;
}

static void choose_blocks(tz_pass *pass, int count, bool reduces) {
    if (pass->rank == 1) {
        pass->dims[pass->rank++] = 1;
        for (int i = 0; i < count; i++) pass->strides[i][1] = 0;
        move_axis(pass, count, 1, 0);
    }
    const int last = pass->rank - 1, turned = turned_axis(pass, count);
    const int across = turned >= 0 ? turned : longer_axis(pass);
    if (across >= 0) move_axis(pass, count, across, last - 1);
    const int64_t elements = tz_dims_product(pass->dims, 0, pass->rank);
    const int64_t rows = pass->dims[last - 1], columns = pass->dims[last];
    pass->streams =
        turned < 0 && rows * columns >= LEAST_STREAMED / 2 && elements >= 2 * LEAST_STREAMED;
    const int64_t share = tz_round_up(elements / LEAST_BLOCKS, LEAST_STREAMED);
    const int64_t most = !pass->streams ? TZ_BLOCK
                         : reduces      ? TZ_REDUCED_BLOCK
                                        : tz_min(share, MOST_STREAMED);
    const int64_t least_rows = turned < 0 ? 1 : tz_min(TURNED_ROWS, tz_max(rows, 1));
    pass->block[1] = tz_max(tz_min(columns, most / least_rows), 1);
    pass->block[0] = tz_max(tz_min(rows, most / pass->block[1]), 1);
    if (pass->block[0] < pass->dims[last - 1] && pass->block[0] > 32)
        pass->block[0] &= -32; /* whole chunks */
    for (int axis = 0; axis <= last; axis++)
        pass->counts[axis] =
            tz_ceil_div(pass->dims[axis], axis < last - 1 ? 1 : pass->block[axis - last + 1]);
}

tz_pass tz_pass_plan(tz_arena *arena, const tz_compiled *program, const tz_call *call,
                     const tz_data *anchor, const tz_data *result, const tz_data *shape) {
    const int count = program->operand_count + 1;
    tz_pass pass = {.program = program, .rank = shape->rank, .fault = TZ_NEW(arena, tz_fault, 1)};
    pass.fault->err = call->err;
    pass.strides = tz_arena_zeros(arena, (size_t)count, sizeof *pass.strides);
    int lead = 0;
    size_t bytes = 0;
    for (int64_t i = 0, largest = 0; i < count; i++) {
        const tz_data *t = i + 1 == count           ? result
                           : program->inputs[i] < 0 ? anchor
                                                    : call->in[program->inputs[i]];
        if (!t) continue; /* a program without an anchor reads none */
        tz_byte_strides(t, shape->rank, pass.strides[i]);
        bytes += tz_bytes(t);
        if (t->count >= largest) largest = t->count, lead = (int)i;
    }
    for (int axis = 0; axis < shape->rank; axis++) pass.dims[axis] = shape->dims[axis];
    sort_axes(&pass, count, pass.strides[lead]);
    pass.rank = tz_merge_axes(pass.rank, pass.dims, count, pass.strides);
    pass.reach = tz_bytes(result) >= UNCACHED_BYTES ? TZ_PAST_CACHE
                 : bytes > CACHED_BYTES             ? TZ_IN_MEMORY
                                                    : TZ_IN_CACHE;
    choose_blocks(&pass, count, result != shape);
    return pass;
}

void tz_cursor_open(tz_cursor *cursor, const tz_pass *pass, const tz_call *call, float *anchor) {
    const tz_compiled *program = pass->program;
    for (int i = 0, last = pass->rank - 1; i <= program->operand_count; i++) {
        const tz_data *t = i == program->operand_count ? call->out[0]
                           : program->inputs[i] < 0    ? NULL
                                                       : call->in[program->inputs[i]];
        const tazza_dtype dtype = t ? t->dtype : TAZZA_FLOAT32;
        cursor->bases[i] = t ? t->data : (char *)anchor;
        cursor->operands[i] = (tz_operand){dtype, (int)tazza_dtype_size(dtype), NULL,
                                           pass->strides[i][last - 1], pass->strides[i][last]};
    }
}

void tz_cursor_move(tz_cursor *cursor, const tz_pass *pass, const int64_t *index) {
    const int outer = pass->rank - 2;
    const int64_t row = index[outer] * pass->block[0], column = index[outer + 1] * pass->block[1];
    cursor->rows = tz_min(pass->block[0], pass->dims[outer] - row);
    cursor->columns = tz_min(pass->block[1], pass->dims[outer + 1] - column);
    for (int i = 0; i <= pass->program->operand_count; i++) {
        tz_operand *o = &cursor->operands[i];
        o->data = cursor->bases[i] + tz_offset(outer, index, pass->strides[i]) + row * o->row_step +
                  column * o->column_step;
    }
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
    tz_cursor cursor;
    tz_cursor_open(&cursor, pass, &run->step->call, run->anchor);
    const int count = pass->program->operand_count;
    tz_reach reach = pass->reach;
    for (int i = 0; reach == TZ_PAST_CACHE && i < count; i++) /* reading it brings it in anyway */
        if (cursor.bases[i] == cursor.bases[count]) reach = TZ_IN_MEMORY;
    int64_t index[TZ_MAX_RANK] = {0};
    if (begin) tz_unravel(pass->rank, pass->counts, begin, index);
    for (int64_t block = begin; block < end;
         block++, tz_next_index(pass->rank, pass->counts, index)) {
        tz_cursor_move(&cursor, pass, index);
        tz_cursor_evaluate(&cursor, pass, run->step, &cursor.operands[count], reach);
    }
}

tazza_status tz_pass_run(const tz_pass *pass, const tz_step *step, float *anchor) {
    tz_split(step->host, tz_dims_product(pass->counts, 0, pass->rank), tz_pass_cycles(pass),
             run_blocks, &(pass_run){pass, step, anchor});
    return tz_fault_take(pass->fault);
}

static void plan(tz_step *step, tz_arena *arena) {
    tz_pass pass =
        tz_pass_plan(arena, step->state, &step->call, NULL, step->call.out[0], step->call.out[0]);
    if (!pass.streams && tz_dims_product(pass.counts, 0, pass.rank) == 1) {
        tz_cursor cursor;
        tz_cursor_open(&cursor, &pass, &step->call, NULL);
        pass.only_block = tz_arena_copy(
            arena, cursor.operands, (size_t)pass.program->operand_count + 1, sizeof(tz_operand));
    }
    step->sizes = tz_arena_copy(arena, &pass, 1, sizeof pass);
}

static tazza_status run(const tz_step *step) {
    const tz_pass *pass = step->sizes;
    tz_operand *operands = pass->only_block;
    if (!operands) return tz_pass_run(pass, step, NULL);
    const tz_compiled *program = pass->program;
    for (int i = 0; i < program->operand_count; i++)
        operands[i].data = step->call.in[program->inputs[i]]->data;
    operands[program->operand_count].data = step->call.out[0]->data;
    tz_kernels_of(step)->evaluate(&program->expression, operands, &operands[program->operand_count],
                                  pass->block[0], pass->block[1], pass->fault);
    return tz_fault_take(pass->fault);
}

tz_workload tz_prepare_elementwise(tz_arena *arena, const tz_host *host, const tz_node *node) {
    (void)host;
    static const tz_kernel kernel = {"elementwise", plan, run};
    const tz_compiled program = tz_compile(arena, node, 0, tz_last_member(node)->outputs[0]);
    return (tz_workload){.kernel = &kernel,
                         .state = tz_arena_copy(arena, &program, 1, sizeof program),
                         .strided_inputs = TZ_ALL_INPUTS,
                         .strided_output = true};
}
