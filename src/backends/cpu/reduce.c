/* A program that ends in a reduction. Each tile of the result gathers its blocks in 64-bit totals.
 * How the work is cut depends on the shape alone, so the thread count never changes a result. */
#include <math.h>
#include <stdalign.h>
#include <string.h>

#include "backends/cpu/expression.h"

enum {
    MOST_PARTS = 64, /* with fewer tiles than this, each is cut into parts too */
    MOST_PARTIAL_TOTALS = 1 << 16,
    LEAST_PART = 32 * TZ_BLOCK, /* elements */
    LEAST_VECTORISED = 16,      /* totals that are written at once */
};

typedef union total {
    double real;
    int64_t integer;
} total;

typedef struct reducer {
    tz_compiled program;
    tz_reduction reduction;
    int64_t neutral;
    bool mean;
    int rank;
    uint32_t axes;
} reducer;

typedef struct reduction_plan {
    tz_pass pass;
    int64_t kept[TZ_MAX_RANK],
        folded[TZ_MAX_RANK];      /* counts of blocks; 1 along the other kind of axis */
    bool folds[2];                /* a block's rows, and its columns */
    int64_t tiles, blocks, parts; /* the last two for each tile */
    int64_t pitch;                /* totals from one part to the next */
    double divisor;
} reduction_plan;

uint32_t tz_reduced_axes(const tz_node *node, const tz_value *axes, int rank) {
    if (rank < 1 || (axes && !axes->constant)) return 0;
    if (!axes || !axes->constant->count)
        return tz_attr_int(node, "noop_with_empty_axes") ? 0 : (1U << rank) - 1;
    uint32_t bits = 0;
    for (int64_t i = 0; i < axes->constant->count; i++) {
        const int64_t axis = tz_get_i64(axes->constant, i);
        if (axis < -rank || axis >= rank) return 0; /* inference does not read a long list */
        bits |= 1U << (axis + rank) % rank;
    }
    return bits;
}

static void plan(tz_step *step, tz_arena *arena) {
    const reducer *r = step->state;
    const tz_data *out = step->call.out[0];
    int64_t out_strides[TZ_MAX_RANK], strides[TZ_MAX_RANK] = {0};
    tz_byte_strides(out, out->rank, out_strides);
    tz_data shape = {.rank = r->rank},
            result = {
                .dtype = out->dtype, .rank = r->rank, .count = out->count, .strides = strides};
    reduction_plan *p = TZ_NEW(arena, reduction_plan, 1);
    p->divisor = 1;
    for (int axis = 0, kept = 0; axis < r->rank; axis++) {
        const bool folds = r->axes >> axis & 1;
        shape.dims[axis] = 1;
        for (int i = 0; i < r->program.operand_count; i++) {
            const tz_data *t = step->call.in[r->program.inputs[i]];
            const int own = axis - r->rank + t->rank;
            if (own >= 0 && t->dims[own] != 1) shape.dims[axis] = t->dims[own];
        }
        result.dims[axis] = folds ? 1 : shape.dims[axis];
        if (!folds || out->rank == r->rank) strides[axis] = out_strides[kept++];
        if (folds && r->mean) p->divisor *= (double)shape.dims[axis];
    }
    p->pass = tz_pass_plan(arena, &r->program, &step->call, NULL, &result, &shape);
    const tz_pass *pass = &p->pass;
    for (int axis = 0; axis < pass->rank; axis++) {
        const bool folds = !pass->strides[r->program.operand_count][axis];
        p->kept[axis] = folds ? 1 : pass->counts[axis];
        p->folded[axis] = folds ? pass->counts[axis] : 1;
        if (axis >= pass->rank - 2) p->folds[axis - pass->rank + 2] = folds;
    }
    p->tiles = tz_dims_product(p->kept, 0, pass->rank);
    p->blocks = tz_dims_product(p->folded, 0, pass->rank);
    p->pitch = tz_round_up((p->folds[0] ? 1 : pass->block[0]) * (p->folds[1] ? 1 : pass->block[1]),
                           TZ_ALIGNMENT / sizeof(total));
    const int64_t most = tz_min(MOST_PARTS, MOST_PARTIAL_TOTALS / p->pitch) / p->tiles;
    p->parts = tz_max(tz_min(most, p->blocks * pass->block[0] * pass->block[1] / LEAST_PART), 1);
    if (p->parts > 1) step->scratch_size = (size_t)(p->tiles * p->parts * p->pitch) * sizeof(total);
    step->sizes = p;
}

/* Moves to a tile's first block, and returns the size of its part of the result. */
static int64_t enter_tile(const reduction_plan *p, tz_cursor *cursor, int64_t tile,
                          int64_t *index) {
    tz_unravel(p->pass.rank, p->kept, tile, index);
    tz_cursor_move(cursor, &p->pass, index);
    if (p->folds[0]) cursor->rows = 1;
    if (p->folds[1]) cursor->columns = 1;
    return cursor->rows * cursor->columns;
}

/* As the bits of a total. */
static int64_t neutral_of(tz_reduction reduction, tazza_dtype dtype) {
    const double neutral = reduction == TZ_REDUCE_MAX   ? -INFINITY
                           : reduction == TZ_REDUCE_MIN ? INFINITY
                                                        : reduction == TZ_REDUCE_PRODUCT;
    int64_t bits = 0;
    if (tz_is_float(dtype))
        tz_store_f64(TAZZA_FLOAT64, &bits, 0, neutral);
    else
        tz_store_f64(TAZZA_INT64, &bits, 0,
                     fmin(fmax(neutral, tz_dtype_lowest(dtype)), tz_dtype_highest(dtype)));
    return bits;
}

static void clear(int64_t neutral, int64_t count, total *t) {
    if (!neutral) memset(t, 0, (size_t)count * sizeof neutral);
    for (int64_t i = 0; neutral && i < count; i++) t[i].integer = neutral;
}

static void gather(const tz_step *step, tz_cursor *cursor, const int64_t *tile, int64_t begin,
                   int64_t end, total *t) {
    const reducer *r = step->state;
    const reduction_plan *p = step->sizes;
    const tz_pass *pass = &p->pass;
    const tz_operand *first = &cursor->operands[0],
                     *result = &cursor->operands[r->program.operand_count];
    alignas(TZ_ALIGNMENT) char room[TZ_REDUCED_BLOCK * sizeof(double)];
    int64_t step_index[TZ_MAX_RANK] = {0}, index[TZ_MAX_RANK] = {0};
    if (begin) tz_unravel(pass->rank, p->folded, begin, step_index);
    for (int64_t n = begin; n < end; n++, tz_next_index(pass->rank, p->folded, step_index)) {
        for (int axis = 0; axis < pass->rank; axis++) index[axis] = tile[axis] + step_index[axis];
        tz_cursor_move(cursor, pass, index);
        const int64_t rows = cursor->rows, columns = cursor->columns;
        tz_operand block = {result->dtype, result->size, room, columns * result->size,
                            result->size};
        if (r->program.expression.count == 1 && first->column_step == first->size &&
            (rows == 1 || first->row_step == block.row_step))
            block.data = first->data;
        else
            tz_cursor_evaluate(cursor, pass, step, &block, tz_min(pass->reach, TZ_IN_MEMORY));
        if (block.dtype == TAZZA_FLOAT32)
            tz_kernels_of(step)->reduce(r->reduction, rows, columns, (const float *)block.data,
                                        p->folds[0], p->folds[1], &t->real);
        else
            tz_kernels_of(step)->fold(r->reduction, rows, columns, &block, p->folds[0], p->folds[1],
                                      t);
    }
}

/* float32(totals / divisor), and the same without the division. */
static const tz_expression *narrowing(bool divides) {
#define NONE TZ_NO_REGISTER
    static const tz_instruction
        of_sum[] =
            {
                {.opcode = TZ_LOAD},
                {TZ_CAST, 1, {0, NONE, NONE, NONE}, TAZZA_FLOAT64, .type = TAZZA_FLOAT32},
            },
        of_mean[] = {
            {.opcode = TZ_LOAD},
            {TZ_LOAD, 1, .from = {1}},
            {TZ_DIV, 2, {0, 1, NONE, NONE}, TAZZA_FLOAT64, .type = TAZZA_FLOAT64},
            {TZ_CAST, 0, {2, NONE, NONE, NONE}, TAZZA_FLOAT64, .type = TAZZA_FLOAT32},
        };
    static const tz_expression programs[] = {{TZ_COUNT(of_sum), of_sum},
                                             {TZ_COUNT(of_mean), of_mean}};
    return &programs[divides];
}

static void write_tile(const tz_step *step, tz_cursor *cursor, int64_t tile, const total *t) {
    const reduction_plan *p = step->sizes;
    int64_t index[TZ_MAX_RANK];
    enter_tile(p, cursor, tile, index);
    tz_operand out = cursor->operands[p->pass.program->operand_count];
    int64_t rows = cursor->rows, columns = cursor->columns;
    if (columns == 1) columns = rows, rows = 1, out.column_step = out.row_step;
    if (out.dtype == TAZZA_FLOAT32 && rows * columns >= LEAST_VECTORISED) {
        const tz_operand operands[] = {{TAZZA_FLOAT64, sizeof(double), (char *)t,
                                        columns * (int64_t)sizeof(double), sizeof(double)},
                                       {TAZZA_FLOAT64, sizeof(double), (char *)&p->divisor, 0, 0}};
        tz_kernels_of(step)->stream(narrowing(p->divisor != 1), operands, &out, rows, columns,
                                    TZ_IN_CACHE, NULL);
        return;
    }
    for (int64_t row = 0, at = 0; row < rows; row++) {
        char *to = out.data + row * out.row_step;
        if (tz_is_float(out.dtype)) {
            for (int64_t i = 0; i < columns; i++)
                tz_store_f64(out.dtype, to + i * out.column_step, 0, t[at++].real / p->divisor);
        } else {
            for (int64_t i = 0; i < columns; i++)
                tz_store_i64(out.dtype, to + i * out.column_step, 0, t[at++].integer);
        }
    }
}

static void run_parts(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const tz_step *step = argument;
    const reducer *r = step->state;
    const reduction_plan *p = step->sizes;
    tz_cursor cursor;
    tz_cursor_open(&cursor, &p->pass, &step->call, NULL);
    alignas(TZ_ALIGNMENT) total own[TZ_REDUCED_BLOCK];
    for (int64_t item = begin; item < end; item++) {
        const int64_t tile = item / p->parts, part = item % p->parts;
        total *t = p->parts > 1 ? (total *)step->scratch + item * p->pitch : own;
        int64_t index[TZ_MAX_RANK];
        clear(r->neutral, enter_tile(p, &cursor, tile, index), t);
        gather(step, &cursor, index, p->blocks * part / p->parts, p->blocks * (part + 1) / p->parts,
               t);
        if (p->parts == 1) write_tile(step, &cursor, tile, t);
    }
}

static void join_parts(const tz_step *step) {
    const reducer *r = step->state;
    const reduction_plan *p = step->sizes;
    const tazza_dtype wide = tz_is_float(step->call.out[0]->dtype) ? TAZZA_FLOAT64 : TAZZA_INT64;
    tz_cursor cursor;
    tz_cursor_open(&cursor, &p->pass, &step->call, NULL);
    for (int64_t tile = 0; tile < p->tiles; tile++) {
        total *t = (total *)step->scratch + tile * p->parts * p->pitch;
        int64_t index[TZ_MAX_RANK];
        const int64_t count = enter_tile(p, &cursor, tile, index);
        for (int64_t part = 1; part < p->parts; part++)
            tz_kernels_of(step)->fold(
                r->reduction, 1, count,
                &(tz_operand){wide, sizeof(int64_t), .data = (char *)(t + part * p->pitch)}, true,
                false, t);
        write_tile(step, &cursor, tile, t);
    }
}

static tazza_status run(const tz_step *step) {
    const reduction_plan *p = step->sizes;
    tz_split(step->host, p->tiles * p->parts, tz_pass_cycles(&p->pass) * (p->blocks / p->parts + 1),
             run_parts, step);
    if (p->parts > 1) join_parts(step);
    return tz_fault_take(p->pass.fault);
}

tz_workload tz_prepare_reduce(tz_arena *arena, const tz_host *host, const tz_node *node) {
    (void)host;
    static const tz_kernel kernel = {"reduce", plan, run};
    const tz_node *last = tz_last_member(node);
    const tz_value *x = last->inputs[0], *axes = tz_input(last, 1);
    const tz_op *op = last->op;
    reducer *r = TZ_NEW(arena, reducer, 1);
    r->program = tz_compile(arena, node, 0, x);
    r->reduction = op == &tz_op_reduce_max    ? TZ_REDUCE_MAX
                   : op == &tz_op_reduce_min  ? TZ_REDUCE_MIN
                   : op == &tz_op_reduce_prod ? TZ_REDUCE_PRODUCT
                                              : TZ_REDUCE_SUM;
    r->neutral = neutral_of(r->reduction, x->fact->dtype);
    r->mean = op == &tz_op_reduce_mean;
    r->rank = x->fact->rank;
    r->axes =
        tz_reduced_axes(last, axes ? node->inputs[tz_fused_input(node, axes)] : NULL, r->rank);
    return (tz_workload){
        .kernel = &kernel, .state = r, .strided_inputs = TZ_ALL_INPUTS, .strided_output = true};
}
