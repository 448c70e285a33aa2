/* Reading a public graph. */
#include <string.h>

#include "api/graph.h"
#include "graph/op.h"

static const tz_node *node_of(const tazza_node *node) { return (const tz_node *)node; }
static const tz_value *value_of(const tazza_edge *edge) { return (const tz_value *)edge; }

tazza_node *tazza_graph_node(const tazza_graph *graph, size_t index) {
    const tz_graph *inner = graph->document.graph;
    return index < inner->nodes.count ? (tazza_node *)inner->nodes.items[index] : NULL;
}

tazza_edge *tazza_graph_input(const tazza_graph *graph, size_t index) {
    const tz_graph *inner = graph->document.graph;
    return index < inner->inputs.count ? (tazza_edge *)inner->inputs.items[index].value : NULL;
}

tazza_edge *tazza_graph_output(const tazza_graph *graph, size_t index, const char **name) {
    const tz_graph *inner = graph->document.graph;
    const tz_port port = index < inner->outputs.count ? inner->outputs.items[index] : (tz_port){0};
    if (name) *name = port.name;
    return (tazza_edge *)port.value;
}

tazza_node *tazza_graph_find_node(const tazza_graph *graph, const char *name) {
    tazza_node *node;
    for (size_t n = 0; name && (node = tazza_graph_node(graph, n)); n++)
        if (tazza_node_name(node) && !strcmp(tazza_node_name(node), name)) return node;
    return NULL;
}

tazza_edge *tazza_graph_find_edge(const tazza_graph *graph, const char *name) {
    if (!name) return NULL;
    tazza_edge *edge;
    const char *port;
    for (size_t i = 0; (edge = tazza_graph_output(graph, i, &port)); i++)
        if (port && !strcmp(port, name)) return edge;
    edge = tz_table_get(&graph->by_name, name, strlen(name));
    const tazza_node *node = edge ? NULL : tazza_graph_find_node(graph, name);
    return node ? tazza_node_output(node, 0) : edge;
}

tazza_node *tazza_graph_reader(const tazza_graph *graph, const tazza_edge *edge, size_t *cursor) {
    for (tazza_node *node; edge && (node = tazza_graph_node(graph, *cursor));) {
        ++*cursor;
        for (size_t i = 0; i < tazza_node_input_count(node); i++)
            if (tazza_node_input(node, i) == edge) return node;
    }
    return NULL;
}

const char *tazza_node_op(const tazza_node *node) { return node_of(node)->op->name; }
const char *tazza_node_name(const tazza_node *node) { return node_of(node)->origin.name; }
size_t tazza_node_input_count(const tazza_node *node) { return (size_t)node_of(node)->input_count; }
size_t tazza_node_output_count(const tazza_node *node) {
    return (size_t)node_of(node)->output_count;
}

tazza_edge *tazza_node_input(const tazza_node *node, size_t index) {
    return index < tazza_node_input_count(node) ? (tazza_edge *)node_of(node)->inputs[index] : NULL;
}

tazza_edge *tazza_node_output(const tazza_node *node, size_t index) {
    return index < tazza_node_output_count(node) ? (tazza_edge *)node_of(node)->outputs[index]
                                                 : NULL;
}

const char *tazza_edge_name(const tazza_edge *edge) { return value_of(edge)->name; }
tazza_node *tazza_edge_producer(const tazza_edge *edge) {
    return (tazza_node *)value_of(edge)->producer;
}
const tazza_value *tazza_edge_constant(const tazza_edge *edge) { return value_of(edge)->constant; }
