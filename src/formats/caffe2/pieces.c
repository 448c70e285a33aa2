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
