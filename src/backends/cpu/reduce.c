/* Sums, means and extremes over neighbouring axes. */
#include "backends/cpu/workloads.h"

enum { STRIP = 256 }; /* columns that one task takes */

typedef struct reducer {
    tz_reduction reduction;
    bool mean;
    int begin, end; /* the axes */
} reducer;

uint32_t tz_reduced_axes(const tz_node *node) {
    const int rank = node->inputs[0]->fact->rank;
    const tz_value *axes = tz_input(node, 1);
    if (rank < 1 || (axes && !axes->constant)) return 0;
    if (!axes || !axes->constant->count)
        return tz_attr_int(node, "noop_with_empty_axes") ? 0 : (1U << rank) - 1;
    uint32_t bits = 0;
    for (int64_t i = 0; i < axes->constant->count; i++)
        bits |= 1U << (tz_get_i64(axes->constant, i) + rank) % rank;
    return bits;
}

static void run_strips(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const tz_step *step = argument;
    const reducer *r = step->state;
    const tz_data *x = step->call.in[0];
    const int64_t rows = tz_dims_product(x->dims, r->begin, r->end),
                  columns = tz_dims_product(x->dims, r->end, x->rank);
    const int64_t strips = tz_ceil_div(columns, STRIP);
    for (int64_t item = begin; item < end; item++) {
        const int64_t outer = item / strips, column = item % strips * STRIP;
        tz_kernels_of(step)->reduce(r->reduction, rows, tz_min(STRIP, columns - column),
                                    (const float *)x->data + outer * rows * columns + column,
                                    columns, r->mean ? (float)rows : 1,
                                    (float *)step->call.out[0]->data + outer * columns + column);
    }
}

static tazza_status run(const tz_step *step) {
    const reducer *r = step->state;
    const tz_data *x = step->call.in[0];
    const int64_t items = tz_dims_product(x->dims, 0, r->begin) *
                          tz_ceil_div(tz_dims_product(x->dims, r->end, x->rank), STRIP);
    tz_split(step->host, items, x->count / items / 8 + 40, run_strips, step);
    return TAZZA_OK;
}

tz_workload tz_prepare_reduce(tz_arena *arena, const tz_host *host, const tz_node *node) {
    (void)host;
    static const tz_kernel kernel = {"reduce", NULL, run};
    const uint32_t axes = tz_reduced_axes(node);
    reducer *r = TZ_NEW(arena, reducer, 1);
    *r = (reducer){node->op == &tz_op_reduce_max   ? TZ_REDUCE_MAX
                   : node->op == &tz_op_reduce_min ? TZ_REDUCE_MIN
                                                   : TZ_REDUCE_SUM,
                   node->op == &tz_op_reduce_mean, __builtin_ctz(axes), 32 - __builtin_clz(axes)};
    return (tz_workload){.kernel = &kernel, .state = r};
}
