"""Builds examples/small.c as docs/small-builds.md says, and runs it."""

import os
import platform
import re
import subprocess

import numpy as np
import onnx
import pytest
from samples import SAMPLES, float_mindir, float_onnx, outside_tflite
from support import COMMAND, ROOT, assert_close, op_model

ONE_ISA = {"x86_64": "avx2", "aarch64": "neon"}.get(platform.machine(), "plain")


def build(folder, models, **variables):
    words = [f"{name}={value}" for name, value in variables.items()]
    models = " ".join(map(str, models))
    subprocess.run(
        ["make", "-C", ROOT, "small", f"SMALL={folder}", f"MODEL={models}", *words], check=True
    )
    return folder / "small"


def run(program, model, inputs, folder, **variables):
    paths = [folder / f"{index}.bin" for index in range(len(inputs))]
    for array, path in zip(inputs, paths, strict=True):
        array.tofile(path)
    return subprocess.run([program, model, *paths], capture_output=True, env=os.environ | variables)


def check(program, sample, folder, **variables):
    done = run(program, sample.model, sample.inputs, folder, **variables)
    assert done.returncode == 0, done.stderr
    (expected,) = sample.outputs
    assert_close(np.frombuffer(done.stdout, expected.dtype).reshape(expected.shape), expected)


def refusal(program, model, inputs, folder, **variables):
    done = run(program, model, inputs, folder, **variables)
    assert (done.returncode, done.stdout) == (1, b"")
    return done.stderr.decode()


@pytest.fixture
def folder(tmp_path_factory):
    """All builds lie side by side, so that a compiler's cache finds what they share."""
    return tmp_path_factory.mktemp("build")


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return [make(tmp_path_factory.mktemp("sample")) for make in (*SAMPLES, float_mindir)]


@pytest.fixture(scope="module")
def program(samples, tmp_path_factory):
    return build(tmp_path_factory.mktemp("build"), [sample.model for sample in samples])


@pytest.mark.parametrize("isa", ["", "plain"])
def test_it_runs_the_models_that_it_was_built_for(program, samples, isa, tmp_path):
    for sample in samples:
        check(program, sample, tmp_path, TAZZA_ISA=isa)


def test_it_is_static_and_stripped(program):
    sections = subprocess.check_output(["readelf", "--sections", "--wide", program], text=True)
    assert ".text" in sections
    assert not [name for name in (".interp", ".dynamic", ".symtab") if name in sections]


def test_the_library_gives_only_public_names(program):
    command = ["nm", "--extern-only", "--defined-only", "--format=just-symbols"]
    names = subprocess.check_output([*command, program.with_name("libtazza.a")], text=True).split()
    assert "tazza_session_run" in names
    assert [name for name in names if name.startswith("tz_")] == []


@pytest.mark.parametrize(("op_type", "opset"), [("Sin", 21), ("Softmax", 21), ("Softmax", 11)])
def test_an_operator_that_was_left_out(program, op_type, opset, tmp_path):
    x = np.ones((2, 2), np.float32)
    onnx.save(op_model(op_type, [x], opset=opset)[0], tmp_path / "model.onnx")
    message = refusal(program, tmp_path / "model.onnx", [x], tmp_path)
    assert op_type in message
    assert "this small build keeps only some operators" in message


def test_a_format_that_was_left_out(program, tmp_path):
    (tmp_path / "model.bin").write_bytes(b"\x08\x00\x00\x00\x00\x00\x00\x00")
    assert "it leaves out caffe2" in refusal(program, tmp_path / "model.bin", [], tmp_path)


def test_an_input_of_the_wrong_size(program, tmp_path):
    assert "takes 3136 bytes" in refusal(
        program, float_onnx(tmp_path).model, [np.ones(3)], tmp_path
    )


def test_an_unknown_name_is_refused(tmp_path):
    command = ["cmake", "-S", ROOT, "-B", tmp_path, "-DTAZZA_OPERATORS=MaxPool,Convolve"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode
    assert 'TAZZA_OPERATORS has "Convolve"' in done.stderr


def test_needs_names_what_a_composition_is_made_of(tmp_path):
    model, _ = op_model("MeanVarianceNormalization", [np.ones((2, 3, 4, 5), np.float32)])
    onnx.save(model, tmp_path / "model.onnx")
    options = subprocess.check_output([COMMAND, "needs", tmp_path / "model.onnx"], text=True)
    formats, operators = options.split()
    assert formats == "-DTAZZA_FORMATS=onnx"
    names = set(operators.split("=")[1].split(","))
    assert names >= {"mean_variance_normalization", "reduce_mean", "sub", "sqrt", "div"}
    assert not names & {"conv", "float16"}


def test_needs_names_the_path_of_halves(tmp_path):
    onnx.save(op_model("Relu", [np.ones(3, np.float16)])[0], tmp_path / "model.onnx")
    options = subprocess.check_output([COMMAND, "needs", tmp_path / "model.onnx"], text=True)
    assert options.split()[1] == "-DTAZZA_OPERATORS=cast,relu,float16"


def test_no_code_calls_into_a_listed_operators_descriptor():
    """`tazza needs` cannot see such a call, and would leave the operator out."""
    listed = {
        n for p in ROOT.glob("src/ops/*/list.h") for n in re.findall(r"X\((\w+)\)", p.read_text())
    }
    calls = [
        (path.name, name)
        for path in ROOT.glob("src/**/*.[ch]")
        for name in re.findall(
            r"\btz_op_(\w+)\.(?:infer|reference|expand|places)\(", path.read_text()
        )
        if name in listed
    ]
    assert "conv" in listed
    assert calls == []


def test_keyword_spotting_on_reference_kernels(folder, tmp_path):
    sample = outside_tflite("tiny_kws_int8")
    program = build(folder, [sample.model], ISAS="none")
    check(program, sample, tmp_path)
    assert program.stat().st_size < 300_000


def test_keyword_spotting(folder, tmp_path):
    sample = outside_tflite("tiny_kws_int8")
    program = build(folder, [sample.model], ISAS=ONE_ISA)
    check(program, sample, tmp_path)
    assert program.stat().st_size < 600_000
    message = refusal(program, sample.model, sample.inputs, tmp_path, TAZZA_ISA="plain")
    assert "leaves out the instruction set plain" in message
    other = outside_tflite("blazeface_short_f16")
    assert "MAX_POOL_2D" in refusal(program, other.model, other.inputs, tmp_path)
