/* Assignments that run in order on a thread of their own. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "expr/node.h"

/* A condition with its lock. A forked process has no thread that could signal it. */
typedef struct monitor {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pid_t process;
} monitor;

struct tazza_event {
    monitor monitor;
    tazza_event *next;
    tazza_expr *target, *source;
    tazza_binary op;
    atomic_bool done;
    bool abandoned; /* so the stream frees it */
    tazza_error err;
};

struct tazza_stream {
    monitor monitor;
    pthread_t thread;
    tazza_event *first, *last;
    uint64_t queued, finished;
    bool closing;
    tazza_error err;
};

static void open_monitor(monitor *m) {
    pthread_mutex_init(&m->lock, NULL);
    pthread_cond_init(&m->changed, NULL);
    m->process = getpid();
}

static void close_monitor(monitor *m) {
    pthread_mutex_destroy(&m->lock);
    pthread_cond_destroy(&m->changed);
}

static void enter(monitor *m) { pthread_mutex_lock(&m->lock); }
static void leave(monitor *m) { pthread_mutex_unlock(&m->lock); }
static void await_change(monitor *m) { pthread_cond_wait(&m->changed, &m->lock); }

static void announce_and_leave(monitor *m) {
    pthread_cond_broadcast(&m->changed);
    leave(m);
}

static tazza_status check_usable(const monitor *m, const char *what, tazza_error *err) {
    if (!m) return tz_fail(err, TAZZA_BAD_ARGUMENT, "the %s is NULL", what);
    if (m->process == getpid()) return TAZZA_OK;
    return tz_fail(err, TAZZA_BAD_ARGUMENT, "the %s was made before this process forked", what);
}

/* ---- Events ---- */

static void destroy(tazza_event *event) {
    tazza_expr_free(event->target);
    tazza_expr_free(event->source);
    close_monitor(&event->monitor);
    free(event);
}

bool tazza_event_is_done(const tazza_event *event) { return event && event->done; }

tazza_status tazza_event_wait(tazza_event *event, tazza_error *err) {
    TZ_TRY(check_usable(event ? &event->monitor : NULL, "event", err));
    enter(&event->monitor);
    while (!event->done) await_change(&event->monitor);
    leave(&event->monitor);
    if (err && event->err.status) *err = event->err;
    return event->err.status;
}

void tazza_event_free(tazza_event *event) {
    if (!event || event->monitor.process != getpid()) return;
    enter(&event->monitor);
    bool done = event->done;
    event->abandoned = true;
    leave(&event->monitor);
    if (done) destroy(event);
}

/* ---- Streams ---- */

static void perform(tazza_stream *stream, tazza_event *event) {
    tazza_status status =
        tazza_expr_assign(tz_keep(event->target), event->op, tz_keep(event->source), &event->err);
    enter(&stream->monitor);
    if (status && !stream->err.status) stream->err = event->err;
    leave(&stream->monitor);
    enter(&event->monitor);
    bool abandoned = event->abandoned;
    event->done = true;
    announce_and_leave(&event->monitor);
    if (abandoned) destroy(event);
}

static void *serve(void *argument) {
    tazza_stream *stream = argument;
    for (;;) {
        enter(&stream->monitor);
        while (!stream->first && !stream->closing) await_change(&stream->monitor);
        tazza_event *event = stream->first;
        if (event) stream->first = event->next;
        leave(&stream->monitor);
        if (!event) return NULL;
        perform(stream, event);
        enter(&stream->monitor);
        stream->finished++;
        announce_and_leave(&stream->monitor);
    }
}

tazza_status tazza_stream_create(tazza_stream **out, tazza_error *err) {
    if (!out) return tz_fail(err, TAZZA_BAD_ARGUMENT, "out is NULL");
    tazza_stream *stream = *out = calloc(1, sizeof *stream);
    if (!stream) return tz_fail(err, TAZZA_NO_MEMORY, "out of memory: cannot make a stream");
    open_monitor(&stream->monitor);
    sigset_t all, old; /* signals are for the application's own threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    int refused = pthread_create(&stream->thread, NULL, serve, stream);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    if (!refused) return TAZZA_OK;
    close_monitor(&stream->monitor);
    free(stream);
    *out = NULL;
    return tz_fail(err, TAZZA_NO_MEMORY, "cannot start the thread of a stream");
}

static tazza_status enqueue(tazza_stream *stream, const tazza_expr *target, tazza_binary op,
                            const tazza_expr *source, tazza_event **out, tazza_error *err) {
    TZ_TRY(check_usable(stream ? &stream->monitor : NULL, "stream", err));
    TZ_TRY(tazza_expr_check(target, err));
    TZ_TRY(tazza_expr_check(source, err));
    tazza_event *event = malloc(sizeof *event);
    if (!event) return tz_fail(err, TAZZA_NO_MEMORY, "out of memory: cannot queue an assignment");
    *event = (tazza_event){
        .target = tz_keep(target), .source = tz_keep(source), .op = op, .abandoned = !out};
    open_monitor(&event->monitor);
    if (out) *out = event;
    enter(&stream->monitor);
    *(stream->first ? &stream->last->next : &stream->first) = event;
    stream->last = event;
    stream->queued++;
    announce_and_leave(&stream->monitor);
    return TAZZA_OK;
}

tazza_status tazza_stream_assign(tazza_stream *stream, tazza_expr *target, tazza_binary op,
                                 tazza_expr *source, tazza_event **event, tazza_error *err) {
    if (event) *event = NULL;
    tazza_status status = enqueue(stream, target, op, source, event, err);
    tazza_expr_free(target);
    tazza_expr_free(source);
    return status;
}

tazza_status tazza_stream_wait(tazza_stream *stream, tazza_error *err) {
    TZ_TRY(check_usable(stream ? &stream->monitor : NULL, "stream", err));
    enter(&stream->monitor);
    for (uint64_t queued = stream->queued; stream->finished < queued;)
        await_change(&stream->monitor);
    tazza_status status = stream->err.status;
    if (status && err) *err = stream->err;
    stream->err.status = TAZZA_OK;
    leave(&stream->monitor);
    return status;
}

void tazza_stream_free(tazza_stream *stream) {
    if (!stream || stream->monitor.process != getpid()) return;
    enter(&stream->monitor);
    stream->closing = true;
    announce_and_leave(&stream->monitor);
    pthread_join(stream->thread, NULL);
    close_monitor(&stream->monitor);
    free(stream);
}
