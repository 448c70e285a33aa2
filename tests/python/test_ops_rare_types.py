"""Operators on element types that ONNX allows and its node cases leave out. NumPy is the oracle."""

import numpy as np
import pytest
from support import assert_close, op_model, run_tazza

import tazza

COMPLEX = np.array([1 + 2j, 0, 1 - 1j, 3j, 1 + 2j])


def check(op, inputs, expected, **attributes):
    model, feeds = op_model(op, inputs, len(expected), **attributes)
    for backends in "cpu", "ref":
        assert_close(run_tazza(model, feeds, backends=backends), expected)


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "int64"])
def test_relu_of_integers(dtype):
    x = np.array([np.iinfo(dtype).min, -1, 0, np.iinfo(dtype).max], dtype)
    check("Relu", [x], [np.maximum(x, 0)])


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint32", "uint64"])
def test_prelu_of_integers(dtype):
    x = np.array([np.iinfo(dtype).min // 4, 0, 5, np.iinfo(dtype).max], dtype)
    check("PRelu", [x, np.array([3], dtype)], [np.where(x < 0, x * 3, x)])


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize(("reduction", "ufunc"), [("add", np.add), ("mul", np.multiply)])
def test_scatter_of_complex_numbers(dtype, reduction, ufunc):
    x, at = COMPLEX.astype(dtype), np.array([0, 3, 0])
    updates = np.array([2 - 1j, 1j, -3], dtype)
    expected = x.copy()
    ufunc.at(expected, at, updates)
    check("ScatterElements", [x, at, updates], [expected], reduction=reduction)


def test_complex_numbers_have_no_maximum():
    model, feeds = op_model("ScatterElements", [COMPLEX, np.arange(5), COMPLEX], reduction="max")
    with pytest.raises(tazza.InvalidType, match="max is not defined for complex128"):
        run_tazza(model, feeds)


def test_nonzero_of_complex_numbers_and_strings():
    for x in COMPLEX, COMPLEX.astype("complex64"), np.array(["a", "", "0"], object):
        check("NonZero", [x], [np.array(np.nonzero(x))])


@pytest.mark.parametrize("x", [COMPLEX, np.array([2**63 + 1, 7, 2**64 - 1, 7], np.uint64)])
def test_unique(x):
    check("Unique", [x], list(np.unique(x, True, True, True)))
