/* MaxPool and AveragePool, with channels last. */
#include "backends/cpu/chain.h"

typedef struct pool {
    tz_stage stage;
    tz_pooling pooling;
} pool;

tz_sweep tz_sweep_of(const tz_window *w, int64_t channels) {
    tz_sweep s = {channels, {1, 1}, {1, 1}, {1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}};
    for (int axis = 0, to = 2 - w->rank; axis < w->rank; axis++, to++) {
        s.input[to] = w->input[axis];
        s.output[to] = w->output[axis];
        s.kernel[to] = w->kernel[axis];
        s.stride[to] = w->stride[axis];
        s.dilation[to] = w->dilation[axis];
        s.pad_begin[to] = w->pad_begin[axis];
        s.pad_end[to] = w->pad_end[axis];
    }
    return s;
}

tz_sweep tz_sweep_turned(const tz_sweep *s) {
    return (tz_sweep){s->channels,          {1, s->input[0]},  {1, s->output[0]},
                      {1, s->kernel[0]},    {1, s->stride[0]}, {1, s->dilation[0]},
                      {0, s->pad_begin[0]}, {0, s->pad_end[0]}};
}

static void plan(tz_step *step, tz_arena *arena) {
    const tz_data *x = step->call.in[0];
    const tz_window window = tz_window_resolve(step->call.node, x->rank - 2, x->dims + 1, NULL);
    const tz_sweep sweep = tz_sweep_of(&window, x->dims[x->rank - 1]);
    step->sizes = tz_arena_copy(arena, &sweep, 1, sizeof sweep);
}

static void run_rows(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const tz_step *step = argument;
    const tz_sweep *s = step->sizes;
    const tz_data *x = step->call.in[0];
    for (int64_t row = begin; row < end; row++) {
        const void *image =
            tz_element(x, row / s->output[0] * s->input[0] * s->input[1] * s->channels);
        void *out = tz_element(step->call.out[0], row * s->output[1] * s->channels);
        if (x->dtype == TAZZA_FLOAT32)
            tz_kernels_of(step)->pool(s, ((const pool *)step->state)->pooling, image,
                                      row % s->output[0], out);
        else
            tz_kernels_of(step)->pool_bytes(s, x->dtype == TAZZA_INT8 ? 128 : 0, image,
                                            row % s->output[0], out);
    }
}

static tazza_status run(const tz_step *step) {
    const tz_sweep *s = step->sizes;
    const int64_t cycles =
        s->output[1] * s->channels * tz_min(s->kernel[0] * s->kernel[1], 1024) / 8;
    tz_split(step->host, step->call.in[0]->dims[0] * s->output[0], cycles, run_rows, step);
    return TAZZA_OK;
}

tz_workload tz_prepare_pool(tz_arena *arena, const tz_host *host, const tz_node *node) {
    (void)host;
    static const tz_kernel kernel = {"pool", plan, run};
    pool *p = TZ_NEW(arena, pool, 1);
    p->stage.run_lines = run_rows;
    p->pooling = node->op == &tz_cpu_max_pool             ? TZ_POOL_MAX
                 : tz_attr_int(node, "count_include_pad") ? TZ_POOL_MEAN_WITH_PADDING
                                                          : TZ_POOL_MEAN;
    return (tz_workload){.kernel = &kernel, .state = p};
}
