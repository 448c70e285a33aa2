/* The values that a session's variables keep between runs. */
#ifndef TZ_RUNTIME_CALL_STATE_H
#define TZ_RUNTIME_CALL_STATE_H

#include "runtime/session.h"

/* Gives a compiled session that has variables its state, or a share in that of `other`. */
tazza_status tz_state_create(tazza_session *session, const tazza_session *other, tazza_error *err);

/* What tazza_session_run_until is given. */
typedef struct tz_run_request {
    const tazza_session *session;
    const struct tazza_event *stop;
    tazza_value *const *inputs;
    size_t input_count;
    tazza_value **outputs;
    size_t output_count;
    tazza_error *err;
} tz_run_request;

/* Has `run` run the graph with the variables among its ports, and keeps their next values. */
tazza_status tz_state_run(tz_run_request request, tazza_status (*run)(tz_run_request request));

#endif
