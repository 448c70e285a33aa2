"""Models, each with its inputs and what another engine makes of them."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest
import tflite_models as lite
from mindir_runs import stored_runs
from onnx.helper import make_node
from onnx.reference import ReferenceEvaluator
from support import ROOT, make_model, run_ort


@dataclass
class Sample:
    model: Path
    inputs: list
    outputs: list


def outside(name):
    """A case's folder in the outside test data."""
    if not os.environ.get("TAZZA_SHARED"):
        pytest.skip("TAZZA_SHARED does not name the folder of outside test data")
    return Path(os.environ["TAZZA_SHARED"]).resolve() / name


def outside_tflite(name):
    folder = outside(f"tflite/models/{name}")
    inputs, outputs = (
        [np.load(path) for path in sorted((folder / side).glob("*.npy"))] for side in ("in", "out")
    )
    return Sample(folder / "model.tflite", inputs, outputs)


def float_onnx(folder):
    path = ROOT / "examples/fashion/model.onnx"
    model = onnx.load(path)
    x = np.random.default_rng(0).normal(size=(1, 1, 28, 28)).astype(np.float32)
    return Sample(path, [x], run_ort(model, {model.graph.input[0].name: x}))


def integer_onnx(folder):
    """Its scales are powers of two, so that there is only one right answer."""
    rng = np.random.default_rng(0)
    x = rng.integers(0, 256, (1, 5, 12, 12), np.uint8)
    constants = {
        "dense": rng.integers(-128, 128, (21, 5, 3, 3), np.int8),
        "depthwise": rng.integers(-128, 128, (21, 1, 3, 3), np.int8),
        "matrix": rng.integers(-128, 128, (8, 19), np.int8),
        "one": np.float32(1),
        "small": np.float32(2**-9),
        "zero": np.uint8(120),
        "none": np.int8(0),
    }

    def conv(x, w, y, **attrs):
        inputs = [x, "one", "zero", w, "small", "none", "one", "zero"]
        return make_node("QLinearConv", inputs, [y], **attrs)

    nodes = [
        conv("x", "dense", "a"),
        conv("a", "depthwise", "b", group=21),
        make_node("MatMulInteger", ["b", "matrix", "zero"], ["y"]),
    ]
    model = make_model(nodes, {"x": x}, ["y"], constants)
    onnx.save(model, folder / "integer.onnx")
    return Sample(folder / "integer.onnx", [x], ReferenceEvaluator(model).run(None, {"x": x}))


def integer_tflite(folder):
    """A convolution, a depthwise one and a pool in int8, as LiteRT's reference kernels run them."""
    lite.reseed("integer_tflite")

    def layer(op, x, shape, axis, chosen):
        scales = lite.draw("float32", shape[axis], 0.004, 0.008)
        w = lite.const(lite.draw("int8", shape, -127, 127), scales, axis=axis)
        bias = lite.const(lite.draw("int32", shape[axis], -3000, 3000), x.scale * scales)
        return lite.node(op, [x, w, bias], lite.result("int8", 12), chosen)

    x = lite.sample("int8", 1, 10, 9, 5)
    conv = layer("CONV_2D", x, (21, 3, 3, 5), 0, lite.options("Conv2D", lite.SAME, 1, 1, lite.RELU))
    chosen = lite.options("DepthwiseConv2D", lite.SAME, 1, 1, 1)
    depthwise = layer("DEPTHWISE_CONV_2D", conv.outputs[0], (1, 3, 3, 21), 3, chosen)
    chosen = lite.options("Pool2D", lite.VALID, 2, 2, 2, 2)
    pool = lite.node("AVERAGE_POOL_2D", depthwise.outputs, lite.like(depthwise.outputs[0]), chosen)
    model = lite.write(lite.Graph([conv, depthwise, pool]))
    (folder / "model.tflite").write_bytes(model)
    return Sample(folder / "model.tflite", [x.data], lite.run_litert(lite.litert(model), [x.data]))


def float_mindir(folder):
    model = ROOT / "tests/mindir/2.10/lstm.mindir"
    inputs, outputs = stored_runs(model)[0][0]
    return Sample(model, inputs, outputs)


SAMPLES = [float_onnx, integer_onnx, integer_tflite]
