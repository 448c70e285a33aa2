"""The check of includes finds what it should."""

import re
import runpy
import subprocess
import sys

import pytest
from support import ROOT


@pytest.mark.parametrize(
    ("file", "header", "fault"),
    [
        ("src/ops/a.c", "graph/graph.h", ""),
        ("python/a.c", "tazza/tazza.h", ""),
        ("src/base/a.c", "graph/graph.h", "src/base may not include src/graph/graph.h"),
        ("src/base/a.c", "../graph/graph.h", "src/base may not include src/graph/graph.h"),
        ("python/a.c", "graph/graph.h", "python may not include src/graph/graph.h"),
        ("src/misc/a.c", "stdio.h", "its folder is not a layer"),
    ],
)
def test_layers(tmp_path, file, header, fault):
    files = {"src/graph/graph.h": "", "include/tazza/tazza.h": "", file: f'#include "{header}"'}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    command = [sys.executable, ROOT / "scripts/check_layers.py", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == bool(fault)
    assert fault in result.stderr


def test_the_manual_has_the_layers_in_their_order():
    page = (ROOT / "docs/architecture.md").read_text().partition("## Layers")[2].partition("##")[0]
    layers = runpy.run_path(str(ROOT / "scripts/check_layers.py"))["LAYERS"]
    assert re.findall(r"(?m)^\| `(\S+?)(?:/tazza)?` ", page) == layers
