"""Caffe2's operators on bytes, against NumPy."""

import numpy as np
import pytest
from caffe2_ops import RNG, noise, run, step

from tazza.caffe2 import workspace

OUTPUT = {"Y_scale": 0.125, "Y_zero_point": 100}
NHWC = {"order": "NHWC"}


def given(name, shape, scale=0.125, zero=100):
    """Makes an Int8 blob of random codes, and returns what they stand for."""
    codes = RNG.integers(256, size=shape, dtype=np.uint8)
    arguments = {"values": codes.tobytes(), "shape": shape, "Y_scale": scale, "Y_zero_point": zero}
    step("Int8GivenTensorFill", [], [name], **arguments)
    return (codes.astype(float) - zero) * scale


def operands(image, filters, biases):
    x, w = given("x", image), given("w", filters, 2.0**-9, 131)
    b = RNG.integers(-9999, 9999, size=biases)
    step("Int8GivenIntTensorFill", [], ["b"], values=b.tolist(), shape=[biases], Y_scale=2.0**-12)
    return x, w, b * 2.0**-12


def check(name, inputs, expected, **arguments):
    """The result must be a nearest code; a tie may go either way."""
    step(name, inputs, ["y"], **OUTPUT, **arguments)
    step("Int8Dequantize", ["y"], ["reals"])
    got = workspace.FetchBlob("reals")
    assert got.shape == expected.shape
    low = 0 if name.endswith("Relu") else -100 / 8
    np.testing.assert_allclose(got, expected.clip(low, 155 / 8), rtol=0, atol=1.001 / 16)


def windows(x, size, stride, pad, fill=0):
    """[N, rows, columns, C, size, size]"""
    x = np.pad(x, [(0, 0), (pad, pad), (pad, pad), (0, 0)], constant_values=fill)
    return np.lib.stride_tricks.sliding_window_view(x, (size, size), (1, 2))[:, ::stride, ::stride]


@pytest.mark.parametrize("name", ["Int8Conv", "Int8ConvRelu"])
@pytest.mark.parametrize("groups", [1, 2, 6])
def test_conv(name, groups):
    x, w, b = operands([2, 7, 6, 6], [6, 3, 3, 6 // groups], 6)
    parts = zip(np.split(windows(x, 3, 2, 1), groups, 3), np.split(w, groups), strict=True)
    y = np.concatenate([np.einsum("nyxcij,mijc->nyxm", *part) for part in parts], 3)
    check(name, ["x", "w", "b"], y + b, kernel=3, stride=2, pad=1, group=groups, **NHWC)


@pytest.mark.parametrize(
    ("size", "stride", "pad", "adj"),
    [(2, 2, 0, 0), (4, 2, 1, 0), (3, 2, 1, 1), (3, 1, 2, 0), (1, 3, 0, 2), (5, 3, 4, 1)],
)
@pytest.mark.parametrize("batch", [0, 2])
def test_conv_transpose(size, stride, pad, adj, batch):
    x, w, b = operands([batch, 4, 3, 9], [9, size, size, 5], 5)
    height, width = 3 * stride + size + adj, 2 * stride + size + adj
    y = np.zeros((batch, height, width, 5))
    for i, j in np.ndindex(size, size):
        y[:, i::stride, j::stride][:, :4, :3] += x @ w[:, i, j]
    y = y[:, pad : height - pad, pad : width - pad] + b
    arguments = {"kernel": size, "stride": stride, "pad": pad, "adj": adj}
    check("Int8ConvTranspose", ["x", "w", "b"], y, **arguments, **NHWC)


def test_fc():
    x, w, b = operands([3, 2, 2, 5], [7, 20], 7)
    check("Int8FC", ["x", "w", "b"], x.reshape(3, 20) @ w.T + b)


@pytest.mark.parametrize("name", ["Int8Add", "Int8SumRelu"])
def test_sum(name):
    check(name, ["a", "b"], given("a", [99], 0.05, 3) + given("b", [99], 0.07, 200))


def test_pools():
    x, window = given("x", [2, 7, 6, 3]), {"kernel": 3, "stride": 2, "pad": 1, **NHWC}
    check("Int8AveragePool", ["x"], windows(x, 3, 2, 1).mean((4, 5)), **window)
    check("Int8MaxPoolRelu", ["x"], windows(x, 3, 2, 1, -np.inf).max((4, 5)), **window)
    check("Int8MaxPool", ["x"], x.max((1, 2), keepdims=True), global_pooling=1, **NHWC)


def test_resize_to_a_size():
    x = given("x", [1, 2, 4, 3])
    check("Int8ResizeNearest", ["x"], x.repeat(3, 1)[:, :, ::2], output_size=[6, 2])


def test_a_region_outside_the_image_reads_code_zero():
    given("x", [1, 2, 2, 3])
    workspace.FeedBlob("rois", np.float32([[9, 9, 11, 11]]))
    check("Int8RoIAlign", ["x", "rois"], np.full((1, 1, 1, 3), -100 / 8))


@pytest.mark.parametrize(
    ("name", "inputs", "arguments", "message"),
    [
        ("Int8Relu", ["x"], {}, "must be those of the input, 0.125 and 100"),
        ("Int8Sigmoid", ["x"], {}, "must be 1/256"),
        ("Int8Add", ["x", "x"], {"Y_scale": 0.0}, "Y_scale is 0"),
        ("Int8Add", ["x", "x"], {"Y_zero_point": 256}, "zero point is 256"),
        ("Int8Conv", ["x", "x"], {"kernel": 2}, "order must be NHWC"),
        ("Int8Dequantize", ["plain"], {}, "expected an Int8 blob"),
        ("Int8GivenTensorFill", [], {"values": b"abc", "shape": [4]}, "it has 3 values"),
    ],
)
def test_refusals(name, inputs, arguments, message):
    given("x", [1, 2, 2, 3])
    workspace.FeedBlob("plain", np.uint8([1]))
    with pytest.raises(RuntimeError, match=message):
        step(name, inputs, ["y"], **arguments)


def test_the_stylizers_noise_repeats_and_stays():
    pixels, mean = RNG.integers(256, size=(2, 30, 40, 4), dtype=np.uint8), noise(3)
    name = "PackedInt8BGRANHWCToNCHWCStylizerPreprocess"
    got = run(name, [pixels, mean], noise_std=5.0)
    assert (run(name, [pixels, mean], noise_std=5.0) == got).all()
    added = (np.moveaxis(got, 1, 3) - (pixels[..., :3] - mean)).reshape(2, -1)
    np.testing.assert_allclose(added, np.resize(added[0, :491], (1, 3600)).repeat(2, 0), atol=1e-4)
    assert added.std() == pytest.approx(5, rel=0.15)
