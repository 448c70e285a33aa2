#include "expr/store.h"

#include "expr/cache.h"
#include "expr/overlap.h"

/* From this many elements on, a copy is worth a plan, which has threads and vector code; though
 * not a trip to a device and back. */
enum { LARGE_COPY = 1 << 12 };

static void free_held(void *slot) { tazza_expr_free(*(tazza_expr **)slot); }

tazza_expr **tz_lazy_holder(tz_arena *arena) {
    tazza_expr **slot = TZ_NEW(arena, tazza_expr *, 1);
    tz_arena_defer(arena, free_held, (void *)slot);
    return slot;
}

/* ---- Without overlap ---- */

static tazza_status compute(tz_arena *arena, const tazza_expr *target, const tz_trace *trace,
                            tazza_error *err) {
    tz_data to;
    tz_lazy_header(target, &to);
    return tz_trace_run(arena, trace, &to, err);
}

static tazza_status copy(tz_arena *arena, const tazza_expr *to, const tazza_expr *from,
                         tazza_error *err) {
    if (to->count < LARGE_COPY || !tz_lazy_is_aligned(to) || !tz_lazy_is_aligned(from) ||
        tz_expr_has_backends()) {
        tz_copy_strided(to->rank, to->dims, to->size, to->data, to->numbers, from->data,
                        from->numbers);
        return TAZZA_OK;
    }
    TZ_HOLD(same,
            tz_lazy_node(
                (tz_lazy_operator){TZ_LAZY_OTHER, "Expand", .dtype = to->dtype}, to->rank, to->dims,
                TZ_OPERANDS(tz_keep(from), tz_lazy_list(TZ_LAZY_SIZES, to->rank, to->dims))));
    return compute(arena, to, tz_trace_make(arena, same), err);
}

static const tazza_expr *without_passing(const tazza_expr *x) {
    while (x->kind == TZ_LAZY_ELEMENTWISE && !x->spelling) x = x->inputs[0];
    return x;
}

static tazza_expr *room_for(tz_arena *arena, const tazza_expr *x) {
    return tazza_expr_tensor(x->dtype, x->rank, x->dims, NULL,
                             tz_arena_take(arena, (size_t)x->count, x->size));
}

tazza_status tz_lazy_write(tz_arena *arena, const tazza_expr *source, void *data,
                           tazza_error *err) {
    source = without_passing(source);
    if (!source->count) return TAZZA_OK;
    if (source->kind == TZ_LAZY_TENSOR) {
        TZ_HOLD(target, tazza_expr_tensor(source->dtype, source->rank, source->dims, NULL, data));
        return copy(arena, target, source, err);
    }
    tz_data to;
    tz_lazy_header(source, &to);
    to.data = data;
    return tz_trace_run(arena, tz_trace_make(arena, source), &to, err);
}

tazza_status tz_lazy_snapshot(tz_arena *arena, const tazza_expr **x, tazza_error *err) {
    const tazza_expr *from = *x;
    TZ_HOLD(room, room_for(arena, from));
    *x = room;
    return tz_lazy_write(arena, from, room->data, err);
}

/* ---- When each part is read ---- */

/* A part with none of these is read to its end before the target is first written. */
enum {
    IN_STEP = 1,  /* each element just before the target's at the same index is written */
    ANY_TIME = 2, /* while the target is written */
    WRITES = 4,   /* the part itself may be computed straight into the target */
};

static uint8_t timing_of_inputs(const tazza_expr *x, uint8_t own) {
    if (!own) return 0;
    switch (x->kind) {
    case TZ_LAZY_ELEMENTWISE: return x->spelling ? own & ~WRITES : own;
    case TZ_LAZY_SLICE:
    case TZ_LAZY_TRANSPOSE:
    case TZ_LAZY_RESHAPE: return ANY_TIME | (own & WRITES);
    case TZ_LAZY_PRODUCT: return ANY_TIME; /* what follows it may be its epilogue */
    default: return own & WRITES ? ANY_TIME : 0;
    }
}

/* For each step. */
static const uint8_t *timings(tz_arena *arena, const tz_trace *trace) {
    uint8_t *timing = TZ_NEW(arena, uint8_t, trace->steps.count);
    /* A gradient reads again what the expression inside it had finished with. */
    bool unordered = trace->kinds & 1U << TZ_LAZY_GRADIENT, sums_first = false;
    timing[trace->steps.count - 1] = IN_STEP | WRITES;
    for (size_t n = trace->steps.count; n-- > 0;) {
        const tz_traced *step = &trace->steps.items[n];
        unordered |= step->node->kind == TZ_LAZY_CONCAT && timing[n] & WRITES;
        sums_first |= step->node->kind == TZ_LAZY_PRODUCT && timing[n];
        for (int i = 0; i < step->node->input_count; i++)
            timing[trace->key.items[step->inputs + (size_t)i]] |=
                timing_of_inputs(step->node, timing[n]);
    }
    for (size_t n = 0; n < trace->steps.count; n++)
        if (unordered || (sums_first && timing[n])) timing[n] = ANY_TIME;
    return timing;
}

typedef TZ_LIST(const tazza_expr **) slot_list;

/* The trace's tensors in which writing `target` could change an element that is yet to be read. */
static slot_list endangered(tz_arena *arena, const tz_trace *trace, const tazza_expr *target) {
    slot_list found = {0};
    const uint8_t *timing = NULL;
    for (size_t n = 0; n < trace->steps.count; n++) {
        const tazza_expr **x = &trace->steps.items[n].node;
        if (!(*x)->shared) continue;
        const bool in_place = tz_lazy_same_places(*x, target);
        if (!in_place && !tz_lazy_overlap(*x, target)) continue;
        if (!timing) timing = timings(arena, trace);
        if (in_place ? timing[n] & ANY_TIME : timing[n]) TZ_PUSH(arena, found, x);
    }
    return found;
}

/* ---- With overlap ---- */

/* Whichever is smaller is copied: the endangered tensors, or the result. */
static tazza_status store_computed(tz_arena *arena, const tazza_expr *target,
                                   const tazza_expr *source, tazza_error *err) {
    const tz_trace *trace = tz_trace_make(arena, source);
    const slot_list tensors = endangered(arena, trace, target);
    int64_t spare = target->count;
    for (size_t i = 0; i < tensors.count && spare > 0; i++) spare -= (*tensors.items[i])->count;
    if (spare > 0 && tz_lazy_is_aligned(target)) {
        for (size_t i = 0; i < tensors.count; i++)
            TZ_TRY(tz_lazy_snapshot(arena, tensors.items[i], err));
        return compute(arena, target, trace, err);
    }
    TZ_HOLD(result, room_for(arena, target));
    TZ_TRY(compute(arena, result, trace, err));
    return copy(arena, target, result, err);
}

tazza_status tz_lazy_store(tz_arena *arena, const tazza_expr *target, const tazza_expr *source,
                           tazza_error *err) {
    source = without_passing(source);
    if (!target->count) return TAZZA_OK;
    if (source->kind != TZ_LAZY_TENSOR) return store_computed(arena, target, source, err);
    if (tz_lazy_same_places(source, target)) return TAZZA_OK;
    if (tz_lazy_overlap(source, target)) TZ_TRY(tz_lazy_snapshot(arena, &source, err));
    return copy(arena, target, source, err);
}
