#include "ops/derivatives.h"
#include "ops/nn/expect.h"

#include <math.h>

static tazza_status lrn_infer(tz_infer *cx) {
    int64_t size = 0;
    TZ_TRY(tz_expect_count(cx, "size", 1, &size));
    TZ_TRY(tz_infer_rank(cx, 0, 2, TZ_MAX_RANK));
    return tz_infer_same(cx);
}

static tazza_status lrn_reference(const tz_call *call) {
    const tz_data *x = call->in[0];
    int64_t channels = x->dims[1], length = tz_dims_product(x->dims, 2, x->rank);
    int64_t size = tz_attr_int(call->node, "size");
    double alpha = tz_attr_float(call->node, "alpha") / (double)size;
    double beta = tz_attr_float(call->node, "beta"), bias = tz_attr_float(call->node, "bias");
    const double *values = tz_widen_f64(call->scratch, x);
    double *results = TZ_NEW(call->scratch, double, x->count);
    for (int64_t plane = 0; plane < x->dims[0] * channels; plane++) {
        int64_t c = plane % channels;
        int64_t first = plane - tz_min(c, (size - 1) / 2);
        int64_t last = plane + tz_min(channels - 1 - c, size / 2);
        double *sums = results + plane * length;
        for (const double *near = values + first * length; near <= values + last * length;
             near += length)
            for (int64_t i = 0; i < length; i++) sums[i] += near[i] * near[i];
        for (int64_t i = 0; i < length; i++)
            sums[i] = values[plane * length + i] / pow(bias + alpha * sums[i], beta);
    }
    tz_narrow_f64(call->out[0], results);
    return TAZZA_OK;
}

/* Sums `x` over the `size` channels that start `before` each one. */
static tz_value *sum_neighbours(tz_grad *g, tz_value *x, int64_t size, int64_t before) {
    tz_builder *b = g->b;
    const tz_dim channels = g->in[0]->fact->dims[1];
    int64_t after = size - 1 - before;
    if (tz_dim_is_const(channels))
        before = tz_min(before, channels.value), after = tz_min(after, channels.value);
    tz_value *padded = tz_emit(b, TZ_IN(x, TZ_INTS(b, before, after), NULL, TZ_INTS(b, 1)), "Pad");
    tz_value *sum = NULL;
    for (int64_t i = 0, last = before + after; i <= last; i++)
        sum = tz_emit_sum(b, sum,
                          tz_emit_slice(b, padded, 1, TZ_INTS(b, i),
                                        TZ_INTS(b, i < last ? i - last : INT64_MAX)));
    return sum;
}

static void lrn_gradient(tz_grad *g) {
    enum { MOST_NEIGHBOURS = 4096 };
    tz_value *x = g->in[0], *dy = g->dout[0];
    const int64_t size = tz_attr_int(g->node, "size");
    if (size > MOST_NEIGHBOURS) {
        g->refuse(g, "with a size over 4096");
        return;
    }
    const double alpha = tz_attr_float(g->node, "alpha") / (double)size;
    const double beta = tz_attr_float(g->node, "beta");
    tz_value *base =
        tz_with(g, "Mul", sum_neighbours(g, tz_square(g, x), size, (size - 1) / 2), alpha);
    base = tz_with(g, "Add", base, tz_attr_float(g->node, "bias"));
    tz_value *pull = sum_neighbours(g, tz_div(g, tz_mul(g, dy, g->out[0]), base), size, size / 2);
    tz_grad_add(g, 0,
                tz_sub(g, tz_mul(g, dy, tz_with(g, "Pow", base, -beta)),
                       tz_mul(g, tz_with(g, "Mul", x, 2 * alpha * beta), pull)));
}

const tz_op tz_op_lrn = {
    .name = "LRN",
    .schema = "(X: T) -> (Y: T); T: float",
    .attributes = "size: int, alpha: float = 0.0001, beta: float = 0.75, bias: float = 1",
    .doc = "X / (bias + alpha / size * s) ^ beta, where s sums the squares of X [N, C, d...] over "
           "the `size` channels around each one.",
    .infer = lrn_infer,
    .reference = lrn_reference,
    .gradient = TZ_GRADIENT(lrn_gradient),
};
