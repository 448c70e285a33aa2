"""The .npy and ONNX value files that the command reads and writes, against NumPy and onnx."""

import io
import subprocess

import ml_dtypes
import numpy as np
import pytest
from onnx import helper, numpy_helper
from support import COMMAND, make_model

NUMBERS = np.arange(24).reshape(2, 3, 4)


def run(folder, model, name, content):
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    (folder / name).write_bytes(content)
    command = [COMMAND, "run", "model.onnx", name, "-o", "out"]
    return subprocess.run(command, cwd=folder, capture_output=True, errors="replace")


def result(folder, model, name, content):
    assert run(folder, model, name, content).returncode == 0
    return np.load(folder / "out" / "0.npy")


def identity(array):
    return make_model([], {"x": (array.dtype.newbyteorder("="), array.shape)}, ["x"])


def npy(array, version=None):
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, array, version)
    return buffer.getvalue()


@pytest.mark.parametrize("code", "b1 i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16 U3".split())
def test_npy_in_each_order(tmp_path, code):
    for version, (ends, order) in enumerate(["<C", ">F", ">C"], 1):
        array = (NUMBERS * (1 + 2j if code[0] == "c" else 1)).astype(ends + code, order)
        got = result(tmp_path, identity(array), "x.npy", npy(array, (version, 0)))
        assert got.dtype.kind == array.dtype.kind
        assert got.tolist() == array.tolist()


@pytest.mark.parametrize(
    "array",
    [
        np.array(2.5),
        np.zeros((0, 3)),
        np.array(["", "é€😀", "a\0b"]),
        np.array([b"\xff", b"abc"]),
    ],
)
def test_npy_odd_arrays(tmp_path, array):
    got = result(tmp_path, identity(array), "x.npy", npy(array))
    assert (got.shape, got.tolist()) == (array.shape, array.tolist())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npy(np.array([{}])), "an object array"),
        (npy(np.zeros(2, "f4,f4")), "records"),
        (npy(np.zeros(2, "M8[s]")), '"M8[s]" is not supported'),
        (npy(NUMBERS)[:-1], "it has 319 bytes, and needs 320"),
        (npy(NUMBERS)[:20], "cut off"),
        (npy(NUMBERS).replace(b"(2, 3", b"(2,-3"), "shape in the header is not valid"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_npy_refusals(tmp_path, content, message):
    assert message in run(tmp_path, identity(NUMBERS), "x.npy", content).stderr


@pytest.mark.parametrize(
    ("dtype", "wide"), [(ml_dtypes.bfloat16, np.float32), (ml_dtypes.int4, np.int8)]
)
def test_types_that_numpy_lacks_are_widened(tmp_path, dtype, wide):
    array = np.array([-3, 0, 7], dtype)
    model = make_model([], {"x": array}, ["x"])
    got = result(tmp_path, model, "x.pb", numpy_helper.from_array(array).SerializeToString())
    assert (got.dtype, got.tolist()) == (wide, [-3, 0, 7])


TENSOR = helper.make_tensor_type_proto(1, None)
PARTS = [np.float32([1, 2]), np.float32([3])]


@pytest.mark.parametrize(
    ("type_", "value", "node", "expected"),
    [
        (
            helper.make_sequence_type_proto(TENSOR),
            numpy_helper.from_list(PARTS),
            helper.make_node("ConcatFromSequence", "x", "y", axis=0),
            [1, 2, 3],
        ),
        (
            helper.make_optional_type_proto(TENSOR),
            numpy_helper.from_optional(PARTS[0]),
            helper.make_node("OptionalGetElement", "x", "y"),
            [1, 2],
        ),
        (
            helper.make_optional_type_proto(TENSOR),
            numpy_helper.from_optional(None),
            helper.make_node("OptionalHasElement", "x", "y"),
            False,
        ),
        (
            helper.make_map_type_proto(7, TENSOR),
            numpy_helper.from_dict({5: np.float32(1), -2: np.float32(4)}),
            helper.make_node(
                "DictVectorizer", "x", "y", domain="ai.onnx.ml", int64_vocabulary=[-2, 0, 5]
            ),
            [[4, 0, 1]],
        ),
    ],
)
def test_onnx_containers(tmp_path, type_, value, node, expected):
    model = make_model([node], {"x": type_}, ["y"])
    assert result(tmp_path, model, "x.pb", value.SerializeToString()).tolist() == expected
