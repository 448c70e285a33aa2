#include <string.h>

#include "formats/caffe2/scope.h"
#include "graph/schema.h"

bool tz_c2_check_types(tz_c2_context *c) {
    tz_builder *b = c->b;
    const tz_fact **facts = TZ_NEW(b->arena, const tz_fact *, c->in_count);
    for (int i = 0; i < c->in_count; i++) {
        facts[i] = c->in[i]->fact;
        if (facts[i]->kind != TZ_FACT_TENSOR || (!c->schema->any_rank && facts[i]->rank < 0))
            tz_c2_refuse_unknown_rank(c, i);
    }
    tz_op op = {.name = c->schema->name, .schema = c->schema->signature};
    tz_node node = {.op = &op, .origin = b->origin, .input_count = c->in_count};
    if (!b->status) b->status = tz_node_check_types(&node, facts, NULL, b->err);
    return !b->status;
}

static void gather_inputs(tz_c2_context *c) {
    tz_arena *arena = c->b->arena;
    tz_c2_int8 *int8 = TZ_NEW(arena, tz_c2_int8, tz_max(c->in_count, TZ_MIN_SLOTS));
    c->in_int8 = int8;
    c->in = TZ_NEW(arena, tz_value *, tz_max(c->in_count, TZ_MIN_SLOTS));
    /* The nets of a control operator find their blobs by name, whatever it lists. */
    if (c->schema->runs_nets) c->in_count = 0;
    for (int i = 0; i < c->in_count; i++) {
        const char *name = c->op->inputs.items[i];
        const tz_c2_blob *blob = tz_c2_blob_find(c->scope, name);
        if (!tz_c2_expect(c, blob, "it reads \"%s\", which nothing has written", name)) return;
        tz_c2_expect(c, !blob->freed || !strcmp(c->op->type, "Free"),
                     "it reads \"%s\", which was freed", name);
        if (blob->value->fact->kind == TZ_FACT_NEVER)
            tz_builder_fail(c->b, TAZZA_UNSUPPORTED, "the type of \"%s\" depends on a branch",
                            name);
        c->in[i] = blob->value;
        int8[i] = blob->int8;
    }
    tz_c2_check_types(c);
}

tazza_status tz_c2_check_op(const tz_c2_op *op, int position, const tz_c2_schema **out,
                            tazza_error *err) {
    const tz_node label = {.origin = {op->name, op->type, position}};
    const tz_c2_schema *schema = *out = tz_c2_schema_find(op->type);
    if (!schema || !schema->translate)
        return tz_node_fail(err, TAZZA_UNSUPPORTED, &label, "%s",
                            schema ? "this operator runs only in a workspace"
                                   : "Tazza has no Caffe2 operator of this name");
    tazza_status status = tz_c2_schema_check(schema, op, err);
    return status ? tz_blame(err, status, "%s", tz_show_node(&label).text) : TAZZA_OK;
}

tz_c2_context tz_c2_emit_op(tz_c2_scope *scope, const tz_c2_op *op, const tz_c2_schema *schema) {
    tz_builder *b = &scope->b;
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
    if (!b->status) c.schema->translate(&c);
    if (b->status || c.schema->runs_nets) c.out_count = 0;
    for (int i = 0; i < c.out_count; i++)
        tz_c2_expect(&c, c.out[i], "with these arguments it has no output %d", i);
    return c;
}

void tz_c2_translate_op(tz_c2_scope *scope, const tz_c2_op *op, int position) {
    scope->b.origin = (tz_origin){op->name && *op->name ? op->name : NULL, op->type, position};
    const tz_c2_schema *schema = NULL;
    if (scope->b.status || (scope->b.status = tz_c2_check_op(op, position, &schema, scope->b.err)))
        return;
    if (scope->translation->prepare) scope->translation->prepare(scope, op, schema);
    tz_c2_context c = tz_c2_emit_op(scope, op, schema);
    for (int i = 0; i < c.out_count && !tz_c2_failed(&c); i++) {
        const char *name = op->outputs.items[i];
        if (!c.out[i]->name && !c.frees) c.out[i]->name = name;
        tz_c2_blob_write(scope, name, (tz_c2_blob){c.out[i], c.out_int8[i], .freed = c.frees});
        if (!c.aliases) continue;
        tz_c2_blob *source = tz_c2_blob_find(scope, op->inputs.items[0]);
        source->shared = true;
        tz_table_put(&scope->blobs, name, strlen(name), source);
    }
}

tazza_status tz_c2_translate(tz_arena *arena, tz_c2_request *request, tz_graph **out,
                             tazza_error *err) {
    tz_c2_scope scope;
    tz_c2_scope_open(&scope, arena, request, err);
    tz_graph *graph = *out = scope.b.graph;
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
        if (blob->freed)
            return tz_fail(err, TAZZA_BAD_MODEL, "the output \"%s\" is freed", port->name);
        if (blob->value->fact->kind == TZ_FACT_NEVER)
            return tz_fail(err, TAZZA_UNSUPPORTED,
                           "the type of the output \"%s\" depends on a branch", port->name);
        port->fact = blob->value->fact;
        port->int8 = blob->int8;
        TZ_PUSH(arena, graph->outputs, (tz_port){.name = port->name, .value = blob->value});
    }
    tz_c2_prune(graph);
    return TAZZA_OK;
}
