/* The gradients of normalisations. */
#include "ops/nn/expect.h"

#include <math.h>

enum { DY, X, SCALE, MEAN, VARIANCE };

/* The elements that are normalised together: `runs` runs of `length`, which start `step` apart. */
typedef struct set {
    int64_t first, runs, step, length;
    double mean, variance;
} set;

#define EACH_MEMBER(s)                                                                    \
    for (int64_t run = 0, start = (s)->first; run < (s)->runs; run++, start += (s)->step) \
        for (int64_t i = start; i < start + (s)->length; i++)

static void measure(const double *x, bool centred, set *s) {
    const double count = (double)(s->runs * s->length);
    s->mean = s->variance = 0;
    if (centred) EACH_MEMBER(s) s->mean += x[i] / count;
    EACH_MEMBER(s) s->variance += (x[i] - s->mean) * (x[i] - s->mean) / count;
}

typedef struct slopes {
    const double *dy, *x, *scale;
    double *dx, *of_scale, *of_shift;
    double epsilon;
    bool centred, measures;
    int64_t parameters, inner; /* element i has parameter i / inner % parameters */
} slopes;

static void pass_back(const slopes *g, set *s) {
    if (g->measures) measure(g->x, g->centred, s);
    const double inverse = 1 / sqrt(s->variance + g->epsilon),
                 count = (double)(s->runs * s->length);
    double of_mean = 0, of_deviation = 0;
    EACH_MEMBER(s) {
        const int64_t p = i / g->inner % g->parameters;
        const double normal = (g->x[i] - s->mean) * inverse;
        g->of_shift[p] += g->dy[i];
        g->of_scale[p] += g->dy[i] * normal;
        g->dx[i] = g->dy[i] * g->scale[p] * inverse;
        of_mean += g->centred ? g->dx[i] / count : 0;
        of_deviation += g->dx[i] * normal / count;
    }
    if (g->measures)
        EACH_MEMBER(s) g->dx[i] -= of_mean + (g->x[i] - s->mean) * inverse * of_deviation;
}

static tazza_status norm_grad_reference(const tz_call *call) {
    const tz_data *x = call->in[X];
    const bool is_batch = call->node->op == &tz_op_batch_norm_grad;
    const int64_t count = call->in[SCALE]->count;
    const slopes g = {tz_widen_f64(call->scratch, call->in[DY]),
                      tz_widen_f64(call->scratch, x),
                      tz_widen_f64(call->scratch, call->in[SCALE]),
                      TZ_NEW(call->scratch, double, x->count),
                      TZ_NEW(call->scratch, double, count),
                      TZ_NEW(call->scratch, double, count),
                      tz_attr_float(call->node, "epsilon"),
                      is_batch || tz_attr_int(call->node, "centred"),
                      !is_batch || tz_attr_int(call->node, "training_mode"),
                      count,
                      is_batch ? tz_dims_product(x->dims, 2, x->rank) : 1};
    for (int64_t c = 0; is_batch && x->count && c < count; c++)
        pass_back(&g, &(set){c * g.inner, x->dims[0], count * g.inner, g.inner,
                             tz_get_f64(call->in[MEAN], c), tz_get_f64(call->in[VARIANCE], c)});
    for (int64_t first = 0; !is_batch && first < x->count; first += count)
        pass_back(&g, &(set){first, 1, .length = count});
    const double *results[] = {g.dx, g.of_scale, g.of_shift};
    for (int i = 0; i < 3; i++)
        if (call->out[i]) tz_narrow_f64(call->out[i], results[i]);
    return TAZZA_OK;
}

/* The parameters have the shape of `rank` axes of X, from `first` on. */
static tazza_status infer_outputs(tz_infer *cx, int first, int rank) {
    const tz_fact *x = cx->in[X];
    tz_dim dims[TZ_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++) dims[axis] = x->dims[axis];
    TZ_TRY(tz_expect_shape(cx, cx->in[DY], "dY", x->rank, dims));
    for (int i = SCALE; i < cx->in_count; i++)
        TZ_TRY(tz_expect_shape(cx, cx->in[i], "a parameter", rank, dims + first));
    for (int i = 1; i < 3; i++) TZ_TRY(tz_infer_tensor(cx, i, x->dtype, rank, dims + first));
    return tz_infer_tensor(cx, 0, x->dtype, x->rank, dims);
}

static tazza_status batch_grad_infer(tz_infer *cx) {
    TZ_TRY(tz_infer_rank(cx, X, 2, TZ_MAX_RANK));
    return infer_outputs(cx, 1, 1);
}

static tazza_status layer_grad_infer(tz_infer *cx) {
    TZ_TRY(tz_infer_rank(cx, SCALE, 0, cx->in[X]->rank));
    return infer_outputs(cx, cx->in[X]->rank - cx->in[SCALE]->rank, cx->in[SCALE]->rank);
}

const tz_op tz_op_batch_norm_grad = {
    .name = "tazza.BatchNormGrad",
    .schema = "(dY: T, X: T, scale: T, input_mean: T, input_var: T) -> (dX?: T, dScale?: T, "
              "dB?: T); T: float",
    .attributes = "epsilon: float = 1e-5, training_mode: int = 0",
    .doc = "The gradients of the first three inputs of BatchNormalization, given that of Y.",
    .infer = batch_grad_infer,
    .reference = norm_grad_reference,
};

const tz_op tz_op_layer_norm_grad = {
    .name = "tazza.LayerNormGrad",
    .schema = "(dY: T, X: T, Scale: T) -> (dX?: T, dScale?: T, dB?: T); T: float",
    .attributes = "epsilon: float = 1e-5, centred: int = 1",
    .doc = "The gradients of LayerNormalization or, unless `centred`, of RMSNormalization, given "
           "that of Y. Scale has the shape of the last axes of X, which are those normalised.",
    .infer = layer_grad_infer,
    .reference = norm_grad_reference,
};
