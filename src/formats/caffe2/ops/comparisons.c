/* Comparisons, logic and choosing. */
#include "formats/caffe2/ops/broadcast.h"

static void logic(tz_c2_context *c) {
    c->out[0] = tz_c2_broadcast(c, c->in[0], c->in[1], c->schema->name);
}

/* ONNX does not order bools. */
static void compare(tz_c2_context *c) {
    tazza_dtype dtype = tz_c2_type(c->in[0]) == TAZZA_BOOL ? TAZZA_INT32 : tz_c2_type(c->in[0]);
    c->out[0] = tz_c2_broadcast(c, tz_c2_cast(c, c->in[0], dtype), tz_c2_cast(c, c->in[1], dtype),
                                c->schema->detail);
}

static void differ(tz_c2_context *c) {
    compare(c);
    c->out[0] = tz_emit(c->b, TZ_IN(c->out[0]), "Not");
}

static void is_nan(tz_c2_context *c) {
    c->out[0] = tz_c2_cast(c, tz_emit(c->b, TZ_IN(c->in[0]), "IsNaN"), TAZZA_UINT8);
}

static void where(tz_c2_context *c) {
    tz_value *condition = c->in[0];
    tz_c2_expect_same_shape(c, 2, 1);
    if (!tz_c2_bool(c, "broadcast_on_rows", false)) {
        tz_c2_expect_same_shape(c, 0, 1);
    } else if (tz_c2_expect_rank(c, 0, 1, 1) && tz_c2_expect_rank(c, 1, 1, TZ_MAX_RANK)) {
        tz_c2_expect_same_size(c, 0, 0, 1, 0);
        condition = tz_c2_pad_rank(c, condition, tz_c2_rank(c->in[1]));
    }
    c->out[0] = tz_emit(c->b, TZ_IN(condition, c->in[1], c->in[2]), "Where");
}

#define COMPARISON(op, function, onnx, sign, result)                                              \
    {                                                                                             \
        .name = (op), .signature = "(A: T, B: T) -> (C: bool); T: float32|float64|index|bool",    \
        .doc = "Whether A " sign " B, for each element.", .arguments = TZ_C2_BROADCAST_ARGUMENTS, \
        .example =                                                                                \
            "A = int32([1, 2, 3])\nB = int32(2)\nC = " op "(A, B)\nC == array(" result ")\n",     \
        .translate = (function), .detail = (onnx), .any_rank = true,                              \
    }

#define LOGIC(op, text, result)                                                          \
    {                                                                                    \
        .name = (op), .signature = "(A: bool, B: bool) -> (C: bool)", .in_place = "0>0", \
        .doc = (text), .arguments = TZ_C2_BROADCAST_ARGUMENTS,                           \
        .example = "A = array([True, True, False])\nB = array([True, False, False])\n"   \
                   "C = " op "(A, B)\nC == array(" result ")\n",                         \
        .translate = logic, .any_rank = true,                                            \
    }

static const tz_c2_schema schemas[] = {
    COMPARISON("EQ", compare, "Equal", "==", "[False, True, False]"),
    COMPARISON("NE", differ, "Equal", "!=", "[True, False, True]"),
    COMPARISON("LT", compare, "Less", "<", "[True, False, False]"),
    COMPARISON("LE", compare, "LessOrEqual", "<=", "[True, True, False]"),
    COMPARISON("GT", compare, "Greater", ">", "[False, False, True]"),
    COMPARISON("GE", compare, "GreaterOrEqual", ">=", "[False, True, True]"),
    LOGIC("And", "True where both are.", "[True, False, False]"),
    LOGIC("Or", "True where either is.", "[True, True, False]"),
    LOGIC("Xor", "True where exactly one is.", "[False, True, False]"),
    {
        .name = "Not",
        .signature = "(X: bool) -> (Y: bool)",
        .doc = "True where X is false.",
        .example = "X = array([True, False])\nY = Not(X)\nY == array([False, True])\n",
        .translate = tz_c2_plain,
        .any_rank = true,
    },
    {
        .name = "Where",
        .signature = "(C: bool, X: T, Y: T) -> (Z: T); T: float32|float64|index|bool|string",
        .doc = "X where C is true, else Y. All three have one shape.",
        .arguments = "broadcast_on_rows: bool = 0: C is a vector that chooses whole rows\n",
        .example = "C = array([True, False])\nX = int32([1, 2])\nY = int32([8, 9])\n"
                   "Z = Where(C, X, Y)\nZ == int32([1, 9])\n",
        .translate = where,
        .any_rank = true,
    },
    {
        .name = "IsNaN",
        .signature = "(X: float32|float64) -> (Y: uint8)",
        .doc = "1 where X is not a number, else 0.",
        .example = "X = float32([1, nan])\nY = IsNaN(X)\nY == uint8([0, 1])\n",
        .translate = is_nan,
        .any_rank = true,
    },
};

TZ_C2_FAMILY(comparisons, "Comparisons and logic", schemas);
