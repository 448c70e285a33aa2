"""Lazy expressions: each function on each type, refusals, caching, memory, threads and the docs."""

import gc
import itertools
import math
import os
import re
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from expr_cases import (
    DTYPES,
    EXACT_BINARY,
    EXACT_UNARY,
    FLOATS,
    ROUNDED_UNARY,
    Twin,
    assert_same,
    both,
    extremes,
    numbers,
)

import tazza
from tazza import expr

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
EXHAUSTIVE = "TAZZA_EXAMPLES" in os.environ
ROUNDED_BINARY = ["power", "arctan2", "hypot"]


@pytest.fixture(autouse=True)
def default_threads():
    yield
    expr.set_threads(0)


def twin(x):
    return Twin(expr.tensor(x) if isinstance(x, np.ndarray) else x, x)


def samples(dtype):
    return np.concatenate([extremes(dtype), np.unique(numbers(0, 12, dtype))])


def check(name, *operands, ulps=0):
    y = both(lambda m, *operands: getattr(m, name)(*operands), *map(twin, operands))
    if name in ("minimum", "maximum") and y.eager.dtype.kind == "f":
        y = Twin(y.lazy + 0, y.eager + 0)  # which zero is left open
    assert_same(y.lazy, y.eager, ulps)


# ---- Values ----


@pytest.mark.parametrize("name", [*EXACT_UNARY, *ROUNDED_UNARY, "square"])
def test_functions_of_one_element(name):
    for dtype in DTYPES:
        check(name, samples(dtype), ulps=4 * (name in ROUNDED_UNARY))


@pytest.mark.parametrize("name", [*EXACT_BINARY, *ROUNDED_BINARY, "copysign"])
def test_functions_of_two_elements(name):
    """One function for each rule of promotion gets every pair of types."""
    ulps = 4 * (name in ROUNDED_BINARY)
    mixes = EXHAUSTIVE or name in ("add", "less", "divide", "hypot", "power")
    for first, second in itertools.product(DTYPES, repeat=2):
        right = samples(second)
        if name == "power" and right.dtype.kind == "i":
            right = right[right >= 0]
        if mixes or first == second:
            check(name, samples(first)[:, None], right, ulps=ulps)
    for dtype in DTYPES if mixes else ["float32", "uint8"]:
        for number in [2, -1, 0.25, True, 300, 2**40, 1e40]:
            check(name, samples(dtype), number, ulps=ulps)
            check(
                name,
                number,
                abs(samples(dtype) // 2) if name == "power" else samples(dtype),
                ulps=ulps,
            )


@pytest.mark.parametrize("dtype", FLOATS)
def test_simple_powers_are_exact(dtype):
    x = samples(dtype)
    for exponent, function in [(2, np.square), (0.5, np.sqrt), (-1, np.reciprocal)]:
        assert_same(expr.tensor(x) ** exponent, function(x))


def test_python_integers_beyond_int64():
    for name in ("add", "divide", "less", "equal"):
        for dtype, number in itertools.product(["int64", "uint64", "float32"], [2**63, -(2**70)]):
            check(name, samples(dtype), number)


@pytest.mark.parametrize("dtype", FLOATS)
def test_erf_and_sigmoid(dtype):
    x = samples(dtype)
    wide = x.astype(np.float64)
    assert_same(expr.erf(x), np.array([math.erf(value) for value in wide], dtype), ulps=3)
    assert_same(expr.sigmoid(x), (1 / (1 + np.exp(-wide))).astype(dtype), ulps=3)


def test_bfloat16():
    a, b = (numbers(seed, 50, "float32").astype(ml_dtypes.bfloat16) for seed in (0, 2))
    assert_same(expr.tensor(a) * b + a, a * b + a)


@pytest.mark.parametrize("dtype", DTYPES)
def test_reductions_over_many_blocks(dtype):
    x = numbers(0, (6, 130, 70), dtype)
    exact = x.astype(np.float64) if dtype in FLOATS else x
    for axis in [None, 0, 1, 2, (0, 2), (1, 2)]:
        total = exact.sum(axis)
        assert_same(expr.sum(x, axis), total.astype(dtype) if dtype in FLOATS else total)
        assert_same(expr.max(x, axis), x.max(axis))
        assert_same(expr.all(x, axis), x.all(axis))


def test_argmax_over_several_axes_counts_in_c_order():
    x = numbers(0, (3, 4, 5), "float32")
    assert_same(expr.argmax(x, (0, 2)), x.transpose(1, 0, 2).reshape(4, 15).argmax(1))


def test_a_long_sum_keeps_its_precision():
    assert float(expr.full(1 << 25, 0.1, np.float32).sum()) == pytest.approx(0.1 * (1 << 25), 1e-6)


def test_indices_beyond_32_bits():
    rows = expr.broadcast_to(np.arange(7, dtype=np.int8), (1 << 33, 7))
    assert rows.size == 7 << 33
    assert (rows + 1)[(1 << 33) - 1 :: -(1 << 32), 5].tolist() == [6, 6]


def test_an_expression_serves_as_an_index_and_as_a_number():
    a = np.array([3, 0, 1, 2])
    x = expr.tensor(a)
    assert (x[x].tolist(), a[x].tolist(), "abcd"[x.argmin()]) == ([2, 3, 0, 1], [2, 3, 0, 1], "b")
    least = x[x.argmin()]
    a[0] = -1
    assert f"{least:d} {x.mean():.2f}" == "-1 0.50"
    assert expr.concatenate([x[None], least], None).tolist() == [-1, 0, 1, 2, -1]


def test_numpy_functions_stay_lazy():
    a = numbers(0, (4, 5), "float64")
    x = expr.tensor(a)
    for function in [np.exp, np.sum, np.transpose, lambda x: a * x, lambda x: np.var(x, 1, ddof=1)]:
        assert isinstance(function(x), expr.Expr)
        np.testing.assert_allclose(function(x), function(a), 1e-14)
    assert_same(np.add.accumulate(x * 2), np.add.accumulate(a * 2))


@pytest.mark.parametrize("isa", ["plain", "avx2", "avx512"])
def test_passes_too_large_for_the_caches(isa, monkeypatch):
    monkeypatch.setenv("TAZZA_ISA", isa)
    expr.set_threads(3)
    memory = np.random.default_rng(0).integers(-9, 9, (1 << 22) + 8200, np.int8).astype(np.float32)
    a, b = memory[1:-4].reshape(-1, 3), memory[:-5].reshape(-1, 3)
    wide = memory[: 1026 * 4093].reshape(1026, -1)
    for function, operands in [
        (lambda m, a, b: (a * b - a) / 2, (a, b)),
        (lambda m, a, b: m.where(a < b, abs(a), b[0]), (a, b)),
        (lambda m, a: a[::-1, 1:] * a[:, :1] >= a[0, :-1], (wide,)),
        (lambda m, a, b: ((a - b) ** 2).sum(axis=1), (a, b)),
        (lambda m, a: (a * a).sum(axis=0), (wide,)),
    ]:
        y = both(function, *map(twin, operands))
        assert np.array_equal(y.lazy, y.eager)


# ---- Memory ----


def test_tensors_share_memory_and_keep_it_alive():
    array = np.zeros((4, 6), np.float32)
    alive, view = weakref.ref(array), expr.tensor(array).T[::-2]
    assert np.shares_memory(np.asarray(view), array)
    assert not np.shares_memory(np.array(view), array)
    doubled = view * 2
    array += 1
    del array, view
    gc.collect()
    assert float(doubled.sum()) == 24
    del doubled
    assert alive() is None


MEMORY_SCRIPT = """
import functools, pathlib, re
import numpy as np
from tazza import expr

def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])

expr.set_threads(2)
for rows in (64, 2048):  # the first round pages the code in
    a, b, out = (expr.tensor(np.ones((rows, 2048), np.float32)) for _ in range(3))
    before = peak()
    out[:, 1:1025] = a[:, :1024] * 2 + expr.exp(b[:, 1024:])
    out[...] = functools.reduce(lambda x, k: x * a + k, range(25), b)
    out[:, 0] = ((a - b) ** 2).sum(axis=1)
    out[...] = (a * b).T[::-1].T
    out *= out + 1
    out[:, ::2] = out[:, 1::2] + 1
    out -= out.mean(axis=0)
    out /= out[:, :1]
    out[out < 0] = 0
    expr.concatenate([out[:, 1024:], out[:, :1024]], 1)[...] = a - b
print(peak() - before)
"""


def test_assignments_make_no_temporary():
    """Each operand has 16 MB."""
    kilobytes = subprocess.check_output([sys.executable, "-c", MEMORY_SCRIPT])
    assert int(kilobytes) < 2048


# ---- Compiling ----


def test_an_expression_is_compiled_once_for_all_data_numbers_and_sizes():
    expr.set_threads(1)
    before = expr.compilations()
    for size in range(2, 40):
        a = numbers(size, (size, 7), "float32")[:, :: size % 3 + 1]
        assert_same(abs(expr.tensor(a) * size - a), abs(a * size - a))
    assert expr.compilations() == before + 1


def test_a_shared_part_is_not_unfolded():
    a = np.arange(200, dtype=np.uint32)
    x = expr.tensor(a)
    for _ in range(100):
        a, x = a[1:] * a[:-1] + 1, x[1:] * x[:-1] + 1
    assert_same(x, a)


def test_a_deep_expression():
    x = expr.tensor(np.zeros(3))
    for _ in range(5000):
        x = x + 1
    assert x[1:].tolist() == [5000, 5000]


def test_the_thread_count_changes_no_result():
    a = np.random.default_rng(0).standard_normal((700, 900), np.float32)
    results = []
    for threads in (1, 2, 5):
        expr.set_threads(threads)
        assert expr.get_threads() == threads
        results.append([expr.exp(a).sum(axis).tolist() for axis in (None, 0, 1)])
    assert results[0] == results[1] == results[2]


def test_threads_share_expressions():
    x = expr.tensor(np.arange(50_000)) * 2

    def work(k):
        if k % 8 == 0:
            expr.set_threads(k % 3)
        return int((x + k).sum())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(64))) == [50_000 * (49_999 + k) for k in range(64)]


def test_a_stream_assigns_in_order():
    out = np.ones(100_000)
    with expr.Stream() as stream:
        for op, value in [("=", 6), ("+=", expr.tensor(out) * 2), ("-=", 2), ("*=", 3), ("/=", 4)]:
            event = stream.assign(out, value, op)
        event.wait()
        assert (out == 12).all()
        failed = stream.assign(out[:1], expr.take(out, [10**6]))
        with pytest.raises(tazza.Error, match="1000000"):
            failed.wait()
        with pytest.raises(tazza.Error, match="1000000"):
            stream.wait()


# ---- Refusals ----


@pytest.mark.parametrize(
    ("code", "kind", "message"),
    [
        ("x + x.T", ValueError, "cannot broadcast float32[2,3] with float32[3,2]"),
        ("x + np.zeros((0, 7))", ValueError, "cannot broadcast"),
        ("x @ x", ValueError, "cannot multiply float32[2,3] by float32[2,3]"),
        ("x[:, 3]", IndexError, "index 3 is out of range for axis 1"),
        ("x[0, 0, 0]", IndexError, "3 indices for 2 axes"),
        ("x[0.5]", IndexError, "expected integers or bools"),
        ("x[[0, 2]].eval()", IndexError, "2 is out of range"),
        ("x[[0, 2]] = 1", IndexError, "2 is out of range"),
        ("x[np.ones(3, bool)] = 1", IndexError, "a mask of shape (3,)"),
        ("x.reshape(4, -1)", ValueError, "cannot reshape float32[2,3] to float32[4,-1]"),
        ("x.reshape([1] * 17)", ValueError, "the limit is 16"),
        ("x.sum(2)", ValueError, "has no axis 2"),
        ("x.sum((1, -1))", ValueError, "axis 1 is repeated"),
        ("x[:0].max(0)", ValueError, "along its empty axis 0"),
        ("x & x", TypeError, "bitwise_and is not defined for float32"),
        ("x.astype(np.uint8) + 300", OverflowError, "300 is out of bounds for uint8"),
        ("expr.tensor(np.zeros(2, complex))", TypeError, "found complex128"),
        ("expr.tensor(np.zeros(2, '>f4'))", TypeError, "native byte order"),
        ("expr.full((2**40, 2**40), 0)", ValueError, "too large"),
        ("expr.concatenate([x, x.T])", ValueError, "cannot concatenate"),
        ("x[...] = np.ones(2)", ValueError, "cannot broadcast float32[2] to float32[2,3]"),
        ("x[0] += x", ValueError, "cannot broadcast float32[2,3] to float32[3]"),
        ("n = expr.tensor(np.ones(2, int)); n /= 2", TypeError, "with a result of float64"),
        ("(x + 1)[0] = 1", ValueError, "is computed"),
        ("x.astype(np.float32)[0] = 1", ValueError, "is computed"),
        ("expr.broadcast_to(x, (2, 2, 3))[...] = 1", ValueError, "or a broadcast"),
        ("expr.tensor(np.frombuffer(bytes(8)))[...] = 1", ValueError, "is read-only"),
        ("expr.concatenate([x, x[:1]])[...] = 1", ValueError, "share memory"),
        ("expr.windows(x, 2)[...] = 1", ValueError, "share memory"),
        ("bool(x > 0)", ValueError, "has 6 elements"),
        ("expr.set_threads(-1)", ValueError, "threads is -1"),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(code, kind, message):
    array = np.zeros((2, 3), np.float32)
    with pytest.raises(kind, match=re.escape(message)) as refusal:
        exec(code, {"x": expr.tensor(array), "expr": expr, "np": np})
    assert isinstance(refusal.value, tazza.Error)
    assert not array.any()
