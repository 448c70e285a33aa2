"""ONNX's Gradient operator, against derivatives worked out by hand."""

import numpy as np
import onnx
import pytest
from graph_text import check_every_way, floats, parse
from support import assert_close, run_ort, tazza_session

import tazza

GRADIENT = "ai.onnx.preview.training.Gradient"
A, B = floats(2, 3), floats(3)
FEEDS = {"a": A, "b": B}


def model_of(nodes, outputs="float[N,3] d"):
    model = parse(f"g (float[N,3] a, float[3] b) => ({outputs}) {{ {nodes} }}")
    model.opset_import.add(domain="ai.onnx.preview.training", version=1)
    return model


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ('d = G<xs=["a"], zs=["b"], y="y">(a, b)', B * np.cos(A * B)),
        ('d = G<xs=["m"], y="y">(m)', np.cos(A * B)),
        ('d = G<xs=["a"], zs=["b"], y="y">(m, b)', B * np.cos(A * B * B)),
        ('d = G<xs=["a"], zs=["b"], y="y">(a, a)', A * np.cos(A * A)),
        ('"", d = G<xs=["b", "a"], y="y">(b, a)', B * np.cos(A * B)),
        ('d = G<xs=["a"], y="b">(a)', 0 * A),
        ('e = G<xs=["a"], y="y">(a) d = G<xs=["a"], y="e">(a)', -B * B * np.sin(A * B)),
    ],
)
def test_gradients(nodes, expected):
    model = model_of("m = Mul(a, b) y = Sin(m) " + nodes.replace("G", GRADIENT))
    check_every_way(model, FEEDS, [expected])


def test_it_is_saved_in_plain_operators(tmp_path):
    model = model_of(f'y = Mul(a, b) d = {GRADIENT}<xs=["b"], y="y">(b)', "float[3] d")
    tazza.Graph.load(model.SerializeToString()).save(tmp_path / "plain.onnx")
    assert_close(run_ort(onnx.load(tmp_path / "plain.onnx"), FEEDS), [A.sum(0)])


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ('d = G<xs=["a"], y="loss">(a)', 'no tensor "loss"'),
        ('d = G<xs=["a"], zs=["b"], y="a">(a)', "has 1 inputs and 1 outputs, but xs names 1"),
        ('d = G<xs=["a"], y="d">(a)', "y depends on this Gradient"),
        (
            "c = Constant<value=bool {1}>() d = If(c) <else_branch=f () => (a) {}, "
            'then_branch=t () => (e) { e = G<xs=["a"], y="a">(a) }>',
            "only in the main graph",
        ),
    ],
)
def test_refusals(nodes, message):
    with pytest.raises(tazza.Error, match=message):
        tazza_session(model_of(nodes.replace("G", GRADIENT)))
