/* Names and shapes as text. A model's names may hold any bytes, and must stay text wherever they
 * are written. */
#ifndef CLI_TEXT_H
#define CLI_TEXT_H

#include "abstract/fact.h"
#include "tazza/abstract.h"

/* Adds valid UTF-8: a stray byte becomes U+FFFD, and `escape` writes each ASCII character. */
void cli_add_text(tz_text *to, const char *text, void (*escape)(tz_text *to, char c));
/* For a terminal: control characters are spelt out. */
const char *cli_printable(tz_arena *arena, const char *text);

/* These add `lead` as it is, and then a JSON value that may also stand in a page's script. */
void cli_add_json_string(tz_text *to, const char *lead, const char *text); /* NULL gives null */
/* A number, an expression, or null where it depends on data. */
void cli_add_json_dim(tz_text *to, const char *lead, tazza_dim dim);

/* "float32[N,3]", however long. */
const char *cli_type_text(tz_arena *arena, const tz_fact *fact);
/* "1,234,567" */
tz_label cli_show_count(int64_t count);
/* "38.4 kB" */
tz_label cli_show_bytes(int64_t bytes);

#endif
