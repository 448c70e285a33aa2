/* 3x3 convolution on images so small that most taps fall on padding. Each tap that joins an input
 * pixel to an output pixel is a product over the batch. The weights, which then take longer to read
 * than to use, pass through the cache once, in pieces. */
#include <string.h>

#include "backends/cpu/training/correlation.h"

enum { TAPS = 9, MOST_OUTPUTS = 9, PIECE = 64, MOST_MAPS = 48, MOST_IMAGES = 128 };

typedef struct link {
    int64_t tap, input, output;
} link;

struct tz_tiny {
    tz_correlation base; /* only if the filters are given */
    tz_sliding sliding;
    int count;
    link links[TAPS * MOST_OUTPUTS]; /* by tap */
    int64_t panels, parts, scratch, thread_scratch;
};

bool tz_is_tiny(const tz_sliding *s) {
    return s->window.rank == 2 && s->window.kernel[0] == 3 && s->window.kernel[1] == 3 &&
           s->groups == 1 && !s->is_depthwise && s->batch && s->outputs &&
           s->inputs <= 4L * MOST_OUTPUTS && s->outputs <= MOST_OUTPUTS &&
           tz_min(s->channels, s->filters) >= TZ_WINOGRAD_CHANNELS;
}

static tz_tiny *plan_links(tz_arena *arena, const tz_sliding *s) {
    const tz_window *w = &s->window;
    tz_tiny *t = TZ_NEW(arena, tz_tiny, 1);
    t->sliding = *s;
    for (int64_t i = 0; i < TAPS * s->outputs; i++) {
        link l = {i / s->outputs, 0, i % s->outputs};
        const int64_t taps[] = {l.tap / 3, l.tap % 3},
                      at[] = {l.output / w->output[1], l.output % w->output[1]};
        bool is_inside = true;
        for (int axis = 0; axis < 2; axis++) {
            const int64_t place =
                at[axis] * w->stride[axis] + taps[axis] * w->dilation[axis] - w->pad_begin[axis];
            is_inside &= place >= 0 && place < w->input[axis];
            l.input = l.input * w->input[axis] + place;
        }
        if (is_inside) t->links[t->count++] = l;
    }
    return t;
}

typedef struct job {
    const tz_tiny *plan;
    const tz_step *step;
} job;

/* ---- Forwards, and the gradient of the input ---- */

static void convolve(const void *argument, int64_t task, int thread) {
    const tz_tiny *t = ((const job *)argument)->plan;
    const tz_step *step = ((const job *)argument)->step;
    const tz_correlation *c = &t->base;
    const tz_sliding *s = &t->sliding;
    const tz_kernels *kernels = tz_kernels_of(step);
    const tz_interval images = tz_part_of(s->batch, t->parts, task / t->panels);
    const int64_t column = task % t->panels * kernels->panel,
                  columns = tz_min(kernels->panel, c->filters - column),
                  width = tz_packed_width(kernels, columns), depth = c->sweep.channels,
                  pitch = c->epilogue.pitch;
    const int64_t read = c->flips ? s->outputs : s->inputs,
                  written = c->flips ? s->inputs : s->outputs;
    const int64_t first = images.begin * written, pixels = (images.end - images.begin) * written;
    const float *x = tz_element(step->call.in[0], images.begin * read * depth);
    float *y = tz_epilogue_target(&c->epilogue, step) + first * pitch + column;
    float *taps = tz_scratch_at(step, t->scratch + thread * t->thread_scratch);
    for (int64_t i = 0; i < pixels; i++) memset(y + i * pitch, 0, (size_t)columns * sizeof *y);
    tz_fetches ahead;
    tz_panel_product p = {images.end - images.begin, columns,
                          .a_step = read * depth,    .b_step = TAPS * width,
                          .c_step = written * pitch, .accumulates = true,
                          .fetches = &ahead};
    for (int64_t channel = 0; channel < depth; channel += PIECE) {
        p.depth = tz_min(PIECE, depth - channel);
        const tz_filter_piece piece = {
            c, step, {column, column + columns}, {channel, channel + p.depth}};
        tz_load_taps(&piece, taps);
        ahead.count = 0;
        tz_fetch_next_piece(&ahead, &piece);
        tz_spread_fetches(&ahead, t->count * tz_ceil_div(p.rows, TZ_TILE_ROWS));
        for (const link *l = t->links; l < t->links + t->count; l++) {
            p.a = x + (c->flips ? l->output : l->input) * depth + channel;
            p.b = taps + (c->flips ? TAPS - 1 - l->tap : l->tap) * width;
            p.c = y + (c->flips ? l->input : l->output) * pitch;
            tz_multiply_panel(step, &p);
        }
    }
    tz_finish head;
    tz_epilogue_head(&c->epilogue, step, first, column, &head);
    tz_training_kernels_of(step)->finish_rows(&head, pixels, columns, y, pitch);
    tz_epilogue_block(&c->epilogue, step, first, column, pixels, columns);
}

static tazza_status run(const tz_correlation *c, const tz_step *step) {
    const tz_tiny *t = (const tz_tiny *)c;
    tz_parallel(step->host->pool, t->panels * t->parts, convolve, &(job){t, step});
    return tz_epilogue_end(&c->epilogue, step);
}

const tz_correlation *tz_plan_tiny(tz_step *step, tz_arena *arena, const tz_sliding *s,
                                   const tz_correlation *c) {
    const int64_t threads = tz_pool_size(step->host->pool), panel = tz_kernels_of(step)->panel;
    tz_tiny *t = plan_links(arena, s);
    t->base = *c;
    t->base.run = run;
    t->panels = tz_ceil_div(c->filters, panel);
    t->parts = tz_max(tz_ceil_div(s->batch, MOST_IMAGES), tz_min(threads / t->panels, s->batch));
    t->thread_scratch = TAPS * panel * PIECE;
    t->scratch = tz_reserve_floats(step, t->thread_scratch, threads);
    return &t->base;
}

/* ---- The gradient of the weights ---- */

/* The scratch has the sums as [filter, tap, channel]. */
static void sum_links(const void *argument, int64_t task, int thread) {
    const tz_tiny *t = ((const job *)argument)->plan;
    const tz_step *step = ((const job *)argument)->step;
    const tz_sliding *s = &t->sliding;
    const tz_kernels *kernels = tz_kernels_of(step);
    const tz_interval maps = tz_part_of(s->filters, t->parts, task % t->parts);
    const int64_t panel = kernels->panel, column = task / t->parts * panel;
    float *sums = tz_scratch_at(step, t->scratch + thread * t->thread_scratch);
    float *to = tz_element(step->call.out[0], (maps.begin * s->channels + column) * TAPS);
    tz_fetches ahead = {0};
    tz_panel_product p = {maps.end - maps.begin,
                          tz_min(panel, s->channels - column),
                          .a_step = 1,
                          .b_step = panel,
                          .c_step = TAPS * panel,
                          .a_pitch = s->outputs * s->filters,
                          .accumulates = true,
                          .fetches = &ahead};
    float *images = sums + MOST_MAPS * p.c_step;
    p.b = images;
    memset(sums, 0, (size_t)(p.rows * p.c_step) * sizeof *sums);
    tz_plan_fetch(&ahead, to, p.rows, TAPS * p.columns, TAPS * s->channels);
    tz_spread_fetches(&ahead, t->count * tz_ceil_div(p.rows, TZ_TILE_ROWS));
    for (int64_t image = 0; image < s->batch; image += p.depth) {
        p.depth = tz_min(s->batch - image, PIECE);
        for (const link *l = t->links; l < t->links + t->count; l++) {
            kernels->pack_rows(
                p.depth, p.columns,
                tz_element(step->call.in[1], (image * s->inputs + l->input) * s->channels + column),
                s->inputs * s->channels, images, panel);
            p.a = tz_element(step->call.in[0],
                             (image * s->outputs + l->output) * s->filters + maps.begin);
            p.c = sums + l->tap * panel;
            tz_multiply_panel(step, &p);
        }
    }
    for (int64_t row = 0; row < p.rows; row++)
        kernels->transpose(TAPS, p.columns, sums + row * p.c_step, panel,
                           to + row * s->channels * TAPS, TAPS);
}

const tz_tiny *tz_plan_tiny_sums(tz_step *step, tz_arena *arena, const tz_sliding *s) {
    const int64_t panel = tz_kernels_of(step)->panel;
    tz_tiny *t = plan_links(arena, s);
    t->panels = tz_ceil_div(s->channels, panel);
    t->parts = tz_ceil_div(s->filters, MOST_MAPS);
    t->thread_scratch = (MOST_MAPS * TAPS + PIECE) * panel;
    t->scratch = tz_reserve_floats(step, t->thread_scratch, tz_pool_size(step->host->pool));
    return t;
}

void tz_run_tiny_sums(const tz_tiny *t, const tz_step *step) {
    tz_parallel(step->host->pool, t->panels * t->parts, sum_links, &(job){t, step});
}
