/* Views. Of a tensor they are strides. Of an elementwise expression they are that expression of
 * views, so that it stays one pass. Of anything else they are operators. */
#include "expr/views.h"

#include <stdlib.h>

#include "expr/elementwise.h"

/* Pushing a view down copies the nodes on its way, so that repeating `x = x[1:] + x[:-1]` would
 * double them each time. Past this many, the view becomes an operator. */
enum { MOST_PUSHED = 96 };

typedef struct view {
    tz_lazy_kind kind;
    int rank;
    int64_t dims[TZ_MAX_RANK]; /* of the result */
    int axis;                  /* of a slice */
    int64_t start, step;
    int64_t order[TZ_MAX_RANK]; /* of a transposition */
} view;

static tazza_expr *apply(const tazza_expr *x, const view *v);

static view shaped(tz_lazy_kind kind, int rank, const int64_t *dims) {
    view v = {.kind = kind, .rank = rank};
    for (int axis = 0; axis < rank; axis++) v.dims[axis] = dims[axis];
    return v;
}

static tazza_expr *stepped(const tazza_expr *x, int axis, int64_t start, int64_t step,
                           int64_t count) {
    view v = shaped(TZ_LAZY_SLICE, x->rank, x->dims);
    v.axis = axis;
    v.dims[axis] = count;
    v.start = count ? start : 0;
    v.step = count > 1 ? step : 1;
    return v.step == 1 && count == x->dims[axis] ? tz_keep(x) : apply(x, &v);
}

static tazza_expr *reshaped(const tazza_expr *x, int rank, const int64_t *dims) {
    while (x->kind == TZ_LAZY_RESHAPE) x = x->inputs[0];
    if (tz_lazy_has_shape(x, rank, dims)) return tz_keep(x);
    view v = shaped(TZ_LAZY_RESHAPE, rank, dims);
    return apply(x, &v);
}

static tazza_expr *permuted(const tazza_expr *x, const int64_t *order) {
    view v = {.kind = TZ_LAZY_TRANSPOSE, .rank = x->rank};
    bool moves = false;
    for (int axis = 0; axis < x->rank; axis++) {
        v.dims[axis] = x->dims[v.order[axis] = order[axis]];
        moves |= order[axis] != axis;
    }
    return moves ? apply(x, &v) : tz_keep(x);
}

/* ---- Of tensors ---- */

/* NULL for a reshape that no strides can show. */
static tazza_expr *of_tensor(const tazza_expr *x, const view *v) {
    int64_t strides[TZ_MAX_RANK], offset = 0;
    if (v->kind == TZ_LAZY_RESHAPE) {
        tz_data header = {0};
        tz_lazy_header(x, &header);
        if (!tz_reshape_strides(&header, v->rank, v->dims, strides)) return NULL;
    } else {
        for (int axis = 0; axis < x->rank; axis++)
            strides[axis] = x->numbers[v->kind == TZ_LAZY_SLICE ? axis : v->order[axis]];
    }
    if (v->kind == TZ_LAZY_SLICE) {
        offset = v->start * strides[v->axis];
        strides[v->axis] *= v->step;
    }
    return tz_lazy_view(x, v->rank, v->dims, strides, offset);
}

/* ---- Of elementwise expressions ---- */

typedef struct pushing {
    const tazza_expr *root;
    const view *view;
    int visited, count;
    const tazza_expr *from[MOST_PUSHED];
    tazza_expr *to[MOST_PUSHED];
} pushing;

/* NULL unless the repeated axes stay apart from the others, and a tensor needs no copy. */
static tazza_expr *reshape_operand(const pushing *p, const tazza_expr *x) {
    view v = *p->view;
    if (x->count == 1 && p->root->count > 1) return reshaped(x, 0, NULL);
    tz_data own, repeated = {0};
    int64_t strides[TZ_MAX_RANK], moved[TZ_MAX_RANK];
    tz_lazy_header(x, &own);
    tz_lazy_header(p->root, &repeated);
    tz_broadcast_strides(&own, repeated.rank, 1, strides);
    repeated.strides = strides;
    if (!tz_reshape_strides(&repeated, v.rank, v.dims, moved)) return NULL;
    for (int axis = 0; axis < v.rank; axis++)
        if (!moved[axis]) v.dims[axis] = 1;
    return x->kind == TZ_LAZY_TENSOR ? of_tensor(x, &v) : reshaped(x, v.rank, v.dims);
}

/* The part of `x` that the view of the root reads. */
static tazza_expr *view_operand(const pushing *p, const tazza_expr *x) {
    const view *v = p->view;
    int missing = p->root->rank - x->rank;
    if (v->kind == TZ_LAZY_RESHAPE) return reshape_operand(p, x);
    if (v->kind == TZ_LAZY_SLICE)
        return v->axis < missing || x->dims[v->axis - missing] == 1
                   ? tz_keep(x)
                   : stepped(x, v->axis - missing, v->start, v->step, v->dims[v->axis]);
    if (!x->rank) return tz_keep(x);
    int64_t dims[TZ_MAX_RANK];
    for (int axis = 0; axis < v->rank; axis++)
        dims[axis] = axis < missing ? 1 : x->dims[axis - missing];
    tazza_expr *full = reshaped(x, v->rank, dims);
    return TZ_CONSUMING(permuted(full, v->order), full);
}

/* The result is held by `p`. NULL if the view cannot be pushed. */
static const tazza_expr *push(pushing *p, const tazza_expr *x) {
    for (int i = 0; i < p->count; i++)
        if (p->from[i] == x) return p->to[i];
    if (p->visited++ >= MOST_PUSHED) return NULL;
    tazza_expr *made;
    if (x->kind == TZ_LAZY_ELEMENTWISE) {
        tazza_expr *inputs[TZ_LAZY_MAX_OPERANDS + 1];
        for (int i = 0; i < x->input_count; i++)
            if (!(inputs[i] = (tazza_expr *)push(p, x->inputs[i]))) return NULL;
        for (int i = 0; i < x->input_count; i++) tz_keep(inputs[i]);
        made = tz_lazy_elementwise(
            (tz_lazy_operator){x->kind, x->spelling, x->dtype, x->number_count, x->numbers},
            (tz_operands){inputs, x->input_count});
    } else {
        made = view_operand(p, x);
    }
    p->from[p->count] = x;
    return p->to[p->count++] = made;
}

static tazza_expr *of_elementwise(const tazza_expr *x, const view *v) {
    pushing p = {.root = x, .view = v};
    tazza_expr *result = tz_keep(push(&p, x));
    for (int i = 0; i < p.count; i++) tazza_expr_free(p.to[i]);
    return result;
}

/* ---- Of concatenations ---- */

/* How many of a slice's elements it meets before it crosses `edge`. */
static int64_t met_before(const view *v, int64_t edge) {
    int64_t distance = v->step > 0 ? edge - v->start : v->start - edge + 1;
    return tz_min(tz_ceil_div(tz_max(distance, 0), llabs(v->step)), v->dims[v->axis]);
}

static tazza_expr *slice_parts(const tazza_expr *x, const view *v) {
    tazza_expr **parts = malloc((size_t)x->input_count * sizeof *parts);
    if (!parts) return NULL;
    bool along = v->axis == x->numbers[0];
    int64_t edge = 0;
    for (int i = 0; i < x->input_count; edge += x->inputs[i++]->dims[v->axis]) {
        const tazza_expr *part = x->inputs[i];
        int64_t a = along ? met_before(v, edge) : 0;
        int64_t b = along ? met_before(v, edge + part->dims[v->axis]) : v->dims[v->axis];
        int64_t start = along ? v->start + tz_min(a, b) * v->step - edge : v->start;
        parts[along && v->step < 0 ? x->input_count - 1 - i : i] =
            stepped(part, v->axis, start, v->step, llabs(b - a));
    }
    tazza_expr *result = tazza_expr_concat(x->input_count, parts, (int)x->numbers[0]);
    free((void *)parts);
    return result;
}

/* ---- As operators ---- */

static tazza_expr *as_operator(const tazza_expr *x, const view *v) {
    tz_lazy_operator op = {.kind = v->kind, .dtype = x->dtype};
    if (v->kind == TZ_LAZY_TRANSPOSE) {
        op = (tz_lazy_operator){v->kind, "Transpose perm=[", x->dtype, v->rank, v->order};
        return tz_lazy_node(op, v->rank, v->dims, TZ_OPERANDS(tz_keep(x)));
    }
    if (v->kind == TZ_LAZY_RESHAPE) {
        op.spelling = "Reshape allowzero=1";
        return tz_lazy_node(op, v->rank, v->dims,
                            TZ_OPERANDS(tz_keep(x), tz_lazy_list(TZ_LAZY_SIZES, v->rank, v->dims)));
    }
    int64_t end = v->start + v->dims[v->axis] * v->step;
    op.spelling = "Slice";
    return tz_lazy_node(
        op, v->rank, v->dims,
        TZ_OPERANDS(tz_keep(x), tz_lazy_list(TZ_LAZY_SIZES, 1, &v->start),
                    tz_lazy_list(TZ_LAZY_SIZES, 1, (int64_t[]){end < 0 ? INT64_MIN : end}),
                    tz_lazy_list(TZ_LAZY_CONSTANT, 1, (int64_t[]){v->axis}),
                    tz_lazy_list(TZ_LAZY_SIZES, 1, &v->step)));
}

tazza_expr *tz_lazy_slice_like(const tazza_expr *x, const tazza_expr *slice) {
    int axis = (int)slice->inputs[3]->numbers[0];
    return stepped(x, axis, slice->inputs[1]->numbers[0], slice->inputs[4]->numbers[0],
                   slice->dims[axis]);
}

static tazza_expr *apply(const tazza_expr *x, const view *v) {
    tazza_expr *result = NULL;
    bool empty = !tz_dims_product(v->dims, 0, v->rank);
    if (x->kind == TZ_LAZY_TENSOR)
        result = of_tensor(x, v);
    else if (!empty && x->kind == TZ_LAZY_ELEMENTWISE)
        result = of_elementwise(x, v);
    else if (!empty && x->kind == TZ_LAZY_CONCAT && v->kind == TZ_LAZY_SLICE && x->assignable)
        result = slice_parts(x, v);
    return result ? result : as_operator(x, v);
}

/* ---- The builders ---- */

static tazza_expr *slice(const tazza_expr *x, int axis, int64_t begin, int64_t end, int64_t step) {
    TZ_REFUSE(tz_lazy_check_axis(x, &axis));
    if (end == TAZZA_END) end = x->dims[axis];
    const char *fault = begin < 0 || end < 0 || tz_max(begin, end) > x->dims[axis]
                            ? "is out of range"
                        : begin > end ? "begins past its end"
                        : !step       ? "has a step of 0"
                                      : NULL;
    if (fault)
        return tz_lazy_fail(TAZZA_BAD_SHAPE,
                            "the slice [%" PRId64 ", %" PRId64 ") on axis %d of %s %s", begin, end,
                            axis, tz_lazy_show(x).text, fault);
    return stepped(x, axis, step > 0 ? begin : end - 1, step,
                   tz_ceil_div(end - begin, llabs(tz_max(step, -INT64_MAX))));
}

tazza_expr *tazza_expr_slice(tazza_expr *x, int axis, int64_t begin, int64_t end, int64_t step) {
    return TZ_CONSUMING(slice(x, axis, begin, end, step), x);
}

static tazza_expr *transpose(const tazza_expr *x, int count, const int *axes) {
    if (axes && count != x->rank)
        return tz_lazy_fail(TAZZA_BAD_SHAPE, "cannot transpose %s by %d axes", tz_lazy_show(x).text,
                            count);
    int64_t order[TZ_MAX_RANK];
    unsigned seen = 0;
    for (int i = 0; i < x->rank; i++) {
        int axis = axes ? axes[i] : x->rank - 1 - i;
        TZ_REFUSE(tz_lazy_check_axis(x, &axis));
        if (seen >> axis & 1) return tz_lazy_fail(TAZZA_BAD_SHAPE, "axis %d is repeated", axis);
        seen |= 1U << axis;
        order[i] = axis;
    }
    return permuted(x, order);
}

tazza_expr *tazza_expr_transpose(tazza_expr *x, int count, const int *axes) {
    return TZ_CONSUMING(transpose(x, count, axes), x);
}

static tazza_expr *refuse_shape(const char *verb, const tazza_expr *x, int rank,
                                const int64_t *dims) {
    tazza_expr wanted = {.dtype = x->dtype, .rank = rank, .dims = (int64_t *)dims};
    return tz_lazy_fail(TAZZA_BAD_SHAPE, "cannot %s %s to %s", verb, tz_lazy_show(x).text,
                        tz_lazy_show(&wanted).text);
}

static tazza_expr *reshape(const tazza_expr *x, int rank, const int64_t *dims) {
    int64_t sizes[TZ_MAX_RANK];
    int open = -1;
    for (int axis = 0; dims && axis < rank && axis < TZ_MAX_RANK; axis++) {
        if (dims[axis] == -1 && open < 0) open = axis;
        sizes[axis] = open == axis ? 1 : dims[axis];
    }
    TZ_REFUSE(tz_lazy_check_shape(rank, dims ? sizes : NULL));
    int64_t known = tz_dims_product(sizes, 0, rank);
    if (open < 0 ? known != x->count : !known || x->count % known)
        return refuse_shape("reshape", x, rank, dims);
    if (open >= 0) sizes[open] = x->count / known;
    return reshaped(x, rank, sizes);
}

tazza_expr *tazza_expr_reshape(tazza_expr *x, int rank, const int64_t *dims) {
    return TZ_CONSUMING(reshape(x, rank, dims), x);
}

static tazza_expr *broadcast(const tazza_expr *x, int rank, const int64_t *dims) {
    TZ_REFUSE(tz_lazy_check_shape(rank, dims));
    bool fits = x->rank <= rank;
    for (int back = 1; fits && back <= x->rank; back++)
        fits = x->dims[x->rank - back] == 1 || x->dims[x->rank - back] == dims[rank - back];
    if (!fits) return refuse_shape("broadcast", x, rank, dims);
    if (x->count == tz_dims_product(dims, 0, rank)) return reshaped(x, rank, dims);
    /* Unlike Expand this is elementwise, so it fuses; and `x` keeps its own, smaller shape. */
    if (x->kind != TZ_LAZY_TENSOR)
        return tazza_expr_where(tz_lazy_full(TAZZA_BOOL, 1, rank, dims), tz_keep(x), tz_keep(x));
    tz_data header;
    int64_t strides[TZ_MAX_RANK];
    tz_lazy_header(x, &header);
    tz_byte_strides(&header, rank, strides);
    tazza_expr *result = tz_lazy_view(x, rank, dims, strides, 0);
    if (!result->status) result->assignable = false;
    return result;
}

tazza_expr *tazza_expr_broadcast(tazza_expr *x, int rank, const int64_t *dims) {
    return TZ_CONSUMING(broadcast(x, rank, dims), x);
}
