/* Winograd's method along the width alone, for kernels of any height and dilation. A tile's outputs
 * are one dilation apart, and take 8 multiplications for up to 6 taps. A longer row of taps is cut
 * into chunks as far apart as tiles are, so that each reads the next tile's transformed inputs. */
#include <math.h>
#include <string.h>

#include "backends/cpu/conv.h"

enum {
    POINTS = TZ_ROW_POINTS,
    MOST_TAPS = 6,
    CHUNK = 4,
    LEAST_CHANNELS = 16,
    MOST_ROWS = 8 * TZ_TILE_ROWS, /* tiles that are multiplied together */
    SKEW = 16,                    /* floats, so that rows fall into different cache sets */
    WIDEST_PANEL = 64,
};

static int64_t outputs_of(int64_t taps) { return taps <= MOST_TAPS ? POINTS + 1 - taps : CHUNK; }
static int64_t chunks_of(int64_t taps) {
    return taps <= MOST_TAPS ? 1 : tz_ceil_div(taps - 1, CHUNK);
}

/* A kernel that is one column runs down an image that is one too, which then lies as a row does. */
static bool is_column(const tz_node *conv, const tz_data *filters) {
    return filters->rank == 4 && filters->dims[3] == 1 &&
           tz_dim_is(conv->inputs[0]->fact->dims[2], 1) &&
           tz_dim_is(conv->outputs[0]->fact->dims[2], 1);
}

/* A task takes a block of lines, and of the tiles along them. */
typedef struct rows {
    tz_sweep sweep;
    tz_epilogue_plan epilogue;
    int64_t filters, outputs, chunks;
    int64_t tiles;   /* in a line */
    int64_t grid[4]; /* of tasks: images, down, across, and runs of panels */
    int64_t *taps;   /* each chunk of each row of the kernel */
    int64_t line_step, point_step, sum_step; /* in the scratch */
    int64_t scratch, sums, thread_scratch;
} rows;

static int64_t lines_read(const tz_sweep *s, int64_t lines) {
    return (lines - 1) * s->stride[0] + (s->kernel[0] - 1) * s->dilation[0] + 1;
}

static void choose_grid(rows *r, const tz_host *host, int64_t images) {
    const tz_sweep *s = &r->sweep;
    const int64_t halo = lines_read(s, 1) - 1, threads = tz_pool_size(host->pool);
    /* The lines above and below are transformed again for each block, so blocks are tall. */
    const int64_t height = tz_min(s->output[0], tz_max(4 * halo, MOST_ROWS / r->tiles));
    r->grid[0] = images;
    r->grid[1] = tz_ceil_div(s->output[0], tz_max(height, 1));
    const int64_t lines = tz_ceil_div(s->output[0], r->grid[1]);
    const int64_t width =
        tz_max(MOST_ROWS / lines, tz_max((r->chunks - 1) * s->dilation[1] * 2, 1));
    r->grid[2] = tz_ceil_div(r->tiles, width);
    r->grid[3] =
        tz_min(tz_ceil_div(r->filters, tz_kernels_for(host->isa)->panel),
               threads == 1 ? 1 : tz_ceil_div(4 * threads, tz_dims_product(r->grid, 0, 3)));
}

static void plan(tz_step *step, tz_arena *arena) {
    const tz_conv *conv = step->state;
    const tz_data *filters = step->call.in[1];
    rows *r = TZ_NEW(arena, rows, 1);
    const tz_window window = tz_conv_plan(step, arena, &r->epilogue);
    r->sweep = tz_sweep_of(&window, filters->dims[1]);
    if (conv->is_column) r->sweep = tz_sweep_turned(&r->sweep);
    const tz_sweep *s = &r->sweep;
    r->filters = filters->dims[0];
    r->outputs = outputs_of(s->kernel[1]);
    r->chunks = chunks_of(s->kernel[1]);
    r->tiles = tz_ceil_div(s->output[1], r->outputs * s->dilation[1]) * s->dilation[1];
    choose_grid(r, step->host, step->call.in[0]->dims[0]);
    const int64_t lines = tz_ceil_div(s->output[0], r->grid[1]),
                  tiles = tz_ceil_div(r->tiles, r->grid[2]);
    const int64_t read[] = {lines_read(s, lines), tiles + (r->chunks - 1) * s->dilation[1],
                            s->channels + SKEW};
    r->point_step =
        tz_round_up(tz_tensor_view(TAZZA_FLOAT32, 3, read, NULL).count, 2L * SKEW) + SKEW;
    r->line_step = read[1] * read[2];
    r->sum_step = POINTS * (int64_t)tz_kernels_of(step)->panel + SKEW;
    r->taps = TZ_NEW(arena, int64_t, s->kernel[0] * r->chunks);
    for (int64_t i = 0; i < s->kernel[0] * r->chunks; i++)
        r->taps[i] = i / r->chunks * s->dilation[0] * r->line_step +
                     i % r->chunks * s->dilation[1] * read[2];
    r->sums = POINTS * r->point_step;
    r->thread_scratch = r->sums + lines * tiles * r->sum_step;
    r->scratch = tz_reserve_floats(step, r->thread_scratch, tz_pool_size(step->host->pool));
    step->sizes = r;
}

typedef struct block {
    const tz_step *step;
    const rows *plan;
    const tz_kernels *kernels;
    int64_t image, line, lines, tile, tiles;
    float *inputs, *sums;
} block;

/* Of a tile's first output. */
static int64_t position_of(const rows *r, int64_t tile) {
    const int64_t dilation = r->sweep.dilation[1];
    return dilation == 1 ? tile * r->outputs
                         : tile / dilation * r->outputs * dilation + tile % dilation;
}

static void transform_inputs(const block *b) {
    const rows *r = b->plan;
    const tz_sweep *s = &r->sweep;
    const float *image = (const float *)b->step->call.in[0]->data +
                         b->image * s->input[0] * s->input[1] * s->channels;
    for (int64_t line = 0; line < lines_read(s, b->lines); line++) {
        const int64_t y = b->line * s->stride[0] - s->pad_begin[0] + line;
        for (int64_t t = 0; t < b->tiles + (r->chunks - 1) * s->dilation[1]; t++) {
            const float *pixels[POINTS];
            int64_t x = position_of(r, b->tile + t) - s->pad_begin[1];
            for (int i = 0; i < POINTS; i++, x += s->dilation[1])
                pixels[i] = y >= 0 && y < s->input[0] && x >= 0 && x < s->input[1]
                                ? image + (y * s->input[1] + x) * s->channels
                                : NULL;
            b->kernels->row_input(s->channels, pixels,
                                  b->inputs + line * r->line_step + t * (s->channels + SKEW),
                                  r->point_step);
        }
    }
}

/* The weights are [panel, point, tap, channel, filter], and so are read from first to last. */
static void multiply(const block *b, int64_t column, int64_t columns) {
    const rows *r = b->plan;
    const tz_sweep *s = &r->sweep;
    const int64_t width = tz_packed_width(b->kernels, columns), count = b->lines * b->tiles;
    const int64_t parts = tz_ceil_div(count, TZ_TILE_ROWS), height = count / parts,
                  taller = count % parts;
    const int64_t depth = s->kernel[0] * r->chunks * s->channels;
    tz_tile tile = {.taps = r->taps,
                    .tap_count = s->kernel[0] * r->chunks,
                    .depth = s->channels,
                    .b = ((const tz_conv *)b->step->state)->weights + column * POINTS * depth,
                    .b_step = width,
                    .c_step = r->sum_step,
                    .columns = (int)width,
                    .ahead_step = tz_ceil_div(width * (int64_t)sizeof(float), parts)};
    for (int64_t point = 0; point < POINTS; point++, tile.b += depth * width) {
        const float *line = b->inputs + point * r->point_step;
        tile.ahead = (const char *)(tile.b + depth * width);
        tile.c = b->sums + point * b->kernels->panel;
        for (int64_t part = 0, t = 0; part < parts; part++) {
            tile.rows = (int)(height + (part < taller));
            for (int i = 0; i < tile.rows; i++, t++) {
                if (t == b->tiles) t = 0, line += s->stride[0] * r->line_step;
                tile.a[i] = line + t * (s->channels + SKEW);
            }
            b->kernels->tile(&tile);
            tile.c += tile.rows * r->sum_step;
            tile.ahead += tile.ahead_step * depth;
        }
    }
}

static void transform_sums(const block *b, int64_t column, int64_t columns) {
    const rows *r = b->plan;
    const tz_sweep *s = &r->sweep;
    const int64_t dilation = s->dilation[1], pitch = r->epilogue.pitch;
    float *out = tz_epilogue_target(&r->epilogue, b->step) + column;
    for (int64_t line = 0; line < b->lines; line++) {
        const int64_t start = (b->image * s->output[0] + b->line + line) * s->output[1];
        for (int64_t t = 0; t < b->tiles; t++) {
            const int64_t x = position_of(r, b->tile + t);
            if (x >= s->output[1]) continue;
            const int64_t written = x + (r->outputs - 1) * dilation < s->output[1]
                                        ? r->outputs
                                        : tz_ceil_div(s->output[1] - x, dilation);
            tz_finish head;
            tz_epilogue_head(&r->epilogue, b->step, start + x, column, &head);
            b->kernels->row_output(b->sums + (line * b->tiles + t) * r->sum_step, b->kernels->panel,
                                   columns, (int)r->outputs, (int)written, dilation, pitch,
                                   out + (start + x) * pitch, &head);
            for (int64_t i = 0; dilation > 1 && r->epilogue.on_tiles && i < written; i++)
                tz_epilogue_block(&r->epilogue, b->step, start + x + i * dilation, column, 1,
                                  columns);
        }
        const int64_t first = b->tile * r->outputs;
        if (dilation == 1)
            tz_epilogue_block(&r->epilogue, b->step, start + first, column,
                              tz_min(b->tiles * r->outputs, s->output[1] - first), columns);
    }
}

static void run_block(const void *argument, int64_t task, int thread) {
    const tz_step *step = argument;
    const rows *r = step->sizes;
    int64_t at[4];
    tz_unravel(4, r->grid, task, at);
    block b = {step,
               r,
               tz_kernels_of(step),
               at[0],
               .line = r->sweep.output[0] * at[1] / r->grid[1],
               .tile = r->tiles * at[2] / r->grid[2],
               .inputs = (float *)step->scratch + r->scratch + thread * r->thread_scratch};
    b.lines = r->sweep.output[0] * (at[1] + 1) / r->grid[1] - b.line;
    b.tiles = r->tiles * (at[2] + 1) / r->grid[2] - b.tile;
    b.sums = b.inputs + r->sums;
    transform_inputs(&b);
    const int64_t panel = b.kernels->panel, panels = tz_ceil_div(r->filters, panel);
    for (int64_t p = panels * at[3] / r->grid[3]; p < panels * (at[3] + 1) / r->grid[3]; p++) {
        multiply(&b, p * panel, tz_min(panel, r->filters - p * panel));
        transform_sums(&b, p * panel, tz_min(panel, r->filters - p * panel));
    }
}

static tazza_status run(const tz_step *step) {
    const rows *r = step->sizes;
    tz_parallel(step->host->pool, tz_dims_product(r->grid, 0, 4), run_block, step);
    return tz_epilogue_end(&r->epilogue, step);
}

/* ---- Weights ---- */

typedef struct packing {
    const tz_kernels *kernels;
    const tz_data *filters;
    int64_t height, taps;
    float *to;
} packing;

/* `taps` has `count` rows of `width`, as a polynomial's coefficients; its degree is taken to be
 * `degree`, whose coefficient is the value at infinity. */
static void transform_chunk(const float *taps, int64_t count, int64_t degree, int64_t width,
                            float *to, int64_t step) {
    static const float places[] = {0, 1, -1, 2, -2, 0.5F, -0.5F};
    static const float weights[] = {-1,        -2.0F / 9,  -2.0F / 9, 1.0F / 90,
                                    1.0F / 90, 32.0F / 45, 32.0F / 45};
    for (int point = 0; point < POINTS; point++, to += step) {
        float sums[WIDEST_PANEL] = {0}, power = 1;
        for (int64_t i = 0; i < count; i++) {
            const float factor =
                point == POINTS - 1 ? (float)(i == degree) : power * weights[point];
            for (int j = 0; j < WIDEST_PANEL; j++) sums[j] += factor * taps[i * WIDEST_PANEL + j];
            if (point < POINTS - 1) power *= places[point];
        }
        memcpy(to, sums, (size_t)width * sizeof(float));
    }
}

static void pack_panel(const void *argument, int64_t panel, int thread) {
    (void)thread;
    const packing *p = argument;
    const int64_t channels = p->filters->dims[1], column = panel * p->kernels->panel;
    const int64_t columns = tz_min(p->kernels->panel, p->filters->dims[0] - column);
    const int64_t width = tz_packed_width(p->kernels, columns), chunks = chunks_of(p->taps);
    const int64_t depth = p->height * chunks * channels, size = channels * p->height * p->taps;
    float taps[MOST_TAPS * WIDEST_PANEL] = {0};
    for (int64_t row = 0; row < channels * p->height; row++) {
        for (int64_t chunk = 0; chunk < chunks; chunk++) {
            const int64_t count = chunk + 1 < chunks ? CHUNK : p->taps - chunk * CHUNK;
            const int64_t place = (row % p->height * chunks + chunk) * channels + row / p->height;
            p->kernels->transpose(columns, count,
                                  (const float *)p->filters->data + column * size + row * p->taps +
                                      chunk * CHUNK,
                                  size, taps, WIDEST_PANEL);
            transform_chunk(taps, count, POINTS - outputs_of(p->taps), width,
                            p->to + column * POINTS * depth + place * width, depth * width);
        }
    }
}

static int64_t along(const tz_node *conv, const char *name, int axis) {
    int64_t count = 0;
    const int64_t *values = tz_attr_ints(conv, name, &count);
    return count ? values[axis - 1] : 1;
}

/* Of an image with its channels last. */
static int axis_of(const tz_conv *conv, const tz_data *filters) {
    return conv->is_column ? 1 : filters->rank - 2;
}

/* Compares cycles for each vector of results. The transforms cost about as much as 16 more
 * channels, and the larger weights must be read for enough tiles. A size that is open is taken to
 * be large. */
static bool pays(const tz_conv *conv, const tz_node *anchor, const tz_fact *output,
                 const tz_data *filters) {
    const int axis = axis_of(conv, filters);
    const int64_t dilation = along(anchor, "dilations", axis);
    const int64_t taps = filters->dims[axis + 1], outputs = outputs_of(taps);
    const double depth = (double)filters->count / (double)(filters->dims[0] * taps);
    const double width =
        tz_dim_is_const(output->dims[axis]) ? (double)output->dims[axis].value : 1e3;
    const double tiles = ceil(width / (double)(outputs * dilation)) * (double)dilation;
    const double lines = axis == 1                          ? 1
                         : tz_dim_is_const(output->dims[1]) ? (double)output->dims[1].value
                                                            : 1e3;
    const double transforms = 8 + 8 * (double)filters->dims[1] / (double)filters->dims[0];
    return tiles * lines >= 12 && tiles * POINTS * (depth * (double)chunks_of(taps) + transforms) <
                                      0.75 * width * depth * (double)taps;
}

const tz_kernel *tz_choose_winograd_rows(tz_arena *arena, const tz_host *host, const tz_node *node,
                                         tz_conv *conv) {
    static const tz_kernel kernel = {"winograd_rows", plan, run};
    const tz_node *anchor = tz_anchor(node);
    const tz_data *filters = node->inputs[1]->constant;
    if (!host->optimize || host->bfloat16 || !filters || filters->rank > 4 || conv->groups != 1 ||
        tz_min(filters->dims[0], filters->dims[1]) < LEAST_CHANNELS)
        return NULL;
    conv->is_column = is_column(anchor, filters);
    const int axis = axis_of(conv, filters);
    const int64_t taps = filters->dims[axis + 1], height = axis == 2 ? filters->dims[2] : 1;
    if (taps < 3 || along(anchor, "strides", axis) != 1 ||
        (conv->is_column && along(anchor, "strides", 2) != 1) ||
        !pays(conv, anchor, anchor->outputs[0]->fact, filters) || tz_is_whole(filters))
        return NULL;
    const tz_kernels *kernels = tz_kernels_for(host->isa);
    float *packed = tz_weights_create(arena, POINTS * height * chunks_of(taps) * filters->dims[1] *
                                                 tz_packed_width(kernels, filters->dims[0]));
    tz_parallel(host->pool, tz_ceil_div(filters->dims[0], kernels->panel), pack_panel,
                &(packing){kernels, filters, height, taps, packed});
    conv->weights = packed;
    conv->pays = pays;
    return &kernel;
}
