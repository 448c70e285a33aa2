/* The public abstract values, as a C program uses them. */
#include "check.h"

#include "tazza/abstract.h"

static tazza_error err;
static tazza_abstract *made[128];
static size_t made_count;

/* A place for a result, which is freed after the test. */
static tazza_abstract **slot(void) { return &made[made_count++]; }

static const tazza_abstract *last(tazza_status status) {
    expect_ok(status, &err);
    return made[made_count - 1];
}

static int free_made(void **state) {
    (void)state;
    while (made_count) tazza_abstract_free(made[--made_count]);
    return 0;
}

static const tazza_abstract *integer(int64_t value) {
    return last(tazza_abstract_scalar(TAZZA_INT64, &value, slot(), &err));
}

static const tazza_abstract *matrix(tazza_dtype dtype, const char *rows, int64_t columns) {
    tazza_dim dims[] = {{.expression = rows}, {.value = columns}};
    return last(tazza_abstract_tensor(dtype, 2, dims, NULL, slot(), &err));
}

static const tazza_abstract *pair(tazza_abstract_kind kind, const tazza_abstract *a,
                                  const tazza_abstract *b) {
    const tazza_abstract *parts[] = {a, b};
    int64_t length = kind == TAZZA_ABSTRACT_MAP ? 1 : 2;
    return last(tazza_abstract_create(kind, NULL, parts, length, slot(), &err));
}

static void expect_text(const tazza_abstract *a, tazza_abstract_view view, const char *expected) {
    char text[128];
    tazza_abstract_text(a, view, text, sizeof text);
    assert_string_equal(text, expected);
}

static void test_reading(void **state) {
    (void)state;
    const tazza_abstract *item = NULL;
    const tazza_abstract *t =
        pair(TAZZA_ABSTRACT_TUPLE, integer(1), matrix(TAZZA_FLOAT32, "1 + N", 3));
    expect_text(t, TAZZA_VIEW_ALL, "tuple(int64=1, float32[N + 1,3])");
    expect_text(t, TAZZA_VIEW_TYPE, "tuple(int64, float32)");
    expect_text(t, TAZZA_VIEW_SHAPE, "tuple((), [N + 1,3])");
    char cut[4];
    assert_int_equal(tazza_abstract_text(t, TAZZA_VIEW_TYPE, cut, sizeof cut), 21);
    assert_string_equal(cut, "tup");

    expect_ok(tazza_abstract_index(t, -1, &item, &err), &err);
    assert_string_equal(tazza_abstract_dims(item)[0].expression, "N + 1");
    assert_int_equal(tazza_abstract_dims(item)[1].value, 3);
    assert_int_equal(tazza_abstract_index(t, 2, &item, &err), TAZZA_BAD_ARGUMENT);
    assert_null(item);
    assert_null(tazza_abstract_part(t, 2));
}

static void test_values_round_trip(void **state) {
    (void)state;
    tazza_value *value = NULL;
    const tazza_abstract *open = pair(TAZZA_ABSTRACT_LIST, integer(1), matrix(TAZZA_INT8, "N", 1));
    expect_ok(tazza_abstract_value(open, &value, &err), &err);
    assert_null(value);

    const tazza_abstract *map = pair(TAZZA_ABSTRACT_MAP, integer(4), integer(5));
    expect_ok(tazza_abstract_value(map, &value, &err), &err);
    assert_int_equal(*(int64_t *)tazza_value_data(tazza_value_item(value, 1)), 5);
    const tazza_abstract *again = last(tazza_abstract_constant(value, slot(), &err));
    tazza_value_free(value);
    assert_true(tazza_abstract_equal(map, again));
    assert_int_equal(tazza_abstract_hash(map), tazza_abstract_hash(again));
}

static void test_a_real_tuple_stays_a_tuple(void **state) {
    (void)state;
    tazza_value *none = NULL, *tuple = NULL;
    expect_ok(tazza_value_create(TAZZA_NONE, NULL, 0, &none, &err), &err);
    expect_ok(tazza_value_create(TAZZA_TUPLE, &none, 1, &tuple, &err), &err);
    expect_text(last(tazza_abstract_constant(tuple, slot(), &err)), TAZZA_VIEW_ALL, "tuple(none)");
    tazza_value_free(tuple);
    tazza_value_free(none);
}

static void test_operations(void **state) {
    (void)state;
    const tazza_abstract *x = matrix(TAZZA_FLOAT32, "N", 3), *y = matrix(TAZZA_FLOAT32, "N", 5);
    expect_text(last(tazza_abstract_join(x, y, slot(), &err)), TAZZA_VIEW_ALL, "float32[N,?]");
    const tazza_abstract *axis = integer(-1);
    expect_text(last(tazza_abstract_reduce_shape(x, axis, slot(), &err)), TAZZA_VIEW_ALL,
                "float32[N,1]");
    const tazza_abstract *concat =
        last(tazza_abstract_create(TAZZA_ABSTRACT_FUNCTION, "Concat axis=1", &x, 1, slot(), &err));
    expect_text(last(tazza_abstract_call(concat, &y, 1, 1, slot(), &err)), TAZZA_VIEW_ALL,
                "float32[N,8]");
}

static void test_refusals(void **state) {
    (void)state;
    tazza_abstract *out = NULL;
    const tazza_abstract *nested = integer(1), *missing = NULL;
    assert_int_equal(tazza_abstract_scalar(TAZZA_UNDEFINED, NULL, &out, &err), TAZZA_BAD_TYPE);
    assert_int_equal(tazza_abstract_tensor(TAZZA_INT8, 1, NULL, NULL, &out, &err),
                     TAZZA_BAD_ARGUMENT);
    assert_int_equal(tazza_abstract_create((tazza_abstract_kind)99, NULL, NULL, 0, &out, &err),
                     TAZZA_BAD_ARGUMENT);
    assert_int_equal(tazza_abstract_create(TAZZA_ABSTRACT_LIST, NULL, &missing, 1, &out, &err),
                     TAZZA_BAD_ARGUMENT);
    assert_int_equal(tazza_abstract_join(nested, NULL, &out, NULL), TAZZA_BAD_ARGUMENT);
    for (int depth = 0; depth < 64; depth++)
        nested = last(tazza_abstract_create(TAZZA_ABSTRACT_LIST, NULL, &nested, 1, slot(), &err));
    assert_int_equal(tazza_abstract_create(TAZZA_ABSTRACT_LIST, NULL, &nested, 1, &out, &err),
                     TAZZA_UNSUPPORTED);
    assert_null(out);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(test_reading, free_made),
        cmocka_unit_test_teardown(test_values_round_trip, free_made),
        cmocka_unit_test_teardown(test_a_real_tuple_stays_a_tuple, free_made),
        cmocka_unit_test_teardown(test_operations, free_made),
        cmocka_unit_test_teardown(test_refusals, free_made),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
