/* Int8 operators that multiply. A bias is in units of the input's scale times the weights'. */
#include "formats/caffe2/ops/int8.h"
#include "formats/caffe2/ops/window.h"
#include "ops/quant/requantize.h"

enum { X, W, BIAS };

/* Of images and filters that have their channels last, as the result has. */
static tz_value *convolve(tz_c2_context *c, tz_value *w, tz_value *bias, const char *attributes) {
    const tz_c2_int8 *in = c->in_int8, y = tz_c2_int8_result(c);
    tz_inputs inputs =
        TZ_IN(tz_c2_from_nhwc(c, c->in[X], true), tz_c2_int8_scale(c, in[X]),
              tz_c2_int8_zero(c, in[X]), tz_c2_from_nhwc(c, w, true), tz_c2_int8_scale(c, in[W]),
              tz_c2_int8_zero(c, in[W]), tz_c2_int8_scale(c, y), tz_c2_int8_zero(c, y), bias);
    return tz_c2_to_nhwc(c, tz_emit(c->b, inputs, "QLinearConv %s", attributes), true);
}

static bool read_window(tz_c2_context *c, tz_c2_window *w) {
    *w = tz_c2_window_read(c);
    return tz_c2_int8_images(c) && tz_c2_window_fits(c, w) && tz_c2_expect_rank(c, W, 4, 4);
}

static void conv(tz_c2_context *c) {
    tz_c2_window w;
    if (!read_window(c, &w)) return;
    const char *attributes =
        tz_format(c->b->arena, "%s dilations=%s group=%d", tz_c2_window_attributes(c, &w),
                  tz_c2_list(c, w.dilations, 2), (int)tz_c2_int(c, "group", 1));
    tz_c2_int8_set_codes(c, convolve(c, c->in[W], c->in[BIAS], attributes));
}

/* ---- Int8ConvTranspose ---- */

/* Pixel q * stride + r of the output sums x[q - t] * w[t * stride + r] over the taps t. So each
 * remainder r is a plain convolution, and all of them together are one with more filters. */

/* From [C, height, width, M] to [(r_h, r_w, M), taps_h, taps_w, C], with the taps reversed. */
static tz_value *filters_by_remainder(tz_c2_context *c, const tz_c2_window *w,
                                      const int64_t *taps) {
    tz_builder *b = c->b;
    const int64_t *s = w->strides;
    tz_value *x = c->in[W], *inputs = tz_c2_size(c, x, 0), *outputs = tz_c2_size(c, x, 3);
    tz_value *pads =
        TZ_INTS(b, 0, 0, 0, 0, 0, taps[0] * s[0] - w->kernel[0], taps[1] * s[1] - w->kernel[1], 0);
    x = tz_emit(b, TZ_IN(x, pads, tz_c2_int8_zero(c, c->in_int8[W])), "Pad");
    x = tz_c2_reshape(
        c, x, tz_c2_join(c, TZ_IN(inputs, TZ_INTS(b, taps[0], s[0], taps[1], s[1]), outputs)));
    tz_value *back = TZ_INTS(b, -1, -1);
    x = tz_emit(b, TZ_IN(x, back, TZ_INTS(b, INT64_MIN, INT64_MIN), TZ_INTS(b, 1, 3), back),
                "Slice");
    x = tz_emit(b, TZ_IN(x), "Transpose perm=[2,4,5,1,3,0]");
    tz_value *filters = tz_c2_with(c, "Mul", outputs, (double)(s[0] * s[1]));
    return tz_c2_reshape(c, x, tz_c2_join(c, TZ_IN(filters, TZ_INTS(b, taps[0], taps[1]), inputs)));
}

/* From [N, q_h, q_w, (r_h, r_w, M)] to [N, (q_h, r_h), (q_w, r_w), M]. */
static tz_value *interleave(tz_c2_context *c, tz_value *y, const int64_t *strides) {
    tz_builder *b = c->b;
    tz_value *channels = tz_c2_size(c, c->in[W], 3),
             *run = tz_c2_with(c, "Mul", channels, (double)strides[1]);
    tz_value *image = tz_c2_binary(c, "Mul", tz_c2_sizes(c, y, 1, 3), tz_emit_ints(b, strides, 2));
    y = tz_c2_reshape(c, y,
                      tz_c2_join(c, TZ_IN(tz_c2_sizes(c, y, 0, 3), TZ_INTS(b, strides[0]), run)));
    y = tz_emit(b, TZ_IN(y), "Transpose perm=[0,1,3,2,4]");
    return tz_c2_reshape(c, y, tz_c2_join(c, TZ_IN(tz_c2_sizes(c, y, 0, 1), image, channels)));
}

static void conv_transpose(tz_c2_context *c) {
    tz_builder *b = c->b;
    tz_c2_window w;
    if (!read_window(c, &w)) return;
    tz_c2_expect(c, tz_c2_int(c, "group", 1) == 1, "group must be 1");
    tz_c2_expect(c, w.padding != TZ_C2_PAD_CAFFE, "legacy_pad=3 is only for pools");
    tz_c2_expect_equal(c, tz_c2_sizes(c, c->in[W], 1, 3), tz_emit_ints(b, w.kernel, 2),
                       "the size of the filters");
    int64_t taps[2], pads[4], ends[2];
    for (int i = 0; i < 2; i++) {
        const int64_t stride = w.strides[i];
        tz_c2_expect(c, stride > 0 && w.pads[i] >= 0 && w.pads[2 + i] >= 0,
                     "a stride or a pad is too small");
        if (!tz_c2_expect(c, w.adjs[i] >= 0 && w.adjs[i] <= stride,
                          "adj must be from 0 to the stride"))
            return;
        const int64_t beyond = w.kernel[i] + w.adjs[i] - w.pads[2 + i] - stride; /* size * stride */
        taps[i] = tz_ceil_div(w.kernel[i], stride);
        pads[i] = taps[i] - 1;
        pads[2 + i] = tz_ceil_div(tz_max(beyond, 0), stride);
        ends[i] = beyond < pads[2 + i] * stride ? beyond - pads[2 + i] * stride : INT64_MAX;
    }
    tz_value *bias = c->in[BIAS];
    if (bias) bias = tz_c2_binary(c, "Tile", bias, TZ_INTS(b, w.strides[0] * w.strides[1]));
    tz_value *y = convolve(c, filters_by_remainder(c, &w, taps), bias,
                           tz_format(b->arena, "pads=%s", tz_c2_list(c, pads, 4)));
    if (tz_c2_failed(c)) return;
    c->out[0] = tz_emit(b,
                        TZ_IN(interleave(c, y, w.strides), tz_emit_ints(b, w.pads, 2),
                              tz_emit_ints(b, ends, 2), TZ_INTS(b, 1, 2)),
                        "Slice");
}

/* ---- Int8FC ---- */

static void fully_connected(tz_c2_context *c) {
    const tz_c2_int8 *in = c->in_int8, y = tz_c2_int8_result(c);
    if (!tz_c2_int8_inputs(c) || !tz_c2_expect_rank(c, W, 2, 2)) return;
    if (!tz_c2_expect_rank(c, X, 2, TZ_MAX_RANK)) return;
    tz_value *x = tz_c2_rank(c->in[X]) > 2 ? tz_c2_unary(c, "Flatten", c->in[X]) : c->in[X];
    tz_value *sums = tz_emit(c->b,
                             TZ_IN(x, tz_c2_unary(c, "Transpose", c->in[W]),
                                   tz_c2_int8_zero(c, in[X]), tz_c2_int8_zero(c, in[W])),
                             "MatMulInteger");
    sums = tz_c2_binary(c, "Add", sums, tz_c2_input_as(c, BIAS, tz_c2_size(c, c->in[W], 0)));
    tz_value *zero = tz_c2_int8_zero(c, y);
    if (tz_c2_failed(c)) return;
    c->out[0] = tz_emit_requantized(c->b, sums, tz_c2_int8_scale(c, in[X]),
                                    tz_c2_int8_scale(c, in[W]), tz_c2_int8_scale(c, y), zero);
}

#define SIGNATURE "(X: uint8, W: uint8, b?: int32) -> (Y: uint8)"
#define BIASES "b: M biases, whose scale is taken to be that of X times that of W\n"
#define CONV(op, text, codes)                                                        \
    {                                                                                \
        .name = (op), .signature = SIGNATURE, .doc = (text),                         \
        .operands = "X: N x H x W x C\nW: M x kH x kW x C/group\n" BIASES,           \
        .arguments = TZ_C2_INT8_WINDOW TZ_C2_INT8_ARGUMENTS,                         \
        .example = "X = Int8(uint8([[[[8], [14]]]]), 0.5, 10)\n"                     \
                   "W = Int8(uint8([[[[3]]]]), 1.0, 0)\n"                            \
                   "b = Int8(int32([2]), 0.5, 0)\n"                                  \
                   "Y = " op "(X, W, b, kernel=1, order='NHWC', Y_zero_point=100)\n" \
                   "Y == Int8(uint8([[" codes "]]), 1.0, 100)\n",                    \
        .translate = conv,                                                           \
    }

static const tz_c2_schema schemas[] = {
    CONV("Int8Conv", "Conv of Int8 images. The sums are exact, and are rounded once.",
         "[[98], [107]]"),
    CONV("Int8ConvRelu", "Int8Conv, with negative results raised to 0.", "[[100], [107]]"),
    {
        .name = "Int8ConvTranspose",
        .signature = SIGNATURE,
        .doc = "ConvTranspose of Int8 images, in one group.",
        .operands = "X: N x H x W x C\nW: C x kH x kW x M\n" BIASES,
        .arguments = TZ_C2_INT8_WINDOW TZ_C2_INT8_ARGUMENTS,
        .example = "X = Int8(uint8([[[[2], [4]]]]), 0.5, 0)\n"
                   "W = Int8(uint8([[[[1], [10], [100]]]]), 1.0, 0)\n"
                   "b = Int8(int32([0]), 0.5, 0)\n"
                   "Y = Int8ConvTranspose(X, W, b, kernels=[1, 3], strides=[1, 2], order='NHWC')\n"
                   "Y == Int8(uint8([[[[1], [10], [102], [20], [200]]]]), 1.0, 0)\n",
        .translate = conv_transpose,
    },
    {
        .name = "Int8FC",
        .signature = "(X: uint8, W: uint8, b: int32) -> (Y: uint8)",
        .doc = "Flattens all the axes of X but the first, and gives the matrix X * W' + b.",
        .operands = "W: M rows\n" BIASES,
        .arguments = TZ_C2_INT8_ARGUMENTS,
        .example = "X = Int8(uint8([[2, 4]]), 0.5, 0)\n"
                   "W = Int8(uint8([[11, 20], [9, 10]]), 1.0, 10)\n"
                   "b = Int8(int32([0, 10]), 0.5, 0)\n"
                   "Y = Int8FC(X, W, b)\n"
                   "Y == Int8(uint8([[21, 4]]), 1.0, 0)\n",
        .translate = fully_connected,
    },
};

TZ_C2_FAMILY(int8_products, "Int8", schemas);
