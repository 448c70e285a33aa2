"""The com.microsoft operators other than attention, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from support import assert_close, check_op, make_model, op_model, run_ort, run_tazza

import tazza

MS = "com.microsoft"
RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return RNG.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def scales(*shape):
    return np.array(RNG.uniform(0.02, 0.03, shape), np.float32)


def weights(*shape):
    """Small enough that ONNX Runtime's 16-bit sums of pairs never saturate."""
    return integers(np.int8, *shape) // 2


X = normal(2, 3, 8)
IDS = np.int32([[1, 4, 0], [2, 2, 3]])
TABLES = [normal(5, 8), normal(4, 8)]
NORM = [normal(8), normal(8)]
IMAGE, FILTERS = normal(1, 4, 5, 5), normal(2, 2, 3, 3)


@pytest.mark.parametrize(
    ("op_type", "inputs", "n_outputs", "attrs"),
    [
        ("Gelu", [X], 1, {}),
        ("BiasGelu", [X, normal(8)], 1, {}),
        ("FastGelu", [X], 1, {}),
        ("FastGelu", [X, normal(8)], 1, {}),
        ("QuickGelu", [X], 1, {}),
        ("QuickGelu", [X], 1, {"alpha": 1.0}),
        ("SkipLayerNormalization", [X, normal(3, 8), normal(8)], 1, {"epsilon": 0.1}),
        ("SkipLayerNormalization", [X, normal(2, 3, 8), *NORM, normal(8)], 4, {}),
        ("SkipSimplifiedLayerNormalization", [X, normal(2, 3, 8), *NORM], 4, {}),
        ("EmbedLayerNormalization", [IDS, None, *TABLES, None, *NORM], 2, {}),
        (
            "EmbedLayerNormalization",
            [IDS, IDS % 2, *TABLES, normal(2, 8), *NORM, IDS.clip(0, 1), IDS[1:]],
            3,
            {},
        ),
        ("FusedMatMul", [X, normal(2, 5, 8)], 1, {"transB": 1, "alpha": 0.3}),
        ("FusedMatMul", [X, normal(5, 3)], 1, {"transA": 1, "transB": 1}),
        ("FusedMatMul", [normal(5, 2, 3, 4), normal(2, 3, 4, 6)], 1, {"transBatchA": 1}),
        ("FusedMatMul", [X, normal(5, 2, 8)], 1, {"transBatchB": 1, "transB": 1}),
    ],
)
def test_fusions(op_type, inputs, n_outputs, attrs):
    check_op(op_type, inputs, n_outputs, domain=MS, **attrs)


def test_simplified_layer_normalization():
    check_op("SimplifiedLayerNormalization", [X, normal(3, 8)], 2, axis=1, epsilon=0.01)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("Relu", []),
        ("Tanh", []),
        ("LeakyRelu", [0.2]),
        ("Clip", [0, 2]),
        ("HardSigmoid", [0.1, 0.3]),
    ],
)
def test_fused_convolution(name, parameters):
    attrs = {"activation_params": [float(p) for p in parameters]} if parameters else {}
    inputs = [IMAGE, FILTERS, normal(2), normal(1, 2, 2, 3)]
    check_op("FusedConv", inputs, domain=MS, activation=name, group=2, strides=[2, 1], **attrs)


@pytest.mark.parametrize(
    "name", ["Sigmoid", "Softplus", "Elu", "Selu", "ScaledTanh", "ParametricSoftplus"]
)
def test_fused_gemm(name):
    attrs = {"activation_alpha": 0.7, "activation_beta": 0.4, "activation_gamma": 1.2}
    inputs = [X[0], normal(4, 8), normal(4)]
    check_op("FusedGemm", inputs, domain=MS, activation=name, transB=1, beta=0.5, **attrs)


def quantization(dtype, scale=0.047):
    return [np.array(scale, np.float32), np.array(np.iinfo(dtype).min + 117, dtype)]


def quantized(dtype, *shape):
    return [integers(dtype, *shape), *quantization(dtype, scales())]


def assert_same_levels(got, expected):
    """A float32 result that lies next to a half may round either way."""
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    difference = abs(got.astype(int) - expected)
    assert difference.max() <= 1
    assert difference.mean() <= 0.02


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_qlinear_operators(dtype):
    x, y, out = quantized(dtype, 2, 6, 5, 4), quantized(dtype, 2, 6, 5, 4), quantization(dtype)
    row = quantized(dtype, 4)
    fine = [np.array(1 / 256, np.float32), np.array(np.iinfo(dtype).min, dtype)]
    window = {"kernel_shape": [2, 3], "pads": [1, 0, 1, 1], "strides": [2, 1]}
    for op_type, inputs, attrs in [
        ("QLinearAdd", x + row + out, {}),
        ("QLinearMul", x + row + out, {}),
        ("QLinearSigmoid", x + fine, {}),
        ("QLinearLeakyRelu", x + out, {"alpha": 0.3}),
        ("QLinearAveragePool", x + out, window),
        ("QLinearAveragePool", x + out, window | {"channels_last": 1, "count_include_pad": 1}),
        ("QLinearGlobalAveragePool", x + out, {"channels_last": 0}),
        ("QLinearGlobalAveragePool", x + out, {"channels_last": 1}),
        ("QLinearSoftmax", x + fine, {"axis": 1, "opset_": 13}),
        ("QLinearSoftmax", x + fine, {"axis": 2, "opset_": 11}),
        ("QLinearConcat", out + x + y, {"axis": -2}),
        ("QLinearWhere", [normal(5, 1) > 0, *x, *row, *out], {}),
    ]:
        model, feeds = op_model(op_type, inputs, domain=MS, **attrs)
        for attribute in model.graph.node[0].attribute:
            attribute.name = attribute.name.rstrip("_")
        assert_same_levels(run_tazza(model, feeds)[0], run_ort(model, feeds)[0])


def test_absent_zero_points_are_zero():
    x, zero = quantized(np.int8, 50)[:2], np.array(0, np.int8)
    scale = np.array(0.07, np.float32)
    got = run_tazza(*op_model("QLinearMul", [*x, None, *x, None, scale], domain=MS))
    expected = run_ort(*op_model("QLinearMul", [*x, zero, *x, zero, scale, zero], domain=MS))
    assert_same_levels(got[0], expected[0])


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_quantize_and_dequantize(dtype):
    parameters = [scales(8), integers(np.uint8, 8).astype(dtype)]
    (y,) = check_op("QuantizeLinear", [X, *parameters], domain=MS, axis=2)
    check_op("DequantizeLinear", [y, *parameters], domain=MS, axis=2)


@pytest.mark.parametrize("columns", [(), (1,), (5,)])
def test_quantized_products(columns):
    a, a_scale, a_zero = quantized(np.uint8, 2, 3, 8)
    b, b_scale, b_zero = weights(8, 5), scales(*columns), np.array(weights(*columns))
    inputs = [a, b, a_scale, b_scale, a_zero, b_zero, normal(5)]
    check_op("MatMulIntegerToFloat", inputs, domain=MS)
    check_op("DynamicQuantizeMatMul", [X, b, b_scale, b_zero, normal(5)], domain=MS)
    inputs = [a[0].T, a_scale, a_zero, b.T, b_scale, b_zero, weights(5).astype(np.int32) * 9]
    attrs = {"domain": MS, "transA": 1, "transB": 1, "alpha": 0.6}
    check_op("QGemm", inputs, **attrs)
    model = op_model("QGemm", inputs + quantization(np.uint8, 0.11), **attrs)
    assert_same_levels(run_tazza(*model)[0], run_ort(*model)[0])


@pytest.mark.parametrize("shape", [(2,), (2, 12)])
def test_dynamically_quantized_lstm(shape):
    inputs = [normal(4, 2, 5), weights(2, 5, 12), weights(2, 3, 12), normal(2, 24), None]
    inputs += [normal(2, 2, 3), normal(2, 2, 3), normal(2, 9)]
    inputs += [scales(*shape), np.zeros(shape, np.int8), scales(*shape), np.zeros(shape, np.int8)]
    check_op("DynamicQuantizeLSTM", inputs, 3, domain=MS, hidden_size=3, direction="bidirectional")


def with_constants(model, feeds, variable):
    model.graph.initializer.extend(
        numpy_helper.from_array(value, name) for name, value in feeds.items() if name != variable
    )
    kept = [value for value in model.graph.input if value.name == variable]
    del model.graph.input[:]
    model.graph.input.extend(kept)
    return model, {variable: feeds[variable]}


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zeros", ["none", "packed"])
def test_products_with_packed_weights(bits, zeros):
    zero_points = integers(np.uint8, 5, -(-3 * bits // 8)) if zeros == "packed" else None
    inputs = [normal(2, 3, 40), integers(np.uint8, 5, 3, 2 * bits), scales(5, 3), zero_points]
    attrs = {"domain": MS, "K": 40, "N": 5, "bits": bits, "block_size": 16}
    model, feeds = op_model("MatMulNBits", [*inputs, None, normal(5)], **attrs)
    expected = run_ort(model, feeds)
    assert_close(run_tazza(model, feeds), expected)
    assert_close(run_tazza(*with_constants(model, feeds, "x0")), expected)


def test_packed_weights_with_float_zero_points_and_groups():
    inputs = [normal(3, 48), integers(np.uint8, 5, 3, 8), scales(15)]
    attrs = {"domain": MS, "K": 48, "N": 5, "block_size": 16}
    groups = RNG.permutation(48).astype(np.int32) // 16
    check_op("MatMulNBits", [*inputs, normal(15) + 8], **attrs)
    check_op("MatMulNBits", [*inputs, None, groups], **attrs)
    check_op("MatMulNBits", [inputs[0], inputs[1][:0], scales(0), None, None, normal(5)], **attrs)


@pytest.mark.parametrize("quant_type", [0, 1])
def test_products_with_bitsandbytes_weights(quant_type):
    attrs = {"domain": MS, "K": 9, "N": 5, "block_size": 16, "quant_type": quant_type}
    check_op("MatMulBnb4", [normal(2, 3, 9), integers(np.uint8, 23), scales(3)], **attrs)


def test_quantized_embeddings():
    tables = [integers(np.uint8, *shape) for shape in [(5, 8), (4, 8), (2, 8), (8,), (8,)]]
    parameters = [scales() for _ in tables] + [np.array(100 + i, np.uint8) for i in range(5)]
    inputs = [IDS, IDS % 2, *tables, IDS.clip(0, 1), *parameters]
    check_op("QEmbedLayerNormalization", inputs, 2, domain=MS)


def test_groups_pick_packed_zero_points():
    """ONNX Runtime ignores them here."""
    packed, factors, zeros = integers(np.uint8, 5, 32), scales(5, 4), integers(np.uint8, 5, 2)
    a, groups = normal(3, 64), RNG.permutation(64).astype(np.int32) // 16
    levels, centres = (np.dstack([x & 15, x >> 4]).reshape(5, -1) for x in (packed, zeros))
    matrix = (levels.astype(np.float32) - centres[:, groups]) * factors[:, groups]
    inputs = [a, packed, factors, zeros, groups]
    model = op_model("MatMulNBits", inputs, domain=MS, K=64, N=5, block_size=16)
    assert_close(run_tazza(*model)[0], a @ matrix.T)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("with_zeros", [False, True])
def test_gather_from_packed_bytes(bits, with_zeros):
    inputs = [integers(np.uint8, 6, 6 * bits), np.int64([[5, -2], [0, 9]]), scales(6, 3)]
    inputs += [integers(np.uint8, 6, -(-3 * bits // 8))] * with_zeros
    check_op("GatherBlockQuantized", inputs, domain=MS, bits=bits, block_size=16)


@pytest.mark.parametrize("element", [TensorProto.INT4, TensorProto.UINT4])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_gather_from_four_bit_tables(element, axis):
    dtype = helper.tensor_dtype_to_np_dtype(element)
    table, zeros = (RNG.integers(0, 16, (3, size, 5)).astype(dtype) for size in (20, 2))
    attrs = {"gather_axis": axis, "quantize_axis": 1, "block_size": 16}
    node = helper.make_node("GatherBlockQuantized", "tisz", "y", domain=MS, **attrs)
    feeds = {"i": np.int32([2, -1, 0])}
    model = make_model([node], feeds, ["y"], {"t": table, "s": scales(3, 2, 5), "z": zeros})
    assert_close(run_tazza(model, feeds), run_ort(model, feeds))


PACKED = [normal(1, 32), integers(np.uint8, 2, 2, 8), scales(2, 2)]
SIZES = {"K": 32, "N": 2, "block_size": 16}


@pytest.mark.parametrize(
    ("op_type", "inputs", "attrs", "message"),
    [
        ("MatMulNBits", PACKED, SIZES | {"N": 3}, "B is .* expected 3 by 16 elements"),
        ("MatMulNBits", PACKED, SIZES | {"bits": 3}, "bits"),
        ("MatMulNBits", PACKED, SIZES | {"block_size": 0}, "block_size is 0"),
        ("MatMulNBits", [*PACKED[:2], scales(3)], SIZES, "scales is"),
        ("MatMulNBits", [*PACKED, None, np.full(32, 2, np.int32)], SIZES, "g_idx holds 2"),
        ("GatherBlockQuantized", [PACKED[1][0], IDS, scales(2, 2)], {}, "scales is"),
        ("FusedConv", [IMAGE, FILTERS], {"group": 2, "activation": "Cos"}, '"Cos" is not known'),
        ("FusedConv", [IMAGE, FILTERS], {"group": 2, "activation": "Clip"}, "min is missing"),
        ("QLinearConcat", quantization(np.uint8) * 2, {"axis": 0}, "each part needs"),
        ("EmbedLayerNormalization", [IDS, IDS, *TABLES, None, *NORM], {}, "go together"),
    ],
)
def test_refusals(op_type, inputs, attrs, message):
    with pytest.raises(tazza.Error, match=message):
        run_tazza(*op_model(op_type, inputs, domain=MS, **attrs))
