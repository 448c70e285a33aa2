/* The forms in which `tazza inspect` prints an analysis. */
#ifndef CLI_INSPECT_H
#define CLI_INSPECT_H

#include "api/abstract.h"
#include "text.h"

/* `session` is NULL unless they are to show where each node runs. */
typedef void cli_inspector(tz_arena *arena, const tazza_analysis *analysis,
                           const tazza_session *session);
cli_inspector cli_inspect_table, cli_inspect_json, cli_inspect_dot;

#endif
