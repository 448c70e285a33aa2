/* Validating a public graph: its wiring, its inference, and what was declared. */
#include <string.h>

#include "api/abstract.h"
#include "api/graph.h"
#include "api/model.h"
#include "formats/order.h"
#include "graph/schema.h"
#include "infer/infer.h"

/* ---- Wiring ---- */

static bool has_source(const tazza_graph *graph, const tz_value *value) {
    return value->producer || value->constant || tz_edge_of(graph, value)->is_input;
}

static tazza_status check_connections(const tazza_graph *graph, tazza_error *err) {
    const tz_graph *inner = graph->document.graph;
    for (size_t n = 0; n < inner->nodes.count; n++) {
        const tz_node *node = inner->nodes.items[n];
        for (int i = 0; i < node->input_count; i++) {
            const tz_value *input = node->inputs[i];
            if (input ? !has_source(graph, input) : i >= node->input_count - node->capture_count)
                return tz_node_fail(err, TAZZA_BAD_MODEL, node, "input %d is not connected%s", i,
                                    input ? ": what made it was removed" : "");
        }
    }
    for (size_t i = 0; i < inner->outputs.count; i++)
        if (!has_source(graph, inner->outputs.items[i].value))
            return tz_fail(err, TAZZA_BAD_MODEL,
                           "output \"%s\" is not connected: what made it was removed",
                           inner->outputs.items[i].name);
    return TAZZA_OK;
}

static tazza_status check_node(tz_arena *arena, tz_node *node, tazza_error *err) {
    const int gap = tz_node_missing_input(node);
    if (gap >= 0) return tz_node_fail(err, TAZZA_BAD_MODEL, node, "input %d is not connected", gap);
    TZ_TRY(tz_node_check(arena, node, err));
    const tz_graph *subgraph = tz_node_subgraph(node, 0);
    if (node->capture_count && !subgraph)
        return tz_node_fail(err, TAZZA_BAD_MODEL, node, "it has captures, but no subgraph");
    for (int g = 0; (subgraph = tz_node_subgraph(node, g)); g++)
        if (subgraph->inputs.count < (size_t)node->capture_count)
            return tz_node_fail(err, TAZZA_BAD_MODEL, node,
                                "it has %d captures, but a subgraph with %zu inputs",
                                node->capture_count, subgraph->inputs.count);
    /* As ONNX will store them, so that the saved model gives the same results. */
    for (size_t i = 0; strncmp(node->op->name, "tazza.", 6) != 0 && i < node->attrs.count; i++)
        if (node->attrs.items[i].type == TZ_ATTR_FLOAT)
            node->attrs.items[i].f = (float)node->attrs.items[i].f;
    return TAZZA_OK;
}

tazza_status tz_graph_checked(tz_arena *arena, const tazza_graph *graph, tz_graph **out,
                              tz_value ***values, tazza_error *err) {
    TZ_TRY(check_connections(graph, err));
    tz_graph *copy = *out = tz_graph_snapshot(arena, graph, values);
    for (size_t n = 0; n < copy->nodes.count; n++)
        TZ_TRY(check_node(arena, copy->nodes.items[n], err));
    return tz_order_nodes(arena, copy, err);
}

/* ---- Declarations ---- */

typedef struct checker {
    tz_arena *arena;
    tz_table symbols; /* the inputs' names for sizes, to what inference made of them */
} checker;

static checker start_checker(const tz_edit *e) {
    checker c = {e->scratch, {.arena = e->scratch}};
    const tz_graph *graph = e->graph->document.graph;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const tz_fact *declared = graph->inputs.items[i].declared,
                      *inferred = tz_edge_of(e->graph, graph->inputs.items[i].value)->inferred;
        if (!declared || declared->kind != TZ_FACT_TENSOR || inferred->rank != declared->rank)
            continue;
        for (int axis = 0; axis < declared->rank; axis++) {
            const char *name = tz_declared_name(declared->dims[axis]);
            if (name) tz_table_put(&c.symbols, name, strlen(name), (void *)&inferred->dims[axis]);
        }
    }
    return c;
}

/* A name that no input has is only a label. A hint differs only if it can never be true. */
static bool dim_differs(const checker *c, tz_dim declared, tz_dim inferred, bool is_hint) {
    const char *name = tz_declared_name(declared);
    if (name) {
        const tz_dim *symbol = tz_table_get(&c->symbols, name, strlen(name));
        declared = symbol ? *symbol : tz_dim_parse(c->arena, name, &c->symbols);
    } else if (declared.expr || declared.value < 0) {
        return false;
    }
    if (tz_dim_depends_on_data(declared) || tz_dim_depends_on_data(inferred)) return false;
    return is_hint ? tz_dim_conflicts(c->arena, declared, inferred)
                   : !tz_dim_equal(declared, inferred);
}

static tazza_status compare(const checker *c, const tz_fact *declared, const tz_fact *inferred,
                            bool is_hint) {
    if (!declared || declared->kind != TZ_FACT_TENSOR || inferred->kind == TZ_FACT_ANY ||
        inferred->kind == TZ_FACT_NEVER)
        return TAZZA_OK;
    if (inferred->kind == TZ_FACT_OPTIONAL)
        return compare(c, declared, inferred->items[0], is_hint);
    if (inferred->kind != TZ_FACT_TENSOR ||
        (declared->dtype && inferred->dtype && declared->dtype != inferred->dtype))
        return TAZZA_BAD_TYPE;
    if (declared->rank == TZ_UNKNOWN || inferred->rank == TZ_UNKNOWN) return TAZZA_OK;
    if (declared->rank != inferred->rank) return TAZZA_BAD_SHAPE;
    for (int axis = 0; axis < declared->rank; axis++)
        if (dim_differs(c, declared->dims[axis], inferred->dims[axis], is_hint))
            return TAZZA_BAD_SHAPE;
    return TAZZA_OK;
}

/* `Relu "r": output 0`, or `"w"` for what no node makes. */
static tz_label show_edge(const tz_value *value) {
    tz_label label = {{0}};
    const tz_node *node = value->producer;
    for (int i = 0; node && i < node->output_count; i++)
        if (node->outputs[i] == value)
            tz_label_add(&label, "%s: output %d%s", tz_show_node(node).text, i,
                         value->name ? " " : "");
    if (value->name) tz_label_add(&label, node ? "(\"%s\")" : "\"%s\"", value->name);
    if (!value->name && !node) tz_label_add(&label, "a constant");
    return label;
}

static tazza_status check_declared(const tz_edit *e, const checker *c, const tz_value *value,
                                   const tz_fact *declared, bool is_hint) {
    const tz_fact *inferred = tz_edge_of(e->graph, value)->inferred;
    const tazza_status status = inferred ? compare(c, declared, inferred, is_hint) : TAZZA_OK;
    if (!status) return TAZZA_OK;
    if (!declared->dtype)
        declared = tz_fact_tensor(c->arena, inferred->dtype, declared->rank, declared->dims);
    return tz_fail(e->err, status, "%s is declared as %s, but inferred as %s",
                   show_edge(value).text, tz_show(declared).text,
                   tz_show(tz_fact_broaden(c->arena, inferred)).text);
}

static bool covers_shape(const tz_fact *declared, const tz_fact *inferred) {
    if (inferred->kind != TZ_FACT_TENSOR || inferred->rank == TZ_UNKNOWN) return true;
    if (!declared || declared->rank != inferred->rank) return false;
    for (int axis = 0; axis < declared->rank; axis++)
        if (tz_dim_is_unknown(declared->dims[axis]) &&
            !tz_dim_depends_on_data(inferred->dims[axis]))
            return false;
    return true;
}

static tazza_status check_all_declared(const tz_edit *e) {
    const tz_graph *graph = e->graph->document.graph;
    const tz_fact **hints = TZ_NEW(e->scratch, const tz_fact *, graph->value_count);
    for (size_t i = 0; i < graph->outputs.count; i++)
        hints[graph->outputs.items[i].value->id] = graph->outputs.items[i].declared;
    for (size_t i = 0; i < e->graph->edges.count; i++) {
        const tz_edge *edge = e->graph->edges.items[i];
        const tz_fact *declared = edge->declared ? edge->declared : hints[edge->value->id];
        if (edge->value->producer && edge->inferred && !covers_shape(declared, edge->inferred))
            return tz_fail(e->err, TAZZA_BAD_SHAPE,
                           "%s has no fully declared shape, and shapes are only to be validated",
                           show_edge(edge->value).text);
    }
    return TAZZA_OK;
}

/* ---- Inference ---- */

/* The checked copy goes in `arena`, with the facts that the edges then point to. */
static tazza_status infer_into(const tz_edit *e, tz_arena *arena, tz_graph **copy) {
    tazza_graph *graph = e->graph;
    tz_value **values = NULL;
    TZ_TRY(tz_graph_checked(arena, graph, copy, &values, e->err));
    TZ_TRY(tz_model_infer(arena, *copy, e->err));
    for (size_t i = 0; i < graph->edges.count; i++)
        graph->edges.items[i]->inferred = values[i]->fact;
    return TAZZA_OK;
}

static tazza_status infer_if_changed(const tz_edit *e) {
    if (e->graph->inferred) return TAZZA_OK;
    tz_graph *copy = NULL;
    tz_arena_reset(e->graph->inference);
    TZ_TRY(infer_into(e, e->graph->inference, &copy));
    e->graph->inferred = copy;
    return TAZZA_OK;
}

/* Inference forgives a branch that cannot succeed, but no input would mend a wrong type. */
static tazza_status check_subgraph_types(const tz_graph *graph, tazza_error *err) {
    if (graph->failure && graph->failure->status == TAZZA_BAD_TYPE)
        return tz_fail(err, TAZZA_BAD_TYPE, "%s", graph->failure->message);
    for (size_t n = 0; !graph->failure && n < graph->nodes.count; n++) {
        const tz_node *node = graph->nodes.items[n];
        const tz_graph *inner;
        for (int g = 0; (inner = tz_node_subgraph(node, g)); g++)
            TZ_TRY(tz_blame(err, check_subgraph_types(inner, err), "%s", tz_show_node(node).text));
    }
    return TAZZA_OK;
}

static tazza_status check_declarations(const tz_edit *e, bool hints_too) {
    const checker c = start_checker(e);
    const tz_graph *graph = e->graph->document.graph;
    for (size_t i = 0; i < e->graph->edges.count; i++) {
        const tz_edge *edge = e->graph->edges.items[i];
        TZ_TRY(check_declared(e, &c, edge->value, edge->declared, false));
    }
    for (size_t i = 0; hints_too && i < graph->outputs.count; i++) {
        const tz_port *port = &graph->outputs.items[i];
        TZ_TRY(check_declared(e, &c, port->value, port->declared, true));
    }
    return graph->outputs.count ? TAZZA_OK
                                : tz_fail(e->err, TAZZA_BAD_MODEL, "the graph has no outputs");
}

static tazza_status validate(tz_edit *e) {
    const tazza_validation mode = *(const tazza_validation *)e->argument;
    if (mode != TAZZA_INFER_AND_VALIDATE && mode != TAZZA_VALIDATE_ONLY)
        return tz_fail(e->err, TAZZA_BAD_ARGUMENT, "%d is no mode of validation", (int)mode);
    TZ_TRY(infer_if_changed(e));
    TZ_TRY(tz_order_nodes(e->scratch, e->graph->document.graph, e->err));
    TZ_TRY(check_subgraph_types(e->graph->inferred, e->err));
    TZ_TRY(check_declarations(e, true));
    return mode == TAZZA_VALIDATE_ONLY ? check_all_declared(e) : TAZZA_OK;
}

tazza_status tazza_graph_validate(tazza_graph *graph, tazza_validation mode, tazza_error *err) {
    return tz_graph_perform(validate, TZ_ONLY_READS, &(tz_edit){graph, err, .argument = &mode});
}

static tazza_status give_fact(tz_arena *arena, const void *request, const tz_fact **fact,
                              tazza_error *err) {
    (void)arena, (void)err;
    *fact = request;
    return TAZZA_OK;
}

static tazza_status infer_edge(tz_edit *e) {
    if (!has_source(e->graph, e->edge))
        return tz_fail(e->err, TAZZA_BAD_ARGUMENT, "what made the edge was removed");
    TZ_TRY(infer_if_changed(e));
    const tz_fact *fact = tz_edge_of(e->graph, e->edge)->inferred;
    return tz_abstract_make(give_fact, fact ? fact : &tz_fact_any, e->result, e->err);
}

tazza_status tazza_graph_infer(tazza_graph *graph, const tazza_edge *edge, tazza_abstract **out,
                               tazza_error *err) {
    if (out) *out = NULL;
    return tz_graph_perform(
        infer_edge, TZ_NEEDS_EDGE | TZ_ONLY_READS,
        &(tz_edit){graph, err, .edge = (tz_value *)edge, .result = (void *)out});
}

/* The model is made in the scratch arena, which it takes over at the end. */
static tazza_status build(tz_edit *e) {
    tz_arena *arena = e->scratch;
    tz_graph *graph = NULL;
    TZ_TRY(infer_into(e, arena, &graph));
    TZ_TRY(check_declarations(e, false));
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const tz_value *original = e->graph->document.graph->outputs.items[i].value;
        const tz_fact *declared = tz_edge_of(e->graph, original)->declared;
        if (declared) graph->outputs.items[i].declared = tz_fact_clone(arena, declared);
    }
    tazza_model *model = TZ_NEW(arena, tazza_model, 1);
    model->label = "graph";
    model->is_built = true;
    model->document = tz_document_around(arena, &e->graph->document, graph);
    model->inputs = tz_ports_describe(arena, graph, false);
    model->outputs = tz_ports_describe(arena, graph, true);
    model->arena = *arena;
    *arena = tz_arena_make(NULL);
    e->result = model;
    return TAZZA_OK;
}

tazza_status tazza_graph_build(tazza_graph *graph, tazza_model **out, tazza_error *err) {
    if (!out) return tz_fail(err, TAZZA_BAD_ARGUMENT, "out is NULL");
    tz_edit e = {graph, .err = err};
    const tazza_status status = tz_graph_perform(build, 0, &e);
    *out = e.result;
    return status;
}
