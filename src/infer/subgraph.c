/* Inferring a branch or a loop's body, in a scope of its own. */
#include "infer/interpreter.h"

/* Each loop infers its body a few times, so nested ones would take exponential time. After this
 * many visits for one outermost node, a subgraph's arguments only ever widen, and it is inferred
 * again only when they do. */
enum { EXACT_VISITS = 64 };

typedef struct visits {
    uint64_t epoch;
    int count;
    const tz_fact **arguments, **results; /* of the last widened visit */
} visits;

static visits *visits_of(tz_interpreter *it, const tz_graph *graph) {
    uintptr_t key = (uintptr_t)graph;
    visits *record = tz_table_get(&it->visits, &key, sizeof key);
    if (!record) {
        record = TZ_NEW(it->arena, visits, 1);
        tz_table_put(&it->visits, &key, sizeof key, record);
    }
    if (record->epoch != it->epoch) *record = (visits){.epoch = it->epoch};
    return record;
}

static tz_dim forget_symbols(void *context, tz_dim d) {
    (void)context;
    return d.expr ? tz_dim_unknown() : d;
}

/* Widened arguments have no symbols, so their results hold whatever equalities come and go. */
static bool widen(tz_arena *arena, visits *record, const tz_fact **arguments, size_t count) {
    bool changed = !record->arguments;
    for (size_t i = 0; i < count; i++) {
        arguments[i] = tz_fact_change_dims(arena, arguments[i], forget_symbols, NULL);
        if (!record->arguments) continue;
        if (tz_fact_join(arena, record->arguments[i], arguments[i], &arguments[i], NULL))
            arguments[i] = &tz_fact_any;
        changed |= arguments[i] != record->arguments[i];
    }
    record->arguments = arguments;
    return changed;
}

/* A size that was settled inside may differ from one run of the subgraph to the next. */
static tz_dim forget_newer(void *first, tz_dim d) {
    return tz_dim_is_newer(d, *(int64_t *)first) ? tz_dim_unknown() : d;
}

static void infer_in_scope(tz_interpreter *it, tz_graph *graph, const tz_fact *const *arguments,
                           const tz_fact **results) {
    size_t mark = tz_equalities_mark(it->equalities);
    int64_t first = it->next_data_symbol;
    for (size_t i = 0; i < graph->inputs.count; i++)
        graph->inputs.items[i].value->fact = tz_name_unknowns(it, arguments[i]);
    tazza_error err;
    it->depth++;
    tazza_status status = tz_infer_nodes(it, graph, &err);
    it->depth--;
    tz_equalities_forget(it->equalities, mark);
    graph->failure = status ? tz_arena_copy(it->arena, &err, 1, sizeof err) : NULL;
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const tz_fact *result = status ? &tz_fact_never : graph->outputs.items[i].value->fact;
        results[i] = tz_fact_change_dims(it->arena, result, forget_newer, &first);
    }
}

void tz_infer_subgraph(tz_infer *cx, tz_graph *graph, const tz_fact *const *arguments,
                       const tz_fact **results) {
    tz_interpreter *it = cx->interpreter;
    size_t count = graph->inputs.count, captures = (size_t)cx->node->capture_count;
    const tz_fact **all = TZ_NEW(it->arena, const tz_fact *, count);
    for (size_t i = 0; i < count; i++) {
        all[i] = i + captures < count ? arguments[i] : cx->in[(size_t)cx->in_count + i - count];
        if (!all[i]) all[i] = &tz_fact_any;
    }
    visits *record = visits_of(it, graph);
    if (record->count < EXACT_VISITS) {
        record->count++;
        infer_in_scope(it, graph, all, results);
        return;
    }
    if (widen(it->arena, record, all, count)) {
        record->results = TZ_NEW(it->arena, const tz_fact *, graph->outputs.count);
        infer_in_scope(it, graph, all, record->results);
    }
    for (size_t i = 0; i < graph->outputs.count; i++) results[i] = record->results[i];
}
