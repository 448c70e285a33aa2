/* Convolution with one filter for each channel, or with groups narrower than a vector. */
#include "backends/cpu/conv.h"

typedef struct depthwise {
    const tz_kernels *kernels;
    tz_sweep sweep;
    int64_t band; /* the most rows at once */
    bool rounds;
    int members; /* of a group */
    tz_epilogue_plan epilogue;
} depthwise;

static void plan(tz_step *step, tz_arena *arena) {
    depthwise *d = TZ_NEW(arena, depthwise, 1);
    const tz_window window = tz_conv_plan(step, arena, &d->epilogue);
    d->sweep = tz_sweep_of(&window, step->call.in[1]->dims[0]);
    d->members = (int)step->call.in[1]->dims[1];
    const tz_sweep *s = &d->sweep;
    if (s->input[1] == 1 && s->output[1] == 1 && s->kernel[1] == 1 && !s->pad_begin[1])
        d->sweep = tz_sweep_turned(s);
    d->band =
        tz_max(step->host->l2_size / 4 / (int64_t)sizeof(float) / (s->output[1] * s->channels), 1);
    /* The quick kernel needs one whole vector. */
    const tz_isa isa = step->host->isa;
    d->kernels =
        tz_kernels_fitting(isa, s->channels < tz_kernels_for(isa)->lanes ? 1 : s->channels);
    step->sizes = d;
}

static void run_rows(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const tz_step *step = argument;
    const tz_conv *conv = step->state;
    const depthwise *d = step->sizes;
    const tz_sweep *s = &d->sweep;
    const int64_t pitch = d->epilogue.pitch;
    for (int64_t row = begin, count = 0; row < end; row += count) {
        const float *image = (const float *)step->call.in[0]->data +
                             row / s->output[0] * s->input[0] * s->input[1] * s->channels;
        const int64_t pixel = row * s->output[1], y = row % s->output[0],
                      most = tz_min(tz_min(end - row, s->output[0] - y), d->band);
        tz_finish head;
        tz_epilogue_head(&d->epilogue, step, pixel, 0, &head);
        float *out = tz_epilogue_target(&d->epilogue, step) + (pixel * pitch >> d->rounds);
        count = d->members > 1 ? 0
                               : d->kernels->depthwise_band(s, image, conv->weights, y, most, out,
                                                            pitch, &head, d->rounds);
        if (d->members > 1)
            d->kernels->grouped(s, d->members, image, conv->weights, y, out, pitch, &head);
        else if (!count)
            d->kernels->depthwise(s, image, conv->weights, y, out, pitch, &head);
        count = tz_max(count, 1);
        tz_epilogue_block(&d->epilogue, step, pixel, 0, count * s->output[1], s->channels);
    }
}

static tazza_status run(const tz_step *step) {
    const depthwise *d = step->sizes;
    const tz_sweep *s = &d->sweep;
    const int64_t cycles =
        s->output[1] * s->channels * d->members * s->kernel[0] * s->kernel[1] / 8;
    tz_split(step->host, step->call.in[0]->dims[0] * s->output[0], cycles, run_rows, step);
    return tz_epilogue_end(&d->epilogue, step);
}

static const tz_epilogue_plan *epilogue_of(const tz_step *step) {
    return &((const depthwise *)step->sizes)->epilogue;
}

/* Only bands are rounded, so they must serve every row. */
static bool round_results(const tz_step *step) {
    depthwise *d = (depthwise *)step->sizes;
    const tz_sweep *s = &d->sweep;
    d->rounds = d->members == 1 && d->kernels == tz_kernels_of(step) &&
                s->channels >= d->kernels->lanes && tz_can_slide(s, &d->epilogue.head) &&
                !d->epilogue.on_tiles && !d->epilogue.afterwards && s->kernel[0] == 3 &&
                s->dilation[0] == 1 && s->pad_begin[0] <= 1 && s->pad_end[0] <= 1 &&
                s->input[0] >= 2;
    return d->rounds;
}

const tz_kernel *tz_choose_depthwise(tz_arena *arena, const tz_host *host, const tz_node *node,
                                     tz_conv *conv) {
    static const tz_kernel kernel = {"depthwise", plan, run};
    const tz_data *w = node->inputs[1]->constant;
    if (!w || w->rank > 4 || !w->count || conv->groups == 1) return NULL;
    const tz_kernels *kernels = tz_kernels_for(host->isa);
    const int64_t channels = w->dims[0], members = w->dims[1], taps = w->count / channels / members;
    const bool fits =
        members < kernels->lanes && kernels->lanes % members == 0 && channels >= kernels->lanes;
    if (channels != conv->groups * members || (members > 1 && !fits)) return NULL;
    float *weights = tz_weights_create(arena, w->count);
    for (int64_t member = 0; member < members; member++)
        kernels->transpose(channels, taps, (const float *)w->data + member * taps, members * taps,
                           weights + member * channels, members * channels);
    conv->weights = weights;
    conv->stage = (tz_stage){run_rows, .epilogue_of = epilogue_of, .round_results = round_results};
    return &kernel;
}
