/* Asking for a model's intermediate tensors by name. */
#ifndef TZ_GRAPH_INTERMEDIATES_H
#define TZ_GRAPH_INTERMEDIATES_H

#include "graph/graph.h"

/* Whether a node of the graph, or one of its outputs, has the name. */
bool tz_is_intermediate(const tz_graph *graph, const char *name);

/* A graph that borrows all of `graph`, and has further outputs. `names` ends with NULL, or is NULL.
 * Each is a value's, or else a node's for its first output. None is added twice. */
tazza_status tz_expose(tz_arena *arena, const tz_graph *graph, const char *const *names,
                       const tz_graph **out, tazza_error *err);

#endif
