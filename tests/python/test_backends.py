"""Placement, and back ends that are shared libraries. tests/c/test_backends.c covers devices."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from command import refusal
from command import tazza as command
from support import BUILD, ROOT

import tazza

EXAMPLE = (ROOT / "examples/backend.c").read_text()
BIAS = np.float32([1, -2, 3])
STATIC_PROGRAM = """
#include <stdio.h>
#include <tazza/backend.h>
int main(int argc, char **argv) {
    const tazza_backend *linked[] = {&tazza_backend_entry, NULL};
    tazza_options options = {.size = sizeof options, .backends = argv[argc - 1],
                             .linked_backends = linked};
    tazza_session *session;
    tazza_error err;
    int failed = tazza_session_open(argv[1], &options, &session, &err);
    puts(failed ? err.message : tazza_session_node(session, 0)->backend);
}
"""


def compile_c(folder, source, *words):
    """Builds outside the tree, with only the public headers."""
    shutil.copytree(ROOT / "include", folder / "include", dirs_exist_ok=True)
    (folder / "source.c").write_text(source)
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-Wl,--fatal-warnings", "-Iinclude"]
    subprocess.run(["cc", *flags, "source.c", *words], cwd=folder, check=True)


def library(folder, source=EXAMPLE):
    flags = ["-shared", "-fPIC", "-fvisibility=hidden", "-Wl,--no-undefined"]
    compile_c(folder, source, *flags, "-o", "libtazza-example.so")
    return folder / "libtazza-example.so"


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    return library(tmp_path_factory.mktemp("with a space"))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    g = tazza.Graph()
    x = g.input("x", "float32", ["N", 3])
    rectified = g.add("Relu", g.add("Add", [x, BIAS], name="bias"), name="relu")
    total = g.add("CumSum", [g.add("Sigmoid", rectified, name="gate"), 1], name="sum")
    g.output("y", g.add("Mul", [total, x], name="scale"))
    path = tmp_path_factory.mktemp("model") / "model.onnx"
    g.save(path)
    return path


def places(session):
    return {node.name: node.backend for node in session.placement(detailed=True)}


@pytest.mark.parametrize("backends", [None, ["cpu"]])
def test_the_fallback_of_cpu_shows(model, backends):
    session = tazza.InferenceSession(model, backends=backends)
    assert session.placement() == {"cpu": 2, "ref": 1}
    assert [(n.name, n.op, n.reason) for n in session.placement(detailed=True) if n.reason] == [
        ("sum", "CumSum", "cpu: it has no kernel for CumSum on float32[N,3], int64[]")
    ]


def test_the_example_runs_its_share(model, example):
    session = tazza.InferenceSession(model, backends=[example, "cpu"], threads=2)
    assert session.placement() == {"example": 2, "cpu": 1, "ref": 1}
    assert list(places(session).values()) == ["example", "example", "cpu", "ref", "example"]
    assert session.placement(detailed=True)[2].reason == "example: it has only Add, Mul and Relu"
    for rows in (0, 1, 20_000):
        x = np.random.default_rng(rows).standard_normal((rows, 3), dtype=np.float32)
        want = np.cumsum(1 / (1 + np.exp(-np.maximum(x + BIAS, 0))), axis=1) * x
        np.testing.assert_allclose(session.run(None, {"x": x})[0], want, rtol=1e-5)


def test_order_of_preference(model, example):
    assert (
        "example" not in places(tazza.InferenceSession(model, backends=["cpu", example])).values()
    )
    assert places(tazza.InferenceSession(model, backends=[example, "ref"]))["gate"] == "ref"
    with pytest.raises(tazza.Unsupported, match=r'"gate": no listed .*\(example: it has only Add'):
        tazza.InferenceSession(model, backends=[example])


def test_a_real_model_is_split(example):
    path = ROOT / "examples/fashion/model.onnx"
    split, whole = (tazza.InferenceSession(path, backends=b) for b in ([example, "cpu"], "ref"))
    assert split.placement()["example"] > 0
    x = np.random.default_rng(0).standard_normal((3, 1, 28, 28), dtype=np.float32)
    feed = {whole.get_inputs()[0].name: x}
    np.testing.assert_allclose(split.run(None, feed)[0], whole.run(None, feed)[0], atol=1e-4)


def test_inspect(model, example):
    env = os.environ | {"TAZZA_BACKEND_PATH": f"/nowhere::{example.parent}"}
    table = command("inspect", model, "--backends", "Example,cpu", env=env).stdout
    assert "Sigmoid gate cpu example: it has only Add, Mul and Relu" in " ".join(table.split())
    report = json.loads(command("inspect", "--backends", model, "--json").stdout)
    assert report["steps"] == {"cpu": 2, "ref": 1}
    assert [(n["name"], n["backend"]) for n in report["placement"] if n["reason"]] == [
        ("sum", "ref")
    ]
    assert "sum\\nint64[]\\non ref" in command("inspect", model, "--dot", "--backends").stdout
    assert "Placement" not in command("inspect", model).stdout


def test_a_library_is_loaded_only_when_named(model, tmp_path):
    announcement = '__attribute__((constructor)) static void hello(void) { puts("loaded"); }'
    library(tmp_path, EXAMPLE + announcement)
    env = os.environ | {"TAZZA_BACKEND_PATH": str(tmp_path)}
    assert "loaded" not in command("inspect", model, "--backends", env=env).stdout
    assert "loaded" in command("inspect", model, "--backends", "example,cpu", env=env).stdout
    words = ["inspect", model, "--backends", "example,cpu"]
    assert "libtazza-example.so" in command(*words, status=2, cwd=tmp_path).stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("= TAZZA_BACKEND_VERSION", "= TAZZA_BACKEND_VERSION + 1", "built for version"),
        ("tazza_backend_entry", "another_name", "defines no tazza_backend_entry"),
        ('"example"', "NULL", "needs a name"),
        ('"example"', '"cpu"', "is a built-in back end's"),
    ],
)
def test_wrong_libraries(model, tmp_path, old, new, message):
    with pytest.raises(tazza.Error, match=message):
        tazza.InferenceSession(
            model, backends=[library(tmp_path, EXAMPLE.replace(old, new)), "cpu"]
        )


def test_a_file_that_is_no_library(model, tmp_path):
    for path in (model, tmp_path / "missing.so"):
        assert "cannot load the back end" in refusal("inspect", model, "--backends", path)


def test_a_static_program_links_its_back_ends_in(model, example, tmp_path):
    libraries = [BUILD / "libtazza.a", "-lm", "-pthread"]
    compile_c(tmp_path, EXAMPLE + STATIC_PROGRAM, *libraries, "-static", "-o", "program")
    for backends, want in [("example,cpu", "example\n"), (example, "a static program cannot load")]:
        assert want in subprocess.check_output([tmp_path / "program", model, backends], text=True)
