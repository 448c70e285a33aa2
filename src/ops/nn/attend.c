#include "ops/nn/attend.h"

#include <math.h>

static tz_value *emit_quotient(tz_builder *b, tz_value *size, tz_value *divisor) {
    return tz_emit(b, TZ_IN(size, divisor), "Div");
}

static tz_value *emit_product(tz_builder *b, tz_value *x, tz_value *y) {
    return tz_emit(b, TZ_IN(x, y), "Mul");
}

/* [batch, length, heads * size] to [batch, length, heads, size] */
static tz_value *emit_unpack(tz_builder *b, tz_value *x, tz_value *heads) {
    tz_dim width = tz_known_size(x, 2), count = tz_fact_element(heads->fact, 0);
    if (tz_dim_is_const(width) && tz_dim_is_const(count) &&
        (count.value < 1 || width.value % count.value))
        tz_builder_fail(b, TAZZA_BAD_SHAPE, "cannot divide %s into %lld heads",
                        tz_show(x->fact).text, (long long)count.value);
    tz_value *batch = tz_emit_size(b, x, 0), *length = tz_emit_size(b, x, 1);
    tz_value *size = emit_quotient(b, tz_emit_size(b, x, 2), heads);
    return tz_emit_reshape(b, x, TZ_IN(batch, length, heads, size));
}

static tz_value *emit_pack(tz_builder *b, tz_value *x) {
    tz_value *batch = tz_emit_size(b, x, 0), *length = tz_emit_size(b, x, 1);
    tz_value *heads = tz_emit_size(b, x, 2), *size = tz_emit_size(b, x, 3);
    return tz_emit_reshape(b, x, TZ_IN(batch, length, emit_product(b, heads, size)));
}

tz_value *tz_emit_split_heads(tz_builder *b, tz_value *x, tz_value *heads) {
    return tz_emit(b, TZ_IN(emit_unpack(b, x, heads)), "Transpose perm=[0,2,1,3]");
}

tz_value *tz_emit_merge_heads(tz_builder *b, tz_value *x) {
    return emit_pack(b, tz_emit(b, TZ_IN(x), "Transpose perm=[0,2,1,3]"));
}

static bool sizes_conflict(tz_builder *b, const tz_value *x, const tz_value *y, int axis) {
    return tz_dim_conflicts(b->arena, tz_known_size(x, axis), tz_known_size(y, axis));
}

static void check_shapes(tz_builder *b, const tz_attention *a) {
    tz_dim heads = tz_known_size(a->query, 1), shared = tz_known_size(a->key, 1);
    bool bad = tz_dim_is_const(heads) && tz_dim_is_const(shared) &&
               (shared.value ? heads.value % shared.value : heads.value);
    bad |= sizes_conflict(b, a->query, a->key, 0) || sizes_conflict(b, a->query, a->key, 3);
    for (int axis = 0; axis < 3; axis++) bad |= sizes_conflict(b, a->key, a->value, axis);
    if (bad)
        tz_builder_fail(b, TAZZA_BAD_SHAPE,
                        "as [batch, heads, length, size], the query %s, key %s and value %s do not "
                        "fit together",
                        tz_show(a->query->fact).text, tz_show(a->key->fact).text,
                        tz_show(a->value->fact).text);
    for (int axis = -4; a->mask && axis < 0; axis++) {
        tz_dim size = tz_known_size(a->mask, axis);
        tz_dim expected = axis == -1 ? tz_known_size(a->key, 2) : tz_known_size(a->query, axis);
        if (a->mask->fact->rank > 4 || (tz_dim_conflicts(b->arena, size, tz_dim_of(1)) &&
                                        tz_dim_conflicts(b->arena, size, expected)))
            tz_builder_fail(b, TAZZA_BAD_SHAPE, "the mask %s does not fit the query %s and key %s",
                            tz_show(a->mask->fact).text, tz_show(a->query->fact).text,
                            tz_show(a->key->fact).text);
    }
}

/* Query heads that share a key head are stacked into one longer sequence, so that the keys and
 * values, which are far larger while decoding, are never repeated. */
typedef struct grouping {
    bool needed;
    tz_value *batch, *heads, *queries, *key_heads, *members, *rows;
} grouping;

static grouping find_grouping(tz_builder *b, const tz_attention *a) {
    grouping g = {!tz_dim_equal(tz_known_size(a->query, 1), tz_known_size(a->key, 1)),
                  .rows = NULL};
    g.batch = tz_emit_size(b, a->query, 0);
    g.heads = tz_emit_size(b, a->query, 1);
    g.queries = tz_emit_size(b, a->query, 2);
    if (!g.needed) return g;
    g.key_heads = tz_emit_size(b, a->key, 1);
    g.members = emit_quotient(b, g.heads, g.key_heads);
    g.rows = emit_product(b, g.members, g.queries);
    return g;
}

static tz_value *emit_grouped(tz_builder *b, const grouping *g, tz_value *x) {
    if (!g->needed) return x;
    return tz_emit_reshape(b, x, TZ_IN(g->batch, g->key_heads, g->rows, tz_emit_size(b, x, 3)));
}

static tz_value *emit_ungrouped(tz_builder *b, const grouping *g, tz_value *x) {
    if (!g->needed) return x;
    return tz_emit_reshape(b, x, TZ_IN(g->batch, g->heads, g->queries, tz_emit_size(b, x, 3)));
}

static tz_value *emit_expand(tz_builder *b, tz_value *x, tz_inputs sizes) {
    return tz_emit(b, TZ_IN(x, tz_emit(b, sizes, "Concat axis=0")), "Expand");
}

static tz_value *emit_grouped_mask(tz_builder *b, const grouping *g, tz_value *mask) {
    if (!mask || !g->needed) return mask;
    int rank = mask->fact->rank;
    bool alike = (rank != TZ_UNKNOWN && rank < 3) || tz_dim_is(tz_known_size(mask, -3), 1);
    tz_value *one = TZ_INTS(b, 1);
    mask = emit_expand(b, mask, TZ_IN(one, alike ? g->members : g->heads, g->queries, one));
    tz_value *batch = tz_emit_size(b, mask, 0), *keys = tz_emit_size(b, mask, 3);
    return tz_emit_reshape(b, mask, TZ_IN(batch, alike ? one : g->key_heads, g->rows, keys));
}

static tz_value *emit_scale(tz_builder *b, const tz_attention *a, tazza_dtype dtype) {
    tz_dim size = tz_known_size(a->query, 3);
    if (a->scale) return tz_emit_scalar(b, dtype, a->scale->f);
    if (tz_dim_is_const(size)) return tz_emit_scalar(b, dtype, 1 / sqrt((double)size.value));
    tz_value *root = tz_emit(b, TZ_IN(tz_emit_as(b, tz_emit_size(b, a->query, 3), dtype)), "Sqrt");
    return tz_emit(b, TZ_IN(root), "Reciprocal");
}

static tz_value *emit_softmax(tz_builder *b, const grouping *g, tz_value *scores, tz_value *sink) {
    if (!sink) return tz_emit(b, TZ_IN(scores), "Softmax axis=-1");
    sink = tz_emit_as(b, sink, scores->fact->dtype);
    sink = tz_emit(b, TZ_IN(sink, TZ_INTS(b, -1, 1, 1)), "Reshape");
    sink = emit_expand(b, sink, TZ_IN(g->batch, g->heads, g->queries, TZ_INTS(b, 1)));
    tz_value *all = tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(scores, sink), "Concat axis=3")), "Softmax");
    return tz_emit_slice(b, all, 3, TZ_INTS(b, 0), TZ_INTS(b, -1));
}

static tz_value *emit_zero_masked_rows(tz_builder *b, tz_value *x, tz_value *mask) {
    tazza_dtype dtype = x->fact->dtype;
    tz_value *peak = tz_emit(b, TZ_IN(mask, TZ_INTS(b, -1)), "ReduceMax");
    tz_value *blind = tz_emit(b, TZ_IN(peak, tz_emit_scalar(b, dtype, -INFINITY)), "Equal");
    return tz_emit(b, TZ_IN(blind, tz_emit_scalar(b, dtype, 0), x), "Where");
}

static tz_value *visit(tz_builder *b, const tz_attention *a, tz_score_stage stage, tz_value *x) {
    return a->visit ? a->visit(b, a->node, stage, x) : x;
}

tz_value *tz_emit_attention(tz_builder *b, const tz_attention *a) {
    check_shapes(b, a);
    tazza_dtype dtype = a->query->fact->dtype;
    tazza_dtype working = tz_working_type(a->precision == TAZZA_FLOAT64 ? a->precision : dtype);
    const bool guard = a->mask && a->zero_masked_rows;
    /* The scores are needed in their own shape; by a gradient, to hide NaN before the product. */
    bool by_head = a->visit || a->sink || (TZ_WITH(training) && guard && b->differentiating);
    grouping g = find_grouping(b, a);
    tz_value *query = emit_grouped(b, &g, tz_emit_as(b, a->query, working));
    tz_value *key = tz_emit(b, TZ_IN(tz_emit_as(b, a->key, working)), "Transpose perm=[0,1,3,2]");
    tz_value *value = tz_emit_as(b, a->value, working), *mask = tz_emit_as(b, a->mask, working);
    tz_value *added = by_head ? mask : emit_grouped_mask(b, &g, mask);
    tz_value *scale = emit_scale(b, a, working);

    tz_value *x = emit_product(b, tz_emit(b, TZ_IN(query, key), "MatMul"), scale);
    x = visit(b, a, TZ_SCORES_SCALED, by_head ? emit_ungrouped(b, &g, x) : x);
    if (a->softcap > 0) {
        x = tz_emit(b, TZ_IN(tz_emit_scaled(b, x, 1 / a->softcap)), "Tanh");
        x = tz_emit_scaled(b, x, a->softcap);
    }
    x = visit(b, a, TZ_SCORES_CAPPED, x);
    x = visit(b, a, TZ_SCORES_MASKED, tz_emit_sum(b, x, added));
    x = emit_softmax(b, &g, x, a->sink);
    if (guard && by_head) x = emit_zero_masked_rows(b, x, mask);
    if (by_head) x = emit_grouped(b, &g, visit(b, a, TZ_SCORES_NORMALIZED, x));
    x = emit_ungrouped(b, &g, tz_emit(b, TZ_IN(x, value), "MatMul"));
    if (guard && !by_head) x = emit_zero_masked_rows(b, x, mask);
    return tz_emit_as(b, x, dtype);
}

tz_value *tz_emit_positions(tz_builder *b, tz_value *offset, tz_value *length) {
    tz_value *steps = tz_emit(b, TZ_IN(tz_emit_count_to(b, length), TZ_INTS(b, 0)), "Unsqueeze");
    if (!offset) return steps;
    return tz_emit_sum(b, steps, tz_emit(b, TZ_IN(offset, TZ_INTS(b, -1, 1)), "Reshape"));
}

static tz_value *emit_both(tz_builder *b, tz_value *so_far, tz_value *condition) {
    return so_far ? tz_emit(b, TZ_IN(so_far, condition), "And") : condition;
}

tz_value *tz_emit_hide(tz_builder *b, tz_value *mask, const tz_visibility *v) {
    if (v->before < 0 && v->after < 0 && !v->valid) return mask;
    tz_value *key = tz_emit_count_to(b, v->keys), *seen = NULL;
    if (v->valid) {
        tz_value *valid = tz_emit(b, TZ_IN(v->valid, TZ_INTS(b, -1, 1, 1, 1)), "Reshape");
        seen = tz_emit(b, TZ_IN(key, valid), "Less");
    }
    tz_value *query = tz_emit_positions(b, v->offset, v->queries);
    query = tz_emit(b, TZ_IN(query, TZ_INTS(b, 1, 3)), "Unsqueeze");
    if (v->before >= 0) {
        tz_value *first = tz_emit_sum(b, query, TZ_INTS(b, -tz_min(v->before, TZ_MAX_BYTES)));
        seen = emit_both(b, seen, tz_emit(b, TZ_IN(key, first), "GreaterOrEqual"));
    }
    if (v->after >= 0) {
        tz_value *reach = v->after ? TZ_INTS(b, tz_min(v->after, TZ_MAX_BYTES)) : NULL;
        tz_value *last = tz_emit_sum(b, query, reach);
        seen = emit_both(b, seen, tz_emit(b, TZ_IN(key, last), "LessOrEqual"));
    }
    if (!mask) mask = tz_emit_scalar(b, TAZZA_FLOAT32, 0);
    return tz_emit(b, TZ_IN(seen, mask, tz_emit_scalar(b, mask->fact->dtype, -INFINITY)), "Where");
}

tz_value *tz_emit_pad_mask(tz_builder *b, tz_value *mask, tz_value *keys) {
    if (tz_dim_at_most(b->arena, tz_fact_element(keys->fact, 0), tz_known_size(mask, -1)))
        return mask;
    tz_value *zero = TZ_INTS(b, 0);
    tz_value *missing = tz_emit(b, TZ_IN(keys, tz_emit_size(b, mask, -1)), "Sub");
    missing = tz_emit(b, TZ_IN(missing, zero), "Max");
    tz_value *pads = tz_emit(b, TZ_IN(zero, missing), "Concat axis=0");
    tz_value *fill = tz_emit_scalar(b, mask->fact->dtype, -INFINITY);
    return tz_emit(b, TZ_IN(mask, pads, fill, TZ_INTS(b, -1)), "Pad");
}

static void check_angles(tz_builder *b, const tz_value *angles, const tz_value *pairs) {
    tz_dim expected = tz_fact_element(pairs->fact, 0);
    if (tz_dim_conflicts(b->arena, tz_known_size(angles, -1), expected))
        tz_builder_fail(b, TAZZA_BAD_SHAPE, "the caches give %s angles for a position, expected %s",
                        tz_show_dim(tz_known_size(angles, -1)).text, tz_show_dim(expected).text);
}

static tz_value *emit_interleaved(tz_builder *b, tz_value *even, tz_value *odd, tz_value *width) {
    even = tz_emit(b, TZ_IN(even, TZ_INTS(b, 4)), "Unsqueeze");
    odd = tz_emit(b, TZ_IN(odd, TZ_INTS(b, 4)), "Unsqueeze");
    tz_value *both = tz_emit(b, TZ_IN(even, odd), "Concat axis=4");
    tz_value *leading = tz_emit(b, TZ_IN(both), "Shape end=3");
    return tz_emit_reshape(b, both, TZ_IN(leading, width));
}

tz_value *tz_emit_rotation(tz_builder *b, tz_value *x, tz_value *heads, const tz_rotation *r) {
    if (heads) x = emit_unpack(b, x, heads);
    tz_value *zero = TZ_INTS(b, 0), *two = TZ_INTS(b, 2), *last = TZ_INTS(b, 3);
    tz_value *size = tz_emit_size(b, x, 3), *head_axis = TZ_INTS(b, heads ? 2 : 1);
    tz_value *pairs = r->pairs ? r->pairs : emit_quotient(b, size, two);
    tz_value *width = emit_product(b, pairs, two);
    tz_dim turned = tz_fact_element(width->fact, 0), whole = tz_known_size(x, 3);
    if (tz_dim_is_const(turned) && tz_dim_is_const(whole) && turned.value > whole.value)
        tz_builder_fail(b, TAZZA_BAD_SHAPE, "cannot rotate %lld elements of a head of %lld",
                        (long long)turned.value, (long long)whole.value);
    check_angles(b, r->cos, pairs);
    check_angles(b, r->sin, pairs);
    tz_value *cosine = tz_emit(b, TZ_IN(r->cos, head_axis), "Unsqueeze");
    tz_value *sine = tz_emit(b, TZ_IN(r->sin, head_axis), "Unsqueeze");

    tz_value *step = r->interleaved ? two : NULL, *second = r->interleaved ? TZ_INTS(b, 1) : pairs;
    tz_value *real =
        tz_emit(b, TZ_IN(x, zero, r->interleaved ? width : pairs, last, step), "Slice");
    tz_value *imaginary = tz_emit(b, TZ_IN(x, second, width, last, step), "Slice");
    tz_value *parts[3] = {emit_product(b, real, cosine)};
    parts[0] = tz_emit(b, TZ_IN(parts[0], emit_product(b, imaginary, sine)), "Sub");
    parts[1] = emit_product(b, real, sine);
    parts[1] = tz_emit_sum(b, parts[1], emit_product(b, imaginary, cosine));
    int count = r->interleaved ? 1 : 2;
    if (r->interleaved) parts[0] = emit_interleaved(b, parts[0], parts[1], width);
    if (!tz_dim_equal(turned, whole)) parts[count++] = tz_emit_slice(b, x, 3, width, size);
    tz_value *y = count > 1 ? tz_emit(b, (tz_inputs){parts, count}, "Concat axis=3") : parts[0];
    return heads ? emit_pack(b, y) : y;
}
