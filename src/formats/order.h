/* Putting the nodes of a file in an order in which they can run. */
#ifndef TZ_FORMATS_ORDER_H
#define TZ_FORMATS_ORDER_H

#include "graph/graph.h"

/* Moves each node after those that it reads, in linear time; a graph that is in order stays as it
 * is. A cycle is an error. Subgraphs are left alone. */
tazza_status tz_order_nodes(tz_arena *scratch, tz_graph *graph, tazza_error *err);

#endif
