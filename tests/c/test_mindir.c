/* MindIR through the C interface: tuples and memory. */
#include "check.h"
#include "engine.h"

#define FIXTURES "tests/mindir/2.10/"

/* Each tensor holds the number of leaves up to it. */
static tazza_value *value_for(const tazza_port *port, int *leaves) {
    tazza_value *value = NULL, *items[4] = {0};
    size_t count = 0;
    tazza_error err;
    if (!port->items) {
        expect_ok(tazza_tensor_create(port->dtype, port->rank, port->dims, &value, &err), &err);
        ++*leaves;
        for (int64_t i = 0; i < value->count; i++) tz_set_i64(value, i, *leaves);
        return value;
    }
    for (; port->items[count]; count++) items[count] = value_for(port->items[count], leaves);
    expect_ok(tazza_value_create(port->kind, items, count, &value, &err), &err);
    while (count) tazza_value_free(items[--count]);
    return value;
}

typedef struct nested {
    ledger book;
    tazza_session *session;
    tazza_value *inputs[3], *outputs[2];
    tazza_error err;
} nested;

/* (x, (a, (b, c)), [d, e]) -> (x * a, [b + d]), c - e */
static tazza_status open_and_run(nested *n) {
    const tazza_options options = {
        .size = sizeof options, .allocator = &n->book.allocator, .threads = 1};
    TZ_TRY(tazza_session_open(FIXTURES "nested_inputs.mindir", &options, &n->session, &n->err));
    int leaves = 0;
    for (size_t i = 0; i < 3; i++)
        n->inputs[i] = value_for(tazza_session_input(n->session, i), &leaves);
    return tazza_session_run(n->session, n->inputs, 3, n->outputs, 2, &n->err);
}

static void close_nested(nested *n) {
    tazza_session_free(n->session);
    for (size_t i = 0; i < 3; i++) tazza_value_free(n->inputs[i]);
    for (size_t i = 0; i < 2; i++) tazza_value_free(n->outputs[i]);
    assert_int_equal(n->book.blocks, 0);
}

static void check_outputs(const nested *n) {
    const tazza_value *list = tazza_value_item(n->outputs[0], 1);
    assert_int_equal(tazza_value_kind(n->outputs[0]), TAZZA_TUPLE);
    assert_int_equal(tazza_value_kind(list), TAZZA_LIST);
    assert_int_equal(tazza_value_count(list), 1);
    assert_int_equal(tz_get_i64(tazza_value_item(n->outputs[0], 0), 5), 1 * 2);
    assert_int_equal(tz_get_i64(tazza_value_item(list, 0), 3), 3 + 5);
    assert_int_equal(tz_get_i64(n->outputs[1], 2), 4 - 6);
}

static void test_tuples_go_in_and_out_and_a_warm_run_allocates_nothing(void **state) {
    (void)state;
    nested n = {0};
    ledger_open(&n.book);
    expect_ok(open_and_run(&n), &n.err);
    check_outputs(&n);
    assert_null(tazza_session_input(n.session, 3));
    assert_string_equal(tazza_session_output(n.session, 0)->items[1]->items[0]->name,
                        "output_0.1.0");
    expect_ok(tazza_session_run(n.session, n.inputs, 3, n.outputs, 2, &n.err), &n.err);
    const int64_t calls = n.book.calls;
    expect_ok(tazza_session_run(n.session, n.inputs, 3, n.outputs, 2, &n.err), &n.err);
    assert_int_equal(n.book.calls, calls);
    check_outputs(&n);

    assert_int_equal(tazza_session_run(n.session, n.inputs, 2, n.outputs, 2, &n.err),
                     TAZZA_BAD_ARGUMENT);
    expect_contains(n.err.message, "missing input \"more.0\"");
    expect_ok(tazza_session_run(n.session, n.inputs, 3, n.outputs, 2, &n.err), &n.err);
    check_outputs(&n);
    close_nested(&n);
}

static void test_each_allocation_may_fail(void **state) {
    (void)state;
    for (int64_t failing = 1;; failing++) {
        nested n = {0};
        ledger_open(&n.book);
        n.book.fail_from = n.book.fail_to = failing;
        const tazza_status status = open_and_run(&n);
        if (status) assert_int_equal(status, TAZZA_NO_MEMORY);
        if (status) assert_null(n.outputs[0]);
        if (!status) check_outputs(&n);
        close_nested(&n);
        if (n.book.calls < failing) break;
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_tuples_go_in_and_out_and_a_warm_run_allocates_nothing),
        cmocka_unit_test(test_each_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
