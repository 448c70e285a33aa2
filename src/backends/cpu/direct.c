/* The general convolution: a product whose rows are read in place. */
#include <string.h>

#include "backends/cpu/conv.h"

/* Of multiply-adds on a run of A. On fewer, rounding it costs more than pairs save. */
enum { LEAST_PAIRED = 256 };

typedef struct direct {
    tz_gemm gemm;
    /* A padded copy of the image spares the tiles all checks of bounds. Negative if not needed. */
    int64_t padded;
    int64_t dims[TZ_MAX_RANK], before[TZ_MAX_RANK]; /* of that copy */
    bool in_pairs;                                  /* it is rounded as it is made */
    /* If not 0, each thread pads only what this many lines of results read. */
    int64_t band, band_size;
    int64_t lines[2];      /* of an image of results: how many, and how long */
    int64_t stride, reach; /* of the window, down the image */
    int64_t weights;       /* where those that are not constant are packed */
} direct;

static const tz_kernels *kernels_of(const tz_host *host, const tz_conv *conv, const tz_data *w) {
    return conv->by_dots || conv->pairing.depth
               ? tz_kernels_for(host->isa)
               : tz_kernels_fitting(host->isa, w->dims[0] / conv->groups);
}

static int64_t packed_size(const tz_host *host, const tz_conv *conv, const tz_data *w) {
    if (conv->by_dots) return w->count;
    return conv->groups *
           (conv->pairing.depth ? conv->pairing.depth : tz_dims_product(w->dims, 1, w->rank)) *
           tz_packed_width(kernels_of(host, conv, w), w->dims[0] / conv->groups);
}

/* Of the first tap of the first group. */
static tz_matrix first_matrix(const tz_conv *conv, const tz_data *w) {
    const int64_t taps = tz_dims_product(w->dims, 2, w->rank);
    return (tz_matrix){w->data, w->dims[1], w->dims[0] / conv->groups, taps, w->dims[1] * taps};
}

static void pack_weights(const tz_host *host, const tz_conv *conv, const tz_data *w, float *to) {
    const tz_kernels *kernels = kernels_of(host, conv, w);
    const tz_matrix first = first_matrix(conv, w);
    const int64_t taps = first.row_step, size = first.column_step;
    for (int64_t i = 0; conv->by_dots && i < w->dims[0]; i++)
        kernels->transpose(w->dims[1], taps, first.data + i * size, taps, to + i * size,
                           w->dims[1]);
    if (w->count && !conv->by_dots)
        tz_pack(host, kernels, &first, taps, conv->groups, first.columns * size, to);
}

static void plan_taps(tz_gemm *g, tz_arena *arena, const tz_window *window,
                      const int64_t *strides) {
    int64_t steps[TZ_MAX_RANK], index[TZ_MAX_RANK] = {0};
    int rank = window->rank;
    for (int axis = 0; axis < rank; axis++)
        steps[axis] = window->kernel[axis] > 1 ? window->dilation[axis] * strides[axis] : g->depth;
    /* Taps that follow each other in memory are one longer run. */
    while (rank > 0 && steps[rank - 1] == g->depth) g->depth *= window->kernel[--rank];
    g->tap_count = tz_dims_product(window->kernel, 0, rank);
    int64_t *taps = TZ_NEW(arena, int64_t, g->tap_count);
    for (int64_t i = 0; i < g->tap_count; i++, tz_next_index(rank, window->kernel, index))
        taps[i] = tz_offset(rank, index, steps);
    g->taps = taps;
}

/* A large image is padded in bands, unless each would have to fetch the weights again. */
static void plan_padding(direct *d, tz_step *step, const tz_window *window) {
    const tz_conv *conv = step->state;
    const tz_data *x = step->call.in[0], *w = step->call.in[1];
    const int64_t cache = step->host->l2_size / (int64_t)sizeof(float),
                  count = tz_tensor_view(TAZZA_FLOAT32, x->rank, d->dims, NULL).count;
    d->padded = -1;
    memcpy(d->lines, window->output, sizeof d->lines);
    if ((count == x->count && !d->in_pairs) || x->dtype == TAZZA_BFLOAT16) return;
    const bool has_many_lines =
        d->dims[0] * window->output[0] >= 8L * tz_pool_size(step->host->pool);
    if (x->rank != 4 || !conv->stage.run_lines ||
        !(conv->in_chain || (count > cache / 4 && w->count <= cache / 8 && has_many_lines))) {
        d->padded = tz_reserve_floats(step, count, 1);
        return;
    }
    const int64_t line = d->dims[2] * d->dims[3];
    d->stride = window->stride[0];
    d->reach = (window->kernel[0] - 1) * window->dilation[0] + 1;
    d->band = tz_min(tz_max(cache / 16 / line, 2 * d->reach) / d->stride + 1, window->output[0]);
    d->band_size = tz_round_up(((d->band - 1) * d->stride + d->reach) * line, TZ_ALIGNMENT);
    d->padded = tz_reserve_floats(step, d->band_size, tz_pool_size(step->host->pool));
}

static void plan(tz_step *step, tz_arena *arena) {
    const tz_conv *conv = step->state;
    const tz_data *x = step->call.in[0], *w = step->call.in[1];
    direct *d = TZ_NEW(arena, direct, 1);
    tz_gemm *g = &d->gemm;
    const tz_window window = tz_conv_plan(step, arena, &g->epilogue);
    memcpy(d->dims, x->dims, sizeof d->dims);
    for (int axis = 0; axis < window.rank; axis++) {
        const int64_t reach = (window.output[axis] - 1) * window.stride[axis] +
                              (window.kernel[axis] - 1) * window.dilation[axis] + 1;
        d->before[axis + 1] = window.pad_begin[axis];
        d->dims[axis + 1] = tz_max(reach, window.pad_begin[axis] + window.input[axis]);
    }
    /* Otherwise a pixel is rounded again for each window over it, which AMX needs for its rows. */
    d->in_pairs = conv->pairing.depth && !conv->pairing.suits_amx && w->dims[1] % 2 == 0 &&
                  w->count > w->dims[0] * w->dims[1];
    const bool in_pairs = d->in_pairs || x->dtype == TAZZA_BFLOAT16;
    if (in_pairs) d->dims[x->rank - 1] /= 2;
    plan_padding(d, step, &window);
    if (!conv->weights)
        d->weights = tz_reserve_floats(step, tz_max(packed_size(step->host, conv, w), 1), 1);

    int64_t strides[TZ_MAX_RANK];
    tz_dense_strides(x->rank, d->dims, 1, strides);
    g->grid[0] = x->dims[0];
    g->grid_strides[0] = strides[0];
    for (int axis = 0; axis < window.rank; axis++) {
        g->grid[axis + 1] = window.output[axis];
        g->grid_strides[axis + 1] =
            window.output[axis] > 1 ? strides[axis + 1] * window.stride[axis] : 0;
    }
    g->grid_rank = tz_merge_axes(x->rank - 1, g->grid, 1, &g->grid_strides);
    g->rows = tz_dims_product(g->grid, 0, g->grid_rank);
    g->columns = w->dims[0] / conv->groups;
    g->depth = g->batch_strides[0][0] = w->dims[1] >> in_pairs;
    plan_taps(g, arena, &window, strides + 1);
    g->kernels = kernels_of(step->host, conv, w);
    g->by_dots = conv->by_dots;
    g->crossing = conv->crossing;
    g->packed = !conv->by_dots;
    g->b_row_step = 1;
    g->b_column_step = g->tap_count * g->depth;
    g->side_by_side = true;
    g->batch_rank = 1;
    g->batch[0] = conv->groups;
    g->batch_strides[1][0] = packed_size(step->host, conv, w) / conv->groups;
    g->pairing = conv->pairing;
    g->by_rows = conv->in_chain || d->band;
    if (tz_anchor(step->call.node)->input_count > 2)
        g->gated_rows = g->rows / step->call.in[2]->dims[0];
    if (!in_pairs) tz_gemm_copy_rows(g, arena);
    tz_gemm_plan(g, step);
    step->sizes = d;
}

/* A line runs along the last spatial axis. */
static void pad_lines(const tz_step *step, int64_t begin, int64_t end, float *room) {
    const direct *d = step->sizes;
    const tz_data *x = step->call.in[0];
    const int rank = x->rank - 2;
    const size_t pixel = (size_t)d->dims[rank + 1] * sizeof(float),
                 line = (size_t)d->dims[rank] * pixel;
    const size_t before = (size_t)d->before[rank] * pixel, inside = (size_t)x->dims[rank] * pixel;
    int64_t index[TZ_MAX_RANK];
    tz_unravel(rank, d->dims, begin, index);
    for (int64_t i = begin; i < end; i++, tz_next_index(rank, d->dims, index)) {
        char *to = (char *)room + (size_t)(i - begin) * line;
        int64_t source = 0;
        for (int axis = 0; axis < rank && source >= 0; axis++) {
            const int64_t at = index[axis] - d->before[axis];
            source = at >= 0 && at < x->dims[axis] ? source * x->dims[axis] + at : -1;
        }
        if (source < 0) {
            memset(to, 0, line);
            continue;
        }
        memset(to, 0, before);
        const float *from = (const float *)x->data + source * x->dims[rank] * x->dims[rank + 1];
        const int64_t pairs = (int64_t)(inside / sizeof(float));
        if (d->in_pairs)
            d->gemm.kernels->pair_rows(&(tz_row_copy){from, 1, 0, &(int64_t){0}, 1, 2 * pairs, NULL,
                                                      (float *)(to + before), pairs, pairs});
        else
            memcpy(to + before, from, inside);
        memset(to + before + inside, 0, line - before - inside);
    }
}

static void pad_image(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const tz_step *step = argument;
    const direct *d = step->sizes;
    const int rank = step->call.in[0]->rank;
    pad_lines(step, begin, end,
              (float *)step->scratch + d->padded + begin * d->dims[rank - 2] * d->dims[rank - 1]);
}

static void run_lines(const void *argument, int64_t begin, int64_t end, int thread) {
    const tz_step *step = argument;
    const direct *d = step->sizes;
    const int64_t height = d->lines[0], width = d->lines[1];
    for (int64_t line = begin, count = end - begin; line < end; line += count) {
        const float *image = step->call.in[0]->data;
        if (d->band) {
            count = tz_min(tz_min(d->band, height - line % height), end - line);
            const int64_t top = line / height * d->dims[1] + line % height * d->stride;
            float *room = (float *)step->scratch + d->padded + thread * d->band_size;
            pad_lines(step, top, top + (count - 1) * d->stride + d->reach, room);
            image = tz_slid(room, top * d->dims[2] * d->dims[3]);
        }
        tz_gemm_run_rows(&d->gemm, step, image, ((const tz_conv *)step->state)->weights,
                         line * width, count * width, thread);
    }
}

static tazza_status run(const tz_step *step) {
    const tz_conv *conv = step->state;
    const direct *d = step->sizes;
    const tz_data *x = step->call.in[0];
    const int rank = x->rank;
    float *scratch = step->scratch;
    if (d->band) {
        tz_split(step->host, x->dims[0] * d->lines[0],
                 d->lines[1] * step->call.in[1]->count / d->gemm.kernels->lanes, run_lines, step);
        return tz_epilogue_end(&d->gemm.epilogue, step);
    }
    if (!conv->weights) pack_weights(step->host, conv, step->call.in[1], scratch + d->weights);
    if (d->padded >= 0)
        tz_split(step->host, tz_dims_product(d->dims, 0, rank - 2),
                 tz_dims_product(d->dims, rank - 2, rank) / 4, pad_image, step);
    return tz_gemm_run(&d->gemm, step, d->padded < 0 ? x->data : scratch + d->padded,
                       conv->weights ? conv->weights : scratch + d->weights);
}

static const tz_epilogue_plan *epilogue_of(const tz_step *step) {
    return &((const direct *)step->sizes)->gemm.epilogue;
}

const tz_kernel *tz_choose_direct(tz_arena *arena, const tz_host *host, const tz_node *node,
                                  tz_conv *conv) {
    static const tz_kernel kernel = {"conv", plan, run};
    const tz_data *w = node->inputs[1]->constant;
    if (!w) return &kernel;
    const bool joins_taps = conv->groups == 1 && tz_is_all_ones(tz_anchor(node), "dilations");
    const int64_t depth = w->dims[1] * (joins_taps ? w->dims[w->rank - 1] : 1);
    conv->by_dots = w->count && tz_prefers_dots(host->isa, w->count / w->dims[0] / depth, depth,
                                                w->dims[0] / conv->groups);
    if (conv->groups == 1) conv->stage = (tz_stage){run_lines, .epilogue_of = epilogue_of};
    const tz_matrix first = first_matrix(conv, w);
    if (w->count && !conv->by_dots && depth * first.columns >= LEAST_PAIRED)
        conv->pairing = tz_choose_pairing(host, first.column_step);
    if (conv->pairing.depth) {
        conv->weights = tz_pack_pairs(arena, host, conv->pairing, &first, first.row_step,
                                      conv->groups, first.columns * first.column_step);
        conv->stage.takes_bfloat16 = !conv->pairing.suits_amx && first.row_step == 1 &&
                                     first.rows % 2 == 0 && tz_anchor(node)->input_count == 2 &&
                                     tz_has_no_padding(tz_anchor(node));
        return &kernel;
    }
    float *packed = tz_weights_create(arena, packed_size(host, conv, w));
    pack_weights(host, conv, w, packed);
    if (conv->groups == 1 && !conv->by_dots && !tz_is_whole(w))
        conv->crossing = tz_cross(arena, host, packed, w->count / w->dims[0], w->dims[0],
                                  tz_rows_at_most(tz_anchor(node)->outputs[0]->fact), 1);
    conv->weights = packed;
    return &kernel;
}
