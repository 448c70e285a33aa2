"""Runs every example in the manual, as manual.py describes, and follows every link."""

import os
import re
import shutil
import subprocess
import sys

import manual
import numpy as np
import pytest
import tflite_models as tflite
from PIL import Image
from support import BUILD, ROOT
from test_cluster import MPIRUN

GENERATED = [ROOT / "docs/operators.md", ROOT / "docs/caffe2-operators.md"]
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/*.md"))]
WRITTEN = [page for page in PAGES if page not in GENERATED]
FASHION, MINDIR = ROOT / "examples/fashion", ROOT / "tests/mindir/2.10"


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """That of a reader who has run `make install`."""
    prefix = tmp_path_factory.mktemp("prefix")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", prefix], check=True)
    (prefix / "bin/mpirun").write_text(
        f'#!/bin/sh\nexec {shutil.which("mpirun")} {" ".join(MPIRUN[1:])} "$@"\n'
    )
    (prefix / "bin/python").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    for script in ("mpirun", "python"):
        (prefix / "bin" / script).chmod(0o755)
    return os.environ | {
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig",
        "LD_LIBRARY_PATH": f"{prefix}/lib:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":"),
        "PYTHONPATH": str(BUILD / "python"),
    }


@pytest.fixture
def desk(tmp_path):
    """A folder that looks like the checkout, with the files that the reader is taken to have."""
    for name, target in {
        "build": BUILD,
        "examples": ROOT / "examples",
        "include": ROOT / "include",
        "tests": ROOT / "tests",
    }.items():
        (tmp_path / name).symlink_to(target)
    shutil.copy(FASHION / "model.onnx", tmp_path)
    shutil.copy(MINDIR / "weights/untrained.mindir", tmp_path / "net.mindir")
    shutil.copy(MINDIR / "weights/tiny.ckpt", tmp_path / "epoch-10.ckpt")

    picture = tflite.sample("int8", 1, 8, 8, 3)
    mean = tflite.node("MEAN", [picture, [1, 2]], tflite.like(picture), tflite.options("Reducer"))
    (tmp_path / "model.tflite").write_bytes(tflite.write(tflite.Graph([mean])))

    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((8, 1, 28, 28), np.float32))
    np.save(tmp_path / "y.npy", np.arange(8))
    for label in range(10):
        (tmp_path / f"photos/{label}").mkdir(parents=True)
        for i in range(2):
            Image.new("RGB", (32, 32), (25 * label, 99 * i, 0)).save(
                tmp_path / f"photos/{label}/{i}.jpg"
            )
    shutil.copy(tmp_path / "photos/0/0.jpg", tmp_path / "cat.jpg")
    return tmp_path


@each([page for page in WRITTEN if any(not example.reason for example in manual.examples(page))])
def test_examples(page, desk, environment):
    subprocess.run(
        [sys.executable, manual.__file__, page],
        cwd=desk,
        env=environment,
        stdin=subprocess.DEVNULL,
        check=True,
        timeout=300,
    )


@each(WRITTEN)
def test_no_example_escapes(page):
    prose = manual.prose(page)
    assert "```" not in prose and "<!-- not run" not in prose, "a fence or its mark is malformed"
    assert not re.findall(r"\n\n {4,}\S.*", prose), "fence this, so that it is run"
    examples = manual.examples(page)
    for i, example in enumerate(examples):
        if example.file_name:
            users = [later for later in examples[i + 1 :] if example.file_name in later.code]
            assert any(not user.reason for user in users), f"nothing runs {example.file_name}"


@each(PAGES)
def test_links(page):
    prose = re.sub(r"`[^`\n]*`", "", manual.prose(page))
    for link in re.findall(r'(?:\]\(|src=")(?!https://)([^)"\s]+)', prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in manual.anchors(target), link


@each(WRITTEN)
def test_c_names_are_in_the_headers(page):
    headers = "".join(header.read_text() for header in ROOT.glob("include/tazza/*.h"))
    names = re.findall(r"`(tazza_(?!static\b|replay\b|fuzz\b)\w+)", manual.prose(page))
    assert [name for name in names if name not in headers] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[2:] if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize(
    "block",
    [
        "```python\nassert False\n```",
        "```c\nint main(void) { return 1; }\n```",
        "```sh\nfalse\ntrue\n```",
        "```console\n$ echo one two\none ... three\n```",
        "```bash\ntrue\n```",
    ],
)
def test_a_wrong_example_fails(block, tmp_path, environment):
    statuses = []
    for mark in ("", "<!-- not run: it is wrong -->\n"):
        (tmp_path / "page.md").write_text(f"{mark}{block}\n")
        command = [sys.executable, manual.__file__, "page.md"]
        statuses.append(subprocess.run(command, cwd=tmp_path, env=environment).returncode)
    assert statuses == [1, 0]
