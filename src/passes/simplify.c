/* The order of the passes. */
#include "passes/passes.h"

static bool expand(tz_builder *b, tz_node *node, void *argument) {
    (void)argument;
    if (!node->op->expand) return false;
    node->op->expand(b, node);
    return true;
}

/* A composition may be made of others, so it takes a pass for each level. */
static tazza_status expand_all(tz_builder *b) {
    for (int level = 0; level < TZ_MAX_NESTING; level++) {
        bool changed = false;
        TZ_TRY(tz_rewrite(b, expand, NULL, &changed));
        if (!changed) return TAZZA_OK;
    }
    return tz_fail(b->err, TAZZA_UNSUPPORTED, "operators are composed over %d levels deep",
                   TZ_MAX_NESTING);
}

tazza_status tz_simplify(tz_interpreter *interpreter, tz_graph *graph, bool optimize) {
    if (graph->failure) return TAZZA_OK;
    tz_builder b = tz_builder_make(interpreter, graph);
    TZ_TRY(expand_all(&b));
    for (size_t n = 0; n < graph->nodes.count; n++) {
        tz_graph *subgraph;
        for (int g = 0; (subgraph = tz_node_subgraph(graph->nodes.items[n], g)); g++)
            TZ_TRY(tz_simplify(interpreter, subgraph, optimize));
    }
    return TAZZA_OK;
}
