/* The few nodes that many translations need. */
#include "formats/caffe2/context.h"

tz_value *tz_c2_scalar(tz_c2_context *c, const tz_value *like, double number) {
    return tz_emit_scalar(c->b, tz_c2_type(like), number);
}

tz_value *tz_c2_cast(tz_c2_context *c, tz_value *x, tazza_dtype dtype) {
    return tz_c2_type(x) == dtype ? x : tz_emit(c->b, TZ_IN(x), "Cast to=%d", dtype);
}

tz_value *tz_c2_sizes(tz_c2_context *c, tz_value *x, int begin, int end) {
    return tz_emit(c->b, TZ_IN(x), "Shape start=%d end=%d", begin, end);
}

tz_value *tz_c2_size(tz_c2_context *c, tz_value *x, int axis) {
    axis = tz_c2_axis(c, axis, tz_c2_rank(x));
    return tz_c2_sizes(c, x, axis, axis + 1);
}

tz_value *tz_c2_reshape(tz_c2_context *c, tz_value *x, tz_value *shape) {
    return tz_emit(c->b, TZ_IN(x, shape), "Reshape allowzero=1");
}

tz_value *tz_c2_nothing_like(tz_builder *b, const tz_fact *like) {
    const int64_t zeros[TZ_MAX_RANK] = {0};
    return tz_emit_constant(
        b, tz_tensor_create(b->arena, like->dtype, (int)tz_max(like->rank, 0), zeros));
}

tz_value *tz_c2_fill(tz_c2_context *c, tz_value *shape, tazza_dtype dtype, double number) {
    return tz_emit(c->b, TZ_IN(tz_emit_scalar(c->b, dtype, number), shape), "Expand");
}

tz_value *tz_c2_transpose(tz_c2_context *c, tz_value *x, const int64_t *perm) {
    if (tz_c2_rank(x) < 2) return x;
    return tz_emit(c->b, TZ_IN(x), "Transpose perm=%s", tz_c2_list(c, perm, tz_c2_rank(x)));
}

tz_value *tz_c2_from_nhwc(tz_c2_context *c, tz_value *x, bool nhwc) {
    int rank = tz_c2_rank(x);
    if (!nhwc || rank < 3) return x;
    int64_t perm[TZ_MAX_RANK] = {0, rank - 1};
    for (int i = 2; i < rank; i++) perm[i] = i - 1;
    return tz_c2_transpose(c, x, perm);
}

tz_value *tz_c2_to_nhwc(tz_c2_context *c, tz_value *x, bool nhwc) {
    int rank = tz_c2_rank(x);
    if (!nhwc || rank < 3) return x;
    int64_t perm[TZ_MAX_RANK] = {0};
    for (int i = 1; i < rank; i++) perm[i] = i + 1 < rank ? i + 1 : 1;
    return tz_c2_transpose(c, x, perm);
}

const char *tz_c2_list(tz_c2_context *c, const int64_t *values, int64_t count) {
    tz_text text = {.arena = c->b->arena};
    tz_text_add(&text, "[");
    for (int64_t i = 0; i < count; i++)
        tz_text_add(&text, "%s%lld", i ? "," : "", (long long)values[i]);
    tz_text_add(&text, "]");
    return text.data;
}

void tz_c2_plain(tz_c2_context *c) {
    const char *op = c->schema->detail ? c->schema->detail : c->schema->name;
    c->out[0] = tz_emit(c->b, (tz_inputs){c->in, c->in_count}, "%s", op);
}

tz_value *tz_c2_only_element(tz_c2_context *c, int input) {
    tz_value *x = c->in[input];
    if (!tz_c2_rank(x)) return x;
    tz_value *count = tz_c2_pad_rank(c, tz_emit(c->b, TZ_IN(x), "Size"), 1);
    tz_c2_expect_equal(c, count, TZ_INTS(c->b, 1),
                       tz_format(c->b->arena, "the size of input %d", input));
    return tz_c2_reshape(c, x, tz_c2_axes(c, 0, 0));
}

tz_value *tz_c2_vector(tz_c2_context *c, tz_value *x) {
    return tz_c2_rank(x) == 1 ? x : tz_c2_reshape(c, x, TZ_INTS(c->b, -1));
}

tz_value *tz_c2_pad_rank(tz_c2_context *c, tz_value *x, int rank) {
    if (tz_c2_failed(c) || tz_c2_rank(x) >= rank) return x;
    return tz_emit(c->b, TZ_IN(x, tz_c2_axes(c, tz_c2_rank(x), rank)), "Unsqueeze");
}

tz_value *tz_c2_slice(tz_c2_context *c, tz_value *x, int axis, int64_t begin, int64_t end) {
    tz_builder *b = c->b;
    return tz_emit(b, TZ_IN(x, TZ_INTS(b, begin), TZ_INTS(b, end), TZ_INTS(b, axis)), "Slice");
}

tz_value *tz_c2_axes(tz_c2_context *c, int begin, int end) {
    int64_t axes[TZ_MAX_RANK + 1] = {0};
    for (int axis = begin; axis < end; axis++) axes[axis - begin] = axis;
    return tz_emit_ints(c->b, axes, tz_max(end - begin, 0));
}

tz_value *tz_c2_count_up(tz_c2_context *c, tz_value *count) {
    tz_builder *b = c->b;
    return tz_emit(
        b, TZ_IN(tz_emit_scalar(b, TAZZA_INT64, 0), count, tz_emit_scalar(b, TAZZA_INT64, 1)),
        "Range");
}

tz_value *tz_c2_divide_size(tz_c2_context *c, tz_value *x, int axis, int64_t parts,
                            const char *message) {
    tz_builder *b = c->b;
    tz_value *size = tz_c2_size(c, x, axis), *count = TZ_INTS(b, parts);
    tz_value *rest = tz_emit(b, TZ_IN(size, count), "Mod");
    tz_c2_expect_sizes(c, tz_emit(b, TZ_IN(rest, TZ_INTS(b, 0)), "Equal"), message);
    return tz_emit(b, TZ_IN(size, count), "Div");
}
