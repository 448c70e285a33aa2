#include "formats/caffe2/formula.h"
#include "ops/segment/check.h"

static tz_value *sum_rows(tz_c2_context *c, tz_value *matrix) {
    return tz_c2_binary(c, "ReduceSum keepdims=0", matrix, TZ_INTS(c->b, 1));
}

static tz_value *sum_all(tz_c2_context *c, tz_value *x) {
    return tz_c2_unary(c, "ReduceSum keepdims=0", x);
}

static tz_value *flatten(tz_c2_context *c, tz_value *x, int axis) {
    return tz_c2_rank(x) == 2 && axis == 1 ? x : tz_emit(c->b, TZ_IN(x), "Flatten axis=%d", axis);
}

static tz_value *element_count(tz_c2_context *c, tz_value *x) {
    return tz_c2_cast(c, tz_c2_unary(c, "Size", x), TAZZA_FLOAT32);
}

/* Minus the element of each row that its label, in input 1, picks. It refuses other labels. */
static tz_value *minus_labelled(tz_c2_context *c, tz_value *matrix) {
    tz_value *labels = tz_c2_input_as(c, 1, tz_c2_size(c, matrix, 0));
    return tz_c2_binary(c, "NegativeLogLikelihoodLoss reduction=none", matrix, labels);
}

static tz_value *surprise(tz_c2_context *c, tz_value *probabilities) {
    return tz_c2_unary(c, "Neg", tz_c2_unary(c, "Log", tz_c2_with(c, "Max", probabilities, 1e-20)));
}

/* Input 0 as a matrix; a vector is one row. */
static tz_value *distributions(tz_c2_context *c) {
    tz_c2_expect_rank(c, 0, 1, TZ_MAX_RANK);
    tz_c2_expect_rank(c, 1, 1, 2);
    return flatten(c, c->in[0], tz_c2_rank(c->in[0]) > 1);
}

static void label_cross_entropy(tz_c2_context *c) {
    tz_value *x = distributions(c);
    tz_c2_expect_equal(c, tz_c2_size(c, c->in[1], 0), tz_c2_size(c, x, 0), "the number of labels");
    c->out[0] = surprise(c, tz_c2_unary(c, "Neg", minus_labelled(c, x)));
}

/* With the labels in input 1, which flattened at `axis` must be probabilities too. */
static tz_value *soft_cross_entropy(tz_c2_context *c, tz_value *probabilities, int axis,
                                    bool add_up_to_one) {
    const double slack = 1e-5;
    tz_value *labels = flatten(c, c->in[1], axis);
    tz_c2_expect_equal(c, tz_c2_unary(c, "Shape", labels), tz_c2_unary(c, "Shape", probabilities),
                       "the shape of the labels");
    labels = tz_emit_checked(c->b, labels, TZ_INTS(c->b, 0),
                             add_up_to_one ? NULL : TZ_INTS(c->b, 1), "a label's probability");
    tz_value *error = tz_c2_unary(c, "Abs", tz_c2_with(c, "Sub", sum_rows(c, labels), 1));
    if (add_up_to_one)
        tz_c2_expect_true(c, tz_c2_with(c, "Less", error, slack),
                          "the probabilities of a label do not add up to 1");
    return sum_rows(c, tz_c2_binary(c, "Mul", surprise(c, probabilities), labels));
}

static void cross_entropy(tz_c2_context *c) {
    c->out[0] = soft_cross_entropy(c, distributions(c), 1, false);
}

static void sigmoid_cross_entropy(tz_c2_context *c) {
    const bool trick = tz_c2_bool(c, "log_D_trick", false);
    const bool unjoined = tz_c2_bool(c, "unjoined_lr_loss", false);
    tz_c2_expect(c, !trick || !unjoined, "log_D_trick and unjoined_lr_loss exclude each other");
    if (!tz_c2_expect_same_shape(c, 1, 0)) return;
    tz_value *x = c->in[0], *target = c->in[1];
    tz_value *y = tz_c2_unary(c, "Softplus", trick ? tz_c2_unary(c, "Neg", x) : x);
    if (unjoined) y = tz_c2_binary(c, "Sub", y, tz_c2_binary(c, "Mul", y, target));
    y = trick ? tz_c2_binary(c, "Mul", y, tz_c2_with(c, "Sub", tz_c2_with(c, "Mul", target, 2), 1))
              : tz_c2_binary(c, "Sub", y, tz_c2_binary(c, "Mul", x, target));
    c->out[0] = tz_c2_rank(x) ? tz_c2_binary(c, "ReduceMean keepdims=0", y, TZ_INTS(c->b, -1)) : y;
}

static tz_value *differences(tz_c2_context *c) {
    tz_c2_expect_same_shape(c, 1, 0);
    return flatten(c, tz_c2_binary(c, "Sub", c->in[0], c->in[1]), tz_c2_rank(c->in[0]) > 0);
}

static void squared_l2_distance(tz_c2_context *c) {
    tz_value *d = differences(c);
    c->out[0] = tz_c2_with(c, "Mul", sum_rows(c, tz_c2_binary(c, "Mul", d, d)), 0.5);
}

static void l1_distance(tz_c2_context *c) {
    c->out[0] = sum_rows(c, tz_c2_unary(c, "Abs", differences(c)));
}

static void averaged_loss(tz_c2_context *c) {
    tz_value *count = tz_c2_with(c, "Max", element_count(c, c->in[0]), 1);
    c->out[0] = tz_c2_binary(c, "Div", sum_all(c, c->in[0]), count);
}

static void softmax_with_loss(tz_c2_context *c) {
    const int axis = tz_c2_axis(c, tz_c2_int(c, "axis", 1), tz_c2_rank(c->in[0]));
    const float scale = tz_c2_float(c, "scale", 1);
    const bool soft = tz_c2_int(c, "label_prob", 0),
               by_batch = tz_c2_int(c, "average_by_batch_size", 0);
    tz_c2_expect(c, !tz_c2_is_nhwc(c), "order must be NCHW");
    tz_c2_expect(c, scale >= 0, "scale is %g; expected 0 or more", scale);
    if (!tz_c2_expect(c, soft == (tz_c2_type(c->in[1]) == TAZZA_FLOAT32),
                      "the labels must be float32 with label_prob, and int32 without"))
        return;
    if (!tz_c2_expect_rank(c, 1, soft && axis < 2 ? 2 : axis, TZ_MAX_RANK)) return;
    tz_c2_expect_equal(c, tz_c2_count(c, c->in[1], 0, axis), tz_c2_count(c, c->in[0], 0, axis),
                       "the number of labels");
    tz_value *logits = flatten(c, c->in[0], axis), *p = tz_c2_unary(c, "Softmax", logits);
    tz_value *losses = soft ? soft_cross_entropy(c, p, axis, true)
                            : minus_labelled(c, tz_c2_unary(c, "LogSoftmax", logits));
    tz_value *count = element_count(c, losses), *total = count;
    if (c->in[2]) {
        tz_value *weights = tz_c2_input_as(c, 2, tz_c2_size(c, logits, 0));
        losses = tz_c2_binary(c, "Mul", losses, weights);
        total = sum_all(c, weights);
    }
    /* With no weight at all the loss is 0, and so must its gradient be: nothing divides by 0. */
    tz_value *none = tz_c2_with(c, "Equal", total, 0),
             *zero = tz_emit_scalar(c->b, TAZZA_FLOAT32, 0);
    tz_value *factor = tz_c2_binary(c, "Div", tz_emit_scalar(c->b, TAZZA_FLOAT32, scale),
                                    by_batch ? count : total);
    c->out[0] = tz_c2_reshape(c, p, tz_c2_unary(c, "Shape", c->in[0]));
    c->out[1] = tz_c2_binary(c, "Mul", sum_all(c, losses), tz_c2_where(c, none, zero, factor));
}

static void accuracy(tz_c2_context *c) {
    tz_builder *b = c->b;
    tz_value *x = c->in[0], *one = TZ_INTS(b, 1);
    tz_c2_expect_rank(c, 0, 2, 2);
    if (!tz_c2_expect_rank(c, 1, 1, 1)) return;
    tz_value *own = tz_c2_binary(c, "Unsqueeze", tz_c2_unary(c, "Neg", minus_labelled(c, x)), one);
    tz_value *labels = tz_c2_binary(c, "Unsqueeze", tz_c2_cast(c, c->in[1], TAZZA_INT64), one);
    tz_value *count = tz_c2_binary(c, "Squeeze", tz_c2_size(c, x, 1), TZ_INTS(b, 0));
    tz_value *classes = tz_c2_count_up(c, count);
    tz_value *tied = tz_c2_binary(c, "And", tz_c2_binary(c, "Equal", x, own),
                                  tz_c2_binary(c, "Less", classes, labels));
    tz_value *ahead = tz_c2_binary(c, "Or", tz_c2_binary(c, "Greater", x, own), tied);
    tz_value *place = sum_rows(c, tz_c2_cast(c, ahead, TAZZA_INT32));
    tz_value *right = tz_c2_cast(c, tz_c2_with(c, "Less", place, (double)tz_c2_int(c, "top_k", 1)),
                                 TAZZA_FLOAT32);
    c->out[0] = tz_c2_binary(c, "Div", sum_all(c, right), element_count(c, right));
}

#define PAIR "(X: float32, Y: float32) -> (distances: float32)"
#define PAIR_EXAMPLE "X = float32([[1, 2], [0, 0]])\nY = float32([[4, 6], [0, 1]])\n"

static const tz_c2_schema schemas[] = {
    {
        .name = "LabelCrossEntropy",
        .signature = "(X: float32, labels: int32) -> (losses: float32)",
        .doc = "-log of the probability that each row of X gives its label, or of 1e-20 if that is "
               "more.",
        .operands = "X: N x classes\nlabels: N, or Nx1\n",
        .example = "X = float32([[0.5, 0.5], [0, 1]])\n"
                   "labels = int32([0, 1])\n"
                   "losses = LabelCrossEntropy(X, labels)\n"
                   "losses == float32([log(2), 0])\n",
        .translate = label_cross_entropy,
    },
    {
        .name = "CrossEntropy",
        .signature = "(X: float32, labels: float32) -> (losses: float32)",
        .doc = "The sum of -labels * log(max(X, 1e-20)) over each row.",
        .operands = "X: N x classes\nlabels: N x classes, each from 0 to 1\n",
        .example = "X = float32([[0.5, 0.25]])\n"
                   "labels = float32([[0.5, 0.5]])\n"
                   "losses = CrossEntropy(X, labels)\n"
                   "losses == float32([1.5 * log(2)])\n",
        .translate = cross_entropy,
    },
    {
        .name = "SigmoidCrossEntropyWithLogits",
        .signature = "(logits: float32, targets: float32) -> (losses: float32)",
        .doc = "The mean over the last axis of softplus(x) - x * t, which is the cross entropy of "
               "sigmoid(x) and the target t.",
        .operands = "targets: in the shape of the logits\n",
        .arguments = "log_D_trick: bool = 0: use (2t - 1) * softplus(-x) instead\n"
                     "unjoined_lr_loss: bool = 0: use (1 - t) * softplus(x) - x * t instead\n",
        .example = "logits = float32([[0, 100]])\n"
                   "targets = float32([[1, 1]])\n"
                   "losses = SigmoidCrossEntropyWithLogits(logits, targets)\n"
                   "losses == float32([log(2) / 2])\n",
        .translate = sigmoid_cross_entropy,
    },
    {
        .name = "SquaredL2Distance",
        .signature = PAIR,
        .doc = "Half the sum of (X - Y) ^ 2 for each index of the first axis. The shapes must be "
               "equal.",
        .example = PAIR_EXAMPLE "distances = SquaredL2Distance(X, Y)\n"
                                "distances == float32([12.5, 0.5])\n",
        .translate = squared_l2_distance,
    },
    {
        .name = "L1Distance",
        .signature = PAIR,
        .doc = "The sum of |X - Y| for each index of the first axis. The shapes must be equal.",
        .example = PAIR_EXAMPLE "distances = L1Distance(X, Y)\n"
                                "distances == float32([7, 1])\n",
        .translate = l1_distance,
    },
    {
        .name = "AveragedLoss",
        .signature = "(losses: float32) -> (loss: float32)",
        .doc = "The mean of all the elements, as a scalar; 0 if there are none.",
        .example = "losses = float32([1, 2, 6])\n"
                   "loss = AveragedLoss(losses)\n"
                   "loss == float32(3)\n",
        .translate = averaged_loss,
    },
    {
        .name = "SoftmaxWithLoss",
        .signature = "(logits: float32, labels: int32|float32, weights?: float32) -> (softmax: "
                     "float32, loss: float32)",
        .doc =
            "Flattens the logits to rows at `axis`, and gives their softmax and the weighted mean "
            "of their cross entropies with the labels.",
        .operands = "labels: a class for each row; with label_prob, a probability for each logit\n"
                    "weights: one for each row\n"
                    "loss: a scalar; 0 if the weights add up to 0\n",
        .arguments = "axis: int = 1: the first axis of a row\n"
                     "label_prob: int = 0: whether the labels are probabilities, which add up to 1 "
                     "in each row\n"
                     "scale: float = 1: a factor of the loss\n"
                     "average_by_batch_size: int = 0: divide by the number of rows, not by the sum "
                     "of the weights\n"
                     "order: string = NCHW: nothing else is allowed\n",
        .example = "logits = float32([[3, 3]])\n"
                   "labels = int32([1])\n"
                   "softmax, loss = SoftmaxWithLoss(logits, labels)\n"
                   "softmax == float32([[0.5, 0.5]])\n"
                   "loss == float32(log(2))\n",
        .translate = softmax_with_loss,
    },
    {
        .name = "Accuracy",
        .signature = "(scores: float32, labels: int32) -> (accuracy: float32)",
        .doc = "The share of rows whose label is among the top_k scores. Of equal scores, the "
               "earlier ranks higher.",
        .operands = "scores: N x classes\nlabels: N\n",
        .arguments = "top_k: int = 1: how many of the best classes count as right\n",
        .example = "scores = float32([[1, 9], [5, 5]])\n"
                   "labels = int32([1, 1])\n"
                   "accuracy = Accuracy(scores, labels)\n"
                   "accuracy == float32(0.5)\n",
        .translate = accuracy,
    },
};

TZ_C2_FAMILY(losses, "Losses and accuracy", schemas);
