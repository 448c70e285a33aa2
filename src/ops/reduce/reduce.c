/* Reductions over any set of axes. */
#include <math.h>

#include "ops/derivatives.h"
#include "ops/math/elementwise.h"

/* ---- Inference ---- */

/* A bit for each axis that is reduced. */
static uint32_t default_axes(const tz_node *node) {
    return tz_attr_int(node, "noop_with_empty_axes") ? 0 : ~0U;
}

/* `*known` is false if the axes are only known in a run. */
static tazza_status infer_axes(tz_infer *cx, uint32_t *mask, bool *known) {
    const tz_fact *axes = cx->in[1];
    int64_t count = axes ? tz_fact_count(axes) : 0;
    *mask = count ? 0 : default_axes(cx->node);
    *known = count != TZ_UNKNOWN;
    for (int64_t i = 0; *known && i < count; i++) {
        tz_dim element = tz_fact_element(axes, i);
        int axis;
        *known = tz_dim_is_const(element);
        if (!*known) break;
        TZ_TRY(tz_infer_axis(cx, element.value, cx->in[0]->rank, &axis));
        *mask |= 1U << axis;
    }
    return TAZZA_OK;
}

static tazza_status infer_unknown_axes(tz_infer *cx, bool keep) {
    const tz_fact *x = cx->in[0];
    if (!keep) { /* several axes may name the same one */
        bool one = tz_fact_count(cx->in[1]) == 1 && x->rank > 0;
        return tz_infer_tensor(cx, 0, x->dtype, one ? x->rank - 1 : TZ_UNKNOWN, NULL);
    }
    tz_dim dims[TZ_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++)
        dims[axis] = tz_dim_is(x->dims[axis], 1) ? x->dims[axis] : tz_dim_unknown();
    return tz_infer_tensor(cx, 0, x->dtype, x->rank, dims);
}

/* How a reduction combines symbolic elements. */
typedef tz_dim dim_fold(tz_arena *arena, tz_dim a, tz_dim b);

static void fold_elements(tz_infer *cx, uint32_t mask, dim_fold *fold) {
    const tz_fact *x = cx->in[0];
    int64_t dims[TZ_MAX_RANK], index[TZ_MAX_RANK] = {0};
    if (!x->elements || !tz_is_signed(x->dtype) || tz_fact_count(x) <= 0) return;
    tz_dim *elements = tz_output_elements(cx);
    if (!elements || !tz_fact_is_static(x, dims)) return;
    bool started[TZ_MAX_ELEMENTS] = {0};
    int64_t from = 0;
    do {
        int64_t to = 0;
        for (int axis = 0; axis < x->rank; axis++)
            if (!(mask >> axis & 1)) to = to * dims[axis] + index[axis];
        tz_dim next = tz_fact_element(x, from++);
        if (started[to]) next = fold(cx->arena, elements[to], next);
        elements[to] = tz_dim_within(cx->arena, next, x->dtype);
        started[to] = true;
    } while (tz_next_index(x->rank, dims, index));
}

static tazza_status infer_reduction(tz_infer *cx, dim_fold *fold) {
    const tz_fact *x = cx->in[0];
    bool keep = tz_attr_int(cx->node, "keepdims"), known;
    TZ_TRY(tz_infer_rank(cx, 1, 0, 1));
    if (x->rank == TZ_UNKNOWN) {
        bool all = (!cx->in[1] || !tz_fact_count(cx->in[1])) && default_axes(cx->node);
        return tz_infer_tensor(cx, 0, x->dtype, all && !keep ? 0 : TZ_UNKNOWN, NULL);
    }
    uint32_t mask;
    TZ_TRY(infer_axes(cx, &mask, &known));
    if (!known) return infer_unknown_axes(cx, keep);
    tz_dim dims[TZ_MAX_RANK];
    int rank = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        bool reduced = mask >> axis & 1;
        if (keep || !reduced) dims[rank++] = reduced ? tz_dim_of(1) : x->dims[axis];
    }
    TZ_TRY(tz_infer_tensor(cx, 0, x->dtype, rank, dims));
    if (fold) fold_elements(cx, mask, fold);
    return TAZZA_OK;
}

/* ---- Kernels ---- */

/* The input with its reduced axes last, so that each result comes from one run of elements. */
static tz_data gather_runs(const tz_call *call) {
    const tz_data *x = call->in[0], *axes = call->in[1];
    uint32_t mask = axes && axes->count ? 0 : default_axes(call->node);
    for (int64_t i = 0; axes && i < axes->count; i++)
        mask |= 1U << tz_axis(tz_get_i64(axes, i), x->rank);
    size_t size = tazza_dtype_size(x->dtype);
    int64_t dense[TZ_MAX_RANK], strides[TZ_MAX_RANK];
    tz_dense_strides(x->rank, x->dims, (int64_t)size, dense);
    tz_data runs = *x;
    bool moved = false;
    int to = 0;
    for (uint32_t reduced = 0; reduced < 2; reduced++)
        for (int axis = 0; axis < x->rank; axis++) {
            if ((mask >> axis & 1) != reduced) continue;
            moved |= to != axis;
            runs.dims[to] = x->dims[axis];
            strides[to++] = dense[axis];
        }
    if (!moved) return runs;
    runs.data = tz_arena_take(call->scratch, (size_t)x->count, size);
    tz_copy_strided(x->rank, runs.dims, size, runs.data, NULL, x->data, strides);
    return runs;
}

typedef double real_fold(const double *x, int64_t n);
typedef uint64_t integer_fold(const uint64_t *x, int64_t n, tazza_dtype dtype);

/* Integers go through `real` if `integer` is NULL. */
static tazza_status reduce(const tz_call *call, real_fold *real, integer_fold *integer) {
    const tz_data *y = call->out[0];
    tz_data runs = gather_runs(call);
    int64_t n = runs.count / y->count;
    void *run = tz_arena_take(call->scratch, (size_t)n, sizeof(double));
    bool exact = integer && !tz_is_float(y->dtype);
    for (int64_t i = 0; i < y->count; i++) {
        if (exact) {
            tz_load_integers(&runs, i * n, 1, n, run);
            tz_set_i64(y, i, (int64_t)integer(run, n, y->dtype));
        } else {
            tz_load_reals(&runs, i * n, 1, n, run);
            tz_set_f64(y, i, real(run, n));
        }
    }
    return TAZZA_OK;
}

/* These define a fold from its first `total`, and its next one in terms of that and x[i]. */
#define REAL_FOLD(name, first, next)                    \
    static double name(const double *x, int64_t n) {    \
        double total = first;                           \
        for (int64_t i = 0; i < n; i++) total = (next); \
        return total;                                   \
    }
#define INTEGER_FOLD(name, first, next)                                     \
    static uint64_t name(const uint64_t *x, int64_t n, tazza_dtype dtype) { \
        (void)dtype;                                                        \
        uint64_t total = first;                                             \
        for (int64_t i = 0; i < n; i++) total = (next);                     \
        return total;                                                       \
    }

static bool is_below(uint64_t a, uint64_t b, tazza_dtype dtype) {
    return dtype == TAZZA_UINT64 ? a < b : (int64_t)a < (int64_t)b;
}

static uint64_t highest_integer(tazza_dtype dtype) {
    return dtype == TAZZA_BOOL ? 1
                               : UINT64_MAX >> (64 - tz_dtype(dtype)->bits + tz_is_signed(dtype));
}

static uint64_t lowest_integer(tazza_dtype dtype) {
    return tz_is_signed(dtype) ? ~highest_integer(dtype) : 0;
}

REAL_FOLD(sum_real, 0, total + x[i])
REAL_FOLD(prod_real, 1, (total * x[i]))
REAL_FOLD(l1_real, 0, total + fabs(x[i]))
REAL_FOLD(sum_square_real, 0, total + x[i] * x[i])
REAL_FOLD(max_real, -INFINITY, x[i] > total || isnan(x[i]) ? x[i] : total)
REAL_FOLD(min_real, INFINITY, x[i] < total || isnan(x[i]) ? x[i] : total)
INTEGER_FOLD(sum_integer, 0, total + x[i])
INTEGER_FOLD(prod_integer, 1, (total * x[i]))
INTEGER_FOLD(l1_integer, 0, is_below(x[i], 0, dtype) ? total - x[i] : total + x[i])
INTEGER_FOLD(sum_square_integer, 0, total + x[i] * x[i])
INTEGER_FOLD(max_integer, lowest_integer(dtype), is_below(total, x[i], dtype) ? x[i] : total)
INTEGER_FOLD(min_integer, highest_integer(dtype), is_below(x[i], total, dtype) ? x[i] : total)

static double mean_real(const double *x, int64_t n) { return sum_real(x, n) / (double)n; }
static double l2_real(const double *x, int64_t n) { return sqrt(sum_square_real(x, n)); }
static double log_sum_real(const double *x, int64_t n) { return log(sum_real(x, n)); }

static uint64_t mean_integer(const uint64_t *x, int64_t n, tazza_dtype dtype) {
    uint64_t sum = sum_integer(x, n, dtype);
    if (!n) return 0;
    return tz_is_signed(dtype) ? (uint64_t)((int64_t)sum / n) : sum / (uint64_t)n;
}

static double log_sum_exp_real(const double *x, int64_t n) {
    double peak = max_real(x, n), sum = 0;
    if (!isfinite(peak)) return peak;
    for (int64_t i = 0; i < n; i++) sum += exp(x[i] - peak);
    return peak + log(sum);
}

/* ---- Gradients ---- */

/* A reduction with its axes kept, so that the result and its gradient broadcast over the input. */
typedef struct reduction {
    tz_value *x, *y, *dy;
    tz_value *axes; /* NULL for all */
} reduction;

static tz_value *distinct_axes(tz_grad *g) {
    const tz_data *listed = g->in[1]->fact->value;
    if (!listed) return tz_binary(g, "Reshape", g->in[1], TZ_INTS(g->b, -1));
    uint32_t mask = 0;
    for (int64_t i = 0; i < listed->count; i++)
        mask |= 1U << tz_axis(tz_get_i64(listed, i), g->in[0]->fact->rank);
    return tz_emit_axes(g->b, mask);
}

static reduction reduction_of(tz_grad *g) {
    reduction r = {g->in[0], g->out[0], g->dout[0], g->in[1]};
    if (!r.axes || !tz_fact_count(r.axes->fact)) {
        r.axes = default_axes(g->node) ? NULL : tz_emit_ints(g->b, NULL, 0);
    } else if (!tz_attr_int(g->node, "keepdims")) {
        tz_value *dropped = distinct_axes(g);
        r.y = tz_binary(g, "Unsqueeze", r.y, dropped);
        r.dy = tz_binary(g, "Unsqueeze", r.dy, dropped);
    }
    return r;
}

static tz_value *reduce_again(tz_grad *g, const reduction *r, const char *op, tz_value *x) {
    return tz_emit(g->b, TZ_IN(x, r->axes), "%s noop_with_empty_axes=%d", op,
                   r->axes && !default_axes(g->node));
}

static tz_value *count_where(tz_grad *g, const reduction *r, tz_value *condition) {
    return reduce_again(g, r, "ReduceSum", tz_emit_as(g->b, condition, r->x->fact->dtype));
}

static tz_value *mean_share(tz_grad *g, const reduction *r) {
    const tazza_dtype dtype = tz_working_type(r->x->fact->dtype);
    tz_value *results = tz_with(g, "Max", tz_count_of(g, g->out[0], ~0U, TAZZA_INT64), 1);
    tz_value *count = tz_div(g, tz_count_of(g, r->x, ~0U, TAZZA_INT64), results);
    tz_value *share = tz_div(g, tz_emit_as(g->b, r->dy, dtype), tz_emit_as(g->b, count, dtype));
    return tz_emit_as(g->b, share, r->x->fact->dtype);
}

static tz_value *extreme_share(tz_grad *g, const reduction *r) {
    tz_value *chosen = tz_binary(g, "Equal", r->x, r->y), *d = r->dy;
    if (!tz_attr_is(g->node, "ties", "all")) d = tz_div(g, d, count_where(g, r, chosen));
    return tz_where(g, chosen, d, NULL);
}

/* Without dividing by a factor that is zero. */
static tz_value *product_of_others(tz_grad *g, const reduction *r) {
    tz_value *is_zero = tz_with(g, "Equal", r->x, 0);
    tz_value *factors = tz_where(g, is_zero, tz_scalar_like(g, r->x, 1), r->x);
    tz_value *is_alone = tz_binary(g, "Equal", count_where(g, r, is_zero),
                                   tz_emit_as(g->b, is_zero, r->x->fact->dtype));
    return tz_where(g, is_alone, tz_div(g, reduce_again(g, r, "ReduceProd", factors), factors),
                    NULL);
}

/* Defines ID_gradient, from a formula in `r` that broadcasts to the input. */
#define REDUCTION_GRADIENT(id, formula)                \
    static void id##_gradient(tz_grad *g) {            \
        const reduction r = reduction_of(g);           \
        tz_grad_add(g, 0, tz_spread(g, formula, r.x)); \
    }

REDUCTION_GRADIENT(sum, r.dy)
REDUCTION_GRADIENT(prod, tz_mul(g, r.dy, product_of_others(g, &r)))
REDUCTION_GRADIENT(mean, mean_share(g, &r))
REDUCTION_GRADIENT(max, extreme_share(g, &r))
REDUCTION_GRADIENT(min, extreme_share(g, &r))
REDUCTION_GRADIENT(l1, tz_mul(g, r.dy, tz_unary(g, "Sign", r.x)))
REDUCTION_GRADIENT(l2, tz_mul(g, tz_div_or_zero(g, r.dy, r.y), r.x))
REDUCTION_GRADIENT(sum_square, tz_mul(g, tz_add(g, r.dy, r.dy), r.x))
REDUCTION_GRADIENT(log_sum, tz_div(g, r.dy, tz_unary(g, "Exp", r.y)))
REDUCTION_GRADIENT(log_sum_exp, tz_mul(g, r.dy, tz_unary(g, "Exp", tz_sub(g, r.x, r.y))))

/* ---- Operators ---- */

#define REDUCTION(id, op_name, op_schema, integer, symbolic, what, more_attributes)             \
    static tazza_status id##_infer(tz_infer *cx) { return infer_reduction(cx, symbolic); }      \
    static tazza_status id##_reference(const tz_call *call) {                                   \
        return reduce(call, id##_real, integer);                                                \
    }                                                                                           \
    const tz_op tz_op_reduce_##id = {                                                           \
        .name = (op_name),                                                                      \
        .schema = (op_schema),                                                                  \
        .attributes = "keepdims: int = 1, noop_with_empty_axes: int = 0" more_attributes,       \
        .doc = what " With no axes it reduces all of them, or with noop_with_empty_axes none.", \
        .flags = TZ_OP_ANY_RANK,                                                                \
        .shape_inputs = TZ_INPUT(1),                                                            \
        .infer = id##_infer,                                                                    \
        .reference = id##_reference,                                                            \
        .gradient = TZ_GRADIENT(id##_gradient),                                                 \
    }

static const char numbers[] = "(data: T, axes?: int64) -> (reduced: T); T: number";
static const char ordered[] = "(data: T, axes?: int64) -> (reduced: T); T: number|bool";

REDUCTION(sum, "ReduceSum", numbers, sum_integer, tz_dim_add, "The sum along the axes.", "");
REDUCTION(prod, "ReduceProd", numbers, prod_integer, tz_dim_mul, "The product along the axes.", "");
REDUCTION(mean, "ReduceMean", numbers, mean_integer, NULL,
          "The mean along the axes; truncated for integers.", "");
REDUCTION(max, "ReduceMax", ordered, max_integer, tz_dim_max,
          "The greatest element along the axes, or NaN if there is one.",
          TZ_IF_GRADIENTS(", " TZ_TIES));
REDUCTION(min, "ReduceMin", ordered, min_integer, tz_dim_min,
          "The least element along the axes, or NaN if there is one.",
          TZ_IF_GRADIENTS(", " TZ_TIES));
REDUCTION(l1, "ReduceL1", numbers, l1_integer, NULL, "The sum of magnitudes along the axes.", "");
REDUCTION(l2, "ReduceL2", numbers, NULL, NULL, "The Euclidean norm along the axes.", "");
REDUCTION(sum_square, "ReduceSumSquare", numbers, sum_square_integer, NULL,
          "The sum of squares along the axes.", "");
REDUCTION(log_sum, "ReduceLogSum", numbers, NULL, NULL, "log(sum(x)) along the axes.", "");
REDUCTION(log_sum_exp, "ReduceLogSumExp", numbers, NULL, NULL,
          "log(sum(exp(x))) along the axes, computed without overflow.", "");
