/* From a gradient operator to nodes: its forward operator, and the gradient pass on that. What the
 * gradient does not need of the forward nodes is swept away with all else that is unused. */
#include <string.h>

#include "formats/caffe2/gradient/rule.h"
#include "ops/differentiate.h"

static tz_c2_backward gather(tz_c2_context *c, const tz_c2_schema *forward,
                             const tz_c2_role *roles) {
    tz_arena *arena = c->b->arena;
    const tz_c2_counts least = tz_c2_schema_counts(forward);
    tz_c2_backward g = {.c = c,
                        .op = {.type = forward->name, .device = c->op->device},
                        .x_count = least.min_inputs,
                        .y_count = least.min_outputs};
    for (size_t i = 0; i < c->op->args.count; i++) TZ_PUSH(arena, g.op.args, c->op->args.items[i]);
    for (int i = 0; i < c->in_count + c->out_count; i++) {
        int *count = roles[i].side == TZ_C2_INPUT ? &g.x_count : &g.y_count;
        *count = (int)tz_max(*count, roles[i].index + 1);
    }
    g.x = TZ_NEW(arena, tz_value *, tz_max(g.x_count, TZ_MIN_SLOTS));
    g.y = TZ_NEW(arena, tz_value *, TZ_MIN_SLOTS);
    g.dy = TZ_NEW(arena, tz_value *, TZ_MIN_SLOTS);
    for (int i = 0; i < c->in_count; i++) {
        const tz_c2_role role = roles[i];
        if (role.side == TZ_C2_NO_PART) continue;
        (role.side == TZ_C2_INPUT ? g.x : role.is_gradient ? g.dy : g.y)[role.index] = c->in[i];
    }
    return g;
}

/* Each gets a value of its own, since one blob may be two operands, with a gradient for each. */
static void complete_inputs(tz_c2_backward *g, const tz_c2_rule *rule) {
    if (rule->restore) rule->restore(g);
    if (!g->x[0]) g->x[0] = g->y[0] ? g->y[0] : g->dy[0];
    for (int i = 1; i < g->x_count; i++)
        if (!g->x[i]) g->x[i] = g->x[i - 1];
    for (int i = 0; i < g->x_count; i++) g->x[i] = tz_c2_unary(g->c, "Identity", g->x[i]);
}

static tz_value **emit_forward(tz_c2_backward *g, const tz_c2_rule *rule,
                               const tz_c2_schema *forward) {
    tz_c2_context *c = g->c;
    tz_arena *arena = c->b->arena;
    tz_value **y = TZ_NEW(arena, tz_value *, TZ_MIN_SLOTS);
    if (rule->replay) {
        *y = rule->replay(g);
        return y;
    }
    for (int i = 0; i < g->x_count; i++)
        TZ_PUSH(arena, g->op.inputs, tz_format(arena, "%s's input %d", rule->forward, i));
    for (int i = 0; i < g->y_count; i++) TZ_PUSH(arena, g->op.outputs, "");
    tz_c2_context inner = *c;
    inner.op = &g->op;
    inner.schema = forward;
    inner.in = g->x;
    inner.in_count = g->x_count;
    inner.out = y;
    inner.out_count = g->y_count;
    if (tz_c2_check_types(&inner)) forward->translate(&inner);
    return y;
}

/* The gradient reads the outputs that it was given, and not those that were computed again. */
static void use_given_outputs(const tz_c2_backward *g, tz_value *const *y, tz_node *node) {
    for (int k = 0; k < g->y_count; k++)
        for (int i = 0; g->y[k] && y[k] && i < node->input_count; i++)
            if (node->inputs[i] == y[k]) node->inputs[i] = g->y[k];
}

static void differentiate(tz_c2_backward *g, const tz_c2_role *roles, tz_value **y) {
    tz_c2_context *c = g->c;
    tz_builder *b = c->b;
    tz_value *outputs[TZ_MIN_SLOTS], *seeds[TZ_MIN_SLOTS];
    tz_value **wrt = TZ_NEW(b->arena, tz_value *, c->out_count);
    int count = 0;
    for (int i = 0; i < c->in_count; i++) {
        if (!roles[i].is_gradient) continue;
        tz_value *output = outputs[count] = y[roles[i].index];
        tz_value *seed = tz_c2_input_as(c, i, tz_c2_unary(c, "Shape", output));
        seeds[count++] = tz_c2_cast(c, seed, tz_c2_type(output));
    }
    for (int i = 0; i < c->out_count; i++) wrt[i] = g->x[roles[c->in_count + i].index];
    if (tz_differentiate(b, outputs, seeds, count, wrt, c->out_count, c->out)) return;
    for (size_t n = 0; n < b->graph->nodes.count; n++)
        use_given_outputs(g, y, b->graph->nodes.items[n]);
    for (int i = 0; i < c->out_count; i++)
        if (!c->out[i])
            c->out[i] = tz_c2_fill(c, tz_c2_unary(c, "Shape", wrt[i]), tz_c2_type(wrt[i]), 0);
}

void tz_c2_translate_gradient(tz_c2_context *c) {
    const tz_c2_rule *rule = (const tz_c2_rule *)c->schema;
    const tz_c2_schema *forward = tz_c2_schema_find(rule->forward);
    const tz_c2_role *roles = tz_c2_find_roles(c, rule, forward);
    if (tz_c2_failed(c)) return;
    /* The pass walks all the nodes of a graph, so those of earlier operators are set aside. */
    tz_graph *graph = c->b->graph, earlier = *graph;
    memset(&graph->nodes, 0, sizeof graph->nodes);
    tz_c2_backward g = gather(c, forward, roles);
    complete_inputs(&g, rule);
    tz_value **y = tz_c2_failed(c) ? NULL : emit_forward(&g, rule, forward);
    if (!tz_c2_failed(c)) differentiate(&g, roles, y);
    for (size_t n = 0; n < graph->nodes.count; n++)
        TZ_PUSH(c->b->arena, earlier.nodes, graph->nodes.items[n]);
    graph->nodes = earlier.nodes;
}
