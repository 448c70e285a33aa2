#include "ops/ml/common.h"

#include <math.h>

/* ---- Attributes ---- */

static tz_data vector_of(tazza_dtype dtype, int64_t count, const void *elements) {
    return tz_tensor_view(dtype, 1, &count, (void *)elements);
}

tz_data tz_attr_vector(const tz_node *node, const char *name) {
    static const int64_t nothing = 0;
    const tz_attr *attr = tz_attr_find(node, name);
    if (attr && attr->type == TZ_ATTR_TENSOR)
        return vector_of(attr->tensor->dtype, attr->tensor->count, attr->tensor->data);
    if (!attr || !attr->count) return vector_of(TAZZA_INT64, 0, &nothing);
    if (attr->type == TZ_ATTR_STRINGS) return vector_of(TAZZA_STRING, attr->count, attr->strings);
    if (attr->type == TZ_ATTR_FLOATS) return vector_of(TAZZA_FLOAT32, attr->count, attr->floats);
    return vector_of(TAZZA_INT64, attr->count, attr->ints);
}

tz_data tz_attr_either(const tz_node *node, const char *first, const char *second) {
    tz_data vector = tz_attr_vector(node, first);
    return vector.count ? vector : tz_attr_vector(node, second);
}

bool tz_require_length(tz_builder *b, const tz_data *vector, const char *name, int64_t count) {
    if (vector->count == count) return true;
    tz_builder_fail(b, TAZZA_BAD_MODEL, "%s has %lld elements, but needs %lld", name,
                    (long long)vector->count, (long long)count);
    return false;
}

static tz_value *emit_copy(tz_builder *b, const tz_data *view, tazza_dtype dtype) {
    tz_value *constant = tz_emit_constant(b, tz_data_keep(b->arena, view, false));
    return tz_emit_as(b, constant, dtype);
}

tz_value *tz_emit_vector(tz_builder *b, tz_data vector, tazza_dtype dtype) {
    return emit_copy(b, &vector, dtype);
}

tz_value *tz_emit_matrix(tz_builder *b, tz_data vector, const char *name, int64_t rows,
                         tazza_dtype dtype) {
    if (rows > 0 && vector.count > 0 && vector.count % rows == 0)
        vector =
            tz_tensor_view(vector.dtype, 2, (int64_t[]){rows, vector.count / rows}, vector.data);
    else
        tz_builder_fail(b, TAZZA_BAD_MODEL, "%s has %lld elements, which do not make %lld rows",
                        name, (long long)vector.count, (long long)rows);
    return emit_copy(b, &vector, dtype);
}

tz_value *tz_emit_samples(tz_builder *b, tz_value *x) {
    return x->fact->rank == 2 ? x : tz_emit(b, TZ_IN(x), "Flatten axis=-1");
}

/* ---- Scores ---- */

tz_transform tz_transform_of(const tz_node *node) {
    static const char *const names[] = {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"};
    for (size_t i = 0; i < TZ_COUNT(names); i++)
        if (tz_attr_is(node, "post_transform", names[i])) return (tz_transform)i;
    return TZ_TRANSFORM_NONE;
}

/* Winitzki's approximation of the inverse error function, which ONNX's reference uses too. */
static double probit(double p) {
    const double a = 0.147;
    double x = 2 * p - 1, logarithm = log1p(-x * x), centre = 2 / (M_PI * a) + logarithm / 2;
    return copysign(M_SQRT2 * sqrt(sqrt(centre * centre - logarithm / a) - centre), x);
}

TZ_ELEMENTWISE_OP(probit, "tazza.Probit", "(X: T) -> (Y: T); T: float", NULL, 0, tz_infer_same,
                  "The inverse of the standard normal distribution function, to about 3 digits.",
                  .unary = probit);

static tz_value *emit_softmax_of_nonzero(tz_builder *b, tz_value *scores) {
    tazza_dtype dtype = scores->fact->dtype;
    tz_value *size = tz_emit(b, TZ_IN(scores), "Abs");
    tz_value *zero = tz_emit(b, TZ_IN(size, tz_emit_scalar(b, dtype, 1e-7)), "LessOrEqual");
    tz_value *rest = tz_emit(b, TZ_IN(zero, tz_emit_scalar(b, dtype, -INFINITY), scores), "Where");
    return tz_emit(b, TZ_IN(rest), "Softmax");
}

tz_value *tz_emit_transform(tz_builder *b, tz_value *scores, tz_transform transform) {
    switch (transform) {
    case TZ_TRANSFORM_SOFTMAX: return tz_emit(b, TZ_IN(scores), "Softmax");
    case TZ_TRANSFORM_LOGISTIC: return tz_emit(b, TZ_IN(scores), "Sigmoid");
    case TZ_TRANSFORM_SOFTMAX_ZERO: return emit_softmax_of_nonzero(b, scores);
    case TZ_TRANSFORM_PROBIT: return tz_emit(b, TZ_IN(scores), "tazza.Probit");
    default: return scores;
    }
}

/* ONNX leaves this case open, and exporters rely on what ONNX Runtime does: the logistic function
 * always takes the score for a margin, and there is no softmax of one score. */
tz_value *tz_emit_two_classes(tz_builder *b, tz_value *score, bool probability,
                              tz_transform transform) {
    bool logistic = transform == TZ_TRANSFORM_LOGISTIC;
    tz_value *total = tz_emit_scalar(b, TAZZA_FLOAT32, probability && !logistic);
    tz_value *first = tz_emit(b, TZ_IN(total, score), "Sub");
    tz_value *both = tz_emit(b, TZ_IN(first, score), "Concat axis=1");
    return logistic || transform == TZ_TRANSFORM_PROBIT ? tz_emit_transform(b, both, transform)
                                                        : both;
}

/* ---- Labels ---- */

tz_value *tz_emit_best_class(tz_builder *b, tz_value *scores) {
    return tz_emit(b, TZ_IN(scores), "ArgMax axis=1 keepdims=0");
}

tz_value *tz_emit_above(tz_builder *b, tz_value *score, double threshold) {
    tz_value *flat = tz_emit(b, TZ_IN(score, TZ_INTS(b, 1)), "Squeeze");
    tz_value *limit = tz_emit_scalar(b, TAZZA_FLOAT32, threshold);
    return tz_emit_as(b, tz_emit(b, TZ_IN(flat, limit), "Greater"), TAZZA_INT64);
}

void tz_finish_classifier(tz_builder *b, const tz_node *node, tz_data labels, tz_value *chosen,
                          tz_value *scores) {
    if (!labels.count) tz_builder_fail(b, TAZZA_BAD_MODEL, "it has no class labels");
    tz_value *table = tz_emit_vector(b, labels, labels.dtype);
    tz_replace(tz_output(node, 0), tz_emit(b, TZ_IN(table, chosen), "Gather"));
    tz_replace(tz_output(node, 1), scores);
}
