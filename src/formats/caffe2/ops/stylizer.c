/* The two ends of the style transfer nets. */
#include "formats/caffe2/formula.h"
#include "infer/infer.h"

enum { COLOURS = 3, MAX_NOISE = 1 << 16 };

static tz_value *image(tz_c2_context *c, int axis, int64_t channels) {
    if (tz_c2_expect_rank(c, 0, 4, 4))
        tz_c2_expect_equal(c, tz_c2_size(c, c->in[0], axis), TZ_INTS(c->b, channels),
                           "the number of channels");
    return c->in[0];
}

static tz_value *mean(tz_c2_context *c) { return tz_c2_input_as(c, 1, TZ_INTS(c->b, COLOURS)); }

/* One table, repeated over the pixels and the same in every run, so that a film does not flicker.
 */
static tz_value *noise(tz_c2_context *c, tz_value *x, int64_t size, float deviation) {
    tz_builder *b = c->b;
    const tz_value *drawn =
        tz_emit(b, (tz_inputs){0}, "RandomNormal shape=[%lld] scale=%a seed=%u", (long long)size,
                deviation, c->device ? c->device->random_seed : 0);
    const tz_data *table = NULL;
    if (!b->status) b->status = tz_evaluate(b->arena, drawn->producer, NULL, &table, b->err);
    if (b->status) return x;
    tz_value *count = tz_c2_count(c, x, 1, 4);
    tz_value *repeats = tz_c2_with(c, "Add", tz_c2_with(c, "Div", count, (double)size), 1);
    tz_value *all = tz_c2_binary(c, "Tile", tz_emit_constant(b, table), repeats);
    return tz_c2_reshape(c, tz_emit(b, TZ_IN(all, TZ_INTS(b, 0), count), "Slice"),
                         tz_c2_sizes(c, x, 1, 4));
}

static void preprocess(tz_c2_context *c) {
    const long long size = tz_c2_int(c, "noise_size", 491);
    const float deviation = tz_c2_float(c, "noise_std", 10);
    tz_value *x = image(c, 3, COLOURS + 1);
    if (!tz_c2_expect(c, size > 0 && size <= MAX_NOISE, "noise_size is %lld; expected 1 to %d",
                      size, MAX_NOISE))
        return;
    /* The fourth channel is dropped late, since whole pixels are quicker to convert. */
    tz_value *means = tz_c2_binary(c, "Pad", mean(c), TZ_INTS(c->b, 0, 1));
    x = tz_c2_binary(c, "Sub", tz_c2_cast(c, x, TAZZA_FLOAT32), means);
    x = tz_c2_slice(c, x, 3, 0, COLOURS);
    if (deviation != 0) x = tz_c2_binary(c, "Add", x, noise(c, x, size, deviation));
    c->out[0] = tz_c2_from_nhwc(c, x, true);
}

static void deprocess(tz_c2_context *c) {
    tz_builder *b = c->b;
    tz_value *x = tz_c2_binary(c, "Add", image(c, 1, COLOURS), tz_c2_pad_rank(c, mean(c), 3));
    x = tz_emit(
        b,
        TZ_IN(x, tz_emit_scalar(b, TAZZA_FLOAT32, 0), tz_emit_scalar(b, TAZZA_FLOAT32, UINT8_MAX)),
        "Clip");
    x = tz_c2_cast(c, x, TAZZA_UINT8);
    tz_value *plane =
        tz_c2_join(c, TZ_IN(tz_c2_size(c, x, 0), TZ_INTS(b, 1), tz_c2_sizes(c, x, 2, 4)));
    x = tz_c2_binary(c, "Concat axis=1", x, tz_c2_fill(c, plane, TAZZA_UINT8, UINT8_MAX));
    c->out[0] = tz_c2_to_nhwc(c, x, true);
}

static const tz_c2_schema schemas[] = {
    {
        .name = "PackedInt8BGRANHWCToNCHWCStylizerPreprocess",
        .signature = "(X: uint8, mean: float32) -> (Y: float32)",
        .doc =
            "Turns pixels of four bytes into three planes of floats, less the mean and plus some "
            "noise, which is the same in every run.",
        .operands = "X: NxHxWx4; the fourth channel is dropped\nmean: 3 numbers\nY: Nx3xHxW\n",
        .arguments = "noise_std: float = 10: the deviation of the noise\n"
                     "noise_size: int = 491: after how many values it repeats; at most 65536\n",
        .example = "X = uint8([[[[10, 20, 30, 255]]]])\n"
                   "mean = float32([1, 2, 3])\n"
                   "Y = PackedInt8BGRANHWCToNCHWCStylizerPreprocess(X, mean, noise_std=0.0)\n"
                   "Y == float32([[[[9]], [[18]], [[27]]]])\n",
        .translate = preprocess,
    },
    {
        .name = "BRGNCHWCToPackedInt8BGRAStylizerDeprocess",
        .signature = "(X: float32, mean: float32) -> (Y: uint8)",
        .doc = "Turns three planes of floats, plus the mean, into pixels of four bytes. Values are "
               "clipped and rounded down, and the fourth is 255.",
        .operands = "X: Nx3xHxW\nmean: 3 numbers\nY: NxHxWx4\n",
        .example = "X = float32([[[[-9]], [[18.75]], [[300]]]])\n"
                   "mean = float32([1, 2, 3])\n"
                   "Y = BRGNCHWCToPackedInt8BGRAStylizerDeprocess(X, mean)\n"
                   "Y == uint8([[[[0, 20, 255, 255]]]])\n",
        .translate = deprocess,
    },
};

TZ_C2_FAMILY(stylizer, "Convolution, pooling and images", schemas);
