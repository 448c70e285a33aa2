/* Reductions and matrix products. */
#include <math.h>

#include "expr/elementwise.h"

static const struct {
    const char *name, *spelling;
    bool needs_elements;
    double of_nothing;
} reductions[] = {
    [TAZZA_SUM] = {"sum", "ReduceSum keepdims=", false, 0},
    [TAZZA_PROD] = {"prod", "ReduceProd keepdims=", false, 1},
    [TAZZA_MEAN] = {"mean", "ReduceMean keepdims=", false, NAN},
    [TAZZA_MIN] = {"min", "ReduceMin keepdims=", .needs_elements = true},
    [TAZZA_MAX] = {"max", "ReduceMax keepdims=", .needs_elements = true},
    [TAZZA_ANY] = {"any", "ReduceMax keepdims=", false, 0},
    [TAZZA_ALL] = {"all", "ReduceMin keepdims=", false, 1},
    [TAZZA_ARGMIN] = {"argmin", "ArgMin keepdims=0 axis=", .needs_elements = true},
    [TAZZA_ARGMAX] = {"argmax", "ArgMax keepdims=0 axis=", .needs_elements = true},
};

static tazza_dtype working_type(tazza_reduction op, tazza_dtype dtype) {
    switch (op) {
    case TAZZA_SUM:
    case TAZZA_PROD:
        return tz_is_float(dtype) ? dtype : tz_is_unsigned(dtype) ? TAZZA_UINT64 : TAZZA_INT64;
    case TAZZA_MEAN: return tz_is_float(dtype) ? dtype : TAZZA_FLOAT64;
    case TAZZA_ANY:
    case TAZZA_ALL: return TAZZA_BOOL;
    case TAZZA_ARGMIN:
    case TAZZA_ARGMAX: return dtype == TAZZA_BOOL ? TAZZA_UINT8 : dtype;
    default: return dtype;
    }
}

/* The operator takes one axis, so any other number of them is first made into one. */
static tazza_expr *find_extreme(tazza_reduction op, const tazza_expr *x, unsigned mask) {
    int order[TZ_MAX_RANK], kept = 0, reduced = 0;
    int64_t dims[TZ_MAX_RANK + 1], length = 1, along = 0;
    for (int axis = 0; axis < x->rank; axis++)
        if (!(mask >> axis & 1)) dims[kept] = x->dims[axis], order[kept++] = axis;
    for (int axis = 0; axis < x->rank; axis++)
        if (mask >> axis & 1) length *= x->dims[axis], along = order[kept + reduced++] = axis;
    tazza_expr *input = tz_lazy_as(x, working_type(op, x->dtype));
    if (reduced != 1) {
        dims[along = kept] = length;
        input = tazza_expr_reshape(tazza_expr_transpose(input, x->rank, order), kept + 1, dims);
    }
    return tz_lazy_node(
        (tz_lazy_operator){TZ_LAZY_OTHER, reductions[op].spelling, TAZZA_INT64, 1, &along}, kept,
        dims, TZ_OPERANDS(input));
}

static tazza_expr *reduce(tazza_reduction op, const tazza_expr *x, int count, const int *axes,
                          bool keep) {
    if ((size_t)op >= TZ_COUNT(reductions))
        return tz_lazy_fail(TAZZA_BAD_ARGUMENT, "%d is not a reduction", (int)op);
    unsigned mask = axes ? 0 : ~0U;
    for (int i = 0; axes && i < count; i++) {
        int axis = axes[i];
        TZ_REFUSE(tz_lazy_check_axis(x, &axis));
        if (mask >> axis & 1) return tz_lazy_fail(TAZZA_BAD_SHAPE, "axis %d is repeated", axis);
        mask |= 1U << axis;
    }
    int64_t dims[TZ_MAX_RANK], reduced[TZ_MAX_RANK];
    int rank = 0, reduced_count = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        bool goes = mask >> axis & 1;
        if (goes && !x->dims[axis] && reductions[op].needs_elements)
            return tz_lazy_fail(TAZZA_BAD_SHAPE, "cannot take the %s of %s along its empty axis %d",
                                reductions[op].name, tz_lazy_show(x).text, axis);
        if (goes) reduced[reduced_count++] = axis;
        if (keep || !goes) dims[rank++] = goes ? 1 : x->dims[axis];
    }
    if (op == TAZZA_ARGMIN || op == TAZZA_ARGMAX)
        return tazza_expr_reshape(find_extreme(op, x, mask), rank, dims);
    tazza_dtype dtype = working_type(op, x->dtype);
    if (!x->count) return tz_lazy_full(dtype, reductions[op].of_nothing, rank, dims);
    if (!reduced_count) return tz_lazy_value(tz_lazy_as(x, dtype));
    return tz_lazy_node(
        (tz_lazy_operator){TZ_LAZY_OTHER, reductions[op].spelling, dtype, 1, (int64_t[]){keep}},
        rank, dims,
        TZ_OPERANDS(tz_lazy_as(x, dtype), tz_lazy_list(TZ_LAZY_CONSTANT, reduced_count, reduced)));
}

tazza_expr *tazza_expr_reduce(tazza_reduction op, tazza_expr *x, int count, const int *axes,
                              bool keep_axes) {
    return TZ_CONSUMING(reduce(op, x, count, axes, keep_axes), x);
}

static tazza_expr *matmul(tazza_expr *a, tazza_expr *b) {
    int64_t dims[TZ_MAX_RANK];
    int rank = 0;
    if (!a->rank || !b->rank || a->dims[a->rank - 1] != b->dims[tz_max(b->rank - 2, 0)] ||
        !tz_lazy_broadcast(&rank, dims, (int)tz_max(a->rank - 2, 0), a->dims) ||
        !tz_lazy_broadcast(&rank, dims, (int)tz_max(b->rank - 2, 0), b->dims))
        return tz_lazy_fail(TAZZA_BAD_SHAPE, "cannot multiply %s by %s", tz_lazy_show(a).text,
                            tz_lazy_show(b).text);
    if (a->rank > 1) dims[rank++] = a->dims[a->rank - 2];
    if (b->rank > 1) dims[rank++] = b->dims[b->rank - 1];
    tazza_dtype dtype = tz_lazy_promote(TZ_OPERANDS(a, b));
    tazza_dtype working = dtype == TAZZA_BOOL ? TAZZA_FLOAT32 : dtype;
    if (!a->count || !b->count) return tz_lazy_full(dtype, 0, rank, dims);
    return tazza_expr_cast(
        tz_lazy_node((tz_lazy_operator){TZ_LAZY_PRODUCT, "MatMul", .dtype = working}, rank, dims,
                     TZ_OPERANDS(tz_lazy_as(a, working), tz_lazy_as(b, working))),
        dtype);
}

tazza_expr *tazza_expr_matmul(tazza_expr *a, tazza_expr *b) {
    return TZ_CONSUMING(matmul(a, b), a, b);
}
