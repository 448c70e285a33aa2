"""Gradients of lazy expressions."""

import numpy as np
import pytest
from gradient_check import differences
from support import assert_close

import tazza
from tazza import expr


def values(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(0.1, 0.9, shape)


def check(function, array):
    """`function` gets an expression over the array."""
    x = expr.tensor(array)
    y = function(x)
    weighted = y * (values(*y.shape, seed=1) - 0.5)
    expected = differences(lambda: np.asarray(weighted).sum(), array, 1e-6)
    assert_close(np.asarray(expr.grad(weighted, x)), expected, 1e-6)


@pytest.mark.parametrize(
    "name",
    """negative positive abs sign sqrt cbrt square exp exp2 expm1 log log2 log10 log1p sin cos tan
    arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh erf sigmoid floor ceil trunc
    rint""".split(),
)
def test_functions_of_one_element(name):
    check(lambda x: getattr(expr, name)(x + 1 if name == "arccosh" else x), values(2, 3))


@pytest.mark.parametrize(
    "name",
    """add subtract multiply divide floor_divide remainder power minimum maximum arctan2 hypot
    copysign""".split(),
)
def test_functions_of_two(name):
    check(
        lambda x: getattr(expr, name)(x[:2, None] * 3, x[2:] - 0.5 * (name != "power")),
        values(5, 3),
    )


EXPRESSIONS = """
x
x.T
x[1:, :2] * x[:-1, 2:]
x[::-1, ::2] * x[1, 1]
x[2] * x[:, 3, None]
x.reshape(2, -1) ** 2
x.reshape(-1)[3:9] ** 3
x.T.reshape(-1)[::5] ** 2
expr.broadcast_to(x[:, None], (3, 2, 4)) ** 2
expr.broadcast_to(x * x, (2, 3, 4))
expr.windows(x, 2, axis=1).prod(-1)
expr.windows(expr.exp(x), 3, axis=1)
expr.where(x > 0.5, x * x, -x[0])
expr.clip(x, 0.3, 0.7)
expr.clip(x[0], x[1] / 2, x[2] + 0.3)
expr.concatenate([x, x[:1] ** 2]).sum(0)[1:]
expr.stack([x, 2 * x], 1).max(-1)
expr.pad(x * x, [(1, 0), (2, 1)])
expr.take(x, [[3, 0], [3, -1]], 1)
x[[0, 2, 0], [1, 1, 1]]
x[x > 0.5] ** 2
expr.add_at(x[:2] ** 2, [1, 1, 0], x)
expr.repeat(x, 2, 0)
(x @ x.T)[::-1, 1:].T.reshape(-1, 1)
x[0] @ x.T @ x
x.reshape(2, 2, 3) @ x[:, :1]
x.mean(0) * x.var(1, keepdims=True) + x.std() * x.min()
expr.exp(x) / expr.exp(x).sum(1, keepdims=True)
x * x.argmax(0)
x[:0].sum() + x[0, 0]
expr.pool(x.reshape(1, 1, 3, 4), 2, 1, "max")
expr.im2col(x.reshape(1, 1, 3, 4), 2)
expr.upsample(x.reshape(1, 1, 3, 4), 2)
expr.complex_divide(x[:, :2], x[:, 2:])
x * expr.Random(1).normal((3, 4), dtype="float64")
expr.grad(expr.sin(x @ x.T).sum(1) ** 2, x)
expr.grad((x[1:] - x[:-1]) ** 3 / x[0, ::-1], x)
"""


@pytest.mark.parametrize("text", EXPRESSIONS.strip().splitlines())
@pytest.mark.parametrize("order", ["C", "scattered"])
def test_expressions(text, order):
    array = values(3, 4) if order == "C" else values(9, 4)[::-2, 1:][:4].T
    check(lambda x: eval(text, {"x": x, "expr": expr}), array)


def test_whatever_reads_the_memory_counts():
    array = values(4, 3)
    y = expr.tensor(array) * array[0]
    assert_close(np.asarray(expr.grad(y, array[1:3, 1])), np.full(2, array[0, 1]))
    assert_close(np.asarray(expr.grad(y, array[0])), array.sum(0) + array[0])
    assert expr.grad(y, values(2)).tolist() == [0, 0]


def test_it_is_lazy_and_may_update_its_own_tensor():
    array = values(300, 40).astype(np.float32)
    x = expr.tensor(array)
    slope = expr.grad((x - x.mean(0)[::-1]).sum() * x[::-1].max() + (x * x[::-1]).sum(), x)
    for _ in range(2):
        expected = array - 1e-3 * np.array(slope)
        x -= 1e-3 * slope
        np.testing.assert_array_equal(array, expected)


def test_it_has_the_type_of_the_tensor():
    array = np.float32([1, 2])
    assert_close(
        np.asarray(expr.grad(expr.tensor(array) * np.array([3.0, 4]), array)), np.float32([3, 4])
    )


def test_other_sizes_reuse_the_program_unless_they_broadcast_otherwise():
    def compilations(rows, columns, other_rows):
        a, b = values(rows, columns), values(other_rows, columns, seed=1)
        before = expr.compilations()
        got = np.asarray(expr.grad(expr.tanh(expr.tensor(a) * b).sum(1), b))
        expected = a / np.cosh(a * b) ** 2
        assert_close(got, expected if other_rows > 1 else expected.sum(0, keepdims=True))
        return expr.compilations() - before

    compilations(2, 2, 2), compilations(2, 3, 2), compilations(2, 3, 1)
    assert (compilations(5, 4, 5), compilations(5, 4, 1), compilations(3, 3, 3)) == (0, 0, 0)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: (x > 0, x), "bool.* expected floats"),
        (lambda x: (x, np.arange(2)), "int64.* expected floats"),
        (lambda x: (x, x * 2), "is not a tensor in memory"),
        (lambda x: (x, expr.broadcast_to(x, (2, 2))), "repeats elements"),
        (lambda x: (np.asarray(x).view(np.float32), x), "reads its bytes as other elements"),
        (lambda x: (expr.Random(0).gamma((2,), x), x), "no gradient: tazza.Draw"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(tazza.Error, match=message):
        expr.grad(*build(expr.tensor(values(2)))).eval()
