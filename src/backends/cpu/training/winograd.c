/* Winograd's F(4x4, 3x3) on filters that change. Transformed, they are four times as large, so each
 * thread transforms only a group of panels, and passes its squares over that while it is in cache.
 */
#include "backends/cpu/pack.h"
#include "backends/cpu/training/correlation.h"

enum {
    SIDE = TZ_WINOGRAD_SIDE,
    POINTS = TZ_WINOGRAD_POINTS,
    TOGETHER = 16, /* channels of the filters that are transposed at once */
    WIDEST_PANEL = 64,
    /* As so many products of each pair of channels. */
    SQUARE_COST = 48,
    FILTER_COST = 300,
};

bool tz_winograd_pays(const tz_host *host, const tz_sliding *s) {
    const tz_window *w = &s->window;
    if (!host->optimize || s->groups != 1 || s->is_depthwise || !tz_has_unit_strides(s) ||
        tz_min(s->channels, s->filters) < TZ_WINOGRAD_CHANNELS || w->kernel[0] != 3 ||
        w->kernel[1] != 3 || w->dilation[0] != 1 || w->dilation[1] != 1)
        return false;
    const int64_t squares = tz_ceil_div(w->output[0], SIDE) * tz_ceil_div(w->output[1], SIDE);
    return s->batch * squares * SQUARE_COST + FILTER_COST < s->batch * s->outputs * 9;
}

tz_squares tz_squares_of(const tz_kernels *kernels, const tz_sweep *s, int64_t batch) {
    tz_squares q = {{batch, tz_ceil_div(s->output[0], SIDE), tz_ceil_div(s->output[1], SIDE)},
                    .point_step = tz_packed_width(kernels, s->channels)};
    q.count = tz_dims_product(q.grid, 0, 3);
    q.step = POINTS * q.point_step + TZ_SKEW;
    return q;
}

void tz_transform_squares(const tz_kernels *kernels, const tz_sweep *s, const tz_squares *q,
                          tz_interval which, const float *images, float *to) {
    int64_t at[3];
    tz_unravel(3, q->grid, which.begin, at);
    for (int64_t i = which.begin; i < which.end; i++, tz_next_index(3, q->grid, at), to += q->step)
        kernels->winograd_input(s, images + at[0] * s->input[0] * s->input[1] * s->channels,
                                at[1] * SIDE - s->pad_begin[0], at[2] * SIDE - s->pad_begin[1], to,
                                q->point_step);
}

int64_t tz_square_pixels(const tz_sweep *s, const int64_t *at, int64_t *pixels) {
    for (int axis = 0; axis < 2; axis++)
        pixels[axis] = tz_min(SIDE, s->output[axis] - at[axis + 1] * SIDE);
    return (at[0] * s->output[0] + at[1] * SIDE) * s->output[1] + at[2] * SIDE;
}

typedef struct winograd {
    tz_correlation base;
    tz_squares squares;
    int64_t panels, groups, blocks;
    int64_t weight_step, sum_step; /* between points of a panel, and between squares */
    int64_t scratch, thread_scratch, weights, inputs, sums;
} winograd;

/* A thread's scratch starts with the group whose filters it holds. */
typedef struct worker {
    const winograd *plan;
    const tz_step *step;
    const tz_kernels *kernels;
    float *scratch;
} worker;

static void transform_filters(const worker *k, int64_t column, float *to) {
    const winograd *w = k->plan;
    const int64_t channels = w->base.sweep.channels, filters = w->base.filters;
    const int64_t columns = tz_min(k->kernels->panel, filters - column),
                  width = tz_packed_width(k->kernels, columns);
    const float *given = k->step->call.in[1]->data;
    _Alignas(TZ_ALIGNMENT) float taps[TOGETHER * 9 * WIDEST_PANEL];
    for (int64_t i = 0; columns < width && i < TOGETHER * 9 * width; i++) taps[i] = 0;
    for (int64_t c = 0; c < channels; c++) {
        float *own = taps + (w->base.flips ? 0 : c % TOGETHER * 9 * width);
        if (w->base.flips)
            k->kernels->transpose(columns, 9, given + (c * filters + column) * 9, 9,
                                  own + 8 * width, -width);
        else if (c % TOGETHER == 0)
            k->kernels->transpose(columns, tz_min(TOGETHER, channels - c) * 9,
                                  given + (column * channels + c) * 9, channels * 9, own, width);
        k->kernels->winograd_filter(own, width, to + c * width, w->weight_step);
    }
}

static void finish_squares(const worker *k, tz_interval which, int64_t column, int64_t columns) {
    const winograd *w = k->plan;
    const tz_epilogue_plan *epilogue = &w->base.epilogue;
    const int64_t width = w->base.sweep.output[1];
    const float *sums = k->scratch + w->sums;
    int64_t at[3], pixels[2];
    tz_unravel(3, w->squares.grid, which.begin, at);
    for (int64_t i = which.begin; i < which.end; i++, sums += w->sum_step) {
        const int64_t pixel = tz_square_pixels(&w->base.sweep, at, pixels);
        tz_finish head;
        tz_epilogue_head(epilogue, k->step, pixel, column, &head);
        k->kernels->winograd_output(
            sums, k->kernels->panel, columns, pixels, width, epilogue->pitch,
            tz_epilogue_target(epilogue, k->step) + pixel * epilogue->pitch + column, &head);
        for (int64_t y = 0; y < pixels[0]; y++)
            tz_epilogue_block(epilogue, k->step, pixel + y * width, column, pixels[1], columns);
        tz_next_index(3, w->squares.grid, at);
    }
}

static void multiply(const worker *k, tz_interval which, int64_t column, const float *weights) {
    const winograd *w = k->plan;
    const int64_t columns = tz_min(k->kernels->panel, w->base.filters - column),
                  width = tz_packed_width(k->kernels, columns);
    tz_panel_product p = {.rows = which.end - which.begin,
                          .columns = width,
                          .depth = w->base.sweep.channels,
                          .a_step = w->squares.step,
                          .b_step = width,
                          .c_step = w->sum_step};
    for (int64_t point = 0; point < POINTS; point++) {
        p.a = k->scratch + w->inputs + point * w->squares.point_step;
        p.b = weights + point * w->weight_step;
        p.c = k->scratch + w->sums + point * k->kernels->panel;
        p.next_b = p.b + w->weight_step;
        tz_multiply_panel(k->kernels, &p);
    }
    finish_squares(k, which, column, columns);
}

static void run_block(const void *argument, int64_t task, int thread) {
    worker k = *(const worker *)argument;
    const winograd *w = k.plan;
    k.scratch += thread * w->thread_scratch;
    const int64_t group = task / w->blocks, panel = k.kernels->panel;
    const tz_interval panels = tz_part_of(w->panels, w->groups, group),
                      which = tz_part_of(w->squares.count, w->blocks, task % w->blocks);
    tz_transform_squares(k.kernels, &w->base.sweep, &w->squares, which, k.step->call.in[0]->data,
                         k.scratch + w->inputs);
    float *weights = k.scratch + w->weights;
    for (int64_t p = panels.begin; p < panels.end; p++, weights += POINTS * w->weight_step) {
        if (k.scratch[0] != (float)group) transform_filters(&k, p * panel, weights);
        multiply(&k, which, p * panel, weights);
    }
    k.scratch[0] = (float)group;
}

static tazza_status run(const tz_correlation *c, const tz_step *step) {
    const winograd *w = (const winograd *)c;
    const worker k = {w, step, tz_kernels_of(step), tz_scratch_at(step, w->scratch)};
    for (int i = 0; i < tz_pool_size(step->host->pool); i++) k.scratch[i * w->thread_scratch] = -1;
    tz_parallel(step->host->pool, w->groups * w->blocks, run_block, &k);
    return tz_epilogue_end(&c->epilogue, step);
}

const tz_correlation *tz_plan_winograd(tz_step *step, tz_arena *arena, const tz_correlation *c) {
    const tz_kernels *kernels = tz_kernels_of(step);
    const int64_t threads = tz_pool_size(step->host->pool),
                  cache = step->host->l2_size / (int64_t)sizeof(float);
    winograd *w = TZ_NEW(arena, winograd, 1);
    w->base = *c;
    w->base.run = run;
    w->squares = tz_squares_of(kernels, &c->sweep, c->batch);
    w->panels = tz_ceil_div(c->filters, kernels->panel);
    w->weight_step = c->sweep.channels * kernels->panel + TZ_SKEW;
    w->sum_step = POINTS * (int64_t)kernels->panel + TZ_SKEW;
    /* Each group transforms the images again. */
    w->groups = tz_ceil_div(w->panels, tz_max(5 * cache / (POINTS * w->weight_step), 1));
    const int64_t fitting = cache * 3 / 4 / (w->squares.step + w->sum_step) / TZ_TILE_ROWS;
    w->blocks = tz_ceil_div(w->squares.count, tz_min(tz_max(fitting, 4), 5) * TZ_TILE_ROWS);
    if (w->blocks < 2 * threads) w->groups = tz_min(tz_round_up(w->groups, threads), w->panels);
    if (w->groups % threads) w->blocks = tz_min(tz_round_up(w->blocks, threads), w->squares.count);
    const int64_t block = tz_ceil_div(w->squares.count, w->blocks);
    w->weights = TZ_SKEW;
    w->inputs = w->weights + tz_ceil_div(w->panels, w->groups) * POINTS * w->weight_step;
    w->sums = w->inputs + block * w->squares.step;
    w->thread_scratch = w->sums + block * w->sum_step;
    w->scratch = tz_reserve_floats(step, w->thread_scratch, threads);
    return &w->base;
}
