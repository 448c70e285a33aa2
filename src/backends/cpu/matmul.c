/* Matrix products. */
#include "backends/cpu/gemm.h"
#include "base/table.h"

/* Smaller weights are packed even when mapping was asked for. */
enum { MAPPED_BYTES = 256 << 10 };
enum { FLOAT = sizeof(float) };

typedef struct packing {
    const float *weights; /* or NULL */
    const tz_crossing *crossing;
    tz_pairing pairing;
} packing;

typedef struct matmul {
    tz_epilogue epilogue;
    bool transposed;
    packing packed;
} matmul;

/* The last two axes of B; a vector is one column. */
static tz_matrix matrix_of(const tz_data *b, bool transposed) {
    int64_t strides[TZ_MAX_RANK];
    tz_byte_strides(b, b->rank, strides);
    if (b->rank == 1) return (tz_matrix){b->data, b->dims[0], 1, strides[0] / FLOAT, 1};
    const int down = b->rank - 2 + transposed, across = b->rank - 1 - transposed;
    return (tz_matrix){b->data, b->dims[down], b->dims[across], strides[down] / FLOAT,
                       b->dims[across] > 1 ? strides[across] / FLOAT : 1};
}

/* In floats, over the batch's axes and then the rows. */
static void outer_strides(const tz_data *t, int batch_rank, int64_t *strides) {
    int64_t bytes[TZ_MAX_RANK];
    tz_byte_strides(t, batch_rank + 2, bytes);
    for (int axis = 0; axis <= batch_rank; axis++) strides[axis] = bytes[axis] / FLOAT;
}

static void plan(tz_step *step, tz_arena *arena) {
    static const int64_t one_tap[] = {0};
    const matmul *m = step->state;
    const tz_data *a = step->call.in[0], *b = step->call.in[1];
    const tz_matrix matrix = matrix_of(b, m->transposed);
    tz_gemm *g = TZ_NEW(arena, tz_gemm, 1);
    *g = (tz_gemm){.kernels = m->packed.pairing.depth
                                  ? tz_kernels_of(step)
                                  : tz_kernels_fitting(step->host->isa, matrix.columns),
                   .pairing = m->packed.pairing,
                   .rows = a->rank > 1 ? a->dims[a->rank - 2] : 1,
                   .columns = matrix.columns,
                   .tap_count = 1,
                   .depth = matrix.rows,
                   .taps = one_tap,
                   .packed = m->packed.weights != NULL,
                   .crossing = m->packed.crossing,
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
    outer_strides(a, rank, g->batch_strides[0]);
    outer_strides(b, rank, g->batch_strides[1]);
    for (int axis = 0; g->packed && axis < rank; axis++)
        g->batch_strides[1][axis] = g->batch_strides[1][axis] / (g->depth * g->columns) *
                                    (g->pairing.depth ? g->pairing.depth : g->depth) *
                                    tz_packed_width(g->kernels, g->columns);
    /* Matrices of A that share their B are one tall matrix. */
    g->batch[rank] = g->rows;
    for (g->batch_rank = rank; g->batch_rank > 0 && !g->batch_strides[1][g->batch_rank - 1];)
        g->batch_rank--;
    for (int axis = g->batch_rank; axis <= rank; axis++, g->grid_rank++) {
        g->grid[g->grid_rank] = g->batch[axis];
        g->grid_strides[g->grid_rank] = g->batch_strides[0][axis];
    }
    if (a->rank > 1) dims[rank++] = g->rows;
    if (b->rank > 1) dims[rank++] = g->columns;
    g->grid_rank = tz_merge_axes(g->grid_rank, g->grid, 1, &g->grid_strides);
    g->rows = tz_dims_product(g->grid, 0, g->grid_rank);
    g->by_dots = !g->packed && matrix.row_step == 1 &&
                 ((g->rows <= TZ_TILE_ROWS && g->depth >= 2L * g->kernels->lanes) ||
                  tz_prefers_dots(step->host->isa, 1, g->depth, g->columns));
    if (g->by_dots) g->kernels = tz_kernels_of(step);
    const tz_data result = tz_tensor_view(TAZZA_FLOAT32, rank, dims, NULL);
    g->epilogue = tz_epilogue_make_plan(arena, &m->epilogue, step, &result, g->columns);
    tz_gemm_copy_rows(g, arena);
    tz_gemm_plan(g, step);
    step->sizes = g;
}

static tazza_status run(const tz_step *step) {
    const matmul *m = step->state;
    return tz_gemm_run(step->sizes, step, step->call.in[0]->data,
                       m->packed.weights ? m->packed.weights : step->call.in[1]->data);
}

static float *pack_weights(tz_arena *arena, const tz_host *host, const tz_kernels *kernels,
                           const tz_data *b, bool transposed) {
    const tz_matrix first = matrix_of(b, transposed);
    const int64_t size = first.rows * first.columns, count = b->count / size;
    float *packed =
        tz_weights_create(arena, count * first.rows * tz_packed_width(kernels, first.columns));
    tz_pack(host, kernels, &first, 1, count, size, packed);
    return packed;
}

static packing pack(tz_arena *arena, const tz_host *host, const matmul *m, const tz_data *b,
                    const tz_fact *a) {
    const tz_matrix first = matrix_of(b, m->transposed);
    const tz_pairing pairing = tz_choose_pairing(host, first.rows);
    const int64_t size = first.rows * first.columns;
    if (pairing.depth)
        return (packing){tz_pack_pairs(arena, host, pairing, &first, 1, b->count / size, size),
                         .pairing = pairing};
    float *weights =
        pack_weights(arena, host, tz_kernels_fitting(host->isa, first.columns), b, m->transposed);
    if (b->rank != 2 || tz_is_whole(b)) return (packing){.weights = weights};
    return (packing){weights, .crossing = tz_cross(arena, host, weights, first.rows, first.columns,
                                                   tz_rows_at_most(a), 1)};
}

tz_workload tz_prepare_matmul(tz_arena *arena, const tz_host *host, const tz_node *node) {
    static const tz_kernel kernel = {"matmul", plan, run};
    matmul *m = TZ_NEW(arena, matmul, 1);
    m->epilogue = tz_epilogue_prepare(arena, node);
    m->transposed = tz_attr_int(tz_anchor(node), "transB") != 0;
    tz_workload workload = {.kernel = &kernel,
                            .state = m,
                            .unaligned_inputs = TZ_INPUT(1),
                            .strided_inputs = TZ_INPUT(1),
                            .row_inputs = TZ_ALL_INPUTS,
                            .strided_output = true};
    const tz_data *b = node->inputs[1]->constant;
    if (!b || !b->count || !b->rank) return workload;
    if (host->map_weights && b->storage && b->storage->mapped && tz_bytes(b) >= MAPPED_BYTES)
        return workload;
    const tz_matrix first = matrix_of(b, m->transposed);
    if (first.row_step == 1 && tz_prefers_dots(host->isa, 1, first.rows, first.columns))
        return workload;
    /* A table of embeddings that also gives the scores is kept as it is, and not twice. */
    if (first.row_step == 1 && !host->bfloat16 && tz_attr_int(tz_anchor(node), "gathered"))
        return workload;
    const int64_t key[] = {(int64_t)(intptr_t)b->data, b->count, first.rows, first.columns,
                           m->transposed};
    const packing *earlier = tz_table_get(host->packings, key, sizeof key);
    m->packed = earlier ? *earlier : pack(arena, host, m, b, node->inputs[0]->fact);
    tz_table_put(host->packings, key, sizeof key, &m->packed);
    workload.packed_inputs = TZ_INPUT(1);
    return workload;
}
