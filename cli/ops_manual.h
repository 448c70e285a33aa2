/* The operators' manual: its layout, and the part about Caffe2's operators. */
#ifndef CLI_OPS_MANUAL_H
#define CLI_OPS_MANUAL_H

#include "formats/caffe2/schema.h"

enum { CLI_WIDTH = 96 };

/* Breaks long lines at spaces, and indents the rest of an indented line further. */
void cli_print_wrapped(const char *text);
/* The first sentence, or those of its words that fit. */
void cli_print_opening(const char *doc, int room);

/* In the order of their families; NULL past the last. */
const tz_c2_schema *cli_caffe2_op(size_t index);
void cli_print_caffe2_entry(tz_arena *arena, const tz_c2_schema *schema);
void cli_print_caffe2_list(void);
void cli_print_caffe2_markdown(tz_arena *arena);

#endif
