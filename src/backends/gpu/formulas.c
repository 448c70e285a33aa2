/* In a formula, $0 to $2 are the inputs, T the first one's type of values, and U the type in which
 * an integer wraps. {name} is an attribute, and #0.5 a number of type T. The results are those of
 * the reference kernels in src/ops/math, also for NaN and for integers that overflow. */
#include "backends/gpu/formulas.h"

typedef struct formula {
    const char *op;
    const char *real, *integer;
    const char *attribute, *word; /* if set, the row is only for that choice */
} formula;

#define BOTH(op, text) \
    { op, text, text, NULL, NULL }
#define REAL(op, text) \
    { op, text, NULL, NULL, NULL }
#define INTEGER(op, text) \
    { op, NULL, text, NULL, NULL }
#define EITHER(op, real, integer) \
    { op, real, integer, NULL, NULL }

/* The least integer over -1 would overflow. `$1 < 0` keeps unsigned types out of that case. */
#define DIVIDING(by_minus_one, otherwise) \
    "$1 == 0 ? FAULT(0, -1) : $1 < 0 && $1 == (T)-1 ? " by_minus_one " : " otherwise

#define GELU_GATE "#1.5957691216057308 * ($0 + #0.044715 * $0 * $0 * $0)"

static const formula formulas[] = {
    EITHER("Add", "$0 + $1", "(U)$0 + (U)$1"),
    EITHER("Sub", "$0 - $1", "(U)$0 - (U)$1"),
    EITHER("Mul", "$0 * $1", "(U)$0 * (U)$1"),
    EITHER("Div", "$0 / $1", DIVIDING("(T)(0 - (U)$0)", "(T)($0 / $1)")),
    {"Mod", "fmod($0, $1)", DIVIDING("0", "$0 % $1"), "fmod", NULL},
    EITHER("Mod", "fmod($0, $1) == 0 ? copysign(#0.0, $1) : FLOORED(fmod($0, $1), $1)",
           DIVIDING("0", "FLOORED($0 % $1, $1)")),
    REAL("Pow", "$1 == 2 ? $0 * $0 : $1 == 3 ? $0 * $0 * $0 : pow($0, (T)$1)"),
    BOTH("Min", "LEAST($0, $1)"),
    BOTH("Max", "MOST($0, $1)"),
    BOTH("Where", "$0 ? $1 : $2"),
    BOTH("Equal", "$0 == $1"),
    BOTH("Less", "$0 < $1"),
    BOTH("LessOrEqual", "$0 <= $1"),
    BOTH("Greater", "$0 > $1"),
    BOTH("GreaterOrEqual", "$0 >= $1"),
    INTEGER("And", "$0 & $1"),
    INTEGER("Or", "$0 | $1"),
    INTEGER("Xor", "$0 ^ $1"),
    INTEGER("Not", "!$0"),
    INTEGER("BitwiseAnd", "$0 & $1"),
    INTEGER("BitwiseOr", "$0 | $1"),
    INTEGER("BitwiseXor", "$0 ^ $1"),
    INTEGER("BitwiseNot", "~$0"),
    {"BitShift", NULL, "(u64)$1 < 64 ? (u64)$0 << $1 : 0", "direction", "LEFT"},
    INTEGER("BitShift", "(u64)$1 < 8 * sizeof(T) ? $0 >> $1 : $0 < 0 ? -1 : 0"),
    EITHER("Neg", "-$0", "0 - (U)$0"),
    EITHER("Abs", "fabs($0)", "$0 < 0 ? 0 - (U)$0 : (U)$0"),
    EITHER("Sign", "$0 != $0 ? $0 : (T)(($0 > 0) - ($0 < 0))", "($0 > 0) - ($0 < 0)"),
    REAL("Reciprocal", "#1.0 / $0"),
    REAL("Sqrt", "sqrt($0)"),
    REAL("Floor", "floor($0)"),
    REAL("Ceil", "ceil($0)"),
    REAL("Round", "rint($0)"),
    REAL("Exp", "exp($0)"),
    REAL("Expm1", "expm1($0)"),
    REAL("Log", "log($0)"),
    REAL("Log1p", "log1p($0)"),
    REAL("Erf", "erf($0)"),
    REAL("Sin", "sin($0)"),
    REAL("Cos", "cos($0)"),
    REAL("Tan", "tan($0)"),
    REAL("Asin", "asin($0)"),
    REAL("Acos", "acos($0)"),
    REAL("Atan", "atan($0)"),
    REAL("Sinh", "sinh($0)"),
    REAL("Cosh", "cosh($0)"),
    REAL("Tanh", "tanh($0)"),
    REAL("Asinh", "asinh($0)"),
    REAL("Acosh", "acosh($0)"),
    REAL("Atanh", "atanh($0)"),
    REAL("IsNaN", "$0 != $0"),
    REAL("IsInf", "isinf($0) && ($0 > 0 ? {detect_positive} : {detect_negative}) != 0"),
    BOTH("Relu", "$0 < 0 ? (T)0 : $0"),
    REAL("LeakyRelu", "$0 < 0 ? {alpha} * $0 : $0"),
    EITHER("PRelu", "$0 < 0 ? $1 * $0 : $0", "$0 < 0 ? (U)$1 * (U)$0 : (U)$0"),
    REAL("ThresholdedRelu", "$0 > {alpha} ? $0 : #0.0"),
    REAL("Elu", "$0 < 0 ? {alpha} * expm1($0) : $0"),
    REAL("Selu", "{gamma} * ($0 < 0 ? {alpha} * expm1($0) : $0)"),
    REAL("Celu", "$0 < 0 ? {alpha} * expm1($0 / {alpha}) : $0"),
    REAL("Sigmoid", "#1.0 / (#1.0 + exp(-$0))"),
    REAL("HardSigmoid", "LEAST(MOST({alpha} * $0 + {beta}, #0.0), #1.0)"),
    REAL("HardSwish", "$0 * LEAST(MOST($0 / #6.0 + #0.5, #0.0), #1.0)"),
    REAL("Softplus", "MOST($0, #0.0) + log1p(exp(-fabs($0)))"),
    REAL("Softsign", "$0 / (#1.0 + fabs($0))"),
    {"Gelu", "$0 / (#1.0 + exp(-" GELU_GATE "))", NULL, "approximate", "tanh"},
    REAL("Gelu", "#0.5 * $0 * erfc(-$0 * #0.70710678118654752)"),
    {"tazza.GeluSlope",
     "(#1.0 + #1.5957691216057308 * $0 * (#1.0 + #0.134145 * $0 * $0) / (#1.0 + exp(" GELU_GATE
     "))) / (#1.0 + exp(-" GELU_GATE "))",
     NULL, "approximate", "tanh"},
    REAL("tazza.GeluSlope", "#0.5 * erfc(-$0 * #0.70710678118654752) + "
                            "$0 * #0.39894228040143268 * exp(-#0.5 * $0 * $0)"),
    REAL("Shrink", "$0 < -{lambd} ? $0 + {bias} : $0 > {lambd} ? $0 - {bias} : #0.0"),
    BOTH("Clip", "$0"),
    BOTH("Cast", "$0"),
};

static bool is_chosen(const formula *f, const tz_gpu_node *node) {
    if (!f->attribute) return true;
    return f->word ? tz_gpu_says(node, f->attribute, f->word) : tz_gpu_int(node, f->attribute);
}

static const char *find(const tz_gpu_node *node) {
    for (size_t i = 0; i < TZ_COUNT(formulas); i++)
        if (tz_gpu_is(node, formulas[i].op) && is_chosen(&formulas[i], node))
            return tz_is_float(node->inputs[0]->dtype) ? formulas[i].real : formulas[i].integer;
    return NULL;
}

bool tz_gpu_has_formula(const tz_gpu_node *node) { return find(node) != NULL; }

static bool is_letter(char c) { return (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z'); }

static const char *expand(tz_gpu_writer *w, const tz_gpu_node *node, const char *pattern,
                          const char *const *inputs) {
    const tazza_dtype dtype = node->inputs[0]->dtype;
    const tz_gpu_type *type = tz_gpu_type_of(dtype);
    tz_text text = {.arena = w->arena};
    if (strstr(pattern, "FAULT")) tz_gpu_check(w, node);
    for (const char *at = pattern; *at; at++) {
        const bool alone = (at == pattern || !is_letter(at[-1])) && !is_letter(at[1]);
        if (*at == '$') {
            tz_text_add(&text, "%s", inputs[*++at - '0']);
        } else if (alone && (*at == 'T' || *at == 'U')) {
            tz_text_add(&text, "%s", *at == 'T' ? type->value : type->wrapping);
        } else if (*at == '#') {
            const int size = (int)strspn(at + 1, "0123456789.");
            tz_text_add(&text, "%.*s%s", size, at + 1, dtype == TAZZA_FLOAT64 ? "" : "f");
            at += size;
        } else if (*at == '{') {
            const size_t size = strcspn(at + 1, "}");
            const double value = tz_gpu_float(node, tz_strndup(w->arena, at + 1, size));
            tz_text_add(&text, "%s", tz_gpu_number(w, dtype, value));
            at += size + 1;
        } else {
            tz_text_add_bytes(&text, at, 1);
        }
    }
    return text.data;
}

/* A float is truncated into 64 bits, saturating, and then wraps. */
static const char *cast(tz_gpu_writer *w, const tz_gpu_node *node, const char *x) {
    const tazza_dtype from = node->inputs[0]->dtype, to = node->outputs[0]->dtype;
    if (!tz_is_float(from) || !tz_is_integer(to)) return x;
    return TZ_GPU_TEXT(w, "%s(%s)", to == TAZZA_UINT64 ? "TO_U64" : "TO_I64", x);
}

const char *tz_gpu_formula(tz_gpu_writer *w, const tz_gpu_node *node, const char *const *inputs) {
    const char *x = inputs[0];
    if (tz_gpu_is(node, "Cast")) return cast(w, node, x);
    if (tz_gpu_is(node, "Clip")) {
        if (tz_gpu_input(node, 1)) x = TZ_GPU_TEXT(w, "MOST(%s, %s)", x, inputs[1]);
        return tz_gpu_input(node, 2) ? TZ_GPU_TEXT(w, "LEAST(%s, %s)", x, inputs[2]) : x;
    }
    /* A large whole exponent would lose its last bit, and with it the sign, as a float. */
    if (tz_gpu_is(node, "Pow") && !tz_is_float(node->inputs[1]->dtype))
        return expand(w, node, "copysign(pow(fabs($0), (T)$1), $1 & 1 ? $0 : #1.0)", inputs);
    if (node->input_count == 1 && tz_gpu_is_variadic(node)) return x;
    return expand(w, node, find(node), inputs);
}
