"""The runs that tests/mindir/export.py stores beside each model, and holding results to them."""

import json

import numpy as np


def rebuild(described, arrays):
    if isinstance(described, dict):
        ((kind, items),) = described.items()
        return {"tuple": tuple, "list": list}[kind](rebuild(item, arrays) for item in items)
    return None if described is None else arrays[described]


def leaves(value):
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in leaves(item)]
    return [] if value is None else [value]


def stored_runs(model):
    """The inputs and the list of outputs of each run, and what the outputs are called."""
    with np.load(model.with_suffix(".npz")) as arrays:
        index = json.loads(str(arrays["index"]))
        runs = [[rebuild(side, arrays) for side in run] for run in index["runs"]]
    listed = [(i, list(o) if isinstance(o, tuple | list) else [o]) for i, o in runs]
    return listed, index["labels"]


def assert_same(found, expected, label=""):
    """Within 1e-4 of the largest value, or a few roundings of a 16-bit float; else exactly."""
    if not isinstance(expected, np.ndarray):
        assert type(found) is type(expected), label
        for mine, theirs in zip(found or (), expected or (), strict=True):
            assert_same(mine, theirs, label)
        return
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), label
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(found, expected, label)
        return
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    share = 2e-3 if expected.dtype == np.float16 else 1e-4
    np.testing.assert_allclose(found, expected, rtol=0, atol=share * largest, err_msg=label)
