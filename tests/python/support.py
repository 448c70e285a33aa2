"""Builds small ONNX models, and runs them on Tazza and on ONNX Runtime."""

import os
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import tazza

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TAZZA_BUILD", ROOT / "build")).resolve()
COMMAND = BUILD / "tazza"

# Error over the largest finite value. Other types must match exactly.
TOLERANCES = {
    "float16": 2e-3,
    "bfloat16": 1.6e-2,
    "float32": 1e-5,
    "complex64": 1e-5,
    "float64": 1e-7,
    "complex128": 1e-7,
}
DOMAIN_VERSIONS = {"ai.onnx.ml": 3}


def value_info(name, spec):
    """Describes an array, a list of arrays, a (dtype, shape) pair or an onnx.TypeProto."""
    if isinstance(spec, onnx.TypeProto):
        return helper.make_value_info(name, spec)
    if isinstance(spec, list):
        return helper.make_tensor_sequence_value_info(name, element_type(spec[0].dtype), None)
    dtype, shape = spec if isinstance(spec, tuple) else (spec.dtype, spec.shape)
    return helper.make_tensor_value_info(name, element_type(dtype), shape)


def element_type(dtype):
    if isinstance(dtype, int):
        return dtype
    if np.dtype(dtype).kind in "OSU":
        return onnx.TensorProto.STRING
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def make_model(nodes, inputs, outputs, initializers=None, opset=21):
    """A ModelProto.

    `inputs` maps names to what value_info takes, and `initializers` names to arrays. `outputs`
    lists names, or ValueInfoProtos. `opset` is the default domain's, or a dict by domain.
    """
    graph = helper.make_graph(
        nodes,
        "test",
        [value_info(name, spec) for name, spec in inputs.items()],
        [helper.make_empty_tensor_value_info(o) if isinstance(o, str) else o for o in outputs],
        [numpy_helper.from_array(np.asarray(a), name) for name, a in (initializers or {}).items()],
    )
    versions = {"": 21} | {n.domain: DOMAIN_VERSIONS.get(n.domain, 1) for n in nodes if n.domain}
    versions |= opset if isinstance(opset, dict) else {"": opset}
    imports = [helper.make_opsetid(domain, version) for domain, version in versions.items()]
    # Before IR version 4, every initializer had to be an input too.
    ir_version = max(helper.find_min_ir_version_for(imports, ignore_unknown=True), 4)
    return helper.make_model(graph, opset_imports=imports, ir_version=ir_version)


def source_of(model):
    return model.SerializeToString() if isinstance(model, onnx.ModelProto) else model


def tazza_session(model, **session_keywords):
    return tazza.InferenceSession(source_of(model), **session_keywords)


def ort_session(model):
    """With optimisation off, since ONNX Runtime's rewrites have faults of their own."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(source_of(model), options, ["CPUExecutionProvider"])


def run_tazza(model, feeds, **session_keywords):
    return tazza_session(model, **session_keywords).run(None, feeds)


def run_ort(model, feeds):
    arrays = {name: np.asarray(v) if isinstance(v, np.generic) else v for name, v in feeds.items()}
    return ort_session(model).run(None, arrays)


def assert_close(got, expected, tolerance=None):
    """Compares arrays, or lists and dicts of them. Types, shapes and NaNs must match."""
    if expected is None:
        assert got is None
    elif isinstance(expected, dict):
        assert got.keys() == expected.keys()
        values = [np.array([side[key] for key in expected]) for side in (got, expected)]
        assert_close(*values, TOLERANCES["float32"] if tolerance is None else tolerance)
    elif isinstance(expected, (list, tuple)):
        assert isinstance(got, (list, tuple))
        assert len(got) == len(expected)
        for got_item, expected_item in zip(got, expected, strict=True):
            assert_close(got_item, expected_item, tolerance)
    else:
        _assert_arrays_close(np.asarray(got), np.asarray(expected), tolerance)


def _assert_arrays_close(got, expected, tolerance):
    assert got.shape == expected.shape
    if expected.dtype.kind in "OU":
        assert got.tolist() == expected.tolist()
        return
    assert got.dtype == expected.dtype
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(got, expected)
        return
    if tolerance is None:
        tolerance = TOLERANCES.get(expected.dtype.name, 0)
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    got, expected = got.astype(wide), expected.astype(wide)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance * largest)


def op_model(op_type, inputs, n_outputs=1, opset=21, domain="", **attrs):
    """A model of one node, and its feeds. `inputs` is a list or a dict; None leaves one out."""
    if not isinstance(inputs, dict):
        inputs = {f"x{i}": value for i, value in enumerate(inputs)}
    names = ["" if value is None else name for name, value in inputs.items()]
    feeds = {name: value for name, value in inputs.items() if value is not None}
    outputs = [f"y{i}" for i in range(n_outputs)]
    node = helper.make_node(op_type, names, outputs, domain=domain, **attrs)
    return make_model([node], feeds, outputs, opset=opset), feeds


def check_op(op_type, inputs, n_outputs=1, opset=21, domain="", **attrs):
    """Checks one node against ONNX Runtime, by default and on `ref`, and returns its outputs."""
    model, feeds = op_model(op_type, inputs, n_outputs, opset, domain, **attrs)
    expected = run_ort(model, feeds)
    assert_close(run_tazza(model, feeds, backends=["ref"]), expected)
    got = run_tazza(model, feeds)
    assert_close(got, expected)
    return got
