/* Activation functions. */
#include <math.h>

#include "ops/derivatives.h"
#include "ops/math/elementwise.h"

#define ACTIVATION(id, name, attributes, doc, ...)                                            \
    TZ_DIFFERENTIABLE_OP(id, id##_gradient, name, float_x, attributes, 0, tz_infer_same, doc, \
                         __VA_ARGS__)
#define ATTR(name) tz_attr_float(call->node, name)
#define ALPHA tz_attr_float(g->node, "alpha")

static const char float_x[] = "(X: T) -> (Y: T); T: float";

/* Gradients read the output where they can, since the next layer keeps that anyway. */
static tz_value *if_above(tz_grad *g, tz_value *x, double bound, tz_value *d, tz_value *otherwise) {
    return tz_where(g, tz_with(g, "Greater", x, bound), d, otherwise);
}
static tz_value *if_below(tz_grad *g, tz_value *x, double bound, tz_value *d, tz_value *otherwise) {
    return tz_where(g, tz_with(g, "Less", x, bound), d, otherwise);
}

static double relu_real(double x) { return x < 0 ? 0 : x; }
static int64_t relu_integer(int64_t x) { return tz_max(x, 0); }
TZ_SLOPE(relu, if_above(g, y, 0, dy, NULL))
TZ_DIFFERENTIABLE_OP(relu, relu_gradient, "Relu", "(X: T) -> (Y: T); T: float|signed", NULL, 0,
                     tz_infer_same, "max(x, 0) of each element.", .unary = relu_real,
                     .integer_unary = relu_integer);

static double leaky_relu(double x, const double *alpha) { return x < 0 ? *alpha * x : x; }
TZ_SLOPE(leaky_relu, if_above(g, ALPHA < 0 ? x : y, 0, dy, tz_with(g, "Mul", dy, ALPHA)))
ACTIVATION(leaky_relu, "LeakyRelu", "alpha: float = 0.009999999776482582",
           "alpha * x where x is negative, else x.", .tuned = leaky_relu,
           .parameters = {ATTR("alpha")});

static double thresholded_relu(double x, const double *alpha) { return x > *alpha ? x : 0; }
TZ_SLOPE(thresholded_relu, if_above(g, ALPHA < 0 ? x : y, ALPHA, dy, NULL))
ACTIVATION(thresholded_relu, "ThresholdedRelu", "alpha: float = 1", "x where x > alpha, else 0.",
           .tuned = thresholded_relu, .parameters = {ATTR("alpha")});

static double selu(double x, const double *p) { return p[1] * (x < 0 ? p[0] * expm1(x) : x); }
static tz_value *selu_slope(tz_grad *g, double alpha, double gamma) {
    tz_value *y = g->out[0], *side = alpha < 0 || gamma <= 0 ? g->in[0] : y;
    return if_above(g, side, 0, tz_scalar_like(g, y, gamma), tz_with(g, "Add", y, alpha * gamma));
}
TZ_SLOPE(elu, tz_mul(g, dy, selu_slope(g, ALPHA, 1)))
TZ_SLOPE(selu, tz_mul(g, dy, selu_slope(g, ALPHA, tz_attr_float(g->node, "gamma"))))
ACTIVATION(elu, "Elu", "alpha: float = 1", "alpha * (exp(x) - 1) where x is negative, else x.",
           .tuned = selu, .parameters = {ATTR("alpha"), 1});
ACTIVATION(selu, "Selu", "alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323",
           "Elu, multiplied by gamma.", .tuned = selu,
           .parameters = {ATTR("alpha"), ATTR("gamma")});

static double celu(double x, const double *alpha) { return x < 0 ? *alpha * expm1(x / *alpha) : x; }
TZ_SLOPE(celu,
         if_above(g, y, 0, dy, tz_mul(g, dy, tz_with(g, "Add", tz_with(g, "Div", y, ALPHA), 1))))
ACTIVATION(celu, "Celu", "alpha: float = 1",
           "alpha * (exp(x / alpha) - 1) where x is negative, else x.", .tuned = celu,
           .parameters = {ATTR("alpha")});

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }
TZ_SLOPE(sigmoid, tz_mul(g, dy, tz_mul(g, y, tz_one_minus(g, y))))
ACTIVATION(sigmoid, "Sigmoid", NULL, "The logistic function, 1 / (1 + exp(-x)).", .unary = sigmoid);

static double clip_to_unit(double x) { return x > 1 ? 1 : relu_real(x); }
static double hard_sigmoid(double x, const double *p) { return clip_to_unit(p[0] * x + p[1]); }
TZ_SLOPE(hard_sigmoid,
         if_above(g, y, 0, if_below(g, y, 1, tz_with(g, "Mul", dy, ALPHA), NULL), NULL))
ACTIVATION(hard_sigmoid, "HardSigmoid", "alpha: float = 0.20000000298023224, beta: float = 0.5",
           "alpha * x + beta, clipped to between 0 and 1.", .tuned = hard_sigmoid,
           .parameters = {ATTR("alpha"), ATTR("beta")});

static double hard_swish(double x) { return x * clip_to_unit(x / 6 + 0.5); }
static void hard_swish_gradient(tz_grad *g) {
    tz_value *x = g->in[0], *dy = g->dout[0];
    tz_value *between = tz_mul(g, dy, tz_with(g, "Add", tz_with(g, "Mul", x, 1.0 / 3), 0.5));
    tz_grad_add(g, 0, if_above(g, x, -3, if_below(g, x, 3, between, dy), NULL));
}
ACTIVATION(hard_swish, "HardSwish", NULL, "x * clip(x / 6 + 1/2, 0, 1).", .unary = hard_swish);

static double softplus(double x) { return relu_real(x) + log1p(exp(-fabs(x))); }
TZ_SLOPE(softplus, tz_mul(g, dy, tz_unary(g, "Sigmoid", x)))
ACTIVATION(softplus, "Softplus", NULL, "log(1 + exp(x)), computed without overflow.",
           .unary = softplus);

static double softsign(double x) { return x / (1 + fabs(x)); }
TZ_SLOPE(softsign, tz_div(g, dy, tz_square(g, tz_with(g, "Add", tz_unary(g, "Abs", x), 1))))
TZ_DIFFERENTIABLE_OP(softsign, softsign_gradient, "Softsign", "(input: T) -> (output: T); T: float",
                     NULL, 0, tz_infer_same, "x / (1 + |x|).", .unary = softsign);

/* Both forms avoid 1 + erf and 1 + tanh, which cancel for negative x. */
static double gelu_exact(double x) { return 0.5 * x * erfc(-x * M_SQRT1_2); }
static double gelu_tanh(double x) {
    return x * sigmoid(M_2_SQRTPI * M_SQRT2 * (x + 0.044715 * x * x * x));
}
static tz_value *gelu_exact_slope(tz_grad *g, tz_value *x) {
    tz_value *area = tz_unary(g, "Erf", tz_with(g, "Mul", x, M_SQRT1_2));
    tz_value *bell = tz_unary(g, "Exp", tz_with(g, "Mul", tz_square(g, x), -0.5));
    return tz_add(g, tz_with(g, "Add", tz_with(g, "Mul", area, 0.5), 0.5),
                  tz_mul(g, tz_with(g, "Mul", x, M_2_SQRTPI * M_SQRT1_2 / 2), bell));
}
static tz_value *gelu_tanh_slope(tz_grad *g, tz_value *x) {
    tz_value *linear = tz_with(g, "Mul", x, M_2_SQRTPI * M_SQRT2);
    tz_value *cubic = tz_mul(g, linear, tz_with(g, "Mul", tz_square(g, x), 0.044715));
    tz_value *gate = tz_unary(g, "Sigmoid", tz_add(g, linear, cubic));
    tz_value *rate = tz_add(g, linear, tz_with(g, "Mul", cubic, 3));
    return tz_add(g, gate, tz_mul(g, tz_mul(g, gate, tz_one_minus(g, gate)), rate));
}
static void gelu_gradient(tz_grad *g) {
    tz_value *x = tz_emit_widened(g->b, g->in[0]);
    tz_value *slope = tz_emit(g->b, TZ_IN(x), "tazza.GeluSlope approximate=%s",
                              tz_attr_string(g->node, "approximate"));
    tz_grad_add(g, 0, tz_mul(g, tz_emit_widened(g->b, g->dout[0]), slope));
}
static const char gelu_attributes[] = "approximate: string = none (none|tanh)";
ACTIVATION(gelu, "Gelu", gelu_attributes,
           "x times the standard normal distribution function of x, or its approximation by tanh.",
           .unary = tz_attr_is(call->node, "approximate", "tanh") ? gelu_tanh : gelu_exact);

static double slope_exact(double x) {
    return 0.5 * erfc(-x * M_SQRT1_2) + x * M_2_SQRTPI * M_SQRT1_2 / 2 * exp(-0.5 * x * x);
}
static double slope_tanh(double x) {
    const double linear = M_2_SQRTPI * M_SQRT2 * x, cubic = 0.044715 * x * x * linear;
    return sigmoid(linear + cubic) * (1 + sigmoid(-linear - cubic) * (linear + 3 * cubic));
}
static tazza_status gelu_slope_reference(const tz_call *call) {
    return tz_map(call, (tz_formula){.unary = tz_attr_is(call->node, "approximate", "tanh")
                                                  ? slope_tanh
                                                  : slope_exact});
}
static void gelu_slope_expand(tz_builder *b, const tz_node *node) {
    tz_grad g = {.b = b};
    tz_replace(node->outputs[0],
               (tz_attr_is(node, "approximate", "tanh") ? gelu_tanh_slope
                                                        : gelu_exact_slope)(&g, node->inputs[0]));
}
const tz_op tz_op_gelu_slope = {
    .name = "tazza.GeluSlope",
    .schema = float_x,
    .attributes = gelu_attributes,
    .doc = "The derivative of Gelu at each element.",
    .flags = TZ_OP_ELEMENTWISE | TZ_OP_ANY_RANK,
    .infer = tz_infer_same,
    .reference = gelu_slope_reference,
    .expand = TZ_WHEN(TZ_WITH(training), gelu_slope_expand),
};

static double shrink(double x, const double *p) {
    if (x < -p[0]) return x + p[1];
    return x > p[0] ? x - p[1] : 0;
}
TZ_SLOPE(shrink, if_above(g, tz_unary(g, "Abs", x), tz_attr_float(g->node, "lambd"), dy, NULL))
TZ_DIFFERENTIABLE_OP(shrink, shrink_gradient, "Shrink", "(input: T) -> (output: T); T: number",
                     "bias: float = 0, lambd: float = 0.5", 0, tz_infer_same,
                     "0 where |x| <= lambd; elsewhere x moved towards zero by bias.",
                     .tuned = shrink, .parameters = {ATTR("lambd"), ATTR("bias")});

static double prelu_real(double x, double slope) { return x < 0 ? slope * x : x; }
static int64_t prelu_integer(int64_t x, int64_t slope) {
    return x < 0 ? (int64_t)((uint64_t)slope * (uint64_t)x) : x;
}
static uint64_t prelu_natural(uint64_t x, uint64_t slope) {
    (void)slope;
    return x;
}
static void prelu_gradient(tz_grad *g) {
    tz_value *x = g->in[0], *dy = g->dout[0];
    tz_grad_sum(g, 0, if_above(g, x, 0, dy, tz_mul(g, dy, g->in[1])));
    tz_grad_sum(g, 1, tz_mul(g, dy, tz_with(g, "Min", x, 0)));
}
TZ_DIFFERENTIABLE_OP(prelu, prelu_gradient, "PRelu", "(X: T, slope: T) -> (Y: T); T: number", NULL,
                     0, tz_infer_arithmetic,
                     "slope * x where x is negative, else x. Inputs broadcast.",
                     .binary = prelu_real, .integer = prelu_integer, .natural = prelu_natural);

/* ---- Compositions ---- */

/* Ends a composition with `gate` times `value`, in the type of the node's input. */
static void finish_gated(tz_builder *b, const tz_node *node, tz_value *gate, tz_value *value) {
    tz_value *y = tz_emit(b, TZ_IN(gate, value), "Mul");
    tz_replace(node->outputs[0], tz_emit_as(b, y, node->inputs[0]->fact->dtype));
}

static tz_value *emit_swish_gate(tz_builder *b, const tz_node *node, tz_value *x) {
    return tz_emit(b, TZ_IN(tz_emit_scaled(b, x, tz_attr_float(node, "alpha"))), "Sigmoid");
}

static void swish_expand(tz_builder *b, const tz_node *node) {
    tz_value *x = tz_emit_widened(b, node->inputs[0]);
    finish_gated(b, node, x, emit_swish_gate(b, node, x));
}

const tz_op tz_op_swish = {
    .name = "Swish",
    .schema = float_x,
    .attributes = "alpha: float = 1",
    .doc = "x * sigmoid(alpha * x), also known as SiLU.",
    .flags = TZ_OP_ANY_RANK,
    .infer = tz_infer_same,
    .expand = swish_expand,
    .gradient = TZ_GRADIENT(tz_gradient_of_expansion),
};

static void mish_expand(tz_builder *b, const tz_node *node) {
    tz_value *x = tz_emit_widened(b, node->inputs[0]);
    finish_gated(b, node, x, tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(x), "Softplus")), "Tanh"));
}

const tz_op tz_op_mish = {
    .name = "Mish",
    .schema = float_x,
    .doc = "x * tanh(softplus(x)).",
    .flags = TZ_OP_ANY_RANK,
    .infer = tz_infer_same,
    .expand = mish_expand,
    .gradient = TZ_GRADIENT(tz_gradient_of_expansion),
};

static tazza_status gated_infer(tz_infer *cx) {
    const tz_fact *a = cx->in[0], *b = cx->in[1];
    tz_dim dims[TZ_MAX_RANK];
    bool same = a->rank == b->rank;
    for (int axis = 0; same && axis < a->rank; axis++) {
        dims[axis] = a->dims[axis];
        same = tz_unify(cx, &dims[axis], b->dims[axis]);
    }
    if (same) return tz_infer_tensor(cx, 0, a->dtype, a->rank, dims);
    return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "A and B must have one shape, but are %s and %s",
                         tz_show(a).text, tz_show(b).text);
}

static const char gated_schema[] = "(A: T, B: T) -> (Y: T); T: float";

static void swiglu_expand(tz_builder *b, const tz_node *node) {
    tz_value *a = tz_emit_widened(b, node->inputs[0]);
    tz_value *gate = tz_emit(b, TZ_IN(a, emit_swish_gate(b, node, a)), "Mul");
    finish_gated(b, node, gate, tz_emit_widened(b, node->inputs[1]));
}

const tz_op tz_op_swiglu = {
    .name = "SwiGLU",
    .schema = gated_schema,
    .attributes = "alpha: float = 1",
    .doc = "Swish(A) * B, for two inputs of one shape.",
    .infer = gated_infer,
    .expand = swiglu_expand,
    .gradient = TZ_GRADIENT(tz_gradient_of_expansion),
};

static void geglu_expand(tz_builder *b, const tz_node *node) {
    tz_value *gate = tz_emit(b, TZ_IN(tz_emit_widened(b, node->inputs[0])), "Gelu approximate=%s",
                             tz_attr_string(node, "approximate"));
    finish_gated(b, node, gate, tz_emit_widened(b, node->inputs[1]));
}

const tz_op tz_op_geglu = {
    .name = "GeGLU",
    .schema = gated_schema,
    .attributes = gelu_attributes,
    .doc = "Gelu(A) * B, for two inputs of one shape.",
    .infer = gated_infer,
    .expand = geglu_expand,
    .gradient = TZ_GRADIENT(tz_gradient_of_expansion),
};
