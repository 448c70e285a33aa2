/* BatchNormalization with parameters that change, and its gradient. A batch is a matrix with a
 * column for each channel. */
#include <math.h>
#include <string.h>

#include "backends/cpu/training/training.h"
#include "ops/support.h"

enum {
    MOST_PARTS = 16,
    BLOCK = 4096,      /* floats that an epilogue finds in the first-level cache */
    SUMMED_ROWS = 256, /* in float32, before they join the totals */
    SAMPLES = 16,
};

/* The parts follow from the shape alone, so the thread count never changes the order of a sum. */
typedef struct matrix {
    int64_t rows, columns, parts, block_rows;
    int64_t pitch; /* floats in the scratch for a value of each column */
    double epsilon;
    bool is_training;
    tz_epilogue_plan epilogue;
} matrix;

/* The scratch starts with these vectors. Then each part has two of floats, and two of doubles. */
enum { CENTRE, SCALE, SHIFT, OTHER_SCALE, VECTORS, PART_VECTORS = 6 };

static float *vector(const tz_step *step, int64_t index) {
    return tz_scratch_at(step, index * ((const matrix *)step->sizes)->pitch);
}

static double *totals_of(const tz_step *step, int64_t part) {
    return (double *)vector(step, VECTORS + part * PART_VECTORS + 2);
}

static matrix *plan_matrix(tz_step *step, tz_arena *arena, const tz_node *node) {
    const tz_data *x = step->call.in[0];
    matrix *m = TZ_NEW(arena, matrix, 1);
    m->columns = x->dims[x->rank - 1];
    m->rows = tz_dims_product(x->dims, 0, x->rank - 1);
    m->parts = tz_max(tz_min(tz_min(x->count / (4L * BLOCK), m->rows / SAMPLES), MOST_PARTS), 1);
    m->block_rows = tz_ceil_div(BLOCK, m->columns);
    m->pitch = tz_round_up(m->columns, TZ_ALIGNMENT / sizeof(float));
    m->epsilon = tz_attr_float(node, "epsilon");
    m->is_training = tz_attr_int(node, "training_mode");
    tz_reserve_floats(step, m->pitch, VECTORS + m->parts * PART_VECTORS);
    step->sizes = m;
    return m;
}

static void plan(tz_step *step, tz_arena *arena) { plan_matrix(step, arena, step->call.node); }

typedef struct pass {
    const tz_step *step;
    const float *x, *other;
    float *out; /* or NULL */
    bool sums;
} pass;

static void scale_rows(const pass *p, int64_t row, int64_t rows) {
    const tz_step *step = p->step;
    const matrix *m = step->sizes;
    const int64_t at = row * m->columns;
    tz_finish head = {0};
    if (m->epilogue.epilogue) tz_epilogue_head(&m->epilogue, step, row, 0, &head);
    tz_training_kernels_of(step)->scale_columns(
        &(tz_scaling){m->columns, vector(step, CENTRE), vector(step, SCALE), vector(step, SHIFT),
                      vector(step, OTHER_SCALE)},
        rows, p->x + at, p->other ? p->other + at : NULL, p->out + at, &head);
    tz_epilogue_block(&m->epilogue, step, row, 0, rows, m->columns);
}

static void run_parts(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const pass *p = argument;
    const matrix *m = p->step->sizes;
    for (int64_t part = begin; part < end; part++) {
        const tz_interval all = tz_part_of(m->rows, m->parts, part);
        float *sums = vector(p->step, VECTORS + part * PART_VECTORS);
        double *totals = totals_of(p->step, part);
        if (p->sums) memset(sums, 0, PART_VECTORS * (size_t)m->pitch * sizeof(float));
        const int64_t step = tz_min(tz_round_up(m->block_rows, 4), p->sums ? SUMMED_ROWS : BLOCK);
        for (int64_t row = all.begin, summed = 0; row < all.end; row += step) {
            const int64_t rows = tz_min(step, all.end - row), at = row * m->columns;
            if (p->out) scale_rows(p, row, rows);
            if (!p->sums) continue;
            tz_training_kernels_of(p->step)->sum_columns(rows, m->columns, p->x + at,
                                                         vector(p->step, CENTRE),
                                                         p->other ? p->other + at : NULL, sums);
            if ((summed += rows) < SUMMED_ROWS && row + rows < all.end) continue;
            for (int64_t i = summed = 0; i < 2 * m->columns; i++) totals[i] += sums[i], sums[i] = 0;
        }
    }
}

/* Returns the two totals of sum_columns, if the pass sums. */
static const double *run_pass(const pass *p) {
    const matrix *m = p->step->sizes;
    tz_split(p->step->host, m->parts, m->rows * m->columns / m->parts / 4, run_parts, p);
    double *totals = totals_of(p->step, 0);
    for (int64_t part = 1; p->sums && part < m->parts; part++)
        for (int64_t i = 0; i < 2 * m->columns; i++) totals[i] += totals_of(p->step, part)[i];
    return totals;
}

/* ---- The moments of a batch ---- */

static tazza_status moments_infer(tz_infer *cx) {
    const tz_dim channels = tz_dim_at(cx->in[0], -1);
    TZ_TRY(tz_infer_tensor(cx, 0, TAZZA_FLOAT32, 1, &channels));
    return tz_infer_tensor(cx, 1, TAZZA_FLOAT32, 1, &channels);
}

const tz_op tz_cpu_moments = {.name = "cpu.Moments",
                              .schema = "(x: T) -> (mean: T, variance: T); T: float32",
                              .infer = moments_infer};

/* One pass is enough if it sums the distances from something near the mean. */
static tazza_status run_moments(const tz_step *step) {
    const matrix *m = step->sizes;
    const float *x = step->call.in[0]->data;
    float *centre = vector(step, CENTRE);
    memset(centre, 0, (size_t)m->columns * sizeof(float));
    for (int64_t i = 0; m->rows && i < SAMPLES; i++)
        tz_training_kernels_of(step)->accumulate(
            m->columns, x + m->rows * (2 * i + 1) / (2L * SAMPLES) * m->columns, centre);
    for (int64_t c = 0; c < m->columns; c++)
        centre[c] = isfinite(centre[c]) ? centre[c] / SAMPLES : 0;
    const double *totals = run_pass(&(pass){step, x, .sums = true});
    float *means = step->call.out[0]->data, *variances = step->call.out[1]->data;
    for (int64_t c = 0; c < m->columns; c++) {
        const double shift = totals[c] / (double)m->rows;
        const double variance = totals[m->columns + c] / (double)m->rows - shift * shift;
        means[c] = (float)(centre[c] + shift);
        variances[c] = variance < 0 ? 0 : (float)variance;
    }
    return TAZZA_OK;
}

tz_workload tz_prepare_moments(tz_arena *arena, const tz_host *host, const tz_node *node) {
    (void)arena, (void)host, (void)node;
    static const tz_kernel kernel = {"moments", plan, run_moments};
    return (tz_workload){.kernel = &kernel};
}

void tz_take_batch_moments(tz_lowering *l, const tz_node *node, tz_value **in) {
    if (!tz_attr_int(node, "training_mode")) return;
    tz_builder *b = l->b;
    const bool is_forward = node->op == &tz_op_batch_normalization;
    tz_value *x = in[!is_forward];
    /* The gradient shares them. No key of a Transpose is this short. */
    tz_node *moments = tz_table_get(&l->transposed, &x->id, sizeof x->id);
    if (!moments) moments = tz_emit_like(l, &tz_cpu_moments, NULL, TZ_IN(x), 2, NULL);
    tz_table_put(&l->transposed, &x->id, sizeof x->id, moments);
    const double momentum = tz_attr_float(node, "momentum");
    for (int i = 0; i < 2; i++) {
        tz_value *old = in[3 + i], *own = in[3 + i] = moments->outputs[i];
        if (!is_forward || !tz_output(node, 1 + i)) continue;
        old = tz_emit(b, TZ_IN(old, tz_emit_scalar(b, TAZZA_FLOAT32, momentum)), "Mul");
        own = tz_emit(b, TZ_IN(own, tz_emit_scalar(b, TAZZA_FLOAT32, 1 - momentum)), "Mul");
        tz_replace(node->outputs[1 + i], tz_emit(b, TZ_IN(old, own), "Add"));
    }
}

/* ---- Forwards and backwards, which both have the mean and the variance as inputs 3 and 4 ---- */

static const float *input(const tz_step *step, int index) { return step->call.in[index]->data; }

static float inverse_deviation(const tz_step *step, int64_t channel) {
    return 1 / sqrtf(input(step, 4)[channel] + (float)((const matrix *)step->sizes)->epsilon);
}

static void plan_forward(tz_step *step, tz_arena *arena) {
    matrix *m = plan_matrix(step, arena, tz_anchor(step->call.node));
    m->epilogue = tz_epilogue_make_plan(arena, step->state, step, step->call.in[0], m->columns);
}

static tazza_status run_forward(const tz_step *step) {
    const matrix *m = step->sizes;
    for (int64_t c = 0; c < m->columns; c++) {
        vector(step, CENTRE)[c] = input(step, 3)[c];
        vector(step, SCALE)[c] = input(step, 1)[c] * inverse_deviation(step, c);
        vector(step, SHIFT)[c] = input(step, 2)[c];
    }
    run_pass(&(pass){step, input(step, 0), .out = tz_epilogue_target(&m->epilogue, step)});
    return tz_epilogue_end(&m->epilogue, step);
}

tz_workload tz_prepare_batch_norm(tz_arena *arena, const tz_host *host, const tz_node *node) {
    (void)host;
    static const tz_kernel kernel = {"batch_norm", plan_forward, run_forward};
    const tz_epilogue epilogue = tz_epilogue_prepare(arena, node);
    return (tz_workload){.kernel = &kernel,
                         .state = tz_arena_copy(arena, &epilogue, 1, sizeof epilogue),
                         .row_inputs = TZ_ALL_INPUTS << 5};
}

/* With fixed statistics dX does not wait for the sums, and one pass gives both. */
static tazza_status run_gradient(const tz_step *step) {
    const matrix *m = step->sizes;
    tz_data *const *out = step->call.out;
    float *dx = out[0] ? out[0]->data : NULL;
    for (int64_t c = 0; c < m->columns; c++) {
        vector(step, CENTRE)[c] = input(step, 3)[c];
        vector(step, SCALE)[c] = vector(step, SHIFT)[c] = 0;
        vector(step, OTHER_SCALE)[c] = input(step, 2)[c] * inverse_deviation(step, c);
    }
    const double *totals =
        run_pass(&(pass){step, input(step, 1), input(step, 0), m->is_training ? NULL : dx, true});
    for (int64_t c = 0; c < m->columns; c++) {
        const double inverse = inverse_deviation(step, c), of_shift = totals[c];
        const double of_scale = m->rows ? totals[m->columns + c] * inverse : 0;
        const double share = -vector(step, OTHER_SCALE)[c] / (double)m->rows;
        if (out[1]) ((float *)out[1]->data)[c] = (float)of_scale;
        if (out[2]) ((float *)out[2]->data)[c] = (float)of_shift;
        vector(step, SCALE)[c] = (float)(share * of_scale * inverse);
        vector(step, SHIFT)[c] = (float)(share * of_shift);
    }
    if (m->is_training && dx) run_pass(&(pass){step, input(step, 1), input(step, 0), .out = dx});
    return TAZZA_OK;
}

tz_workload tz_prepare_batch_norm_gradient(tz_arena *arena, const tz_host *host,
                                           const tz_node *node) {
    (void)arena, (void)host, (void)node;
    static const tz_kernel kernel = {"batch_norm_gradient", plan, run_gradient};
    return (tz_workload){.kernel = &kernel};
}
