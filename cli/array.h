/* An array in a .npy, .npz or IDX file, whose first axis counts samples. */
#ifndef CLI_ARRAY_H
#define CLI_ARRAY_H

#include "extent.h"

typedef struct cli_array {
    const char *label;         /* for messages: the path, and the array's name in an archive */
    const char *path, *member; /* those two; the second may be NULL */
    int64_t count;             /* of samples, at least 1 */
    tz_data sample;            /* the type and shape of one, with no elements */
    cli_extent elements;       /* in C order */
    bool swapped;
    const tazza_string *strings; /* instead, for an array of text, which is held in memory */
} cli_array;

/* `text` is a path, or ARCHIVE:ARRAY. An archive of several arrays otherwise gives the first of
 * `names` that it has, in any letter case; that list ends with NULL. */
tazza_status cli_array_open(tz_arena *arena, const char *text, const char *const *names,
                            cli_array *out, tazza_error *err);
/* The size of the path in such a text. */
size_t cli_array_path_size(tz_arena *arena, const char *text);
/* `count` samples of numbers from `first` on, in this machine's order of bytes. */
tazza_status cli_array_read(const cli_array *array, int64_t first, int64_t count, void *to,
                            tazza_error *err);
/* "uint8[60000,28,28]" */
tz_label cli_show_array(const cli_array *array);

#endif
