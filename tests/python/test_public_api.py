"""What users may rely on is listed in tests/api, so that a break shows."""

import difflib
import re
import runpy

import pytest
from support import BUILD, ROOT

MAKERS = runpy.run_path(str(ROOT / "scripts/public_api.py"))["MAKERS"]


def listed(name):
    return (ROOT / f"tests/api/{name}.txt").read_text()


@pytest.mark.parametrize("name", MAKERS)
def test_the_list_is_that_of_this_build(name):
    found = list(MAKERS[name](BUILD))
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
