/* The gradient of each operator, in Caffe2's names and order of operands. Where Caffe2 spells out a
 * formula in other operators, as for Exp and MatMul, Tazza has a gradient operator of its own. */
#include <string.h>

#include "formats/caffe2/gradient/rule.h"

#define NAMED(op, gradient, ...)                                             \
    {                                                                        \
        .schema = {.name = (gradient),                                       \
                   .signature = "(operands...: any) -> (gradients...: any)", \
                   .in_place = "*>*",                                        \
                   .doc = "A gradient of " op ", whose arguments it takes.", \
                   .translate = tz_c2_translate_gradient},                   \
        .forward = (op), .forms = __VA_ARGS__                                \
    }
#define FORMS(op, ...) NAMED(op, op "Gradient", __VA_ARGS__)
#define FORM(op, outputs, inputs) outputs " = " op "Gradient(" inputs ")\n"
#define RULE(op, outputs, inputs) FORMS(op, FORM(op, outputs, inputs))
#define RESTORING(op, outputs, inputs, function) \
    FORMS(op, FORM(op, outputs, inputs), .restore = tz_c2_restore_##function)
#define FROM_INPUT(op) RULE(op, "X_grad", "X, Y_grad")
#define FROM_OUTPUT(op) RULE(op, "X_grad", "Y, Y_grad")
#define INPUT_LAST(op) RULE(op, "X_grad", "Y_grad, X")
#define FROM_BOTH(op) RULE(op, "X_grad", "X, Y, Y_grad")
/* With no gradient operator of its own. */
#define WIRED(op, text) \
    { .forward = (op), .forms = text "\n" }
#define NONE(op) WIRED(op, "none")

#define CONVOLUTION(op)                                                                \
    FORMS(op,                                                                          \
          "W_grad, b_grad = " op "Gradient(X, W, Y_grad) if no_gradient_to_input\n"    \
          "W_grad = " op "Gradient(X, W, Y_grad, no_bias=1) if no_gradient_to_input\n" \
          "W_grad, b_grad, X_grad = " op "Gradient(X, W, Y_grad)\n"                    \
          "W_grad, X_grad = " op "Gradient(X, W, Y_grad, no_bias=1)\n",                \
          .restore = tz_c2_restore_channel_bias)
#define LAYER(op)                                            \
    FORMS(op,                                                \
          FORM(op, "W_grad, b_grad, X_grad", "X, W, Y_grad") \
              FORM(op, "W_grad, b_grad", "X, W, Y_grad"),    \
          .restore = tz_c2_restore_feature_bias)
#define POOLS(op) FROM_BOTH(op), FROM_BOTH(op "1D"), FROM_BOTH(op "2D"), FROM_BOTH(op "3D")
#define RESIZING(op) \
    FORMS(op, FORM(op, "X_grad", "Y_grad, X, scales") FORM(op, "X_grad", "Y_grad, X"))
#define REDUCING(op) RULE(op, "X_grad", "Y_grad, X, Y")
#define REDUCING_END(op)                                                                \
    FORMS(op, FORM(op, "X_grad", "Y_grad, X, lengths") FORM(op, "X_grad", "Y_grad, X"), \
          .restore = tz_c2_restore_from_shape)
#define BY_LENGTHS(kind)                                                                \
    NAMED("Lengths" kind, "LengthsIndicesInGradient" kind "Gradient",                   \
          FORM("LengthsIndicesInGradient" kind, "data_grad", "Y_grad, lengths, data")), \
        FORMS("Lengths" kind, FORM("Lengths" kind, "data_grad", "Y_grad, lengths"),     \
              .restore = tz_c2_restore_segments, .unlisted = true)
/* The gradient of the rows that were picked from a table is that of the plain reduction. */
#define PICKED(op, kind, outputs, inputs)                               \
    NAMED(op, "SparseLengthsIndicesInGradient" kind "Gradient",         \
          FORM("SparseLengthsIndicesInGradient" kind, outputs, inputs), \
          .restore = tz_c2_restore_picked_rows, .unlisted = true)
#define BAG(kind, inputs) \
    "table_grad[indices] = SparseLengthsIndicesInGradient" kind "Gradient(" inputs ", indices)"

// clang-format off
static const tz_c2_rule rules[] = {
    NONE("ConstantFill"), NONE("GivenTensorFill"), NONE("XavierFill"), NONE("MSRAFill"),
    NONE("UniformFill"), NONE("UniformIntFill"), NONE("GaussianFill"), NONE("Range"),
    NONE("RangeFill"), NONE("Size"), NONE("StopGradient"), NONE("ArgMax"), NONE("ArgMin"),
    NONE("OneHot"), NONE("LengthsToRanges"), NONE("LengthsRangeFill"), NONE("Iter"),
    NONE("LearningRate"), NONE("TensorProtosDBInput"), NONE("Load"),

    WIRED("Alias", "X_grad = Y_grad"),
    WIRED("Copy", "X_grad = CopyOnDeviceLike(Y_grad, X)"),
    WIRED("EnsureCPUOutput", "X_grad = CopyFromCPUInput(Y_grad)"),
    WIRED("CopyFromCPUInput", "X_grad = EnsureCPUOutput(Y_grad)"),
    WIRED("FloatToHalf", "X_grad = HalfToFloat(Y_grad)"),
    WIRED("HalfToFloat", "X_grad = FloatToHalf(Y_grad)"),
    NAMED("Dropout", "DropoutGrad",
          "X_grad = DropoutGrad(Y_grad) if is_test\n"
          "X_grad = DropoutGrad(Y_grad, mask)\n", .replay = tz_c2_replay_dropout),

    RULE("Add", "A_grad, B_grad", "C_grad, A, B"),
    RULE("Sub", "A_grad, B_grad", "C_grad, A, B"),
    RULE("Mul", "A_grad, B_grad", "C_grad, A, B"),
    FORMS("Div",
          "A_grad, B_grad = DivGradient(C_grad, A, B, C)\n"
          "A_grad, B_grad = DivGradient(B, C, C_grad)\n", .restore = tz_c2_restore_dividend),
    FORMS("Pow",
          "A_grad, B_grad = PowGradient(C_grad, A, B)\n"
          "A_grad = PowGradient(C_grad, A)\n"),
    WIRED("Sum", "*inputs_grad = Y_grad"),
    RULE("Mean", "*inputs_grad", "Y_grad"),
    RULE("Max", "*inputs_grad", "Y, Y_grad, *inputs"),
    RULE("Min", "*inputs_grad", "Y, Y_grad, *inputs"),
    WIRED("Scale", "X_grad = Scale(Y_grad)"),
    WIRED("Negative", "X_grad = Negative(Y_grad)"),
    RESTORING("Clip", "X_grad", "Y, Y_grad", clipped),
    RESTORING("Rsqrt", "X_grad", "Y_grad, Y", rsqrt),
    FROM_INPUT("Abs"), FROM_INPUT("Sqr"), FROM_INPUT("Log"), FROM_INPUT("Erf"), FROM_INPUT("Logit"),
    FROM_INPUT("Sin"), FROM_INPUT("Cos"), FROM_INPUT("Tan"),
    FROM_INPUT("Asin"), FROM_INPUT("Acos"), FROM_INPUT("Atan"),
    INPUT_LAST("Sinh"), INPUT_LAST("Cosh"),
    FROM_OUTPUT("Sqrt"), FROM_OUTPUT("Reciprocal"), FROM_OUTPUT("Exp"),

    FROM_OUTPUT("Relu"), FROM_OUTPUT("LeakyRelu"), FROM_OUTPUT("Elu"), FROM_OUTPUT("Selu"),
    FROM_OUTPUT("Sigmoid"), FROM_OUTPUT("HardSigmoid"), FROM_OUTPUT("Tanh"),
    FROM_INPUT("Softsign"), FROM_BOTH("Swish"), INPUT_LAST("Gelu"),
    RESTORING("Softplus", "X_grad", "Y, Y_grad", softplus),
    RESTORING("Softmax", "X_grad", "Y, Y_grad", logarithm),
    RULE("PRelu", "X_grad, slope_grad", "Y, Y_grad, X, slope"),

    CONVOLUTION("Conv"), CONVOLUTION("Conv1D"), CONVOLUTION("Conv2D"), CONVOLUTION("Conv3D"),
    CONVOLUTION("ConvTranspose"),
    POOLS("MaxPool"), POOLS("AveragePool"),
    RESTORING("PadImage", "X_grad", "Y_grad", unpadded),
    RESIZING("ResizeNearest"), RESIZING("UpsampleBilinear"),
    RULE("ChannelShuffle", "X_grad", "Y_grad"),
    WIRED("NCHW2NHWC", "X_grad = NHWC2NCHW(Y_grad)"),
    WIRED("NHWC2NCHW", "X_grad = NCHW2NHWC(Y_grad)"),

    LAYER("FC"), LAYER("FCTransposed"),
    RULE("MatMul", "A_grad, B_grad", "A, B, Y_grad"),
    RULE("BatchMatMul", "A_grad, B_grad", "A, B, Y_grad"),
    RULE("DotProduct", "A_grad, B_grad", "A, B, Y_grad"),
    RULE("CosineSimilarity", "A_grad, B_grad", "A, B, Y_grad"),
    FORMS("LSTMUnit",
          FORM("LSTMUnit", "hidden_grad, cell_grad, gates_grad",
               "hidden, cell, gates, lengths, step, new_hidden, new_cell, new_hidden_grad, "
               "new_cell_grad")
          FORM("LSTMUnit", "hidden_grad, cell_grad, gates_grad",
               "hidden, cell, gates, lengths, new_hidden, new_cell, new_hidden_grad, "
               "new_cell_grad")),

    FORMS("SpatialBN",
          "X_grad, scale_grad, bias_grad = SpatialBNGradient(X, scale, Y_grad, mean, var) "
          "if is_test\n"
          FORM("SpatialBN", "X_grad, scale_grad, bias_grad",
               "X, scale, Y_grad, saved_mean, saved_inv_std")),
    FORMS("InstanceNorm",
          FORM("InstanceNorm", "X_grad, scale_grad, bias_grad",
               "X, scale, bias, Y_grad, mean, inv_std")
          FORM("InstanceNorm", "X_grad, scale_grad, bias_grad", "X, scale, bias, Y_grad, mean")
          FORM("InstanceNorm", "X_grad, scale_grad, bias_grad", "X, scale, bias, Y_grad")),
    FORMS("GroupNorm",
          FORM("GroupNorm", "X_grad, scale_grad, bias_grad",
               "Y_grad, X, scale, bias, mean, inv_std")
          FORM("GroupNorm", "X_grad, scale_grad, bias_grad", "Y_grad, X, scale, bias")),
    FROM_BOTH("LRN"),
    FORMS("AffineChannel",
          "X_grad, scale_grad, bias_grad = AffineChannelGradient(Y_grad, X, scale) "
          "if is_learnable\n"
          "X_grad = AffineChannelGradient(Y_grad, scale)\n"),
    FORMS("LayerNorm",
          "X_grad, gamma_grad, beta_grad = LayerNormGradient(Y_grad, Y, mean, std, X, gamma) "
          "if elementwise_affine\n"
          "X_grad = LayerNormGradient(Y_grad, Y, mean, std, X)\n"),
    FROM_INPUT("Normalize"),

    REDUCING("ReduceSum"), REDUCING("ReduceMean"), REDUCING("ReduceL1"), REDUCING("ReduceL2"),
    REDUCING("ReduceMax"), REDUCING("ReduceMin"),
    REDUCING_END("ReduceFrontSum"), REDUCING_END("ReduceFrontMean"),
    REDUCING_END("ReduceBackSum"), REDUCING_END("ReduceBackMean"),
    FROM_INPUT("SumElements"), FROM_INPUT("SumSqrElements"),
    FORMS("TopK", FORM("TopK", "X_grad", "values_grad, indices, X"), .replay = tz_c2_replay_top_k),

    WIRED("Reshape", "X_grad, _ = Reshape(Y_grad, old_shape, shape=None)"),
    WIRED("Flatten", "X_grad = ResizeLike(Y_grad, X)"),
    WIRED("FlattenToVec", "X_grad = ResizeLike(Y_grad, X)"),
    WIRED("ResizeLike", "X_grad = ResizeLike(Y_grad, X)"),
    WIRED("Squeeze", "X_grad = ExpandDims(Y_grad)"),
    WIRED("ExpandDims", "X_grad = Squeeze(Y_grad)"),
    WIRED("Concat", "*inputs_grad = Split(Y_grad, widths)"),
    WIRED("Split", "X_grad, _ = Concat(*outputs_grad)"),
    FORMS("Tile",
          "X_grad = TileGradient(Y_grad, tiles, axis)\n"
          "X_grad = TileGradient(Y_grad, tiles)\n"
          "X_grad = TileGradient(Y_grad)\n", .restore = tz_c2_restore_tile),
    RESTORING("Expand", "X_grad", "Y_grad, X", target_shape),
    FORMS("Slice",
          "X_grad = SliceGradient(X, starts, ends, Y_grad)\n"
          "X_grad = SliceGradient(X, Y_grad)\n"),
    WIRED("Gather",
          "X_grad = BatchGatherGradient(X, indices, Y_grad) if axis\n"
          "X_grad = BatchGatherGradient(X, indices, Y_grad, axis=0) if dense_gradient\n"
          "X_grad[indices] = Y_grad"),
    NAMED("Gather", "BatchGatherGradient", FORM("BatchGather", "X_grad", "X, indices, Y_grad"),
          .restore = tz_c2_restore_batch_axis, .unlisted = true),
    WIRED("BatchGather", "X_grad = BatchGatherGradient(X, indices, Y_grad)"),
    RESTORING("BooleanMask", "X_grad", "mask, Y_grad", row_for_each),

    BY_LENGTHS("Sum"), BY_LENGTHS("Mean"),
    NAMED("LengthsMax", "LengthsMaxWithMainInputAndForwardOutputGradient",
          "data_grad = LengthsMaxWithMainInputAndForwardOutputGradient("
          "Y, Y_grad, lengths, data)\n"),
    NAMED("LengthsWeightedSum", "LengthsWeightedSumWithMainInputGradient",
          "data_grad, weights_grad = LengthsWeightedSumWithMainInputGradient(weights, Y_grad, "
          "lengths, data) if grad_on_weights\n"),
    RESTORING("LengthsWeightedSum", "data_grad", "weights, Y_grad, lengths", segments),
    WIRED("SparseLengthsSum", BAG("Sum", "Y_grad, lengths")),
    WIRED("SparseLengthsMean", BAG("Mean", "Y_grad, lengths")),
    WIRED("SparseLengthsWeightedSum",
          "table_grad[indices], weights_grad = SparseLengthsIndicesInGradientWeightedSumWithMain"
          "InputGradient(weights, Y_grad, lengths, table, indices) if grad_on_weights\n"
          BAG("WeightedSum", "weights, Y_grad, lengths")),
    PICKED("LengthsSum", "Sum", "data_grad", "Y_grad, lengths, _"),
    PICKED("LengthsMean", "Mean", "data_grad", "Y_grad, lengths, _"),
    PICKED("LengthsWeightedSum", "WeightedSum", "data_grad", "weights, Y_grad, lengths, _"),
    PICKED("LengthsWeightedSum", "WeightedSumWithMainInput", "data_grad, weights_grad",
           "weights, Y_grad, lengths, data, _"),
    RESTORING("SortedSegmentSum", "data_grad", "Y_grad, ids", row_for_each),
    RESTORING("UnsortedSegmentSum", "data_grad", "Y_grad, ids", row_for_each),
    RESTORING("UnsortedSegmentMean", "data_grad", "Y_grad, ids", row_for_each),
    WIRED("PackSegments", "data_grad = UnpackSegments(lengths, packed_grad)"),
    WIRED("UnpackSegments", "packed_grad = PackSegments(lengths, data_grad)"),
    WIRED("SparseToDense", "values_grad = Gather(Y_grad, indices)"),

    RULE("LabelCrossEntropy", "X_grad", "X, labels, losses_grad"),
    RULE("CrossEntropy", "X_grad", "X, labels, losses_grad"),
    RULE("SigmoidCrossEntropyWithLogits", "logits_grad", "losses_grad, logits, targets"),
    RULE("SquaredL2Distance", "X_grad, Y_grad", "X, Y, distances_grad"),
    RULE("L1Distance", "X_grad, Y_grad", "X, Y, distances_grad"),
    RULE("AveragedLoss", "losses_grad", "losses, loss_grad"),
    FORMS("SoftmaxWithLoss",
          FORM("SoftmaxWithLoss", "logits_grad", "logits, labels, weights, softmax, loss_grad")
          FORM("SoftmaxWithLoss", "logits_grad", "logits, labels, softmax, loss_grad")),

    FORMS("WeightedSum",
          "*even_inputs_grad, *odd_inputs_grad = WeightedSumGradient(Y_grad, *inputs) "
          "if grad_on_w\n"
          "*even_inputs_grad = WeightedSumGradient(Y_grad, *inputs)\n"),
    RULE("RoIAlign", "X_grad", "X, rois, Y_grad"),
    RULE("BatchPermutation", "X_grad", "indices, Y_grad"),
};
// clang-format on

const tz_c2_schema *tz_c2_gradient_at(size_t index) {
    for (const tz_c2_rule *rule = rules; rule < rules + TZ_COUNT(rules); rule++)
        if (rule->schema.name && !index--) return &rule->schema;
    return NULL;
}

const tz_c2_schema *tz_c2_gradient_find(const char *name) {
    for (const tz_c2_rule *rule = rules; rule < rules + TZ_COUNT(rules); rule++)
        if (rule->schema.name && !strcmp(rule->schema.name, name)) return &rule->schema;
    return NULL;
}

void tz_c2_gradient_describe(tz_text *text, const char *name) {
    const char *title = tz_c2_gradient_find(name) ? "\nForms\n" : "\nGradient\n";
    for (const tz_c2_rule *rule = rules; rule < rules + TZ_COUNT(rules); rule++) {
        const bool is_own = rule->schema.name && !strcmp(rule->schema.name, name);
        if (!is_own && (rule->unlisted || strcmp(rule->forward, name) != 0)) continue;
        for (const char *form = rule->forms; *form; form = strchr(form, '\n') + 1, title = "")
            tz_text_add(text, "%s  %.*s\n", title, (int)strcspn(form, "\n"), form);
    }
}
