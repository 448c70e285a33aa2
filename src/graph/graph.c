#include "graph/op.h"

#include <stdarg.h>
#include <stdio.h>

#include "graph/census.h"

tz_graph *tz_graph_create(tz_arena *arena, const char *name) {
    tz_graph *graph = TZ_NEW(arena, tz_graph, 1);
    graph->name = name;
    return graph;
}

tz_value *tz_value_create(tz_arena *arena, tz_graph *graph, const char *name) {
    tz_value *value = TZ_NEW(arena, tz_value, 1);
    value->name = name;
    value->id = graph->value_count++;
    return value;
}

tz_value *tz_constant_create(tz_arena *arena, tz_graph *graph, const char *name,
                             const tz_data *data) {
    tz_value *value = tz_value_create(arena, graph, name);
    value->constant = data;
    value->fact = tz_fact_of(arena, data, true);
    return value;
}

tz_node *tz_node_create(tz_arena *arena, tz_graph *graph, const tz_op *op, tz_value *const *inputs,
                        int input_count, int output_count) {
    tz_node *node = TZ_NEW(arena, tz_node, 1);
    tz_census_note(op);
    node->op = op;
    node->origin.op = op ? op->name : NULL;
    node->input_count = input_count;
    node->output_count = output_count;
    node->inputs = TZ_NEW(arena, tz_value *, input_count);
    node->outputs = TZ_NEW(arena, tz_value *, output_count);
    for (int i = 0; inputs && i < input_count; i++) node->inputs[i] = inputs[i];
    for (int i = 0; i < output_count; i++) {
        node->outputs[i] = tz_value_create(arena, graph, NULL);
        node->outputs[i]->producer = node;
    }
    return node;
}

tz_value *tz_value_resolve(tz_value *value) {
    if (!value) return NULL;
    tz_value *last = value;
    while (last->replacement) last = last->replacement;
    while (value != last) { /* shortens the chain, so that many look-ups stay linear */
        tz_value *next = value->replacement;
        value->replacement = last;
        value = next;
    }
    return last;
}

tz_graph *tz_node_subgraph(const tz_node *node, int index) {
    for (size_t i = 0; i < node->attrs.count; i++)
        if (node->attrs.items[i].type == TZ_ATTR_GRAPH && index-- == 0)
            return node->attrs.items[i].graph;
    return NULL;
}

bool tz_node_has_flag(const tz_node *node, unsigned flags) {
    if (node->op->flags & flags) return true;
    const tz_graph *graph;
    for (int g = 0; (graph = tz_node_subgraph(node, g)); g++)
        for (size_t n = 0; n < graph->nodes.count; n++)
            if (tz_node_has_flag(graph->nodes.items[n], flags)) return true;
    return false;
}

static void clear_uses(tz_value *const *values, int count) {
    for (int i = 0; i < count; i++)
        if (values[i]) values[i]->uses = 0;
}

static void add_uses(tz_value *const *values, int count, int change) {
    for (int i = 0; i < count; i++)
        if (values[i]) values[i]->uses += change;
}

void tz_graph_count_uses(tz_graph *graph) {
    for (size_t i = 0; i < graph->inputs.count; i++) clear_uses(&graph->inputs.items[i].value, 1);
    for (size_t i = 0; i < graph->outputs.count; i++) clear_uses(&graph->outputs.items[i].value, 1);
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tz_node *node = graph->nodes.items[n];
        clear_uses(node->inputs, node->input_count);
        clear_uses(node->outputs, node->output_count);
    }
    for (size_t n = 0; n < graph->nodes.count; n++)
        add_uses(graph->nodes.items[n]->inputs, graph->nodes.items[n]->input_count, 1);
    for (size_t i = 0; i < graph->outputs.count; i++)
        add_uses(&graph->outputs.items[i].value, 1, 1);
}

static bool is_needed(const tz_node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && node->outputs[i]->uses > 0) return true;
    return tz_node_has_flag(node, TZ_OP_EFFECT);
}

void tz_graph_sweep(tz_graph *graph) {
    tz_graph_count_uses(graph);
    tz_node **nodes = graph->nodes.items;
    for (size_t n = graph->nodes.count; n-- > 0;) {
        if (is_needed(nodes[n])) continue;
        add_uses(nodes[n]->inputs, nodes[n]->input_count, -1);
        nodes[n] = NULL;
    }
    size_t kept = 0;
    for (size_t n = 0; n < graph->nodes.count; n++)
        if (nodes[n]) nodes[kept++] = nodes[n];
    graph->nodes.count = kept;
}

tz_label tz_show_node(const tz_node *node) {
    const tz_origin *origin = &node->origin;
    tz_label label = {{0}};
    tz_label_add(&label, "%.100s", origin->op ? origin->op : node->op ? node->op->name : "?");
    if (origin->name && *origin->name)
        tz_label_add(&label, " \"%s\"", origin->name);
    else
        tz_label_add(&label, " (node %d)", origin->position);
    return label;
}

tazza_status tz_node_fail(tazza_error *err, tazza_status status, const tz_node *node,
                          const char *format, ...) {
    if (!err) return status;
    char reason[sizeof err->message];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    return tz_fail(err, status, "%s: %s", tz_show_node(node).text, reason);
}
