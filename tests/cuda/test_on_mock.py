"""The CUDA plug-in's bookkeeping, on the mock. tests/python/test_cuda.py builds that, and runs this
file in a process of its own. Nothing here is a run on a GPU, and no kernel is executed."""

import contextlib
import ctypes
import gc
import os

import numpy as np
import pytest
from onnx import helper
from support import assert_close, make_model, op_model, run_tazza, tazza_session

import tazza

OUT_OF_MEMORY, LAUNCH_FAILED, CUBLAS_NOT_SUPPORTED = 2, 719, 15
mock = ctypes.CDLL(os.path.join(os.environ["TAZZA_CUDA_PATH"].split(":")[0], "libcuda.so.1"))
mock.mock_complaint.restype = ctypes.c_char_p
rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def no_rule_is_broken():
    yield
    gc.collect()
    assert mock.mock_complaint() is None


def count(name):
    return mock.mock_count(name.encode())


@contextlib.contextmanager
def counting(*names):
    """Gives a dict that then holds by how much each count grew."""
    grown = {name: -count(name) for name in names}
    yield grown
    gc.collect()
    grown.update({name: grown[name] + count(name) for name in names})


@contextlib.contextmanager
def failing(function, result):
    mock.mock_fail(function.encode(), result)
    try:
        yield
    finally:
        mock.mock_fail(function.encode(), 0)


def normal(*shape):
    return rng.standard_normal(shape, np.float32)


def layers(**keywords):
    """Two library calls, a kernel, and what they compute as the first output."""
    w, v = normal(3, 2, 3, 3), normal(4, 5)
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["c"]),
        helper.make_node("MatMul", ["c", "v"], ["y"]),
        helper.make_node("Neg", ["x"], ["z"]),
    ]
    model = make_model(nodes, {"x": (np.float32, ["N", 2, 6, 6])}, ["y", "z"], {"w": w, "v": v})
    return tazza_session(model, backends=["cuda"], **keywords), tazza_session(model, backends="ref")


def check_runs(session, oracle, runs, batch=1):
    for _ in range(runs):
        feeds = {"x": normal(batch, 2, 6, 6)}
        assert_close(session.run(None, feeds)[0], oracle.run(None, feeds)[0])


# ---- What the libraries are told ----


@pytest.mark.parametrize(
    ("op", "shapes", "attrs"),
    [
        ("MatMul", [(3, 5), (5, 7)], {}),
        ("MatMul", [(5,), (5, 7)], {}),
        ("MatMul", [(3, 5), (5,)], {}),
        ("MatMul", [(3, 1), (1, 7)], {}),
        ("MatMul", [(2, 3, 3, 5), (2, 3, 5, 7)], {}),
        ("MatMul", [(3, 5), (4, 5, 7)], {}),
        ("MatMul", [(4, 3, 5), (5, 7)], {}),
        ("Gemm", [(5, 3), (5, 7)], {"transA": 1}),
        ("Gemm", [(1, 5), (7, 5)], {"transB": 1}),
        ("Gemm", [(5, 3), (1, 5)], {"transA": 1, "transB": 1}),
        ("Conv", [(2, 3, 4, 5), (7, 3, 1, 1)], {}),
        ("Conv", [(2, 3, 7, 6), (4, 3, 1, 1)], {"strides": [2, 2]}),
        ("Conv", [(2, 3, 9), (4, 3, 3)], {"pads": [2, 2], "dilations": [2]}),
        ("Conv", [(1, 4, 7, 8), (6, 2, 3, 2)], {"group": 2, "strides": [2, 1], "pads": [1, 0] * 2}),
        ("Conv", [(1, 2, 6, 6), (3, 2, 3, 3)], {"strides": [2, 2], "pads": [1, 1, 0, 0]}),
        ("Conv", [(1, 2, 4, 5, 6), (3, 2, 2, 3, 4)], {"pads": [1, 0, 2] * 2}),
    ],
)
def test_a_library_is_asked_for_the_right_sums(op, shapes, attrs):
    model, feeds = op_model(op, [normal(*shape) for shape in shapes], **attrs)
    with counting("kernel runs", "rounded calls") as grown:
        got = run_tazza(model, feeds, backends=["cuda"])
    assert_close(got, run_tazza(model, feeds, backends=["ref"]))
    assert grown == {"kernel runs": 0, "rounded calls": 0}


def test_what_a_library_cannot_do_goes_to_a_kernel():
    uneven = op_model("Conv", [normal(1, 2, 6, 6), normal(3, 2, 3, 3)], pads=[0, 0, 1, 1])
    with counting("kernel runs", "exact calls") as grown:
        run_tazza(*uneven, backends=["cuda"])
        with failing("cublasLtMatmulAlgoGetHeuristic", CUBLAS_NOT_SUPPORTED):
            run_tazza(*op_model("MatMul", [normal(9, 9)] * 2), backends=["cuda"])
    assert grown == {"kernel runs": 2, "exact calls": 0}


def test_operands_are_rounded_only_on_request():
    with counting("exact calls", "rounded calls") as grown:
        check_runs(*layers(precision="bf16"), runs=1)
    assert not grown["exact calls"] and grown["rounded calls"] >= 2


def test_a_problem_is_tried_once():
    check_runs(*layers(), runs=1)
    with counting("exact calls") as grown:
        check_runs(*layers(), runs=1)
    assert grown == {"exact calls": 2}


# ---- Graphs ----


def test_a_warm_run_is_one_graph_launch():
    sessions = layers()
    check_runs(*sessions, runs=3)
    idle = "cuLaunchKernel cublasLtMatmul cudnnConvolutionForward cuMemAlloc_v2 cuMemAllocHost_v2"
    with counting("cuGraphLaunch", "kernel runs", *idle.split()) as grown:
        check_runs(*sessions, runs=5)
    assert grown == {"cuGraphLaunch": 5, "kernel runs": 5, **dict.fromkeys(idle.split(), 0)}


def test_graphs_follow_shapes_and_buffers_that_change():
    sessions = layers(plan_cache_size=2)
    for batch in [1, 2, 1, 9, 1, 3, 2, 30, 1]:
        check_runs(*sessions, runs=3, batch=batch)


@pytest.mark.parametrize(
    "function",
    [
        "cuStreamBeginCapture_v2",
        "cuStreamEndCapture",
        "cuGraphInstantiateWithFlags",
        "cuGraphLaunch",
    ],
)
def test_runs_go_on_without_a_graph(function):
    sessions = layers()
    check_runs(*sessions, runs=1)
    with failing(function, LAUNCH_FAILED), counting("kernel runs") as grown:
        check_runs(*sessions, runs=4)
    assert grown == {"kernel runs": 4}


# ---- Memory and failures ----

OBJECTS = "buffers", "pinned", "streams", "graphs", "descriptors", "cudnn handles"


@pytest.mark.parametrize("size", [1, 70_000, 8 << 20, (8 << 20) + 1])
def test_an_upload_is_done_with_its_source(size):
    array = rng.integers(0, 256, size, np.uint8)
    assert_close(tazza.OrtValue.ortvalue_from_numpy(array, "cuda").numpy(), array)


def test_uploads_of_one_run_keep_out_of_each_others_way():
    names = "abcde"
    nodes = [helper.make_node("MatMul", [name, "v"], [name.upper()]) for name in names]
    shape, v = (np.float32, ["N", 256]), normal(256, 1)
    model = make_model(nodes, dict.fromkeys(names, shape), list(names.upper()), {"v": v})
    session = tazza_session(model, backends=["cuda"])
    for rows in [1, 40, 40, 1700]:
        feeds = {name: normal(rows, 256) for name in names}
        assert_close(session.run(None, feeds), [feeds[name] @ v for name in names])


@pytest.mark.parametrize(
    ("function", "result", "error", "message"),
    [
        ("cuMemAlloc_v2", OUT_OF_MEMORY, MemoryError, "allocating device memory: out of memory"),
        ("cuMemAllocHost_v2", OUT_OF_MEMORY, MemoryError, "pinning host memory"),
        ("cuStreamCreate", LAUNCH_FAILED, tazza.Error, "making a stream"),
        ("cuLaunchKernel", LAUNCH_FAILED, tazza.Error, "launching a kernel.*CUDA error 719"),
        ("cuStreamSynchronize", LAUNCH_FAILED, tazza.Error, "waiting for the device"),
        ("cuMemcpyDtoHAsync_v2", LAUNCH_FAILED, tazza.Error, "copying from the device"),
        ("cublasLtMatrixLayoutCreate", 3, MemoryError, "MatMul.*cuBLASLt"),
        ("cublasLtMatmul", 13, tazza.Error, "cuBLASLt"),
        ("cudnnCreate", 4004, MemoryError, "cuDNN"),
        ("cudnnCreateFilterDescriptor", 4000, tazza.Error, "Conv.*cuDNN"),
    ],
)
def test_a_failure_is_named_and_nothing_is_lost(function, result, error, message):
    check_runs(*layers(), runs=1)  # what a device keeps for good is now there
    gc.collect()
    with counting(*OBJECTS) as grown:
        sessions = layers()
        with failing(function, result), pytest.raises(error, match=message):
            check_runs(*sessions, runs=1)
        check_runs(*sessions, runs=3)
        del sessions
    assert grown == dict.fromkeys(OBJECTS, 0)


# ---- Devices ----


def test_a_device_newer_than_nvrtc_gets_ptx():
    with counting("ptx", "cubins") as grown:
        run_tazza(*op_model("Neg", [normal(3)]), backends=["cuda:2"])
    assert grown == {"ptx": 1, "cubins": 0}


@pytest.mark.parametrize(
    ("backend", "message"),
    [
        ("cuda:4", "there is no CUDA device 4; the driver has 4"),
        ("cuda:first", "expected the number of a device"),
        ("cuda:3", r"libnvrtc.so.12|too old for NVRTC"),
    ],
)
def test_a_device_that_cannot_be_used_is_named(backend, message):
    with pytest.raises(tazza.Error, match=message):
        run_tazza(*op_model("Neg", [normal(3)]), backends=[backend])


def test_a_caffe2_predictor_is_one_graph_on_its_device():
    from tazza.caffe2 import core, workspace

    net = core.Net("net")
    net.AddExternalOutput(net.Negative(net.Relu(net.AddExternalInput("x"))))
    net.RunAllOnGPU(1)
    with counting("kernel runs") as grown:
        workspace.Predictor(core.Net("init"), net).run([normal(3)])
    assert grown == {"kernel runs": 1}


def test_the_provider_is_available():
    assert tazza.get_available_providers() == ["CUDAExecutionProvider", "CPUExecutionProvider"]
    assert tazza.get_device() == "GPU"
    value = tazza.OrtValue.ortvalue_from_numpy(normal(4), "cuda", 1)
    assert value.__dlpack_device__() == (2, 1)
    for stream in [None, -1, 1, 2, 0x7F00]:
        assert tazza.OrtValue.from_dlpack(value.__dlpack__(stream=stream)).device_name() == "cuda"
    with pytest.raises(ValueError, match="stream: found 0"):
        value.__dlpack__(stream=0)
