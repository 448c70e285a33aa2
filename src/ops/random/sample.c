/* Drawing from distributions. */
#include <math.h>

#include "ops/derivatives.h"
#include "ops/math/elementwise.h"
#include "ops/random/generator.h"

#define SEED_DOC " With a seed, each session gives the same series of results."

/* ---- Normal and uniform ---- */

static tazza_status shaped_infer(tz_infer *cx) {
    return tz_infer_listed(cx, (tazza_dtype)tz_attr_int(cx->node, "dtype"));
}

static tazza_status like_infer(tz_infer *cx) {
    tazza_dtype dtype;
    TZ_TRY(tz_infer_dtype_attr(cx, "dtype", cx->in[0]->dtype, &dtype));
    bool whole = cx->node->op == &tz_op_bernoulli && (tz_is_integer(dtype) || dtype == TAZZA_BOOL);
    if (dtype && !whole && !tz_is_float(dtype))
        return tz_infer_fail(cx, TAZZA_BAD_TYPE, "cannot draw %s; set dtype to a float type",
                             tazza_dtype_name(dtype));
    return tz_infer_tensor(cx, 0, dtype, cx->in[0]->rank, cx->in[0]->dims);
}

/* Marsaglia's polar method, which gives two at a time. */
static tazza_status normal_reference(const tz_call *call) {
    const tz_data *y = call->out[0];
    double mean = tz_attr_float(call->node, "mean"), scale = tz_attr_float(call->node, "scale");
    tz_generator *generator = tz_generator_start(call);
    for (int64_t i = 0; i < y->count;) {
        double u = 2 * tz_uniform(generator) - 1, v = 2 * tz_uniform(generator) - 1;
        double square = u * u + v * v;
        if (square >= 1 || square == 0) continue;
        double factor = scale * sqrt(-2 * log(square) / square);
        tz_set_f64(y, i++, mean + factor * v);
        if (i < y->count) tz_set_f64(y, i++, mean + factor * u);
    }
    return TAZZA_OK;
}

static tazza_status uniform_reference(const tz_call *call) {
    const tz_data *y = call->out[0];
    double low = tz_attr_float(call->node, "low"), high = tz_attr_float(call->node, "high");
    tz_generator *generator = tz_generator_start(call);
    for (int64_t i = 0; i < y->count; i++) {
        tz_set_f64(y, i, low + (high - low) * tz_uniform(generator));
        if (tz_get_f64(y, i) == high) tz_set_f64(y, i, low); /* rounding reached the open end */
    }
    return TAZZA_OK;
}

#define NORMAL_ATTRIBUTES "mean: float = 0, scale: float = 1, seed?: float"
#define UNIFORM_ATTRIBUTES "low: float = 0, high: float = 1, seed?: float"
#define SHAPE_ATTRIBUTES "shape: ints, dtype: int = 1 (1|10|11|16), "

static const char shaped_schema[] = "() -> (output: T); T: float";
static const char like_schema[] = "(input: T1) -> (output: T2); T1: any; T2: float";

const tz_op tz_op_random_normal = {
    .name = "RandomNormal",
    .schema = shaped_schema,
    .attributes = SHAPE_ATTRIBUTES NORMAL_ATTRIBUTES,
    .doc = "Normally distributed numbers, with scale as their standard deviation." SEED_DOC,
    .flags = TZ_OP_RANDOM,
    .infer = shaped_infer,
    .reference = normal_reference,
};

const tz_op tz_op_random_normal_like = {
    .name = "RandomNormalLike",
    .schema = like_schema,
    .attributes = "dtype?: int, " NORMAL_ATTRIBUTES,
    .doc = "RandomNormal with the shape of the input, and by default its type.",
    .flags = TZ_OP_RANDOM | TZ_OP_ANY_RANK,
    .infer = like_infer,
    .reference = normal_reference,
    .gradient = TZ_GRADIENT(tz_zero_gradient),
};

const tz_op tz_op_random_uniform = {
    .name = "RandomUniform",
    .schema = shaped_schema,
    .attributes = SHAPE_ATTRIBUTES UNIFORM_ATTRIBUTES,
    .doc = "Numbers distributed evenly over [low, high)." SEED_DOC,
    .flags = TZ_OP_RANDOM,
    .infer = shaped_infer,
    .reference = uniform_reference,
};

const tz_op tz_op_random_uniform_like = {
    .name = "RandomUniformLike",
    .schema = like_schema,
    .attributes = "dtype?: int, " UNIFORM_ATTRIBUTES,
    .doc = "RandomUniform with the shape of the input, and by default its type.",
    .flags = TZ_OP_RANDOM | TZ_OP_ANY_RANK,
    .infer = like_infer,
    .reference = uniform_reference,
    .gradient = TZ_GRADIENT(tz_zero_gradient),
};

/* ---- Discrete ---- */

static tazza_status bernoulli_reference(const tz_call *call) {
    tz_generator *generator = tz_generator_start(call);
    for (int64_t i = 0; i < call->out[0]->count; i++)
        tz_set_i64(call->out[0], i, tz_uniform(generator) < tz_get_f64(call->in[0], i));
    return TAZZA_OK;
}

const tz_op tz_op_bernoulli = {
    .name = "Bernoulli",
    .schema = "(input: T1) -> (output: T2); T1: float; T2: number|bool",
    .attributes = "dtype?: int, seed?: float",
    .doc = "1 with the probability that each element gives, else 0." SEED_DOC,
    .flags = TZ_OP_RANDOM | TZ_OP_ANY_RANK,
    .infer = like_infer,
    .reference = bernoulli_reference,
    .gradient = TZ_GRADIENT(tz_zero_gradient),
};

static tazza_status multinomial_infer(tz_infer *cx) {
    TZ_TRY(tz_infer_rank(cx, 0, 2, 2));
    tz_dim dims[] = {cx->in[0]->dims[0], tz_dim_of(tz_attr_int(cx->node, "sample_size"))};
    return tz_infer_tensor(cx, 0, (tazza_dtype)tz_attr_int(cx->node, "dtype"), 2, dims);
}

/* Turns logits into running sums of weights, in place, and returns the last. As in ONNX Runtime, a
 * class whose logit is not finite has no weight. */
static double accumulate_weights(double *x, int64_t count) {
    double peak = -INFINITY, total = 0;
    for (int64_t i = 0; i < count; i++)
        if (isfinite(x[i])) peak = fmax(peak, x[i]);
    for (int64_t i = 0; i < count; i++) {
        if (isfinite(x[i])) total += exp(x[i] - peak);
        x[i] = total;
    }
    return total;
}

static int64_t first_above(const double *sums, int64_t count, double target) {
    int64_t low = 0, high = count - 1;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (sums[middle] > target)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static tazza_status multinomial_reference(const tz_call *call) {
    const tz_data *y = call->out[0];
    int64_t classes = call->in[0]->dims[1];
    double *sums = tz_widen_f64(call->scratch, call->in[0]);
    tz_generator *generator = tz_generator_start(call);
    for (int64_t row = 0; row < y->dims[0]; row++, sums += classes) {
        double total = accumulate_weights(sums, classes);
        if (total == 0)
            return tz_call_fail(call, TAZZA_BAD_DATA, "row %lld has no class with a finite logit",
                                (long long)row);
        for (int64_t i = 0; i < y->dims[1]; i++)
            tz_set_i64(y, row * y->dims[1] + i,
                       first_above(sums, classes, total * tz_uniform(generator)));
    }
    return TAZZA_OK;
}

const tz_op tz_op_multinomial = {
    .name = "Multinomial",
    .schema = "(input: T1) -> (output: T2); T1: float; T2: index",
    .attributes = "dtype: int = 6 (6|7), sample_size: int = 1, seed?: float",
    .doc = "Draws sample_size classes, with replacement, for each row of logits." SEED_DOC,
    .flags = TZ_OP_RANDOM,
    .infer = multinomial_infer,
    .reference = multinomial_reference,
};
