/* ArgMax and ArgMin along the last axis, for the first of equal elements. */
#include "backends/cpu/workloads.h"

static void search_rows(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const tz_step *step = argument;
    const tz_data *x = step->call.in[0];
    const int64_t length = x->dims[x->rank - 1];
    tz_kernels_of(step)->find_extremes(x->dtype, step->call.node->op == &tz_op_arg_min, end - begin,
                                       length, tz_element(x, begin * length),
                                       (int64_t *)step->call.out[0]->data + begin);
}

static tazza_status run(const tz_step *step) {
    const tz_data *x = step->call.in[0];
    if (x->dims[x->rank - 1] > INT32_MAX) return step->call.node->op->reference(&step->call);
    tz_split(step->host, step->call.out[0]->count, x->dims[x->rank - 1] / 4 + 15, search_rows,
             step);
    return TAZZA_OK;
}

tz_workload tz_prepare_extremes(tz_arena *arena, const tz_host *host, const tz_node *node) {
    (void)arena, (void)host, (void)node;
    static const tz_kernel kernel = {"extremes", NULL, run};
    return (tz_workload){.kernel = &kernel};
}
