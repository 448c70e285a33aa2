#include "runtime/session.h"

#include "passes/passes.h"
#include "runtime/diagnosis.h"

tazza_session tz_session_like(const tazza_session *model, const tazza_allocator *allocator) {
    tazza_session made = {.arena = tz_arena_make(allocator),
                          .host = model->host,
                          .backends = model->backends,
                          .plan_cache_size = model->plan_cache_size};
    made.backends.placements = NULL;
    return made;
}

void tz_session_free_in(tazza_session *session, void *block, size_t size) {
    const tazza_allocator allocator = session->arena.allocator;
    tz_arena_release(&session->arena);
    tz_release(&allocator, block, size);
}

static void destroy(tz_context *context) {
    if (!context) return;
    tazza_allocator allocator = context->arena.allocator;
    tz_arena_release(&context->arena);
    tz_release(&allocator, context, sizeof *context);
}

void tz_context_drop_idle(const tazza_session *session) {
    for (int i = 0; i < TZ_IDLE_CONTEXTS; i++) destroy(atomic_exchange(&session->idle[i], NULL));
}

static void destroy_idle(void *session) { tz_context_drop_idle(session); }

tazza_status tz_session_compile(tazza_session *session, const tz_graph *graph, tazza_error *err) {
    tz_arena *arena = &session->arena, *scratch = tz_arena_child(arena);
    session->idle = TZ_NEW(arena, _Atomic(tz_context *), TZ_IDLE_CONTEXTS);
    tz_graph *copy = tz_graph_clone(scratch, graph);
    tz_interpreter *interpreter = tz_interpreter_create(scratch, err);
    tz_infer_inputs(interpreter, copy, TZ_SYMBOLS_DISTINCT);
    TZ_TRY(tz_infer_graph(interpreter, copy));
    session->assumptions = tz_assumptions_create(arena, scratch, copy);
    TZ_TRY(tz_simplify(interpreter, copy, session->host.optimize, session->backends.halves));
    TZ_TRY(tz_partition(interpreter, copy, &session->backends, &session->host));
    TZ_TRY(tz_program_create(arena, scratch, copy, &session->host, &session->program, err));
    tz_arena_defer(arena, destroy_idle, session); /* so that plans end before their workloads */
    session->outline = tz_outline_create(arena, graph);
    tz_arena_release(scratch);
    return TAZZA_OK;
}

tazza_status tazza_session_attach(tazza_session *session, const tazza_observer *observer,
                                  tazza_error *err) {
    if (!session) return tz_fail(err, TAZZA_BAD_ARGUMENT, "the session is NULL");
    return tz_observers_attach(&session->arena, &session->observers, observer, err);
}

bool tazza_session_detach(tazza_session *session, const tazza_observer *observer) {
    return session && tz_observers_detach(&session->observers, observer);
}

void tz_context_borrow(const tazza_session *session, tz_context **out) {
    *out = NULL;
    for (int i = 0; i < TZ_IDLE_CONTEXTS && !*out; i++)
        if (atomic_load_explicit(&session->idle[i], memory_order_relaxed))
            *out = atomic_exchange(&session->idle[i], NULL);
    if (*out) return;
    tz_context *context = *out = tz_allocate(&session->arena.allocator, sizeof *context);
    context->arena = tz_arena_make(&session->arena.allocator);
    context->frame = NULL;
    context->frame = tz_frame_create(&context->arena, session->program, &session->host,
                                     session->plan_cache_size, &context->err);
}

void tz_context_return(const tazza_session *session, tz_context *context) {
    if (context && context->frame) {
        tz_frame_clear(context->frame);
        for (int i = 0; i < TZ_IDLE_CONTEXTS; i++)
            if (atomic_compare_exchange_strong(&session->idle[i], &(tz_context *){NULL}, context))
                return;
    }
    destroy(context);
}
