/* Reading and writing the attributes of a node. */
#include "graph/graph.h"

#include <string.h>

static tz_attr *find(const tz_node *node, const char *name) {
    for (size_t i = 0; i < node->attrs.count; i++) {
        tz_attr *attr = &node->attrs.items[i];
        if (attr->name[0] == name[0] && !strcmp(attr->name, name)) return attr;
    }
    return NULL;
}

/* Readers ask before the node is checked, so one of the wrong type reads as absent. */
static const tz_attr *find_typed(const tz_node *node, const char *name, tz_attr_type type) {
    const tz_attr *attr = find(node, name);
    return attr && attr->type == type ? attr : NULL;
}

const tz_attr *tz_attr_find(const tz_node *node, const char *name) { return find(node, name); }

int64_t tz_attr_int(const tz_node *node, const char *name) {
    const tz_attr *attr = find_typed(node, name, TZ_ATTR_INT);
    return attr ? attr->i : 0;
}

double tz_attr_float(const tz_node *node, const char *name) {
    const tz_attr *attr = find_typed(node, name, TZ_ATTR_FLOAT);
    return attr ? attr->f : (double)tz_attr_int(node, name);
}

const char *tz_attr_string(const tz_node *node, const char *name) {
    const tz_attr *attr = find_typed(node, name, TZ_ATTR_STRING);
    return attr && attr->s.data ? attr->s.data : "";
}

bool tz_attr_is(const tz_node *node, const char *name, const char *text) {
    return !strcmp(tz_attr_string(node, name), text);
}

const int64_t *tz_attr_ints(const tz_node *node, const char *name, int64_t *count) {
    const tz_attr *attr = find_typed(node, name, TZ_ATTR_INTS);
    if (count) *count = attr ? attr->count : 0;
    return attr ? attr->ints : NULL;
}

const tz_data *tz_attr_tensor(const tz_node *node, const char *name) {
    const tz_attr *attr = find_typed(node, name, TZ_ATTR_TENSOR);
    return attr ? attr->tensor : NULL;
}

tz_graph *tz_attr_graph(const tz_node *node, const char *name) {
    const tz_attr *attr = find_typed(node, name, TZ_ATTR_GRAPH);
    return attr ? attr->graph : NULL;
}

void tz_attr_set(tz_arena *arena, tz_node *node, tz_attr attr) {
    tz_attr *old = find(node, attr.name);
    if (old)
        *old = attr;
    else
        TZ_PUSH(arena, node->attrs, attr);
}

void tz_attr_remove(tz_node *node, const char *name) {
    tz_attr *attr = find(node, name);
    if (!attr) return;
    const tz_attr *last = &node->attrs.items[--node->attrs.count];
    memmove(attr, attr + 1, (size_t)(last - attr) * sizeof *attr);
}
