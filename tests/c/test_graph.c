/* Schemas, the builder, cloning and rewriting. */
#include <string.h>

#include "check.h"
#include "graph/builder.h"
#include "graph/schema.h"
#include "ops/ops.h"
#include "sketch.h"

static const tz_op sample = {
    .name = "Sample",
    .schema = "(a: T, b?: T, more?...: index) -> (y: T, z?: bool); T: float|int8",
    .attributes =
        "axis: int, gain: float = 0.1, mode: string = up (up|down), pads: ints = [1, -2], "
        "level?: int (0|2), names?: strings",
    .doc = "Does nothing.",
};

static tz_node *sample_node(tz_arena *arena, const char *present, int outputs) {
    tz_graph *graph = tz_graph_create(arena, NULL);
    tz_node *node = tz_node_create(arena, graph, &sample, NULL, (int)strlen(present), outputs);
    for (int i = 0; present[i]; i++)
        if (present[i] == '+') node->inputs[i] = tz_value_create(arena, graph, NULL);
    return node;
}

static void test_node_check(void **state) {
    (void)state;
    static const struct {
        const char *inputs;
        int outputs;
        const char *attributes, *error;
    } rows[] = {
        {"+", 1, "axis=1", NULL},
        {"+-++", 2, "axis=1 mode=down level=2 names=[a,b]", NULL},
        {"-+", 1, "axis=1", "Sample (node 0): input 0 (a) is missing"},
        {"++-+", 1, "axis=1", "input 2 (more) is missing"},
        {"+", 0, "axis=1", "output 0 (y) is missing"},
        {"+", 3, "axis=1", "has 3 outputs, but takes at most 2"},
        {"+", 1, "", "attribute axis is missing"},
        {"+", 1, "axes=1", "unknown attribute \"axes\"; it takes axis, gain"},
        {"+", 1, "axis=one", "cannot read \"one\" as int"},
        {"+", 1, "axis=1 pads=[1,x]", "cannot read \"[1,x]\" as ints"},
        {"+", 1, "axis=1 mode=u", "mode is \"u\", but must be one of up|down"},
        {"+", 1, "axis=1 level=1", "level is 1, but must be one of 0|2"},
    };
    tz_arena arena = tz_arena_make(NULL);
    for (size_t i = 0; i < TZ_COUNT(rows); i++) {
        tazza_error err = {0};
        tz_node *node = sample_node(&arena, rows[i].inputs, rows[i].outputs);
        tazza_status status = tz_node_parse_attrs(&arena, node, rows[i].attributes, &err);
        if (!status) status = tz_node_check(&arena, node, &err);
        if (rows[i].error)
            expect_contains(err.message, rows[i].error);
        else
            expect_ok(status, &err);
    }
    tz_arena_release(&arena);
}

static void test_defaults_and_attribute_types(void **state) {
    (void)state;
    tz_arena arena = tz_arena_make(NULL);
    tazza_error err;
    tz_node *node = sample_node(&arena, "+", 1);
    tz_attr_set(&arena, node, (tz_attr){"axis", TZ_ATTR_FLOAT, 0, {.f = 1}});
    assert_int_equal(tz_node_check(&arena, node, &err), TAZZA_BAD_MODEL);
    expect_contains(err.message, "axis is of type float, but must be int");
    tz_attr_set(&arena, node, (tz_attr){"axis", TZ_ATTR_INT, 0, {.i = 1}});
    expect_ok(tz_node_check(&arena, node, &err), &err);
    int64_t count;
    assert_int_equal(tz_attr_ints(node, "pads", &count)[1], -2);
    assert_int_equal(count, 2);
    assert_true(tz_attr_float(node, "gain") == (double)0.1F);
    assert_string_equal(tz_attr_string(node, "mode"), "up");
    assert_null(tz_attr_find(node, "level"));
    tz_arena_release(&arena);
}

static void test_types(void **state) {
    (void)state;
    static const struct {
        tazza_dtype in[3];
        const char *error;
    } rows[] = {
        {{TAZZA_INT8, TAZZA_INT8, TAZZA_INT32}, NULL},
        {{TAZZA_UNDEFINED, TAZZA_BFLOAT16, TAZZA_INT64}, NULL},
        {{TAZZA_INT8, TAZZA_FLOAT32, TAZZA_INT64}, "but are int8[] and float32[]"},
        {{TAZZA_FLOAT8_E5M2, TAZZA_INT8, TAZZA_INT64},
         "must be float16, bfloat16, float32, float64 or int8"},
        {{TAZZA_INT8, TAZZA_INT8, TAZZA_UINT32}, "input 2 (more) is uint32[]"},
    };
    tz_arena arena = tz_arena_make(NULL);
    for (size_t i = 0; i < TZ_COUNT(rows); i++) {
        const tz_fact *in[3];
        for (int j = 0; j < 3; j++) in[j] = tz_fact_tensor(&arena, rows[i].in[j], 0, NULL);
        tazza_dtype out[2];
        tazza_error err = {0};
        tazza_status status = tz_node_check_types(sample_node(&arena, "+++", 2), in, out, &err);
        if (rows[i].error) {
            expect_contains(err.message, rows[i].error);
            continue;
        }
        expect_ok(status, &err);
        assert_int_equal(out[0], rows[i].in[1]);
        assert_int_equal(out[1], TAZZA_BOOL);
    }
    tz_arena_release(&arena);
}

static size_t count_of(const char *text, const char *part) {
    size_t count = 0;
    for (; text && (text = strstr(text, part)); text++) count++;
    return count;
}

/* A slip in a descriptor's text would end its parsing early, and so lose lines of its manual. */
static void test_every_descriptor(void **state) {
    (void)state;
    tz_arena arena = tz_arena_make(NULL);
    const tz_op *op;
    for (size_t i = 0; (op = tz_op_at(i)); i++) {
        assert_ptr_equal(tz_op_find(op->name), op);
        if (!op->doc || !(op->expand || (op->infer && op->reference)))
            fail_msg("%s is incomplete", op->name);
        tz_text text = {.arena = &arena};
        tz_op_describe(&text, op);
        const char *entries = op->doc && text.data ? text.data + strlen(op->doc) : "";
        if (count_of(entries, "\n  ") !=
                count_of(op->schema, ":") + count_of(op->attributes, ":") ||
            strstr(entries, ": \n") || strstr(entries, ":  "))
            fail_msg("%s is misspelt:%s", op->name, entries);
    }
    assert_null(tz_op_find(""));
    assert_null(tz_op_find("Con"));
    tz_arena_release(&arena);
}

static void test_builder_keeps_its_first_error(void **state) {
    (void)state;
    tz_arena arena = tz_arena_make(NULL);
    tazza_error err;
    tz_builder b = {&arena,
                    tz_graph_create(&arena, NULL),
                    {"n", "Outer", 0},
                    .err = &err,
                    .find_op = tz_op_find};
    tz_value *x = tz_emit(&b, TZ_IN(TZ_INTS(&b, 1, 2)), "LeakyRelu alpha=%a", 0.25);
    assert_true(tz_attr_float(x->producer, "alpha") == 0.25);
    x = tz_emit(&b, TZ_IN(tz_emit(&b, TZ_IN(x), "Nonesuch")), "Relu bad=1");
    assert_ptr_equal(x->fact, &tz_fact_any);
    assert_int_equal(b.graph->nodes.count, 1);
    assert_string_equal(err.message, "Outer \"n\": it needs the unknown operator Nonesuch");
    tz_arena_release(&arena);
}

static void test_clone_outlives_the_original(void **state) {
    (void)state;
    static const char *const branches[] = {"x=float32[]; y=Transpose(x) perm=[1,0]; >y",
                                           "x=float32[]; >x"};
    tz_arena first = tz_arena_make(NULL), second = tz_arena_make(NULL);
    tz_graph *graph = tz_graph_clone(
        &second, sketch(&first, "c=bool[]; x=float32[N,2]; y=If(c|x); >y", branches));
    tz_arena_release(&first);
    assert_string_equal(sketch_operators(&second, graph), "If{Transpose}{}");
    assert_string_equal(tz_show(graph->inputs.items[1].declared).text, "float32[N,2]");
    const tz_node *node = graph->outputs.items[0].value->producer;
    assert_string_equal(node->inputs[1]->name, "x");
    assert_int_equal(tz_attr_ints(tz_node_subgraph(node, 0)->nodes.items[0], "perm", NULL)[0], 1);
    tz_arena_release(&second);
}

static bool drop_negations(tz_builder *b, tz_node *node, void *uses_seen) {
    (void)b;
    if (node->op == &tz_op_add) *(int *)uses_seen = node->inputs[0]->uses;
    if (node->op == &tz_op_neg) tz_replace(node->outputs[0], node->inputs[0]);
    return node->op == &tz_op_neg;
}

static void test_rewrite(void **state) {
    (void)state;
    tz_arena arena = tz_arena_make(NULL);
    tazza_error err;
    tz_graph *graph =
        sketch(&arena, "x=float32[2]; a=Neg(x); b=Neg(a); y=Add(b,b); dead=Exp(y); >y,a", NULL);
    bool changed = false;
    int uses = 0;
    expect_ok(
        tz_rewrite(&(tz_builder){&arena, graph, .err = &err}, drop_negations, &uses, &changed),
        &err);
    assert_true(changed);
    assert_int_equal(uses, 3);
    assert_string_equal(sketch_operators(&arena, graph), "Add");
    assert_ptr_equal(graph->outputs.items[1].value, graph->inputs.items[0].value);
    tz_arena_release(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_node_check),
        cmocka_unit_test(test_defaults_and_attribute_types),
        cmocka_unit_test(test_types),
        cmocka_unit_test(test_every_descriptor),
        cmocka_unit_test(test_builder_keeps_its_first_error),
        cmocka_unit_test(test_clone_outlives_the_original),
        cmocka_unit_test(test_rewrite),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
