/* What the operators that run a subgraph share. */
#ifndef TZ_OPS_CONTROL_BODY_H
#define TZ_OPS_CONTROL_BODY_H

#include "ops/sequence/containers.h"
#include "ops/sequence/pieces.h"

#define TZ_CONTROL_FLAGS (TZ_OP_DYNAMIC | TZ_OP_ANY_RANK)

/* The node's inputs, without its captures. */
static inline int tz_argument_count(const tz_node *node) {
    return node->input_count - node->capture_count;
}

/* Refuses a subgraph with other numbers of inputs, before its captures, or of outputs. */
tazza_status tz_check_body(tz_infer *cx, const char *name, int inputs, int outputs);
/* The error of a subgraph that failed inference, for a node that is certain to run it. */
tazza_status tz_body_failure(tz_infer *cx, const char *name);

/* Infers the attribute "body" until the `count` facts at `state`, which lie among `arguments`,
 * cover those at `next`, which lie among `results`. */
typedef struct tz_recurrence {
    const tz_fact **arguments, **results, **state, **next;
    int count;
} tz_recurrence;
tazza_status tz_infer_recurrence(tz_infer *cx, const tz_recurrence *r);

/* Sets an output that stacks a result of the body over `trips` trips. */
tazza_status tz_infer_trips(tz_infer *cx, int output, const tz_fact *result, int64_t axis,
                            tz_dim trips, bool certain_to_run);
/* The same output when there was no trip: empty, and shaped as the body's `port` would be. */
tazza_status tz_call_no_trips(const tz_call *call, int output, const tz_port *port, int64_t axis);
/* Refuses a result that cannot be stacked on that of the first trip. */
tazza_status tz_check_trip(const tz_call *call, int output, const tz_data *first,
                           const tz_data *result, int64_t trip);

/* The values that a loop carries, in the call's spare arenas. */
typedef struct tz_carry {
    const tz_call *call;
    tz_data *values; /* the caller's array, which starts with the initial values */
    int count;
    int side;    /* the arena in use */
    size_t used; /* bytes taken from it */
} tz_carry;

/* Replaces the values with `next`, which may borrow from them. */
void tz_carry_advance(tz_carry *carry, const tz_data *next);
/* Gives the values to the call's first outputs. */
void tz_carry_finish(const tz_carry *carry);

#endif
