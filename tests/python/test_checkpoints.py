"""Checkpoints: their format, resuming, and their use as a model's weights."""

import json
import re
import struct

import numpy as np
import pytest
from caffe2_nets import Net
from command import tazza as command
from support import assert_close, run_tazza
from training import assert_identical, linear, noisy, randoms

import tazza

X, CLASSES = randoms(6, 5, 3), np.array([0, 3, 1, 1, 2])
TYPES = {"F16": "<f2", "F32": "<f4", "F64": "<f8", "I64": "<i8"}


def read(path):
    """By the format's specification, which allows no gaps."""
    content = path.read_bytes()
    (size,) = struct.unpack_from("<Q", content)
    header, tensors, end = json.loads(content[8 : 8 + size]), {}, 0
    metadata = header.pop("__metadata__")
    for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        assert entry["data_offsets"][0] == end
        data = content[8 + size + end : 8 + size + (end := entry["data_offsets"][1])]
        tensors[name] = np.frombuffer(data, TYPES[entry["dtype"]]).reshape(entry["shape"])
    assert 8 + size + end == len(content)
    return tensors, metadata


def encode(tensors, metadata=None):
    header, body = {"__metadata__": metadata}, b""
    for name, array in tensors.items():
        dtype = next(key for key, value in TYPES.items() if array.dtype == value)
        offsets = [len(body), len(body := body + array.tobytes())]
        header[name] = {"shape": array.shape, "data_offsets": offsets, "dtype": dtype}
    text = json.dumps(header, indent=1).encode()
    return struct.pack("<Q", len(text)) + text + body


def test_the_format(tmp_path):
    trainer = tazza.Trainer(linear(), seed=2**64 - 1, freeze="b")
    gradient = trainer.gradients(X[0], CLASSES)["w"]
    trainer.step(X[0], CLASSES)
    own = {"epoch": "3", 'a "key"\\\n': "ünï\t😀"}
    trainer.checkpoint(tmp_path / "c", own)
    tensors, metadata = read(tmp_path / "c")
    assert tensors.keys() == {"w", "b", "tazza.exp_avg.w", "tazza.exp_avg_sq.w"}
    assert (tensors["w"] == trainer.weights()["w"]).all()
    assert_close(tensors["tazza.exp_avg.w"], gradient * 0.1)
    ours = {"version": "1", "optimizer": "adam", "steps": "1", "seed": str(2**64 - 1)}
    assert metadata == own | {f"tazza.{key}": text for key, text in ours.items()}
    assert trainer.resume(tmp_path / "c") == own
    (tmp_path / "c").write_bytes(encode(tensors, metadata))
    assert trainer.resume(tmp_path / "c") == own


@pytest.mark.parametrize(
    "keywords",
    [
        {"optimizer": "sgd", "momentum": 0.9},
        {"optimizer": "adagrad"},
        {"optimizer": "adamw", "schedule": "cosine", "schedule_steps": 6, "clip_norm": 1},
    ],
)
def test_resuming_gives_the_same_bits(keywords, tmp_path):
    model = noisy(hidden=9000)
    whole = tazza.Trainer(model, training_mode=True, seed=7, threads=2, **keywords)
    for step, x in enumerate(X):
        if step == 3:
            whole.lr = 0.002
            whole.evaluate(x, CLASSES)
            whole.checkpoint(tmp_path / "half")
        whole.step(x, CLASSES)
    resumed = tazza.Trainer(model, training_mode=True, threads=2, **keywords)
    resumed.resume(tmp_path / "half")
    assert resumed.steps == 3
    for x in X[3:]:
        resumed.step(x, CLASSES)
    whole.checkpoint(tmp_path / "a")
    resumed.checkpoint(tmp_path / "b")
    assert_identical(read(tmp_path / "a")[0], read(tmp_path / "b")[0])


def test_a_checkpoint_as_weights(tmp_path):
    trainer, path = tazza.Trainer(noisy(), lr=0.1, training_mode=True), tmp_path / "c"
    trainer.step(X[0], CLASSES)
    trainer.checkpoint(path)
    expected = trainer.predict(X[1])
    for weights in (path, path.read_bytes()):
        assert_close(run_tazza(noisy(), {"x": X[1]}, weights=weights)[0], expected)
    fresh = tazza.Trainer(noisy(), optimizer="sgd", weights=path)
    assert_identical(fresh.weights(), trainer.weights())
    assert fresh.steps == 0
    (tmp_path / "m.onnx").write_bytes(noisy())
    np.save(tmp_path / "x.npy", X[1])
    command("run", tmp_path / "m.onnx", tmp_path / "x.npy", "--weights", path, "-o", tmp_path)
    assert_close(np.load(tmp_path / "0.npy"), expected)


def test_a_checkpoint_as_a_caffe2_init_net(tmp_path):
    net = Net("y = FC(x, w, b)", ["x", "w", "b"], ["y"])
    init = Net("w = GaussianFill(shape=[4, 3]); b = ConstantFill(shape=[4])", seed=1)
    trainer = tazza.Trainer(bytes(net), weights=bytes(init), lr=0.1)
    trainer.step(X[0], CLASSES)
    trainer.checkpoint(tmp_path / "c")
    w, b = trainer.weights().values()
    assert b.all()
    assert_close(run_tazza(bytes(net), {"x": X[1]}, weights=tmp_path / "c")[0], X[1] @ w.T + b)


def test_some_weights_from_another_program():
    file = encode({"b": np.float16([1, 2, 3, 4]), "count": np.array(7)})
    weights = tazza.Trainer(linear(), weights=file).weights()
    assert_identical(weights, tazza.Trainer(linear()).weights() | {"b": np.float32([1, 2, 3, 4])})


WELL_FORMED = "the model has no such weight"


def raw(entries, size):
    """From (name, type, shape, begin, end, more fields as JSON)."""
    spelt = '"{}":{{"dtype":"{}","shape":{},"data_offsets":[{},{}]{}}}'
    text = ("{" + ",".join(spelt.format(*entry) for entry in entries) + "}").encode()
    return struct.pack("<Q", len(text)) + text + bytes([2] * size)


@pytest.mark.parametrize(
    ("entries", "size", "message"),
    [
        ([("a", "F16", [1], 0, 2, ',"note":{"x":[1,{}],"y":"]"}')], 2, WELL_FORMED),
        ([("a", "C64", [1], 0, 8, ""), ("z", "F8_E8M0", [], 8, 9, "")], 9, WELL_FORMED),
        ([("a", "U8", [1], 0, 1, ""), ("empty", "F8_E4M3FNUZ", [0], 0, 0, "")], 1, WELL_FORMED),
        ([("a", "U8", [1], 0, 1, "")], 3, "it has 2 bytes after its last tensor"),
        ([("a", "U8", [1], 1, 2, "")], 2, "follows a gap"),
        ([("a", "U8", [2], 0, 2, ""), ("z", "U8", [1], 1, 2, "")], 2, '"z" overlaps'),
        ([("a", "U8", [1], 0, 1, ""), ("a", "U8", [1], 1, 2, "")], 2, 'two tensors are called "a"'),
        ([("a", "F4", [2], 0, 1, "")], 1, "unsupported type F4"),
        ([("a", "BOOL", [1], 0, 1, "")], 1, "not 0 or 1"),
        ([("a", "U8", [1] * 17, 0, 1, "")], 1, "above the limit of 16"),
        ([("b\\u0000", "U8", [1], 0, 1, "")], 1, "not that of a safetensors file"),
        ([("a", "U8", [1], 0, 1, ',"x":' + "[" * 10**6 + "]" * 10**6)], 1, "not that of a safet"),
    ],
    ids=lambda value: "" if isinstance(value, list) else str(value),
)
def test_layouts(entries, size, message):
    with pytest.raises(tazza.Error, match=message):
        tazza.Trainer(linear(), weights=raw(entries, size))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t, m: b"", "the file is empty"),
        (lambda t, m: b"PK\3\4" + bytes(20), "not a safetensors file: it looks like a zip"),
        (lambda t, m: encode(t, m)[:50], "cut off within its header"),
        (lambda t, m: encode(t, m)[:-1], "cut off before the end of"),
        (lambda t, m: encode(t), "this is no checkpoint"),
        (lambda t, m: encode(t, m | {"tazza.version": "2"}), "is of version 2"),
        (lambda t, m: encode(t, m | {"tazza.steps": "-1"}), 'tazza.steps is "-1"'),
        (lambda t, m: encode(t, m | {"tazza.optimizer": "sgd"}), 'with the optimizer "sgd"'),
        (lambda t, m: encode(t | {"b": t["w"]}, m), '"b" is float32[3,4] in this file'),
        (lambda t, m: encode(t | {"q": t["w"]}, m), "the model has no such weight"),
        (lambda t, m: encode({"w": t["w"]}, m), 'it lacks "b"'),
    ],
)
def test_a_wrong_checkpoint_changes_nothing(change, message, tmp_path):
    trainer, path = tazza.Trainer(linear()), tmp_path / "c"
    trainer.checkpoint(path)
    path.write_bytes(change(*read(path)))
    trainer.step(X[0], CLASSES)
    before = trainer.weights()
    with pytest.raises(tazza.Error, match=f"{path}: .*{re.escape(message)}"):
        trainer.resume(path)
    assert_identical(trainer.weights(), before)
    assert trainer.steps == 1


def test_weights_of_another_model():
    with pytest.raises(tazza.Error, match='it holds "q", and the model has no such weight'):
        tazza.InferenceSession(linear(), weights=encode({"q": X}))


def test_a_refused_checkpoint_keeps_the_last(tmp_path):
    trainer, path = tazza.Trainer(linear()), tmp_path / "c"
    path.write_text("last")
    with pytest.raises(tazza.InvalidArgument, match="reserved"):
        trainer.checkpoint(path, {"tazza.steps": "9"})
    with pytest.raises(tazza.FileError, match="cannot write"):
        trainer.checkpoint(tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["last"]
    assert not list(tmp_path.parent.glob("*.tmp"))
