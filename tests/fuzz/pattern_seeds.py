"""Seeds for the passes: what they look for is too long for mutations to come upon."""

import numpy as np
import onnx.parser
from onnx import numpy_helper

CONSTANTS = {
    "half": np.float32(0.5),
    "one": np.float32(1),
    "two": np.float32(2),
    "root": np.float32(2**0.5),
    "step": np.float32(0.125),
    "zero": np.uint8(3),
    "last": np.int64([-1]),
    "pads": np.int64([0, 0, 1, 1, 0, 0, 1, 1]),
    "pair": np.float32([1, 2]),
    "row": np.float32([1, 2, 3, 4]),
    "planes": np.float32([[[2]], [[3]]]),
    "filters": np.ones((2, 2, 3, 3), np.float32),
    "codes": np.ones((2, 2, 3, 3), np.uint8),
    "matrix": np.ones((4, 4), np.uint8),
}
CODED = "q = QuantizeLinear(x, step, zero) d = DequantizeLinear(q, step, zero) "
RECODED = " y = QuantizeLinear(r, step, zero)"
PATTERNS = [
    "c = Conv(x, filters, b) n = BatchNormalization(c, pair, pair, pair, pair) y = Relu(n)",
    "c = ConvTranspose(x, filters, pair) m = Mul(c, planes) y = Add(m, planes)",
    "y = BatchNormalization(x, b, pair, b, pair)",
    "p = Pad(x, pads) y = Conv(p, filters, b)",
    "p = Pad(x, pads) y = AveragePool<kernel_shape=[2,2]>(p)",
    "m = ReduceMean(x, last) d = Sub(x, m) p = Pow(d, two) v = ReduceMean(p, last) "
    "e = Add(v, step) s = Sqrt(e) n = Div(d, s) k = Mul(n, row) y = Add(k, row)",
    "p = Mul(x, x) v = ReduceMean(p, last) e = Add(v, step) s = Sqrt(e) i = Reciprocal(s) "
    "n = Mul(x, i) y = Mul(n, row)",
    "n = LayerNormalization(x, z) y = Add(n, row)",
    "m = ReduceMax(x, last) d = Sub(x, m) e = Exp(d) s = ReduceSum(e, last) y = Div(e, s)",
    "d = Div(x, root) e = Erf(d) a = Add(e, one) m = Mul(x, a) y = Mul(m, half)",
    "t = Transpose<perm=[0,1,3,2]>(x) s = MatMul(x, t) k = Mul(s, half) l = Add(k, z) "
    "p = Softmax(l) o = MatMul(p, x) y = Transpose<perm=[0,2,1,3]>(o)",
    CODED + "w = DequantizeLinear<axis=0>(codes, pair) c = Conv(d, w, b) r = Relu(c)" + RECODED,
    CODED + "w = DequantizeLinear(matrix, row) m = MatMul(d, w) r = Add(m, row)" + RECODED,
    CODED + "r = MaxPool<kernel_shape=[2,2]>(d)" + RECODED,
    CODED + "r = Concat<axis=1>(d, d)" + RECODED,
]


def models():
    for body in PATTERNS:
        words = set(body.replace(",", " ").replace("(", " ").replace(")", " ").split())
        ports = {"x": "[N,2,4,4]", "b": "[2]", "z": "[4]"}
        inputs = ", ".join(f"float{shape} {name}" for name, shape in ports.items() if name in words)
        model = onnx.parser.parse_model(
            f'<ir_version: 10, opset_import: ["": 21]> g ({inputs}) => (y) {{ {body} }}'
        )
        model.graph.initializer.extend(
            numpy_helper.from_array(np.asarray(value), name)
            for name, value in CONSTANTS.items()
            if name in words
        )
        yield model
