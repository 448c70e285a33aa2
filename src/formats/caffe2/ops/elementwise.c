/* Arithmetic on each element. */
#include <float.h>

#include "formats/caffe2/ops/broadcast.h"

static void binary(tz_c2_context *c) {
    c->out[0] = tz_c2_broadcast(c, c->in[0], c->in[1], c->schema->name);
}

static void power(tz_c2_context *c) {
    if (c->in[1]) {
        if (!tz_c2_bool(c, "broadcast", false)) tz_c2_expect_same_shape(c, 1, 0);
        binary(c);
    } else if (tz_c2_needs(c, "exponent")) {
        tz_value *exponent = tz_c2_scalar(c, c->in[0], tz_c2_float(c, "exponent", 0));
        c->out[0] = tz_emit(c->b, TZ_IN(c->in[0], exponent), "Pow");
    }
}

static void sum(tz_c2_context *c) {
    tz_value *y = c->in_count > 1 ? c->in[0] : tz_emit(c->b, TZ_IN(c->in[0]), "Identity");
    for (int i = 1; i < c->in_count && tz_c2_expect_same_shape(c, i, 0); i++)
        y = tz_emit(c->b, TZ_IN(y, c->in[i]), "Add");
    c->out[0] = y;
}

static void mean(tz_c2_context *c) {
    sum(c);
    c->out[0] = tz_emit(c->b, TZ_IN(c->out[0], tz_c2_scalar(c, c->in[0], c->in_count)), "Div");
}

static void scale(tz_c2_context *c) {
    tz_value *factor = tz_c2_scalar(c, c->in[0], tz_c2_float(c, "scale", 1));
    c->out[0] = tz_emit(c->b, TZ_IN(c->in[0], factor), "Mul");
}

static tz_value *clamp(tz_c2_context *c, float least, float most) {
    tz_value *x = c->in[0];
    return tz_emit(c->b, TZ_IN(x, tz_c2_scalar(c, x, least), tz_c2_scalar(c, x, most)), "Clip");
}

static void clip(tz_c2_context *c) {
    c->out[0] = clamp(c, tz_c2_float(c, "min", -FLT_MAX), tz_c2_float(c, "max", FLT_MAX));
}

static void square(tz_c2_context *c) {
    c->out[0] = tz_emit(c->b, TZ_IN(c->in[0], c->in[0]), "Mul");
}

static void reciprocal_root(tz_c2_context *c) {
    c->out[0] = tz_emit(c->b, TZ_IN(tz_emit(c->b, TZ_IN(c->in[0]), "Sqrt")), "Reciprocal");
}

static void modulo(tz_c2_context *c) {
    int64_t divisor = tz_c2_long(c, "divisor", 0);
    tz_c2_expect(c, divisor, "it needs a divisor that is not zero");
    tazza_dtype own = tz_c2_type(c->in[0]), wide = divisor == (int32_t)divisor ? own : TAZZA_INT64;
    tz_data *by = tz_tensor_create(c->b->arena, wide, 0, NULL);
    tz_set_i64(by, 0, divisor);
    tz_value *y = tz_emit(c->b, TZ_IN(tz_c2_cast(c, c->in[0], wide), tz_emit_constant(c->b, by)),
                          "Mod fmod=%d", !tz_c2_bool(c, "sign_follow_divisor", false));
    c->out[0] = tz_c2_cast(c, y, own);
}

static void logit(tz_c2_context *c) {
    float margin = tz_c2_float(c, "eps", 1e-6F);
    tz_c2_expect(c, margin > 0 && margin < 0.5, "eps is %g; expected between 0 and 0.5", margin);
    tz_value *p = clamp(c, margin, 1 - margin);
    tz_value *rest = tz_emit(c->b, TZ_IN(tz_c2_scalar(c, c->in[0], 1), p), "Sub");
    c->out[0] = tz_emit(c->b, TZ_IN(tz_emit(c->b, TZ_IN(p, rest), "Div")), "Log");
}

#define NUMBERS "float32|float64|index"

#define BINARY(op, pairs, text, result)                                                        \
    {                                                                                          \
        .name = (op), .signature = "(A: T, B: T) -> (C: T); T: " NUMBERS, .in_place = (pairs), \
        .doc = (text), .arguments = TZ_C2_BROADCAST_ARGUMENTS,                                 \
        .example = "A = int32([[7, -7], [9, 4]])\nB = int32([2, 3])\n"                         \
                   "C = " op "(A, B, broadcast=1, axis=0)\nC == int32(" result ")\n",          \
        .translate = binary, .any_rank = true,                                                 \
    }

static void extreme(tz_c2_context *c) {
    c->out[0] = tz_emit(c->b, (tz_inputs){c->in, c->in_count}, "%s" TZ_ALL_TIES, c->schema->name);
}

#define VARIADIC(op, types, function, text, result)                                     \
    {                                                                                   \
        .name = (op), .signature = "(X...: T) -> (Y: T); T: " types, .in_place = "0>0", \
        .doc = (text),                                                                  \
        .example = "A = float32([1, 6])\nB = float32([3, 2])\nY = " op                  \
                   "(A, B)\nY == float32(" result ")\n",                                \
        .translate = (function), .any_rank = true,                                      \
    }

#define UNARY(op, types, pairs, function, onnx, text, result)                                      \
    {                                                                                              \
        .name = (op), .signature = "(X: T) -> (Y: T); T: " types, .in_place = (pairs),             \
        .doc = (text), .example = "X = float32([0.25, 0.5, 1])\nY = " op "(X)\nY == " result "\n", \
        .translate = (function), .detail = (onnx), .any_rank = true,                               \
    }
#define PLAIN(op, pairs, text, result) UNARY(op, "float32", pairs, tz_c2_plain, NULL, text, result)

static const tz_c2_schema schemas[] = {
    BINARY("Add", "0>0 1>0", "A + B.", "[[9, -5], [12, 7]]"),
    BINARY("Sub", "0>0 1>0", "A - B.", "[[5, -9], [6, 1]]"),
    BINARY("Mul", "0>0 1>0", "A * B.", "[[14, -14], [27, 12]]"),
    BINARY("Div", "0>0", "A / B. Integers round towards zero.", "[[3, -3], [3, 1]]"),
    {
        .name = "Pow",
        .signature = "(A: float32, B?: float32) -> (C: float32)",
        .in_place = "0>0 1>0",
        .doc = "A to the power of B, or of exponent. Without broadcast, B has the shape of A.",
        .arguments = "exponent: float: required if there is no B\n" TZ_C2_BROADCAST_ARGUMENTS,
        .example = "A = float32([2, 3])\nC = Pow(A, exponent=2.0)\nC == float32([4, 9])\n",
        .translate = power,
        .any_rank = true,
    },
    VARIADIC("Sum", NUMBERS, sum, "The sum of tensors of one shape.", "[4, 8]"),
    VARIADIC("Mean", "float32", mean, "The mean of tensors of one shape.", "[2, 4]"),
    VARIADIC("Max", "float32", extreme, "The greatest of the inputs, which are broadcast.",
             "[3, 6]"),
    VARIADIC("Min", "float32", extreme, "The least of the inputs, which are broadcast.", "[1, 2]"),
    {
        .name = "Scale",
        .signature = "(X: T) -> (Y: T); T: float32|float64",
        .in_place = "0>0",
        .doc = "Multiplies each element by a number.",
        .arguments = "scale: float = 1\n",
        .example = "X = float32([1, 2])\nY = Scale(X, scale=0.5)\nY == float32([0.5, 1])\n",
        .translate = scale,
        .any_rank = true,
    },
    {
        .name = "Clip",
        .signature = "(X: float32) -> (Y: float32)",
        .in_place = "0>0",
        .doc = "Keeps each element between two limits.",
        .arguments = "min: float: by default the lowest finite number\n"
                     "max: float: by default the highest\n",
        .example =
            "X = float32([-2, 3, 9])\nY = Clip(X, min=0.0, max=6.0)\nY == float32([0, 3, 6])\n",
        .translate = clip,
        .any_rank = true,
    },
    UNARY("Negative", NUMBERS, "0>0", tz_c2_plain, "Neg", "Changes each element's sign.", "-X"),
    PLAIN("Abs", NULL, "The magnitude of each element.", "abs(X)"),
    UNARY("Sign", NUMBERS, NULL, tz_c2_plain, NULL, "-1, 0 or 1, by each element's sign.",
          "sign(X)"),
    UNARY("Sqr", "float32", "0>0", square, NULL, "The square of each element.", "X * X"),
    UNARY("Sqrt", "float32|float64", "0>0", tz_c2_plain, NULL, "The square root of each element.",
          "sqrt(X)"),
    UNARY("Rsqrt", "float32", "0>0", reciprocal_root, NULL, "One over each element's square root.",
          "1 / sqrt(X)"),
    PLAIN("Reciprocal", "0>0", "One over each element.", "1 / X"),
    PLAIN("Exp", "0>0", "e to the power of each element.", "exp(X)"),
    PLAIN("Log", "0>0", "The natural logarithm of each element.", "log(X)"),
    PLAIN("Sin", NULL, "The sine of each element.", "sin(X)"),
    PLAIN("Cos", NULL, "The cosine of each element.", "cos(X)"),
    PLAIN("Tan", NULL, "The tangent of each element.", "tan(X)"),
    PLAIN("Asin", NULL, "The inverse sine of each element.", "arcsin(X)"),
    PLAIN("Acos", NULL, "The inverse cosine of each element.", "arccos(X)"),
    PLAIN("Atan", NULL, "The inverse tangent of each element.", "arctan(X)"),
    PLAIN("Sinh", NULL, "The hyperbolic sine of each element.", "sinh(X)"),
    PLAIN("Cosh", NULL, "The hyperbolic cosine of each element.", "cosh(X)"),
    PLAIN("Floor", "0>0", "Rounds each element down.", "float32([0, 0, 1])"),
    PLAIN("Ceil", "0>0", "Rounds each element up.", "float32([1, 1, 1])"),
    PLAIN("Erf", NULL, "The error function of each element.",
          "float32([0.276326, 0.5205, 0.842701])"),
    {
        .name = "Mod",
        .signature = "(X: T) -> (Y: T); T: index",
        .in_place = "0>0",
        .doc = "The remainder of each element, which by default has the element's sign.",
        .arguments = "divisor: int: required, and not zero\n"
                     "sign_follow_divisor: bool = 0: give it the divisor's sign\n",
        .example = "X = int32([7, -7])\nY = Mod(X, divisor=3)\nY == int32([1, -1])\n",
        .translate = modulo,
        .any_rank = true,
    },
    {
        .name = "Logit",
        .signature = "(X: float32) -> (Y: float32)",
        .in_place = "0>0",
        .doc = "log(p / (1 - p)), where p is each element, kept between eps and 1 - eps.",
        .arguments = "eps: float = 1e-6: between 0 and 0.5\n",
        .example = "X = float32([0.5, 1])\nY = Logit(X, eps=0.25)\nY == log(float32([1, 3]))\n",
        .translate = logit,
        .any_rank = true,
    },
};

TZ_C2_FAMILY(elementwise, "Elementwise arithmetic", schemas);
