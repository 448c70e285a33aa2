"""Tensors that stay on a GPU, DLPack, providers and Caffe2's device option."""

import copy
import ctypes
import gc
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import helper
from support import assert_close, make_model, tazza_session

import tazza
from tazza import OrtValue
from tazza._device import absence
from tazza.caffe2 import caffe2_pb2, core, workspace

BACKEND = os.environ.get("TAZZA_GPU", "opencl")
KIND, _, _number = BACKEND.partition(":")
NUMBER = int(_number or 0)
DLPACK_TYPE = {"cuda": 2, "opencl": 4}[KIND]
PROVIDER = {"cuda": "CUDAExecutionProvider", "opencl": "OpenCLExecutionProvider"}[KIND]
DEVICE_TYPE = {"cuda": caffe2_pb2.CUDA, "opencl": caffe2_pb2.OPENCL}[KIND]
X = np.arange(-4, 4, dtype=np.float32).reshape(2, 4)


@pytest.fixture(autouse=True, scope="module")
def device():
    if (reason := absence(BACKEND)) and "TAZZA_GPU" not in os.environ:
        pytest.skip(reason)


def on_device(array):
    return OrtValue.ortvalue_from_numpy(array, KIND, NUMBER)


def model_of(*nodes, outputs=("y",), **inputs):
    inputs = inputs or {"x": (np.float32, ["N", 4])}
    return make_model([helper.make_node(*n[:3], **dict(n[3:])) for n in nodes], inputs, outputs)


DOUBLING = model_of(("Add", ["x", "x"], ["y"]))


def session_of(model=DOUBLING):
    return tazza_session(model, backends=[BACKEND, "cpu"])


class Kernels(tazza.Observer):
    def __init__(self):
        self.seen = Counter()

    def stop(self, span):
        self.seen[span.kernel] += span.kind == "step"

    def crossings(self):
        return self.seen["upload"], self.seen["download"]


def run_to_device(session, **inputs):
    binding = session.io_binding()
    for name, value in inputs.items():
        binding.bind_ortvalue_input(name, value)
    for output in session.get_outputs():
        binding.bind_output(output.name, KIND, NUMBER)
    session.run_with_iobinding(binding)
    return binding.get_outputs()


# ---- OrtValue and IOBinding ----


@pytest.mark.parametrize(
    "array",
    [X, X.T, X.astype(">f8"), X > 0, X.astype(np.int64), np.float16(3), np.zeros((0, 3), np.uint8)],
)
def test_a_value_goes_to_the_device_and_back(array):
    value = on_device(array)
    assert (value.device_name(), value.shape()) == (KIND, list(array.shape))
    assert value.data_type() == OrtValue.ortvalue_from_numpy(array).data_type()
    assert value.tensor_size_in_bytes() == array.nbytes
    np.testing.assert_array_equal(value.numpy(), array)


def test_a_value_is_updated_in_place():
    value = OrtValue.ortvalue_from_shape_and_type([2, 4], np.float32, KIND.upper(), NUMBER)
    before, twin = value.data_ptr(), copy.deepcopy(value)
    value.update_inplace(on_device(X))
    assert value.data_ptr() == before
    assert_close(np.asarray(value), X)
    assert not twin.numpy().any()


def test_a_cache_grows_on_the_device_with_no_crossing():
    shape = (np.float32, ["N", 4])
    model = model_of(
        ("Concat", ["past", "x"], ["y"], ("axis", 0)), past=shape, x=(np.float32, [2, 4])
    )
    session = session_of(model)
    kernels = session.attach(Kernels())
    caches = [on_device(X[:0])]
    for step in range(4):
        caches += run_to_device(session, past=caches[-1], x=on_device(X + step))
    assert kernels.crossings() == (0, 0)
    del session
    for steps, cache in enumerate(caches):
        assert cache.device_name() == KIND
        assert_close(cache.numpy(), np.concatenate([X[:0], *(X + step for step in range(steps))]))


def test_only_what_is_on_the_host_crosses():
    session = session_of()
    kernels = session.attach(Kernels())
    assert_close(session.run(None, {"x": on_device(X)}), [2 * X])
    assert kernels.crossings() == (0, 1)
    assert_close(run_to_device(session, x=OrtValue.ortvalue_from_numpy(X))[0].numpy(), 2 * X)
    assert kernels.crossings() == (1, 1)


def test_outputs_that_come_and_go_keep_to_a_few_buffers():
    session, x = session_of(), on_device(np.ones((5000, 4), np.float32))
    buffers, last = set(), None
    for _ in range(8):
        (last,) = run_to_device(session, x=x)
        buffers.add(last.data_ptr())
    assert len(buffers) <= 2
    assert isinstance(session.run(None, {"x": x})[0], np.ndarray)


def test_buffers_are_bound_by_value_or_by_address():
    session, x, y, z = session_of(), on_device(X), on_device(0 * X), on_device(0 * X)
    binding = session.io_binding()
    binding.bind_input("x", KIND, NUMBER, np.float32, [2, 4], x.data_ptr())
    binding.bind_ortvalue_output("y", y)
    session.run_with_iobinding(binding)
    assert binding.get_outputs()[0].data_ptr() == y.data_ptr()
    x.update_inplace(X + 1)
    binding.bind_output("y", KIND, NUMBER, np.float32, [2, 4], z.data_ptr())
    session.run_with_iobinding(binding)
    assert_close([y.numpy(), z.numpy()], [2 * X, 2 * X + 2])
    assert_close(binding.copy_outputs_to_cpu(), [2 * X + 2])


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (model_of(("NonZero", ["x"], ["y"])), [np.array(np.nonzero(X))]),
        (model_of(("Shape", ["x"], ["y"])), [np.array(X.shape)]),
        (model_of(("Identity", ["x"], ["y"])), [X]),
        (model_of(("Flatten", ["x"], ["y"], ("axis", 0))), [X.reshape(1, 8)]),
        (model_of(("Add", ["x", "x"], ["y"]), outputs=["y", "x", "y"]), [2 * X, X, 2 * X]),
        (model_of(("Constant", [], ["y"], ("value_floats", [1.0]))), [np.ones(1, np.float32)]),
    ],
)
@pytest.mark.parametrize("backends", [[BACKEND, "cpu"], ["cpu"]])
def test_what_the_host_must_see_is_copied(model, expected, backends):
    session = tazza_session(model, backends=backends)
    by_name = dict(zip([port.name for port in session.get_outputs()], expected, strict=True))
    for _ in range(2):
        outputs = run_to_device(session, x=on_device(X))
        assert {output.device_name() for output in outputs} == {KIND}
        assert_close([output.numpy() for output in outputs], list(by_name.values()))


def test_threads_share_a_device():
    session = session_of()

    def double_thrice(seed):
        value = on_device(X + seed)
        for _ in range(3):
            (value,) = run_to_device(session, x=value)
        return value.numpy()

    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(double_thrice, range(16))), [8 * (X + i) for i in range(16)])


@pytest.mark.parametrize(
    ("bind", "message"),
    [
        (lambda b, x: b.bind_ortvalue_output("y", x), 'output "y" overlaps input "x"'),
        (lambda b, x: b.bind_ortvalue_output("y", on_device(X[:1])), r"given for it is float32\[1"),
        (lambda b, x: b.bind_ortvalue_input("x", on_device(X > 0)), "wrong type: found bool"),
        (lambda b, x: b.bind_ortvalue_input("x", on_device(np.array(["a"]))), "stays on the host"),
        (lambda b, x: b.bind_input("x", KIND, NUMBER, np.float32, [2, 4], 0), "is NULL"),
        (lambda b, x: b.bind_output("y", KIND, 99), "no (CUDA|OpenCL) device 99"),
        (lambda b, x: b.bind_output("y", KIND, -1), 'found the device ".*:-1"'),
        (lambda b, x: b.bind_output("y", "tpu"), 'expected "cpu", "cuda" or "opencl"'),
        (lambda b, x: x.update_inplace(X[:1]), "found the shape"),
    ],
)
def test_mistakes(bind, message):
    session, x = session_of(), on_device(X)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_output("y")
    with pytest.raises(tazza.Error, match=message):
        bind(binding, x)
        session.run_with_iobinding(binding)
    assert_close(x.numpy(), X)


# ---- DLPack, with the layout of its specification ----


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


DELETER = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class Legacy(ctypes.Structure):
    _fields_ = (("tensor", Tensor), ("context", ctypes.c_void_p), ("deleter", DELETER))


class Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("context", ctypes.c_void_p),
        ("deleter", DELETER),
        ("flags", ctypes.c_uint64),
        ("tensor", Tensor),
    )


NAMES = {Legacy: b"dltensor", Versioned: b"dltensor_versioned"}
pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
capsule_of = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class Producer:
    """Another library's float32 tensor, in a buffer that holds 0, 1, 2 and so on."""

    def __init__(self, layout=Versioned, shape=(2, 4), strides=(4, 1), offset=0, flags=0):
        self.buffer, self.asked, self.deletions = on_device(np.arange(32, dtype="f")), [], []
        sizes = [(ctypes.c_int64 * 2)(*values) for values in (shape, strides)]
        tensor = Tensor(self.buffer.data_ptr(), (DLPACK_TYPE, NUMBER), 2, 2, 32, 1, *sizes, offset)
        self.managed = layout(tensor=tensor, deleter=DELETER(self.deletions.append))
        self.managed.version, self.managed.flags = (1, 0), flags

    def __dlpack_device__(self):
        return DLPACK_TYPE, NUMBER

    def __dlpack__(self, stream=None, **versions):
        if versions and isinstance(self.managed, Legacy):
            raise TypeError("it knows no max_version")
        self.asked.append(stream)
        return capsule_of(ctypes.addressof(self.managed), NAMES[type(self.managed)], None)


@pytest.mark.parametrize("layout", [Legacy, Versioned])
def test_a_foreign_tensor_is_shared_and_given_back_once(layout):
    producer, session = Producer(layout, offset=32), session_of()
    expected = np.arange(8, 16, dtype=np.float32).reshape(2, 4)
    kernels = session.attach(Kernels())
    assert_close(session.run(None, {"x": producer}), [2 * expected])
    assert (len(producer.deletions), kernels.crossings()) == (1, (0, 1))
    value = OrtValue.from_dlpack(producer)
    assert producer.asked == [1 if KIND == "cuda" else None] * 2
    value.update_inplace(X)
    assert_close(producer.buffer.numpy()[7:17], np.float32([7, *X.flat, 16]))
    passed_on = value.__dlpack__()
    del value
    assert len(producer.deletions) == 1
    del passed_on
    assert len(producer.deletions) == 2


@pytest.mark.parametrize(
    ("keywords", "message"),
    [({"strides": (1, 2)}, "make it contiguous"), ({"offset": 4}, "not aligned to 16 bytes")],
)
def test_a_foreign_tensor_that_kernels_cannot_read_is_refused(keywords, message):
    producer = Producer(**keywords)
    with pytest.raises(tazza.Error, match=f'input "x".*{message}'):
        session_of().run(None, {"x": producer})
    assert not producer.deletions


def test_a_read_only_tensor_is_not_written():
    producer = Producer(flags=1)
    value = OrtValue.from_dlpack(producer)
    with pytest.raises(tazza.InvalidArgument, match="read-only"):
        value.update_inplace(X)
    with pytest.raises(tazza.InvalidArgument, match="read-only"):
        session_of().io_binding().bind_ortvalue_output("y", value)
    with pytest.raises(BufferError):
        value.__dlpack__()
    del value
    gc.collect()
    assert len(producer.deletions) == 1


@pytest.mark.parametrize(("layout", "version"), [(Legacy, None), (Versioned, (1, 0))])
def test_an_exported_tensor_outlives_its_value(layout, version):
    value = on_device(X.astype(np.int16))
    assert value.__dlpack_device__() == (DLPACK_TYPE, NUMBER)
    capsule, buffer = value.__dlpack__(max_version=version), value.data_ptr()
    del value
    assert on_device(0 * X.astype(np.int16)).data_ptr() != buffer
    t = layout.from_address(pointer_in(capsule, NAMES[layout])).tensor
    assert (t.data, list(t.device), t.byte_offset) == (buffer, [DLPACK_TYPE, NUMBER], 0)
    assert (t.code, t.bits, t.lanes, t.shape[: t.ndim], t.strides[:2]) == (0, 16, 1, [2, 4], [4, 1])
    assert_close(OrtValue.from_dlpack(capsule).numpy(), X.astype(np.int16))
    with pytest.raises(tazza.InvalidType, match="unused DLPack capsule"):
        OrtValue.from_dlpack(capsule)


def test_a_consumer_may_ask_for_a_copy():
    value = on_device(X)
    assert_close(np.from_dlpack(value, device="cpu"), X)
    assert OrtValue.from_dlpack(value.__dlpack__(copy=True)).data_ptr() != value.data_ptr()
    with pytest.raises(BufferError):
        np.from_dlpack(value, device="cpu", copy=False)


@pytest.mark.skipif(KIND != "cuda", reason="PyTorch has no OpenCL tensors")
def test_pytorch_hands_over_from_a_busy_stream():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    with torch.cuda.device(NUMBER), torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(1 << 22, 4, device="cuda")
        for _ in range(200):
            x += 1
        (y,) = run_to_device(session_of(), x=OrtValue.from_dlpack(x))
        assert bool((torch.from_dlpack(y) == 400).all())


# ---- Choosing a device ----


@pytest.mark.parametrize(
    "keywords",
    [
        {"providers": [(PROVIDER, {"device_id": NUMBER}), "CPUExecutionProvider"]},
        {"providers": [PROVIDER], "provider_options": [{"device_id": str(NUMBER)}]},
    ],
)
def test_a_provider_selects_its_back_end(keywords):
    session = tazza_session(DOUBLING, **keywords)
    assert session.get_providers() == [PROVIDER, "CPUExecutionProvider"]
    assert session.placement(detailed=True)[0].backend.startswith(KIND)
    assert_close(session.run(None, {"x": X}), [2 * X])


def test_a_missing_provider_is_a_warning_with_the_reason():
    with pytest.warns(UserWarning, match=f"{PROVIDER} is not available.*device 99"):
        session = tazza_session(DOUBLING, providers=[(PROVIDER, {"device_id": 99})])
    assert session.get_providers() == ["CPUExecutionProvider"]


class Backends(tazza.Observer):
    def __init__(self):
        self.seen = []

    def stop(self, span):
        self.seen += [span.backend.partition(":")[0]] * (span.kind == "step")


def caffe2_net(number=NUMBER):
    net = core.Net("net")
    net.AddExternalInput("x")
    with core.DeviceScope(core.DeviceOption(DEVICE_TYPE, number)):
        net.Add(["x", "x"], "twice")
    net.AddExternalOutput(net.Negative("twice", "y"))
    return net


def test_a_caffe2_device_option_selects_a_back_end():
    net = caffe2_net()
    with workspace.WorkspaceGuard("device option"):
        workspace.FeedBlob("x", X)
        workspace.CreateNet(net)
        backends = workspace.C.add_observer_to_net(net.Name(), Backends())
        workspace.RunNet(net)
        assert backends.seen == [KIND, ""]
        assert_close(workspace.FetchBlob("y"), -2 * X)
        assert_close(workspace.Predictor(core.Net("init"), net).run([X]), [-2 * X])
    source = net.Proto().SerializeToString()
    session = tazza.InferenceSession(source)
    assert session.get_providers()[0] == PROVIDER
    assert_close(session.run(None, {"x": X}), [-2 * X])
    assert tazza.InferenceSession(source, backends="cpu").get_providers() == [
        "CPUExecutionProvider"
    ]


def test_a_nets_device_option_serves_its_predictor():
    net = caffe2_net()
    net.Proto().device_option.CopyFrom(core.DeviceOption(DEVICE_TYPE, NUMBER))
    assert_close(workspace.Predictor(core.Net("init"), net).run([X]), [-2 * X])


def test_a_missing_caffe2_device_is_an_error_unless_back_ends_are_listed():
    net = caffe2_net(99)
    with workspace.WorkspaceGuard("missing device"):
        workspace.FeedBlob("x", X)
        with pytest.raises(tazza.Unsupported, match="Add.*device option.*device 99"):
            workspace.RunNetOnce(net)
        with pytest.raises(tazza.Unsupported, match="Add.*device option.*device 99"):
            workspace.Predictor(core.Net("init"), net)
        with pytest.warns(UserWarning, match="device 99"):
            tazza.InferenceSession(net.Proto().SerializeToString())
        try:
            workspace.GlobalInit(["--tazza_backends=cpu"])
            workspace.ResetWorkspace()
            workspace.FeedBlob("x", X)
        finally:
            workspace.GlobalInit(["--tazza_backends="])
        workspace.RunNetOnce(net)
        assert_close(workspace.FetchBlob("y"), -2 * X)
