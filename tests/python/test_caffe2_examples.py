"""The example that `tazza ops` prints for each Caffe2 operator: in a workspace, and as a graph."""

import ast
import re
from typing import NamedTuple

import numpy as np
import pytest
from caffe2_nets import Net, assert_matches, operands, run
from command import tazza
from support import ROOT

MANUAL = tazza("ops", "--caffe2", "--markdown").stdout
ENTRIES = dict(re.findall(r"\n## (\w+)\n\n```text\n(.*?)```", MANUAL, re.DOTALL))


class Int8(NamedTuple):
    data: np.ndarray
    scale: float
    zero_point: int


class InGraphs:
    """Each operator is a session of its own."""

    def __init__(self):
        self.blobs = {}

    def feed(self, name, value):
        self.blobs[name] = value

    def run(self, statement):
        inputs, outputs = operands(statement)
        plain = {name: v for name, v in self.blobs.items() if not isinstance(v, Int8)}
        lines = [self.fill(name) for name in dict.fromkeys(inputs) if name not in plain]
        session = Net("\n".join([*lines, ast.unparse(statement)]), outputs=outputs).session()
        results = run(session, plain)
        for port in session.get_outputs():
            result = results[port.name]
            self.blobs[port.name] = (
                Int8(result, *port.quantization) if port.quantization else result
            )
        return {name: self.blobs[name] for name in outputs}

    def fill(self, name):
        codes, scale, zero = self.blobs[name]
        kind, values = ("", codes.tobytes()) if codes.itemsize == 1 else ("Int", codes.tolist())
        return (
            f"{name} = Int8Given{kind}TensorFill(values={values}, shape={list(codes.shape)},"
            f" Y_scale={float(scale)}, Y_zero_point={zero})"
        )


class InWorkspace:
    def __init__(self):
        from tazza.caffe2 import workspace

        self.workspace = workspace
        workspace.ResetWorkspace()

    def feed(self, name, value):
        if isinstance(value, Int8):
            graphs = InGraphs()
            graphs.feed(name, value)
            self.run(ast.parse(graphs.fill(name)).body[0])
        else:
            self.workspace.FeedBlob(name, np.asarray(value))

    def run(self, statement):
        from google.protobuf import text_format

        net = text_format.Parse(
            Net(ast.unparse(statement)).text, self.workspace.caffe2_pb2.NetDef()
        )
        self.workspace.RunOperatorOnce(net.op[0])
        return {name: self.fetch(name) for name in operands(statement)[1]}

    def fetch(self, name):
        try:
            return self.workspace.FetchBlob(name)
        except TypeError:
            return Int8(*self.workspace.FetchInt8Blob(name))


def assert_true(expression, names):
    def value(node):
        return eval(ast.unparse(node), names)

    if not (isinstance(expression, ast.Compare) and isinstance(expression.ops[0], ast.Eq)):
        assert value(expression), ast.unparse(expression)
        return
    got, want = value(expression.left), value(expression.comparators[0])
    if isinstance(want, Int8):
        assert got[1:] == pytest.approx(want[1:])
        got, want = got.data, want.data
    assert_matches(np.asarray(got), np.asarray(want), ast.unparse(expression), atol=1e-5)


def run_example(name, engine):
    names, called = {**vars(np), "Int8": Int8}, set()
    for statement in ast.parse(
        ENTRIES[name].split("\nExample\n")[1].replace("\n  ", "\n")[2:]
    ).body:
        function = getattr(getattr(statement.value, "func", None), "id", None)
        if isinstance(statement, ast.Expr):
            assert_true(statement.value, names)
        elif function in ENTRIES:
            called.add(function)
            names |= engine.run(statement)
        else:
            blob = statement.targets[0].id
            names[blob] = eval(ast.unparse(statement.value), names)
            engine.feed(blob, names[blob])
    assert name in called


@pytest.mark.parametrize("name", ENTRIES)
def test_in_a_workspace(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_example(name, InWorkspace())


# What Free gives cannot be the output of a graph.
@pytest.mark.parametrize(
    "name", [n for n, text in ENTRIES.items() if "Only a workspace" not in text and n != "Free"]
)
def test_as_a_graph(name):
    run_example(name, InGraphs())


def test_the_reference_page_is_current():
    current = (ROOT / "docs/caffe2-operators.md").read_text() == MANUAL
    assert current, "run: build/tazza ops --caffe2 --markdown > docs/caffe2-operators.md"


def test_ops_prints_a_schema():
    text = tazza("ops", "ConstantFill").stdout
    assert text.startswith("ConstantFill (Caffe2)\n")
    for part in ("Inputs", "Outputs", "extra_shape", "output 0 may be input 0", "Example"):
        assert part in text
    both = tazza("ops", "Conv").stdout
    assert both.startswith("Conv\n") and both.endswith(tazza("ops", "caffe2.Conv").stdout)
    for name in ("caffe2.Relu", "ReluGradient"):
        assert "X_grad = ReluGradient(Y, Y_grad)" in tazza("ops", name).stdout
    assert "caffe2.IsEmpty " in tazza("ops").stdout


def test_every_listed_operator_has_a_schema(shared):
    lines = (shared / "caffe2/ops.txt").read_text().splitlines()
    assert {line.split()[0] for line in lines if line and line[0] != "#"} <= set(ENTRIES)
