#include "ops/derivatives.h"
#include "ops/nn/attend.h"

#include <math.h>

enum { IN_Q, IN_K, IN_V, IN_MASK, IN_PAST_KEY, IN_PAST_VALUE, IN_VALID };

static bool check_attention(tz_builder *b, const tz_node *node, int rank) {
    bool past = tz_input(node, IN_PAST_KEY);
    if (past != (tz_input(node, IN_PAST_VALUE) != NULL))
        tz_builder_fail(b, TAZZA_BAD_MODEL, "past_key and past_value must be given together");
    if (past && tz_input(node, IN_VALID))
        tz_builder_fail(b, TAZZA_BAD_MODEL, "nonpad_kv_seqlen cannot be given with a past");
    return tz_require_count(b, node, "left_window_size", -1) &&
           tz_require_count(b, node, "right_window_size", -1) &&
           tz_require_rank(b, node->inputs[IN_Q], "Q", rank, rank) &&
           tz_require_rank(b, node->inputs[IN_K], "K", rank, rank) &&
           tz_require_rank(b, node->inputs[IN_V], "V", rank, rank) &&
           tz_require_rank(b, tz_input(node, IN_VALID), "nonpad_kv_seqlen", 1, 1) &&
           (rank == 4 || (tz_require_count(b, node, "q_num_heads", 1) &&
                          tz_require_count(b, node, "kv_num_heads", 1)));
}

static tz_value *emit_mask(tz_builder *b, const tz_node *node, const tz_attention *a) {
    tazza_dtype working = tz_working_type(a->query->fact->dtype);
    tz_visibility v = {
        .valid = tz_input(node, IN_VALID),
        .before = tz_attr_int(node, "left_window_size"),
        .after = tz_attr_int(node, "is_causal") ? 0 : tz_attr_int(node, "right_window_size"),
    };
    v.queries = tz_emit_size(b, a->query, 2);
    v.keys = tz_emit_size(b, a->key, 2);
    if (v.valid) v.offset = tz_emit(b, TZ_IN(v.valid, v.queries), "Sub");
    if (tz_input(node, IN_PAST_KEY)) v.offset = tz_emit_size(b, node->inputs[IN_PAST_KEY], 2);
    tz_value *mask = tz_input(node, IN_MASK);
    if (mask && mask->fact->dtype == TAZZA_BOOL) {
        tz_value *seen = tz_emit_scalar(b, working, 0);
        mask = tz_emit(b, TZ_IN(mask, seen, tz_emit_scalar(b, working, -INFINITY)), "Where");
    }
    if (mask && mask->fact->rank == 0) mask = tz_emit(b, TZ_IN(mask, v.keys), "Expand");
    if (mask) mask = tz_emit_pad_mask(b, tz_emit_as(b, mask, working), v.keys);
    return tz_emit_hide(b, mask, &v);
}

static tz_value *give_scores(tz_builder *b, const tz_node *node, tz_score_stage stage,
                             tz_value *scores) {
    if (stage == tz_attr_int(node, "qk_matmul_output_mode"))
        tz_replace(node->outputs[3], tz_emit_as(b, scores, node->inputs[IN_Q]->fact->dtype));
    return scores;
}

static void attention_expand(tz_builder *b, const tz_node *node) {
    tz_value *q = node->inputs[IN_Q], *k = node->inputs[IN_K], *v = node->inputs[IN_V];
    bool packed =
        q->fact->rank == TZ_UNKNOWN ? tz_attr_find(node, "q_num_heads") != NULL : q->fact->rank < 4;
    if (!check_attention(b, node, packed ? 3 : 4)) return;
    if (packed) {
        tz_value *heads = TZ_INTS(b, tz_attr_int(node, "kv_num_heads"));
        q = tz_emit_split_heads(b, q, TZ_INTS(b, tz_attr_int(node, "q_num_heads")));
        k = tz_emit_split_heads(b, k, heads);
        v = tz_emit_split_heads(b, v, heads);
    }
    if (tz_input(node, IN_PAST_KEY)) {
        k = tz_emit(b, TZ_IN(node->inputs[IN_PAST_KEY], k), "Concat axis=2");
        v = tz_emit(b, TZ_IN(tz_input(node, IN_PAST_VALUE), v), "Concat axis=2");
    }
    tz_attention a = {
        .query = q,
        .key = k,
        .value = v,
        .scale = tz_attr_find(node, "scale"),
        .softcap = tz_attr_float(node, "softcap"),
        .precision = (tazza_dtype)tz_attr_int(node, "softmax_precision"),
        .zero_masked_rows = tz_input(node, IN_MASK) || tz_input(node, IN_VALID) ||
                            tz_attr_int(node, "left_window_size") >= 0,
        .visit = tz_output(node, 3) ? give_scores : NULL,
        .node = node,
    };
    a.mask = emit_mask(b, node, &a);
    tz_value *y = tz_emit_attention(b, &a);
    tz_replace(node->outputs[0], packed ? tz_emit_merge_heads(b, y) : y);
    tz_replace(tz_output(node, 1), k);
    tz_replace(tz_output(node, 2), v);
}

#define PRECISION "softmax_precision?: int (1|10|11|16)"

const tz_op tz_op_attention = {
    .name = "Attention",
    .schema = "(Q: T1, K: T1, V: T2, attn_mask?: number|bool, past_key?: T1, past_value?: T2, "
              "nonpad_kv_seqlen?: int64) -> (Y: T1, present_key?: T1, present_value?: T2, "
              "qk_matmul_output?: T1); T1: float; T2: float",
    .attributes = "is_causal: int = 0, q_num_heads?: int, kv_num_heads?: int, scale?: float, "
                  "softcap: float = 0, left_window_size: int = -1, right_window_size: int = -1, "
                  "qk_matmul_output_mode: int = 0 (0|1|2|3), " PRECISION,
    .doc = "softmax(scale * Q K' + mask) V on [batch, heads, length, size], or on [batch, length, "
           "heads * size] with the counts of heads given. Several query heads may share a key "
           "head. The past goes before K and V. is_causal and the window sizes hide keys by their "
           "distance from the query, whose position counts from the end of the past, or ends at "
           "nonpad_kv_seqlen. A bool mask hides where it is false; a short one hides the rest. A "
           "query that sees no key gives zeros. qk_matmul_output has the scores when scaled (0), "
           "capped by softcap * tanh(x / softcap) (1), masked (2) or normalised (3).",
    .flags = TZ_OP_ANY_RANK,
    .expand = attention_expand,
    .gradient = TZ_GRADIENT(tz_gradient_of_expansion),
};

static tz_value *emit_modifier(tz_builder *b, const tz_node *node, const tz_graph *modifier,
                               tz_value *argument) {
    if (modifier->inputs.count != (size_t)node->capture_count + 1 || modifier->outputs.count != 1) {
        tz_builder_fail(b, TAZZA_BAD_MODEL, "a modifier must have one input and one output");
        return argument;
    }
    tz_value **arguments = TZ_NEW(b->arena, tz_value *, modifier->inputs.count), *result = NULL;
    arguments[0] = argument;
    for (int i = 0; i < node->capture_count; i++)
        arguments[i + 1] = node->inputs[node->input_count - node->capture_count + i];
    tz_emit_graph(b, modifier, arguments, &result);
    bool fits = result->fact->dtype == argument->fact->dtype;
    for (int axis = 0; axis < 4; axis++)
        fits &=
            !tz_dim_conflicts(b->arena, tz_known_size(result, axis), tz_known_size(argument, axis));
    if (!fits || (result->fact->rank != 4 && result->fact->rank != TZ_UNKNOWN))
        tz_builder_fail(b, TAZZA_BAD_SHAPE, "a modifier turns %s into %s, but must keep it",
                        tz_show(argument->fact).text, tz_show(result->fact).text);
    return result;
}

static tz_value *modify_scores(tz_builder *b, const tz_node *node, tz_score_stage stage,
                               tz_value *scores) {
    const tz_graph *modifier = NULL;
    if (stage == TZ_SCORES_SCALED) modifier = tz_attr_graph(node, "score_mod");
    if (stage == TZ_SCORES_NORMALIZED) modifier = tz_attr_graph(node, "prob_mod");
    if (!modifier) return scores;
    tazza_dtype working = scores->fact->dtype;
    tazza_dtype wanted = (tazza_dtype)tz_attr_int(node, "softmax_precision");
    scores = emit_modifier(b, node, modifier, tz_emit_as(b, scores, wanted ? wanted : working));
    return tz_emit_as(b, scores, working);
}

static void flex_attention_expand(tz_builder *b, const tz_node *node) {
    tz_attention a = {
        .query = node->inputs[IN_Q],
        .key = node->inputs[IN_K],
        .value = node->inputs[IN_V],
        .scale = tz_attr_find(node, "scale"),
        .precision = (tazza_dtype)tz_attr_int(node, "softmax_precision"),
        .visit = tz_node_subgraph(node, 0) ? modify_scores : NULL,
        .node = node,
    };
    if (tz_require_rank(b, a.query, "Q", 4, 4) && tz_require_rank(b, a.key, "K", 4, 4) &&
        tz_require_rank(b, a.value, "V", 4, 4))
        tz_replace(node->outputs[0], tz_emit_attention(b, &a));
}

const tz_op tz_op_flex_attention = {
    .name = "ai.onnx.preview.FlexAttention",
    .schema = "(Q: T, K: T, V: T) -> (Y: T); T: float",
    .attributes = "scale?: float, score_mod?: graph, prob_mod?: graph, " PRECISION,
    .doc = "prob_mod(softmax(score_mod(scale * Q K'))) V on [batch, heads, length, size]. Each "
           "modifier maps [batch, heads, queries, keys] of type softmax_precision to the like.",
    .flags = TZ_OP_ANY_RANK,
    .expand = flex_attention_expand,
    .gradient = TZ_GRADIENT(tz_gradient_of_expansion),
};

static void rotary_embedding_expand(tz_builder *b, const tz_node *node) {
    tz_value *x = node->inputs[0], *positions = tz_input(node, 3);
    tz_rotation r = {node->inputs[1], node->inputs[2],
                     .interleaved = tz_attr_int(node, "interleaved")};
    int rank = positions ? 2 : 3;
    if (!tz_require_rank(b, x, "X", 3, 4) || !tz_require_rank(b, r.cos, "cos_cache", rank, rank) ||
        !tz_require_rank(b, r.sin, "sin_cache", rank, rank) ||
        !tz_require_rank(b, positions, "position_ids", 2, 2) ||
        !tz_require_count(b, node, "num_heads", x->fact->rank == 3) ||
        !tz_require_count(b, node, "rotary_embedding_dim", 0))
        return;
    if (positions) {
        r.cos = tz_emit(b, TZ_IN(r.cos, positions), "Gather");
        r.sin = tz_emit(b, TZ_IN(r.sin, positions), "Gather");
    }
    int64_t width = tz_attr_int(node, "rotary_embedding_dim");
    if (width) r.pairs = TZ_INTS(b, width / 2);
    tz_value *heads = x->fact->rank == 3 ? TZ_INTS(b, tz_attr_int(node, "num_heads")) : NULL;
    tz_replace(node->outputs[0], tz_emit_rotation(b, x, heads, &r));
}

const tz_op tz_op_rotary_embedding = {
    .name = "RotaryEmbedding",
    .schema = "(X: T, cos_cache: T, sin_cache: T, position_ids?: int64) -> (Y: T); T: float",
    .attributes = "interleaved: int = 0, num_heads?: int, rotary_embedding_dim: int = 0",
    .doc =
        "Turns pairs of elements in each head of X, [batch, heads, length, size] or [batch, "
        "length, num_heads * size], by an angle. The first rotary_embedding_dim elements take "
        "part, or all if that is 0; they pair as neighbours if interleaved, else half with half. "
        "The caches are [batch, length, pairs], or tables that position_ids index.",
    .expand = rotary_embedding_expand,
    .gradient = TZ_GRADIENT(tz_gradient_of_expansion),
};
