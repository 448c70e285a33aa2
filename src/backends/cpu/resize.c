/* Linear and cubic Resize, one axis after another, with the filters made once for each plan. */
#include "backends/cpu/workloads.h"
#include "ops/image/resample.h"

typedef struct pass {
    tz_taps taps;
    int64_t outer, from, to, inner;
    int64_t scratch; /* where its result goes, unless it is the last */
} pass;

typedef struct passes {
    int count;
    pass items[TZ_MAX_RANK];
} passes;

static void plan(tz_step *step, tz_arena *arena) {
    tz_data image = *step->call.in[0];
    tz_filter filters[TZ_MAX_RANK];
    passes *all = TZ_NEW(arena, passes, 1);
    all->count = tz_resize_filters(arena, &step->call, filters);
    for (int n = 0; n < all->count; n++) {
        const tz_filter *f = &filters[n];
        const int64_t to = step->call.out[0]->dims[f->axis], count = f->first[to];
        int64_t *sources = TZ_NEW(arena, int64_t, count);
        float *weights = TZ_NEW(arena, float, count);
        for (int64_t i = 0; i < count; i++)
            sources[i] = f->taps[i].index, weights[i] = (float)f->taps[i].weight;
        pass *p = &all->items[n];
        *p = (pass){{f->first, sources, weights},
                    tz_dims_product(image.dims, 0, f->axis),
                    image.dims[f->axis],
                    to,
                    .inner = tz_dims_product(image.dims, f->axis + 1, image.rank)};
        image.dims[f->axis] = to;
        if (n + 1 < all->count) p->scratch = tz_reserve_floats(step, p->outer * to * p->inner, 1);
    }
    step->sizes = all;
}

typedef struct job {
    const tz_kernels *kernels;
    const pass *pass;
    const float *from;
    float *to;
} job;

static void filter_rows(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const job *j = argument;
    const pass *p = j->pass;
    for (int64_t row = begin, count = 0; row < end; row += count) {
        tz_taps taps = p->taps;
        taps.first += row % p->to;
        count = tz_min(p->to - row % p->to, end - row);
        j->kernels->filter(&taps, count, p->inner, j->from + row / p->to * p->from * p->inner,
                           j->to + row * p->inner);
    }
}

static tazza_status run(const tz_step *step) {
    const passes *all = step->sizes;
    if (!all->count) return tz_reference_copy(&step->call);
    job j = {.kernels = tz_kernels_of(step), .from = step->call.in[0]->data};
    for (int n = 0; n < all->count; n++, j.from = j.to) {
        j.pass = &all->items[n];
        j.to =
            n + 1 < all->count ? (float *)step->scratch + j.pass->scratch : step->call.out[0]->data;
        tz_split(step->host, j.pass->outer * j.pass->to, j.pass->inner / 3 + 6, filter_rows, &j);
    }
    return TAZZA_OK;
}

tz_workload tz_prepare_resize(tz_arena *arena, const tz_host *host, const tz_node *node) {
    static const tz_kernel kernel = {"resize", plan, run};
    return tz_attr_is(node, "mode", "nearest") ? tz_prepare_remap(arena, host, node)
                                               : (tz_workload){.kernel = &kernel};
}
