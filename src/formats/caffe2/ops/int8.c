/* An operator on Int8 blobs either moves codes, or is the float one between a DequantizeLinear and
 * a QuantizeLinear. Those that multiply are in int8_products.c. */
#include "formats/caffe2/ops/int8.h"

#include <math.h>
#include <string.h>

#include "formats/caffe2/ops/detection.h"

static tz_c2_int8 read_result(tz_c2_context *c) {
    return c->out_int8[0] = (tz_c2_int8){true, tz_c2_float(c, "Y_scale", 1),
                                         (int32_t)tz_c2_int(c, "Y_zero_point", 0)};
}

tz_c2_int8 tz_c2_int8_result(tz_c2_context *c) {
    const tz_c2_int8 y = read_result(c);
    tz_c2_expect(c, y.scale > 0 && isfinite(y.scale), "Y_scale is %g; expected a positive number",
                 y.scale);
    return y;
}

bool tz_c2_int8_inputs(tz_c2_context *c) {
    for (int i = 0; i < c->in_count; i++) tz_c2_expect_int8(c, i);
    return !tz_c2_failed(c);
}

bool tz_c2_int8_images(tz_c2_context *c) {
    tz_c2_expect(c, tz_c2_is_nhwc(c), "order must be NHWC");
    return tz_c2_int8_inputs(c) && tz_c2_expect_rank(c, 0, 4, 4);
}

tz_value *tz_c2_int8_scale(tz_c2_context *c, tz_c2_int8 blob) {
    return tz_emit_scalar(c->b, TAZZA_FLOAT32, blob.scale);
}

tz_value *tz_c2_int8_zero(tz_c2_context *c, tz_c2_int8 blob) {
    tz_c2_expect(c, blob.zero_point >= 0 && blob.zero_point <= UINT8_MAX,
                 "a zero point is %d; expected 0 to 255", blob.zero_point);
    return tz_emit_scalar(c->b, TAZZA_UINT8, blob.zero_point);
}

static bool ends_in_relu(const tz_c2_context *c) {
    return strstr(c->schema->name, "Relu") && !strstr(c->schema->name, "Leaky");
}

void tz_c2_int8_set_codes(tz_c2_context *c, tz_value *codes) {
    const tz_c2_int8 y = tz_c2_int8_result(c);
    c->out[0] = ends_in_relu(c) && y.zero_point
                    ? tz_c2_binary(c, "Clip", codes, tz_c2_int8_zero(c, y))
                    : codes;
}

void tz_c2_int8_set_reals(tz_c2_context *c, tz_value *reals) {
    const tz_c2_int8 y = tz_c2_int8_result(c);
    if (ends_in_relu(c) && y.zero_point) reals = tz_c2_unary(c, "Relu", reals);
    c->out[0] = tz_emit(c->b, TZ_IN(reals, tz_c2_int8_scale(c, y), tz_c2_int8_zero(c, y)),
                        "QuantizeLinear");
}

static tz_value *reals_of(tz_c2_context *c, int input) {
    const tz_c2_int8 x = c->in_int8[input];
    tz_c2_expect_int8(c, input);
    return tz_emit(c->b, TZ_IN(c->in[input], tz_c2_int8_scale(c, x), tz_c2_int8_zero(c, x)),
                   "DequantizeLinear");
}

/* ---- In and out ---- */

static void quantize(tz_c2_context *c) { tz_c2_int8_set_reals(c, c->in[0]); }

static void dequantize(tz_c2_context *c) { c->out[0] = reals_of(c, 0); }

/* Output 0, for the caller to fill with `given` elements; NULL if the shape has another number. */
static tz_data *given_tensor(tz_c2_context *c, tazza_dtype dtype, int64_t given) {
    int64_t rank = 0, count = 0;
    const int64_t *dims = tz_c2_ints(c, "shape", &rank);
    const bool fits =
        rank <= TZ_MAX_RANK && tz_count_elements((int)rank, dims, &count) && count == given;
    if (!tz_c2_expect(c, fits, "it has %lld values, but the shape is %s", (long long)given,
                      tz_c2_list(c, dims, rank)))
        return NULL;
    read_result(c);
    return tz_tensor_create(c->b->arena, dtype, (int)rank, dims);
}

static void given_codes(tz_c2_context *c) {
    const tz_c2_arg *values = tz_c2_find_arg(&c->op->args, "values");
    const char *bytes = tz_c2_string(c, "values", "");
    const tz_data *codes = given_tensor(c, TAZZA_UINT8, values ? (int64_t)values->s.size : 0);
    if (!codes) return;
    memcpy(codes->data, bytes, tz_bytes(codes));
    c->out[0] = tz_emit_constant(c->b, codes);
}

static void given_ints(tz_c2_context *c) {
    int64_t count = 0;
    const int64_t *values = tz_c2_ints(c, "values", &count);
    const tz_data *codes = given_tensor(c, TAZZA_INT32, count);
    if (!codes) return;
    for (int64_t i = 0; i < count; i++)
        tz_c2_expect(c, values[i] == (int32_t)values[i], "value %lld does not fit in 32 bits",
                     (long long)i);
    tz_narrow_i64(codes, values);
    c->out[0] = tz_emit_constant(c->b, codes);
}

/* ---- Through floats ---- */

/* Translates the float operator that `detail` names, on these inputs. `extra`, unless NULL, comes
 * before the operator's own arguments, and so overrides them. */
static tz_value *as_plain(tz_c2_context *c, tz_value **inputs, const tz_c2_arg *extra) {
    tz_arena *arena = c->b->arena;
    tz_c2_op op = *c->op;
    op.args = (tz_c2_args){0};
    if (extra) TZ_PUSH(arena, op.args, *extra);
    for (size_t i = 0; i < c->op->args.count; i++) TZ_PUSH(arena, op.args, c->op->args.items[i]);
    tz_c2_context plain = *c;
    plain.op = &op;
    plain.schema = tz_c2_schema_find(c->schema->detail);
    plain.in = inputs;
    if (!tz_c2_failed(c)) plain.schema->translate(&plain);
    return tz_c2_failed(c) ? inputs[0] : c->out[0];
}

static tz_value *on_reals(tz_c2_context *c, const tz_c2_arg *extra) {
    return as_plain(c, (tz_value *[TZ_MIN_SLOTS]){reals_of(c, 0)}, extra);
}

static void sum(tz_c2_context *c) {
    tz_value *total = reals_of(c, 0);
    for (int i = 1; i < c->in_count && tz_c2_expect_same_shape(c, i, 0); i++)
        total = tz_c2_binary(c, "Add", total, reals_of(c, i));
    tz_c2_int8_set_reals(c, total);
}

static void activation(tz_c2_context *c) { tz_c2_int8_set_reals(c, on_reals(c, NULL)); }

static void probability(tz_c2_context *c) {
    const tz_c2_int8 y = tz_c2_int8_result(c);
    tz_c2_expect(c, y.scale == 1.0F / 256 && !y.zero_point,
                 "Y_scale must be 1/256, and Y_zero_point 0");
    tz_c2_int8_set_reals(c, on_reals(c, &(tz_c2_arg){"axis", .has_i = true, .i = 1}));
}

static void average_pool(tz_c2_context *c) {
    tz_c2_int8_images(c);
    tz_c2_int8_set_reals(c, on_reals(c, &(tz_c2_arg){"count_include_pad", .has_i = true, .i = 1}));
}

/* It pools the codes, so a sample outside the image counts as code 0, not as the zero point. */
static void roi_align(tz_c2_context *c) {
    const tz_c2_int8 x = c->in_int8[0];
    tz_c2_expect_int8(c, 0);
    tz_c2_expect(c, !tz_c2_has(c, "order") || tz_c2_is_nhwc(c), "order must be NHWC");
    tz_value *y = tz_c2_align_regions(c, "tazza.CoarseRoiAlign",
                                      tz_c2_cast(c, c->in[0], TAZZA_FLOAT32), true);
    tz_c2_int8_set_reals(c, tz_c2_with(c, "Mul", tz_c2_with(c, "Sub", y, x.zero_point), x.scale));
}

/* ---- Moving codes ---- */

static void set_moved(tz_c2_context *c, tz_value *codes) {
    const tz_c2_int8 x = c->in_int8[0], y = tz_c2_int8_result(c);
    tz_c2_int8_inputs(c);
    tz_c2_expect(c, x.scale == y.scale && x.zero_point == y.zero_point,
                 "Y_scale and Y_zero_point must be those of the input, %.9g and %d", x.scale,
                 x.zero_point);
    tz_c2_int8_set_codes(c, codes);
}

static void relu(tz_c2_context *c) { set_moved(c, c->in[0]); }

static void move(tz_c2_context *c) { set_moved(c, as_plain(c, c->in, NULL)); }

static void move_pixels(tz_c2_context *c) {
    if (tz_c2_int8_images(c)) move(c);
}

/* Only MaxPool takes codes as they are, and not its global form. */
static void max_pool(tz_c2_context *c) {
    if (!tz_c2_int8_images(c)) return;
    tz_value *x =
        tz_c2_int(c, "global_pooling", 0) ? tz_c2_cast(c, c->in[0], TAZZA_FLOAT32) : c->in[0];
    set_moved(c, tz_c2_cast(c, as_plain(c, (tz_value *[TZ_MIN_SLOTS]){x}, NULL), TAZZA_UINT8));
}

static void resize_nearest(tz_c2_context *c) {
    int64_t count = 0;
    const int64_t *size = tz_c2_ints(c, "output_size", &count);
    if (!tz_c2_expect_rank(c, 0, 4, 4)) return;
    if (!count) {
        set_moved(c, as_plain(c, c->in, &(tz_c2_arg){"order", .s = {"NHWC", 4}}));
        return;
    }
    if (!tz_c2_expect(c, count == 2, "output_size must have a height and a width")) return;
    tz_value *x = c->in[0];
    tz_value *sizes =
        tz_c2_join(c, TZ_IN(tz_c2_size(c, x, 0), tz_emit_ints(c->b, size, 2), tz_c2_size(c, x, 3)));
    set_moved(c, tz_emit(c->b, TZ_IN(x, NULL, NULL, sizes),
                         "Resize coordinate_transformation_mode=asymmetric nearest_mode=floor"));
}

static void concat(tz_c2_context *c) {
    const int usual = !tz_c2_has(c, "order") ? 0 : tz_c2_is_nhwc(c) ? 3 : 1;
    const int axis = tz_c2_axis(c, tz_c2_int(c, "axis", usual), tz_c2_rank(c->in[0]));
    tz_value **widths = TZ_NEW(c->b->arena, tz_value *, c->in_count);
    for (int i = 0; i < c->in_count; i++) widths[i] = tz_c2_size(c, c->in[i], axis);
    set_moved(c, tz_emit(c->b, (tz_inputs){c->in, c->in_count}, "Concat axis=%d", axis));
    if (c->out_count == 2)
        c->out[1] = tz_c2_cast(c, tz_c2_join(c, (tz_inputs){widths, c->in_count}), TAZZA_INT32);
}

#define UNARY "(X: uint8) -> (Y: uint8)"
#define BINARY "(A: uint8, B: uint8) -> (Y: uint8)"
#define VARIADIC "(parts...: uint8) -> (Y: uint8)"
#define SAME_ARGUMENTS                                \
    "Y_scale: float = 1: must be that of the input\n" \
    "Y_zero_point: int = 0: must be that of the input\n"
#define PROBABILITY_ARGUMENTS "Y_scale: float: must be 1/256\nY_zero_point: int = 0: must be 0\n"
#define SHAPE "shape: ints: the shape, which must have as many elements\n"
#define SUM_EXAMPLE(name, codes)                          \
    "A = Int8(uint8([0, 14]), 0.5, 10)\n"                 \
    "B = Int8(uint8([1, 3]), 1.0, 0)\n"                   \
    "Y = " name "(A, B, Y_scale=1.0, Y_zero_point=100)\n" \
    "Y == Int8(uint8(" codes "), 1.0, 100)\n"
#define POOL_EXAMPLE(name, codes)                                                     \
    "X = Int8(uint8([[[[2], [6], [8], [14]]]]), 1.0, 7)\n"                            \
    "Y = " name "(X, kernels=[1, 2], strides=[1, 2], order='NHWC', Y_zero_point=7)\n" \
    "Y == Int8(uint8([[" codes "]]), 1.0, 7)\n"

static const tz_c2_schema schemas[] = {
    {
        .name = "Int8Quantize",
        .signature = "(X: float32) -> (Y: uint8)",
        .doc = "Makes an Int8 blob: codes from 0 to 255, each of which stands for scale * (code - "
               "zero point). Halves round to even.",
        .arguments = TZ_C2_INT8_ARGUMENTS,
        .example = "X = float32([-9, 0.25, 0.75])\n"
                   "Y = Int8Quantize(X, Y_scale=0.5, Y_zero_point=10)\n"
                   "Y == Int8(uint8([0, 10, 12]), 0.5, 10)\n",
        .translate = quantize,
    },
    {
        .name = "Int8Dequantize",
        .signature = "(X: uint8) -> (Y: float32)",
        .doc = "The numbers that an Int8 blob stands for.",
        .example = "X = Int8(uint8([0, 10, 13]), 0.5, 10)\n"
                   "Y = Int8Dequantize(X)\n"
                   "Y == float32([-5, 0, 1.5])\n",
        .translate = dequantize,
    },
    {
        .name = "Int8GivenTensorFill",
        .signature = "() -> (Y: uint8)",
        .doc = "An Int8 blob of the given codes.",
        .arguments = "values: string: a byte for each code\n" SHAPE TZ_C2_INT8_ARGUMENTS,
        .example =
            "Y = Int8GivenTensorFill(values=b'AB', shape=[2], Y_scale=0.5, Y_zero_point=64)\n"
            "Y == Int8(uint8([65, 66]), 0.5, 64)\n",
        .translate = given_codes,
    },
    {
        .name = "Int8GivenIntTensorFill",
        .signature = "() -> (Y: int32)",
        .doc = "An Int8 blob whose codes have 32 bits, as those of a bias do.",
        .arguments = "values: ints: the codes\n" SHAPE TZ_C2_INT8_ARGUMENTS,
        .example = "Y = Int8GivenIntTensorFill(values=[-1000, 7], shape=[2], Y_scale=0.25)\n"
                   "Y == Int8(int32([-1000, 7]), 0.25, 0)\n",
        .translate = given_ints,
    },
    {
        .name = "Int8Add",
        .signature = BINARY,
        .in_place = "0>0 1>0",
        .doc = "The sum of two Int8 blobs of one shape.",
        .arguments = TZ_C2_INT8_ARGUMENTS,
        .example = SUM_EXAMPLE("Int8Add", "[96, 105]"),
        .translate = sum,
    },
    {
        .name = "Int8AddRelu",
        .signature = BINARY,
        .in_place = "0>0 1>0",
        .doc = "Int8Add, with negative sums raised to 0.",
        .arguments = TZ_C2_INT8_ARGUMENTS,
        .example = SUM_EXAMPLE("Int8AddRelu", "[100, 105]"),
        .translate = sum,
    },
    {
        .name = "Int8Sum",
        .signature = VARIADIC,
        .in_place = "0>0 1>0",
        .doc = "The sum of Int8 blobs of one shape.",
        .arguments = TZ_C2_INT8_ARGUMENTS,
        .example = SUM_EXAMPLE("Int8Sum", "[96, 105]"),
        .translate = sum,
    },
    {
        .name = "Int8SumRelu",
        .signature = VARIADIC,
        .in_place = "0>0 1>0",
        .doc = "Int8Sum, with negative sums raised to 0.",
        .arguments = TZ_C2_INT8_ARGUMENTS,
        .example = SUM_EXAMPLE("Int8SumRelu", "[100, 105]"),
        .translate = sum,
    },
    {
        .name = "Int8Relu",
        .signature = UNARY,
        .in_place = "0>0",
        .doc = "Raises the codes below the zero point to it.",
        .arguments = SAME_ARGUMENTS,
        .example = "X = Int8(uint8([3, 12]), 1.0, 10)\n"
                   "Y = Int8Relu(X, Y_zero_point=10)\n"
                   "Y == Int8(uint8([10, 12]), 1.0, 10)\n",
        .translate = relu,
    },
    {
        .name = "Int8LeakyRelu",
        .signature = UNARY,
        .in_place = "0>0",
        .doc = "LeakyRelu of an Int8 blob.",
        .arguments = "alpha: float = 0.01: the slope below zero\n" TZ_C2_INT8_ARGUMENTS,
        .example = "X = Int8(uint8([2, 12]), 1.0, 10)\n"
                   "Y = Int8LeakyRelu(X, alpha=0.25, Y_zero_point=10)\n"
                   "Y == Int8(uint8([8, 12]), 1.0, 10)\n",
        .translate = activation,
        .detail = "LeakyRelu",
    },
    {
        .name = "Int8Sigmoid",
        .signature = UNARY,
        .doc = "Sigmoid of an Int8 blob.",
        .arguments = PROBABILITY_ARGUMENTS,
        .example = "X = Int8(uint8([0, 100, 200]), 1.0, 100)\n"
                   "Y = Int8Sigmoid(X, Y_scale=1 / 256)\n"
                   "Y == Int8(uint8([0, 128, 255]), 1 / 256, 0)\n",
        .translate = probability,
        .detail = "Sigmoid",
    },
    {
        .name = "Int8Softmax",
        .signature = UNARY,
        .doc = "Softmax of an Int8 blob, over all its axes but the first.",
        .arguments = PROBABILITY_ARGUMENTS,
        .example = "X = Int8(uint8([[0, 50, 50]]), 1.0, 0)\n"
                   "Y = Int8Softmax(X, Y_scale=1 / 256)\n"
                   "Y == Int8(uint8([[0, 128, 128]]), 1 / 256, 0)\n",
        .translate = probability,
        .detail = "Softmax",
    },
    {
        .name = "Int8Concat",
        .signature = "(parts...: uint8) -> (Y: uint8, widths?: int32)",
        .doc = "Joins the codes of Int8 blobs, which all count as having the scale and zero point "
               "of the first.",
        .operands = "widths: the size of each part along the axis\n",
        .arguments = "axis: int = 0: where to join; with an order, the channels by default\n"
                     "order: string = none: NCHW or NHWC\n" SAME_ARGUMENTS,
        .example = "A = Int8(uint8([1, 2]), 0.5, 0)\n"
                   "Y = Int8Concat(A, A, Y_scale=0.5)\n"
                   "Y == Int8(uint8([1, 2, 1, 2]), 0.5, 0)\n",
        .translate = concat,
    },
    {
        .name = "Int8Flatten",
        .signature = UNARY,
        .doc = "Flatten of an Int8 blob.",
        .arguments = "axis: int = 1: the first axis of a row\n" SAME_ARGUMENTS,
        .example = "X = Int8(uint8([[[1], [2]]]), 1.0, 0)\n"
                   "Y = Int8Flatten(X)\n"
                   "Y == Int8(uint8([[1, 2]]), 1.0, 0)\n",
        .translate = move,
        .detail = "Flatten",
    },
    {
        .name = "Int8ChannelShuffle",
        .signature = UNARY,
        .doc = "ChannelShuffle of Int8 images.",
        .arguments =
            "group: int = 1: how many groups are interleaved\n" TZ_C2_INT8_ORDER SAME_ARGUMENTS,
        .example = "X = Int8(uint8([[[[1, 2, 3, 4]]]]), 1.0, 0)\n"
                   "Y = Int8ChannelShuffle(X, group=2, kernel=1, order='NHWC')\n"
                   "Y == Int8(uint8([[[[1, 3, 2, 4]]]]), 1.0, 0)\n",
        .translate = move_pixels,
        .detail = "ChannelShuffle",
    },
    {
        .name = "Int8MaxPool",
        .signature = UNARY,
        .doc = "MaxPool of Int8 images.",
        .arguments = TZ_C2_INT8_WINDOW SAME_ARGUMENTS,
        .example = POOL_EXAMPLE("Int8MaxPool", "[[6], [14]]"),
        .translate = max_pool,
        .detail = "MaxPool",
    },
    {
        .name = "Int8MaxPoolRelu",
        .signature = UNARY,
        .doc = "Int8MaxPool, with negative results raised to 0.",
        .arguments = TZ_C2_INT8_WINDOW SAME_ARGUMENTS,
        .example = POOL_EXAMPLE("Int8MaxPoolRelu", "[[7], [14]]"),
        .translate = max_pool,
        .detail = "MaxPool",
    },
    {
        .name = "Int8AveragePool",
        .signature = UNARY,
        .doc = "AveragePool of Int8 images, except that padding counts, as zeros.",
        .arguments = TZ_C2_INT8_WINDOW TZ_C2_INT8_ARGUMENTS,
        .example = POOL_EXAMPLE("Int8AveragePool", "[[4], [11]]"),
        .translate = average_pool,
        .detail = "AveragePool",
    },
    {
        .name = "Int8AveragePoolRelu",
        .signature = UNARY,
        .doc = "Int8AveragePool, with negative results raised to 0.",
        .arguments = TZ_C2_INT8_WINDOW TZ_C2_INT8_ARGUMENTS,
        .example = POOL_EXAMPLE("Int8AveragePoolRelu", "[[7], [11]]"),
        .translate = average_pool,
        .detail = "AveragePool",
    },
    {
        .name = "Int8ResizeNearest",
        .signature = UNARY,
        .doc = "ResizeNearest of Int8 images, which are NHWC.",
        .arguments = "height_scale: float = 1: a factor of the height\n"
                     "width_scale: float = 1: a factor of the width\n"
                     "output_size: ints = none: the new height and width, in place of the "
                     "factors\n" SAME_ARGUMENTS,
        .example = "X = Int8(uint8([[[[1], [2]]]]), 1.0, 0)\n"
                   "Y = Int8ResizeNearest(X, width_scale=2.0)\n"
                   "Y == Int8(uint8([[[[1], [1], [2], [2]]]]), 1.0, 0)\n",
        .translate = resize_nearest,
        .detail = "ResizeNearest",
    },
    {
        .name = "Int8RoIAlign",
        .signature = "(X: uint8, rois: float32) -> (Y: uint8)",
        .doc = "RoIAlign of Int8 images, which are NHWC. Its weights are rounded to 255ths, and a "
               "sample outside the image counts as code 0.",
        .operands = TZ_C2_ROI_OPERANDS,
        .arguments = TZ_C2_ROI_ARGUMENTS TZ_C2_INT8_ARGUMENTS,
        .example = "X = Int8(uint8([[[[0], [2]], [[4], [6]]]]), 1.0, 0)\n"
                   "rois = float32([[0, 0, 0, 1, 1]])\n"
                   "Y = Int8RoIAlign(X, rois)\n"
                   "Y == Int8(uint8([[[[3]]]]), 1.0, 0)\n",
        .translate = roi_align,
    },
};

TZ_C2_FAMILY(int8, "Int8", schemas);
