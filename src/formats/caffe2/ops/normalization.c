#include "formats/caffe2/formula.h"

enum { X, SCALE, BIAS, MEAN, VARIANCE, SUM, SQUARES };

/* The axes from `begin` on, and axis 0 too if `batch`. */
static tz_value *axes_from(tz_c2_context *c, const tz_value *x, int begin, bool batch) {
    int64_t axes[TZ_MAX_RANK + 1] = {0}, count = batch;
    for (int axis = begin; axis < tz_c2_rank(x); axis++) axes[count++] = axis;
    return tz_emit_ints(c->b, axes, count);
}

typedef struct moments {
    tz_value *mean, *variance;
} moments;

static moments measure(tz_c2_context *c, tz_value *x, tz_value *axes) {
    tz_value *mean = tz_c2_binary(c, "ReduceMean noop_with_empty_axes=1", x, axes);
    tz_value *centred = tz_c2_binary(c, "Sub", x, mean);
    tz_value *squares = tz_c2_binary(c, "Mul", centred, centred);
    return (moments){mean, tz_c2_binary(c, "ReduceMean noop_with_empty_axes=1", squares, axes)};
}

static tz_value *deviation(tz_c2_context *c, tz_value *variance, float epsilon) {
    return tz_c2_unary(c, "Sqrt", tz_c2_with(c, "Add", variance, epsilon));
}

/* Input X with its channels second. */
static tz_value *image(tz_c2_context *c) {
    tz_c2_expect_rank(c, X, 2, TZ_MAX_RANK);
    return tz_c2_from_nhwc(c, c->in[X], tz_c2_is_nhwc(c));
}

static void set_image(tz_c2_context *c, tz_value *y) {
    c->out[0] = tz_c2_to_nhwc(c, y, tz_c2_is_nhwc(c));
}

static tz_value *per_channel(tz_c2_context *c, int input, tz_value *x) {
    return tz_c2_input_as(c, input, tz_c2_size(c, x, 1));
}

static tz_value *apply_to_channels(tz_c2_context *c, const char *op, tz_value *x,
                                   tz_value *vector) {
    return tz_c2_binary(c, op, x, tz_c2_pad_rank(c, vector, tz_c2_rank(x) - 1));
}

/* ---- SpatialBN ---- */

/* `count` is how many values each channel has, in all the batches. */
static moments batch_moments(tz_c2_context *c, tz_value *x, tz_value *count) {
    if (tz_c2_int(c, "num_batches", 1) <= 1) {
        const moments m = measure(c, x, axes_from(c, x, 2, true));
        tz_value *channels = tz_c2_size(c, x, 1);
        return (moments){tz_c2_reshape(c, m.mean, channels),
                         tz_c2_reshape(c, m.variance, channels)};
    }
    if (!tz_c2_expect(c, c->in[SQUARES], "num_batches needs the sums, inputs 5 and 6"))
        return (moments){x, x};
    tz_value *mean = tz_c2_binary(c, "Div", per_channel(c, SUM, x), count);
    tz_value *squares = tz_c2_binary(c, "Div", per_channel(c, SQUARES, x), count);
    return (moments){mean, tz_c2_binary(c, "Sub", squares, tz_c2_binary(c, "Mul", mean, mean))};
}

static void train_batch_norm(tz_c2_context *c, tz_value *x, float epsilon, float momentum) {
    tz_value *count =
        tz_c2_binary(c, "Mul", tz_c2_size(c, x, 0), tz_c2_count(c, x, 2, tz_c2_rank(x)));
    count = tz_c2_with(c, "Mul", tz_c2_cast(c, count, TAZZA_FLOAT32),
                       (double)tz_max(tz_c2_int(c, "num_batches", 1), 1));
    const moments m = batch_moments(c, x, count);
    tz_value *inverse = tz_c2_unary(c, "Reciprocal", deviation(c, m.variance, epsilon));
    tz_value *correction = tz_c2_binary(c, "Div", count, tz_c2_with(c, "Sub", count, 1));
    tz_value *const fresh[] = {m.mean, tz_c2_binary(c, "Mul", m.variance, correction)};
    tz_value *const saved[] = {m.mean, inverse};
    tz_value *any = tz_c2_with(c, "Greater", count, 0); /* an empty batch changes nothing */
    for (int i = 0; i < 2; i++) {
        tz_value *old = per_channel(c, MEAN + i, x);
        tz_value *blended = tz_c2_blend(c, old, momentum, fresh[i], 1 - momentum);
        c->out[1 + i] = tz_c2_where(c, any, blended, old);
        c->out[3 + i] = tz_c2_where(c, any, saved[i], tz_emit_scalar(c->b, TAZZA_FLOAT32, 0));
    }
    /* By the saved values, so that the gradients of an empty batch are zeros. */
    tz_value *y = apply_to_channels(c, "Sub", x, c->out[3]);
    y = apply_to_channels(c, "Mul", y, tz_c2_binary(c, "Mul", c->out[4], per_channel(c, SCALE, x)));
    set_image(c, apply_to_channels(c, "Add", y, per_channel(c, BIAS, x)));
}

static void spatial_bn(tz_c2_context *c) {
    const bool testing = tz_c2_needs(c, "is_test") && tz_c2_bool(c, "is_test", false);
    const float epsilon = tz_c2_float(c, "epsilon", 1e-5F);
    const float momentum = tz_c2_float(c, "momentum", 0.9F);
    tz_value *x = image(c);
    tz_c2_expect(c, c->in_count != 6, "it has 6 inputs; expected 5 or 7");
    tz_c2_expect(c, c->out_count == (testing ? 1 : 5), "with is_test=%d it needs %s", testing,
                 testing ? "1 output" : "5 outputs");
    tz_c2_expect(c, epsilon > 0, "epsilon is %g; expected more than 0", epsilon);
    if (!tz_c2_expect(c, momentum >= 0 && momentum <= 1, "momentum is %g; expected 0 to 1",
                      momentum))
        return;
    if (!testing) {
        train_batch_norm(c, x, epsilon, momentum);
        return;
    }
    tz_value *inputs[] = {x, NULL, NULL, NULL, NULL};
    for (int i = SCALE; i <= VARIANCE; i++) inputs[i] = per_channel(c, i, x);
    set_image(c, tz_emit(c->b, (tz_inputs){inputs, 5}, "BatchNormalization epsilon=%a", epsilon));
}

/* ---- The others ---- */

/* Outputs 1 and 2: the mean and the inverse deviation of each group of each item. */
static void save_group_moments(tz_c2_context *c, tz_value *x, tz_value *groups, float epsilon) {
    if (c->out_count == 1 || tz_c2_failed(c)) return;
    tz_value *shape = tz_c2_join(c, TZ_IN(tz_c2_size(c, x, 0), groups));
    tz_value *length = tz_c2_binary(c, "Div", tz_c2_count(c, x, 1, tz_c2_rank(x)),
                                    tz_c2_with(c, "Max", groups, 1));
    x = tz_c2_reshape(c, x, tz_c2_join(c, TZ_IN(shape, length)));
    const moments m = measure(c, x, TZ_INTS(c->b, 2));
    c->out[1] = tz_c2_reshape(c, m.mean, shape);
    c->out[2] =
        tz_c2_reshape(c, tz_c2_unary(c, "Reciprocal", deviation(c, m.variance, epsilon)), shape);
}

static void instance_norm(tz_c2_context *c) {
    const float epsilon = tz_c2_float(c, "epsilon", 1e-5F);
    tz_value *x = image(c);
    if (!tz_c2_expect(c, epsilon >= 0, "epsilon is %g; expected 0 or more", epsilon)) return;
    set_image(c, tz_emit(c->b, TZ_IN(x, per_channel(c, SCALE, x), per_channel(c, BIAS, x)),
                         "InstanceNormalization epsilon=%a", epsilon));
    save_group_moments(c, x, tz_c2_size(c, x, 1), epsilon);
}

static void group_norm(tz_c2_context *c) {
    const float epsilon = tz_c2_float(c, "epsilon", 1e-5F);
    const long long groups = tz_c2_int(c, "group", 32);
    const bool testing = tz_c2_bool(c, "is_test", true);
    tz_value *x = image(c);
    if (!tz_c2_expect(c, c->out_count == 3 || (testing && c->out_count == 1),
                      "it needs 3 outputs, or 1 with is_test"))
        return;
    set_image(c, tz_emit(c->b, TZ_IN(x, per_channel(c, SCALE, x), per_channel(c, BIAS, x)),
                         "GroupNormalization num_groups=%lld epsilon=%a", groups, epsilon));
    save_group_moments(c, x, TZ_INTS(c->b, groups), epsilon);
}

static void lrn(tz_c2_context *c) {
    const long long size = tz_c2_int(c, "size", 0);
    const float alpha = tz_c2_float(c, "alpha", 0), beta = tz_c2_float(c, "beta", 0);
    const float bias = tz_c2_float(c, "bias", 1);
    tz_c2_expect_rank(c, X, 4, 4);
    tz_value *x = image(c);
    set_image(c, tz_emit(c->b, TZ_IN(x), "LRN size=%lld alpha=%a beta=%a bias=%a", size, alpha,
                         beta, bias));
    if (c->out_count == 1 || tz_c2_failed(c)) return;
    tz_value *rows = tz_emit(c->b, TZ_IN(tz_c2_binary(c, "Mul", x, x)), "Transpose perm=[0,3,1,2]");
    tz_value *means =
        tz_emit(c->b, TZ_IN(rows),
                "AveragePool kernel_shape=[%lld,1] pads=[%lld,0,%lld,0] count_include_pad=1", size,
                (size - 1) / 2, size / 2);
    means = tz_emit(c->b, TZ_IN(means), "Transpose perm=[0,2,3,1]");
    tz_value *scale = tz_c2_with(c, "Add", tz_c2_with(c, "Mul", means, alpha), bias);
    c->out[1] = tz_c2_to_nhwc(c, scale, tz_c2_is_nhwc(c));
}

static void affine_channel(tz_c2_context *c) {
    tz_value *x = image(c);
    if (tz_c2_failed(c)) return;
    tz_value *y = apply_to_channels(c, "Mul", x, per_channel(c, SCALE, x));
    set_image(c, apply_to_channels(c, "Add", y, per_channel(c, BIAS, x)));
}

static void layer_norm(tz_c2_context *c) {
    tz_value *x = c->in[X];
    const int rank = tz_c2_rank(x), axis = tz_c2_axis(c, tz_c2_int(c, "axis", 1), rank);
    const float epsilon = tz_c2_float(c, "epsilon", 1e-5F);
    const bool affine = tz_c2_bool(c, "elementwise_affine", false);
    tz_c2_expect_rank(c, X, 2, TZ_MAX_RANK);
    if (!tz_c2_expect(c, c->in_count == 3 || (c->in_count == 1 && !affine),
                      "it needs 3 inputs, or 1 without elementwise_affine"))
        return;
    tz_value *row = tz_c2_sizes(c, x, axis, rank);
    tz_value *scale = affine ? tz_c2_input_as(c, SCALE, row) : tz_c2_fill(c, row, tz_c2_type(x), 1);
    c->out[0] = tz_emit(c->b, TZ_IN(x, scale, affine ? tz_c2_input_as(c, BIAS, row) : NULL),
                        "LayerNormalization axis=%d epsilon=%a", axis, epsilon);
    const moments m = measure(c, x, axes_from(c, x, axis, false));
    tz_value *shape = tz_c2_join(c, TZ_IN(tz_c2_sizes(c, x, 0, axis), TZ_INTS(c->b, 1)));
    c->out[1] = tz_c2_reshape(c, m.mean, shape);
    c->out[2] = tz_c2_reshape(c, deviation(c, m.variance, epsilon), shape);
}

static void normalize(tz_c2_context *c) {
    tz_value *x = c->in[X];
    const int axis = tz_c2_axis(c, tz_c2_int(c, "axis", -1), tz_c2_rank(x));
    tz_value *sum = tz_c2_binary(c, "ReduceSum", tz_c2_binary(c, "Mul", x, x), TZ_INTS(c->b, axis));
    c->out[0] = tz_c2_binary(c, "Div", x, tz_c2_with(c, "Max", tz_c2_unary(c, "Sqrt", sum), 1e-12));
}

#define ORDER "order: string = NCHW: where the channels are, NCHW or NHWC\n"
#define EPSILON "epsilon: float = 1e-5: added to the variance\n"
#define SCALE_AND_BIAS "scale: a factor for each channel\nbias: a term for each channel\n"

static const tz_c2_schema schemas[] = {
    {
        .name = "SpatialBN",
        .signature = "(X: T, scale: T, bias: T, mean: T, var: T, sums?: T, squares?: T) -> (Y: T, "
                     "running_mean?: T, running_var?: T, saved_mean?: T, saved_inv_std?: T); "
                     "T: float32",
        .in_place = "0>0 3=1 4=2 5>3 6>4",
        .doc = "Batch normalisation: (X - mean) / sqrt(var + epsilon) * scale + bias for each "
               "channel. With is_test it uses the given statistics and has one output. Otherwise "
               "it uses those of the batch, updates the given ones and has five outputs.",
        .operands =
            SCALE_AND_BIAS "sums: with num_batches, each channel's sum over all the batches\n"
                           "squares: likewise, its sum of squares\n"
                           "running_mean: momentum * mean + (1 - momentum) * the batch's mean\n"
                           "running_var: likewise, with the batch's unbiased variance\n"
                           "saved_inv_std: 1 / sqrt(the batch's variance + epsilon)\n",
        .arguments = "is_test: bool: whether to use the given statistics\n" EPSILON
                     "momentum: float = 0.9: the weight of the old statistics\n"
                     "num_batches: int = 1: how many batches of this size the sums cover\n" ORDER,
        .example = "X = float32([[[1, 5]]])\n"
                   "scale = float32([2])\n"
                   "bias = float32([1])\n"
                   "mean = float32([3])\n"
                   "var = float32([3])\n"
                   "Y = SpatialBN(X, scale, bias, mean, var, is_test=1, epsilon=1.0)\n"
                   "Y == float32([[[-1, 3]]])\n",
        .translate = spatial_bn,
    },
    {
        .name = "InstanceNorm",
        .signature = "(X: T, scale: T, bias: T) -> (Y: T, mean?: T, inv_std?: T); T: float32",
        .in_place = "0>0",
        .doc = "Gives each channel of each item a mean of 0 and a variance of 1, then applies the "
               "scale and the bias.",
        .operands = SCALE_AND_BIAS "mean: NxC\ninv_std: NxC, 1 / sqrt(variance + epsilon)\n",
        .arguments = EPSILON ORDER,
        .example = "X = float32([[[1, 5]]])\n"
                   "scale = float32([3])\n"
                   "bias = float32([1])\n"
                   "Y = InstanceNorm(X, scale, bias, epsilon=0.0)\n"
                   "Y == float32([[[-2, 4]]])\n",
        .translate = instance_norm,
    },
    {
        .name = "GroupNorm",
        .signature = "(X: T, scale: T, bias: T) -> (Y: T, mean?: T, inv_std?: T); T: float32",
        .doc = "Gives each group of channels of each item a mean of 0 and a variance of 1, then "
               "applies the scale and the bias.",
        .operands = SCALE_AND_BIAS "mean: N x group\n"
                                   "inv_std: N x group, 1 / sqrt(variance + epsilon)\n",
        .arguments = "group: int = 32: how many groups, which must divide the channels\n"
                     "is_test: bool = 1: if 0, all three outputs are required\n" EPSILON ORDER,
        .example = "X = float32([[[1], [5]]])\n"
                   "scale = float32([1, 2])\n"
                   "bias = float32([0, 0])\n"
                   "Y = GroupNorm(X, scale, bias, group=1, epsilon=0.0)\n"
                   "Y == float32([[[-1], [2]]])\n",
        .translate = group_norm,
    },
    {
        .name = "LRN",
        .signature = "(X: float32) -> (Y: float32, scale?: float32)",
        .doc = "Local response normalisation of 4-D images: X / scale ^ beta.",
        .operands = "scale: bias + alpha * the mean square over the window, padded with zeros\n",
        .arguments = "size: int: how many channels the window round each one has\n"
                     "alpha: float = 0: the weight of the squares\n"
                     "beta: float = 0: the exponent\n"
                     "bias: float = 1: added before the power is taken\n" ORDER,
        .example = "X = float32([[[[1, 3]]]])\n"
                   "Y, scale = LRN(X, size=1, alpha=1.0, beta=1.0)\n"
                   "scale == float32([[[[2, 10]]]])\n"
                   "Y == X / scale\n",
        .translate = lrn,
    },
    {
        .name = "AffineChannel",
        .signature = "(X: T, scale: T, bias: T) -> (Y: T); T: float32",
        .in_place = "0>0",
        .doc = "X * scale + bias for each channel: a batch normalisation that has been frozen.",
        .operands = SCALE_AND_BIAS,
        .arguments = "is_learnable: bool = 0: whether scale and bias get gradients\n" ORDER,
        .example = "X = float32([[[1, 2], [3, 4]]])\n"
                   "scale = float32([10, 1])\n"
                   "bias = float32([0, 5])\n"
                   "Y = AffineChannel(X, scale, bias)\n"
                   "Y == float32([[[10, 20], [8, 9]]])\n",
        .translate = affine_channel,
    },
    {
        .name = "LayerNorm",
        .signature = "(X: T, gamma?: T, beta?: T) -> (Y: T, mean: T, std: T); T: float32|float64",
        .doc = "Gives X a mean of 0 and a variance of 1 over the axes from `axis` on.",
        .operands = "gamma: a factor for each element of those axes\n"
                    "beta: a term for each\n"
                    "mean: in the shape of the earlier axes, and a last one of size 1\n"
                    "std: sqrt(variance + epsilon), in that shape\n",
        .arguments = "axis: int = 1: the first axis that is normalised\n" EPSILON
                     "elementwise_affine: bool = 0: whether to apply gamma and beta\n",
        .example = "X = float32([[1, 5]])\n"
                   "Y, mean, std = LayerNorm(X, epsilon=0.0)\n"
                   "Y == float32([[-1, 1]])\n"
                   "std == float32([[2]])\n",
        .translate = layer_norm,
    },
    {
        .name = "Normalize",
        .signature = "(X: float32) -> (Y: float32)",
        .doc = "Divides X by its Euclidean length along one axis, or by 1e-12 if that is more.",
        .arguments = "axis: int = -1: the axis of the vectors\n",
        .example = "X = float32([[3, 4], [0, 0]])\n"
                   "Y = Normalize(X)\n"
                   "Y == float32([[0.6, 0.8], [0, 0]])\n",
        .translate = normalize,
    },
};

TZ_C2_FAMILY(normalization, "Normalisation", schemas);
