/* Many exporters list every weight as an input with a default, which few runs override. So such a
 * model is compiled twice: as it is, and with those inputs as constants to fold and pack. */
#ifndef TZ_RUNTIME_CALL_DEFAULTS_H
#define TZ_RUNTIME_CALL_DEFAULTS_H

#include "runtime/session.h"

/* Sets session->frozen, unless there are no defaults or the model cannot run on them. The session
 * has been compiled from `graph`. */
tazza_status tz_freeze_defaults(tazza_session *session, const tz_graph *graph, tazza_error *err);

/* The session that a run with these inputs takes; with none, the usual one. */
const tazza_session *tz_session_for(const tazza_session *session, tazza_value *const *inputs,
                                    size_t count);

#endif
