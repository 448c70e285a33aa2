"""Every writer, with no room: a clear error, the old file whole, and nothing left behind."""

import contextlib
import os
import resource
import signal
import stat
import subprocess
import threading

import numpy as np
import pytest
from command import tazza as command
from graph_text import parse
from support import COMMAND
from train_command import X, Y, save_arrays, save_linear

import tazza
from tazza.caffe2 import caffe2_pb2, core, utils, workspace

OLD = b"old"
ROOM = 16  # bytes, for each file


def fill_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (ROOM, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))


@contextlib.contextmanager
def full_disk():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    fill_disk()
    try:
        with pytest.raises(tazza.FileError, match=r"cannot write .*File too large"):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_arrays(tmp_path)
    return save_linear(tmp_path)


TRAIN = "train model.onnx --data x.npy --labels y.npy --epochs 1 -o out.onnx"


@pytest.mark.parametrize(
    ("words", "names"),
    [
        ("convert model.onnx out.onnx", "out.onnx"),
        ("run model.onnx x.npy -o .", "0.npy"),
        ("bench model.onnx --runs 1 --trace out.json", "out.json"),
        ("bench model.onnx --runs 1 --html out.html", "out.html"),
        ("inspect model.onnx --html out.html", "out.html"),
        (f"{TRAIN} --plot out.svg", "out.checkpoint.safetensors out.onnx out.svg"),
    ],
)
def test_the_command(model, words, names):
    for name in names.split():
        (model.parent / name).write_bytes(OLD)
    before = contents(model.parent)
    assert "File too large" in command(*words.split(), status=1, preexec_fn=fill_disk).stderr
    assert contents(model.parent) == before


def test_standard_output(model):
    with open("out.json", "w") as file:
        words = [COMMAND, "inspect", model, "--json"]
        done = subprocess.run(words, stdout=file, stderr=subprocess.PIPE, preexec_fn=fill_disk)
    assert done.returncode == 1 and b"cannot write the results" in done.stderr


def save_optimized(model):
    options = tazza.SessionOptions()
    options.optimized_model_filepath = "out"
    tazza.InferenceSession(model, options)


def save_blob(_):
    workspace.FeedBlob("x", X)
    workspace.RunOperatorOnce(
        core.CreateOperator("Save", "x", [], db="out", db_type="minidb", absolute_path=1)
    )


@pytest.mark.parametrize(
    "write",
    [
        lambda model: tazza.Graph.load(model).save("out"),
        lambda model: tazza.Trainer(model).save("out"),
        lambda model: tazza.Trainer(model).checkpoint("out"),
        lambda _: utils.ConvertProtoToBinary(caffe2_pb2.NetDef, "net.pbtxt", "out"),
        save_optimized,
        save_blob,
    ],
)
def test_python(model, write):
    (model.parent / "out").write_bytes(OLD)
    (model.parent / "net.pbtxt").write_text(f'name: "{"n" * ROOM}"')
    before = contents(model.parent)
    with full_disk():
        write(model)
    assert contents(model.parent) == before
    write(model)
    assert (model.parent / "out").stat().st_size > ROOM


@pytest.mark.parametrize("size", [ROOM, 1 << 20])
def test_a_transaction_keeps_the_committed_records(tmp_path, size):
    db = workspace.C.create_db("minidb", str(tmp_path / "db"), workspace.C.Mode.new)
    transaction = db.new_transaction()
    transaction.put("k", "v")
    transaction.commit()
    with full_disk():
        transaction.put("large", bytes(size))
        transaction.commit()
    del transaction
    assert (tmp_path / "db").read_bytes() == b"\1\0\0\0\1\0\0\0kv"


def test_a_file_keeps_its_permissions(model):
    model.chmod(0o600)
    tazza.Graph.load(model).save(model)
    assert stat.S_IMODE(model.stat().st_mode) == 0o600
    assert tazza.Trainer(model).step(X, Y) > 0


def test_a_pipe_is_written_to_and_not_replaced(model):
    os.mkfifo("pipe")
    received = []
    reader = threading.Thread(
        target=lambda: received.append((model.parent / "pipe").read_bytes()), daemon=True
    )
    reader.start()
    graph = tazza.Graph.load(model)
    graph.save("pipe")
    graph.save("out")
    reader.join(60)
    assert received == [(model.parent / "out").read_bytes()]
    assert (model.parent / "pipe").is_fifo()


def test_a_signal_during_a_write_leaves_no_temporary(tmp_path):
    weights = np.ones(1 << 21, np.float32)
    model = parse("g (float[1] x) => (y) { y = Add(x, w) }", w=weights)
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    with subprocess.Popen([COMMAND, "convert", tmp_path / "m.onnx", tmp_path / "out"]) as process:
        while process.poll() is None and not list(tmp_path.glob("*.tmp")):
            pass
        process.send_signal(signal.SIGTERM)
    assert not list(tmp_path.glob("*.tmp"))
