#include "runtime/call/variants.h"

#include "graph/intermediates.h"

enum { MAX_VARIANTS = 256 };

typedef struct variant {
    tazza_session session;
    struct variant *next;
} variant;

struct tz_variants {
    const tz_template *origin; /* NULL if no other inputs can work */
    const char *const *extra_outputs;
    const char *advice;
    bool only_ports;          /* so the first session must never run */
    _Atomic(variant *) first; /* added to without a lock, which a fork could strand */
};

static void destroy(variant *v) {
    if (v) tz_session_free_in(&v->session, v, sizeof *v);
}

static void destroy_all(void *argument) {
    struct tz_variants *all = argument;
    for (variant *v = all->first, *next; v; v = next) {
        next = v->next;
        destroy(v);
    }
}

void tz_variants_open(tazza_session *session, const tz_template *origin,
                      const char *const *extra_outputs) {
    tz_arena *arena = &session->arena;
    struct tz_variants *all = TZ_NEW(arena, struct tz_variants, 1);
    size_t count = 0;
    while (extra_outputs && extra_outputs[count]) count++;
    const char **names = TZ_NEW(arena, const char *, count + 1);
    for (size_t i = 0; i < count; i++) names[i] = tz_strdup(arena, extra_outputs[i]);
    all->origin = origin->settled ? NULL : origin->keep(origin, arena);
    all->extra_outputs = count ? names : NULL;
    all->advice = tz_strdup(arena, origin->advice);
    all->only_ports = origin->failure;
    tz_arena_defer(arena, destroy_all, all);
    session->variants = all;
}

const char *tz_variants_advice(const tazza_session *session) {
    return session->variants ? session->variants->advice : NULL;
}

typedef struct search {
    const tazza_session *session;
    tazza_value *const *inputs;
    size_t count;
    variant *made;
    tazza_error *err;
} search;

/* What a run would give the input; NULL if it is missing. */
static const tz_data *input_at(const search *s, size_t index) {
    if (index < s->count && s->inputs[index]) return s->inputs[index];
    return s->session->program->graph->inputs.items[index].fallback;
}

static bool takes(const search *s, const tazza_session *session) {
    const tz_graph *graph = session->program->graph;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const tz_fact *declared = graph->inputs.items[i].declared;
        const tz_data *data = input_at(s, i);
        if (data->dtype != declared->dtype || data->rank != declared->rank) return false;
        if (data->rank == 1 && tz_dim_is_const(*declared->dims) &&
            declared->dims->value != *data->dims)
            return false;
    }
    return true;
}

/* With `lengths`, a short list of integers is of its present length, which a rank may follow from.
 */
static tazza_status make_graph(const search *s, tz_arena *arena, bool lengths, tz_graph **out) {
    const tz_template *origin = s->session->variants->origin;
    size_t count = s->session->program->graph->inputs.count;
    const tz_fact **facts = TZ_NEW(arena, const tz_fact *, count);
    for (size_t i = 0; i < count; i++) {
        const tz_data *data = input_at(s, i);
        bool fixed =
            lengths && data->rank == 1 && tz_is_integer(data->dtype) && data->count <= TZ_MAX_RANK;
        facts[i] = fixed ? tz_fact_of(arena, data, false)
                         : tz_fact_tensor(arena, data->dtype, data->rank, NULL);
    }
    return origin->make(origin, arena, facts, out, s->err);
}

tazza_status tz_variant_graph(tz_arena *arena, const tazza_session *session,
                              tazza_value *const *inputs, size_t count, tz_graph **out,
                              tazza_error *err) {
    const search s = {session, inputs, count, NULL, err};
    const tazza_status status = make_graph(&s, arena, false, out);
    return status == TAZZA_UNSUPPORTED ? make_graph(&s, arena, true, out) : status;
}

static tazza_status compile(void *argument) {
    search *s = argument;
    const tazza_session *first = s->session;
    s->made = tz_allocate(&first->arena.allocator, sizeof *s->made);
    *s->made = (variant){.session = tz_session_like(first, &first->arena.allocator)};
    tazza_session *session = &s->made->session;
    session->inputs = first->inputs;
    session->outputs = first->outputs;
    tz_arena *scratch = tz_arena_child(&session->arena);
    tz_graph *made = NULL;
    TZ_TRY(tz_variant_graph(scratch, first, s->inputs, s->count, &made, s->err));
    const tz_graph *graph = NULL;
    TZ_TRY(tz_expose(scratch, made, first->variants->extra_outputs, &graph, s->err));
    TZ_TRY(tz_session_compile(session, graph, s->err));
    tz_arena_release(scratch);
    return TAZZA_OK;
}

tazza_status tz_variant_for(const tazza_session *session, tazza_value *const *inputs, size_t count,
                            const tazza_session **out, tazza_error *err) {
    struct tz_variants *all = session->variants;
    tazza_error reason;
    search s = {session, inputs, count, NULL, &reason};
    *out = session;
    if (!all->origin) return TAZZA_OK;
    for (size_t i = 0; i < session->program->graph->inputs.count; i++)
        if (!input_at(&s, i) || input_at(&s, i)->kind != TAZZA_TENSOR) return TAZZA_OK;
    if (!all->only_ports && takes(&s, session)) return TAZZA_OK;
    variant *newest = all->first;
    int known = 0;
    for (variant *v = newest; v; v = v->next, known++)
        if (takes(&s, *out = &v->session)) return TAZZA_OK;
    if (known >= MAX_VARIANTS)
        return tz_fail(err, TAZZA_UNSUPPORTED,
                       "the session has been fed over %d sets of types and ranks", MAX_VARIANTS);
    tazza_status status = tz_guard(compile, &s, &reason);
    if (status) {
        destroy(s.made);
        return tz_fail(err, status, "%s", reason.message);
    }
    do s.made->next = newest;
    while (!atomic_compare_exchange_weak(&all->first, &newest, s.made));
    *out = &s.made->session;
    return TAZZA_OK;
}
