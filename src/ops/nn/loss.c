#include "ops/derivatives.h"
#include "ops/nn/expect.h"

static tazza_status likelihood_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[0];
    TZ_TRY(tz_infer_rank(cx, 0, 2, TZ_MAX_RANK));
    tz_dim dims[TZ_MAX_RANK], classes = x->dims[1];
    for (int i = 0; i < x->rank - 1; i++) dims[i] = x->dims[i ? i + 1 : 0];
    TZ_TRY(tz_expect_shape(cx, cx->in[1], "the target", x->rank - 1, dims));
    TZ_TRY(tz_expect_shape(cx, cx->in[2], "the weight", 1, &classes));
    bool each = tz_attr_is(cx->node, "reduction", "none");
    return tz_infer_tensor(cx, 0, x->dtype, each ? x->rank - 1 : 0, dims);
}

static tazza_status likelihood_reference(const tz_call *call) {
    const tz_data *x = call->in[0], *targets = call->in[1], *weights = call->in[2];
    const tz_attr *ignored = tz_attr_find(call->node, "ignore_index");
    int64_t classes = x->dims[1], size = tz_dims_product(x->dims, 2, x->rank);
    bool each = tz_attr_is(call->node, "reduction", "none");
    double total = 0, total_weight = 0;
    for (int64_t i = 0; i < targets->count; i++) {
        int64_t target = tz_get_i64(targets, i);
        double loss = 0;
        if (!ignored || target != ignored->i) {
            if (target < 0 || target >= classes)
                return tz_call_fail(call, TAZZA_BAD_DATA, "target %lld is not one of %lld classes",
                                    (long long)target, (long long)classes);
            double weight = weights ? tz_get_f64(weights, target) : 1;
            loss = -weight * tz_get_f64(x, (i / size * classes + target) * size + i % size);
            total += loss;
            total_weight += weight;
        }
        if (each) tz_set_f64(call->out[0], i, loss);
    }
    if (tz_attr_is(call->node, "reduction", "mean")) total /= total_weight;
    if (!each) tz_set_f64(call->out[0], 0, total);
    return TAZZA_OK;
}

/* Gives the class weights their gradient, and returns what each target's term counts for, as
 * [N, 1, d...]. `logs` holds the logarithms that the targets pick from. */
static tz_value *weigh_targets(tz_grad *g, tz_value *logs, tz_value *targets) {
    tz_builder *b = g->b;
    const tz_attr *ignored = tz_attr_find(g->node, "ignore_index");
    tz_value *skipped = ignored ? tz_with(g, "Equal", targets, (double)ignored->i) : NULL;
    if (skipped) targets = tz_where(g, skipped, NULL, targets);
    tz_value *weights = g->in[2] ? tz_binary(g, "Gather", g->in[2], targets)
                                 : tz_spread(g, tz_scalar_like(g, logs, 1), targets);
    if (skipped) weights = tz_where(g, skipped, NULL, weights);

    const bool mean = tz_attr_is(g->node, "reduction", "mean");
    tz_value *d = tz_emit_widened(b, g->dout[0]), *wide = tz_emit_widened(b, weights);
    if (tz_attr_is(g->node, "reduction", "none")) d = tz_binary(g, "Unsqueeze", d, TZ_INTS(b, 1));
    if (mean) d = tz_div_or_zero(g, d, tz_unary(g, "ReduceSum", wide));
    if (g->wanted[2]) {
        tz_value *picked = tz_binary(g, "GatherElements axis=1", logs, targets);
        if (mean) picked = tz_add(g, picked, g->out[0]);
        g->add(g, weights, tz_mul(g, d, tz_unary(g, "Neg", tz_emit_widened(b, picked))));
    }
    return tz_emit_as(b, tz_mul(g, d, wide), logs->fact->dtype);
}

static tz_value *emit_targets(tz_grad *g) {
    return tz_binary(g, "Unsqueeze", tz_emit_as(g->b, g->in[1], TAZZA_INT64), TZ_INTS(g->b, 1));
}

/* In the shape of the input. */
static tz_value *is_target(tz_grad *g, tz_value *targets) {
    tz_value *classes = tz_emit_count_to(g->b, g->size(g, g->in[0], 1));
    const uint32_t places = tz_axes_between(1, g->in[0]->fact->rank - 1);
    if (places) classes = tz_binary(g, "Unsqueeze", classes, tz_emit_axes(g->b, places));
    return tz_binary(g, "Equal", classes, targets);
}

static void likelihood_gradient(tz_grad *g) {
    tz_value *targets = emit_targets(g), *shares = weigh_targets(g, g->in[0], targets);
    tz_grad_add(g, 0, tz_where(g, is_target(g, targets), tz_unary(g, "Neg", shares), NULL));
}

#define LOSS_ATTRIBUTES "ignore_index?: int, reduction: string = mean (none|sum|mean)"

const tz_op tz_op_negative_log_likelihood_loss = {
    .name = "NegativeLogLikelihoodLoss",
    .schema = "(input: T, target: index, weight?: T) -> (loss: T); T: float",
    .attributes = LOSS_ATTRIBUTES,
    .doc = "Minus the element of the input [N, C, d...] that each target [N, d...] picks, times "
           "the weight of its class; 0 where the target is ignore_index. The mean divides by the "
           "sum of the weights that were used.",
    .infer = likelihood_infer,
    .reference = likelihood_reference,
    .gradient = TZ_GRADIENT(likelihood_gradient),
};

static void cross_entropy_expand(tz_builder *b, const tz_node *node) {
    tazza_dtype dtype = node->inputs[0]->fact->dtype, working = tz_working_type(dtype);
    tz_value *scores = tz_emit_as(b, node->inputs[0], working);
    tz_value *logs = tz_emit(b, TZ_IN(scores), "LogSoftmax axis=1");
    tz_value *weights = tz_emit_as(b, tz_input(node, 2), working);
    tz_value *loss =
        tz_emit_with(b, &tz_op_negative_log_likelihood_loss, TZ_IN(logs, node->inputs[1], weights),
                     node, "ignore_index reduction");
    tz_replace(node->outputs[0], tz_emit_as(b, loss, dtype));
    if (tz_output(node, 1)) tz_replace(node->outputs[1], tz_emit_as(b, logs, dtype));
}

/* One pass over the scores, where the expansion would take three. */
static void cross_entropy_gradient(tz_grad *g) {
    if (g->dout[1]) {
        tz_gradient_of_expansion(g);
        return;
    }
    tz_value *logs = tz_grad_output(g, 1), *targets = emit_targets(g);
    tz_value *hits = tz_emit_as(g->b, is_target(g, targets), g->in[0]->fact->dtype);
    tz_value *misses = tz_sub(g, tz_unary(g, "Exp", logs), hits);
    tz_grad_add(g, 0, tz_mul(g, misses, weigh_targets(g, logs, targets)));
}

const tz_op tz_op_softmax_cross_entropy_loss = {
    .name = "SoftmaxCrossEntropyLoss",
    .schema = "(scores: T, labels: index, weights?: T) -> (output: T, log_prob?: T); T: float",
    .attributes = LOSS_ATTRIBUTES,
    .doc = "NegativeLogLikelihoodLoss of log_prob, the LogSoftmax of the scores along axis 1.",
    .flags = TZ_OP_ANY_RANK,
    .expand = cross_entropy_expand,
    .gradient = TZ_GRADIENT(cross_entropy_gradient),
};
