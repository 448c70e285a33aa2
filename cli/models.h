/* Running a graph that the command made itself. */
#ifndef CLI_MODELS_H
#define CLI_MODELS_H

#include "cli.h"
#include "graph/graph.h"

/* Like cli_open_runner, for an inferred graph. Messages call it `label`. */
tazza_status cli_compile_runner(cli_call *call, tz_arena *arena, const tz_graph *graph,
                                const char *label, cli_runner **out);

#endif
