/* What an operator's `gradient` is given. ops/derivatives.h has the words to write one in. */
#ifndef TZ_GRAPH_GRADIENT_H
#define TZ_GRAPH_GRADIENT_H

#include "graph/builder.h"

typedef struct tz_part {
    int axis;
    int64_t begin, end;
    tz_value *gradient;
} tz_part;

/* One node on the way back. At least one of its outputs has a gradient, and at least one of its
 * inputs wants one. Unless the operator is elementwise, a view or dynamic, all ranks are known. */
struct tz_grad {
    tz_builder *b; /* which keeps the first error */
    tz_node *node;
    /* Padded as in tz_infer. `dout` is NULL for an output that the result does not depend on. */
    tz_value **in, **out, **dout;
    const bool *wanted; /* for each input */
    /* Adds `d`, of the same shape, to the gradient of `x`. That is an input of the node, or a value
     * that was just computed from them, from which the pass then goes on back. */
    void (*add)(tz_grad *g, tz_value *x, tz_value *d);
    /* The same for a range along an axis of constant size. Ranges are later joined side by side,
     * so that the many slices of an unrolled loop cost no more than the whole. */
    void (*add_part)(tz_grad *g, tz_value *x, tz_part part);
    /* Takes away what has been added for `x` so far, which may be NULL. */
    tz_value *(*take)(tz_grad *g, tz_value *x);
    /* The size of an axis, as one int64. It is read from the first tensor that has that size, since
     * reading it from `x` would keep `x` from being fused away. */
    tz_value *(*size)(tz_grad *g, tz_value *x, int axis);
    /* Says that this use of the operator has no gradient: "with mode max". */
    void (*refuse)(tz_grad *g, const char *how);
    /* tz_differentiate, for a subgraph that `inner` is building. Errors go to that builder. */
    void (*differentiate)(tz_grad *g, tz_builder *inner, tz_value *const *outputs,
                          tz_value *const *seeds, int output_count, tz_value *const *wrt, int count,
                          tz_value **gradients);
    struct tz_tape *tape;
};

/* Two whole gradients, which the pass knows by their addresses. */

/* The outputs count as constants, as those of Floor are between its steps. */
void tz_zero_gradient(tz_grad *g);
/* That of `expand`. The pass tries this for any operator with no gradient; naming it is a promise
 * that it works. */
void tz_gradient_of_expansion(tz_grad *g);

/* Emits what a node's operator is a composition of, and leaves the node and its outputs alone. */
tz_value **tz_emit_expansion(tz_builder *b, const tz_node *node);

/* The gradient of a value that nothing depends on. */
tz_value *tz_emit_zeros(tz_builder *b, tz_value *like);

/* Whether a value is of a kind that can have a gradient: a tensor of floats. */
static inline bool tz_is_continuous(const tz_value *x) {
    return x->fact->kind == TZ_FACT_TENSOR && tz_is_float(x->fact->dtype);
}

#endif
