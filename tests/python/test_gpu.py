"""Models and expressions on a GPU back end, against `ref`.

Compiling a kernel is slow, so by default a seeded share runs, on `opencl`. TAZZA_GPU names a back
end for all of it, and then a missing device is a failure.
"""

import importlib
import os
import random

import numpy as np
import onnx
import pytest
from command import refusal, save_model
from command import tazza as command
from expr_cases import (
    Grower,
    assert_same,
    draw_array,
    draw_dtype,
    draw_shape,
    draw_tensor,
    extremes,
    numbers,
)
from onnx import helper
from support import ROOT, assert_close, make_model, op_model, run_ort, run_tazza, tazza_session

import tazza
from tazza import expr

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
WHOLE_SET = "TAZZA_GPU" in os.environ
GPU = os.environ.get("TAZZA_GPU", "opencl")
only_in_whole_set = pytest.mark.skipif(not WHOLE_SET, reason="TAZZA_GPU names no back end")


def share(cases, count):
    cases = list(cases)
    return cases if WHOLE_SET else random.Random(0).sample(cases, count)


@pytest.fixture(scope="module")
def gpu():
    try:
        tazza_session(op_model("Relu", [np.ones(1, np.float32)])[0], backends=[GPU])
    except tazza.Error as error:
        if WHOLE_SET:
            raise
        pytest.skip(str(error))
    return GPU


@pytest.fixture
def expressions(gpu):
    yield gpu
    expr.set_backends(None)


# ---- Operators ----

UNARY = """Neg Abs Sign Reciprocal Sqrt Floor Ceil Round Exp Log Erf Sin Cos Tan Asin Acos Atan Sinh
    Cosh Tanh Asinh Acosh Atanh IsNaN IsInf Relu LeakyRelu ThresholdedRelu Elu Selu Celu Sigmoid
    HardSigmoid HardSwish Softplus Softsign Gelu Shrink""".split()
BINARY = "Add Sub Mul Div Mod Min Max Equal Less GreaterOrEqual PRelu".split()
BITS = "BitwiseAnd BitwiseOr BitwiseXor".split()
FORMULAS = [
    *((op, ["float32"], {}) for op in UNARY),
    *((op, [t], {}) for op in ("Sigmoid", "Gelu") for t in ("float16", "float64")),
    *((op, [t, t], {}) for op in BINARY for t in ("float32", "int32")),
    *((op, [t, t], {}) for op in ("Mul", "Div", "Mod") for t in ("int8", "uint16", "uint64")),
    *((op, ["int16", "int16"], {}) for op in BITS),
    *((op, [t], {}) for op in ("Abs", "Sign", "BitwiseNot") for t in ("int64", "uint8")),
    *(("Mod", [t, t], {"fmod": 1}) for t in ("float32", "int64")),
    *(
        ("BitShift", [t, t], {"direction": d})
        for t in ("uint8", "int64")
        for d in ("LEFT", "RIGHT")
    ),
    *(("Pow", ["float32", t], {}) for t in ("float32", "int32")),
    *(("Cast", ["float32"], {"to": to}) for to in (2, 6, 7, 9, 10, 13, 16)),
    *(("Cast", [t], {"to": 1}) for t in ("int64", "float16", "bool")),
    ("Gelu", ["float32"], {"approximate": "tanh"}),
    ("IsInf", ["float32"], {"detect_negative": 0}),
]


@pytest.mark.parametrize(("op", "dtypes", "attributes"), share(FORMULAS, 2), ids=str)
def test_formulas(gpu, op, dtypes, attributes):
    """On every pair of small and extreme values, each to its own relative error."""
    inputs = [np.concatenate([extremes(t), np.unique(numbers(0, 40, t))]) for t in dtypes]
    if len(inputs) == 2:
        inputs[0] = inputs[0][:, None]
        if op in ("Div", "Mod") and inputs[1].dtype.kind in "iu":
            inputs[1] = inputs[1][inputs[1] != 0]
    model, feeds = op_model(op, inputs, **attributes)
    (got,), (want,) = (run_tazza(model, feeds, backends=[name]) for name in (gpu, "ref"))
    assert got.dtype == want.dtype
    if want.dtype.kind in "biu":
        np.testing.assert_array_equal(got, want)
    else:
        rtol = {"float64": 1e-11, "float32": 2e-5}.get(want.dtype.name, 1e-3)
        least = 2.0**-24 if want.dtype == np.float16 else 1e-30  # one unit; some devices flush
        np.testing.assert_allclose(got.astype(float), want.astype(float), rtol, least)


def test_log_softmax_keeps_small_terms(gpu):
    model, feeds = op_model("LogSoftmax", [np.array([[0, -20, -21], [3, 3, 2]], np.float32)])
    (got,), (want,) = (run_tazza(model, feeds, backends=[name]) for name in (gpu, "ref"))
    np.testing.assert_allclose(got, want, 1e-5)


def test_bad_data_is_refused(gpu):
    table = np.arange(12, dtype=np.float32).reshape(4, 3)
    node = helper.make_node("Gather", ["table", "ids"], ["y"], name="words")
    model = make_model([node], {"ids": ("int64", ["N"])}, ["y"], {"table": table})
    session = tazza_session(model, backends=[gpu])
    for bad in (4, -5, 2**40):
        with pytest.raises(tazza.Error, match=f'Gather "words": index {bad} is out of range'):
            session.run(None, {"ids": np.array([0, bad, 1])})
        assert_close(session.run(None, {"ids": np.array([3, -4])}), [table[[3, -4]]], 0)


@only_in_whole_set
def test_division_by_zero_is_refused(gpu):
    model, feeds = op_model("Div", [np.array([[6], [7]], np.int32), np.array([1, 0], np.int32)])
    with pytest.raises(tazza.Error, match="Div: integer division by zero"):
        run_tazza(model, feeds, backends=[gpu])


# ---- Graphs ----


def test_a_graph_split_with_the_cpu(gpu):
    """Values cross both ways, one is read on both sides, and NonZero cuts the plan in two."""
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        split (float[N, 8] x, float[8, 8] w) => (float[N, 8] y, float[N, 8] c, int64[2, M] at) {
            p = MatMul(x, w)
            h = Relu(p)
            one = Constant<value_int = 1>()
            c = CumSum(h, one)
            at = NonZero(x)
            q = MatMul(c, w)
            g = Relu(q)
            r = MatMul(h, w)
            k = Relu(r)
            y = Einsum<equation = "ij,ij->ij">(g, k)
        }""")
    session = tazza_session(model, backends=[gpu, "cpu"])
    nodes = session.placement(detailed=True)
    assert {node.backend for node in nodes if node.op in ("MatMul", "Relu")} == {gpu}
    (elsewhere,) = (node for node in nodes if node.op == "CumSum")
    assert elsewhere.reason.startswith(f"{gpu}: it has no kernel for CumSum on float32")
    for rows in (9, 70, 0, 9):
        feeds = {"x": numbers(0, (rows, 8), "float32"), "w": numbers(2, (8, 8), "float32")}
        assert_close(session.run(None, feeds), run_tazza(model, feeds, backends=["ref"]))


@only_in_whole_set
@pytest.mark.parametrize("name", ["resnet50", "mobilenet_v2", "minilm"])
def test_benchmark_graphs(gpu, name, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    graphs = importlib.import_module("graphs")
    path, feeds = str(graphs.path(name)), graphs.feeds(name)
    got = run_tazza(path, feeds, backends=[gpu])  # so that no other back end can help
    assert_close(got, run_ort(path, feeds), 1e-4)


@only_in_whole_set
@pytest.mark.parametrize(
    "case", [c for c in (ROOT / "tests/outside_cases.txt").read_text().split() if c[:5] == "onnx/"]
)
def test_outside_models(gpu, shared, case):
    command("check", shared / case, "--backends", f"{gpu},cpu")


# ---- No device ----


def test_a_missing_driver(tmp_path):
    model = save_model(tmp_path / "model.onnx", "Relu", {"x": ("float32", [2])})
    np.save(tmp_path / "x.npy", np.array([-1, 2], np.float32))
    (tmp_path / "none").mkdir()
    env = os.environ | {"OCL_ICD_VENDORS": str(tmp_path / "none"), "OCL_ICD_FILENAMES": ""}
    run = ["run", model, tmp_path / "x.npy", "-o", tmp_path, "--backends"]

    message = command(*run, "opencl", status=1, env=env).stderr
    assert "opencl: it is not available (no OpenCL driver" in message
    assert "the other back ends take over" in command(*run, "opencl,cpu", env=env).stderr
    assert np.load(tmp_path / "0.npy").tolist() == [0, 2]
    report = command("inspect", model, "--json", "--backends", "opencl,cpu", env=env).stdout
    assert "opencl: it is not available (no OpenCL driver" in report


def test_a_wrong_device(gpu, tmp_path):
    model = save_model(tmp_path / "model.onnx", "Relu", {"x": ("float32", [2])})
    name = gpu.partition(":")[0]
    assert "device 99" in refusal("bench", model, "--backends", f"{name}:99")
    with pytest.warns(UserWarning, match="device 99"):
        assert tazza.InferenceSession(model, backends=[f"{name}:99", "cpu"]).placement()["cpu"] == 1
    with pytest.raises(tazza.Error, match="first"):
        tazza.InferenceSession(model, backends=[f"{name}:first", "cpu"])


# ---- Expressions ----


@pytest.mark.parametrize("seed", share(range(60), 2))
def test_expressions(expressions, seed):
    rng = random.Random(seed)
    while True:  # until one has work for the device
        x = draw_tensor(rng, draw_shape(rng), draw_dtype(rng))
        y = Grower(rng).grow(x, rng.choice([2, 3, 4, 6]))
        got, want = (draw_array(rng, y.eager.shape, y.eager.dtype.name) for _ in range(2))
        expr.set_backends(["ref"])
        expr.tensor(want)[...] = y.lazy
        expr.set_backends([expressions, "cpu"])
        expr.tensor(got)[...] = y.lazy
        assert_same(got, want)
        if expr.steps(expressions) and got.size:
            break


def test_an_expression_that_reads_its_target(expressions):
    expr.set_backends(expressions)
    for size in (5, 300_000):
        values = np.arange(size, dtype=np.float32)
        expected = np.concatenate([[0], values[:-1] * 2 + values[1:]])
        x = expr.tensor(values)
        x[1:] = x[:-1] * 2 + x[1:]
        assert (values == expected).all()
    assert (expr.steps(expressions), expr.steps("cpu")) == (1, 0)


def test_choosing_the_back_ends_of_expressions():
    x = expr.tensor(np.ones(3, np.float32))
    try:
        expr.set_backends("ref")
        with pytest.raises(tazza.Error, match='no back end "abacus"'):
            expr.set_backends(["abacus", "cpu"])
        assert np.asarray(x + x).tolist() == [2, 2, 2]
        assert (expr.steps("ref"), expr.steps("cpu")) == (1, 0)
        expr.set_backends("opencl:99")
        with pytest.raises(tazza.Error, match="opencl:99: it is not available"):
            np.asarray(x + x)
    finally:
        expr.set_backends(None)
    assert np.asarray(x + x).tolist() == [2, 2, 2]
    assert (expr.steps("ref"), expr.steps("cpu")) == (0, 1)
