/* A model's graph and a session's program, as the JSON that page/views.js reads. */
#ifndef CLI_REPORT_GRAPHS_H
#define CLI_REPORT_GRAPHS_H

#include "base/table.h"
#include "runtime/program.h"

/* A source is one node of the file: one or more in a row of the graph. This gives each a position
 * that no other has, in any subgraph, so that the page can tell what a step came from. */
void cli_number_sources(tz_arena *arena, const tz_graph *graph);

/* The graph is inferred. */
void cli_add_model_json(tz_text *to, const tz_graph *graph);

/* `graph` is the one that the census gives with the program. `ids` gets an int for the address of
 * each of the program's nodes. */
void cli_add_program_json(tz_text *to, const tz_graph *model, const tz_graph *graph,
                          const tz_program *program, tz_table *ids);

#endif
