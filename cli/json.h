/* The JSON files that come with a model. */
#ifndef CLI_JSON_H
#define CLI_JSON_H

#include <jansson.h>

#include "cli.h"

/* The result lives as long as the arena, and has every number as a real. */
tazza_status cli_parse_json(tz_arena *arena, const char *text, json_t **out, tazza_error *err);
/* The same for a file, which must hold an object. */
tazza_status cli_read_config(tz_arena *arena, const char *path, json_t **out, tazza_error *err);
/* The file `name` beside the model, or above its folder if that is called onnx; else NULL. */
const char *cli_find_config(tz_arena *arena, const char *model_path, const char *name);

#endif
