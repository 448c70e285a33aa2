/* Products and activations that ONNX Runtime's optimiser has fused. */
#include "ops/derivatives.h"
#include "ops/nn/compose.h"
#include "ops/nn/conv.h"

#include <string.h>

static void gelu_expand(tz_builder *b, const tz_node *node) {
    tz_value *x = tz_emit_sum(b, node->inputs[0], tz_input(node, 1));
    const char *approximation = node->op == &tz_op_fast_gelu ? "tanh" : "none";
    tz_replace(node->outputs[0], tz_emit(b, TZ_IN(x), "Gelu approximate=%s", approximation));
}

const tz_op tz_op_ms_gelu = {
    .name = "com.microsoft.Gelu",
    .schema = "(X: T) -> (Y: T); T: float",
    .doc = "The exact Gelu.",
    .flags = TZ_OP_ANY_RANK,
    .expand = gelu_expand,
    .gradient = TZ_GRADIENT(tz_gradient_of_expansion),
};

const tz_op tz_op_bias_gelu = {
    .name = "com.microsoft.BiasGelu",
    .schema = "(A: T, B: T) -> (C: T); T: float",
    .doc = "The exact Gelu of A + B.",
    .flags = TZ_OP_ANY_RANK,
    .expand = gelu_expand,
    .gradient = TZ_GRADIENT(tz_gradient_of_expansion),
};

const tz_op tz_op_fast_gelu = {
    .name = "com.microsoft.FastGelu",
    .schema = "(X: T, bias?: T) -> (Y: T); T: float",
    .doc = "Gelu of X + bias, approximated with tanh.",
    .flags = TZ_OP_ANY_RANK,
    .expand = gelu_expand,
    .gradient = TZ_GRADIENT(tz_gradient_of_expansion),
};

static void quick_gelu_expand(tz_builder *b, const tz_node *node) {
    tz_value *x = node->inputs[0];
    tz_value *gate =
        tz_emit(b, TZ_IN(tz_emit_scaled(b, x, tz_attr_float(node, "alpha"))), "Sigmoid");
    tz_replace(node->outputs[0], tz_emit(b, TZ_IN(x, gate), "Mul"));
}

const tz_op tz_op_quick_gelu = {
    .name = "com.microsoft.QuickGelu",
    .schema = "(X: T) -> (Y: T); T: float",
    .attributes = "alpha: float = 1.702",
    .doc = "X * sigmoid(alpha * X).",
    .flags = TZ_OP_ANY_RANK,
    .expand = quick_gelu_expand,
    .gradient = TZ_GRADIENT(tz_gradient_of_expansion),
};

/* The activations that are operators, and their attributes in the order of activation_params. */
static const struct {
    char name[16], parameters[2][6];
} activations[] = {
    {"Relu", {""}},
    {"Sigmoid", {""}},
    {"Tanh", {""}},
    {"Softplus", {""}},
    {"Softsign", {""}},
    {"HardSwish", {""}},
    {"Elu", {"alpha"}},
    {"LeakyRelu", {"alpha"}},
    {"ThresholdedRelu", {"alpha"}},
    {"HardSigmoid", {"alpha", "beta"}},
    {"Selu", {"alpha", "gamma"}},
};

/* FusedConv lists the parameters, and FusedGemm names them. */
static bool find_parameter(tz_builder *b, const tz_node *node, int index, const char *name,
                           double *value) {
    const tz_attr *list = tz_attr_find(node, "activation_params");
    const tz_attr *named = tz_attr_find(node, tz_format(b->arena, "activation_%s", name));
    bool listed = list && index < list->count;
    if (listed || named) *value = listed ? list->floats[index] : named->f;
    return listed || named;
}

static double require_parameter(tz_builder *b, const tz_node *node, int index, const char *name) {
    double value = 0;
    if (!find_parameter(b, node, index, name, &value))
        tz_builder_fail(b, TAZZA_BAD_MODEL, "the activation's %s is missing", name);
    return value;
}

static tz_value *emit_listed_activation(tz_builder *b, const tz_node *node, size_t row,
                                        tz_value *x) {
    tz_node *made = tz_node_create(b->arena, b->graph, b->find_op(activations[row].name), &x, 1, 1);
    for (int i = 0; i < 2; i++) {
        tz_attr attr = {.name = activations[row].parameters[i], .type = TZ_ATTR_FLOAT};
        if (*attr.name && find_parameter(b, node, i, attr.name, &attr.f))
            tz_attr_set(b->arena, made, attr);
    }
    tz_emit_node(b, made);
    return made->outputs[0];
}

static tz_value *emit_activation(tz_builder *b, const tz_node *node, tz_value *x) {
    const char *name = tz_attr_string(node, "activation");
    for (size_t row = 0; row < TZ_COUNT(activations); row++)
        if (!strcmp(name, activations[row].name)) return emit_listed_activation(b, node, row, x);
    if (!strcmp(name, "Clip")) {
        tz_value *low = tz_emit_scalar(b, x->fact->dtype, require_parameter(b, node, 0, "min"));
        tz_value *high = tz_emit_scalar(b, x->fact->dtype, require_parameter(b, node, 1, "max"));
        return tz_emit(b, TZ_IN(x, low, high), "Clip");
    }
    bool scaled_tanh = !strcmp(name, "ScaledTanh");
    if (scaled_tanh || !strcmp(name, "ParametricSoftplus")) {
        x = tz_emit_scaled(b, x, require_parameter(b, node, 1, "beta"));
        x = tz_emit(b, TZ_IN(x), "%s", scaled_tanh ? "Tanh" : "Softplus");
        return tz_emit_scaled(b, x, require_parameter(b, node, 0, "alpha"));
    }
    if (*name) tz_builder_fail(b, TAZZA_UNSUPPORTED, "the activation \"%s\" is not known", name);
    return x;
}

static void fused_conv_expand(tz_builder *b, const tz_node *node) {
    tz_value *y =
        tz_emit_with(b, &tz_op_conv, TZ_IN(node->inputs[0], node->inputs[1], tz_input(node, 2)),
                     node, "auto_pad dilations group kernel_shape pads strides");
    tz_replace(node->outputs[0], emit_activation(b, node, tz_emit_sum(b, y, tz_input(node, 3))));
}

const tz_op tz_op_ms_fused_conv = {
    .name = "com.microsoft.FusedConv",
    .schema = "(X: T, W: T, B?: T, Z?: T) -> (Y: T); T: float",
    .attributes = TZ_CONV_ATTRIBUTES ", activation?: string, activation_params?: floats",
    .doc = "The named activation of Conv(X, W, B) + Z.",
    .flags = TZ_OP_ANY_RANK,
    .expand = fused_conv_expand,
    .gradient = TZ_GRADIENT(tz_gradient_of_expansion),
};

static void fused_gemm_expand(tz_builder *b, const tz_node *node) {
    tz_value *y = tz_emit_with(b, b->find_op("Gemm"), (tz_inputs){node->inputs, node->input_count},
                               node, "alpha beta transA transB");
    tz_replace(node->outputs[0], emit_activation(b, node, y));
}

const tz_op tz_op_ms_fused_gemm = {
    .name = "com.microsoft.FusedGemm",
    .schema = "(A: T, B: T, C?: T) -> (Y: T); T: number",
    .attributes = "alpha: float = 1, beta: float = 1, transA: int = 0, transB: int = 0, "
                  "activation?: string, activation_alpha?: float, activation_beta?: float, "
                  "activation_gamma?: float",
    .doc = "The named activation of Gemm(A, B, C).",
    .flags = TZ_OP_ANY_RANK,
    .expand = fused_gemm_expand,
    .gradient = TZ_GRADIENT(tz_gradient_of_expansion),
};

static tz_value *emit_operand(tz_builder *b, tz_value *x, const char *name, bool transposed,
                              bool rows_first) {
    if (!transposed && !rows_first) return x;
    if (!tz_require_rank(b, x, name, rows_first ? 3 : 1, TZ_MAX_RANK)) return x;
    int last = x->fact->rank - 1;
    if (rows_first) return tz_emit_move_axis(b, x, 0, transposed ? last : last - 1);
    return last ? tz_emit_move_axis(b, x, last - 1, last) : x;
}

static void fused_mat_mul_expand(tz_builder *b, const tz_node *node) {
    tz_value *x = emit_operand(b, node->inputs[0], "A", tz_attr_int(node, "transA"),
                               tz_attr_int(node, "transBatchA"));
    tz_value *y = emit_operand(b, node->inputs[1], "B", tz_attr_int(node, "transB"),
                               tz_attr_int(node, "transBatchB"));
    tz_value *product = tz_emit(b, TZ_IN(x, y), "MatMul");
    tz_replace(node->outputs[0], tz_emit_scaled(b, product, tz_attr_float(node, "alpha")));
}

const tz_op tz_op_ms_fused_mat_mul = {
    .name = "com.microsoft.FusedMatMul",
    .schema = "(A: T, B: T) -> (Y: T); T: float",
    .attributes = "alpha: float = 1, transA: int = 0, transB: int = 0, transBatchA: int = 0, "
                  "transBatchB: int = 0",
    .doc = "alpha * MatMul(A, B). Before that, transBatch moves an operand's first axis behind its "
           "batch axes, and trans then swaps its last two.",
    .flags = TZ_OP_ANY_RANK,
    .expand = fused_mat_mul_expand,
    .gradient = TZ_GRADIENT(tz_gradient_of_expansion),
};
