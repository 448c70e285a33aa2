/* The attributes of a public graph's nodes. */
#include "api/graph.h"
#include "runtime/call/value.h"

_Static_assert((int)TZ_ATTR_GRAPH == TAZZA_ATTRIBUTE_GRAPH &&
                   (int)TZ_ATTR_STRINGS == TAZZA_ATTRIBUTE_STRINGS,
               "the two lists of types are numbered alike");

static int64_t nesting_of(const tz_graph *graph) {
    int64_t deepest = 0;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tz_graph *inner;
        for (int g = 0; (inner = tz_node_subgraph(graph->nodes.items[n], g)); g++)
            deepest = tz_max(deepest, 1 + nesting_of(inner));
    }
    return deepest;
}

static tazza_status copy_subgraph(const tz_edit *e, const tazza_graph *given, tz_graph **out) {
    if (nesting_of(given->document.graph) >= TZ_MAX_NESTING)
        return tz_fail(e->err, TAZZA_UNSUPPORTED, "subgraphs nest at most %d deep", TZ_MAX_NESTING);
    return tz_graph_checked(&e->graph->arena, given, out, NULL, e->err);
}

static tazza_status copy_strings(const tz_edit *e, const tazza_string *given, size_t count,
                                 tazza_string *out) {
    for (size_t i = 0; i < count; i++) {
        if (given[i].size && !given[i].data)
            return tz_fail(e->err, TAZZA_BAD_ARGUMENT, "a string is NULL");
        out[i].data =
            tz_strndup(&e->graph->arena, given[i].size ? given[i].data : "", given[i].size);
        out[i].size = given[i].size;
    }
    return TAZZA_OK;
}

static tazza_status copy_value(const tz_edit *e, const tazza_attribute *given, tz_attr *attr) {
    tz_arena *arena = &e->graph->arena;
    const bool is_list = given->type >= TAZZA_ATTRIBUTE_INTS;
    const bool points = given->type == TAZZA_ATTRIBUTE_TENSOR ||
                        given->type == TAZZA_ATTRIBUTE_GRAPH || (is_list && given->count);
    if (points && !given->value.ints) return tz_fail(e->err, TAZZA_BAD_ARGUMENT, "it is NULL");
    attr->count = is_list ? (int64_t)given->count : 0;
    switch (given->type) {
    case TAZZA_ATTRIBUTE_INT: attr->i = given->value.i; return TAZZA_OK;
    case TAZZA_ATTRIBUTE_FLOAT: attr->f = given->value.f; return TAZZA_OK;
    case TAZZA_ATTRIBUTE_STRING: return copy_strings(e, &given->value.s, 1, &attr->s);
    case TAZZA_ATTRIBUTE_GRAPH: return copy_subgraph(e, given->value.graph, &attr->graph);
    case TAZZA_ATTRIBUTE_TENSOR: {
        if (given->value.tensor->kind != TAZZA_TENSOR || given->value.tensor->device)
            return tz_fail(e->err, TAZZA_BAD_TYPE, "it must be a tensor in host memory");
        const tz_data dense = tz_value_dense(e->scratch, given->value.tensor);
        attr->tensor = tz_data_keep(arena, &dense, false);
        return TAZZA_OK;
    }
    case TAZZA_ATTRIBUTE_INTS:
        attr->ints = tz_arena_copy(arena, given->value.ints, given->count, sizeof(int64_t));
        return TAZZA_OK;
    case TAZZA_ATTRIBUTE_FLOATS:
        attr->floats = tz_arena_copy(arena, given->value.floats, given->count, sizeof(float));
        return TAZZA_OK;
    case TAZZA_ATTRIBUTE_STRINGS: {
        tazza_string *strings = TZ_NEW(arena, tazza_string, given->count);
        attr->strings = strings;
        return copy_strings(e, given->value.strings, given->count, strings);
    }
    default: return tz_fail(e->err, TAZZA_BAD_ARGUMENT, "type %d cannot be set", (int)given->type);
    }
}

static tazza_status set_attribute(tz_edit *e) {
    const tazza_attribute *given = e->argument;
    tz_attr attr = {.name = tz_strdup(&e->graph->arena, e->name),
                    .type = (tz_attr_type)given->type};
    TZ_TRY(tz_blame(e->err, copy_value(e, given, &attr), "%s: attribute %s",
                    tz_show_node(e->node).text, e->name));
    tz_attr_set(&e->graph->arena, e->node, attr);
    return TAZZA_OK;
}

tazza_status tazza_graph_set_attribute(tazza_graph *graph, tazza_node *node,
                                       const tazza_attribute *attribute, tazza_error *err) {
    if (!attribute) return tz_fail(err, TAZZA_BAD_ARGUMENT, "the attribute is NULL");
    tz_edit e = {graph, err, .node = (tz_node *)node, .name = attribute->name,
                 .argument = attribute};
    return tz_graph_perform(set_attribute, TZ_NEEDS_NODE | TZ_NEEDS_NAME, &e);
}

static tazza_status remove_attribute(tz_edit *e) {
    tz_attr_remove(e->node, e->name);
    return TAZZA_OK;
}

tazza_status tazza_graph_remove_attribute(tazza_graph *graph, tazza_node *node, const char *name,
                                          tazza_error *err) {
    return tz_graph_perform(remove_attribute, TZ_NEEDS_NODE | TZ_NEEDS_NAME,
                            &(tz_edit){graph, err, .node = (tz_node *)node, .name = name});
}

bool tazza_node_attribute(const tazza_node *node, size_t index, tazza_attribute *out) {
    const tz_node *inner = (const tz_node *)node;
    if (index >= inner->attrs.count) return false;
    const tz_attr *attr = &inner->attrs.items[index];
    *out = (tazza_attribute){.name = attr->name, .type = (tazza_attribute_type)attr->type};
    if (attr->type >= TZ_ATTR_INTS) out->count = (size_t)attr->count;
    switch (attr->type) {
    case TZ_ATTR_INT: out->value.i = attr->i; break;
    case TZ_ATTR_FLOAT: out->value.f = attr->f; break;
    case TZ_ATTR_STRING: out->value.s = attr->s; break;
    case TZ_ATTR_TENSOR: out->value.tensor = attr->tensor; break;
    case TZ_ATTR_INTS: out->value.ints = attr->ints; break;
    case TZ_ATTR_FLOATS: out->value.floats = attr->floats; break;
    case TZ_ATTR_STRINGS: out->value.strings = attr->strings; break;
    default: break;
    }
    return true;
}
