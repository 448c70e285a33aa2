/* The gradient of 3x3 filters by Winograd's method: at each of its points, a product that sums over
 * the squares. A block of squares is transformed, and then each task adds that block's share to its
 * own filters. Blocks follow from the shapes alone, so the thread count never changes a sum. */
#include "backends/cpu/training/squares.h"

enum { POINTS = TZ_WINOGRAD_POINTS, LEAST_SQUARES = 64, MOST_SQUARES = 128, MOST_MAPS = 66 };
enum { BLOCK_FLOATS = 1 << 21 }; /* that can be hoped to stay in the last cache */

struct tz_square_sums {
    tz_squares squares;
    tz_points slopes;
    int64_t filters, blocks, panels, map_blocks;
    int64_t sum_step; /* between points */
    int64_t inputs_at, slopes_at, sums_at;
};

typedef struct block {
    const tz_square_sums *plan;
    const tz_step *step;
    const tz_kernels *kernels;
    const tz_training_kernels *training;
    tz_interval squares, next;
} block;

static void transform(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const block *k = argument;
    const tz_square_sums *g = k->plan;
    const tz_squares *q = &g->squares;
    const tz_interval which = {k->squares.begin + begin, k->squares.begin + end};
    tz_transform_squares(k->kernels, q, which, k->step->call.in[1]->data,
                         tz_scratch_at(k->step, g->inputs_at + begin * q->inputs.pitch));
    int64_t at[3], pixels[2];
    tz_unravel(3, q->grid, which.begin, at);
    for (int64_t i = begin; i < end; i++, tz_next_index(3, q->grid, at)) {
        const int64_t pixel = tz_square_pixels(q, at, pixels);
        k->training->winograd_slopes(tz_element(k->step->call.in[0], pixel * g->filters),
                                     g->filters, pixels, q->sweep.output[1], g->filters,
                                     tz_scratch_at(k->step, g->slopes_at + i * g->slopes.pitch),
                                     g->slopes.step);
    }
}

static void add_filter(const block *k, const float *sums, int64_t channels, float *to) {
    _Alignas(TZ_ALIGNMENT) float taps[9 * TZ_WIDEST_PANEL], turned[9 * TZ_WIDEST_PANEL];
    k->training->winograd_taps(sums, k->plan->sum_step, channels, taps, TZ_WIDEST_PANEL);
    k->kernels->transpose(9, channels, taps, TZ_WIDEST_PANEL, k->squares.begin ? turned : to, 9);
    if (k->squares.begin) k->training->accumulate(9 * channels, turned, to);
}

/* Each task fetches its share of what the next block will transform. */
static void fetch_next_block(const block *k, int64_t task, tz_fetches *ahead) {
    const tz_square_sums *g = k->plan;
    tz_interval part = tz_part_of(k->next.end - k->next.begin, g->panels * g->map_blocks, task);
    part = (tz_interval){k->next.begin + part.begin, k->next.begin + part.end};
    tz_fetch_inputs(ahead, &g->squares, part, k->step->call.in[1]->data);
    tz_fetch_results(ahead, &g->squares, part, k->step->call.in[0]->data, g->filters, g->filters);
}

static void multiply(const void *argument, int64_t task, int thread) {
    const block *k = argument;
    const tz_square_sums *g = k->plan;
    const tz_points *inputs = &g->squares.inputs;
    const int64_t panel = k->kernels->panel, all = g->squares.sweep.channels,
                  column = task / g->map_blocks * panel, channels = tz_min(panel, all - column);
    const tz_interval maps = tz_part_of(g->filters, g->map_blocks, task % g->map_blocks);
    float *sums = tz_scratch_at(k->step, g->sums_at + thread * (POINTS * g->sum_step));
    float *to = tz_element(k->step->call.out[0], (maps.begin * all + column) * 9);
    tz_fetches ahead = {0};
    tz_panel_product p = {.rows = maps.end - maps.begin,
                          .columns = tz_packed_width(k->kernels, channels),
                          .depth = k->squares.end - k->squares.begin,
                          .a = tz_scratch_at(k->step, g->slopes_at + maps.begin),
                          .b = tz_scratch_at(k->step, g->inputs_at + column),
                          .c = sums,
                          .a_step = 1,
                          .b_step = inputs->pitch,
                          .c_step = panel,
                          .a_pitch = g->slopes.pitch,
                          .fetches = &ahead};
    const int64_t tiles = tz_ceil_div(p.rows, TZ_TILE_ROWS);
    tz_plan_fetch(&ahead, to, p.rows, 9 * channels, 9 * all);
    fetch_next_block(k, task, &ahead);
    tz_spread_fetches(&ahead, POINTS * tiles);
    const int lasting = ahead.count;
    for (int point = 0; point < POINTS; point++, ahead.count = lasting) {
        tz_plan_fetch(&ahead, p.a + g->slopes.step, p.depth, p.rows, g->slopes.pitch);
        tz_plan_fetch(&ahead, p.b + inputs->step, p.depth, p.columns, inputs->pitch);
        tz_spread_fetches(&ahead, tiles);
        tz_multiply_panel(k->step, &p);
        p.a += g->slopes.step, p.b += inputs->step, p.c += g->sum_step;
    }
    for (int64_t row = 0; row < p.rows; row++)
        add_filter(k, sums + row * panel, channels, to + row * all * 9);
}

void tz_run_square_sums(const tz_square_sums *g, const tz_step *step) {
    block k = {g, step, tz_kernels_of(step), .training = tz_training_kernels_of(step)};
    for (int64_t i = 0; i < g->blocks; i++) {
        k.squares = tz_part_of(g->squares.count, g->blocks, i);
        k.next = tz_part_of(g->squares.count, g->blocks, i + 1);
        tz_split(step->host, k.squares.end - k.squares.begin,
                 16 * (g->squares.sweep.channels + g->filters), transform, &k);
        tz_parallel(step->host->pool, g->panels * g->map_blocks, multiply, &k);
    }
}

const tz_square_sums *tz_plan_square_sums(tz_step *step, tz_arena *arena, const tz_sliding *s) {
    const int64_t threads = tz_pool_size(step->host->pool), panel = tz_kernels_of(step)->panel;
    const tz_sweep sweep = tz_sweep_of(&s->window, s->channels);
    tz_square_sums *g = TZ_NEW(arena, tz_square_sums, 1);
    g->squares = tz_squares_of(&sweep, s->batch);
    g->filters = s->filters;
    g->slopes = tz_points_for(s->filters);
    const int64_t fitting = BLOCK_FLOATS / (g->squares.inputs.pitch + g->slopes.pitch);
    const int64_t most = tz_min(tz_max(fitting, LEAST_SQUARES), MOST_SQUARES);
    g->blocks = tz_ceil_div(g->squares.count, most);
    g->panels = tz_ceil_div(s->channels, panel);
    g->map_blocks = tz_ceil_div(s->filters, MOST_MAPS);
    if (g->panels % threads && g->panels * g->map_blocks < 4 * threads)
        g->map_blocks = tz_min(tz_round_up(g->map_blocks, threads), s->filters / TZ_TILE_ROWS);
    g->sum_step = tz_ceil_div(s->filters, g->map_blocks) * panel + TZ_SKEW;
    const int64_t size = tz_ceil_div(g->squares.count, g->blocks);
    g->inputs_at = tz_reserve_floats(step, g->squares.inputs.pitch, size);
    g->slopes_at = tz_reserve_floats(step, g->slopes.pitch, size);
    g->sums_at = tz_reserve_floats(step, POINTS * g->sum_step, threads);
    return g;
}
