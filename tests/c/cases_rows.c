/* Elementwise programs, and kernels that work along rows. */
#include <stdlib.h>

#include "cases.h"

const char *stft_case(dice *d) {
    const int length =
        (1 << roll(d, 0, 5)) * (int)strtol(PICK(d, "1", "1", "3", "5", "25", "7", "9"), NULL, 10);
    return TEXT("x = float32[%d,%d%s]; v = float32[%d]; y = STFT(x,#%d,%s) onesided=%d; > y",
                roll(d, 1, 2), length + roll(d, 0, 900), PICK(d, "", ",1"), length, roll(d, 7, 99),
                PICK(d, "v", TEXT("_,#%d", length)), roll(d, 0, 1));
}

/* Rounding makes ties and both zeros, and the logarithm NaN and infinities. */
const char *extremes_case(dice *d) {
    const char *type = PICK(d, "float32", "float32", "int8", "uint8");
    return TEXT("x = %s[%d,%d]; %s y = %s(h) axis=%s keepdims=%d; > y", type, positive_up_to(d, 90),
                positive_up_to(d, 700),
                type[0] == 'f' ? PICK(d, "h = Neg(x);", "r = Round(x); h = Min(r,0);",
                                      "r = Round(x); h = Log(r);")
                               : "h = Identity(x);",
                PICK(d, "ArgMax", "ArgMin"), PICK(d, "1", "-1", "0", "-2"), roll(d, 0, 1));
}

const char *softmax_case(dice *d) {
    return TEXT("x = float32[%d,%d,%d]; s = Mul(x,%s); y = %s(s) axis=%d; > y", size_up_to(d, 4),
                size_up_to(d, 30), size_up_to(d, roll(d, 0, 9) ? 200 : 5000), PICK(d, "2", "200"),
                PICK(d, "Softmax", "LogSoftmax"), roll(d, -3, 2));
}

const char *normalize_case(dice *d) {
    int middle = roll(d, 2, 5), width = 1 + positive_up_to(d, 400), axes = roll(d, 1, 2);
    const char *row = axes == 1 ? TEXT("%d", width) : TEXT("%d,%d", middle, width);
    return TEXT(
        "x = float32[%d,%d,%d]; g = float32[%s]:; b = float32[%s]; s = Add(x,3); y = %s axis=%d; > "
        "y",
        size_up_to(d, 30), middle, width, row, row,
        PICK(d, "LayerNormalization(s,g,b)", "LayerNormalization(s,g)", "RMSNormalization(s,g)"),
        -axes);
}

const char *reduce_case(dice *d) {
    const char *shape = TEXT("%d,%d,%d,%d", positive_up_to(d, 3), size_up_to(d, 150),
                             size_up_to(d, 9), size_up_to(d, 40));
    if (roll(d, 0, 4) == 0)
        return TEXT("x = float32[%s]; y = %s(x); > y", shape,
                    PICK(d, "GlobalAveragePool", "GlobalMaxPool"));
    if (roll(d, 0, 5) == 0)
        return TEXT("x = float32[%s]; s = Mul(x,%s); t = %s; y = %s; > y", shape,
                    PICK(d, "1.0", "0.0", "1e-30", "1e25"),
                    PICK(d, "Identity(s)", "Transpose(s) perm=[0,3,1,2]"),
                    PICK(d, TEXT("LpNormalization(t) p=%d axis=%d", roll(d, 1, 2), roll(d, -4, 3)),
                         TEXT("Reduce%s(t,%s) keepdims=%d", PICK(d, "L1", "L2", "SumSquare"),
                              PICK(d, "{1}", "{-1}", "{2,3}", "_"), roll(d, 0, 1))));
    const char *type = PICK(d, "float32", "float32", "float32", "float64", "int64", "int8");
    const char *kind = type[0] == 'i' ? PICK(d, "Sum", "Max", "Min", "Prod")
                                      : PICK(d, "Sum", "Mean", "Max", "Min", "Prod");
    return TEXT("x = %s[%s]; z = %s[1]; %s y = Reduce%s(t,%s) keepdims=%d; > y", type, shape, type,
                PICK(d, "t = Identity(x);", "s = Sub(x,z); t = Mul(s,z);",
                     "t = Transpose(x) perm=[3,0,2,1];",
                     "s = Slice(x,{-1,1},{-999,4},{1,3},{-2,1}); t = Neg(s);"),
                kind,
                PICK(d, "{0}", "{1}", "{-1}", "{2,1}", "{2,3}", "{0,1,2}", "{1,3}", "{0,2}", "_"),
                roll(d, 0, 1));
}

/* Types other than float32, with code of their own or through the reference kernels. */
const char *typed_case(dice *d) {
    const char *type = PICK(d, "float64", "int32", "int64", "int8", "uint16", "float16");
    const int rows = size_up_to(d, 40), columns = size_up_to(d, 600);
    return TEXT("a = %s[%d,%d]; b = %s[%s]; k = %s[]; s = %s(a,b); t = %s(k,s); u = %s(t); m = "
                "%s(a,b); n = Less(b,k); o = %s(m,n);"
                "v = Where(o,u,b); y = Cast(v) to=%s; > y,o",
                type, rows, columns, type, PICK(d, TEXT("%d", columns), TEXT("%d,1", rows), ""),
                type, PICK(d, "Add", "Sub", "Mul"), PICK(d, "Min", "Max", "Sub"),
                PICK(d, "Abs", "Sign", type[0] == 'u' ? "Abs" : "Neg"),
                PICK(d, "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"),
                PICK(d, "And", "Or", "Xor"), PICK(d, "1", "6", "7", "9", "11"));
}

const char *elementwise_case(dice *d) {
    const int dims[] = {size_up_to(d, 4), size_up_to(d, 40),
                        size_up_to(d, roll(d, 0, 3) ? 40 : 1200)};
    tz_text text = {.arena = d->arena};
    for (int i = 0; i < 3; i++)
        tz_text_add(&text, "v%d = float32[%d,%d,%d]%s; ", i, roll(d, 0, 2) ? dims[0] : 1,
                    roll(d, 0, 2) ? dims[1] : 1, roll(d, 0, 2) ? dims[2] : 1,
                    i ? PICK(d, "", ":") : "");
    tz_text_add(&text, "n = %s[%d]; v3 = Cast(n) to=1; ",
                PICK(d, "int64", "int32", "uint8", "bool", "float16", "float64"), dims[2]);
    const int count = 4 + roll(d, 1, 24);
    for (int i = 4; i < count; i++) {
        /* Whatever jumps reads only inputs, so that rounding cannot change which way it goes. */
        const int a = i - 1, b = roll(d, 0, i - 1), p = roll(d, 0, 3), q = roll(d, 0, 3);
        tz_text_add(&text, "%s; ",
                    PICK(d, TEXT("v%d = %s(v%d,v%d)", i, PICK(d, "Add", "Sub", "Min", "Max"), a, b),
                         TEXT("v%d = Mul(v%d,v%d)", i, roll(d, 0, 2), a),
                         TEXT("v%d = %s(v%d)", i,
                              PICK(d, "Neg", "Abs", "Tanh", "Erf", "Sigmoid", "Relu", "LeakyRelu",
                                   "HardSigmoid", "HardSwish", "Gelu", "Sin", "Cos"),
                              a),
                         TEXT("s = Tanh(v%d); t = Exp(s); v%d = %s", a, i,
                              PICK(d, "Sqrt(t)", "Log(t)", "Reciprocal(t)", "Div(s,t)", "Pow(t,s)",
                                   "Pow(s,2)", "Pow(s,3)", "Clip(t,_,1.5)", "PRelu(s,t)",
                                   "Gelu(s) approximate=tanh")),
                         TEXT("s = Mul(v%d,4); t = %s(s); v%d = Add(t,v%d)", p,
                              PICK(d, "Floor", "Ceil", "Round"), i, a),
                         TEXT("s = %s(v%d,v%d); u = Cast(v3) to=9; t = %s; v%d = Where(t,v%d,v%d)",
                              PICK(d, "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"),
                              p, q, PICK(d, "Not(s)", "And(s,u)", "Or(s,u)"), i, a, b)));
    }
    return TEXT("%s > v%d,v%d", text.data, count - 1, roll(d, 3, count - 1));
}

const char *statistics_case(dice *d) {
    const int groups = roll(d, 1, 4), channels = groups * positive_up_to(d, 20);
    return TEXT(
        "x = float32[%d,%d,%d,%d]; s = float32[%d]%s; b = float32[%d]:; h = %s; y = %s; > y",
        roll(d, 0, 9) ? roll(d, 1, 3) : 0, channels, roll(d, 2, 20), roll(d, 3, 40), channels,
        PICK(d, "", ":"), channels, PICK(d, "Add(x,9)", "MaxPool(x) kernel_shape=[1,1]"),
        PICK(d, "InstanceNormalization(h,s,b)",
             TEXT("GroupNormalization(h,s,b) num_groups=%d", groups),
             TEXT("LRN(h) size=%d alpha=0.3 beta=%s", roll(d, 1, 6), PICK(d, "0.75", "0.6"))));
}
