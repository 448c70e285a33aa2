"""Builds examples/run.c against an installed tree that has then been moved."""

import os
import shlex
import subprocess

import numpy as np
import onnx
import pytest
from support import BUILD, ROOT, make_model

import tazza

EXAMPLE = ROOT / "examples/run.c"
PROJECT = f"""
cmake_minimum_required(VERSION 3.18)
project(user C)
find_package(tazza {tazza.__version__} REQUIRED)
add_executable(shared "{EXAMPLE}")
target_link_libraries(shared tazza::tazza)
add_executable(static "{EXAMPLE}")
target_link_libraries(static tazza::tazza_static)
"""


def call(*command, **variables):
    return subprocess.check_output(command, text=True, env=os.environ | variables)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    call("cmake", "--install", BUILD, "--prefix", "/opt/tazza", DESTDIR=str(folder / "staged"))
    return (folder / "staged/opt/tazza").rename(folder / "moved")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Picks two of the example's pixels: a dark one and a bright one."""
    path = tmp_path_factory.mktemp("model") / "model.onnx"
    node = onnx.helper.make_node("GatherND", ["x", "at"], ["y"])
    at = np.array([[0, 0, 5, 0], [0, 0, 5, 14]])
    onnx.save(make_model([node], {"x": ("float32", [1, 1, 28, 28])}, ["y"], {"at": at}), path)
    return path


def check_example(program, model, shared, **variables):
    assert call(program, model, **variables) == "0: -0.800000\n1: 2.000000\n"
    assert ("libtazza.so" in call("readelf", "-d", program)) == shared


def test_command(prefix):
    assert tazza.__version__ in call(prefix / "bin/tazza", "--version")
    fashion = ROOT / "examples/fashion"
    report = call(prefix / "bin/tazza", "run", fashion / "model.onnx", fashion / "0-boot.png")
    assert "Boot" in report.splitlines()[0]


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("man/man1/tazza.1", "man"),
        ("bash-completion/completions/tazza", "completion bash"),
        ("zsh/site-functions/_tazza", "completion zsh"),
        ("fish/vendor_completions.d/tazza.fish", "completion fish"),
    ],
)
def test_manual_page_and_completions(prefix, path, words):
    assert (prefix / "share" / path).read_text() == call(prefix / "bin/tazza", *words.split())


def test_the_command_finds_its_plugins(prefix, model):
    report = call(prefix / "bin/tazza", "inspect", model, "--backends", "opencl:99,cpu")
    assert "opencl:99: it is not available" in report


@pytest.mark.parametrize("shared", [True, False])
def test_pkg_config(prefix, model, tmp_path, shared):
    query = ["--cflags", "--libs"] + ([] if shared else ["--static"])
    flags = call("pkg-config", *query, "tazza", PKG_CONFIG_PATH=str(prefix / "lib/pkgconfig"))
    flags = shlex.split(flags) + ([] if shared else ["-static"])
    call("cc", "-std=c11", "-Wall", "-Wextra", "-Werror", EXAMPLE, *flags, "-o", tmp_path / "run")
    check_example(tmp_path / "run", model, shared, LD_LIBRARY_PATH=str(prefix / "lib"))


def test_cmake_package(prefix, model, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    call("cmake", "-S", tmp_path, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", tmp_path)
    check_example(tmp_path / "shared", model, shared=True)
    check_example(tmp_path / "static", model, shared=False)


def test_the_headers_serve_c_plus_plus(prefix, tmp_path):
    """Each stands alone, and every function has C's linkage."""
    flags = ["-std=c++11", "-pedantic", "-Wall", "-Wextra", "-Werror", f"-I{prefix}/include"]
    headers = sorted(prefix.glob("include/tazza/*.h"))
    call("c++", *flags, "-fsyntax-only", "-xc++", *headers)
    symbols = call("nm", "-D", "--defined-only", prefix / "lib/libtazza.so").splitlines()
    lines = [f"#include <tazza/{header.name}>" for header in headers]
    lines += [f"auto use_{i} = &{line.split()[-1]};" for i, line in enumerate(symbols)]
    (tmp_path / "all.cpp").write_text("\n".join([*lines, "int main() {}\n"]))
    call("c++", *flags, tmp_path / "all.cpp", f"-L{prefix}/lib", "-ltazza", "-o", tmp_path / "all")


def test_only_public_names_are_exported(prefix):
    symbols = call("nm", "-D", "--defined-only", prefix / "lib/libtazza.so").splitlines()
    assert symbols
    assert [line for line in symbols if " tazza_" not in line] == []
