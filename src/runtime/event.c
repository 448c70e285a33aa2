#include "runtime/event.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/interrupt.h"

static tazza_status check_usable(const tazza_event *event, tazza_error *err) {
    if (!event) return tz_fail(err, TAZZA_BAD_ARGUMENT, "the event is NULL");
    if (!tz_monitor_is_forked(&event->monitor)) return TAZZA_OK;
    return tz_fail(err, TAZZA_BAD_ARGUMENT, "the event was made before this process forked");
}

bool tz_should_stop(const tazza_event *event) {
    return tz_is_cancelled(event) || tz_is_interrupted();
}

tazza_status tz_fail_cancelled(tazza_error *err) {
    return tz_fail(err, TAZZA_CANCELLED, "the run was cancelled");
}

tazza_status tz_pass_error(tazza_error *to, const tazza_error *from) {
    if (!from->status || to == from) return from->status;
    return tz_fail(to, from->status, "%.*s", (int)sizeof from->message - 1, from->message);
}

/* ---- Lifetime ---- */

tazza_status tazza_event_create(tazza_event **out, tazza_error *err) {
    if (!out) return tz_fail(err, TAZZA_BAD_ARGUMENT, "out is NULL");
    tazza_event *event = *out = malloc(sizeof *event);
    if (!event) return tz_fail(err, TAZZA_NO_MEMORY, "out of memory: cannot make an event");
    memset(event, 0, offsetof(tazza_event, outcome.message));
    tz_monitor_open(&event->monitor);
    event->holders = 1;
    return TAZZA_OK;
}

tazza_event *tazza_event_keep(tazza_event *event) {
    if (check_usable(event, NULL)) return event;
    tz_enter(&event->monitor);
    event->holders++;
    tz_leave(&event->monitor);
    return event;
}

static void drop_and_leave(tazza_event *event) {
    bool last = !--event->holders;
    tz_leave(&event->monitor);
    if (!last) return;
    if (event->release) event->release(event->payload);
    tz_monitor_close(&event->monitor);
    free(event);
}

void tazza_event_free(tazza_event *event) {
    if (check_usable(event, NULL)) return;
    tz_enter(&event->monitor);
    drop_and_leave(event);
}

/* ---- Changes of state ---- */

static void inform(tz_waiter *waiter, const tazza_event *event) {
    waiter->status = tz_pass_error(waiter->err, &event->outcome);
    waiter->done = true;
}

/* The outcome is decided, and no other thread touches it until it is published. */
static void leave_and_settle(tazza_event *event) {
    if (event->duty.conclude) {
        tz_leave(&event->monitor);
        event->duty.conclude(event->duty.context, &event->outcome);
        tz_enter(&event->monitor);
    }
    tz_waiter *to_notify = NULL;
    while (event->waiters) {
        tz_waiter *waiter = event->waiters;
        event->waiters = waiter->next;
        if (waiter->notify) waiter->next = to_notify, to_notify = waiter;
        inform(waiter, event);
    }
    event->duty = (tz_duty){0};
    atomic_store_explicit(&event->parent, NULL, memory_order_relaxed);
    event->state = event->outcome.status ? TAZZA_EVENT_FAILED : TAZZA_EVENT_SUCCEEDED;
    tz_announce(&event->monitor);
    drop_and_leave(event);
    while (to_notify) {
        tz_waiter *waiter = to_notify;
        to_notify = waiter->next;
        waiter->notify(waiter);
    }
}

static void clear(tazza_event *event, tazza_event_state state) {
    atomic_store_explicit(&event->cancelled, false, memory_order_relaxed);
    event->decided = false;
    event->outcome.status = TAZZA_OK;
    atomic_store_explicit(&event->state, state, memory_order_release);
}

bool tz_event_begin(tazza_event *event, const tz_duty *duty) {
    /* An operator goes on working in a forked process, where nothing waits for it. */
    if (tz_monitor_is_forked(&event->monitor)) {
        if (event->state == TAZZA_EVENT_PENDING) return false;
        tz_monitor_open(&event->monitor);
        event->waiters = NULL;
    }
    tz_enter(&event->monitor);
    bool available = event->state != TAZZA_EVENT_PENDING;
    if (available) {
        clear(event, TAZZA_EVENT_PENDING);
        event->holders++;
        event->working = true;
        event->duty = *duty;
        atomic_store_explicit(&event->parent, duty->parent, memory_order_relaxed);
    }
    tz_leave(&event->monitor);
    return available;
}

void tz_event_end(tazza_event *event, tazza_status status, const tazza_error *err) {
    tz_enter(&event->monitor);
    event->working = false;
    if (status && !event->outcome.status)
        tz_fail(&event->outcome, status, "%s", err->message[0] ? err->message : "the work failed");
    if (status || !event->duty.lingers) event->decided = true;
    if (!event->decided && tz_is_cancelled(event)) {
        tz_fail_cancelled(&event->outcome);
        event->decided = true;
        event->cancelled = true;
    }
    if (event->decided)
        leave_and_settle(event);
    else
        tz_leave(&event->monitor);
}

static void decide_and_leave(tazza_event *event, const tazza_error *failure) {
    event->decided = true;
    if (failure) tz_pass_error(&event->outcome, failure);
    if (event->working) {
        if (failure) event->cancelled = true;
        tz_leave(&event->monitor);
        return;
    }
    if (event->state == TAZZA_EVENT_IDLE) event->holders++;
    event->state = TAZZA_EVENT_PENDING;
    leave_and_settle(event);
}

bool tazza_event_finish(tazza_event *event, const tazza_error *failure) {
    if (check_usable(event, NULL)) return false;
    if (failure && !failure->status) failure = NULL;
    tz_enter(&event->monitor);
    bool accepted = !event->decided && (failure || !event->working || event->duty.lingers);
    if (accepted)
        decide_and_leave(event, failure);
    else
        tz_leave(&event->monitor);
    return accepted;
}

void tazza_event_cancel(tazza_event *event) {
    if (check_usable(event, NULL)) return;
    tazza_error err;
    tz_fail_cancelled(&err);
    tz_enter(&event->monitor);
    event->cancelled = true;
    if (event->decided || event->working)
        tz_leave(&event->monitor);
    else
        decide_and_leave(event, &err);
}

tazza_status tazza_event_reset(tazza_event *event, tazza_error *err) {
    TZ_TRY(check_usable(event, err));
    tz_enter(&event->monitor);
    bool pending = event->state == TAZZA_EVENT_PENDING;
    if (!pending) clear(event, TAZZA_EVENT_IDLE);
    tz_leave(&event->monitor);
    return pending ? tz_fail(err, TAZZA_BAD_ARGUMENT, "a pending event cannot be reset") : TAZZA_OK;
}

/* ---- Asking and waiting ---- */

tazza_event_state tazza_event_query(const tazza_event *event) {
    return event ? event->state : TAZZA_EVENT_IDLE;
}

static bool is_done(const tazza_event *event) {
    return tazza_event_query(event) > TAZZA_EVENT_PENDING;
}

bool tazza_event_is_cancelled(const tazza_event *event) {
    if (check_usable(event, NULL)) return false;
    tz_monitor *monitor = (tz_monitor *)&event->monitor; /* so that its parents stay */
    tz_enter(monitor);
    bool cancelled = tz_is_cancelled(event);
    tz_leave(monitor);
    return cancelled;
}

void tz_event_watch(tazza_event *event, tz_waiter *waiter) {
    waiter->done = false;
    tz_enter(&event->monitor);
    bool done = is_done(event);
    if (done) {
        inform(waiter, event);
    } else {
        waiter->next = event->waiters;
        event->waiters = waiter;
    }
    tz_leave(&event->monitor);
    if (done && waiter->notify) waiter->notify(waiter);
}

static void stop_watching(tazza_event *event, const tz_waiter *waiter) {
    tz_enter(&event->monitor);
    tz_waiter **link = &event->waiters;
    while (*link && *link != waiter) link = &(*link)->next;
    if (*link) *link = waiter->next;
    tz_leave(&event->monitor);
}

static bool sleep_on(tazza_event *event, const tz_waiter *waiter, double seconds) {
    double deadline = tz_seconds() + seconds;
    tz_enter(&event->monitor);
    while (!waiter->done && tz_await_until(&event->monitor, deadline)) continue;
    tz_leave(&event->monitor);
    return waiter->done;
}

tazza_status tazza_event_wait(tazza_event *event, tazza_error *err) {
    TZ_TRY(check_usable(event, err));
    tz_waiter waiter = {.err = err};
    tz_event_watch(event, &waiter);
    tz_enter(&event->monitor);
    while (!waiter.done) tz_await(&event->monitor);
    tz_leave(&event->monitor);
    return waiter.status;
}

bool tazza_event_wait_for(tazza_event *event, double seconds) {
    if (check_usable(event, NULL)) return is_done(event);
    const double longest = 1e9;
    tz_waiter waiter = {0};
    tz_event_watch(event, &waiter);
    if (seconds > 0) sleep_on(event, &waiter, seconds < longest ? seconds : longest);
    stop_watching(event, &waiter);
    return waiter.done;
}

typedef struct sequel {
    tz_waiter waiter;
    void (*callback)(void *context);
    void *context;
} sequel;

static void call_back(tz_waiter *waiter) {
    sequel *s = (sequel *)waiter;
    s->callback(s->context);
    free(s);
}

tazza_status tazza_event_then(tazza_event *event, void (*callback)(void *context), void *context,
                              tazza_error *err) {
    TZ_TRY(check_usable(event, err));
    if (!callback) return tz_fail(err, TAZZA_BAD_ARGUMENT, "the callback is NULL");
    sequel *s = malloc(sizeof *s);
    if (!s) return tz_fail(err, TAZZA_NO_MEMORY, "out of memory: cannot watch an event");
    *s = (sequel){{.notify = call_back}, callback, context};
    tz_event_watch(event, &s->waiter);
    return TAZZA_OK;
}

void tz_event_launch(tazza_event *event, tz_work *work, void *context, tz_waiter *outcome) {
    tz_event_watch(event, outcome);
    tazza_error err;
    err.message[0] = 0;
    bool cancelled = tz_is_cancelled(event);
    tz_event_end(event, cancelled ? tz_fail_cancelled(&err) : work(context, event, &err), &err);
}

tazza_status tz_event_perform(tazza_event *event, tz_work *work, void *context,
                              tz_waiter *outcome) {
    const tz_duty duty = event->duty;
    if (duty.lingers) tazza_event_keep(event);
    tz_event_launch(event, work, context, outcome);
    if (!duty.lingers) return outcome->status;
    while (!sleep_on(event, outcome, TZ_CANCEL_POLL_SECONDS))
        if (tz_should_stop(duty.parent)) tazza_event_cancel(event);
    tazza_event_free(event);
    return outcome->status;
}

/* ---- Prerequisites ---- */

struct tz_prerequisite {
    tz_prerequisite *next;
    tazza_event *event;
    tz_waiter waiter;
    tazza_error err;
};

tazza_status tz_prerequisite_add(tz_prerequisite **list, tazza_event *event, tazza_error *err) {
    TZ_TRY(check_usable(event, err));
    tz_prerequisite *added = malloc(sizeof *added);
    if (!added) return tz_fail(err, TAZZA_NO_MEMORY, "out of memory: cannot wait for an event");
    added->next = *list;
    added->event = tazza_event_keep(event);
    added->waiter = (tz_waiter){.err = &added->err};
    tz_event_watch(event, &added->waiter);
    *list = added;
    return TAZZA_OK;
}

tazza_status tz_prerequisites_await(tz_prerequisite *list, const tazza_event *stop,
                                    tazza_error *err) {
    for (;;) {
        tz_prerequisite *open = NULL;
        for (tz_prerequisite *p = list; p; p = p->next) {
            if (!p->waiter.done)
                open = p;
            else if (p->waiter.status)
                return tz_pass_error(err, &p->err);
        }
        if (!open) return TAZZA_OK;
        if (tz_should_stop(stop)) return tz_fail_cancelled(err);
        TZ_TRY(check_usable(open->event, err));
        sleep_on(open->event, &open->waiter, TZ_CANCEL_POLL_SECONDS);
    }
}

void tz_prerequisites_free(tz_prerequisite *list) {
    while (list) {
        tz_prerequisite *dead = list;
        list = dead->next;
        if (!check_usable(dead->event, NULL)) stop_watching(dead->event, &dead->waiter);
        tazza_event_free(dead->event);
        free(dead);
    }
}
