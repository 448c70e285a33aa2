/* Copying a graph. */
#include "graph/op.h"

typedef struct cloner {
    tz_arena *arena;
    tz_graph *graph;
    tz_value **copies; /* by the id of the original */
} cloner;

static tz_value *clone_value(const cloner *c, const tz_value *value) {
    if (!value) return NULL;
    while (value->replacement) value = value->replacement;
    tz_value **copy = &c->copies[value->id];
    if (*copy) return *copy;
    const char *name = tz_strdup(c->arena, value->name);
    *copy = value->constant ? tz_constant_create(c->arena, c->graph, name, value->constant)
                            : tz_value_create(c->arena, c->graph, name);
    if (TZ_WITH(training)) (*copy)->is_literal = value->is_literal;
    return *copy;
}

static tazza_string clone_string(tz_arena *arena, tazza_string string) {
    return (tazza_string){tz_strndup(arena, string.data ? string.data : "", string.size),
                          string.size};
}

static tz_attr clone_attr(tz_arena *arena, tz_attr attr) {
    size_t count = (size_t)attr.count;
    attr.name = tz_strdup(arena, attr.name);
    switch (attr.type) {
    case TZ_ATTR_INT:
    case TZ_ATTR_FLOAT: break;
    case TZ_ATTR_STRING: attr.s = clone_string(arena, attr.s); break;
    case TZ_ATTR_TENSOR: attr.tensor = tz_data_keep(arena, attr.tensor, false); break;
    case TZ_ATTR_GRAPH: attr.graph = tz_graph_clone(arena, attr.graph); break;
    case TZ_ATTR_TYPE: attr.fact = tz_fact_clone(arena, attr.fact); break;
    case TZ_ATTR_INTS: attr.ints = tz_arena_copy(arena, attr.ints, count, sizeof(int64_t)); break;
    case TZ_ATTR_FLOATS:
        attr.floats = tz_arena_copy(arena, attr.floats, count, sizeof(float));
        break;
    case TZ_ATTR_STRINGS: {
        tazza_string *strings = TZ_NEW(arena, tazza_string, count);
        for (size_t i = 0; i < count; i++) strings[i] = clone_string(arena, attr.strings[i]);
        attr.strings = strings;
        break;
    }
    }
    return attr;
}

static tz_node *clone_node(const cloner *c, const tz_node *node) {
    tz_node *copy = tz_node_create(c->arena, c->graph, node->op, NULL, node->input_count, 0);
    copy->origin.name = tz_strdup(c->arena, node->origin.name);
    if (node->origin.op != copy->origin.op) copy->origin.op = tz_strdup(c->arena, node->origin.op);
    copy->origin.position = node->origin.position;
    copy->capture_count = node->capture_count;
    for (int i = 0; i < node->input_count; i++) copy->inputs[i] = clone_value(c, node->inputs[i]);

    copy->output_count = node->output_count;
    copy->outputs = TZ_NEW(c->arena, tz_value *, node->output_count);
    for (int i = 0; i < node->output_count; i++) {
        if (!node->outputs[i]) continue;
        /* A graph that is being edited may have a reader before the producer. */
        tz_value **made = &c->copies[node->outputs[i]->id];
        if (!*made)
            *made =
                tz_value_create(c->arena, c->graph, tz_strdup(c->arena, node->outputs[i]->name));
        (*made)->producer = copy;
        copy->outputs[i] = *made;
    }

    copy->attrs.count = copy->attrs.capacity = node->attrs.count;
    copy->attrs.items = TZ_NEW(c->arena, tz_attr, node->attrs.count);
    for (size_t i = 0; i < node->attrs.count; i++)
        copy->attrs.items[i] = clone_attr(c->arena, node->attrs.items[i]);
    return copy;
}

static tz_port clone_port(const cloner *c, tz_port port) {
    port.name = tz_strdup(c->arena, port.name);
    port.value = clone_value(c, port.value);
    if (port.declared) port.declared = tz_fact_clone(c->arena, port.declared);
    return port;
}

tz_graph *tz_graph_clone(tz_arena *arena, const tz_graph *graph) {
    tz_graph *copy = tz_graph_create(arena, tz_strdup(arena, graph->name));
    cloner c = {arena, copy, TZ_NEW(arena, tz_value *, graph->value_count)};
    for (size_t i = 0; i < graph->inputs.count; i++)
        TZ_PUSH(arena, copy->inputs, clone_port(&c, graph->inputs.items[i]));
    for (size_t n = 0; n < graph->nodes.count; n++)
        TZ_PUSH(arena, copy->nodes, clone_node(&c, graph->nodes.items[n]));
    for (size_t i = 0; i < graph->outputs.count; i++)
        TZ_PUSH(arena, copy->outputs, clone_port(&c, graph->outputs.items[i]));
    copy->variable_count = graph->variable_count;
    tz_graph_count_uses(copy);
    return copy;
}
