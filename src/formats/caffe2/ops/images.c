/* Padding, resizing and reordering images. */
#include <math.h>
#include <string.h>

#include "formats/caffe2/ops/window.h"

static void pad_image(tz_c2_context *c) {
    bool nhwc = tz_c2_is_nhwc(c);
    tz_c2_window w = tz_c2_window_read(c);
    const char *mode = tz_c2_string(c, "mode", "constant");
    bool constant = !strcmp(mode, "constant");
    tz_c2_expect(c, constant || !strcmp(mode, "reflect") || !strcmp(mode, "edge"),
                 "mode is \"%s\"; expected constant, reflect or edge", mode);
    bool plain = w.rank == 2 && w.padding == TZ_C2_PAD_GIVEN;
    for (int i = 0; i < 2; i++) plain &= w.strides[i] == 1 && w.dilations[i] == 1;
    tz_c2_expect(c, plain, "it takes four pads, and no stride, dilation or legacy_pad");
    if (!tz_c2_expect_rank(c, 0, 4, 4)) return;
    int64_t pads[8] = {0};
    for (int i = 0; i < 4; i++) pads[i / 2 * 4 + i % 2 + 2 - nhwc] = w.pads[i];
    tz_value *value = tz_c2_scalar(c, c->in[0], tz_c2_float(c, "value", 0));
    c->out[0] = tz_emit(c->b, TZ_IN(c->in[0], tz_emit_ints(c->b, pads, 8), constant ? value : NULL),
                        "Pad mode=%s", mode);
}

/* The factors of the height and the width, as a float32 vector. */
static tz_value *read_scales(tz_c2_context *c) {
    tz_value *scales = c->in[1];
    if (!scales) {
        tz_data *given = tz_tensor_create(c->b->arena, TAZZA_FLOAT32, 1, (int64_t[]){2});
        tz_set_f64(given, 0, tz_c2_float(c, "height_scale", 1));
        tz_set_f64(given, 1, tz_c2_float(c, "width_scale", 1));
        scales = tz_emit_constant(c->b, given);
    }
    tz_c2_expect_rank(c, 0, 4, 4);
    tz_c2_expect_equal(c, tz_emit(c->b, TZ_IN(scales), "Shape"), TZ_INTS(c->b, 2),
                       "the shape of the scales");
    tz_value *zero = tz_emit_scalar(c->b, TAZZA_FLOAT32, 0);
    tz_c2_expect_sizes(c, tz_emit(c->b, TZ_IN(scales, zero), "Greater"), "a scale is not above 0");
    return scales;
}

/* In float32, as Caffe2 reckons it: 10 * 0.7 is then 7, where more precision gives 6. */
static tz_value *scale_sizes(tz_c2_context *c, tz_value *sizes, tz_value *scales) {
    tz_value *scaled = tz_emit(c->b, TZ_IN(tz_c2_cast(c, sizes, TAZZA_FLOAT32), scales), "Mul");
    return tz_c2_cast(c, scaled, TAZZA_INT64);
}

static tz_value *pick_nearest(tz_c2_context *c, tz_value *x, int axis, tz_value *scale) {
    tz_builder *b = c->b;
    tz_value *size = tz_c2_size(c, x, axis);
    tz_value *places = tz_c2_count_up(c, tz_emit(b, TZ_IN(scale_sizes(c, size, scale)), "Squeeze"));
    places = tz_emit(b, TZ_IN(tz_c2_cast(c, places, TAZZA_FLOAT32), scale), "Div");
    tz_value *last = tz_emit(b, TZ_IN(size, TZ_INTS(b, 1)), "Sub");
    places = tz_emit(b, TZ_IN(tz_c2_cast(c, places, TAZZA_INT64), last), "Min");
    return tz_emit(b, TZ_IN(x, places), "Gather axis=%d", axis);
}

static void resize_nearest(tz_c2_context *c) {
    bool nhwc = tz_c2_is_nhwc(c);
    tz_value *scales = read_scales(c), *x = c->in[0];
    if (tz_c2_failed(c)) return;
    const tz_data *known = scales->fact->value;
    tz_data *all = tz_tensor_create(c->b->arena, TAZZA_FLOAT32, 1, (int64_t[]){4});
    bool whole = known;
    for (int i = 0; whole && i < 4; i++) {
        tz_set_f64(all, i, i < 2 ? 1 : tz_get_f64(known, i - 2));
        whole = tz_get_f64(all, i) == floor(tz_get_f64(all, i));
    }
    if (whole) {
        x = tz_emit(c->b, TZ_IN(tz_c2_from_nhwc(c, x, nhwc), NULL, tz_emit_constant(c->b, all)),
                    "Resize coordinate_transformation_mode=asymmetric nearest_mode=floor");
        c->out[0] = tz_c2_to_nhwc(c, x, nhwc);
        return;
    }
    for (int i = 0; i < 2 && !tz_c2_failed(c); i++)
        x = pick_nearest(c, x, 2 - nhwc + i, tz_c2_slice(c, scales, 0, i, i + 1));
    c->out[0] = x;
}

static void upsample_bilinear(tz_c2_context *c) {
    tz_value *scales = read_scales(c), *x = c->in[0];
    tz_value *image = scale_sizes(c, tz_c2_sizes(c, x, 2, 4), scales);
    tz_value *sizes = tz_emit(c->b, TZ_IN(tz_c2_sizes(c, x, 0, 2), image), "Concat axis=0");
    c->out[0] = tz_emit(c->b, TZ_IN(x, NULL, NULL, sizes),
                        "Resize mode=linear coordinate_transformation_mode=align_corners");
}

static void channel_shuffle(tz_c2_context *c) {
    tz_builder *b = c->b;
    tz_value *x = c->in[0];
    int64_t groups = tz_c2_int(c, "group", 1), perm[TZ_MAX_RANK];
    int rank = tz_c2_rank(x), axis = tz_c2_is_nhwc(c) ? rank - 1 : 1;
    tz_c2_expect(c, groups > 0, "group is %lld; expected 1 or more", (long long)groups);
    if (!tz_c2_expect_rank(c, 0, 2, TZ_MAX_RANK - 1)) return;
    tz_value *count = TZ_INTS(b, groups);
    tz_value *each = tz_c2_divide_size(c, x, axis, groups, "group does not divide the channels");
    tz_value *shape = tz_emit(
        b, TZ_IN(tz_c2_sizes(c, x, 0, axis), count, each, tz_c2_sizes(c, x, axis + 1, rank)),
        "Concat axis=0");
    for (int i = 0; i <= rank; i++) perm[i] = i + (i == axis) - (i == axis + 1);
    tz_value *swapped = tz_c2_transpose(c, tz_c2_reshape(c, x, shape), perm);
    c->out[0] = tz_c2_reshape(c, swapped, tz_emit(b, TZ_IN(x), "Shape"));
}

static void to_nhwc(tz_c2_context *c) {
    if (tz_c2_expect_rank(c, 0, 3, TZ_MAX_RANK)) c->out[0] = tz_c2_to_nhwc(c, c->in[0], true);
}

static void to_nchw(tz_c2_context *c) {
    if (tz_c2_expect_rank(c, 0, 3, TZ_MAX_RANK)) c->out[0] = tz_c2_from_nhwc(c, c->in[0], true);
}

#define IMAGE "(X: float32) -> (Y: float32)"
#define SCALED_IMAGE "(X: float32, scales?: float32) -> (Y: float32)"
#define SCALES_OPERAND "scales: those of the height and the width, in place of the arguments\n"
#define SCALES "height_scale: float = 1\nwidth_scale: float = 1\n"

static const tz_c2_schema schemas[] = {
    {
        .name = "PadImage",
        .signature = IMAGE,
        .doc = "Adds a border to images. A negative pad crops.",
        .arguments = TZ_C2_PAD_ARGUMENTS "mode: string = constant: or reflect, or edge\n"
                                         "value: float = 0: the constant\n" TZ_C2_ORDER_ARGUMENT,
        .example = "X = float32([[[[1, 2, 3]]]])\n"
                   "Y = PadImage(X, pads=[0, 2, 0, 1], kernels=[1, 1], mode='reflect')\n"
                   "Y == float32([[[[3, 2, 1, 2, 3, 2]]]])\n",
        .translate = pad_image,
    },
    {
        .name = "ResizeNearest",
        .signature = SCALED_IMAGE,
        .doc = "Scales images. Pixel i of the output is pixel floor(i / scale) of the input.",
        .operands = SCALES_OPERAND,
        .arguments = SCALES TZ_C2_ORDER_ARGUMENT,
        .example = "X = float32([[[[1, 2]]]])\nY = ResizeNearest(X, width_scale=2.0)\n"
                   "Y == float32([[[[1, 1, 2, 2]]]])\n",
        .translate = resize_nearest,
    },
    {
        .name = "UpsampleBilinear",
        .signature = SCALED_IMAGE,
        .doc = "Scales NCHW images by linear interpolation, with the corners kept in place.",
        .operands = SCALES_OPERAND,
        .arguments = SCALES,
        .example = "X = float32([[[[0, 3]]]])\nY = UpsampleBilinear(X, width_scale=2.0)\n"
                   "Y == float32([[[[0, 1, 2, 3]]]])\n",
        .translate = upsample_bilinear,
    },
    {
        .name = "ChannelShuffle",
        .signature = IMAGE,
        .doc = "Cuts the channels into groups, and deals them out one from each group in turn.",
        .arguments = "group: int = 1: must divide the channels\n" TZ_C2_ORDER_ARGUMENT,
        .example = "X = float32([[0, 1, 2, 3, 4, 5]])\nY = ChannelShuffle(X, group=2)\n"
                   "Y == float32([[0, 3, 1, 4, 2, 5]])\n",
        .translate = channel_shuffle,
    },
    {
        .name = "NCHW2NHWC",
        .signature = IMAGE,
        .doc = "Moves the second axis to the end.",
        .example = "X = float32([[[[1, 2]], [[3, 4]]]])\nY = NCHW2NHWC(X)\n"
                   "Y == X.transpose(0, 2, 3, 1)\n",
        .translate = to_nhwc,
    },
    {
        .name = "NHWC2NCHW",
        .signature = IMAGE,
        .doc = "Moves the last axis to second place.",
        .example = "X = float32([[[[1, 2], [3, 4]]]])\nY = NHWC2NCHW(X)\n"
                   "Y == X.transpose(0, 3, 1, 2)\n",
        .translate = to_nchw,
    },
};

TZ_C2_FAMILY(images, "Convolution, pooling and images", schemas);
