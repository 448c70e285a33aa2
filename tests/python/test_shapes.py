"""The interpreter on whole models, and `tazza inspect`."""

import json
import subprocess

import numpy as np
import pytest
from onnx import helper
from onnx.helper import make_node as node
from support import COMMAND, make_model, value_info

import tazza
from tazza.abstract import analyze


def model_of(nodes, shapes, initializers=None):
    inputs = {name: s if isinstance(s, tuple) else (np.float32, s) for name, s in shapes.items()}
    return make_model(nodes, inputs, list(nodes[-1].output), initializers)


def shapes_of(model, pins=None):
    found = analyze(model.SerializeToString(), pins)
    return {name: value.shape for name, value in (found.inputs | found.values).items()}


def graph_of(nodes, inputs, outputs):
    inputs, outputs = (
        [helper.make_empty_tensor_value_info(n) for n in side] for side in (inputs, outputs)
    )
    return helper.make_graph(nodes, "body", inputs, outputs)


def loop(state, result, body, tag=""):
    """`body` turns s{tag} into next{tag}."""
    graph = graph_of(body, [f"i{tag}", f"go{tag}", f"s{tag}"], [f"go{tag}", f"next{tag}"])
    return node("Loop", ["trips", "", state], [result], body=graph)


def test_shape_arithmetic_resolves():
    nodes = [
        node("Shape", ["x"], ["shape"]),
        node("Gather", ["shape", "first"], ["leading"]),
        node("Concat", ["leading", "rest"], ["target"], axis=0),
        node("Reshape", ["x", "target"], ["y"]),
    ]
    model = model_of(nodes, {"x": ["b", "s", 384]}, {"first": [0, 1], "rest": [-1, 32]})
    found = analyze(model.SerializeToString())
    assert found.values["target"].elements == ("b", "s", -1, 32)
    assert found.outputs["y"].shape == ("b", "s", 12, 32)


def test_equalities_reach_earlier_values_and_inputs():
    nodes = [node("Relu", ["x"], ["early"]), node("MatMul", ["x", "w"], ["y"])]
    shapes = shapes_of(model_of(nodes, {"x": ["N", "K"]}, {"w": np.ones((3, 2), np.float32)}))
    assert shapes["x"] == shapes["early"] == ("N", 3)


def test_equalities_stay_inside_a_branch():
    then = graph_of([node("MatMul", ["x", "w"], ["t"])], [], ["t"])
    other = graph_of([node("Relu", ["x"], ["e"])], [], ["e"])
    nodes = [node("If", ["c"], ["y"], then_branch=then, else_branch=other)]
    model = model_of(nodes, {"x": ["N", "K"], "c": (bool, [])}, {"w": np.ones((3, 2), np.float32)})
    shapes = shapes_of(model)
    assert (shapes["x"], shapes["y"]) == (("N", "K"), ("N", None))


def test_a_growing_tensor_reaches_a_fixed_point():
    body = [node("Concat", ["s", "x"], ["next"], axis=0)]
    model = model_of([loop("x", "y", body)], {"x": [1, "W"], "trips": (np.int64, [])})
    assert shapes_of(model)["y"] == (None, "W")


def test_deeply_nested_loops_end():
    """Each level needs two visits, so without a cap this would take 2^28."""
    body = [node("Concat", ["s0", "x"], ["next0"], axis=0)]
    for depth in range(1, 28):
        body = [loop("x", f"next{depth}", body, depth - 1)]
    model = model_of([loop("x", "y", body, 27)], {"x": [1, 4], "trips": (np.int64, [])})
    assert shapes_of(model)["y"] == (None, 4)


def test_a_size_from_data_equals_itself():
    nodes = [
        node("NonZero", ["x"], ["found"]),
        node("Transpose", ["found"], ["rows"]),
        node("Shape", ["found"], ["a"], start=1),
        node("Shape", ["rows"], ["b"], end=1),
        node("Sub", ["a", "b"], ["y"]),
    ]
    found = analyze(model_of(nodes, {"x": ["N", 3]}).SerializeToString())
    assert found.values["found"].shape == (2, None)
    assert found.outputs["y"].value.tolist() == [0]


def test_a_default_is_not_a_constant():
    inputs = {"x": [6], "target": (np.int64, [2])}
    model = model_of([node("Reshape", ["x", "target"], ["y"])], inputs, {"target": [2, 3]})
    assert shapes_of(model)["y"] == (None, None)


def test_a_wrong_annotation_is_ignored():
    model = model_of([node("Relu", ["x"], ["h"]), node("Relu", ["h"], ["y"])], {"x": ["N", 3]})
    model.graph.value_info.append(value_info("h", (np.int8, [7])))
    model.graph.output[0].CopyFrom(value_info("y", (np.float32, [1, 5])))
    assert shapes_of(model)["y"] == ("N", 3)


def test_symbols_are_python_identifiers():
    inputs = {
        "x": ["batch size", "past", "unk__12", "batch_size", "lambda"],
        "in/put": ["batch size", "past + 1", "other + 1", "?", "?", "None", -1, None],
    }
    shapes = shapes_of(model_of([node("Relu", ["x"], ["y"])], inputs))
    assert shapes["x"] == ("batch_size_2", "past", "unk__12", "batch_size", "dim_lambda")
    made_up = [f"in_put_{axis}" for axis in range(3, 8)]
    assert shapes["in/put"] == ("batch_size_2", "past + 1", "other_1", *made_up)


def test_pins_spread_to_inputs_that_share_symbols():
    inputs = {"x": ["b", "s"], "mask": ["b", "s + 1"], "image": [1, 3, 8]}
    model = model_of([node("Relu", ["image"], ["y"])], inputs)
    shapes = shapes_of(model, {"x": [2, 7], "image": ["N", 3, "W"]})
    assert (shapes["mask"], shapes["y"]) == ((2, 8), ("N", 3, "W"))


def test_a_clash_names_the_node_the_shapes_and_the_inputs():
    nodes = [node("Transpose", ["a"], ["t"]), node("MatMul", ["t", "b"], ["y"], name="fc")]
    with pytest.raises(tazza.InvalidShape) as caught:
        shapes_of(model_of(nodes, {"a": [3, "N"], "b": [5, 4]}))
    for part in ['MatMul "fc"', "float32[N,3]", "float32[5,4]", 'axis 0 of input "a"', 'input "b"']:
        assert part in str(caught.value)


def test_a_kernel_that_fails_on_constants_does_not_stop_loading():
    then = graph_of([node("Gather", ["x", "index"], ["t"])], [], ["t"])
    other = graph_of([node("Identity", ["x"], ["e"])], [], ["e"])
    nodes = [node("If", ["c"], ["y"], then_branch=then, else_branch=other)]
    model = model_of(nodes, {"c": (bool, [])}, {"x": [1, 2], "index": [0, 9]})
    assert shapes_of(model)["y"] == (2,)


# ---- The command ----

ODD_NAME = 'a "b"\\n\t<c>&é'


@pytest.fixture
def inspect(tmp_path):
    nodes = [
        node("Conv", ["x", "w"], ["maps"], name=ODD_NAME, strides=[2, 2], pads=[1] * 4),
        node("Relu", ["maps"], [ODD_NAME]),
        node("Flatten", [ODD_NAME], ["y"]),
    ]
    model = model_of(nodes, {"x": ["N", 3, 8, 8]}, {"w": np.ones((4, 3, 3, 3), np.float32)})
    path = tmp_path / "model.onnx"
    path.write_bytes(model.SerializeToString())

    def run(*flags, status=0):
        command = [COMMAND, "inspect", path, *flags]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    return run


def test_json(inspect):
    found = json.loads(inspect("--json", "--shape", "x=Nx3xHx8"))
    assert found["inputs"] == [{"name": "x", "dtype": "float32", "shape": ["N", 3, "H", 8]}]
    values = {value["name"]: value["shape"] for value in found["values"]}
    assert values[ODD_NAME] == ["N", 4, "(H + 1) // 2", 4]
    assert found["outputs"][0]["shape"] == values["y"] == ["N", "16 * ((H + 1) // 2)"]
    assert [n["op"] for n in found["nodes"]] == ["Conv", "Relu", "Flatten"]


def test_costs(inspect):
    found = json.loads(inspect("--json", "--shape", "x=2x3x8x8"))
    maps = 2 * 4 * 4 * 4
    assert (found["parameters"], found["parameter_bytes"]) == (108, 432)
    assert found["multiply_adds"] == maps * 27
    assert found["peak_bytes"] == 4 * (2 * 3 * 8 * 8 + 2 * maps)


def test_table(inspect):
    lines = [" ".join(line.split()) for line in inspect().splitlines()]
    assert "Conv maps float32[N,4,4,4] 108 1728 * N" in lines
    assert "Peak memory 1280 * N bytes" in lines
    assert 'Relu a "b"\\n\\x09<c>&é float32[N,4,4,4]' in lines


def test_dot(inspect):
    text = inspect("--dot")
    assert r'node0 [label="Conv\na \"b\"\\n <c>&amp;é\nfloat32[4,3,3,3]"];' in text
    assert 'node2 -> output0 [label=" float32[N,64]"];' in text


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--shape", "y=1"], 1, 'there is no input "y"; the model has "x"'),
        (["--shape", "x=1x3"], 1, "has rank 2; expected float32[N,3,8,8]"),
        (["--shape", "x=1x5x8x8"], 1, 'axis 1 of input "x"'),
        (["--shape", "x"], 2, "--shape takes"),
        (["--json", "--dot"], 2, "give one of"),
    ],
)
def test_refusals(inspect, flags, status, message):
    assert message in inspect(*flags, status=status)
