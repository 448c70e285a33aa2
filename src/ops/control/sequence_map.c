#include "ops/control/body.h"

#include <inttypes.h>

#define UNEVEN "input %d has %" PRId64 " items, but input 0 has %" PRId64

static tazza_status map_infer(tz_infer *cx) {
    int given = tz_argument_count(cx->node);
    TZ_TRY(tz_check_body(cx, "body", given, cx->out_count));
    const tz_fact *first;
    TZ_TRY(tz_infer_list(cx, 0, &first));
    const tz_fact **arguments = tz_arena_copy(cx->arena, cx->in, (size_t)given, sizeof(tz_fact *));
    const tz_fact **results = TZ_NEW(cx->arena, const tz_fact *, cx->out_count);
    for (int i = 0; i < given; i++) {
        const tz_fact *list = cx->in[i];
        if (list->kind != TZ_FACT_LIST) continue;
        if (list->length != first->length && list->length >= 0 && first->length >= 0)
            return tz_infer_fail(cx, TAZZA_BAD_SHAPE, UNEVEN, i, list->length, first->length);
        TZ_TRY(tz_any_item(cx, list, &arguments[i]));
        if (arguments[i]->kind == TZ_FACT_NEVER)
            arguments[i] = tz_fact_tensor(cx->arena, list->dtype, TZ_UNKNOWN, NULL);
    }
    cx->subgraph(cx, tz_attr_graph(cx->node, "body"), arguments, results);
    if (first->length > 0) TZ_TRY(tz_body_failure(cx, "body"));
    for (int i = 0; i < cx->out_count; i++)
        cx->out[i] = tz_list_of(cx->arena, results[i]->dtype, first->length, results[i]);
    return TAZZA_OK;
}

static tazza_status map_reference(const tz_call *call) {
    TZ_TRY(tz_call_require(call, 0, TAZZA_LIST));
    int given = tz_argument_count(call->node);
    int64_t length = call->in[0]->count;
    for (int i = 1; i < given; i++)
        if (call->in[i]->kind == TAZZA_LIST && call->in[i]->count != length)
            return tz_call_fail(call, TAZZA_BAD_SHAPE, UNEVEN, i, call->in[i]->count, length);
    const tz_graph *body = tz_attr_graph(call->node, "body");
    for (int i = 0; i < call->out_count; i++) {
        tazza_dtype dtype = body->outputs.items[i].value->fact->dtype;
        *call->out[i] = tz_container(call->results, TAZZA_LIST, dtype, length);
    }

    tz_data *arguments = TZ_NEW(call->scratch, tz_data, given);
    tz_data *results = TZ_NEW(call->scratch, tz_data, call->out_count);
    for (int64_t item = 0; item < length; item++) {
        for (int i = 0; i < given; i++)
            arguments[i] =
                call->in[i]->kind == TAZZA_LIST ? tz_items(call->in[i])[item] : *call->in[i];
        TZ_TRY(call->subgraph(call, body, arguments, results));
        for (int i = 0; i < call->out_count; i++) {
            if (results[i].kind != TAZZA_TENSOR)
                return tz_call_fail(call, TAZZA_BAD_TYPE,
                                    "output %d of body is %s, but must be a tensor", i,
                                    tz_show_data(&results[i]).text);
            tz_items(call->out[i])[item] = tz_data_copy(call->results, &results[i]);
            call->out[i]->dtype = results[i].dtype;
        }
    }
    return TAZZA_OK;
}

const tz_op tz_op_sequence_map = {
    .name = "SequenceMap",
    .schema = "(input_sequence: value, additional_inputs?...: value) -> (out_sequence...: value)",
    .attributes = "body: graph",
    .doc = "Runs body on each item of a list, and gives a list for each of its outputs. Further "
           "inputs are lists of the same length, of which body gets one item, or tensors, which it "
           "gets whole.",
    .flags = TZ_CONTROL_FLAGS,
    .infer = map_infer,
    .reference = map_reference,
};
