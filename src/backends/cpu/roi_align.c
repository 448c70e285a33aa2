/* RoiAlign by averages, with channels last. A bin's samples are first added up along each axis, to
 * a weight for each row and column of pixels, so that no pixel is read twice. */
#include <string.h>

#include "backends/cpu/workloads.h"
#include "ops/image/roi.h"

enum { X, ROIS, IMAGES };

/* The pixels of one bin along one axis. */
typedef struct span {
    int64_t begin, count;
    const float *weights;
} span;

/* A thread's scratch has a span for each column of bins, their weights, and those of one row. */
static int64_t floats_per_thread(const tz_step *step) {
    const int64_t *image = step->call.in[X]->dims, columns = step->call.out[0]->dims[2];
    return tz_round_up(columns * ((int64_t)(sizeof(span) / sizeof(float)) + image[2]) + image[1],
                       TZ_ALIGNMENT);
}

static void plan(tz_step *step, tz_arena *arena) {
    (void)arena;
    if (step->call.in[X]->dims[2] > TZ_MAX_BYTES / step->call.out[0]->dims[2])
        tz_out_of_memory(SIZE_MAX);
    tz_reserve_floats(step, floats_per_thread(step), tz_pool_size(step->host->pool));
}

/* `weights` has room for the whole axis. */
static span weigh(const tz_roi_side *side, int64_t bin, int64_t length, float *weights) {
    int64_t begin = length, end = 0;
    tz_roi_sample s;
    for (int64_t i = 0; i < side->per_bin; i++)
        if (tz_roi_sample_at(side, bin, i, length, &s))
            begin = tz_min(begin, s.low), end = tz_max(end, s.high + 1);
    if (begin >= end) return (span){0};
    memset(weights, 0, (size_t)(end - begin) * sizeof *weights);
    const float share = 1 / (float)side->per_bin;
    for (int64_t i = 0; i < side->per_bin; i++) {
        if (!tz_roi_sample_at(side, bin, i, length, &s)) continue;
        weights[s.low - begin] += (float)(1 - s.fraction) * share;
        weights[s.high - begin] += (float)s.fraction * share;
    }
    return (span){begin, end - begin, weights};
}

static void run_regions(const void *argument, int64_t begin, int64_t end, int thread) {
    const tz_step *step = argument;
    const tz_roi_rules *rules = step->state;
    const tz_data *x = step->call.in[X], *rois = step->call.in[ROIS];
    const int64_t height = x->dims[1], width = x->dims[2], channels = x->dims[3];
    span *columns = (span *)((float *)step->scratch + thread * floats_per_thread(step));
    float *column_weights = (float *)(columns + rules->bins[1]);
    float *row_weights = column_weights + rules->bins[1] * width;
    float *y =
        (float *)step->call.out[0]->data + begin * rules->bins[0] * rules->bins[1] * channels;
    const tz_kernels *kernels = tz_kernels_of(step);
    for (int64_t region = begin; region < end; region++) {
        const int64_t image = tz_get_i64(step->call.in[IMAGES], region);
        const tz_roi_side down = tz_roi_side_of(rules, rois, region, 0);
        const tz_roi_side across = tz_roi_side_of(rules, rois, region, 1);
        for (int64_t j = 0; j < rules->bins[1]; j++)
            columns[j] = weigh(&across, j, width, column_weights + j * width);
        for (int64_t i = 0; i < rules->bins[0]; i++) {
            const span row = weigh(&down, i, height, row_weights);
            const float *pixels =
                (const float *)x->data + (image * height + row.begin) * width * channels;
            for (const span *c = columns; c < columns + rules->bins[1]; c++, y += channels)
                kernels->blend(&(tz_blend){pixels + c->begin * channels,
                                           channels,
                                           width * channels,
                                           {row.count, c->count},
                                           {row.weights, c->weights}},
                               y);
        }
    }
}

static tazza_status run(const tz_step *step) {
    const tz_data *y = step->call.out[0];
    TZ_TRY(tz_roi_check(&step->call, step->state));
    tz_split(step->host, y->dims[0], y->count / y->dims[0], run_regions, step);
    return TAZZA_OK;
}

tz_workload tz_prepare_roi_align(tz_arena *arena, const tz_host *host, const tz_node *node) {
    (void)host;
    static const tz_kernel kernel = {"roi_align", plan, run};
    const tz_roi_rules rules = tz_roi_rules_of(node);
    return (tz_workload){.kernel = &kernel, .state = tz_arena_copy(arena, &rules, 1, sizeof rules)};
}
