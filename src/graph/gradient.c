#include "graph/gradient.h"

void tz_zero_gradient(tz_grad *g) { (void)g; }

/* The node stays, and what it stands for is computed again as far as the gradient needs it. */
void tz_gradient_of_expansion(tz_grad *g) {
    tz_value **results = tz_emit_expansion(g->b, g->node);
    for (int i = 0; !g->b->status && i < g->node->output_count; i++)
        if (g->dout[i]) g->add(g, results[i], g->dout[i]);
}

tz_value **tz_emit_expansion(tz_builder *b, const tz_node *node) {
    tz_node *copy = tz_node_create(b->arena, b->graph, node->op, node->inputs, node->input_count,
                                   node->output_count);
    copy->origin = node->origin;
    copy->attrs = node->attrs;
    copy->capture_count = node->capture_count;
    for (int i = 0; i < node->output_count; i++) {
        if (node->outputs[i])
            copy->outputs[i]->fact = node->outputs[i]->fact;
        else
            copy->outputs[i] = NULL;
    }
    node->op->expand(b, copy);
    for (int i = 0; i < node->output_count; i++) {
        if (copy->outputs[i] && !copy->outputs[i]->replacement)
            tz_builder_fail(b, TAZZA_UNSUPPORTED, "output %d is not supported", i);
        copy->outputs[i] = tz_value_resolve(copy->outputs[i]);
    }
    return copy->outputs;
}

tz_value *tz_emit_zeros(tz_builder *b, tz_value *like) {
    tz_value *shape = tz_emit(b, TZ_IN(like), "Shape");
    return tz_emit(b, TZ_IN(tz_emit_scalar(b, like->fact->dtype, 0), shape), "Expand");
}
