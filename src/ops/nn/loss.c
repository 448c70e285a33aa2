#include "ops/nn/compose.h"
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

const tz_op tz_op_softmax_cross_entropy_loss = {
    .name = "SoftmaxCrossEntropyLoss",
    .schema = "(scores: T, labels: index, weights?: T) -> (output: T, log_prob?: T); T: float",
    .attributes = LOSS_ATTRIBUTES,
    .doc = "NegativeLogLikelihoodLoss of log_prob, the LogSoftmax of the scores along axis 1.",
    .flags = TZ_OP_ANY_RANK,
    .expand = cross_entropy_expand,
};
