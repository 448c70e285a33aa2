/* Fixed-point factors that are computed during a run, and so are given by their parts. */
#include "ops/math/elementwise.h"
#include "ops/quant/fixed.h"

/* ---- tazza.RescaleBy ---- */

static tazza_status rescale_by_reference(const tz_call *call) {
    const int32_t *x = call->in[0]->data, *mantissas = call->in[1]->data;
    const int32_t *exponents = call->in[2]->data;
    int32_t *y = call->out[0]->data;
    for (tz_walk w = tz_walk_start(call->out[0], call->in, 3); w.count; tz_walk_next(&w))
        for (int64_t i = 0; i < w.count; i++) {
            const int64_t exponent = tz_max(tz_min(exponents[w.at[2] + i * w.step[2]], 30), -31);
            const tz_fixed factor = {mantissas[w.at[1] + i * w.step[1]], (int32_t)exponent};
            y[w.position + i] = tz_rescale_twice(x[w.at[0] + i * w.step[0]], factor);
        }
    return TAZZA_OK;
}

const tz_op tz_op_rescale_by = {
    .name = "tazza.RescaleBy",
    .schema = "(X: int32, mantissa: int32, exponent: int32) -> (Y: int32)",
    .doc = "X * mantissa * 2^(exponent - 31), with broadcasting, rounded twice as tazza.Rescale "
           "does. The exponent is clamped to [-31, 30].",
    .flags = TZ_OP_ELEMENTWISE | TZ_OP_ANY_RANK,
    .infer = tz_infer_arithmetic,
    .reference = rescale_by_reference,
};

/* ---- tazza.InverseRoot ---- */

static tazza_status inverse_root_infer(tz_infer *cx) {
    TZ_TRY(tz_infer_like(cx, 1, cx->in[0]));
    return tz_infer_same(cx);
}

static tazza_status inverse_root_reference(const tz_call *call) {
    const int32_t *x = call->in[0]->data;
    for (int64_t i = 0; i < call->in[0]->count; i++) {
        const tz_fixed root = tz_fixed_inverse_root(x[i]);
        if (call->out[0]) tz_set_i64(call->out[0], i, root.mantissa);
        if (call->out[1]) tz_set_i64(call->out[1], i, root.exponent);
    }
    return TAZZA_OK;
}

const tz_op tz_op_inverse_root = {
    .name = "tazza.InverseRoot",
    .schema = "(X: int32) -> (mantissa: int32, exponent: int32)",
    .doc = "1 / sqrt(max(X, 1)) in fixed point, as a factor for tazza.RescaleBy.",
    .flags = TZ_OP_ANY_RANK,
    .infer = inverse_root_infer,
    .reference = inverse_root_reference,
};
