/* Means and variances are computed again, so that the forward pass keeps only its input. */
#include "ops/nn/gradients.h"

enum { X, SCALE, BIAS, MEAN, VARIANCE };

typedef struct statistics {
    tz_value *mean, *centred, *variance;
    tz_value *inverse; /* of the deviation */
} statistics;

static tz_value *emit_inverse_deviation(tz_grad *g, tz_value *variance) {
    tz_value *padded = tz_with(g, "Add", variance, tz_attr_float(g->node, "epsilon"));
    return tz_unary(g, "Reciprocal", tz_unary(g, "Sqrt", padded));
}

static statistics measure(tz_grad *g, tz_value *x, uint32_t axes, bool has_mean) {
    statistics s = {.mean = has_mean ? tz_reduce(g, "ReduceMean", x, axes) : NULL};
    s.centred = has_mean ? tz_sub(g, x, s.mean) : x;
    s.variance = tz_reduce(g, "ReduceMean", tz_square(g, s.centred), axes);
    s.inverse = emit_inverse_deviation(g, s.variance);
    return s;
}

static tz_value *widened(tz_grad *g, tz_value *x) {
    return tz_emit_as(g->b, x, tz_working_type(g->in[X]->fact->dtype));
}

/* A value for each channel, so that it broadcasts over the input. */
static tz_value *per_channel(tz_grad *g, int input) {
    const int rank = g->in[X]->fact->rank;
    tz_value *values = widened(g, g->in[input]);
    if (rank <= 2) return values;
    return tz_binary(g, "Unsqueeze", values, tz_emit_axes(g->b, tz_axes_between(1, rank - 1)));
}

/* Whether only Y has a gradient, and the parameters have the type of X. */
static bool is_usual(const tz_grad *g) {
    for (int i = SCALE; i < g->node->input_count; i++)
        if (g->in[i] && g->in[i]->fact->dtype != g->in[X]->fact->dtype) return false;
    return !g->dout[1] && !g->dout[2];
}

/* Through an operator that gives the gradients of X, the scale and the bias. */
static void add_all(tz_grad *g, tz_inputs inputs, const char *op) {
    tz_value **d =
        tz_emit_many(g->b, 3, inputs, "%s epsilon=%a", op, tz_attr_float(g->node, "epsilon"));
    for (int i = X; i <= BIAS; i++) tz_grad_add(g, i, d[i]);
}

/* ---- Over each item ---- */

static bool has_shape_of_row(const tz_value *parameter, const tz_fact *x, int axis) {
    bool has = !parameter || parameter->fact->rank == x->rank - axis;
    for (int i = axis; parameter && has && i < x->rank; i++)
        has = tz_dim_equal(parameter->fact->dims[i - axis], x->dims[i]);
    return has;
}

typedef struct normalization {
    tz_value *x, *scale, *bias, *dy; /* widened; the scale and the bias broadcast to x */
    uint32_t axes;
} normalization;

static void propagate(tz_grad *g, const normalization *n, const statistics *s) {
    tz_value *normal = tz_mul(g, s->centred, s->inverse), *d = tz_mul(g, n->dy, n->scale);
    if (n->bias) g->add(g, n->bias, tz_summed(g, n->dy, n->x->fact, n->bias));
    g->add(g, n->scale, tz_summed(g, tz_mul(g, n->dy, normal), n->x->fact, n->scale));
    tz_value *along = tz_mul(g, normal, tz_reduce(g, "ReduceMean", tz_mul(g, d, normal), n->axes));
    if (s->mean) d = tz_sub(g, d, tz_reduce(g, "ReduceMean", d, n->axes));
    g->add(g, n->x, tz_mul(g, tz_sub(g, d, along), s->inverse));
}

void tz_layer_normalization_gradient(tz_grad *g) {
    const tz_fact *x = g->in[X]->fact;
    const int rank = x->rank, axis = tz_axis(tz_attr_int(g->node, "axis"), rank);
    if (is_usual(g) && has_shape_of_row(g->in[SCALE], x, axis) &&
        has_shape_of_row(g->in[BIAS], x, axis)) {
        add_all(g, TZ_IN(g->dout[0], g->in[X], g->in[SCALE]),
                g->node->op == &tz_op_layer_normalization ? "tazza.LayerNormGrad"
                                                          : "tazza.LayerNormGrad centred=0");
        return;
    }
    const normalization n = {widened(g, g->in[X]), widened(g, g->in[SCALE]),
                             widened(g, g->in[BIAS]), widened(g, g->dout[0]),
                             tz_axes_between(axis, rank)};
    const statistics s = measure(g, n.x, n.axes, g->node->op == &tz_op_layer_normalization);
    if (n.dy) propagate(g, &n, &s);
    if (g->dout[1]) g->add(g, s.mean, g->dout[1]);
    if (g->dout[2]) g->add(g, s.inverse, g->dout[2]);
}

/* Splits the channels, which follow `leading` axes, into groups and the channels of each. */
static tz_value *emit_groups(tz_grad *g, tz_value *x, int leading, tz_value *groups) {
    tz_value *members = tz_div(g, g->size(g, x, leading), groups);
    return tz_emit_reshape(g->b, x,
                           TZ_IN(tz_sizes_of(g, x, tz_axes_between(0, leading)), groups, members,
                                 tz_sizes_of(g, x, ~tz_axes_between(0, leading + 1))));
}

void tz_group_normalization_gradient(tz_grad *g) {
    const int rank = g->in[X]->fact->rank;
    normalization n = {widened(g, g->in[X]), per_channel(g, SCALE), per_channel(g, BIAS),
                       widened(g, g->dout[0]), tz_axes_between(2, rank)};
    if (g->node->op == &tz_op_group_normalization) {
        tz_value *groups = TZ_INTS(g->b, tz_attr_int(g->node, "num_groups"));
        n.x = emit_groups(g, n.x, 1, groups);
        n.scale = emit_groups(g, n.scale, 0, groups);
        n.bias = emit_groups(g, n.bias, 0, groups);
        n.dy = tz_reshaped(g, n.dy, n.x);
        n.axes = tz_axes_between(2, rank + 1);
    }
    const statistics s = measure(g, n.x, n.axes, true);
    propagate(g, &n, &s);
}

/* ---- Over a batch, where the scale is outside every sum ---- */

static void add_per_channel(tz_grad *g, int input, tz_value *d) {
    tz_grad_add(g, input, tz_reshaped(g, d, g->in[input]));
}

static void running_gradient(tz_grad *g, int input, tz_value *of_batch, tz_value *d) {
    if (!d) return;
    const double momentum = tz_attr_float(g->node, "momentum");
    tz_grad_add(g, input, tz_with(g, "Mul", d, momentum));
    g->add(g, of_batch, tz_reshaped(g, tz_with(g, "Mul", d, 1 - momentum), of_batch));
}

void tz_batch_normalization_gradient(tz_grad *g) {
    const bool training = tz_attr_int(g->node, "training_mode");
    if (is_usual(g) && g->in[X]->fact->rank > 1 &&
        (training || !(g->wanted[MEAN] || g->wanted[VARIANCE]))) {
        add_all(g, TZ_IN(g->dout[0], g->in[X], g->in[SCALE], g->in[MEAN], g->in[VARIANCE]),
                training ? "tazza.BatchNormGrad training_mode=1" : "tazza.BatchNormGrad");
        return;
    }
    const uint32_t axes = tz_axes_between(0, g->in[X]->fact->rank) & ~(1U << 1);
    tz_value *x = widened(g, g->in[X]), *dy = widened(g, g->dout[0]);
    const statistics s =
        training ? measure(g, x, axes, true)
                 : (statistics){.centred = tz_sub(g, x, per_channel(g, MEAN)),
                                .inverse = emit_inverse_deviation(g, per_channel(g, VARIANCE))};
    running_gradient(g, MEAN, s.mean, g->dout[1]);
    running_gradient(g, VARIANCE, s.variance, g->dout[2]);
    if (!dy) return;

    tz_value *gain = tz_mul(g, per_channel(g, SCALE), s.inverse);
    tz_value *dbias = tz_reduce(g, "ReduceSum", dy, axes);
    tz_value *dscale =
        tz_mul(g, tz_reduce(g, "ReduceSum", tz_mul(g, dy, s.centred), axes), s.inverse);
    tz_value *stretch = tz_mul(g, dscale, s.inverse);
    add_per_channel(g, SCALE, dscale);
    add_per_channel(g, BIAS, dbias);
    if (training) {
        tz_value *count = tz_count_of(g, x, axes, x->fact->dtype);
        dy = tz_sub(g, tz_sub(g, dy, tz_div(g, dbias, count)),
                    tz_mul(g, s.centred, tz_div(g, stretch, count)));
    } else {
        add_per_channel(g, MEAN, tz_unary(g, "Neg", tz_mul(g, dbias, gain)));
        add_per_channel(g, VARIANCE, tz_with(g, "Mul", tz_mul(g, stretch, gain), -0.5));
    }
    tz_grad_add(g, X, tz_mul(g, dy, gain));
}
