"""Runs the examples in the pages on graphs and back ends."""

import re
import subprocess

import pytest
from support import BUILD, ROOT

import tazza


def examples(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert found
    return "\n".join(found)


@pytest.mark.parametrize("page", ["graphs.md", "gradients.md", "backends.md"])
def test_python(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(examples(page, "python"), {})


def test_building_from_c(tmp_path):
    (tmp_path / "build.c").write_text(examples("graphs.md", "c"))
    flags = ["-std=c11", "-Wall", "-Werror", f"-I{ROOT}/include"]
    libraries = [BUILD / "libtazza.a", "-lm", "-pthread"]
    subprocess.run(["cc", *flags, "build.c", *libraries], cwd=tmp_path, check=True)
    subprocess.run(["./a.out"], cwd=tmp_path, check=True)
    session = tazza.InferenceSession(tmp_path / "leaky.onnx")
    assert session.run(None, {"x": [[-10, 0, 1]]})[0].tolist() == [[-1, 0, 1]]


def test_building_a_back_end(tmp_path):
    for target in (ROOT / "include", ROOT / "examples"):
        (tmp_path / target.name).symlink_to(target)
    (tmp_path / "build").symlink_to(BUILD)
    script = ["sh", "-ec", examples("backends.md", "sh")]
    assert re.search(r"Relu .* example\n", subprocess.check_output(script, cwd=tmp_path, text=True))
