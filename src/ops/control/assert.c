/* Checks that a format asks for, and that no other operator makes. */
#include "ops/support.h"

static tazza_status assert_reference(const tz_call *call) {
    const tz_data *condition = call->in[0];
    for (int64_t i = 0; i < condition->count; i++) {
        if (tz_get_i64(condition, i)) continue;
        tz_call_fail(call, TAZZA_BAD_DATA, "%s", tz_attr_string(call->node, "message"));
        if (condition->count > 1) tz_explain(call->err, " (at element %lld)", (long long)i);
        return TAZZA_BAD_DATA;
    }
    return TAZZA_OK;
}

static tazza_status assert_infer(tz_infer *cx) {
    (void)cx;
    return TAZZA_OK;
}

const tz_op tz_op_assert = {
    .name = "tazza.Assert",
    .schema = "(condition: bool) -> ()",
    .attributes = "message: string",
    .doc = "Ends the run with the message unless every element of condition is true. It is left "
           "out of a model that is saved as ONNX.",
    .flags = TZ_OP_EFFECT | TZ_OP_DYNAMIC | TZ_OP_ANY_RANK,
    .infer = assert_infer,
    .reference = assert_reference,
};

static tz_label show_sizes(const tz_fact *sizes) {
    tz_label label = {0};
    int64_t count = tz_fact_count(sizes);
    for (int64_t i = 0; i < tz_min(count, TZ_MAX_ELEMENTS); i++)
        tz_label_add(&label, "%s%s", i ? "," : "", tz_show_dim(tz_fact_element(sizes, i)).text);
    return label;
}

static tazza_status compare_sizes(tz_arena *arena, const tz_node *node, const tz_fact *found,
                                  const tz_fact *expected, tazza_error *err) {
    int64_t count = tz_fact_count(found), other = tz_fact_count(expected);
    if (count == TZ_UNKNOWN || other == TZ_UNKNOWN) return TAZZA_OK;
    bool differ = count != other;
    for (int64_t i = 0; i < count && !differ && (found->value || found->elements); i++)
        differ = tz_dim_conflicts(arena, tz_fact_element(found, i), tz_fact_element(expected, i));
    if (!differ) return TAZZA_OK;
    return tz_node_fail(err, TAZZA_BAD_SHAPE, node, "%s is [%s]; expected [%s]",
                        tz_attr_string(node, "message"), show_sizes(found).text,
                        show_sizes(expected).text);
}

static tazza_status assert_equal_infer(tz_infer *cx) {
    return compare_sizes(cx->arena, cx->node, cx->in[0], cx->in[1], cx->err);
}

static tazza_status assert_equal_reference(const tz_call *call) {
    if (tz_data_equal(call->in[0], call->in[1])) return TAZZA_OK;
    return compare_sizes(call->scratch, call->node, tz_fact_of(call->scratch, call->in[0], true),
                         tz_fact_of(call->scratch, call->in[1], true), call->err);
}

const tz_op tz_op_assert_equal = {
    .name = "tazza.AssertEqual",
    .schema = "(found: int64, expected: int64) -> ()",
    .attributes = "message: string",
    .doc = "Ends the run unless two lists of sizes are equal; the message says what they are. It "
           "is left out of a model that is saved as ONNX.",
    .flags = TZ_OP_EFFECT | TZ_OP_DYNAMIC,
    .infer = assert_equal_infer,
    .reference = assert_equal_reference,
};
