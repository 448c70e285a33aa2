/* Events, as the library drives them. Work begins on an idle or finished event, which is then
 * pending until the work has ended and, if it lingers, someone has finished the event. */
#ifndef TZ_RUNTIME_EVENT_H
#define TZ_RUNTIME_EVENT_H

#include <stdatomic.h>

#include "base/status.h"
#include "base/thread.h"
#include "tazza/stream.h"

/* How often a thread that waits for one event looks whether another was cancelled. */
#define TZ_CANCEL_POLL_SECONDS 5e-3

/* Receives an event's next outcome, even if the event is reset straight afterwards. */
typedef struct tz_waiter tz_waiter;
struct tz_waiter {
    tazza_error *err;                /* may be NULL */
    void (*notify)(tz_waiter *self); /* called last, outside the event's lock; may be NULL */
    tazza_status status;
    atomic_bool done;
    tz_waiter *next;
};

typedef struct tz_duty {
    const tazza_event *parent; /* cancelling it cancels this; it outlives the work */
    bool lingers;              /* a success only ends the first part of the work */
    /* Called once, before anyone learns the outcome, whether or not the work started; or NULL. */
    void (*conclude)(void *context, tazza_error *outcome);
    void *context;
} tz_duty;

struct tazza_event {
    atomic_bool cancelled;
    _Atomic(const tazza_event *) parent;
    _Atomic tazza_event_state state;
    tz_monitor monitor;
    size_t holders; /* being pending counts as one */
    bool working, decided;
    tz_duty duty;
    tz_waiter *waiters;
    void (*release)(void *payload); /* called with the last holder's free; may be NULL */
    void *payload;
    tazza_error outcome;
};

typedef tazza_status tz_work(void *context, tazza_event *event, tazza_error *err);

/* NULL is never cancelled. */
static inline bool tz_is_cancelled(const tazza_event *event) {
    for (; event; event = atomic_load_explicit(&event->parent, memory_order_relaxed))
        if (atomic_load_explicit(&event->cancelled, memory_order_relaxed)) return true;
    return false;
}
/* The same, or the interrupt hook stops this thread. It costs a call, and no lock may be held. */
bool tz_should_stop(const tazza_event *event);
tazza_status tz_fail_cancelled(tazza_error *err);
/* Copies a failure to `to`, unless that is NULL, and returns the status. */
tazza_status tz_pass_error(tazza_error *to, const tazza_error *from);

/* False, and nothing changes, if it is pending already. */
bool tz_event_begin(tazza_event *event, const tz_duty *duty);
/* `err` is read only after a failure. */
void tz_event_end(tazza_event *event, tazza_status status, const tazza_error *err);
/* Does the work, unless it was cancelled, and ends it. */
void tz_event_launch(tazza_event *event, tz_work *work, void *context, tz_waiter *outcome);
/* The same, and then waits for the outcome. */
tazza_status tz_event_perform(tazza_event *event, tz_work *work, void *context, tz_waiter *outcome);
/* Cancels the work that is being done, if there is any. It takes no lock. */
static inline void tz_event_interrupt(tazza_event *event) { event->cancelled = true; }
/* Waits for work that is pending, if there is any. The event may be NULL. */
static inline void tz_event_outwait(tazza_event *event) {
    if (tazza_event_query(event) == TAZZA_EVENT_PENDING) tazza_event_wait(event, NULL);
}
/* An event that is done tells the waiter at once. */
void tz_event_watch(tazza_event *event, tz_waiter *waiter);

/* Outcomes that some work must wait for; NULL is the empty list. */
typedef struct tz_prerequisite tz_prerequisite;

tazza_status tz_prerequisite_add(tz_prerequisite **list, tazza_event *event, tazza_error *err);
/* Waits until all have succeeded, one has failed, or `stop` is cancelled. */
tazza_status tz_prerequisites_await(tz_prerequisite *list, const tazza_event *stop,
                                    tazza_error *err);
void tz_prerequisites_free(tz_prerequisite *list);

#endif
