/* The forms in which `tazza inspect` prints an analysis. */
#ifndef CLI_INSPECT_H
#define CLI_INSPECT_H

#include "cli.h"
#include "tazza/abstract.h"

void cli_inspect_table(tz_arena *arena, const tazza_analysis *analysis);
void cli_inspect_json(tz_arena *arena, const tazza_analysis *analysis);
void cli_inspect_dot(tz_arena *arena, const tazza_analysis *analysis);

/* "float32[N,3]", however long. */
const char *cli_abstract_text(tz_arena *arena, const tazza_abstract *abstract);
/* Adds valid UTF-8: a stray byte becomes U+FFFD, and `escape` writes each ASCII character. */
void cli_add_text(tz_text *to, const char *text, void (*escape)(tz_text *to, char c));

#endif
