#include "backends/gpu/product.h"

#include "backends/gpu/expression.h"
#include "backends/gpu/lines.h"
#include "backends/gpu/operators.h"

/* As in tiles.cl: each thread has 4 by 4 results, and a tile is 16 deep. */
enum { SIDE = 4, DEPTH = 16 };

/* With no more rows or columns than this, most of a tile would be padding. */
enum { THIN = 4 };

static int64_t threads_across(int threads) {
    int64_t across = 1;
    while (across * across < threads) across *= 2;
    return across;
}

size_t tz_gpu_local_size(int threads) {
    const int64_t across = threads_across(threads);
    return (size_t)(SIDE * (across + threads / across + 2) * DEPTH) * sizeof(double);
}

void tz_gpu_launch_tiles(tz_gpu_writer *w, const char *loads, int64_t batch, int64_t m, int64_t n,
                         int64_t k) {
    const int64_t across = threads_across(w->planner->threads), down = w->planner->threads / across;
    const int64_t tiles_across = tz_ceil_div(n, SIDE * across);
    const int64_t tiles_down = tz_ceil_div(m, SIDE * down);
    TZ_GPU_DEFINE(w, "ACROSS %d", (int)across);
    tz_gpu_size(w, "m", m);
    tz_gpu_size(w, "n", n);
    tz_gpu_size(w, "k", k);
    tz_gpu_divisor(w, "tiles_across", tiles_across);
    tz_gpu_divisor(w, "tiles_down", tiles_down);
    tz_gpu_launch_groups(w, TZ_GPU_TEXT(w, "%s%s", loads, tz_gpu_source_tiles),
                         batch * tiles_across * tiles_down);
}

bool tz_gpu_use_library(tz_gpu_planner *p, const tz_gpu_product *product,
                        const tz_gpu_convolution *convolution, const tz_gpu_tensor *a,
                        const tz_gpu_tensor *b, const tz_gpu_tensor *sum) {
    if (a->dtype != TAZZA_FLOAT32 || b->dtype != TAZZA_FLOAT32 || !a->count || !b->count)
        return false;
    const bool has_epilogue = !tz_gpu_is_stored(p, sum);
    const size_t homes = p->homes.count, scratch_size = p->scratch_size;
    if (has_epilogue && p->output->dtype == TAZZA_FLOAT32) /* it can then work in place */
        TZ_PUSH(p->arena, p->homes, (tz_gpu_home){sum, tz_gpu_place_of(p, p->output)});
    else if (has_epilogue)
        tz_gpu_house(p, sum);
    if (tz_gpu_delegate(p, product, convolution, tz_gpu_place_of(p, a), tz_gpu_place_of(p, b),
                        tz_gpu_place_of(p, sum))) {
        if (has_epilogue) tz_gpu_map(p);
        return true;
    }
    p->homes.count = homes;
    p->scratch_size = scratch_size;
    return false;
}

/* False unless the matrices lie at even steps from the tensor's start. */
static bool library_strides(const tz_gpu_matrices *x, int64_t *strides) {
    strides[0] = x->starts.rank ? x->starts.strides[0] : 0;
    strides[1] = x->row_stride;
    strides[2] = x->column_stride;
    return x->starts.rank <= 1 && !x->starts.base && strides[1] && strides[2] &&
           (strides[1] == 1 || strides[2] == 1);
}

static bool offer(tz_gpu_planner *p, const tz_gpu_multiplication *x) {
    tz_gpu_product product = {tz_gpu_count(&x->c.starts), x->m, x->n, x->k,
                              .bfloat16 = p->bfloat16};
    int64_t c[3];
    return library_strides(&x->a, product.a_strides) && library_strides(&x->b, product.b_strides) &&
           library_strides(&x->c, c) && (product.batch == 1 || c[0] == x->m * x->n) &&
           c[1] == x->n && c[2] == 1 &&
           tz_gpu_use_library(p, &product, NULL, x->a.tensor, x->b.tensor, x->c.tensor);
}

static tz_gpu_writer *start(tz_gpu_planner *p, const tz_gpu_multiplication *x) {
    tz_gpu_writer *w = tz_gpu_write(p);
    tz_gpu_set_real(w, tz_gpu_summed(x->a.tensor->dtype));
    tz_gpu_define_load(w, "A", x->a.tensor);
    tz_gpu_define_load(w, "B", x->b.tensor);
    tz_gpu_define_store(w, x->c.tensor, tz_gpu_is_stored(p, x->c.tensor) ? x->c.tensor : p->output);
    return w;
}

static void define_matrices(tz_gpu_writer *w, const char *name, const tz_gpu_matrices *x) {
    tz_gpu_define_offset(w, TZ_GPU_TEXT(w, "%s_start", name), &x->starts, 2);
    tz_gpu_size(w, TZ_GPU_TEXT(w, "%s_row", name), x->row_stride);
    tz_gpu_size(w, TZ_GPU_TEXT(w, "%s_column", name), x->column_stride);
}

static void define_elements(tz_gpu_writer *w, const char *name, const tz_gpu_multiplication *x,
                            tz_gpu_layout starts, int64_t row_stride, int64_t column_stride) {
    tz_gpu_add_axis(&starts, x->m, row_stride);
    tz_gpu_add_axis(&starts, x->n, column_stride);
    tz_gpu_define_offset(w, name, &starts, 2);
}

/* Each result is a sum that a team of threads shares. */
static void multiply_by_dots(tz_gpu_writer *w, const tz_gpu_multiplication *x) {
    define_elements(w, "A_START", x, x->a.starts, x->a.row_stride, 0);
    define_elements(w, "B_START", x, x->b.starts, 0, x->b.column_stride);
    define_elements(w, "RESULT_AT", x, x->c.starts, x->c.row_stride, x->c.column_stride);
    tz_gpu_size(w, "a_column", x->a.column_stride);
    tz_gpu_size(w, "b_row", x->b.row_stride);
    TZ_GPU_DEFINE(w, "TERM(to, line, j) to = (real)A(A_START(line) + (j) * a_column) * "
                     "(real)B(B_START(line) + (j) * b_row)");
    TZ_GPU_DEFINE(w, "IDENTITY 0\n#define COMBINE SUM\n#define FINISH(x) (x)");
    tz_gpu_launch_reduce(w, tz_gpu_count(&x->c.starts) * x->m * x->n, x->k, 1,
                         (x->m < x->n ? x->b.row_stride : x->a.column_stride) == 1);
}

void tz_gpu_multiply(tz_gpu_planner *p, const tz_gpu_multiplication *product) {
    if (!product->m || !product->n || offer(p, product)) return;
    tz_gpu_writer *w = start(p, product);
    if (tz_min(product->m, product->n) <= THIN) {
        multiply_by_dots(w, product);
        return;
    }
    define_matrices(w, "a", &product->a);
    define_matrices(w, "b", &product->b);
    define_matrices(w, "c", &product->c);
    tz_gpu_launch_tiles(w, tz_gpu_source_matrices, tz_gpu_count(&product->c.starts), product->m,
                        product->n, product->k);
}

/* ---- MatMul and Gemm ---- */

/* The tensor's last two axes as a matrix. A vector is a row on the left, and else a column. */
static tz_gpu_matrices operand(const tz_gpu_tensor *x, bool left, bool transposed, int64_t *rows,
                               int64_t *columns) {
    const int64_t last = x->dims[x->rank - 1], before = x->rank > 1 ? x->dims[x->rank - 2] : 1;
    const bool swapped = x->rank > 1 ? transposed : !left;
    *rows = swapped ? last : before;
    *columns = swapped ? before : last;
    return (tz_gpu_matrices){x, .row_stride = swapped ? 1 : last,
                             .column_stride = swapped ? last : 1};
}

static void add_batch(tz_gpu_matrices *x, int rank, const int64_t *dims) {
    int64_t strides[TZ_MAX_RANK + 2];
    tz_gpu_broadcast_strides(x->tensor, rank + 2, strides);
    for (int axis = 0; axis < rank; axis++) tz_gpu_add_axis(&x->starts, dims[axis], strides[axis]);
}

void tz_gpu_plan_matmul(tz_gpu_planner *p, const tz_gpu_node *node) {
    const tz_gpu_tensor *a = node->inputs[0], *b = node->inputs[1], *y = node->outputs[0];
    const int batch_rank = (int)tz_max(tz_max(a->rank, b->rank) - 2, 0);
    int64_t batch = tz_dims_product(y->dims, 0, batch_rank);
    tz_gpu_multiplication x = {0};
    x.a = operand(a, true, tz_gpu_int(node, "transA"), &x.m, &x.k);
    x.b = operand(b, false, tz_gpu_int(node, "transB"), &x.k, &x.n);
    if (b->rank <= 2 && x.a.column_stride == 1 && x.a.row_stride == x.k) { /* one tall matrix */
        x.m *= batch;
        batch = 1;
    } else {
        add_batch(&x.a, batch_rank, y->dims);
        add_batch(&x.b, batch_rank, y->dims);
    }
    if (tz_gpu_is(node, "Gemm"))
        y = tz_gpu_add_bias(p, y, tz_gpu_float(node, "alpha"), tz_gpu_input(node, 2),
                            tz_gpu_float(node, "beta"));
    x.c = (tz_gpu_matrices){y, .row_stride = x.n, .column_stride = 1};
    tz_gpu_add_axis(&x.c.starts, batch, x.m * x.n);
    tz_gpu_multiply(p, &x);
}
