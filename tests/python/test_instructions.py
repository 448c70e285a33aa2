"""Casts, divisions, quantisation and float64 products, on each instruction set."""

import platform

import ml_dtypes
import numpy as np
import pytest
from graph_text import floats
from onnx import helper
from support import element_type, make_model, op_model, run_ort, run_tazza, tazza_session

import tazza

ISAS = {"x86_64": ["avx2", "avx512"], "aarch64": ["neon"]}.get(platform.machine(), [])
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
FLOATS = ["float16", ml_dtypes.bfloat16, "float32", "float64"]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(autouse=True, params=["plain", *ISAS])
def _isa(request, monkeypatch):
    monkeypatch.setenv("TAZZA_ISA", request.param)


def run(op, *inputs, **attrs):
    return run_tazza(*op_model(op, inputs, **attrs))[0]


def assert_same(got, expected):
    """Bit for bit, except that any NaN will do."""
    assert got.dtype == expected.dtype
    known = expected == expected
    np.testing.assert_array_equal(got == got, known)
    bits = f"u{got.itemsize}"
    np.testing.assert_array_equal(got.view(bits)[known], expected.view(bits)[known])


def check_cast(x, dtype):
    assert_same(run("Cast", x, to=element_type(dtype)), x.astype(dtype))


@pytest.mark.parametrize("dtype", FLOATS[:2])
def test_every_half_and_every_tie_between_two(dtype):
    halves = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    check_cast(halves, "float32")
    exact = halves.astype(np.float32)
    ties = np.append(exact[:-1] / 2 + exact[1:] / 2, np.float32([65520, -65520, 3.3961775e38]))
    scattered = np.random.default_rng(0).integers(0, 1 << 32, 20001, np.uint32)
    bits = [exact.view(np.uint32), scattered, *(ties.view(np.uint32) - 1 + i for i in range(3))]
    check_cast(np.concatenate(bits).view(np.float32), dtype)


def test_casts_of_bool():
    reals = np.resize([0, -0.0, 1, np.nan, -np.inf, 1e-7, 1e-40, 5e-324, -2], 101)
    wholes = np.resize([0, 1, 128, 1 << 15, 1 << 31, -(1 << 63), -1], 101)
    for dtype in [*INTEGERS, *FLOATS]:
        check_cast((wholes if dtype in INTEGERS else reals).astype(dtype), bool)
        check_cast(wholes > 1, dtype)


@pytest.mark.parametrize("scale", [1e3, 1e17])
def test_floats_to_int64(scale):
    check_cast(floats(777) * np.float32(scale), "int64")


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("bits", [5, 31, 63])
def test_integer_division(dtype, bits):
    a, b = np.random.default_rng(0).integers(-(1 << bits), 1 << bits, (2, 1001)).astype(dtype)
    a[-3:], b[-3:] = [-(1 << 31), (1 << 31) - 1, 1 - (1 << 31)], [3, -(1 << 31), -1]
    b[b == 0] = 1
    for divisor in (b, b[:1], np.array(-7, dtype)):
        assert_same(run("Mod", a, divisor), a % divisor)
        assert_same(run("Mod", a, divisor, fmod=1), np.fmod(a, divisor))
        assert_same(run("Div", a, divisor), (a - np.fmod(a, divisor)) // divisor)
    b[300] = 0
    with pytest.raises(tazza.Error, match="division by zero"):
        run("Div", a, b)


def test_float_remainders():
    a, b = floats(2000) * 50, floats(2000, seed=1)
    a[:200], b[:200] = np.round(a[:200]), np.resize([-2, 0.5, 3], 200)
    a[600:1000] *= 1e4
    a[-5:], b[-5:] = [1e30, np.inf, -1, 1, np.nan], [0.3, 2, np.inf, 0, 1]
    assert_same(run("Mod", a, b, fmod=1), np.fmod(a, b))
    assert_same(run("Mod", a, b, opset=28), a % b)


def test_clip_of_int64():
    x = np.random.default_rng(0).integers(-(1 << 62), 1 << 62, 9001)
    low, high = np.array(-(1 << 61) - 1), np.array((1 << 60) + 1)
    for bounds in [(low, high), (low, None), (None, high), (high, low)]:
        assert_same(run("Clip", x, *bounds), np.clip(x, *bounds))


@pytest.mark.parametrize(("negative", "positive"), [(0, 1), (1, 0), (1, 1)])
def test_is_inf(negative, positive):
    x = np.resize(np.float32([0, np.inf, -np.inf, np.nan, 3e38]), 70)
    got = run("IsInf", x, detect_negative=negative, detect_positive=positive)
    assert_same(got, np.isinf(x) & np.where(x > 0, positive == 1, negative == 1))


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_quantisation_along_an_axis(axis, dtype):
    feeds = {"x": floats(3, 37, 150) * 30}
    size = feeds["x"].shape[axis]
    zeros = np.random.default_rng(0).integers(0, 256, size).astype(dtype)
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "s", "z"], ["q"], axis=axis),
        helper.make_node("DequantizeLinear", ["q", "s", "z"], ["y"], axis=axis),
    ]
    model = make_model(nodes, feeds, ["q", "y"], {"s": abs(floats(size)) + 0.1, "z": zeros})
    session = tazza_session(model)
    assert not session.placement().get("ref")
    for got, expected in zip(session.run(None, feeds), run_ort(model, feeds), strict=True):
        assert_same(got, expected)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((200, 131), (131, 75)),
        ((2, 1, 7, 5), (3, 5, 9)),
        ((300,), (2, 300, 33)),
        ((13, 257), (257,)),
        ((4, 0), (0, 3)),
        ((0, 4), (4, 3)),
    ],
)
def test_float64_products(left, right):
    a, b = (np.random.default_rng(0).standard_normal(shape) for shape in (left, right))
    model, feeds = op_model("MatMul", [a, b])
    one, two = (tazza_session(model, threads=threads) for threads in (1, 2))
    assert not one.placement().get("ref")
    np.testing.assert_allclose(one.run(None, feeds)[0], a @ b, rtol=0, atol=1e-12)
    assert_same(two.run(None, feeds)[0], one.run(None, feeds)[0])
