/* Keeping the ports of variables where sessions look for them. */
#include "graph/graph.h"

static size_t count_variables(const tz_port *ports, size_t count) {
    size_t found = 0;
    for (size_t i = 0; i < count; i++) found += ports[i].is_variable;
    return found;
}

/* A copy, since the list may be shared with another graph. */
static tz_port *grouped(tz_arena *arena, const tz_port *ports, size_t count, size_t variables) {
    tz_port *copy = TZ_NEW(arena, tz_port, count);
    size_t next[] = {0, count - variables};
    for (size_t i = 0; i < count; i++) {
        tz_port port = ports[i];
        port.is_variable &= variables > 0;
        copy[next[port.is_variable]++] = port;
    }
    return copy;
}

void tz_graph_group_variables(tz_arena *arena, tz_graph *graph) {
    const size_t inputs = count_variables(graph->inputs.items, graph->inputs.count);
    const size_t outputs = count_variables(graph->outputs.items, graph->outputs.count);
    const size_t pairs = graph->variable_count = inputs == outputs ? inputs : 0;
    if (!inputs && !outputs) return;
    graph->inputs.items = grouped(arena, graph->inputs.items, graph->inputs.count, pairs);
    graph->outputs.items = grouped(arena, graph->outputs.items, graph->outputs.count, pairs);
    graph->inputs.capacity = graph->inputs.count;
    graph->outputs.capacity = graph->outputs.count;
}
