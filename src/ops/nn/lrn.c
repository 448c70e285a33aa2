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

const tz_op tz_op_lrn = {
    .name = "LRN",
    .schema = "(X: T) -> (Y: T); T: float",
    .attributes = "size: int, alpha: float = 0.0001, beta: float = 0.75, bias: float = 1",
    .doc = "X / (bias + alpha / size * s) ^ beta, where s sums the squares of X [N, C, d...] over "
           "the `size` channels around each one.",
    .infer = lrn_infer,
    .reference = lrn_reference,
};
