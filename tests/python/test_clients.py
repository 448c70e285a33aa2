"""Tazza in the place of ONNX Runtime, under packages that know nothing of it.

`make test-clients` installs the published ones.
"""

import importlib.util
import os
import pickle
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import helper
from support import ROOT, assert_close, make_model, ort_session

import tazza

ON_TAZZA = ["-m", "tazza.onnxruntime"]
# Magika's model magnifies rounding: its float32 and float64 runs differ by 6e-4.
TOLERANCES = {"magika": 1e-3}


def python(*words, status=0):
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True, timeout=600)
    assert done.returncode == status, done.stderr
    return done


@pytest.mark.parametrize(
    "client", ["magika", "rapidocr", "silero_vad", "faster_whisper", "fastembed", "piper"]
)
def test_a_client_gives_the_same_answers(client, tmp_path):
    if not importlib.util.find_spec(client):
        pytest.skip(f"{client} is not installed; `make test-clients` installs it")
    answers = {}
    for launcher in ([], ON_TAZZA):
        python(*launcher, ROOT / "tests/python/clients.py", client, tmp_path / "answers")
        engine, answers[engine] = pickle.loads((tmp_path / "answers").read_bytes())
    assert_close(answers["tazza"], answers["onnxruntime"], TOLERANCES.get(client, 1e-4))


def test_the_launcher_reaches_children_and_passes_on_arguments_and_status(tmp_path):
    child = "from onnxruntime import InferenceSession as s; print(s.__module__)"
    (tmp_path / "program.py").write_text(
        "import subprocess, sys\n"
        f"subprocess.run([sys.executable, '-c', {child!r}])\n"
        "sys.exit(int(sys.argv[1]))"
    )
    assert python(*ON_TAZZA, tmp_path / "program.py", "3", status=3).stdout == "tazza._session\n"
    assert python(*ON_TAZZA, status=2).stderr.startswith("usage:")


@pytest.mark.parametrize(
    "standing_in",
    ["import tazza.onnxruntime; tazza.onnxruntime.install()", "sys.modules['onnxruntime'] = tazza"],
)
def test_exceptions_are_caught_by_their_old_names(standing_in):
    code = f"""
import sys, tazza
{standing_in}
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidProtobuf
try:
    onnxruntime.InferenceSession(b"no model")
except onnxruntime.capi.onnxruntime_pybind11_state.NoSuchFile:
    pass
except InvalidProtobuf as error:
    print(type(error).__name__)
"""
    assert python("-c", code).stdout == "InvalidModel\n"


def test_the_tools_of_an_installed_onnxruntime_run_on_tazza():
    code = """
import onnxruntime.quantization.quant_utils as tools, onnxruntime, tazza
print(tools.InferenceSession is tazza.InferenceSession, onnxruntime.__version__ >= "1.19")
"""
    assert python(*ON_TAZZA, "-c", code).stdout == "True True\n"


def test_it_is_too_late_to_install_once_the_real_one_is_imported():
    import onnxruntime  # noqa: F401

    from tazza.onnxruntime import install

    with pytest.raises(ImportError, match="already imported"):
        install()


def relu(dimensions):
    port = ("float32", dimensions)
    output = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, dimensions)
    return make_model([helper.make_node("Relu", ["x"], ["y"])], {"x": port}, [output])


def test_open_dimensions_keep_the_names_that_the_file_gives():
    """InsightFace takes a dimension for open only if it is a string, and its files say "?"."""
    model = relu(["None", 3, "?", "?", None, "p2o.Dim.0", "batch size", -1])
    ours, theirs = tazza.InferenceSession(model.SerializeToString()), ort_session(model)
    assert ours.get_inputs()[0].shape == theirs.get_inputs()[0].shape
    assert ours.get_outputs()[0].shape == theirs.get_outputs()[0].shape


class Reopening(tazza.InferenceSession):
    """Pickles itself as InsightFace's sessions do, by attributes that Optimum reads too."""

    def __getstate__(self):
        return self._model_path, self._providers, self._provider_options

    def __setstate__(self, state):
        path, providers, options = state
        self.__init__(path, providers=providers, provider_options=[options[p] for p in providers])


def test_a_subclass_can_open_its_file_again(tmp_path):
    onnx.save(relu([2]), tmp_path / "relu.onnx")
    session = pickle.loads(pickle.dumps(Reopening(tmp_path / "relu.onnx")))
    assert session._model_path == os.fspath(tmp_path / "relu.onnx")
    assert session.run(None, {"x": np.float32([-1, 2])})[0].tolist() == [0, 2]
