/* Optionals. An empty one is none, and a full one is its content. */
#include "ops/sequence/containers.h"

static tazza_status optional_infer(tz_infer *cx) {
    if (!cx->in[0] && !tz_attr_find(cx->node, "type"))
        return tz_infer_fail(cx, TAZZA_BAD_MODEL, "has neither an input nor a type");
    cx->out[0] = cx->in[0] ? cx->in[0] : &tz_fact_none;
    return TAZZA_OK;
}

static tazza_status optional_reference(const tz_call *call) {
    *call->out[0] = call->in[0] ? tz_call_keep(call, call->in[0])
                                : tz_container(call->results, TAZZA_NONE, TAZZA_UNDEFINED, 0);
    return TAZZA_OK;
}

const tz_op tz_op_optional = {
    .name = "Optional",
    .schema = "(input?: value) -> (output: value)",
    .attributes = "type?: type",
    .doc = "An optional that holds the input or, without one, an empty optional of the given type.",
    .flags = TZ_OP_DYNAMIC | TZ_OP_ANY_RANK,
    .infer = optional_infer,
    .reference = optional_reference,
};

static tazza_status has_element_infer(tz_infer *cx) {
    tz_fact_kind kind = cx->in[0] ? cx->in[0]->kind : TZ_FACT_NONE;
    if (kind == TZ_FACT_OPTIONAL || kind == TZ_FACT_ANY)
        return tz_infer_tensor(cx, 0, TAZZA_BOOL, 0, NULL);
    cx->out[0] =
        tz_fact_of(cx->arena, tz_tensor_scalar(cx->arena, TAZZA_BOOL, kind != TZ_FACT_NONE), true);
    return TAZZA_OK;
}

static tazza_status has_element_reference(const tz_call *call) {
    bool full = call->in[0] && call->in[0]->kind != TAZZA_NONE;
    tz_set_i64(tz_call_output(call, 0, TAZZA_BOOL, 0, NULL), 0, full);
    return TAZZA_OK;
}

const tz_op tz_op_optional_has_element = {
    .name = "OptionalHasElement",
    .schema = "(input?: value) -> (output: bool)",
    .doc = "False if the input is absent or an empty optional, and true otherwise.",
    .flags = TZ_OP_DYNAMIC | TZ_OP_ANY_RANK,
    .infer = has_element_infer,
    .reference = has_element_reference,
};

static tazza_status get_element_infer(tz_infer *cx) {
    const tz_fact *input = cx->in[0];
    if (input->kind == TZ_FACT_NONE)
        return tz_infer_fail(cx, TAZZA_BAD_DATA, "the optional is empty");
    cx->out[0] = input->kind == TZ_FACT_OPTIONAL ? input->items[0] : input;
    return TAZZA_OK;
}

static tazza_status get_element_reference(const tz_call *call) {
    if (call->in[0]->kind == TAZZA_NONE)
        return tz_call_fail(call, TAZZA_BAD_DATA, "the optional is empty");
    return optional_reference(call);
}

const tz_op tz_op_optional_get_element = {
    .name = "OptionalGetElement",
    .schema = "(input: value) -> (output: value)",
    .doc = "The content of an optional, which must not be empty. A tensor or list passes through.",
    .flags = TZ_OP_DYNAMIC | TZ_OP_ANY_RANK,
    .infer = get_element_infer,
    .reference = get_element_reference,
};
