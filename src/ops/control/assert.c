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

static tazza_status assert_equal_infer(tz_infer *cx) {
    const tz_fact *found = cx->in[0], *expected = cx->in[1];
    int64_t count = tz_fact_count(found), other = tz_fact_count(expected);
    if (count == TZ_UNKNOWN || other == TZ_UNKNOWN) return TAZZA_OK;
    bool differ = count != other;
    for (int64_t i = 0; i < count && !differ && (found->value || found->elements); i++)
        differ =
            tz_dim_conflicts(cx->arena, tz_fact_element(found, i), tz_fact_element(expected, i));
    if (!differ) return TAZZA_OK;
    return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "%s is [%s]; expected [%s]",
                         tz_attr_string(cx->node, "message"), show_sizes(found).text,
                         show_sizes(expected).text);
}

/* The plan has made the check. */
static tazza_status planned_reference(const tz_call *call) {
    (void)call;
    return TAZZA_OK;
}

const tz_op tz_op_assert_equal = {
    .name = "tazza.AssertEqual",
    .schema = "(found: int64, expected: int64) -> ()",
    .attributes = "message: string",
    .doc = "Refuses two lists of sizes that differ; the message says what they are. It is left out "
           "of a model that is saved as ONNX.",
    .flags = TZ_OP_EFFECT,
    .shape_inputs = TZ_ALL_INPUTS,
    .infer = assert_equal_infer,
    .reference = planned_reference,
};

static tazza_status assert_sizes_infer(tz_infer *cx) {
    const tz_data *condition = cx->in[0]->value;
    for (int64_t i = 0; condition && i < condition->count; i++)
        if (!tz_get_i64(condition, i))
            return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "%s", tz_attr_string(cx->node, "message"));
    return TAZZA_OK;
}

const tz_op tz_op_assert_sizes = {
    .name = "tazza.AssertSizes",
    .schema = "(condition: bool) -> ()",
    .attributes = "message: string",
    .doc = "tazza.Assert for a condition that follows from sizes, and so is checked once for each "
           "plan and not in every run.",
    .flags = TZ_OP_EFFECT,
    .shape_inputs = TZ_ALL_INPUTS,
    .infer = assert_sizes_infer,
    .reference = planned_reference,
};
