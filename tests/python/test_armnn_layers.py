"""Builds and runs each row of the table of layers in docs/from-armnn.md, against NumPy."""

import itertools
import math
import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support import ROOT

import tazza

PAGE = (ROOT / "docs/from-armnn.md").read_text().partition("### Elementwise")[2]
ROWS = dict(re.findall(r"^\| ([^|]+) \| `([^`]+)` \|", PAGE, re.MULTILINE))
RECIPES = "\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL))
LAYER_TYPES = """
    Activation Addition ArgMinMax BatchMatMul BatchNormalization BatchToSpaceNd BroadcastTo Cast
    ChannelShuffle Comparison Concat Constant ConvertFp16ToFp32 ConvertFp32ToFp16 Convolution2d
    Convolution3d Debug DepthToSpace DepthwiseConvolution2d Dequantize DetectionPostProcess Division
    ElementwiseBinary ElementwiseUnary FakeQuantization Fill Floor FullyConnected Fused Gather
    GatherNd Input InstanceNormalization L2Normalization LogSoftmax LogicalBinary Lstm Map Maximum
    Mean MemCopy MemImport Merge Minimum Multiplication Normalization Output Pad Permute Pooling2d
    Pooling3d PreCompiled Prelu QLstm Quantize QuantizedLstm Rank Reduce Reshape Resize ReverseV2
    ScatterNd Shape Slice Softmax SpaceToBatchNd SpaceToDepth Splitter Stack StandIn StridedSlice
    Subtraction Switch Tile Transpose TransposeConvolution2d UnidirectionalSequenceLstm Unmap
"""

rng = np.random.default_rng(0)


def floats(*shape):
    return rng.standard_normal(shape, dtype=np.float32)


a, b, x, v = floats(2, 4), floats(2, 4), floats(1, 4, 4, 4), floats(1, 4, 4, 4, 4)
b[0, 0] = a[0, 0]
p, q, c = a > 0, b > 0, abs(floats(4)) + np.float32(0.5)
w, dw, w3, projection = floats(4, 4, 3, 3), floats(4, 1, 3, 3), floats(4, 4, 2, 2, 2), floats(4, 4)
steps, h, cell = floats(3, 2, 4), floats(1, 2, 4), floats(1, 2, 4)
W, R, B = floats(1, 16, 4), floats(1, 16, 4), floats(1, 32)
encodings, scores = floats(40, 4), rng.random((40, 2), dtype=np.float32)
anchors = np.hstack([rng.random((40, 2)) / 2, np.full((40, 2), 0.6)]).astype(np.float32)
INPUTS = {"a": a, "b": b, "p": p, "q": q, "x": x, "v": v, "c": c, "steps": steps, "h": h}
INPUTS |= {"cell": cell, "encodings": encodings, "scores": scores, "anchors": anchors}
WEIGHTS = {"w": w, "dw": dw, "w3": w3, "W": W, "R": R, "B": B, "projection": projection}
channels = c[:, None, None]


def sigmoid(t):
    return 1 / (1 + np.exp(-t))


def windows(t, *size):
    return sliding_window_view(t, size, axis=tuple(range(2, t.ndim)))


def padded(t):
    return np.pad(t, [(0, 0), (0, 0), (1, 1), (1, 1)])


def pooled(t):
    return windows(t, 2, 2)[:, :, ::2, ::2]


def normalised(t, axes, epsilon):
    return (t - t.mean(axes, keepdims=True)) / np.sqrt(t.var(axes, keepdims=True) + epsilon)


def rounded(t, scale):
    return np.clip(np.rint(t / np.float32(scale)), -128, 127) * scale


def transposed_convolution():
    y = np.zeros((1, 4, 9, 9)) + channels
    for i, j in itertools.product(range(4), repeat=2):
        y[0, :, 2 * i : 2 * i + 3, 2 * j : 2 * j + 3] += np.einsum("i,oihw->ohw", x[0, :, i, j], w)
    return y


def resized():
    mix = np.array([np.interp(np.arange(8) / 2, np.arange(4), row) for row in np.eye(4)])
    return mix.T @ x @ mix


def scattered():
    y = a.copy()
    y[[1, 0], [2, 3]] += [5, 6]
    return y


def from_batch():
    y = np.zeros((1, 4, 6, 6))
    for i, j in itertools.product(range(2), repeat=2):
        y[0, :, i::2, j::2] = w[2 * i + j]
    return y


def blocks(t):
    return [t[:, :, i::2, j::2] for i in range(2) for j in range(2)]


def to_space():
    y = np.zeros((1, 1, 8, 8))
    for i, block in enumerate(blocks(y)):
        block[...] = x[:, i]
    return y


def lstm():
    outputs, output, state = [], h[0], cell[0]
    for step in steps:
        i, o, f, new = np.split(step @ W[0].T + output @ R[0].T + B[0, :16] + B[0, 16:], 4, 1)
        state = sigmoid(f) * state + sigmoid(i) * np.tanh(new)
        output = sigmoid(o) * np.tanh(state)
        outputs.append([output])
    return [np.array(outputs), output[None], state[None]]


def projected_step(t):
    parts = np.split(t @ W[0].T + b @ R[0].T, 4, 1)
    i, o, f, new = (normalised(part, 1, 1e-5) * c + c for part in parts)
    state = np.clip(sigmoid(f) * b + sigmoid(i) * np.tanh(new), -0.9, 0.9)
    return [sigmoid(o) * np.tanh(state) @ projection, state]


def detections():
    centre = encodings[:, :2] / 10 * anchors[:, 2:] + anchors[:, :2]
    size = np.exp(encodings[:, 2:] / 5) * anchors[:, 2:]
    low, high, best, kept = centre - size / 2, centre + size / 2, scores.max(1), []
    for i in np.argsort(-best):
        shared = (np.minimum(high[i], high[kept]) - np.maximum(low[i], low[kept])).clip(0).prod(1)
        if best[i] > 0.3 and all(shared <= 0.5 * (size[i].prod() + size[kept].prod(1) - shared)):
            kept.append(i)
    return [t[kept[:10]] for t in (np.hstack([low, high]), scores.argmax(1), best)]


ARITHMETIC = [a + b, a - b, a * b, a / b, np.maximum(a, b), np.minimum(a, b)]
BINARY = ["Addition", "Subtraction", "Multiplication", "Division", "Maximum", "Minimum"]
across = np.pad(x * x, [(0, 0), (1, 1), (0, 0), (0, 0)])
EXPECTED = dict(zip(BINARY, ARITHMETIC, strict=True)) | {
    "Activation: Sigmoid": sigmoid(a),
    "Activation: TanH": 2 * np.tanh(0.5 * a),
    "Activation: Linear": 2 * a + 0.5,
    "Activation: ReLu": np.maximum(a, 0),
    "Activation: BoundedReLu": a.clip(0, 0.5),
    "Activation: SoftReLu": np.log1p(np.exp(a)),
    "Activation: LeakyReLu": np.where(a > 0, a, 0.1 * a),
    "Activation: Abs": abs(a),
    "Activation: Sqrt": np.sqrt(c),
    "Activation: Square": a**2,
    "Activation: Elu": np.where(a > 0, a, 0.5 * np.expm1(a)),
    "Activation: HardSwish": a * (a + 3).clip(0, 6) / 6,
    "Activation: Gelu": a * (1 + np.vectorize(math.erf)(a / math.sqrt(2))) / 2,
    "ElementwiseBinary: the six above": ARITHMETIC,
    "ElementwiseBinary: Power": c**b,
    "ElementwiseBinary: SqDiff": (a - b) ** 2,
    "ElementwiseBinary: FloorDiv": a // b,
    "ElementwiseUnary: by name": [c, np.ceil(c), np.exp(c), np.log(c), -c, np.sin(c), np.sqrt(c)],
    "ElementwiseUnary: Rsqrt": c**-0.5,
    "ElementwiseUnary: LogicalNot": ~p,
    "Comparison": [a == b, a != b, a > b, a >= b, a < b, a <= b],
    "LogicalBinary": [p & q, p | q],
    "Floor": np.floor(a),
    "Prelu": np.where(a > 0, a, c * a),
    "Cast": a.astype(np.int32),
    "Convolution2d": channels
    + np.einsum("niyxhw,oihw->noyx", windows(padded(x), 3, 3)[:, :, ::2, ::2], w),
    "Convolution3d": channels[..., None]
    + np.einsum("nizyxdhw,oidhw->nozyx", windows(v, 2, 2, 2), w3),
    "DepthwiseConvolution2d": channels + np.einsum("ncyxhw,chw->ncyx", windows(x, 3, 3), dw[:, 0]),
    "TransposeConvolution2d": transposed_convolution(),
    "FullyConnected": a @ b.T + 0.5,
    "BatchMatMul": x @ x.swapaxes(2, 3),
    "Pooling2d": [pooled(x).max((4, 5)), pooled(x).mean((4, 5))],
    "Pooling2d: L2": np.sqrt(pooled(x * x).mean((4, 5))),
    "Pooling3d": v.reshape(1, 4, 2, 2, 2, 2, 2, 2).max((3, 5, 7)),
    "Resize": resized(),
    "BatchNormalization": (x - channels) / np.sqrt(channels + 1e-4) * channels + channels,
    "InstanceNormalization": normalised(x, (2, 3), 1e-4) * channels + channels,
    "L2Normalization": x / np.linalg.norm(x, axis=1, keepdims=True),
    "Normalization: Across": x / (1 + 0.5 * sliding_window_view(across, 3, 1).sum(4)) ** 0.75,
    "Normalization: Within": x / (1 + 0.5 * windows(padded(x * x), 3, 3).sum((4, 5))) ** 0.75,
    "Softmax": np.exp(2 * a) / np.exp(2 * a).sum(1, keepdims=True),
    "LogSoftmax": a - np.log(np.exp(a).sum(1, keepdims=True)),
    "Mean": x.mean((2, 3)),
    "Reduce": [f(a, 1, keepdims=True) for f in (np.sum, np.max, np.mean, np.min, np.prod)],
    "ArgMinMax": [a.argmin(1), a.argmax(1)],
    "Reshape": a.reshape(4, 2),
    "Permute": np.moveaxis(x, range(4), [0, 2, 3, 1]),
    "Transpose": x.transpose(0, 2, 3, 1),
    "Concat": np.hstack([a, b]),
    "Splitter": [a[:, :1], a[:, 1:]],
    "Stack": np.stack([a, b], 1),
    "Slice": a[:1, 1:3],
    "StridedSlice": a[1, 3:0:-2],
    "Pad": np.pad(a, [(0, 0), (1, 2)], "reflect"),
    "Pad: Symmetric": np.pad(a, [(0, 0), (1, 2)], "symmetric"),
    "Tile": np.tile(a, (2, 1)),
    "BroadcastTo": np.broadcast_to(c, (3, 4)),
    "ReverseV2": a[:, ::-1],
    "Gather": a[:, [3, 0]],
    "GatherNd": a[[1, 0], [2, 3]],
    "ScatterNd": scattered(),
    "ChannelShuffle": x.reshape(1, 2, 2, 4, 4).swapaxes(1, 2).reshape(x.shape),
    "DepthToSpace": to_space(),
    "SpaceToDepth": np.concatenate(blocks(x), 1),
    "BatchToSpaceNd": from_batch(),
    "SpaceToBatchNd": np.concatenate(blocks(x), 0),
    "Fill": np.full((2, 3), 1.5),
    "Shape": np.array(x.shape),
    "Rank": np.array(4),
    "UnidirectionalSequenceLstm": lstm(),
    "Lstm": projected_step(a),
    "QLstm": [rounded(t, 2**-7) for t in projected_step(rounded(a, 2**-5))],
    "QuantizedLstm": rounded(lstm()[1], 2**-7),
    "DetectionPostProcess": detections(),
    "Quantize": (np.rint(a / np.float32(0.1)) + 128).astype(np.uint8),
    "Dequantize": np.array([-2.0, 2.0]),
    "FakeQuantization": rounded(a, 2 / 255),
    "ConvertFp32ToFp16": a.astype(np.float16),
    "ConvertFp16ToFp32": np.float16([0.1]).astype(np.float32),
    "Input": b,
    "Output": a,
    "Constant": np.int32([1, 2]),
    "Debug": -a,
    "Switch, Merge": -a,
    "MemCopy, MemImport, Map, Unmap": a,
    "Fused, PreCompiled": np.maximum(a + b, 0),
    "StandIn": b,
}


def test_every_layer_type_has_a_row():
    listed = {name for row in ROWS for name in row.partition(":")[0].split(", ")}
    assert listed == set(LAYER_TYPES.split())
    assert ROWS.keys() == EXPECTED.keys()


@pytest.mark.parametrize("layer", ROWS)
def test_row(layer, tmp_path):
    g = tazza.Graph()
    names = {name: g.input(name, array.dtype, array.shape) for name, array in INPUTS.items()}
    names |= WEIGHTS | {"g": g, "add": g.add, "np": np, "tazza": tazza}
    exec(RECIPES, names)
    made = eval(ROWS[layer], names)
    for i, edge in enumerate([made] if isinstance(made, tazza.graph.Edge) else made or ()):
        g.output(f"y{i}", edge)
    g.prune()
    g.save(tmp_path / "layer.onnx")
    feed = {edge.name: INPUTS.get(edge.name, b) for edge in g.inputs}
    expected = EXPECTED[layer] if isinstance(EXPECTED[layer], list) else [EXPECTED[layer]]
    for source in (g, tmp_path / "layer.onnx"):
        for got, want in zip(tazza.InferenceSession(source).run(None, feed), expected, strict=True):
            want = want.astype(np.float32) if want.dtype == np.float64 else want
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            np.testing.assert_allclose(got.astype(float), want, atol=1e-5 * abs(1.0 * want).max())
