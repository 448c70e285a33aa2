/* The life of a public graph: making, copying and freeing it, and the frame of each edit. */
#include "api/graph.h"

#include <string.h>

#include "api/model.h"
#include "api/options.h"
#include "graph/keep.h"

/* ---- What belongs to a graph ---- */

static void *look_up(const tazza_graph *graph, const void *address) {
    const uintptr_t key = (uintptr_t)address;
    return tz_table_get(&graph->by_address, &key, sizeof key);
}

static void enter(tazza_graph *graph, const void *address, const void *entry) {
    const uintptr_t key = (uintptr_t)address;
    tz_table_put(&graph->by_address, &key, sizeof key, (void *)entry);
}

tz_edge *tz_edge_of(const tazza_graph *graph, const tz_value *value) {
    return look_up(graph, value);
}

tz_edge *tz_edge_adopt(tazza_graph *graph, tz_value *value) {
    tz_edge *edge = value ? tz_edge_of(graph, value) : NULL;
    if (edge || !value) return edge;
    edge = TZ_NEW(&graph->arena, tz_edge, 1);
    edge->value = value;
    TZ_PUSH(&graph->arena, graph->edges, edge);
    enter(graph, value, edge);
    if (value->name && !tz_table_get(&graph->by_name, value->name, strlen(value->name)))
        tz_table_put(&graph->by_name, value->name, strlen(value->name), value);
    return edge;
}

void tz_node_enrol(tazza_graph *graph, const tz_node *node, bool is_in_graph) {
    enter(graph, node, is_in_graph ? node : NULL);
}

/* ---- Edits ---- */

typedef struct performance {
    tz_edit_body *body;
    tz_edit *edit;
} performance;

static tazza_status perform(void *argument) {
    const performance *p = argument;
    return p->body(p->edit);
}

static tazza_status check_arguments(const tz_edit *e, unsigned needs) {
    const char *missing = !e->graph                           ? "graph"
                          : needs & TZ_NEEDS_NODE && !e->node ? "node"
                          : needs & TZ_NEEDS_EDGE && !e->edge ? "edge"
                          : needs & TZ_NEEDS_NAME && !e->name ? "name"
                                                              : NULL;
    if (missing) return tz_fail(e->err, TAZZA_BAD_ARGUMENT, "the %s is NULL", missing);
    if (needs & TZ_NEEDS_NAME && !*e->name)
        return tz_fail(e->err, TAZZA_BAD_ARGUMENT, "the name is empty");
    if (e->node && !look_up(e->graph, e->node))
        return tz_node_fail(e->err, TAZZA_BAD_ARGUMENT, e->node,
                            "it was removed, or belongs to another graph");
    if ((e->edge && !look_up(e->graph, e->edge)) || (e->other && !look_up(e->graph, e->other)))
        return tz_fail(e->err, TAZZA_BAD_ARGUMENT, "the edge belongs to another graph");
    return TAZZA_OK;
}

tazza_status tz_graph_perform(tz_edit_body *body, unsigned needs, tz_edit *e) {
    TZ_TRY(check_arguments(e, needs));
    if (!(needs & TZ_ONLY_READS)) e->graph->inferred = NULL;
    tazza_error ignored, *given = e->err;
    tz_arena scratch = tz_arena_make(&e->graph->arena.allocator);
    e->scratch = &scratch;
    e->err = given ? given : &ignored;
    const tazza_status status = tz_guard(perform, &(performance){body, e}, e->err);
    tz_arena_release(&scratch);
    e->scratch = NULL;
    e->err = given;
    return status;
}

/* ---- Copies ---- */

static tz_graph *independent_clone(tz_arena *arena, const tz_graph *graph) {
    tz_graph *copy = tz_graph_clone(arena, graph);
    tz_keep_constants(&(tz_table){.arena = arena}, copy);
    return copy;
}

/* Every edge is an output for the time being, which tells where its copy went. */
tz_graph *tz_graph_snapshot(tz_arena *arena, const tazza_graph *graph, tz_value ***values) {
    tz_graph wider = *graph->document.graph;
    const size_t outputs = wider.outputs.count, edges = values ? graph->edges.count : 0;
    wider.outputs.count += edges;
    wider.outputs.items = TZ_NEW(arena, tz_port, wider.outputs.count);
    for (size_t i = 0; i < outputs; i++)
        wider.outputs.items[i] = graph->document.graph->outputs.items[i];
    for (size_t i = 0; i < edges; i++)
        wider.outputs.items[outputs + i].value = graph->edges.items[i]->value;
    tz_graph *copy = independent_clone(arena, &wider);
    if (values) *values = TZ_NEW(arena, tz_value *, edges);
    for (size_t i = 0; i < edges; i++) (*values)[i] = copy->outputs.items[outputs + i].value;
    copy->outputs.count = outputs;
    tz_graph_group_variables(arena, copy);
    tz_graph_count_uses(copy);
    return copy;
}

static tz_entry copy_entry(tz_arena *arena, tz_entry entry) {
    return (tz_entry){tz_strdup(arena, entry.key), tz_strdup(arena, entry.value)};
}

tz_document tz_document_around(tz_arena *arena, const tz_document *document, tz_graph *graph) {
    tz_document copy = {.graph = graph};
    for (size_t i = 0; i < document->properties.count; i++)
        TZ_PUSH(arena, copy.properties, copy_entry(arena, document->properties.items[i]));
    for (size_t i = 0; i < document->metadata.count; i++)
        TZ_PUSH(arena, copy.metadata, copy_entry(arena, document->metadata.items[i]));
    return copy;
}

/* ---- Making ---- */

typedef struct making {
    tz_arena arena;
    const tz_document *document; /* to copy, unless there is an original */
    const tazza_graph *original;
    tazza_graph *made;
} making;

static void adopt_all(tazza_graph *made) {
    const tz_graph *graph = made->document.graph;
    for (size_t i = 0; i < graph->inputs.count; i++)
        tz_edge_adopt(made, graph->inputs.items[i].value)->is_input = true;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tz_node *node = graph->nodes.items[n];
        tz_node_enrol(made, node, true);
        made->next_position = (int)tz_max(made->next_position, node->origin.position + 1);
        for (int i = 0; i < node->input_count; i++) tz_edge_adopt(made, node->inputs[i]);
        for (int i = 0; i < node->output_count; i++) tz_edge_adopt(made, node->outputs[i]);
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        tz_edge_adopt(made, graph->outputs.items[i].value);
}

static tazza_status make(void *argument) {
    making *m = argument;
    tazza_graph *made = TZ_NEW(&m->arena, tazza_graph, 1);
    tz_arena *arena = &made->arena;
    *made = (tazza_graph){.arena = m->arena, .by_address.arena = arena, .by_name.arena = arena};
    m->made = made;
    made->inference = tz_arena_child(arena);
    const tazza_graph *original = m->original;
    tz_value **values = NULL;
    tz_graph *graph = original             ? tz_graph_snapshot(arena, original, &values)
                      : m->document->graph ? independent_clone(arena, m->document->graph)
                                           : tz_graph_create(arena, "graph");
    made->document = tz_document_around(arena, original ? &original->document : m->document, graph);
    adopt_all(made);
    for (size_t i = 0; original && i < original->edges.count; i++) {
        const tz_edge *edge = original->edges.items[i];
        const bool is_live = edge->value->producer || edge->value->constant;
        tz_edge *copy = is_live ? tz_edge_adopt(made, values[i]) : NULL;
        if (copy && edge->declared) copy->declared = tz_fact_clone(arena, edge->declared);
    }
    return TAZZA_OK;
}

static tazza_status make_graph(const tazza_allocator *allocator, making m, tazza_graph **out,
                               tazza_error *err) {
    m.arena = tz_arena_make(allocator);
    const tazza_status status = tz_guard(make, &m, err);
    if (status) tazza_graph_free(m.made);
    *out = status ? NULL : m.made;
    return status;
}

tazza_status tz_graph_from_document(const tazza_allocator *allocator, const tz_document *document,
                                    tazza_graph **out, tazza_error *err) {
    return make_graph(allocator, (making){.document = document}, out, err);
}

typedef struct creation {
    tazza_options options;
    tazza_graph **out;
    tazza_error *err;
} creation;

static tazza_status create(void *argument) {
    const creation *c = argument;
    tz_entry producer[] = {{"producer_name", "tazza"}, {"producer_version", TAZZA_VERSION}};
    const tz_document blank = {.properties = {producer, TZ_COUNT(producer), TZ_COUNT(producer)}};
    return tz_graph_from_document(c->options.allocator, &blank, c->out, c->err);
}

tazza_status tazza_graph_create(const tazza_options *options, tazza_graph **out, tazza_error *err) {
    if (!out) return tz_fail(err, TAZZA_BAD_ARGUMENT, "out is NULL");
    *out = NULL;
    creation c = {.out = out, .err = err};
    return tz_create_with_options(options, NULL, &c.options, create, &c, err);
}

tazza_status tazza_graph_from_model(const tazza_model *model, tazza_graph **out, tazza_error *err) {
    if (out) *out = NULL;
    if (!model || !out) return tz_fail(err, TAZZA_BAD_ARGUMENT, "the model or out is NULL");
    TZ_TRY(tz_model_require_graph(model, err));
    return tz_graph_from_document(&model->arena.allocator, &model->document, out, err);
}

tazza_status tazza_graph_clone(const tazza_graph *graph, tazza_graph **out, tazza_error *err) {
    if (out) *out = NULL;
    if (!graph || !out) return tz_fail(err, TAZZA_BAD_ARGUMENT, "the graph or out is NULL");
    return make_graph(&graph->arena.allocator, (making){.original = graph}, out, err);
}

tazza_status tazza_graph_subgraph(const tazza_graph *graph, const tazza_node *node,
                                  const char *attribute, tazza_graph **out, tazza_error *err) {
    if (out) *out = NULL;
    if (!out) return tz_fail(err, TAZZA_BAD_ARGUMENT, "out is NULL");
    const tz_edit e = {(tazza_graph *)graph, err, .node = (tz_node *)node, .name = attribute};
    TZ_TRY(check_arguments(&e, TZ_NEEDS_NODE | TZ_NEEDS_NAME));
    const tz_document inner = {.graph = tz_attr_graph(e.node, attribute)};
    if (!inner.graph)
        return tz_node_fail(err, TAZZA_BAD_ARGUMENT, e.node, "it has no subgraph \"%s\"",
                            attribute);
    return tz_graph_from_document(&graph->arena.allocator, &inner, out, err);
}

void tazza_graph_free(tazza_graph *graph) {
    if (!graph) return;
    tz_arena arena = graph->arena;
    tz_arena_release(&arena);
}
