/* Softmax over the last axis, and layer and RMS normalisation. */
#include "backends/cpu/workloads.h"

static void softmax_rows(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const tz_step *step = argument;
    const tz_data *x = step->call.in[0];
    const int64_t width = x->dims[x->rank - 1];
    for (int64_t row = begin; row < end; row++) {
        const float *from = (const float *)x->data + row * width;
        float *to = (float *)step->call.out[0]->data + row * width;
        if (step->call.node->op == &tz_op_softmax)
            tz_kernels_of(step)->softmax(width, from, 1, NULL, to);
        else
            tz_kernels_of(step)->log_softmax(width, from, to);
    }
}

static tazza_status run_softmax(const tz_step *step) {
    const tz_data *x = step->call.in[0];
    const int64_t width = x->dims[x->rank - 1];
    tz_split(step->host, x->count / width, width + 60, softmax_rows, step);
    return TAZZA_OK;
}

tz_workload tz_prepare_softmax(tz_arena *arena, const tz_host *host, const tz_node *node) {
    (void)arena, (void)host, (void)node;
    static const tz_kernel kernel = {"softmax", NULL, run_softmax};
    return (tz_workload){.kernel = &kernel};
}

/* The scale, and the shift if there is one, have the shape of a row. */
static void normalize_rows(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const tz_step *step = argument;
    const tz_data *x = step->call.in[0], *scale = step->call.in[1], *shift = step->call.in[2];
    const int64_t width = scale->count;
    for (int64_t row = begin; row < end; row++)
        tz_kernels_of(step)->normalize(width, (const float *)x->data + row * width,
                                       step->call.node->op == &tz_op_layer_normalization,
                                       *(const float *)step->state, scale->data,
                                       shift ? shift->data : NULL,
                                       (float *)step->call.out[0]->data + row * width);
}

static tazza_status run_normalize(const tz_step *step) {
    const int64_t width = step->call.in[1]->count;
    tz_split(step->host, step->call.in[0]->count / width, width / 2 + 80, normalize_rows, step);
    return TAZZA_OK;
}

tz_workload tz_prepare_normalize(tz_arena *arena, const tz_host *host, const tz_node *node) {
    (void)host;
    static const tz_kernel kernel = {"normalize", NULL, run_normalize};
    float *epsilon = TZ_NEW(arena, float, 1);
    *epsilon = (float)tz_attr_float(node, "epsilon");
    return (tz_workload){.kernel = &kernel, .state = epsilon};
}
