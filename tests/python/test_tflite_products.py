"""TFLite's convolutions and matrix products, in each arithmetic."""

from dataclasses import replace

import numpy as np
from support import assert_close
from tflite_cases import ALL, I8, I16, I32, I64, U8, F, each
from tflite_cases import seeded as seeded
from tflite_models import (
    RELU,
    RELU6,
    SAME,
    VALID,
    check,
    const,
    draw,
    feed,
    node,
    options,
    result,
    run,
    sample,
    schema,
    write,
)

import tazza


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
