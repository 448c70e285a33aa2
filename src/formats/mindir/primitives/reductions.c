/* Reductions, running sums and rankings. */
#include <math.h>
#include <string.h>

#include "formats/mindir/call.h"

/* ---- Reductions ---- */

/* With no axes, all are reduced. */
static tz_value *reduce_with(tz_mir_call *c, const char *op, tz_value *x, bool keep) {
    const tz_mir_term *given = tz_mir_find(c, "axis");
    tz_value *axes = given ? tz_mir_vector(c, "axis") : NULL;
    const bool skips = tz_mir_find(c, "skip_mode") && tz_mir_int(c, "skip_mode");
    if (axes && !tz_fact_count(axes->fact)) axes = NULL;
    if (!x->fact->rank || (skips && !axes)) return x;
    return tz_emit(c->b, TZ_IN(x, axes), "%s keepdims=%d noop_with_empty_axes=%d", op, keep, skips);
}

static tz_value *reduce_as_asked(tz_mir_call *c, const char *op, tz_value *x) {
    return reduce_with(c, op, x, tz_mir_int(c, "keep_dims"));
}

/* In the result's type, with int32 for bool. */
static tz_value *operand(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x");
    const tazza_dtype dtype = tz_mir_result_type(c, tz_mir_type(x));
    return tz_mir_cast(c, x, dtype == TAZZA_BOOL ? TAZZA_INT32 : dtype);
}

static tz_value *reduce(tz_mir_call *c) {
    return reduce_as_asked(c, c->rule->spelling, operand(c));
}

/* The sum of the spelling's formula. */
static tz_value *sum_of(tz_mir_call *c) {
    return reduce_as_asked(c, "ReduceSum", FORMULA(c, c->rule->spelling, operand(c)));
}

static tz_value *truths(tz_mir_call *c, const char *formula) {
    return reduce_as_asked(c, "ReduceSum", tz_mir_formula(c, TAZZA_INT64, formula, (tz_inputs){0}));
}

static tz_value *count_true(tz_mir_call *c) { return truths(c, "number(bool(x))"); }
static tz_value *any(tz_mir_call *c) { return tz_mir_cast(c, count_true(c), TAZZA_BOOL); }
static tz_value *all(tz_mir_call *c) {
    return FORMULA(c, "Equal($0, 0)", truths(c, "number(Not(bool(x)))"));
}

static tz_value *norm(tz_mir_call *c) {
    const double p = tz_mir_real(c, "p");
    tz_value *x = FORMULA(c,
                          p == 0   ? "number(bool($0))"
                          : p == 2 ? "square($0)"
                                   : "Abs($0)",
                          operand(c));
    if (isinf(p)) return reduce_as_asked(c, p > 0 ? "ReduceMax" : "ReduceMin", x);
    if (p == 0 || p == 1) return reduce_as_asked(c, "ReduceSum", x);
    if (p == 2) return OP(c, "Sqrt", reduce_as_asked(c, "ReduceSum", x));
    x = reduce_as_asked(c, "ReduceSum", FORMULA(c, "Pow($0, p)", x));
    return FORMULA(c, "Pow($0, Reciprocal(p))", x);
}

static tz_value *floored_norm(tz_mir_call *c) { return FORMULA(c, "Max($0, epsilon)", norm(c)); }

static tz_value *normalize(tz_mir_call *c) {
    tz_value *x = operand(c), *sum = reduce_with(c, "ReduceSum", OP(c, "Mul", x, x), true);
    return FORMULA(c, "Div($0, Sqrt(Max($1, epsilon)))", x, sum);
}

/* The spelling is a formula of the variance. A tuple has the mean too. */
static tz_value *spread(tz_mir_call *c) {
    tz_value *x = operand(c), *mean = reduce_with(c, "ReduceMean", x, true);
    tz_value *squares = reduce_as_asked(c, "ReduceSum", FORMULA(c, "square(Sub($0, $1))", x, mean));
    tz_value *variance = FORMULA(
        c, "Div($0, Max(Sub(Div(number(Size($1)), number(Size($0))), correction), 0))", squares, x);
    tz_value *result = FORMULA(c, c->rule->spelling, variance);
    if (c->declared->kind != TZ_FACT_TUPLE) return result;
    return TUPLE(c, result, reduce_as_asked(c, "ReduceMean", x));
}

static tz_value *distances(tz_mir_call *c) {
    tz_value *gaps = OP(c, "Sub", OP(c, "Unsqueeze", tz_mir_tensor(c, "rows"), INTS(c, -2)),
                        OP(c, "Unsqueeze", tz_mir_tensor(c, "others"), INTS(c, -3)));
    static const tz_mir_rule last_axis = {"", "x p; axis=-1 keep_dims=0", norm, NULL};
    tz_mir_term *in[] = {tz_mir_leaf(c->r, TZ_MIR_TENSOR, gaps), tz_mir_require(c, "p")};
    return norm(&(tz_mir_call){c->r, c->b, &last_axis, c->primitive, in, 2, c->declared, NULL});
}

/* ---- Places of extremes. The spelling is "Max" or "Min". ---- */

static tz_value *find_extreme(tz_mir_call *c, const char *prefix) {
    tz_value *x = tz_mir_tensor(c, "x");
    if (tz_mir_type(x) == TAZZA_BOOL) x = tz_mir_cast(c, x, TAZZA_INT32);
    const bool has_axis = tz_mir_find(c, "axis") && x->fact->rank;
    const int axis = has_axis ? tz_mir_int(c, "axis") : 0;
    const bool keep = has_axis && tz_mir_int(c, "keep_dims");
    if (!has_axis) x = tz_mir_reshape(c, x, INTS(c, -1));
    if (!strcmp(prefix, "Arg"))
        return tz_emit(c->b, TZ_IN(x), "Arg%s axis=%d keepdims=%d", c->rule->spelling, axis, keep);
    return tz_emit(c->b, TZ_IN(x, INTS(c, axis)), "Reduce%s keepdims=%d", c->rule->spelling, keep);
}

static tz_value *place(tz_mir_call *c) { return find_extreme(c, "Arg"); }
static tz_value *place_and_value(tz_mir_call *c) {
    tz_value *index = place(c);
    return TUPLE(c, index, find_extreme(c, "Reduce"));
}
static tz_value *value_and_place(tz_mir_call *c) {
    tz_value *index = place(c);
    return TUPLE(c, find_extreme(c, "Reduce"), index);
}

/* ---- Along an axis ---- */

static tz_value *running(tz_mir_call *c) {
    return tz_emit(c->b, TZ_IN(operand(c), tz_mir_index(c, "axis")), "%s exclusive=%d reverse=%d",
                   c->rule->spelling, tz_mir_int(c, "exclusive"), tz_mir_int(c, "reverse"));
}

/* Each place looks at all up to it, with itself in the stead of those after. Of equal ones the last
 * wins. The spelling is "Max" or "Min". */
static tz_value *running_extreme(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x");
    const int last = tz_mir_rank(c, x, 1) - 1, axis = tz_mir_axis(c, "axis", last + 1);
    x = tz_mir_move_axis(c, x, axis, last);
    tz_value *places = tz_mir_count_to(c, tz_mir_size(c, x, last)),
             *own = tz_mir_along(c, places, 0, 2);
    tz_value *best = tz_emit(c->b, TZ_IN(OP(c, "Gather axis=-1", x, OP(c, "Min", own, places))),
                             "Arg%s axis=-1 keepdims=0 select_last_index=1", c->rule->spelling);
    best = OP(c, "Min", best, places);
    x = tz_mir_move_axis(c, OP(c, "GatherElements axis=-1", x, best), last, axis);
    return TUPLE(c, x, tz_mir_move_axis(c, best, last, axis));
}

static tz_value *softmax(tz_mir_call *c) {
    tz_value *x = operand(c);
    return tz_emit(c->b, TZ_IN(x), "%s axis=%d", c->rule->spelling, tz_mir_int(c, "axis"));
}

/* All of the axis, if there is no k. */
static tz_value **rank_along(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x");
    const int axis = tz_mir_int(c, "axis");
    tz_value *k = tz_mir_find(c, "k") ? tz_mir_vector(c, "k") : JOIN(c, tz_mir_size(c, x, axis));
    return tz_emit_many(c->b, 2, TZ_IN(x, k), "TopK axis=%d largest=%d", axis,
                        tz_mir_int(c, "descending"));
}

static tz_value *top(tz_mir_call *c) {
    return tz_mir_return(c, TZ_MIR_TENSOR, (tz_inputs){rank_along(c), 2});
}
static tz_value *order(tz_mir_call *c) { return rank_along(c)[1]; }

/* The lower of two middle ones. */
static tz_value *median(tz_mir_call *c) {
    const bool is_global = !tz_mir_find(c, "axis") || tz_mir_int(c, "global_median");
    const int axis = is_global ? 0 : tz_mir_int(c, "axis");
    tz_value *x = tz_mir_tensor(c, "x");
    if (is_global) x = tz_mir_reshape(c, x, INTS(c, -1));
    tz_value *k = JOIN(c, FORMULA(c, "Div(Add($0, 1), 2)", tz_mir_size(c, x, axis)));
    tz_value **lower = tz_emit_many(c->b, 2, TZ_IN(x, k), "TopK axis=%d largest=0", axis),
             *found[2];
    tz_value *last = !is_global && tz_mir_int(c, "keep_dims") ? INTS(c, -1) : tz_mir_int64(c, -1);
    for (int i = 0; i < 2; i++)
        found[i] = tz_emit(c->b, TZ_IN(lower[i], last), "Gather axis=%d", axis);
    return c->declared->kind == TZ_FACT_TUPLE ? TUPLE(c, found[0], found[1]) : found[0];
}

static tz_value *in_top(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x"), *last = INTS(c, 1);
    tz_value *own =
        OP(c, "GatherElements axis=1", x, OP(c, "Unsqueeze", tz_mir_vector(c, "targets"), last));
    return FORMULA(c, "Less(ReduceSum[keepdims=0](number(Greater($1, $2)), $0), k)", last, x, own);
}

static tz_value *unique(tz_mir_call *c) {
    tz_value **found = tz_emit_many(c->b, 3, TZ_IN(tz_mir_tensor(c, "x")), "Unique sorted=0");
    return TUPLE(c, found[0], found[2]);
}

/* How many of the sorted bounds come before each value. */
static tz_value *search(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x");
    tz_value *bounds = tz_mir_cast(c, tz_mir_tensor(c, "bounds"), tz_mir_type(x));
    if (tz_mir_find(c, "sorter")) return REFUSE(c, TAZZA_UNSUPPORTED, "a sorter is not supported");
    if (tz_mir_rank(c, bounds, 1) > 1) bounds = OP(c, "Unsqueeze", bounds, INTS(c, -2));
    tz_value *before = OP(c, tz_mir_int(c, "right") ? "LessOrEqual" : "Less", bounds,
                          OP(c, "Unsqueeze", x, INTS(c, -1)));
    return OP(c, "ReduceSum keepdims=0", tz_mir_cast(c, before, TAZZA_INT64), INTS(c, -1));
}

#define ALONG "x axis keep_dims=0"

const tz_mir_rule tz_mir_reductions[] = {
    {"ReduceSum", ALONG " skip_mode", reduce, "ReduceSum"},
    {"SumExt", ALONG " dtype", reduce, "ReduceSum"},
    {"ReduceMean MeanExt", ALONG " dtype", reduce, "ReduceMean"},
    {"ReduceProd ProdExt", ALONG " dtype", reduce, "ReduceProd"},
    {"ReduceMax Max", ALONG, reduce, "ReduceMax"},
    {"ReduceMin Min", ALONG, reduce, "ReduceMin"},
    {"LogSumExp", ALONG, reduce, "ReduceLogSumExp"},
    {"ReduceAll", ALONG, all, NULL},
    {"ReduceAny Any AnyExt", ALONG, any, NULL},
    {"CountNonZero", "x axis|dims; keep_dims=0", count_true, NULL},
    {"Nansum", ALONG " dtype", sum_of, "Where(is_nan($0), 0, $0)"},
    {"L2Loss", "x; keep_dims=0", sum_of, "Mul(square($0), 0.5)"},
    {"EuclideanNorm", ALONG "; p=2", norm, NULL},
    {"LinalgVectorNorm Norm", "x p=2 axis keep_dims=0 dtype", norm, NULL},
    {"LpNorm LpNormV2", "x p=2 axis keep_dims=0 epsilon=1e-12", floored_norm, NULL},
    {"L2Normalize", "x axis epsilon", normalize, NULL},
    {"Cdist", "rows others p=2", distances, NULL},
    {"ReduceStd Std StdMean", "x axis correction|unbiased=1 keep_dims=0", spread, "Sqrt($0)"},
    {"Var VarMean", "x axis correction=1 keep_dims=0", spread, "$0"},
    {"Argmax ArgMax", "x axis; keep_dims=0", place, "Max"},
    {"Argmin ArgMin ArgminV2", "x axis; keep_dims=0", place, "Min"},
    {"ArgMaxExt", ALONG, place, "Max"},
    {"ArgMinExt", ALONG, place, "Min"},
    {"ArgMaxWithValue", ALONG, place_and_value, "Max"},
    {"ArgMinWithValue", ALONG, place_and_value, "Min"},
    {"MaxDim", ALONG, value_and_place, "Max"},
    {"MinDim", ALONG, value_and_place, "Min"},
    {"CumSum", "x axis exclusive=0 reverse=0", running, "CumSum"},
    {"CumsumExt", "x axis dtype; exclusive=0 reverse=0", running, "CumSum"},
    {"CumProd", "x axis exclusive=0 reverse=0", running, "CumProd"},
    {"Cummax", "x axis", running_extreme, "Max"},
    {"Cummin CumminExt", "x axis", running_extreme, "Min"},
    {"Softmax", "x axis=-1", softmax, "Softmax"},
    {"LogSoftmax LogSoftmaxExt", "x axis=-1 dtype", softmax, "LogSoftmax"},
    {"TopK", "x k; axis=-1 descending=1", top, NULL},
    {"TopkExt", "x k axis=-1 descending=1", top, NULL},
    {"Sort SortExt", "x axis=-1 descending=0", top, NULL},
    {"ArgSort", "x axis=-1 descending=0", order, NULL},
    {"Median", "x; axis=0 keep_dims=0 global_median=0", median, NULL},
    {"MedianExt MedianDim", ALONG "; global_median=0", median, NULL},
    {"InTopK", "x targets k", in_top, NULL},
    {"Unique", "x", unique, NULL},
    {"SearchSorted", "bounds x sorter dtype right=0", search, NULL},
    {"Bucketize", "x bounds|boundaries; right=1", search, NULL},
    {0},
};
