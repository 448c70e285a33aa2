"""Runs one of Tazza's own operators: by its kernel, and as `tazza convert` spells it in ONNX."""

import onnx
from command import tazza
from support import assert_close, op_model, run_ort, run_tazza


def run_own(name, inputs, n_outputs=1, **attrs):
    return run_tazza(*op_model(name, inputs, n_outputs, domain="tazza", **attrs))


def check_spelling(folder, name, inputs, n_outputs=1, **attrs):
    """Checks that ONNX Runtime gets what the kernel does from the spelling, and returns that."""
    model, feeds = op_model(name, inputs, n_outputs, domain="tazza", **attrs)
    onnx.save(model, folder / "own.onnx")
    tazza("convert", folder / "own.onnx", folder / "plain.onnx")
    plain = onnx.load(folder / "plain.onnx")
    onnx.checker.check_model(plain)
    assert {node.domain for node in plain.graph.node} == {""}
    got = run_tazza(model, feeds)
    assert_close(run_ort(plain, feeds), got)
    return got
