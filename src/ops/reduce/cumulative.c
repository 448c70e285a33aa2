/* Running totals along an axis. */
#include <math.h>

#include "ops/derivatives.h"
#include "ops/reduce/lines.h"

typedef struct accumulation {
    double start;
    double (*real)(double total, double x);
    uint64_t (*integer)(uint64_t total, uint64_t x);
} accumulation;

static void accumulate(const tz_call *call, int axis, const accumulation *how) {
    const tz_data *x = call->in[0], *y = call->out[0];
    bool reverse = tz_attr_int(call->node, "reverse"), real = tz_is_float(x->dtype);
    int64_t lag = tz_attr_int(call->node, "exclusive") != 0;
    tz_lines lines = tz_lines_of(x, axis);
    int64_t step = reverse ? -lines.step : lines.step;
    for (int64_t line = 0; line < lines.count; line++) {
        int64_t at = tz_line_start(lines, line) + (reverse ? (lines.length - 1) * lines.step : 0);
        double total = how->start;
        uint64_t whole = real ? 0 : (uint64_t)how->start;
        for (int64_t i = 0; i < lines.length; i++, at += step) {
            if (real) {
                if (i >= lag) total = how->real(total, tz_get_f64(x, at - lag * step));
                tz_set_f64(y, at, total);
            } else {
                if (i >= lag) whole = how->integer(whole, (uint64_t)tz_get_i64(x, at - lag * step));
                tz_set_i64(y, at, (int64_t)whole);
            }
        }
    }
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

static tazza_status accumulate_along_input(const tz_call *call, const accumulation *how) {
    int64_t axis = tz_get_i64(call->in[1], 0);
    int rank = call->in[0]->rank;
    if (axis < -rank || axis >= rank)
        return tz_call_fail(call, TAZZA_BAD_DATA, "axis %lld is outside [%d, %d]", (long long)axis,
                            -rank, rank - 1);
    accumulate(call, tz_axis(axis, rank), how);
    return TAZZA_OK;
}

static double add_real(double a, double b) { return a + b; }
static double mul_real(double a, double b) { return a * b; }
static uint64_t add_integer(uint64_t a, uint64_t b) { return a + b; }
static uint64_t mul_integer(uint64_t a, uint64_t b) { return a * b; }

static tazza_status cum_sum_reference(const tz_call *call) {
    return accumulate_along_input(call, &(accumulation){0, add_real, add_integer});
}

static tazza_status cum_prod_reference(const tz_call *call) {
    return accumulate_along_input(call, &(accumulation){1, mul_real, mul_integer});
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

static double log_add_exp(double a, double b) {
    if (a == b) return a + M_LN2; /* infinities too */
    return (a > b ? a : b) + log1p(exp(-fabs(a - b)));
}

static tazza_status log_cum_sum_exp_infer(tz_infer *cx) {
    int axis;
    TZ_TRY(tz_infer_axis(cx, tz_attr_int(cx->node, "axis"), cx->in[0]->rank, &axis));
    return tz_infer_same(cx);
}

static tazza_status log_cum_sum_exp_reference(const tz_call *call) {
    int axis = tz_axis(tz_attr_int(call->node, "axis"), call->in[0]->rank);
    accumulate(call, axis, &(accumulation){-INFINITY, log_add_exp, add_integer});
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
