#include <string.h>

#include "formats/caffe2/scope.h"
#include "graph/schema.h"
#include "infer/infer.h"

const tz_c2_blob *tz_c2_blob_find(tz_c2_scope *scope, const char *name) {
    return tz_table_get(&scope->blobs, name, strlen(name));
}

void tz_c2_blob_set(tz_c2_scope *scope, const char *name, tz_c2_blob blob) {
    tz_table_put(&scope->blobs, name, strlen(name),
                 tz_arena_copy(scope->b.arena, &blob, 1, sizeof blob));
}

static void check_types(tz_c2_context *c) {
    tz_builder *b = c->b;
    const tz_fact **facts = TZ_NEW(b->arena, const tz_fact *, c->in_count);
    for (int i = 0; i < c->in_count; i++) {
        facts[i] = c->in[i]->fact;
        if (!c->schema->any_rank && (facts[i]->kind != TZ_FACT_TENSOR || facts[i]->rank < 0))
            tz_builder_fail(b, TAZZA_UNSUPPORTED, "the rank of \"%s\" is not known before the run",
                            c->op->inputs.items[i]);
    }
    tz_op op = {.name = c->schema->name, .schema = c->schema->signature};
    tz_node node = {.op = &op, .origin = b->origin, .input_count = c->in_count};
    if (!b->status) b->status = tz_node_check_types(&node, facts, NULL, b->err);
}

static void gather_inputs(tz_c2_context *c) {
    tz_arena *arena = c->b->arena;
    tz_c2_int8 *int8 = TZ_NEW(arena, tz_c2_int8, tz_max(c->in_count, TZ_MIN_SLOTS));
    c->in_int8 = int8;
    c->in = TZ_NEW(arena, tz_value *, tz_max(c->in_count, TZ_MIN_SLOTS));
    for (int i = 0; i < c->in_count; i++) {
        const char *name = c->op->inputs.items[i];
        const tz_c2_blob *blob = tz_c2_blob_find(c->scope, name);
        if (!tz_c2_expect(c, blob, "it reads \"%s\", which nothing has written", name)) return;
        c->in[i] = blob->value;
        int8[i] = blob->int8;
    }
    check_types(c);
}

void tz_c2_translate_op(tz_c2_scope *scope, const tz_c2_op *op, int position) {
    tz_builder *b = &scope->b;
    b->origin = (tz_origin){op->name && *op->name ? op->name : NULL, op->type, position};
    const tz_c2_schema *schema = tz_c2_schema_find(op->type);
    if (!schema || !schema->translate) {
        tz_builder_fail(b, TAZZA_UNSUPPORTED, "%s",
                        schema ? "this operator runs only in a workspace"
                               : "Tazza has no Caffe2 operator of this name");
        return;
    }
    tazza_error reason;
    tazza_status status = tz_c2_schema_check(schema, op, &reason);
    if (status) tz_builder_fail(b, status, "%s", reason.message);
    int64_t slots = tz_max((int64_t)op->outputs.count, TZ_MIN_SLOTS);
    tz_c2_context c = {.b = b,
                       .op = op,
                       .schema = schema,
                       .device = op->device ? op->device : scope->device,
                       .in_count = (int)op->inputs.count,
                       .out_count = (int)op->outputs.count,
                       .out = TZ_NEW(b->arena, tz_value *, slots),
                       .out_int8 = TZ_NEW(b->arena, tz_c2_int8, slots),
                       .scope = scope};
    if (!b->status) gather_inputs(&c);
    if (!b->status) schema->translate(&c);
    for (int i = 0; i < c.out_count && !b->status; i++) {
        const char *name = op->outputs.items[i];
        if (!tz_c2_expect(&c, c.out[i], "with these arguments it has no output %d", i)) return;
        if (!c.out[i]->name) c.out[i]->name = name;
        tz_c2_blob_set(scope, name, (tz_c2_blob){c.out[i], c.out_int8[i]});
    }
}

static void add_input(tz_c2_scope *scope, const tz_c2_port *port) {
    tz_arena *arena = scope->b.arena;
    tz_graph *graph = scope->b.graph;
    const tz_data *constant = port->fact ? port->fact->value : NULL;
    tz_value *value = constant ? tz_constant_create(arena, graph, port->name, constant)
                               : tz_value_create(arena, graph, port->name);
    if (!constant) TZ_PUSH(arena, graph->inputs, (tz_port){port->name, value, .declared = port->fact});
    tz_c2_blob_set(scope, port->name, (tz_c2_blob){value, port->int8});
}

tazza_status tz_c2_translate(tz_arena *arena, tz_c2_request *request, tz_graph **out,
                             tazza_error *err) {
    tz_graph *graph = *out = tz_graph_create(arena, NULL);
    tz_interpreter *interpreter = tz_interpreter_create(arena, err);
    tz_c2_scope scope = {
        .b = tz_builder_make(interpreter, graph), .device = request->device, .blobs.arena = arena};
    for (size_t i = 0; i < request->input_count; i++) add_input(&scope, &request->inputs[i]);
    tz_infer_inputs(interpreter, graph, TZ_SYMBOLS_DISTINCT);
    for (request->done = 0; request->done < request->op_count; request->done++) {
        tz_c2_translate_op(&scope, &request->ops[request->done],
                           request->first_position + (int)request->done);
        TZ_TRY(scope.b.status);
    }
    for (size_t i = 0; i < request->output_count; i++) {
        tz_c2_port *port = &request->outputs[i];
        const tz_c2_blob *blob = tz_c2_blob_find(&scope, port->name);
        if (!blob)
            return tz_fail(err, TAZZA_BAD_MODEL, "no operator writes the output \"%s\"",
                           port->name);
        port->fact = blob->value->fact;
        port->int8 = blob->int8;
        TZ_PUSH(arena, graph->outputs, (tz_port){.name = port->name, .value = blob->value});
    }
    tz_graph_sweep(graph);
    return TAZZA_OK;
}
