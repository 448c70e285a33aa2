/* Operators that a caller registers. */
#include <stdlib.h>
#include <string.h>

#include "nets.h"

/* test.Affine: y = x * scale + the number of its earlier runs. */
typedef struct affine {
    float scale;
    int64_t runs, lie;
} affine;

static int alive;

static tazza_status affine_create(tazza_operator *op, void **state, tazza_error *e) {
    affine a = {.scale = 2};
    TZ_TRY(tazza_argument_float(op, "scale", &a.scale, e));
    TZ_TRY(tazza_argument_int(op, "lie", &a.lie, e));
    *state = memcpy(malloc(sizeof a), &a, sizeof a);
    alive++;
    return TAZZA_OK;
}

static void affine_destroy(void *state) {
    alive--;
    free(state);
}

static tazza_status affine_run(tazza_operator *op, void *state, tazza_error *e) {
    const tazza_operator_info *info = tazza_operator_describe(op);
    const tazza_value *x = tazza_blob_tensor(info->inputs[0]);
    affine *a = state;
    if (!x || tazza_value_dtype(x) != TAZZA_FLOAT32) return TAZZA_BAD_TYPE;
    void *y;
    TZ_TRY(tazza_blob_resize(info->outputs[0], a->lie ? TAZZA_INT32 : TAZZA_FLOAT32,
                             tazza_value_rank(x), tazza_value_dims(x), &y, e));
    for (int64_t i = 0; i < tazza_value_count(x); i++)
        ((float *)y)[i] = ((const float *)tazza_value_data(x))[i] * a->scale + (float)a->runs;
    a->runs++;
    return TAZZA_OK;
}

static tazza_status affine_infer(const tazza_operator *op, const tazza_abstract *const *inputs,
                                 tazza_abstract **outputs, tazza_error *e) {
    (void)op;
    return tazza_abstract_clone(inputs[0], &outputs[0], e);
}

static const tazza_operator_type affine_type = {
    .size = sizeof affine_type,
    .name = "test.Affine",
    .doc = "Scales, and counts its runs.",
    .min_inputs = 1,
    .max_inputs = 2,
    .min_outputs = 1,
    .max_outputs = 1,
    .in_place = true,
    .create = affine_create,
    .run = affine_run,
    .destroy = affine_destroy,
    .infer = affine_infer,
};

static tazza_status decline(tazza_operator *op, void **state, tazza_error *e) {
    (void)op, (void)state, (void)e;
    return TAZZA_UNSUPPORTED;
}

static int register_types(void **state) {
    (void)state;
    tazza_operator_type type = affine_type;
    OK(tazza_operator_type_register(&type, &err));
    type.name = "Relu";
    type.engine = "DOUBLING";
    OK(tazza_operator_type_register(&type, &err));
    type.engine = "PICKY";
    type.create = decline;
    OK(tazza_operator_type_register(&type, &err));
    return 0;
}

static void test_it_has_a_schema_and_state(void **state) {
    (void)state;
    FEED("x", 1, 2);
    tazza_operator *op = operator_of("x = test.Affine(x) arg { name: 'scale' f: 10 }");
    OK(tazza_operator_run(op, &err));
    OK(tazza_operator_run(op, &err));
    HOLDS("x", 101, 201);
    feed_list("x", TAZZA_INT32, NUMBERS(1));
    FAILS(tazza_operator_run(op, &err), TAZZA_BAD_TYPE, "test.Affine(x) -> (x): its kernel failed");
    tazza_operator_free(op);
    FAILS(run_operator("y = test.Affine(x,x,x)"), TAZZA_BAD_MODEL, "3 inputs; expected 1 to 2");
    FAILS(run_operator("y = test.Affine(x) arg { name: 'scale' i: 1 }"), TAZZA_BAD_TYPE,
          "argument \"scale\" is an int; expected a float");
    assert_int_equal(alive, 0);

    tazza_operator_type type = {.size = sizeof type};
    assert_true(tazza_operator_type_find("test.Affine", &type) && type.max_inputs == 2);
    assert_string_equal(type.doc, affine_type.doc);
    size_t count = 0;
    while (tazza_operator_type_name(count)) count++;
    assert_string_equal(tazza_operator_type_name(count - 1), "test.Affine");
    FAILS(tazza_operator_type_register(&affine_type, &err), TAZZA_BAD_ARGUMENT, "already");
    type = affine_type;
    type.name = "Save";
    FAILS(tazza_operator_type_register(&type, &err), TAZZA_BAD_ARGUMENT, "already");

    struct {
        tazza_operator_type type;
        int64_t later;
    } newer = {affine_type, 1};
    newer.type.size = sizeof newer;
    FAILS(tazza_operator_type_register(&newer.type, &err), TAZZA_UNSUPPORTED, "does not have");
    newer.later = 0;
    FAILS(tazza_operator_type_register(&newer.type, &err), TAZZA_BAD_ARGUMENT, "already");
}

static void test_it_reads_its_definition(void **state) {
    (void)state;
    FEED("x", 1);
    tazza_net *net = net_of(
        net_text("y = test.Affine(x) name: 'n' arg { name: 'i' i: 3 } arg { name: 's' s: 'ab' }"
                 "  arg { name: 'is' ints: 4 ints: 5 } arg { name: 'fs' floats: 0.5 }"
                 "  arg { name: 'ss' strings: 'c' } arg { name: 'none' } arg { name: 'net' n { } };"
                 "device_option { device_type: 1 device_id: 2 random_seed: 3 }"));
    const tazza_operator *op = tazza_net_operator(net, 0);
    const tazza_operator_info *info = tazza_operator_describe(op);
    assert_true(info->device_type == 1 && info->device_id == 2 && info->random_seed == 3);
    OK(tazza_workspace_run_operator(workspace, info->definition.data, info->definition.size, &err));
    HOLDS("y", 2);

    const tazza_argument_type types[] = {
        TAZZA_ARGUMENT_INT,     TAZZA_ARGUMENT_STRING, TAZZA_ARGUMENT_INTS,  TAZZA_ARGUMENT_FLOATS,
        TAZZA_ARGUMENT_STRINGS, TAZZA_ARGUMENT_EMPTY,  TAZZA_ARGUMENT_OTHER, TAZZA_ARGUMENT_ABSENT};
    for (size_t i = 0; i < TZ_COUNT(types); i++)
        assert_int_equal(tazza_argument_type_of(op, tazza_argument_name(op, i)), types[i]);
    const int64_t *ints = NULL;
    const float *floats = NULL;
    const tazza_string *strings = NULL;
    tazza_string text = {0};
    size_t count = 9;
    OK(tazza_argument_ints(op, "absent", &ints, &count, &err));
    assert_int_equal(count, 9);
    OK(tazza_argument_ints(op, "is", &ints, &count, &err));
    assert_true(count == 2 && ints[1] == 5);
    OK(tazza_argument_floats(op, "fs", &floats, &count, &err));
    OK(tazza_argument_strings(op, "ss", &strings, &count, &err));
    OK(tazza_argument_string(op, "s", &text, &err));
    assert_true(floats[0] == 0.5F && *strings->data == 'c' && text.size == 2);
    OK(tazza_argument_floats(op, "none", &floats, &count, &err));
    assert_int_equal(count, 0);
    FAILS(tazza_argument_floats(op, "is", &floats, &count, &err), TAZZA_BAD_TYPE, "list of ints");
    tazza_net_free(net);
}

static void test_engines_fall_back_and_the_choice_is_recorded(void **state) {
    (void)state;
    static const struct {
        const char *asked, *chosen;
        double result;
    } cases[] = {
        {"", "", 0},      {"CUDNN", "", 0},           {"DOUBLING", "DOUBLING", -2},
        {"PICKY", "", 0}, {"ref,DOUBLING", "ref", 0}, {"CUDNN,PICKY,DOUBLING", "DOUBLING", -2},
    };
    FEED("x", -1);
    for (size_t i = 0; i < TZ_COUNT(cases); i++) {
        tazza_operator *op =
            operator_of(tz_format(&texts, "y = Relu(x) engine: '%s'", cases[i].asked));
        assert_string_equal(tazza_operator_describe(op)->engine, cases[i].chosen);
        OK(tazza_operator_run(op, &err));
        HOLDS("y", cases[i].result);
        tazza_operator_free(op);
    }
    FAILS(run_operator("y = Relu(x,x) engine: 'DOUBLING'"), TAZZA_BAD_MODEL, "expected 1");
}

static tz_graph *graph_with(tz_attr attr) {
    tz_graph *graph = sketch(&texts, "x = float32[N]; a = test.Affine(x); y = Add(a,x); > y", NULL);
    tz_attr_set(&texts, graph->nodes.items[0], attr);
    return graph;
}

static void test_it_is_a_node_of_a_graph_and_is_held_to_its_inference(void **state) {
    (void)state;
    FEED("x", 1, 2);
    tazza_value *x = (tazza_value *)tazza_blob_tensor(blob("x")), *y = NULL;
    tazza_session *session;
    OK(session_try(graph_with((tz_attr){"scale", TZ_ATTR_FLOAT, .f = 3}), (tazza_options){0},
                   &session, &err));
    OK(tazza_session_run(session, &x, 1, &y, 1, &err));
    expect_elements(y, NUMBERS(4, 8));
    FEED("x", 1, 2, 3);
    OK(tazza_session_run(session, &x, 1, &y, 1, &err));
    expect_elements(y, NUMBERS(5, 9, 13));
    tazza_session_free(session);
    OK(session_try(graph_with((tz_attr){"lie", TZ_ATTR_INT, .i = 1}), (tazza_options){0}, &session,
                   &err));
    FAILS(tazza_session_run(session, &x, 1, &y, 1, &err), TAZZA_BAD_TYPE,
          "output 0 is int32[3], but it inferred float32[3]");
    tazza_session_free(session);
    tazza_value_free(y);
    assert_int_equal(alive, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WORKSPACE_TEST(test_it_has_a_schema_and_state),
        WORKSPACE_TEST(test_it_reads_its_definition),
        WORKSPACE_TEST(test_engines_fall_back_and_the_choice_is_recorded),
        WORKSPACE_TEST(test_it_is_a_node_of_a_graph_and_is_held_to_its_inference),
    };
    return cmocka_run_group_tests(tests, register_types, NULL);
}
