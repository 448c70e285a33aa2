#include "formats/caffe2/ops/optimizers.h"

#include "ops/segment/check.h"

static tz_value *shape_of(tz_c2_context *c, int input) {
    return tz_c2_unary(c, "Shape", c->in[input]);
}

/* An output that has the shape of an input, and was computed in another. */
static tz_value *like(tz_c2_context *c, tz_value *x, int input) {
    return tz_c2_reshape(c, x, shape_of(c, input));
}

/* An input in this shape, times the next one. */
static tz_value *weighted(tz_c2_context *c, int input, tz_value *shape) {
    tz_value *x = tz_c2_input_as(c, input, shape);
    tz_c2_expect(c, tz_c2_type(c->in[input + 1]) == TAZZA_FLOAT32,
                 "input %d, a weight, must be float32", input + 1);
    return tz_c2_binary(c, "Mul", x,
                        tz_c2_cast(c, tz_c2_only_element(c, input + 1), tz_c2_type(x)));
}

static bool expect_pairs(tz_c2_context *c, int first) {
    return tz_c2_expect(c, (c->in_count - first) % 2 == 0, "its last input has no weight");
}

static tz_value *add_pairs(tz_c2_context *c, int first) {
    tz_value *shape = shape_of(c, first), *sum = weighted(c, first, shape);
    for (int i = first + 2; i < c->in_count; i += 2)
        sum = tz_c2_binary(c, "Add", sum, weighted(c, i, shape));
    return sum;
}

static void weighted_sum(tz_c2_context *c) {
    if (expect_pairs(c, 0)) c->out[0] = add_pairs(c, 0);
}

static void scatter_weighted_sum(tz_c2_context *c) {
    enum { TABLE, WEIGHT, INDICES, FIRST_PAIR };
    tz_value *table = c->in[TABLE], *rows = c->in[FIRST_PAIR], *weight = c->in[FIRST_PAIR + 1];
    if (!expect_pairs(c, FIRST_PAIR)) return;
    if (c->in_count > FIRST_PAIR + 2) {
        rows = add_pairs(c, FIRST_PAIR);
        weight = tz_c2_scalar(c, table, 1);
    }
    tz_value *kept = tz_c2_cast(c, c->in[WEIGHT], tz_c2_type(table));
    weight = tz_c2_cast(c, weight, tz_c2_type(table));
    c->out[0] = tz_emit(c->b, TZ_IN(table, kept, c->in[INDICES], rows, weight), "tazza.BlendRows");
}

static void momentum_sgd(tz_c2_context *c) {
    enum { GRADIENT, VELOCITY, RATE, PARAMETER };
    const float momentum = tz_c2_float(c, "momentum", 0);
    tz_value *shape = shape_of(c, GRADIENT), *old = tz_c2_input_as(c, VELOCITY, shape);
    tz_value *push = tz_c2_binary(c, "Mul", c->in[GRADIENT], tz_c2_only_element(c, RATE));
    tz_value *velocity = tz_c2_blend(c, old, momentum, push, 1), *step = velocity;
    /* Not from the old velocity, so that it can be overwritten. */
    if (tz_c2_bool(c, "nesterov", false)) step = tz_c2_blend(c, velocity, momentum, push, 1);
    c->out[0] = step;
    c->out[1] = like(c, velocity, VELOCITY);
    if (c->in[PARAMETER])
        c->out[2] =
            like(c, tz_c2_binary(c, "Sub", tz_c2_input_as(c, PARAMETER, shape), step), PARAMETER);
}

/* 1 - beta ^ t */
static tz_value *warmth(tz_c2_context *c, float beta, tz_value *t) {
    tz_value *power = tz_c2_binary(c, "Pow", tz_emit_scalar(c->b, TAZZA_FLOAT64, beta), t);
    return tz_c2_binary(c, "Sub", tz_emit_scalar(c->b, TAZZA_FLOAT64, 1), power);
}

tz_value *tz_c2_adam_correction(tz_c2_context *c, int iteration) {
    tz_value *t =
        tz_c2_with(c, "Add", tz_c2_cast(c, tz_c2_only_element(c, iteration), TAZZA_FLOAT64), 1);
    tz_value *root = tz_c2_unary(c, "Sqrt", warmth(c, tz_c2_float(c, "beta2", 0.999F), t));
    root = tz_c2_binary(c, "Div", root, warmth(c, tz_c2_float(c, "beta1", 0.9F), t));
    return tz_c2_cast(c, root, TAZZA_FLOAT32);
}

static tz_value *root_plus_epsilon(tz_c2_context *c, tz_value *squares) {
    return tz_c2_with(c, "Add", tz_c2_unary(c, "Sqrt", squares), tz_c2_float(c, "epsilon", 1e-5F));
}

static void adam(tz_c2_context *c) {
    enum { PARAMETER, MEANS, SQUARES, GRADIENT, RATE, ITERATION };
    const float beta1 = tz_c2_float(c, "beta1", 0.9F), beta2 = tz_c2_float(c, "beta2", 0.999F);
    tz_value *shape = shape_of(c, PARAMETER), *g = tz_c2_input_as(c, GRADIENT, shape);
    tz_value *m = tz_c2_blend(c, tz_c2_input_as(c, MEANS, shape), beta1, g, 1 - beta1);
    tz_value *v = tz_c2_blend(c, tz_c2_input_as(c, SQUARES, shape), beta2,
                              tz_c2_binary(c, "Mul", g, g), 1 - beta2);
    tz_value *direction = tz_c2_binary(c, "Mul", m, tz_c2_adam_correction(c, ITERATION));
    direction = tz_c2_binary(c, "Div", direction, root_plus_epsilon(c, v));
    c->out[0] = tz_c2_binary(c, "Add", c->in[PARAMETER],
                             tz_c2_binary(c, "Mul", direction, tz_c2_only_element(c, RATE)));
    c->out[1] = like(c, m, MEANS);
    c->out[2] = like(c, v, SQUARES);
    c->out[3] = like(c, direction, GRADIENT);
}

static void adagrad(tz_c2_context *c) {
    enum { PARAMETER, SQUARES, GRADIENT, RATE };
    const float weight_decay = tz_c2_float(c, "weight_decay", 0);
    tz_value *shape = shape_of(c, PARAMETER), *g = tz_c2_input_as(c, GRADIENT, shape);
    if (weight_decay != 0) g = tz_c2_blend(c, g, 1, c->in[PARAMETER], weight_decay);
    tz_value *squares = tz_c2_blend(c, tz_c2_input_as(c, SQUARES, shape),
                                    tz_c2_float(c, "decay", 1), tz_c2_binary(c, "Mul", g, g), 1);
    tz_value *rates =
        tz_c2_binary(c, "Div", tz_c2_only_element(c, RATE), root_plus_epsilon(c, squares));
    tz_value *step = tz_c2_binary(c, "Mul", rates, g);
    c->out[0] = tz_c2_binary(c, "Add", c->in[PARAMETER], step);
    c->out[1] = like(c, squares, SQUARES);
    c->out[2] = like(c, rates, GRADIENT);
    c->out[3] = like(c, step, GRADIENT);
}

static void iter(tz_c2_context *c) {
    tz_value *next = tz_c2_with(c, "Add", tz_c2_only_element(c, 0), 1);
    c->out[0] =
        like(c, tz_emit_checked(c->b, next, TZ_INTS(c->b, 1), NULL, "the next iteration"), 0);
}

#define MOMENTUM_EXAMPLE "grad = float32([2])\nvelocity = float32([4])\nlr = float32([0.5])\n"

static const tz_c2_schema schemas[] = {
    {
        .name = "WeightedSum",
        .signature = "(X0: float32, w0: float32, more?...: float32) -> (Y: float32)",
        .in_place = "0>0",
        .doc = "X0 * w0 + X1 * w1 + ..., in the shape of X0.",
        .operands = "w0: one number\nmore: further pairs of a tensor, with as many elements as X0, "
                    "and its weight\n",
        .example = "param = float32([1, 2])\n"
                   "one = float32([1])\n"
                   "grad = float32([10, 20])\n"
                   "lr = float32([-0.1])\n"
                   "param = WeightedSum(param, one, grad, lr)\n"
                   "param == float32([0, 0])\n",
        .translate = weighted_sum,
        .updates = true,
    },
    {
        .name = "ScatterWeightedSum",
        .signature = "(X0: T, w0: float32, indices: index, X1: T, w1: float32, more?...: "
                     "float32|float64) -> (Y: T); T: float32|float64",
        .in_place = "0=0",
        .doc = "WeightedSum on some rows of X0. Each row that an index names is multiplied by w0, "
               "once "
               "for each time that it is named; then the weighted rows of the others are added.",
        .operands = "X1: a row for each index\nmore: further pairs like X1 and w1\n",
        .example = "table = float32([1, 2, 3])\n"
                   "one = float32([1])\n"
                   "indices = int32([2, 0])\n"
                   "rows = float32([10, 20])\n"
                   "table = ScatterWeightedSum(table, one, indices, rows, one)\n"
                   "table == float32([21, 2, 13])\n",
        .translate = scatter_weighted_sum,
        .updates = true,
    },
    {
        .name = "MomentumSGD",
        .signature = "(grad: T, velocity: T, lr: T) -> (step: T, new_velocity: T); T: float32",
        .in_place = "0>0 1>1",
        .doc = "The new velocity is momentum * velocity + lr * grad, and so is the step.",
        .operands = "lr: the learning rate, one number\n",
        .arguments = MOMENTUM_ARGUMENTS,
        .example =
            MOMENTUM_EXAMPLE "step, velocity = MomentumSGD(grad, velocity, lr, momentum=0.5)\n"
                             "step == float32([3])\n",
        .translate = momentum_sgd,
        .updates = true,
    },
    {
        .name = "MomentumSGDUpdate",
        .signature = "(grad: T, velocity: T, lr: T, param: T) -> (step: T, new_velocity: T, "
                     "new_param: T); T: float32",
        .in_place = "0>0 1>1 3>2",
        .doc = "MomentumSGD, which also subtracts the step from the parameter.",
        .operands = "lr: the learning rate, one number; positive to descend\n",
        .arguments = MOMENTUM_ARGUMENTS,
        .example = MOMENTUM_EXAMPLE
        "param = float32([10])\n"
        "grad, velocity, param = MomentumSGDUpdate(grad, velocity, lr, param, momentum=0.5)\n"
        "param == float32([7])\n",
        .translate = momentum_sgd,
        .updates = true,
    },
    {
        .name = "Adam",
        .signature = "(param: T, m: T, v: T, grad: T, lr: T, iter: int64) -> (new_param: T, new_m: "
                     "T, new_v: T, direction?: T); T: float32",
        .in_place = "0>0 1>1 2>2",
        .doc = "Moves m and v towards the gradient and its square, and adds lr * direction to the "
               "parameter.",
        .operands = RATE_TO_ADD
        "iter: how many steps came before; t is one more\n"
        "direction: sqrt(1 - beta2 ^ t) / (1 - beta1 ^ t) * m / (sqrt(v) + epsilon)\n",
        .arguments = BETAS EPSILON,
        .example = "param = float32([10])\n"
                   "m = float32([0])\n"
                   "v = float32([0])\n"
                   "grad = float32([300])\n"
                   "lr = float32([-1])\n"
                   "count = int64([0])\n"
                   "param, m, v = Adam(param, m, v, grad, lr, count)\n"
                   "param == float32([9])\n",
        .translate = adam,
        .updates = true,
    },
    {
        .name = "Adagrad",
        .signature = "(param: T, squares: T, grad: T, lr: T) -> (new_param: T, new_squares: T, "
                     "rates?: T, step?: T); T: float32",
        .in_place = "0>0 1>1",
        .doc =
            "The squares become decay * squares + g * g, and the step is added to the parameter.",
        .operands = RATE_TO_ADD "rates: lr / (sqrt(new_squares) + epsilon)\nstep: rates * g\n",
        .arguments = EPSILON "decay: float = 1: the weight of the old squares\n" WEIGHT_DECAY,
        .example = "param = float32([10])\n"
                   "squares = float32([9])\n"
                   "grad = float32([4])\n"
                   "lr = float32([-5])\n"
                   "param, squares = Adagrad(param, squares, grad, lr, epsilon=0.0)\n"
                   "param == float32([6])\n",
        .translate = adagrad,
        .updates = true,
    },
    {
        .name = "Iter",
        .signature = "(count: int64) -> (new_count: int64)",
        .in_place = "0=0",
        .doc = "Adds 1 to a counter of one element, which must not be negative.",
        .example = "count = int64([4])\n"
                   "count = Iter(count)\n"
                   "count == int64([5])\n",
        .translate = iter,
    },
};

TZ_C2_FAMILY(optimizers, "Optimisers", schemas);
