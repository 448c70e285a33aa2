"""The operators on segments and rows, against NumPy."""

import numpy as np
import pytest
from own_ops import check_spelling, run_own
from support import assert_close

import tazza

RNG = np.random.default_rng(0)


def noise(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize("lengths", [[2, 0, 3], [0, 0, 1, 0], [0], [4]])
def test_segment_ids(tmp_path, lengths):
    ids, positions = check_spelling(tmp_path, "SegmentIds", [np.int32(lengths)], 2)
    assert ids.tolist() == [i for i, n in enumerate(lengths) for _ in range(n)]
    assert positions.tolist() == [k for n in lengths for k in range(n)]


@pytest.mark.parametrize("reduction", ["sum", "mean", "max"])
@pytest.mark.parametrize(("row", "dtype"), [((), "f"), ((37,), "f"), ((2, 9), "e")])
@pytest.mark.parametrize("sparse", [False, True])
def test_reduce_segments(tmp_path, reduction, row, dtype, sparse):
    lengths = np.int32([3, 0, 11, 1])
    data = (noise(15, *row) - 1).astype(dtype)
    indices, weights = (RNG.integers(15, size=15), noise(15)) if sparse else (None, None)
    inputs = [data, lengths, indices, weights]
    (got,) = check_spelling(tmp_path, "ReduceSegments", inputs, reduction=reduction)
    rows = (data[indices].T * weights).T if sparse else data.astype(np.float32)
    parts = np.split(rows, lengths.cumsum()[:-1])
    expected = [getattr(p, reduction)(axis=0) if len(p) else np.zeros(row) for p in parts]
    assert_close(got, np.float32(expected))


def test_sparse_adagrad_steps_once_for_each_mention():
    w, squares, gradient = noise(4, 3), noise(4, 3) ** 2, noise(3, 3)
    indices = np.int32([2, 0, 2])
    inputs = [w, squares, None, indices, gradient, np.float32([-0.5])]
    got = run_own("UpdateRows", inputs, 2, rule="adagrad", epsilon=0.1, weight_decay=0.25)
    for row, given in zip(indices, gradient, strict=True):
        g = given + 0.25 * w[row]
        squares[row] += g * g
        w[row] -= 0.5 * g / (np.sqrt(squares[row]) + 0.1)
    assert_close(got, [w, squares])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_blend_rows(tmp_path, dtype):
    w, rows, indices = dtype(noise(4, 11)), dtype(noise(3, 11)), np.int32([2, 0, 2])
    got = check_spelling(tmp_path, "BlendRows", [w, dtype([0.5]), indices, rows, dtype([-2])])
    np.multiply.at(w, indices, 0.5)
    np.add.at(w, indices, -2 * rows)
    assert_close(got, [w])


TABLE = noise(3, 2)
ZERO, TWO = np.int64([0]), np.int64([2])


def test_check_range_passes_its_bounds():
    assert run_own("CheckRange", [np.int32([0, 2]), ZERO, TWO])[0].tolist() == [0, 2]


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        ("CheckRange", [np.int32([1, 3]), ZERO, TWO], "value is 3, expected 0 to 2"),
        ("CheckRange", [np.float32([np.nan]), ZERO], "value is nan, expected 0 or more"),
        ("SegmentIds", [np.int32([2, -1])], "segment 1 has length -1"),
        ("SegmentIds", [np.int64([2**62] * 3)], "segment 1 has length"),
        ("ReduceSegments", [TABLE, np.int32([2, 2])], "add up to 4, but there are 3 rows"),
        ("ReduceSegments", [TABLE, np.int32([4, -1])], "segment 1 has length -1"),
        ("ReduceSegments", [TABLE, np.int32([1]), np.int32([3])], "index 3 is not a row"),
        ("ReduceSegments", [TABLE, np.int32([1]), np.int32([-1])], "index -1 is not a row"),
        ("ReduceSegments", [TABLE, np.int32([3]), None, noise(2)], r"weights is float32\[2\]"),
        ("UpdateRows", [TABLE, TABLE, None, np.int32([3]), noise(1, 2), noise(1)], "index 3"),
        ("UpdateRows", [TABLE, TABLE, None, np.int32([0]), noise(1, 3), noise(1)], "the gradient"),
    ],
)
def test_refusals(name, inputs, message):
    with pytest.raises(tazza.Error, match=message):
        run_own(name, inputs, **{"rule": "adagrad"} if name == "UpdateRows" else {})
