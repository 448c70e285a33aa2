#include "backends/cpu/training/correlation.h"

#include <string.h>

#include "backends/cpu/conv.h"

/* ---- Pieces of 3x3 filters ---- */

static const float *filter_at(const tz_filter_piece *p, int64_t column, int64_t channel) {
    const tz_correlation *c = p->correlation;
    return (const float *)p->step->call.in[1]->data +
           9 * (c->flips ? channel * c->filters + column : column * c->sweep.channels + channel);
}

void tz_load_taps(const tz_filter_piece *p, float *to) {
    const tz_correlation *c = p->correlation;
    const tz_kernels *kernels = tz_kernels_of(p->step);
    const int64_t columns = p->columns.end - p->columns.begin,
                  width = tz_packed_width(kernels, columns),
                  channels = p->channels.end - p->channels.begin;
    const float *from = filter_at(p, p->columns.begin, p->channels.begin);
    if (columns < width) memset(to, 0, (size_t)(9 * channels * width) * sizeof *to);
    if (!c->flips)
        kernels->transpose(columns, 9 * channels, from, 9 * c->sweep.channels, to, width);
    for (int64_t i = 0; c->flips && i < channels; i++)
        kernels->transpose(columns, 9, from + 9 * i * c->filters, 9, to + (9 * i + 8) * width,
                           -width);
}

void tz_fetch_next_piece(tz_fetches *fetches, const tz_filter_piece *p) {
    const tz_correlation *c = p->correlation;
    const int64_t columns = p->columns.end - p->columns.begin,
                  channels = p->channels.end - p->channels.begin;
    const float *next = p->channels.end < c->sweep.channels
                            ? filter_at(p, p->columns.begin, p->channels.end)
                            : filter_at(p, p->columns.end, 0);
    if (c->flips)
        tz_plan_fetch(fetches, next, channels, 9 * columns, 9 * c->filters);
    else
        tz_plan_fetch(fetches, next, columns, 9 * channels, 9 * c->sweep.channels);
}

/* ---- Depthwise ---- */

typedef struct depthwise {
    tz_correlation base;
    const tz_kernels *kernels;
    int64_t weights;
} depthwise;

typedef struct depthwise_run {
    const depthwise *plan;
    const tz_step *step;
} depthwise_run;

static void run_lines(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const depthwise *d = ((const depthwise_run *)argument)->plan;
    const tz_step *step = ((const depthwise_run *)argument)->step;
    const tz_epilogue_plan *epilogue = &d->base.epilogue;
    const tz_sweep *s = &d->base.sweep;
    const int64_t size = s->input[0] * s->input[1] * s->channels, width = s->output[1];
    for (int64_t line = begin; line < end; line++) {
        tz_finish head;
        tz_epilogue_head(epilogue, step, line * width, 0, &head);
        d->kernels->depthwise(s, tz_element(step->call.in[0], line / s->output[0] * size),
                              tz_scratch_at(step, d->weights), line % s->output[0],
                              tz_epilogue_target(epilogue, step) + line * width * epilogue->pitch,
                              epilogue->pitch, &head);
        tz_epilogue_block(epilogue, step, line * width, 0, width, s->channels);
    }
}

static tazza_status run_depthwise(const tz_correlation *c, const tz_step *step) {
    const depthwise *d = (const depthwise *)c;
    const tz_sweep *s = &c->sweep;
    const int64_t taps = s->kernel[0] * s->kernel[1];
    d->kernels->transpose(s->channels, taps, step->call.in[1]->data, taps,
                          tz_scratch_at(step, d->weights + c->flips * (taps - 1) * s->channels),
                          c->flips ? -s->channels : s->channels);
    tz_split(step->host, c->batch * s->output[0], s->output[1] * s->channels * taps / 8, run_lines,
             &(depthwise_run){d, step});
    return tz_epilogue_end(&c->epilogue, step);
}

static const tz_correlation *plan_depthwise(tz_step *step, tz_arena *arena,
                                            const tz_correlation *c) {
    const tz_isa isa = step->host->isa;
    depthwise *d = TZ_NEW(arena, depthwise, 1);
    *d = (depthwise){
        *c, tz_kernels_fitting(isa, c->filters < tz_kernels_for(isa)->lanes ? 1 : c->filters),
        tz_reserve_floats(step, step->call.in[1]->count, 1)};
    d->base.run = run_depthwise;
    return &d->base;
}

/* ---- Choosing ---- */

/* Padding that is wider than the window would become a crop, which the depthwise kernel lacks. */
static bool pads_backwards(const tz_sliding *s) {
    if (!tz_has_unit_strides(s)) return false;
    const tz_sweep back = tz_sweep_backwards(s);
    return back.pad_begin[0] >= 0 && back.pad_begin[1] >= 0;
}

const tz_correlation *tz_plan_correlation(tz_step *step, tz_arena *arena, const tz_sliding *s,
                                          bool flips, const tz_epilogue *epilogue,
                                          const tz_data *result) {
    const bool by_channel = s->is_depthwise && (flips ? pads_backwards(s) : s->window.rank == 2);
    const bool by_squares = tz_winograd_pays(step->host, s);
    if (!by_channel && !by_squares && !tz_is_tiny(s)) return NULL;
    const int64_t filters = flips ? s->channels : s->filters;
    const tz_correlation c = {
        flips ? tz_sweep_backwards(s) : tz_sweep_of(&s->window, s->channels), s->batch, filters,
        flips, .epilogue = tz_epilogue_make_plan(arena, epilogue, step, result, filters)};
    return by_channel   ? plan_depthwise(step, arena, &c)
           : by_squares ? tz_plan_winograd(step, arena, &c)
                        : tz_plan_tiny(step, arena, s, &c);
}

/* ---- The forward pass ---- */

typedef struct changing {
    tz_conv conv; /* first, as the direct method's state */
    const tz_kernel *direct;
} changing;

typedef struct methods {
    const tz_correlation *quick; /* or NULL */
    const void *direct; /* its sizes, if the quick method cannot sum whole numbers exactly */
} methods;

/* The two methods share their scratch. */
static void plan(tz_step *step, tz_arena *arena) {
    const changing *c = step->state;
    const tz_data *x = step->call.in[0], *w = step->call.in[1],
                  result = tz_anchor_shape(step, arena);
    const tz_window window =
        tz_window_resolve(tz_anchor(step->call.node), x->rank - 2, x->dims + 1, w->dims + 2);
    const tz_sliding s = tz_sliding_make(arena, window, x, w, c->conv.groups);
    tz_step other = *step;
    methods *m = TZ_NEW(arena, methods, 1);
    m->quick = tz_plan_correlation(step, arena, &s, false, &c->conv.epilogue, &result);
    if (!m->quick || tz_winograd_pays(step->host, &s)) c->direct->plan(&other, arena);
    m->direct = other.sizes;
    if (other.scratch_size > step->scratch_size) step->scratch_size = other.scratch_size;
    step->sizes = m;
}

static tazza_status run(const tz_step *step) {
    const methods *m = step->sizes;
    if (m->quick && !(m->direct && tz_is_whole(step->call.in[1])))
        return m->quick->run(m->quick, step);
    tz_step other = *step;
    other.sizes = m->direct;
    return ((const changing *)step->state)->direct->run(&other);
}

bool tz_is_changing_conv(const tz_host *host, const tz_node *node) {
    const tz_node *conv = tz_anchor(node);
    int64_t w[TZ_MAX_RANK];
    if (conv->op != &tz_cpu_conv || node->inputs[1]->constant ||
        !tz_fact_is_static(node->inputs[1]->fact, w) || node->inputs[1]->fact->rank > 4)
        return false;
    const int64_t groups = tz_attr_int(conv, "group");
    if (groups > 1) return w[0] == groups && w[1] == 1;
    return host->optimize && node->inputs[1]->fact->rank == 4 && w[2] == 3 && w[3] == 3 &&
           tz_min(w[0], w[1]) >= TZ_WINOGRAD_CHANNELS;
}

tz_workload tz_prepare_changing_conv(tz_arena *arena, const tz_host *host, const tz_node *node) {
    static const tz_kernel kernel = {"changing_conv", plan, run};
    changing *c = TZ_NEW(arena, changing, 1);
    c->conv.epilogue = tz_epilogue_prepare(arena, node);
    c->conv.groups = tz_attr_int(tz_anchor(node), "group");
    c->direct = tz_choose_direct(arena, host, node, &c->conv);
    return (tz_workload){.kernel = &kernel,
                         .state = c,
                         .row_inputs = ~(TZ_INPUT(0) | TZ_INPUT(1)),
                         .strided_output = true};
}
