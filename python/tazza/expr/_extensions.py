"""What layers of a network are written with: crops, pools, patches, masks and complex pairs."""

import math
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _core
from .._errors import InvalidArgument, InvalidShape, InvalidType
from ._base import Expr, Ints, axes_of
from ._functions import (
    add_at,
    arange,
    broadcast_to,
    full,
    moveaxis,
    pad,
    repeat,
    stack,
    tensor,
    where,
    windows,
)

Pooling: TypeAlias = Literal["max", "min", "sum", "mean"]


def _pair(value: Ints) -> tuple[int, int]:
    if np.shape(value) not in ((), (2,)):
        raise InvalidShape(f"found {value}; expected one number or two")
    first, second = np.broadcast_to(value, 2).tolist()
    return first, second


def _at_least(rank: int, x: ArrayLike) -> Expr:
    x = tensor(x)
    if x.ndim < rank:
        raise InvalidShape(f"found {x!r}; expected at least {rank} axes")
    return x


def crop(x: ArrayLike, size: Ints, start: Ints | None = None) -> Expr:
    """A part of the last two axes, by default the middle one. It is a view."""
    x = _at_least(2, x)
    (height, width), (rows, columns) = _pair(size), x.shape[-2:]
    top, left = ((rows - height) // 2, (columns - width) // 2) if start is None else _pair(start)
    if not (0 <= top <= top + height <= rows and 0 <= left <= left + width <= columns):
        raise InvalidShape(f"cannot crop {height}x{width} at ({top}, {left}) from {x!r}")
    return x[..., top : top + height, left : left + width]


def upsample(x: ArrayLike, scale: Ints) -> Expr:
    """Repeats each element along the last two axes."""
    down, across = _pair(scale)
    return repeat(repeat(x, down, -2), across, -1)


# ---- Pools and patches ----


def _patches(x: ArrayLike, size: Ints, stride: Ints, dilation: Ints = 1) -> Expr:
    """[..., H, W] as [..., rows, columns, height, width]."""
    x = _at_least(2, x)
    for length, step, gap in zip(_pair(size), _pair(stride), _pair(dilation), strict=True):
        x = windows(x, length, -2, step, gap)
    return x


def _add_patches(patches: Expr, shape: tuple[int, ...], stride: Ints, dilation: Ints = 1) -> Expr:
    """The adjoint of _patches."""
    positions = arange(shape[-2] * shape[-1]).reshape(shape[-2:])
    places = _patches(positions, patches.shape[-2:], stride, dilation)
    zeros = full((*shape[:-2], positions.size), 0, patches.dtype)
    return add_at(zeros, places, patches, -1).reshape(shape)


def _reduce(spans: Expr, op: Pooling, count: int, keepdims: bool = False) -> Expr:
    if op not in ("max", "min", "sum", "mean"):
        raise InvalidArgument(f'op is {op!r}; expected "max", "min", "sum" or "mean"')
    reduced: Expr = getattr(spans, op)(range(-count, 0), keepdims=keepdims)
    return reduced


def _shares(spans: Expr, gradient: ArrayLike, op: Pooling, count: int) -> Expr:
    """What each element of each window gets. Every tied extreme gets the whole gradient."""
    pooled = _reduce(spans, op, count, keepdims=True)
    each = broadcast_to(tensor(gradient), spans.shape[:-count]).reshape(pooled.shape)
    if op in ("max", "min"):
        return where(spans == pooled, each, 0)
    length = int(np.prod(spans.shape[-count:]))
    return broadcast_to(each / length if op == "mean" else each, spans.shape)


def pool(x: ArrayLike, size: Ints, stride: Ints | None = None, op: Pooling = "max") -> Expr:
    """Reduces windows of the last two axes, with no padding. The stride defaults to the size."""
    return _reduce(_patches(x, size, size if stride is None else stride), op, 2)


def unpool(
    x: ArrayLike, gradient: ArrayLike, size: Ints, stride: Ints | None = None, op: Pooling = "max"
) -> Expr:
    """The gradient of `pool` with respect to `x`, from that of its result."""
    x, stride = tensor(x), size if stride is None else stride
    return _add_patches(_shares(_patches(x, size, stride), gradient, op, 2), x.shape, stride)


def _channel_windows(x: ArrayLike, size: int, stride: int, padding: int, op: Pooling) -> Expr:
    """The padding never wins a maximum or minimum, and counts as zeros otherwise."""
    x = _at_least(3, x)
    value: float = 0
    if op in ("max", "min"):
        limits = np.iinfo(x.dtype) if x.dtype.kind in "iu" else None
        low, high = (limits.min, limits.max) if limits else (-np.inf, np.inf)
        value = op == "min" if x.dtype == bool else low if op == "max" else high
    widths = [(padding, padding) if axis == x.ndim - 3 else (0, 0) for axis in range(x.ndim)]
    return windows(pad(x, widths, value) if padding else x, size, -3, stride)


def channel_pool(
    x: ArrayLike, size: int, stride: int = 1, padding: int | None = None, op: Pooling = "sum"
) -> Expr:
    """Reduces windows of axis -3, as LRN does. The padding defaults to `size // 2` on each side."""
    padding = size // 2 if padding is None else padding
    return _reduce(_channel_windows(x, size, stride, padding, op), op, 1)


def channel_unpool(
    x: ArrayLike,
    gradient: ArrayLike,
    size: int,
    stride: int = 1,
    padding: int | None = None,
    op: Pooling = "sum",
) -> Expr:
    """The gradient of `channel_pool` with respect to `x`, from that of its result."""
    x, padding = tensor(x), size // 2 if padding is None else padding
    shares = _shares(_channel_windows(x, size, stride, padding, op), gradient, op, 1)
    channels = x.shape[-3] + 2 * padding
    zeros = full((*x.shape[:-3], channels, *x.shape[-2:]), 0, shares.dtype)
    places = windows(arange(channels), size, 0, stride)
    added = add_at(zeros, places, moveaxis(shares, -1, -3), -3)
    return added[..., padding : channels - padding, :, :]


def _column_order(rank: int) -> list[int]:
    """From [batch..., C, rows, columns, kh, kw] to [C, kh, kw, batch..., rows, columns]."""
    return [rank - 5, rank - 2, rank - 1, *range(rank - 5), rank - 4, rank - 3]


def im2col(x: ArrayLike, size: Ints, stride: Ints = 1, dilation: Ints = 1) -> Expr:
    """The patches of [N, C, H, W] as the columns of [C * kh * kw, N * rows * columns]."""
    patches = _patches(_at_least(3, x), size, stride, dilation)
    columns = patches.transpose(_column_order(patches.ndim))
    return columns.reshape(np.prod(columns.shape[:3]), np.prod(columns.shape[3:]))


def col2im(
    columns: ArrayLike, shape: Ints, size: Ints, stride: Ints = 1, dilation: Ints = 1
) -> Expr:
    """The adjoint of `im2col` on an image of that shape: overlapping patches add up."""
    columns, image = tensor(columns), full(shape, 0)
    expected = im2col(image, size, stride, dilation).shape
    if columns.shape != expected:
        raise InvalidShape(f"found {columns!r}; expected columns of the shape {expected}")
    sizes = _patches(image, size, stride, dilation).shape
    order = _column_order(len(sizes))
    patches = columns.reshape([sizes[axis] for axis in order]).transpose(np.argsort(order))
    return _add_patches(patches, image.shape, stride, dilation)


# ---- Rows ----


def _row_places(x: Expr, indices: ArrayLike) -> Expr:
    indices = tensor(indices)
    if x.ndim != 2 or indices.shape != x.shape[:1]:
        raise InvalidShape(f"found {x!r} and {indices!r}; expected a matrix and an index per row")
    return stack([arange(len(x)), _integers(indices)], -1)


def _integers(indices: Expr) -> Expr:
    if indices.dtype.kind not in "iu":
        raise InvalidType(f"the indices are {indices!r}; expected integers")
    return indices.astype(np.int64)


def choose_in_rows(x: ArrayLike, indices: ArrayLike) -> Expr:
    """`x[i, indices[i]]` for each row."""
    return _core.expr_gather(x, _row_places(tensor(x), indices))


def fill_in_rows(x: ArrayLike, values: ArrayLike, indices: ArrayLike) -> Expr:
    """`x`, with `values[i]` at `[i, indices[i]]`."""
    return _core.expr_scatter(x, _row_places(tensor(x), indices), values, False)


def transpose_indices(indices: ArrayLike, shape: Ints, axes: Ints) -> Expr:
    """Where flat positions in a tensor of that shape are after `transpose(axes)`."""
    whole, indices = full(shape, 0), _integers(tensor(indices))
    whole.transpose(axes)  # refuses what is no permutation
    moved = indices * 0
    for axis in axes_of(whole, axes):
        size, step = whole.shape[axis], math.prod(whole.shape[axis + 1 :])
        moved = moved * size + indices // step % size
    return moved


def one_hot(indices: ArrayLike, depth: int, dtype: DTypeLike = np.float32) -> Expr:
    """`np.eye(depth)[indices]`, without the matrix."""
    classes = arange(depth)
    return (classes[_integers(tensor(indices))][..., None] == classes).astype(dtype)


def mask(rows: ArrayLike, x: ArrayLike) -> Expr:
    """`x` times a factor for each of its leading positions."""
    rows, x = tensor(rows), tensor(x)
    if rows.shape != x.shape[: rows.ndim]:
        raise InvalidShape(f"cannot mask {x!r} with {rows!r}")
    return rows.reshape(rows.shape + (1,) * (x.ndim - rows.ndim)) * x


# ---- Complex numbers, as (real, imaginary) pairs along the last axis ----


def complex_parts(z: ArrayLike) -> tuple[Expr, Expr]:
    """The real and the imaginary parts, as views."""
    z = _at_least(1, z)
    if z.shape[-1] % 2:
        raise InvalidShape(f"the last axis of {z!r} does not hold pairs")
    return z[..., ::2], z[..., 1::2]


def complex_pairs(real: ArrayLike, imaginary: ArrayLike = 0) -> Expr:
    """The inverse of `complex_parts`."""
    real = _at_least(1, real)
    other = imaginary if isinstance(imaginary, int | float) else tensor(imaginary)[..., None]
    pairs = where(np.array([True, False]), real[..., None], other)
    return pairs.reshape((*pairs.shape[:-2], 2 * pairs.shape[-2]))


def complex_conjugate(z: ArrayLike) -> Expr:
    real, imaginary = complex_parts(z)
    return complex_pairs(real, -imaginary)


def complex_abs_square(z: ArrayLike) -> Expr:
    real, imaginary = complex_parts(z)
    return real**2 + imaginary**2


def complex_multiply(z: ArrayLike, w: ArrayLike) -> Expr:
    (a, b), (c, d) = complex_parts(z), complex_parts(w)
    return complex_pairs(a * c - b * d, a * d + b * c)


def complex_divide(z: ArrayLike, w: ArrayLike) -> Expr:
    (a, b), (c, d) = complex_parts(z), complex_parts(w)
    norm = c**2 + d**2
    return complex_pairs((a * c + b * d) / norm, (b * c - a * d) / norm)
