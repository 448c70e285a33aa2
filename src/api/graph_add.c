/* Adding to a public graph. */
#include <inttypes.h>
#include <string.h>

#include "api/graph.h"
#include "graph/schema.h"
#include "ops/ops.h"
#include "runtime/call/value.h"

/* ---- Names ---- */

static const tz_port *find_port(const tz_port *ports, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (ports[i].name && !strcmp(ports[i].name, name)) return &ports[i];
    return NULL;
}

static tz_value *named(const tazza_graph *graph, const char *name) {
    return tz_table_get(&graph->by_name, name, strlen(name));
}

/* `value` is the one that is to have the name, if that exists yet. */
static tazza_status check_name_is_free(const tz_edit *e, const tz_value *value) {
    const tz_graph *graph = e->graph->document.graph;
    const tz_value *holder = named(e->graph, e->name);
    const tz_port *output = find_port(graph->outputs.items, graph->outputs.count, e->name);
    if ((holder && holder != value) || (output && output->value != value))
        return tz_fail(e->err, TAZZA_BAD_ARGUMENT, "the name \"%s\" is in use", e->name);
    return TAZZA_OK;
}

static void give_name(tazza_graph *graph, tz_value *value, const char *name) {
    name = tz_strdup(&graph->arena, name);
    tz_table_put(&graph->by_name, name, strlen(name), value);
    if (value->name && strcmp(value->name, name) != 0 && named(graph, value->name) == value)
        tz_table_put(&graph->by_name, value->name, strlen(value->name), NULL);
    value->name = name;
}

static tz_port *input_port(const tazza_graph *graph, const tz_value *value) {
    const tz_graph *inner = graph->document.graph;
    for (size_t i = 0; tz_edge_of(graph, value)->is_input && i < inner->inputs.count; i++)
        if (inner->inputs.items[i].value == value) return &inner->inputs.items[i];
    return NULL;
}

static tazza_status rename_edge(tz_edit *e) {
    TZ_TRY(check_name_is_free(e, e->edge));
    give_name(e->graph, e->edge, e->name);
    tz_port *port = input_port(e->graph, e->edge);
    if (port) port->name = e->edge->name;
    return TAZZA_OK;
}

tazza_status tazza_graph_rename(tazza_graph *graph, tazza_edge *edge, const char *name,
                                tazza_error *err) {
    return tz_graph_perform(rename_edge, TZ_NEEDS_EDGE | TZ_NEEDS_NAME,
                            &(tz_edit){graph, err, .edge = (tz_value *)edge, .name = name});
}

/* ---- Inputs, constants and outputs ---- */

typedef struct type {
    tazza_dtype dtype;
    int rank;
    const tazza_dim *dims;
} type;

/* Symbols are kept as a file would spell them. NULL says nothing. */
static tazza_status read_type(const tz_edit *e, const tz_fact **out) {
    const type *given = e->argument;
    tz_arena *arena = &e->graph->arena;
    if (given->dtype && !tazza_dtype_size(given->dtype))
        return tz_fail(e->err, TAZZA_BAD_TYPE, "%d is not an element type", (int)given->dtype);
    if (given->rank < TZ_UNKNOWN || given->rank > TZ_MAX_RANK)
        return tz_fail(e->err, TAZZA_BAD_SHAPE, "the rank is %d; expected at most %d", given->rank,
                       TZ_MAX_RANK);
    if (given->rank > 0 && !given->dims)
        return tz_fail(e->err, TAZZA_BAD_ARGUMENT, "the rank is %d, but dims is NULL", given->rank);
    tz_dim dims[TZ_MAX_RANK];
    for (int axis = 0; axis < given->rank; axis++) {
        const tazza_dim dim = given->dims[axis];
        if (!dim.expression && dim.value < -1)
            return tz_fail(e->err, TAZZA_BAD_SHAPE, "axis %d has the size %" PRId64, axis,
                           dim.value);
        const bool is_open =
            dim.expression ? !*dim.expression || !strcmp(dim.expression, "?") : dim.value == -1;
        dims[axis] = is_open          ? tz_dim_unknown()
                     : dim.expression ? tz_dim_symbol(arena, dim.expression)
                                      : tz_dim_of(dim.value);
    }
    const bool says_nothing = !given->dtype && given->rank == TZ_UNKNOWN;
    *out = says_nothing ? NULL : tz_fact_tensor(arena, given->dtype, given->rank, dims);
    return TAZZA_OK;
}

static tazza_status add_input(tz_edit *e) {
    tz_arena *arena = &e->graph->arena;
    tz_graph *graph = e->graph->document.graph;
    tz_port port = {.name = tz_strdup(arena, e->name)};
    TZ_TRY(check_name_is_free(e, NULL));
    TZ_TRY(tz_blame(e->err, read_type(e, &port.declared), "input \"%s\"", e->name));
    port.value = tz_value_create(arena, graph, NULL);
    tz_edge *edge = tz_edge_adopt(e->graph, port.value);
    give_name(e->graph, port.value, e->name);
    TZ_PUSH(arena, graph->inputs, port);
    tz_port *ports = graph->inputs.items;
    size_t at = graph->inputs.count - 1;
    for (; at > 0 && ports[at - 1].fallback; at--) ports[at] = ports[at - 1];
    ports[at] = port;
    edge->is_input = true;
    e->result = port.value;
    return TAZZA_OK;
}

static tazza_status add_constant(tz_edit *e) {
    const tazza_value *tensor = e->argument;
    tz_arena *arena = &e->graph->arena;
    if (!tensor || tensor->kind != TAZZA_TENSOR || tensor->device)
        return tz_fail(e->err, TAZZA_BAD_ARGUMENT, "a constant must be a tensor in host memory");
    if (e->name) TZ_TRY(check_name_is_free(e, NULL));
    const tz_data dense = tz_value_dense(e->scratch, tensor);
    tz_value *value = tz_constant_create(arena, e->graph->document.graph, tz_strdup(arena, e->name),
                                         tz_data_keep(arena, &dense, false));
    tz_edge_adopt(e->graph, value);
    e->result = value;
    return TAZZA_OK;
}

static tazza_status add_edge(tz_edit_body *body, tz_edit e, tazza_edge **out) {
    if (!out) return tz_fail(e.err, TAZZA_BAD_ARGUMENT, "out is NULL");
    const tazza_status status =
        tz_graph_perform(body, body == add_input || e.name ? TZ_NEEDS_NAME : 0, &e);
    *out = e.result;
    return status;
}

tazza_status tazza_graph_add_input(tazza_graph *graph, const char *name, tazza_dtype dtype,
                                   int rank, const tazza_dim *dims, tazza_edge **out,
                                   tazza_error *err) {
    const type given = {dtype, rank, dims};
    return add_edge(add_input, (tz_edit){graph, err, .name = name, .argument = &given}, out);
}

tazza_status tazza_graph_add_constant(tazza_graph *graph, const char *name,
                                      const tazza_value *tensor, tazza_edge **out,
                                      tazza_error *err) {
    return add_edge(add_constant, (tz_edit){graph, err, .name = name, .argument = tensor}, out);
}

static tazza_status add_output(tz_edit *e) {
    tz_graph *graph = e->graph->document.graph;
    const tz_value *holder = named(e->graph, e->name);
    if (find_port(graph->outputs.items, graph->outputs.count, e->name))
        return tz_fail(e->err, TAZZA_BAD_ARGUMENT, "there is an output \"%s\" already", e->name);
    if (holder && holder != e->edge && input_port(e->graph, holder))
        return tz_fail(e->err, TAZZA_BAD_ARGUMENT, "the name \"%s\" is an input's", e->name);
    if (!holder && !e->edge->name) give_name(e->graph, e->edge, e->name);
    const tz_port port = {.name = tz_strdup(&e->graph->arena, e->name), .value = e->edge};
    TZ_PUSH(&e->graph->arena, graph->outputs, port);
    if (graph->variable_count) tz_graph_group_variables(&e->graph->arena, graph);
    return TAZZA_OK;
}

tazza_status tazza_graph_add_output(tazza_graph *graph, const char *name, tazza_edge *edge,
                                    tazza_error *err) {
    return tz_graph_perform(add_output, TZ_NEEDS_EDGE | TZ_NEEDS_NAME,
                            &(tz_edit){graph, err, .edge = (tz_value *)edge, .name = name});
}

static tazza_status declare(tz_edit *e) {
    const tz_fact *fact = NULL;
    TZ_TRY(read_type(e, &fact));
    tz_port *input = input_port(e->graph, e->edge);
    const tz_graph *graph = e->graph->document.graph;
    if (!input) tz_edge_of(e->graph, e->edge)->declared = fact;
    if (input && fact && !fact->dtype && input->declared)
        fact = tz_fact_tensor(&e->graph->arena, input->declared->dtype, fact->rank, fact->dims);
    if (input && !(fact && input->declared && fact->dtype == input->declared->dtype)) {
        input->scale = 0;
        input->zero_point = 0;
    }
    if (input) input->declared = fact;
    /* A file's word for the outputs rested on its inputs, and gives way to the caller's. */
    for (size_t i = 0; i < graph->outputs.count; i++)
        if (input || graph->outputs.items[i].value == e->edge)
            graph->outputs.items[i].declared = NULL;
    return TAZZA_OK;
}

tazza_status tazza_graph_declare(tazza_graph *graph, tazza_edge *edge, tazza_dtype dtype, int rank,
                                 const tazza_dim *dims, tazza_error *err) {
    const type given = {dtype, rank, dims};
    return tz_graph_perform(declare, TZ_NEEDS_EDGE,
                            &(tz_edit){graph, err, .edge = (tz_value *)edge, .argument = &given});
}

/* ---- Nodes ---- */

typedef struct layer {
    const char *op;
    tz_value *const *inputs;
    size_t input_count, output_count;
} layer;

static tazza_status add_node(tz_edit *e) {
    const layer *given = e->argument;
    tz_arena *arena = &e->graph->arena;
    tz_graph *graph = e->graph->document.graph;
    if (!given->op || (given->input_count && !given->inputs))
        return tz_fail(e->err, TAZZA_BAD_ARGUMENT, "the operator or the inputs are NULL");
    const size_t size = strcspn(given->op, " ");
    const char *spelt = tz_strndup(e->scratch, given->op, size);
    const tz_op *op = tz_op_find(spelt);
    if (!op) op = tz_op_find(tz_format(e->scratch, "tazza.%s", spelt));
    const tz_origin origin = {tz_strdup(arena, e->name && *e->name ? e->name : NULL),
                              op ? op->name : spelt, e->graph->next_position};
    const tz_node label = {.origin = origin};
    if (!op)
        return tz_node_fail(e->err, TAZZA_UNSUPPORTED, &label,
                            "there is no such operator; `tazza ops` lists them");
    if (given->input_count > TZ_MAX_NODE_EDGES || given->output_count > TZ_MAX_NODE_EDGES)
        return tz_node_fail(e->err, TAZZA_UNSUPPORTED, &label,
                            "a node has at most %d inputs, and as many outputs", TZ_MAX_NODE_EDGES);
    for (size_t i = 0; i < given->input_count; i++)
        if (given->inputs[i] && !tz_edge_of(e->graph, given->inputs[i]))
            return tz_node_fail(e->err, TAZZA_BAD_ARGUMENT, &label,
                                "input %zu belongs to another graph", i);
    tz_node *node = tz_node_create(arena, graph, op, given->inputs, (int)given->input_count,
                                   (int)given->output_count);
    node->origin = origin;
    TZ_TRY(tz_node_parse_attrs(arena, node, given->op + size, e->err));
    for (int i = 0; i < node->output_count; i++) tz_edge_adopt(e->graph, node->outputs[i]);
    tz_node_enrol(e->graph, node, true);
    TZ_PUSH(arena, graph->nodes, node);
    e->graph->next_position++;
    e->result = node;
    return TAZZA_OK;
}

tazza_status tazza_graph_add(tazza_graph *graph, const char *op, const char *name,
                             tazza_edge *const *inputs, size_t input_count, tazza_edge **outputs,
                             size_t output_count, tazza_node **out, tazza_error *err) {
    const layer given = {op, (tz_value *const *)inputs, input_count, output_count};
    tz_edit e = {graph, err, .name = name, .argument = &given};
    const tazza_status status = tz_graph_perform(add_node, 0, &e);
    for (size_t i = 0; outputs && i < output_count; i++)
        outputs[i] = status ? NULL : tazza_node_output(e.result, i);
    if (out) *out = e.result;
    return status;
}
