/* A task converts a strip of the image to the form that the kernels read, padding included, and
 * passes panels of weights over it while it is in cache. */
#include "backends/cpu/integer.h"

#include <string.h>

enum { LEAST_PIXELS = 48 }; /* of a strip, so that a panel is worth fetching */

typedef struct integer {
    tz_integer_weights weights;
    const tz_epilogue *epilogue; /* NULL unless the node is fused */
} integer;

typedef struct strips {
    tz_sweep sweep;
    int64_t images, count; /* strips in each image */
    int64_t column_blocks, panels;
    int64_t line_pixels; /* with padding */
    tz_integer_block block;
    int64_t room, room_size, row_sums; /* each thread's scratch, and a place in it; in words */
    int64_t offsets;
    bool threaded;
    tz_epilogue_plan epilogue;
} strips;

static int64_t lines_read(const tz_sweep *s, int64_t lines) {
    return (lines - 1) * s->stride[0] + (s->kernel[0] - 1) * s->dilation[0] + 1;
}

/* Fills the sweep and the number of images, and returns the anchor's result. */
static tz_data plan_sweep(strips *p, const tz_step *step) {
    const integer *state = step->state;
    const tz_integer_weights *w = &state->weights;
    const tz_node *node = state->epilogue ? tz_anchor(step->call.node) : step->call.node;
    const tz_data *x = step->call.in[TZ_IMAGE];
    const int last = x->rank - 1;
    int64_t dims[TZ_MAX_RANK];
    memcpy(dims, x->dims, sizeof dims);
    dims[last] = w->groups * w->columns;
    tz_window window = {0};
    if (node->op == &tz_cpu_integer_conv)
        window = tz_window_resolve(node, last - 1, x->dims + 1, w->kernel + (3 - last));
    bool pointwise = true;
    for (int axis = 0; axis < window.rank; axis++) {
        dims[axis + 1] = window.output[axis];
        pointwise &= window.kernel[axis] == 1 && window.stride[axis] == 1 &&
                     window.input[axis] == window.output[axis];
    }
    if (pointwise) window.rank = 0;
    p->sweep = tz_sweep_of(&window, x->dims[last]);
    p->images = pointwise ? 1 : x->dims[0];
    if (pointwise) p->sweep.input[0] = p->sweep.output[0] = tz_dims_product(x->dims, 0, last);
    return tz_tensor_view(TAZZA_FLOAT32, x->rank, dims, NULL);
}

static void plan_block(strips *p, const tz_integer_weights *w, tz_arena *arena) {
    const tz_sweep *s = &p->sweep;
    const int64_t reach =
        (s->output[1] - 1) * s->stride[1] + (s->kernel[1] - 1) * s->dilation[1] + 1;
    p->line_pixels = tz_max(reach, s->pad_begin[1] + s->input[1]);
    const int64_t pixel = s->channels * w->element_size, line = p->line_pixels * pixel;
    const int64_t across = w->tap_count / s->kernel[0];
    int64_t *taps = TZ_NEW(arena, int64_t, w->tap_count);
    for (int64_t i = 0; i < w->tap_count; i++)
        taps[i] = i / across * s->dilation[0] * line + i % across * s->dilation[1] * pixel;
    p->block = (tz_integer_block){.width = s->output[1],
                                  .line_step = s->output[0] > 1 ? line * s->stride[0] : 0,
                                  .pixel_step = s->output[1] > 1 ? pixel * s->stride[1] : 0,
                                  .taps = taps,
                                  .tap_count = w->tap_count,
                                  .depth = w->depth,
                                  .depthwise = w->depthwise,
                                  .terms = w->terms,
                                  .outcome = w->outcome,
                                  .low = w->low,
                                  .high = w->high,
                                  .zero = w->zero,
                                  .summing = w->summing};
}

/* A strip stays in the first-level cache if the weights can too, and else in the second. */
static void choose_strips(strips *p, const tz_integer_weights *w, const tz_host *host) {
    const tz_integer_kernels *kernels = tz_integer_kernels_for(host->isa);
    const tz_sweep *s = &p->sweep;
    const int64_t words =
        w->groups * tz_integer_width(kernels, w->columns) * w->tap_count * w->depth;
    const int64_t budget = tz_min(tz_max(words * 16, 16 << 10), host->l2_size / 4);
    const int64_t line = p->line_pixels * s->channels * w->element_size;
    const int64_t least =
        tz_max(tz_ceil_div(LEAST_PIXELS, s->output[1]), 4 * (lines_read(s, 1) - 1) / s->stride[0]);
    const double cycles = (double)p->images * (double)s->output[0] * (double)s->output[1] *
                          (double)(words + 8 * w->groups * w->columns) / kernels->lanes;
    const int64_t tasks = tz_ceil_div(tz_task_count(host, cycles), p->images);
    p->count = tz_ceil_div(s->output[0], tz_max(budget / line / s->stride[0], least));
    p->count = tz_max(p->count, tz_min(tasks, s->output[0] / least));
    p->panels = tz_ceil_div(w->columns, kernels->panel);
    p->column_blocks = tz_min(w->groups * p->panels,
                              tz_ceil_div(tz_min(tasks, 2L * tz_pool_size(host->pool)), p->count));
    p->threaded = tz_task_count(host, cycles) > 1;
    if (!w->depthwise && words * 4 > host->l2_size / 8)
        p->block.ahead = w->tap_count * w->depth * kernels->panel * 4;
}

static void plan(tz_step *step, tz_arena *arena) {
    const integer *state = step->state;
    const tz_integer_weights *w = &state->weights;
    strips *p = TZ_NEW(arena, strips, 1);
    const tz_data result = plan_sweep(p, step);
    const tz_sweep *s = &p->sweep;
    const int64_t filters = w->groups * w->columns;
    /* Refuses a padded image too large to address, before any step over it is worked out. */
    tz_tensor_view(TAZZA_INT16, 3,
                   (int64_t[]){lines_read(s, s->output[0]),
                               s->pad_begin[1] + s->input[1] + s->pad_end[1], s->channels},
                   NULL);
    plan_block(p, w, arena);
    choose_strips(p, w, step->host);
    p->epilogue.pitch = filters;
    if (state->epilogue)
        p->epilogue = tz_epilogue_make_plan(arena, state->epilogue, step, &result, filters);
    p->block.out_step = p->epilogue.pitch * (w->outcome < TZ_SCALED ? 4 : 1);
    const int64_t lines = tz_ceil_div(s->output[0], p->count);
    const int64_t bytes = lines_read(s, lines) * p->line_pixels * s->channels * w->element_size;
    p->row_sums = tz_round_up(bytes + TZ_OVERREAD, TZ_ALIGNMENT) / 4;
    p->room_size = p->row_sums + tz_round_up(w->ones ? lines * s->output[1] : 0, TZ_ALIGNMENT);
    p->room = tz_reserve_floats(step, p->room_size, tz_pool_size(step->host->pool));
    if (w->totals) p->offsets = tz_reserve_floats(step, filters + TZ_OVERREAD, 1);
    step->sizes = p;
}

typedef struct job {
    const tz_step *step;
    const strips *plan;
    const tz_integer_weights *weights;
    const tz_integer_kernels *kernels;
    int32_t zero; /* of the converted image */
} job;

static char *pad(const job *j, int64_t count, char *to) {
    if (count && j->weights->element_size == 1) memset(to, j->zero, (size_t)count);
    for (int64_t i = 0; j->weights->element_size == 2 && i < count; i++)
        ((int16_t *)to)[i] = (int16_t)j->zero;
    return to + count * j->weights->element_size;
}

static void convert_strip(const job *j, int64_t image, int64_t first, int64_t lines, char *to) {
    const tz_sweep *s = &j->plan->sweep;
    const int64_t line = s->input[1] * s->channels, padded = j->plan->line_pixels * s->channels;
    const int64_t top = first * s->stride[0] - s->pad_begin[0], height = lines_read(s, lines);
    const tz_interval inside = tz_interval_inside(top, 1, height, s->input[0]);
    const int64_t together = line == padded ? inside.end - inside.begin : 1;
    const char *end = to + height * padded * j->weights->element_size;
    int64_t gap = inside.begin * padded + s->pad_begin[1] * s->channels;
    for (int64_t y = inside.begin; y < inside.end; y += together, gap = padded - line) {
        const uint8_t *from = j->step->call.in[TZ_IMAGE]->data;
        to = pad(j, gap, to);
        j->kernels->convert(together * line, from + (image * s->input[0] + top + y) * line,
                            j->weights->flip, j->weights->element_size == 2, to);
        to += together * line * j->weights->element_size;
    }
    pad(j, (end - to) / j->weights->element_size, to);
}

static void sum_rows(const job *j, tz_integer_block block, int32_t *sums) {
    static const int32_t no_offsets[TZ_OVERREAD / sizeof(int32_t)] = {0};
    block.weights = j->weights->ones;
    block.columns = 1;
    block.terms.offset = (int32_t *)no_offsets;
    block.first_term = 0;
    block.row_sums = NULL;
    block.addend = NULL;
    block.ahead = 0;
    block.outcome = TZ_AS_INT32;
    block.out = (char *)sums;
    block.out_step = sizeof *sums;
    j->kernels->multiply(&block);
}

static void run_task(const void *argument, int64_t task, int thread) {
    const job *j = argument;
    const strips *p = j->plan;
    const tz_integer_weights *w = j->weights;
    const tz_sweep *s = &p->sweep;
    const int64_t part = task % p->column_blocks, strip = task / p->column_blocks % p->count;
    const int64_t image = task / p->column_blocks / p->count;
    const int64_t first = s->output[0] * strip / p->count;
    const int64_t pixel = (image * s->output[0] + first) * s->output[1];
    int32_t *room = (int32_t *)j->step->scratch + p->room + thread * p->room_size;
    tz_integer_block block = p->block;
    block.lines = s->output[0] * (strip + 1) / p->count - first;
    convert_strip(j, image, first, block.lines, (char *)room);
    if (w->totals) block.terms.offset = (int32_t *)j->step->scratch + p->offsets;
    if (w->ones) block.row_sums = room + p->row_sums;
    char *out = p->epilogue.epilogue ? (char *)tz_epilogue_target(&p->epilogue, j->step)
                                     : j->step->call.out[0]->data;
    const int64_t items = w->groups * p->panels, begin = items * part / p->column_blocks;
    for (int64_t item = begin; item < items * (part + 1) / p->column_blocks; item++) {
        const int64_t group = item / p->panels, column = item % p->panels * j->kernels->panel;
        block.image =
            (char *)room + (w->depthwise ? column : group * w->channels * w->element_size);
        if (w->ones && (item == begin || !column)) sum_rows(j, block, room + p->row_sums);
        block.weights = w->packed + (group * tz_integer_width(j->kernels, w->columns) + column) *
                                        w->tap_count * w->depth;
        block.columns = (int)tz_min(j->kernels->panel, w->columns - column);
        block.first_term = group * w->columns + column;
        block.out =
            out + pixel * block.out_step + block.first_term * (w->outcome < TZ_SCALED ? 4 : 1);
        if (w->outcome == TZ_SUMMED)
            block.addend = (const char *)j->step->call.in[TZ_ADDEND]->data + (block.out - out);
        j->kernels->multiply(&block);
        tz_epilogue_block(&p->epilogue, j->step, pixel, block.first_term, block.lines * block.width,
                          block.columns);
    }
}

static tazza_status run(const tz_step *step) {
    const integer *state = step->state;
    const strips *p = step->sizes;
    const tz_integer_weights *w = &state->weights;
    const job j = {step, p, w, tz_integer_kernels_for(step->host->isa),
                   (int32_t)tz_get_i64(step->call.in[TZ_IMAGE_ZERO], 0) + w->image_shift};
    if (w->totals) tz_remove_image_zero(w, j.zero, (int32_t *)step->scratch + p->offsets);
    tz_parallel(p->threaded ? step->host->pool : NULL, p->images * p->count * p->column_blocks,
                run_task, &j);
    return state->epilogue ? tz_epilogue_end(&p->epilogue, step) : TAZZA_OK;
}

tz_workload tz_prepare_integer(tz_arena *arena, const tz_host *host, const tz_node *node) {
    static const tz_kernel kernel = {"integer", plan, run};
    const bool fused = node->op == &tz_op_fused;
    integer *state = TZ_NEW(arena, integer, 1);
    state->weights = tz_pack_integers(arena, host, fused ? tz_anchor(node) : node, node->inputs);
    if (fused) {
        tz_epilogue epilogue = tz_epilogue_prepare(arena, node);
        epilogue.head = (tz_finish){0}; /* which these kernels do not apply */
        epilogue.tail = epilogue.whole;
        state->epilogue = tz_arena_copy(arena, &epilogue, 1, sizeof epilogue);
    }
    return (tz_workload){.kernel = &kernel,
                         .state = state,
                         .packed_inputs = TZ_INPUT(TZ_WEIGHTS) | TZ_INPUT(TZ_WEIGHT_ZERO) |
                                          TZ_INPUT(TZ_BIAS) | TZ_INPUT(TZ_FACTOR)};
}
