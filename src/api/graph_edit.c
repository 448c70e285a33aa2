/* Rewiring a public graph, and removing from it. */
#include <string.h>

#include "api/graph.h"
#include "graph/op.h"

/* ---- Connections ---- */

static tazza_status widen(const tz_edit *e, size_t count) {
    tz_node *node = e->node;
    if (count > TZ_MAX_NODE_EDGES)
        return tz_node_fail(e->err, TAZZA_UNSUPPORTED, node, "a node has at most %d inputs",
                            TZ_MAX_NODE_EDGES);
    tz_value **inputs = TZ_NEW(&e->graph->arena, tz_value *, count);
    for (int i = 0; i < node->input_count; i++) inputs[i] = node->inputs[i];
    node->inputs = inputs;
    node->input_count = (int)count;
    return TAZZA_OK;
}

static tazza_status connect_input(tz_edit *e) {
    const size_t input = *(const size_t *)e->argument;
    if (input >= (size_t)e->node->input_count) {
        if (e->node->capture_count)
            return tz_node_fail(e->err, TAZZA_BAD_ARGUMENT, e->node,
                                "it has no input %zu, and none can follow its captures", input);
        TZ_TRY(widen(e, input < TZ_MAX_NODE_EDGES ? input + 1 : SIZE_MAX));
    }
    e->node->inputs[input] = e->edge;
    return TAZZA_OK;
}

tazza_status tazza_graph_connect(tazza_graph *graph, tazza_node *node, size_t input,
                                 tazza_edge *edge, tazza_error *err) {
    tz_edit e = {graph, err, .node = (tz_node *)node, .edge = (tz_value *)edge, .argument = &input};
    return tz_graph_perform(connect_input, TZ_NEEDS_NODE, &e);
}

static tazza_status capture(tz_edit *e) {
    TZ_TRY(widen(e, (size_t)e->node->input_count + 1));
    e->node->inputs[e->node->input_count - 1] = e->edge;
    e->node->capture_count++;
    return TAZZA_OK;
}

tazza_status tazza_graph_capture(tazza_graph *graph, tazza_node *node, tazza_edge *edge,
                                 tazza_error *err) {
    tz_edit e = {graph, err, .node = (tz_node *)node, .edge = (tz_value *)edge};
    return tz_graph_perform(capture, TZ_NEEDS_NODE | TZ_NEEDS_EDGE, &e);
}

/* A search back through the graph, which may be out of order and have cycles. */
typedef struct ancestry {
    tz_arena *arena;
    bool *reached; /* by value id */
    TZ_LIST(const tz_value *) waiting;
} ancestry;

static ancestry start_ancestry(const tz_edit *e) {
    return (ancestry){e->scratch,
                      .reached = TZ_NEW(e->scratch, bool, e->graph->document.graph->value_count)};
}

static void reach(ancestry *a, const tz_value *value) {
    if (!value || a->reached[value->id]) return;
    a->reached[value->id] = true;
    TZ_PUSH(a->arena, a->waiting, value);
}

/* The search does not go on beyond `limit`. */
static void trace_back(ancestry *a, const tz_value *limit) {
    while (a->waiting.count) {
        const tz_value *value = a->waiting.items[--a->waiting.count];
        const tz_node *node = value == limit ? NULL : value->producer;
        for (int i = 0; node && i < node->input_count; i++) reach(a, node->inputs[i]);
    }
}

static bool is_ancestor(const ancestry *a, const tz_node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && a->reached[node->outputs[i]->id]) return true;
    return false;
}

static tazza_status replace(tz_edit *e) {
    if (!e->other) return tz_fail(e->err, TAZZA_BAD_ARGUMENT, "the replacement is NULL");
    const tz_graph *graph = e->graph->document.graph;
    ancestry a = start_ancestry(e);
    reach(&a, e->other);
    trace_back(&a, e->edge);
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tz_node *node = graph->nodes.items[n];
        for (int i = is_ancestor(&a, node) ? 0 : node->input_count; i-- > 0;)
            if (node->inputs[i] == e->edge) node->inputs[i] = e->other;
    }
    for (size_t i = 0; i < graph->outputs.count; i++) {
        tz_port *port = &graph->outputs.items[i];
        if (port->value == e->edge)
            *port =
                (tz_port){.name = port->name, .value = e->other, .is_variable = port->is_variable};
    }
    return TAZZA_OK;
}

tazza_status tazza_graph_replace(tazza_graph *graph, tazza_edge *old, tazza_edge *with,
                                 tazza_error *err) {
    tz_edit e = {graph, err, .edge = (tz_value *)old, .other = (tz_value *)with};
    return tz_graph_perform(replace, TZ_NEEDS_EDGE, &e);
}

/* ---- Removing ---- */

/* The value is left with no source, and its name is free again. */
static void orphan(tazza_graph *graph, tz_value *value) {
    if (!value) return;
    if (value->name && tz_table_get(&graph->by_name, value->name, strlen(value->name)) == value)
        tz_table_put(&graph->by_name, value->name, strlen(value->name), NULL);
    value->producer = NULL;
    *tz_edge_of(graph, value) = (tz_edge){.value = value};
}

static void remove_where(const tz_edit *e, const ancestry *kept) {
    tz_graph *graph = e->graph->document.graph;
    size_t count = 0;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        tz_node *node = graph->nodes.items[n];
        if (kept ? is_ancestor(kept, node) || tz_node_has_flag(node, TZ_OP_EFFECT)
                 : node != e->node) {
            graph->nodes.items[count++] = node;
            continue;
        }
        tz_node_enrol(e->graph, node, false);
        for (int i = 0; i < node->output_count; i++) orphan(e->graph, node->outputs[i]);
    }
    graph->nodes.count = count;
}

static tazza_status remove_node(tz_edit *e) {
    remove_where(e, NULL);
    return TAZZA_OK;
}

tazza_status tazza_graph_remove(tazza_graph *graph, tazza_node *node, tazza_error *err) {
    return tz_graph_perform(remove_node, TZ_NEEDS_NODE,
                            &(tz_edit){graph, err, .node = (tz_node *)node});
}

static tazza_status remove_output(tz_edit *e) {
    tz_graph *graph = e->graph->document.graph;
    tz_port *ports = graph->outputs.items;
    for (size_t i = 0; i < graph->outputs.count; i++) {
        if (!ports[i].name || strcmp(ports[i].name, e->name) != 0) continue;
        memmove(ports + i, ports + i + 1, (--graph->outputs.count - i) * sizeof *ports);
        tz_graph_group_variables(&e->graph->arena, graph);
        return TAZZA_OK;
    }
    return tz_fail(e->err, TAZZA_BAD_ARGUMENT, "there is no output \"%s\"", e->name);
}

tazza_status tazza_graph_remove_output(tazza_graph *graph, const char *name, tazza_error *err) {
    return tz_graph_perform(remove_output, TZ_NEEDS_NAME, &(tz_edit){graph, err, .name = name});
}

static tazza_status prune(tz_edit *e) {
    tz_graph *graph = e->graph->document.graph;
    ancestry a = start_ancestry(e);
    for (size_t i = 0; i < graph->outputs.count; i++) reach(&a, graph->outputs.items[i].value);
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tz_node *node = graph->nodes.items[n];
        for (int i = tz_node_has_flag(node, TZ_OP_EFFECT) ? node->input_count : 0; i-- > 0;)
            reach(&a, node->inputs[i]);
    }
    trace_back(&a, NULL);
    remove_where(e, &a);
    size_t count = 0;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const tz_port port = graph->inputs.items[i];
        if (a.reached[port.value->id] || port.is_variable)
            graph->inputs.items[count++] = port;
        else
            orphan(e->graph, port.value);
    }
    graph->inputs.count = count;
    return TAZZA_OK;
}

tazza_status tazza_graph_prune(tazza_graph *graph, tazza_error *err) {
    return tz_graph_perform(prune, 0, &(tz_edit){graph, .err = err});
}
