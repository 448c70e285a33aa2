"""The operators that move data, beyond ONNX's own cases."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from onnx import helper
from support import assert_close, check_op, make_model, op_model, run_tazza, tazza_session

import tazza
from tazza.abstract import analyze

INT64_MAX, INT64_MIN = 2**63 - 1, -(2**63)
TYPES = [np.uint8, np.float16, ml_dtypes.bfloat16, np.float32, np.int64, np.complex128, object]


def ints(*values):
    return np.array(values, np.int64)


def counting(*shape, dtype=np.float32):
    values = np.arange(1, np.prod(shape, dtype=int) + 1).reshape(shape)
    return (values.astype(str) if dtype is object else values).astype(dtype)


def run(op, inputs, n_outputs=1, **attrs):
    results = run_tazza(*op_model(op, inputs, n_outputs, opset=29, **attrs))
    return results if n_outputs > 1 else results[0]


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", [(2, 3, 4), (0, 3, 4), (2, 3, 0)])
def test_elements_of_every_size_move(dtype, shape):
    x = counting(*shape, dtype=dtype)
    for got, expected in [
        (run("Transpose", [x], perm=[2, 0, 1]), x.transpose(2, 0, 1)),
        (run("Concat", [x, x[:, :0], x[:, :1]], axis=-2), np.concatenate([x, x[:, :1]], 1)),
        (run("Split", [x, ints(1, 0, 2)], 3, axis=1), np.split(x, [1, 1], 1)),
        (run("Slice", [x, ints(-1), ints(INT64_MIN), ints(1), ints(-2)]), x[:, ::-2]),
        (run("Gather", [x, ints(-1, 0)[None]], axis=1), x[:, [[-1, 0]]]),
        (run("Expand", [x[:, :1], ints(2, 1, 5, 1)]), np.tile(x[:, :1], (2, 1, 5, 1))),
        (run("Tile", [x, ints(2, 3, 2)]), np.tile(x, (2, 3, 2))),
        (run("Pad", [x, ints(1, 0), None, ints(1)], mode="wrap"), x[:, [2, 0, 1, 2]]),
        (run("Compress", [x, np.array([False, True])], axis=1), x[:, 1:2]),
        (run("Flatten", [x], axis=3), x.reshape(x.size, 1)),
    ]:
        assert_close(got, expected)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pad_crops_and_then_pads_like_numpy(mode):
    rng = np.random.default_rng(0)
    x = counting(3, 4, 3)
    session = tazza_session(op_model("Pad", [x, ints(*[0] * 6)], mode=mode)[0])
    for pads in rng.choice([-1, 0, 0, 1, 2, 7], (100, 2, 3)):
        kept = x[tuple(slice(-min(a, 0), min(b, 0) or None) for a, b in pads.T)]
        expected = np.pad(kept, np.maximum(pads.T, 0), mode)
        assert_close(session.run(None, {"x0": x, "x1": pads.ravel()})[0], expected)


def test_pad_may_crop_everything():
    got = run("Pad", [counting(2, 3), ints(0, -5, 0, 4), np.array(9, np.float32)])
    assert_close(got, np.full((2, 2), 9, np.float32))


@pytest.mark.parametrize("dtype", [np.int8, np.uint64, np.int64, np.float32])
@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min", "mean"])
def test_scatter_reductions(dtype, reduction):
    rng = np.random.default_rng(1)
    if dtype is np.float32:
        values = rng.standard_normal((9, 2), dtype)
    else:
        values = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (9, 2), dtype)
    x, updates, rows = values[:3], values[3:], ints(0, 2, -1, 0, 0, 2)
    expected = x.copy()
    if reduction == "mean":
        for row in (0, 2):
            total = sum(updates[rows % 3 == row].astype(object), x[row].astype(object))
            expected[row] = total / 4 if dtype is np.float32 else total // 4
    else:
        ufunc = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
        ufunc[reduction].at(expected, rows, updates)
    assert_close(run("ScatterND", [x, rows[:, None], updates], reduction=reduction), expected)
    indices = np.tile(rows[:, None], 2).astype(np.int32)
    assert_close(run("ScatterElements", [x, indices, updates], reduction=reduction), expected)


def test_indices_may_be_smaller_than_the_data():
    x, indices = counting(3, 4, 5), ints(3, -4, 0, 1, 2, -1).reshape(2, 1, 3)
    check_op("GatherElements", [x, indices], axis=1)
    check_op("ScatterElements", [x, indices, -counting(2, 1, 3)], axis=1)
    check_op("GatherND", [x, indices.reshape(3, 1, 2)], batch_dims=1)


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
@pytest.mark.parametrize("batch", [0, 2])
def test_space_and_depth_are_inverses(mode, batch):
    x = counting(batch, 18, 2, 4)
    (spread,) = check_op("DepthToSpace", [x], blocksize=3, mode=mode)
    assert_close(run("SpaceToDepth", [spread], blocksize=3, mode=mode), x)


@pytest.mark.parametrize("attrs", [{}, {"axis": 0}, {"axis": -1}, {"axis": 1, "sorted": 0}])
def test_unique(attrs):
    x = np.random.default_rng(2).integers(0, 2, (9, 11, 2))[:, :, [0, 1, 0]]
    x[5], x[:, 7] = x[2], x[:, 0]
    check_op("Unique", [x], 4, **attrs)
    check_op("Unique", [x.astype(str).astype(object)], 4, **attrs)


def test_unique_puts_one_nan_last():
    x = np.array([np.nan, 1, -np.inf, np.nan, 1], np.float32)
    assert_close(run("Unique", [x]), np.unique(x))


@pytest.mark.parametrize(
    ("dtype", "bounds"),
    [
        (np.float32, (0, 1, 0.1)),
        (np.float32, (0.1, 0.7, 0.2)),
        (np.float32, (1, 1.3, 0.1)),
        (np.float32, (5, 1, 1)),
        (np.float64, (1, -2, -0.3)),
        (np.int16, (10, -11, -7)),
        (np.int64, (2**62, 2**62 + 5, 2)),
    ],
)
def test_range(dtype, bounds):
    start, limit, delta = (np.array(bound, dtype) for bound in bounds)
    length = max(int(np.ceil((limit.item() - start.item()) / delta.item())), 0)
    expected = (start.item() + np.arange(length) * delta.item()).astype(dtype)
    assert_close(run("Range", [start, limit, delta]), expected)


X = counting(2, 3)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "message"),
    [
        ("Reshape", [X, ints(4, -1)], {}, r"cannot reshape float32\[2,3\] to \[4,-1\]"),
        ("Reshape", [X, ints(-1, -1)], {}, "more than one size is -1"),
        ("Reshape", [X, ints(6, 1, 0)], {}, "no axis to copy"),
        ("Reshape", [X, ints(2**62, 4, 2**62)], {}, "Reshape"),
        ("Reshape", [X, ints(*[1] * 16, 6)], {}, "at most 16 axes"),
        ("Squeeze", [X, ints(1)], {}, "cannot drop axis 1"),
        ("Unsqueeze", [X, ints(0, -4)], {}, "axis 0 is listed twice"),
        ("Transpose", [X], {"perm": [0, 0]}, "axis 0 is listed twice"),
        ("Concat", [X, X.T], {"axis": 0}, "cannot join"),
        ("Split", [X, ints(3)], {}, "the parts add up to 3"),
        ("Slice", [X, ints(0), ints(1), ints(0), ints(0)], {}, "step along axis 0 is 0"),
        ("Slice", [X, ints(0, 0), ints(1)], {}, "ends has 1 entries, expected 2"),
        ("Gather", [X, ints(-3)], {}, "index -3 is out of range for axis 0"),
        ("GatherElements", [X, np.zeros((1, 4), np.int64)], {}, "no larger"),
        ("GatherND", [X, ints(0, 0, 0)], {}, "cannot hold tuples"),
        ("ScatterND", [X, ints(1, 3)[None], X[0, :1]], {}, "index 3 is out of range for axis 1"),
        ("ScatterND", [X, ints(1)[None], X], {}, "do not have the shape"),
        ("TensorScatter", [X, X, ints(0, 1)], {"axis": 1}, "cannot write 3 entries at 1"),
        ("Expand", [X, ints(4, 2, 2)], {}, "cannot broadcast"),
        ("Tile", [X, ints(1, -1)], {}, "cannot repeat axis 1 -1 times"),
        ("Tile", [X, ints(INT64_MAX, 1)], {}, "Tile"),
        ("Pad", [X, ints(INT64_MAX, 0, INT64_MIN, 0)], {}, "too large"),
        ("Pad", [X, ints(-2, 0, 1, 0)], {"mode": "edge"}, "no element to repeat"),
        ("ConstantOfShape", [ints(2, -1)], {}, "negative size"),
        ("Range", [np.array(0), np.array(1), np.array(0)], {}, "delta is 0"),
        ("Range", [np.array(0.0), np.array(np.nan), np.array(1.0)], {}, "no end"),
        ("ReverseSequence", [X, ints(1, 2, 3)], {}, "length is 3, expected 0 to 2"),
        ("Compress", [X, np.ones(3, bool)], {"axis": 0}, "there are only 2"),
        ("DepthToSpace", [counting(1, 6, 1, 1)], {"blocksize": 2}, "not a multiple of 4"),
    ],
)
def test_refusals(op, inputs, attrs, message):
    with pytest.raises(tazza.Error, match=message):
        run(op, inputs, **attrs)


# ---- Symbolic sizes ----


def symbolic_model(op, shape, *arguments, **attrs):
    """`op` on x and then lists of integers, in which a name stands for a symbolic size.

    Those sizes are read from an input of the shape [a,b,c], and "-a" and "a-1" are worked out.
    """
    nodes, constants, names = [], {"1": ints(1)}, []
    for i, name in enumerate("abc"):
        nodes.append(helper.make_node("Shape", ["sizes"], [name], start=i, end=i + 1))
        nodes.append(helper.make_node("Neg", [name], [f"-{name}"]))
        nodes.append(helper.make_node("Sub", [name, "1"], [f"{name}-1"]))
    for i, items in enumerate(arguments):
        constants |= {str(item): ints(item) for item in items if isinstance(item, int)}
        nodes.append(helper.make_node("Concat", list(map(str, items)), [f"list{i}"], axis=0))
        names.append(f"list{i}")
    nodes.append(helper.make_node(op, ["x", *names], ["y"], **attrs))
    inputs = {"x": (np.float32, shape), "sizes": (np.float32, list("abc"))}
    return make_model(nodes, inputs, ["y"], constants)


def inferred(model):
    return analyze(model.SerializeToString()).outputs["y"].shape


def evaluated(shape, **sizes):
    return tuple(eval(str(dim), dict(sizes)) for dim in shape)


def feeds(shape, **sizes):
    x = counting(*(sizes.get(dim, dim) for dim in shape))
    return {"x": x, "sizes": counting(*(sizes.get(name, 1) for name in "abc"))}


@pytest.mark.parametrize(
    ("op", "shape", "arguments", "expected"),
    [
        ("Reshape", ["a", "b", 12], [["a", "b", 3, 4]], ["a", "b", 3, 4]),
        ("Reshape", ["a", "b", 12], [[0, 0, -1, 4]], ["a", "b", 3, 4]),
        ("Reshape", ["a", "b", 12], [["b", "a", -1]], ["b", "a", 12]),
        ("Reshape", ["a", 4, "b", 3], [["a", -1, 12]], ["a", "b", 12]),
        ("Reshape", ["a", 4], [["b", 4]], ["a", 4]),
        ("Slice", ["a", "b"], [[0, 0], [INT64_MAX, 2**31 - 1]], ["a", "b"]),
        ("Slice", ["a", "b"], [[-1], [INT64_MIN], [1], [-1]], ["a", "b"]),
        ("Slice", ["a", "b"], [[0], ["a"]], ["a", "b"]),
        ("Expand", [1, "b"], [["a", 1, 1]], ["a", 1, "b"]),
        ("Tile", [1, "b"], [["a", 1]], ["a", "b"]),
        ("Pad", [0, "b"], [["a", 2, 0, -2]], ["a", "b"]),
    ],
)
def test_usual_shapes_stay_simple(op, shape, arguments, expected):
    assert list(inferred(symbolic_model(op, shape, *arguments))) == expected


def test_reshape_knows_that_a_symbolic_zero_copies():
    model = symbolic_model("Reshape", ["a", 6], ["b", -1])
    session, shape = tazza_session(model), inferred(model)
    for a, b in [(2, 0), (2, 1), (2, 4), (0, 3)]:
        (got,) = session.run(None, feeds(["a", 6], a=a, b=b))
        assert got.shape == evaluated(shape, a=a, b=b) == (b or a, 6 * a // (b or a))


@pytest.mark.parametrize("step", [1, 3, -1, -2, INT64_MAX, INT64_MIN])
def test_slice_lengths_are_exact(step):
    bounds = [0, 2, -1, -3, INT64_MAX, INT64_MIN, "a", "b", "-b", "a-1", "b-1"]
    for start, end in itertools.product(bounds, bounds):
        model = symbolic_model("Slice", ["a"], [start], [end], [0], [step])
        session, shape = tazza_session(model), inferred(model)
        for a, b in itertools.product([0, 1, 2, 5], [0, 1, 3, 7]):
            first, last = (eval(str(bound), {"a": a, "b": b}) for bound in (start, end))
            # Unlike NumPy, ONNX starts a backward slice at 0 if it is asked to start before that.
            expected = counting(a)[max(first, -a) : last : step]
            assert_close(session.run(None, feeds(["a"], a=a, b=b))[0], expected)
            assert evaluated(shape, a=a, b=b) == expected.shape, (start, end, a, b)
