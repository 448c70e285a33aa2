/* Every tuned kernel against `ref`, on seeded random shapes, on each instruction set that this CPU
 * has, at 1 and 2 threads. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/machine.h"
#include "engine.h"
#include "tazza/observer.h"

enum { MOST_PORTS = 8 };

typedef struct dice {
    tz_arena *arena;
    uint64_t seed;
    bool bfloat16; /* operands are drawn so that rounding them changes nothing */
} dice;

static int roll(dice *d, int low, int high) { return (int)random_between(&d->seed, low, high); }
#define PICK(d, ...) \
    (((const char *[]){__VA_ARGS__})[roll(d, 0, TZ_COUNT(((const char *[]){__VA_ARGS__})) - 1)])
#define TEXT(...) tz_format(d->arena, __VA_ARGS__)

/* Mostly small and odd, often next to a multiple of a vector, and now and then empty. */
static int size_up_to(dice *d, int most) {
    int kind = roll(d, 0, 24);
    if (kind == 0) return 0;
    return kind < 8                 ? roll(d, 1, 7)
           : kind < 14 && most > 16 ? 16 * roll(d, 1, most / 16) + roll(d, -1, 1)
                                    : roll(d, 1, most);
}

static int positive_up_to(dice *d, int most) { return (int)tz_max(size_up_to(d, most), 1); }

/* Statements from `h` to `y`. `whole` is the shape of h, and `channel` that of one of its rows. */
static const char *epilogue(dice *d, const char *whole, const char *channel) {
    const char *operands = TEXT("r = float32[%s]; c = float32[%s]:;", whole, channel);
    return TEXT("%s %s", operands,
                PICK(d, "y = Identity(h);", "y = Relu(h);", "t = Add(c,h); y = Clip(t,-0.5,1);",
                     "t = Add(h,c); u = Add(r,t); y = Relu(u);",
                     "t = Add(h,c); u = Add(t,r); y = Add(u,r);", "t = Add(h,c); y = Gelu(t);",
                     "t = Sigmoid(h); u = Mul(h,t); y = Add(u,r);", "t = Relu(h); y = Mul(t,c);",
                     "y = Add(h,0.25);", "t = Mul(h,c); u = HardSwish(t); y = Sub(r,u);",
                     "y = IsNaN(h);",
                     TEXT("e = float32[2,%s]; t = Add(h,e); y = Relu(t);", whole)));
}

static const char *matmul_case(dice *d) {
    bool deep = roll(d, 0, 9) == 0;
    int m = size_up_to(d, deep ? 20 : 70), n = size_up_to(d, 150),
        k = deep ? roll(d, 1000, 4500) : size_up_to(d, 100);
    if (roll(d, 0, 19) == 0) m = roll(d, 500, 700), k = roll(d, 200, 300), n = roll(d, 1, 70);
    const char *constant = PICK(d, ":", "");
    switch (roll(d, 0, 5)) {
    case 0:
        return TEXT("a = float32[%d,%d]; b = float32[%d,%d]%s; g = float32[%d]:; h = Gemm(a,b,g) "
                    "transB=1 alpha=0.5 beta=2; %s > y",
                    m, k, n, k, constant, n, epilogue(d, TEXT("%d,%d", m, n), TEXT("%d", n)));
    case 1:
        return TEXT("a = float32[%d,%d]; b = float32[%d,%d]%s; h = Gemm(a,b) transA=1; %s > y", k,
                    m, k, n, constant, epilogue(d, TEXT("%d,%d", m, n), TEXT("%d,1", m)));
    case 2:
        return TEXT("a = float32[%s,%d,%d]; b = float32[%s,%d,%d]%s; h = MatMul(a,b); %s > y",
                    PICK(d, "2,3", "2,1"), m, k, PICK(d, "3", "2,3", "1,3"), k, n, constant,
                    epilogue(d, TEXT("2,3,%d,%d", m, n), TEXT("%s,%d", PICK(d, "1", "3,1"), n)));
    case 3:
        return TEXT("a = float32[2,%d,%d]; b = float32[%d]%s; h = MatMul(a,b); %s > y", m, k, k,
                    constant, epilogue(d, TEXT("2,%d", m), TEXT("%d", m)));
    case 4:
        return TEXT("a = float32[%d]; b = float32[2,%d,%d]%s; v = Transpose(b) perm=[0,2,1]; h = "
                    "MatMul(a,v); %s > y",
                    k, n, k, constant, epilogue(d, TEXT("2,%d", n), TEXT("%d", n)));
    default:
        return TEXT("a = float32[2,%d,%d]; b = float32[%d,%d]%s; h = MatMul(a,b); %s > y", m, k, k,
                    n, constant, epilogue(d, TEXT("2,%d,%d", m, n), TEXT("%d", n)));
    }
}

typedef struct window {
    const char *input, *output, *kernel, *ones, *attributes;
} window;

/* A zero kernel or stride is drawn for each axis. */
static window draw_window(dice *d, int rank, int least, int most, int fixed_kernel,
                          int fixed_stride, bool dilated) {
    tz_text t[8];
    for (int i = 0; i < 8; i++) t[i] = (tz_text){.arena = d->arena};
    for (int axis = 0; axis < rank; axis++) {
        int kernel = fixed_kernel ? fixed_kernel : roll(d, 1, rank == 3 ? 2 : 4),
            stride = fixed_stride ? fixed_stride : roll(d, 1, 3);
        int dilation = dilated ? roll(d, 1, 2) : 1, before = roll(d, 0, kernel - 1),
            after = roll(d, 0, kernel - 1);
        int reach = (kernel - 1) * dilation + 1,
            input = (int)tz_max(roll(d, least, most), reach - before - after);
        const int values[8] = {input,  (input + before + after - reach) / stride + 1,
                               kernel, 1,
                               stride, dilation,
                               before, after};
        for (int i = 0; i < 8; i++) tz_text_add(&t[i], "%s%d", axis ? "," : "", values[i]);
    }
    return (window){t[0].data, t[1].data, t[2].data, t[3].data,
                    TEXT("kernel_shape=[%s] strides=[%s] dilations=[%s] pads=[%s,%s]", t[2].data,
                         t[4].data, t[5].data, t[6].data, t[7].data)};
}

static const char *convolution(dice *d, window w, int groups, int channels, int filters,
                               const char *constant) {
    int batch = roll(d, 0, 19) ? roll(d, 1, 2) : 0, all = groups * filters;
    return TEXT("x = float32[%d,%d,%s]; w = float32[%d,%d,%s]%s; b = float32[%d]:; h = "
                "Conv(x,w,%s) group=%d %s; %s > y",
                batch, groups * channels, w.input, all, channels, w.kernel, constant, all,
                PICK(d, "b", "_"), groups, w.attributes,
                epilogue(d, TEXT("%d,%d,%s", batch, all, w.output),
                         TEXT("%d,%d,%s", roll(d, 0, 1) ? 1 : batch, all, w.ones)));
}

static const char *conv_case(dice *d) {
    int rank = roll(d, 1, 3), groups = roll(d, 0, 2) ? 1 : roll(d, 2, 3),
        deep = rank < 3 && roll(d, 0, 9) == 0;
    window w = draw_window(d, rank, 1,
                           rank == 1            ? 40
                           : rank == 2 && !deep ? 14
                                                : 5,
                           roll(d, 0, 3) == 0, 0, roll(d, 0, 1));
    return convolution(d, w, groups, deep ? roll(d, 300, 1100) : positive_up_to(d, 20),
                       roll(d, 0, 2) ? positive_up_to(d, deep ? 20 : 80) : roll(d, 1, 8),
                       PICK(d, ":", ":", ""));
}

static const char *depthwise_case(dice *d) {
    int kernel = roll(d, 0, 3) ? 2 * roll(d, 1, 3) + 1 : 0;
    window w = draw_window(d, roll(d, 1, 2), 1, 24, kernel, kernel ? roll(d, 1, 2) : 0, !kernel);
    return convolution(d, w, 1 + positive_up_to(d, 70), 1, 1, ":");
}

static const char *winograd_case(dice *d) {
    return convolution(d, draw_window(d, 2, 12, 26, 3, 1, false), 1, roll(d, 16, 35),
                       roll(d, 16, 70), ":");
}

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

static const char *integer_case(dice *d) {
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
static const char *fixed_point_case(dice *d) {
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

static const char *quantize_case(dice *d) {
    const char *type = PICK(d, "int8", "uint8"), *constant = PICK(d, "", ":");
    return TEXT("x = float32[%d,%d]; k = float32[%s]%s; s = Mul(k,0.01); z = %s[]%s; "
                "q = QuantizeLinear(x,s,%s); r = DequantizeLinear(q,s,_); c = %s[7]; "
                "f = DequantizeLinear(c,s,z); a,b,e = DynamicQuantizeLinear(x); > q,r,f,a,b,e",
                size_up_to(d, 40), size_up_to(d, 900), PICK(d, "", "1"), constant, type, constant,
                PICK(d, "z", "_"), type);
}

static const char *winograd_rows_case(dice *d) {
    const int rank = roll(d, 1, 2), taps = roll(d, 3 + rank, rank == 1 ? 14 : 6);
    window w =
        draw_window(d, rank, rank == 1 ? 100 : 14, rank == 1 ? 400 : 24, taps, 1, roll(d, 0, 1));
    if (rank == 1 && roll(d, 0, 3) == 0) w = (window){"90,1", "86,1", "5,1", "1,1", ""};
    return convolution(d, w, 1, roll(d, 3 - rank, 5 - 2 * rank) * 16 + roll(d, 0, 9),
                       roll(d, 24, 70), ":");
}

/* The wide image is too large for any second-level cache so far. */
static const char *chain_case(dice *d) {
    const int channels = positive_up_to(d, 9), wide = roll(d, 60, 70),
              filters = positive_up_to(d, 9);
    const int batch = roll(d, 1, 2);
    const window v =
        draw_window(d, 2, 80 - 12 * batch, 85 - 12 * batch, 0, roll(d, 1, 2), roll(d, 0, 1));
    return TEXT("x = float32[%d,%d,%s]; w = float32[%d,%d,1,1]:; b = float32[%d]:; e = "
                "Conv(x,w,b); f = %s(e); "
                "k = float32[%d,1,%s]:; g = Conv(f,k) group=%d %s; i = %s(g); "
                "p = float32[%d,%d,1,1]:; h = Conv(i,p); %s > y%s",
                batch, channels, v.input, wide, channels, wide, PICK(d, "Relu", "Tanh"), wide,
                v.kernel, wide, v.attributes, PICK(d, "Sigmoid", "Relu"), filters, wide,
                epilogue(d, TEXT("%d,%d,%s", batch, filters, v.output), TEXT("%d,1,1", filters)),
                PICK(d, "", "", "", "", ",f", ",i"));
}

static const char *coded_case(dice *d) {
    const int m = roll(d, 0, 1) ? roll(d, 1, 4) : size_up_to(d, 40), n = roll(d, 60, 150),
              k = roll(d, 280, 1200);
    const int block = 8 << roll(d, 0, 4), blocks = (int)tz_ceil_div(k, block),
              bits = 4 << roll(d, 0, 1);
    const char *type = PICK(d, "int8", "uint8", "int4", "uint4"),
               *scales = TEXT("0.001,-0.0002,0.0007,0.00051,0.0003");
    const char *product =
        PICK(d,
             TEXT("c = %s[%d,%d]:; S = float32[%d]:%s; z = %s[%d]:; v = DequantizeLinear(c,S,z); h "
                  "= MatMul(a,v);",
                  type, k, n, n, scales, type, n),
             TEXT("c = %s[%d,%d]:; v = DequantizeLinear(c,0.0005); b = float32[%d]:; h = "
                  "Gemm(a,v,b) transB=1;",
                  type, n, k, n),
             TEXT("c = %s[%d,%d]:; S = float32[%d,%d]:%s; z = %s[%d,%d]:; v = "
                  "DequantizeLinear(c,S,z) axis=0 block_size=%d; h = MatMul(a,v);",
                  type, k, n, blocks, n, scales, type, blocks, n, block),
             TEXT("c = %s[%d,%d]:; S = float32[%d,%d]:%s; v = DequantizeLinear(c,S) block_size=%d; "
                  "q = Transpose(v); h = MatMul(a,q);",
                  type, n, k, n, blocks, scales, block),
             TEXT("c = uint8[%d,%d,%d]:; S = float32[%d]:%s; z = uint8[%d]:; h = "
                  "com.microsoft.MatMulNBits(a,c,S,%s) K=%d N=%d bits=%d block_size=%d;",
                  n, blocks, block * bits / 8, n * blocks, scales,
                  n * (int)tz_ceil_div((int64_t)blocks * bits, 8), PICK(d, "z", "_"), k, n, bits,
                  block));
    return TEXT("a = float32[%d,%d]; %s %s > y", m, k, product,
                epilogue(d, TEXT("%d,%d", m, n), TEXT("%d", n)));
}

static const char *recurrent_case(dice *d) {
    const int kind = roll(d, 0, 2), gates = kind ? kind + 2 : 1, directions = roll(d, 1, 2),
              layout = roll(d, 0, 1);
    const int steps = size_up_to(d, 9), batch = size_up_to(d, 30), width = positive_up_to(d, 20);
    const int size = roll(d, 0, 9) ? positive_up_to(d, 40) : 150;
    const char *state = layout ? TEXT("%d,%d,%d", batch, directions, size)
                               : TEXT("%d,%d,%d", directions, batch, size);
    return TEXT("x = float32[%d,%d,%d]; k = float32[%d,%d,%d]:; w = float32[%d,%d,%d]:; b = "
                "float32[%d,%d]:; "
                "L = int32[%d]:%d,0,%d; h = float32[%s]; c = float32[%s]; y,g%s = "
                "%s(x,k,w,%s,%s,%s%s) layout=%d direction=%s %s; > y,g%s",
                layout ? batch : steps, layout ? steps : batch, width, directions, gates * size,
                width, directions, gates * size, size, directions, 2 * gates * size, batch, steps,
                steps / 2, state, state, kind == 2 ? ",e" : "",
                kind == 2 ? "LSTM"
                : kind    ? "GRU"
                          : "RNN",
                PICK(d, "b", "b", "_"), PICK(d, "L", "_"), PICK(d, "h", "_"),
                kind == 2 ? PICK(d, ",c", "") : "", layout,
                directions == 2 ? "bidirectional" : PICK(d, "forward", "reverse"),
                kind == 1 ? PICK(d, "linear_before_reset=1", "") : "", kind == 2 ? ",e" : "");
}

static const char *interleave_case(dice *d) {
    const int rank = roll(d, 1, 2), groups = roll(d, 0, 2) ? 1 : roll(d, 2, 3),
              maps = positive_up_to(d, 20);
    const int channels = groups * positive_up_to(d, 12);
    const window v = draw_window(d, rank, 6, 14, 0, roll(d, 0, 1) * 2, roll(d, 0, 1));
    const char *attributes =
        roll(d, 0, 4) ? v.attributes
        : rank == 1   ? TEXT("strides=[3] %s", PICK(d, "output_padding=[2]", "auto_pad=SAME_UPPER",
                                                    "auto_pad=SAME_LOWER"))
                      : TEXT("strides=[2,3] %s",
                             PICK(d, "output_padding=[1,2] pads=[3,0,0,1]", "auto_pad=SAME_UPPER"));
    return TEXT("x = float32[%d,%d,%s]; w = float32[%d,%d,%s]:; b = float32[%d]:; h = "
                "ConvTranspose(x,w,%s) group=%d %s; y = Relu(h); > y",
                roll(d, 1, 2), channels, v.input, channels, maps, v.kernel, groups * maps,
                PICK(d, "b", "_"), groups, attributes);
}

/* From `x` to `h`, with channels first or, after a pool, last. */
static const char *image(dice *d) {
    return TEXT("x = float32[%d,%d,%d,%d]; h = %s;", roll(d, 1, 2), positive_up_to(d, 70),
                roll(d, 3, 20), roll(d, 3, 40),
                PICK(d, "Relu(x)", "MaxPool(x) kernel_shape=[1,1]"));
}

static const char *remap_case(dice *d) {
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

static const char *resize_case(dice *d) {
    return TEXT("%s S = float32[4]:1,%s,%s; y = Resize(h,_,S) mode=%s antialias=%d "
                "coordinate_transformation_mode=%s; > y",
                image(d), PICK(d, "1", "1", "1.5"),
                PICK(d, "2,2", "0.5,0.7", "1,3.3", "0.4,2", "1,1"), PICK(d, "linear", "cubic"),
                roll(d, 0, 1), PICK(d, "half_pixel", "align_corners", "asymmetric"));
}

static const char *gather_case(dice *d) {
    return TEXT("x = %s[4,%d,%d]; i = %s[%d]; J = int64[2,3]:-1,0,-4; y = Gather(x,i) axis=%d; z = "
                "Gather(x,J) axis=%d; "
                "P = int64[5,2]:0,1,0,2,-1,0,3,3,0,1; u = GatherND(x,P); v = Neg(u); s = "
                "ScatterND(x,P,v); > y,z,s",
                PICK(d, "float32", "int8", "int64"), roll(d, 4, 300), roll(d, 4, 40),
                PICK(d, "int32", "int64"), size_up_to(d, 300), roll(d, -3, 2), roll(d, 0, 2));
}

static const char *stft_case(dice *d) {
    const int length =
        (1 << roll(d, 0, 5)) * (int)strtol(PICK(d, "1", "1", "3", "5", "25", "7", "9"), NULL, 10);
    return TEXT("x = float32[%d,%d%s]; v = float32[%d]; y = STFT(x,#%d,%s) onesided=%d; > y",
                roll(d, 1, 2), length + roll(d, 0, 900), PICK(d, "", ",1"), length, roll(d, 7, 99),
                PICK(d, "v", TEXT("_,#%d", length)), roll(d, 0, 1));
}

static const char *bilinear_case(dice *d) {
    return TEXT("x = uint8[%d,%d,%d,%d]; y = tazza.Bilinear(x,{%d,%d}) %s; > y", roll(d, 1, 2),
                roll(d, 1, 9), roll(d, 1, 9), positive_up_to(d, 40), roll(d, 1, 60), roll(d, 1, 40),
                PICK(d, "", "align_corners=1", "half_pixel=1"));
}

/* Rounding makes ties and both zeros, and the logarithm NaN and infinities. */
static const char *extremes_case(dice *d) {
    const char *type = PICK(d, "float32", "float32", "int8", "uint8");
    return TEXT("x = %s[%d,%d]; %s y = %s(h) axis=%s; > y", type, positive_up_to(d, 90),
                positive_up_to(d, 700),
                type[0] == 'f' ? PICK(d, "h = Neg(x);", "r = Round(x); h = Min(r,0);",
                                      "r = Round(x); h = Log(r);")
                               : "h = Identity(x);",
                PICK(d, "ArgMax", "ArgMin"), PICK(d, "1", "-1"));
}

static const char *pool_case(dice *d) {
    window w = draw_window(d, roll(d, 1, 2), 4, 24, 0, 0, roll(d, 0, 1));
    return TEXT("x = float32[%d,%d,%s]; y = %s %s ceil_mode=%d; > y", roll(d, 0, 3),
                size_up_to(d, 40), w.input,
                PICK(d, "MaxPool(x)", "AveragePool(x)", "AveragePool(x) count_include_pad=1"),
                w.attributes, roll(d, 0, 1));
}

static const char *softmax_case(dice *d) {
    return TEXT("x = float32[%d,%d,%d]; s = Mul(x,%s); y = %s(s) axis=%d; > y", size_up_to(d, 4),
                size_up_to(d, 30), size_up_to(d, roll(d, 0, 9) ? 200 : 5000), PICK(d, "2", "200"),
                PICK(d, "Softmax", "LogSoftmax"), roll(d, -3, 2));
}

static const char *normalize_case(dice *d) {
    int middle = roll(d, 2, 5), width = 1 + positive_up_to(d, 400), axes = roll(d, 1, 2);
    const char *row = axes == 1 ? TEXT("%d", width) : TEXT("%d,%d", middle, width);
    return TEXT(
        "x = float32[%d,%d,%d]; g = float32[%s]:; b = float32[%s]; s = Add(x,3); y = %s axis=%d; > "
        "y",
        size_up_to(d, 30), middle, width, row, row,
        PICK(d, "LayerNormalization(s,g,b)", "LayerNormalization(s,g)", "RMSNormalization(s,g)"),
        -axes);
}

static const char *reduce_case(dice *d) {
    const char *shape = TEXT("%d,%d,%d,%d", positive_up_to(d, 3), size_up_to(d, 150),
                             size_up_to(d, 9), size_up_to(d, 40));
    if (roll(d, 0, 4) == 0)
        return TEXT("x = float32[%s]; y = %s(x); > y", shape,
                    PICK(d, "GlobalAveragePool", "GlobalMaxPool"));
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

static const char *attention_case(dice *d) {
    int queries = size_up_to(d, 60), keys = size_up_to(d, 90), depth = size_up_to(d, 40),
        width = size_up_to(d, 80);
    const char *masks =
        TEXT("b = float32[%s]; m = bool[%s];",
             PICK(d, TEXT("2,1,1,%d", keys), TEXT("3,%d,%d", queries, keys), TEXT("%d,1", queries)),
             PICK(d, TEXT("%d,%d", queries, keys), TEXT("%d,1", queries)));
    const char *call =
        TEXT("y = tazza.Attend(q,k,v%s) scale=0.3 %s", PICK(d, "", ",b", ",_,m", ",b,m"),
             PICK(d, "fill=-1e9", "fill=-inf", "fill=-inf nan_to_zero=1"));
    switch (roll(d, 0, 2)) {
    case 0:
        return TEXT("q = float32[2,%d,3,%d]; k = float32[2,%d,3,%d]; v = float32[2,%d,3,%d]; %s %s "
                    "q_perm=[0,2,1,3] k_perm=[0,2,3,1] v_perm=[0,2,1,3] y_perm=[0,2,1,3]; > y",
                    queries, depth, keys, depth, keys, width, masks, call);
    case 1:
        return TEXT(
            "q = float32[2,3,%d,%d]; k = float32[2,1,%d,%d]; v = float32[1,3,%d,%d]; %s %s; > y",
            queries, depth, depth, keys, keys, width, masks, call);
    default:
        return TEXT("q = float32[2,3,%d,%d]; k = float32[2,%d,%d,3]; v = float32[2,3,%d,%d]; %s %s "
                    "q_perm=[0,1,3,2] k_perm=[0,3,1,2] v_perm=[0,1,3,2] y_perm=[3,0,1,2]; > y",
                    depth, queries, depth, keys, width, keys, masks, call);
    }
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

static const char *copy_case(dice *d) { return roll(d, 0, 2) ? transpose_case(d) : concat_case(d); }

static const char *elementwise_case(dice *d) {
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

/* Types other than float32, with code of their own or through the reference kernels. */
static const char *typed_case(dice *d) {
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

/* Views into kernels, and kernels into a Concat. Every statement keeps the shape [2,c,h,h]. */
static const char *view_case(dice *d) {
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

static void note_kernel(void *context, const tazza_span *span) {
    if (span->kind == TAZZA_SPAN_STEP) tz_text_add(context, " %s:%s ", span->backend, span->kernel);
}

static void run_on(tz_graph *graph, tazza_options options, tazza_value **inputs,
                   tazza_value **outputs, tz_text *kernels, const char *text) {
    tazza_session *session = NULL;
    tazza_error err;
    if (session_try(graph, options, &session, &err)) fail_msg("%s: %s", text, err.message);
    const tazza_observer observer = {.stop = note_kernel, .context = kernels};
    expect_ok(tazza_session_attach(session, &observer, &err), &err);
    if (tazza_session_run(session, inputs, graph->inputs.count, outputs, graph->outputs.count,
                          &err))
        fail_msg("%s: %s", text, err.message);
    tazza_session_free(session);
}

/* Keeps sums of this many terms near 1, which is also what a clamp leaves of them. */
static void scale(const tz_data *t, double terms) {
    for (int64_t i = 0; i < t->count; i++) tz_set_f64(t, i, tz_get_f64(t, i) * 3 / sqrt(terms));
}

static void draw(dice *d, const tz_data *t) {
    fill_randomly(t, &d->seed);
    const bool is_code = t->dtype == TAZZA_INT8 || t->dtype == TAZZA_UINT8 ||
                         t->dtype == TAZZA_INT16 || t->dtype == TAZZA_INT4 ||
                         t->dtype == TAZZA_UINT4;
    for (int64_t i = 0; is_code && i < t->count; i++) tz_set_i64(t, i, roll(d, 0, UINT16_MAX));
}

static void round_to_bfloat16(const tz_data *t) {
    for (int64_t i = 0; t->dtype == TAZZA_FLOAT32 && i < t->count; i++)
        ((uint32_t *)t->data)[i] &= 0xFFFF0000;
}

static void draw_weights(dice *d, const tz_value *value) {
    const tz_data *w = value->constant;
    if (!isupper(value->name[0])) draw(d, w); /* a capital keeps the values in the text */
    if (!strcmp(value->name, "w")) scale(w, (double)tz_dims_product(w->dims, 1, w->rank));
    if (d->bfloat16) round_to_bfloat16(w);
}

/* Returns whether the named kernel ran. */
static bool compare_with_ref(dice *d, const char *text, const char *kernel) {
    tz_graph *graph = inferred_sketch(d->arena, text, NULL);
    for (size_t n = 0; n < graph->nodes.count; n++) {
        for (int i = 0; i < graph->nodes.items[n]->input_count; i++) {
            const tz_value *input = graph->nodes.items[n]->inputs[i];
            if (input && input->constant && input->name) draw_weights(d, input);
        }
    }
    tazza_value *inputs[MOST_PORTS], *want[MOST_PORTS] = {0};
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const tz_fact *fact = graph->inputs.items[i].declared;
        int64_t dims[TZ_MAX_RANK];
        assert_true(tz_fact_is_static(fact, dims));
        draw(d, inputs[i] = tz_tensor_create(d->arena, fact->dtype, fact->rank, dims));
        if (!strcmp(kernel, "matmul") && i == 0 && fact->rank)
            scale(inputs[i], (double)tz_max(dims[fact->rank - 1], dims[0]));
        if (d->bfloat16) round_to_bfloat16(inputs[i]);
    }
    tz_text kernels = {.arena = d->arena};
    tz_text_add(&kernels, " ");
    run_on(graph, (tazza_options){.backends = "ref", .skip_optimization = 1}, inputs, want,
           &kernels, text);
    for (int variant = d->bfloat16 ? 2 * TZ_ISA_COUNT - 2 : 0; variant < 2 * TZ_ISA_COUNT;
         variant++) {
        const char *isa = tz_isa_name((tz_isa)(variant / 2));
        tazza_value *got[MOST_PORTS] = {0};
        setenv("TAZZA_ISA", isa, 1);
        /* Folding a scale into the weights would make them round. */
        const tazza_options options = {.backends = "cpu",
                                       .precision = d->bfloat16 ? "bf16" : "f32",
                                       .threads = 1 + variant % 2,
                                       .skip_optimization = d->bfloat16};
        run_on(graph, options, inputs, got, &kernels, text);
        for (size_t i = 0; i < graph->outputs.count; i++) {
            expect_close(got[i], want[i], tz_is_float(want[i]->dtype) ? 2e-5 : 0,
                         TEXT("%s on %s with %d threads", text, isa, 1 + variant % 2));
            tazza_value_free(got[i]);
        }
    }
    for (size_t i = 0; i < graph->outputs.count; i++) tazza_value_free(want[i]);
    return strstr(kernels.data, TEXT(" cpu:%s ", kernel)) != NULL;
}

typedef struct family {
    const char *kernel;
    const char *(*draw)(dice *d);
    int cases;
} family;

static void check_family(const family *f, bool bfloat16) {
    const char *scale = getenv("TAZZA_TEST_SCALE");
    const int cases = (int)(f->cases * (scale ? strtod(scale, NULL) : 1));
    int reached = 0;
    for (int i = 0; i < cases; i++) {
        tz_arena arena = tz_arena_make(NULL);
        dice d = {&arena, (uint64_t)i, bfloat16};
        reached += compare_with_ref(&d, f->draw(&d), f->kernel);
        tz_arena_release(&arena);
    }
    assert_true(reached > cases * 2 / 3); /* the others were empty, or chose another kernel */
}

static void test_family(void **state) { check_family(*state, false); }

static void test_bfloat16(void **state) {
    (void)state;
    if (!tz_has_bfloat16(TZ_ISA_COUNT - 1)) {
        print_message("this CPU has no bfloat16 instructions\n");
        skip();
    }
    check_family(&(family){"matmul", matmul_case, 150}, true);
    check_family(&(family){"conv", conv_case, 150}, true);
}

#define FAMILY(name, cases)                                                     \
    {                                                                           \
#name, test_family, NULL, NULL, &(family) { #name, name##_case, cases } \
    }

int main(void) {
    const struct CMUnitTest tests[] = {
        FAMILY(matmul, 200),
        FAMILY(conv, 150),
        cmocka_unit_test(test_bfloat16),
        FAMILY(depthwise, 100),
        FAMILY(winograd, 40),
        FAMILY(integer, 300),
        {"fixed point", test_family, NULL, NULL, &(family){"elementwise", fixed_point_case, 60}},
        {"quantize", test_family, NULL, NULL, &(family){"elementwise", quantize_case, 60}},
        FAMILY(winograd_rows, 40),
        FAMILY(chain, 14),
        FAMILY(coded, 60),
        FAMILY(recurrent, 80),
        FAMILY(interleave, 80),
        FAMILY(remap, 80),
        FAMILY(resize, 40),
        FAMILY(gather, 30),
        FAMILY(stft, 40),
        FAMILY(bilinear, 30),
        FAMILY(extremes, 80),
        FAMILY(pool, 80),
        FAMILY(softmax, 50),
        FAMILY(normalize, 40),
        FAMILY(reduce, 200),
        FAMILY(attention, 80),
        FAMILY(copy, 140),
        FAMILY(elementwise, 150),
        {"types", test_family, NULL, NULL, &(family){"elementwise", typed_case, 100}},
        {"views", test_family, NULL, NULL, &(family){"copy", view_case, 200}},
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
