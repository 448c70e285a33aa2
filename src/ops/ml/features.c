/* Preparing numeric features. */
#include <math.h>

#include "ops/ml/common.h"

/* The type in which to do arithmetic on `x`. */
static tazza_dtype working_type(const tz_value *x) {
    return x->fact->dtype == TAZZA_FLOAT64 ? TAZZA_FLOAT64 : TAZZA_FLOAT32;
}

static tz_value *as_float(tz_builder *b, tz_value *x) { return tz_emit_as(b, x, working_type(x)); }

/* One number for all features, or one for each. */
static tz_value *emit_per_feature(tz_builder *b, tz_data vector, tazza_dtype dtype) {
    if (vector.count == 1) vector.rank = 0;
    return tz_emit_vector(b, vector, dtype);
}

static const char to_float_schema[] = "(X: " TZ_ML_NUMBERS ") -> (Y: float32)";
static const char same_type_schema[] = "(X: T) -> (Y: T); T: " TZ_ML_NUMBERS;

static void scaler_expand(tz_builder *b, const tz_node *node) {
    tz_data offset = tz_attr_vector(node, "offset"), scale = tz_attr_vector(node, "scale");
    tazza_dtype dtype = working_type(node->inputs[0]);
    tz_value *y = as_float(b, node->inputs[0]);
    if (offset.count) y = tz_emit(b, TZ_IN(y, emit_per_feature(b, offset, dtype)), "Sub");
    if (scale.count) y = tz_emit(b, TZ_IN(y, emit_per_feature(b, scale, dtype)), "Mul");
    tz_replace(node->outputs[0], tz_emit_as(b, y, TAZZA_FLOAT32));
}

const tz_op tz_op_scaler = {
    .name = "ai.onnx.ml.Scaler",
    .schema = to_float_schema,
    .attributes = "offset?: floats, scale?: floats",
    .doc = "(X - offset) * scale. Each is one number, or has one for each feature.",
    .flags = TZ_OP_ANY_RANK,
    .expand = scaler_expand,
};

static void normalizer_expand(tz_builder *b, const tz_node *node) {
    const char *norm = tz_attr_is(node, "norm", "MAX") ? "Max" : tz_attr_string(node, "norm");
    tz_value *x = as_float(b, node->inputs[0]);
    tz_value *size = tz_emit(b, TZ_IN(x, TZ_INTS(b, -1)), "Reduce%s", norm);
    tz_value *is_zero = tz_emit(b, TZ_IN(size, tz_emit_scalar(b, working_type(x), 0)), "Equal");
    size = tz_emit(b, TZ_IN(is_zero, tz_emit_scalar(b, working_type(x), 1), size), "Where");
    tz_replace(node->outputs[0], tz_emit_as(b, tz_emit(b, TZ_IN(x, size), "Div"), TAZZA_FLOAT32));
}

const tz_op tz_op_normalizer = {
    .name = "ai.onnx.ml.Normalizer",
    .schema = to_float_schema,
    .attributes = "norm: string = MAX (MAX|L1|L2)",
    .doc = "Divides each row by its greatest element or its L1 or L2 norm, unless that is zero.",
    .flags = TZ_OP_ANY_RANK,
    .expand = normalizer_expand,
};

static void binarizer_expand(tz_builder *b, const tz_node *node) {
    tz_value *x = node->inputs[0];
    tz_value *threshold = tz_emit_scalar(b, working_type(x), tz_attr_float(node, "threshold"));
    tz_value *above = tz_emit(b, TZ_IN(as_float(b, x), threshold), "Greater");
    tz_replace(node->outputs[0], tz_emit_as(b, above, x->fact->dtype));
}

const tz_op tz_op_binarizer = {
    .name = "ai.onnx.ml.Binarizer",
    .schema = same_type_schema,
    .attributes = "threshold: float = 0",
    .doc = "1 where an element is above the threshold, else 0.",
    .flags = TZ_OP_ANY_RANK,
    .expand = binarizer_expand,
};

static tz_value *emit_is_missing(tz_builder *b, const tz_node *node, tz_value *x) {
    tazza_dtype dtype = x->fact->dtype;
    double real = tz_attr_float(node, "replaced_value_float");
    if (tz_is_float(dtype) && isnan(real)) return tz_emit(b, TZ_IN(x), "IsNaN");
    if (tz_is_float(dtype)) return tz_emit(b, TZ_IN(x, tz_emit_scalar(b, dtype, real)), "Equal");
    int64_t whole = tz_attr_int(node, "replaced_value_int64");
    tz_value *marker = tz_emit_vector(b, tz_tensor_view(TAZZA_INT64, 0, &whole, &whole), dtype);
    return tz_emit(b, TZ_IN(x, marker), "Equal");
}

static void imputer_expand(tz_builder *b, const tz_node *node) {
    tz_value *x = node->inputs[0];
    const char *name =
        tz_is_float(x->fact->dtype) ? "imputed_value_floats" : "imputed_value_int64s";
    tz_data values = tz_attr_vector(node, name);
    if (!values.count)
        tz_builder_fail(b, TAZZA_BAD_MODEL, "it needs %s for %s", name, tz_show(x->fact).text);
    tz_value *missing = emit_is_missing(b, node, x);
    tz_value *imputed = emit_per_feature(b, values, x->fact->dtype);
    tz_replace(node->outputs[0], tz_emit(b, TZ_IN(missing, imputed, x), "Where"));
}

const tz_op tz_op_imputer = {
    .name = "ai.onnx.ml.Imputer",
    .schema = same_type_schema,
    .attributes = "imputed_value_floats?: floats, replaced_value_float: float = 0, "
                  "imputed_value_int64s?: ints, replaced_value_int64: int = 0",
    .doc =
        "Puts the imputed value, which is one number or has one for each feature, wherever X has "
        "the replaced value, which may be NaN.",
    .flags = TZ_OP_ANY_RANK,
    .expand = imputer_expand,
};

/* A vector as one row, and anything of higher rank as it is. */
static tz_value *at_least_a_matrix(tz_builder *b, tz_value *x) {
    return x->fact->rank >= 2 ? x : tz_emit(b, TZ_IN(x, TZ_INTS(b, 1, 1)), "Expand");
}

static void extractor_expand(tz_builder *b, const tz_node *node) {
    tz_value *x = at_least_a_matrix(b, node->inputs[0]);
    tz_value *indices = tz_emit(b, TZ_IN(node->inputs[1], TZ_INTS(b, -1)), "Reshape");
    tz_replace(node->outputs[0], tz_emit(b, TZ_IN(x, indices), "Gather axis=-1"));
}

const tz_op tz_op_array_feature_extractor = {
    .name = "ai.onnx.ml.ArrayFeatureExtractor",
    .schema = "(X: T, Y: int64) -> (Z: T); T: number|string",
    .doc = "The elements at the indices Y, in order, along the last axis of X. A vector counts as "
           "one row.",
    .flags = TZ_OP_ANY_RANK,
    .expand = extractor_expand,
};

static tz_value *cut_or_padded(tz_builder *b, tz_value *x, int64_t width) {
    if (x->fact->rank == 2 && tz_dim_is(x->fact->dims[1], width)) return x;
    if (width < 0)
        tz_builder_fail(b, TAZZA_BAD_MODEL, "inputdimensions holds %lld", (long long)width);
    x = tz_emit(b, TZ_IN(x, TZ_INTS(b, 0, 0, 0, width)), "Pad");
    return tz_emit(b, TZ_IN(x, TZ_INTS(b, 0), TZ_INTS(b, width), TZ_INTS(b, 1)), "Slice");
}

static void vectorizer_expand(tz_builder *b, const tz_node *node) {
    tz_data widths = tz_attr_vector(node, "inputdimensions");
    if (widths.count && !tz_require_length(b, &widths, "inputdimensions", node->input_count))
        return;
    tz_value **parts = TZ_NEW(b->arena, tz_value *, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        tz_value *rows = tz_emit(b, TZ_IN(at_least_a_matrix(b, node->inputs[i])), "Flatten");
        parts[i] = tz_emit_as(b, rows, TAZZA_FLOAT32);
        if (widths.count) parts[i] = cut_or_padded(b, parts[i], tz_get_i64(&widths, i));
    }
    tz_replace(node->outputs[0],
               tz_emit(b, (tz_inputs){parts, node->input_count}, "Concat axis=1"));
}

const tz_op tz_op_feature_vectorizer = {
    .name = "ai.onnx.ml.FeatureVectorizer",
    .schema = "(X...: " TZ_ML_NUMBERS ") -> (Y: float32)",
    .attributes = "inputdimensions?: ints",
    .doc = "Joins the rows of the inputs, each cut or padded with zeros to its entry of "
           "inputdimensions.",
    .flags = TZ_OP_ANY_RANK,
    .expand = vectorizer_expand,
};
