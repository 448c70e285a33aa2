/* The names of a classifier's classes. */
#ifndef CLI_LABELS_H
#define CLI_LABELS_H

#include "files.h"

typedef struct cli_labels {
    cli_names names;
    const char *path; /* of the file that the user named, which must then fit an output; or NULL */
    bool independent; /* the classes do not exclude each other */
} cli_labels;

/* From `path`, or if that is NULL from the model's config.json; none if there is neither. */
tazza_status cli_read_labels(tz_arena *arena, const char *path, const char *model_path,
                             const cli_configs *configs, cli_labels *out, tazza_error *err);
/* The text of a config.json with these names. */
tazza_status cli_write_labels(tz_arena *arena, const cli_names *names, const char **out,
                              tazza_error *err);

#endif
