/* 3x3 convolution by Winograd's F(4x4, 3x3): 36 multiplications for 16 pixels instead of 144, at
 * the price of four times the weights; or, for wide layers on small images, of transforming the
 * filters on each use. A block of tiles goes through all three stages in cache. */
#include <math.h>

#include "backends/cpu/amx.h"
#include "backends/cpu/conv.h"

enum {
    SIDE = 4,
    POINTS = 36,
    SKEW = 16, /* floats between tiles, so that their rows fall into different cache sets */
    LEAST_CHANNELS = 16,
    WIDEST_PANEL = 64,
    MOST_TILES = 30, /* in a block */
    FEW_TILES = 32,  /* in a layer; with fewer, it mostly waits for its weights */
    GROUP = 4,       /* the most tiles for which kept filters are transformed at once */
};

typedef struct winograd {
    tz_sweep sweep;
    tz_epilogue_plan epilogue;
    int64_t grid[3]; /* of tiles: images, down and across */
    int64_t tiles, filters, panels;
    int64_t tile_rows, group, tile_blocks, panel_blocks; /* a block is whole groups of tiles */
    int64_t point_step, input_step,
        sum_step; /* in the scratch: between points, and between tiles */
    int64_t scratch, sums, thread_scratch;
} winograd;

static void plan(tz_step *step, tz_arena *arena) {
    const tz_kernels *kernels = tz_kernels_of(step);
    const tz_data *filters = step->call.in[1];
    winograd *w = TZ_NEW(arena, winograd, 1);
    const tz_window window = tz_conv_plan(step, arena, &w->epilogue);
    w->sweep = tz_sweep_of(&window, filters->dims[1]);
    w->grid[0] = step->call.in[0]->dims[0];
    for (int axis = 0; axis < 2; axis++) w->grid[axis + 1] = tz_ceil_div(window.output[axis], SIDE);
    w->tiles = tz_dims_product(w->grid, 0, 3);
    w->filters = filters->dims[0];
    w->panels = tz_ceil_div(w->filters, kernels->panel);
    const tz_conv *conv = step->state;
    const tz_crossing *crossing = conv->crossing;
    w->group = conv->keeps_filters ? GROUP : 1;
    w->tile_rows = crossing ? TZ_CROSSED_ROWS : TZ_TILE_ROWS;
    w->point_step =
        crossing ? tz_crossed_pitch(crossing) : tz_packed_width(kernels, w->sweep.channels);
    if (conv->keeps_filters) w->point_step += SKEW;
    w->input_step = POINTS * w->point_step + SKEW;
    w->sum_step = POINTS * (int64_t)kernels->panel + SKEW;

    const int64_t threads = tz_pool_size(step->host->pool),
                  cache = step->host->l2_size / (int64_t)sizeof(float);
    /* Weights that could stay in the cache get room to; others are read for as many tiles as fit.
     */
    const int64_t weights = POINTS * filters->dims[0] * filters->dims[1];
    const int64_t most_tiles =
        weights > cache / 4 && weights <= cache * 2 / 3
            ? 3L * TZ_TILE_ROWS
            : tz_max(cache * 3 / 4 / (w->input_step + w->sum_step), 4L * TZ_TILE_ROWS);
    w->tile_blocks = tz_ceil_div(w->tiles, tz_min(most_tiles, MOST_TILES));
    /* Sharing tiles reads the weights again, and sharing panels transforms the inputs again. */
    const int64_t groups = tz_ceil_div(w->tiles, w->group);
    const bool few_tiles = w->tiles < threads * 3 * TZ_TILE_ROWS;
    w->panel_blocks = few_tiles ? tz_min(w->panels, tz_ceil_div(threads, w->tile_blocks)) : 1;
    w->tile_blocks =
        tz_min(groups, tz_round_up(w->tile_blocks, tz_ceil_div(threads, w->panel_blocks)));
    const int64_t block = tz_ceil_div(groups, w->tile_blocks) * w->group;
    w->sums = block * w->input_step;
    w->thread_scratch = w->sums + block * w->sum_step;
    w->scratch = tz_reserve_floats(step, w->thread_scratch, threads);
    step->spent_inputs = tz_epilogue_spent_inputs(&w->epilogue);
    step->sizes = w;
}

static void transform_inputs(const tz_step *step, int64_t first, int64_t count, float *inputs) {
    const winograd *w = step->sizes;
    const tz_sweep *s = &w->sweep;
    int64_t at[3];
    tz_unravel(3, w->grid, first, at);
    for (int64_t i = 0; i < count; i++, tz_next_index(3, w->grid, at)) {
        const float *image =
            (const float *)step->call.in[0]->data + at[0] * s->input[0] * s->input[1] * s->channels;
        tz_kernels_of(step)->winograd_input(s, image, at[1] * SIDE - s->pad_begin[0],
                                            at[2] * SIDE - s->pad_begin[1],
                                            inputs + i * w->input_step, w->point_step);
    }
}

static void cross_inputs(const tz_step *step, int64_t count, float *inputs) {
    const winograd *w = step->sizes;
    const float *factors = ((const tz_conv *)step->state)->crossing->factors, *rows[MOST_TILES];
    for (int64_t point = 0; point < POINTS; point++, inputs += w->point_step) {
        for (int64_t i = 0; i < count; i++) rows[i] = inputs + i * w->input_step;
        tz_kernels_of(step)->cross_rows(count, w->sweep.channels, rows,
                                        factors + point * w->sweep.channels, inputs, w->input_step);
    }
}

/* The weights are [panel, point, channel, filter], and so are read from first to last. */
static void multiply(const tz_step *step, int64_t count, int64_t column, int64_t columns,
                     const float *inputs, float *sums) {
    static const int64_t one_tap[] = {0};
    const winograd *w = step->sizes;
    const tz_kernels *kernels = tz_kernels_of(step);
    const int64_t width = tz_packed_width(kernels, columns), channels = w->sweep.channels;
    const int64_t parts = tz_ceil_div(count, w->tile_rows), height = count / parts,
                  taller = count % parts;
    tz_tile tile = {.taps = one_tap,
                    .tap_count = 1,
                    .depth = channels,
                    .b_step = width,
                    .c_step = w->sum_step,
                    .columns = (int)width,
                    .ahead_step = tz_ceil_div(width * (int64_t)sizeof(float), parts)};
    const tz_conv *conv = step->state;
    tile.b = conv->weights + column * POINTS * channels;
    for (int64_t point = 0; point < POINTS; point++, tile.b += channels * width) {
        tile.ahead = (const char *)(tile.b + channels * width);
        if (conv->crossing) tz_aim_crossed_tile(conv->crossing, point, column, &tile);
        for (int64_t part = 0, row = 0; part < parts;
             part++, row += tile.rows, tile.ahead += tile.ahead_step * channels) {
            tile.rows = (int)(height + (part < taller));
            for (int i = 0; i < tile.rows; i++)
                tile.a[i] = inputs + (row + i) * w->input_step + point * w->point_step;
            tile.c = sums + row * w->sum_step + point * kernels->panel;
            (conv->crossing ? kernels->crossed_tile : kernels->tile)(&tile);
        }
    }
}

/* Kept filters are [vector, channel, tap, lane]. */
static void multiply_kept(const tz_step *step, int64_t count, int64_t column, int64_t columns,
                          const float *inputs, float *sums) {
    const winograd *w = step->sizes;
    const tz_kernels *kernels = tz_kernels_of(step);
    const float *filters = ((const tz_conv *)step->state)->weights;
    const int64_t channels = w->sweep.channels;
    for (int64_t j = 0; j < columns; j += kernels->lanes)
        kernels->winograd_products(&(tz_point_products){filters + (column + j) * channels * 9,
                                                        inputs,
                                                        sums + j,
                                                        channels,
                                                        count,
                                                        {w->input_step, w->point_step},
                                                        {w->sum_step, kernels->panel}});
}

static void transform_sums(const tz_step *step, int64_t first, int64_t count, int64_t column,
                           int64_t columns, const float *sums) {
    const winograd *w = step->sizes;
    const tz_kernels *kernels = tz_kernels_of(step);
    const int64_t *size = w->sweep.output;
    int64_t at[3];
    tz_unravel(3, w->grid, first, at);
    for (int64_t i = 0; i < count; i++, tz_next_index(3, w->grid, at)) {
        const int64_t pixels[] = {tz_min(SIDE, size[0] - at[1] * SIDE),
                                  tz_min(SIDE, size[1] - at[2] * SIDE)};
        const int64_t pixel = (at[0] * size[0] + at[1] * SIDE) * size[1] + at[2] * SIDE;
        tz_finish head;
        tz_epilogue_head(&w->epilogue, step, pixel, column, &head);
        kernels->winograd_output(
            sums + i * w->sum_step, kernels->panel, columns, pixels, size[1], w->epilogue.pitch,
            tz_epilogue_target(&w->epilogue, step) + pixel * w->epilogue.pitch + column, &head);
        for (int64_t y = 0; w->epilogue.on_tiles && y < pixels[0]; y++)
            tz_epilogue_block(&w->epilogue, step, pixel + y * size[1], column, pixels[1], columns);
    }
}

static void run_tiles(const tz_step *step, int64_t first, int64_t end, tz_interval panels,
                      int thread) {
    const winograd *w = step->sizes;
    const int64_t panel = tz_kernels_of(step)->panel, count = end - first;
    float *inputs = (float *)step->scratch + w->scratch + thread * w->thread_scratch,
          *sums = inputs + w->sums;
    transform_inputs(step, first, count, inputs);
    const tz_conv *conv = step->state;
    if (conv->crossing) cross_inputs(step, count, inputs);
    for (int64_t p = panels.begin; p < panels.end; p++) {
        const int64_t column = p * panel, columns = tz_min(panel, w->filters - column);
        (conv->keeps_filters ? multiply_kept : multiply)(step, count, column, columns, inputs,
                                                         sums);
        transform_sums(step, first, count, column, columns, sums);
    }
}

static void run_block(const void *argument, int64_t task, int thread) {
    const tz_step *step = argument;
    const winograd *w = step->sizes;
    const int64_t block = task / w->panel_blocks, part = task % w->panel_blocks,
                  groups = tz_ceil_div(w->tiles, w->group);
    run_tiles(
        step, groups * block / w->tile_blocks * w->group,
        tz_min(groups * (block + 1) / w->tile_blocks * w->group, w->tiles),
        (tz_interval){w->panels * part / w->panel_blocks, w->panels * (part + 1) / w->panel_blocks},
        thread);
}

static void run_lines(const void *argument, int64_t begin, int64_t end, int thread) {
    const tz_step *step = argument;
    const winograd *w = step->sizes;
    const int64_t height = w->sweep.output[0],
                  first = (begin / height * w->grid[1] + begin % height / SIDE) * w->grid[2],
                  count = tz_ceil_div(end - begin, SIDE) * w->grid[2],
                  blocks = tz_ceil_div(count, w->sums / w->input_step);
    for (int64_t i = 0; i < blocks; i++)
        run_tiles(step, first + count * i / blocks, first + count * (i + 1) / blocks,
                  (tz_interval){0, w->panels}, thread);
}

static const tz_epilogue_plan *epilogue_of(const tz_step *step) {
    return &((const winograd *)step->sizes)->epilogue;
}

static tazza_status run(const tz_step *step) {
    const winograd *w = step->sizes;
    tz_parallel(step->host->pool, w->tile_blocks * w->panel_blocks, run_block, step);
    return tz_epilogue_end(&w->epilogue, step);
}

typedef struct packing {
    const tz_kernels *kernels;
    const tz_data *filters;
    float *to;
} packing;

static void pack_panel(const void *argument, int64_t panel, int thread) {
    (void)thread;
    const packing *p = argument;
    const int64_t channels = p->filters->dims[1], column = panel * p->kernels->panel;
    const int64_t columns = tz_min(p->kernels->panel, p->filters->dims[0] - column),
                  width = tz_packed_width(p->kernels, columns);
    float taps[9 * WIDEST_PANEL] = {0};
    for (int64_t c = 0; c < channels; c++) {
        p->kernels->transpose(columns, 9,
                              (const float *)p->filters->data + (column * channels + c) * 9,
                              channels * 9, taps, width);
        p->kernels->winograd_filter(taps, width, p->to + column * POINTS * channels + c * width,
                                    channels * width);
    }
}

static void keep_vector(const void *argument, int64_t vector, int thread) {
    (void)thread;
    const packing *p = argument;
    const int64_t lanes = p->kernels->lanes, size = p->filters->dims[1] * 9,
                  column = vector * lanes;
    const tz_matrix filters = {(const float *)p->filters->data + column * size, size,
                               tz_min(lanes, p->filters->dims[0] - column), 1, size};
    tz_pack_panel(p->kernels, &filters, p->to + column * size);
}

/* Of one image, or 0 if its size is open. */
static double count_of(const tz_fact *image, int64_t side) {
    const tz_dim height = image->dims[1], width = image->dims[2];
    return tz_dim_is_const(height) && tz_dim_is_const(width)
               ? (double)tz_ceil_div(height.value, side) * (double)tz_ceil_div(width.value, side)
               : 0;
}

/* On a few tiles, reading the larger weights takes longer than the multiplications that are saved.
 * If the image's size is open, wide layers are taken to be the deep ones, whose images are small.
 */
static bool pays(const tz_conv *conv, const tz_node *anchor, const tz_fact *output,
                 const tz_data *filters) {
    (void)conv, (void)anchor;
    const double tiles = count_of(output, SIDE);
    if (tiles == 0) return filters->dims[0] * filters->dims[1] <= 256L * 256;
    return tiles >= 9 && 2 * tiles * POINTS < 9 * count_of(output, 1);
}

/* Transforming the filters makes each of the products cost about twice as much. */
static bool keeping_pays(const tz_host *host, const tz_fact *output, const tz_data *filters) {
    return !host->bfloat16 && tz_min(filters->dims[0], filters->dims[1]) >= 4L * LEAST_CHANNELS &&
           2.5 * ceil(count_of(output, SIDE) / GROUP) * GROUP * POINTS <= 9 * count_of(output, 1);
}

/* Then neither crossing nor beating direct products in bfloat16 is to be had. */
static bool waits_for_weights(const tz_host *host, const tz_fact *output, const tz_data *filters) {
    const double images = tz_dim_is_const(output->dims[0]) ? (double)output->dims[0].value : 1,
                 tiles = images * count_of(output, SIDE);
    return tiles > 0 && tiles < FEW_TILES && (int64_t)tz_bytes(filters) > host->l2_size / 2;
}

const tz_kernel *tz_choose_winograd(tz_arena *arena, const tz_host *host, const tz_node *node,
                                    tz_conv *conv) {
    static const tz_kernel kernel = {"winograd", plan, run};
    const tz_node *anchor = tz_anchor(node);
    const tz_data *filters = node->inputs[1]->constant;
    if (!host->optimize || !filters || filters->rank != 4 || filters->dims[2] != 3 ||
        filters->dims[3] != 3 || conv->groups != 1)
        return NULL;
    if (tz_min(filters->dims[0], filters->dims[1]) < LEAST_CHANNELS ||
        !tz_is_all_ones(anchor, "strides") || !tz_is_all_ones(anchor, "dilations"))
        return NULL;
    const tz_fact *output = anchor->outputs[0]->fact;
    const bool keeps = !pays(conv, anchor, output, filters),
               waits = waits_for_weights(host, output, filters);
    if ((keeps && !keeping_pays(host, output, filters)) || tz_is_whole(filters)) return NULL;
    if (host->bfloat16 && (waits || tz_amx_acquire())) return NULL;
    const tz_kernels *kernels = tz_kernels_for(host->isa);
    const int64_t width = tz_packed_width(kernels, filters->dims[0]);
    float *packed = tz_weights_create(arena, (keeps ? 9 : POINTS) * filters->dims[1] * width);
    tz_parallel(host->pool, tz_ceil_div(width, keeps ? kernels->lanes : kernels->panel),
                keeps ? keep_vector : pack_panel, &(packing){kernels, filters, packed});
    if (!keeps && !waits)
        conv->crossing = tz_cross(arena, host, packed, POINTS * filters->dims[1], filters->dims[0],
                                  INT64_MAX, POINTS);
    conv->weights = packed;
    conv->keeps_filters = keeps;
    conv->pays = keeps ? NULL : pays;
    conv->stage = (tz_stage){run_lines, epilogue_of, .together = SIDE};
    return &kernel;
}
