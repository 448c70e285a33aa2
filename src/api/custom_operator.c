/* Registering the caller's operators, and running them as the nodes of a model. */
#include "api/custom_operator.h"

#include <string.h>

#include "api/abstract.h"
#include "api/options.h"
#include "ops/support.h"
#include "workspace/operator.h"

/* ---- An operator outside any workspace ---- */

static void clear_blob(void *blob) { tz_blob_clear(blob); }

static tazza_blob **loose_blobs(tz_arena *arena, const tz_c2_names *names) {
    tazza_blob **blobs = TZ_NEW(arena, tazza_blob *, names->count);
    for (size_t i = 0; i < names->count; i++) {
        blobs[i] = TZ_NEW(arena, tazza_blob, 1);
        blobs[i]->name = names->items[i];
        blobs[i]->allocator = &arena->allocator;
        tz_arena_defer(arena, clear_blob, blobs[i]);
    }
    return blobs;
}

static tazza_operator *loose_operator(tz_arena *arena, const tazza_operator_type *type,
                                      const tz_c2_op *def) {
    tazza_operator *op = TZ_NEW(arena, tazza_operator, 1);
    *op = (tazza_operator){.arena = arena, .def = def, .usage = TZ_USED_OFTEN};
    op->info.inputs = loose_blobs(arena, &def->inputs);
    op->info.outputs = loose_blobs(arena, &def->outputs);
    op->info.context = type->context;
    op->info.position = -1;
    tz_operator_prepare(op);
    return op;
}

static void free_abstract(void *slot) { tazza_abstract_free(*(tazza_abstract **)slot); }

tazza_status tz_infer_custom(tz_arena *arena, const tazza_operator_type *type, const tz_c2_op *def,
                             const tz_fact *const *in, const tz_fact **out, tazza_error *err) {
    for (size_t i = 0; i < def->outputs.count; i++) out[i] = NULL;
    if (!type->infer) return TAZZA_OK;
    tz_arena *scratch = tz_arena_child(arena);
    const tazza_abstract **inputs = TZ_NEW(scratch, const tazza_abstract *, def->inputs.count);
    tazza_abstract **outputs = TZ_NEW(scratch, tazza_abstract *, def->outputs.count);
    for (size_t i = 0; i < def->inputs.count; i++)
        inputs[i] = tz_abstract_view(scratch, in[i] ? in[i] : &tz_fact_none);
    for (size_t i = 0; i < def->outputs.count; i++)
        tz_arena_defer(scratch, free_abstract, (void *)&outputs[i]);
    tz_fail(err, TAZZA_OK, "its inference failed");
    tazza_status status = type->infer(loose_operator(scratch, type, def), inputs, outputs, err);
    for (size_t i = 0; i < def->outputs.count && !status; i++)
        if (outputs[i] && outputs[i]->fact->kind == TZ_FACT_TENSOR)
            out[i] = tz_fact_broaden(arena, tz_fact_clone(arena, outputs[i]->fact));
    tz_arena_release(scratch);
    return err->status = status;
}

/* ---- Nodes ---- */

static const tz_registered *registered_of(const tz_node *node) {
    return (const tz_registered *)node->op;
}

static const tz_data *list_of(tz_arena *arena, tazza_dtype dtype, const tz_attr *attr,
                              const void *items) {
    const tz_data list = tz_tensor_view(dtype, 1, &attr->count, (void *)items);
    return attr->count ? tz_arena_copy(arena, &list, 1, sizeof list) : NULL;
}

static tz_c2_arg argument_of(tz_arena *arena, const tz_attr *attr) {
    tz_c2_arg arg = {.name = attr->name};
    switch (attr->type) {
    case TZ_ATTR_INT: arg.has_i = true, arg.i = attr->i; break;
    case TZ_ATTR_FLOAT: arg.has_f = true, arg.f = (float)attr->f; break;
    case TZ_ATTR_STRING: arg.s = attr->s; break;
    case TZ_ATTR_INTS: arg.ints = list_of(arena, TAZZA_INT64, attr, attr->ints); break;
    case TZ_ATTR_FLOATS: arg.floats = list_of(arena, TAZZA_FLOAT32, attr, attr->floats); break;
    case TZ_ATTR_STRINGS: arg.strings = list_of(arena, TAZZA_STRING, attr, attr->strings); break;
    default: arg.t.data = "";
    }
    return arg;
}

static const tz_c2_op *definition_of(tz_arena *arena, const tz_node *node) {
    tz_c2_op *def = TZ_NEW(arena, tz_c2_op, 1);
    *def = (tz_c2_op){.type = node->op->name, .name = node->origin.name, .encoded = {"", 0}};
    for (int i = 0; i < node->input_count; i++)
        TZ_PUSH(arena, def->inputs, tz_format(arena, "input %d", i));
    for (int i = 0; i < node->output_count; i++)
        TZ_PUSH(arena, def->outputs, tz_format(arena, "output %d", i));
    for (size_t i = 0; i < node->attrs.count; i++)
        TZ_PUSH(arena, def->args, argument_of(arena, &node->attrs.items[i]));
    return def;
}

static tazza_status infer_node(tz_infer *cx) {
    const tz_registered *r = registered_of(cx->node);
    if (tz_node_subgraph(cx->node, 0))
        return tz_infer_fail(cx, TAZZA_UNSUPPORTED, "a registered operator takes no subgraph");
    const tz_c2_op *def = definition_of(cx->arena, cx->node);
    tazza_status status = tz_c2_schema_check(&r->schema, def, cx->err);
    if (!status) status = tz_infer_custom(cx->arena, &r->type, def, cx->in, cx->out, cx->err);
    return tz_blame(cx->err, status, "%s", tz_show_node(cx->node).text);
}

/* What one frame keeps for one node. */
typedef struct instance {
    tazza_operator *op;
    tz_arena *facts;
    const tz_fact **inputs, **outputs; /* as inferred for the last run; NULL before it */
} instance;

static tazza_status open_instance(const tz_call *call, instance **out) {
    tz_node_state *state = tz_frame_node_state(call);
    if ((*out = state->pointer)) return TAZZA_OK;
    tz_arena *arena = state->arena;
    tz_arena_release(arena); /* of an attempt that failed */
    const tazza_operator_type *type = &registered_of(call->node)->type;
    instance *made = TZ_NEW(arena, instance, 1);
    made->facts = tz_arena_child(arena);
    made->op = loose_operator(arena, type, definition_of(arena, call->node));
    made->op->info.position = call->node->origin.position;
    TZ_TRY(tz_operator_adopt(made->op, type, call->err));
    *out = state->pointer = made;
    return TAZZA_OK;
}

static bool covers(const tz_fact *fact, const tz_data *tensor) {
    if (!fact) return true;
    if (fact->dtype && fact->dtype != tensor->dtype) return false;
    for (int axis = 0; axis < fact->rank && fact->rank == tensor->rank; axis++)
        if (tz_dim_is_const(fact->dims[axis]) && fact->dims[axis].value != tensor->dims[axis])
            return false;
    return fact->rank == TZ_UNKNOWN || fact->rank == tensor->rank;
}

/* Later kernels were chosen by what `infer` said, so the results are held to it. */
static tazza_status renew_promises(const tz_call *call, instance *node) {
    bool current = node->inputs;
    for (int i = 0; current && i < call->in_count; i++)
        current = !call->in[i] || covers(node->inputs[i], call->in[i]);
    if (current) return TAZZA_OK;
    node->inputs = NULL;
    tz_arena_reset(node->facts);
    const tz_fact **inputs = TZ_NEW(node->facts, const tz_fact *, call->in_count);
    node->outputs = TZ_NEW(node->facts, const tz_fact *, call->out_count);
    for (int i = 0; i < call->in_count; i++)
        if (call->in[i]) inputs[i] = tz_fact_of(node->facts, call->in[i], false);
    TZ_TRY(tz_infer_custom(node->facts, node->op->kernel, node->op->def, inputs, node->outputs,
                           call->err));
    node->inputs = inputs;
    return TAZZA_OK;
}

static tazza_status lend_inputs(const tz_call *call, const tazza_operator *op) {
    for (int i = 0; i < call->in_count; i++) {
        tazza_blob *blob = op->info.inputs[i];
        tz_blob_clear(blob);
        if (!call->in[i]) continue;
        if (call->in[i]->kind != TAZZA_TENSOR)
            return tz_fail(call->err, TAZZA_BAD_TYPE, "input %d is %s; expected a tensor", i,
                           tz_show_data(call->in[i]).text);
        blob->kind = TAZZA_BLOB_TENSOR;
        blob->tensor = *call->in[i];
        blob->tensor.owner = NULL;
    }
    return TAZZA_OK;
}

static tazza_status take_outputs(const tz_call *call, const instance *node) {
    for (int i = 0; i < call->out_count; i++) {
        const tazza_value *result = tazza_blob_tensor(node->op->info.outputs[i]);
        if (!call->out[i]) continue;
        if (!result) return tz_fail(call->err, TAZZA_BAD_TYPE, "it gave no tensor as output %d", i);
        if (!covers(node->outputs[i], result))
            return tz_fail(call->err, TAZZA_BAD_TYPE, "output %d is %s, but it inferred %s", i,
                           tz_show_data(result).text, tz_show(node->outputs[i]).text);
        *call->out[i] = tz_data_copy(call->results, result);
    }
    return TAZZA_OK;
}

static tazza_status run_unreported(const tz_call *call) {
    instance *node = NULL;
    TZ_TRY(open_instance(call, &node));
    TZ_TRY(lend_inputs(call, node->op));
    TZ_TRY(renew_promises(call, node));
    TZ_TRY(tz_operator_begin(node->op, tz_frame_stop(call->frame), call->err));
    TZ_TRY(tz_operator_perform(node->op, call->err));
    return take_outputs(call, node);
}

static tazza_status run_node(const tz_call *call) {
    return tz_blame(call->err, run_unreported(call), "%s", tz_show_node(call->node).text);
}

/* ---- Registering ---- */

enum { FIRST_SIZE = offsetof(tazza_operator_type, infer) + sizeof(void (*)(void)) };

static bool are_counts(int32_t least, int32_t most) {
    enum { MOST_LISTED = 4096 };
    return least >= 0 && least <= most && least <= MOST_LISTED &&
           (most <= MOST_LISTED || most == TAZZA_ANY_COUNT);
}

tazza_status tazza_operator_type_register(const tazza_operator_type *type, tazza_error *err) {
    static const tz_op as_node = {
        .schema = "(inputs?...: value) -> (outputs?...: value)",
        .attributes = TZ_ANY_ATTRIBUTES,
        .flags = TZ_OP_DYNAMIC | TZ_OP_ANY_RANK | TZ_OP_RANDOM, /* it may keep state */
        .infer = infer_node,
        .reference = run_node,
    };
    if (!type) return tz_fail(err, TAZZA_BAD_ARGUMENT, "the type is NULL");
    tazza_operator_type own = {0};
    TZ_TRY(tz_copy_known_fields(type, "tazza_operator_type", FIRST_SIZE, &own, sizeof own, err));
    if (!type->name || !*type->name || !type->run)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "an operator needs a name, and a function to run");
    if (!are_counts(type->min_inputs, type->max_inputs) ||
        !are_counts(type->min_outputs, type->max_outputs))
        return tz_fail(
            err, TAZZA_BAD_ARGUMENT,
            "%s: expected counts with 0 <= min <= max <= 4096, or a max of TAZZA_ANY_COUNT",
            type->name);
    if (type->engine && strpbrk(type->engine, ", "))
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "an engine's name holds no comma or space");
    if (own.engine && !*own.engine) own.engine = NULL;
    return tz_register(&own, &as_node, err);
}
