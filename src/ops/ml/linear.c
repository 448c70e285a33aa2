/* Linear models. */
#include "ops/ml/common.h"

static tz_value *emit_scores(tz_builder *b, const tz_node *node, int64_t count) {
    tz_data intercepts = tz_attr_vector(node, "intercepts");
    tz_value *x = tz_emit_as(b, tz_emit_samples(b, node->inputs[0]), TAZZA_FLOAT32);
    tz_value *weights = tz_emit_matrix(b, tz_attr_vector(node, "coefficients"), "coefficients",
                                       count, TAZZA_FLOAT32);
    tz_value *bias = intercepts.count ? tz_emit_vector(b, intercepts, TAZZA_FLOAT32) : NULL;
    return tz_emit(b, TZ_IN(x, weights, bias), "Gemm transB=1");
}

static void regressor_expand(tz_builder *b, const tz_node *node) {
    tz_value *scores = emit_scores(b, node, tz_attr_int(node, "targets"));
    tz_replace(node->outputs[0], tz_emit_transform(b, scores, tz_transform_of(node)));
}

const tz_op tz_op_linear_regressor = {
    .name = "ai.onnx.ml.LinearRegressor",
    .schema = "(X: " TZ_ML_NUMBERS ") -> (Y: float32)",
    .attributes = "coefficients?: floats, intercepts?: floats, targets: int = "
                  "1, " TZ_POST_TRANSFORM_ATTRIBUTE,
    .doc = "For each row of X and each target, the dot product with that target's coefficients, "
           "plus its intercept, through post_transform.",
    .flags = TZ_OP_ANY_RANK,
    .expand = regressor_expand,
};

static void classifier_expand(tz_builder *b, const tz_node *node) {
    static const int64_t truth_values[] = {0, 1};
    static const tazza_string truth_names[] = {{"0", 1}, {"1", 1}};
    tz_data labels = tz_attr_either(node, "classlabels_strings", "classlabels_ints");
    int64_t count = tz_attr_vector(node, "intercepts").count;
    if (count > 1) tz_require_length(b, &labels, "the list of labels", count);
    if (!count) count = labels.count;
    tz_value *scores = emit_scores(b, node, count);
    tz_value *chosen = count == 1 ? tz_emit_above(b, scores, 0) : tz_emit_best_class(b, scores);
    scores = count == 1 && labels.count == 2
                 ? tz_emit_two_classes(b, scores, true, tz_transform_of(node))
                 : tz_emit_transform(b, scores, tz_transform_of(node));
    if (count == 1 && labels.count != 2)
        labels = tz_tensor_view(labels.dtype, 1, (int64_t[]){2},
                                labels.dtype == TAZZA_STRING ? (void *)truth_names
                                                             : (void *)truth_values);
    tz_finish_classifier(b, node, labels, chosen, scores);
}

const tz_op tz_op_linear_classifier = {
    .name = "ai.onnx.ml.LinearClassifier",
    .schema = "(X: " TZ_ML_NUMBERS ") -> (Y: int64|string, Z: float32)",
    .attributes =
        "coefficients: floats, intercepts?: floats, classlabels_ints?: ints, "
        "classlabels_strings?: strings, multi_class: int = 0, " TZ_POST_TRANSFORM_ATTRIBUTE,
    .doc = "Scores each class as LinearRegressor does, and gives the label of the best. With one "
           "intercept there is one score, which chooses the second label if it is positive.",
    .flags = TZ_OP_ANY_RANK,
    .expand = classifier_expand,
};
