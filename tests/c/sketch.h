/* Small graphs written as text, for tables of cases. Statements end in ";":
 *
 *     x = float32[N,3]            an input
 *     w = float32[3,4]:           a constant of varied positive values
 *     w = float32[3]:1,0          a constant of these values, repeated
 *     a,b = Split(x,{1,2}) axis=1 a node; "_" is an absent input, 0.5 a float32 and {1,2} a list of
 *                                 int64, with #1 for one alone
 *     y = If(c|x,w)               captures follow the bar, and subgraphs come from `inner`
 *     > a,y                       the outputs
 */
#ifndef TESTS_SKETCH_H
#define TESTS_SKETCH_H

#include "graph/graph.h"

/* `inner` holds the then and else branches of an If, or the body of a Loop; or it is NULL. The
 * graph is checked, not inferred.
 */
tz_graph *sketch(tz_arena *arena, const char *text, const char *const *inner);
/* The operators in order, as in "Conv Relu If{Add}{}". */
const char *sketch_operators(tz_arena *arena, const tz_graph *graph);

#endif
