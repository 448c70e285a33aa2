"""tazza check"""

import shutil

import numpy as np
import onnx
import pytest
from command import refusal, save_model, tazza
from onnx import TensorProto, helper, numpy_helper
from support import make_model

NAN, INF = np.nan, np.inf


def f32(*values):
    return np.array(values, "float32")


def add_data(case, inputs, outputs, index=0):
    folder = case / f"test_data_set_{index}"
    folder.mkdir(parents=True)
    for role, values in ("input", inputs), ("output", outputs):
        for i, value in enumerate(values):
            proto = numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
            (folder / f"{role}_{i}.pb").write_bytes(proto.SerializeToString())
    return case


def identity_case(folder, found, expected):
    save_model(folder / "model.onnx", "Identity", {"x": found})
    return add_data(folder, [found], [expected])


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (f32(100, 0.009), f32(100, 0)),
        (f32(NAN, INF, -INF, 1), f32(NAN, INF, -INF, 1)),
        (f32(), f32()),
        (np.array([2**62 + 1]), np.array([2**62 + 1])),
        (np.array(["é", ""], object), np.array(["é", ""], object)),
        (np.array([100j, 0.009], "complex64"), np.array([100j, 0], "complex64")),
    ],
)
def test_passes(tmp_path, found, expected):
    done = tazza("check", identity_case(tmp_path, found, expected))
    assert done.stdout.startswith("ok ")
    assert done.stdout.endswith("1 of 1 passed\n")


@pytest.mark.parametrize(
    ("found", "expected", "message"),
    [
        (
            f32(100, 0.011),
            f32(100, 0),
            "at [1]: found 0.011, expected 0 (error 0.011, allowed 0.01)",
        ),
        (f32([1, 2], [7, 5]), f32([1, 2], [3, 4]), "2 of 4 elements differ; the worst is at [1,0]"),
        (f32(INF, 2), f32(INF, 1), "found 2, expected 1"),
        (f32(NAN), f32(1), "found nan, expected 1"),
        (f32(1), f32(NAN), "found 1, expected nan"),
        (f32(INF), f32(-INF), "found inf, expected -inf"),
        (f32(1e-20), f32(0), "found 1e-20, expected 0"),
        (np.array([2**62 + 1]), np.array([2**62]), f"found {2**62 + 1}, expected {2**62}"),
        (np.array([True]), np.array([False]), "found true, expected false"),
        (np.array(["a"], object), np.array(["b"], object), 'found "a", expected "b"'),
        (np.array([1j], "complex64"), np.array([2j], "complex64"), "found 0+1j, expected 0+2j"),
        (f32(1), f32([1]), "found float32[1], expected float32[1,1]"),
        (f32(1), np.array([1.0]), "found float32[1], expected float64[1]"),
    ],
)
def test_fails(tmp_path, found, expected, message):
    done = tazza("check", identity_case(tmp_path, found, expected), status=1)
    assert done.stdout.startswith("FAIL ")
    assert 'output 0 "y"' in done.stderr
    assert message in done.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"0.02\n", None),
        (b"\xef\xbb\xbf 2e-2\r\n", None),
        ("0.02\r\n".encode("utf-16"), None),
        (b"0.005", "elements differ"),
        (b"0,02", 'expected one number such as 1e-3, found "0,02"'),
        (b"inf", "expected one number"),
        (b"", "expected one number"),
    ],
)
def test_tolerance_file(tmp_path, text, message):
    identity_case(tmp_path, f32(1.01), f32(1))
    (tmp_path / "tolerance").write_bytes(text)
    assert (message or "") in tazza("check", tmp_path, status=1 if message else 0).stderr


def test_every_data_set_and_case_is_checked(tmp_path):
    bad = add_data(identity_case(tmp_path / "bad", f32(1), f32(1)), [f32(2)], [f32(3)], 10)
    good = add_data(identity_case(tmp_path / "good", f32(1), f32(1)), [f32(2)], [f32(2)], 1)
    done = tazza("check", bad, tmp_path / "absent", good, status=1)
    assert "test_data_set_10" in done.stderr
    assert "absent: No such file" in done.stderr
    assert "(2 data sets" in done.stdout
    assert done.stdout.endswith("1 of 3 passed\n")


def test_files_are_in_the_order_of_their_numbers(tmp_path):
    inputs = {f"x{i}": f32(i) for i in range(12)}
    save_model(tmp_path / "joined.onnx", "Concat", inputs, axis=0)
    assert "ok " in tazza("check", add_data(tmp_path, inputs.values(), [f32(*range(12))])).stdout


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: shutil.rmtree(data), "nothing to compare"),
        (lambda data: (data / "output_0.pb").unlink(), "output_0.pb is missing"),
        (lambda data: (data / "input_0.pb").unlink(), '"x"'),
        (lambda data: shutil.copy(data / "output_0.pb", data / "output_1.pb"), "only 1 output"),
        (lambda data: (data / "output_0.pb").write_bytes(b"\x08"), "output_0.pb: "),
        (lambda data: (data.parent / "model.onnx").unlink(), "holds no model.onnx"),
    ],
)
def test_incomplete_case(tmp_path, damage, message):
    damage(identity_case(tmp_path, f32(1), f32(1)) / "test_data_set_0")
    assert message in refusal("check", tmp_path)


@pytest.mark.parametrize(
    ("expected", "message"),
    [
        ([f32(1), f32(2, 3)], None),
        ([f32(1), f32(2, 4)], "item 1: 1 of 2 elements differ"),
        ([f32(1)], "found 2 items, expected 1"),
    ],
)
def test_sequences(tmp_path, expected, message):
    given = [f32(1), f32(2, 3)]
    save_model(tmp_path / "model.onnx", "Identity", {"x": given})
    add_data(tmp_path, [numpy_helper.from_list(given)], [numpy_helper.from_list(expected)])
    assert (message or "") in tazza("check", tmp_path, status=1 if message else 0).stderr


def test_optionals(tmp_path):
    kind = helper.make_optional_type_proto(helper.make_tensor_type_proto(TensorProto.FLOAT, [1]))
    save_model(tmp_path / "model.onnx", "Identity", {"x": kind})
    none, one = numpy_helper.from_optional(None), numpy_helper.from_optional(f32(1))
    add_data(add_data(tmp_path, [none], [none]), [one], [one], 1)
    tazza("check", tmp_path)
    add_data(tmp_path, [none], [one], 2)
    assert "found none, expected float32[1]" in refusal("check", tmp_path)


@pytest.mark.parametrize(
    ("expected", "message"),
    [
        ({3: 0.75, 7: 0.25}, None),
        ({3: 0.25, 7: 0.75}, "the worst is at 3: found 0.75, expected 0.25"),
        ({4: 0.75, 7: 0.25}, "the expected key 4 is missing"),
    ],
)
def test_maps_are_compared_by_key(tmp_path, expected, message):
    node = helper.make_node("ZipMap", ["x"], ["y"], domain="ai.onnx.ml", classlabels_int64s=[7, 3])
    onnx.save(make_model([node], {"x": f32([0.25, 0.75])}, ["y"]), tmp_path / "model.onnx")
    maps = numpy_helper.from_list([{key: np.float32(value) for key, value in expected.items()}])
    add_data(tmp_path, [f32([0.25, 0.75])], [maps])
    assert (message or "") in tazza("check", tmp_path, status=1 if message else 0).stderr
