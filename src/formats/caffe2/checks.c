/* Refusing what Caffe2 refuses: now if that can be seen, else in the run. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "formats/caffe2/context.h"
#include "ops/ops.h"

bool tz_c2_expect(tz_c2_context *c, bool condition, const char *format, ...) {
    if (condition) return !tz_c2_failed(c);
    char reason[sizeof c->b->err->message];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    tz_builder_fail(c->b, TAZZA_BAD_MODEL, "%s", reason);
    return false;
}

static const char *name_input(tz_c2_context *c, int input) {
    return tz_format(c->b->arena, "input %d (\"%s\")", input, c->op->inputs.items[input]);
}

bool tz_c2_refuse_unknown_rank(tz_c2_context *c, int input) {
    tz_builder_fail(c->b, TAZZA_UNSUPPORTED,
                    "the rank of %s is not known before the run; a workspace can run such a net",
                    name_input(c, input));
    return false;
}

bool tz_c2_expect_rank(tz_c2_context *c, int input, int least, int most) {
    const tz_value *x = c->in[input];
    if (!x || (tz_c2_rank(x) >= least && tz_c2_rank(x) <= most)) return !tz_c2_failed(c);
    if (tz_c2_rank(x) == TZ_UNKNOWN) return tz_c2_refuse_unknown_rank(c, input);
    tz_label range = {0};
    if (most >= TZ_MAX_RANK)
        tz_label_add(&range, " or more");
    else if (most > least)
        tz_label_add(&range, " to %d", most);
    tz_builder_fail(c->b, TAZZA_BAD_SHAPE, "%s is %s; expected a rank of %d%s",
                    name_input(c, input), tz_show(x->fact).text, least, range.text);
    return false;
}

bool tz_c2_expect_int8(tz_c2_context *c, int input) {
    if (c->in[input] && !c->in_int8[input].present)
        tz_builder_fail(c->b, TAZZA_BAD_TYPE, "%s is a plain tensor; expected an Int8 blob",
                        name_input(c, input));
    return !tz_c2_failed(c);
}

static bool emit_check(tz_c2_context *c, const tz_op *op, tz_inputs inputs, const char *message) {
    tz_builder *b = c->b;
    tz_node *node = tz_node_create(b->arena, b->graph, op, inputs.items, inputs.count, 0);
    tazza_string text = {tz_strdup(b->arena, message), strlen(message)};
    tz_attr_set(b->arena, node, (tz_attr){.name = "message", .type = TZ_ATTR_STRING, .s = text});
    tz_emit_node(b, node);
    return !tz_c2_failed(c);
}

static bool surely_equal(const tz_fact *a, const tz_fact *b) {
    int64_t count = tz_fact_count(a);
    if (count == TZ_UNKNOWN || count != tz_fact_count(b)) return false;
    for (int64_t i = 0; i < count; i++)
        if (!tz_dim_equal(tz_fact_element(a, i), tz_fact_element(b, i))) return false;
    return true;
}

bool tz_c2_expect_equal(tz_c2_context *c, tz_value *found, tz_value *expected, const char *what) {
    if (tz_c2_failed(c)) return false;
    return surely_equal(found->fact, expected->fact) ||
           emit_check(c, &tz_op_assert_equal, TZ_IN(found, expected), what);
}

static bool expect_all(tz_c2_context *c, const tz_op *op, tz_value *condition,
                       const char *message) {
    if (tz_c2_failed(c)) return false;
    const tz_data *known = condition->fact->value;
    bool holds = known != NULL;
    for (int64_t i = 0; holds && i < known->count; i++) holds = tz_get_i64(known, i);
    return holds || emit_check(c, op, TZ_IN(condition), message);
}

bool tz_c2_expect_true(tz_c2_context *c, tz_value *condition, const char *message) {
    return expect_all(c, &tz_op_assert, condition, message);
}

bool tz_c2_expect_sizes(tz_c2_context *c, tz_value *condition, const char *message) {
    return expect_all(c, &tz_op_assert_sizes, condition, message);
}

bool tz_c2_expect_same_shape(tz_c2_context *c, int input, int other) {
    if (!c->in[input] || !c->in[other]) return !tz_c2_failed(c);
    return tz_c2_expect_equal(c, tz_emit(c->b, TZ_IN(c->in[input]), "Shape"),
                              tz_emit(c->b, TZ_IN(c->in[other]), "Shape"),
                              tz_format(c->b->arena, "the shape of %s", name_input(c, input)));
}

bool tz_c2_expect_same_size(tz_c2_context *c, int input, int axis, int other, int other_axis) {
    if (!c->in[input] || !c->in[other]) return !tz_c2_failed(c);
    return tz_c2_expect_equal(
        c, tz_c2_size(c, c->in[input], axis), tz_c2_size(c, c->in[other], other_axis),
        tz_format(c->b->arena, "the size of axis %d of %s", axis, name_input(c, input)));
}

int tz_c2_axis(tz_c2_context *c, int64_t axis, int rank) {
    if (axis >= -rank && axis < rank) return (int)(axis < 0 ? axis + rank : axis);
    tz_builder_fail(c->b, TAZZA_BAD_SHAPE, "axis %lld is out of range for a rank of %d",
                    (long long)axis, rank);
    return 0;
}
