/* Quantised arithmetic. */
#include <math.h>

#include "cases.h"

/* From the int32 sums `h` to `y`, in each of the ways that models do it. */
static const char *requantization(dice *d, const char *column, int terms) {
    const double unit = 0.005 / sqrt(terms);
    const bool is_signed = roll(d, 0, 1);
    const int lowest = is_signed ? -128 : 0, zero = lowest + roll(d, 0, 255), to = 2 + is_signed;
    const int low = roll(d, 0, 1) ? lowest : zero, high = roll(d, 0, 2) ? lowest + 255 : zero;
    const char *factors = TEXT("[%s]:%.9g,%.9g,%s", PICK(d, column, column, ""), unit, unit * 2.7,
                               PICK(d, "0.0078125", "0.0078125", "0.3", "0.5", "1.7", "0", "1e-9"));
    const char *biased = TEXT("B = int32[%s]:-900,17,4000,-1,0,-1073741824,12; s = %s;", column,
                              PICK(d, "Add(h,B)", "Add(B,h)", "Identity(h)"));
    const char *type = PICK(d, "int32", "int32", "float32");
    const char *scaled =
        type[0] == 'i'
            ? TEXT("F = float64%s; t = tazza.Rescale(s,F);", factors)
            : TEXT("F = float32%s; r = Cast(s) to=1; m = Mul(r,F); t = Round(m);", factors);
    if (!roll(d, 0, 3))
        return TEXT("%s %s", biased,
                    PICK(d, "y = Identity(s);", "r = Cast(s) to=1; m = Add(r,7.0); y = Relu(m);"));
    return TEXT("%s %s Z = %s[]:%d; L = %s[]:%d; G = %s[]:%d; u = Add(t,Z); v = Clip(u,L,G); "
                "y = Cast(v) to=%d;",
                biased, scaled, type, zero, type, low, type, high, to);
}

/* A product in QDQ form, and a residual added to it. The scales of the product are powers of two,
 * so that `ref`, which works in floats, is exact too. */
static const char *sum_case(dice *d) {
    const char *own = PICK(d, "int8", "uint8"), *other = PICK(d, "int8", "uint8");
    const int filters = 8 * roll(d, 1, 20), channels = positive_up_to(d, 40), side = roll(d, 1, 9);
    const bool is_conv = roll(d, 0, 1);
    const char *shape = is_conv ? TEXT("2,%d,%d,5", filters, side) : TEXT("%d,%d", side, filters);
    return TEXT(
        "x = uint8[%s]; k = int8[%s]:; r = %s[%s]; z = %s[]:; p = %s[]:; t = %s[]:; "
        "a = DequantizeLinear(x,0.5); b = DequantizeLinear(k,0.015625); h = %s(a,b); "
        "q = QuantizeLinear(h,8.0,z); c = DequantizeLinear(q,%s,z); e = DequantizeLinear(r,%s,p); "
        "s = Add(%s); u = %s(s); y = QuantizeLinear(u,%s,t); > y",
        is_conv ? TEXT("2,%d,%d,5", channels, side) : TEXT("%d,%d", side, channels),
        is_conv ? TEXT("%d,%d,1,1", filters, channels) : TEXT("%d,%d", channels, filters), other,
        shape, own, other, PICK(d, "int8", "uint8"), is_conv ? "Conv" : "MatMul",
        PICK(d, "8.0", "0.37"), PICK(d, "4.0", "0.21"), PICK(d, "c,e", "e,c"),
        PICK(d, "Relu", "Identity"), PICK(d, "8.0", "0.6", "2.3"));
}

const char *integer_case(dice *d) {
    if (!roll(d, 0, 7)) return sum_case(d);
    const char *x = PICK(d, "int8", "uint8"), *w = PICK(d, "int8", "uint8");
    const int kind = roll(d, 0, 3), deep = roll(d, 0, 9) == 0;
    const int groups = kind == 1 ? 1 + positive_up_to(d, 140) : kind == 2 ? roll(d, 2, 3) : 1;
    const int channels = kind == 1 ? 1 : deep ? roll(d, 300, 700) : positive_up_to(d, 40);
    const int filters = groups * (kind == 1 ? 1 : positive_up_to(d, deep ? 20 : 150));
    const char *zeros = TEXT("p = %s[]%s; q = %s[%s]:; Q = %s[]:%d;", x, PICK(d, "", ":"), w,
                             PICK(d, "", TEXT("%d", filters)), w, w[0] == 'u' ? 128 : 0);
    const char *inputs = PICK(d, "x,k,p,q", "x,k,p,Q", "x,k,_,q", "x,k");
    if (!kind)
        return TEXT("x = %s[%s%d]; k = %s[%d,%d]:; %s h = MatMulInteger(%s); %s > y", x,
                    PICK(d, "", TEXT("%d,", size_up_to(d, 500)), "2,5,"), channels, w, channels,
                    filters, zeros, inputs, requantization(d, TEXT("%d", filters), channels));
    const window v = draw_window(d, roll(d, 1, 2), 1, deep ? 5 : 30, roll(d, 0, 3) == 0,
                                 roll(d, 0, 1), roll(d, 0, 1));
    return TEXT("x = %s[%d,%d,%s]; k = %s[%d,%d,%s]:; %s h = ConvInteger(%s) group=%d %s; %s > y",
                x, roll(d, 1, 2), groups * channels, v.input, w, filters, channels, v.kernel, zeros,
                inputs, groups, v.attributes,
                requantization(d, TEXT("%d,%s", filters, v.ones), channels * 4));
}

/* The steps of integer sums and products, and of quantising floats. */
const char *fixed_point_case(dice *d) {
    const char *sum =
        TEXT("x = %s[%d]; a = Cast(x) to=6; Z = int32[]:-7; e = Sub(a,Z); M = int32[]:%s; b = "
             "Mul(e,M); F = float64[]:%s; "
             "c = tazza.Rescale(b,F); u = Add(c,a); G = float64[]:%s; g = tazza.Rescale(u,G); h = "
             "Add(g,Z); "
             "L = int32[]:%s; H = int32[]:120; v = Clip(h,L,H); y = Cast(v) to=%s;",
             PICK(d, "int8", "uint8", "int16"), size_up_to(d, 600),
             PICK(d, "1", "1048576", "16777215", "-16777216"),
             PICK(d, "0.5", "0.25", "-0.125", "0.99999", "3.3", "1e-7", "0.0123", "0"),
             PICK(d, "0.5", "0.3", "2e-6"), PICK(d, "0", "-70"), PICK(d, "2", "3", "5"));
    return TEXT("%s r = float32[40]; s = Mul(r,%s); t = Cast(s) to=%s; "
                "i = int8[1,3,5,4]; o = MaxPool(i) kernel_shape=[2,2] pads=[1,0,0,1]; > c,y,t,o",
                sum, PICK(d, "100.0", "70000.0", "1e10"), PICK(d, "2", "3", "5", "6"));
}

const char *quantize_case(dice *d) {
    const char *type = PICK(d, "int8", "uint8"), *constant = PICK(d, "", ":");
    return TEXT("x = float32[%d,%d]; k = float32[%s]%s; s = Mul(k,0.01); z = %s[]%s; "
                "q = QuantizeLinear(x,s,%s); r = DequantizeLinear(q,s,_); c = %s[7]; "
                "f = DequantizeLinear(c,s,z); a,b,e = DynamicQuantizeLinear(x); > q,r,f,a,b,e",
                size_up_to(d, 40), size_up_to(d, 900), PICK(d, "", "1"), constant, type, constant,
                PICK(d, "z", "_"), type);
}

const char *bilinear_case(dice *d) {
    return TEXT("x = uint8[%d,%d,%d,%d]; y = tazza.Bilinear(x,{%d,%d}) %s; > y", roll(d, 1, 2),
                roll(d, 1, 9), roll(d, 1, 9), positive_up_to(d, 40), roll(d, 1, 60), roll(d, 1, 40),
                PICK(d, "", "align_corners=1", "half_pixel=1"));
}

const char *byte_pool_case(dice *d) {
    const window v = draw_window(d, roll(d, 1, 2), 4, 14, 0, 0, roll(d, 0, 1));
    return TEXT("x = %s[%d,%d,%s]; y = MaxPool(x) %s; > y", PICK(d, "int8", "uint8"), roll(d, 1, 2),
                positive_up_to(d, 140), v.input, v.attributes);
}
