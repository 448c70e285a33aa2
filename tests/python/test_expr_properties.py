"""Random expressions, views and assignments against NumPy.

The examples are the same in every run, unless TAZZA_EXAMPLES asks for a number of fresh ones.
"""

import operator
import os

import numpy as np
import pytest
from expr_cases import (
    REFUSALS,
    Grower,
    Twin,
    assert_same,
    both,
    casts_surely,
    draw_array,
    draw_axis,
    draw_dtype,
    draw_key,
    draw_narrower,
    draw_order,
    draw_shape,
    draw_tensor,
    draw_view,
    numbers,
)
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tazza import expr

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
FRESH = int(os.environ.get("TAZZA_EXAMPLES", "0"))
UPDATES = [None, None, operator.iadd, operator.isub, operator.imul, operator.itruediv]


def for_any_choices(test):
    options = settings(
        max_examples=FRESH or 150,
        derandomize=not FRESH,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    return options(given(st.randoms(use_true_random=False))(test))


def assign(target, update, source):
    if update:
        update(target, source)
    else:
        target[...] = source


def assign_both(rng, target, source):
    """Where NumPy refuses, Tazza must too, and write nothing."""
    update = rng.choice(UPDATES)
    if not update and not casts_surely(np.asarray(source.eager), target.eager.dtype):
        return
    value = source.eager.copy() if isinstance(source.eager, np.ndarray) else source.eager
    try:
        assign(target.eager, update, value)
    except REFUSALS:
        with pytest.raises(REFUSALS):
            assign(target.lazy, update, source.lazy)
    else:
        assign(target.lazy, update, source.lazy)


def draw_window(rng, memory, shape):
    """Some view of that shape into an array whose axes are all at least as long as any of it."""
    order, key = draw_order(rng, len(shape)), []
    for size, room in zip(shape, (memory.eager.shape[axis] for axis in order), strict=True):
        step = rng.choice([1, 2]) if 2 * size <= room else 1
        start = rng.choice([0, rng.randint(0, room - size * step)])
        key.append(slice(start, start + size * step, step))
    flips = tuple(slice(None, None, rng.choice([1, 1, 1, -1])) for _ in shape)
    return both(lambda m, x: x.transpose(order)[(*key, ...)][(*flips, ...)], memory)


@for_any_choices
def test_expressions(rng):
    x = draw_tensor(rng, draw_shape(rng), draw_dtype(rng))
    y = Grower(rng).grow(x, rng.choice([3, 1, 2, 4, 6, 9, 14]))
    assert_same(y.lazy, y.eager)
    out = draw_array(rng, y.eager.shape, y.eager.dtype.name)
    expr.tensor(out)[...] = y.lazy
    assert_same(out, y.eager)


@for_any_choices
def test_long_chains(rng):
    x = draw_tensor(rng, draw_shape(rng), rng.choice(["float32", "float64", "int32"]))
    terms = [x]
    for k in range(rng.randint(10, 50)):
        terms.append(both(lambda m, a, b, k=k: a * (k % 3 - 1) + b, rng.choice(terms), x))
    total = x
    for term in terms[::-1]:  # so that many terms are held at once
        total = both(lambda m, a, b: a - b, term, total)
    assert_same(total.lazy, total.eager)


@for_any_choices
def test_assignments_through_views(rng):
    """NumPy has no views for most of these, so the positions of the elements go through them."""
    shape, dtype = draw_shape(rng), draw_dtype(rng)
    arrays = [draw_array(rng, shape, dtype) for _ in range(rng.choice([1, 2, 3]) if shape else 1)]
    flat = np.concatenate([array.ravel() for array in arrays])
    positions = np.arange(flat.size).reshape(len(arrays), *shape)
    target, places = expr.tensor(arrays[0]), positions[0, ...]
    if len(arrays) > 1:
        axis = draw_axis(rng, len(shape))
        target, places = expr.concatenate(arrays, axis), np.concatenate(positions, axis)
    for _ in range(rng.randrange(5)):
        view = draw_view(rng, places.shape)
        target, places = view(expr, target), view(np, places)
    before = Twin(target, np.array(flat[places]))
    grower = Grower(rng, [before, both(lambda m, x: m.flip(x), before)])
    source = grower.operand(places.shape)
    if isinstance(source.lazy, expr.Expr):
        source = grower.grow(source, rng.randrange(3), keep_shape=True)
    assign_both(rng, before, source)
    flat[places] = before.eager
    assert_same(np.concatenate([array.ravel() for array in arrays]), flat)


@for_any_choices
def test_overlapping_assignments(rng):
    rank = rng.choice([1, 2, 2, 3])
    side = rng.choice([4, 7, [0, 40_000, 200, 36][rank]])
    ours = numbers(rng.randrange(1000), (side,) * rank, draw_dtype(rng))
    memory = Twin(expr.tensor(ours), ours.copy())
    shape = [rng.choice([side, side - 1, side // 2, 1]) for _ in range(rank)]
    target = draw_window(rng, memory, shape)
    windows = [target, *(draw_window(rng, memory, shape) for _ in range(rng.randrange(3)))]
    grower = Grower(rng, windows)
    source = rng.choice(windows)
    if rng.randrange(4) == 3:
        cut = rng.randint(0, shape[0])
        source = both(lambda m, x: m.concatenate([x[cut:] * 2, x[:cut]]), source)
    elif rng.randrange(4) == 3 and side < 100:
        square = np.eye(shape[-1], dtype=ours.dtype)[::-1]
        source = both(lambda m, x: (x > 0).astype(ours.dtype) @ square, source)
    assign_both(rng, target, grower.grow(source, rng.randrange(4), keep_shape=True))
    assert_same(ours, memory.eager)


@for_any_choices
def test_assignments_by_index_arrays(rng):
    dtype = draw_dtype(rng)
    ours = draw_array(rng, draw_shape(rng), dtype)
    theirs, key = ours.copy(), draw_key(rng, ours.shape, with_arrays=True)
    if rng.randrange(4) == 3:
        key = numbers(1, ours.shape[: rng.randint(0, ours.ndim)], "bool")
    try:
        shape = theirs[key].shape
    except IndexError:
        with pytest.raises(IndexError):
            expr.tensor(ours)[key] = 1
        return
    values = draw_array(rng, rng.choice([draw_narrower(rng, shape), ()]), dtype)
    theirs[key] = values
    expr.tensor(ours)[key] = values
    assert_same(ours, theirs)
