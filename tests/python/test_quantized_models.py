"""Models that ONNX Runtime's quantiser wrote, against ONNX Runtime with its optimiser off."""

import logging

import numpy as np
import onnx
import pytest
from graph_text import floats, parse
from onnxruntime import quantization
from support import run_ort

import tazza

NET = """g (float[2,3,12,12] x) => (float[2,5] y) {
    a = Conv<pads = [1,1,1,1]>(x, first, first_bias)
    b = Relu(a)
    c = MaxPool<kernel_shape = [2,2], strides = [2,2]>(b)
    d = Conv<group = 20, pads = [1,1,1,1]>(c, depthwise)
    e = Clip(d, low, high)
    f = Add(e, c)
    g = Flatten(f)
    h = Gemm<transB = 1>(g, wide, wide_bias)
    i = MatMul(h, last)
    y = Add(i, last_bias)
}"""


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = iter([{"x": floats(2, 3, 12, 12, seed=seed)} for seed in range(4)])

    def get_next(self):
        return next(self.feeds, None)


@pytest.fixture
def float_file(tmp_path):
    logging.getLogger().setLevel(logging.ERROR)
    model = parse(
        NET,
        first=floats(20, 3, 3, 3),
        first_bias=floats(20),
        depthwise=floats(20, 1, 3, 3),
        low=np.float32(0),
        high=np.float32(6),
        wide=floats(33, 720) / 20,
        wide_bias=floats(33),
        last=floats(33, 5),
        last_bias=floats(5),
    )
    onnx.save(model, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def check(file, steps):
    """A value on the edge between two codes may round either way, and that spreads a little."""
    feeds = {"x": floats(2, 3, 12, 12, seed=1)}
    (expected,) = run_ort(onnx.load(file), feeds)
    session = tazza.InferenceSession(file)
    (got,) = session.run(None, feeds)
    assert np.abs(got - expected).max() <= steps * np.ptp(expected) / 255
    assert session.placement().get("ref", 0) == 0
    np.testing.assert_allclose(
        got, tazza.InferenceSession(file, backends=["ref"]).run(None, feeds)[0], atol=1e-4
    )


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("activations", ["QInt8", "QUInt8"])
@pytest.mark.parametrize("quantizes_weights_at_load", [False, True])
def test_static(float_file, per_channel, activations, quantizes_weights_at_load):
    quantization.quantize_static(
        float_file,
        float_file,
        Samples(),
        per_channel=per_channel,
        activation_type=quantization.QuantType[activations],
        extra_options={"AddQDQPairToWeight": quantizes_weights_at_load},
    )
    check(float_file, steps=2)


@pytest.mark.parametrize("weights", ["QInt8", "QUInt8"])
def test_dynamic(float_file, weights):
    quantization.quantize_dynamic(
        float_file, float_file, weight_type=quantization.QuantType[weights]
    )
    check(float_file, steps=0.5)
