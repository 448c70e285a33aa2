"""What users may rely on is listed in tests/api, so that a break shows."""

import difflib
import re
import subprocess
import sys

import pytest
from support import BUILD, ROOT


@pytest.fixture(scope="module")
def present(tmp_path_factory):
    """In a process of its own, since other tests register helpers."""
    folder = tmp_path_factory.mktemp("api")
    subprocess.run([sys.executable, ROOT / "scripts/public_api.py", BUILD, folder], check=True)
    return folder


def listed(name):
    return (ROOT / f"tests/api/{name}.txt").read_text()


@pytest.mark.parametrize("name", ["symbols", "c", "python", "command"])
def test_the_list_is_that_of_this_build(present, name):
    found = (present / f"{name}.txt").read_text().splitlines()
    changes = "\n".join(difflib.unified_diff(listed(name).splitlines(), found, n=0, lineterm=""))
    assert not changes, f"`make api` records additions; a lost line breaks users:\n{changes}"


def test_the_library_exports_just_what_its_headers_declare():
    declared = re.findall(r"(?m)^\S+ (?!struct \w+:|static|typedef)[^(\n]*?(\w+)\(", listed("c"))
    assert sorted(declared) == listed("symbols").split()


def test_structs_that_grow_end_without_padding():
    """A later field there could not be told from what an older caller left unset."""
    growing = re.findall(r"struct (\w+): at 0: size_t size\n", listed("c"))
    assert {"tazza_options", "tazza_train_options", "tazza_operator_type"} <= set(growing)
    for name in growing:
        size = re.search(rf"struct {name}: (\d+) bytes", listed("c"))[1]
        offset, last = re.findall(rf"struct {name}: at (\d+): (.*)", listed("c"))[-1]
        assert re.search(r"\*|size_t|int64_t|double", last)
        assert int(offset) + 8 == int(size)
