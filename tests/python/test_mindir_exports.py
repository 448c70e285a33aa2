"""MindSpore's own exports, against its own results. tests/mindir/export.py made them."""

import gzip
import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import tazza as command
from mindir_runs import assert_same, leaves, stored_runs
from support import ROOT, ort_session

import tazza

FIXTURES = ROOT / "tests/mindir"
NEWEST = FIXTURES / "2.10"
# TAZZA_MINDIR may name a folder of more exports, such as the large networks.
FOLDERS = [FIXTURES / "2.7", NEWEST, *map(Path, os.environ.get("TAZZA_MINDIR", "").split())]
MODELS = [m for f in FOLDERS for m in sorted(f.glob("*.npz")) if "unrun" not in m.stem]
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda m: f"{m.parent.name}/{m.stem}")


def unpacked(model, folder):
    """The path of a model, of which the larger ones are kept compressed."""
    packed, plain = model.with_suffix(".mindir.gz"), folder / "model.mindir"
    if not packed.exists():
        return model.with_suffix(".mindir")
    plain.write_bytes(gzip.decompress(packed.read_bytes()))
    return plain


def run(session, inputs):
    return session.run(None, {p.name: x for p, x in zip(session.get_inputs(), inputs, strict=True)})


@each_model
@pytest.mark.parametrize("options", [{}, {"backends": ["ref"]}], ids=["cpu", "ref"])
def test_results_are_mindspores(model, options, tmp_path):
    session = tazza.InferenceSession(unpacked(model, tmp_path), threads=1, **options)
    runs, labels = stored_runs(model)
    for inputs, expected in runs:
        for i, pair in enumerate(zip(run(session, inputs), expected, strict=True)):
            assert_same(*pair, labels[i] if labels else f"output {i}")


@each_model
def test_onnx_runtime_agrees_after_conversion(model, tmp_path):
    command("convert", unpacked(model, tmp_path), tmp_path / "m.onnx")
    converted = onnx.load(tmp_path / "m.onnx")
    if model.stem != "any_rank":  # the checker wants a rank for every port
        onnx.checker.check_model(converted)
    session, state = ort_session(converted), {}
    names = [port.name for port in session.get_outputs()]
    for inputs, expected in stored_runs(model)[0]:
        feeds = {p.name: x for p, x in zip(session.get_inputs(), leaves(inputs), strict=True)}
        results = dict(zip(names, session.run(None, feeds | state), strict=True))
        state = {name[:-5]: results.pop(name) for name in names if name.endswith(".next")}
        for (name, found), wanted in zip(results.items(), leaves(expected), strict=True):
            assert_same(found, wanted, name)


@pytest.mark.parametrize("group", ["unrun", "unrun_rare"])
def test_mint_without_cpu_kernels_gives_what_torch_does(group, tmp_path):
    torch = pytest.importorskip("torch", reason="MindSpore cannot run these, so PyTorch does")
    session = tazza.InferenceSession(unpacked(NEWEST / group, tmp_path), threads=1)
    ((inputs, _),), labels = stored_runs(NEWEST / f"{group}.mindir")
    names = {p.name: torch.tensor(x) for p, x in zip(session.get_inputs(), inputs, strict=True)}
    names |= {"mint": torch, "F": torch.nn.functional}
    for found, label in zip(run(session, inputs), labels, strict=True):
        result = eval(label.split(" is ")[-1], names)
        expected = tuple(x.numpy() for x in result) if isinstance(result, tuple) else result.numpy()
        assert_same(found, expected, label)


@pytest.mark.parametrize(("name", "op"), [("branch", "If"), ("branch_in_loop", "Loop")])
def test_control_flow_on_data_stays_in_the_graph(name, op, tmp_path):
    command("convert", unpacked(NEWEST / name, tmp_path), tmp_path / "m.onnx")
    assert f"= {op} " in onnx.printer.to_text(onnx.load(tmp_path / "m.onnx"))


def test_dynamic_sizes_stay_symbolic_and_leave_no_branch(tmp_path):
    model = unpacked(NEWEST / "small_encoder", tmp_path)
    report = json.loads(command("inspect", model, "--json").stdout)
    assert report["outputs"] == [{"name": "output", "dtype": "float32", "shape": ["x_0", "x_1", 8]}]
    assert not {node["op"] for node in report["nodes"]} & {"If", "tazza.Assert"}


def test_raise_fails_only_the_run_that_reaches_it():
    session = tazza.InferenceSession(NEWEST / "raises.mindir")
    x = np.ones((2, 4), np.float32)
    with pytest.raises(tazza.Error, match=r"ValueError: \? is too many"):
        run(session, [x, np.int32(11)])
    assert_same(run(session, [x, np.int32(10)])[0], x * 10)


def test_a_written_parameter_starts_again_after_a_reset():
    session = tazza.InferenceSession(NEWEST / "counter.mindir")
    inputs, expected = stored_runs(NEWEST / "counter.mindir")[0][0]
    run(session, inputs)
    assert not np.allclose(run(session, inputs)[0], expected[0])
    session.reset_state()
    assert_same(run(session, inputs), expected)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("unsupported", r"2 unsupported primitives: Lgamma \(2 nodes\), Digamma \(1 node\)"),
        ("recursive", "calls itself and then uses the result"),
        ("weights/encrypted", "MindSpore encrypted this file"),
    ],
)
def test_refusals(name, message):
    with pytest.raises(tazza.Error, match=message):
        tazza.InferenceSession(NEWEST / f"{name}.mindir")


# ---- Tuples and lists ----

NESTED = NEWEST / "nested_inputs.mindir"


def test_ports_spell_their_nesting():
    session = tazza.InferenceSession(NESTED)
    assert [(p.name, p.type) for p in session.get_inputs() + session.get_outputs()] == [
        ("x", "tensor(float)"),
        ("pair", "tuple(tensor(float),tuple(tensor(float),tensor(int64)))"),
        ("more", "list(tensor(float),tensor(int64))"),
        ("output_0", "tuple(tensor(float),list(tensor(float)))"),
        ("output_1", "tensor(int64)"),
    ]


def test_python_lists_take_each_items_own_type():
    ((x, (first, (second, third)), more), expected), *_ = stored_runs(NESTED)[0]
    pair = [first.tolist(), [second.tolist(), third.tolist()]]
    assert_same(run(tazza.InferenceSession(NESTED), [x, pair, tuple(more)]), expected)


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        (np.zeros(3, np.float32), r'"pair" has the wrong type: found float32\[3\], expected tuple'),
        (([0, 0, 0],), '"pair": found 1 items; expected tuple'),
        (([0, 0, 0], 1), "\"pair.1\": found <class 'int'>"),
        (([0, 0], ([[0, 0], [0, 0]], [0, 0, 0])), '"pair.0" has the wrong shape'),
        (None, '"pair" has the wrong type: found none'),
    ],
)
def test_a_wrong_item_is_named(pair, message):
    ((x, _, more), _), *_ = stored_runs(NESTED)[0]
    with pytest.raises(tazza.Error, match=message):
        run(tazza.InferenceSession(NESTED), [x, pair, more])


def test_the_command_takes_and_writes_a_file_for_each_leaf(tmp_path):
    (inputs, expected), *_ = stored_runs(NESTED)[0]
    (tmp_path / "in").mkdir()
    files = [tmp_path / f"in/{i}.npy" for i in range(len(leaves(inputs)))]
    for file, leaf in zip(files, leaves(inputs), strict=True):
        np.save(file, leaf)
    words = [f"pair.1.0={files[2]}", *files[:2], *files[3:], "-o", tmp_path / "out"]
    assert "output_0.1.0: float32[2,2]" in command("run", NESTED, *words).stdout
    assert_same([np.load(tmp_path / f"out/{i}.npy") for i in range(3)], leaves(expected))
    (tmp_path / "model.mindir").symlink_to(NESTED)
    assert "1 of 1 passed" in command("check", tmp_path).stdout
    assert "more.1: int64[3]" in command("bench", NESTED).stdout


def test_inspect_prints_abstract_values():
    pair = "tuple(float32[3], tuple(float32[2,2], int64[3]))"
    whole = "tuple(tuple(float32[2,3], list(float32[2,2])), int64[3])"
    table = command("inspect", NESTED).stdout
    assert pair in table and whole in table
    report = json.loads(command("inspect", NESTED, "--json").stdout)
    assert report["inputs"][1] == {"name": "pair", "dtype": None, "shape": None, "type": pair}
    assert [node["op"] for node in report["nodes"]] == ["Mul", "Add", "Sub"]
    assert command("inspect", NESTED, "--dot").stdout.count("input1 ->") == 3
