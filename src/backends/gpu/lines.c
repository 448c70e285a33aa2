/* Reductions, Softmax and normalisations. */
#include "backends/gpu/lines.h"

#include <math.h>

#include "backends/gpu/expression.h"
#include "backends/gpu/operators.h"

/* A thread's share of a line is no shorter than the first, if it can help it. It is no longer than
 * the second, which bounds the rounding error of its sum. */
enum { SHORT_SHARE = 8, LONG_SHARE = 256, MOST_PARTS = 1024 };

void tz_gpu_launch_teams(tz_gpu_writer *w, const char *body, int64_t lines, int64_t extent,
                         bool contiguous) {
    const tz_gpu_planner *p = w->planner;
    const int64_t enough = (int64_t)p->limits->units * p->threads;
    int shift = 0, all = 0;
    while (1 << all < p->threads) all++;
    while (shift < all && extent >> shift >= 2L * SHORT_SHARE &&
           (contiguous || lines << shift < enough || extent >> shift > LONG_SHARE))
        shift++;
    tz_gpu_size(w, "lines", lines);
    tz_gpu_size(w, "team_shift", shift);
    tz_gpu_size(w, "teams_shift", all - shift);
    tz_gpu_size(w, "contiguous", contiguous);
    tz_gpu_size(w, "extent", extent);
    tz_gpu_launch_groups(w, TZ_GPU_TEXT(w, "%s%s", tz_gpu_source_teams, body),
                         tz_ceil_div(lines, p->threads >> shift));
}

void tz_gpu_launch_reduce(tz_gpu_writer *w, int64_t lines, int64_t extent, int64_t parts,
                          bool contiguous) {
    tz_gpu_divisor(w, "whole_lines", lines);
    tz_gpu_size(w, "whole_extent", extent);
    tz_gpu_launch_teams(w, tz_gpu_source_reduce, lines * parts, tz_ceil_div(extent, parts),
                        contiguous);
}

/* ---- The lines of a tensor ---- */

typedef struct lines {
    tz_gpu_layout starts, items;
    int64_t count, extent;
    bool contiguous;
} lines;

static uint32_t axes_from(int first) { return ~0U << first; }

static uint32_t axes_of(const tz_gpu_node *node) {
    const tz_gpu_tensor *x = node->inputs[0], *listed = tz_gpu_input(node, 1);
    if (!strncmp(node->op, "Global", strlen("Global"))) return axes_from(2);
    if (strstr(node->op, "Normalization")) return axes_from(tz_gpu_axis(node));
    if (tazza_backend_find(node, "axis")) return 1U << tz_gpu_axis(node);
    if (!listed || !listed->count) return tz_gpu_int(node, "noop_with_empty_axes") ? 0 : ~0U;
    uint32_t axes = 0;
    for (int64_t i = 0; i < listed->count; i++)
        axes |= 1U << (tz_load_i64(listed->dtype, listed->known, i) + x->rank) % x->rank;
    return axes;
}

static lines lines_of(int rank, const int64_t *dims, uint32_t axes) {
    lines all = {0};
    int64_t strides[TZ_MAX_RANK];
    tz_dense_strides(rank, dims, 1, strides);
    for (int axis = 0; axis < rank; axis++)
        tz_gpu_add_axis(axes >> axis & 1 ? &all.items : &all.starts, dims[axis], strides[axis]);
    all.count = tz_gpu_count(&all.starts);
    all.extent = tz_gpu_count(&all.items);
    all.contiguous = all.items.rank && all.items.strides[all.items.rank - 1] == 1;
    return all;
}

/* Defines AT(line, j), and READ(to, line, j) for the elements of `x` there. */
static tz_gpu_writer *start(tz_gpu_planner *p, const tz_gpu_tensor *x, const lines *all,
                            tazza_dtype real) {
    tz_gpu_writer *w = tz_gpu_write(p);
    tz_gpu_set_real(w, real);
    tz_gpu_define_value(w, "VALUE", x, x);
    tz_gpu_define_offset(w, "START", &all->starts, 2);
    tz_gpu_define_offset(w, "ITEM", &all->items, 1);
    TZ_GPU_DEFINE(w, "AT(line, j) (START(line) + ITEM(j))");
    TZ_GPU_DEFINE(w, "READ(to, line, j) VALUE(to, AT(line, j))");
    return w;
}

/* What every element of the type is at least, or at most. */
static const char *bound(tz_gpu_writer *w, tazza_dtype dtype, bool upper) {
    const double sign = upper ? 1 : -1;
    const double value = tz_is_float(dtype) || tazza_dtype_size(dtype) == sizeof(int64_t)
                             ? (dtype == TAZZA_UINT64 && !upper ? 0 : sign * INFINITY)
                         : upper ? tz_dtype_highest(dtype)
                                 : tz_dtype_lowest(dtype);
    return tz_gpu_element(w, dtype, tz_gpu_new_scalar(w->planner, dtype, value)->known);
}

/* ---- Reductions ---- */

typedef struct reduction {
    const char *op, *term, *combine, *finish;
} reduction;

static const reduction reductions[] = {
    {"ReduceSum", "x", "SUM", "x"},
    {"ReduceMean", "x", "SUM", "MEAN(x)"},
    {"GlobalAveragePool", "x", "SUM", "MEAN(x)"},
    {"ReduceProd", "x", "PRODUCT", "x"},
    {"ReduceMax", "x", "MOST", "x"},
    {"GlobalMaxPool", "x", "MOST", "x"},
    {"ReduceMin", "x", "LEAST", "x"},
    {"ReduceSumSquare", "x * x", "SUM", "x"},
    {"ReduceL1", "fabs(x)", "SUM", "x"},
    {"ReduceL2", "x * x", "SUM", "sqrt(x)"},
    {"ReduceLogSum", "x", "SUM", "log(x)"},
};

static bool compares(const reduction *r) {
    return !strcmp(r->combine, "MOST") || !strcmp(r->combine, "LEAST");
}

static tz_gpu_writer *start_reduction(tz_gpu_planner *p, const reduction *r, const tz_gpu_tensor *x,
                                      const lines *all, const char *term) {
    tz_gpu_writer *w = start(p, x, all, compares(r) ? x->dtype : tz_gpu_summed(x->dtype));
    TZ_GPU_DEFINE(w, "TERM(to, line, j) { real x; READ(x, line, j); to = %s; }", term);
    TZ_GPU_DEFINE(w, "COMBINE %s", r->combine);
    TZ_GPU_DEFINE(w, "IDENTITY %s",
                  compares(r) ? bound(w, x->dtype, !strcmp(r->combine, "LEAST"))
                  : !strcmp(r->combine, "PRODUCT") ? "1"
                                                   : "0");
    TZ_GPU_DEFINE(w, "RESULT_AT(line) (line)");
    return w;
}

static void define_mean(tz_gpu_writer *w, tazza_dtype dtype, int64_t extent) {
    if (tz_is_float(dtype))
        TZ_GPU_DEFINE(w, "MEAN(x) ((x) / %s)", tz_gpu_number(w, dtype, (double)extent));
    else
        TZ_GPU_DEFINE(w, "MEAN(x) ((%s)(x) / (i32)%s)", tz_is_signed(dtype) ? "i64" : "u64",
                      tz_gpu_word(w, tz_max(extent, 1)));
}

/* Lines that are too long for one team are cut into parts, whose results a second kernel joins. */
void tz_gpu_plan_reduction(tz_gpu_planner *p, const tz_gpu_node *node) {
    const reduction *r = reductions;
    while (!tz_gpu_is(node, r->op)) r++;
    const tz_gpu_tensor *x = node->inputs[0], *y = node->outputs[0];
    lines all = lines_of(x->rank, x->dims, axes_of(node));
    const int64_t extent = all.extent;
    const int64_t parts = tz_min(extent / ((int64_t)p->threads * LONG_SHARE), MOST_PARTS);
    const char *term = r->term;
    if (parts > 1) {
        const int64_t dims[] = {parts, all.count};
        const tazza_dtype dtype = compares(r) ? x->dtype : tz_gpu_summed(x->dtype);
        tz_gpu_writer *w = start_reduction(p, r, x, &all, term);
        x = tz_gpu_house(p, tz_gpu_new_tensor(p, dtype, 2, dims));
        tz_gpu_define_store(w, x, x);
        TZ_GPU_DEFINE(w, "FINISH(x) (x)");
        tz_gpu_launch_reduce(w, all.count, extent, parts, all.contiguous);
        all = lines_of(2, dims, 1);
        term = "x";
    }
    tz_gpu_writer *w = start_reduction(p, r, x, &all, term);
    tz_gpu_define_store(w, y, y);
    if (strstr(r->finish, "MEAN")) define_mean(w, y->dtype, extent);
    TZ_GPU_DEFINE(w, "FINISH(x) (%s)", r->finish);
    tz_gpu_launch_reduce(w, all.count, all.extent, 1, all.contiguous);
}

/* ---- What starts by finding the greatest element ---- */

void tz_gpu_plan_peak(tz_gpu_planner *p, const tz_gpu_node *node) {
    const tz_gpu_tensor *x = node->inputs[0], *y = node->outputs[0];
    const lines all = lines_of(x->rank, x->dims, axes_of(node));
    const bool least = tz_gpu_is(node, "ArgMin");
    tz_gpu_writer *w = start(p, x, &all, x->dtype);
    tz_gpu_define_store(w, y, y);
    TZ_GPU_DEFINE(w, "COMBINE %s", least ? "LEAST" : "MOST");
    TZ_GPU_DEFINE(w, "IDENTITY %s", bound(w, x->dtype, least));
    if (least || tz_gpu_is(node, "ArgMax")) {
        TZ_GPU_DEFINE(w, "FINDS_PLACE");
        tz_gpu_size(w, "last", tz_gpu_int(node, "select_last_index") != 0);
    } else if (tz_gpu_is(node, "ReduceLogSumExp")) {
        TZ_GPU_DEFINE(w, "REDUCES");
    } else if (tz_gpu_is(node, "Softmax")) {
        TZ_GPU_DEFINE(w, "WEIGHT(x, sum) (exp(x) / (sum))");
    }
    tz_gpu_launch_teams(w, tz_gpu_source_peak, all.count, all.extent, all.contiguous);
}

/* ---- Normalisations ---- */

void tz_gpu_plan_normalization(tz_gpu_planner *p, const tz_gpu_node *node) {
    const tz_gpu_tensor *x = node->inputs[0], *y = node->outputs[0];
    const tz_gpu_tensor *scale = node->inputs[1], *bias = tz_gpu_input(node, 2);
    const tazza_dtype real = y->dtype == TAZZA_FLOAT64 ? y->dtype : x->dtype;
    lines all;
    if (tazza_backend_find(node, "axis")) {
        all = lines_of(x->rank, x->dims, axes_of(node));
    } else {
        const int64_t groups = tz_gpu_int(node, "num_groups");
        const int64_t count = x->dims[0] * (groups ? groups : x->dims[1]);
        all = lines_of(2, (int64_t[]){count, x->count / count}, axes_from(1));
        scale = tz_gpu_along_channels(p, scale, x->rank);
        bias = tz_gpu_along_channels(p, bias, x->rank);
    }
    tz_gpu_writer *w = start(p, x, &all, real);
    tz_gpu_define_store(w, y, y);
    tz_gpu_define_value(w, "SCALE", scale, x);
    if (bias) tz_gpu_define_value(w, "BIAS", bias, x);
    if (!tz_gpu_is(node, "RMSNormalization")) TZ_GPU_DEFINE(w, "CENTRED");
    TZ_GPU_DEFINE(w, "EPSILON %s", tz_gpu_number(w, real, tz_gpu_float(node, "epsilon")));
    tz_gpu_launch_teams(w, tz_gpu_source_normalize, all.count, all.extent, all.contiguous);
}
