/* Models and sessions that belong to an arena. All of this follows the common flags. */
#ifndef CLI_MODELS_H
#define CLI_MODELS_H

#include "api/model.h"
#include "cli.h"

/* Gives the model's graph the shapes of --shape, if there are any, and infers it again. */
tazza_status cli_pin_model(cli_call *call, tazza_model *model, const cli_shapes *shapes);
tazza_status cli_analyze(cli_call *call, const tazza_model *model, const tazza_analysis **out);

/* Like cli_open_runner, for a model that is loaded already. */
tazza_status cli_make_runner(cli_call *call, tz_arena *arena, const tazza_model *model,
                             cli_runner **out);
/* The same for an inferred graph. Messages call it `label`. */
tazza_status cli_compile_runner(cli_call *call, tz_arena *arena, const tz_graph *graph,
                                const char *label, cli_runner **out);

#endif
