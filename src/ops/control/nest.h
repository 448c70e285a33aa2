/* Building a subgraph within a gradient, and then the node that runs it. */
#ifndef TZ_OPS_CONTROL_NEST_H
#define TZ_OPS_CONTROL_NEST_H

#include "ops/derivatives.h"

typedef struct tz_nested {
    tz_value *outer, *inner;
    int64_t axis, backwards; /* of what is scanned or stacked */
} tz_nested;

typedef TZ_LIST(tz_nested) tz_nested_list;

typedef struct tz_nest {
    tz_grad *outer;
    tz_grad *g; /* for arithmetic in the subgraph; it is at no node there, and cannot `add` */
    tz_nested_list states, scanned, captures, nexts, stacks;
} tz_nest;

tz_nest tz_nest_start(tz_grad *outer);

/* Each gives the subgraph's input for a value outside, or NULL for NULL. They come in any order. */
tz_value *tz_nest_carry(tz_nest *nest, tz_value *initial);
tz_value *tz_nest_scan(tz_nest *nest, tz_value *whole, int64_t axis, bool backwards);
tz_value *tz_nest_capture(tz_nest *nest, tz_value *outer);

/* Outputs, which NULL is not: the next states in the order of their inputs, or the results of a
 * branch; and what is stacked. Each returns its index among the outputs of its own kind. */
int tz_nest_next(tz_nest *nest, tz_value *next);
int tz_nest_stack(tz_nest *nest, tz_value *entry, int64_t axis, bool backwards);

/* Puts the ports in order, and hands any error to the outer builder. */
tz_attr tz_nest_finish(tz_nest *nest, const char *attribute);
/* That, and the Scan. Returns the final states, which the stacks follow. */
tz_value **tz_nest_emit_scan(tz_nest *nest);

tz_gradient tz_if_gradient, tz_loop_gradient; /* the latter is Scan's too */

#endif
