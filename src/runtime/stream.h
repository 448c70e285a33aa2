/* Queueing the library's own work on a stream. */
#ifndef TZ_RUNTIME_STREAM_H
#define TZ_RUNTIME_STREAM_H

#include "runtime/event.h"

/* Begins `event` and queues `work(duty->context)`. After a failure, `conclude` is not called. */
tazza_status tz_stream_queue(tazza_stream *stream, tazza_event *event, const tz_duty *duty,
                             tz_work *work, tazza_error *err);
/* The same on a new event, which goes to `*out` unless that is NULL. `release(duty->context)`,
 * unless NULL, is called when the event is freed, or before a failure returns. */
tazza_status tz_stream_submit(tazza_stream *stream, const tz_duty *duty, tz_work *work,
                              void (*release)(void *context), tazza_event **out, tazza_error *err);

#endif
