/* Winograd's F(4x4, 3x3) on filters that change. Transformed, they are four times as large. If they
 * still fit in cache, each thread keeps them all, and takes a few squares at a time through every
 * stage. Otherwise many squares are transformed first, and the filters piece by piece. */
#include "backends/cpu/training/correlation.h"

enum {
    POINTS = TZ_WINOGRAD_POINTS,
    TOGETHER = 16, /* channels of the filters that are transposed at once */
    PIECE = 64,    /* and that are multiplied at once */
    FEW_SQUARES = 4 * TZ_TILE_ROWS,
    MANY_SQUARES = 22 * TZ_TILE_ROWS,
};

typedef struct winograd {
    tz_correlation base;
    tz_squares squares;
    bool keeps_filters;
    int64_t panels, blocks, parts; /* the last of a block, for each panel */
    int64_t weight_step;           /* between the points of a panel */
    tz_points sums;
    int64_t shared, scratch, thread_scratch, inputs_at, sums_at;
} winograd;

/* A thread's scratch starts with whether it has the filters yet, and then with those. */
typedef struct worker {
    const winograd *plan;
    const tz_step *step;
    const tz_kernels *kernels;
    float *scratch;
    tz_interval squares;
    const float *inputs; /* of those */
    int64_t column, columns;
    tz_fetches ahead;
} worker;

static void choose_panel(worker *k, int64_t panel) {
    k->column = panel * k->kernels->panel;
    k->columns = tz_min(k->kernels->panel, k->plan->base.filters - k->column);
}

static tz_filter_piece piece_of(const worker *k, tz_interval channels) {
    return (tz_filter_piece){
        &k->plan->base, k->step, {k->column, k->column + k->columns}, channels};
}

static void transform_filters(const worker *k, tz_interval channels, float *to) {
    const int64_t width = tz_packed_width(k->kernels, k->columns);
    _Alignas(TZ_ALIGNMENT) float taps[TOGETHER * 9 * TZ_WIDEST_PANEL];
    for (int64_t first = channels.begin; first < channels.end; first += TOGETHER) {
        const tz_filter_piece piece =
            piece_of(k, (tz_interval){first, tz_min(first + TOGETHER, channels.end)});
        tz_load_taps(&piece, taps);
        for (int64_t i = 0; first + i < piece.channels.end; i++, to += width)
            k->kernels->winograd_filter(taps + i * 9 * width, width, to, k->plan->weight_step);
    }
}

static void fetch_results(worker *k) {
    const tz_epilogue_plan *epilogue = &k->plan->base.epilogue;
    const tz_squares *q = &k->plan->squares;
    tz_finish head;
    tz_epilogue_head(epilogue, k->step, 0, k->column, &head);
    for (int i = 0; i < tz_operand_count(&head); i++)
        tz_fetch_results(&k->ahead, q, k->squares, head.addends[i], k->columns,
                         head.addend_steps[i]);
    tz_fetch_results(&k->ahead, q, k->squares, tz_epilogue_target(epilogue, k->step) + k->column,
                     k->columns, epilogue->pitch);
}

static void multiply(worker *k, tz_interval channels, const float *weights) {
    const winograd *w = k->plan;
    const tz_points *inputs = &w->squares.inputs;
    const int64_t width = tz_packed_width(k->kernels, k->columns);
    tz_panel_product p = {.rows = k->squares.end - k->squares.begin,
                          .columns = width,
                          .depth = channels.end - channels.begin,
                          .a_step = inputs->pitch,
                          .b_step = width,
                          .c_step = w->sums.pitch,
                          .accumulates = channels.begin > 0,
                          .fetches = &k->ahead};
    const int64_t tiles = tz_ceil_div(p.rows, TZ_TILE_ROWS);
    tz_spread_fetches(&k->ahead, POINTS * tiles);
    const int lasting = k->ahead.count;
    for (int64_t point = 0; point < POINTS; point++, k->ahead.count = lasting) {
        p.a = k->inputs + point * inputs->step + channels.begin;
        p.b = weights + point * w->weight_step;
        p.c = k->scratch + w->sums_at + point * w->sums.step;
        p.next_b = p.b + w->weight_step;
        if (!w->keeps_filters)
            tz_plan_fetch(&k->ahead, p.a + inputs->step, p.rows, p.depth, p.a_step);
        tz_spread_fetches(&k->ahead, tiles);
        tz_multiply_panel(k->step, &p);
    }
    k->ahead.count = 0;
}

static void finish_squares(const worker *k) {
    const winograd *w = k->plan;
    const tz_epilogue_plan *epilogue = &w->base.epilogue;
    const int64_t width = w->base.sweep.output[1];
    const float *sums = k->scratch + w->sums_at;
    int64_t at[3], pixels[2];
    tz_unravel(3, w->squares.grid, k->squares.begin, at);
    for (int64_t i = k->squares.begin; i < k->squares.end; i++, sums += w->sums.pitch) {
        const int64_t pixel = tz_square_pixels(&w->squares, at, pixels);
        tz_finish head;
        tz_epilogue_head(epilogue, k->step, pixel, k->column, &head);
        k->kernels->winograd_output(
            sums, w->sums.step, k->columns, pixels, width, epilogue->pitch,
            tz_epilogue_target(epilogue, k->step) + pixel * epilogue->pitch + k->column, &head);
        for (int64_t y = 0; epilogue->on_tiles && y < pixels[0]; y++)
            tz_epilogue_block(epilogue, k->step, pixel + y * width, k->column, pixels[1],
                              k->columns);
        tz_next_index(3, w->squares.grid, at);
    }
}

/* ---- With all filters kept ---- */

static void run_few_squares(const void *argument, int64_t task, int thread) {
    worker k = *(const worker *)argument;
    const winograd *w = k.plan;
    const float *images = k.step->call.in[0]->data;
    const tz_interval channels = {0, w->base.sweep.channels};
    k.scratch += thread * w->thread_scratch;
    k.squares = tz_part_of(w->squares.count, w->blocks, task);
    k.inputs = k.scratch + w->inputs_at;
    tz_transform_squares(k.kernels, &w->squares, k.squares, images, k.scratch + w->inputs_at);
    for (int64_t panel = 0; panel < w->panels; panel++) {
        float *weights = k.scratch + TZ_SKEW + panel * POINTS * w->weight_step;
        choose_panel(&k, panel);
        if (k.scratch[0] == 0) transform_filters(&k, channels, weights);
        fetch_results(&k);
        if (panel + 1 == w->panels)
            tz_fetch_inputs(&k.ahead, &w->squares,
                            tz_part_of(w->squares.count, w->blocks, task + 1), images);
        multiply(&k, channels, weights);
        finish_squares(&k);
    }
    k.scratch[0] = 1;
}

/* ---- With the filters in pieces ---- */

static void transform_shared(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const worker *k = argument;
    const winograd *w = k->plan;
    tz_transform_squares(k->kernels, &w->squares,
                         (tz_interval){k->squares.begin + begin, k->squares.begin + end},
                         k->step->call.in[0]->data,
                         tz_scratch_at(k->step, w->shared + begin * w->squares.inputs.pitch));
}

static void run_panel(const void *argument, int64_t task, int thread) {
    worker k = *(const worker *)argument;
    const winograd *w = k.plan;
    const tz_correlation *c = &w->base;
    const tz_interval part =
        tz_part_of(k.squares.end - k.squares.begin, w->parts, task / w->panels);
    k.scratch += thread * w->thread_scratch;
    k.squares = (tz_interval){k.squares.begin + part.begin, k.squares.begin + part.end};
    k.inputs = tz_scratch_at(k.step, w->shared + part.begin * w->squares.inputs.pitch);
    choose_panel(&k, task % w->panels);
    for (int64_t first = 0; first < c->sweep.channels; first += PIECE) {
        const tz_interval channels = {first, tz_min(first + PIECE, c->sweep.channels)};
        const tz_filter_piece piece = piece_of(&k, channels);
        transform_filters(&k, channels, k.scratch + TZ_SKEW);
        tz_fetch_next_piece(&k.ahead, &piece);
        if (channels.end == c->sweep.channels) fetch_results(&k);
        multiply(&k, channels, k.scratch + TZ_SKEW);
    }
    finish_squares(&k);
}

/* ---- Either way ---- */

static tazza_status run(const tz_correlation *c, const tz_step *step) {
    const winograd *w = (const winograd *)c;
    tz_pool *pool = step->host->pool;
    worker k = {w, step, tz_kernels_of(step), .scratch = tz_scratch_at(step, w->scratch)};
    for (int i = 0; i < tz_pool_size(pool); i++) k.scratch[i * w->thread_scratch] = 0;
    if (w->keeps_filters) tz_parallel(pool, w->blocks, run_few_squares, &k);
    for (int64_t block = 0; !w->keeps_filters && block < w->blocks; block++) {
        k.squares = tz_part_of(w->squares.count, w->blocks, block);
        tz_split(step->host, k.squares.end - k.squares.begin, 16 * c->sweep.channels,
                 transform_shared, &k);
        tz_parallel(pool, w->panels * w->parts, run_panel, &k);
    }
    return tz_epilogue_end(&c->epilogue, step);
}

const tz_correlation *tz_plan_winograd(tz_step *step, tz_arena *arena, const tz_correlation *c) {
    const int64_t threads = tz_pool_size(step->host->pool), panel = tz_kernels_of(step)->panel,
                  cache = step->host->l2_size / (int64_t)sizeof(float),
                  channels = c->sweep.channels;
    winograd *w = TZ_NEW(arena, winograd, 1);
    w->base = *c;
    w->base.run = run;
    w->squares = tz_squares_of(&c->sweep, c->batch);
    w->panels = tz_ceil_div(c->filters, panel);
    w->sums = tz_points_for(panel);
    const int64_t count = w->squares.count;
    w->keeps_filters = POINTS * channels * c->filters <= 3 * cache;
    w->weight_step = (w->keeps_filters ? channels : PIECE) * panel + TZ_SKEW;
    w->blocks = tz_ceil_div(count, w->keeps_filters ? FEW_SQUARES : MANY_SQUARES);
    if (w->keeps_filters) w->blocks = tz_min(tz_round_up(w->blocks, threads), count);
    const int64_t block = tz_ceil_div(count, w->blocks), inputs = block * w->squares.inputs.pitch;
    w->parts =
        tz_min(w->panels < 2 * threads && w->panels % threads ? threads : 1, count / w->blocks);
    w->inputs_at = TZ_SKEW + (w->keeps_filters ? w->panels : 1) * POINTS * w->weight_step;
    w->sums_at = w->inputs_at + (w->keeps_filters ? inputs : 0);
    w->thread_scratch = w->sums_at + block * w->sums.pitch;
    w->scratch = tz_reserve_floats(step, w->thread_scratch, threads);
    if (!w->keeps_filters) w->shared = tz_reserve_floats(step, inputs, 1);
    return &w->base;
}
