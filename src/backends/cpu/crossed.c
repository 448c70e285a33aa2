#include "backends/cpu/crossed.h"

#include <math.h>

enum {
    GROUPS = 16, /* of panels; not the number of threads, on which no result may depend */
    LEAST_ROWS = 8,
    LEAST_SIDE = 96, /* of B; below it, making A's rows costs what crossing saves */
};

/* Of the mean size of weights over their root mean square, which is 0.8 for a normal distribution.
 * Sparse weights, such as a filter bank's, keep small results accurate beside large ones only in
 * plain sums. */
static const double LEAST_DENSITY = 0.55;

typedef struct work {
    const tz_kernels *kernels;
    tz_crossing *crossing;
    float *packed, *scales, *products;
    float *squares; /* a row of `depth` for each group */
    const float *inverse_factors;
    int64_t depth, panels, groups;
    double *sizes; /* for each group */
} work;

static int64_t panel_width(const work *w, int64_t column) {
    return tz_min(w->kernels->panel, w->crossing->width - column);
}

static void measure(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const work *w = argument;
    for (int64_t g = begin; g < end; g++) {
        for (int64_t p = w->panels * g / w->groups; p < w->panels * (g + 1) / w->groups; p++) {
            const int64_t column = p * w->kernels->panel;
            w->sizes[g] += w->kernels->measure_panel(w->depth, panel_width(w, column),
                                                     w->packed + column * w->depth,
                                                     w->scales + column, w->squares + g * w->depth);
        }
    }
}

static void divide(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const work *w = argument;
    const tz_crossing *c = w->crossing;
    for (int64_t p = end - 1; p >= begin; p--) { /* the last are still in cache */
        const int64_t column = p * w->kernels->panel, width = panel_width(w, column);
        for (int64_t piece = 0, row = 0; piece < c->pieces; piece++, row += c->piece)
            w->kernels->cross_piece(tz_min(c->piece, w->depth - row), width,
                                    w->packed + column * w->depth + row * width,
                                    w->inverse_factors + row, w->scales + column,
                                    w->products + piece * c->width + column);
    }
}

/* Returns false if the weights are sparse, or not finite. */
static bool choose_factors(const work *w, int64_t columns, float *factors, float *inverses) {
    double size = 0;
    for (int64_t g = 0; g < w->groups; g++) size += w->sizes[g];
    double most = 0;
    for (int64_t k = 0; k < w->depth; k++) {
        double squares = 0;
        for (int64_t g = 0; g < w->groups; g++) squares += w->squares[g * w->depth + k];
        const double factor = fmax(sqrt(squares / (double)columns), 1e-15);
        most += factor * (double)columns;
        /* With scattered signs the sums of a0 a1 stay small, even where all of A is positive. */
        factors[k] = (float)((uint32_t)(k * k) * 0x9E3779B1U >> 31 ? -factor : factor);
        inverses[k] = 1 / factors[k];
    }
    return isfinite(size) && size > LEAST_DENSITY * most;
}

const tz_crossing *tz_cross(tz_arena *arena, const tz_host *host, float *packed, int64_t depth,
                            int64_t columns, int64_t rows, int64_t parts) {
    if (!host->optimize || rows < LEAST_ROWS || tz_min(depth / parts, columns) < LEAST_SIDE ||
        !tz_has_spare_adders(host->isa))
        return NULL;
    const tz_kernels *kernels = tz_kernels_for(host->isa);
    tz_crossing *c = TZ_NEW(arena, tz_crossing, 1);
    const int64_t longest =
        tz_max(host->l2_size / 8 / kernels->panel / (int64_t)sizeof(float), 256);
    c->piece = tz_ceil_div(depth, parts > 1 ? parts : tz_ceil_div(depth, longest));
    c->pieces = tz_ceil_div(depth, c->piece);
    c->width = tz_packed_width(kernels, columns);
    tz_arena *scratch = tz_arena_child(arena);
    work w = {kernels, c, packed, .depth = depth, .panels = tz_ceil_div(columns, kernels->panel)};
    w.groups = tz_min(w.panels, GROUPS);
    w.squares = TZ_NEW(scratch, float, w.groups *depth);
    w.sizes = TZ_NEW(scratch, double, w.groups);
    c->scales = w.scales = TZ_NEW(arena, float, c->width);
    tz_split(host, w.groups, depth * columns / w.groups / 4, measure, &w);
    float *factors = TZ_NEW(arena, float, depth), *inverses = TZ_NEW(scratch, float, depth);
    const bool suits = choose_factors(&w, columns, factors, inverses);
    if (suits) {
        c->factors = factors;
        w.inverse_factors = inverses;
        c->products = w.products = TZ_NEW(arena, float, c->pieces * c->width);
        tz_split(host, w.panels, depth * kernels->panel / 4, divide, &w);
    }
    tz_arena_release(scratch);
    return suits ? c : NULL;
}

int64_t tz_rows_at_most(const tz_fact *fact) {
    const int64_t count = tz_fact_count(fact);
    return count > 0 && fact->rank > 0 ? count / tz_dim_at(fact, -1).value : INT64_MAX;
}
