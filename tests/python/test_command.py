"""The command's frame, `bench` and `ops`."""

import json
import re
import subprocess
from decimal import Decimal

import numpy as np
import onnx
import pytest
from command import refusal, save_identity, save_model, tazza
from onnx import helper
from support import COMMAND, ROOT, make_model

FASHION = ROOT / "examples/fashion/model.onnx"


def test_every_command_has_help_with_examples():
    names = re.findall(r"^  (\w+) ", tazza("--help").stdout, re.MULTILINE)
    assert {"run", "check", "bench", "ops"} <= set(names)
    for name in names:
        text = tazza(name, "--help").stdout
        assert text.split()[:3] == ["Usage:", "tazza", name]
        assert f"Examples:\n  tazza {name}" in text
        assert tazza("help", name).stdout == text


def test_version():
    version = re.search(r'TAZZA_VERSION "(.*)"', (ROOT / "include/tazza/tazza.h").read_text())[1]
    assert tazza("--version").stdout == f"tazza {version}\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "Usage: tazza COMMAND"),
        ("rnu M", 'unknown command "rnu"; did you mean run?'),
        ("--threads 2 run M", "expected a command before --threads"),
        ("M", "expected a command, as in tazza inspect "),
        ("run M --precision f16", '--precision takes f32 or bf16, not "f16"'),
        ("inspect M --html -", "--html writes a file, and not to standard output"),
        ("bench M --html out --trace ./out", "two files would be written to out"),
        ("run", "run needs at least 1 argument, but got 0"),
        ("run M --thread 2", "unknown flag --thread; did you mean --threads?"),
        ("run M --lables=x", "unknown flag --lables; did you mean --labels?"),
        ("run M --zzz", "unknown flag --zzz\n"),
        ("convert M out.TFLite", "this writes ONNX, so end the name out.TFLite in .onnx"),
        ("run M -o", "-o needs a value"),
        ("run M --labels --top 1", "--labels needs a value"),
        ("run M --threads two", '--threads takes a whole number from 0 to 1024, not "two"'),
        ("run M --threads=-1", "--threads takes a whole number"),
        ("run M --top 0", "--top takes a whole number from 1"),
        ("run M --bgr=yes", "--bgr takes no value"),
        ("run M --backends ref,gpu", "gpu"),
        ("run M --resize 0", "--resize takes N or HEIGHTxWIDTH"),
        ("run M --crop 1x2x3", "--crop takes N or HEIGHTxWIDTH"),
        ("run M --mean 1,2", "--mean takes one number or three"),
        ("run M --mean 1,2,3,4", "--mean takes one number or three"),
        ("run M --std 1,0,1", "--std takes one nonzero number or three"),
        ("run M --scale 1/0", "--scale takes a number"),
        ("run M --resample cubic", "--resample takes nearest, lanczos, bilinear, bicubic"),
        ("bench M --shape 1x3", "--shape takes a name and"),
        ("bench M --shape x=1x", "--shape takes a name and"),
        ("bench M --shape x=-1x3", "--shape takes a name and"),
        ("bench M --shape x=99999999999999999999", "--shape takes a name and"),
        ("bench M --shape x=" + "1x" * 16 + "1", "up to 16 sizes"),
        ("bench M --shape x=1 --shape x=2", '--shape is given twice for "x"'),
        ("ops Add Sub", 'unexpected argument "Sub"'),
    ],
)
def test_wrong_usage(line, message):
    done = tazza(*(FASHION if word == "M" else word for word in line.split()), status=2)
    assert message in done.stderr
    assert not done.stdout


def test_results_that_cannot_be_written_are_an_error():
    with open("/dev/full", "w") as full:
        done = subprocess.run([COMMAND, "ops"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert "cannot write the results" in done.stderr


def bench(*words):
    return tazza("bench", *words, "--runs", 2)


@pytest.mark.parametrize(
    "shapes",
    [
        ["x=2x3x5"],
        ["x=2X3X5"],
        ["x=2,3,5"],
        ["x=[2, 3, 5]"],
        ["x=(2,3,5,)"],
        ["x=Nx3xW", "N=2", "W=5"],
        ["x=max_batch,3,5", "max_batch=2"],
        ["batch=2", "width=5"],
    ],
)
def test_bench_shapes(tmp_path, shapes):
    model = save_identity(tmp_path, "float32", ["batch", 3, "width"])
    done = bench(model, *(f"--shape={shape}" for shape in shapes))
    assert "x: float32[2,3,5]" in done.stdout
    assert not done.stderr


def test_bench_says_which_dimensions_it_chose(tmp_path):
    done = bench(save_identity(tmp_path, "float32", ["batch", 3, "width"]), "--shape", "width=4")
    assert "x: float32[1,3,4]" in done.stdout
    assert "taken as 1 (batch)" in done.stderr
    times = dict(re.findall(r"^(load|first run|median|minimum) +([\d.]+) ms", done.stdout, re.M))
    assert len(times) == 4
    assert float(times["minimum"]) <= float(times["median"])


def test_bench_shares_sizes_between_inputs(tmp_path):
    model = save_model(tmp_path / "m.onnx", "Add", dict.fromkeys("ab", ("float32", ["n", "m"])))
    assert "a: float32[4,6]" in bench(model, "--shape", "b=4x6").stdout
    np.save(tmp_path / "b.npy", np.zeros((7, 2), "float32"))
    assert "a: float32[7,2]" in bench(model, f"b={tmp_path}/b.npy").stdout


def test_bench_makes_valid_indices(tmp_path):
    node = helper.make_node("Gather", ["table", "ids"], ["y"])
    table = {"table": np.ones((2, 3), "float32")}
    onnx.save(make_model([node], {"ids": ("int64", [500])}, ["y"], table), tmp_path / "m.onnx")
    assert "median" in bench(tmp_path / "m.onnx").stdout


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ("pixels=1x1x28x28", "pixel_values"),
        ("pixel_values=1x3x28x28", "[1,3,28,28]"),
        ("batch=1000000000000", "too large"),
    ],
)
def test_bench_refuses_shapes(shape, message):
    assert message in refusal("bench", FASHION, "--shape", shape)


def test_profile_accounts_for_every_step():
    _, steps, kernels = bench(FASHION, "--profile").stdout.strip().split("\n\n")
    steps = [line.split() for line in steps.splitlines()[1:]]
    *kernels, total = [line.split() for line in kernels.splitlines()[1:]]
    assert sum("Conv" in step for step in steps) >= 2
    assert sum(int(kernel[0]) for kernel in kernels) == int(total[0]) == len(steps)
    assert {step[4] for step in steps} == {kernel[4] for kernel in kernels}
    assert all((step[3] != "-") == (step[5] in ("Conv", "Gemm", "MatMul")) for step in steps)
    for table in steps, kernels:
        assert sum(float(row[2].rstrip("%")) for row in table) == pytest.approx(100, abs=2)


def test_trace_follows_the_format(tmp_path):
    """Complete events have these fields, and those of one thread must nest."""
    tazza("bench", FASHION, "--runs", "2", "--trace", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text(), parse_float=Decimal)["traceEvents"]
    types = {"name": str, "cat": str, "ph": str, "pid": int, "tid": int, "args": dict}
    enclosing = []
    for event in events:
        assert {key: type(event[key]) for key in event} == types | {"ts": Decimal, "dur": Decimal}
        assert event["ph"] == "X" and event["ts"] >= 0 and event["dur"] >= 0
        while enclosing and enclosing[-1] <= event["ts"]:
            enclosing.pop()
        assert len(enclosing) == ["run", "step"].index(event["cat"])
        enclosing.append(event["ts"] + event["dur"])
        assert enclosing[0] >= enclosing[-1]
    assert sum(e["cat"] == "run" for e in events) == 2
    assert sum(e["name"] == "Conv" and e["args"]["multiply_adds"] > 0 for e in events) >= 4
    assert "absent" in refusal("bench", FASHION, "--runs", "1", "--trace", tmp_path / "absent/t")


@pytest.mark.parametrize("shapes", [["n=4"], ["a=nx6", "n=4"]])
def test_a_symbol_has_its_size_in_every_command(tmp_path, shapes):
    model = save_model(tmp_path / "m.onnx", "Add", dict.fromkeys("ab", ("float32", ["n", 6])))
    flags = [f"--shape={shape}" for shape in shapes]
    tazza("convert", model, tmp_path / "fixed.onnx", *flags)
    for words in ["inspect", model, *flags], ["inspect", tmp_path / "fixed.onnx"]:
        assert re.search(r"b +float32\[4,6\]", tazza(*words).stdout)
    assert "b: float32[4,6]" in bench(model, *flags).stdout
    assert 'there is no input "m"' in refusal("inspect", model, "--shape", "m=4")


def test_ops_lists_and_describes():
    names = [line.split()[0] for line in tazza("ops").stdout.splitlines()]
    assert {"Abs", "Conv", "com.microsoft.FusedConv"} <= set(names)
    text = tazza("ops", "Conv").stdout
    assert all(word in text for word in ("Inputs", "Outputs", "dilations", "auto_pad"))
    assert tazza("ops", "CONV").stdout == text
    assert tazza("ops", "fusedconv").stdout.startswith("com.microsoft.FusedConv\n")
    assert tazza("ops", "Gelu").stdout.startswith("Gelu\n")
    assert "ONNX files may use it" in tazza("ops", "Constant").stdout


@pytest.mark.parametrize(
    ("name", "hint"),
    [("Sofmax", "did you mean Softmax?"), ("pool", "MaxPool"), ("Qqqq", "`tazza ops` lists all")],
)
def test_ops_helps_with_near_misses(name, hint):
    assert hint in refusal("ops", name)


def test_operator_reference_is_current():
    current = tazza("ops", "--markdown").stdout == (ROOT / "docs/operators.md").read_text()
    assert current, "run: build/tazza ops --markdown > docs/operators.md"
