"""What can be checked of the CUDA back end with no GPU."""

import importlib.metadata
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
CC = [*os.environ.get("CC", "cc").split(), "-std=c11", f"-I{ROOT}/include", f"-I{ROOT}/src"]
PROBE = "import tazza._device; print(tazza._device.absence('cuda'))"


def toolkit_file(name):
    if not (TOOLKIT / name).exists():
        pytest.skip(f"there is no {TOOLKIT / name}")
    return TOOLKIT / name


def nvrtc_folder():
    """Of NVIDIA's Python package, or else of the toolkit."""
    for package in importlib.metadata.distributions(name="nvidia-cuda-nvrtc"):
        return package.locate_file("nvidia/cu13/lib")
    return toolkit_file("lib64/libnvrtc.so").parent


def python(arguments, *folders):
    paths = [ROOT / "tests/python", ROOT / "bench", *sys.path]
    environment = os.environ | {
        "PYTHONPATH": ":".join(map(str, paths)),
        "TAZZA_CUDA_PATH": ":".join(map(str, folders)),
        "TAZZA_KERNEL_CACHE": "",
        "OPENBLAS_NUM_THREADS": "1",
    }
    ran = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def folder_with(folder, library, *names):
    for name in names:
        (folder / name).symlink_to(library)
    return folder


@pytest.fixture(scope="module")
def mock(tmp_path_factory):
    library = tmp_path_factory.mktemp("cuda") / "mock.so"
    sources = (ROOT / "tests/cuda").glob("mock_*.c")
    subprocess.run([*CC, "-O1", "-shared", "-fPIC", *sources, "-o", library], check=True)
    return library


def test_declarations_agree_with_nvidias_headers():
    headers = toolkit_file("include/cudnn.h").parent
    sources = [ROOT / "tests/cuda/abi.c", *(ROOT / "src/backends/cuda").glob("*.c")]
    flags = ["-fsyntax-only", "-Werror", "-D_GNU_SOURCE", "-DTZ_CUDA_HEADERS", "-isystem", headers]
    subprocess.run([*CC, *flags, *sources], check=True)


def test_nvidias_libraries_have_every_function(mock, tmp_path_factory):
    stub, libraries = toolkit_file("lib64/stubs/libcuda.so"), toolkit_file("lib64/libcudnn.so.9")
    with_stub = folder_with(tmp_path_factory.mktemp("stub"), stub, "libcuda.so.1")
    assert "starting the driver" in python(["-c", PROBE], with_stub)
    with_mock = folder_with(tmp_path_factory.mktemp("driver"), mock, "libcuda.so.1")
    assert python(["-c", PROBE], with_mock, libraries.parent) == "\n"


def test_a_library_that_lacks_a_function_is_named(mock, tmp_path):
    folder = folder_with(tmp_path, mock, "libcuda.so.1", "libnvrtc.so.13")
    assert "libnvrtc is too old: it has no nvrtcGetErrorString" in python(["-c", PROBE], folder)


def test_nvrtc_is_given_the_builtins_that_lie_beside_it(mock, tmp_path):
    """Many of its builds would look only where the system's loader does."""
    folder = folder_with(tmp_path, mock, "libcuda.so.1", "libcublasLt.so.13", "libcudnn.so.9")
    mapped = python(
        ["-c", f"{PROBE}; print(open('/proc/self/maps').read())"], folder, nvrtc_folder()
    )
    assert f"{Path(nvrtc_folder()).resolve()}/libnvrtc-builtins.so" in mapped


def test_on_the_mock(mock, tmp_path):
    folder = folder_with(tmp_path, mock, "libcuda.so.1", "libcublasLt.so.13", "libcudnn.so.9")
    tests = ["-m", "pytest", "-q", "-p", "no:cacheprovider", ROOT / "tests/cuda"]
    python(tests, folder, nvrtc_folder())
