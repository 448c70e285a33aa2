"""What ONNX Runtime's optimiser and quantisers make of small models, and a decoder's loop."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper
from onnxruntime import quantization
from support import assert_close, make_model, ort_session, run_ort, run_tazza, tazza_session

MS = "com.microsoft"


class Net:
    def __init__(self):
        self.nodes, self.constants = [], {}
        self.rng = np.random.default_rng(0)

    def constant(self, value):
        name = f"c{len(self.constants)}"
        self.constants[name] = value
        return name

    def weight(self, *shape):
        return self.constant((self.rng.standard_normal(shape) / 4).astype(np.float32))

    def add(self, op_type, *inputs, outputs=None, **attrs):
        outputs = outputs or [f"v{len(self.nodes)}"]
        self.nodes.append(helper.make_node(op_type, inputs, outputs, **attrs))
        return outputs[0]

    def model(self, inputs, outputs):
        typed = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        return make_model(self.nodes, inputs, typed, self.constants)


def image_model():
    net = Net()
    x = net.add("Conv", "x", net.weight(4, 3, 3, 3), net.weight(4), pads=[1, 1, 1, 1])
    x = net.add("LeakyRelu", x, alpha=0.2)
    gate = net.add("Sigmoid", net.add("GlobalAveragePool", x))
    x = net.add("Concat", net.add("Add", x, net.add("Mul", x, gate)), x, axis=1)
    x = net.add("Flatten", net.add("AveragePool", x, kernel_shape=[3, 3], strides=[3, 3]))
    x = net.add("Relu", net.add("Gemm", x, net.weight(5, 32), net.weight(5), transB=1))
    feeds = {"x": net.rng.standard_normal((2, 3, 6, 6)).astype(np.float32)}
    return net.model(feeds, [net.add("Softmax", x)]), feeds


def sequence_model():
    net = Net()
    x = net.add("LSTM", "x", net.weight(1, 32, 6), net.weight(1, 32, 8), hidden_size=8)
    x = net.add("Reshape", x, net.constant(np.int64([5, 2, 8])))
    y = net.add("Gelu", net.add("Add", net.add("MatMul", x, net.weight(8, 8)), net.weight(8)))
    y = net.add("LayerNormalization", net.add("Add", x, y), net.weight(8), net.weight(8))
    y = net.add("Mul", y, net.add("Sigmoid", y))
    y = net.add("MatMul", y, net.add("Transpose", x, perm=[0, 2, 1]))
    feeds = {"x": net.rng.standard_normal((5, 2, 6)).astype(np.float32)}
    return net.model(feeds, [y]), feeds


def optimized(model, folder):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / "optimized.onnx")
    onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return onnx.load(options.optimized_model_filepath)


def check(model, feeds, operators, tolerance=None):
    assert {node.op_type for node in model.graph.node} >= set(operators.split())
    assert_close(run_tazza(model, feeds), run_ort(model, feeds), tolerance)


def test_optimized_models(tmp_path):
    model, feeds = image_model()
    check(optimized(model, tmp_path), feeds, "FusedConv FusedGemm")
    model, feeds = sequence_model()
    check(optimized(model, tmp_path), feeds, "FusedMatMul QuickGelu SkipLayerNormalization")


def test_dynamically_quantized_model(tmp_path):
    model, feeds = sequence_model()
    quantization.quantize_dynamic(model, tmp_path / "q.onnx", per_channel=True, reduce_range=True)
    model = optimized(onnx.load(tmp_path / "q.onnx"), tmp_path)
    check(model, feeds, "DynamicQuantizeLSTM MatMulIntegerToFloat")


def test_statically_quantized_model(tmp_path):
    model, feeds = image_model()

    class Samples(quantization.CalibrationDataReader):
        rest = iter([feeds])

        def get_next(self):
            return next(self.rest, None)

    quantization.quantize_static(
        model,
        tmp_path / "q.onnx",
        Samples(),
        quant_format=quantization.QuantFormat.QOperator,
        activation_type=quantization.QuantType.QUInt8,
        reduce_range=True,
    )
    names = "Add Mul Sigmoid LeakyRelu AveragePool GlobalAveragePool Concat Softmax"
    operators = "QGemm " + " ".join(f"QLinear{name}" for name in names.split())
    check(onnx.load(tmp_path / "q.onnx"), feeds, operators)


def decoder():
    """One layer, wired as exported language models are: all lengths come from the mask."""
    net = Net()

    def project(x, depth, columns):
        packed = net.constant(net.rng.integers(0, 256, (columns, depth // 16, 8), np.uint8))
        scales = net.constant(np.full(columns * depth // 16, 0.05, np.float32))
        return net.add(
            "MatMulNBits", x, packed, scales, domain=MS, K=depth, N=columns, block_size=16
        )

    one = net.constant(np.int64([1]))
    last = net.add("Sub", net.add("ReduceSum", "mask", one), one)
    total = net.add("Gather", net.add("Shape", "mask"), net.constant(np.int64(1)))
    lengths = [net.add("Cast", value, to=TensorProto.INT32) for value in (last, total)]
    x = net.add("Gather", net.weight(10, 32), "ids")
    qkv = project(net.add("SimplifiedLayerNormalization", x, net.weight(32)), 32, 64)
    inputs = [qkv, "", "", "key", "value", *lengths, net.weight(9, 8), net.weight(9, 8)]
    attrs = {"domain": MS, "num_heads": 2, "kv_num_heads": 1, "do_rotary": 1}
    y = net.add("GroupQueryAttention", *inputs, outputs=["y", "new_key", "new_value"], **attrs)
    inputs = [x, project(y, 32, 32), net.weight(32)]
    y = net.add("SkipSimplifiedLayerNormalization", *inputs, outputs=["n", "", "", "s"], domain=MS)
    logits = project(net.add("Add", y, "s"), 32, 10)
    ports = {"ids": (np.int64, ["B", "S"]), "mask": (np.int64, ["B", "T"])}
    ports |= dict.fromkeys(["key", "value"], (np.float32, ["B", 1, "P", 16]))
    return net.model(ports, [logits, "new_key", "new_value"])


def test_decoding_token_by_token():
    model = decoder()
    ours, theirs = tazza_session(model), ort_session(model)
    key = value = np.zeros((2, 1, 0, 16), np.float32)
    ids = np.int64([[1, 5, 2], [7, 0, 3]])
    for total in range(3, 7):
        feeds = {"ids": ids, "mask": np.ones((2, total), np.int64), "key": key, "value": value}
        logits, key, value = ours.run(None, feeds)
        assert_close([logits, key, value], theirs.run(None, feeds))
        ids = logits[:, -1:].argmax(-1)
