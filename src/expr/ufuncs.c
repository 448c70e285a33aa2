/* NumPy's functions of one and two elements, in terms of operators. */
#include "expr/elementwise.h"

typedef enum typing {
    COMMON,   /* in the operands' common type */
    COUNTING, /* likewise, but bool becomes int8 */
    INTEGRAL, /* likewise, and no floats */
    BITS,     /* in the common type, which is no float */
    REAL,     /* in the least float that holds each operand */
    QUOTIENT, /* integers become float64 */
    ROUNDING, /* leaves integers as they are */
    TEST,     /* of a float; false for all else */
    ORDER,    /* compares in the common type */
    LOGIC,
} typing;

typedef struct ufunc {
    const char *name, *spelling;
    typing typing;
    const char *on_bool; /* where that differs; "" if it is refused */
} ufunc;

static const ufunc unary_ufuncs[] = {
    [TAZZA_POSITIVE] = {"positive", NULL, COMMON, ""},
    [TAZZA_NEGATIVE] = {"negative", "Neg", COMMON, ""},
    [TAZZA_ABSOLUTE] = {"absolute", "Abs", COMMON, NULL},
    [TAZZA_SIGN] = {"sign", "Sign", COMMON, ""},
    [TAZZA_SQRT] = {"sqrt", "Sqrt", REAL, NULL},
    [TAZZA_CBRT] = {"cbrt", "tazza.Cbrt", REAL, NULL},
    [TAZZA_EXP] = {"exp", "Exp", REAL, NULL},
    [TAZZA_EXP2] = {"exp2", "tazza.Exp2", REAL, NULL},
    [TAZZA_EXPM1] = {"expm1", "Expm1", REAL, NULL},
    [TAZZA_LOG] = {"log", "Log", REAL, NULL},
    [TAZZA_LOG2] = {"log2", "tazza.Log2", REAL, NULL},
    [TAZZA_LOG10] = {"log10", "tazza.Log10", REAL, NULL},
    [TAZZA_LOG1P] = {"log1p", "Log1p", REAL, NULL},
    [TAZZA_SIN] = {"sin", "Sin", REAL, NULL},
    [TAZZA_COS] = {"cos", "Cos", REAL, NULL},
    [TAZZA_TAN] = {"tan", "Tan", REAL, NULL},
    [TAZZA_ARCSIN] = {"arcsin", "Asin", REAL, NULL},
    [TAZZA_ARCCOS] = {"arccos", "Acos", REAL, NULL},
    [TAZZA_ARCTAN] = {"arctan", "Atan", REAL, NULL},
    [TAZZA_SINH] = {"sinh", "Sinh", REAL, NULL},
    [TAZZA_COSH] = {"cosh", "Cosh", REAL, NULL},
    [TAZZA_TANH] = {"tanh", "Tanh", REAL, NULL},
    [TAZZA_ARCSINH] = {"arcsinh", "Asinh", REAL, NULL},
    [TAZZA_ARCCOSH] = {"arccosh", "Acosh", REAL, NULL},
    [TAZZA_ARCTANH] = {"arctanh", "Atanh", REAL, NULL},
    [TAZZA_ERF] = {"erf", "Erf", REAL, NULL},
    [TAZZA_SIGMOID] = {"sigmoid", "Sigmoid", REAL, NULL},
    [TAZZA_FLOOR] = {"floor", "Floor", ROUNDING, NULL},
    [TAZZA_CEIL] = {"ceil", "Ceil", ROUNDING, NULL},
    [TAZZA_TRUNC] = {"trunc", "tazza.Trunc", ROUNDING, NULL},
    [TAZZA_RINT] = {"rint", "Round", REAL, NULL},
    [TAZZA_ISNAN] = {"isnan", "IsNaN", TEST, NULL},
    [TAZZA_ISINF] = {"isinf", "IsInf", TEST, NULL},
    [TAZZA_ISFINITE] = {"isfinite", NULL, TEST, NULL},
    [TAZZA_LOGICAL_NOT] = {"logical_not", "Not", LOGIC, NULL},
    [TAZZA_INVERT] = {"invert", "BitwiseNot", BITS, "Not"},
};

static const ufunc binary_ufuncs[] = {
    [TAZZA_ADD] = {"add", "Add", COMMON, "Or"},
    [TAZZA_SUBTRACT] = {"subtract", "Sub", COMMON, ""},
    [TAZZA_MULTIPLY] = {"multiply", "Mul", COMMON, "And"},
    [TAZZA_DIVIDE] = {"divide", "Div", QUOTIENT, NULL},
    [TAZZA_FLOOR_DIVIDE] = {"floor_divide", "tazza.FloorDivide", COUNTING, NULL},
    [TAZZA_REMAINDER] = {"remainder", "Mod", COUNTING, NULL},
    [TAZZA_POWER] = {"power", "Pow", COUNTING, NULL},
    [TAZZA_MINIMUM] = {"minimum", "Min", COMMON, "And"},
    [TAZZA_MAXIMUM] = {"maximum", "Max", COMMON, "Or"},
    [TAZZA_ARCTAN2] = {"arctan2", "tazza.Atan2", REAL, NULL},
    [TAZZA_HYPOT] = {"hypot", "tazza.Hypot", REAL, NULL},
    [TAZZA_COPYSIGN] = {"copysign", "tazza.CopySign", REAL, NULL},
    [TAZZA_EQUAL] = {"equal", "Equal", ORDER, NULL},
    [TAZZA_NOT_EQUAL] = {"not_equal", NULL, ORDER, NULL},
    [TAZZA_LESS] = {"less", "Less", ORDER, NULL},
    [TAZZA_LESS_EQUAL] = {"less_equal", "LessOrEqual", ORDER, NULL},
    [TAZZA_GREATER] = {"greater", "Greater", ORDER, NULL},
    [TAZZA_GREATER_EQUAL] = {"greater_equal", "GreaterOrEqual", ORDER, NULL},
    [TAZZA_LOGICAL_AND] = {"logical_and", "And", LOGIC, NULL},
    [TAZZA_LOGICAL_OR] = {"logical_or", "Or", LOGIC, NULL},
    [TAZZA_LOGICAL_XOR] = {"logical_xor", "Xor", LOGIC, NULL},
    [TAZZA_BITWISE_AND] = {"bitwise_and", "BitwiseAnd", BITS, "And"},
    [TAZZA_BITWISE_OR] = {"bitwise_or", "BitwiseOr", BITS, "Or"},
    [TAZZA_BITWISE_XOR] = {"bitwise_xor", "BitwiseXor", BITS, "Xor"},
    [TAZZA_LEFT_SHIFT] = {"left_shift", "BitShift direction=LEFT", INTEGRAL, NULL},
    [TAZZA_RIGHT_SHIFT] = {"right_shift", "BitShift direction=RIGHT", INTEGRAL, NULL},
};

#define APPLY(text, result, ...)                                                   \
    tz_lazy_elementwise((tz_lazy_operator){.spelling = (text), .dtype = (result)}, \
                        TZ_OPERANDS(__VA_ARGS__))

static tazza_dtype least_float(tazza_dtype common, tz_operands operands) {
    size_t size = 0;
    for (int i = 0; i < operands.count; i++)
        size = (size_t)tz_max(
            size, tazza_dtype_size(operands.items[i]->weak ? common : operands.items[i]->dtype));
    return size == 1 ? TAZZA_FLOAT16 : size == 2 ? TAZZA_FLOAT32 : TAZZA_FLOAT64;
}

static tazza_dtype working_type(const ufunc *f, tz_operands operands) {
    tazza_dtype common = tz_lazy_promote(operands);
    switch (f->typing) {
    case COUNTING:
    case INTEGRAL: return common == TAZZA_BOOL ? TAZZA_INT8 : common;
    case REAL: return tz_is_float(common) ? common : least_float(common, operands);
    case QUOTIENT: return tz_is_float(common) ? common : TAZZA_FLOAT64;
    case ORDER:
        return common == TAZZA_BOOL        ? TAZZA_FLOAT32
               : tz_lazy_is_narrow(common) ? TAZZA_INT32
                                           : common;
    case LOGIC: return TAZZA_BOOL;
    default: return common;
    }
}

static tazza_expr *check_type(const ufunc *f, tazza_dtype dtype) {
    bool refused = dtype == TAZZA_BOOL
                       ? f->on_bool && !*f->on_bool
                       : tz_is_float(dtype) && (f->typing == BITS || f->typing == INTEGRAL);
    return refused ? tz_lazy_fail(TAZZA_BAD_TYPE, "%s is not defined for %s", f->name,
                                  tazza_dtype_name(dtype))
                   : NULL;
}

static const char *spelling_for(const ufunc *f, tazza_dtype dtype) {
    return dtype == TAZZA_BOOL && f->on_bool ? f->on_bool : f->spelling;
}

static tazza_expr *unary(tazza_unary op, tazza_expr *x) {
    if ((size_t)op >= TZ_COUNT(unary_ufuncs))
        return tz_lazy_fail(TAZZA_BAD_ARGUMENT, "%d is not a unary operator", (int)op);
    const ufunc *f = &unary_ufuncs[op];
    tazza_dtype dtype = working_type(f, TZ_OPERANDS(x));
    TZ_REFUSE(check_type(f, dtype));
    if (f->typing == TEST && !tz_is_float(dtype))
        return tz_lazy_full(TAZZA_BOOL, op == TAZZA_ISFINITE, x->rank, x->dims);
    if (op == TAZZA_ISFINITE) /* x - x is NaN for the rest */
        return APPLY("Not", TAZZA_BOOL,
                     APPLY("IsNaN", TAZZA_BOOL, APPLY("Sub", dtype, tz_keep(x), tz_keep(x))));
    if (op == TAZZA_NEGATIVE && tz_is_unsigned(dtype))
        return APPLY("Sub", dtype, tz_lazy_full(dtype, 0, 0, NULL), tz_keep(x));
    bool idle = (f->typing == ROUNDING && !tz_is_float(dtype)) ||
                (op == TAZZA_ABSOLUTE && dtype == TAZZA_BOOL);
    return APPLY(idle ? NULL : spelling_for(f, dtype), f->typing == TEST ? TAZZA_BOOL : dtype,
                 tz_lazy_as(x, dtype));
}

/* Whether an operator is one node on this operand as it is. The node then takes over the caller's
 * reference, which spares two atomic operations. */
static bool takes_as_is(const ufunc *f, const tazza_expr *x) {
    return !tz_lazy_failed(x) && !x->weak && tz_is_float(x->dtype) && f->spelling &&
           (f->typing == COMMON || f->typing == REAL || f->typing == QUOTIENT ||
            f->typing == ORDER);
}

tazza_expr *tazza_expr_unary(tazza_unary op, tazza_expr *x) {
    if ((size_t)op < TZ_COUNT(unary_ufuncs) && takes_as_is(&unary_ufuncs[op], x))
        return APPLY(unary_ufuncs[op].spelling, x->dtype, x);
    return TZ_CONSUMING(unary(op, x), x);
}

/* ---- Two operands ---- */

static tazza_expr *power(const tazza_expr *a, const tazza_expr *b, tazza_dtype dtype) {
    double exponent = b->weak ? tz_load_f64(b->dtype, b->data, 0) : 0;
    if (exponent == 2) {
        tazza_expr *base = tz_lazy_as(a, dtype);
        return tazza_expr_binary(TAZZA_MULTIPLY, base, tz_keep(base));
    }
    if (tz_is_float(dtype) && (exponent == 0.5 || exponent == -1))
        return APPLY(exponent < 0 ? "Reciprocal" : "Sqrt", dtype, tz_lazy_as(a, dtype));
    if (tz_is_float(dtype)) return APPLY("Pow", dtype, tz_lazy_as(a, dtype), tz_lazy_as(b, dtype));
    if (exponent < 0 && tz_is_signed(dtype))
        return tz_lazy_fail(TAZZA_BAD_ARGUMENT, "cannot raise %s to the negative power %.19g",
                            tazza_dtype_name(dtype), exponent);
    tazza_expr *base = tazza_expr_cast(tz_lazy_as(a, dtype), TAZZA_INT64);
    return tazza_expr_cast(APPLY("Pow", TAZZA_INT64, base, tz_lazy_as(b, dtype)), dtype);
}

/* Mod refuses a divisor of 0, where NumPy gives 0, as a divisor of 1 does. */
static tazza_expr *integer_remainder(const tazza_expr *a, const tazza_expr *b, tazza_dtype dtype) {
    tazza_expr *divisor = tz_lazy_as(b, dtype);
    return APPLY("Mod", dtype, tz_lazy_as(a, dtype),
                 tazza_expr_where(divisor, tz_keep(divisor), tazza_expr_integer(1)));
}

/* Integers compare exactly, even where no type holds both: a number out of the other's range, or
 * uint64 and a signed type. */
static tazza_expr *compare_integers(tazza_binary op, const tazza_expr *a, const tazza_expr *b) {
    const char *spelling = binary_ufuncs[op].spelling;
    if (a->dtype != TAZZA_UINT64 && b->dtype != TAZZA_UINT64)
        return APPLY(spelling, TAZZA_BOOL, tz_lazy_as(a, TAZZA_INT64), tz_lazy_as(b, TAZZA_INT64));
    bool first = tz_is_signed(a->dtype), below = op == TAZZA_LESS || op == TAZZA_LESS_EQUAL;
    tazza_expr *wide = tz_lazy_as(first ? a : b, TAZZA_INT64), *natural = tz_keep(first ? b : a);
    tazza_expr *negative = APPLY("Less", TAZZA_BOOL, tz_keep(wide), tazza_expr_integer(0));
    tazza_expr *bits = tazza_expr_cast(wide, TAZZA_UINT64);
    return tazza_expr_where(
        negative, tz_lazy_full(TAZZA_BOOL, op != TAZZA_EQUAL && below == first, 0, NULL),
        APPLY(spelling, TAZZA_BOOL, first ? bits : natural, first ? natural : bits));
}

static tazza_expr *compare(tazza_binary op, const tazza_expr *a, const tazza_expr *b,
                           tazza_dtype dtype) {
    bool negated = op == TAZZA_NOT_EQUAL;
    if (negated) op = TAZZA_EQUAL;
    tazza_expr *x = tz_lazy_as(a, dtype), *y = tz_lazy_as(b, dtype);
    bool inexact = !tz_is_float(a->dtype) && !tz_is_float(b->dtype) &&
                   (dtype == TAZZA_FLOAT64 || x->status || y->status);
    tazza_expr *result = inexact ? tz_lazy_finish(TZ_OPERANDS(x, y), compare_integers(op, a, b))
                                 : APPLY(binary_ufuncs[op].spelling, TAZZA_BOOL, x, y);
    return negated ? APPLY("Not", TAZZA_BOOL, result) : result;
}

/* The low bits of a result in int32 are those of the narrow one. */
static tazza_expr *in_int32(const char *spelling, const tazza_expr *a, const tazza_expr *b,
                            tazza_dtype dtype) {
    tazza_expr *x = tazza_expr_cast(tz_lazy_as(a, dtype), TAZZA_INT32),
               *y = tazza_expr_cast(tz_lazy_as(b, dtype), TAZZA_INT32);
    return tazza_expr_cast(APPLY(spelling, TAZZA_INT32, x, y), dtype);
}

static tazza_expr *binary(tazza_binary op, tazza_expr *a, tazza_expr *b) {
    if (op == TAZZA_SET || (size_t)op >= TZ_COUNT(binary_ufuncs))
        return tz_lazy_fail(TAZZA_BAD_ARGUMENT, "%d is not a binary operator", (int)op);
    const ufunc *f = &binary_ufuncs[op];
    tazza_dtype dtype = working_type(f, TZ_OPERANDS(a, b));
    TZ_REFUSE(check_type(f, dtype));
    if (f->typing == ORDER) return compare(op, a, b, dtype);
    if (op == TAZZA_POWER) return power(a, b, dtype);
    if (op == TAZZA_REMAINDER && !tz_is_float(dtype)) return integer_remainder(a, b, dtype);
    if (f->typing == COMMON && tz_lazy_is_narrow(dtype)) return in_int32(f->spelling, a, b, dtype);
    return APPLY(spelling_for(f, dtype), dtype, tz_lazy_as(a, dtype), tz_lazy_as(b, dtype));
}

tazza_expr *tazza_expr_binary(tazza_binary op, tazza_expr *a, tazza_expr *b) {
    const ufunc *f = &binary_ufuncs[(size_t)op < TZ_COUNT(binary_ufuncs) ? op : TAZZA_SET];
    if (takes_as_is(f, a) && takes_as_is(f, b) && a->dtype == b->dtype)
        return APPLY(f->spelling, f->typing == ORDER ? TAZZA_BOOL : a->dtype, a, b);
    return TZ_CONSUMING(binary(op, a, b), a, b);
}
