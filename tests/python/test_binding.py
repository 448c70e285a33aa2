"""OrtValue and IOBinding. Tests that take `engine` run the same code on ONNX Runtime too."""

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper
from support import assert_close, make_model, op_model, source_of

import tazza

X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2
NODES = [helper.make_node("Add", ["x", "x"], ["twice"]), helper.make_node("Neg", ["x"], ["neg"])]
MODEL = source_of(make_model(NODES, {"x": ("float32", ["n", 3])}, ["twice", "neg"]))


@pytest.fixture(params=[tazza, onnxruntime], ids=lambda module: module.__name__)
def engine(request):
    return request.param


def bound(engine):
    session = engine.InferenceSession(MODEL)
    return session, session.io_binding()


def test_new_outputs(engine):
    session, binding = bound(engine)
    binding.bind_cpu_input("x", X)
    binding.bind_output("neg")
    binding.bind_output("twice", "cpu")
    session.run_with_iobinding(binding)
    binding.copy_outputs_to_cpu()[0][...] = 0
    assert_close(binding.copy_outputs_to_cpu(), [-X, 2 * X])
    assert_close([value.numpy() for value in binding.get_outputs()], [-X, 2 * X])


@pytest.mark.parametrize("element_type", [np.float32, TensorProto.FLOAT])
def test_addresses(engine, element_type):
    session, binding = bound(engine)
    x, y = X.copy(), np.zeros_like(X)
    binding.bind_input("x", "cpu", 0, element_type, x.shape, x.ctypes.data)
    binding.bind_output("twice", "cpu", 0, element_type, y.shape, y.ctypes.data)
    for _ in range(2):
        x += 1
        session.run_with_iobinding(binding)
        assert_close(y, 2 * x)
    assert binding.get_outputs()[0].data_ptr() == y.ctypes.data


def test_carrying_state(engine):
    session, binding = bound(engine)
    state = engine.OrtValue.ortvalue_from_numpy(X.copy())
    spare = engine.OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32)
    for _ in range(3):
        binding.bind_ortvalue_input("x", state)
        binding.bind_ortvalue_output("twice", spare)
        session.run_with_iobinding(binding)
        state, spare = spare, state
    assert_close(state.numpy(), 8 * X)


def test_an_output_may_overwrite_an_input():
    session, binding = bound(tazza)
    value = tazza.OrtValue.ortvalue_from_numpy(X.copy())
    binding.bind_ortvalue_input("x", value)
    binding.bind_ortvalue_output("twice", value)
    binding.bind_output("neg")
    session.run_with_iobinding(binding)
    assert_close(binding.copy_outputs_to_cpu(), [2 * X, -X])


def test_a_strided_buffer():
    session, binding = bound(tazza)
    wide = np.zeros((2, 6), np.float32)
    binding.bind_cpu_input("x", X)
    binding.bind_ortvalue_output("neg", tazza.OrtValue.from_dlpack(wide[:, ::2]))
    session.run_with_iobinding(binding)
    assert_close([wide[:, ::2], wide[:, 1::2]], [-X, 0 * X])


@pytest.mark.parametrize(
    ("buffer", "message"),
    [
        (np.zeros((3, 3), "f4"), r'"neg" is .*\[2,3\].*\[3,3\]'),
        (np.zeros((2, 3), "f8"), '"neg" is .*32.*64'),
        (np.zeros((2, 3), object), "not an array of numbers"),
        (np.frombuffer(bytes(24), "f4").reshape(2, 3), "read-only"),
    ],
)
def test_wrong_buffers(buffer, message):
    session, binding = bound(tazza)
    binding.bind_cpu_input("x", X)
    binding.bind_ortvalue_output("neg", tazza.OrtValue.ortvalue_from_numpy(buffer))
    with pytest.raises(tazza.Error, match=message):
        session.run_with_iobinding(binding)
    assert not buffer.any()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda b: b.bind_cpu_input("y", X), 'no input named "y"; its inputs are "x"'),
        (lambda b: b.bind_output("y"), 'its outputs are "twice", "neg"'),
        (lambda b: b.bind_output("neg", "cuda", 99), "cuda"),
        (lambda b: b.bind_output("neg", buffer_ptr=X.ctypes.data), "element_type and shape"),
        (lambda b: b.bind_input("x", "cpu", 0, np.float32, [2, 3], 0), "null"),
        (lambda b: b.bind_input("x", "cpu", 0, np.float32, [-1, 3], X.ctypes.data), "negative"),
        (lambda b: b.bind_input("x", "cpu", 0, 99, [2, 3], X.ctypes.data), "99"),
        (lambda b: b.bind_input("x", "cpu", 0, object, [1], X.ctypes.data), "strings"),
        (lambda b: b.clear_binding_inputs(), 'missing input "x"'),
        (lambda b: b.clear_binding_outputs(), "no output is bound"),
    ],
)
def test_mistakes(mistake, message):
    session, binding = bound(tazza)
    binding.bind_cpu_input("x", X)
    binding.bind_output("neg")
    with pytest.raises(tazza.Error, match=message):
        mistake(binding)
        session.run_with_iobinding(binding)


def test_run_with_ort_values(engine):
    session = engine.InferenceSession(MODEL)
    (once,) = session.run_with_ort_values(["twice"], {"x": engine.OrtValue.ortvalue_from_numpy(X)})
    again = session.run_with_ort_values(None, {"x": once})
    assert_close([value.numpy() for value in again], [4 * X, -2 * X])


def test_a_sequence_as_an_ort_value(engine):
    session = engine.InferenceSession(source_of(op_model("SequenceConstruct", {"x": X})[0]))
    (value,) = session.run_with_ort_values(None, {"x": engine.OrtValue.ortvalue_from_numpy(X)})
    assert value.data_type() == "seq(tensor(float))"
    assert value.has_value() and value.is_tensor_sequence() and not value.is_tensor()


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int64", "uint8", "bool"])
def test_ort_value_describes_itself(dtype):
    array = X.astype(dtype)
    ours, theirs = (e.OrtValue.ortvalue_from_numpy(array) for e in (tazza, onnxruntime))
    for question in [
        "data_ptr",
        "data_type",
        "device_name",
        "element_type",
        "shape",
        "tensor_size_in_bytes",
    ]:
        assert getattr(ours, question)() == getattr(theirs, question)()
    assert np.shares_memory(np.asarray(ours), array)
    assert np.shares_memory(np.from_dlpack(ours), array)


def test_update_inplace(engine):
    array = X.copy()
    engine.OrtValue.ortvalue_from_numpy(array).update_inplace(X + 1)
    assert_close(array, X + 1)
    with pytest.raises(RuntimeError):
        engine.OrtValue.ortvalue_from_numpy(array).update_inplace(X[0])


def test_bits_as_another_type(engine):
    bits = X.astype(ml_dtypes.bfloat16).view(np.uint16)
    value = engine.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, TensorProto.BFLOAT16)
    assert value.data_type() == "tensor(bfloat16)"
    model, _ = op_model("Cast", {"x": (TensorProto.BFLOAT16, [2, 3])}, to=TensorProto.FLOAT)
    assert_close(engine.InferenceSession(source_of(model)).run(None, {"x": value}), [X])


def test_a_capsule_is_used_once():
    capsule = X.copy().__dlpack__()
    assert_close(tazza.OrtValue.from_dlpack(capsule).numpy(), X)
    with pytest.raises(tazza.Error, match="unused DLPack capsule"):
        tazza.OrtValue.from_dlpack(capsule)


@pytest.mark.parametrize("backends", [["cpu"], ["ref"]])
def test_a_cache_grows_in_the_callers_buffer(backends):
    nodes = [
        helper.make_node("Concat", ["past", "new"], ["present"], axis=1),
        helper.make_node("ReduceSum", ["present"], ["total"], keepdims=0),
    ]
    inputs = {"past": ("float32", [2, "t", 3]), "new": ("float32", [2, 1, 3])}
    model = source_of(make_model(nodes, inputs, ["present", "total"]))
    session = tazza.InferenceSession(model, backends=backends)
    cache, steps = np.full((2, 5, 3), -1, np.float32), []

    def step(length, room):
        binding = session.io_binding()
        binding.bind_cpu_input("past", cache[:, :length])
        binding.bind_cpu_input("new", X[:, None] + length)
        binding.bind_ortvalue_output("present", tazza.OrtValue.from_dlpack(cache[:, :room]))
        binding.bind_output("total")
        session.run_with_iobinding(binding)
        return binding.copy_outputs_to_cpu()[1]

    for length in range(4):
        steps.append(X + length)
        assert step(length, length + 1) == np.sum(steps)
        assert_close(cache[:, : length + 1], np.stack(steps, axis=1))
        assert (cache[:, length + 1 :] == -1).all()
    with pytest.raises(tazza.Error, match=r"\[2,5,3\], but the buffer given for it is .*\[2,4,3\]"):
        step(4, 4)


def test_a_large_result_is_overwritten_only_once_it_has_been_dropped():
    session, x = tazza.InferenceSession(MODEL), np.ones((10_000, 3), np.float32)
    kept = [session.run(["twice"], {"x": x * i})[0][5:] for i in range(4)]
    addresses = {session.run(["twice"], {"x": x * 9})[0].ctypes.data for _ in range(6)}
    assert [(y.min(), y.max()) for y in kept] == [(2 * i, 2 * i) for i in range(4)]
    assert len(addresses) == 1
    for _ in range(4):
        (x,) = session.run(["twice"], {"x": x})
    assert (x == 16).all()
