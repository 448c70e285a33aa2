"""Writes the ONNX and TFLite models beside it. It needs tests/python on PYTHONPATH.

Each is small, and goes through many parts of the engine. tests/c/specimens.c lists them.
"""

from pathlib import Path

import numpy as np
import onnx
from graph_text import floats, parse
from tflite_models import (
    RELU,
    SAME,
    VALID,
    Graph,
    Tensor,
    const,
    draw,
    feed,
    like,
    node,
    options,
    result,
    write,
)

HERE = Path(__file__).parent
LAYERS = """layers (float[1, 2, H, 8] x) => (y, positive, words, tiny) {
    convolved = Conv<pads = [1, 1, 1, 1]>(x, filters)
    normalized = BatchNormalization(convolved, ones, bias, bias, ones)
    active = Relu(normalized)
    pooled = MaxPool<kernel_shape = [1, 2], strides = [1, 2]>(active)
    steps = Transpose<perm = [2, 0, 1, 3]>(pooled)
    rows = Reshape(steps, row_shape)
    states, last = LSTM<hidden_size = 4>(rows, gates, recurrence)
    state = Squeeze(last)
    carried, stacked = Loop(trips, "", state) <body = body (
        int64 i, bool go, float[4] a) => (more, b, c) {
        more = Identity(go)
        b = Tanh(a)
        c = Mul(a, b)
    }>
    total = ReduceSum<keepdims = 0>(x)
    rises = Greater(total, zero)
    chosen = If(rises) <then_branch = up () => (u) { u = Exp(stacked) },
                        else_branch = down () => (d) { d = Sigmoid(stacked) }>
    y = Softmax(chosen)
    mask = Greater(carried, zero)
    positive = NonZero(mask)
    words = Cast<to = 8>(carried)
    tiny = Mul(active, subnormal)
}"""


def write_onnx():
    model = parse(
        LAYERS,
        filters=floats(8, 2, 3, 3),
        ones=np.ones(8, np.float32),
        bias=floats(8),
        row_shape=[-1, 1, 32],
        gates=floats(1, 16, 32) / 8,
        recurrence=floats(1, 16, 4),
        trips=3,
        zero=np.float32(0),
        subnormal=np.float32(1e-40),
    )
    (HERE / "layers.data").unlink(missing_ok=True)
    onnx.save(model, HERE / "layers.onnx", save_as_external_data=True, location="layers.data")


def write_tflite():
    x = feed(draw("float32", (1, 6, 8, 2)), name="x", open_axes=(1,))
    codes, convolved = result("int8", 1), result("int8", 4)
    pooled, real = like(convolved), Tensor("float32")
    filters = const(draw("int8", (8, 3, 3, 2), -127, 127), 0.01)
    bias = const(draw("int32", (8,)), 0.01 * codes.scale)
    main = [
        node("QUANTIZE", [x], codes),
        node("CONV_2D", [codes, filters, bias], convolved, options("Conv2D", SAME, 1, 1, RELU)),
        node("AVERAGE_POOL_2D", [convolved], pooled, options("Pool2D", VALID, 2, 1, 2, 1)),
        node("DEQUANTIZE", [pooled], real),
        node("WHILE", [3, real], [Tensor("int32"), Tensor("float32")], options("While", 1, 2)),
    ]

    def carried():
        return [Tensor("int32"), Tensor("float32", (1, 6, 4, 8), open_axes=(1,))]

    tested, given, following = carried(), carried(), carried()
    test = Graph([node("GREATER", [tested[0], 0], Tensor("bool"))], tested)
    body = [node("SUB", [given[0], 1], following[0]), node("TANH", [given[1]], following[1])]
    (HERE / "layers.tflite").write_bytes(write(Graph(main), test, Graph(body, given, following)))


write_onnx()
write_tflite()
