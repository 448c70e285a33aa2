/* Arithmetic, comparisons and activations: a formula each. */
#include <math.h>

#include "formats/mindir/call.h"

static tazza_dtype promoted(tz_mir_call *c) {
    const tazza_dtype dtype = tz_mir_promote(c->in, c->count);
    return dtype == TAZZA_BOOL ? TAZZA_INT32 : dtype;
}

static tazza_dtype result_type(tz_mir_call *c) {
    const tazza_dtype declared = c->declared->dtype;
    return declared && declared != TAZZA_BOOL ? declared : promoted(c);
}

static tz_value *compute(tz_mir_call *c, tazza_dtype dtype, const char *formula) {
    return tz_mir_formula(c, dtype, formula, (tz_inputs){0});
}

static tz_value *plain(tz_mir_call *c) { return compute(c, result_type(c), c->rule->spelling); }

static tz_value *real(tz_mir_call *c) {
    const tazza_dtype dtype = result_type(c);
    return compute(c, tz_is_float(dtype) ? dtype : TAZZA_FLOAT32, c->rule->spelling);
}

static tz_value *cast(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x");
    const tz_mir_term *like = tz_mir_find(c, "like");
    return tz_mir_cast(c, x, tz_mir_result_type(c, like ? like->fact->dtype : tz_mir_type(x)));
}

static tz_value *add_all(tz_mir_call *c) {
    const tz_inputs parts = tz_mir_tensors(c, "parts");
    tz_value *sum = parts.items[0];
    for (int i = 1; i < parts.count; i++) sum = OP(c, "Add", sum, parts.items[i]);
    return sum;
}

static tz_value *divide(tz_mir_call *c) {
    static const char *const formulas[] = {"Div(x, y)", "trunc(Div(x, y))", "floor_div(x, y)"};
    const tazza_dtype dtype = result_type(c);
    const int mode = tz_mir_choice(c, "rounding_mode", "none trunc floor");
    return compute(c, mode || tz_is_float(dtype) ? dtype : TAZZA_FLOAT32, formulas[mode]);
}

static tz_value *bitwise(tz_mir_call *c) {
    const bool on_bools = tz_mir_promote(c->in, c->count) == TAZZA_BOOL;
    const tazza_dtype dtype = on_bools ? TAZZA_BOOL : result_type(c);
    const char *op = tz_format(c->r->scratch, "%s%s", on_bools ? "" : "Bitwise", c->rule->spelling);
    tz_value *x = tz_mir_cast(c, tz_mir_tensor(c, "x"), dtype), *y = tz_mir_optional(c, "y", dtype);
    return y ? OP(c, op, x, y) : OP(c, op, x);
}

/* ONNX shifts only unsigned types in the opsets that runtimes take. */
static tz_value *shift(tz_mir_call *c) {
    tz_value *power = compute(c, TAZZA_UINT64, "BitShift[direction=LEFT](1, y)");
    return FORMULA(c, c->rule->spelling, tz_mir_cast(c, power, TAZZA_INT64));
}

static tz_value *clamp(tz_mir_call *c) {
    const tazza_dtype dtype = result_type(c);
    tz_value *x = tz_mir_cast(c, tz_mir_tensor(c, "x"), dtype);
    tz_value *low = tz_mir_optional(c, "min", dtype), *high = tz_mir_optional(c, "max", dtype);
    if ((!low || !low->fact->rank) && (!high || !high->fact->rank))
        return OP(c, "Clip", x, low, high);
    if (low) x = OP(c, "Max", x, low);
    return high ? OP(c, "Min", x, high) : x;
}

static tz_value *round_(tz_mir_call *c) {
    const int decimals = tz_mir_int(c, "decimals");
    if (!decimals) return compute(c, result_type(c), "round(x)");
    return FORMULA(c, decimals > 0 ? "Div(round(Mul(x, $0)), $0)" : "Mul(round(Div(x, $0)), $0)",
                   tz_emit_scalar(c->b, result_type(c), pow(10, fabs((double)decimals))));
}

static tz_value *replace_nan(tz_mir_call *c) {
    const tazza_dtype dtype = result_type(c);
    if (!tz_is_float(dtype)) return tz_mir_tensor(c, "x");
    tz_value *high = tz_mir_optional(c, "posinf", dtype),
             *low = tz_mir_optional(c, "neginf", dtype);
    return FORMULA(c, "Where(IsNaN(x), nan, Where(IsInf(x), Where(Less(x, 0), $0, $1), x))",
                   low ? low : tz_emit_scalar(c->b, dtype, tz_dtype_lowest(dtype)),
                   high ? high : tz_emit_scalar(c->b, dtype, tz_dtype_highest(dtype)));
}

static tz_value *logit(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x");
    if (tz_mir_real(c, "eps") >= 0) x = FORMULA(c, "Min(Max($0, eps), Sub(1, eps))", x);
    return FORMULA(c, "Log(Div($0, Sub(1, $0)))", x);
}

static tz_value *gelu(tz_mir_call *c) {
    const bool is_tanh = tz_mir_choice(c, "approximate", "none tanh");
    return OP(c, is_tanh ? "Gelu approximate=tanh" : "Gelu", tz_mir_tensor(c, "x"));
}

/* The spelling is an operator, up to the value of its one attribute. */
static tz_value *with_alpha(tz_mir_call *c) {
    return tz_emit(c->b, TZ_IN(tz_mir_tensor(c, "x")), "%s=%.9g", c->rule->spelling,
                   tz_mir_real(c, "alpha"));
}

static tz_value *prelu(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x");
    tz_value *slopes = tz_mir_cast(c, tz_mir_tensor(c, "slopes"), tz_mir_type(x));
    const int rank = tz_mir_rank(c, x, 0);
    slopes = tz_mir_reshape(c, slopes, rank ? INTS(c, -1) : tz_emit_ints(c->b, NULL, 0));
    return OP(c, "PRelu", x, tz_mir_along(c, slopes, 1, rank));
}

static tz_value *gate(tz_mir_call *c) {
    tz_value **halves = tz_emit_many(c->b, 2, TZ_IN(tz_mir_tensor(c, "x")),
                                     "Split num_outputs=2 axis=%d", tz_mir_int(c, "axis"));
    return FORMULA(c, c->rule->spelling, halves[0], halves[1]);
}

static tz_value *log_sigmoid(tz_mir_call *c) {
    tz_value *y = real(c);
    return c->declared->kind == TZ_FACT_TUPLE ? TUPLE(c, y, NULL) : y;
}

/* A layer leaves dropout out of the graph unless it is training. */
static tz_value *dropout(tz_mir_call *c) {
    if (tz_mir_int(c, "training") && tz_mir_real(c, "keep_prob") != 1 && tz_mir_real(c, "p") != 0)
        return REFUSE(c, TAZZA_UNSUPPORTED,
                      "it drops elements at random; export the model after set_train(False)");
    tz_value *x = tz_mir_tensor(c, "x");
    return c->declared->kind == TZ_FACT_TUPLE ? TUPLE(c, x, NULL) : x;
}

const tz_mir_rule tz_mir_elementwise[] = {
    {"Add TensorAdd AddV2 AssignAdd", "x y", plain, "Add(x, y)"},
    {"Sub AssignSub", "x y", plain, "Sub(x, y)"},
    {"AddExt AddScalar InplaceAddExt InplaceAddsExt", "x y alpha=1", plain,
     "Add(x, scale(y, alpha))"},
    {"SubExt SubScalar InplaceSubExt InplaceSubScalar", "x y alpha=1", plain,
     "Sub(x, scale(y, alpha))"},
    {"Mul Muls InplaceMul InplaceMuls", "x y|value", plain, "Mul(x, y)"},
    {"Div Divs RealDiv InplaceDiv InplaceDivs", "x y", plain, "Div(x, y)"},
    {"DivMod DivMods InplaceDivMod InplaceDivMods", "x y rounding_mode=none", divide, NULL},
    {"DivNoNan", "x y", real, "Where(Equal(y, 0), 0, Div(x, y))"},
    {"Xdivy", "x y", real, "Where(Equal(x, 0), 0, Div(x, y))"},
    {"FloorDiv FloorDivScalar InplaceFloorDivide InplaceFloorDivides", "x y", plain,
     "floor_div(x, y)"},
    {"TruncateDiv", "x y", plain, "trunc(Div(x, y))"},
    {"FloorMod RemainderTensorTensor RemainderTensorScalar RemainderScalarTensor "
     "InplaceRemainderTensorTensor InplaceRemainderTensorScalar",
     "x y", plain, "floor_mod(x, y)"},
    {"Mod TruncateMod FmodTensor FmodScalar", "x y", plain, "fmod(x, y)"},
    {"Pow PowTensorScalar PowScalarTensor", "x y", plain, "Pow(x, y)"},
    {"SquaredDifference", "x y", plain, "square(Sub(x, y))"},
    {"Maximum", "x y", plain, "Max(x, y)"},
    {"Minimum", "x y", plain, "Min(x, y)"},
    {"Fmax", "x y", plain, "Where(Or(is_nan(x), Greater(y, x)), y, x)"},
    {"Fmin", "x y", plain, "Where(Or(is_nan(x), Less(y, x)), y, x)"},
    {"Hypot", "x y", real, "Sqrt(Add(square(x), square(y)))"},
    {"Heaviside", "x y", plain, "Where(Equal(x, 0), y, number(Greater(x, 0)))"},
    {"Xlogy XLogYScalarSelf XLogYScalarOther", "x y", real,
     "Where(Equal(x, 0), 0, Mul(x, Log(y)))"},
    {"LogAddExp", "x y", real, "Add(Max(x, y), Softplus(Neg(Abs(Sub(x, y)))))"},
    {"Atan2 Atan2Ext", "y x", real,
     "Add(Atan(Where(Equal(y, 0), y, Div(y, Where(Equal(x, 0), Abs(x), x)))), Mul(number(Less(x, "
     "0)), "
     "Where(Less(y, 0), -3.141592653589793, 3.141592653589793)))"},
    {"Lerp LerpScalar", "x y weight", real, "lerp(x, y, weight)"},
    {"Addcmul AddcmulExt", "x y z value=1", plain, "Add(x, scale(Mul(y, z), value))"},
    {"Addcdiv AddcdivExt", "x y z value=1", real, "Add(x, scale(Div(y, z), value))"},
    {"AddN AccumulateNV2", "parts", add_all, NULL},

    {"Assign InplaceCopy InplaceFillScalar InplaceFillTensor InplaceZero", "x y=0", plain, "y"},

    {"Neg", "x", plain, "negate(x)"},
    {"Abs", "x", plain, "Abs(x)"},
    {"Sign InplaceSign", "x", plain, "Sign(x)"},
    {"Square", "x", plain, "square(x)"},
    {"Sqrt", "x", real, "Sqrt(x)"},
    {"Rsqrt", "x", real, "Reciprocal(Sqrt(x))"},
    {"Reciprocal Inv", "x", real, "Reciprocal(x)"},
    {"Exp InplaceExp", "x", real, "Exp(x)"},
    {"Exp2", "x", real, "Pow(2, x)"},
    {"Expm1", "x", real, "expm1(x)"},
    {"Log InplaceLog", "x", real, "Log(x)"},
    {"Log1p", "x", real, "log1p(x)"},
    {"Log2", "x", real, "Div(Log(x), 0.6931471805599453)"},
    {"Log10", "x", real, "Div(Log(x), 2.302585092994046)"},
    {"Logit", "x eps=-1", logit, NULL},
    {"Erf", "x", real, "Erf(x)"},
    {"Erfc", "x", real, "Sub(1, Erf(x))"},
    {"Sin", "x", real, "Sin(x)"},
    {"Cos", "x", real, "Cos(x)"},
    {"Tan", "x", real, "Tan(x)"},
    {"Sinc", "x", real,
     "Where(Equal(x, 0), 1, Div(Sin(Mul(x, 3.141592653589793)), Mul(x, 3.141592653589793)))"},
    {"Asin AsinExt", "x", real, "Asin(x)"},
    {"ACos AcosExt", "x", real, "Acos(x)"},
    {"Atan AtanExt", "x", real, "Atan(x)"},
    {"Sinh", "x", real, "Sinh(x)"},
    {"Cosh", "x", real, "Cosh(x)"},
    {"Tanh InplaceTanh", "x", real, "Tanh(x)"},
    {"Asinh AsinhExt", "x", real, "Asinh(x)"},
    {"Acosh AcoshExt", "x", real, "Acosh(x)"},
    {"Atanh", "x", real, "Atanh(x)"},
    {"Floor InplaceFloor", "x", plain, "floor(x)"},
    {"Ceil", "x", plain, "ceil(x)"},
    {"Trunc", "x", plain, "trunc(x)"},
    {"Frac", "x", plain, "Sub(x, trunc(x))"},
    {"Round Rint", "x decimals=0", round_, NULL},
    {"ClampScalar ClampTensor ClipByValue InplaceClampScalar InplaceClampTensor", "x min max",
     clamp, NULL},
    {"Hardtanh InplaceHardtanh", "x min=-1 max=1", clamp, NULL},
    {"NanToNum", "x nan=0 posinf neginf", replace_nan, NULL},
    {"Cast ToDtype", "x dtype|dst_type", cast, NULL},
    {"TypeAs", "x like", cast, NULL},

    {"Equal EqScalar", "x y", plain, "Equal(x, y)"},
    {"NotEqual", "x y", plain, "differ(x, y)"},
    {"Less LessScalar", "x y", plain, "Less(x, y)"},
    {"LessEqual", "x y", plain, "LessOrEqual(x, y)"},
    {"Greater", "x y", plain, "Greater(x, y)"},
    {"GreaterEqual GreaterEqualScalar", "x y", plain, "GreaterOrEqual(x, y)"},
    {"ApproximateEqual", "x y tolerance", real, "Less(Abs(Sub(x, y)), tolerance)"},
    {"IsClose", "x y rtol atol equal_nan=0", real,
     "Or(Or(Equal(x, y), And(bool(equal_nan), And(IsNaN(x), IsNaN(y)))), "
     "And(Not(IsInf(y)), LessOrEqual(Abs(Sub(x, y)), Add(atol, Mul(rtol, Abs(y))))))"},
    {"IsNan", "x", plain, "is_nan(x)"},
    {"IsInf", "x", plain, "is_inf(x)"},
    {"IsNegInf", "x", plain, "And(is_inf(x), Less(x, 0))"},
    {"IsFinite", "x", plain, "Not(Or(is_nan(x), is_inf(x)))"},
    {"LogicalAnd", "x y", plain, "And(bool(x), bool(y))"},
    {"LogicalOr", "x y", plain, "Or(bool(x), bool(y))"},
    {"LogicalXor", "x y", plain, "Xor(bool(x), bool(y))"},
    {"LogicalNot", "x", plain, "Not(bool(x))"},
    {"BitwiseAnd BitwiseAndTensor BitwiseAndScalar", "x y", bitwise, "And"},
    {"BitwiseOr BitwiseOrTensor BitwiseOrScalar", "x y", bitwise, "Or"},
    {"BitwiseXor BitwiseXorTensor BitwiseXorScalar", "x y", bitwise, "Xor"},
    {"Invert BitwiseNot", "x", bitwise, "Not"},
    {"LeftShift", "x y", shift, "Mul($0, x)"},
    {"RightShift", "x y", shift, "floor_div(x, $0)"},
    {"Select SelectV2", "condition x y", plain, "Where(bool(condition), x, y)"},
    {"MaskedFill MaskedFillScalar InplaceMaskedFillScalar InplaceMaskedFillTensor", "x mask value",
     plain, "Where(bool(mask), value, x)"},

    {"ReLU ReLUV3 InplaceReLU", "x", plain, "relu(x)"},
    {"ReLU6", "x", plain, "Clip(x, 0, 6)"},
    {"LeakyReLUExt LeakyRelu", "x alpha|negative_slope=0.01", with_alpha, "LeakyRelu alpha"},
    {"PReLU", "x slopes", prelu, NULL},
    {"Elu EluExt InplaceElu", "x alpha=1", with_alpha, "Elu alpha"},
    {"CeLU", "x alpha=1", with_alpha, "Celu alpha"},
    {"SeLU SeLUExt", "x", real, "Selu(x)"},
    {"GeLU Gelu", "x; approximate=tanh", gelu, NULL},
    {"GeluExt", "x approximate=none", gelu, NULL},
    {"FastGeLU FastGelu", "x", real, "Mul(x, Sigmoid(Mul(x, 1.702)))"},
    {"Sigmoid InplaceSigmoid", "x", real, "Sigmoid(x)"},
    {"LogSigmoid", "x", log_sigmoid, "Neg(Softplus(Neg(x)))"},
    {"SiLU InplaceSiLU", "x", real, "Mul(x, Sigmoid(x))"},
    {"Mish MishExt", "x", real, "Mish(x)"},
    {"HSigmoid", "x", real, "HardSigmoid[alpha=0.16666667 beta=0.5](x)"},
    {"HSwish", "x", real, "HardSwish(x)"},
    {"Softplus", "x", real, "Softplus(x)"},
    {"SoftplusExt", "x beta=1 threshold=20", real,
     "Where(Greater(scale(x, beta), threshold), x, Div(Softplus(scale(x, beta)), beta))"},
    {"Softsign", "x", real, "Softsign(x)"},
    {"HShrink", "x lambd=0.5", real, "Where(LessOrEqual(Abs(x), lambd), 0, x)"},
    {"SoftShrink", "x lambd=0.5", real, "Sub(x, Clip(x, Neg(lambd), lambd))"},
    {"Threshold InplaceThreshold", "x threshold value", plain,
     "Where(LessOrEqual(x, threshold), value, x)"},
    {"GLU", "x axis=-1", gate, "Mul($0, Sigmoid($1))"},
    {"Swiglu", "x axis=-1", gate, "Mul(Mul($0, Sigmoid($0)), $1)"},
    {"Dropout Dropout2D Dropout3D", "x keep_prob; p=1 training=1", dropout, NULL},
    {"DropoutExt", "x p; keep_prob=0 training=1", dropout, NULL},
    {"FuncDropoutExt Dropout2dExt", "x p training; keep_prob=0", dropout, NULL},
    {0},
};
