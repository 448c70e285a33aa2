/* The gradient of layer and RMS normalisation, in one pass. The parts that sum for the parameters
 * follow from the shape alone, so the thread count never changes the order of a sum. */
#include <string.h>

#include "backends/cpu/training/training.h"

enum { MOST_PARTS = 32, LEAST_PART = 1 << 13, LEAST_ROWS = 8 };

typedef struct layer {
    int64_t rows, width, parts, pitch;
    float epsilon;
    bool centres;
} layer;

/* Each part has room for its two sums, and for a row of dX that nobody wants. */
static void plan(tz_step *step, tz_arena *arena) {
    const int64_t count = step->call.in[1]->count;
    layer *l = TZ_NEW(arena, layer, 1);
    l->width = step->call.in[2]->count;
    l->rows = count / l->width;
    l->parts = tz_max(tz_min(tz_min(count / LEAST_PART, l->rows / LEAST_ROWS), MOST_PARTS), 1);
    l->pitch = tz_round_up(3 * l->width, TZ_ALIGNMENT);
    l->epsilon = (float)tz_attr_float(step->call.node, "epsilon");
    l->centres = tz_attr_int(step->call.node, "centred");
    tz_reserve_floats(step, l->pitch, l->parts);
    step->sizes = l;
}

static void run_parts(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const tz_step *step = argument;
    const tz_call *call = &step->call;
    const layer *l = step->sizes;
    for (int64_t part = begin; part < end; part++) {
        const tz_interval rows = tz_part_of(l->rows, l->parts, part);
        float *sums = tz_scratch_at(step, part * l->pitch);
        memset(sums, 0, 2 * (size_t)l->width * sizeof(float));
        for (int64_t at = rows.begin * l->width; at < rows.end * l->width; at += l->width)
            tz_training_kernels_of(step)->normalize_back(
                l->width, (const float *)call->in[0]->data + at,
                (const float *)call->in[1]->data + at, l->centres, l->epsilon, call->in[2]->data,
                call->out[0] ? (float *)call->out[0]->data + at : sums + 2 * l->width, sums);
    }
}

static tazza_status run(const tz_step *step) {
    const layer *l = step->sizes;
    float *sums = step->scratch;
    tz_split(step->host, l->parts, l->rows * l->width / l->parts, run_parts, step);
    for (int64_t part = 1; part < l->parts; part++)
        tz_training_kernels_of(step)->accumulate(2 * l->width, sums + part * l->pitch, sums);
    for (int i = 1; i < 3; i++, sums += l->width)
        if (step->call.out[i]) memcpy(step->call.out[i]->data, sums, tz_bytes(step->call.out[i]));
    return TAZZA_OK;
}

tz_workload tz_prepare_layer_norm_gradient(tz_arena *arena, const tz_host *host,
                                           const tz_node *node) {
    (void)arena, (void)host, (void)node;
    static const tz_kernel kernel = {"layer_norm_gradient", plan, run};
    return (tz_workload){.kernel = &kernel};
}
