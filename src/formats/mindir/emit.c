/* Steps that many translations share. */
#include <inttypes.h>

#include "formats/mindir/call.h"

/* ---- Facts ---- */

int tz_mir_rank(tz_mir_call *c, const tz_value *x, int least) {
    const int rank = x->fact->rank;
    if (rank == TZ_UNKNOWN)
        tz_builder_fail(c->b, TAZZA_UNSUPPORTED,
                        "the rank of its input must be known before a run; export the model with "
                        "shapes such as [None, 3], and not None");
    else if (rank < least)
        tz_builder_fail(c->b, TAZZA_BAD_SHAPE, "an input is %s; expected a rank of at least %d",
                        tz_show(x->fact).text, least);
    return (int)tz_max(rank, least);
}

int tz_mir_wrap_axis(tz_mir_call *c, int64_t axis, int rank) {
    if (axis >= -rank && axis < rank) return (int)(axis < 0 ? axis + rank : axis);
    tz_builder_fail(c->b, TAZZA_BAD_SHAPE, "axis %" PRId64 " is not among %d axes", axis, rank);
    return 0;
}

int64_t tz_mir_fixed_size(tz_mir_call *c, const tz_value *x, int axis) {
    const tz_dim size = tz_known_size(x, axis);
    if (tz_dim_is_const(size) && size.value <= INT32_MAX) return size.value;
    tz_builder_fail(c->b, TAZZA_UNSUPPORTED, "axis %d of %s must have a fixed size", axis,
                    tz_show(x->fact).text);
    return 1;
}

tz_label tz_mir_spell(tz_mir_ints ints) {
    tz_label label = {"["};
    for (int i = 0; i < ints.count; i++)
        tz_label_add(&label, "%s%" PRId64, i ? "," : "", ints.at[i]);
    tz_label_add(&label, "]");
    return label;
}

static int class_order(tazza_dtype dtype) {
    return tz_is_float(dtype) ? 3 : tz_is_integer(dtype) ? 2 : dtype == TAZZA_BOOL;
}

static tazza_dtype wider(tazza_dtype a, tazza_dtype b) {
    static const tazza_dtype signed_over[] = {
        [1] = TAZZA_INT16, [2] = TAZZA_INT32, [4] = TAZZA_INT64, [8] = TAZZA_INT64};
    if (a == b || !a || !b) return a ? a : b;
    if (class_order(a) != class_order(b)) return class_order(a) > class_order(b) ? a : b;
    const size_t a_size = tazza_dtype_size(a), b_size = tazza_dtype_size(b);
    if (tz_is_unsigned(a) && tz_is_signed(b) && a_size >= b_size) return signed_over[a_size];
    if (tz_is_unsigned(b) && tz_is_signed(a) && b_size >= a_size) return signed_over[b_size];
    if (a_size == b_size) return TAZZA_FLOAT32; /* float16 and bfloat16 */
    return a_size > b_size ? a : b;
}

tazza_dtype tz_mir_promote(tz_mir_term *const *terms, int count) {
    tazza_dtype tensors = TAZZA_UNDEFINED, numbers = TAZZA_UNDEFINED;
    for (int i = 0; i < count; i++) {
        if (terms[i]->kind == TZ_MIR_TENSOR) tensors = wider(tensors, terms[i]->fact->dtype);
        if (terms[i]->kind == TZ_MIR_SCALAR) numbers = wider(numbers, terms[i]->fact->dtype);
    }
    if (!tensors) return numbers;
    if (class_order(numbers) <= class_order(tensors)) return tensors;
    return tz_is_float(numbers) ? TAZZA_FLOAT32 : numbers;
}

/* ---- Nodes ---- */

tz_value *tz_mir_cast(tz_mir_call *c, tz_value *x, tazza_dtype dtype) {
    return tz_mir_settle(c->b, tz_emit_as(c->b, x, dtype));
}

tz_value *tz_mir_int64(tz_mir_call *c, int64_t number) {
    const tz_data *data = tz_tensor_create(c->b->arena, TAZZA_INT64, 0, NULL);
    tz_set_i64(data, 0, number);
    return tz_emit_constant(c->b, data);
}

tz_value *tz_mir_emit_ints(tz_mir_call *c, tz_mir_ints ints) {
    return tz_emit_ints(c->b, ints.at, ints.count);
}

tz_value *tz_mir_shape(tz_mir_call *c, tz_value *x, int begin, int end) {
    if (!begin && end >= TZ_MAX_RANK) return OP(c, "Shape", x);
    return tz_mir_settle(c->b, tz_emit(c->b, TZ_IN(x), "Shape start=%d end=%d", begin, end));
}

tz_value *tz_mir_size(tz_mir_call *c, tz_value *x, int axis) {
    return OP(c, "Gather", OP(c, "Shape", x), tz_mir_int64(c, axis));
}

tz_value *tz_mir_join(tz_mir_call *c, tz_inputs parts) {
    if (!parts.count) return tz_emit_ints(c->b, NULL, 0);
    tz_value **vectors = TZ_NEW(c->r->scratch, tz_value *, parts.count);
    for (int i = 0; i < parts.count; i++)
        vectors[i] = parts.items[i]->fact->rank ? parts.items[i]
                                                : OP(c, "Unsqueeze", parts.items[i], INTS(c, 0));
    if (parts.count == 1) return vectors[0];
    return tz_mir_settle(c->b, tz_emit(c->b, (tz_inputs){vectors, parts.count}, "Concat axis=0"));
}

/* To MindSpore a size of 0 is that size. Where there can be none, ONNX's default says the same. */
tz_value *tz_mir_reshape(tz_mir_call *c, tz_value *x, tz_value *shape) {
    bool plain = shape->constant != NULL;
    for (int64_t i = 0; plain && i < shape->constant->count; i++)
        plain = tz_get_i64(shape->constant, i) != 0;
    return OP(c, plain ? "Reshape" : "Reshape allowzero=1", x, shape);
}

tz_value *tz_mir_transpose(tz_mir_call *c, tz_value *x, tz_mir_ints order) {
    if (!order.count) return x;
    return tz_emit(c->b, TZ_IN(x), "Transpose perm=%s", tz_mir_spell(order).text);
}

tz_value *tz_mir_move_axis(tz_mir_call *c, tz_value *x, int from, int to) {
    return from == to || c->b->status ? x : tz_emit_move_axis(c->b, x, from, to);
}

tz_value *tz_mir_along(tz_mir_call *c, tz_value *vector, int axis, int rank) {
    tz_mir_ints axes = {0};
    while (axis + axes.count + 1 < rank) axes.at[axes.count] = axes.count + 1, axes.count++;
    return axes.count ? OP(c, "Unsqueeze", vector, tz_mir_emit_ints(c, axes)) : vector;
}

tz_value *tz_mir_count_to(tz_mir_call *c, tz_value *end) {
    return OP(c, "Range", tz_mir_int64(c, 0), end, tz_mir_int64(c, 1));
}

tz_value *tz_mir_fill(tz_mir_call *c, tz_value *shape, tz_value *scalar) {
    return OP(c, "Expand", scalar, shape);
}
