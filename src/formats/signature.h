/* The types that a graph shows to the outside. */
#ifndef TZ_FORMATS_SIGNATURE_H
#define TZ_FORMATS_SIGNATURE_H

#include "graph/graph.h"

/* A fact for each input or output of an inferred graph; never NULL, but tz_fact_any where nothing
 * is known. An input is as declared. An output is as inferred, with the declaration filling the
 * gaps and naming the open sizes. Each dimension is a number, a name from the file, or unknown, and
 * each list has one item that covers all. */
const tz_fact **tz_signature(tz_arena *arena, const tz_graph *graph, bool outputs);

/* The name of a dimension of such a fact; NULL for a number, or where there is none. */
const char *tz_signature_name(tz_arena *arena, tz_dim dim);

#endif
