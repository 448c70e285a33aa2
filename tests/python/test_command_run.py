"""tazza run, on tensors: which file goes where, and what is printed and saved."""

import json
import os
import pty
import re
import subprocess
import zipfile

import numpy as np
import onnx
import pytest
from command import read_screen, refusal, save_identity, save_model, tazza
from onnx import helper, numpy_helper
from support import COMMAND, ROOT, make_model

A = np.arange(6, dtype="float32").reshape(2, 3)
B = A * A
LOGITS = np.array([[1, 3, -2]], "float32")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model(tmp_path / "sub.onnx", "Sub", dict.fromkeys("ab", ("float32", ["n", 3])))
    save_identity(tmp_path, "float32", ["n", 3])
    np.save("a.npy", A)
    np.save("b.npy", B)
    np.save("lr=1.npy", B)
    np.save("logits.npy", LOGITS)
    np.save("fortran.npy", np.asfortranarray(A).astype(">f4"))
    np.save("double.npy", A.astype("float64"))
    np.save("wide.npy", np.zeros((2, 4), "float32"))
    onnx.save_tensor(numpy_helper.from_array(A), "a.pb")
    (tmp_path / "really-npy.jpg").write_bytes((tmp_path / "a.npy").read_bytes())
    np.savez("both.npz", b=B, a=A)
    np.savez_compressed("packed.npz", b=B, a=A)
    np.savez("unnamed.npz", A, B)
    np.savez("extra.npz", target=A, b=B, a=A)
    np.savez("one.npz", anything=B)


@pytest.mark.parametrize(
    "line",
    [
        "a.npy b.npy",
        "b=b.npy a=a.npy",
        "b.npy a=a.npy",
        "a.npy lr=1.npy",
        "a.npy b=lr=1.npy",
        "fortran.npy b.npy",
        "a.pb b.npy",
        "really-npy.jpg b.npy",
        "both.npz",
        "packed.npz",
        "unnamed.npz",
        "extra.npz",
        "a=both.npz b=one.npz",
        "--threads=2 a.npy --backends ref --precision f32 --map-weights b.npy",
    ],
)
def test_inputs(line):
    done = tazza("run", "sub.onnx", *line.split(), "-o", "new/out")
    np.testing.assert_array_equal(np.load("new/out/0.npy"), A - B, strict=True)
    assert done.stdout == "y: float32[2,3]  [0, 0, -2, -6, -12, -20]\n"
    assert os.listdir("new/out") == ["0.npy"]


@pytest.mark.parametrize("as_list", [False, True])
@pytest.mark.parametrize("given", ["plain", "wrapped", "none"])
def test_an_optional_input_takes_its_item_plain_or_wrapped(given, as_list, tmp_path):
    item, value = helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, None), A
    plain = numpy_helper.from_array(A)
    if as_list:
        item, value = helper.make_sequence_type_proto(item), [A, B]
        plain = numpy_helper.from_list(value)
    inputs = {"x": helper.make_optional_type_proto(item)}
    save_model(tmp_path / "has.onnx", "OptionalHasElement", inputs)
    wrapped = numpy_helper.from_optional(None if given == "none" else value)
    (tmp_path / "x.pb").write_bytes((plain if given == "plain" else wrapped).SerializeToString())
    tazza("run", "has.onnx", "x.pb", "-o", "out")
    assert np.load("out/0.npy") == (given != "none")


def test_zip64(monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 0)
    np.savez_compressed("large.npz", b=B, a=A)
    tazza("run", "sub.onnx", "large.npz", "-o", ".")
    np.testing.assert_array_equal(np.load("0.npy"), A - B)


def test_input_from_a_pipe(tmp_path):
    tazza("run", "model.onnx", "/dev/stdin", "-o", ".", encoding="latin-1",
          input=(tmp_path / "a.npy").read_bytes().decode("latin-1"))  # fmt: skip
    np.testing.assert_array_equal(np.load("0.npy"), A)


@pytest.mark.parametrize(
    ("line", "parts"),
    [
        ("", ['missing inputs "a" (float32[n,3]), "b" (float32[n,3])']),
        ("a.npy", ['missing input "b"']),
        ("a.npy c=b.npy", ['"c"', '"a"', '"b"']),
        ("one.npz", ["one.npz", '"anything"', '"a"']),
        ("a.npy b=unnamed.npz", ['no array is called "b"; there are "arr_0", "arr_1"']),
        ("a=a.npy a=b.npy", ['input "a" is given twice']),
        ("a.npy b.npy a.pb", ["a.pb is one file too many: the model has 2 inputs"]),
        ("double.npy b.npy", ['"a"', "float64", "float32"]),
        ("a.npy wide.npy", ['"b"', "[2,4]", "[n,3]"]),
        ("a.npy absent.npy", ["absent.npy", "No such file"]),
        ("a.npy .", ["Is a directory"]),
        ("a.npy b.npy -o a.pb", ["cannot make the folder a.pb"]),
    ],
)
def test_wrong_inputs(line, parts):
    done = tazza("run", "sub.onnx", *line.split(), status=1)
    assert all(part in done.stderr for part in parts), done.stderr
    assert not done.stdout


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the file is empty"),
        (b"1,2,3\n4,5,6\n", "the file is not .npy, .npz, TensorProto, JPEG or PNG"),
        (b"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
        (b"RIFF\0\0\0\0WEBPVP8 ", "a WebP picture"),
        (b"PK\5\6" + bytes(18), "no .npy array"),
    ],
)
def test_files_of_other_kinds(tmp_path, content, message):
    (tmp_path / "file").write_bytes(content)
    assert message in refusal("run", "model.onnx", "file")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_archive_is_refused_or_still_right(tmp_path, save):
    save("whole.npz", x=A)
    whole = (tmp_path / "whole.npz").read_bytes()
    names = []
    for at in range(len(whole)):
        names += [f"cut{at}", f"changed{at}"]
        (tmp_path / names[-2]).write_bytes(whole[:at])
        (tmp_path / names[-1]).write_bytes(whole[:at] + bytes([whole[at] ^ 255]) + whole[at + 1 :])
    done = tazza("run", "model.onnx", *names, status=1, errors="replace")
    assert "cut" not in done.stdout
    assert set(done.stdout.splitlines()[1::2]) == {"  y: float32[2,3]  [0, 1, 2, 3, 4, 5]"}
    assert 'array "x" is damaged' in done.stderr


def test_many_files_go_on_after_a_bad_one():
    os.mkdir("more")
    np.save("more/a.npy", B)
    done = tazza("run", "model.onnx", "a.npy", "wide.npy", "more/a.npy", "-o", "out", status=1)
    assert sorted(os.listdir("out")) == ["a", "a-2"]
    np.testing.assert_array_equal(np.load("out/a/0.npy"), A)
    np.testing.assert_array_equal(np.load("out/a-2/0.npy"), B)
    assert "more/a.npy -> out/a-2" in done.stdout
    assert done.stderr.startswith("tazza: wide.npy: ")
    assert done.stderr.endswith("1 of 3 files failed\n")


def test_progress_is_shown_only_on_a_terminal():
    words = ["run", "model.onnx", "a.npy", "b.npy"]
    piped = tazza(*words)
    assert not piped.stderr
    screen, terminal = pty.openpty()
    done = subprocess.run([COMMAND, *words], stdout=subprocess.PIPE, stderr=terminal, text=True)
    assert "] 1/2" in read_screen(screen, terminal)
    assert done.stdout == piped.stdout


def test_a_default_can_be_overridden():
    node = helper.make_node("Sub", ["a", "b"], ["y"])
    onnx.save(make_model([node], {"a": A, "b": A}, ["y"], {"a": B}), "default.onnx")
    tazza("run", "default.onnx", "a.npy", "-o", ".")
    np.testing.assert_array_equal(np.load("0.npy"), B - A)
    tazza("run", "default.onnx", "b.npy", "a=a.npy", "-o", ".")
    np.testing.assert_array_equal(np.load("0.npy"), A - B)


def test_outputs_of_every_kind():
    nodes = [
        helper.make_node("Tile", ["x", "twice"], ["tiled"]),
        helper.make_node("SequenceConstruct", ["x", "tiled"], ["list"]),
        helper.make_node("Log", ["negated"], ["logs"]),
        helper.make_node("Neg", ["tiled"], ["negated"]),
    ]
    twice = {"twice": np.array([1, 2])}
    onnx.save(make_model(nodes, {"x": A}, ["tiled", "list", "logs"], twice), "many.onnx")
    lines = tazza("run", "many.onnx", "a.npy", "-o", "out").stdout.splitlines()
    assert lines[0] == "tiled: float32[2,6]  min 0  max 5  mean 2.5"
    assert lines[1] == "list: a list of 2 items"
    assert lines[-1].endswith("10 NaN")
    assert sorted(os.listdir("out")) == ["0.npy", "1.0.npy", "1.1.npy", "2.npy"]
    np.testing.assert_array_equal(np.load("out/1.1.npy"), np.tile(A, 2))


def classes(*words):
    lines = re.findall(r"([\d.]+)%  (.*)", tazza("run", *words).stdout)
    return [(name, pytest.approx(float(share) / 100, abs=1e-4)) for share, name in lines]


def softmax(x):
    return np.exp(x) / np.exp(x).sum()


NAMES = ["cat", "crème, brûlée", "red fox"]
TEXT = "\n".join(NAMES)
SHARES = softmax(LOGITS)[0]
RANKED = [(f"{NAMES[i]} ({i})", SHARES[i]) for i in (1, 0, 2)]


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        (TEXT + "\n\n").replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("\n", " \t\n\n ").encode(),
        TEXT.encode("utf-16"),
        ("\ufeff" + TEXT).encode("utf-16-be"),
        json.dumps(NAMES).encode(),
        json.dumps({i: ["n0", NAMES[i]] for i in (2, 0, 1)}).encode("utf-8-sig"),
        json.dumps({"id2label": dict(enumerate(NAMES))}).encode(),
    ],
)
def test_labels(tmp_path, content):
    (tmp_path / "labels").write_bytes(content)
    assert classes("model.onnx", "logits.npy", "--labels", "labels") == RANKED


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"cat\ndog\n", 'has 2 labels, but no output has as many scores: "y" is float32'),
        ("a.txt", b"\r\n", "holds no labels"),
        ("a.txt", b"", "holds no labels"),
        ("a.txt", TEXT.encode("latin-1"), "line 2 is not text in UTF-8"),
        ("a.json", b'["cat",\n', "line 2 is not valid JSON"),
        ("a.json", b'{"1": "a", "2": "b", "3": "c"}', "class 0 of 3 has no name"),
    ],
)
def test_bad_labels(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    assert message in refusal("run", "model.onnx", "logits.npy", "--labels", name)


def test_labels_from_config(tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text(json.dumps({"id2label": dict(enumerate(NAMES))}))
    assert classes("model.onnx", "logits.npy", "--top", 2) == RANKED[:2]
    assert classes(save_identity(tmp_path / "other", "float32", [1, 3]), "logits.npy") == []
    assert classes(save_identity(tmp_path / "onnx", "float32", [1, 3]), "logits.npy") == RANKED
    monkeypatch.chdir("onnx")
    assert classes("model.onnx", "../logits.npy") == RANKED


def test_a_broken_config_does_not_stop_a_run(tmp_path):
    (tmp_path / "config.json").write_text("{")
    done = tazza("run", "model.onnx", "logits.npy")
    assert "config.json: line 1 is not valid JSON" in done.stderr
    assert done.stdout == "y: float32[1,3]  [1, 3, -2]\n"


def test_classes_that_do_not_exclude_each_other(tmp_path):
    config = {"id2label": dict(enumerate("abc")), "problem_type": "multi_label_classification"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert classes("model.onnx", "logits.npy")[0] == ("b (1)", 1 / (1 + np.exp(-3)))


@pytest.mark.parametrize(
    ("scores", "best"),
    [
        ([[0.1, 0.7, 0.2]], 0.7),
        (np.log([[0.1, 0.7, 0.2]]), 0.7),
        ([[0.1, 0.7, 0.6]], softmax([0.1, 0.7, 0.6])[1]),
        ([[0.5, 0.9] + [0.1] * 18], 0.9),
        ([[1000, 1001, -np.inf]], softmax([0, 1])[1]),
        ([[[[0.3]], [[0.7]]]], 0.7),
    ],
)
def test_probabilities(tmp_path, scores, best):
    np.save("scores.npy", np.array(scores, "float32"))
    model = save_identity(tmp_path, "float32", np.shape(scores))
    assert classes(model, "scores.npy", "--top", 1) == [("class 1", best)]


def test_each_row_of_a_batch_is_ranked():
    np.save("rows.npy", np.array([[0, 1, 0], [0, 0, 1]], "float32"))
    assert classes("model.onnx", "rows.npy", "--top", 1) == [("class 1", 1), ("class 2", 1)]


def test_demo_names_most_of_its_pictures():
    environment = os.environ | {"TAZZA": str(COMMAND)}
    text = subprocess.check_output(ROOT / "examples/demo.sh", env=environment, text=True)
    pairs = re.findall(r"\d-(\w+)\.png\n +[\d.]+%  (\S+)", text)
    assert len(pairs) == 10
    assert sum(truth == found.lower() for truth, found in pairs) >= 9
