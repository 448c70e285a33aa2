/* What the operators of ai.onnx.ml share. Most are compositions, whose attributes become constants.
 */
#ifndef TZ_OPS_ML_COMMON_H
#define TZ_OPS_ML_COMMON_H

#include "ops/math/elementwise.h"

#define TZ_ML_NUMBERS "float32|float64|index"
#define TZ_POST_TRANSFORM_ATTRIBUTE \
    "post_transform: string = NONE (NONE|SOFTMAX|LOGISTIC|SOFTMAX_ZERO|PROBIT)"

/* A list or tensor attribute as a vector, whose elements may be unaligned. It is empty if absent.
 */
tz_data tz_attr_vector(const tz_node *node, const char *name);
/* The first of two attributes that is not empty. */
tz_data tz_attr_either(const tz_node *node, const char *first, const char *second);
/* Fails the builder, and returns false, unless the named vector has `count` elements. */
bool tz_require_length(tz_builder *b, const tz_data *vector, const char *name, int64_t count);

/* A constant with a copy of the vector's elements. */
tz_value *tz_emit_vector(tz_builder *b, tz_data vector, tazza_dtype dtype);
/* The same as a matrix of `rows` rows; it fails if the named vector does not fill them evenly. */
tz_value *tz_emit_matrix(tz_builder *b, tz_data vector, const char *name, int64_t rows,
                         tazza_dtype dtype);
/* Features as a matrix with a row for each sample. A vector is one sample. */
tz_value *tz_emit_samples(tz_builder *b, tz_value *x);

/* Numbered as TreeEnsemble's attribute is. */
typedef enum tz_transform {
    TZ_TRANSFORM_NONE,
    TZ_TRANSFORM_SOFTMAX,
    TZ_TRANSFORM_LOGISTIC,
    TZ_TRANSFORM_SOFTMAX_ZERO,
    TZ_TRANSFORM_PROBIT,
} tz_transform;

/* From the string attribute post_transform. */
tz_transform tz_transform_of(const tz_node *node);
tz_value *tz_emit_transform(tz_builder *b, tz_value *scores, tz_transform transform);
/* The transformed scores of two classes, from a column with that of the second. The first's is its
 * complement if it is a `probability`, and else its negative. */
tz_value *tz_emit_two_classes(tz_builder *b, tz_value *score, bool probability,
                              tz_transform transform);

/* For each row: the class with the highest score; or 1 if the one score is above the threshold. */
tz_value *tz_emit_best_class(tz_builder *b, tz_value *scores);
tz_value *tz_emit_above(tz_builder *b, tz_value *score, double threshold);
/* Gives a classifier its outputs: the labels of the chosen classes, and the scores. */
void tz_finish_classifier(tz_builder *b, const tz_node *node, tz_data labels, tz_value *chosen,
                          tz_value *scores);

#endif
