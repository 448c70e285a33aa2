/* The vector maths functions against libm in double precision, on each instruction set. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/machine.h"
#include "engine.h"

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }
static double gelu(double x) { return x * erfc(-x / M_SQRT2) / 2; }
static double gelu_tanh(double x) {
    return x * sigmoid(2 * sqrt(M_2_PI) * (x + 0.044715 * x * x * x));
}

static double selu(double x) { return 1.25 * (x < 0 ? 1.75 * expm1(x) : x); }
static double elu(double x) { return x < 0 ? 0.75 * expm1(x) : x; }
static double celu(double x) { return x < 0 ? 3 * expm1(x / 3) : x; }
static double softplus(double x) { return x > 700 ? x : log1p(exp(x)); }
static double mish(double x) { return x * tanh(softplus(x)); }
static double softsign(double x) { return x / (1 + fabs(x)); }
static double sign(double x) { return x > 0 ? 1 : x < 0 ? -1 : fabs(x); }
static double above_half(double x) { return x > 0.5 ? x : 0; }

static double cube(double x) { return pow(x, 3); }
static double to_minus_seventh(double x) { return pow(x, -7); }
static double to_fraction(double x) { return pow(x, 1.75); }
static double from_fraction(double x) { return pow(0.75, x); }
static double to_itself(double x) { return pow(x, x); }

/* An error may be `ulps` units in the last place, plus `absolute`. */
static const struct {
    const char *call;
    double (*exact)(double);
    double ulps, absolute;
} functions[] = {
    {"Exp(x)", exp, 2, 0},
    {"Log(x)", log, 2, 0},
    {"Tanh(x)", tanh, 3, 0},
    {"Erf(x)", erf, 3, 0},
    {"Sigmoid(x)", sigmoid, 3, 2e-38},
    {"Gelu(x)", gelu, 2, 3e-7},
    {"Gelu(x) approximate=tanh", gelu_tanh, 3, 1e-7},
    {"Sin(x)", sin, 2, 0},
    {"Cos(x)", cos, 2, 0},
    {"Tan(x)", tan, 4, 0},
    {"Atan(x)", atan, 2, 0},
    {"Expm1(x)", expm1, 3, 0},
    {"Log1p(x)", log1p, 2, 0},
    {"Elu(x) alpha=0.75", elu, 3, 0},
    {"Selu(x) alpha=1.75 gamma=1.25", selu, 3, 0},
    {"Celu(x) alpha=3", celu, 3, 0},
    {"Softplus(x)", softplus, 3, 2e-38},
    {"Mish(x)", mish, 5, 2e-36},
    {"Softsign(x)", softsign, 2, 0},
    {"Sign(x)", sign, 0, 0},
    {"ThresholdedRelu(x) alpha=0.5", above_half, 0, 0},
    {"Pow(x,3)", cube, 2, 0},
    {"Pow(x,-7)", to_minus_seventh, 2, 0},
    {"Pow(x,1.75)", to_fraction, 2, 0},
    {"Pow(0.75,x)", from_fraction, 2, 0},
    {"Pow(x,x)", to_itself, 2, 0},
    {"Floor(x)", floor, 0, 0},
    {"Ceil(x)", ceil, 0, 0},
    {"Round(x)", rint, 0, 0},
    {"Sqrt(x)", sqrt, 0.5, 0},
};

enum { COUNT = 1 << 17 };

/* Half are spread over all bit patterns, and half over the range where the functions bend. */
static tazza_value *arguments(void) {
    static const float special[] = {0,        -0.0F,   INFINITY,     NAN,     FLT_MAX,
                                    -FLT_MAX, FLT_MIN, FLT_TRUE_MIN, 0.5F,    -0.5F,
                                    1.5F,     88.72F,  88.73F,       -103.9F, -INFINITY};
    uint64_t seed = 1;
    tazza_value *x = FLOATS(&seed, COUNT);
    float *values = x->data;
    for (int i = 0; i < COUNT; i++) {
        uint32_t bits = (uint32_t)random_next(&seed);
        if (i % 2)
            memcpy(&values[i], &bits, sizeof bits);
        else
            values[i] *= i % 8 ? 7 : 110;
    }
    memcpy(values, special, sizeof special);
    return x;
}

static void test_errors_are_within_their_bounds(void **state) {
    (void)state;
    tazza_value *x = arguments(), *y = NULL;
    tz_arena arena = tz_arena_make(NULL);
    for (size_t variant = 0; variant < TZ_ISA_COUNT * TZ_COUNT(functions); variant++) {
        const size_t f = variant / TZ_ISA_COUNT;
        const char *isa = tz_isa_name((tz_isa)(variant % TZ_ISA_COUNT));
        setenv("TAZZA_ISA", isa, 1);
        tazza_session *session =
            session_of(tz_format(&arena, "x = float32[N]; y = %s; > y", functions[f].call),
                       (tazza_options){0});
        tazza_error err;
        expect_ok(tazza_session_run(session, &x, 1, &y, 1, &err), &err);
        for (int64_t i = 0; i < COUNT; i++) {
            const double at = tz_get_f64(x, i), got = tz_get_f64(y, i),
                         want = functions[f].exact(at);
            const float rounded = (float)want, size = fabsf(rounded);
            const double ulp = size < FLT_MAX ? nextafterf(size, INFINITY) - size : 0;
            bool right = isnan(want)
                             ? isnan(got)
                             : got == rounded || fabs(got - want) <= functions[f].ulps * ulp +
                                                                         functions[f].absolute;
            if (want == 0 && !functions[f].absolute) right &= !signbit(got) == !signbit(want);
            if (!right)
                fail_msg("%s on %s at %.9g is %.9g, expected %.9g", functions[f].call, isa, at, got,
                         want);
        }
        tazza_session_free(session);
    }
    tz_arena_release(&arena);
    tazza_value_free(x);
    tazza_value_free(y);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_errors_are_within_their_bounds)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
