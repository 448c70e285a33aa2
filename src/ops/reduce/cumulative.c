/* Running totals along an axis. */
#include <math.h>
#include <string.h>

#include "ops/derivatives.h"
#include "ops/reduce/lines.h"

typedef enum accumulation { SUM, PRODUCT, LOG_SUM_EXP } accumulation;

static double log_add_exp(double a, double b) {
    if (a == b) return a + M_LN2; /* infinities too */
    return (a > b ? a : b) + log1p(exp(-fabs(a - b)));
}

/* Runs `statement` on each element `v[i]` of a line but the first, after `v[before]`. */
#define EACH_LATER(statement)                                                   \
    for (int64_t first = origin; first < origin + x->count; first += block)     \
        for (int64_t n = lines.step; n < block; n++) {                          \
            const int64_t i = first + sign * n, before = i - sign * lines.step; \
            statement;                                                          \
        }

/* In 64 bits, and on neighbouring lines side by side. */
static void accumulate(const tz_call *call, int axis, accumulation how) {
    const tz_data *x = call->in[0], *y = call->out[0];
    const bool reverse = tz_attr_int(call->node, "reverse"), real = tz_is_float(x->dtype);
    const tz_lines lines = tz_lines_of(x, axis);
    const int64_t block = lines.length * lines.step, sign = reverse ? -1 : 1;
    const int64_t origin = reverse ? block - 1 : 0;
    const bool multiplies = how == PRODUCT;
    double *reals = real ? tz_widen_f64(call->scratch, x) : NULL;
    uint64_t *integers = real ? NULL : (uint64_t *)tz_widen_i64(call->scratch, x);
    for (int64_t at = 0; tz_attr_int(call->node, "exclusive") && at < x->count; at += block) {
        uint64_t *start = (real ? (uint64_t *)reals : integers) + at;
        memmove(start + (reverse ? 0 : lines.step), start + (reverse ? lines.step : 0),
                (size_t)(block - lines.step) * sizeof *start);
        for (int64_t n = 0; n < lines.step; n++)
            if (real)
                reals[at + origin + sign * n] = how == LOG_SUM_EXP ? -INFINITY : (double)multiplies;
            else
                integers[at + origin + sign * n] = multiplies;
    }
    if (real && how == LOG_SUM_EXP) {
        EACH_LATER(reals[i] = log_add_exp(reals[before], reals[i]))
    } else if (real) {
        EACH_LATER(reals[i] = multiplies ? reals[before] * reals[i] : reals[before] + reals[i])
    } else {
        EACH_LATER(integers[i] =
                       multiplies ? integers[before] * integers[i] : integers[before] + integers[i])
        tz_store_integers(y, 0, y->count, (int64_t *)integers);
    }
    if (real) tz_store_reals(y, 0, y->count, reals);
}

static tazza_status cumulative_infer(tz_infer *cx) {
    TZ_TRY(tz_infer_single(cx, 1));
    TZ_TRY(tz_infer_rank(cx, 0, 1, TZ_MAX_RANK));
    tz_dim given = tz_fact_element(cx->in[1], 0);
    int axis;
    if (tz_dim_is_const(given) && cx->in[0]->rank != TZ_UNKNOWN)
        TZ_TRY(tz_infer_axis(cx, given.value, cx->in[0]->rank, &axis));
    return tz_infer_same(cx);
}

static tazza_status accumulate_along_input(const tz_call *call, accumulation how) {
    int64_t axis = tz_get_i64(call->in[1], 0);
    int rank = call->in[0]->rank;
    if (axis < -rank || axis >= rank)
        return tz_call_fail(call, TAZZA_BAD_DATA, "axis %lld is outside [%d, %d]", (long long)axis,
                            -rank, rank - 1);
    accumulate(call, tz_axis(axis, rank), how);
    return TAZZA_OK;
}

static tazza_status cum_sum_reference(const tz_call *call) {
    return accumulate_along_input(call, SUM);
}

static tazza_status cum_prod_reference(const tz_call *call) {
    return accumulate_along_input(call, PRODUCT);
}

static const char schema[] = "(x: T, axis: index) -> (y: T); T: number";
static const char attributes[] = "exclusive: int = 0, reverse: int = 0";

/* For each element, the sum of `d` over the totals that it is part of. */
static tz_value *sum_back(tz_grad *g, tz_value *d) {
    return tz_emit(g->b, TZ_IN(d, g->in[1]), "CumSum exclusive=%d reverse=%d",
                   tz_attr_int(g->node, "exclusive") != 0, !tz_attr_int(g->node, "reverse"));
}

TZ_SLOPE(cum_sum, sum_back(g, dy))

const tz_op tz_op_cum_sum = {
    .name = "CumSum",
    .schema = schema,
    .attributes = attributes,
    .doc = "Running sums along an axis. exclusive leaves each element out of its own sum, and "
           "reverse starts from the end.",
    .flags = TZ_OP_ANY_RANK,
    .infer = cumulative_infer,
    .reference = cum_sum_reference,
    .gradient = TZ_GRADIENT(cum_sum_gradient),
};

/* The first zero of a line cannot be divided out, so the products are taken again without it. */
static void cum_prod_gradient(tz_grad *g) {
    tz_value *x = g->in[0], *dy = g->dout[0];
    tz_value *zeros = tz_emit_as(g->b, tz_with(g, "Equal", x, 0), x->fact->dtype);
    tz_value *seen = tz_emit_with(g->b, &tz_op_cum_sum, TZ_IN(zeros, g->in[1]), g->node, "reverse");
    tz_value *first = tz_where(g, tz_with(g, "Equal", seen, 1), zeros, NULL);
    tz_value *without = tz_grad_again(g, TZ_IN(tz_add(g, x, first), g->in[1]));
    tz_grad_add(g, 0,
                tz_add(g, tz_div_or_zero(g, sum_back(g, tz_mul(g, dy, g->out[0])), x),
                       tz_mul(g, first, sum_back(g, tz_mul(g, dy, without)))));
}

const tz_op tz_op_cum_prod = {
    .name = "CumProd",
    .schema = schema,
    .attributes = attributes,
    .doc = "Running products along an axis, with the options of CumSum.",
    .flags = TZ_OP_ANY_RANK,
    .infer = cumulative_infer,
    .reference = cum_prod_reference,
    .gradient = TZ_GRADIENT(cum_prod_gradient),
};

static tazza_status log_cum_sum_exp_infer(tz_infer *cx) {
    int axis;
    TZ_TRY(tz_infer_axis(cx, tz_attr_int(cx->node, "axis"), cx->in[0]->rank, &axis));
    return tz_infer_same(cx);
}

static tazza_status log_cum_sum_exp_reference(const tz_call *call) {
    int axis = tz_axis(tz_attr_int(call->node, "axis"), call->in[0]->rank);
    accumulate(call, axis, LOG_SUM_EXP);
    return TAZZA_OK;
}

static tz_value *emit_flipped(tz_grad *g, tz_value *x) {
    tz_value *back = TZ_INTS(g->b, -1), *axis = TZ_INTS(g->b, tz_attr_int(g->node, "axis"));
    return tz_emit(g->b, TZ_IN(x, back, TZ_INTS(g->b, INT64_MIN), axis, back), "Slice");
}

/* The sum of d * exp(x - y) over this and later places, for positive d, without overflow. */
static tz_value *sum_shares(tz_grad *g, tz_value *d) {
    tz_value *logs = tz_sub(g, tz_unary(g, "Log", tz_unary(g, "Relu", d)), g->out[0]);
    tz_value *totals = emit_flipped(g, tz_grad_again(g, TZ_IN(emit_flipped(g, logs))));
    return tz_unary(g, "Exp", tz_add(g, g->in[0], totals));
}

TZ_SLOPE(log_cum_sum_exp, tz_sub(g, sum_shares(g, dy), sum_shares(g, tz_unary(g, "Neg", dy))))

const tz_op tz_op_log_cum_sum_exp = {
    .name = "LogCumSumExp",
    .schema = "(X: T) -> (Y: T); T: float",
    .attributes = "axis: int = 0",
    .doc = "The logarithm of the running sums of exp(x) along an axis, computed without overflow.",
    .infer = log_cum_sum_exp_infer,
    .reference = log_cum_sum_exp_reference,
    .gradient = TZ_GRADIENT(log_cum_sum_exp_gradient),
};
