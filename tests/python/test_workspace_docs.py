"""Builds and runs the programs in the pages on workspaces and streams."""

import re
import subprocess

import onnx
import onnx.parser
from support import BUILD, ROOT


def run_example(page, folder, *arguments):
    (source,) = re.findall(r"```c\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    (folder / "example.c").write_text(source)
    command = ["cc", "-std=c11", "-Wall", "-Werror", f"-I{ROOT}/include", "example.c"]
    subprocess.run([*command, BUILD / "libtazza.a", "-lm", "-pthread"], cwd=folder, check=True)
    return subprocess.run(["./a.out", *arguments], cwd=folder, capture_output=True, text=True)


def test_an_operator_of_ones_own(tmp_path):
    assert run_example("workspace.md", tmp_path).stdout == "9\n"


def test_giving_up_on_an_endless_loop(tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        endless () => (float y) <int64 trips = {9000000000000000000}, bool go = {1}> {
            x = RandomUniform <shape = [1]> ()
            z = Loop (trips, go, x) <body = b (int64 i, bool c, float[1] v) => (bool d, w) {
                d = Identity (c)
                w = Neg (v)
            }>
            y = Squeeze (z)
        }""")
    onnx.save(model, tmp_path / "endless.onnx")
    result = run_example("streams.md", tmp_path, "endless.onnx")
    assert "Neg took" in result.stdout
    assert (result.returncode, result.stderr) == (1, "the run was cancelled\n")
