/* Dropout is random only in training, so that part is an operator of its own. */
#include "ops/derivatives.h"
#include "ops/random/generator.h"
#include "ops/support.h"

static tazza_status dropout_infer(tz_infer *cx) {
    TZ_TRY(tz_infer_single(cx, 1));
    TZ_TRY(tz_infer_single(cx, 2));
    TZ_TRY(tz_infer_same(cx));
    return tz_infer_tensor(cx, 1, TAZZA_BOOL, cx->in[0]->rank, cx->in[0]->dims);
}

static void dropout_expand(tz_builder *b, const tz_node *node) {
    tz_value *x = node->inputs[0], *training = tz_input(node, 2), *mask = tz_output(node, 1);
    if (training && !tz_dim_is(tz_fact_element(training->fact, 0), 0)) {
        tz_node *random = tz_node_create(b->arena, b->graph, &tz_op_training_dropout, node->inputs,
                                         node->input_count, mask ? 2 : 1);
        const tz_attr *seed = tz_attr_find(node, "seed");
        if (seed) tz_attr_set(b->arena, random, *seed);
        tz_emit_node(b, random);
        tz_replace(node->outputs[0], random->outputs[0]);
        if (mask) tz_replace(mask, random->outputs[1]);
        return;
    }
    tz_replace(node->outputs[0], tz_emit(b, TZ_IN(x), "Identity"));
    if (!mask) return;
    tz_value *shape = tz_emit(b, TZ_IN(x), "Shape");
    tz_replace(mask, tz_emit(b, TZ_IN(tz_emit_scalar(b, TAZZA_BOOL, 1), shape), "Expand"));
}

static tazza_status training_reference(const tz_call *call) {
    const tz_data *x = call->in[0], *y = call->out[0], *mask = call->out[1];
    double ratio = call->in[1] ? tz_get_f64(call->in[1], 0) : 0.5;
    if (!call->in[2] || !tz_get_i64(call->in[2], 0)) ratio = 0;
    if (!(ratio >= 0 && ratio < 1))
        return tz_call_fail(call, TAZZA_BAD_DATA, "ratio is %g, but must be in [0, 1)", ratio);
    tz_generator *generator = tz_generator_start(call);
    for (int64_t i = 0; i < x->count; i++) {
        bool kept = tz_uniform(generator) >= ratio;
        if (y) tz_set_f64(y, i, tz_get_f64(x, i) * kept / (1 - ratio));
        if (mask) tz_set_i64(mask, i, kept);
    }
    return TAZZA_OK;
}

#define FLOATS "float|float8_e4m3fn|float8_e4m3fnuz|float8_e5m2|float8_e5m2fnuz"

static const char schema[] = "(data: T, ratio?: T1, training_mode?: bool) -> (output: T, mask?: "
                             "bool); T: " FLOATS "; T1: " FLOATS;

const tz_op tz_op_dropout = {
    .name = "Dropout",
    .schema = schema,
    .attributes = "seed?: int",
    .doc = "In training mode, zeroes each element with probability ratio (by default 0.5) and "
           "divides the others by 1 - ratio; otherwise passes its input on. The mask is true where "
           "an element is kept.",
    .flags = TZ_OP_RANDOM | TZ_OP_ANY_RANK,
    .infer = dropout_infer,
    .expand = dropout_expand,
    .gradient = TZ_GRADIENT(tz_gradient_of_expansion),
};

static void training_dropout_gradient(tz_grad *g) {
    tz_value *dy = g->dout[0], *scalar = tz_emit_ints(g->b, NULL, 0);
    if (g->in[2]) {
        tz_value *ratio =
            g->in[1] ? tz_binary(g, "Reshape", g->in[1], scalar) : tz_scalar_like(g, dy, 0.5);
        ratio = tz_where(g, tz_binary(g, "Reshape", g->in[2], scalar), ratio, NULL);
        tz_value *kept = tz_one_minus(g, tz_emit_as(g->b, ratio, TAZZA_FLOAT64));
        tz_value *gain = tz_emit_as(g->b, tz_unary(g, "Reciprocal", kept), dy->fact->dtype);
        dy = tz_where(g, tz_grad_output(g, 1), tz_mul(g, dy, gain), NULL);
    }
    tz_grad_add(g, 0, dy);
}

const tz_op tz_op_training_dropout = {
    .name = "tazza.TrainingDropout",
    .schema = schema,
    .attributes = "seed?: int",
    .doc = "What is left of a Dropout that may be in training mode.",
    .flags = TZ_OP_RANDOM | TZ_OP_ANY_RANK,
    .infer = dropout_infer,
    .reference = training_reference,
    .gradient = TZ_GRADIENT(training_dropout_gradient),
};
