/* The types and shapes that nets would give their blobs. */
#include <string.h>

#include "api/custom_operator.h"
#include "workspace/workspace.h"

typedef struct inference {
    tazza_workspace *workspace;
    const tazza_string *definitions;
    size_t definition_count;
    const tazza_blob_shape *given;
    size_t given_count;
    void (*found)(void *context, const tazza_blob_shape *shape);
    void *context;
    tazza_error *err;
    tz_arena arena;
    tz_table by_name;
    TZ_LIST(tz_c2_port *) ports; /* with a NULL fact where nothing is known */
} inference;

static tz_c2_port *port_of(inference *in, const char *name) {
    tz_c2_port *port = tz_table_get(&in->by_name, name, strlen(name));
    if (port) return port;
    port = TZ_NEW(&in->arena, tz_c2_port, 1);
    port->name = name;
    tz_table_put(&in->by_name, name, strlen(name), port);
    TZ_PUSH(&in->arena, in->ports, port);
    return port;
}

/* Each operator has its own symbols, so only constants carry over; values too, if they may be a
 * shape. */
static void learn(inference *in, const char *name, const tz_fact *fact, tz_c2_int8 int8) {
    tz_c2_port *port = port_of(in, name);
    port->fact = NULL;
    port->int8 = int8;
    if (!fact || fact->kind != TZ_FACT_TENSOR || !fact->dtype) return;
    tz_dim dims[TZ_MAX_RANK];
    for (int axis = 0; axis < fact->rank; axis++)
        dims[axis] = tz_dim_is_const(fact->dims[axis]) ? fact->dims[axis] : tz_dim_unknown();
    tz_fact *kept = tz_fact_tensor(&in->arena, fact->dtype, fact->rank, dims);
    if (fact->value && tz_is_integer(fact->dtype) && fact->value->count <= TZ_MAX_ELEMENTS)
        kept->value = tz_data_keep(&in->arena, fact->value, false);
    port->fact = kept;
}

static tazza_status learn_given(inference *in, const tazza_blob_shape *shape) {
    if (!shape->name || !tazza_dtype_size(shape->dtype) || shape->rank < -1 ||
        shape->rank > TZ_MAX_RANK || (shape->rank > 0 && !shape->dims))
        return tz_fail(in->err, TAZZA_BAD_ARGUMENT,
                       "each given shape needs a name, a type, and at most %d sizes", TZ_MAX_RANK);
    tz_dim dims[TZ_MAX_RANK];
    for (int axis = 0; axis < shape->rank; axis++)
        dims[axis] = shape->dims[axis] < 0 ? tz_dim_unknown() : tz_dim_of(shape->dims[axis]);
    learn(in, shape->name, tz_fact_tensor(&in->arena, shape->dtype, shape->rank, dims),
          (tz_c2_int8){0});
    return TAZZA_OK;
}

static void learn_workspace(inference *in) {
    const size_t room = tazza_workspace_blobs(in->workspace, true, NULL, 0);
    tazza_blob **blobs = TZ_NEW(&in->arena, tazza_blob *, room);
    tazza_workspace_blobs(in->workspace, true, blobs, room);
    for (size_t i = 0; i < room && blobs[i]; i++)
        if (tz_blob_is_tensor(blobs[i]))
            learn(in, blobs[i]->name, tz_fact_of(&in->arena, &blobs[i]->tensor, true),
                  blobs[i]->int8);
}

static bool has_body(const tz_c2_op *op) {
    for (size_t i = 0; i < op->args.count; i++)
        if (op->args.items[i].n) return true;
    return false;
}

static tazza_status translate(inference *in, tz_arena *scratch, const tz_c2_net *net,
                              size_t position, tz_c2_port *outputs) {
    const tz_c2_op *op = &net->ops.items[position];
    TZ_LIST(tz_c2_port) inputs = {0};
    const bool reads_any = has_body(op);
    for (size_t i = 0; i < (reads_any ? in->ports.count : op->inputs.count); i++) {
        const tz_c2_port *port = reads_any ? in->ports.items[i] : port_of(in, op->inputs.items[i]);
        if (port->fact) TZ_PUSH(scratch, inputs, *port);
    }
    tz_c2_request request = {.ops = op,
                             .op_count = 1,
                             .first_position = (int)position,
                             .device = net->device,
                             .inputs = inputs.items,
                             .input_count = inputs.count,
                             .outputs = outputs,
                             .output_count = op->outputs.count};
    tz_graph *graph;
    const tazza_status status = tz_c2_translate(scratch, &request, &graph, in->err);
    return status == TAZZA_UNSUPPORTED || reads_any ? TAZZA_OK : status; /* it then says nothing */
}

static tazza_status infer_operator(inference *in, tz_arena *scratch, const tz_c2_net *net,
                                   size_t position) {
    const tz_c2_op *op = &net->ops.items[position];
    const tz_c2_schema *schema = tz_schema_named(op->type);
    const tazza_operator_type *custom = tz_registered_kernel(op->type, NULL);
    const tz_fact **facts = TZ_NEW(scratch, const tz_fact *, op->inputs.count + op->outputs.count);
    tz_c2_port *outputs = TZ_NEW(scratch, tz_c2_port, op->outputs.count);
    bool known = schema && strcmp(op->type, "Free") != 0; /* whose outputs have no shape */
    for (size_t i = 0; i < op->inputs.count; i++)
        known &= (facts[i] = port_of(in, op->inputs.items[i])->fact) != NULL;
    for (size_t i = 0; i < op->outputs.count; i++) outputs[i].name = op->outputs.items[i];
    if (known && custom) {
        const tz_fact **results = facts + op->inputs.count;
        tazza_status status = tz_c2_schema_check(schema, op, in->err);
        if (!status) status = tz_infer_custom(scratch, custom, op, facts, results, in->err);
        TZ_TRY(tz_blame(in->err, status, "%s (node %zu)", op->type, position));
        for (size_t i = 0; i < op->outputs.count; i++) outputs[i].fact = results[i];
    } else if (known) {
        TZ_TRY(translate(in, scratch, net, position, outputs));
    }
    for (size_t i = 0; i < op->outputs.count; i++)
        learn(in, outputs[i].name, outputs[i].fact, outputs[i].int8);
    return TAZZA_OK;
}

static void report(const inference *in, const tz_c2_port *port) {
    const tz_fact *fact = port->fact;
    int64_t dims[TZ_MAX_RANK];
    for (int axis = 0; axis < fact->rank; axis++)
        dims[axis] = tz_dim_is_const(fact->dims[axis]) ? fact->dims[axis].value : -1;
    in->found(in->context, &(tazza_blob_shape){port->name, fact->dtype, fact->rank, dims});
}

static tazza_status infer(void *argument) {
    inference *in = argument;
    tz_arena *scratch = tz_arena_child(&in->arena);
    learn_workspace(in);
    for (size_t i = 0; i < in->given_count; i++) TZ_TRY(learn_given(in, &in->given[i]));
    for (size_t i = 0; i < in->definition_count; i++) {
        tz_c2_net *net = NULL;
        TZ_TRY(tz_read_net_def(&in->arena, in->definitions[i], &net, in->err));
        for (size_t position = 0; position < net->ops.count; position++) {
            TZ_TRY(infer_operator(in, scratch, net, position));
            tz_arena_reset(scratch);
        }
    }
    for (size_t i = 0; i < in->ports.count; i++)
        if (in->ports.items[i]->fact) report(in, in->ports.items[i]);
    return TAZZA_OK;
}

tazza_status tazza_workspace_infer(tazza_workspace *workspace, const tazza_string *definitions,
                                   size_t definition_count, const tazza_blob_shape *given,
                                   size_t given_count,
                                   void (*found)(void *context, const tazza_blob_shape *shape),
                                   void *context, tazza_error *err) {
    if (!workspace || !found || (definition_count && !definitions) || (given_count && !given))
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "the workspace, the function or a list is NULL");
    tazza_error ignored;
    inference in = {workspace,
                    definitions,
                    definition_count,
                    given,
                    given_count,
                    found,
                    context,
                    err ? err : &ignored,
                    tz_arena_make(tz_engine_allocator(workspace->engine)),
                    .by_name.arena = &in.arena};
    tazza_status status = tz_guard(infer, &in, err);
    tz_arena_release(&in.arena);
    return status;
}
