"""Old opsets, against ONNX Runtime where it has them, and else against their specification."""

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.parser import parse_model
from onnx_cases import converted
from support import assert_close, make_model, op_model, run_ort, run_tazza

import tazza


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def ints(*values):
    return np.int64(values)


X, IMAGE = floats(2, 3, 4), floats(2, 3, 5, 6)
C, POSITIVE = floats(3), np.abs(floats(3)) + 0.5
NO_FLOATS = np.float32([])
REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare".split()
BOXES = [floats(1, 2, 8, 8), np.float32([[1, 1, 6, 5]]), ints(0)]
GRID = [IMAGE, floats(2, 3, 3, 2)]

# (operator, opset, inputs, attributes, outputs)
IN_ONNX_RUNTIME = [
    *[(f"Reduce{r}", 11, [abs(X)], {"axes": [-1, 0], "keepdims": 0}, 1) for r in REDUCTIONS],
    *[
        (op, 11, [X], attrs, 1)
        for op in ("Softmax", "LogSoftmax", "Hardmax")
        for attrs in ({}, {"axis": 0}, {"axis": 2}, {"axis": -1})
    ],
    ("Softmax", 9, [floats(2, 5, 1, 1)], {}, 1),
    ("ReduceMean", 17, [X], {}, 1),
    ("BatchNormalization", 7, [X, C, C, C, POSITIVE], {}, 1),
    ("BatchNormalization", 7, [X, X[0], X[1], X[0], abs(X[1])], {"spatial": 0}, 1),
    ("Clip", 7, [X], {"min": -0.5, "max": 0.25}, 1),
    ("Clip", 7, [X], {"max": 0.25}, 1),
    ("DFT", 17, [floats(2, 4, 3, 1)], {}, 1),
    ("DFT", 17, [floats(2, 4, 3, 2), np.int64(5)], {"axis": 2}, 1),
    ("Dropout", 7, [X], {"ratio": 0.3}, 1),
    ("GridSample", 16, GRID, {"mode": "bilinear"}, 1),
    ("GridSample", 16, GRID, {"mode": "bicubic"}, 1),
    ("HammingWindow", 17, [np.int64(9)], {}, 1),
    ("Pad", 7, [X], {"pads": [0, 1, 2, 1, 0, 1], "value": 2.5}, 1),
    ("Pad", 7, [X], {"pads": [0, 1, 2, 0, 0, 1], "mode": "reflect"}, 1),
    ("Resize", 10, [IMAGE, np.float32([1, 1, 0.6, 1.7])], {}, 1),
    ("Resize", 10, [IMAGE, np.float32([1, 1, 0.6, 1.7])], {"mode": "linear"}, 1),
    ("Resize", 11, [IMAGE, NO_FLOATS, NO_FLOATS, ints(2, 3, 4, 9)], {"mode": "cubic"}, 1),
    *[
        (
            "Resize",
            11,
            [IMAGE, NO_FLOATS, np.float32([1, 1, 0.6, 2])],
            {"coordinate_transformation_mode": "tf_half_pixel_for_nn"} | attrs,
            1,
        )
        for attrs in ({"nearest_mode": "floor"}, {}, {"mode": "linear"})
    ],
    ("RoiAlign", 10, BOXES, {"output_height": 2, "output_width": 3}, 1),
    ("Scatter", 9, [X[0], ints([1, 0]), floats(1, 2)], {"axis": 1}, 1),
    ("Slice", 9, [X], {"starts": [1, -3], "ends": [99, -1], "axes": [0, 2]}, 1),
    ("Slice", 9, [X], {"starts": [1], "ends": [2]}, 1),
    ("Split", 7, [X], {"axis": 2}, 2),
    ("Split", 11, [X], {"axis": 1, "split": [1, 2]}, 2),
    ("Split", 13, [X], {"axis": 1}, 3),
    ("Squeeze", 11, [floats(1, 2, 1)], {"axes": [-1]}, 1),
    ("Squeeze", 7, [floats(1, 2, 1)], {}, 1),
    ("TopK", 9, [X], {"k": 2, "axis": 1}, 2),
    ("Unsqueeze", 7, [X], {"axes": [4, 0]}, 1),
    ("Upsample", 7, [IMAGE], {"scales": [1.0, 1.0, 2.0, 1.5]}, 1),
    ("Upsample", 9, [IMAGE, np.float32([1, 1, 2.5, 3])], {"mode": "linear"}, 1),
]
OUTSIDE_THE_STANDARD = [
    ("Affine", 7, [X], {"alpha": 2.0, "beta": -1.0}, 1),
    ("Crop", 7, [IMAGE], {"border": [1, 2, 0, 1]}, 1),
    ("Crop", 7, [IMAGE], {"border": [1, 2, 0, 0], "scale": [2, 4]}, 1),
    ("DynamicSlice", 9, [X, ints(1), ints(3), ints(2)], {}, 1),
    ("ImageScaler", 7, [IMAGE], {"scale": 0.5, "bias": [1.0, 2.0, 3.0]}, 1),
    ("LayerNormalization", 11, [X, floats(4), floats(4)], {}, 1),
    *[
        (
            "MeanVarianceNormalization",
            7,
            [IMAGE],
            {"across_channels": a, "normalize_variance": n},
            1,
        )
        for a in (0, 1)
        for n in (0, 1)
    ],
    ("ParametricSoftplus", 7, [X], {"alpha": 2.0, "beta": 0.5}, 1),
    ("Scale", 7, [X], {"scale": 3.0}, 1),
    ("ScaledTanh", 7, [X], {"alpha": 2.0, "beta": 0.5}, 1),
    ("SimplifiedLayerNormalization", 14, [X, floats(4)], {"epsilon": 0.1}, 1),
    ("SimplifiedLayerNormalization", 14, [X, floats(3, 4)], {"axis": 1}, 2),
    ("ThresholdedRelu", 7, [X], {"alpha": 0.5}, 1),
]


def grouped_norm(x, scale, bias):
    groups = x.reshape(len(x), len(scale), -1)
    normal = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    return (normal * scale[:, None] + bias[:, None]).reshape(x.shape)


def batch_norm_training():
    mean, var = X.mean((0, 2)), X.var((0, 2))
    y = (X - mean[:, None]) / np.sqrt(var[:, None] + 1e-5) * C[:, None] + C[:, None]
    return [y, 0.9 * C + 0.1 * mean, 0.9 * POSITIVE + 0.1 * var, mean, var]


COLUMN, WIDE = C[:, None], floats(2, 6, 4)
FROM_AXIS_1 = {"broadcast": 1, "axis": 1}

# (operator, opset, inputs, attributes, expected outputs)
BY_SPECIFICATION = [
    ("Add", 6, [X, C], FROM_AXIS_1, [X + COLUMN]),
    ("Sub", 1, [X, X[0]], {"broadcast": 1, "consumed_inputs": [0]}, [X - X[0]]),
    ("Mul", 6, [X, X[:, 0, 0]], {"broadcast": 1, "axis": 0}, [X * X[:, :1, :1]]),
    ("Div", 6, [X, X[0]], FROM_AXIS_1, [X / X[0]]),
    ("Pow", 1, [abs(X), C], FROM_AXIS_1, [abs(X) ** COLUMN]),
    ("Less", 1, [X, C], FROM_AXIS_1, [X < COLUMN]),
    ("Xor", 1, [X > 0, C > 0], FROM_AXIS_1, [(X > 0) ^ (COLUMN > 0)]),
    ("BatchNormalization", 9, [X, C, C, C, POSITIVE], {}, batch_norm_training()),
    ("Cast", 1, [X], {"to": "DOUBLE"}, [X.astype(np.float64)]),
    ("Clip", 1, [X.astype(np.float64)], {"min": 0.0}, [X.clip(0).astype(np.float64)]),
    ("Concat", 1, [X, X], {}, [np.concatenate([X, X], 1)]),
    ("ConstantFill", 1, [X[0]], {"value": 2.0, "extra_shape": [1]}, [np.full((3, 4, 1), 2, "f")]),
    ("Dropout", 6, [X], {"is_test": 1}, [X, np.ones_like(X)]),
    ("Gemm", 6, [X[0], X[1], C], {"broadcast": 1, "transB": 1}, [X[0] @ X[1].T + C]),
    ("GlobalLpPool", 1, [X], {"p": 1.0}, [abs(X).sum(2, keepdims=True)]),
    ("GroupNormalization", 18, [WIDE, C, -C], {"num_groups": 3}, [grouped_norm(WIDE, C, -C)]),
    ("Pad", 1, [X[0]], {"paddings": [0, 2, 1, 0]}, [np.pad(X[0], [(0, 1), (2, 0)])]),
    ("PRelu", 6, [X, C], {}, [np.where(X < 0, X * COLUMN, X)]),
    ("Reshape", 1, [X], {"shape": [0, -1]}, [X.reshape(2, 12)]),
    ("Selu", 1, [X], {}, [1.0507 * np.where(X > 0, X, 1.6732 * np.expm1(X))]),
    ("Split", 1, [C, np.float32([1, 2])], {}, [C[:1], C[1:]]),
    ("Tile", 1, [X, np.float32(2), np.float32(1)], {}, [np.tile(X, (1, 2, 1))]),
    (
        "Upsample",
        1,
        [IMAGE],
        {"height_scale": 2.0, "width_scale": 3.0},
        [IMAGE.repeat(2, 2).repeat(3, 3)],
    ),
]


def names(rows):
    return [f"{row[0]}-{row[1]}" for row in rows]


def check(model, feeds, expected):
    """As it is, with no rank known before the run, and once converted."""
    assert_close(run_tazza(model, feeds), expected)
    assert_close(run_tazza(converted(model), feeds), expected)
    for port in model.graph.input:
        port.type.tensor_type.ClearField("shape")
    assert_close(run_tazza(model, feeds), expected)


ROWS = IN_ONNX_RUNTIME + OUTSIDE_THE_STANDARD


@pytest.mark.parametrize(("op", "opset", "inputs", "attrs", "outputs"), ROWS, ids=names(ROWS))
def test_against_onnx_runtime(op, opset, inputs, attrs, outputs):
    model, feeds = op_model(op, inputs, outputs, opset, **attrs)
    check(model, feeds, run_ort(model, feeds))


@pytest.mark.parametrize(
    ("op", "opset", "inputs", "attrs", "expected"), BY_SPECIFICATION, ids=names(BY_SPECIFICATION)
)
def test_against_the_specification(op, opset, inputs, attrs, expected):
    check(*op_model(op, inputs, len(expected), opset, **attrs), expected)


@pytest.mark.parametrize("x", [np.array(["b", "z", "a"], object), ints(1, 7, 0)])
def test_first_label_encoder(x):
    model, feeds = op_model(
        "LabelEncoder", [x], 1, {"ai.onnx.ml": 1}, "ai.onnx.ml", classes_strings=["a", "b"]
    )
    check(model, feeds, run_ort(model, feeds))


@pytest.mark.parametrize("lengths", ["n", '""'])
def test_first_scan(lengths):
    model = parse_model(
        f"""<ir_version: 4, opset_import: ["": 8]>
        g (int64[2] n, float[2, 4] s, float[2, 3, 4] x, float[4] w)
        => (float[2, 4] t, float[2, 3, 4] y) {{
            t, y = Scan({lengths}, s, x) <num_scan_inputs = 1, directions = [1],
                body = b (float[4] before, float[4] row) => (float[4] after, float[4] shown) {{
                    after = Add(before, row)  shown = Mul(after, w) }}> }}"""
    )
    feeds = {"n": ints(3, 2), "s": floats(2, 4), "x": X, "w": floats(4)}
    total, shown = feeds["s"].copy(), np.zeros_like(X)
    for sample, length in enumerate(feeds["n"] if lengths == "n" else [3, 3]):
        for step, row in enumerate(X[sample, :length][::-1]):
            total[sample] += row
            shown[sample, step] = total[sample] * feeds["w"]
    check(model, feeds, [total, shown])


def test_mxnet_batch_norm_that_claims_not_to_be_spatial():
    weights = {"s": C, "b": C, "m": C, "v": POSITIVE}
    plain, odd = (
        make_model(
            [helper.make_node("BatchNormalization", "xsbmv", ["y"], spatial=spatial)],
            {"x": X},
            ["y"],
            weights,
            opset=7,
        )
        for spatial in (1, 0)
    )
    assert_close(run_tazza(odd, {"x": X}), run_ort(plain, {"x": X}))


def test_every_attribute_of_every_version_is_known():
    """A bare node is refused for many reasons, but none may be its operator or an attribute."""
    kinds = onnx.defs.OpSchema.AttrType
    samples = {kinds.INT: 1, kinds.FLOAT: 1.0, kinds.STRING: "a"}
    samples |= {kinds.INTS: [1], kinds.FLOATS: [1.0], kinds.STRINGS: ["a"]}
    unknown = []
    for schema in onnx.defs.get_all_schemas_with_history():
        attrs = {
            name: helper.get_attribute_value(a.default_value)
            if a.default_value.type
            else samples[a.type]
            for name, a in schema.attributes.items()
            if a.type in samples
        }
        opset = {schema.domain: schema.since_version}
        inputs, outputs = [X] * schema.min_input, max(schema.min_output, 1)
        try:
            run_tazza(*op_model(schema.name, inputs, outputs, opset, schema.domain, **attrs))
        except tazza.Error as error:
            if "unknown" in str(error) or "unsupported operator" in str(error):
                unknown.append(f"{schema.name} {schema.since_version}: {error}")
    assert unknown == []
