/* A graph's inputs and outputs, as the public interface shows them. */
#ifndef TZ_RUNTIME_CALL_PORTS_H
#define TZ_RUNTIME_CALL_PORTS_H

#include "graph/graph.h"

/* One for each input or output of an inferred graph. All that they point to is in `arena`. */
const tazza_port *tz_ports_describe(tz_arena *arena, const tz_graph *graph, bool outputs);

#endif
