/* Work that is done later: streams, events and cancellation. The conventions are those of tazza.h.
 * Any thread may call these at any time. Streams and events belong to the process that made them,
 * and fail in a forked one. */
#ifndef TAZZA_STREAM_H
#define TAZZA_STREAM_H

#include "tazza.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Events ---- */

/* The outcome of some work. It lives until each of its holders has freed it. */
typedef struct tazza_event tazza_event;

typedef enum tazza_event_state {
    TAZZA_EVENT_IDLE = 0,    /* new or reset */
    TAZZA_EVENT_PENDING = 1, /* its work is queued or running */
    TAZZA_EVENT_SUCCEEDED = 2,
    TAZZA_EVENT_FAILED = 3,
} tazza_event_state;

/* An idle event, for the caller to finish or cancel. */
TAZZA_API tazza_status tazza_event_create(tazza_event **out, tazza_error *err);
/* Adds a holder, and returns `event`. */
TAZZA_API tazza_event *tazza_event_keep(tazza_event *event);
/* Does not wait, nor cancel. */
TAZZA_API void tazza_event_free(tazza_event *event);

TAZZA_API tazza_event_state tazza_event_query(const tazza_event *event);
/* Waits until it is done, having succeeded or failed, and gives its status. */
TAZZA_API tazza_status tazza_event_wait(tazza_event *event, tazza_error *err);
/* Waits no longer than `seconds`, and tells whether it is done. */
TAZZA_API bool tazza_event_wait_for(tazza_event *event, double seconds);
/* Has `callback(context)` called once: now if the event is done, else by the thread that finishes
 * it. The callback must not wait for other work. */
TAZZA_API tazza_status tazza_event_then(tazza_event *event, void (*callback)(void *context),
                                        void *context, tazza_error *err);

/* Finishes it with `failure`, which reaches all that wait on it, or with success if that is NULL.
 * False if it was done already. If the library is doing its work, a failure cancels that work and
 * takes effect once it has stopped, and a success is refused. */
TAZZA_API bool tazza_event_finish(tazza_event *event, const tazza_error *failure);
/* Asks its work to stop, and does not wait. Work that is queued never starts, and a run stops after
 * its present step; the event then fails with TAZZA_CANCELLED. An idle event fails at once. */
TAZZA_API void tazza_event_cancel(tazza_event *event);
/* Whether it was cancelled since it was last reset. Long work of the caller's own should ask. */
TAZZA_API bool tazza_event_is_cancelled(const tazza_event *event);
/* Makes it idle again. A pending event is refused. */
TAZZA_API tazza_status tazza_event_reset(tazza_event *event, tazza_error *err);

/* Sets the one function, or NULL, that each thread asks whether its call should fail with
 * TAZZA_CANCELLED: at each node that it loads, each round of a loop and each large step, and while
 * it waits. It is how a program honours Ctrl-C. It must be quick, and stay true to the call's end.
 */
TAZZA_API void tazza_set_interrupt_hook(bool (*interrupted)(void));

/* ---- Streams ---- */

/* A thread that does work in the order in which it was queued. A failure does not stop later work.
 * Functions that queue work give its event, which the caller frees, unless `event` is NULL. */
typedef struct tazza_stream tazza_stream;

TAZZA_API tazza_status tazza_stream_create(tazza_stream **out, tazza_error *err);
/* Waits first. Events stay valid. */
TAZZA_API void tazza_stream_free(tazza_stream *stream);

/* Queues `work(context, event, err)`, whose result finishes the event. */
TAZZA_API tazza_status tazza_stream_call(tazza_stream *stream,
                                         tazza_status (*work)(void *context, tazza_event *event,
                                                              tazza_error *err),
                                         void *context, tazza_event **event, tazza_error *err);
/* Makes the next work that is queued wait for the outcome that `event` has, or will have next, and
 * fail unstarted if that is a failure. */
TAZZA_API tazza_status tazza_stream_after(tazza_stream *stream, tazza_event *event,
                                          tazza_error *err);
/* Whether nothing is queued or running. */
TAZZA_API bool tazza_stream_is_idle(const tazza_stream *stream);
/* Waits for all that is queued, and gives the first failure since it was last called. */
TAZZA_API tazza_status tazza_stream_wait(tazza_stream *stream, tazza_error *err);

/* ---- Sessions ---- */

/* Queues a tazza_session_run. The array `inputs` is copied. The session, the input values and the
 * array `outputs` must last, and be left alone, until the event is done. */
TAZZA_API tazza_status tazza_session_run_async(const tazza_session *session, tazza_stream *stream,
                                               tazza_value *const *inputs, size_t input_count,
                                               tazza_value **outputs, size_t output_count,
                                               tazza_event **event, tazza_error *err);
/* A tazza_session_run on the calling thread, which fails with TAZZA_CANCELLED once `stop` is
 * cancelled. Any number of runs may share `stop`, and none changes it. */
TAZZA_API tazza_status tazza_session_run_until(const tazza_session *session,
                                               const tazza_event *stop, tazza_value *const *inputs,
                                               size_t input_count, tazza_value **outputs,
                                               size_t output_count, tazza_error *err);

#ifdef __cplusplus
}
#endif
#endif
