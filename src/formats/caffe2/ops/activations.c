#include "formats/caffe2/context.h"

static void leaky_relu(tz_c2_context *c) {
    c->out[0] =
        tz_emit(c->b, TZ_IN(c->in[0]), "LeakyRelu alpha=%a", tz_c2_float(c, "alpha", 0.01F));
}

static void elu(tz_c2_context *c) {
    c->out[0] = tz_emit(c->b, TZ_IN(c->in[0]), "Elu alpha=%a", tz_c2_float(c, "alpha", 1));
}

static void selu(tz_c2_context *c) {
    float scale = tz_c2_float(c, "scale", 1.050701F);
    tz_c2_expect(c, scale > 1, "scale is %g; expected more than 1", scale);
    c->out[0] = tz_emit(c->b, TZ_IN(c->in[0]), "Selu alpha=%a gamma=%a",
                        tz_c2_float(c, "alpha", 1.6732632F), scale);
}

static void hard_sigmoid(tz_c2_context *c) {
    c->out[0] = tz_emit(c->b, TZ_IN(c->in[0]), "HardSigmoid alpha=%a beta=%a",
                        tz_c2_float(c, "alpha", 0.2F), tz_c2_float(c, "beta", 0.5F));
}

static void swish(tz_c2_context *c) {
    c->out[0] = tz_emit(c->b, TZ_IN(c->in[0], tz_emit(c->b, TZ_IN(c->in[0]), "Sigmoid")), "Mul");
}

static void gelu(tz_c2_context *c) {
    c->out[0] = tz_emit(c->b, TZ_IN(c->in[0]), "Gelu approximate=%s",
                        tz_c2_bool(c, "fast_gelu", false) ? "tanh" : "none");
}

static void prelu(tz_c2_context *c) {
    bool nhwc = tz_c2_is_nhwc(c);
    if (!tz_c2_expect_rank(c, 0, nhwc ? 1 : 2, TZ_MAX_RANK)) return;
    tz_value *slope = tz_c2_vector(c, c->in[1]);
    if (!nhwc) slope = tz_c2_pad_rank(c, slope, tz_c2_rank(c->in[0]) - 1);
    c->out[0] = tz_emit(c->b, TZ_IN(c->in[0], slope), "PRelu");
}

static void softmax(tz_c2_context *c) {
    int axis = tz_c2_axis(c, tz_c2_int(c, "axis", 1), tz_c2_rank(c->in[0]));
    c->out[0] = tz_emit(c->b, TZ_IN(c->in[0]), "%s axis=%d",
                        axis == tz_c2_rank(c->in[0]) - 1 ? "Softmax" : "tazza.FlatSoftmax", axis);
}

#define ACTIVATION(op, pairs, function, text, given, call, result)                      \
    {                                                                                   \
        .name = (op), .signature = "(X: float32) -> (Y: float32)", .in_place = (pairs), \
        .doc = (text), .arguments = (given),                                            \
        .example = "X = float32([-2, 0, 1])\nY = " op "(X" call ")\nY == " result "\n", \
        .translate = (function), .any_rank = true,                                      \
    }

static const tz_c2_schema schemas[] = {
    ACTIVATION("Relu", "0>0", tz_c2_plain, "x where it is positive, else 0.", NULL, "",
               "float32([0, 0, 1])"),
    ACTIVATION("LeakyRelu", "0>0", leaky_relu, "x where it is positive, else alpha * x.",
               "alpha: float = 0.01\n", ", alpha=0.5", "float32([-1, 0, 1])"),
    ACTIVATION("Elu", "0>0", elu, "x where it is positive, else alpha * (exp(x) - 1).",
               "alpha: float = 1\n", "", "float32([exp(-2) - 1, 0, 1])"),
    ACTIVATION("Selu", "0>0", selu, "Elu, multiplied by scale.",
               "alpha: float = 1.6732632\nscale: float = 1.050701: above 1\n",
               ", alpha=1.0, scale=2.0", "float32([2 * exp(-2) - 2, 0, 2])"),
    ACTIVATION("Sigmoid", "0>0", tz_c2_plain, "1 / (1 + exp(-x)).", NULL, "", "1 / (1 + exp(-X))"),
    ACTIVATION("HardSigmoid", "0>0", hard_sigmoid, "alpha * x + beta, kept between 0 and 1.",
               "alpha: float = 0.2\nbeta: float = 0.5\n", "", "float32([0.1, 0.5, 0.7])"),
    ACTIVATION("Tanh", "0>0", tz_c2_plain, "The hyperbolic tangent of x.", NULL, "", "tanh(X)"),
    ACTIVATION("Softplus", "0>0", tz_c2_plain, "log(1 + exp(x)).", NULL, "", "log(1 + exp(X))"),
    ACTIVATION("Softsign", "0>0", tz_c2_plain, "x / (1 + |x|).", NULL, "", "X / (1 + abs(X))"),
    ACTIVATION("Swish", NULL, swish, "x * Sigmoid(x).", NULL, "", "X / (1 + exp(-X))"),
    ACTIVATION("Gelu", NULL, gelu, "x times the chance that a standard normal number is below x.",
               "fast_gelu: bool = 0: approximate that chance with tanh\n", "",
               "float32([-0.0455003, 0, 0.841345])"),
    {
        .name = "PRelu",
        .signature = "(X: float32, slope: float32) -> (Y: float32)",
        .in_place = "0>0",
        .doc = "x where it is positive, else x times its channel's slope.",
        .operands = "slope: an element for each channel, or one for all\n",
        .arguments = "order: string = NCHW: or NHWC\n",
        .example = "X = float32([[-2, -2], [3, 3]])\nslope = float32([0.5, 2])\n"
                   "Y = PRelu(X, slope)\nY == float32([[-1, -4], [3, 3]])\n",
        .translate = prelu,
    },
    {
        .name = "Softmax",
        .signature = "(X: float32) -> (Y: float32)",
        .doc = "exp(x), divided by its sum over all the axes from `axis` on.",
        .arguments = "axis: int = 1\n",
        .example = "X = log(float32([[1, 3]]))\nY = Softmax(X)\nY == float32([[0.25, 0.75]])\n",
        .translate = softmax,
    },
};

TZ_C2_FAMILY(activations, "Activations", schemas);
