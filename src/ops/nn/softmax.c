/* Operators that transform each line along one axis on its own. */
#include <math.h>

#include "ops/derivatives.h"

static tazza_status line_infer(tz_infer *cx) {
    int axis = 0;
    TZ_TRY(tz_infer_axis(cx, tz_attr_int(cx->node, "axis"), cx->in[0]->rank, &axis));
    return tz_infer_same(cx);
}

typedef void line_function(const tz_node *node, double *line, int64_t length);

static tazza_status map_lines(const tz_call *call, line_function *function) {
    const tz_data *x = call->in[0];
    int axis = tz_axis(tz_attr_int(call->node, "axis"), x->rank);
    int64_t length = x->dims[axis], step = tz_dims_product(x->dims, axis + 1, x->rank);
    double *values = tz_widen_f64(call->scratch, x), *line = TZ_NEW(call->scratch, double, length);
    for (int64_t block = 0; block < x->count; block += length * step)
        for (int64_t first = block; first < block + step; first++) {
            for (int64_t i = 0; i < length; i++) line[i] = values[first + i * step];
            function(call->node, line, length);
            for (int64_t i = 0; i < length; i++) values[first + i * step] = line[i];
        }
    tz_narrow_f64(call->out[0], values);
    return TAZZA_OK;
}

/* The first NaN, or else the first of the greatest. */
static int64_t find_peak(const double *line, int64_t length) {
    int64_t peak = 0;
    for (int64_t i = 1; i < length && !isnan(line[peak]); i++)
        if (!(line[i] <= line[peak])) peak = i;
    return peak;
}

static void softmax_line(const tz_node *node, double *line, int64_t length) {
    (void)node;
    double peak = line[find_peak(line, length)], sum = 0;
    for (int64_t i = 0; i < length; i++) sum += line[i] = exp(line[i] - peak);
    for (int64_t i = 0; i < length; i++) line[i] /= sum;
}

/* The peak's 1 stays out of the sum, where it would swallow the small terms. */
static void log_softmax_line(const tz_node *node, double *line, int64_t length) {
    (void)node;
    int64_t at = find_peak(line, length);
    double peak = line[at], others = 0;
    for (int64_t i = 0; i < length; i++) {
        line[i] -= peak;
        others += i == at ? line[i] : exp(line[i]); /* 0, or NaN for an infinite peak */
    }
    double shift = log1p(others);
    for (int64_t i = 0; i < length; i++) line[i] -= shift;
}

static void hardmax_line(const tz_node *node, double *line, int64_t length) {
    (void)node;
    int64_t peak = find_peak(line, length);
    for (int64_t i = 0; i < length; i++) line[i] = i == peak;
}

static void lp_normalize_line(const tz_node *node, double *line, int64_t length) {
    bool euclidean = tz_attr_int(node, "p") == 2;
    double norm = 0;
    for (int64_t i = 0; i < length; i++)
        norm = euclidean ? hypot(norm, line[i]) : norm + fabs(line[i]);
    for (int64_t i = 0; norm != 0 && i < length; i++) line[i] /= norm;
}

static tazza_status softmax_reference(const tz_call *call) { return map_lines(call, softmax_line); }

static tazza_status log_softmax_reference(const tz_call *call) {
    return map_lines(call, log_softmax_line);
}

static tazza_status hardmax_reference(const tz_call *call) { return map_lines(call, hardmax_line); }

static tazza_status lp_normalization_reference(const tz_call *call) {
    return map_lines(call, lp_normalize_line);
}

static tz_value *sum_lines(tz_grad *g, const char *op, tz_value *x) {
    return tz_binary(g, op, x, TZ_INTS(g->b, tz_attr_int(g->node, "axis")));
}

/* A line that is masked whole is NaN, and models hide that. Its gradient must not show it. */
static void softmax_gradient(tz_grad *g) {
    tz_value *y = g->out[0], *dy = g->dout[0];
    tz_value *d = tz_mul(g, y, tz_sub(g, dy, sum_lines(g, "ReduceSum", tz_mul(g, dy, y))));
    tz_grad_add(g, 0, tz_where(g, tz_unary(g, "IsNaN", y), NULL, d));
}

TZ_SLOPE(log_softmax,
         tz_sub(g, dy, tz_mul(g, tz_unary(g, "Exp", y), sum_lines(g, "ReduceSum", dy))))

static void lp_normalization_gradient(tz_grad *g) {
    const bool euclidean = tz_attr_int(g->node, "p") == 2;
    tz_value *y = g->out[0], *dy = g->dout[0], *away = euclidean ? y : tz_unary(g, "Sign", y);
    tz_value *d = tz_sub(g, dy, tz_mul(g, away, sum_lines(g, "ReduceSum", tz_mul(g, dy, y))));
    tz_grad_add(g, 0,
                tz_div_or_zero(g, d, sum_lines(g, euclidean ? "ReduceL2" : "ReduceL1", g->in[0])));
}

#define LINE_SCHEMA "(input: T) -> (output: T); T: float"

const tz_op tz_op_softmax = {
    .name = "Softmax",
    .schema = LINE_SCHEMA,
    .attributes = "axis: int = -1",
    .doc = "exp(input) / sum(exp(input)), with the sum along one axis.",
    .infer = line_infer,
    .reference = softmax_reference,
    .gradient = TZ_GRADIENT(softmax_gradient),
};

const tz_op tz_op_log_softmax = {
    .name = "LogSoftmax",
    .schema = LINE_SCHEMA,
    .attributes = "axis: int = -1",
    .doc = "input - log(sum(exp(input))), with the sum along one axis.",
    .infer = line_infer,
    .reference = log_softmax_reference,
    .gradient = TZ_GRADIENT(log_softmax_gradient),
};

const tz_op tz_op_hardmax = {
    .name = "Hardmax",
    .schema = LINE_SCHEMA,
    .attributes = "axis: int = -1",
    .doc = "1 at the first greatest element along one axis, and 0 elsewhere.",
    .infer = line_infer,
    .reference = hardmax_reference,
    .gradient = TZ_GRADIENT(tz_zero_gradient),
};

const tz_op tz_op_lp_normalization = {
    .name = "LpNormalization",
    .schema = LINE_SCHEMA,
    .attributes = "axis: int = -1, p: int = 2 (1|2)",
    .doc = "Divides the input by its p-norm along one axis. A line of zeros stays as it is.",
    .infer = line_infer,
    .reference = lp_normalization_reference,
    .gradient = TZ_GRADIENT(lp_normalization_gradient),
};
