"""Making a session, and what it says of its model. ONNX Runtime is the oracle."""

import gc
import os
import pickle
import subprocess
import sys
import threading

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper
from support import assert_close, make_model, ort_session, run_ort, tazza_session

import tazza

X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2
WEIGHT = np.linspace(-1, 1, 3 * 400, dtype=np.float32).reshape(3, 400)


def layer():
    """y = relu(x @ w + b), where a run may override b."""
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["product"]),
        helper.make_node("Add", ["product", "b"], ["sum"]),
        helper.make_node("Relu", ["sum"], ["y"]),
    ]
    inputs = {"b": ("float32", [400]), "x": ("float32", ["batch", 3])}
    outputs = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", 400])
        for name in ("y", "sum")
    ]
    return make_model(nodes, inputs, outputs, {"w": WEIGHT, "b": WEIGHT[0]})


def check_layer(session):
    total = X @ WEIGHT + WEIGHT[0]
    assert_close(session.run(None, {"x": X}), [np.maximum(total, 0), total])


def described(ports):
    return [(port.name, port.type, port.shape) for port in ports]


@pytest.fixture
def path(tmp_path):
    onnx.save(layer(), tmp_path / "modèle.onnx")
    return tmp_path / "modèle.onnx"


@pytest.mark.parametrize(
    "source",
    [
        str,
        lambda path: path,
        lambda path: path.read_bytes(),
        lambda path: bytearray(path.read_bytes()),
        lambda path: memoryview(path.read_bytes()),
        lambda path: path.rename(path.with_name(os.fsdecode(b"\xff.onnx"))),
    ],
)
def test_sources(path, source):
    session = tazza.InferenceSession(source(path))
    gc.collect()
    check_layer(session)


def test_file_may_be_overwritten(path):
    session = tazza.InferenceSession(path)
    path.write_bytes(bytes(path.stat().st_size))
    check_layer(session)


@pytest.mark.parametrize(
    "keywords",
    [
        {"threads": 1},
        {"threads": np.int64(2), "backends": ["cpu", "ref"], "precision": "f32"},
        {"backends": "ref"},
        {"map_weights": True},
        {"plan_cache_size": 1},
        {"providers": [("CPUExecutionProvider", {})], "disabled_optimizers": ["NchwcTransformer"]},
        {"providers": ["CPUExecutionProvider"], "provider_options": [{}]},
        {"sess_options": onnxruntime.SessionOptions()},
    ],
)
def test_keywords(path, keywords):
    check_layer(tazza.InferenceSession(path, **keywords))


def test_other_providers_warn(path):
    with pytest.warns(UserWarning, match="CUDAExecutionProvider is not available"):
        session = tazza.InferenceSession(path, None, ["CUDAExecutionProvider"], [{"device_id": 99}])
    assert (
        session.get_providers() == tazza.get_available_providers()[-1:] == ["CPUExecutionProvider"]
    )


def test_external_weights(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(layer(), path, save_as_external_data=True, location="weights.bin")
    check_layer(tazza.InferenceSession(path))
    check_layer(tazza.InferenceSession(path.read_bytes(), weights_folder=tmp_path))
    options = tazza.SessionOptions()
    key = "session.model_external_initializers_file_folder_path"
    options.add_session_config_entry(key, str(tmp_path))
    check_layer(tazza.InferenceSession(path.read_bytes(), options))
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(FileNotFoundError, match="weights.bin"):
        tazza.InferenceSession(path)


@pytest.mark.parametrize(
    ("source", "keywords", "kind", "message"),
    [
        ("absent.onnx", {}, FileNotFoundError, "absent.onnx"),
        (".", {}, OSError, "folder"),
        ("a\0b", {}, ValueError, "NUL"),
        (b"", {}, ValueError, "empty"),
        (layer().SerializeToString()[:-99], {}, ValueError, "cut"),
        (layer(), {}, TypeError, "SerializeToString"),
        (3, {}, TypeError, "path or bytes"),
        (None, {"threads": -1}, ValueError, "threads: found -1"),
        (None, {"threads": 2**40}, ValueError, "threads: found"),
        (None, {"threads": "2"}, TypeError, "threads: found '2'"),
        (None, {"backends": ["tpu"]}, tazza.Error, "tpu"),
        (None, {"backends": [1]}, TypeError, "backends"),
        (None, {"precision": "f7"}, tazza.Error, "f7"),
        (None, {"precision": 32}, TypeError, "precision"),
        (None, {"sess_options": ["CPUExecutionProvider"]}, TypeError, "SessionOptions"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(path, source, keywords, kind, message):
    with pytest.raises(kind, match=message) as caught:
        tazza.InferenceSession(path if source is None else source, **keywords)
    assert isinstance(caught.value, tazza.Error)
    copy = pickle.loads(pickle.dumps(caught.value))  # as multiprocessing does
    assert (type(copy), str(copy)) == (caught.type, str(caught.value))


@pytest.mark.parametrize("method", ["get_inputs", "get_outputs", "get_overridable_initializers"])
def test_ports(method):
    ours, theirs = tazza_session(layer()), ort_session(layer())
    assert described(getattr(ours, method)()) == described(getattr(theirs, method)())


def test_ports_of_every_kind():
    tensor = helper.make_tensor_type_proto(TensorProto.INT64, [None, 0, "n"])
    inputs = {
        "tensor": tensor,
        "scalar": ("float64", []),
        "any rank": (object, None),
        "list": helper.make_sequence_type_proto(tensor),
        "optional": helper.make_optional_type_proto(tensor),
        "map": helper.make_map_type_proto(
            TensorProto.STRING, helper.make_tensor_type_proto(TensorProto.FLOAT, [])
        ),
    }
    model = make_model([helper.make_node("Neg", ["scalar"], ["y"])], inputs, ["y"])
    expected = described(ort_session(model).get_inputs())
    assert described(tazza_session(model).get_inputs()) == expected


def test_metadata():
    model = layer()
    model.producer_name, model.domain, model.doc_string = "maker", "org.example", "A layer"
    model.model_version, model.graph.doc_string = 2**40, "Its graph"
    helper.set_model_props(model, {"names": "{0: 'café'}", "empty": ""})
    theirs = ort_session(model).get_modelmeta()
    fields = [name for name in dir(theirs) if not name.startswith("_")]
    expected = {field: getattr(theirs, field) for field in fields}
    assert vars(tazza_session(model).get_modelmeta()) == {**expected, "signatures": []}


@pytest.mark.parametrize("name", ["SessionOptions", "RunOptions"])
def test_options_have_the_same_defaults(name):
    ours, theirs = getattr(tazza, name)(), getattr(onnxruntime, name)()
    for field, value in vars(ours).items():
        if not field.startswith("_"):
            assert value == getattr(getattr(theirs, field), "value", getattr(theirs, field))


@pytest.mark.parametrize("name", ["GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"])
def test_enums(name):
    for member in getattr(tazza, name):
        assert member.value == getattr(getattr(onnxruntime, name), member.name).value


def test_optimization_can_be_disabled():
    nodes = [helper.make_node("Exp", ["c"], ["e"]), helper.make_node("Mul", ["x", "e"], ["y"])]
    model = make_model(nodes, {"x": X}, ["y"], {"c": X})
    options = tazza.SessionOptions()
    options.graph_optimization_level = tazza.GraphOptimizationLevel.ORT_DISABLE_ALL
    assert tazza_session(model, backends=["ref"], sess_options=options).placement() == {"ref": 2}
    assert tazza_session(model, backends=["ref"]).placement() == {"ref": 1}


def test_options_with_visible_effects(path, tmp_path):
    options = tazza.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    options.add_free_dimension_override_by_name("batch", 2)
    session = tazza.InferenceSession(path, options)
    assert session.get_session_options() is options
    assert session.get_inputs()[0].shape == [2, 3]
    check_layer(ort_session(options.optimized_model_filepath))


def test_options_that_would_change_results_are_refused():
    with pytest.raises(NotImplementedError, match="initializer 'w'"):
        tazza.SessionOptions().add_initializer("w", tazza.OrtValue.ortvalue_from_numpy(X))


def test_overriding_an_initializer():
    feeds = {"x": X, "b": WEIGHT[1]}
    session = tazza_session(layer())
    assert_close(session.run(None, feeds), run_ort(layer(), feeds))
    check_layer(session)


def test_subclass(path):
    class Predictor(tazza.InferenceSession):
        def __init__(self):
            with pytest.raises(tazza.Error, match="has no model"):
                self.run(None, {})
            super().__init__(path)

    session = Predictor()
    with pytest.raises(tazza.Error, match="already has a model"):
        tazza.InferenceSession.__init__(session, path)
    check_layer(session)


@pytest.mark.parametrize(("feeds", "count", "error"), [({"x": X}, 2, ""), ({}, 0, "missing")])
def test_run_async(feeds, count, error):
    calls, done = [], threading.Event()

    def callback(*args):
        calls.append(args)
        done.set()

    tazza_session(layer()).run_async(None, feeds, callback, "mine")
    done.wait()
    ((outputs, user_data, message),) = calls
    assert (len(outputs), user_data, message.partition(" ")[0]) == (count, "mine", error)


def test_import_is_light():
    code = "import sys, tazza; print({'numpy', 'ml_dtypes', 'onnx'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_large_table_is_copied_whole_out_of_its_file(tmp_path):
    table = np.arange(1_300_003, dtype=np.int32)  # some pieces, of which the last is short
    rows = np.arange(table.size)
    node = helper.make_node("Gather", ["table", "rows"], ["y"])
    onnx.save(make_model([node], {"rows": rows}, ["y"], {"table": table}), tmp_path / "m.onnx")
    session = tazza.InferenceSession(tmp_path / "m.onnx", threads=2)
    (tmp_path / "m.onnx").write_bytes(b"")
    assert_close(session.run(None, {"rows": rows}), [table])
