#include "graph/intermediates.h"

#include <string.h>

static void offer(tz_table *names, const char *name, tz_value *value) {
    if (name && value && !tz_table_get(names, name, strlen(name)))
        tz_table_put(names, name, strlen(name), value);
}

/* Ports come first, then values, then nodes. */
static tz_table index_names(tz_arena *arena, const tz_graph *graph) {
    tz_table names = {.arena = arena};
    for (size_t i = 0; i < graph->inputs.count; i++)
        offer(&names, graph->inputs.items[i].name, graph->inputs.items[i].value);
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tz_node *node = graph->nodes.items[n];
        for (int i = 0; i < node->input_count + node->output_count; i++) {
            tz_value *value =
                i < node->input_count ? node->inputs[i] : node->outputs[i - node->input_count];
            if (value) offer(&names, value->name, value);
        }
    }
    for (size_t n = 0; n < graph->nodes.count; n++)
        offer(&names, graph->nodes.items[n]->origin.name, tz_output(graph->nodes.items[n], 0));
    return names;
}

bool tz_is_intermediate(const tz_graph *graph, const char *name) {
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tz_node *node = graph->nodes.items[n];
        if (node->origin.name && !strcmp(node->origin.name, name)) return true;
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i] && node->outputs[i]->name && !strcmp(node->outputs[i]->name, name))
                return true;
    }
    return false;
}

tazza_status tz_expose(tz_arena *arena, const tz_graph *graph, const char *const *names,
                       const tz_graph **out, tazza_error *err) {
    *out = graph;
    if (!names || !*names) return TAZZA_OK;
    tz_graph *wider = tz_arena_copy(arena, graph, 1, sizeof *graph);
    wider->outputs.items =
        tz_arena_copy(arena, graph->outputs.items, graph->outputs.count, sizeof(tz_port));
    wider->outputs.capacity = wider->outputs.count;
    const tz_table values = index_names(arena, graph);
    tz_table exposed = {.arena = arena};
    for (size_t i = 0; i < graph->outputs.count; i++)
        offer(&exposed, graph->outputs.items[i].name, graph->outputs.items[i].value);
    for (; *names; names++) {
        if (tz_table_get(&exposed, *names, strlen(*names))) continue;
        tz_value *value = tz_table_get(&values, *names, strlen(*names));
        if (!value)
            return tz_fail(err, TAZZA_BAD_ARGUMENT,
                           "the main graph has no tensor or node named \"%s\"", *names);
        offer(&exposed, *names, value);
        TZ_PUSH(arena, wider->outputs, (tz_port){.name = *names, .value = value});
    }
    tz_graph_group_variables(arena, wider);
    *out = wider;
    return TAZZA_OK;
}
