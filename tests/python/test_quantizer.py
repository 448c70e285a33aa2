"""`tazza convert --quantize`, against ONNX Runtime on the float model and on the result."""

import platform
import re
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from command import refusal, tazza
from graph_text import floats, parse
from support import run_ort, run_tazza

NET = """g (float[batch,3,12,12] x) => (float[batch,5] y) {
    raw = Conv<pads = [1,1,1,1]>(x, first)
    a = BatchNormalization(raw, gain, shift, shift, variance)
    b = Relu(a)
    c = MaxPool<kernel_shape = [2,2], strides = [2,2]>(b)
    d = Conv<group = 20, pads = [1,1,1,1]>(c, depthwise, shift)
    e = Clip(d, low, high)
    f = Add(e, c)
    g = Conv(f, point)
    h = Concat<axis = 1>(f, g)
    i = GlobalAveragePool(h)
    j = Flatten(i)
    k = Gemm<transB = 1>(j, wide, wide_bias)
    l = MatMul(k, last)
    y = Add(l, last_bias)
}"""
DENSE = "g (float[batch,32] x) => (float[batch,32] y) { a = MatMul(x, w)  y = Gemm(a, w, b) }"
INT8, DYNAMIC = ("--quantize", "int8", "--calibrate"), ("--quantize", "dynamic")
CPU = Path("/proc/cpuinfo")
# Without VNNI, ONNX Runtime's sums of uint8 times int8 saturate unless it is told to take care.
PEER_SATURATES = platform.machine() == "x86_64" and not (CPU.exists() and "vnni" in CPU.read_text())


def net():
    depthwise = floats(20, 1, 3, 3) / 3
    depthwise[:2] *= np.float32([0, 1e-9]).reshape(2, 1, 1, 1)  # only their biases matter
    weights = {
        "first": floats(20, 3, 3, 3) / 5,
        "gain": floats(20, seed=1),
        "shift": floats(20),
        "variance": 1 + floats(20, seed=2) ** 2,
        "point": floats(8, 20, 1, 1) / 4,
        "wide": floats(33, 28) / 5,
        "wide_bias": floats(33),
        "last": floats(33, 5),
        "last_bias": floats(5),
    }
    return parse(NET, depthwise=depthwise, low=np.float32(0), high=np.float32(6), **weights)


def dense():
    return parse(DENSE, w=floats(32, 32), b=floats(32))


def prepare(folder, model, feeds):
    onnx.save(model, folder / "in.onnx")
    np.savez(folder / "data.npz", **feeds)
    return "convert", folder / "in.onnx", folder / "out.onnx"


def operators(model):
    return Counter(node.op_type for node in model.graph.node)


def check(folder, model, feeds, mode):
    """Returns the quantised model and the report, whose figure for the error must be true."""
    words = prepare(folder, model, feeds)
    report = tazza(*words, "--quantize", mode, "--calibrate", folder / "data.npz").stdout
    result = onnx.load(folder / "out.onnx")
    onnx.checker.check_model(result, full_check=True)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", str(int(PEER_SATURATES)))
    peer = onnxruntime.InferenceSession(result.SerializeToString(), options).run(None, feeds)[0]
    exact, ours = run_ort(model, feeds)[0], run_tazza(result, feeds)[0]
    assert abs(ours - peer).max() <= 2 * np.ptp(exact) / 255
    error = 100 * np.linalg.norm(ours - exact) / np.linalg.norm(exact)
    assert error < 3
    assert float(re.search(r"([\d.]+)% RMS", report)[1]) == pytest.approx(error, abs=0.02)
    return result, report


def test_int8_keeps_bytes_between_products(tmp_path):
    result, report = check(tmp_path, net(), {"x": floats(19, 3, 12, 12)}, "int8")
    assert "quantised  3 Conv, 1 Gemm, 1 MatMul" in report
    assert re.search(r"same top-1 in \d+ of 19", report)
    assert not {"BatchNormalization", "Relu", "Clip"} & set(operators(result))
    profile = tazza("bench", tmp_path / "out.onnx", "--profile").stdout
    assert re.findall(r"cpu:integer .*-> (\w+)", profile) == ["uint8"] * 4 + ["float32"]

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(result.SerializeToString(), options)
    fused = operators(onnx.load(tmp_path / "fused.onnx"))
    assert fused["QLinearConv"] == 3
    assert not {"Conv", "Gemm", "MatMul", "Concat", "GlobalAveragePool"} & set(fused)


@pytest.mark.skipif(PEER_SATURATES, reason="ONNX Runtime's careful mode refuses shared weights")
@pytest.mark.parametrize("mode", ["dynamic", "int8"])
def test_shared_weights_are_stored_once(tmp_path, mode):
    result, _ = check(tmp_path, dense(), {"x": floats(6, 32)}, mode)
    matrices = [t.data_type for t in result.graph.initializer if len(t.dims) == 2]
    assert matrices == [onnx.TensorProto.INT8]


@pytest.mark.parametrize("mode", ["dynamic", "int8"])
def test_a_table_that_is_also_the_last_layer(tmp_path, mode):
    text = """g (int64[1,length] x) => (float[1,length,600] y) {
        a = Gather(table, x)  t = Transpose(table)  y = MatMul(a, t) }"""
    feeds = {"x": np.int64([[0, 599, -2, 7]])}
    _, report = check(tmp_path, parse(text, table=floats(600, 32)), feeds, mode)
    assert "1 MatMul, 1 Gather" in report
    assert (tmp_path / "out.onnx").stat().st_size < (tmp_path / "in.onnx").stat().st_size / 3


@pytest.mark.parametrize("mode", ["dynamic", "int8"])
def test_subgraphs_are_left_and_reported(tmp_path, mode):
    text = """g (float[4,32] x, bool c) => (float[4,32] y) {
        a = MatMul(x, w)
        y = If(c) <then_branch = t () => (float[4,32] p) { p = MatMul(a, w) },
                   else_branch = e () => (float[4,32] q) { q = Neg(a) }> }"""
    feeds = {"x": floats(4, 32), "c": np.array(True)}
    _, report = check(tmp_path, parse(text, w=floats(32, 32)), feeds, mode)
    assert "left       1 MatMul: in a subgraph" in report


def test_dynamic_needs_no_files_and_is_not_repeated(tmp_path):
    words = prepare(tmp_path, dense(), {})
    assert "on seeded random inputs" in tazza(*words, *DYNAMIC).stdout
    assert "already quantised" in refusal("convert", words[2], tmp_path / "again.onnx", *DYNAMIC)
    assert not (tmp_path / "again.onnx").exists()


def test_odd_calibration_data(tmp_path):
    x, data = floats(4, 32), tmp_path / "data.npz"
    words = prepare(tmp_path, dense(), {"x": x * np.nan})
    assert "no finite value" in refusal(*words, *INT8, data)
    assert not words[2].exists()

    np.save(tmp_path / "good.npy", x)
    tazza(*words, *INT8, tmp_path / "good.npy")
    clean = words[2].read_bytes()
    assert "NaN or infinity" in tazza(*words, *INT8, data, tmp_path / "good.npy").stderr
    assert words[2].read_bytes() == clean
    assert "already quantised" in refusal("convert", words[2], words[2], *INT8, data)

    np.savez(data, x=0 * x)
    assert "only zeros" in tazza(*words, *INT8, data).stderr
    np.testing.assert_allclose(run_ort(str(words[2]), {"x": 0 * x})[0][0], floats(32), atol=1e-3)


def test_wrong_usage(tmp_path):
    words, data = prepare(tmp_path, dense(), {}), tmp_path / "data.npz"
    assert "needs typical inputs" in refusal(*words, "--quantize", "int8", status=2)
    assert "dynamic or int8" in refusal(*words, "--quantize", "int4", status=2)
    assert "needs --quantize" in refusal(*words, "--calibrate", data, status=2)
    assert "unexpected argument" in refusal(*words, data, status=2)
    assert "would be overwritten" in refusal(*words[:2], *INT8, data, data, status=2)
