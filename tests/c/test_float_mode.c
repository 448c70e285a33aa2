/* The caller's floating-point mode changes no result, and is left as it was. */
#include <fenv.h>

#include "specimens.h"
#include "tazza/expr.h"

typedef enum float_mode { UPWARD, TOWARD_ZERO, FLUSHING, TRAPPING, MODE_COUNT } float_mode;

static uint64_t vector_mode(void) {
#if defined(__x86_64__)
    return __builtin_ia32_stmxcsr() & ~0x3FU;
#elif defined(__aarch64__)
    return __builtin_aarch64_get_fpcr();
#else
    return 0;
#endif
}

static void enter_mode(float_mode mode) {
    feclearexcept(FE_ALL_EXCEPT);
    if (mode == UPWARD) fesetround(FE_UPWARD);
    if (mode == TOWARD_ZERO) fesetround(FE_TOWARDZERO);
    if (mode == TRAPPING) feenableexcept(FE_ALL_EXCEPT);
#if defined(__x86_64__)
    if (mode == FLUSHING) __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#elif defined(__aarch64__)
    if (mode == FLUSHING) __builtin_aarch64_set_fpcr(__builtin_aarch64_get_fpcr() | 1 << 24);
#endif
}

/* It must be as it was set. */
static void leave_mode(float_mode mode) {
    const uint64_t found[] = {vector_mode(), (uint64_t)fegetround(), (uint64_t)fegetexcept()};
    fesetenv(FE_DFL_ENV);
    enter_mode(mode);
    const uint64_t set[] = {vector_mode(), (uint64_t)fegetround(), (uint64_t)fegetexcept()};
    fesetenv(FE_DFL_ENV);
    assert_memory_equal(found, set, sizeof set);
}

static void test_the_floating_point_mode_changes_nothing_and_is_kept(void **state) {
    (void)state;
    for (float_mode mode = 0; mode < MODE_COUNT; mode++) {
        for (const specimen *s = specimens; s->path; s++) {
            tazza_session *session = specimen_open(s, 1), *none = NULL;
            values inputs = specimen_inputs(session, LARGE), got = {0};
            tazza_session_free(session);
            tazza_options tight = specimen_options(s, 1);
            tight.memory_limit = 5000;
            enter_mode(mode);
            session = specimen_open(s, 3);
            const tazza_status ran = specimen_run(session, &inputs, &got, NULL);
            const tazza_status refused = tazza_session_open(s->path, &tight, &none, NULL);
            tazza_session_free(session);
            leave_mode(mode);
            assert_true(!ran && refused == TAZZA_NO_MEMORY);
            expect_usual(s, LARGE, got);
            values_free(&inputs);
        }
    }
}

/* Enough elements that the pool's threads, which start in the caller's mode, get some. */
static void test_expressions_ignore_the_floating_point_mode(void **state) {
    (void)state;
    enum { COUNT = 1 << 19 };
    static const double factors[] = {0.7, 0.1, 1e-40};
    static float x[COUNT], y[COUNT];
    for (int i = 0; i < COUNT; i++) x[i] = (float)i / 3;
    for (float_mode mode = 0; mode < MODE_COUNT; mode++) {
        for (size_t f = 0; f < TZ_COUNT(factors); f++) {
            assert_int_equal(tazza_expr_set_threads(3, NULL), TAZZA_OK);
            const int64_t dims[] = {COUNT};
            enter_mode(mode);
            const tazza_status status = tazza_expr_assign(
                tazza_expr_tensor(TAZZA_FLOAT32, 1, dims, NULL, y), TAZZA_SET,
                tazza_expr_binary(TAZZA_MULTIPLY,
                                  tazza_expr_tensor(TAZZA_FLOAT32, 1, dims, NULL, x),
                                  tazza_expr_real(factors[f])),
                NULL);
            leave_mode(mode);
            assert_int_equal(status, TAZZA_OK);
            for (int i = 0; i < COUNT; i += 61) assert_true(y[i] == x[i] * (float)factors[f]);
        }
    }
    assert_int_equal(tazza_expr_set_threads(0, NULL), TAZZA_OK);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_floating_point_mode_changes_nothing_and_is_kept),
        cmocka_unit_test(test_expressions_ignore_the_floating_point_mode),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
