/* ONNX Runtime's attention operators with as many key heads as query heads. */
#include "ops/derivatives.h"
#include "ops/microsoft/quantized.h"
#include "ops/nn/attend.h"

/* What the three operators have in common, once their inputs are split into heads. */
typedef struct operands {
    tz_attention attention;
    tz_value *padding, *bias, *past_key, *past_value;
    tz_value *past_length; /* given when the past is a buffer that is filled only so far */
} operands;

/* The index holds each item's end, and then each item's start if it is twice as long. */
static tz_value *emit_inside_bounds(tz_builder *b, tz_value *index, tz_value *batch,
                                    tz_value *keys) {
    bool only_ends = tz_dim_equal(tz_known_size(index, 0), tz_fact_element(batch->fact, 0));
    tz_value *key = tz_emit_count_to(b, keys), *items = tz_emit_count_to(b, batch);
    index = tz_emit(b, TZ_IN(tz_emit_as(b, index, TAZZA_INT64), TZ_INTS(b, 1, 2, 3)), "Unsqueeze");
    tz_value *ends = only_ends ? index : tz_emit(b, TZ_IN(index, items), "Gather");
    tz_value *inside = tz_emit(b, TZ_IN(key, ends), "Less");
    if (only_ends) return inside;
    tz_value *length = tz_emit_size(b, index, 0);
    tz_value *paired = tz_emit(b, TZ_IN(length, tz_emit_sum(b, batch, batch)), "Equal");
    paired = tz_emit_as(b, paired, TAZZA_INT64);
    items = tz_emit_sum(b, items, tz_emit(b, TZ_IN(batch, paired), "Mul"));
    tz_value *starts = tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(index, items), "Gather"), paired), "Mul");
    return tz_emit(b, TZ_IN(inside, tz_emit(b, TZ_IN(key, starts), "GreaterOrEqual")), "And");
}

static tz_value *emit_padding(tz_builder *b, const tz_node *node, const operands *o,
                              const tz_visibility *v) {
    tz_value *mask = o->padding, *seen = NULL, *zero = TZ_INTS(b, 0);
    if (!mask || !tz_require_rank(b, mask, "the mask", 1, 4)) return NULL;
    int rank = mask->fact->rank;
    if (rank == 2) mask = tz_emit(b, TZ_IN(mask, TZ_INTS(b, 1, 2)), "Unsqueeze");
    if (rank == 3) mask = tz_emit(b, TZ_IN(mask, TZ_INTS(b, 1)), "Unsqueeze");
    if (rank == 4) { /* it covers the longest sequence */
        tz_value *first = v->offset ? v->offset : zero;
        mask = tz_emit_slice(b, mask, 2, first, tz_emit_sum(b, first, v->queries));
        mask = tz_emit_slice(b, mask, 3, zero, v->keys);
    }
    if (rank == 1)
        seen = emit_inside_bounds(b, mask, tz_emit_size(b, o->attention.query, 0), v->keys);
    else
        seen = tz_emit(b, TZ_IN(mask, tz_emit_scalar(b, TAZZA_INT32, 0)), "Greater");
    tz_value *filter = tz_emit_scalar(b, TAZZA_FLOAT32, tz_attr_float(node, "mask_filter_value"));
    return tz_emit(b, TZ_IN(seen, tz_emit_scalar(b, TAZZA_FLOAT32, 0), filter), "Where");
}

static tz_value *emit_present(tz_builder *b, tz_value *past, tz_value *update, tz_value *filled) {
    if (!filled) return tz_emit(b, TZ_IN(past, update), "Concat axis=2");
    return tz_emit(b, TZ_IN(past, update, filled, TZ_INTS(b, 0)), "tazza.AppendToCache");
}

/* Gives output 0, and leaves the present keys and values in o->attention. */
static void attend(tz_builder *b, const tz_node *node, operands *o) {
    tz_attention *a = &o->attention;
    tz_visibility v = {.before = -1, .after = tz_attr_int(node, "unidirectional") ? 0 : -1};
    v.queries = tz_emit_size(b, a->query, 2);
    if (o->past_key) {
        v.offset = o->past_length ? tz_emit_as(b, o->past_length, TAZZA_INT64)
                                  : tz_emit_size(b, o->past_key, 2);
        if (o->past_length) v.valid = tz_emit_sum(b, v.offset, tz_emit_size(b, a->key, 2));
        a->key = emit_present(b, o->past_key, a->key, o->past_length);
        a->value = emit_present(b, o->past_value, a->value, o->past_length);
    }
    v.keys = tz_emit_size(b, a->key, 2);
    tz_value *parts[] = {emit_padding(b, node, o, &v), NULL};
    parts[1] = tz_emit_as(b, o->bias, TAZZA_FLOAT32);
    for (int i = 0; i < 2; i++)
        if (parts[i] && v.valid) parts[i] = tz_emit_pad_mask(b, parts[i], v.keys);
    a->mask = tz_emit_hide(b, tz_emit_sum(b, parts[0], parts[1]), &v);
    if (tz_attr_float(node, "scale") != 0) a->scale = tz_attr_find(node, "scale");
    tz_replace(node->outputs[0], tz_emit_merge_heads(b, tz_emit_attention(b, a)));
}

static tz_value *emit_pick(tz_builder *b, tz_value *x, int axis, int index) {
    return tz_emit(b, TZ_IN(x, tz_emit_scalar(b, TAZZA_INT64, index)), "Gather axis=%d", axis);
}

/* Self-attention on [batch, length, query + key + value sizes], with the past as one tensor. */
static void attend_projected(tz_builder *b, const tz_node *node, tz_value *projected,
                             tz_value *past, operands *o) {
    int64_t count = 0;
    const int64_t *sizes = tz_attr_ints(node, "qkv_hidden_sizes", &count);
    tz_dim width = tz_known_size(projected, -1);
    if (!count && tz_dim_is_const(width) && width.value % 3)
        tz_builder_fail(b, TAZZA_BAD_SHAPE, "the weights' %lld columns do not divide by three",
                        (long long)width.value);
    if (!tz_require_count(b, node, "num_heads", 1) || !tz_require_rank(b, past, "past", 5, 5) ||
        !tz_require_rank(b, projected, "the projected input", 3, 3))
        return;
    tz_value **parts =
        count ? tz_emit_many(b, 3, TZ_IN(projected, tz_emit_ints(b, sizes, count)), "Split axis=2")
              : tz_emit_many(b, 3, TZ_IN(projected), "Split axis=2 num_outputs=3");
    tz_value *heads = TZ_INTS(b, tz_attr_int(node, "num_heads"));
    o->attention.query = tz_emit_split_heads(b, parts[0], heads);
    o->attention.key = tz_emit_split_heads(b, parts[1], heads);
    o->attention.value = tz_emit_split_heads(b, parts[2], heads);
    if (past) {
        o->past_key = emit_pick(b, past, 0, 0);
        o->past_value = emit_pick(b, past, 0, 1);
    }
    attend(b, node, o);
    if (!tz_output(node, 1)) return;
    tz_value *key = tz_emit(b, TZ_IN(o->attention.key, TZ_INTS(b, 0)), "Unsqueeze");
    tz_value *value = tz_emit(b, TZ_IN(o->attention.value, TZ_INTS(b, 0)), "Unsqueeze");
    tz_replace(node->outputs[1], tz_emit(b, TZ_IN(key, value), "Concat axis=0"));
}

static void attention_expand(tz_builder *b, const tz_node *node) {
    enum { INPUT, WEIGHTS, BIAS, MASK, PAST, ATTENTION_BIAS, PAST_LENGTH };
    operands o = {.padding = tz_input(node, MASK), .bias = tz_input(node, ATTENTION_BIAS)};
    if (tz_attr_int(node, "past_present_share_buffer")) {
        o.past_length = tz_input(node, PAST_LENGTH);
        if (!o.past_length)
            tz_builder_fail(b, TAZZA_BAD_MODEL, "a shared buffer needs past_sequence_length");
    }
    tz_value *product = tz_emit(b, TZ_IN(node->inputs[INPUT], node->inputs[WEIGHTS]), "MatMul");
    attend_projected(b, node, tz_emit_sum(b, product, tz_input(node, BIAS)), tz_input(node, PAST),
                     &o);
}

#define ATTRIBUTES \
    "num_heads: int, unidirectional: int = 0, scale: float = 0, mask_filter_value: float = -10000"

const tz_op tz_op_ms_attention = {
    .name = "com.microsoft.Attention",
    .schema = "(input: T, weights: T, bias?: T, mask_index?: int32, past?: T, attention_bias?: T, "
              "past_sequence_length?: int32) -> (output: T, present?: T); T: float",
    .attributes = ATTRIBUTES ", qkv_hidden_sizes?: ints, past_present_share_buffer: int = 0, "
                             "do_rotary: int = 0 (0), rotary_embedding_dim?: int",
    .doc =
        "Self-attention on input * weights + bias, which holds the queries, keys and values side "
        "by side. mask_index is each item's length [batch], its end and then its start "
        "[2 * batch], or 0 for padding in [batch, keys], [batch, queries, keys] or [batch, 1, "
        "longest, longest]; padding adds mask_filter_value to a score. The past is [2, batch, "
        "heads, length, size]. A scale of 0 means 1 / sqrt(size).",
    .flags = TZ_OP_ANY_RANK,
    .expand = attention_expand,
    .gradient = TZ_GRADIENT(tz_gradient_of_expansion),
};

static void quantized_attention_expand(tz_builder *b, const tz_node *node) {
    enum { INPUT, WEIGHT, BIAS, INPUT_SCALE, WEIGHT_SCALE, MASK, INPUT_ZERO, WEIGHT_ZERO, PAST };
    tz_value *const *in = node->inputs;
    tz_quantized_value x = {in[INPUT], in[INPUT_SCALE], tz_input(node, INPUT_ZERO)};
    tz_quantized_value w = {in[WEIGHT], in[WEIGHT_SCALE], tz_input(node, WEIGHT_ZERO)};
    operands o = {.padding = tz_input(node, MASK)};
    tz_value *projected = tz_emit_sum(b, tz_emit_quantized_product(b, x, w), in[BIAS]);
    attend_projected(b, node, projected, tz_input(node, PAST), &o);
}

const tz_op tz_op_qattention = {
    .name = "com.microsoft.QAttention",
    .schema = "(input: T1, weight: T2, bias: T3, input_scale: T3, weight_scale: T3, "
              "mask_index?: int32, input_zero_point?: T1, weight_zero_point?: T2, past?: T3) -> "
              "(output: T3, present?: T3); T1: int8|uint8; T2: int8|uint8; T3: float",
    .attributes = ATTRIBUTES ", past_present_share_buffer: int = 0 (0), do_rotary: int = 0 (0)",
    .doc = "com.microsoft.Attention with a quantised input and weights.",
    .flags = TZ_OP_ANY_RANK,
    .expand = quantized_attention_expand,
};

/* Input `index` of the query, key and value, as [batch, heads, length, size]. */
static tz_value *emit_heads(tz_builder *b, const tz_node *node, int index) {
    int source = index;
    while (!tz_input(node, source)) source--;
    tz_value *x = node->inputs[source], *heads = TZ_INTS(b, tz_attr_int(node, "num_heads"));
    if (!tz_require_rank(b, x, "the query, key or value", 3, 5)) return x;
    if (x->fact->rank == 5)
        return tz_emit(b, TZ_IN(emit_pick(b, x, 3, index - source)), "Transpose perm=[0,2,1,3]");
    if (source != index)
        tz_builder_fail(b, TAZZA_BAD_MODEL, "the key or value is absent, and not packed in %s",
                        tz_show(x->fact).text);
    return x->fact->rank == 4 ? x : tz_emit_split_heads(b, x, heads);
}

/* Keys and values that come already split into heads have had their bias added. */
static void add_biases(tz_builder *b, const tz_node *node, tz_value *bias, tz_value **parts) {
    tz_value *begin = TZ_INTS(b, 0), *heads = TZ_INTS(b, tz_attr_int(node, "num_heads"));
    for (int i = 0; i < 3; i++) {
        tz_value *size = tz_emit_size(b, parts[i], 3);
        tz_value *end = tz_emit_sum(b, begin, tz_emit(b, TZ_IN(heads, size), "Mul"));
        tz_value *own = tz_emit_slice(b, bias, 0, begin, end);
        own = tz_emit_reshape(b, own, TZ_IN(heads, TZ_INTS(b, 1), size));
        if (!tz_input(node, i) || node->inputs[i]->fact->rank != 4)
            parts[i] = tz_emit_sum(b, parts[i], own);
        begin = end;
    }
}

static tz_value *give_scores(tz_builder *b, const tz_node *node, tz_score_stage stage,
                             tz_value *scores) {
    if (stage == TZ_SCORES_MASKED)
        tz_replace(node->outputs[3], tz_emit_as(b, scores, node->inputs[0]->fact->dtype));
    return scores;
}

static void multi_head_expand(tz_builder *b, const tz_node *node) {
    enum { BIAS = 3, MASK, ATTENTION_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, INDIRECTION };
    if (tz_input(node, INDIRECTION))
        tz_builder_fail(b, TAZZA_UNSUPPORTED, "cache_indirection is not supported");
    if (!tz_input(node, PAST_KEY) != !tz_input(node, PAST_VALUE))
        tz_builder_fail(b, TAZZA_BAD_MODEL, "past_key and past_value must be given together");
    if (b->status || !tz_require_count(b, node, "num_heads", 1)) return;
    tz_value *parts[3];
    for (int i = 0; i < 3; i++) parts[i] = emit_heads(b, node, i);
    if (tz_input(node, BIAS)) add_biases(b, node, node->inputs[BIAS], parts);
    operands o = {
        .attention = {parts[0], parts[1], parts[2],
                      .visit = tz_output(node, 3) ? give_scores : NULL, .node = node},
        .padding = tz_input(node, MASK),
        .bias = tz_input(node, ATTENTION_BIAS),
        .past_key = tz_input(node, PAST_KEY),
        .past_value = tz_input(node, PAST_VALUE),
        .past_length = tz_input(node, PAST_LENGTH),
    };
    attend(b, node, &o);
    tz_replace(tz_output(node, 1), o.attention.key);
    tz_replace(tz_output(node, 2), o.attention.value);
}

const tz_op tz_op_multi_head_attention = {
    .name = "com.microsoft.MultiHeadAttention",
    .schema = "(query: T, key?: T, value?: T, bias?: T, key_padding_mask?: int32, "
              "attention_bias?: T, past_key?: T, past_value?: T, past_sequence_length?: int32, "
              "cache_indirection?: int32) -> (output: T, present_key?: T, present_value?: T, "
              "qk?: T); T: float",
    .attributes = ATTRIBUTES,
    .doc = "Attention on inputs of [batch, length, heads * size], to which the bias is added. The "
           "key and value may instead be [batch, heads, length, size], or be packed along axis 3 "
           "of a query or key of rank 5. Masks are as in com.microsoft.Attention, and qk has the "
           "masked scores. cache_indirection is refused.",
    .flags = TZ_OP_ANY_RANK,
    .expand = multi_head_expand,
    .gradient = TZ_GRADIENT(tz_gradient_of_expansion),
};
