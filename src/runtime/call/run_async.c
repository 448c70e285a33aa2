/* A session's run on a stream. */
#include <stdlib.h>

#include "runtime/stream.h"

typedef struct queued_run {
    const tazza_session *session;
    size_t input_count, output_count;
    tazza_value **outputs;
    tazza_value *values[]; /* the inputs, then the outputs as they were given */
} queued_run;

static tazza_status perform(void *context, tazza_event *event, tazza_error *err) {
    const queued_run *r = context;
    return tazza_session_run_until(r->session, event, r->values, r->input_count, r->outputs,
                                   r->output_count, err);
}

/* The event may have been failed from outside, just as the run succeeded. */
static void conclude(void *context, tazza_error *outcome) {
    const queued_run *r = context;
    for (size_t i = 0; outcome->status && i < r->output_count; i++) {
        if (r->values[r->input_count + i]) continue;
        tazza_value_free(r->outputs[i]);
        r->outputs[i] = NULL;
    }
}

tazza_status tazza_session_run_async(const tazza_session *session, tazza_stream *stream,
                                     tazza_value *const *inputs, size_t input_count,
                                     tazza_value **outputs, size_t output_count,
                                     tazza_event **event, tazza_error *err) {
    if (event) *event = NULL;
    if (!session || (input_count && !inputs) || (output_count && !outputs))
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "the session, its inputs or its outputs are NULL");
    if (input_count > INT32_MAX || output_count > INT32_MAX)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "there are too many inputs or outputs");
    queued_run *r = malloc(sizeof *r + (input_count + output_count) * sizeof(tazza_value *));
    if (!r) return tz_fail(err, TAZZA_NO_MEMORY, "out of memory: cannot queue a run");
    *r = (queued_run){session, input_count, output_count, outputs};
    for (size_t i = 0; i < input_count; i++) r->values[i] = inputs[i];
    for (size_t i = 0; i < output_count; i++) r->values[input_count + i] = outputs[i];
    return tz_stream_submit(stream, &(tz_duty){.conclude = conclude, .context = r}, perform, free,
                            event, err);
}
