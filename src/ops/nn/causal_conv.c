#include "ops/derivatives.h"
#include "ops/nn/expect.h"

#include <math.h>

enum { IN_X, IN_WEIGHT, IN_BIAS, IN_PAST };

static tazza_status causal_conv_infer(tz_infer *cx) {
    tz_dim x[] = {tz_dim_unknown(), tz_dim_unknown(), tz_dim_unknown()};
    int64_t dilation = 1;
    TZ_TRY(tz_expect_count(cx, "dilation", 1, &dilation));
    TZ_TRY(tz_expect_shape(cx, cx->in[IN_X], "input", 3, x));
    tz_dim w[] = {x[1], tz_dim_of(1), tz_dim_unknown()};
    TZ_TRY(tz_expect_shape(cx, cx->in[IN_WEIGHT], "weight", 3, w));
    TZ_TRY(tz_expect_shape(cx, cx->in[IN_BIAS], "bias", 1, w));
    if (tz_dim_is_const(w[2]) && (w[2].value < 1 || w[2].value > INT32_MAX))
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "weight is %s, expected a kernel of 1 to %d",
                             tz_show(cx->in[IN_WEIGHT]).text, INT32_MAX);
    tz_dim gaps = tz_dim_sub(cx->arena, w[2], tz_dim_of(1));
    tz_dim state[] = {x[0], w[0], tz_dim_mul(cx->arena, gaps, tz_dim_of(dilation))};
    TZ_TRY(tz_expect_shape(cx, cx->in[IN_PAST], "past_state", 3, state));
    tazza_dtype dtype = cx->in[IN_X]->dtype;
    TZ_TRY(tz_infer_tensor(cx, 0, dtype, 3, (tz_dim[]){state[0], state[1], x[2]}));
    return tz_infer_tensor(cx, 1, dtype, 3, state);
}

static tazza_status causal_conv_reference(const tz_call *call) {
    const tz_data *x = call->in[IN_X], *bias = call->in[IN_BIAS], *past = call->in[IN_PAST];
    int64_t channels = x->dims[1], length = x->dims[2], taps = call->in[IN_WEIGHT]->dims[2];
    int64_t dilation = tz_attr_int(call->node, "dilation"), history = (taps - 1) * dilation;
    bool silu = !tz_attr_is(call->node, "activation", "none");
    const double *weights = tz_widen_f64(call->scratch, call->in[IN_WEIGHT]);
    double *line = TZ_NEW(call->scratch, double, history + length);
    for (int64_t row = 0; row < x->dims[0] * channels; row++) {
        int64_t c = row % channels;
        for (int64_t i = 0; past && i < history; i++) line[i] = tz_get_f64(past, row * history + i);
        for (int64_t i = 0; i < length; i++) line[history + i] = tz_get_f64(x, row * length + i);
        for (int64_t i = 0; i < length; i++) {
            double sum = bias ? tz_get_f64(bias, c) : 0;
            for (int64_t j = 0; j < taps; j++)
                sum += weights[c * taps + j] * line[i + j * dilation];
            tz_set_f64(call->out[0], row * length + i, silu ? sum / (1 + exp(-sum)) : sum);
        }
        for (int64_t i = 0; call->out[1] && i < history; i++)
            tz_set_f64(call->out[1], row * history + i, line[length + i]);
    }
    return TAZZA_OK;
}

static tz_dim causal_conv_multiply_adds(tz_arena *arena, const tz_node *node) {
    return tz_dim_mul(arena, tz_dim_product(arena, node->inputs[IN_X]->fact->dims, 3),
                      node->inputs[IN_WEIGHT]->fact->dims[2]);
}

static void causal_conv_gradient(tz_grad *g) {
    tz_builder *b = g->b;
    tz_value *x = g->in[0], *weight = g->in[1], *past = g->in[3];
    if (!tz_dim_is_const(weight->fact->dims[0])) {
        g->refuse(g, "with an unknown number of channels");
        return;
    }
    const int64_t dilation = tz_attr_int(g->node, "dilation");
    tz_value *reach =
        tz_with(g, "Mul", tz_with(g, "Sub", g->size(g, weight, 2), 1), (double)dilation);
    tz_value *pads = tz_binary(g, "Concat axis=0", reach, TZ_INTS(b, 0));
    tz_value *all = past ? tz_binary(g, "Concat axis=2", past, x)
                         : tz_emit(b, TZ_IN(x, pads, NULL, TZ_INTS(b, 2)), "Pad");
    if (g->dout[1])
        g->add(g, tz_emit_slice(b, all, 2, g->size(g, x, 2), TZ_INTS(b, INT64_MAX)), g->dout[1]);
    if (!g->dout[0]) return;
    tz_value *y = tz_emit(b, TZ_IN(all, weight, g->in[2]), "Conv group=%lld dilations=[%lld]",
                          (long long)weight->fact->dims[0].value, (long long)dilation);
    tz_grad_as(g, tz_attr_is(g->node, "activation", "none") ? y : tz_unary(g, "Swish", y));
}

const tz_op tz_op_causal_conv_with_state = {
    .name = "CausalConvWithState",
    .schema = "(input: T, weight: T, bias?: T, past_state?: T) -> (output: T, present_state?: T); "
              "T: float",
    .attributes = "activation: string = none (none|silu|swish), dilation: int = 1",
    .doc =
        "Convolves each channel of the input [N, C, L] with its row of weight [C, 1, K], looking "
        "only back in time. past_state holds the (K - 1) * dilation samples before the input, "
        "or else zeros, and present_state those for the next call.",
    .flags = TZ_OP_ANY_RANK,
    .infer = causal_conv_infer,
    .reference = causal_conv_reference,
    .multiply_adds = causal_conv_multiply_adds,
    .gradient = TZ_GRADIENT(causal_conv_gradient),
};
