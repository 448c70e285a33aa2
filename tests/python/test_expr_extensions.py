"""Each row of the table of mshadow's extensions in docs/expressions.md, and the random fills."""

import math
import operator
import re

import numpy as np
import pytest
from expr_cases import assert_same, numbers
from support import ROOT

from tazza import expr

PAGE = (ROOT / "docs/expressions.md").read_text().partition("## From mshadow")[2]
SPELLINGS = [
    code
    for row in re.findall(r"^\| `.*?\| (.*?) \|", PAGE, re.MULTILINE)
    for code in re.findall(r"`(.*?)`", row)
]

x = numbers(0, (2, 3, 6, 7), "float64")
a, b = numbers(2, (4, 6), "float64"), numbers(4, (4, 6), "float64") + 0.125
v, i = np.array([1.5, 0, -2, 3]), np.array([3, 0, 3, 1])
z, w, r = a.view(complex), b.view(complex), b[:, :3]
ARRAYS = {"x": x, "a": a, "b": b, "v": v, "i": i, "z": a, "w": b, "r": r}
ARRAYS["g"] = numbers(6, (2, 3, 2, 3), "float64")
ARRAYS["h"] = numbers(8, x.shape, "float64")
ARRAYS["columns"] = numbers(10, (3 * 3 * 3, 2 * 2 * 3), "float64")


def patches():
    """Of 3 by 3 elements, 2 apart."""
    for row, column in np.ndindex(2, 3):
        yield (..., row, column), np.s_[..., 2 * row : 2 * row + 3, 2 * column : 2 * column + 3]


def pooled(function):
    out = np.zeros((2, 3, 2, 3))
    for place, patch in patches():
        out[place] = function(x[patch], axis=(-2, -1))
    return out


def unpooled():
    out, peaks = np.zeros_like(x), pooled(np.max)
    for place, patch in patches():
        each = (*place, None, None)
        out[patch] += (x[patch] == peaks[each]) * ARRAYS["g"][each]
    return out


def channel_sums(image):
    return np.stack([image[:, max(c - 1, 0) : c + 2].sum(1) for c in range(3)], 1)


def to_columns():
    out = np.zeros((3, 3, 3, 2, 2, 3))
    for place, patch in patches():
        out[place] = np.moveaxis(x[patch], 0, -1)
    return out.reshape(27, 12)


def from_columns():
    out = np.zeros_like(x)
    for place, patch in patches():
        out[patch] += np.moveaxis(ARRAYS["columns"].reshape(3, 3, 3, 2, 2, 3)[place], -1, 0)
    return out


def added_rows():
    out = np.zeros((5, 6))
    np.add.at(out, i, a)
    return out


def filled_rows():
    out = a.copy()
    out[range(4), i] = v
    return out


# The other spellings mean in NumPy what they mean here.
EXPECTED = {
    "crop(x, (2, 3))": x[..., 2:4, 2:5],
    "crop(x, (2, 3), (0, 1))": x[..., :2, 1:4],
    "transpose_indices(i, (2, 3), (1, 0))": np.array([1, 0, 1, 2]),
    'pool(x, 3, 2, "max")': pooled(np.max),
    'pool(x, 3, 2, "sum")': pooled(np.sum),
    'unpool(x, g, 3, 2, "max")': unpooled(),
    "channel_pool(x, 3)": channel_sums(x),
    "channel_unpool(x, h, 3)": channel_sums(ARRAYS["h"]),
    "im2col(x, 3, stride=2, dilation=1)": to_columns(),
    "col2im(columns, x.shape, 3, stride=2)": from_columns(),
    "upsample(x, 2)": x.repeat(2, -2).repeat(2, -1),
    "add_at(full((5, 6), 0.0), i, a)": added_rows(),
    "choose_in_rows(a, i)": a[range(4), i],
    "fill_in_rows(a, v, i)": filled_rows(),
    "one_hot(i, 5)": np.eye(5, dtype=np.float32)[i],
    "mask(v, a)": v[:, None] * a,
    "complex_multiply(z, w)": z * w,
    "complex_multiply(z, complex_pairs(r))": z * r,
    "complex_divide(z, w)": z / w,
    "complex_divide(z, complex_pairs(r))": z / r,
    "complex_divide(complex_pairs(r), w)": r / w,
    "complex_conjugate(z)": z.conj(),
    "complex_pairs(*complex_parts(z)[::-1])": z.imag + 1j * z.real,
    "complex_pairs(r)": r + 0j,
    "complex_parts(z)[0]": z.real,
    "complex_abs_square(z)": abs(z) ** 2,
    "add(*complex_parts(z))": z.real + z.imag,
}


def test_the_table_has_every_spelling():
    assert set(EXPECTED) < set(SPELLINGS)


@pytest.mark.parametrize("spelling", [s for s in SPELLINGS if not s.startswith("Random")])
def test_spelling(spelling):
    expected = EXPECTED[spelling] if spelling in EXPECTED else eval(spelling, vars(np) | ARRAYS)
    if expected.dtype == complex:
        expected = np.ascontiguousarray(expected).view(np.float64)
    for wrap in (expr.tensor, lambda array: expr.tensor(array) * 1):
        got = eval(spelling, vars(expr) | {name: wrap(array) for name, array in ARRAYS.items()})
        assert isinstance(got, expr.Expr)
        np.testing.assert_allclose(got.eval(), expected, 1e-14, 1e-14, strict=True)


@pytest.mark.parametrize("update", [operator.iadd, operator.isub, operator.imul, operator.itruediv])
def test_a_crop_takes_every_update_from_a_product(update):
    ours, theirs = x.astype(np.float32), x.astype(np.float32)
    left, right = np.float32(abs(a) + 1), np.float32(abs(b.T) + 1)
    update(expr.crop(ours, 4), expr.tensor(left) @ right)
    update(theirs[..., 1:5, 1:5], left @ right)
    assert_same(ours, theirs)


@pytest.mark.parametrize("op", ["sum", "mean", "max", "min"])
def test_unpooling_is_the_gradient_of_pooling(op):
    random = np.random.default_rng(0)
    image, step = random.random((2, 5, 7, 6)), random.random((2, 5, 7, 6)) * 1e-7
    for forward, backward, settings in [
        (expr.pool, expr.unpool, [(3, 2), (2, 1)]),
        (expr.channel_pool, expr.channel_unpool, [3, 2, 1]),
    ]:
        change = (forward(image + step, *settings, op) - forward(image, *settings, op)).eval()
        weights = random.random(change.shape)
        gradient = backward(image, weights, *settings, op).eval()
        assert (gradient * step).sum() == pytest.approx((change * weights).sum(), 1e-6)


def test_dilated_patches():
    columns = expr.im2col(x, (2, 3), (1, 2), (3, 2)).eval()
    assert_same(columns.reshape(3, 2, 3, 2, 3, 2)[:, 1, 2], x[:, :, 3:, 4::2].swapaxes(0, 1))
    weights = numbers(0, columns.shape, "float64")
    image = expr.col2im(weights, x.shape, (2, 3), (1, 2), (3, 2)).eval()
    assert (image * x).sum() == (weights * columns).sum()


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("crop(x, 7)", "cannot crop 7x7"),
        ("pool(x, 8)", "has no window of size 8"),
        ("pool(x, 2, 0)", "step 0"),
        ("pool(x, 2, op='median')", "op is 'median'"),
        ("pad(a, -1)", "cannot pad axis 0"),
        ("col2im(a, x.shape, 3)", "expected columns of the shape (27, 40)"),
        ("take(a, [4], 0)", "4 is out of range"),
        ("choose_in_rows(a, i + 3)", "6 is out of range"),
        ("fill_in_rows(a, v, i + 3)", "6 is out of range"),
        ("one_hot(i, 3)", "3 is out of range"),
        ("one_hot(v, 3)", "expected integers"),
        ("mask(v, a.T)", "cannot mask"),
        ("complex_conjugate(x)", "does not hold pairs"),
        ("transpose_indices(i, (2, 3), (1, 1))", "axis 1 is repeated"),
        ("Random(0).gamma(3, -1)", "expected 0 to 2^62"),
        ("Random(0).normal(3, dtype=int)", "cannot draw int64"),
    ],
)
def test_refusals(code, message):
    with pytest.raises((ValueError, TypeError), match=re.escape(message)):
        eval(code, vars(expr) | ARRAYS).eval()


# ---- Random fills ----


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("uniform", (-1, 3)),
        ("normal", (2, 3)),
        ("exponential", (2,)),
        ("gamma", (0.4, 2)),
        ("gamma", (7, 1)),
        ("poisson", (3.5,)),
        ("poisson", (40,)),
        ("negative_binomial", (5, 0.3)),
    ],
)
def test_distributions(name, parameters):
    """By Kolmogorov and Smirnov's test against NumPy's samples, at the level of 0.001."""
    assert any(spelling.startswith("Random") and f".{name}(" in spelling for spelling in SPELLINGS)
    count = 50_000
    got = getattr(expr.Random(1), name)(count, *parameters).eval()
    first, second = (
        np.sort(got),
        np.sort(getattr(np.random.default_rng(1), name)(*parameters, count)),
    )
    ranks = [np.searchsorted(sample, second, "right") for sample in (first, second)]
    assert abs(ranks[0] - ranks[1]).max() / count < 1.95 * math.sqrt(2 / count)
    assert abs(np.corrcoef(got[1:], got[:-1])[0, 1]) < 4 / math.sqrt(count)


def test_fills_repeat_with_their_seed_and_differ_from_each_other():
    random = expr.Random(7)
    first, second = random.normal((4, 5)), random.normal((4, 5))
    assert_same(first, expr.Random(7).normal((4, 5)))
    assert_same((first - second)[1:], (first.eval() - second.eval())[1:])
    assert (first != second).all()
    assert (first != expr.Random(8).normal((4, 5))).all()


def test_fills_of_any_shape_and_type():
    random = expr.Random(0)
    assert random.uniform(()).eval().shape == ()
    assert random.normal((0, 3)).eval().shape == (0, 3)
    assert random.uniform(20_000, dtype=np.float16).max() < 1
    np.testing.assert_allclose(random.poisson((4000, 2), [1, 100]).mean(0), [1, 100], 0.1)
