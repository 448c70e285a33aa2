/* Operators on quantised tensors: each dequantises, computes in float32 and quantises again. */
#include "ops/microsoft/quantized.h"
#include "ops/nn/window.h"

/* Of the tensor, scale and zero point that start at input `first`. */
static tz_value *emit_dequantized(tz_builder *b, const tz_node *node, int first) {
    return tz_emit(b,
                   TZ_IN(node->inputs[first], node->inputs[first + 1], tz_input(node, first + 2)),
                   "DequantizeLinear");
}

/* Gives output 0, by the scale and zero point that start at input `first`. */
static void give_quantized(tz_builder *b, const tz_node *node, tz_value *y, int first) {
    tz_value *zero = tz_input(node, first + 1);
    if (!zero) zero = tz_emit_scalar(b, node->inputs[0]->fact->dtype, 0);
    tz_replace(node->outputs[0], tz_emit(b, TZ_IN(y, node->inputs[first], zero), "QuantizeLinear"));
}

static void binary_expand(tz_builder *b, const tz_node *node) {
    tz_value *x = emit_dequantized(b, node, 0), *y = emit_dequantized(b, node, 3);
    const char *name = node->op == &tz_op_qlinear_add ? "Add" : "Mul";
    give_quantized(b, node, tz_emit(b, TZ_IN(x, y), "%s", name), 6);
}

#define BINARY_SCHEMA                                                                       \
    "(A: T, A_scale: float32, A_zero_point?: T, B: T, B_scale: float32, B_zero_point?: T, " \
    "C_scale: float32, C_zero_point?: T) -> (C: T); T: int8|uint8"
#define UNARY_SCHEMA                                                                     \
    "(X: T, X_scale: float32, X_zero_point?: T, Y_scale: float32, Y_zero_point?: T) -> " \
    "(Y: T); T: int8|uint8"

const tz_op tz_op_qlinear_add = {
    .name = "com.microsoft.QLinearAdd",
    .schema = BINARY_SCHEMA,
    .doc = "Add on quantised tensors.",
    .flags = TZ_OP_ANY_RANK,
    .expand = binary_expand,
};

const tz_op tz_op_qlinear_mul = {
    .name = "com.microsoft.QLinearMul",
    .schema = BINARY_SCHEMA,
    .doc = "Mul on quantised tensors.",
    .flags = TZ_OP_ANY_RANK,
    .expand = binary_expand,
};

static void sigmoid_expand(tz_builder *b, const tz_node *node) {
    give_quantized(b, node, tz_emit(b, TZ_IN(emit_dequantized(b, node, 0)), "Sigmoid"), 3);
}

const tz_op tz_op_qlinear_sigmoid = {
    .name = "com.microsoft.QLinearSigmoid",
    .schema = UNARY_SCHEMA,
    .doc = "Sigmoid on a quantised tensor.",
    .flags = TZ_OP_ANY_RANK,
    .expand = sigmoid_expand,
};

static void leaky_relu_expand(tz_builder *b, const tz_node *node) {
    tz_value *x = emit_dequantized(b, node, 0);
    give_quantized(b, node,
                   tz_emit(b, TZ_IN(x), "LeakyRelu alpha=%a", tz_attr_float(node, "alpha")), 3);
}

const tz_op tz_op_qlinear_leaky_relu = {
    .name = "com.microsoft.QLinearLeakyRelu",
    .schema = UNARY_SCHEMA,
    .attributes = "alpha: float = 0.01",
    .doc = "LeakyRelu on a quantised tensor.",
    .flags = TZ_OP_ANY_RANK,
    .expand = leaky_relu_expand,
};

static void pool_expand(tz_builder *b, const tz_node *node) {
    int last = node->inputs[0]->fact->rank - 1;
    bool channels_last = tz_attr_int(node, "channels_last");
    if (channels_last && !tz_require_rank(b, node->inputs[0], "X", 3, TZ_MAX_RANK)) return;
    tz_value *x = emit_dequantized(b, node, 0);
    if (channels_last) x = tz_emit_move_axis(b, x, last, 1);
    x = node->op == &tz_op_qlinear_global_average_pool
            ? tz_emit(b, TZ_IN(x), "GlobalAveragePool")
            : tz_emit_with(
                  b, &tz_op_average_pool, TZ_IN(x), node,
                  "kernel_shape auto_pad dilations pads strides ceil_mode count_include_pad");
    give_quantized(b, node, channels_last ? tz_emit_move_axis(b, x, 1, last) : x, 3);
}

const tz_op tz_op_qlinear_average_pool = {
    .name = "com.microsoft.QLinearAveragePool",
    .schema = UNARY_SCHEMA,
    .attributes = "kernel_shape: ints, " TZ_WINDOW_ATTRIBUTES ", ceil_mode: int = 0, "
                  "count_include_pad: int = 0, channels_last: int = 0",
    .doc = "AveragePool on a quantised tensor, which is [N, d..., C] with channels_last.",
    .flags = TZ_OP_ANY_RANK,
    .expand = pool_expand,
};

const tz_op tz_op_qlinear_global_average_pool = {
    .name = "com.microsoft.QLinearGlobalAveragePool",
    .schema = UNARY_SCHEMA,
    .attributes = "channels_last: int = 0",
    .doc = "GlobalAveragePool on a quantised tensor, which is [N, d..., C] with channels_last.",
    .flags = TZ_OP_ANY_RANK,
    .expand = pool_expand,
};

static void softmax_expand(tz_builder *b, const tz_node *node) {
    enum { SINGLE_AXIS_SINCE = 13 };
    tz_value *x = emit_dequantized(b, node, 0), *y = NULL;
    if (tz_attr_int(node, "opset") >= SINGLE_AXIS_SINCE) {
        y = tz_emit_with(b, &tz_op_softmax, TZ_IN(x), node, "axis");
    } else {
        y = tz_emit(b, TZ_IN(x), "Flatten axis=%lld", (long long)tz_attr_int(node, "axis"));
        y = tz_emit(b, TZ_IN(y), "Softmax");
        y = tz_emit_reshape(b, y, TZ_IN(tz_emit(b, TZ_IN(x), "Shape")));
    }
    give_quantized(b, node, y, 3);
}

const tz_op tz_op_qlinear_softmax = {
    .name = "com.microsoft.QLinearSoftmax",
    .schema = UNARY_SCHEMA,
    .attributes = "opset: int, axis: int = -1",
    .doc = "Softmax on a quantised tensor; over all axes from `axis` on if `opset` is below 13.",
    .flags = TZ_OP_ANY_RANK,
    .expand = softmax_expand,
};

static void concat_expand(tz_builder *b, const tz_node *node) {
    int count = (node->input_count - 2) / 3;
    bool whole = node->input_count == 2 + 3 * count;
    for (int i = 2; i < node->input_count; i++) whole &= node->inputs[i] != NULL;
    if (!whole) {
        tz_builder_fail(b, TAZZA_BAD_MODEL, "each part needs a tensor, a scale and a zero point");
        return;
    }
    tz_value **parts = TZ_NEW(b->arena, tz_value *, count);
    for (int i = 0; i < count; i++) parts[i] = emit_dequantized(b, node, 2 + 3 * i);
    tz_value *y = tz_emit(b, (tz_inputs){parts, count}, "Concat axis=%lld",
                          (long long)tz_attr_int(node, "axis"));
    give_quantized(b, node, y, 0);
}

const tz_op tz_op_qlinear_concat = {
    .name = "com.microsoft.QLinearConcat",
    .schema = "(Y_scale: float32, Y_zero_point: T, inputs...: int8|uint8|float32) -> (Y: T); "
              "T: int8|uint8",
    .attributes = "axis: int",
    .doc = "Concat on quantised tensors, each of which is followed by its scale and zero point.",
    .flags = TZ_OP_ANY_RANK,
    .expand = concat_expand,
};

static void where_expand(tz_builder *b, const tz_node *node) {
    tz_value *x = emit_dequantized(b, node, 1), *y = emit_dequantized(b, node, 4);
    give_quantized(b, node, tz_emit(b, TZ_IN(node->inputs[0], x, y), "Where"), 7);
}

const tz_op tz_op_qlinear_where = {
    .name = "com.microsoft.QLinearWhere",
    .schema = "(condition: bool, X: T, x_scale: float32, x_zero_point: T, Y: T, y_scale: float32, "
              "y_zero_point: T, z_scale: float32, z_zero_point: T) -> (Z: T); T: int8|uint8",
    .doc = "Where on quantised tensors.",
    .flags = TZ_OP_ANY_RANK,
    .expand = where_expand,
};

static void linear_expand(tz_builder *b, const tz_node *node) {
    const char *name =
        node->op == &tz_op_ms_quantize_linear ? "QuantizeLinear" : "DequantizeLinear";
    tz_replace(node->outputs[0],
               tz_emit(b, (tz_inputs){node->inputs, node->input_count}, "%s axis=%lld", name,
                       (long long)tz_attr_int(node, "axis")));
}

const tz_op tz_op_ms_quantize_linear = {
    .name = "com.microsoft.QuantizeLinear",
    .schema = "(x: T1, y_scale: T1, y_zero_point?: T2) -> (y: T2); T1: float; "
              "T2: int4|uint4|int8|uint8|int16|uint16",
    .attributes = "axis: int = 1",
    .doc = "QuantizeLinear, as written for opsets that lacked its 4-bit and 16-bit types.",
    .flags = TZ_OP_ANY_RANK,
    .expand = linear_expand,
};

const tz_op tz_op_ms_dequantize_linear = {
    .name = "com.microsoft.DequantizeLinear",
    .schema = "(x: T1, x_scale: T2, x_zero_point?: T1) -> (y: T2); "
              "T1: int4|uint4|int8|uint8|int16|uint16|int32; T2: float",
    .attributes = "axis: int = 1",
    .doc = "DequantizeLinear, as written for opsets that lacked its 4-bit and 16-bit types.",
    .flags = TZ_OP_ANY_RANK,
    .expand = linear_expand,
};
