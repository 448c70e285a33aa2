/* Weights in the two 4-bit formats of bitsandbytes. */
#include "ops/nn/compose.h"

enum { CODES = 16 };

static const float levels[2][CODES] = {
    {0, 1.F / 192, 2.F / 3, 1, 1.F / 3, 1.F / 2, 1.F / 6, 1.F / 4, -0.F, -1.F / 192, -2.F / 3, -1,
     -1.F / 3, -1.F / 2, -1.F / 6, -1.F / 4},
    {-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
     0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1},
};

/* The two levels that each byte stands for, the high half first. */
static tz_value *emit_levels(tz_builder *b, const float *format) {
    tz_data *table = tz_tensor_create(b->arena, TAZZA_FLOAT32, 2, (int64_t[]){UINT8_MAX + 1, 2});
    for (int64_t byte = 0; byte <= UINT8_MAX; byte++) {
        tz_set_f64(table, 2 * byte, format[byte / CODES]);
        tz_set_f64(table, 2 * byte + 1, format[byte % CODES]);
    }
    return tz_emit_constant(b, table);
}

static void bnb4_expand(tz_builder *b, const tz_node *node) {
    if (!tz_require_count(b, node, "K", 1) || !tz_require_count(b, node, "N", 1) ||
        !tz_require_count(b, node, "block_size", 2))
        return;
    int64_t depth = tz_attr_int(node, "K"), columns = tz_attr_int(node, "N");
    int64_t count = depth * columns, block_size = tz_attr_int(node, "block_size");
    int64_t blocks = tz_ceil_div(count, block_size), bytes = tz_ceil_div(count, 2);
    tz_value *codes = tz_emit(b, TZ_IN(node->inputs[1], TZ_INTS(b, bytes)), "Reshape");
    tz_value *missing = TZ_INTS(b, 0, blocks * block_size / 2 - bytes);
    codes = tz_emit_as(b, tz_emit(b, TZ_IN(codes, missing), "Pad"), TAZZA_INT32);
    tz_value *table = emit_levels(b, levels[tz_attr_int(node, "quant_type")]);
    tz_value *w = tz_emit(b, TZ_IN(table, codes), "Gather");
    w = tz_emit(b, TZ_IN(w, TZ_INTS(b, blocks, block_size)), "Reshape");
    tz_value *scales = tz_emit(b, TZ_IN(node->inputs[2], TZ_INTS(b, blocks, 1)), "Reshape");
    w = tz_emit(b, TZ_IN(w, tz_emit_as(b, scales, TAZZA_FLOAT32)), "Mul");
    w = tz_emit(b, TZ_IN(w, TZ_INTS(b, -1)), "Reshape");
    w = tz_emit_slice(b, w, 0, TZ_INTS(b, 0), TZ_INTS(b, count));
    w = tz_emit(b, TZ_IN(w, TZ_INTS(b, columns, depth)), "Reshape");
    if (tz_attr_int(node, "transB")) w = tz_emit(b, TZ_IN(w), "Transpose");
    w = tz_emit_as(b, w, node->inputs[0]->fact->dtype);
    tz_replace(node->outputs[0], tz_emit(b, TZ_IN(node->inputs[0], w), "MatMul"));
}

const tz_op tz_op_mat_mul_bnb4 = {
    .name = "com.microsoft.MatMulBnb4",
    .schema = "(A: T, B: uint8, absmax: T) -> (Y: T); T: float",
    .attributes = "K: int, N: int, block_size: int, quant_type: int (0|1), transB: int = 1, "
                  "training_mode: int = 0",
    .doc = "A times an [N, K] matrix, which is transposed unless transB is 0. B packs it as 4-bit "
           "floats (quant_type 0) or normal quantiles (1), and absmax scales each block.",
    .flags = TZ_OP_ANY_RANK,
    .expand = bnb4_expand,
};
