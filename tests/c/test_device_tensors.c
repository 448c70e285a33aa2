/* The tensors of tazza/device.h, on OpenCL or what TAZZA_GPU names. More are tested in Python. */
#include <stdlib.h>
#include <string.h>

#include "engine.h"
#include "gpu.h"
#include "tazza/device.h"

static tazza_error err;

static const char *device(void) { return getenv("TAZZA_GPU") ? getenv("TAZZA_GPU") : "opencl"; }

static tazza_value *on_device(int64_t count) {
    tazza_value *value = NULL;
    expect_ok(tazza_device_tensor(device(), TAZZA_FLOAT32, 1, &count, &value, &err), &err);
    return value;
}

/* Every `step`th float of the host's. */
static tazza_status copy(tazza_value *value, float *floats, int64_t step, bool uploads) {
    tazza_value *host = NULL;
    const int64_t stride = step * (int64_t)sizeof(float);
    expect_ok(
        tazza_tensor_wrap(TAZZA_FLOAT32, 1, tazza_value_dims(value), &stride, floats, &host, &err),
        &err);
    const tazza_status status =
        uploads ? tazza_device_copy(value, host, &err) : tazza_device_copy(host, value, &err);
    tazza_value_free(host);
    return status;
}

static void test_copies_follow_strides(void **state) {
    (void)state;
    require_device(device(), NULL);
    float given[] = {1, 2, 3, 4}, got[6] = {0};
    tazza_value *first = on_device(2), *second = on_device(2), *longer = on_device(3);
    expect_contains(tazza_value_device(first, NULL), device());
    expect_ok(copy(first, given, 2, true), &err);
    expect_ok(tazza_device_copy(second, first, &err), &err);
    expect_ok(copy(second, got, 3, false), &err);
    assert_memory_equal(got, ((float[]){1, 0, 0, 3, 0, 0}), sizeof got);
    assert_int_equal(tazza_device_copy(longer, first, &err), TAZZA_BAD_SHAPE);
    expect_contains(err.message, "cannot copy float32[2] to float32[3]");
    tazza_value_free(first);
    tazza_value_free(second);
    tazza_value_free(longer);
}

static void test_two_tensors_carry_a_growing_state(void **state) {
    (void)state;
    require_device(device(), NULL);
    const char *const lists[] = {device(), "cpu"};
    enum { RUNS = 9 };
    for (size_t b = 0; b < TZ_COUNT(lists); b++) {
        tazza_session *session = session_of("x = float32[N]; y = Concat(x,x) axis=0; > y",
                                            (tazza_options){.backends = lists[b], .threads = 1});
        tazza_value *both[] = {on_device(2), on_device(0)};
        float floats[2 << RUNS] = {5, 7};
        expect_ok(copy(both[0], floats, 1, true), &err);
        for (int run = 0; run < RUNS; run++)
            expect_ok(tazza_session_run(session, &both[run % 2], 1, &both[1 - run % 2], 1, &err),
                      &err);
        assert_int_equal(tazza_session_run(session, both, 1, both, 1, &err), TAZZA_BAD_ARGUMENT);
        tazza_session_free(session);
        assert_int_equal(tazza_value_count(both[RUNS % 2]), TZ_COUNT(floats));
        expect_ok(copy(both[RUNS % 2], floats, 1, false), &err);
        for (size_t i = 0; i < TZ_COUNT(floats); i++) assert_true(floats[i] == (i % 2 ? 7 : 5));
        tazza_value_free(both[0]);
        tazza_value_free(both[1]);
    }
}

static void test_a_loan_outlives_its_tensor(void **state) {
    (void)state;
    require_device(device(), NULL);
    float given[] = {1, 2, 3}, got[3] = {0};
    tazza_value *lender = on_device(3), *borrower = NULL;
    struct DLManagedTensorVersioned *loan = NULL;
    expect_ok(tazza_device_to_dlpack(lender, &loan, &err), &err);
    expect_ok(tazza_device_from_dlpack(loan, &borrower, &err), &err);
    expect_ok(copy(lender, given, 1, true), &err);
    tazza_value_free(lender);
    expect_ok(copy(borrower, got, 1, false), &err);
    assert_memory_equal(got, given, sizeof got);
    tazza_value_free(borrower);
}

static void test_refusals(void **state) {
    (void)state;
    require_device(device(), NULL);
    const struct {
        const char *device;
        int64_t count;
        tazza_status status;
        const char *message;
    } cases[] = {
        {NULL, 1, TAZZA_BAD_ARGUMENT, "expected cuda or opencl"},
        {"cpu", 1, TAZZA_BAD_ARGUMENT, "expected cuda or opencl"},
        {"opencl:", 1, TAZZA_BAD_ARGUMENT, "expected cuda or opencl"},
        {"OpenCL:99", 1, TAZZA_UNSUPPORTED, "opencl:99: it is not available"},
        {device(), -1, TAZZA_BAD_SHAPE, "negative"},
        {device(), (int64_t)1 << 40, TAZZA_NO_MEMORY, "hold at most"},
    };
    for (size_t i = 0; i < TZ_COUNT(cases); i++) {
        tazza_value *value = NULL;
        assert_int_equal(
            tazza_device_tensor(cases[i].device, TAZZA_FLOAT32, 1, &cases[i].count, &value, &err),
            cases[i].status);
        expect_contains(err.message, cases[i].message);
        assert_null(value);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_copies_follow_strides),
        cmocka_unit_test(test_two_tensors_carry_a_growing_state),
        cmocka_unit_test(test_a_loan_outlives_its_tensor),
        cmocka_unit_test(test_refusals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
