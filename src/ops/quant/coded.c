/* A float product whose weights stay in 4 or 8 bits. Optimisation makes it of the several ways in
 * which models spell that. */
#include "ops/linalg/product.h"

enum { IN_A, IN_CODES, IN_SCALES, IN_ZEROS };

static tazza_status coded_infer(tz_infer *cx) {
    const int64_t depth = tz_attr_int(cx->node, "K"), block = tz_attr_int(cx->node, "block_size");
    for (int input = IN_CODES; input <= IN_ZEROS; input++) TZ_TRY(tz_infer_rank(cx, input, 2, 2));
    if (depth < 1 || depth > INT32_MAX || block < 8 || block > INT32_MAX || block % 8)
        return tz_infer_fail(cx, TAZZA_BAD_MODEL,
                             "K must be positive, and block_size a positive multiple of 8");
    const int64_t blocks = tz_ceil_div(depth, block);
    tz_dim columns = cx->in[IN_CODES]->dims[0];
    for (int input = IN_CODES; input <= IN_ZEROS; input++) {
        const int64_t size =
            input == IN_CODES ? blocks * block * tz_attr_int(cx->node, "bits") / 8 : blocks;
        if (!tz_unify(cx, &columns, cx->in[input]->dims[0]) ||
            !tz_unify(cx, &(tz_dim){.value = size}, cx->in[input]->dims[1]))
            return tz_infer_fail(
                cx, TAZZA_BAD_SHAPE, "input %d is %s, expected %s by %lld elements", input,
                tz_show(cx->in[input]).text, tz_show_dim(columns).text, (long long)size);
    }
    const tz_fact *weights =
        tz_fact_tensor(cx->arena, TAZZA_FLOAT32, 2, (tz_dim[]){tz_dim_of(depth), columns});
    return tz_infer_product(cx, cx->in[IN_A], weights, TAZZA_FLOAT32);
}

static tazza_status coded_reference(const tz_call *call) {
    const int64_t depth = tz_attr_int(call->node, "K"),
                  block = tz_attr_int(call->node, "block_size");
    const int64_t bits = tz_attr_int(call->node, "bits"), columns = call->in[IN_CODES]->dims[0];
    const float *a = call->in[IN_A]->data, *scales = call->in[IN_SCALES]->data,
                *zeros = call->in[IN_ZEROS]->data;
    float *y = call->out[0]->data, *weights = TZ_NEW(call->scratch, float, depth);
    for (int64_t j = 0; j < columns; j++) {
        const uint8_t *codes = tz_element(call->in[IN_CODES], j * call->in[IN_CODES]->dims[1]);
        for (int64_t k = 0, at = j * call->in[IN_SCALES]->dims[1]; k < depth; at++)
            for (const int64_t end = tz_min(k + block, depth); k < end; k++)
                weights[k] =
                    ((float)(codes[k * bits / 8] >> k * bits % 8 & ((1 << bits) - 1)) - zeros[at]) *
                    scales[at];
        for (int64_t i = 0; i < call->out[0]->count / columns; i++) {
            double sum = 0;
            for (int64_t k = 0; k < depth; k++) sum += (double)a[i * depth + k] * weights[k];
            y[i * columns + j] = (float)sum;
        }
    }
    return TAZZA_OK;
}

const tz_op tz_op_matmul_coded = {
    .name = "tazza.MatMulCoded",
    .schema = "(A: float32, codes: uint8, scales: float32, zeros: float32) -> (Y: float32)",
    .attributes = "K: int, bits: int (4|8), block_size: int",
    .doc =
        "A times a [K, N] matrix of weights (code - zero) * scale. The other inputs have a row for "
        "each of its columns: codes packed from the low bits of each byte up, in whole blocks, and "
        "a scale and a zero for each block.",
    .infer = coded_infer,
    .reference = coded_reference,
    .multiply_adds = tz_product_multiply_adds,
};
