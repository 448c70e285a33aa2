/* The public builder, from C. tests/python/test_graph.py covers its edits and its validation. */
#include <tazza/graph.h>

#include "engine.h"

typedef struct made {
    tazza_graph *graph, *clone, *loaded;
    tazza_model *model, *again;
    tazza_session *session;
    tazza_abstract *found;
} made;

static void free_made(const made *m) {
    tazza_graph_free(m->graph);
    tazza_graph_free(m->clone);
    tazza_graph_free(m->loaded);
    tazza_model_free(m->model);
    tazza_model_free(m->again);
    tazza_session_free(m->session);
    tazza_abstract_free(m->found);
}

/* LeakyRelu(x * w) with a slope of 0.5, connected out of order, and passed through every copy. */
static tazza_status make(made *m, const tazza_options *options, const tazza_value *w,
                         tazza_error *err) {
    tazza_edge *in[2], *product, *y;
    tazza_node *leaky;
    TZ_TRY(tazza_graph_create(options, &m->graph, err));
    tazza_graph *g = m->graph;
    const tazza_dim dims[] = {{.expression = "N"}, {.value = 3000}};
    TZ_TRY(tazza_graph_add(g, "LeakyRelu alpha=3", "leaky", NULL, 0, &y, 1, &leaky, err));
    TZ_TRY(tazza_graph_add_input(g, "x", TAZZA_FLOAT32, 2, dims, &in[0], err));
    TZ_TRY(tazza_graph_add_constant(g, NULL, w, &in[1], err));
    TZ_TRY(tazza_graph_add(g, "Mul", "scale", in, 2, &product, 1, NULL, err));
    TZ_TRY(tazza_graph_connect(g, leaky, 0, product, err));
    const tazza_attribute slope = {"alpha", TAZZA_ATTRIBUTE_FLOAT, .value.f = 0.5};
    TZ_TRY(tazza_graph_set_attribute(g, leaky, &slope, err));
    TZ_TRY(tazza_graph_add_output(g, "y", y, err));
    TZ_TRY(tazza_graph_declare(g, y, TAZZA_FLOAT32, 2, dims, err));
    TZ_TRY(tazza_graph_declare(g, product, TAZZA_FLOAT32, 2, dims, err));
    TZ_TRY(tazza_graph_clone(g, &m->clone, err));
    TZ_TRY(tazza_graph_prune(m->clone, err));
    TZ_TRY(tazza_graph_validate(m->clone, TAZZA_VALIDATE_ONLY, err));
    TZ_TRY(tazza_graph_infer(g, product, &m->found, err));
    TZ_TRY(tazza_graph_build(m->clone, &m->model, err));
    TZ_TRY(tazza_graph_from_model(m->model, &m->loaded, err));
    TZ_TRY(tazza_graph_build(m->loaded, &m->again, err));
    return tazza_session_create(m->again, options, &m->session, err);
}

static void test_a_graph_runs_and_each_allocation_may_fail(void **state) {
    (void)state;
    uint64_t seed = 1;
    tazza_value *w = FLOATS(&seed, 3000), *x = FLOATS(&seed, 2, 3000), *outputs[2] = {0};
    ledger book;
    const tazza_options options = {.size = sizeof options,
                                   .allocator = &book.allocator,
                                   .extra_outputs = (const char *[]){"scale", NULL}};
    tazza_error err;
    made m = {0};
    for (int64_t fault = 1;; fault++) {
        ledger_open(&book);
        book.fail_from = book.fail_to = fault;
        const tazza_status status = make(&m, &options, w, &err);
        if (!status) break;
        if (status != TAZZA_NO_MEMORY) fail_msg("%s", err.message);
        free_made(&m);
        m = (made){0};
        assert_int_equal(book.blocks, 0);
    }
    assert_true(book.fail_to > book.calls);
    book.fail_to = 0;
    assert_string_equal(tazza_node_name(tazza_graph_node(m.graph, 0)), "leaky");
    assert_string_equal(tazza_node_name(tazza_graph_node(m.clone, 0)), "scale");
    assert_string_equal(tazza_abstract_dims(m.found)[0].expression, "N");
    tazza_session *session = m.session;
    m.session = NULL;
    free_made(&m);

    expect_ok(tazza_session_run(session, &x, 1, outputs, 2, &err), &err);
    for (int64_t i = 0; i < x->count; i++) {
        const float product = (float)tz_get_f64(x, i) * (float)tz_get_f64(w, i % 3000);
        assert_true(tz_get_f64(outputs[1], i) == product);
        assert_true(tz_get_f64(outputs[0], i) == (product < 0 ? product / 2 : product));
    }
    tazza_session_free(session);
    tazza_value *values[] = {w, x, outputs[0], outputs[1]};
    for (size_t i = 0; i < TZ_COUNT(values); i++) tazza_value_free(values[i]);
    assert_int_equal(book.blocks, 0);
}

static void test_null_arguments_are_refused(void **state) {
    (void)state;
    tazza_graph *g;
    tazza_edge *edge;
    tazza_model *model;
    tazza_error err;
    expect_ok(tazza_graph_create(NULL, &g, &err), &err);
    const tazza_status statuses[] = {
        tazza_graph_add_input(NULL, "x", TAZZA_FLOAT32, 0, NULL, &edge, NULL),
        tazza_graph_add_input(g, NULL, TAZZA_FLOAT32, 0, NULL, &edge, NULL),
        tazza_graph_add_input(g, "x", TAZZA_FLOAT32, 2, NULL, &edge, NULL),
        tazza_graph_add_input(g, "x", TAZZA_FLOAT32, 0, NULL, NULL, NULL),
        tazza_graph_add_constant(g, "w", NULL, &edge, NULL),
        tazza_graph_add(g, NULL, NULL, NULL, 0, NULL, 1, NULL, NULL),
        tazza_graph_add(g, "Relu", NULL, NULL, 1, NULL, 1, NULL, NULL),
        tazza_graph_add_output(g, "y", NULL, NULL),
        tazza_graph_connect(g, NULL, 0, NULL, NULL),
        tazza_graph_set_attribute(g, NULL, NULL, NULL),
        tazza_graph_replace(g, NULL, NULL, NULL),
        tazza_graph_validate(g, (tazza_validation)7, NULL),
        tazza_graph_build(NULL, &model, NULL),
    };
    for (size_t i = 0; i < TZ_COUNT(statuses); i++)
        if (statuses[i] != TAZZA_BAD_ARGUMENT) fail_msg("call %zu gave %d", i, statuses[i]);
    tazza_graph_free(g);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_graph_runs_and_each_allocation_may_fail),
        cmocka_unit_test(test_null_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
