/* Kernels that move or resample elements. */
#include "cases.h"

/* From `x` to `h`, with channels first or, after a pool, last. */
static const char *image(dice *d) {
    return TEXT("x = float32[%d,%d,%d,%d]; h = %s;", roll(d, 1, 2), positive_up_to(d, 70),
                roll(d, 3, 20), roll(d, 3, 40),
                PICK(d, "Relu(x)", "MaxPool(x) kernel_shape=[1,1]"));
}

const char *remap_case(dice *d) {
    return TEXT(
        "%s y = %s; > y", image(d),
        PICK(d,
             TEXT("Pad(h,{0,%d,%d,%d,%d,%d,%d,%d},%s) mode=%s", roll(d, 0, 1), roll(d, -1, 4),
                  roll(d, -1, 90), roll(d, 0, 1), roll(d, 0, 1) * 5, roll(d, -1, 2), roll(d, -1, 2),
                  PICK(d, "_", "2.5"), PICK(d, "constant", "constant", "edge", "reflect", "wrap")),
             TEXT("Pad(h,{%d,%d},_,{%d})", roll(d, 0, 2), roll(d, 0, 9), roll(d, -4, 3)),
             TEXT("Resize(h,_,_,{%d,%d}) axes=[-1,2] nearest_mode=%s", roll(d, 1, 60),
                  roll(d, 1, 40), PICK(d, "floor", "round_prefer_ceil"))));
}

const char *resize_case(dice *d) {
    return TEXT("%s S = float32[4]:1,%s,%s; y = Resize(h,_,S) mode=%s antialias=%d "
                "coordinate_transformation_mode=%s; > y",
                image(d), PICK(d, "1", "1", "1.5"),
                PICK(d, "2,2", "0.5,0.7", "1,3.3", "0.4,2", "1,1"), PICK(d, "linear", "cubic"),
                roll(d, 0, 1), PICK(d, "half_pixel", "align_corners", "asymmetric"));
}

const char *gather_case(dice *d) {
    return TEXT("x = %s[4,%d,%d]; i = %s[%d]; J = int64[2,3]:-1,0,-4; y = Gather(x,i) axis=%d; z = "
                "Gather(x,J) axis=%d; "
                "P = int64[5,2]:0,1,0,2,-1,0,3,3,0,1; u = GatherND(x,P); v = Neg(u); s = "
                "ScatterND(x,P,v); > y,z,s",
                PICK(d, "float32", "int8", "int64"), roll(d, 4, 300), roll(d, 4, 40),
                PICK(d, "int32", "int64"), size_up_to(d, 300), roll(d, -3, 2), roll(d, 0, 2));
}

static const char *transpose_case(dice *d) {
    int rank = roll(d, 2, 5), order[5] = {0, 1, 2, 3, 4};
    tz_text dims = {.arena = d->arena}, perm = {.arena = d->arena};
    for (int axis = 0; axis < rank; axis++) {
        int other = roll(d, axis, rank - 1), picked = order[other];
        order[other] = order[axis];
        tz_text_add(&dims, "%s%d", axis ? "," : "",
                    size_up_to(d, rank == 2   ? 400
                                  : rank == 3 ? 50
                                              : 10));
        tz_text_add(&perm, "%s%d", axis ? "," : "", picked);
    }
    return TEXT("x = %s[%s]; y = Transpose(x) perm=[%s]; > y",
                PICK(d, "float32", "float32", "uint8", "int64", "float16"), dims.data, perm.data);
}

static const char *concat_case(dice *d) {
    const char *type = PICK(d, "float32", "int8", "float64");
    int outer = size_up_to(d, 9), inner = size_up_to(d, 300);
    return TEXT("a = %s[%d,%d,%d]; b = %s[%d,%d,%d]; y = Concat(a,b,a) axis=-2; > y", type, outer,
                size_up_to(d, 30), inner, type, outer, size_up_to(d, 5), inner);
}

const char *copy_case(dice *d) { return roll(d, 0, 2) ? transpose_case(d) : concat_case(d); }

/* Views into kernels, and kernels into a Concat. Every statement keeps the shape [2,c,h,h]. */
const char *view_case(dice *d) {
    const int c = 2 * roll(d, 1, 12), h = roll(d, 0, 4) ? roll(d, 2, 9) : 14, count = roll(d, 2, 6);
    tz_text text = {.arena = d->arena};
    tz_text_add(&text,
                "v0 = float32[2,%d,%d,%d]; w = float32[%d,%d,3,3]:; e = float32[%d,1,3,3]:; g = "
                "float32[%d,%d]:;",
                c, h, h, c, c, c, h, h);
    for (int i = 1; i < count; i++) {
        const char *a = TEXT("v%d", i - 1), *b = TEXT("v%d", roll(d, 0, i - 1));
        const int axis = roll(d, 0, 3), size = (const int[]){2, c, h, h}[axis],
                  start = roll(d, 0, size);
        const char *part = PICK(
            d,
            TEXT("p = Conv(%s,w) pads=[1,1,1,1]; q = Conv(%s,e) pads=[1,1,1,1] group=%d;", a, b, c),
            TEXT("p = MatMul(%s,g); q = Tanh(%s);", a, b),
            TEXT("p = Softmax(%s); q = Identity(%s);", a, b));
        tz_text_add(
            &text, "%s v%d = %s;",
            PICK(
                d,
                TEXT("%s j = Concat(p,q) axis=%d; t = Slice(j,{%d},{%d},{%d});", part, axis, start,
                     start + size, axis),
                TEXT("%s j = Concat(q,p,q) axis=%d; t,u,z = Split(j) axis=%d num_outputs=3;", part,
                     axis, axis),
                TEXT("p,q = Split(%s) axis=1 num_outputs=2; r = Relu(p); j = Concat(q,r) axis=1; t "
                     "= Slice(j,{-1},{-99},{%d},{-1});",
                     a, axis),
                TEXT(
                    "p = Transpose(%s) perm=[0,1,3,2]; q = Slice(%s,{-1},{-99},{%d},{-1}); t = %s;",
                    a, b, axis,
                    PICK(d, "MatMul(p,q)", "MatMul(q,p)", "Add(p,q)", "tazza.Attend(q,p,q,p)")),
                TEXT("p = Slice(%s,{1},{2},{%d}); q = Expand(p,{2,%d,%d,%d}); t = %s;", a, axis, c,
                     h, h, PICK(d, "Identity(q)", "MatMul(q,q)")),
                TEXT("p = Transpose(%s) perm=[2,0,3,1]; t = Reshape(p,{2,%d,%d,%d});", a, c, h, h)),
            i, PICK(d, "Identity(t)", "Sigmoid(t)"));
    }
    return TEXT("%s y = Concat(v%d,v%d) axis=%d; > y,v%d", text.data, count - 1,
                roll(d, 0, count - 1), roll(d, 0, 3), roll(d, 0, count - 1));
}
