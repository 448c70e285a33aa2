/* Products, convolutions, pools and recurrent layers. */
#include "backends/cpu/kernels.h"
#include "cases.h"

static const char *epilogue(dice *d, const char *whole, const char *channel) {
    const char *operands = TEXT("r = float32[%s]; c = float32[%s]:;", whole, channel);
    if (d->one_epilogue) return TEXT("%s t = Add(h,r); y = Relu(t);", operands);
    return TEXT(
        "%s %s", operands,
        PICK(d, "y = Identity(h);", "y = Relu(h);", "t = Add(c,h); y = Clip(t,-0.5,1);",
             "t = Add(h,c); u = Add(r,t); y = Relu(u);",
             "t = Add(h,c); u = Add(t,r); y = Add(u,r);", "t = Add(h,c); y = Gelu(t);",
             "t = Sigmoid(h); u = Mul(h,t); y = Add(u,r);", "t = Relu(h); y = Mul(t,c);",
             "y = Add(h,0.25);", "t = Mul(h,c); u = HardSwish(t); y = Sub(r,u);", "y = IsNaN(h);",
             PICK(d, "y = HardSwish(h);", "y = LeakyRelu(h) alpha=0.1;",
                  "t = Add(h,r); u = Sigmoid(t); y = Mul(t,u);", "y = Gelu(h) approximate=tanh;"),
             TEXT("t = Mul(r,7.0); u = tazza.GeluSlope(t) %s; y = Mul(h,u);",
                  PICK(d, "", "approximate=tanh")),
             "t = Add(h,c); m = Greater(r,0.1); y = Where(m,t,0.0);",
             "m = Less(r,0.5); t = Where(m,h,0.0); o = Greater(r,-0.5); y = Where(o,t,0.0);",
             TEXT("e = float32[2,%s]; t = Add(h,e); y = Relu(t);", whole)));
}

const char *draw_epilogue(dice *d, const char *whole, const char *channel) {
    return epilogue(d, whole, channel);
}

const char *matmul_case(dice *d) {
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

window draw_window(dice *d, int rank, int least, int most, int fixed_kernel, int fixed_stride,
                   bool dilated) {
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

const char *conv_case(dice *d) {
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

/* These two have constant weights, and sums of more than 16 terms. */
const char *deep_matmul_case(dice *d) {
    const int m = size_up_to(d, 80), n = positive_up_to(d, 150), k = 16 + positive_up_to(d, 300);
    return TEXT("a = float32[2,%d,%d]; b = float32[%s%d,%d]:; h = MatMul(a,b); %s > y", m, k,
                PICK(d, "", "", "2,"), k, n, epilogue(d, TEXT("2,%d,%d", m, n), TEXT("%d", n)));
}

const char *deep_conv_case(dice *d) {
    const int rank = roll(d, 1, 3);
    const window w =
        draw_window(d, rank, 4, 36 / (rank * rank) + 2, 0, roll(d, 1, 2), roll(d, 0, 1));
    return convolution(d, w, roll(d, 0, 2) ? 1 : 2, roll(d, 17, 50), roll(d, 9, 80), ":");
}

const char *depthwise_case(dice *d) {
    int kernel = roll(d, 0, 3) ? 2 * roll(d, 1, 3) + 1 : 0;
    window w = draw_window(d, roll(d, 1, 2), 1, 24, kernel, kernel ? roll(d, 1, 2) : 0,
                           !kernel || !roll(d, 0, 2));
    return convolution(d, w, 1 + positive_up_to(d, 70), 1, 1, ":");
}

const char *grouped_case(dice *d) {
    tz_isa isa = TZ_ISA_PLAIN;
    (void)tz_choose_isa(&isa, NULL);
    const int members = (int)tz_min(2 << roll(d, 0, 2), tz_kernels_for(isa)->lanes / 2);
    return convolution(d, draw_window(d, roll(d, 1, 2), 1, 20, 0, 0, roll(d, 0, 1)),
                       roll(d, 16 / members, 9), members, members, ":");
}

const char *winograd_case(dice *d) {
    return convolution(d, draw_window(d, 2, 12, 26, 3, 1, false), 1, roll(d, 16, 35),
                       roll(d, 16, 70), ":");
}

/* Its results have 7 or 8 pixels a side, so that the filters are transformed on each use. */
const char *small_winograd_case(dice *d) {
    const int height = roll(d, 7, 8), width = roll(d, 7, 8), pad = roll(d, 0, 1);
    const window w = {TEXT("%d,%d", height + 2 - 2 * pad, width), TEXT("%d,%d", height, width),
                      "3,3", "1,1", TEXT("pads=[%d,1,%d,1]", pad, pad)};
    return convolution(d, w, 1, roll(d, 64, 140), roll(d, 64, 80), ":");
}

const char *crossed_matmul_case(dice *d) {
    const int m = roll(d, 4, roll(d, 0, 5) ? 12 : 150), n = roll(d, 96, 170),
              k = roll(d, 96, m < 9 ? 1400 : 130);
    return TEXT("a = float32[2,%d,%d]; b = float32[%d,%d]:; h = MatMul(a,b); %s > y", m, k, k, n,
                epilogue(d, TEXT("2,%d,%d", m, n), TEXT("%d", n)));
}

const char *crossed_conv_case(dice *d) {
    return convolution(d, draw_window(d, 2, 4, 7, roll(d, 0, 2) == 0, roll(d, 1, 2), roll(d, 0, 1)),
                       1, roll(d, 90, 110), roll(d, 96, 115), ":");
}

const char *crossed_winograd_case(dice *d) {
    return convolution(d, draw_window(d, 2, 14, 14, 3, 1, false), 1, roll(d, 96, 100),
                       roll(d, 96, 100), ":");
}

const char *winograd_rows_case(dice *d) {
    const int rank = roll(d, 1, 2), taps = roll(d, 3 + rank, rank == 1 ? 14 : 6);
    window w =
        draw_window(d, rank, rank == 1 ? 100 : 14, rank == 1 ? 400 : 24, taps, 1, roll(d, 0, 1));
    if (rank == 1 && roll(d, 0, 3) == 0) w = (window){"90,1", "86,1", "5,1", "1,1", ""};
    return convolution(d, w, 1, roll(d, 3 - rank, 5 - 2 * rank) * 16 + roll(d, 0, 9),
                       roll(d, 24, 70), ":");
}

/* The wide image is too large for any second-level cache so far. */
const char *chain_case(dice *d) {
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

const char *coded_case(dice *d) {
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

const char *recurrent_case(dice *d) {
    const int kind = roll(d, 0, 2), gates = kind ? kind + 2 : 1, directions = roll(d, 1, 2),
              layout = roll(d, 0, 1);
    const int steps = size_up_to(d, 9), batch = size_up_to(d, 30), width = positive_up_to(d, 20);
    const int size = roll(d, 0, 9) ? positive_up_to(d, 40) : 150;
    const char *state = layout ? TEXT("%d,%d,%d", batch, directions, size)
                               : TEXT("%d,%d,%d", directions, batch, size);
    return TEXT("x = float32[%d,%d,%d]; k = float32[%d,%d,%d]%s; w = float32[%d,%d,%d]%s; b = "
                "float32[%d,%d]%s; "
                "L = int32[%d]:%d,0,%d; h = float32[%s]; c = float32[%s]; y,g%s = "
                "%s(x,k,w,%s,%s,%s%s) layout=%d direction=%s %s; > y,g%s",
                layout ? batch : steps, layout ? steps : batch, width, directions, gates * size,
                width, PICK(d, ":", ""), directions, gates * size, size,
                size > 16 ? ":" : PICK(d, ":", ""), directions, 2 * gates * size, PICK(d, ":", ""),
                batch, steps, steps / 2, state, state, kind == 2 ? ",e" : "",
                kind == 2 ? "LSTM"
                : kind    ? "GRU"
                          : "RNN",
                PICK(d, "b", "b", "_"), PICK(d, "L", "_"), PICK(d, "h", "_"),
                kind == 2 ? PICK(d, ",c", "") : "", layout,
                directions == 2 ? "bidirectional" : PICK(d, "forward", "reverse"),
                kind == 1 ? PICK(d, "linear_before_reset=1", "") : "", kind == 2 ? ",e" : "");
}

const char *interleave_case(dice *d) {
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

const char *pool_case(dice *d) {
    const int rank = roll(d, 1, 3);
    window w = draw_window(d, rank, 4, rank < 3 ? 24 : 8, 0, 0, roll(d, 0, 1));
    return TEXT("x = float32[%d,%d,%s]; y = %s %s ceil_mode=%d; > y", roll(d, 0, 3),
                size_up_to(d, 40), w.input,
                PICK(d, "MaxPool(x)", "AveragePool(x)", "AveragePool(x) count_include_pad=1"),
                w.attributes, roll(d, 0, 1));
}

const char *attention_case(dice *d) {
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
