/* Watching the steps of a run. */
#ifndef TZ_RUNTIME_OBSERVER_H
#define TZ_RUNTIME_OBSERVER_H

#include "graph/op.h"

typedef struct tz_observer {
    /* Called after each step of the main graph. `call->node` is the same in every run. */
    void (*step)(void *context, const tz_call *call, const char *backend, const char *kernel,
                 double seconds);
    void *context;
} tz_observer;

/* The observer is borrowed; NULL detaches it. No run may be in progress. */
void tz_session_observe(tazza_session *session, const tz_observer *observer);

#endif
