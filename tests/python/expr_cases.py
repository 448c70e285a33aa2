"""Random arrays, views and expressions, each made twice: lazily, and at once by NumPy."""

import math
from typing import Any, NamedTuple

import numpy as np

from tazza import expr

FLOATS = ["float32", "float64", "float16"]
INTEGERS = "int32 int64 uint8 int8 int16 uint16 uint32 uint64".split()
DTYPES = [*FLOATS, *INTEGERS, "bool"]
# Around the lengths of a vector, a chunk and a block.
SIZES = [2, 3, 1, 4, 2, 3, 1, 4, 5, 8, 16, 17, 32, 33, 70, 600, 0]
MOST_ELEMENTS = 60_000

EXACT_UNARY = """negative positive absolute sign sqrt floor ceil trunc rint isnan isinf isfinite
    logical_not invert""".split()
ROUNDED_UNARY = """exp log tanh sin cos cbrt exp2 expm1 log2 log10 log1p tan arcsin arccos arctan
    sinh cosh arcsinh arccosh arctanh""".split()
EXACT_BINARY = """add subtract multiply divide minimum maximum floor_divide remainder equal
    not_equal less less_equal greater greater_equal logical_and logical_or logical_xor bitwise_and
    bitwise_or bitwise_xor left_shift right_shift""".split()
REDUCTIONS = "sum max min mean argmax argmin any all prod".split()
REFUSALS = (TypeError, OverflowError, ValueError, IndexError)


class Twin(NamedTuple):
    lazy: Any
    eager: Any


def assert_same(got, expected, ulps=0):
    """Types, shapes, NaNs and the signs of zeros must match too."""
    got, expected = np.asarray(got), np.asarray(expected)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    same = got == expected
    if got.dtype.kind == "f":
        with np.errstate(all="ignore"):
            same |= np.abs(got - expected) <= ulps * np.spacing(np.abs(expected))
        same &= np.signbit(got) == np.signbit(expected)
        same |= np.isnan(got) & np.isnan(expected)
    assert same.all(), f"at {np.argwhere(~same)[:3]}: {got[~same][:3]} != {expected[~same][:3]}"


def extremes(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        info = np.finfo(dtype)
        values = [np.nan, np.inf, -np.inf, -0.0, info.max, info.min, info.smallest_subnormal, 0.1]
    else:
        info = np.iinfo(np.uint8 if dtype.kind == "b" else dtype)
        values = [info.min, info.max, info.max - 1, info.max // 2 + 1]
    return np.array([0, 1, *values], dtype)


def numbers(seed, shape, dtype):
    """Small ones; with an odd seed, some extremes too."""
    random = np.random.default_rng(seed)
    values = np.array(random.integers(-40, 40, shape) / 4)
    if dtype not in FLOATS:
        values = values > 0 if dtype == "bool" else values.astype(np.int64)
    values = np.array(values).astype(dtype)
    rare = random.random(shape) < seed % 2 * 0.15
    return np.where(rare, random.choice(extremes(dtype), shape), values)


def draw_dtype(rng):
    return rng.choice(["float32"] * 8 + DTYPES)


def draw_shape(rng):
    shape = [rng.choice(SIZES) for _ in range(rng.choice([2, 1, 3, 2, 1, 3, 4, 0]))]
    while math.prod(filter(None, shape)) > MOST_ELEMENTS:
        shape[shape.index(max(shape))] = 3
    return tuple(shape)


def draw_order(rng, rank):
    return rng.sample(range(rank), rank)


def draw_axis(rng, rank):
    return rng.randrange(rank) - rng.choice([0, rank])


def draw_array(rng, shape, dtype):
    """At any strides, and now and then at an odd address."""
    values = numbers(rng.randrange(1000), shape, dtype)
    layout = rng.choice(["dense"] * 5 + ["strided"] * 4 + ["unaligned"])
    if layout == "dense" or not shape:
        return values
    order = draw_order(rng, len(shape)) if rng.randrange(2) else list(range(len(shape)))
    steps = [rng.choice([1, 1, 1, -1, 2]) for _ in shape]
    sizes = [shape[i] * abs(steps[i]) + rng.randrange(3) for i in order]
    memory = np.zeros(math.prod(sizes) * values.itemsize + 1, np.uint8)
    whole = (memory[1:] if layout == "unaligned" else memory[:-1]).view(dtype).reshape(sizes)
    view = whole.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]
    view = view[tuple(map(slice, shape))]
    view[...] = values
    return view


def draw_tensor(rng, shape, dtype):
    array = draw_array(rng, shape, dtype)
    return Twin(expr.tensor(array), array)


def draw_narrower(rng, shape):
    """A shape that broadcasts to this one."""
    if rng.randrange(3) < 2:
        return shape
    return tuple(rng.choice([size, 1]) for size in shape[rng.randint(0, len(shape)) :])


def draw_slice(rng, size):
    start, stop = (rng.choice([None, rng.randint(-size - 1, size + 1)]) for _ in range(2))
    step = rng.choice([None, None, -1, 2, -3])
    # Most pairs that come in the wrong order are turned, or half of all slices would be empty.
    empty = not range(size)[start:stop:step]
    return slice(stop, start, step) if empty and rng.randrange(8) < 7 else slice(start, stop, step)


def draw_key(rng, shape, with_arrays=False):
    key = []
    for size in shape:
        kind = rng.choice(["all", "slice", "slice", "one"] + ["array", "mask"] * with_arrays)
        if kind == "one" and size:
            key.append(rng.randrange(-size, size))
        elif kind == "array" and size:
            places = np.array([rng.randrange(-size, size) for _ in range(3)])
            key.append(rng.choice([places, places[:, None], places.tolist(), places[:1]]))
        elif kind == "mask":
            key.append(numbers(rng.randrange(1000), size, "bool"))
        else:
            key.append(slice(None) if kind == "all" else draw_slice(rng, size))
    if rng.randrange(3) == 2:
        start = rng.randint(0, len(key))
        key[start : rng.randint(start, len(key))] = [...]
    else:
        key.append(...)  # so that NumPy gives a view, never a scalar
    if rng.randrange(6) == 5 and len(shape) < 5:
        key.insert(rng.randint(0, len(key)), None)
    return tuple(key)


def draw_factors(rng, count):
    shape = []
    for _ in range(rng.randrange(3)):
        shape.append(rng.choice([size for size in (2, 3, 4, 5, 16, 1) if count % size == 0]))
        count //= shape[-1]
    shape.insert(rng.randint(0, len(shape)), rng.choice([count, -1]))
    return shape


def draw_view(rng, shape):
    """A function of a module, NumPy or tazza.expr, and of one of its tensors of that shape."""
    kind = rng.choice(["index", "index", "transpose", "reshape", "flip"])
    if kind == "transpose":
        order = draw_order(rng, len(shape))
        return lambda m, x: m.transpose(x, order)
    if kind == "reshape":
        factors = draw_factors(rng, math.prod(shape))
        return lambda m, x: m.reshape(x, factors)
    if kind == "flip" and shape:
        axis = draw_axis(rng, len(shape))
        return lambda m, x: m.flip(x, axis)
    key = draw_key(rng, shape)
    return lambda m, x: x[key]


def both(function, *twins):
    """Applies `function(module, *operands)`. Where NumPy refuses, Tazza must, and x stays."""
    try:
        with np.errstate(all="ignore"):
            eager = np.asarray(function(np, *(twin.eager for twin in twins)))
    except REFUSALS:
        try:
            np.asarray(function(expr, *(twin.lazy for twin in twins)))
        except REFUSALS:
            return next(twin for twin in twins if isinstance(twin.lazy, expr.Expr))
        raise
    lazy = function(expr, *(twin.lazy for twin in twins))
    assert (lazy.dtype, lazy.shape) == (eager.dtype, eager.shape)
    return Twin(lazy, eager)


def unsigned_zero(x):
    """Which zero a maximum or a sum gives is left open, by NumPy too."""
    return both(lambda m, x: x + 0, x) if x.eager.dtype.kind == "f" else x


def whole_numbers(x):
    """Small enough for their sum to be exact in any order."""
    if x.eager.dtype.kind != "f":
        return x
    dtype = np.promote_types(x.eager.dtype, np.float32)
    return both(lambda m, x: m.rint(m.clip(m.where(x == x, x, 1), -4, 4)).astype(dtype), x)


class Grower:
    """Grows an expression step by step. Earlier steps are used again as operands."""

    def __init__(self, rng, known=()):
        self.rng = rng
        self.known = list(known)

    def grow(self, x, steps, keep_shape=False):
        kinds = [self.binary] * 4 + [self.unary, self.rounded, self.cast, self.where, self.clip]
        kinds += [self.centre]
        if not keep_shape:
            kinds += [self.view] * 4 + [self.reduce] * 2
            kinds += [self.broadcast, self.concatenate, self.matmul, self.select, self.pad]
        for _ in range(steps):
            self.known.append(x)
            grown = self.rng.choice(kinds)(x)
            if grown.eager.size <= 4 * MOST_ELEMENTS and grown.eager.ndim <= 6:
                x = grown
        return x

    def operand(self, shape, numbers_too=True):
        rng = self.rng
        kind = rng.choice(["known", "tensor", "known", "computed"] + ["number"] * numbers_too)
        if kind == "number":
            number = rng.choice([2, 0.5, -1, 0, 3, True, -2.5, 300, np.float32(3), np.int16(-2)])
            return Twin(number, number)
        fitting = [twin for twin in self.known if fits(twin.eager.shape, shape)]
        if kind == "known" and fitting:
            return rng.choice(fitting)
        x = draw_tensor(rng, draw_narrower(rng, shape), draw_dtype(rng))
        return self.unary(x) if kind == "computed" else x

    def unary(self, x):
        name = self.rng.choice(EXACT_UNARY)
        return both(lambda m, x: getattr(m, name)(x), x)

    def rounded(self, x):
        """Checked on its own. What follows builds on Tazza's rounding, and so stays exact."""
        name = self.rng.choice(ROUNDED_UNARY[:5] * 3 + ROUNDED_UNARY)
        y = both(lambda m, x: getattr(m, name)(x), x)
        alone = getattr(expr, name)(x.eager).eval()
        assert_same(alone, y.eager, ulps=6)
        return Twin(y.lazy, alone)

    def binary(self, x):
        name = self.rng.choice(EXACT_BINARY[:4] * 5 + EXACT_BINARY)
        operands = [x, self.operand(x.eager.shape)][:: self.rng.choice([1, -1])]
        y = both(lambda m, a, b: getattr(m, name)(a, b), *operands)
        return unsigned_zero(y) if name in ("minimum", "maximum") else y

    def cast(self, x):
        dtype = draw_dtype(self.rng)
        if not casts_surely(x.eager, dtype):
            x = both(lambda m, x: abs(x), whole_numbers(x))
        return both(lambda m, x: x.astype(dtype), x)

    def where(self, x):
        shape = x.eager.shape
        operands = [x, self.operand(shape, False), self.operand(shape, False)]
        return both(lambda m, *all_three: m.where(*all_three), *self.rng.sample(operands, 3))

    def clip(self, x):
        low, high = self.operand(x.eager.shape), self.operand(x.eager.shape)
        if x.eager.dtype.kind != "f":  # NumPy's versions differ on bounds out of range
            low, high = Twin(1, 1), Twin(5, 5)
        return unsigned_zero(both(lambda m, *all_three: m.clip(*all_three), x, low, high))

    def view(self, x):
        return both(draw_view(self.rng, x.eager.shape), x)

    def select(self, x):
        key = draw_key(self.rng, x.eager.shape, with_arrays=True)
        return both(lambda m, x: x[key], x)

    def broadcast(self, x):
        sizes = (self.rng.choice(SIZES[:9]) if size == 1 else size for size in (1, *x.eager.shape))
        shape = tuple(sizes)
        return both(lambda m, x: m.broadcast_to(x, shape), x)

    def pad(self, x):
        widths = [(self.rng.randrange(3), self.rng.randrange(2)) for _ in x.eager.shape]
        return both(lambda m, x: m.pad(x, widths), x) if widths else x

    def concatenate(self, x):
        if not x.eager.ndim:
            return x
        axis, shape = draw_axis(self.rng, x.eager.ndim), list(x.eager.shape)
        shape[axis] = self.rng.randrange(4)
        other = draw_tensor(self.rng, tuple(shape), draw_dtype(self.rng))
        parts = [self.rng.choice([x, other, self.unary(x)]) for _ in range(self.rng.randint(1, 3))]
        return both(lambda m, *parts: m.concatenate(parts, axis), *parts)

    def reduce(self, x, keepdims=None):
        rng, rank = self.rng, x.eager.ndim
        name = rng.choice(REDUCTIONS)
        axes = tuple(rng.sample(range(rank), rng.randint(0, rank)))
        axis = rng.choice([None, draw_axis(rng, rank) if rank else None, axes])
        if name.startswith("arg") and axis is axes:
            axis = axes[0] if axes else None
        if name == "mean":
            x = both(lambda m, x: x.astype(np.float32), x)
        if name in ("sum", "mean", "prod"):
            x = whole_numbers(x)
        if name == "prod" and x.eager.dtype.kind == "f":
            x = both(lambda m, x: m.sign(x), x)
        keepdims = keepdims or bool(rng.randrange(2))
        return unsigned_zero(both(lambda m, x: getattr(x, name)(axis, keepdims=keepdims), x))

    def centre(self, x):
        return both(lambda m, a, b: a * b, x, self.reduce(x, keepdims=True))

    def matmul(self, x):
        if not x.eager.ndim:
            return x
        rng, shape = self.rng, x.eager.shape
        other = (*draw_narrower(rng, shape[:-2]), shape[-1], rng.choice(SIZES[:14]))
        other = rng.choice([other, other, shape[-1:]])
        if math.prod(other) > MOST_ELEMENTS:
            return x
        y = draw_tensor(rng, other, x.eager.dtype.name)
        return unsigned_zero(both(lambda m, a, b: a @ b, whole_numbers(x), whole_numbers(y)))


def fits(shape, whole):
    pairs = zip(shape[::-1], whole[::-1], strict=False)
    return len(shape) <= len(whole) and all(size in (1, full) for size, full in pairs)


def casts_surely(array, dtype):
    """A float that an integer type cannot hold has no defined result."""
    if array.dtype.kind != "f" or np.dtype(dtype).kind not in "iu":
        return True
    return bool(((array >= max(np.iinfo(dtype).min, -100)) & (array <= 100)).all())
