/* Convolutions and pools. NHWC is NCHW between two Transposes, which back ends cancel. */
#include "formats/caffe2/ops/window.h"

static void convolve(tz_c2_context *c, const tz_c2_window *w, const char *op, const char *more) {
    bool nhwc = tz_c2_is_nhwc(c);
    if (!tz_c2_window_fits(c, w) || !tz_c2_expect_rank(c, 1, w->rank + 2, w->rank + 2)) return;
    tz_value *in[] = {tz_c2_from_nhwc(c, c->in[0], nhwc), tz_c2_from_nhwc(c, c->in[1], nhwc),
                      c->in[2]};
    tz_value *y = tz_emit(c->b, (tz_inputs){in, c->in_count}, "%s %s group=%d %s", op,
                          tz_c2_window_attributes(c, w), (int)tz_c2_int(c, "group", 1), more);
    c->out[0] = tz_c2_to_nhwc(c, y, nhwc);
}

static bool is_dilated(const tz_c2_window *w) {
    for (int i = 0; i < w->rank; i++)
        if (w->dilations[i] != 1) return true;
    return false;
}

static void conv(tz_c2_context *c) {
    tz_c2_window w = tz_c2_window_read(c);
    tz_c2_expect(c, w.padding != TZ_C2_PAD_SAME || !is_dilated(&w),
                 "legacy_pad=2 does not go with dilation");
    convolve(c, &w, "Conv",
             tz_format(c->b->arena, "dilations=%s", tz_c2_list(c, w.dilations, w.rank)));
}

static void conv_transpose(tz_c2_context *c) {
    tz_c2_window w = tz_c2_window_read(c);
    tz_c2_expect(c, w.padding != TZ_C2_PAD_CAFFE, "legacy_pad=3 is only for pools");
    w.padding = TZ_C2_PAD_GIVEN; /* the other two both pad nothing here */
    for (int i = 0; i < w.rank; i++)
        tz_c2_expect(c, w.adjs[i] <= w.strides[i], "adj is %lld; expected at most the stride",
                     (long long)w.adjs[i]);
    convolve(c, &w, "ConvTranspose",
             tz_format(c->b->arena, "output_padding=%s", tz_c2_list(c, w.adjs, w.rank)));
}

static tz_value *pool_all(tz_c2_context *c, const tz_c2_window *w, tz_value *x) {
    for (int i = 0; i < w->rank; i++)
        tz_c2_expect(c, w->strides[i] == 1 && !w->pads[i] && !w->pads[w->rank + i],
                     "global_pooling takes no stride and no padding");
    tz_c2_expect_rank(c, 0, 3, TZ_MAX_RANK);
    return tz_emit(c->b, TZ_IN(x), "Global%s%s", c->schema->detail,
                   *c->schema->detail == 'M' ? TZ_ALL_TIES : "");
}

/* ONNX would give an empty output. */
static void expect_one_window(tz_c2_context *c, const tz_c2_window *w, bool nhwc) {
    int64_t least[TZ_MAX_RANK];
    bool needed = false;
    for (int i = 0; i < w->rank; i++) {
        least[i] = w->kernel[i] - w->pads[i] - w->pads[w->rank + i];
        needed |= least[i] > 1;
    }
    if (!needed || w->padding == TZ_C2_PAD_SAME) return;
    tz_value *sizes = tz_c2_sizes(c, c->in[0], 2 - nhwc, 2 - nhwc + w->rank);
    tz_c2_expect_sizes(
        c, tz_emit(c->b, TZ_IN(sizes, tz_emit_ints(c->b, least, w->rank)), "GreaterOrEqual"),
        "the kernel is larger than the padded input");
}

static void pool(tz_c2_context *c) {
    bool nhwc = tz_c2_is_nhwc(c);
    tz_c2_window w = tz_c2_window_read(c);
    tz_c2_expect(c, !is_dilated(&w), "a pool takes no dilation");
    tz_value *x = tz_c2_from_nhwc(c, c->in[0], nhwc);
    if (tz_c2_int(c, "global_pooling", 0)) {
        c->out[0] = tz_c2_to_nhwc(c, pool_all(c, &w, x), nhwc);
        return;
    }
    if (!tz_c2_window_fits(c, &w)) return;
    for (int i = 0; i < 2 * w.rank; i++)
        tz_c2_expect(c, w.pads[i] < w.kernel[i % w.rank],
                     "the padding must be less than the kernel");
    expect_one_window(c, &w, nhwc);
    bool counts_padding = *c->schema->detail == 'A' && tz_c2_bool(c, "count_include_pad", false);
    tz_value *y =
        tz_emit(c->b, TZ_IN(x), "%s %s%s", c->schema->detail, tz_c2_window_attributes(c, &w),
                counts_padding              ? " count_include_pad=1"
                : *c->schema->detail == 'M' ? TZ_ALL_TIES
                                            : "");
    c->out[0] = tz_c2_to_nhwc(c, y, nhwc);
}

#define CONV_SIGNATURE "(X: T, W: T, b?: T) -> (Y: T); T: float32"
#define GROUP "group: int = 1: how many parts of the channels are convolved apart\n"
#define GLOBAL "global_pooling: int = 0: one window covers the image, and no kernel is needed\n"

/* `shape` and `kernels` give the example the rank that the name promises. */
#define CONV(op, text, shape, kernels)                                                          \
    {                                                                                           \
        .name = (op), .signature = CONV_SIGNATURE, .doc = (text),                               \
        .operands = "X: the images, N x C x H x W, or N x H x W x C in NHWC\n"                  \
                    "W: the filters, M x C/group x kH x kW, or M x kH x kW x C/group in NHWC\n" \
                    "b: M biases\n",                                                            \
        .arguments = TZ_C2_WINDOW_ARGUMENTS                                                     \
            "dilation: int = 1: or dilation_h and dilation_w, or dilations\n" GROUP,            \
        .example = "X = float32([1, 2, 4]).reshape(" shape ", 3)\n"                             \
                   "W = float32([1, 10]).reshape(" shape ", 2)\n"                               \
                   "Y = " op "(X, W, kernels=" kernels ")\n"                                    \
                   "Y == float32([21, 42]).reshape(" shape ", 2)\n",                            \
        .translate = conv,                                                                      \
    }

#define POOL(op, suffix, text, more, shape, kernels, result)                           \
    {                                                                                  \
        .name = op suffix, .signature = "(X: float32) -> (Y: float32)", .doc = (text), \
        .arguments = TZ_C2_WINDOW_ARGUMENTS GLOBAL more,                               \
        .example = "X = float32([1, 5, 3]).reshape(" shape ", 3)\n"                    \
                   "Y = " op suffix "(X, kernels=" kernels ")\n"                       \
                   "Y == float32(" result ").reshape(" shape ", 2)\n",                 \
        .translate = pool, .detail = (op),                                             \
    }
#define POOLS(op, text, more, result)                                                         \
    POOL(op, "", text, more, "1, 1, 1", "[1, 2]", result),                                    \
        POOL(op, "1D", op ", under a name for one axis.", more, "1, 1", "[2]", result),       \
        POOL(op, "2D", op ", under a name for two axes.", more, "1, 1, 1", "[1, 2]", result), \
        POOL(op, "3D", op ", under a name for three axes.", more, "1, 1, 1, 1", "[1, 1, 2]",  \
             result)

static const tz_c2_schema schemas[] = {
    CONV("Conv", "Slides filters over images, and gives a channel for each filter.", "1, 1, 1",
         "[1, 2]"),
    CONV("Conv1D", "Conv, under a name for one axis.", "1, 1", "[2]"),
    CONV("Conv2D", "Conv, under a name for two axes.", "1, 1, 1", "[1, 2]"),
    CONV("Conv3D", "Conv, under a name for three axes.", "1, 1, 1, 1", "[1, 1, 2]"),
    {
        .name = "ConvTranspose",
        .signature = CONV_SIGNATURE,
        .doc = "Spreads each pixel over a window of the output, whose size is (size - 1) * stride "
               "+ kernel + adj, less the padding.",
        .operands = "W: the filters, C x M/group x kH x kW, or C x kH x kW x M/group in NHWC\n"
                    "b: M biases\n",
        .arguments = TZ_C2_WINDOW_ARGUMENTS
        "adj: int = 0: extra size at the end; or adj_h and adj_w, or adjs\n" GROUP,
        .example = "X = float32([[[[1, 2]]]])\nW = ones((1, 1, 2, 2), float32)\n"
                   "Y = ConvTranspose(X, W, kernel=2, stride=2)\n"
                   "Y == float32([[[[1, 1, 2, 2], [1, 1, 2, 2]]]])\n",
        .translate = conv_transpose,
    },
    POOLS("MaxPool", "The greatest element of each window.", "", "[5, 5]"),
    POOLS("AveragePool", "The mean of each window.",
          "count_include_pad: bool = 0: count the padding, as zeros\n", "[3, 4]"),
};

TZ_C2_FAMILY(convolution, "Convolution, pooling and images", schemas);
