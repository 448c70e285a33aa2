"""Runs the Caffe2 cases in tests/outside_cases.txt, and a user's scripts, through tazza.caffe2."""

import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from caffe2_gradients import dense
from support import ROOT

from tazza.caffe2 import caffe2_pb2, core, workspace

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
    net, gradients = (case / "net.pb").read_bytes(), {}
    if case.name.startswith("grad_"):
        net = core.Net(caffe2_pb2.NetDef.FromString(net))
        gradients = net.AddGradientOperators(["loss"])
    workspace.RunNetOnce(net)
    found = {x: dense(workspace, g, workspace.FetchBlob(x)) for x, g in gradients.items()}
    for x, gradient in found.items():
        workspace.FeedBlob(f"{x}_grad", gradient)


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


def run_script(path):
    """It asks for `caffe2.python`."""
    environment = os.environ | {"C2PKG": "caffe2.python", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "tazza.caffe2", path]
    return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout


def test_a_users_first_script(shared):
    assert b"ok gradients" in run_script(shared / "caffe2/user_basics.py")


def test_a_users_training_script(shared):
    """Real Caffe2 reaches 85.0%."""
    if not Path("/usr/share/datasets/fashion-mnist").is_dir():
        pytest.skip("Debian's dataset-fashion-mnist is not installed")
    printed = run_script(shared / "caffe2/user_train.py")
    assert float(re.search(rb"test accuracy (\S+)", printed)[1]) > 0.83
