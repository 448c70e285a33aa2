/* Losses, for models that are exported with one. */
#include "formats/mindir/call.h"

enum { SUM, MEAN, NONE };

static int reduction_of(tz_mir_call *c) { return tz_mir_choice(c, "reduction", "sum mean none"); }

/* The spelling is the loss of one element. */
static tz_value *elementwise(tz_mir_call *c) {
    const int reduction = reduction_of(c);
    tz_value *losses = FORMULA(c, c->rule->spelling, tz_mir_tensor(c, "x"));
    return reduction == NONE
               ? losses
               : OP(c, reduction == SUM ? "ReduceSum keepdims=0" : "ReduceMean keepdims=0", losses);
}

static tz_value *negative_log(tz_mir_call *c) {
    static const char *const reductions[] = {"sum", "mean", "none"};
    tz_value *x = tz_mir_tensor(c, "x"),
             *labels = tz_mir_cast(c, tz_mir_tensor(c, "labels"), TAZZA_INT64);
    tz_value *weights = tz_mir_optional(c, "weights", tz_mir_type(x));
    tz_value *ignored = FORMULA(c, "Equal($0, ignore_index)", labels);
    tz_value *each = weights
                         ? OP(c, "Gather", weights, FORMULA(c, "Where($1, 0, $0)", labels, ignored))
                         : tz_emit_scalar(c->b, tz_mir_type(x), 1);
    return TUPLE(c,
                 tz_emit(c->b, TZ_IN(x, labels, weights),
                         "NegativeLogLikelihoodLoss reduction=%s ignore_index=%d",
                         reductions[reduction_of(c)], tz_mir_int(c, "ignore_index")),
                 FORMULA(c, "ReduceSum[keepdims=0](Where($1, 0, $0))", each, ignored));
}

/* With its gradient. */
static tz_value *cross_entropy(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x");
    return TUPLE(
        c, FORMULA(c, "Neg(ReduceSum[keepdims=0](Mul(y, LogSoftmax($0)), $1))", x, INTS(c, -1)),
        FORMULA(c, "Sub(Softmax($0), y)", x));
}

static tz_value *sparse_cross_entropy(tz_mir_call *c) {
    if (tz_mir_int(c, "is_grad")) return REFUSE(c, TAZZA_UNSUPPORTED, "is_grad is not supported");
    return OP(c, "SoftmaxCrossEntropyLoss", tz_mir_tensor(c, "x"), tz_mir_vector(c, "labels"));
}

const tz_mir_rule tz_mir_losses[] = {
    {"MSELossExt", "x y reduction", elementwise, "square(Sub(x, y))"},
    {"L1LossExt", "x y reduction", elementwise, "Abs(Sub(x, y))"},
    {"SmoothL1Loss", "x y beta|sigma=1 reduction=none", elementwise,
     "Where(Less(Abs(Sub(x, y)), beta), Div(square(Sub(x, y)), Mul(beta, 2)), Sub(Abs(Sub(x, y)), "
     "Div(beta, 2)))"},
    {"KLDivLoss", "x y reduction", elementwise, "Where(Greater(y, 0), Mul(y, Sub(Log(y), x)), 0)"},
    {"BinaryCrossEntropy", "x y weight=1 reduction", elementwise,
     "scale(Neg(lerp(Log(Add(Sub(1, x), 1e-12)), Log(Add(x, 1e-12)), y)), weight)"},
    {"BCEWithLogitsLoss SigmoidCrossEntropyWithLogits", "x y weight=1 positive=1 reduction=none",
     elementwise,
     "scale(Add(Mul(Sub(1, y), Softplus(x)), Mul(scale(y, positive), Softplus(Neg(x)))), weight)"},
    {"NLLLoss NLLLoss2d", "x labels weights reduction ignore_index=-100", negative_log, NULL},
    {"SoftmaxCrossEntropyWithLogits", "x y", cross_entropy, NULL},
    {"SparseSoftmaxCrossEntropyWithLogits", "x labels is_grad=0", sparse_cross_entropy, NULL},
    {0},
};
