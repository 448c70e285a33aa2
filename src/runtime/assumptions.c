#include "runtime/assumptions.h"

#include "base/table.h"

typedef struct place {
    size_t input;
    int axis;
} place;

typedef struct tz_assumption {
    place at, equal_to;
    int64_t size; /* or TZ_UNKNOWN, for that of `equal_to` */
} assumption;

static tz_dim dim_at(const tz_graph *graph, place p) {
    return graph->inputs.items[p.input].value->fact->dims[p.axis];
}

tz_assumptions tz_assumptions_create(tz_arena *arena, tz_arena *scratch, const tz_graph *graph) {
    tz_assumptions all = {0};
    tz_table firsts = {.arena = scratch};
    for (place p = {0}; p.input < graph->inputs.count; p.input++) {
        const tz_port *port = &graph->inputs.items[p.input];
        const tz_fact *fact = port->value->fact, *declared = port->declared;
        for (p.axis = 0; fact->kind == TZ_FACT_TENSOR && p.axis < fact->rank; p.axis++) {
            tz_dim size = dim_at(graph, p);
            if (declared && p.axis < declared->rank && tz_dim_is_const(declared->dims[p.axis]))
                continue; /* every run checks those anyway */
            uint64_t hash = tz_dim_hash(size);
            const place *first = tz_table_get(&firsts, &hash, sizeof hash);
            if (tz_dim_is_const(size))
                TZ_PUSH(arena, all, (assumption){p, p, size.value});
            else if (!first)
                tz_table_put(&firsts, &hash, sizeof hash, tz_arena_copy(scratch, &p, 1, sizeof p));
            else if (tz_dim_equal(size, dim_at(graph, *first)))
                TZ_PUSH(arena, all, (assumption){p, *first, TZ_UNKNOWN});
        }
    }
    return all;
}

bool tz_assumptions_hold(const tz_assumptions *assumptions, tz_frame *frame) {
    for (size_t i = 0; i < assumptions->count; i++) {
        const assumption *a = &assumptions->items[i];
        int64_t other = tz_frame_input(frame, a->equal_to.input)->dims[a->equal_to.axis];
        if (tz_frame_input(frame, a->at.input)->dims[a->at.axis] !=
            (a->size == TZ_UNKNOWN ? other : a->size))
            return false;
    }
    return true;
}
