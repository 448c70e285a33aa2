"""Building, editing and validating graphs."""

import copy
import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from command import refusal
from command import tazza as command
from onnx import helper
from support import ROOT, make_model, value_info

import tazza
from tazza import Graph

FASHION = ROOT / "examples/fashion/model.onnx"
X = np.arange(-3, 3, dtype=np.float32).reshape(2, 3)
COMPARISONS = {
    "Equal": np.equal,
    "NotEqual": np.not_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
}


def run(graph, **feed):
    return tazza.InferenceSession(graph).run(None, feed)


def chain():
    """y = Relu(x * 2) + 1"""
    g = Graph()
    twice = g.add("Mul", [g.input("x", "float32", ["N", 3]), 2.0], name="twice")
    g.output("y", g.add("Add", [g.add("Relu", twice, name="relu"), 1.0], name="plus"))
    return g


def check_saved(graph, path, want, **feed):
    graph.save(path)
    onnx.checker.check_model(path, full_check=True)
    np.testing.assert_array_equal(onnxruntime.InferenceSession(path).run(None, feed)[0], want)
    np.testing.assert_array_equal(run(path, **feed)[0], want)


def test_build_run_and_save(tmp_path):
    g, y = Graph(), np.float32([-2.5, 1, 0])
    mask = g.add("Greater", [g.input("x", "float32", ["N", 3]), g.constant(y)], name="compare")
    g.output("mask", mask)
    want = y < X
    y[:] = 100
    g.validate()
    np.testing.assert_array_equal(run(g, x=X)[0], want)
    check_saved(g, tmp_path / "m.onnx", want, x=X)
    assert [(n.op_type, n.name) for n in onnx.load(tmp_path / "m.onnx").graph.node] == [
        ("Greater", "compare")
    ]
    assert tazza.InferenceSession(g).get_outputs()[0].shape == ["N", 3]


@pytest.mark.parametrize("op", COMPARISONS)
@pytest.mark.parametrize("backend", ["cpu", "ref"])
def test_comparisons_broadcast(op, backend):
    rng = np.random.default_rng(0)
    shapes = [
        ((), ()),
        ((2, 3), (3,)),
        ((0, 3), (1, 3)),
        ((1,), (2, 0)),
        ((2, 1, 2, 1, 2, 1, 2, 1), (1, 3, 2, 2, 1, 3)),
    ]
    for (left, right), dtype in itertools.product(shapes, ["float32", "int64", "uint8"]):
        a, b = (np.asarray(rng.integers(0, 3, shape), dtype) for shape in (left, right))
        if dtype == "float32":
            a[a == 2] = np.nan
        g = Graph()
        y = g.add(op, [g.input("a", dtype, left), g.input("b", dtype, right)])
        g.output("y", y, "bool", np.broadcast_shapes(left, right))
        g.validate(infer=False)
        (got,) = tazza.InferenceSession(g, backends=[backend]).run(None, {"a": a, "b": b})
        np.testing.assert_array_equal(got, COMPARISONS[op](a, b), strict=True)


@pytest.mark.parametrize("op", COMPARISONS)
def test_comparisons_of_unlike_scales(op, tmp_path):
    a, b = np.arange(256, dtype=np.uint8)[:, None], np.arange(-128, 128, dtype=np.int8)
    g = Graph()
    left = g.input("a", "uint8", [256, 1], scale=0.5, zero_point=100)
    g.output("y", g.add(op, [left, g.input("b", "int8", [256], scale=0.75, zero_point=-3)]))
    want = COMPARISONS[op]((a.astype(int) - 100) * 2, (b.astype(int) + 3) * 3)
    np.testing.assert_array_equal(run(g, a=a, b=b)[0], want)
    check_saved(g, tmp_path / "m.onnx", want, a=a, b=b)


def test_quantised_constants_and_outputs():
    g = Graph()
    w = g.constant(np.int8([[1, 2], [3, 4]]), scale=[0.5, 2], zero_point=[0, 1])
    g.output("y", w, "uint8", scale=0.5, zero_point=10)
    np.testing.assert_array_equal(run(g)[0], np.uint8([[11, 12], [18, 22]]), strict=True)
    with pytest.raises(tazza.InvalidType, match="300"):
        g.input("x", "uint8", [], scale=1, zero_point=300)


FAULTS = {
    "unconnected": (lambda g: g.connect("plus", 1, None), 'Add "plus": input 1 is not connected'),
    "too few": (lambda g: g.add("Sub", ["x"], name="s"), 'Sub "s": input 1 is not connected'),
    "removed": (lambda g: g.remove("relu"), 'Add "plus": input 0 is not connected'),
    "output": (lambda g: g.remove("plus"), 'output "y" is not connected'),
    "no output": (lambda g: g.remove_output("y"), "has no outputs"),
    "cycle": (lambda g: g.connect("twice", 1, "y"), r'"(twice|relu|plus)": the graph has a cycle'),
    "own input": (lambda g: g.connect("relu", 0, "relu"), 'Relu "relu": the graph has a cycle'),
    "type": (lambda g: g.connect("plus", 1, 1), r'Add "plus": .* float32\[N,3\] and int64'),
    "shape": (lambda g: g.connect("plus", 1, np.float32([1, 2])), r'Add "plus": .*\[N,3\].*\[2\]'),
    "attribute": (lambda g: g.node("relu").set(alpha=1), 'Relu "relu": unknown attribute "alpha"'),
    "outputs": (lambda g: g.add("Relu", "x", outputs=2, name="r"), 'Relu "r": has 2 outputs'),
    "captures": (lambda g: g.add("Relu", "x", captures=["x"], name="r"), '"r": it has captures'),
    "declared size": (
        lambda g: g.declare("relu", "float32", ["N", 4]),
        r'Relu "relu": output 0 is declared as float32\[N,4\], but inferred as float32\[N,3\]',
    ),
    "declared rank": (lambda g: g.declare("y", shape=["N"]), r'"plus".* as float32\[N\], but'),
    "declared symbol": (lambda g: g.declare("y", shape=["2 * N", 3]), r'"plus".* but inferred'),
    "declared number": (lambda g: g.declare("y", shape=[2, 3]), r'"plus".* but inferred'),
    "declared type": (lambda g: g.output("z", "relu", "bool"), r'"relu".* declared as bool'),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_validation_names_the_layer(fault, tmp_path):
    edit, message = FAULTS[fault]
    g = chain()
    g.validate()
    edit(g)
    uses = [Graph.validate, tazza.InferenceSession, lambda g: g.save(tmp_path / "m.onnx")]
    for graph, use in itertools.product([g, g.clone()], uses):
        with pytest.raises(tazza.Error, match=message):
            use(graph)
    assert not list(tmp_path.iterdir())


def test_only_validating_needs_every_shape():
    g = chain()
    g.declare("twice", "float32", ["N", 3])
    g.declare("y", shape=["rows", 3])
    for shape in (None, [None, 3]):
        g.declare("relu", "float32", shape)
        g.validate()
        with pytest.raises(tazza.InvalidShape, match='Relu "relu": output 0 has no fully declared'):
            g.validate(infer=False)
    g.declare("relu", shape=["N", 3])
    g.validate(infer=False)


def test_what_a_file_declares_is_validated():
    node = helper.make_node("Relu", ["x"], ["y"], "relu")
    model = make_model([node], {"x": X}, [value_info("y", ("float32", [1, 3]))])
    g = Graph.load(model.SerializeToString())
    with pytest.raises(tazza.InvalidShape, match=r'"relu".* declared as float32\[1,3\]'):
        g.validate()
    np.testing.assert_array_equal(run(g, x=X)[0], np.maximum(X, 0))


def test_wrong_calls_change_nothing():
    g, other = chain(), chain()
    calls = [
        (lambda: g.add("Rleu", "x", name="r"), 'Rleu "r": there is no such operator'),
        (lambda: g.add("Relu", other.edge("x")), "belongs to another graph"),
        (lambda: g.add("Relu", "z"), "no edge or node 'z'"),
        (lambda: g.add("Relu", "x", outputs=["x"]), 'name "x" is in use'),
        (lambda: g.add("Elu", "x", alpha={}), "attribute alpha"),
        (lambda: g.add("Flatten", "x", axis=2**70), "out of range"),
        (lambda: g.add("Add", ["x", object()]), "expected an edge or a tensor"),
        (lambda: g.input("x", "float32", []), 'name "x" is in use'),
        (lambda: g.input("", "float32", []), "name is empty"),
        (lambda: g.input("z", "float", []), "not an element type"),
        (lambda: g.input("z", "float32", [-2]), "size -2"),
        (lambda: g.input("z", "float32", [1] * 17), "rank is 17"),
        (lambda: g.output("y", "relu"), "already"),
        (lambda: g.output("x", "relu"), "is an input's"),
        (lambda: g.remove(other.node("relu")), "belongs to another graph"),
        (lambda: g.connect("relu", -1, "x"), "position of an input"),
    ]
    for call, message in calls:
        with pytest.raises(tazza.Error, match=message):
            call()
    assert repr(g) == repr(other)
    np.testing.assert_array_equal(run(g, x=X), run(other, x=X))


def test_visiting():
    g = chain()
    twice, relu, plus = g.nodes
    assert [(n.op, n.name) for n in g.nodes] == [
        ("Mul", "twice"),
        ("Relu", "relu"),
        ("Add", "plus"),
    ]
    assert relu.inputs[0].producer == twice
    assert relu.outputs[0].readers == [plus]
    assert twice.inputs[0] == g.inputs[0]
    assert (twice.inputs[0].constant, twice.inputs[1].constant) == (None, 2)
    assert g.outputs == {"y": plus.outputs[0]}
    assert (g.edge("relu").dtype, g.edge("relu").shape) == ("float32", ["N", 3])


def test_attributes_of_every_type():
    given = {"i": 3, "f": 0.5, "s": "é", "ints": [1, 2], "floats": [1, 0.5], "strings": ["a", ""]}
    node = Graph().add("Relu", tensor=X.T, to=np.int32, graph=chain(), **given).producer
    node.set(i=None)
    found = node.attributes
    np.testing.assert_array_equal(found.pop("tensor"), X.T)
    assert repr(found.pop("graph")) == repr(chain())
    assert found == {key: given[key] for key in given if key != "i"} | {
        "to": onnx.TensorProto.INT32
    }


def test_editing_leaves_clones_and_sessions_alone():
    g = chain()
    g.constant(np.float32(7), "spare")
    session, clone = tazza.InferenceSession(g), copy.deepcopy(g)
    g.replace("twice", g.add("Neg", g.add("Add", ["twice", "x"])))
    np.testing.assert_array_equal(run(g, x=X)[0], np.maximum(-3 * X, 0) + 1)
    g.validate()
    assert [node.op for node in g.nodes] == ["Mul", "Add", "Neg", "Relu", "Add"]
    del g
    np.testing.assert_array_equal(session.run(None, {"x": X})[0], np.maximum(2 * X, 0) + 1)
    clone.connect("plus", 1, "spare")
    clone.replace("relu", "twice")
    clone.remove("relu")
    clone.edge("x").name = "renamed"
    np.testing.assert_array_equal(run(clone, renamed=X)[0], 2 * X + 7)


def test_cutting_a_loaded_model(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(FASHION.read_bytes())
    g = Graph.load(path)
    path.write_bytes(b"")
    x = np.random.default_rng(0).standard_normal((2, 1, 28, 28), dtype=np.float32)
    first, middle = g.inputs[0].name, [n for n in g.nodes if n.op == "Conv"][-1].inputs[0]
    session = tazza.InferenceSession(FASHION, extra_outputs=[middle.name])
    want, features = session.run(None, {first: x})
    g.replace(middle, g.input("features", middle.dtype, middle.shape))
    g.prune()
    g.save(path)
    assert [edge.name for edge in Graph.load(path).inputs] == ["features"]
    got = onnxruntime.InferenceSession(path).run(None, {"features": features})[0]
    np.testing.assert_allclose(got, want, atol=1e-4)


def test_subgraphs(tmp_path):
    def branch(op):
        inner = Graph()
        inner.output("result", inner.add(op, inner.input("outer")))
        return inner

    g = Graph()
    x, condition = g.input("x", "float32", [2, 3]), g.input("c", "bool", [])
    y = g.add("If", condition, then_branch=branch("Neg"), else_branch=branch("Abs"), captures=[x])
    g.output("y", y)
    check_saved(g, tmp_path / "m.onnx", -X, x=X, c=np.array(True))

    loaded = Graph.load(tmp_path / "m.onnx")
    (node,) = loaded.nodes
    inner = node.attributes["else_branch"]
    (result,) = inner.outputs.values()
    inner.replace(result, inner.add("Mul", [result, 3.0]))
    node.set(else_branch=inner)
    check_saved(loaded, tmp_path / "m.onnx", 3 * abs(X), x=X, c=np.array(False))

    inner.add("Not", result, name="wrong")
    node.set(else_branch=inner)
    with pytest.raises(tazza.InvalidType, match=r'If .*Not "wrong"'):
        loaded.validate()


def test_a_long_chain():
    g = Graph()
    edge = g.input("x", "int64", [])
    one = g.constant(1)
    for _ in range(10_000):
        edge = g.add("Add", [edge, one])
    g.output("y", edge)
    g.prune()
    assert run(g.clone(), x=np.array(5)) == [10_005]


def test_intermediate_tensors(tmp_path):
    session = tazza.InferenceSession(chain(), extra_outputs=["relu", "y", "twice", "relu"])
    assert [(o.name, o.shape) for o in session.get_outputs()] == [
        (name, ["N", 3]) for name in ("y", "relu", "twice")
    ]
    np.testing.assert_array_equal(session.run(["twice"], {"x": X})[0], 2 * X)
    with pytest.raises(tazza.InvalidArgument, match='no tensor or node named "lost"'):
        tazza.InferenceSession(chain(), extra_outputs="lost")

    with pytest.raises(tazza.InvalidArgument, match="among the session's extra_outputs"):
        tazza.InferenceSession(chain()).run(["relu"], {"x": X})

    chain().save(tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", X)
    words = ["run", tmp_path / "m.onnx", tmp_path / "x.npy", "-o", tmp_path, "--tensor", "twice"]
    assert "relu" in command(*words, "--tensor", "relu").stdout
    np.testing.assert_array_equal(np.load(tmp_path / "1.npy"), 2 * X)
    np.testing.assert_array_equal(np.load(tmp_path / "2.npy"), np.maximum(2 * X, 0))
    assert '"lost"' in refusal(*words, "--tensor", "lost", status=2)


def test_an_edited_model_keeps_its_state(shared):
    folder = shared / "tflite/models/micro_mnist_lstm_f32"
    g = Graph.load(folder / "model.tflite")
    for edge in g.outputs.values():
        g.replace(edge, g.add("Identity", edge))
    g.output("probe", g.add("Neg", g.inputs[0]))
    g.prune()
    edited, original = tazza.InferenceSession(g), tazza.InferenceSession(folder / "model.tflite")
    x = np.load(folder / "in/0.npy")
    feed, results = {g.inputs[0].name: x}, []
    for _ in range(2):
        y, probe = edited.run(None, feed)
        np.testing.assert_array_equal(y, original.run(None, feed)[0])
        np.testing.assert_array_equal(probe, -x)
        results.append(y)
    assert not np.array_equal(*results)


def test_whole_numbers_serve_as_float_attributes(tmp_path):
    g = Graph()
    leaky = g.add("LeakyRelu", g.input("x", "float32", ["N", 3]), alpha=2)
    g.output("y", g.add("ai.onnx.ml.Scaler", leaky, offset=[1], scale=[3]))
    check_saved(g, tmp_path / "m.onnx", (np.where(X < 0, 2 * X, X) - 1) * 3, x=X)
