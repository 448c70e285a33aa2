/* The gradient of a convolution's weights: the sum, over all outputs, of a slope times a patch.
 * Each method sums parts of the outputs apart, as patches. The parts follow from the shapes alone,
 * so the thread count never changes the order of a sum. */
#include <string.h>

#include "backends/cpu/training/correlation.h"

enum {
    TASKS = 16,       /* that are wished for */
    LEAST_PART = 512, /* outputs */
    MOST_MAPS = 132,  /* of a block */
    MOST_COLUMNS = 640,
    CHUNK = 128, /* outputs that are multiplied at once */
};

typedef struct gathering {
    /* Either of these, unless NULL, stands for all the rest. */
    const tz_square_sums *by_squares;
    const tz_tiny *tiny;
    tz_sliding sliding;
    tz_task *task;
    int64_t size, rows; /* of a patch, and how many the result has */
    int64_t parts, map_blocks, column_blocks;
    int64_t partials, scratch, thread_scratch;
    bool threaded;
} gathering;

typedef struct worker {
    const gathering *plan;
    const tz_kernels *kernels;
    const tz_training_kernels *training;
    const float *dy, *x;
    float *partial, *scratch;
    int64_t part, block;
} worker;

static worker worker_for(const tz_step *step, int64_t task, int thread) {
    const gathering *g = step->sizes;
    const int64_t blocks = g->sliding.groups * g->map_blocks * g->column_blocks;
    return (worker){g,
                    tz_kernels_of(step),
                    tz_training_kernels_of(step),
                    step->call.in[0]->data,
                    step->call.in[1]->data,
                    g->partials < 0
                        ? step->call.out[0]->data
                        : tz_scratch_at(step, g->partials + task / blocks * g->rows * g->size),
                    tz_scratch_at(step, g->scratch + thread * g->thread_scratch),
                    task / blocks,
                    task % blocks};
}

static tz_patches patches_of(const worker *k) {
    const tz_sliding *s = &k->plan->sliding;
    return (tz_patches){tz_part_of(s->batch * s->outputs, k->plan->parts, k->part),
                        {0, k->plan->size},
                        .lines = {0, s->window.input[0]}};
}

/* ---- Depthwise ---- */

static void correlate(const void *argument, const tz_runs *runs, int64_t line, int64_t pixel,
                      int64_t column) {
    const worker *k = argument;
    if (runs->size)
        k->training->correlate_runs(runs, k->x + line, k->dy + pixel * runs->pitch,
                                    k->partial + column);
}

static void sum_depthwise(const void *step, int64_t task, int thread) {
    worker k = worker_for(step, task, thread);
    tz_patches where = patches_of(&k);
    where.pitch = k.plan->sliding.channels;
    k.dy += where.pixels.begin * where.pitch;
    memset(k.partial, 0, (size_t)k.plan->size * sizeof(float));
    tz_visit_runs(&k.plan->sliding, &where, correlate, &k);
}

/* ---- Products ---- */

static void gather(const void *argument, const tz_runs *runs, int64_t line, int64_t pixel,
                   int64_t column) {
    const worker *k = argument;
    k->training->gather_runs(runs, k->x + line, k->scratch + pixel * runs->pitch + column);
}

/* The scratch holds a panel of patches, then a copy of slopes whose rows might collide in cache. */
static void sum_products(const void *step, int64_t task, int thread) {
    const worker k = worker_for(step, task, thread);
    const gathering *g = k.plan;
    const tz_sliding *s = &g->sliding;
    const int64_t panel = k.kernels->panel;
    tz_patches where = patches_of(&k);
    where.group = k.block / (g->map_blocks * g->column_blocks);
    where.pitch = panel + TZ_SKEW;
    const tz_interval pixels = where.pixels,
                      maps = tz_part_of(s->maps, g->map_blocks,
                                        k.block / g->column_blocks % g->map_blocks),
                      panels = tz_part_of(tz_ceil_div(g->size, panel), g->column_blocks,
                                          k.block % g->column_blocks);
    const int64_t filter = where.group * s->maps + maps.begin,
                  chunks = tz_ceil_div(pixels.end - pixels.begin, CHUNK);
    float *slopes = k.scratch + CHUNK * where.pitch;
    const bool is_wide = s->filters > 4L * TZ_SKEW && panels.end - panels.begin > 1;
    memset(k.scratch, 0, CHUNK * (size_t)where.pitch * sizeof(float));
    tz_fetches ahead;
    tz_panel_product p = {.fetches = &ahead,
                          .rows = maps.end - maps.begin,
                          .b = k.scratch,
                          .a_step = 1,
                          .a_pitch = is_wide ? tz_round_up(maps.end - maps.begin, TZ_SKEW) | TZ_SKEW
                                             : s->filters,
                          .b_step = where.pitch,
                          .c_step = g->size};
    for (int64_t chunk = 0; chunk < chunks; chunk++, p.accumulates = true) {
        const tz_interval part = tz_part_of(pixels.end - pixels.begin, chunks, chunk);
        where.pixels = (tz_interval){pixels.begin + part.begin, pixels.begin + part.end};
        p.depth = part.end - part.begin;
        p.a = k.dy + where.pixels.begin * s->filters + filter;
        if (is_wide)
            k.kernels->pack_rows(p.depth, p.rows, p.a, s->filters, slopes, p.a_pitch), p.a = slopes;
        ahead.count = 0;
        tz_plan_fetch(&ahead, k.dy + where.pixels.end * s->filters + filter, p.depth, p.rows,
                      s->filters);
        tz_fetch_lines(&ahead, s, (tz_interval){where.pixels.end, where.pixels.end + p.depth}, k.x);
        tz_spread_fetches(&ahead, tz_ceil_div(p.rows, TZ_TILE_ROWS) * (panels.end - panels.begin));
        for (int64_t column = panels.begin * panel; column < panels.end * panel; column += panel) {
            p.columns = tz_min(panel, g->size - column);
            p.c = k.partial + filter * g->size + column;
            where.columns = (tz_interval){column, column + p.columns};
            tz_visit_runs(s, &where, gather, &k);
            tz_multiply_panel(step, &p);
        }
    }
}

/* ---- Both methods ---- */

static void join_parts(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const tz_step *step = argument;
    const gathering *g = step->sizes;
    const tz_sliding *s = &g->sliding;
    for (int64_t row = begin; row < end; row++) {
        float *sum = tz_scratch_at(step, g->partials + row * g->size);
        float *to = tz_element(step->call.out[0], row * g->size);
        for (int64_t part = 1; part < g->parts; part++)
            tz_training_kernels_of(step)->accumulate(g->size, sum + part * g->rows * g->size, sum);
        if (s->taps == 1 || s->depth == 1)
            memcpy(to, sum, (size_t)g->size * sizeof(float));
        else
            tz_kernels_of(step)->transpose(s->taps, s->depth, sum, s->depth, to, s->taps);
    }
}

static tazza_status run(const tz_step *step) {
    const gathering *g = step->sizes;
    if (!g->task) {
        if (g->by_squares)
            tz_run_square_sums(g->by_squares, step);
        else if (g->tiny)
            tz_run_tiny_sums(g->tiny, step);
        else
            memset(step->call.out[0]->data, 0, tz_bytes(step->call.out[0]));
        return TAZZA_OK;
    }
    tz_parallel(g->threaded ? step->host->pool : NULL,
                g->parts * g->sliding.groups * g->map_blocks * g->column_blocks, g->task, step);
    if (g->partials >= 0) tz_split(step->host, g->rows, g->size * g->parts / 2, join_parts, step);
    return TAZZA_OK;
}

static void plan_patches(const tz_step *step, gathering *g) {
    const tz_sliding *s = &g->sliding;
    g->task = s->is_depthwise ? sum_depthwise : sum_products;
    if (!s->is_depthwise) {
        g->map_blocks = tz_ceil_div(s->maps, MOST_MAPS);
        g->column_blocks = tz_ceil_div(g->size, MOST_COLUMNS);
        g->thread_scratch = CHUNK * (tz_kernels_of(step)->panel + TZ_SKEW) +
                            CHUNK * (tz_round_up(MOST_MAPS, TZ_SKEW) | TZ_SKEW);
    }
    const int64_t blocks = s->groups * g->map_blocks * g->column_blocks;
    g->parts = tz_max(tz_min(TASKS / blocks, s->batch * s->outputs / LEAST_PART), 1);
}

static void plan(tz_step *step, tz_arena *arena) {
    const tz_node *node = step->call.node;
    const tz_data *dy = step->call.in[0], *x = step->call.in[1], *dw = step->call.out[0];
    gathering *g = TZ_NEW(arena, gathering, 1);
    step->sizes = g;
    if (!dy->count || !x->count) return;
    g->sliding =
        tz_sliding_make(arena, tz_window_resolve(node, x->rank - 2, x->dims + 1, dw->dims + 2), x,
                        dw, tz_attr_int(node, "group"));
    const tz_sliding *s = &g->sliding;
    g->size = s->taps * s->depth;
    g->rows = s->groups * s->maps;
    g->map_blocks = g->column_blocks = 1;
    if (tz_winograd_pays(step->host, s))
        g->by_squares = tz_plan_square_sums(step, arena, s);
    else if (tz_is_tiny(s))
        g->tiny = tz_plan_tiny_sums(step, arena, s);
    if (g->by_squares || g->tiny) return;
    plan_patches(step, g);
    const bool is_in_order = g->parts == 1 && (s->taps == 1 || s->depth == 1);
    g->partials = is_in_order ? -1 : tz_reserve_floats(step, dw->count, g->parts);
    g->scratch =
        tz_reserve_floats(step, tz_max(g->thread_scratch, 1), tz_pool_size(step->host->pool));
    g->threaded =
        tz_task_count(step->host, (double)dw->count * (double)(s->batch * s->outputs) / 16) > 1;
}

tz_workload tz_prepare_weight_gradient(tz_arena *arena, const tz_host *host, const tz_node *node) {
    (void)arena, (void)host, (void)node;
    static const tz_kernel kernel = {"weight_gradient", plan, run};
    return (tz_workload){.kernel = &kernel};
}
