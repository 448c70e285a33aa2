"""NVRTC compiles every kernel that the GPU tests' models generate, for sm_80 and sm_90. The mock's
first two devices are of those kinds, and it loads what they were given, but runs none of it.

TAZZA_GPU, which gives those tests their whole set, does the same here.
"""

import os
import subprocess

import graphs
import numpy as np
import pytest
from support import BUILD, op_model, run_tazza
from test_gpu import FORMULAS, share
from test_on_mock import counting, failing

from tazza._device import absence

pytestmark = pytest.mark.parametrize("device", ["cuda:0", "cuda:1"], ids=["sm_80", "sm_90"])


@pytest.mark.parametrize("name", ["resnet50", "mobilenet_v2", "minilm"])
def test_benchmark_graphs(device, name):
    assert not absence(device)
    with failing("arithmetic", 1), counting("cubins") as grown:
        run_tazza(str(graphs.path(name)), graphs.feeds(name), backends=[device])
    assert grown["cubins"]


def test_formulas(device):
    """Beyond the share that the tests run, one architecture is enough to try the dialect."""
    for op, dtypes, attributes in FORMULAS if device == "cuda:1" else share(FORMULAS, 2):
        run_tazza(*op_model(op, [np.ones(3, t) for t in dtypes], **attributes), backends=[device])


def test_families(device):
    program = BUILD / "tests/test_gpu_kernels"
    if not program.exists():
        pytest.skip(f"{program} has not been built")
    settings = {"TAZZA_MOCK_GPU": device, "TAZZA_BACKEND_PATH": str(BUILD)}
    ran = subprocess.run([program], env=os.environ | settings, capture_output=True, text=True)
    assert ran.returncode == 0 and "OK ] matmul" in ran.stdout, ran.stdout + ran.stderr
