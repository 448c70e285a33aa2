/* The attention and the rotary embedding of exported language models. */
#include "ops/derivatives.h"
#include "ops/nn/attend.h"

enum {
    QUERY,
    KEY,
    VALUE,
    PAST_KEY,
    PAST_VALUE,
    LAST_KEYS,
    TOTAL_LENGTH,
    COS,
    SIN,
    POSITIONS,
    BIAS,
    SINK,
    KEY_SCALE,
    VALUE_SCALE,
    QUERY_NORM,
    KEY_NORM,
    QUERY_LENGTHS,
};

static bool check_node(tz_builder *b, const tz_node *node) {
    if (tz_input(node, KEY_SCALE) || tz_input(node, VALUE_SCALE))
        tz_builder_fail(b, TAZZA_UNSUPPORTED, "a quantised cache is not supported");
    if (!tz_input(node, KEY) != !tz_input(node, VALUE) ||
        !tz_input(node, PAST_KEY) != !tz_input(node, PAST_VALUE))
        tz_builder_fail(b, TAZZA_BAD_MODEL, "keys and values must be given together");
    if (tz_attr_int(node, "do_rotary") && (!tz_input(node, COS) || !tz_input(node, SIN)))
        tz_builder_fail(b, TAZZA_BAD_MODEL, "do_rotary needs cos_cache and sin_cache");
    if (tz_output(node, 3) && !tz_attr_int(node, "qk_output"))
        tz_builder_fail(b, TAZZA_BAD_MODEL, "output_qk needs a qk_output of 1 or 2");
    return !b->status && tz_require_count(b, node, "num_heads", 1) &&
           tz_require_count(b, node, "kv_num_heads", 1) &&
           tz_require_rank(b, node->inputs[QUERY], "query", 3, 3) &&
           tz_require_rank(b, node->inputs[KEY], "key", 3, 3) &&
           tz_require_rank(b, node->inputs[VALUE], "value", 3, 3);
}

/* The query, key and value, each as [batch, heads, length, size]. */
static tz_value **emit_heads(tz_builder *b, const tz_node *node) {
    int64_t shared = tz_attr_int(node, "kv_num_heads");
    int64_t counts[] = {tz_attr_int(node, "num_heads"), shared, shared};
    if (!node->inputs[KEY]) {
        tz_value *all =
            tz_emit_split_heads(b, node->inputs[QUERY], TZ_INTS(b, counts[0] + 2 * shared));
        return tz_emit_many(b, 3, TZ_IN(all, tz_emit_ints(b, counts, 3)), "Split axis=1");
    }
    tz_value **parts = TZ_NEW(b->arena, tz_value *, 3);
    for (int i = 0; i < 3; i++)
        parts[i] = tz_emit_split_heads(b, node->inputs[i], TZ_INTS(b, counts[i]));
    return parts;
}

static tz_value *emit_normalized(tz_builder *b, const tz_node *node, tz_value *x, int weight,
                                 const char *epsilon) {
    if (!tz_input(node, weight)) return x;
    if (!tz_attr_find(node, epsilon)) epsilon = "qk_norm_epsilon";
    return tz_emit(b, TZ_IN(x, node->inputs[weight]), "RMSNormalization epsilon=%a",
                   tz_attr_float(node, epsilon));
}

/* Reads the angles of `positions` from caches of [positions, pairs]. */
static tz_rotation emit_angles(tz_builder *b, tz_value *cos, tz_value *sin, tz_value *positions) {
    tz_rotation r = {0};
    tz_require_rank(b, cos, "cos_cache", 2, 2);
    tz_require_rank(b, sin, "sin_cache", 2, 2);
    r.pairs = tz_emit_size(b, cos, 1);
    r.cos = tz_emit(b, TZ_IN(cos, positions), "Gather");
    r.sin = tz_emit(b, TZ_IN(sin, positions), "Gather");
    return r;
}

static tz_value *give_scores(tz_builder *b, const tz_node *node, tz_score_stage stage,
                             tz_value *scores) {
    if (stage == (tz_attr_int(node, "qk_output") == 1 ? TZ_SCORES_MASKED : TZ_SCORES_NORMALIZED))
        tz_replace(node->outputs[3], tz_emit_as(b, scores, node->inputs[QUERY]->fact->dtype));
    return scores;
}

/* Where each item's queries stand among its keys. A first prompt may be padded on the right. */
static tz_visibility find_visibility(tz_builder *b, const tz_node *node, tz_value *query) {
    bool causal = tz_attr_int(node, "causal");
    int64_t window = tz_attr_int(node, "local_window_size");
    tz_visibility v = {.before = window > 0 ? window - 1 : -1, .after = causal ? 0 : -1};
    v.queries = tz_emit_size(b, query, 2);
    tz_value *last = tz_emit(b, TZ_IN(node->inputs[LAST_KEYS], TZ_INTS(b, -1)), "Reshape");
    tz_value *valid = tz_emit_sum(b, tz_emit_as(b, last, TAZZA_INT64), TZ_INTS(b, 1));
    tz_value *fresh = tz_emit_as(b, tz_input(node, QUERY_LENGTHS), TAZZA_INT64);
    v.offset = tz_emit(b, TZ_IN(valid, fresh ? fresh : v.queries), "Sub");
    v.offset = tz_emit(b, TZ_IN(v.offset, TZ_INTS(b, 0)), "Max");
    if (!causal) v.valid = valid;
    return v;
}

static void group_query_expand(tz_builder *b, const tz_node *node) {
    if (!check_node(b, node)) return;
    tz_value **parts = emit_heads(b, node), *const *in = node->inputs;
    tz_attention a = {.softcap = tz_attr_float(node, "softcap"), .node = node};
    a.query = emit_normalized(b, node, parts[QUERY], QUERY_NORM, "q_norm_epsilon");
    a.key = emit_normalized(b, node, parts[KEY], KEY_NORM, "k_norm_epsilon");
    tz_visibility v = find_visibility(b, node, a.query);
    if (tz_attr_int(node, "do_rotary")) {
        tz_value *positions = tz_input(node, POSITIONS);
        if (!positions) positions = tz_emit_positions(b, v.offset, v.queries);
        tz_rotation r = emit_angles(b, in[COS], in[SIN], positions);
        r.interleaved = tz_attr_int(node, "rotary_interleaved");
        a.query = tz_emit_rotation(b, a.query, NULL, &r);
        a.key = tz_emit_rotation(b, a.key, NULL, &r);
    }
    a.key =
        tz_emit(b, TZ_IN(in[PAST_KEY], a.key, v.offset, in[TOTAL_LENGTH]), "tazza.AppendToCache");
    a.value = tz_emit(b, TZ_IN(in[PAST_VALUE], parts[VALUE], v.offset, in[TOTAL_LENGTH]),
                      "tazza.AppendToCache");
    v.keys = tz_emit_size(b, a.key, 2);
    a.mask = tz_emit_as(b, tz_input(node, BIAS), TAZZA_FLOAT32);
    if (a.mask)
        a.mask = tz_emit_slice(b, tz_emit_pad_mask(b, a.mask, v.keys), -1, TZ_INTS(b, 0), v.keys);
    a.mask = tz_emit_hide(b, a.mask, &v);
    a.sink = tz_input(node, SINK);
    if (!a.sink && tz_attr_int(node, "smooth_softmax") == 1)
        a.sink = tz_emit_scalar(b, TAZZA_FLOAT32, 0);
    if (tz_attr_float(node, "scale") != 0) a.scale = tz_attr_find(node, "scale");
    if (tz_output(node, 3)) a.visit = give_scores;
    tz_replace(node->outputs[0], tz_emit_merge_heads(b, tz_emit_attention(b, &a)));
    tz_replace(tz_output(node, 1), a.key);
    tz_replace(tz_output(node, 2), a.value);
}

const tz_op tz_op_group_query_attention = {
    .name = "com.microsoft.GroupQueryAttention",
    .schema = "(query: T, key?: T, value?: T, past_key?: T, past_value?: T, seqlens_k: int32, "
              "total_sequence_length: int32, cos_cache?: T, sin_cache?: T, position_ids?: int64, "
              "attention_bias?: T, head_sink?: T, k_scale?: float32, v_scale?: float32, "
              "q_norm_weight?: T, k_norm_weight?: T, query_seqlens?: int32) -> "
              "(output: T, present_key?: T, present_value?: T, output_qk?: T); T: float",
    .attributes = "num_heads: int, kv_num_heads: int, causal: int = 1, scale: float = 0, "
                  "softcap: float = 0, local_window_size: int = -1, do_rotary: int = 0, "
                  "rotary_interleaved: int = 0, smooth_softmax: int = -1, "
                  "qk_output: int = 0 (0|1|2), qk_norm_epsilon: float = 1e-6, "
                  "q_norm_epsilon?: float, k_norm_epsilon?: float, "
                  "sliding_window_cache: int = 0 (0), k_quant_type: string = NONE (NONE), "
                  "v_quant_type: string = NONE (NONE), kv_cache_bit_width?: int",
    .doc = "Causal attention with a cache, where groups of query heads share a key head. Inputs "
           "are [batch, length, heads * size], all packed in the query if there is no key. Each "
           "item's new keys end at position seqlens_k of the cache [batch, kv_num_heads, length, "
           "size], which grows to total_sequence_length. Queries and keys are first normalised by "
           "their RMS if there are weights, and rotated if do_rotary. A query sees its last "
           "local_window_size keys. head_sink, or 0 with smooth_softmax, is one more score in each "
           "softmax. Quantised and window-sized caches are refused.",
    .flags = TZ_OP_ANY_RANK,
    .expand = group_query_expand,
    .gradient = TZ_GRADIENT(tz_gradient_of_expansion),
};

static void rotary_expand(tz_builder *b, const tz_node *node) {
    tz_value *x = node->inputs[0], *positions = node->inputs[1], *heads = NULL;
    int64_t count = tz_attr_int(node, "num_heads"),
            width = tz_attr_int(node, "rotary_embedding_dim");
    if (!tz_require_rank(b, x, "input", 3, 4) ||
        !tz_require_rank(b, positions, "position_ids", 0, 2) ||
        !tz_require_count(b, node, "rotary_embedding_dim", 0) ||
        !tz_require_count(b, node, "num_heads", width && x->fact->rank == 3))
        return;
    if (positions->fact->rank < 2) {
        positions = tz_emit(b, TZ_IN(positions, TZ_INTS(b, 1)), "Reshape");
        positions = tz_emit_positions(b, positions, tz_emit_size(b, x, -2));
    }
    tz_rotation r = emit_angles(b, node->inputs[2], node->inputs[3], positions);
    r.interleaved = tz_attr_int(node, "interleaved");
    if (width) r.pairs = TZ_INTS(b, width / 2);
    if (x->fact->rank == 3) {
        tz_value *size = tz_emit_sum(b, r.pairs, r.pairs);
        heads = count ? TZ_INTS(b, count) : tz_emit(b, TZ_IN(tz_emit_size(b, x, 2), size), "Div");
    }
    tz_replace(node->outputs[0], tz_emit_rotation(b, x, heads, &r));
}

const tz_op tz_op_ms_rotary_embedding = {
    .name = "com.microsoft.RotaryEmbedding",
    .schema =
        "(input: T, position_ids: int64, cos_cache: T, sin_cache: T) -> (output: T); T: float",
    .attributes = "interleaved: int = 0, num_heads: int = 0, rotary_embedding_dim: int = 0, "
                  "scale: float = 1, is_packed_batching: int = 0",
    .doc = "RotaryEmbedding, where position_ids may also be just the first position, and the size "
           "of a head may be left to follow from the caches. `scale` has no effect.",
    .expand = rotary_expand,
    .gradient = TZ_GRADIENT(tz_gradient_of_expansion),
};
