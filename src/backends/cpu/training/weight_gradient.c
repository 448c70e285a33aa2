/* The gradient of a convolution's weights: the sum, over all outputs, of a slope times a patch.
 * Each method sums parts of the outputs apart, as patches. The parts follow from the shapes alone,
 * so the thread count never changes the order of a sum. */
#include <string.h>

#include "backends/cpu/pack.h"
#include "backends/cpu/training/correlation.h"

enum {
    POINTS = TZ_WINOGRAD_POINTS,
    TASKS = 16,       /* that are wished for */
    LEAST_PART = 512, /* outputs */
    LEAST_SQUARES = 96,
    MOST_MAPS = 132, /* of a block */
    MOST_COLUMNS = 640,
    CHUNK = 256, /* outputs that are multiplied at once */
};

typedef struct gathering {
    tz_sliding sliding;
    tz_task *task;
    int64_t size, rows; /* of a patch, and how many the result has */
    int64_t parts, map_blocks, column_blocks;
    int64_t partials, scratch, thread_scratch;
    bool threaded;
    /* Only for Winograd's method. */
    tz_sweep sweep;
    tz_squares squares;
    int64_t chunk, slope_point, slope_step, sum_point, slopes, sums;
    const int64_t *slope_columns;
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

/* The scratch holds a panel of patches, then the slopes with a row for each filter. */
static void sum_products(const void *step, int64_t task, int thread) {
    const worker k = worker_for(step, task, thread);
    const gathering *g = k.plan;
    const tz_sliding *s = &g->sliding;
    const int64_t panel = k.kernels->panel;
    tz_patches where = patches_of(&k);
    where.group = k.block / (g->map_blocks * g->column_blocks);
    where.pitch = panel;
    const tz_interval pixels = where.pixels,
                      maps = tz_part_of(s->maps, g->map_blocks,
                                        k.block / g->column_blocks % g->map_blocks),
                      panels = tz_part_of(tz_ceil_div(g->size, panel), g->column_blocks,
                                          k.block % g->column_blocks);
    const int64_t filter = where.group * s->maps + maps.begin,
                  chunks = tz_ceil_div(pixels.end - pixels.begin, CHUNK);
    float *slopes = k.scratch + CHUNK * panel;
    memset(k.scratch, 0, CHUNK * (size_t)panel * sizeof(float));
    tz_panel_product p = {.rows = maps.end - maps.begin,
                          .a = slopes,
                          .b = k.scratch,
                          .a_step = CHUNK + TZ_SKEW,
                          .b_step = panel,
                          .c_step = g->size};
    for (int64_t chunk = 0; chunk < chunks; chunk++, p.accumulates = true) {
        const tz_interval part = tz_part_of(pixels.end - pixels.begin, chunks, chunk);
        where.pixels = (tz_interval){pixels.begin + part.begin, pixels.begin + part.end};
        p.depth = part.end - part.begin;
        k.kernels->transpose(p.depth, p.rows, k.dy + where.pixels.begin * s->filters + filter,
                             s->filters, slopes, p.a_step);
        for (int64_t column = panels.begin * panel; column < panels.end * panel; column += panel) {
            p.columns = tz_min(panel, g->size - column);
            p.c = k.partial + filter * g->size + column;
            where.columns = (tz_interval){column, column + p.columns};
            tz_visit_runs(s, &where, gather, &k);
            tz_multiply_panel(k.kernels, &p);
        }
    }
}

/* ---- Winograd's method: at each of its points, a product over the squares ---- */

static void transform_slopes(const worker *k, tz_interval which, tz_interval maps) {
    const gathering *g = k->plan;
    const int64_t filters = g->sliding.filters;
    float *to = k->scratch + g->slopes;
    int64_t at[3], pixels[2];
    tz_unravel(3, g->squares.grid, which.begin, at);
    for (int64_t i = which.begin; i < which.end; i++, to += g->slope_step) {
        const int64_t pixel = tz_square_pixels(&g->sweep, at, pixels);
        k->training->winograd_slopes(k->dy + pixel * filters + maps.begin, maps.end - maps.begin,
                                     pixels, g->sweep.output[1], filters, to, g->slope_point);
        tz_next_index(3, g->squares.grid, at);
    }
}

/* The scratch holds the inputs, the slopes, and the sums as [point, panel, filter, channel]. */
static void sum_squares(const void *step, int64_t task, int thread) {
    const worker k = worker_for(step, task, thread);
    const gathering *g = k.plan;
    const int64_t panel = k.kernels->panel, channels = g->sliding.channels;
    const tz_interval all = tz_part_of(g->squares.count, g->parts, k.part),
                      maps = tz_part_of(g->sliding.maps, g->map_blocks, k.block);
    const int64_t chunks = tz_ceil_div(all.end - all.begin, g->chunk);
    tz_panel_product p = {.rows = maps.end - maps.begin,
                          .a_step = 1,
                          .b_step = g->squares.step,
                          .c_step = panel,
                          .a_columns = g->slope_columns};
    float *sums = k.scratch + g->sums;
    for (int64_t chunk = 0; chunk < chunks; chunk++, p.accumulates = true) {
        tz_interval which = tz_part_of(all.end - all.begin, chunks, chunk);
        which = (tz_interval){all.begin + which.begin, all.begin + which.end};
        tz_transform_squares(k.kernels, &g->sweep, &g->squares, which, k.x, k.scratch);
        transform_slopes(&k, which, maps);
        p.depth = which.end - which.begin;
        for (int64_t point = 0; point < POINTS; point++) {
            p.a = k.scratch + g->slopes + point * g->slope_point;
            for (int64_t column = 0; column < channels; column += panel) {
                p.columns = tz_packed_width(k.kernels, tz_min(panel, channels - column));
                p.b = k.scratch + point * g->squares.point_step + column;
                p.c = sums + point * g->sum_point + column * p.rows;
                tz_multiply_panel(k.kernels, &p);
            }
        }
    }
    for (int64_t column = 0; column < channels; column += panel)
        for (int64_t row = 0; row < p.rows; row++)
            k.training->winograd_taps(sums + column * p.rows + row * panel, g->sum_point,
                                      tz_min(panel, channels - column),
                                      k.partial + (maps.begin + row) * g->size + column, channels);
}

static void plan_squares(tz_step *step, tz_arena *arena, gathering *g) {
    const tz_kernels *kernels = tz_kernels_of(step);
    const tz_sliding *s = &g->sliding;
    g->task = sum_squares;
    g->sweep = tz_sweep_of(&s->window, s->channels);
    g->squares = tz_squares_of(kernels, &g->sweep, s->batch);
    g->map_blocks = tz_ceil_div(s->maps, s->channels > 256 ? 66 : MOST_MAPS);
    g->parts = tz_max(tz_min(TASKS / 2 / g->map_blocks, g->squares.count / LEAST_SQUARES), 1);
    g->chunk = 48;
    const int64_t maps = tz_ceil_div(s->maps, g->map_blocks);
    g->slope_point = tz_packed_width(kernels, maps);
    g->slope_step = POINTS * g->slope_point + TZ_SKEW;
    g->sum_point = maps * tz_round_up(s->channels, kernels->panel) + TZ_SKEW;
    g->slopes = g->chunk * g->squares.step;
    g->sums = g->slopes + g->chunk * g->slope_step;
    g->thread_scratch = g->sums + POINTS * g->sum_point;
    int64_t *columns = TZ_NEW(arena, int64_t, g->chunk);
    for (int64_t i = 0; i < g->chunk; i++) columns[i] = i * g->slope_step;
    g->slope_columns = columns;
}

/* ---- All methods ---- */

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
        g->thread_scratch = CHUNK * tz_kernels_of(step)->panel + MOST_MAPS * (CHUNK + TZ_SKEW);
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
        plan_squares(step, arena, g);
    else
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
