/* Mathematical functions of one element. */
#include <math.h>

#include "ops/derivatives.h"
#include "ops/math/elementwise.h"

/* `slope` is the gradient of x, as in TZ_SLOPE. */
#define FUNCTION(id, name, schema, function, doc, slope)                               \
    TZ_SLOPE(id, slope)                                                                \
    TZ_DIFFERENTIABLE_OP(id, id##_gradient, name, schema, NULL, 0, tz_infer_same, doc, \
                         .unary = (function))
#define STEPS(id, name, schema, function, doc)                                            \
    TZ_DIFFERENTIABLE_OP(id, tz_zero_gradient, name, schema, NULL, 0, tz_infer_same, doc, \
                         .unary = (function))

static const char float_x[] = "(X: T) -> (Y: T); T: float";
static const char float_input[] = "(input: T) -> (output: T); T: float";
static const char number_input[] = "(input: T) -> (output: T); T: number";

static double reciprocal(double x) { return 1 / x; }

static tz_value *square_plus(tz_grad *g, tz_value *x, double number) {
    return tz_with(g, "Add", tz_square(g, x), number);
}
static tz_value *other_leg(tz_grad *g, tz_value *x) {
    return tz_unary(g, "Sqrt", tz_one_minus(g, tz_square(g, x)));
}
static tz_value *bell(tz_grad *g, tz_value *x) {
    return tz_unary(g, "Exp", tz_unary(g, "Neg", tz_square(g, x)));
}

FUNCTION(reciprocal, "Reciprocal", float_x, reciprocal, "One divided by each element.",
         tz_mul(g, dy, tz_unary(g, "Neg", tz_square(g, y))));
FUNCTION(sqrt, "Sqrt", float_x, sqrt, "Square root of each element; NaN for a negative one.",
         tz_div(g, dy, tz_add(g, y, y)));
STEPS(floor, "Floor", float_x, floor, "Rounds each element down to a whole number.");
STEPS(ceil, "Ceil", float_x, ceil, "Rounds each element up to a whole number.");
STEPS(round, "Round", float_x, rint, "Rounds to the nearest whole number, and halves to even.");
FUNCTION(exp, "Exp", float_input, exp, "e to the power of each element.", tz_mul(g, dy, y));
FUNCTION(expm1, "Expm1", float_input, expm1, "exp(x) - 1, accurate near zero.",
         tz_mul(g, dy, tz_with(g, "Add", y, 1)));
FUNCTION(log, "Log", float_input, log, "Natural logarithm of each element.", tz_div(g, dy, x));
FUNCTION(log1p, "Log1p", float_input, log1p, "log(1 + x), accurate near zero.",
         tz_div(g, dy, tz_with(g, "Add", x, 1)));
FUNCTION(erf, "Erf", number_input, erf, "The error function of each element.",
         tz_mul(g, dy, tz_with(g, "Mul", bell(g, x), M_2_SQRTPI)));
FUNCTION(sin, "Sin", float_input, sin, "Sine of each element, in radians.",
         tz_mul(g, dy, tz_unary(g, "Cos", x)));
FUNCTION(cos, "Cos", float_input, cos, "Cosine of each element, in radians.",
         tz_mul(g, dy, tz_unary(g, "Neg", tz_unary(g, "Sin", x))));
FUNCTION(tan, "Tan", float_input, tan, "Tangent of each element, in radians.",
         tz_mul(g, dy, square_plus(g, y, 1)));
FUNCTION(asin, "Asin", float_input, asin, "Inverse sine of each element.",
         tz_div(g, dy, other_leg(g, x)));
FUNCTION(acos, "Acos", float_input, acos, "Inverse cosine of each element.",
         tz_div(g, tz_unary(g, "Neg", dy), other_leg(g, x)));
FUNCTION(atan, "Atan", float_input, atan, "Inverse tangent of each element.",
         tz_div(g, dy, square_plus(g, x, 1)));
FUNCTION(sinh, "Sinh", float_input, sinh, "Hyperbolic sine of each element.",
         tz_mul(g, dy, tz_unary(g, "Cosh", x)));
FUNCTION(cosh, "Cosh", float_input, cosh, "Hyperbolic cosine of each element.",
         tz_mul(g, dy, tz_unary(g, "Sinh", x)));
FUNCTION(tanh, "Tanh", float_input, tanh, "Hyperbolic tangent of each element.",
         tz_mul(g, dy, tz_one_minus(g, tz_square(g, y))));
FUNCTION(asinh, "Asinh", float_input, asinh, "Inverse hyperbolic sine of each element.",
         tz_div(g, dy, tz_unary(g, "Sqrt", square_plus(g, x, 1))));
FUNCTION(acosh, "Acosh", float_input, acosh, "Inverse hyperbolic cosine of each element.",
         tz_div(g, dy, tz_unary(g, "Sqrt", square_plus(g, x, -1))));
FUNCTION(atanh, "Atanh", float_input, atanh, "Inverse hyperbolic tangent of each element.",
         tz_div(g, dy, tz_one_minus(g, tz_square(g, x))));

static double neg_real(double x) { return -x; }
static int64_t neg_integer(int64_t x) { return (int64_t) - (uint64_t)x; }
static tz_dim neg_element(tz_infer *cx, const tz_dim *x) {
    return tz_dim_sub(cx->arena, tz_dim_of(0), x[0]);
}
TZ_SYMBOLIC_INFER(neg, tz_infer_same)
TZ_SLOPE(neg, tz_unary(g, "Neg", dy))
TZ_DIFFERENTIABLE_OP(neg, neg_gradient, "Neg", "(X: T) -> (Y: T); T: float|signed", NULL, 0,
                     neg_infer, "Each element with its sign reversed.", .unary = neg_real,
                     .integer_unary = neg_integer);

static int64_t abs_signed(int64_t x) { return x < 0 ? neg_integer(x) : x; }
static int64_t abs_unsigned(int64_t x) { return x; }
static tz_dim abs_element(tz_infer *cx, const tz_dim *x) {
    return tz_dim_max(cx->arena, x[0], neg_element(cx, x));
}
TZ_SYMBOLIC_INFER(abs, tz_infer_same)
TZ_SLOPE(abs, tz_where(g, tz_with(g, "Less", x, 0), tz_unary(g, "Neg", dy),
                       tz_where(g, tz_with(g, "Greater", x, 0), dy, NULL)))
TZ_DIFFERENTIABLE_OP(abs, abs_gradient, "Abs", "(X: T) -> (Y: T); T: number", NULL, 0, abs_infer,
                     "Magnitude of each element.", .unary = fabs,
                     .integer_unary = tz_is_signed(call->in[0]->dtype) ? abs_signed : abs_unsigned);

static double sign(double x) { return isnan(x) ? x : (x > 0) - (x < 0); }
STEPS(sign, "Sign", number_input, sign, "-1, 0 or 1, by the sign of each element. NaN stays.");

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
