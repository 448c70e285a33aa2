/* An expression laid out in running order, and the graph that it stands for. */
#ifndef TZ_EXPR_TRACE_H
#define TZ_EXPR_TRACE_H

#include "expr/node.h"
#include "graph/graph.h"

typedef struct tz_traced {
    const tazza_expr *node;
    size_t inputs; /* where in the key the positions of its inputs are */
} tz_traced;

typedef struct tz_trace {
    TZ_LIST(tz_traced) steps; /* each node once, after its inputs */
    /* All that the graph depends on, and so no data, numbers or sizes, except which are 1
     * and, if there is a gradient, which are equal. */
    TZ_LIST(int64_t) key;
    uint64_t hash;  /* of the key */
    unsigned kinds; /* a bit for each tz_lazy_kind that occurs */
} tz_trace;

static inline bool tz_lazy_is_input(const tazza_expr *x) {
    return x->kind == TZ_LAZY_TENSOR || x->kind == TZ_LAZY_SIZES;
}

/* It borrows the nodes. */
tz_trace *tz_trace_make(tz_arena *arena, const tazza_expr *root);
/* The graph's inputs are the steps that are inputs, in order, and its one output is the root. */
tazza_status tz_trace_graph(tz_arena *arena, const tz_trace *trace, tz_graph **out,
                            tazza_error *err);

#endif
