/* Products of 8-bit matrices. */
#include "ops/microsoft/quantized.h"

static tz_value *emit_integer_product(tz_builder *b, tz_quantized_value x, tz_quantized_value y) {
    return tz_emit(b, TZ_IN(x.data, y.data, x.zero_point, y.zero_point), "MatMulInteger");
}

static tz_value *emit_real(tz_builder *b, tz_value *sums, tz_value *x_scale, tz_value *y_scale) {
    x_scale = tz_emit_as(b, x_scale, TAZZA_FLOAT32);
    tz_value *scale = tz_emit(b, TZ_IN(x_scale, tz_emit_as(b, y_scale, TAZZA_FLOAT32)), "Mul");
    return tz_emit(b, TZ_IN(tz_emit_as(b, sums, TAZZA_FLOAT32), scale), "Mul");
}

tz_value *tz_emit_quantized_product(tz_builder *b, tz_quantized_value x, tz_quantized_value y) {
    tz_value *product = emit_real(b, emit_integer_product(b, x, y), x.scale, y.scale);
    return tz_emit_as(b, product, y.scale->fact->dtype);
}

static void integer_to_float_expand(tz_builder *b, const tz_node *node) {
    tz_quantized_value x = {node->inputs[0], node->inputs[2], tz_input(node, 4)};
    tz_quantized_value y = {node->inputs[1], node->inputs[3], tz_input(node, 5)};
    tz_replace(node->outputs[0],
               tz_emit_sum(b, tz_emit_quantized_product(b, x, y), tz_input(node, 6)));
}

const tz_op tz_op_mat_mul_integer_to_float = {
    .name = "com.microsoft.MatMulIntegerToFloat",
    .schema = "(A: T1, B: T2, a_scale: T3, b_scale: T3, a_zero_point?: T1, b_zero_point?: T2, "
              "bias?: T3) -> (Y: T3); T1: int8|uint8; T2: int8|uint8; T3: float",
    .doc = "MatMulInteger, times both scales, plus the bias.",
    .flags = TZ_OP_ANY_RANK,
    .expand = integer_to_float_expand,
};

static void dynamic_expand(tz_builder *b, const tz_node *node) {
    tz_value **parts = tz_emit_many(b, 3, TZ_IN(node->inputs[0]), "DynamicQuantizeLinear");
    tz_quantized_value x = {parts[0], parts[1], parts[2]};
    tz_quantized_value y = {node->inputs[1], node->inputs[2], tz_input(node, 3)};
    tz_replace(node->outputs[0],
               tz_emit_sum(b, tz_emit_quantized_product(b, x, y), tz_input(node, 4)));
}

const tz_op tz_op_dynamic_quantize_mat_mul = {
    .name = "com.microsoft.DynamicQuantizeMatMul",
    .schema = "(A: float32, B: T, b_scale: float32, b_zero_point?: T, bias?: float32) -> "
              "(Y: float32); T: int8|uint8",
    .doc = "DynamicQuantizeLinear of A, then MatMulIntegerToFloat.",
    .flags = TZ_OP_ANY_RANK,
    .expand = dynamic_expand,
};

static void qgemm_expand(tz_builder *b, const tz_node *node) {
    enum { IN_C = 6, IN_Y_SCALE, IN_Y_ZERO_POINT };
    tz_quantized_value x = {node->inputs[0], node->inputs[1], tz_input(node, 2)};
    tz_quantized_value y = {node->inputs[3], node->inputs[4], tz_input(node, 5)};
    if (!tz_require_rank(b, x.data, "A", 2, 2) || !tz_require_rank(b, y.data, "B", 2, 2)) return;
    if (tz_attr_int(node, "transA")) x.data = tz_emit(b, TZ_IN(x.data), "Transpose perm=[1,0]");
    if (tz_attr_int(node, "transB")) y.data = tz_emit(b, TZ_IN(y.data), "Transpose perm=[1,0]");
    tz_value *sums = tz_emit_sum(b, emit_integer_product(b, x, y), tz_input(node, IN_C));
    tz_value *result =
        emit_real(b, sums, tz_emit_scaled(b, x.scale, tz_attr_float(node, "alpha")), y.scale);
    if (tz_input(node, IN_Y_SCALE))
        result =
            tz_emit(b, TZ_IN(result, node->inputs[IN_Y_SCALE], tz_input(node, IN_Y_ZERO_POINT)),
                    "QuantizeLinear");
    tz_replace(node->outputs[0], result);
}

const tz_op tz_op_qgemm = {
    .name = "com.microsoft.QGemm",
    .schema = "(A: TA, a_scale: float32, a_zero_point?: TA, B: TB, b_scale: float32, "
              "b_zero_point?: TB, C?: int32, y_scale?: float32, y_zero_point?: int8|uint8) -> "
              "(Y: TY); TA: int8|uint8; TB: int8|uint8; TY: float32|int8|uint8",
    .attributes = "alpha: float = 1, transA: int = 0, transB: int = 0",
    .doc = "alpha * a_scale * b_scale * (A B + C) on quantised matrices, either of which may be "
           "transposed first. The result is quantised if y_scale is given, and otherwise float32.",
    .flags = TZ_OP_ANY_RANK,
    .expand = qgemm_expand,
};
