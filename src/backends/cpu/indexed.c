/* Gather on all threads, and ScatterND at constant places, which a plan joins into runs. */
#include <string.h>

#include "backends/cpu/workloads.h"
#include "ops/shape/indices.h"

/* ---- Gather ---- */

typedef struct gathering {
    const char *from;
    char *to;
    const int64_t *indices;
    int64_t count, size, pitch;
} gathering;

/* The table may be unaligned, so it is only ever copied from. */
static inline __attribute__((always_inline)) void gather_sized(const gathering *g, int64_t begin,
                                                               int64_t end, const int64_t size) {
    const char *from = g->from + begin / g->count * g->pitch;
    for (int64_t i = begin % g->count; begin < end; i = 0, from += g->pitch)
        for (; i < g->count && begin < end; i++, begin++)
            memcpy(g->to + begin * size, from + g->indices[i] * size, (size_t)size);
}

static void gather_slices(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const gathering g = *(const gathering *)argument;
    switch (g.size) {
    case 1: gather_sized(&g, begin, end, 1); break;
    case 4: gather_sized(&g, begin, end, 4); break;
    case 8: gather_sized(&g, begin, end, 8); break;
    default: gather_sized(&g, begin, end, g.size);
    }
}

static void plan_gather(tz_step *step, tz_arena *arena) {
    const tz_data *x = step->call.in[0];
    const int64_t axis = tz_axis(tz_attr_int(step->call.node, "axis"), x->rank);
    tz_reserve_floats(step, step->call.in[1]->count, sizeof(int64_t) / sizeof(float));
    step->sizes = tz_arena_copy(arena, &axis, 1, sizeof axis);
}

static tazza_status run_gather(const tz_step *step) {
    const tz_data *x = step->call.in[0], *given = step->call.in[1];
    const int axis = (int)*(const int64_t *)step->sizes;
    int64_t *indices = step->scratch;
    for (int64_t i = 0; i < given->count; i++) {
        indices[i] = given->dtype == TAZZA_INT64 ? ((const int64_t *)given->data)[i]
                                                 : ((const int32_t *)given->data)[i];
        if ((uint64_t)indices[i] >= (uint64_t)x->dims[axis])
            TZ_TRY(tz_check_index(&step->call, axis, &indices[i]));
    }
    const gathering g = {x->data,
                         step->call.out[0]->data,
                         indices,
                         given->count,
                         (int64_t)tz_bytes_from(x, axis + 1),
                         (int64_t)tz_bytes_from(x, axis)};
    tz_split(step->host, tz_dims_product(x->dims, 0, axis) * g.count, g.size / 8 + 1, gather_slices,
             &g);
    return TAZZA_OK;
}

tz_workload tz_prepare_gather(tz_arena *arena, const tz_host *host, const tz_node *node) {
    (void)arena, (void)host, (void)node;
    static const tz_kernel kernel = {"gather", plan_gather, run_gather};
    return (tz_workload){.kernel = &kernel, .unaligned_inputs = TZ_INPUT(0)};
}

/* ---- ScatterND ---- */

/* In bytes. The updates are read in order. */
typedef struct run {
    int64_t at, size;
} run;

typedef TZ_LIST(run) runs;

/* Leaves no plan if an index is wrong, and the reference kernel then says which. */
static void plan_scatter(tz_step *step, tz_arena *arena) {
    tz_call call = step->call;
    call.scratch = tz_arena_child(arena);
    call.in = (const tz_data *[TZ_MIN_SLOTS]){call.in[0], call.node->inputs[1]->constant};
    const int64_t size = (int64_t)tazza_dtype_size(call.in[0]->dtype);
    tz_places places;
    runs *all = tz_tuple_places(&call, 0, &places) ? NULL : TZ_NEW(arena, runs, 1);
    for (int64_t i = 0; all && i < places.count; i++) {
        run *last = all->count ? &all->items[all->count - 1] : NULL;
        if (last && last->at + last->size == places.at[i] * size)
            last->size += places.width * size;
        else
            TZ_PUSH(arena, *all, (run){places.at[i] * size, places.width * size});
    }
    tz_arena_release(call.scratch);
    step->sizes = all;
}

static tazza_status run_scatter(const tz_step *step) {
    const runs *all = step->sizes;
    if (!all) return step->call.node->op->reference(&step->call);
    const char *updates = step->call.in[2]->data;
    char *to = memcpy(step->call.out[0]->data, step->call.in[0]->data, tz_bytes(step->call.out[0]));
    for (size_t i = 0; i < all->count; updates += all->items[i++].size)
        tz_move(to + all->items[i].at, updates, (size_t)all->items[i].size);
    return TAZZA_OK;
}

tz_workload tz_prepare_scatter(tz_arena *arena, const tz_host *host, const tz_node *node) {
    (void)arena, (void)host, (void)node;
    static const tz_kernel kernel = {"scatter", plan_scatter, run_scatter};
    return (tz_workload){.kernel = &kernel};
}
