"""Elementwise operators and casts, where ONNX's own cases stop."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper
from support import assert_close, check_op, make_model, op_model, ort_session, run_tazza

import tazza
from tazza.abstract import analyze

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
SPECIALS = np.array([np.nan, -np.inf, -1e30, -90, -1, -0.0, 0, 1e-8, 0.5, 2.5, 90, np.inf], "f4")


def run_op(op, inputs, opset=29, **attrs):
    model, feeds = op_model(op, inputs, opset=opset, **attrs)
    (got,) = run_tazza(model, feeds, backends=["ref"])
    assert_close(run_tazza(model, feeds), [got])
    return got


def extremes(dtype):
    info = np.iinfo(dtype)
    return np.array([info.min, info.min + 1, -1 if info.min else 2, 1, 7, info.max], dtype)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_are_exact_and_wrap(dtype):
    a = extremes(dtype)[:, None]
    b = extremes(dtype)[1:]
    functions = {
        "Add": np.add,
        "Sub": np.subtract,
        "Mul": np.multiply,
        "Mod": np.mod,
        "Min": np.minimum,
        "Max": np.maximum,
        "Less": np.less,
        "GreaterOrEqual": np.greater_equal,
        "Equal": np.equal,
        "BitwiseXor": np.bitwise_xor,
    }
    with np.errstate(all="ignore"):
        for op, function in functions.items():
            assert_close(run_op(op, [a, b]), function(a, b))
        assert_close(run_op("Mod", [a, b], fmod=1), np.fmod(a, b))
        assert_close(run_op("Div", [a, b]), (a - np.fmod(a, b)) // b)
        assert_close(run_op("Abs", [a]), np.abs(a))
        assert_close(run_op("Sign", [a]), np.sign(a))
    amounts = np.array([0, 1, 7, 8, 31, 63, 64, 100], dtype)
    assert_close(run_op("BitShift", [a, amounts], direction="LEFT"), a << amounts)
    assert_close(run_op("BitShift", [a, amounts], direction="RIGHT"), a >> amounts)


@pytest.mark.parametrize("op", ["Div", "Mod"])
def test_integer_division_by_zero_is_refused(op):
    with pytest.raises(tazza.Error, match="division by zero, at element 1"):
        run_op(op, [np.array([4, 4]), np.array([2, 0])])


def test_integer_powers_are_exact():
    got = run_op("Pow", [np.array([3, -1, 1, 2, -2]), np.array([39, -3, -5, -1, 3])])
    assert got.tolist() == [3**39, -1, 1, 0, -8]


@pytest.mark.parametrize(
    "shapes",
    [((3, 1, 300), (2, 1)), ((), (5,)), ((0, 3), (1, 3)), ((2, 1, 4, 1), (3, 1, 5)), ((1,), ())],
)
def test_broadcasting(shapes):
    rng = np.random.default_rng(0)
    a, b = (np.asarray(rng.normal(size=shape)) for shape in shapes)
    assert_close(run_op("Sub", [a, b]), a - b)
    assert_close(run_op("Max", [b, b, a]), np.maximum(a, b))
    assert_close(run_op("Mean", [b, a, b]), (a + 2 * b) / 3)
    assert_close(run_op("Where", [np.asarray(b > 0), a, b]), np.where(b > 0, a, b))


def test_shapes_that_do_not_broadcast_are_refused():
    with pytest.raises(tazza.Error, match=r"cannot broadcast float64\[2,3\] with float64\[4\]"):
        run_op("Add", [np.ones((2, 3)), np.ones(4)])
    with pytest.raises(tazza.Error, match="must have one shape"):
        run_op("SwiGLU", [np.ones((2, 3)), np.ones((1, 3))])


def test_nan_propagates():
    column, one = SPECIALS[:, None], np.array(1, "f4")
    assert_close(run_op("Min", [column, SPECIALS]), np.minimum(column, SPECIALS), 0)
    assert_close(run_op("Max", [column, SPECIALS]), np.maximum(column, SPECIALS), 0)
    assert_close(run_op("Relu", [SPECIALS]), np.maximum(SPECIALS, 0), 0)
    assert_close(run_op("Clip", [SPECIALS, -one, one]), np.clip(SPECIALS, -1, 1), 0)
    assert_close(run_op("Clip", [SPECIALS, None, one]), np.minimum(SPECIALS, 1), 0)


@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("Softplus", lambda x: np.logaddexp(0, x)),
        ("Mish", lambda x: x * np.tanh(np.logaddexp(0, x))),
        ("Elu", lambda x: np.where(x < 0, np.expm1(np.minimum(x, 0)), x)),
    ],
)
def test_activations_keep_their_accuracy_far_from_zero(op, function):
    x = np.array([-700, -40, -1e-9, 1e-9, 40, 800])
    np.testing.assert_allclose(run_op(op, [x]), function(x), rtol=1e-12)


def test_strings_compare_and_select():
    a, b = np.array([["a"], [""]], object), np.array(["a", "", "ab"], object)
    assert_close(run_op("Equal", [a, b]), a == b)
    mask = np.array([True, False, True])
    assert_close(run_op("Where", [mask, a, b]), np.where(mask, a, b))


def test_casts_between_numbers_agree_with_numpy():
    narrow = [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.int4]
    types = [*INTEGERS, np.bool_, np.float16, np.float32, np.float64, *narrow]
    for source in types:
        x = np.array([0, 0.5, 1, 2.75, 7]).astype(source)
        nodes = [
            helper.make_node(
                "Cast", ["x"], [f"y{i}"], to=helper.np_dtype_to_tensor_dtype(np.dtype(target))
            )
            for i, target in enumerate(types)
        ]
        model = make_model(nodes, {"x": x}, [node.output[0] for node in nodes])
        wide = x.astype(np.float64)
        expected = [(np.rint(wide) if t is ml_dtypes.int4 else wide).astype(t) for t in types]
        assert_close(run_tazza(model, {"x": x}), expected, 0)


@pytest.mark.parametrize("target", [ml_dtypes.int4, ml_dtypes.int2])
def test_cast_to_a_narrow_integer_rounds_to_even(target):
    x = np.array([-2.4, -1.5, -0.6, -0.5, 0.5, 0.6, 1.4], np.float32)
    to = helper.np_dtype_to_tensor_dtype(np.dtype(target))
    (got,) = run_tazza(*op_model("Cast", [x], opset=25, to=to))
    assert got.astype(int).tolist() == [-2, -2, -1, 0, 0, 1, 1]


@pytest.mark.parametrize(
    ("values", "to"),
    [
        (np.array([2**60 + 2**36 + 1, -(2**63)]), TensorProto.FLOAT),
        (np.array([2**64 - 1], np.uint64), TensorProto.DOUBLE),
        (np.array([1e19]), TensorProto.UINT64),
        (np.array([200, -129, 2**40 + 3]), TensorProto.INT8),
        (np.array([256, 0]), TensorProto.BOOL),
        (SPECIALS, TensorProto.BOOL),
        (SPECIALS, TensorProto.STRING),
        (extremes(np.int64), TensorProto.STRING),
        (extremes(np.uint64), TensorProto.STRING),
        (np.array(["1e-5", "+INF", "-inf", "NaN", "3.25"], object), TensorProto.FLOAT),
        (np.array(["9007199254740993", "-7", "100.5"], object), TensorProto.INT64),
    ],
)
def test_cast_edges(values, to):
    check_op("Cast", [values], to=to)


def test_casts_that_make_no_sense_are_refused():
    with pytest.raises(tazza.Error, match='element 1, "1 apple", is not a number'):
        run_op("Cast", [np.array(["1", "1 apple"], object)], to=TensorProto.FLOAT)
    with pytest.raises(tazza.Error, match="99, which is not an element type"):
        run_op("Cast", [SPECIALS], to=99)
    with pytest.raises(tazza.Error, match="float32 has 32 bits, but int64 has 64"):
        run_op("BitCast", [SPECIALS], to=TensorProto.INT64)


@pytest.mark.parametrize(
    ("attrs", "exponents"),
    [
        ({"round_mode": "up"}, [-127, 1, 1, 127]),
        ({"round_mode": "down"}, [-127, 0, 0, 127]),
        ({"round_mode": "nearest", "saturate": 0}, [np.nan, 0, 1, np.nan]),
    ],
)
def test_cast_to_powers_of_two(attrs, exponents):
    x = np.array([0, 1.25, 1.5, np.inf], "f4")
    got = run_op("Cast", [x], to=TensorProto.FLOAT8E8M0, **attrs)
    np.testing.assert_array_equal(got.astype(np.float64), 2.0 ** np.array(exponents))


@pytest.mark.parametrize(
    "steps",
    [
        "Add n 3",
        "Sub n 5; Div . 2; Add . 9",
        "Sub n 1; Div . 2",
        "Div n -2; Neg .",
        "Sub 3 n; Abs .",
        "Sub 3 n; Mod . 4",
        "Min n 4; Max . 2",
        "Clip n 2 4",
        "Equal n -1; Where . 1 n",
        "Less n 0; Not .; Where . n 1",
        "Concat n n 2; ReduceProd .",
        "Concat n n 2; ReduceSum .",
        "Concat n 2; ReduceMax .",
    ],
)
def test_symbolic_sizes_agree_with_runs(steps):
    """Each step is an operator and its inputs: a number, the size n, or the last result."""
    nodes, constants = [helper.make_node("Shape", ["x"], ["n"])], {}
    for step in steps.split("; "):
        op, *inputs = step.split()
        constants |= {i: np.array([int(i)]) for i in inputs if i not in "n."}
        inputs = [nodes[-1].output[0] if i == "." else i for i in inputs]
        attrs = {"axis": 0} if op == "Concat" else {}
        nodes.append(helper.make_node(op, inputs, [f"v{len(nodes)}"], **attrs))
    nodes.append(helper.make_node("ConstantOfShape", nodes[-1].output, ["y"]))
    model = make_model(nodes, {"x": (np.float32, ["n"])}, ["y"], constants)
    (size,) = analyze(model.SerializeToString()).outputs["y"].shape
    assert isinstance(size, str)
    peer = ort_session(model)
    for n in range(9):
        assert eval(size, {"n": n}) == len(peer.run(None, {"x": np.zeros(n, "f4")})[0])
