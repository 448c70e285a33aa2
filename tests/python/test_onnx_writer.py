"""tazza convert: what it writes passes ONNX's checker, and gives the same results."""

import os

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx.parser import parse_model
from onnx_cases import FAILURES, convert, converted, folder_case, node_cases
from support import assert_close, make_model, op_model, ort_session, run_ort, run_tazza

import tazza.backend

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def opset_of(model):
    return {entry.domain: entry.version for entry in model.opset_import}[""]


def passes_on_onnx_runtime(case, model):
    try:
        session = ort_session(model)
        names = [port.name for port in session.get_inputs()]
        for inputs, expected in case.data_sets:
            arrays = [np.asarray(v) if isinstance(v, np.generic) else v for v in inputs]
            case.check(session.run(None, dict(zip(names, arrays, strict=True))), expected)
    except Exception:
        return False
    return True


# An expanded case is the same computation in plain operators, which other cases cover.
CASES = [c for c in node_cases() if "_expanded" not in c.name and c.name not in FAILURES]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node_cases(case):
    model = converted(case.model)
    for inputs, expected in case.data_sets:
        case.check(tazza.backend.run_model(model, inputs, backends=["ref"]), expected)
    assert passes_on_onnx_runtime(case, model) or not passes_on_onnx_runtime(case, case.model)


def test_outside_models(shared):
    folders = sorted(path.parent for path in shared.glob("onnx/*/*/model.onnx"))
    assert folders
    for folder in folders:
        case = folder_case(folder)
        names = [port.name for port in ort_session(case.model).get_inputs()]
        feeds = dict(zip(names, case.data_sets[0][0], strict=True))
        assert_close(run_ort(converted(case.model), feeds), run_ort(case.model, feeds), 1e-4)


@pytest.mark.parametrize(
    ("op", "inputs", "opset", "attrs", "expected"),
    [
        ("Relu", [X], 29, {}, 13),
        ("Relu", [X.astype(np.int32)], 29, {}, 14),
        ("Clip", [X], 6, {"min": 0.0, "max": 6.0}, 13),
        ("Shape", [X], 29, {"start": 0}, 13),
        ("Shape", [X], 29, {"start": 1}, 15),
        ("ReduceMean", [X], 11, {"axes": [1]}, 18),
        ("Gemm", [X, X.T], 29, {}, 13),
        ("Gemm", [X[None], X.T], 29, {}, 29),
    ],
)
def test_the_lowest_opset_is_chosen(op, inputs, opset, attrs, expected):
    assert opset_of(converted(op_model(op, inputs, 1, opset, **attrs)[0])) == expected


def test_names_and_metadata_are_kept():
    model = parse_model(
        """<ir_version: 8, opset_import: ["": 11], producer_name: "maker", producer_version: "2",
            domain: "org.example", model_version: 7, doc_string: "text",
            metadata_props: ["labels": "a,b"]>
        net (float[N, 3] x, float[3] w) => (float[N, 3] y, float[N, 3] x) <float[3] w = {1, 2, 3}> {
            [product] hidden = Mul(x, w)  [last] y = Softmax(hidden) }"""
    )
    model.graph.doc_string = "more text"
    result = converted(model)
    for field in "producer_name producer_version domain model_version doc_string".split():
        assert getattr(result, field) == getattr(model, field)
    assert result.metadata_props == model.metadata_props
    for field in ("name", "doc_string", "input", "output"):
        assert getattr(result.graph, field) == getattr(model.graph, field)
    assert [(n.name, *n.output) for n in result.graph.node] == [
        ("product", "hidden"),
        ("last", "y"),
    ]
    for feeds in ({"x": X}, {"x": X, "w": X[1]}):
        assert_close(run_ort(result, feeds), run_ort(model, feeds))


def test_subgraphs_and_functions():
    """Inner names that hide outer ones, an outer value as a result, and a branch never taken."""
    model = parse_model(
        """<ir_version: 8, opset_import: ["": 11, "f": 1]>
        g (float[2, 3] x, bool c) => (float[2, 3] y, float[2, 3] z) {
            a = f.Twice(x)  b = f.Twice(a)  no = Constant<value = bool {0}>()
            y = If(c) <then_branch = t () => (float[2, 3] b) {},
                       else_branch = e () => (float[2, 3] a) { a = Softmax<axis = 0>(x) }>
            z = If(no) <then_branch = t () => (float[2, 3] r) { r = Softmax<axis = 0>(a) },
                        else_branch = e () => (float[2, 3] r) { r = Neg(a) }> }
        <domain: "f", opset_import: ["": 11]> Twice (p) => (q) { [add] q = Add(p, p) }"""
    )
    result = converted(model)
    softmax = np.exp(X) / np.exp(X).sum()
    for c, y in ((True, 4 * X), (False, softmax)):
        assert_close(run_ort(result, {"x": X, "c": np.array(c)}), [y, -2 * X])


def test_a_signal_without_its_last_axis():
    model, feeds = op_model("STFT", [X, np.int64(1), X[0, 1:]], 1, 17)
    assert_close(run_ort(converted(model), feeds), run_tazza(model, feeds))


def test_a_failure_leaves_no_file(tmp_path):
    source = tmp_path / "model.onnx"
    source.write_bytes(op_model("Neg", [X])[0].SerializeToString())
    (tmp_path / "taken").mkdir()
    for target in ("taken", "missing/out.onnx"):
        result = convert(source, tmp_path / target)
        assert result.returncode == 1
        assert target in result.stderr
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["model.onnx", "taken"]


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


LARGE = (1 << 31) + 4096


@pytest.fixture
def large_model(tmp_path):
    """Its one tensor is in the file itself, which no protobuf library writes, and mostly a hole."""
    size = LARGE
    gather = helper.make_node("Gather", ["w", "i"], ["y"])
    model = make_model([gather], {"i": np.int64([0, 0])}, ["y"])
    graph = model.graph.SerializeToString()
    model.ClearField("graph")
    tensor = TensorProto(name="w", data_type=TensorProto.UINT8, dims=[size]).SerializeToString()
    tensor += b"\x4a" + varint(size)  # raw_data
    graph += b"\x2a" + varint(len(tensor) + size) + tensor  # initializer
    source = tmp_path / "large.onnx"
    with source.open("wb") as file:
        file.write(model.SerializeToString() + b"\x3a" + varint(len(graph) + size) + graph + b"\5")
        file.seek(size - 2, 1)
        file.write(b"\7")
    return source


def ends_of(path):
    return run_tazza(path, {"i": np.int64([0, LARGE - 1])}, map_weights=True)[0].tolist()


def test_reading_a_model_over_2_gb(large_model):
    assert ends_of(large_model) == [5, 7]


@pytest.mark.skipif(
    not os.environ.get("TAZZA_LARGE_FILES"),
    reason="TAZZA_LARGE_FILES is not set, as .ci/run sets it, so no file of 2 GB is written",
)
def test_writing_a_model_over_2_gb(large_model, tmp_path):
    target, weights = tmp_path / "out.onnx", tmp_path / "out.onnx.data"
    try:
        assert convert(large_model, target).stderr == ""
        assert weights.stat().st_size == LARGE
        onnx.checker.check_model(target, full_check=True)
        assert ends_of(target) == [5, 7]
    finally:
        weights.unlink(missing_ok=True)
