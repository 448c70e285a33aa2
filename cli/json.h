/* The JSON files that come with a model. */
#ifndef CLI_JSON_H
#define CLI_JSON_H

#include <jansson.h>

#include "cli.h"

/* The result lives as long as the arena, and has every number as a real. */
tazza_status cli_parse_json(tz_arena *arena, const char *text, json_t **out, tazza_error *err);
/* The same for a file, which must hold an object. */
tazza_status cli_read_config(tz_arena *arena, const char *path, json_t **out, tazza_error *err);
/* The model's own `stored` text, unless that is NULL, or else the file `name` beside it, or above
 * its folder if that is called onnx. `*source` gets what to call it in a message. Both results
 * are NULL if there is none. */
tazza_status cli_read_own_config(tz_arena *arena, const char *model_path, const char *stored,
                                 const char *name, json_t **out, const char **source,
                                 tazza_error *err);
/* The text of `root`, which is freed. NULL stands for a failed allocation. */
const char *cli_write_json(tz_arena *arena, json_t *root);

#endif
