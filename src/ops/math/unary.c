/* Mathematical functions of one element. */
#include <math.h>

#include "ops/math/elementwise.h"

#define FUNCTION(id, name, schema, function, doc) \
    TZ_ELEMENTWISE_OP(id, name, schema, NULL, 0, tz_infer_same, doc, .unary = (function))

static const char float_x[] = "(X: T) -> (Y: T); T: float";
static const char float_input[] = "(input: T) -> (output: T); T: float";
static const char number_input[] = "(input: T) -> (output: T); T: number";

static double reciprocal(double x) { return 1 / x; }

FUNCTION(reciprocal, "Reciprocal", float_x, reciprocal, "One divided by each element.");
FUNCTION(sqrt, "Sqrt", float_x, sqrt, "Square root of each element; NaN for a negative one.");
FUNCTION(floor, "Floor", float_x, floor, "Rounds each element down to a whole number.");
FUNCTION(ceil, "Ceil", float_x, ceil, "Rounds each element up to a whole number.");
FUNCTION(round, "Round", float_x, rint, "Rounds to the nearest whole number, and halves to even.");
FUNCTION(exp, "Exp", float_input, exp, "e to the power of each element.");
FUNCTION(expm1, "Expm1", float_input, expm1, "exp(x) - 1, accurate near zero.");
FUNCTION(log, "Log", float_input, log, "Natural logarithm of each element.");
FUNCTION(log1p, "Log1p", float_input, log1p, "log(1 + x), accurate near zero.");
FUNCTION(erf, "Erf", number_input, erf, "The error function of each element.");
FUNCTION(sin, "Sin", float_input, sin, "Sine of each element, in radians.");
FUNCTION(cos, "Cos", float_input, cos, "Cosine of each element, in radians.");
FUNCTION(tan, "Tan", float_input, tan, "Tangent of each element, in radians.");
FUNCTION(asin, "Asin", float_input, asin, "Inverse sine of each element.");
FUNCTION(acos, "Acos", float_input, acos, "Inverse cosine of each element.");
FUNCTION(atan, "Atan", float_input, atan, "Inverse tangent of each element.");
FUNCTION(sinh, "Sinh", float_input, sinh, "Hyperbolic sine of each element.");
FUNCTION(cosh, "Cosh", float_input, cosh, "Hyperbolic cosine of each element.");
FUNCTION(tanh, "Tanh", float_input, tanh, "Hyperbolic tangent of each element.");
FUNCTION(asinh, "Asinh", float_input, asinh, "Inverse hyperbolic sine of each element.");
FUNCTION(acosh, "Acosh", float_input, acosh, "Inverse hyperbolic cosine of each element.");
FUNCTION(atanh, "Atanh", float_input, atanh, "Inverse hyperbolic tangent of each element.");

static double neg_real(double x) { return -x; }
static int64_t neg_integer(int64_t x) { return (int64_t) - (uint64_t)x; }
static tz_dim neg_element(tz_infer *cx, const tz_dim *x) {
    return tz_dim_sub(cx->arena, tz_dim_of(0), x[0]);
}
TZ_SYMBOLIC_INFER(neg, tz_infer_same)
TZ_ELEMENTWISE_OP(neg, "Neg", "(X: T) -> (Y: T); T: float|signed", NULL, 0, neg_infer,
                  "Each element with its sign reversed.", .unary = neg_real,
                  .integer_unary = neg_integer);

static int64_t abs_signed(int64_t x) { return x < 0 ? neg_integer(x) : x; }
static int64_t abs_unsigned(int64_t x) { return x; }
static tz_dim abs_element(tz_infer *cx, const tz_dim *x) {
    return tz_dim_max(cx->arena, x[0], neg_element(cx, x));
}
TZ_SYMBOLIC_INFER(abs, tz_infer_same)
TZ_ELEMENTWISE_OP(abs, "Abs", "(X: T) -> (Y: T); T: number", NULL, 0, abs_infer,
                  "Magnitude of each element.", .unary = fabs,
                  .integer_unary = tz_is_signed(call->in[0]->dtype) ? abs_signed : abs_unsigned);

static double sign(double x) { return isnan(x) ? x : (x > 0) - (x < 0); }
FUNCTION(sign, "Sign", number_input, sign, "-1, 0 or 1, by the sign of each element. NaN stays.");

static const char float_test[] =
    "(X: T) -> (Y: bool); T: float|float8_e4m3fn|float8_e4m3fnuz|float8_e5m2|float8_e5m2fnuz";

static double is_nan(double x) { return isnan(x) != 0; }
TZ_ELEMENTWISE_OP(is_nan, "IsNaN", float_test, NULL, 0, tz_infer_predicate,
                  "True where an element is NaN.", .unary = is_nan);

static double is_inf(double x, const double *detect) { return isinf(x) && detect[x > 0] != 0; }
TZ_ELEMENTWISE_OP(is_inf, "IsInf", float_test, "detect_negative: int = 1, detect_positive: int = 1",
                  0, tz_infer_predicate, "True where an element is an infinity of a chosen sign.",
                  .tuned = is_inf,
                  .parameters = {(double)tz_attr_int(call->node, "detect_negative"),
                                 (double)tz_attr_int(call->node, "detect_positive")});
