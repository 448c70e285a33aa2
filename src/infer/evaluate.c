/* One node on real sizes, and on real data. */
#include "infer/interpreter.h"

static tazza_status check_static(const tz_node *node, int output, const tz_fact *fact,
                                 tazza_error *err) {
    int64_t dims[TZ_MAX_RANK], count = 0;
    if (!fact || !tz_fact_is_static(fact, dims))
        return tz_node_fail(err, TAZZA_BAD_SHAPE, node,
                            "output %d would be %s: a size overflows, or is not defined", output,
                            tz_show(fact).text);
    if (!tz_count_elements(fact->rank, dims, &count))
        return tz_node_fail(err, TAZZA_BAD_SHAPE, node, "output %d would be %s, which is too large",
                            output, tz_show(fact).text);
    return TAZZA_OK;
}

tazza_status tz_infer_static(tz_arena *arena, const tz_node *node, const tz_fact *const *in,
                             const tz_fact **out, tazza_error *err) {
    tz_infer cx = {.arena = arena,
                   .node = node,
                   .in_count = node->input_count,
                   .out_count = node->output_count,
                   .in = in,
                   .out = out,
                   .err = err};
    for (int i = 0; i < node->output_count; i++) out[i] = NULL;
    TZ_TRY(node->op->infer(&cx));
    for (int i = 0; i < node->output_count; i++) {
        if (!node->outputs[i]) continue;
        TZ_TRY(check_static(node, i, out[i], err));
        if (out[i]->elements) out[i] = tz_fact_settle(arena, out[i]);
    }
    return TAZZA_OK;
}

/* Tells whether the kernel has anything left to do. */
static tazza_status shape_outputs(const tz_call *call, tz_data **out, bool *needed) {
    const tz_node *node = call->node;
    const tz_fact **facts = TZ_NEW(call->scratch, const tz_fact *, tz_slots(call->in_count));
    const tz_fact **shapes = TZ_NEW(call->scratch, const tz_fact *, tz_slots(call->out_count));
    for (int i = 0; i < call->in_count; i++)
        if (call->in[i]) facts[i] = tz_fact_of(call->scratch, call->in[i], true);
    TZ_TRY(tz_infer_static(call->scratch, node, facts, shapes, call->err));
    for (int i = 0; i < call->out_count; i++) {
        if (!node->outputs[i]) continue;
        if ((node->op->flags & TZ_OP_SHAPE_ONLY) && shapes[i]->value) {
            tz_data copy = tz_data_copy(call->results, shapes[i]->value);
            out[i] = tz_arena_copy(call->results, &copy, 1, sizeof copy);
            continue;
        }
        int64_t dims[TZ_MAX_RANK];
        tz_fact_is_static(shapes[i], dims);
        out[i] = tz_tensor_create(call->results, shapes[i]->dtype, shapes[i]->rank, dims);
        *needed |= out[i]->count > 0;
    }
    return TAZZA_OK;
}

static tazza_status evaluate(tz_call *call, const tz_data *const *in, const tz_data **out) {
    const tz_node *node = call->node;
    const tz_data **inputs = TZ_NEW(call->scratch, const tz_data *, tz_slots(call->in_count));
    tz_data **outputs = TZ_NEW(call->scratch, tz_data *, tz_slots(call->out_count));
    for (int i = 0; i < call->in_count; i++)
        if (in[i]) inputs[i] = tz_data_aligned(call->scratch, in[i]);
    call->in = inputs;
    call->out = outputs;
    bool needed = node->op->flags & TZ_OP_DYNAMIC;
    for (int i = 0; needed && i < call->out_count; i++)
        if (node->outputs[i]) outputs[i] = TZ_NEW(call->results, tz_data, 1);
    if (!needed) TZ_TRY(shape_outputs(call, outputs, &needed));
    if (needed) TZ_TRY(node->op->reference(call));
    for (int i = 0; i < call->out_count; i++) {
        /* Strings and items may be shared with the inputs, which need not last. */
        bool shares =
            outputs[i] && (outputs[i]->kind != TAZZA_TENSOR || outputs[i]->dtype == TAZZA_STRING);
        out[i] = shares ? tz_data_keep(call->results, outputs[i], false) : outputs[i];
    }
    return TAZZA_OK;
}

tazza_status tz_evaluate(tz_arena *arena, const tz_node *node, const tz_data *const *in,
                         const tz_data **out, tazza_error *err) {
    if (!node->op->reference || tz_node_subgraph(node, 0))
        return tz_node_fail(err, TAZZA_UNSUPPORTED, node, "it cannot be run on its own");
    tz_call call = {.node = node,
                    .in_count = node->input_count,
                    .out_count = node->output_count,
                    .scratch = tz_arena_child(arena),
                    .results = arena,
                    .err = err};
    tazza_status status = evaluate(&call, in, out);
    tz_arena_release(call.scratch);
    return status;
}
