/* Matrix products. */
#include "backends/cpu/gemm.h"

/* Smaller weights are packed even when mapping was asked for. */
enum { MAPPED_BYTES = 256 << 10 };

typedef struct matmul {
    tz_epilogue epilogue;
    bool transposed;
    const float *packed; /* or NULL */
} matmul;

/* The last two axes of B; a vector is one column. */
static tz_matrix matrix_of(const tz_data *b, bool transposed) {
    if (b->rank == 1) return (tz_matrix){b->data, b->dims[0], 1, 1, 1};
    const int64_t outer = b->dims[b->rank - 2], inner = b->dims[b->rank - 1];
    return transposed ? (tz_matrix){b->data, inner, outer, 1, inner}
                      : (tz_matrix){b->data, outer, inner, inner, 1};
}

/* The axes before the last two, with `unit` floats for each matrix. */
static void batch_strides(const tz_data *t, int rank, int64_t unit, int64_t *strides) {
    tz_data batch = *t;
    batch.rank = (int)tz_max(t->rank - 2, 0);
    tz_broadcast_strides(&batch, rank, unit, strides);
}

static void plan(tz_step *step, tz_arena *arena) {
    static const int64_t one_tap[] = {0};
    const matmul *m = step->state;
    const tz_data *a = step->call.in[0], *b = step->call.in[1];
    const tz_matrix matrix = matrix_of(b, m->transposed);
    tz_gemm *g = TZ_NEW(arena, tz_gemm, 1);
    *g = (tz_gemm){.rows = a->rank > 1 ? a->dims[a->rank - 2] : 1,
                   .columns = matrix.columns,
                   .tap_count = 1,
                   .depth = matrix.rows,
                   .taps = one_tap,
                   .packed = m->packed != NULL,
                   .b_row_step = matrix.row_step,
                   .b_column_step = matrix.column_step};
    int64_t dims[TZ_MAX_RANK];
    int rank = (int)tz_max(tz_max(a->rank, b->rank) - 2, 0);
    for (int axis = 0; axis < rank; axis++) {
        const int of_a = axis - rank + a->rank - 2, of_b = axis - rank + b->rank - 2;
        g->batch[axis] = dims[axis] = of_a >= 0 && a->dims[of_a] != 1 ? a->dims[of_a]
                                      : of_b >= 0                     ? b->dims[of_b]
                                                                      : 1;
    }
    batch_strides(a, rank, g->rows * g->depth, g->batch_strides[0]);
    batch_strides(b, rank,
                  g->depth *
                      (g->packed ? tz_packed_width(tz_kernels_of(step), g->columns) : g->columns),
                  g->batch_strides[1]);
    g->batch_rank = tz_merge_axes(rank, g->batch, 2, g->batch_strides);
    if (a->rank > 1) dims[rank++] = g->rows;
    if (b->rank > 1) dims[rank++] = g->columns;
    /* Matrices of A that share their B are one tall matrix. */
    if (!g->batch_strides[1][g->batch_rank - 1]) g->rows *= g->batch[--g->batch_rank];
    g->grid_rank = 1;
    g->grid[0] = g->rows;
    g->grid_strides[0] = g->depth;
    const tz_data result = tz_tensor_view(TAZZA_FLOAT32, rank, dims, NULL);
    g->epilogue = tz_epilogue_make_plan(arena, &m->epilogue, step, &result, g->columns);
    tz_gemm_plan(g, step);
    step->sizes = g;
}

static tazza_status run(const tz_step *step) {
    const matmul *m = step->state;
    tz_gemm_run(step->sizes, step, step->call.in[0]->data,
                m->packed ? m->packed : step->call.in[1]->data);
    return TAZZA_OK;
}

tz_workload tz_prepare_matmul(tz_arena *arena, const tz_host *host, const tz_node *node) {
    static const tz_kernel kernel = {"matmul", plan, run};
    matmul *m = TZ_NEW(arena, matmul, 1);
    m->epilogue = tz_epilogue_prepare(arena, node);
    m->transposed = tz_attr_int(tz_anchor(node), "transB") != 0;
    tz_workload workload = {.kernel = &kernel, .state = m, .unaligned_inputs = TZ_INPUT(1)};
    const tz_data *b = node->inputs[1]->constant;
    if (!b || !b->count || !b->rank) return workload;
    if (host->map_weights && b->storage && b->storage->mapped && tz_bytes(b) >= MAPPED_BYTES)
        return workload;
    const tz_matrix first = matrix_of(b, m->transposed);
    const int64_t size = first.rows * first.columns, count = b->count / size;
    float *packed = tz_weights_create(
        arena, count * first.rows * tz_packed_width(tz_kernels_for(host->isa), first.columns));
    tz_pack(host, &first, 1, count, size, packed);
    m->packed = packed;
    workload.packed_inputs = TZ_INPUT(1);
    return workload;
}
