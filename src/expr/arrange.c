/* Joining, padding, windows and look-ups by index. */
#include <stdlib.h>
#include <string.h>

#include "expr/elementwise.h"

/* Room for the axes of two shapes, until tz_lazy_node has checked the rank. */
typedef struct shape {
    int rank;
    int64_t dims[2 * TZ_MAX_RANK];
} shape;

static shape with_axes(shape s, const tazza_expr *x, int begin, int end) {
    for (int axis = begin; axis < end; axis++) s.dims[s.rank++] = x->dims[axis];
    return s;
}

static shape shape_of(const tazza_expr *x) { return with_axes((shape){0}, x, 0, x->rank); }

/* ---- Joining ---- */

static tazza_expr *join_shapes(tz_operands parts, int axis, shape *joined) {
    const tazza_expr *first = parts.items[0];
    *joined = shape_of(first);
    for (int i = 1; i < parts.count; i++) {
        const tazza_expr *part = parts.items[i];
        bool fits = part->rank == first->rank;
        for (int k = 0; fits && k < first->rank; k++)
            fits = k == axis || part->dims[k] == first->dims[k];
        if (!fits)
            return tz_lazy_fail(TAZZA_BAD_SHAPE, "cannot concatenate %s and %s along axis %d",
                                tz_lazy_show(first).text, tz_lazy_show(part).text, axis);
        joined->dims[axis] += part->dims[axis];
        TZ_REFUSE(tz_lazy_check_shape(joined->rank, joined->dims));
    }
    return NULL;
}

static tazza_expr *concat(tz_operands parts, int axis) {
    if (parts.count < 1) return tz_lazy_fail(TAZZA_BAD_ARGUMENT, "there is nothing to concatenate");
    shape s = {0};
    TZ_REFUSE(tz_lazy_check_axis(parts.items[0], &axis));
    TZ_REFUSE(join_shapes(parts, axis, &s));
    tazza_expr **inputs = malloc((size_t)parts.count * sizeof *inputs);
    if (!inputs) return tz_lazy_fail(TAZZA_NO_MEMORY, "out of memory: cannot concatenate");
    tazza_dtype dtype = tz_lazy_promote(parts);
    int count = 0;
    for (int i = 0; i < parts.count; i++)
        if (parts.items[i]->dims[axis] || !s.dims[axis])
            inputs[count++] = tz_lazy_as(parts.items[i], dtype);
    tz_lazy_operator op = {TZ_LAZY_CONCAT, "Concat axis=", dtype, 1, (int64_t[]){axis}};
    tazza_expr *result =
        count == 1 ? inputs[0] : tz_lazy_node(op, s.rank, s.dims, (tz_operands){inputs, count});
    free((void *)inputs);
    return result;
}

tazza_expr *tazza_expr_concat(int count, tazza_expr *const *parts, int axis) {
    tz_operands all = {parts, parts ? count : 0};
    return tz_lazy_finish(all, tz_lazy_sound(all) ? concat(all, axis) : NULL);
}

static tazza_expr *pad(const tazza_expr *x, int axis, int64_t before, int64_t after,
                       const tazza_expr *value) {
    TZ_REFUSE(tz_lazy_check_axis(x, &axis));
    if (tz_min(before, after) < 0 || tz_max(before, after) > TZ_MAX_BYTES)
        return tz_lazy_fail(TAZZA_BAD_SHAPE, "cannot pad axis %d by %" PRId64 " and %" PRId64, axis,
                            before, after);
    if (value->rank)
        return tz_lazy_fail(TAZZA_BAD_SHAPE, "the padding is %s; expected a scalar",
                            tz_lazy_show(value).text);
    shape s = shape_of(x);
    s.dims[axis] += before + after;
    return tz_lazy_node((tz_lazy_operator){TZ_LAZY_OTHER, "Pad", .dtype = x->dtype}, s.rank, s.dims,
                        TZ_OPERANDS(tz_keep(x),
                                    tz_lazy_list(TZ_LAZY_SIZES, 2, (int64_t[]){before, after}),
                                    tz_lazy_as(value, x->dtype),
                                    tz_lazy_list(TZ_LAZY_CONSTANT, 1, (int64_t[]){axis})));
}

tazza_expr *tazza_expr_pad(tazza_expr *x, int axis, int64_t before, int64_t after,
                           tazza_expr *value) {
    return TZ_CONSUMING(pad(x, axis, before, after, value), x, value);
}

/* ---- Windows ---- */

static tazza_expr *multiples(int64_t count, int64_t step) {
    return tazza_expr_binary(TAZZA_MULTIPLY, tazza_expr_range(count), tazza_expr_integer(step));
}

/* Windows read each element many times, so an expression is computed once, and looked up. */
static tazza_expr *look_up_windows(const tazza_expr *x, int axis, const shape *s, int64_t step,
                                   int64_t dilation) {
    tazza_expr *starts = tazza_expr_reshape(multiples(s->dims[axis], step), 2, (int64_t[]){-1, 1});
    tazza_expr *places =
        tazza_expr_binary(TAZZA_ADD, starts, multiples(s->dims[x->rank], dilation));
    int order[TZ_MAX_RANK];
    for (int i = 0; i < x->rank; i++) order[i] = i + (i > axis);
    order[x->rank] = axis + 1;
    return tazza_expr_transpose(tazza_expr_take(tz_keep(x), places, axis), s->rank, order);
}

static tazza_expr *windows(const tazza_expr *x, int axis, int64_t size, int64_t step,
                           int64_t dilation) {
    TZ_REFUSE(tz_lazy_check_axis(x, &axis));
    int64_t length = x->dims[axis];
    if (size < 1 || step < 1 || dilation < 1 || size > tz_ceil_div(length, dilation))
        return tz_lazy_fail(TAZZA_BAD_SHAPE,
                            "axis %d of %s has no window of size %" PRId64 ", step %" PRId64
                            " and dilation %" PRId64,
                            axis, tz_lazy_show(x).text, size, step, dilation);
    step = tz_min(step, length), dilation = tz_min(dilation, length);
    shape s = shape_of(x);
    s.dims[axis] = (length - (size - 1) * dilation - 1) / step + 1;
    s.dims[s.rank++] = size;
    TZ_REFUSE(tz_lazy_check_shape(s.rank, s.dims));
    if (x->kind != TZ_LAZY_TENSOR) return look_up_windows(x, axis, &s, step, dilation);
    int64_t strides[TZ_MAX_RANK];
    memcpy(strides, x->numbers, (size_t)x->rank * sizeof *strides);
    strides[x->rank] = strides[axis] * dilation;
    strides[axis] *= step;
    return tz_lazy_view(x, s.rank, s.dims, strides, 0);
}

tazza_expr *tazza_expr_windows(tazza_expr *x, int axis, int64_t size, int64_t step,
                               int64_t dilation) {
    return TZ_CONSUMING(windows(x, axis, size, step, dilation), x);
}

/* ---- Indices ---- */

static tazza_expr *as_indices(const tazza_expr *indices) {
    if (tz_is_integer(indices->dtype)) return tz_lazy_as(indices, TAZZA_INT64);
    return tz_lazy_fail(TAZZA_BAD_TYPE, "the indices are %s; expected integers",
                        tz_lazy_show(indices).text);
}

static tazza_expr *take(const tazza_expr *x, const tazza_expr *indices, int axis) {
    TZ_REFUSE(tz_lazy_check_axis(x, &axis));
    shape s = with_axes(with_axes((shape){0}, x, 0, axis), indices, 0, indices->rank);
    s = with_axes(s, x, axis + 1, x->rank);
    tz_lazy_operator op = {TZ_LAZY_OTHER, "Gather axis=", x->dtype, 1, (int64_t[]){axis}};
    return tz_lazy_node(op, s.rank, s.dims, TZ_OPERANDS(tz_keep(x), as_indices(indices)));
}

tazza_expr *tazza_expr_take(tazza_expr *x, tazza_expr *indices, int axis) {
    return TZ_CONSUMING(take(x, indices, axis), x, indices);
}

static tazza_expr *shape_at(const tazza_expr *x, const tazza_expr *places, shape *s) {
    int64_t length = places->rank ? places->dims[places->rank - 1] : 0;
    if (length < 1 || length > x->rank)
        return tz_lazy_fail(TAZZA_BAD_SHAPE, "the last axis of %s cannot hold indices into %s",
                            tz_lazy_show(places).text, tz_lazy_show(x).text);
    *s = with_axes(with_axes((shape){0}, places, 0, places->rank - 1), x, (int)length, x->rank);
    return NULL;
}

/* The length of a place decides the result's rank, so the graph has to know it. */
static tazza_expr *as_places(const tazza_expr *places) {
    int64_t dims[TZ_MAX_RANK] = {0};
    dims[places->rank - 1] = places->dims[places->rank - 1];
    return tz_lazy_node(
        (tz_lazy_operator){TZ_LAZY_RESHAPE, "Reshape", .dtype = TAZZA_INT64}, places->rank,
        places->dims,
        TZ_OPERANDS(as_indices(places), tz_lazy_list(TZ_LAZY_CONSTANT, places->rank, dims)));
}

static tazza_expr *gather(const tazza_expr *x, const tazza_expr *places) {
    shape s = {0};
    TZ_REFUSE(shape_at(x, places, &s));
    return tz_lazy_node((tz_lazy_operator){TZ_LAZY_OTHER, "GatherND", .dtype = x->dtype}, s.rank,
                        s.dims, TZ_OPERANDS(tz_keep(x), as_places(places)));
}

tazza_expr *tazza_expr_gather(tazza_expr *x, tazza_expr *places) {
    return TZ_CONSUMING(gather(x, places), x, places);
}

static tazza_expr *scatter(const tazza_expr *x, const tazza_expr *places, const tazza_expr *values,
                           bool add) {
    shape s = {0};
    TZ_REFUSE(shape_at(x, places, &s));
    tz_lazy_operator op = {TZ_LAZY_OTHER, add ? "ScatterND reduction=add" : "ScatterND",
                           .dtype = x->dtype};
    tazza_expr *updates = tazza_expr_broadcast(tz_lazy_as(values, x->dtype), s.rank, s.dims);
    if (!places->count) return TZ_CONSUMING(tz_lazy_value(tz_keep(x)), updates);
    return tz_lazy_node(op, x->rank, x->dims, TZ_OPERANDS(tz_keep(x), as_places(places), updates));
}

tazza_expr *tazza_expr_scatter(tazza_expr *x, tazza_expr *places, tazza_expr *values, bool add) {
    return TZ_CONSUMING(scatter(x, places, values, add), x, places, values);
}

tazza_expr *tazza_expr_range(int64_t count) {
    return tz_lazy_node(
        (tz_lazy_operator){TZ_LAZY_OTHER, "Range", .dtype = TAZZA_INT64}, 1, &count,
        TZ_OPERANDS(tazza_expr_integer(0), tazza_expr_integer(count), tazza_expr_integer(1)));
}
