/* Operators that make tensors, or that reshape, join, split and pad them. */
#include "formats/tflite/translations.h"

/* The node's spelling on its data and a list of integers. */
tz_value *tz_tfl_with_sizes(tz_builder *b, tz_tfl_node *n) {
    return APPLY(b, n->op->spelling, n->in[0]->value, tz_tfl_indices(b, n->in[1]->value));
}

tz_value *tz_tfl_identity(tz_builder *b, tz_tfl_node *n) { return (void)b, n->in[0]->value; }

/* ---- Shapes ---- */

tz_value *tz_tfl_shape_of(tz_builder *b, tz_tfl_node *n) {
    return tz_emit_as(b, APPLY(b, "Shape", n->in[0]->value), n->out[0]->dtype);
}

tz_value *tz_tfl_rank_of(tz_builder *b, tz_tfl_node *n) {
    return tz_emit_scalar(b, TAZZA_INT32, tz_tfl_rank(n->in[0]));
}

tz_value *tz_tfl_broadcast_args(tz_builder *b, tz_tfl_node *n) {
    if (!tz_tfl_has_rank(b, n, 0, 1, 1) || !tz_tfl_has_rank(b, n, 1, 1, 1)) return NULL;
    tz_value *sides[2], *one = tz_emit_scalar(b, n->in[0]->dtype, 1);
    for (int i = 0; i < 2; i++) {
        tz_value *missing = APPLY(b, "Sub", tz_tfl_shape(b, n->in[!i]->value, 0, 1),
                                  tz_tfl_shape(b, n->in[i]->value, 0, 1));
        tz_value *ones = APPLY(b, "Expand", one, tz_tfl_with(b, "Max", missing, 0));
        sides[i] = APPLY(b, "Concat axis=0", ones, n->in[i]->value);
    }
    return APPLY(b, "Where", APPLY(b, "Equal", sides[0], one), sides[1], sides[0]);
}

static tz_value *listed_in_options(tz_builder *b, const tz_tfl_node *n) {
    const tz_data listed = tz_flat_array(n->options, 0, TAZZA_INT32);
    if (listed.count > TZ_MAX_RANK)
        return REFUSE(b, TAZZA_UNSUPPORTED, "it lists over %d axes", TZ_MAX_RANK);
    return tz_emit_ints(b, tz_widen_i64(b->arena, &listed), listed.count);
}

tz_value *tz_tfl_reshape(tz_builder *b, tz_tfl_node *n) {
    const bool given = n->in[1] && tz_tfl_rank(n->in[1]) == 1 && tz_is_integer(n->in[1]->dtype);
    tz_value *shape = given ? tz_tfl_indices(b, n->in[1]->value) : listed_in_options(b, n);
    /* Old files write a scalar's shape as [0]. */
    if (!given && shape->constant && shape->constant->count == 1 && !tz_get_i64(shape->constant, 0))
        shape = tz_emit_ints(b, NULL, 0);
    bool may_be_empty = !shape->constant;
    for (int64_t i = 0; shape->constant && i < shape->constant->count; i++)
        may_be_empty |= !tz_get_i64(shape->constant, i);
    return APPLY(b, may_be_empty ? "Reshape allowzero=1" : "Reshape", n->in[0]->value, shape);
}

/* With no axes listed, those that are 1 go; and of those that vary, as many as the result lacks. */
tz_value *tz_tfl_squeeze(tz_builder *b, tz_tfl_node *n) {
    tz_value *x = n->in[0]->value, *listed = listed_in_options(b, n);
    const int rank = x->fact->rank;
    if (tz_fact_count(listed->fact))
        return APPLY(b, "Squeeze", x, tz_tfl_distinct_axes(b, listed, rank));
    int64_t axes[TZ_MAX_RANK], count = 0, excess = rank - n->out[0]->declared->rank;
    for (int axis = 0; axis < rank; axis++) excess -= tz_tfl_size(x, axis) == 1;
    for (int axis = 0; axis < rank; axis++)
        if (tz_tfl_size(x, axis) == 1 || (tz_tfl_size(x, axis) == TZ_UNKNOWN && excess-- > 0))
            axes[count++] = axis;
    return count ? APPLY(b, "Squeeze", x, tz_emit_ints(b, axes, count)) : x;
}

tz_value *tz_tfl_permute(tz_builder *b, tz_tfl_node *n) {
    const int rank = tz_tfl_rank(n->in[0]);
    int64_t perm[TZ_MAX_RANK];
    if (!tz_tfl_has_ints(b, n, 1, perm, rank, NULL)) return NULL;
    for (int axis = 0; axis < rank; axis++) tz_tfl_has_axis(b, &perm[axis], rank);
    return rank ? tz_tfl_transpose(b, n->in[0]->value, perm, rank) : n->in[0]->value;
}

/* ---- Joining and splitting ---- */

static tz_value *join(tz_builder *b, const tz_tfl_node *n, int axis, bool along_new_axis) {
    tz_value **parts = TZ_NEW(b->arena, tz_value *, n->in_count);
    for (int i = 0; i < n->in_count; i++) {
        if (!n->in[i]) return REFUSE(b, TAZZA_BAD_MODEL, "input %d is missing", i);
        parts[i] = tz_tfl_recoded(b, n, i);
        if (along_new_axis) parts[i] = APPLY(b, "Unsqueeze", parts[i], TZ_INTS(b, axis));
    }
    return tz_emit(b, (tz_inputs){parts, n->in_count}, "Concat axis=%d", axis);
}

tz_value *tz_tfl_concatenate(tz_builder *b, tz_tfl_node *n) {
    tz_value *y = join(b, n, tz_tfl_int(n, 0, 0), !tz_tfl_rank(n->in[0]));
    return tz_tfl_activate(b, y, n->out[0], tz_tfl_byte(n, 1));
}

tz_value *tz_tfl_pack(tz_builder *b, tz_tfl_node *n) {
    return join(b, n, tz_tfl_int(n, 1, 0), true);
}

/* NULL `sizes` are equal. */
static void split(tz_builder *b, tz_tfl_node *n, tz_value *x, int64_t axis, tz_value *sizes) {
    const int64_t size = tz_tfl_size(x, (int)axis);
    if (!sizes && size != TZ_UNKNOWN && size % n->out_count)
        tz_builder_fail(b, TAZZA_BAD_SHAPE, "axis %d of %s does not make %d equal parts", (int)axis,
                        tz_show(x->fact).text, n->out_count);
    tz_value **parts =
        sizes ? tz_emit_many(b, n->out_count, TZ_IN(x, sizes), "Split axis=%d", (int)axis)
              : tz_emit_many(b, n->out_count, TZ_IN(x), "Split axis=%d num_outputs=%d", (int)axis,
                             n->out_count);
    for (int i = 0; i < n->out_count; i++) n->results[i] = parts[i];
}

tz_value *tz_tfl_split(tz_builder *b, tz_tfl_node *n) {
    int64_t axis = 0;
    if (tz_tfl_has_ints(b, n, 0, &axis, 1, NULL)) split(b, n, n->in[1]->value, axis, NULL);
    return NULL;
}

/* One size may be -1, for the rest. */
tz_value *tz_tfl_split_v(tz_builder *b, tz_tfl_node *n) {
    tz_value *x = n->in[0]->value, *sizes = tz_tfl_indices(b, n->in[1]->value);
    int64_t axis = 0;
    if (!tz_tfl_has_ints(b, n, 2, &axis, 1, NULL) || !tz_tfl_has_axis(b, &axis, x->fact->rank))
        return NULL;
    tz_value *rest = APPLY(b, "Sub", tz_tfl_shape(b, x, (int)axis, (int)axis + 1),
                           APPLY(b, "ReduceSum", tz_tfl_with(b, "Max", sizes, 0)));
    split(b, n, x, axis, APPLY(b, "Where", tz_tfl_with(b, "Equal", sizes, -1), rest, sizes));
    return NULL;
}

tz_value *tz_tfl_unpack(tz_builder *b, tz_tfl_node *n) {
    const int axis = tz_tfl_int(n, 1, 0);
    if (n->out_count > 1) split(b, n, n->in[0]->value, axis, NULL);
    for (int i = 0; i < n->out_count; i++)
        n->results[i] = APPLY(b, "Squeeze", n->out_count > 1 ? n->results[i] : n->in[0]->value,
                              TZ_INTS(b, axis));
    return NULL;
}

/* ---- Padding ---- */

tz_value *tz_tfl_pad(tz_builder *b, tz_tfl_node *n) {
    const tz_tfl_tensor *y = n->out[0];
    tz_value *filler = n->in[2]  ? APPLY(b, "Reshape", n->in[2]->value, tz_emit_ints(b, NULL, 0))
                       : y->zero ? tz_emit_scalar(b, y->dtype, y->zero)
                                 : NULL;
    return APPLY(b, "Pad", n->in[0]->value, tz_tfl_pads(b, n->in[1]->value), filler);
}

/* A symmetric mirror repeats the edge, so each axis gathers |i + 1/2| folded back at its size. */
tz_value *tz_tfl_mirror_pad(tz_builder *b, tz_tfl_node *n) {
    tz_value *x = n->in[0]->value, *pads = tz_tfl_pads(b, n->in[1]->value);
    if (!tz_tfl_byte(n, 0)) return APPLY(b, "Pad mode=reflect", x, pads);
    const int rank = x->fact->rank;
    for (int axis = 0; axis < rank; axis++) {
        tz_value *before = APPLY(b, "Gather", pads, tz_emit_scalar(b, TAZZA_INT64, axis));
        tz_value *after = APPLY(b, "Gather", pads, tz_emit_scalar(b, TAZZA_INT64, rank + axis));
        if (tz_dim_is(tz_fact_element(before->fact, 0), 0) &&
            tz_dim_is(tz_fact_element(after->fact, 0), 0))
            continue;
        tz_value *size = tz_tfl_length(b, x, axis);
        tz_value *at = APPLY(b, "Range", APPLY(b, "Neg", before), APPLY(b, "Add", size, after),
                             tz_emit_scalar(b, TAZZA_INT64, 1));
        at = APPLY(b, "Max", at, APPLY(b, "Neg", tz_tfl_with(b, "Add", at, 1)));
        tz_value *far = tz_tfl_with(b, "Sub", tz_tfl_with(b, "Mul", size, 2), 1);
        at = APPLY(b, "Min", at, APPLY(b, "Sub", far, at));
        x = tz_emit(b, TZ_IN(x, at), "Gather axis=%d", axis);
    }
    return x;
}

/* ---- New tensors ---- */

tz_value *tz_tfl_fill(tz_builder *b, tz_tfl_node *n) {
    return APPLY(b, "Expand", n->in[1]->value, tz_tfl_indices(b, n->in[0]->value));
}

tz_value *tz_tfl_zeros_like(tz_builder *b, tz_tfl_node *n) {
    return APPLY(b, "Expand", tz_emit_scalar(b, n->out[0]->dtype, n->out[0]->zero),
                 APPLY(b, "Shape", n->in[0]->value));
}

tz_value *tz_tfl_one_hot(tz_builder *b, tz_tfl_node *n) {
    const int rank = tz_tfl_rank(n->in[0]) + 1;
    int64_t axis = tz_tfl_int(n, 0, 0), shape[TZ_MAX_RANK + 1];
    if (!tz_tfl_has_axis(b, &axis, rank)) return NULL;
    for (int i = 0; i < rank; i++) shape[i] = i == axis ? -1 : 1;
    tz_value *classes = tz_tfl_count_to(b, APPLY(b, "Squeeze", tz_tfl_indices(b, n->in[1]->value)));
    tz_value *x =
        APPLY(b, "Unsqueeze", tz_emit_as(b, n->in[0]->value, TAZZA_INT64), TZ_INTS(b, axis));
    tz_value *hot =
        APPLY(b, "Equal", x, APPLY(b, "Reshape", classes, tz_emit_ints(b, shape, rank)));
    return APPLY(b, "Where", hot, n->in[2]->value, n->in[3]->value);
}

/* Of the node's distribution; a seed of zero asks for none. */
tz_value *tz_tfl_random(tz_builder *b, tz_tfl_node *n) {
    tz_value *like = APPLY(b, "Expand", tz_emit_scalar(b, n->out[0]->dtype, 0),
                           tz_tfl_indices(b, n->in[0]->value));
    const int64_t seed =
        tz_flat_int(n->options, 0, TAZZA_INT64, 0) ^ tz_flat_int(n->options, 1, TAZZA_INT64, 0) / 3;
    if (!seed) return tz_emit(b, TZ_IN(like), "%s", n->op->spelling);
    return tz_emit(b, TZ_IN(like), "%s seed=%d", n->op->spelling, (int)(seed & 0xffffff));
}
