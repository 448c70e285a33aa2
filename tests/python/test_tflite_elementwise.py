"""TFLite's elementwise operators, activations and conversions. Integers must be equal."""

import numpy as np
from tflite_cases import ALL, I8, I16, I32, I64, U8, B, F, each, table
from tflite_cases import seeded as seeded
from tflite_models import (
    RELU6,
    Tensor,
    check,
    draw,
    exact_result,
    feed,
    like,
    node,
    options,
    result,
    sample,
)


def every_code(dtype, reach=4):
    if dtype == F:
        return feed(np.linspace(-reach, reach, 97))
    x, info = result(dtype, reach), np.iinfo(dtype)
    return feed(np.arange(info.min, info.max + 1).astype(dtype), x.scale, x.zero)


@table("""
    ADD SUB MUL: float32 int8 uint8 int16 int32 int64
    DIV: float32 uint8 int8 int32
""")
def test_arithmetic(op, dtype):
    x, y = sample(dtype, 30, 1, 20), sample(dtype, 11, 20, reach=3)
    y.data[y.data == y.zero] += 1
    if op == "DIV":  # LiteRT shifts by 32 bits or more where a quotient is tiny
        x.data[np.abs(x.data.astype(float) - x.zero) < 16 * bool(x.scale)] = x.zero + 16
    for activation in (0, RELU6):
        check(node(op, [x, y], exact_result(dtype, 5), options(op.title(), activation)))


@each("op", ["ADD", "SUB"])
def test_scales_that_are_powers_of_two(op):
    x, y = (feed(draw(I16, 999), scale) for scale in (2**-12, 2**-14))
    check(node(op, [x, y], like(x), options(op.title())))


@table("""
    SQUARED_DIFFERENCE: float32 int8 int32
    PRELU: float32 int8 uint8
    LESS LESS_EQUAL GREATER GREATER_EQUAL EQUAL NOT_EQUAL: float32 int8 uint8 int32 int64
    MAXIMUM MINIMUM: float32 int8 uint8 int16 int64
    FLOOR_DIV FLOOR_MOD: float32 int32
    ATAN2 ADD_N: float32
    LOGICAL_AND LOGICAL_OR: bool
    BITWISE_XOR RIGHT_SHIFT: int32
""")
def test_binary(op, dtype):
    x = sample(dtype, 4, 30, 9)
    y = sample(dtype, *(x.shape if op in ("ATAN2", "ADD_N") else (30, 1)))
    if op.startswith("FLOOR"):
        y.data[y.data == 0] = 1
    if op in ("MAXIMUM", "MINIMUM"):
        y.scale, y.zero = x.scale, x.zero
    compares = "EQUAL" in op or op in ("LESS", "GREATER")
    check(node(op, [x, y], Tensor(B) if compares else like(x) if "MUM" in op else result(dtype, 5)))


@table("""
    RELU RELU6 HARD_SWISH: float32 int8 uint8
    RELU_N1_TO_1 RELU_0_TO_1 ELU: float32 int8
    RELU RELU6: int16
    ABS EXP: float32 int8 int16
    NEG FLOOR CEIL ROUND SIGN SIN COS SQUARE ZEROS_LIKE: float32
    NEG ABS SIGN ZEROS_LIKE: int32
    LOGICAL_NOT: bool
""")
def test_unary(op, dtype):
    x = every_code(dtype) if dtype in ALL else sample(dtype, 50)
    check(node(op, [x], exact_result(dtype, 5)))


@table("LOG SQRT RSQRT: float32 int8 int16")
def test_unary_of_positive_numbers(op, dtype):
    x = every_code(dtype)
    x = feed(x.data[x.data > x.zero], x.scale, x.zero)
    check(node(op, [x], result(dtype, 4)))


@each("dtype", ALL)
def test_activations_with_options(dtype):
    for alpha in (0.375, 1.5):
        check(
            node(
                "LEAKY_RELU",
                [every_code(dtype)],
                exact_result(dtype, 4),
                options("LeakyRelu", alpha),
            )
        )
    for approximate in (False, True):
        check(node("GELU", [every_code(dtype)], result(dtype, 4), options("Gelu", approximate)))


UNIT = {F: (), I8: (2**-8, -128), U8: (2**-8, 0), I16: (2**-15, 0)}
SIGNED_UNIT = {F: (), I8: (2**-7, 0), U8: (2**-7, 128), I16: (2**-15, 0)}


@each("dtype, reach", ALL, [1, 5, 20])
def test_sigmoids_and_softmax(dtype, reach):
    x = every_code(dtype, reach)
    check(node("LOGISTIC", [x], Tensor(dtype, (), *UNIT[dtype])))
    check(node("TANH", [x], Tensor(dtype, (), *SIGNED_UNIT[dtype])))
    for shape in ((4000, 3), (2, 50, 100)):
        x = sample(dtype, *shape, reach=reach)
        check(node("SOFTMAX", [x], Tensor(dtype, (), *UNIT[dtype]), options("Softmax", 0.75)))
        if dtype == I8:
            check(node("SOFTMAX", [x], Tensor(I16, (), 2**-16, -32768), options("Softmax", 1)))
        if dtype != I16:
            top = () if dtype == F else (1 / 16, np.iinfo(dtype).max)
            check(node("LOG_SOFTMAX", [x], Tensor(dtype, (), *top)))
            check(
                node(
                    "L2_NORMALIZATION",
                    [x],
                    Tensor(dtype, (), *SIGNED_UNIT[dtype]),
                    options("L2Norm"),
                )
            )


@each(
    "pair",
    [(F, I8), (F, U8), (F, I16), (I8, U8), (U8, I8), (I8, I8), (I16, I8), (I8, I16), (I16, I16)],
)
def test_quantize(pair):
    check(node("QUANTIZE", [every_code(pair[0])], result(pair[1], 3)))
    check(node("DEQUANTIZE", [every_code(pair[1])], Tensor(F)))


def test_quantize_rounds_ties_away_from_zero():
    x = feed(np.float32([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 0.49999997, 1e9, -1e9]))
    check(node("QUANTIZE", [x], Tensor(I8, (), 1.0, 3)))


@each("pair", [(F, I32), (F, B), (I32, F), (B, F), (I64, I32), (U8, F), (F, "complex64")])
def test_cast(pair):
    check(node("CAST", [sample(pair[0], 3, 4, reach=None)], Tensor(pair[1])))
