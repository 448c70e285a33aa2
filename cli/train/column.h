/* The samples of one input, or the targets, as a model takes them. */
#ifndef CLI_COLUMN_H
#define CLI_COLUMN_H

#include "array.h"
#include "gallery.h"
#include "pictures/recipe.h"

typedef enum cli_reading {
    CLI_NUMBERS,  /* of the array, in the port's type */
    CLI_PIXELS,   /* its bytes, through the recipe's levels */
    CLI_PICTURES, /* its samples or the gallery's files, through the whole recipe */
    CLI_INDICES,  /* one class for each sample, from `indices` */
} cli_reading;

typedef struct cli_column {
    const char *label; /* for messages */
    int64_t count;
    cli_array array;     /* unless there is a gallery */
    cli_gallery gallery; /* or empty */
    const int64_t *indices;

    /* These are set when it is bound. */
    cli_reading reading;
    tazza_port port;
    const cli_recipe *recipe;
    tz_data sample; /* the type and shape that the model gets, with no elements */
} cli_column;

/* `text` names a folder of classes, or is as for cli_array_open. */
tazza_status cli_column_open(tz_arena *arena, const char *text, const char *const *names,
                             cli_column *out, tazza_error *err);
/* The shape in which the array's samples fill a port after its first axis; false if none does. */
bool cli_column_fits(const cli_column *column, const tazza_port *port, tz_data *out);
/* `role` is "input" or "output". With a recipe, which must outlive the column, samples are pixels.
 */
tazza_status cli_column_bind(tz_arena *arena, cli_column *column, const char *role,
                             const tazza_port *port, const cli_recipe *recipe, tazza_error *err);
/* Fills one sample of a batch. Threads may read one column at once, each with its own `scratch`. */
tazza_status cli_column_read(const cli_column *column, tz_arena *scratch, int64_t index, void *to,
                             tazza_error *err);

#endif
