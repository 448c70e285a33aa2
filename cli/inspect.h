/* The forms in which `tazza inspect` prints an analysis. */
#ifndef CLI_INSPECT_H
#define CLI_INSPECT_H

#include "cli.h"
#include "tazza/abstract.h"

/* `session` is NULL unless they are to show where each node runs. */
typedef void cli_inspector(tz_arena *arena, const tazza_analysis *analysis,
                           const tazza_session *session);
cli_inspector cli_inspect_table, cli_inspect_json, cli_inspect_dot;

/* "float32[N,3]", however long. */
const char *cli_abstract_text(tz_arena *arena, const tazza_abstract *abstract);
/* Adds valid UTF-8: a stray byte becomes U+FFFD, and `escape` writes each ASCII character. */
void cli_add_text(tz_text *to, const char *text, void (*escape)(tz_text *to, char c));

#endif
