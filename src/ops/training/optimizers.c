/* One step of an optimiser. After the rate R and the step count T, the inputs are several lists of
 * one length: the tensors, their gradients and each kind of state. The outputs lack the gradients.
 */
#include "ops/math/elementwise.h"

enum { MAX_STATES = 2 };

/* The step of one tensor. An update replaces `x` and the state. */
typedef struct step {
    tz_builder *b;
    const tz_node *node;
    tz_value *rate, *time; /* both in the tensor's type */
    tz_value *x, *gradient, *state[MAX_STATES];
} step;

static tz_value *apply(const step *s, tz_value *left, const char *op, tz_value *right) {
    return tz_emit(s->b, TZ_IN(left, right), "%s", op);
}

static double setting(const step *s, const char *name) { return tz_attr_float(s->node, name); }

static tz_value *number(const step *s, double value) {
    return tz_emit_scalar(s->b, s->time->fact->dtype, value);
}

/* p * x + q * y */
static tz_value *blend(const step *s, double p, tz_value *x, double q, tz_value *y) {
    x = tz_emit_scaled(s->b, x, p);
    return apply(s, x, "Add", tz_emit_scaled(s->b, y, q));
}

static tz_value *unless_first_step(const step *s, tz_value *later, tz_value *first) {
    return tz_emit(s->b, TZ_IN(apply(s, s->time, "Greater", number(s, 0)), later, first), "Where");
}

static void descend(step *s, tz_value *direction) {
    s->x = apply(s, s->x, "Sub", apply(s, s->rate, "Mul", direction));
}

static tz_value *over_root(const step *s, tz_value *x, tz_value *squares) {
    tz_value *root = tz_emit(s->b, TZ_IN(squares), "Sqrt");
    return apply(s, x, "Div", apply(s, root, "Add", number(s, setting(s, "epsilon"))));
}

static void expand_steps(tz_builder *b, const tz_node *node, int states, void (*update)(step *)) {
    int count = (node->input_count - 2) / (2 + states);
    if (node->input_count != 2 + count * (2 + states) ||
        node->output_count != count * (1 + states)) {
        tz_builder_fail(b, TAZZA_BAD_MODEL,
                        "it has %d inputs and %d outputs, but n tensors need 2 + %d n and %d n",
                        node->input_count, node->output_count, 2 + states, 1 + states);
        return;
    }
    tz_value *const *in = node->inputs + 2;
    for (int i = 0; i < count; i++) {
        step s = {.b = b, .node = node, .x = in[i]};
        s.rate = tz_emit_as(b, node->inputs[0], s.x->fact->dtype);
        s.time = tz_emit_as(b, node->inputs[1], s.x->fact->dtype);
        s.gradient = blend(&s, setting(&s, "norm_coefficient"), s.x, 1, in[count + i]);
        for (int k = 0; k < states; k++) s.state[k] = in[(2 + k) * count + i];
        update(&s);
        tz_replace(node->outputs[i], s.x);
        for (int k = 0; k < states; k++) tz_replace(node->outputs[(1 + k) * count + i], s.state[k]);
    }
}

static const char schema[] =
    "(R: float32|float64, T: int64, inputs...: float32|float64) -> (outputs...: float32|float64)";

static void adagrad_update(step *s) {
    tz_value *decay = blend(s, 1, number(s, 1), setting(s, "decay_factor"), s->time);
    s->rate = apply(s, s->rate, "Div", decay);
    s->state[0] = apply(s, s->state[0], "Add", apply(s, s->gradient, "Mul", s->gradient));
    descend(s, over_root(s, s->gradient, s->state[0]));
}

static void adagrad_expand(tz_builder *b, const tz_node *node) {
    expand_steps(b, node, 1, adagrad_update);
}

const tz_op tz_op_adagrad = {
    .name = "ai.onnx.preview.training.Adagrad",
    .schema = schema,
    .attributes = "decay_factor: float = 0, epsilon: float = 9.999999974752427e-07, "
                  "norm_coefficient: float = 0",
    .doc =
        "One step of Adagrad at rate R, after T steps. It takes the tensors, their gradients and "
        "their summed squared gradients, and gives the new tensors and sums.",
    .flags = TZ_OP_ANY_RANK,
    .expand = adagrad_expand,
};

static tz_value *bias_correction(const step *s, double decay) {
    return apply(s, number(s, 1), "Sub", apply(s, number(s, decay), "Pow", s->time));
}

static void adam_update(step *s) {
    double alpha = setting(s, "alpha"), beta = setting(s, "beta");
    s->state[0] = blend(s, alpha, s->state[0], 1 - alpha, s->gradient);
    s->state[1] = blend(s, beta, s->state[1], 1 - beta, apply(s, s->gradient, "Mul", s->gradient));
    tz_value *root = tz_emit(s->b, TZ_IN(bias_correction(s, beta)), "Sqrt");
    tz_value *correction = apply(s, root, "Div", bias_correction(s, alpha));
    s->rate = unless_first_step(s, apply(s, s->rate, "Mul", correction), s->rate);
    descend(s, over_root(s, s->state[0], s->state[1]));
    s->x = tz_emit_scaled(s->b, s->x, 1 - setting(s, "norm_coefficient_post"));
}

static void adam_expand(tz_builder *b, const tz_node *node) {
    expand_steps(b, node, 2, adam_update);
}

const tz_op tz_op_adam = {
    .name = "ai.onnx.preview.training.Adam",
    .schema = schema,
    .attributes = "alpha: float = 0.8999999761581421, beta: float = 0.9990000128746033, "
                  "epsilon: float = 9.999999974752427e-07, norm_coefficient: float = 0, "
                  "norm_coefficient_post: float = 0",
    .doc =
        "One step of Adam at rate R, after T steps. It takes the tensors, their gradients, their "
        "mean gradients and their mean squared gradients, and gives the new tensors and means.",
    .flags = TZ_OP_ANY_RANK,
    .expand = adam_expand,
};

static void momentum_update(step *s) {
    double alpha = setting(s, "alpha");
    tz_value *beta = unless_first_step(s, number(s, setting(s, "beta")), number(s, 1));
    s->state[0] = blend(s, alpha, s->state[0], 1, apply(s, beta, "Mul", s->gradient));
    bool nesterov = tz_attr_is(s->node, "mode", "nesterov");
    descend(s, nesterov ? blend(s, 1, s->gradient, alpha, s->state[0]) : s->state[0]);
}

static void momentum_expand(tz_builder *b, const tz_node *node) {
    expand_steps(b, node, 1, momentum_update);
}

const tz_op tz_op_momentum = {
    .name = "ai.onnx.preview.training.Momentum",
    .schema = schema,
    .attributes = "alpha: float, beta: float, mode: string (standard|nesterov), "
                  "norm_coefficient: float",
    .doc = "One step of gradient descent with momentum at rate R, after T steps. It takes the "
           "tensors, their gradients and their momenta, and gives the new tensors and momenta.",
    .flags = TZ_OP_ANY_RANK,
    .expand = momentum_expand,
};
