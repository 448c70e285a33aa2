/* A compiled model, and the contexts in which threads run it. */
#ifndef TZ_RUNTIME_SESSION_H
#define TZ_RUNTIME_SESSION_H

#include "runtime/assumptions.h"

enum { TZ_IDLE_CONTEXTS = 64 };

/* What one run at a time uses. It outlives the run, so that the next one finds its plans. */
typedef struct tz_context {
    tz_arena arena;
    tz_frame *frame;
    tazza_error err;
} tz_context;

struct tazza_session {
    tz_arena arena;
    tz_host host;
    tz_backends backends;
    int plan_cache_size;
    const tz_program *program;
    const tz_graph *outline; /* see runtime/diagnosis.h */
    tz_assumptions assumptions;
    const tazza_port *inputs, *outputs;
    tz_observers observers;
    const tazza_session *frozen;  /* see call/defaults.h; or NULL */
    struct tz_variants *variants; /* see call/variants.h; or NULL */
    const struct tz_nest *nest;   /* see call/nesting.h; or NULL */
    struct tz_state *state;       /* of its variables; NULL if it has none */
    tz_buffer *work;              /* lent by a trainer, whose sessions take turns; or NULL */
    _Atomic(tz_context *) *idle;  /* taken and returned without a lock, which a fork could strand */
};

/* One that is yet to be compiled, with the host, back ends and size of plan cache of `model`. It
 * records no placements. */
tazza_session tz_session_like(const tazza_session *model, const tazza_allocator *allocator);
/* Ends a session, and frees the block from its allocator that it lies in. */
void tz_session_free_in(tazza_session *session, void *block, size_t size);

/* Optimises a copy of `graph`, and fills the rest of a session whose arena, host, back ends and
 * plan cache size are set. */
tazza_status tz_session_compile(tazza_session *session, const tz_graph *graph, tazza_error *err);

/* An idle context or a new one. `*out` is set before anything can fail, and is NULL or must be
 * returned. */
void tz_context_borrow(const tazza_session *session, tz_context **out);
/* Ends the run. Cannot fail. */
void tz_context_return(const tazza_session *session, tz_context *context);
/* Frees the idle contexts, with their plans and memory. */
void tz_context_drop_idle(const tazza_session *session);

#endif
