/* Files to a model's inputs. */
#ifndef CLI_INPUTS_H
#define CLI_INPUTS_H

#include "pictures/recipe.h"

typedef struct cli_feeder {
    cli_call *call;
    const char *model_path;
    const cli_runner *runner;
    /* Worked out at the first picture, so that a configuration cannot stop a run on tensors. */
    cli_recipe recipe;
    bool has_recipe, recipe_failed;
    bool fed_picture; /* by the last cli_feed */
} cli_feeder;

/* Whether the operand is NAME=FILE, and not the name of a file. */
bool cli_is_named(const cli_runner *runner, const char *operand);
/* Sets the runner's inputs to values in `arena`. The unnamed files fill, in order, the inputs that
 * the named ones leave; the arrays of a .npz go by their own names. */
tazza_status cli_feed(cli_feeder *feeder, tz_arena *arena, const char *const *operands,
                      size_t count);
/* The error lists every input that needs a value and has none. */
tazza_status cli_require_inputs(tz_arena *arena, const cli_runner *runner, tazza_error *err);
/* Gives those inputs seeded values instead, of the sizes that `shapes` and the others settle. */
tazza_status cli_invent_inputs(tz_arena *arena, const cli_runner *runner, const cli_shapes *shapes,
                               tazza_error *err);

#endif
