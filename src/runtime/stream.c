#include "runtime/stream.h"

#include <stdlib.h>

typedef struct job {
    struct job *next;
    tazza_event *event;
    tz_work *work;
    void *context;
    tz_prerequisite *after;
    tz_waiter outcome;
} job;

struct tazza_stream {
    tz_monitor monitor;
    pthread_t thread;
    job *first, *last; /* the first stays in the queue while it runs */
    tz_prerequisite *after;
    uint64_t queued, finished;
    bool closing;
    tazza_error failure;
};

static tazza_status check_usable(const tazza_stream *stream, tazza_error *err) {
    if (!stream) return tz_fail(err, TAZZA_BAD_ARGUMENT, "the stream is NULL");
    if (!tz_monitor_is_forked(&stream->monitor)) return TAZZA_OK;
    return tz_fail(err, TAZZA_BAD_ARGUMENT, "the stream was made before this process forked");
}

static tazza_status work_when_ready(void *context, tazza_event *event, tazza_error *err) {
    const job *j = context;
    TZ_TRY(tz_prerequisites_await(j->after, event, err));
    return j->work(j->context, event, err);
}

static void *serve(void *argument) {
    tazza_stream *stream = argument;
    for (tazza_error err;;) {
        tz_enter(&stream->monitor);
        while (!stream->first && !stream->closing) tz_await(&stream->monitor);
        job *j = stream->first;
        tz_leave(&stream->monitor);
        if (!j) return NULL;
        j->outcome.err = &err;
        tazza_status status = tz_event_perform(j->event, work_when_ready, j, &j->outcome);
        tz_prerequisites_free(j->after);
        tz_enter(&stream->monitor);
        if (status && !stream->failure.status) tz_pass_error(&stream->failure, &err);
        stream->first = j->next;
        stream->finished++;
        tz_announce(&stream->monitor);
        tz_leave(&stream->monitor);
        free(j);
    }
}

tazza_status tazza_stream_create(tazza_stream **out, tazza_error *err) {
    if (!out) return tz_fail(err, TAZZA_BAD_ARGUMENT, "out is NULL");
    tazza_stream *stream = *out = calloc(1, sizeof *stream);
    if (!stream) return tz_fail(err, TAZZA_NO_MEMORY, "out of memory: cannot make a stream");
    tz_monitor_open(&stream->monitor);
    if (tz_thread_start(&stream->thread, serve, stream)) return TAZZA_OK;
    tz_monitor_close(&stream->monitor);
    free(stream);
    *out = NULL;
    return tz_fail(err, TAZZA_NO_MEMORY, "cannot start the thread of a stream");
}

void tazza_stream_free(tazza_stream *stream) {
    if (check_usable(stream, NULL)) return;
    tz_enter(&stream->monitor);
    stream->closing = true;
    tz_announce(&stream->monitor);
    tz_leave(&stream->monitor);
    pthread_join(stream->thread, NULL);
    tz_prerequisites_free(stream->after);
    tz_monitor_close(&stream->monitor);
    free(stream);
}

tazza_status tz_stream_queue(tazza_stream *stream, tazza_event *event, const tz_duty *duty,
                             tz_work *work, tazza_error *err) {
    TZ_TRY(check_usable(stream, err));
    job *j = malloc(sizeof *j);
    if (!j) return tz_fail(err, TAZZA_NO_MEMORY, "out of memory: cannot queue work");
    *j = (job){.event = event, .work = work, .context = duty->context};
    if (!tz_event_begin(event, duty)) {
        free(j);
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "its last run is still pending");
    }
    tz_enter(&stream->monitor);
    j->after = stream->after;
    stream->after = NULL;
    *(stream->first ? &stream->last->next : &stream->first) = j;
    stream->last = j;
    stream->queued++;
    tz_announce(&stream->monitor);
    tz_leave(&stream->monitor);
    return TAZZA_OK;
}

tazza_status tz_stream_submit(tazza_stream *stream, const tz_duty *duty, tz_work *work,
                              void (*release)(void *context), tazza_event **out, tazza_error *err) {
    tazza_event *event = NULL;
    tazza_status status = tazza_event_create(&event, err);
    if (event) {
        event->release = release;
        event->payload = duty->context;
        status = tz_stream_queue(stream, event, duty, work, err);
    } else if (release) {
        release(duty->context);
    }
    if (out) *out = status ? NULL : event;
    if (status || !out) tazza_event_free(event);
    return status;
}

tazza_status tazza_stream_call(tazza_stream *stream, tz_work *work, void *context,
                               tazza_event **event, tazza_error *err) {
    if (event) *event = NULL;
    if (!work) return tz_fail(err, TAZZA_BAD_ARGUMENT, "the work is NULL");
    return tz_stream_submit(stream, &(tz_duty){.context = context}, work, NULL, event, err);
}

tazza_status tazza_stream_after(tazza_stream *stream, tazza_event *event, tazza_error *err) {
    TZ_TRY(check_usable(stream, err));
    tz_enter(&stream->monitor);
    tazza_status status = tz_prerequisite_add(&stream->after, event, err);
    tz_leave(&stream->monitor);
    return status;
}

bool tazza_stream_is_idle(const tazza_stream *stream) {
    if (check_usable(stream, NULL)) return false;
    tz_monitor *monitor = (tz_monitor *)&stream->monitor;
    tz_enter(monitor);
    bool is_idle = !stream->first || stream->last->outcome.done;
    tz_leave(monitor);
    return is_idle;
}

tazza_status tazza_stream_wait(tazza_stream *stream, tazza_error *err) {
    TZ_TRY(check_usable(stream, err));
    tz_enter(&stream->monitor);
    for (uint64_t queued = stream->queued; stream->finished < queued;) tz_await(&stream->monitor);
    tazza_status status = tz_pass_error(err, &stream->failure);
    stream->failure.status = TAZZA_OK;
    tz_leave(&stream->monitor);
    return status;
}
