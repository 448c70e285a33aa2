"""Runs what `make cross` built under qemu-user, on old CPUs and new ones."""

import os
import subprocess

import numpy as np
import pytest
from samples import SAMPLES, outside
from support import ROOT, assert_close

ARCH = os.environ["ARCH"]
BUILD = ROOT / f"build-{ARCH}"
# qemu's CPU for each instruction set, from the oldest. It has none with AVX-512.
CPUS = {
    "aarch64": {"neon": "cortex-a53", "neondot": "neoverse-n1"},
    "x86_64": {"plain": "Nehalem", "avx2": "max"},
}[ARCH]
NEWEST = list(CPUS)[-1]
OUTSIDE_CASES = [
    "onnx/models/mnist",
    "onnx/reports/*",
    "tflite/models/tiny_*",
    "tflite/models/micro_person_detect_int8",
    "tflite/cases/*int*",
]


def emulate(isa, program, *arguments, **variables):
    qemu = [f"qemu-{ARCH}", "-cpu", CPUS[isa], "-L", f"/usr/{ARCH}-linux-gnu"]
    environment = os.environ | variables
    environment.pop("TAZZA_ISA", None)
    subprocess.run([*qemu, BUILD / program, *arguments], check=True, env=environment, timeout=900)


def test_kernels():
    """It tries each instruction set that the CPU has, on a third of the usual cases."""
    emulate(NEWEST, "tests/test_kernels", TAZZA_TEST_SCALE="0.34")


def test_vector_math():
    emulate(NEWEST, "tests/test_vector_math")


@pytest.mark.parametrize("isa", CPUS)
def test_the_instruction_set_is_found(isa):
    emulate(isa, "tests/test_machine", TAZZA_TEST_ISA=isa)


@pytest.mark.parametrize("isa", CPUS)
@pytest.mark.parametrize("make_sample", SAMPLES)
def test_model(make_sample, isa, tmp_path):
    sample = make_sample(tmp_path)
    (x,) = sample.inputs
    np.save(tmp_path / "x.npy", x)
    emulate(isa, "tazza", "run", sample.model, tmp_path / "x.npy", "-o", tmp_path / "out")
    assert_close([np.load(tmp_path / "out/0.npy")], sample.outputs)


@pytest.mark.parametrize("isa", CPUS)
@pytest.mark.parametrize("pattern", OUTSIDE_CASES)
def test_outside_cases(pattern, isa):
    emulate(isa, "tazza", "check", *(p for p in outside("").glob(pattern) if p.is_dir()))
