"""Quantised operators, whose integer results must be exact."""

import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS
from support import assert_close, check_op, make_model, op_model, run_ort, run_tazza
from test_ops_math import run_op

import tazza


def codes(shape, dtype, seed=0):
    info = np.iinfo(dtype)
    rng = np.random.default_rng(seed)
    return np.asarray(rng.integers(info.min, info.max, shape, dtype, endpoint=True))


def scales(shape, size=1.0):
    return np.asarray(np.random.default_rng(1).uniform(size / 2, size, shape), np.float32)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16])
@pytest.mark.parametrize(
    ("shape", "attrs"),
    [
        ((), {}),
        ((1,), {}),
        ((3,), {"axis": 0}),
        ((7,), {}),
        ((50,), {"axis": -1}),
        ((3, 3, 50), {"block_size": 3}),
        ((3, 7, 4), {"axis": 2, "block_size": 16}),
    ],
)
def test_linear_quantisation(shape, attrs, dtype):
    x = np.random.default_rng(0).normal(size=(3, 7, 50)).astype("f4") * 99
    scale, zero = scales(shape), codes(shape, dtype)
    (y,) = check_op("QuantizeLinear", [x, scale, zero], **attrs)
    check_op("DequantizeLinear", [y, scale, zero], **attrs)


def test_quantising_divides_in_float32():
    scale = np.array(0.1, "f4")
    check_op("QuantizeLinear", [(np.arange(250, dtype="f4") + 0.5) * scale, scale])


@pytest.mark.parametrize("x", [np.zeros(3, "f4"), -scales(300), scales((2, 9)) - 0.7])
def test_dynamic_quantisation(x):
    check_op("DynamicQuantizeLinear", [x], 3)


@pytest.mark.parametrize(("left", "right"), [(np.uint8, np.int8), (np.int8, np.uint8)])
@pytest.mark.parametrize(
    "shapes",
    [
        [(5, 37), (37, 6), (), (1,)],
        [(5, 37), (37, 6), (5,), (6,)],
        [(2, 1, 5, 16), (3, 16, 9), (2, 1, 5, 1), (3, 1, 9)],
        [(7,), (2, 7, 3), (), (3,)],
        [(2, 7), (7,), (2,), ()],
        [(2, 0), (0, 3), (2,), (3,)],
    ],
)
def test_matmul_integer(shapes, left, right):
    inputs = [codes(shape, (left, right)[i % 2], i) for i, shape in enumerate(shapes)]
    a, b, a_zero, b_zero = (x.astype(np.int32) for x in inputs)
    expected = (a - (a_zero[:, None] if a_zero.ndim == 1 else a_zero)) @ (b - b_zero)
    assert_close(run_op("MatMulInteger", inputs), expected)


def test_matmul_integer_wraps():
    a = np.full((1, 70000), 255, np.uint8)
    assert_close(run_op("MatMulInteger", [a, a.T]), a.astype(np.int32) @ a.T.astype(np.int32))


@pytest.mark.parametrize("columns", [(), (6,)])
def test_qlinear_matmul(columns):
    a = [codes((2, 5, 40), np.uint8), scales(()), codes((), np.uint8)]
    b = [codes((40, 6), np.uint8, 1), scales(columns), codes(columns, np.uint8)]
    check_op("QLinearMatMul", [*a, *b, scales((), 2000), np.array(77, np.uint8)])


@pytest.mark.parametrize("declared", ["shapes", "ranks", "nothing"])
@pytest.mark.parametrize(
    ("left", "rows", "right", "columns"),
    [
        ((4, 9), (4,), (9, 4), (4,)),
        ((2, 4, 9), (2, 4, 1), (2, 9, 4), (2, 1, 4)),
        ((4, 9), (4,), (9,), (1,)),
        ((9,), (1,), (4, 9, 4), (4, 1, 4)),
        ((9,), (), (9,), (1,)),
        ((0, 9), (0,), (9, 4), ()),
    ],
)
def test_qlinear_matmul_by_row_and_column(left, rows, right, columns, declared):
    a, b = codes(left, np.uint8), codes(right, np.uint8, 1)
    a_scale, b_scale = (
        np.exp2(np.arange(np.prod(shape)) % 3 - 6, dtype="f4").reshape(shape)
        for shape in (rows, columns)
    )
    a_zero, b_zero = codes(rows, np.uint8, 2), codes(columns, np.uint8, 3)
    inputs = [a, a_scale, a_zero, b, b_scale, b_zero, np.array(1, "f4"), np.array(128, "u1")]
    shape_of = {"shapes": np.shape, "ranks": lambda x: [None] * x.ndim, "nothing": lambda x: None}
    model, feeds = op_model("QLinearMatMul", [(x.dtype, shape_of[declared](x)) for x in inputs])
    if len(rows) == 1 and len(left) > 1:
        a_scale, a_zero = a_scale[:, None], a_zero[:, None]
    real = ((a.astype("f8") - a_zero) * a_scale) @ ((b.astype("f8") - b_zero) * b_scale)
    expected = np.clip(np.rint(real) + 128, 0, 255).astype("u1")
    assert_close(run_tazza(model, dict(zip(feeds, inputs, strict=True))), [expected])


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("channels", [20, 400, 600])
def test_conv_integer_is_exact_however_large_its_sums(channels, constant):
    x = codes((1, channels, 4, 4), np.uint8) | 0xE1
    w = codes((2, channels, 3, 3), np.uint8, 1) | 0xF1
    node = helper.make_node("ConvInteger", ["x", "w"], ["y"])
    feeds = {"x": x} if constant else {"x": x, "w": w}
    model = make_model([node], feeds, ["y"], {"w": w} if constant else None)
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(np.int32), (3, 3), (2, 3))
    expected = np.einsum("nchwij,mcij->nmhw", windows, w.astype(np.int32))
    assert_close(run_tazza(model, feeds), [expected])


@pytest.mark.parametrize(
    ("kernel", "attrs"),
    [
        ((4, 3, 3), {"pads": [1, 2, 0, 1], "strides": [2, 1]}),
        ((2, 3), {"group": 2, "auto_pad": "SAME_UPPER"}),
    ],
)
@pytest.mark.parametrize("filters", [(), (6,)])
def test_qlinear_conv(kernel, attrs, filters):
    x = codes((2, 4, 7, 6)[: len(kernel) + 1], np.uint8)
    constants = [scales(()), np.array(99, np.uint8), codes((6, *kernel), np.uint8, 1)]
    constants += [scales(filters), np.full(filters, 120, np.uint8)]
    constants += [scales((), 900), np.array(131, np.uint8), codes(6, np.int16).astype(np.int32)]
    named = {f"c{i}": value for i, value in enumerate(constants)}
    node = helper.make_node("QLinearConv", ["x", *named], ["y"], **attrs)
    model = make_model([node], {"x": x}, ["y"], named)
    assert_close(run_tazza(model, {"x": x}), run_ort(model, {"x": x}))


def test_zero_points_of_unknown_rank_go_with_the_filters():
    x, w = np.ones((1, 1, 2), np.uint8), np.full((2, 1, 2), 9, np.uint8)
    model, _ = op_model("ConvInteger", [x, w, None, (np.uint8, None)])
    (y,) = run_tazza(model, {"x0": x, "x1": w, "x3": np.array([1, 5], np.uint8)})
    assert y.tolist() == [[[16], [8]]]


def run_reference(op, inputs, **attrs):
    model, feeds = op_model(op, inputs, opset=29, **attrs)
    return ReferenceEvaluator(model).run(None, feeds)[0]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", GGUF_FORMATS)
def test_dequantize_packed(name):
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    inputs, attrs = [codes(40 * size, np.uint8)], {"format": name, "shape": [20, 2 * elements]}
    np.testing.assert_array_equal(
        run_op("DequantizePacked", inputs, **attrs),
        run_reference("DequantizePacked", inputs, **attrs),
    )


@pytest.mark.parametrize("word", [2, 12])
@pytest.mark.parametrize(
    "attrs", [{"bits": 3}, {"radix": 3, "group_size": 39}, {"radix": 255, "group_size": 2}]
)
def test_pack_and_unpack(attrs, word):
    x = codes((2, 45, 3), np.uint8) % attrs.get("radix", 8)
    packed = run_op("Pack", [x], axis=1, output_type=word, **attrs)
    assert_close(packed, run_reference("Pack", [x], axis=1, output_type=word, **attrs))
    assert_close(run_op("Unpack", [packed, np.array(45)], axis=1, **attrs), x)


BYTES = np.full((2, 3), 9, np.uint8)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "message"),
    [
        ("DequantizeLinear", [BYTES, scales(2)], {}, "one for each index along axis 1"),
        ("DequantizeLinear", [BYTES, scales((2, 1))], {"block_size": 2}, "each block of 2"),
        ("DequantizeLinear", [BYTES, scales(3), BYTES[:, 0]], {}, "the zero point is"),
        ("QuantizeLinear", [scales(3), scales(())], {"output_dtype": 8}, "cannot quantise"),
        ("MatMulInteger", [BYTES, BYTES.T, BYTES[0]], {}, "one for each row"),
        ("Pack", [BYTES], {"bits": 3}, "the code 9 is not below 8"),
        ("Pack", [BYTES], {"radix": 2, "group_size": 63}, "fits in int64"),
        ("Unpack", [BYTES, np.array(9)], {"bits": 3}, "9 codes take 4 words"),
        ("Unpack", [BYTES, np.array(2**62)], {"bits": 8}, "Unpack"),
        ("DequantizePacked", [BYTES[0]], {"format": "q4", "shape": [32]}, "not known"),
        ("DequantizePacked", [BYTES[0]], {"format": "gguf:q4_0", "shape": [32]}, "takes 18 bytes"),
    ],
)
def test_refusals(op, inputs, attrs, message):
    with pytest.raises(tazza.Error, match=message):
        run_op(op, inputs, **attrs)
