"""Each TFLite operator against LiteRT's reference kernels. Integers must be equal."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType
from flatbuffers import flexbuffers
from support import assert_close
from tflite_models import (
    RELU,
    RELU6,
    RELU_N1_TO_1,
    SAME,
    VALID,
    Graph,
    Tensor,
    check,
    const,
    draw,
    exact_result,
    feed,
    inputs_of,
    like,
    litert,
    node,
    options,
    reseed,
    result,
    run,
    run_litert,
    sample,
    schema,
    write,
)

import tazza

F, I8, U8, I16, I32, I64, B = "float32", "int8", "uint8", "int16", "int32", "int64", "bool"
ALL = [F, I8, U8, I16]


@pytest.fixture(autouse=True)
def seeded(request):
    reseed(request.node.name)


def each(names, *values):
    return pytest.mark.parametrize(
        names, list(itertools.product(*values)) if values[1:] else values[0]
    )


def table(text):
    """Pairs of an operator and a type, from lines of operators, a colon and types."""
    rows = [line.split(":") for line in text.strip().splitlines()]
    return pytest.mark.parametrize(
        "op, dtype",
        [pair for ops, types in rows for pair in itertools.product(ops.split(), types.split())],
    )


def every_code(dtype, reach=4):
    if dtype == F:
        return feed(np.linspace(-reach, reach, 97))
    x, info = result(dtype, reach), np.iinfo(dtype)
    return feed(np.arange(info.min, info.max + 1).astype(dtype), x.scale, x.zero)


# ---- Products ----


def layer(dtype, x_shape, w_shape, axis=0, per_channel=True):
    """An input, weights, a bias and a result."""
    x, channels = sample(dtype, *x_shape), w_shape[axis]
    y = result(dtype, np.sqrt(np.prod(w_shape) / channels) * 2)
    if dtype == F:
        return x, const(draw(F, w_shape)), const(draw(F, channels)), y
    if dtype == U8:
        w = const(sample(U8, *w_shape, reach=1))
    else:
        scale = draw(F, channels if per_channel else 1, 0.004, 0.008)
        w = const(draw(I8, w_shape, -127, 127), scale, axis=axis)
    bias = draw(I64 if dtype == I16 else I32, channels, -3000, 3000)
    return x, w, const(bias, np.float32(x.scale) * w.scale, wide=True), y


WINDOWS = [
    (SAME, (1, 1), (1, 1)),
    (SAME, (2, 3), (1, 1)),
    (VALID, (1, 2), (2, 1)),
    (SAME, (2, 1), (2, 3)),
]


@each("dtype, window", ALL, WINDOWS)
def test_convolutions(dtype, window):
    padding, strides, dilations = window
    *inputs, y = layer(dtype, (2, 10, 9, 5), (7, 3, 2, 5))
    check(node("CONV_2D", inputs, y, options("Conv2D", padding, *strides, RELU6, *dilations)))
    *inputs, y = layer(dtype, (2, 10, 9, 5), (1, 3, 2, 10), axis=3)
    check(
        node(
            "DEPTHWISE_CONV_2D",
            inputs,
            y,
            options("DepthwiseConv2D", padding, *strides, 2, 0, *dilations),
        )
    )


@each("dtype", [F, I8])
def test_grouped_convolution(dtype):
    *inputs, y = layer(dtype, (1, 5, 5, 6), (4, 3, 3, 3))
    check(node("CONV_2D", inputs, y, options("Conv2D", SAME, 1, 1)))


@each("op", ["CONV_2D", "FULLY_CONNECTED"])
def test_sixteen_bits_with_narrow_sums(op):
    shape = (1, 6, 6, 4) if op == "CONV_2D" else (40, 16)
    x, w, bias, y = layer(I16, shape, (9, 3, 3, 4) if op == "CONV_2D" else (9, 16))
    bias = const(bias.data.astype(I32), bias.scale)
    chosen = options("Conv2D", SAME, 1, 1) if op == "CONV_2D" else options("FullyConnected")
    chosen.quantizedBiasType = schema.TensorType.INT32
    # This LiteRT's FULLY_CONNECTED rounds once, where the one that models are checked by did twice.
    check(node(op, [x, w, bias], y, chosen), steps=op == "FULLY_CONNECTED")


@each(
    "dtype, shape",
    ALL,
    [
        (SAME, 3, 2, 8),
        (SAME, 4, 2, 7),
        (VALID, 3, 2, 9),
        (VALID, 4, 2, 11),
        (SAME, 2, 3, 12),
        (VALID, 1, 2, 8),
        (SAME, 3, 1, 4),
        (SAME, 5, 3, 10),
    ],
)
def test_transposed_convolution(dtype, shape):
    padding, kernel, stride, size = shape
    x, w, bias, y = layer(dtype, (2, 4, 5, 3), (4, kernel, 1, 3))
    check(
        node(
            "TRANSPOSE_CONV",
            [[2, size, 5, 4], w, x, bias],
            y,
            options("TransposeConv", padding, 1, stride, RELU),
        )
    )


@each("padding", [SAME, VALID])
def test_three_dimensions(padding):
    x, w, bias, y = layer(F, (1, 5, 6, 7, 2), (2, 3, 2, 2, 4), axis=4)
    check(node("CONV_3D", [x, w, bias], y, options("Conv3D", padding, 1, 2, 3, RELU, 2, 1, 1)))
    x, w, bias, y = layer(F, (1, 2, 3, 4, 2), (3, 3, 2, 5, 2), axis=3)
    shape = [1, 4, 3, 12, 5] if padding == SAME else [1, 5, 5, 11, 5]
    check(node("CONV_3D_TRANSPOSE", [shape, w, x, bias], y, options("Conv3D", padding, 2, 3, 1)))


def test_mediapipe_transposed_convolution():
    x, w, bias, y = layer(F, (1, 4, 5, 3), (2, 2, 2, 3))
    custom = write(
        node("Convolution2DTransposeBias", [x, w, bias], y, np.int32([1, 2, 2]).tobytes())
    )
    expected = np.einsum("nhwi,oyxi->nhywxo", x.data, w.data).reshape(1, 8, 10, 2) + bias.data
    assert_close(run(tazza.InferenceSession(custom), [x.data])[0], expected)


def rounded_twice(x, factor):
    mantissa, exponent = np.frexp(factor)
    high = (x.astype(I64) * np.round(mantissa * 2**31).astype(I64) + 2**30) >> 31
    return np.sign(high) * ((np.abs(high) + (1 << (-exponent - 1))) >> -exponent)


@each("dtype, per_channel, keeps", ALL, [False, True], [False, True])
def test_fully_connected(dtype, per_channel, keeps):
    x, w, bias, y = layer(dtype, (4, 20, 12), (17, 12), per_channel=per_channel)
    layer_node = node(
        "FULLY_CONNECTED", [x, w, bias], y, options("FullyConnected", keepNumDims=keeps)
    )
    model = check(layer_node, steps=1)  # see above, so the exact values come from NumPy
    if dtype in (I8, U8):
        sums = (x.data.astype(I64) - x.zero) @ (w.data.astype(I64) - w.zero).T + bias.data
        both = np.float64(w.scale) * x.scale
        factor = np.float64(np.float32(both) if np.size(both) == 1 else both) / y.scale
        codes = np.clip(
            rounded_twice(sums, factor) + y.zero, np.iinfo(dtype).min, np.iinfo(dtype).max
        )
        assert_close(
            run(tazza.InferenceSession(model), [x.data])[0].reshape(codes.shape),
            codes.astype(dtype),
        )


@each("per_channel, asymmetric", [False, True], [False, True])
def test_only_weights_quantised(per_channel, asymmetric):
    """Large weights meet inputs that are quantised as the reference's are, and others floats."""
    _, _, bias, y = layer(F, (), (20, 1))
    for size, tolerance in ((8, 0.02), (64, 1e-5)):
        x = feed(draw(F, (3, size), -1, 3) * [[1], [0], [9]])
        w = layer(I8, (), (20, size), per_channel=per_channel)[1]
        chosen = options("FullyConnected", RELU, asymmetricQuantizeInputs=asymmetric)
        check(node("FULLY_CONNECTED", [x, w, bias], y, chosen), tolerance=tolerance)
    x = feed(draw(F, (2, 5, 5, 8), -1, 3))
    w = layer(I8, (), (20, 3, 3, 8), per_channel=per_channel)[1]
    for padding in (SAME, VALID):
        tolerance = 0.02 if per_channel and padding == SAME else 1e-5
        check(
            node("CONV_2D", [x, w, bias], y, options("Conv2D", padding, 1, 1)), tolerance=tolerance
        )


def test_signed_weights_that_are_declared_unsigned():
    x, w, bias, y = layer(F, (3, 8), (5, 8))
    w = const(draw(I8, (5, 8), -127, 127).view(U8), 0.01)
    check(node("FULLY_CONNECTED", [x, w, bias], y, options("FullyConnected")), tolerance=0.02)
    check(node("EMBEDDING_LOOKUP", [feed([4, 0]), w], y))


def test_four_bit_weights():
    x, w, bias, y = layer(I8, (1, 4, 4, 3), (5, 3, 3, 3))
    nibbles = np.append(draw(I8, w.data.size, -7, 7), 0).astype(U8) & 15
    w = replace(w, dtype="int4", data=nibbles[0::2] | nibbles[1::2] << 4)
    y.scale /= 16
    check(node("CONV_2D", [x, w, bias], y, options("Conv2D", SAME, 1, 1)))


@each("dtype, flips", [F, I8, I16], [(False, False), (True, False), (False, True)])
def test_batch_matmul(dtype, flips):
    x, y = sample(dtype, 2, 1, 6, 6), sample(dtype, 3, 6, 6)
    check(node("BATCH_MATMUL", [x, y], result(dtype, 8), options("BatchMatMul", *flips)))


@each("op, dtype, padding", ["AVERAGE_POOL_2D", "MAX_POOL_2D"], ALL, [SAME, VALID])
def test_pools(op, dtype, padding):
    x = sample(dtype, 2, 11, 12, 9)
    check(node(op, [x], like(x), options("Pool2D", padding, 2, 1, 2, 3)))
    check(node(op, [x], like(x), options("Pool2D", padding, 3, 3, 12, 11, RELU_N1_TO_1)))


@each("op, typed", ["MaxPool3D", "AveragePool3D"], [False, True])
def test_pools_of_three_dimensions(op, typed):
    flex = flexbuffers.Builder()
    with flex.Map():
        for key in ("ksize", "strides"):
            flex.Key(key)
            (flex.TypedVectorFromElements if typed else flex.VectorFromElements)([1, 2, 1, 3, 1])
        flex.String("padding", "SAME")
        flex.String("data_format", "NDHWC")
    x = sample(F, 1, 4, 5, 2, 3)
    session = tazza.InferenceSession(write(node(op, [x], like(x), bytes(flex.Finish()))))
    combine = np.max if op == "MaxPool3D" else np.mean
    expected = combine(x.data.reshape(1, 2, 2, 5, 1, 2, 3), axis=(2, 5))
    assert_close(run(session, [x.data]), [expected])


# ---- Elementwise ----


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


# ---- Reductions and pictures ----


@table("""
    MEAN: float32 int8 uint8 int16 int32
    SUM: float32 int32 int8
    REDUCE_PROD: float32
    REDUCE_MAX REDUCE_MIN: float32 int8 uint8 int16 int64
    REDUCE_ANY REDUCE_ALL: bool
""")
@each("axes, keeps", [([1, 2], True), ([-1, 0, 0], False), (2, False)])
def test_reductions(op, dtype, axes, keeps):
    x = sample(dtype, 6, 7, 5, 30)
    y = result(dtype, 0.7 if op == "MEAN" else 20) if op in ("MEAN", "SUM") else like(x)
    check(node(op, [x, axes], y, options("Reducer", keeps)))


@each("dtype, mode", ALL, [(False, False), (True, False), (False, True)])
def test_resize(dtype, mode):
    x = sample(dtype, 2, 6, 7, 5)
    for size in ([12, 14], [13, 3], [1, 29], [9, 21]):
        check(node("RESIZE_BILINEAR", [x, size], like(x), options("ResizeBilinear", *mode)))
        check(
            node(
                "RESIZE_NEAREST_NEIGHBOR",
                [x, size],
                like(x),
                options("ResizeNearestNeighbor", *mode),
            )
        )


@each(
    "masks",
    [
        (0, 0, 0, 0, 0),
        (1, 6, 0, 0, 0),
        (0, 0, 0, 0, 5),
        (0, 0, 2, 0, 0),
        (0, 0, 0, 2, 1),
        (4, 4, 1, 2, 0),
    ],
)
@each("fed", [False, True])
def test_strided_slice(masks, fed):
    bounds = [(feed if fed else const)(x) for x in ([-1, 4, 1], [9, 0, -1])]
    check(
        node(
            "STRIDED_SLICE",
            [sample(F, 4, 5, 6, 3), *bounds, [1, -2, 1]],
            Tensor(F),
            options("StridedSlice", *masks),
        )
    )


def x_of(*shape):
    return lambda dtype: sample(dtype, *shape)


# The first input is of the tested type, and others that are callable are quantised like it.
MOVES = {
    "reshape": ("RESHAPE", [x_of(2, 3, 4), [4, -1]]),
    "reshape by option": ("RESHAPE", [x_of(2, 3, 4)], ("Reshape", [6, 4])),
    "reshape by input": ("RESHAPE", [x_of(2, 3, 4), feed([-1, 8])]),
    "squeeze": ("SQUEEZE", [x_of(1, 3, 1)], ("Squeeze",)),
    "squeeze one": ("SQUEEZE", [x_of(1, 3, 1)], ("Squeeze", [-1])),
    "expand": ("EXPAND_DIMS", [x_of(2, 3), -1]),
    "transpose": ("TRANSPOSE", [x_of(2, 3, 4), [2, 0, 1]]),
    "broadcast": ("BROADCAST_TO", [x_of(3, 1), [2, 3, 4]]),
    "tile": ("TILE", [x_of(2, 3), [2, 3]]),
    "concatenate": ("CONCATENATION", [x_of(2, 3), x_of(2, 1)], ("Concatenation", -1)),
    "pack": ("PACK", [x_of(2, 3), x_of(2, 3)], ("Pack", 2, -1)),
    "unpack": ("UNPACK", [x_of(2, 3, 2)], ("Unpack", 3, 1), 3),
    "split": ("SPLIT", [-1, x_of(2, 6)], ("Split", 3), 3),
    "split unevenly": ("SPLIT_V", [x_of(2, 6), [1, -1, 2], 1], ("SplitV", 3), 3),
    "pad": ("PAD", [x_of(2, 3, 2), [[0, 1], [2, 0], [1, 1]]]),
    "pad with a value": ("PADV2", [x_of(2, 3), [[0, 1], [2, 0]], x_of(1)]),
    "reflect": ("MIRROR_PAD", [x_of(3, 4), [[1, 2], [3, 0]]], ("MirrorPad", 0)),
    "mirror": ("MIRROR_PAD", [x_of(3, 4), [[3, 2], [0, 4]]], ("MirrorPad", 1)),
    "slice": ("SLICE", [x_of(4, 5), feed([1, 2]), [-1, 2]]),
    "reverse": ("REVERSE_V2", [x_of(2, 3, 4), [1]]),
    "gather": ("GATHER", [x_of(3, 5, 2), feed([[4, 0], [1, 1]])], ("Gather", 1)),
    "gather by batch": ("GATHER", [x_of(2, 3, 5, 2), feed([[4, 0], [1, 1]])], ("Gather", 2, 1)),
    "gather nd": ("GATHER_ND", [x_of(3, 5, 2), feed([[2, 4], [0, 1]])]),
    "embedding": ("EMBEDDING_LOOKUP", [feed([2, 0, 2]), x_of(3, 4)]),
    "select": ("SELECT", [feed([True, False]), x_of(2, 3), x_of(2, 3)]),
    "select v2": ("SELECT_V2", [feed([True, False, True]), x_of(2, 1), x_of(2, 3)]),
    "fill": ("FILL", [[2, 3], x_of()]),
    "depth to space": ("DEPTH_TO_SPACE", [x_of(2, 2, 3, 12)], ("DepthToSpace", 2)),
    "space to depth": ("SPACE_TO_DEPTH", [x_of(2, 4, 6, 3)], ("SpaceToDepth", 2)),
    "space to batch": ("SPACE_TO_BATCH_ND", [x_of(2, 5, 4, 3), [2, 3], [[1, 0], [0, 2]]]),
    "space to batch 1d": ("SPACE_TO_BATCH_ND", [x_of(2, 5, 3), [3], [[0, 1]]]),
    "batch to space": ("BATCH_TO_SPACE_ND", [x_of(12, 3, 2, 3), [2, 3], [[1, 0], [0, 2]]]),
    "update": ("DYNAMIC_UPDATE_SLICE", [x_of(2, 6, 3), x_of(2, 2, 3), feed([0, 5, 0])]),
    "diagonal": ("MATRIX_DIAG", [x_of(2, 3)]),
    "set diagonal": ("MATRIX_SET_DIAG", [x_of(2, 4, 3), x_of(2, 3)]),
}


@each("name, dtype", list(MOVES), [F, I8])
def test_moves(name, dtype):
    op, inputs, chosen, count = (
        (*MOVES[name], None, 1)[:4] if len(MOVES[name]) == 2 else (*MOVES[name], 1)[:4]
    )
    y = result(dtype, 2)
    inputs = [replace(x(dtype), scale=y.scale, zero=y.zero) if callable(x) else x for x in inputs]
    check(node(op, inputs, [like(y) for _ in range(count)], chosen and options(*chosen)))


def floats(*shape):
    return feed(np.sin(np.arange(np.prod(shape)) * 1.7).reshape(shape))


IDS = feed([2, -1, 0, 2])
CORNERS = feed(np.abs(floats(30, 4).data) + np.float32([0, 0, 1, 1]))
OTHERS = {
    "shape": ("SHAPE", [floats(2, 3)], [I64], ("Shape", 4)),
    "rank": ("RANK", [floats(2, 3)], [I32]),
    "range": ("RANGE", [feed(9), feed(1), feed(-3)], [I32]),
    "power": ("POW", [feed([0.5, 2, 3]), floats(2, 3)], [F]),
    "broadcast args": ("BROADCAST_ARGS", [feed([2, 1, 0]), feed([5, 1])], [I32]),
    "one hot": ("ONE_HOT", [feed([[0, -1], [2, 3]]), 3, 5.0, -1.0], [F], ("OneHot", 1)),
    "where": ("WHERE", [feed([[True, False], [True, True]])], [I64]),
    "unique": ("UNIQUE", [feed([3, 1, 3, 2, 1])], [I32, I32], ("Unique",)),
    "top k": ("TOPK_V2", [feed([[1, 3, 3, 0], [4, 4, 4, 5]]), 2], [I32, I32]),
    "arg max": ("ARG_MAX", [feed(np.int8([[1, 3, 3], [-4, -5, -4]])), [1]], [I32], ("ArgMax", 2)),
    "arg min": ("ARG_MIN", [floats(4, 3, 2), -2], [I64], ("ArgMin", 4)),
    "cumsum": ("CUMSUM", [floats(3, 4), 1], [F], ("Cumsum", True, True)),
    "l2 pool": ("L2_POOL_2D", [floats(1, 5, 5, 2)], [F], ("Pool2D", SAME, 2, 2, 3, 2)),
    "fake quant": ("FAKE_QUANT", [floats(50)], [F], ("FakeQuant", -0.4, 0.9, 4)),
    "reverse sequence": (
        "REVERSE_SEQUENCE",
        [floats(2, 3, 4), feed([4, 2, 1])],
        [F],
        ("ReverseSequence", 2, 1),
    ),
    "scatter": ("SCATTER_ND", [feed([[1], [3], [1]]), floats(3, 2), [4, 2]], [F]),
    "sparse to dense": (
        "SPARSE_TO_DENSE",
        [feed([[0, 1], [2, 0]]), [3, 2], floats(2), -1.0],
        [F],
        ("SparseToDense",),
    ),
    "segments": ("SEGMENT_SUM", [floats(4, 2), feed([0, 0, 1, 1])], [F]),
    **{
        f"unsorted {how}": (f"UNSORTED_SEGMENT_{how}", [floats(4, 2), IDS, 3], [F])
        for how in ("SUM", "PROD")
    },
    **{
        f"unsorted {how}": (f"UNSORTED_SEGMENT_{how}", [feed([[1], [2], [3], [4]]), IDS, 3], [I32])
        for how in ("MAX", "MIN")
    },
    "bucketize": ("BUCKETIZE", [feed([-1.0, 0, 0.2, 7])], [I32], ("Bucketize", [0, 0.5, 1])),
    "bitcast": ("BITCAST", [floats(3)], [I32]),
    "bitcast apart": ("BITCAST", [floats(3)], [I16]),
    "bitcast together": ("BITCAST", [feed(np.int8([[1, -2, 3, -4]]))], [I32]),
    "hybrid embedding": (
        "EMBEDDING_LOOKUP",
        [feed([1, 1, 0]), const(np.int8([[1, -2], [3, 4]]), [0.5, 0.1])],
        [F],
    ),
    "rescaled concatenation": (
        "CONCATENATION",
        [feed(np.arange(256, dtype=U8), s, z) for s, z in ((0.03, 9), (0.1, 7))],
        [Tensor(U8, (), 0.1, 7)],
        ("Concatenation",),
    ),
    "suppression": ("NON_MAX_SUPPRESSION_V4", [CORNERS, floats(30), 20, 0.4, -0.5], [I32, I32]),
    "suppression with scores": (
        "NON_MAX_SUPPRESSION_V5",
        [CORNERS, floats(30), 20, 0.4, 0.0, 0.0],
        [I32, F, I32],
    ),
}


@each("name", list(OTHERS))
def test_others(name):
    op, inputs, outputs, *chosen = OTHERS[name]
    outputs = [y if isinstance(y, Tensor) else Tensor(y) for y in outputs]
    check(node(op, inputs, outputs, options(*chosen[0]) if chosen else None))


def test_local_response_normalization():
    """The reference kernel leaves out the last neighbour, which TensorFlow and this one count."""
    x, chosen = floats(1, 2, 2, 7), options("LocalResponseNormalization", 2, 1.5, 0.3, 0.6)
    model = write(node("LOCAL_RESPONSE_NORMALIZATION", [x], Tensor(F), chosen))
    expected = run_litert(litert(model, OpResolverType.BUILTIN), [x.data])
    assert_close(run(tazza.InferenceSession(model), [x.data]), expected)


@each("dtype, length", [F, I8, U8], [3, 16, 21, 70])
def test_best_classes(dtype, length):
    x = feed(draw(I8, (50, length), -9, 9).astype(dtype))
    for op in ("Max", "Min"):
        check(node(f"ARG_{op.upper()}", [x, 1], Tensor(I32), options(f"Arg{op}", 2)))


@each("op, lengths", ["REAL", "IMAG", "COMPLEX_ABS"], [[1, 16], [4, 8]])
def test_spectra(op, lengths):
    x, spectrum = sample(F, 3, lengths[0], 10), Tensor("complex64")
    check(Graph([node("RFFT2D", [x, lengths], spectrum), node(op, [spectrum], Tensor(F))]))


@each("op, low, spread", [("RANDOM_UNIFORM", 0.5, 12**-0.5), ("RANDOM_STANDARD_NORMAL", 0, 1)])
def test_random(op, low, spread):
    session = tazza.InferenceSession(
        write(node(op, [[50, 200]], Tensor(F), options("Random", 3, 4)))
    )
    (first,), (second,) = run(session, []), run(session, [])
    assert first.shape == (50, 200) and not np.array_equal(first, second)
    assert abs(first.mean() - low) < 0.05 and abs(first.std() - spread) < 0.05


@each("dtype, regular, classes_each, threshold", [F, U8], [False, True], [1, 2], [0.0, 1.9])
def test_detections(dtype, regular, classes_each, threshold):
    settings = {
        "max_detections": 12,
        "max_classes_per_detection": classes_each,
        "num_classes": 3,
        "nms_score_threshold": threshold,
        "nms_iou_threshold": 0.3,
        "use_regular_nms": regular,
        "y_scale": 10.0,
        "x_scale": 9.0,
        "h_scale": 5.0,
        "w_scale": 4.0,
        "detections_per_class": 5,
    }
    scores = feed(np.argsort(draw(F, 240)).reshape(1, 60, 4).astype(dtype), 1 / 120)
    if dtype == F:
        scores = feed(scores.data / 120)
    anchors = (
        const(draw(F, (60, 4), 0.2, 0.8))
        if dtype == F
        else const(draw(U8, (60, 4), 50, 200), 1 / 256)
    )
    op = node(
        "TFLite_Detection_PostProcess",
        [sample(dtype, 1, 60, 4), scores, anchors],
        [Tensor(F) for _ in range(4)],
        bytes(flexbuffers.Dumps(settings)),
    )
    found = run(tazza.InferenceSession(write(op)), inputs_of(op))
    expected = run_litert(litert(write(op)), inputs_of(op))
    filled = int(expected[3][0]) * (1 if regular else classes_each)
    assert filled and found[3] == expected[3]
    for ours, theirs in zip(found[:3], expected[:3], strict=True):
        assert (
            ours.shape == theirs.shape and not ours[:, filled:].any()
        )  # LiteRT leaves these unset
        assert_close(ours[:, :filled], theirs[:, :filled])
