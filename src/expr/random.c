/* Random fills. Each element has a generator of its own, keyed by the fill and its position. */
#include <math.h>

#include "expr/elementwise.h"
#include "expr/operators.h"
#include "ops/support.h"

#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

/* SplitMix64. */
static uint64_t next_bits(uint64_t *state) {
    uint64_t x = *state += GOLDEN_RATIO;
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

/* A multiple of 2^-bits in [0, 1), so that a float of that precision holds it without reaching 1.
 */
static double fraction(uint64_t *state, int bits) {
    return (double)(next_bits(state) >> (64 - bits) << (53 - bits)) * 0x1p-53;
}

static double above_zero(uint64_t *state) { return 1 - fraction(state, 53); }

/* Box and Muller's transform. */
static double normal(uint64_t *state) {
    double radius = sqrt(-2 * log(above_zero(state)));
    return radius * cos(2 * M_PI * above_zero(state));
}

/* Marsaglia and Tsang's method. */
static double gamma_variate(uint64_t *state, double shape) {
    double boost = shape < 1 ? pow(above_zero(state), 1 / shape) : 1;
    double d = shape + (shape < 1) - 1.0 / 3;
    for (;;) {
        double x = normal(state), root = 1 + x / sqrt(9 * d), v = root * root * root;
        if (v > 0 && log(above_zero(state)) < x * x / 2 + d * (1 - v + log(v)))
            return boost * d * v;
    }
}

/* Counts the arrivals of a Poisson process: by products for a small mean, else by Hörmann's
 * transformed rejection. */
static double poisson_variate(uint64_t *state, double mean) {
    if (mean < 10) {
        int count = 0;
        double product = above_zero(state), least = exp(-mean);
        for (; product > least; count++) product *= above_zero(state);
        return count;
    }
    double b = 0.931 + 2.53 * sqrt(mean), a = 0.02483 * b - 0.059;
    for (;;) {
        double u = above_zero(state) - 0.5, v = above_zero(state), margin = 0.5 - fabs(u);
        double k = floor((2 * a / margin + b) * u + mean + 0.43);
        if (margin >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return k;
        if (k < 0 || (margin < 0.013 && v > margin)) continue;
        int sign;
        if (log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b)) <=
            k * log(mean) - mean - lgamma_r(k + 1, &sign))
            return k;
    }
}

static int precision_of(tazza_dtype dtype) {
    return dtype == TAZZA_FLOAT64   ? 53
           : dtype == TAZZA_FLOAT32 ? 24
           : dtype == TAZZA_FLOAT16 ? 11
                                    : 8;
}

static tazza_status draw_reference(const tz_call *call) {
    const tz_data *y = call->out[0], *parameter = call->in[2];
    int64_t count, distribution = tz_attr_ints(call->node, "kind", &count)[1];
    uint64_t key = (uint64_t)tz_get_i64(call->in[0], 0), counter = key;
    int bits = precision_of(y->dtype);
    for (int64_t i = 0; i < y->count; i++) {
        uint64_t state = next_bits(&counter) ^ key;
        double p = parameter ? tz_get_f64(parameter, parameter->count > 1 ? i : 0) : 0;
        if (!(p >= 0 && p < 0x1p62))
            return tz_fail(call->err, TAZZA_BAD_DATA,
                           "the parameter of a distribution is %g; expected 0 to 2^62", p);
        tz_set_f64(y, i,
                   distribution == TAZZA_UNIFORM  ? fraction(&state, bits)
                   : distribution == TAZZA_NORMAL ? normal(&state)
                   : distribution == TAZZA_GAMMA  ? (p > 0 ? gamma_variate(&state, p) : 0)
                                                  : poisson_variate(&state, p));
    }
    return TAZZA_OK;
}

static tazza_status draw_infer(tz_infer *cx) {
    int64_t count, rank = tz_fact_count(cx->in[1]);
    tz_dim dims[TZ_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) dims[axis] = tz_fact_element(cx->in[1], axis);
    return tz_infer_tensor(cx, 0, (tazza_dtype)tz_attr_ints(cx->node, "kind", &count)[0], (int)rank,
                           dims);
}

/* Not TZ_OP_RANDOM: it is a function of its inputs. */
const tz_op tz_op_draw = {
    .name = "tazza.Draw",
    .schema = "(key: int64, shape: int64, parameter?: float64) -> (output: float)",
    .attributes = "kind: ints",
    .doc = "Random numbers. kind holds their type and distribution; parameter has one element, or "
           "one for each.",
    .shape_inputs = TZ_INPUT(1),
    .infer = draw_infer,
    .reference = draw_reference,
};

static tazza_expr *draw(tazza_distribution distribution, const tazza_expr *parameter,
                        tazza_dtype dtype, int rank, const int64_t *dims, uint64_t *seed) {
    TZ_REFUSE(tz_lazy_check_dtype(dtype));
    TZ_REFUSE(tz_lazy_check_shape(rank, dims));
    if (!tz_is_float(dtype))
        return tz_lazy_fail(TAZZA_BAD_TYPE, "cannot draw %s; expected a float type",
                            tazza_dtype_name(dtype));
    if ((unsigned)distribution > TAZZA_POISSON)
        return tz_lazy_fail(TAZZA_BAD_ARGUMENT, "%d is not a distribution", (int)distribution);
    if (!seed) return tz_lazy_fail(TAZZA_BAD_ARGUMENT, "the seed is NULL");
    if (!parameter != (distribution < TAZZA_GAMMA))
        return tz_lazy_fail(TAZZA_BAD_ARGUMENT, "this distribution takes %s parameter",
                            parameter ? "no" : "a");
    tazza_expr *inputs[] = {tazza_expr_integer((int64_t)next_bits(seed)),
                            tz_lazy_list(TZ_LAZY_SIZES, rank, dims),
                            parameter ? tz_lazy_as(parameter, TAZZA_FLOAT64) : NULL};
    if (parameter && parameter->rank) inputs[2] = tazza_expr_broadcast(inputs[2], rank, dims);
    tz_lazy_operator op = {TZ_LAZY_OTHER, "tazza.Draw kind=[", dtype, 2,
                           (int64_t[]){dtype, distribution}};
    return tz_lazy_node(op, rank, dims, (tz_operands){inputs, parameter ? 3 : 2});
}

tazza_expr *tazza_expr_random(tazza_distribution distribution, tazza_expr *parameter,
                              tazza_dtype dtype, int rank, const int64_t *dims, uint64_t *seed) {
    if (!parameter) return draw(distribution, NULL, dtype, rank, dims, seed);
    return TZ_CONSUMING(draw(distribution, parameter, dtype, rank, dims, seed), parameter);
}
