/* The parts of this back end that the operators of a small build call for. In any other build,
 * all of these are true. */
#ifndef TZ_BACKENDS_CPU_KEPT_H
#define TZ_BACKENDS_CPU_KEPT_H

#include "backends/cpu/kernels.h"

enum {
    TZ_KEEPS_TRAINING = TZ_WITH(training),
    TZ_KEEPS_CELLS = TZ_WITH(rnn) | TZ_WITH(gru) | TZ_WITH(lstm),
    TZ_KEEPS_MATMUL = TZ_WITH(matmul) | TZ_KEEPS_CELLS,
    TZ_KEEPS_PRODUCTS =
        TZ_KEEPS_MATMUL + TZ_WITH(matmul_coded) + TZ_WITH(conv) + TZ_WITH(attend) > 0,
    TZ_KEEPS_INTEGERS = TZ_WITH(matmul_integer) | TZ_WITH(conv_integer),
    TZ_KEEPS_PHASES = TZ_WITH(conv_transpose) & TZ_WITH(conv),
    TZ_KEEPS_EXTREMES = TZ_WITH(arg_max) | TZ_WITH(arg_min),
    TZ_KEEPS_STATISTICS =
        TZ_WITH(instance_normalization) | TZ_WITH(group_normalization) | TZ_WITH(lrn),
    TZ_KEEPS_DIVISIONS = TZ_WITH(mod), /* Div alone is seldom on integers */
    TZ_KEEPS_GATES = TZ_WITH(conv) & TZ_WITH(mul),
    TZ_KEEPS_MEANS = TZ_WITH(conv) & TZ_WITH(reduce_mean),
    TZ_KEEPS_POOLS = TZ_WITH(max_pool) | TZ_WITH(average_pool),
    TZ_KEEPS_SOFTMAX = TZ_WITH(softmax) | TZ_WITH(log_softmax) | TZ_WITH(attend),
    TZ_KEEPS_NORMS = TZ_WITH(layer_normalization) | TZ_WITH(rms_normalization),
    TZ_KEEPS_REDUCTIONS = TZ_WITH(reduce_sum) | TZ_WITH(reduce_mean) | TZ_WITH(reduce_max) |
                          TZ_WITH(reduce_min) | TZ_WITH(reduce_prod),
};

static inline int tz_operand_count(const tz_finish *finish) {
    return finish->addend_count + (TZ_KEEPS_TRAINING && finish->has_extra);
}

/* Instructions that go when an operator does: X(opcode, operator). Others always stay. */
// clang-format off
#define TZ_OPTIONAL_OPCODES(X) \
    X(WHERE, where) X(CAST, cast) X(AND, and) X(OR, or) X(XOR, xor) X(NOT, not) X(ADD, add) \
    X(SUB, sub) X(MUL, mul) X(MIN, min) X(MAX, max) X(NEG, neg) X(ABS, abs) X(EQUAL, equal) \
    X(LESS, less) X(LESS_OR_EQUAL, less_or_equal) X(GREATER, greater) \
    X(GREATER_OR_EQUAL, greater_or_equal) X(DIV, div) X(SQRT, sqrt) X(POW, pow) \
    X(RECIPROCAL, reciprocal) X(EXP, exp) X(LOG, log) X(TANH, tanh) X(ERF, erf) \
    X(SIGMOID, sigmoid) X(LEAKY_RELU, leaky_relu) X(PRELU, prelu) X(HARD_SIGMOID, hard_sigmoid) \
    X(HARD_SWISH, hard_swish) X(GELU, gelu) X(GELU_TANH, gelu) X(FLOOR, floor) X(CEIL, ceil) \
    X(ROUND, round) X(SIN, sin) X(COS, cos) X(IS_NAN, is_nan) X(BIT_AND, bitwise_and) \
    X(BIT_OR, bitwise_or) X(BIT_XOR, bitwise_xor) X(BIT_NOT, bitwise_not) \
    X(GELU_SLOPE, training) X(GELU_TANH_SLOPE, training) X(SWISH, sigmoid) \
    X(ELU, elu) X(SELU, selu) X(CELU, celu) X(SOFTPLUS, softplus) X(SOFTSIGN, softsign) \
    X(SIGN, sign) X(THRESHOLDED_RELU, thresholded_relu) X(IS_INF, is_inf) X(EXPM1, expm1) \
    X(LOG1P, log1p) X(TAN, tan) X(ATAN, atan)
// clang-format on

/* Under a `case`, the compiler knows the answer. */
static inline __attribute__((always_inline)) bool tz_keeps_opcode(tz_opcode opcode) {
#define TZ_IF_DROPPED(word, OPCODE, op) \
    | (uint64_t)(!TZ_WITH(op) & (TZ_##OPCODE / 64 == (word))) << TZ_##OPCODE % 64
#define TZ_IF_DROPPED_LOW(OPCODE, op) TZ_IF_DROPPED(0, OPCODE, op)
#define TZ_IF_DROPPED_HIGH(OPCODE, op) TZ_IF_DROPPED(1, OPCODE, op)
    const uint64_t low = 0 TZ_OPTIONAL_OPCODES(TZ_IF_DROPPED_LOW),
                   high = 0 TZ_OPTIONAL_OPCODES(TZ_IF_DROPPED_HIGH);
    return !((opcode < 64 ? low : high) >> opcode % 64 & 1);
}

#endif
