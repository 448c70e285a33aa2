"""A pytest plug-in that keeps the small models of our own tests as seeds, in $TAZZA_FUZZ_SEEDS."""

import hashlib
import os
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
import tflite_seeds
from onnx import numpy_helper

import tazza
from tazza import _core, _session

LARGEST = 12000  # bytes
WEIGHTS_MARK = b"\n--weights--\n"
# The tests that build their own models, and build the same ones every time.
RECORDED = re.compile(
    r"test_(ops_\w+|\w+_ops|tflite_\w+|onnx_(gradient|reader|upgrades)|caffe2_(cases|nets)"
    r"|armnn_layers|control|odd_models|own_operators|passes|quantized_models|shapes)"
)


def keep(target, content, kind=None):
    """Of each kind, the first in each file of tests is kept: the files run side by side."""
    file = os.environ.get("PYTEST_CURRENT_TEST", "").partition("::")[0]
    name = hashlib.sha1(content if kind is None else repr((file, kind)).encode()).hexdigest()
    path = Path(os.environ["TAZZA_FUZZ_SEEDS"]) / target / name[:16]
    if len(content) <= LARGEST and not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def kind_of(model):
    def describe(node):
        attributes = [(a.name, a.s) for a in node.attribute]
        return node.op_type, [bool(name) for name in node.input], len(node.output), attributes

    graph = model.graph
    types = [port.type.tensor_type.elem_type for port in graph.input]
    versions = [entry.version for entry in model.opset_import]
    return [describe(node) for node in graph.node], types, versions, len(model.functions)


def keep_unranked(model):
    """Inference then checks little, which the passes must not count on."""
    for port in model.graph.input:
        if port.type.HasField("tensor_type"):
            port.type.tensor_type.ClearField("shape")
    keep("onnx", model.SerializeToString(), ("unranked", kind_of(model)))


def keep_onnx(content, feeds):
    """Also with constants for all inputs but the first: made-up ones would seldom be valid."""
    model = onnx.load_from_string(content)
    keep("onnx", content, kind_of(model))
    if len(model.graph.node) > 1:
        keep_unranked(onnx.load_from_string(content))
    for port in model.graph.input[1:]:
        value = feeds.get(port.name)
        if isinstance(value, np.ndarray) and value.nbytes < LARGEST and value.dtype.kind in "biuf":
            native = value.astype(value.dtype.newbyteorder("="))
            model.graph.initializer.append(numpy_helper.from_array(native, port.name))
            model.graph.input.remove(port)
    keep("onnx", model.SerializeToString(), kind_of(model))


def keep_caffe2(nets):
    from google.protobuf import text_format

    from tazza.caffe2.caffe2_pb2 import NetDef

    try:
        parsed = [text_format.Parse(net.decode(), NetDef()) for net in nets]
    except (text_format.ParseError, UnicodeError):
        keep("caffe2", WEIGHTS_MARK.join(nets))
        return
    kind = [(op.type, len(op.input), [a.name for a in op.arg]) for op in parsed[0].op]
    keep("caffe2_text", WEIGHTS_MARK.join(nets), kind)
    keep("caffe2", WEIGHTS_MARK.join(net.SerializeToString() for net in parsed), kind)


@pytest.fixture(autouse=True)
def recording(request):
    if "shared" in request.fixturenames or not RECORDED.fullmatch(request.path.stem):
        yield
        return
    read, run, pending = _session.read_model, tazza.InferenceSession.run, []

    def read_and_keep(source, settings):
        model = read(source, settings)
        pending.clear()
        if isinstance(source, bytes) and len(source) <= LARGEST:
            parts = [source, *filter(None, [settings.get("weights_bytes")])]
            target = _core.model_property(model, "format").lower()
            if target == "onnx":
                pending.append(source)
            elif target == "caffe2":
                keep_caffe2(parts)
            elif target == "tflite":
                for content, kind in tflite_seeds.variants(source):
                    keep(target, content, kind)
            else:
                keep(target, WEIGHTS_MARK.join(parts), request.node.name)
        return model

    def run_and_keep(self, *arguments, **keywords):
        results = run(self, *arguments, **keywords)
        if pending and arguments[1:] and isinstance(arguments[1], dict):
            keep_onnx(pending.pop(), arguments[1])
        return results

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_session, "read_model", read_and_keep)
        patch.setattr(tazza.InferenceSession, "run", run_and_keep)
        yield
