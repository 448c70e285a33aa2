"""Runs the Caffe2 cases in tests/outside_cases.txt, and a user's script, through tazza.caffe2."""

import os
import subprocess
import sys
import tarfile
from urllib.parse import unquote

import numpy as np
import pytest
from support import ROOT

from tazza.caffe2 import workspace

ARCHIVE = "caffe2/cases.tar.xz"
CASES = [
    line.removeprefix(f"{ARCHIVE}/")
    for line in (ROOT / "tests/outside_cases.txt").read_text().split()
    if line.startswith(ARCHIVE)
]


@pytest.fixture(scope="module")
def cases(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("caffe2")
    with tarfile.open(shared / ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return folder / "cases"


def arrays(folder):
    return {unquote(path.stem): np.load(path) for path in folder.glob("*.npy")}


def run(case):
    workspace.ResetWorkspace()
    if (case / "init_net.pb").exists():
        workspace.RunNetOnce((case / "init_net.pb").read_bytes())
    for name, value in arrays(case / "in").items():
        workspace.FeedBlob(name, value)
    workspace.RunNetOnce((case / "net.pb").read_bytes())


@pytest.mark.parametrize("name", CASES)
def test_case(cases, name, monkeypatch):
    case = cases / name
    monkeypatch.chdir(case)
    if (case / "error").exists():
        with pytest.raises(RuntimeError):
            run(case)
        return
    run(case)
    atol = float((case / "atol").read_text()) if (case / "atol").exists() else 1e-4
    expected = arrays(case / "out")
    assert expected
    for blob, want in expected.items():
        got = workspace.FetchBlob(blob)
        assert got.shape == want.shape, blob
        if want.dtype.kind == "S":
            assert got.tolist() == want.tolist(), blob
        elif want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, 1e-4, atol, err_msg=blob, strict=True)
        else:
            np.testing.assert_array_equal(got, want, err_msg=blob, strict=True)


def test_a_users_first_script(shared):
    """It asks for `caffe2.python`. Its check of gradients is left out, since there are none yet."""
    code = f"""
import runpy, tazza.caffe2
tazza.caffe2.install()
script = runpy.run_path({str(shared / "caffe2/user_basics.py")!r})
for check in script["CHECKS"]:
    if check.__name__ != "gradients":
        script["workspace"].ResetWorkspace()
        check()
"""
    environment = os.environ | {"C2PKG": "caffe2.python"}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
