"""The gradient of each operator, and the pass that joins them."""

import math
import re

import numpy as np
import onnx
import pytest
from command import tazza as command
from gradient_cases import CASES, subgraph
from gradient_check import check, differences, run
from support import assert_close, run_ort

import tazza
from tazza.caffe2 import core

STEPS = "Ceil Floor Hardmax Round Sign tazza.FlatHardmax tazza.StopGradient".split()
SHAPED_BY_INPUT = "Bernoulli EyeLike RandomNormalLike RandomUniformLike".split()


def values(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(0.1, 0.9, shape)


def graph_over(feeds, symbolic=True):
    g = tazza.Graph()
    for name, array in feeds.items():
        g.input(name, array.dtype, [None] * array.ndim if symbolic else array.shape)
    return g


def gradient(g, y, feeds, name="x"):
    return run(g.differentiate(y, name), feeds, [f"{name}_grad"])[0]


def operators(g):
    return [node.op for node in g.nodes]


# ---- Every operator ----


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.op)
def test_agrees_with_finite_differences(case):
    assert check(case) > 0 or case.is_flat


@pytest.mark.parametrize("op", STEPS + SHAPED_BY_INPUT)
def test_outputs_count_as_constants(op):
    feeds = {"x": values(2, 2)}
    g = graph_over(feeds)
    # Det has no gradient, and needs none here.
    y = g.add("Add", [g.add("Det", [g.add(op, ["x"])]), "x"])
    assert gradient(g, y, feeds).tolist() == [[1, 1], [1, 1]]


def test_every_gradient_has_a_case():
    manual = command("ops", "--markdown").stdout
    notes = dict(re.findall(r"^## (\S+)\n.*?\nGradient\n  (\w+)", manual, re.DOTALL | re.MULTILINE))
    assert len(notes) == manual.count("\n## ")
    assert {op for op in notes if notes[op] == "Differentiable"} == {case.op for case in CASES}
    assert {op for op in notes if notes[op] == "Zero"} == {*STEPS, *SHAPED_BY_INPUT}


def test_the_manual_says_what_is_differentiable():
    assert "Differentiable." in command("ops", "LSTM").stdout
    assert "Not differentiable." in command("ops", "Det").stdout


# ---- Broadcasting ----


@pytest.mark.parametrize("a_shape", [(1, 1), (1, 3), (2, 1), (2, 3), (0, 3)])
def test_a_symbol_may_be_one(a_shape):
    feeds = {"x": values(*a_shape), "b": values(2 * bool(a_shape[0]) or 1, 3, seed=1)}
    g = tazza.Graph()
    y = g.add("Mul", [g.input("x", "float64", ["N", "M"]), g.input("b", "float64", ["N", "M"])])
    expected = differences(lambda: (feeds["x"] * feeds["b"]).sum(), feeds["x"], 1e-3)
    assert_close(gradient(g, y, feeds), expected)


def test_sizes_that_must_be_equal_need_no_sum_in_the_run():
    g = tazza.Graph()
    x, w = g.input("x", "float32", ["N", "T", 4]), g.constant(np.ones((4, 4), np.float32), "w")
    y = g.add("Add", [g.add("Tanh", [g.add("MatMul", [x, w])]), x])
    backward = g.differentiate(y, [x, w])
    assert "tazza.SumTo" not in operators(backward)
    assert backward.outputs["x_grad"].shape == x.shape
    # Reading a size from an inner value would keep that from being fused away.
    assert {node.inputs[0].name for node in backward.nodes if node.op == "Shape"} == {"x"}


def test_unknown_ranks_pass_through_elementwise_operators():
    g = tazza.Graph()
    y = g.add("Mul", [g.add("Exp", [g.input("x", "float64")]), values(2, 3)])
    x = values(3, seed=1)
    assert_close(gradient(g, y, {"x": x}), np.exp(x) * values(2, 3).sum(0))


# ---- Where there is no slope ----


@pytest.mark.parametrize(
    ("op", "attributes", "expected"),
    [
        ("ReduceMax", {}, [0, 0.5, 0.5, 0]),
        ("ReduceMax", {"ties": "all"}, [0, 1, 1, 0]),
        ("ReduceMin", {"ties": "all"}, [1, 0, 0, 1]),
        ("GlobalMaxPool", {"ties": "all"}, [0, 1, 1, 0]),
        ("MaxPool", {"kernel_shape": [4]}, [0, 1, 0, 0]),
        ("MaxPool", {"kernel_shape": [4], "ties": "all"}, [0, 1, 1, 0]),
        ("Max", {}, [0, 0.5, 0.5, 0]),
        ("Min", {"ties": "all"}, [1, 1, 1, 1]),
        ("Relu", {}, [0, 1, 1, 0]),
        ("Abs", {}, [0, 1, 1, 0]),
    ],
)
def test_ties(op, attributes, expected, tmp_path):
    feeds = {"x": np.float32([[[0, 2, 2, 0]]])}
    g = graph_over(feeds)
    g.output("y", g.add(op, ["x", np.float32(2)] if op in ("Max", "Min") else ["x"], **attributes))
    assert gradient(g, "y", feeds).ravel().tolist() == expected
    g.save(tmp_path / "model.onnx")
    assert "ties" not in [
        a.name for a in onnx.load(tmp_path / "model.onnx").graph.node[0].attribute
    ]


@pytest.mark.parametrize(
    ("op", "inputs", "arguments", "expected"),
    [
        ("MaxPool", ["x"], {"kernel": 2}, [0, 1, 1, 0]),
        ("MaxPool", ["x"], {"global_pooling": 1}, [0, 1, 1, 0]),
        ("ReduceMin", ["x"], {"axes": [2, 3]}, [1, 0, 0, 1]),
        ("Max", ["x", "x"], {}, [2, 2, 2, 2]),
        ("StopGradient", ["x"], {}, [0, 0, 0, 0]),
    ],
)
def test_caffe2_models_keep_their_conventions(op, inputs, arguments, expected):
    net = core.Net("net")
    net.Proto().op.append(core.CreateOperator(op, inputs, ["y"], **arguments))
    net.Proto().external_input.append("x")
    net.Proto().external_output.append("y")
    g = tazza.Graph.load(net.Proto().SerializeToString())
    feeds = {"x": np.float32([[[[0, 2], [2, 0]]]])}
    g.declare("x", "float32", feeds["x"].shape)
    assert gradient(g, "y", feeds).ravel().tolist() == expected


@pytest.mark.parametrize("op", ["ReduceL2", "LpNormalization", "GlobalLpPool"])
def test_a_norm_of_zero_gives_no_nan(op):
    feeds = {"x": np.zeros((1, 1, 3))}
    g = graph_over(feeds)
    assert gradient(g, g.add(op, ["x"]), feeds).tolist() == [[[0, 0, 0]]]


def test_padding_past_a_length_may_be_nan():
    x = values(3, 1, 2)
    feeds = {"x": x, "w": values(1, 4, 2)}
    g = graph_over(feeds)
    y = g.add("LSTM", ["x", "w", values(1, 4, 1), None, np.int32([2])])
    expected = gradient(g, y, feeds, "w")
    x[2] = np.nan
    assert_close(gradient(g, y, feeds, "w"), expected)
    assert np.abs(expected).min() > 0


# ---- Dropout ----


def dropout(g, x):
    return g.add("Dropout", [x, np.float32(0.25), True])


def dropout_in_a_branch(g, x):
    sides = {"then_branch": subgraph(1, lambda g, x: [dropout(g, x)])}
    sides["else_branch"] = subgraph(1, lambda g, x: [x])
    return g.add("If", ["taken"], captures=[x], **sides)


@pytest.mark.parametrize("build", [dropout, dropout_in_a_branch])
def test_dropout_keeps_its_mask_for_the_way_back(build):
    feeds = {"x": values(400), "taken": np.array(True)}
    g = graph_over(feeds)
    g.output("y", build(g, "x"))
    session = tazza.InferenceSession(g.differentiate("y", "x"))
    results = [session.run(None, feeds) for _ in range(3)]
    for y, dx in results:
        assert_close(dx, y / feeds["x"])
        assert 50 < (dx == 0).sum() < 150
    assert not np.array_equal(results[0][1], results[1][1])


# ---- The pass ----


def test_every_operator_without_a_gradient_is_named():
    g = tazza.Graph()
    x = g.input("x", "float32", [2, 2, 2])
    y = g.add("Reshape", [g.add("Unique", [g.add("Unique", [x], name="first")]), [2, 2, 2]])
    y = g.add(
        "DequantizeLinear",
        [g.add("Transpose", [g.add("QuantizeLinear", [y, np.float32(1)])]), np.float32(1)],
    )
    branch = subgraph(1, lambda g, x: [g.add("Det", [g.add("Swish", [x])], name="inner")])
    y = g.add(
        "If", [g.input("c", "bool", [])], then_branch=branch, else_branch=branch, captures=[y]
    )
    g.add(
        "MaxRoiPool", [g.add("Unsqueeze", [x, [3]]), np.float32([[0] * 5])], pooled_shape=[1, 1]
    )  # not on the way
    with pytest.raises(tazza.Error) as refusal:
        g.differentiate(y, x)
    assert re.fullmatch(
        r'4 operators have no gradient: Unique \(at Unique "first" and 1 more\), '
        r'QuantizeLinear \(.*\), DequantizeLinear \(.*\), Det \(at Det "inner" and 1 more\)',
        str(refusal.value),
    )


def test_indices_and_masks_are_constants():
    feeds = {"x": np.array([3.0, -1, 5])}
    g = graph_over(feeds)
    best = g.add("Gather", ["x", g.add("ArgMax", [g.add("Unique", ["x"], sorted=0)])])
    y = g.add("Mul", [g.add("Cast", [g.add("Greater", ["x", np.float64(0)])], to="float64"), best])
    assert gradient(g, y, feeds).tolist() == [0, 0, 2]


def test_rounded_codes_do_not_cut_the_way_silently():
    feeds = {"x": values(2, 2)}
    g = graph_over(feeds)
    codes = g.add("Cast", [g.add("Round", ["x"])], to="int8")
    assert gradient(g, g.add("Add", [g.add("Cast", [codes], to="float64"), "x"]), feeds).sum() == 4
    sums = g.add("MatMulInteger", [codes, np.ones((2, 2), np.int8)])
    with pytest.raises(tazza.Error, match="1 operator has no gradient: MatMulInteger"):
        g.differentiate(g.add("Cast", [sums], to="float64"), "x")


def test_the_slices_of_an_unrolled_loop_are_joined_once():
    g = tazza.Graph()
    x = g.input("x", "float32", ["N", 20, 3])
    steps = [g.add("Slice", [x, [t], [t + 1], [1]]) for t in range(20)]
    backward = g.differentiate(g.add("Concat", steps[::-1], axis=0), x)
    assert not {"Add", "Pad"} & {*operators(backward)}


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g: (g.add("ArgMax", ["x"], outputs="i"), "x"), 'differentiate "i", which is int64'),
        (lambda g: ("x", g.input("i", "int32", [])), 'respect to "i", which is int32'),
        (lambda g: ("x", g.add("Exp", ["x"])), "edge 0 needs a name"),
        (lambda g: ("x", ["x", "x"]), '"x_grad" is in use'),
        (lambda g: ("x", tazza.Graph().input("x", "float32", [])), "another graph"),
        (
            lambda g: (g.add("Softmax", [g.add("Squeeze", ["x"])]), "x"),
            "Softmax of a tensor of unknown rank",
        ),
        (
            lambda g: (g.add("SequenceAt", [g.add("SplitToSequence", ["x"]), -1]), "x"),
            "SequenceAt of a list whose items only a run knows",
        ),
        (
            lambda g: (
                g.add(
                    "Scan", ["x"], num_scan_inputs=1, body=subgraph(1, lambda g, x: [dropout(g, x)])
                ),
                "x",
            ),
            "Scan with random numbers in its body",
        ),
    ],
)
def test_refusals(build, message):
    g = graph_over({"x": values(2, 2)})
    with pytest.raises(tazza.Error, match=message):
        g.differentiate(*build(g))


def test_with_respect_to_constants_inner_edges_and_what_is_unused():
    feeds = {"x": values(3), "unused": values(2, 2)}
    g = graph_over(feeds)
    inner = g.add("Mul", ["x", g.constant(np.array([2.0]), "w")], outputs="inner")
    g.output("y", g.add("Mul", [inner, inner]))
    before = operators(g)
    y, dw, dinner, dunused = run(g.differentiate("y", ["w", inner, "unused"]), feeds)
    assert_close([y, dinner, dunused], [4 * feeds["x"] ** 2, 4 * feeds["x"], np.zeros((2, 2))])
    assert_close(dw, 4 * (feeds["x"] ** 2).sum(keepdims=True))
    assert operators(g) == before


def test_a_gradient_can_be_differentiated():
    feeds = {"x": values(2, 3), "b": values(1, 3)}
    g = graph_over(feeds)
    once = g.differentiate(g.add("Sin", [g.add("Add", ["x", "b"])]), "b")
    assert_close(gradient(once, "b_grad", feeds), -np.sin(feeds["x"] + feeds["b"]))


def test_the_gradient_of_a_recurrence_can_be_differentiated():
    feeds = {"x": values(3, 1, 2), "r": values(1, 8, 2, seed=1)}
    g = graph_over(feeds)
    once = g.differentiate(g.add("LSTM", ["x", values(1, 8, 2), "r"]), "r")
    session = tazza.InferenceSession(once, threads=1)
    expected = differences(lambda: session.run(None, feeds)[0].sum(), feeds["x"], 1e-6)
    assert_close(gradient(once, "r_grad", feeds), expected, 1e-6)


def test_gradients_can_be_saved_for_another_runtime(tmp_path):
    feeds = {"x": values(3, 1, 2), "w": values(1, 6, 2), "gain": values(1, 1)}
    feeds = {name: array.astype(np.float32) for name, array in feeds.items()}
    g = graph_over(feeds)
    y = g.add("GRU", ["x", "w", values(1, 6, 2).astype(np.float32)], hidden_size=2)
    backward = g.differentiate(g.add("Softplus", [g.add("Mul", [y, "gain"])]), feeds)
    backward.save(tmp_path / "backward.onnx")
    assert_close(run_ort(str(tmp_path / "backward.onnx"), feeds), run(backward, feeds))


def test_half_precision():
    x = values(64, 1024).astype(np.float16)
    g = graph_over({"x": x})
    y = g.add("ReduceMean", [g.add("Mul", [g.add("Gelu", ["x"]), np.float16(4096)])])
    wide = graph_over({"x": x.astype(np.float64)})
    expected = gradient(wide, wide.add("Gelu", ["x"]), {"x": x.astype(np.float64)}) / 16
    assert_close(gradient(g, y, {"x": x}), expected.astype(np.float16))


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_the_slope_of_gelu_is_saved_in_plain_operators(approximate, tmp_path):
    feeds = {"x": np.linspace(-4, 4, 33, dtype=np.float32)}
    g = graph_over(feeds)
    g.output("y", g.add("Gelu", "x", approximate=approximate))
    g.differentiate("y", "x").save(tmp_path / "slope.onnx")
    x, step = feeds["x"].astype(float), 1e-5
    curves = {
        "none": lambda x: np.vectorize(math.erf)(x / math.sqrt(2)),
        "tanh": lambda x: np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)),
    }
    below, above = (at * (1 + curves[approximate](at)) / 2 for at in (x - step, x + step))
    expected = ((above - below) / (2 * step)).astype(np.float32)
    assert_close(run_ort(str(tmp_path / "slope.onnx"), feeds)[1], expected)
