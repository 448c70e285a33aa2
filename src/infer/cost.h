/* What an inferred graph costs. Each figure is unknown where it depends on data. */
#ifndef TZ_INFER_COST_H
#define TZ_INFER_COST_H

#include "infer/infer.h"

/* Those of a composition are its expansion's, and those of an If its dearer branch's. */
tz_dim tz_multiply_adds(tz_interpreter *it, const tz_node *node);
/* The most bytes that inputs and computed values of this graph take at once, in running order. A
 * view shares its input's memory, and the insides of subgraphs and compositions are left out.
 * An expression holds where no size is zero. `each`, unless NULL, gets what they take while each
 * node runs. */
tz_dim tz_peak_bytes(tz_arena *arena, const tz_graph *graph, tz_dim *each);

#endif
