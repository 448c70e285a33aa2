/* Layer normalisations, fused with what comes before them in a transformer. */
#include "ops/derivatives.h"
#include "ops/nn/compose.h"

/* 1 / sqrt(mean(x * x) + epsilon) over the axes from `axis` on, which RMSNormalization keeps to
 * itself. */
static tz_value *emit_inverse_rms(tz_builder *b, const tz_node *node, tz_value *x, int64_t axis,
                                  tazza_dtype dtype) {
    if (axis >= 0 && !tz_require_rank(b, x, "X", 1, TZ_MAX_RANK)) return x;
    int64_t axes[TZ_MAX_RANK], count = 0;
    for (int64_t i = axis < 0 ? axis : axis - x->fact->rank; i < 0 && count < TZ_MAX_RANK; i++)
        axes[count++] = i;
    x = tz_emit_as(b, x, dtype);
    x = tz_emit(b, TZ_IN(x, x), "Mul");
    x = tz_emit(b, TZ_IN(x, tz_emit_ints(b, axes, count)), "ReduceMean");
    x = tz_emit_sum(b, x, tz_emit_scalar(b, dtype, tz_attr_float(node, "epsilon")));
    return tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(x), "Sqrt")), "Reciprocal");
}

static void simplified_expand(tz_builder *b, const tz_node *node) {
    tz_value *x = node->inputs[0];
    tz_replace(node->outputs[0],
               tz_emit_with(b, &tz_op_rms_normalization, TZ_IN(x, node->inputs[1]), node,
                            "axis epsilon stash_type"));
    if (!tz_output(node, 1)) return;
    tz_replace(node->outputs[1], emit_inverse_rms(b, node, x, tz_attr_int(node, "axis"),
                                                  (tazza_dtype)tz_attr_int(node, "stash_type")));
}

const tz_op tz_op_simplified_layer_normalization = {
    .name = "SimplifiedLayerNormalization",
    .schema = "(X: T, scale: V) -> (Y: V, inv_std_var?: U); T: float; V: float; U: float",
    .attributes = "axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1 (1|10|11|16)",
    .doc = "ONNX Runtime's name for RMSNormalization, which it puts in the default domain.",
    .flags = TZ_OP_ANY_RANK,
    .expand = simplified_expand,
    .gradient = TZ_GRADIENT(tz_gradient_of_expansion),
};

static tz_value *emit_skip_sum(tz_builder *b, const tz_node *node, int bias) {
    tz_value *sum = tz_emit_sum(b, node->inputs[0], tz_input(node, bias));
    sum = tz_emit_sum(b, sum, node->inputs[1]);
    tz_replace(tz_output(node, 3), sum);
    return sum;
}

static void skip_expand(tz_builder *b, const tz_node *node) {
    int count = tz_output(node, 1) || tz_output(node, 2) ? 3 : 1;
    tz_value **outputs =
        tz_emit_many(b, count, TZ_IN(emit_skip_sum(b, node, 4), node->inputs[2], tz_input(node, 3)),
                     "LayerNormalization epsilon=%a", tz_attr_float(node, "epsilon"));
    for (int i = 0; i < count; i++) tz_replace(tz_output(node, i), outputs[i]);
}

#define SKIP_OUTPUTS \
    "(output: T, mean?: float32, inv_std_var?: float32, input_skip_bias_sum?: T); T: float"

const tz_op tz_op_skip_layer_normalization = {
    .name = "com.microsoft.SkipLayerNormalization",
    .schema = "(input: T, skip: T, gamma: T, beta?: T, bias?: T) -> " SKIP_OUTPUTS,
    .attributes = "epsilon: float = 1e-12",
    .doc = "LayerNormalization of input + skip + bias over the last axis.",
    .flags = TZ_OP_ANY_RANK,
    .expand = skip_expand,
    .gradient = TZ_GRADIENT(tz_gradient_of_expansion),
};

static void skip_simplified_expand(tz_builder *b, const tz_node *node) {
    tz_value *sum = emit_skip_sum(b, node, 3);
    tz_replace(node->outputs[0], tz_emit_with(b, &tz_op_rms_normalization,
                                              TZ_IN(sum, node->inputs[2]), node, "epsilon"));
    if (!tz_output(node, 1) && !tz_output(node, 2)) return;
    tz_value *inverse = emit_inverse_rms(b, node, sum, -1, TAZZA_FLOAT32);
    tz_value *shape = tz_emit(b, TZ_IN(inverse), "Shape");
    tz_replace(tz_output(node, 1), tz_emit(b, TZ_IN(shape), "ConstantOfShape"));
    tz_replace(tz_output(node, 2), inverse);
}

const tz_op tz_op_skip_simplified_layer_normalization = {
    .name = "com.microsoft.SkipSimplifiedLayerNormalization",
    .schema = "(input: T, skip: T, gamma: T, bias?: T) -> " SKIP_OUTPUTS,
    .attributes = "epsilon: float = 1e-12",
    .doc = "RMSNormalization of input + skip + bias over the last axis. The mean is zero.",
    .flags = TZ_OP_ANY_RANK,
    .expand = skip_simplified_expand,
    .gradient = TZ_GRADIENT(tz_gradient_of_expansion),
};

enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };

static tz_value *emit_mask_index(tz_builder *b, const tz_node *node) {
    tz_value *mask = tz_input(node, MASK), *ids = node->inputs[IDS];
    if (!mask)
        return tz_emit(b, TZ_IN(tz_emit_scalar(b, TAZZA_INT32, 0), tz_emit_size(b, ids, 0)),
                       "Expand");
    tz_value *kept = tz_emit(b, TZ_IN(mask, tz_emit_scalar(b, TAZZA_INT32, 1)), "Equal");
    return tz_emit(b, TZ_IN(tz_emit_as(b, kept, TAZZA_INT32), TZ_INTS(b, 1)),
                   "ReduceSum keepdims=0");
}

/* The given rows of a table, or all of it, as floats. */
static tz_value *emit_rows(tz_builder *b, const tz_node *node, int table, tz_value *rows) {
    enum { TO_SCALE = 6, TO_ZERO_POINT = 11 }; /* from a quantised table's input */
    tz_value *x = node->inputs[table];
    if (rows) x = tz_emit(b, TZ_IN(x, rows), "Gather");
    if (node->op != &tz_op_qembed_layer_normalization) return x;
    return tz_emit(b, TZ_IN(x, node->inputs[table + TO_SCALE], node->inputs[table + TO_ZERO_POINT]),
                   "DequantizeLinear");
}

static void embed_expand(tz_builder *b, const tz_node *node) {
    tz_value *const *in = node->inputs;
    tz_value *positions =
        node->op == &tz_op_embed_layer_normalization ? tz_input(node, POSITION_IDS) : NULL;
    if (!in[SEGMENT_IDS] != !in[SEGMENTS]) {
        tz_builder_fail(b, TAZZA_BAD_MODEL, "segment_ids and segment_embedding go together");
        return;
    }
    if (!tz_require_rank(b, in[IDS], "input_ids", 2, 2)) return;
    if (!positions) positions = tz_emit_count_to(b, tz_emit_size(b, in[IDS], 1));
    tz_value *sum = emit_rows(b, node, WORDS, in[IDS]);
    sum = tz_emit_sum(b, sum, emit_rows(b, node, POSITIONS, positions));
    if (in[SEGMENTS]) sum = tz_emit_sum(b, sum, emit_rows(b, node, SEGMENTS, in[SEGMENT_IDS]));
    tz_value *gamma = emit_rows(b, node, GAMMA, NULL), *beta = emit_rows(b, node, BETA, NULL);
    tz_replace(node->outputs[0], tz_emit_with(b, &tz_op_layer_normalization,
                                              TZ_IN(sum, gamma, beta), node, "epsilon"));
    if (tz_output(node, 1)) tz_replace(node->outputs[1], emit_mask_index(b, node));
    tz_replace(tz_output(node, 2), sum);
}

const tz_op tz_op_embed_layer_normalization = {
    .name = "com.microsoft.EmbedLayerNormalization",
    .schema = "(input_ids: int32, segment_ids?: int32, word_embedding: T, position_embedding: T, "
              "segment_embedding?: T, gamma: T, beta: T, mask?: int32, position_ids?: int32) -> "
              "(output: T, mask_index?: int32, embedding_sum?: T); T: float",
    .attributes = "epsilon: float = 1e-12, mask_index_type?: int",
    .doc = "LayerNormalization of the sum of each token's word, position and segment embeddings. "
           "mask_index counts the ones in each row of the mask.",
    .flags = TZ_OP_ANY_RANK,
    .expand = embed_expand,
    .gradient = TZ_GRADIENT(tz_gradient_of_expansion),
};

const tz_op tz_op_qembed_layer_normalization = {
    .name = "com.microsoft.QEmbedLayerNormalization",
    .schema = "(input_ids: int32, segment_ids?: int32, word_embedding: T, position_embedding: T, "
              "segment_embedding?: T, gamma: T, beta: T, mask?: int32, word_scale: float32, "
              "position_scale: float32, segment_scale?: float32, gamma_scale: float32, "
              "beta_scale: float32, word_zero_point: T, position_zero_point: T, "
              "segment_zero_point?: T, gamma_zero_point: T, beta_zero_point: T) -> "
              "(output: float32, mask_index?: int32); T: int8|uint8",
    .attributes = "epsilon: float = 1e-12, mask_index_type?: int",
    .doc = "EmbedLayerNormalization with quantised embeddings, gamma and beta.",
    .flags = TZ_OP_ANY_RANK,
    .expand = embed_expand,
};
