/* Moving values and nodes across the edge of a subgraph. */
#include "passes/rules.h"

static tz_port *captures_of(const tz_node *node, const tz_graph *graph) {
    return graph->inputs.items + (graph->inputs.count - (size_t)node->capture_count);
}

static tz_value **captured_by(const tz_node *node) {
    return node->inputs + (node->input_count - node->capture_count);
}

void tz_push_constants(tz_arena *arena, const tz_node *node) {
    tz_graph *graph;
    for (int g = 0; (graph = tz_node_subgraph(node, g)); g++)
        for (int i = 0; i < node->capture_count; i++) {
            const tz_value *outer = captured_by(node)[i];
            if (tz_constant_of(outer))
                tz_replace(captures_of(node, graph)[i].value,
                           tz_constant_create(arena, graph, outer->name, outer->constant));
        }
}

void tz_drop_unused_captures(tz_node *node) {
    int kept = 0;
    tz_graph *graph;
    for (int i = 0; i < node->capture_count; i++) {
        bool used = false;
        for (int g = 0; (graph = tz_node_subgraph(node, g)); g++)
            used |= captures_of(node, graph)[i].value->uses > 0;
        if (!used) continue;
        for (int g = 0; (graph = tz_node_subgraph(node, g)); g++)
            captures_of(node, graph)[kept] = captures_of(node, graph)[i];
        captured_by(node)[kept++] = captured_by(node)[i];
    }
    int dropped = node->capture_count - kept;
    for (int g = 0; (graph = tz_node_subgraph(node, g)); g++)
        graph->inputs.count -= (size_t)dropped;
    node->input_count -= dropped;
    node->capture_count = kept;
}

/* What stands in the outer graph for a value that the branch reads. */
static tz_value *adopt(tz_builder *b, tz_value *value) {
    if (value && value->constant && !value->replacement)
        tz_replace(value, tz_emit_constant(b, value->constant));
    return tz_value_resolve(value);
}

bool tz_inline_if(tz_builder *b, tz_node *node, void *argument) {
    const tz_data *condition = node->op == &tz_op_if ? tz_constant_of(node->inputs[0]) : NULL;
    if (!condition || condition->count != 1) return false;
    tz_graph *branch =
        tz_attr_graph(node, tz_get_i64(condition, 0) ? "then_branch" : "else_branch");
    if (branch->failure) return false;

    tz_graph_count_uses(branch);
    for (int i = 0; i < node->capture_count; i++)
        tz_replace(captures_of(node, branch)[i].value, captured_by(node)[i]);
    for (size_t n = 0; n < branch->nodes.count; n++) {
        tz_node *inner = branch->nodes.items[n];
        for (int i = 0; i < inner->input_count; i++) inner->inputs[i] = adopt(b, inner->inputs[i]);
        for (int i = 0; i < inner->output_count; i++)
            if (inner->outputs[i]) inner->outputs[i]->id = b->graph->value_count++;
        TZ_PUSH(b->arena, b->graph->nodes, inner);
    }
    for (int i = 0; i < node->output_count; i++)
        tz_replace(node->outputs[i], adopt(b, branch->outputs.items[i].value));
    ((tz_pass *)argument)->inlined = true;
    return true;
}
