/* Optimisers for sparse gradients, and the dense ones that share their rules. */
#include "formats/caffe2/ops/optimizers.h"

typedef struct update {
    tz_value *table, *first, *second, *indices, *gradient, *rate;
} update;

static tz_value **emit_update(tz_c2_context *c, update u, int outputs, const char *settings) {
    return tz_emit_many(c->b, outputs,
                        TZ_IN(u.table, u.first, u.second, u.indices, u.gradient, u.rate),
                        "tazza.UpdateRows rule=%s %s", c->schema->detail, settings);
}

/* For operands in the order: the parameter, its states, the indices if it is sparse, the gradient.
 */
static void update_in_order(tz_c2_context *c, bool sparse, tz_value *rate, const char *settings) {
    const int count = c->out_count;
    const update u = {c->in[0],
                      c->in[1],
                      count > 2 ? c->in[2] : NULL,
                      sparse ? c->in[count] : NULL,
                      c->in[count + sparse],
                      rate};
    tz_value **results = emit_update(c, u, count, settings);
    for (int i = 0; i < count; i++) c->out[i] = results[i];
}

static bool is_sparse(const tz_c2_context *c) { return *c->schema->name == 'S'; }
static tz_value *last_input(const tz_c2_context *c) { return c->in[c->in_count - 1]; }
static float epsilon(tz_c2_context *c) { return tz_c2_float(c, "epsilon", 1e-5F); }

static void sparse_momentum(tz_c2_context *c) {
    enum { GRADIENT, VELOCITY, RATE, PARAMETER, INDICES };
    tz_value *const *in = c->in;
    const update u = {in[PARAMETER], in[VELOCITY], NULL, in[INDICES], in[GRADIENT], in[RATE]};
    tz_value **results =
        emit_update(c, u, 3,
                    tz_format(c->b->arena, "decay=%a nesterov=%d", tz_c2_float(c, "momentum", 0),
                              tz_c2_bool(c, "nesterov", false)));
    for (int i = 0; i < 3; i++) c->out[i] = results[2 - i];
}

static void sparse_adagrad(tz_c2_context *c) {
    tz_c2_expect(c, tz_c2_float(c, "decay", 1) == 1, "decay must be 1");
    update_in_order(c, true, last_input(c),
                    tz_format(c->b->arena, "epsilon=%a weight_decay=%a", epsilon(c),
                              tz_c2_float(c, "weight_decay", 0)));
}

static void sparse_adam(tz_c2_context *c) {
    enum { RATE = 5, ITERATION };
    tz_c2_expect(c, !tz_c2_bool(c, "enableRAdam", false), "enableRAdam is not supported");
    update_in_order(c, true,
                    tz_c2_binary(c, "Mul", c->in[RATE], tz_c2_adam_correction(c, ITERATION)),
                    tz_format(c->b->arena, "epsilon=%a decay=%a second_decay=%a", epsilon(c),
                              tz_c2_float(c, "beta1", 0.9F), tz_c2_float(c, "beta2", 0.999F)));
}

static void adadelta(tz_c2_context *c) {
    const float decay = tz_c2_float(c, "decay", 0.95F);
    tz_c2_expect(c, decay > 0 && decay < 1, "decay is %g; expected between 0 and 1", decay);
    update_in_order(c, is_sparse(c), last_input(c),
                    tz_format(c->b->arena, "epsilon=%a decay=%a", epsilon(c), decay));
}

static void ftrl(tz_c2_context *c) {
    tz_value *alpha = c->in[3 + is_sparse(c)];
    tz_c2_expect(c, !alpha || !tz_c2_has(c, "alpha"), "it has alpha as an input and an argument");
    if (!alpha) alpha = tz_c2_scalar(c, c->in[0], tz_c2_float(c, "alpha", 0.005F));
    update_in_order(c, is_sparse(c), alpha,
                    tz_format(c->b->arena, "epsilon=%a l1=%a weight_decay=%a",
                              tz_c2_float(c, "beta", 1), tz_c2_float(c, "lambda1", 0.001F),
                              tz_c2_float(c, "lambda2", 0.001F)));
}

#define ROWS "grad: a row for each index\n"
#define IN_TURN " on the rows that the indices name, one after the other."
#define DENSE_EXAMPLE "param = float32([10])\ngrad = float32([4])\n"
#define SPARSE_EXAMPLE "param = float32([10, 10])\nindices = int32([1])\ngrad = float32([4])\n"

#define ADAGRAD(op, rule, text)                                                                  \
    {                                                                                            \
        .name = (op),                                                                            \
        .signature = "(param: T, squares: T, indices: index, grad: T, lr: T) -> (new_param: T, " \
                     "new_squares: T); T: float32",                                              \
        .in_place = "0=0 1=1", .doc = "Adagrad" IN_TURN text, .operands = ROWS RATE_TO_ADD,      \
        .arguments = EPSILON WEIGHT_DECAY,                                                       \
        .example = SPARSE_EXAMPLE "squares = float32([9, 9])\nlr = float32([-5])\n"              \
                                  "param, squares = " op                                         \
                                  "(param, squares, indices, grad, lr, epsilon=0.0)\n"           \
                                  "param == float32([10, 6])\n",                                 \
        .translate = sparse_adagrad, .detail = (rule), .updates = true,                          \
    }

#define ADAM(op, rule, text)                                                                      \
    {                                                                                             \
        .name = (op),                                                                             \
        .signature = "(param: T, m: T, v: T, indices: index, grad: T, lr: T, iter: int64) -> "    \
                     "(new_param: T, new_m: T, new_v: T); T: float32",                            \
        .in_place = "0=0 1=1 2=2", .doc = "Adam" IN_TURN text,                                    \
        .operands = ROWS RATE_TO_ADD "iter: how many steps came before\n",                        \
        .arguments = BETAS EPSILON,                                                               \
        .example = SPARSE_EXAMPLE "m = float32([0, 0])\nv = float32([0, 0])\n"                    \
                                  "lr = float32([-1])\ncount = int64([0])\n"                      \
                                  "param, m, v = " op "(param, m, v, indices, grad, lr, count)\n" \
                                  "param == float32([10, 9])\n",                                  \
        .translate = sparse_adam, .detail = (rule), .updates = true,                              \
    }

#define ADADELTA_ARGUMENTS                                         \
    "epsilon: float = 1e-5: added to both means, under the root\n" \
    "decay: float = 0.95: the weight of the old means; between 0 and 1\n"
#define FTRL_OPERANDS                                                                     \
    "nz: for each element, the sum of its squared gradients and then the linear term z\n" \
    "alpha: one number, in place of the argument\n"
#define FTRL_ARGUMENTS                                                              \
    "alpha: float = 0.005: the learning rate\nbeta: float = 1: added to the root\n" \
    "lambda1: float = 0.001: the L1 penalty\nlambda2: float = 0.001: the L2 penalty\n"
#define FTRL_SETTINGS "alpha=1.0, beta=0.0, lambda1=0.0, lambda2=0.0)\n"

static const tz_c2_schema schemas[] = {
    {
        .name = "SparseMomentumSGDUpdate",
        .signature = "(grad: T, velocity: T, lr: T, param: T, indices: index) -> (steps: T, "
                     "new_velocity: T, new_param: T); T: float32",
        .in_place = "0>0 1=1 3=2",
        .doc = "MomentumSGDUpdate" IN_TURN,
        .operands = ROWS "lr: the learning rate, one number; positive to descend\n",
        .arguments = MOMENTUM_ARGUMENTS,
        .example = SPARSE_EXAMPLE "v = float32([2, 2])\nlr = float32([0.5])\n"
                                  "grad, v, param = SparseMomentumSGDUpdate(grad, v, lr, param, "
                                  "indices, momentum=0.5)\n"
                                  "param == float32([10, 7])\n",
        .translate = sparse_momentum,
        .detail = "momentum",
        .updates = true,
    },
    ADAGRAD("SparseAdagrad", "adagrad", ""),
    ADAGRAD("RowWiseSparseAdagrad", "row_adagrad",
            " Each row has one sum, of the means of its squares."),
    ADAM("SparseAdam", "adam", ""),
    ADAM("RowWiseSparseAdam", "row_adam", " Each row has one v, for the mean of its squares."),
    {
        .name = "Adadelta",
        .signature = "(param: T, squares: T, steps: T, grad: T, lr: T) -> (new_param: T, "
                     "new_squares: T, new_steps: T); T: float32",
        .in_place = "0>0 1>1 2>2",
        .doc = "Adds lr * step to the parameter, where step is grad * sqrt(steps / new_squares).",
        .operands = "squares: the running mean of grad * grad\n"
                    "steps: the running mean of step * step\n" RATE_TO_ADD,
        .arguments = ADADELTA_ARGUMENTS,
        .example = DENSE_EXAMPLE "h = float32([16])\nd = float32([9])\nlr = float32([-1])\n"
                                 "param, h, d = Adadelta(param, h, d, grad, lr)\n"
                                 "param == float32([7])\n",
        .translate = adadelta,
        .detail = "adadelta",
        .updates = true,
    },
    {
        .name = "SparseAdadelta",
        .signature = "(param: T, squares: T, steps: T, indices: index, grad: T, lr: T) -> "
                     "(new_param: T, new_squares: T, new_steps: T); T: float32",
        .in_place = "0=0 1=1 2=2",
        .doc = "Adadelta" IN_TURN,
        .operands = ROWS RATE_TO_ADD,
        .arguments = ADADELTA_ARGUMENTS,
        .example = SPARSE_EXAMPLE "h = float32([16, 16])\nd = float32([9, 9])\nlr = float32([-1])\n"
                                  "param, h, d = SparseAdadelta(param, h, d, indices, grad, lr)\n"
                                  "param == float32([10, 7])\n",
        .translate = adadelta,
        .detail = "adadelta",
        .updates = true,
    },
    {
        .name = "Ftrl",
        .signature =
            "(param: T, nz: T, grad: T, alpha?: T) -> (new_param: T, new_nz: T); T: float32",
        .in_place = "0>0 1>1",
        .doc = "Follow the regularised leader, as in McMahan and others, \"Ad Click Prediction\".",
        .operands = FTRL_OPERANDS,
        .arguments = FTRL_ARGUMENTS,
        .example = DENSE_EXAMPLE "nz = float32([[0, 0]])\n"
                                 "param, nz = Ftrl(param, nz, grad, " FTRL_SETTINGS
                                 "param == float32([9])\n",
        .translate = ftrl,
        .detail = "ftrl",
        .updates = true,
    },
    {
        .name = "SparseFtrl",
        .signature = "(param: T, nz: T, indices: index, grad: T, alpha?: T) -> (new_param: T, "
                     "new_nz: T); T: float32",
        .in_place = "0=0 1=1",
        .doc = "Ftrl" IN_TURN,
        .operands = ROWS FTRL_OPERANDS,
        .arguments = FTRL_ARGUMENTS,
        .example = SPARSE_EXAMPLE "nz = zeros((2, 2), float32)\n"
                                  "param, nz = SparseFtrl(param, nz, indices, grad, " FTRL_SETTINGS
                                  "param == float32([10, 9])\n",
        .translate = ftrl,
        .detail = "ftrl",
        .updates = true,
    },
};

TZ_C2_FAMILY(row_optimizers, "Optimisers", schemas);
