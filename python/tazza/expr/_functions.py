"""Making, arranging and reducing expressions, with NumPy's names and parameters."""

import builtins
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _core
from .._errors import InvalidArgument, InvalidShape
from ._base import Expr, Ints, axes_of, axis_of


def tensor(array: ArrayLike) -> Expr:
    """An expression that shares the memory of an array, at its strides, and keeps it alive."""
    if isinstance(array, Expr | np.ndarray):
        return _core.expr_tensor(array)
    shares = hasattr(array, "__dlpack__")
    return _core.expr_tensor(_core.from_dlpack(array) if shares else np.asarray(array))


def full(shape: Ints, value: ArrayLike, dtype: DTypeLike | None = None) -> Expr:
    """A constant. It takes no memory, and cannot be assigned to."""
    x = _core.expr_tensor(value)
    return broadcast_to(x.astype(x.dtype if dtype is None else dtype), shape)


def arange(
    start: float, stop: float | None = None, step: float = 1, dtype: DTypeLike | None = None
) -> Expr:
    if stop is None:
        start, stop = 0, start
    if not step:
        raise InvalidArgument("the step of a range is 0")
    if builtins.all(isinstance(number, int | np.integer) for number in (start, stop, step)):
        count = len(range(int(start), int(stop), int(step)))
    else:
        count, step = math.ceil((stop - start) / step), float(step)
    x = _core.expr_range(builtins.max(count, 0)) * step + start
    return x if dtype is None else x.astype(dtype)


def where(condition: ArrayLike, a: ArrayLike, b: ArrayLike) -> Expr:
    return _core.expr_where(condition, a, b)


def clip(x: ArrayLike, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Expr:
    return tensor(x).clip(min, max)


def matmul(a: ArrayLike, b: ArrayLike) -> Expr:
    return tensor(a) @ b


def grad(y: ArrayLike, x: ArrayLike) -> Expr:
    """The gradient of `y.sum()` with respect to the elements of the tensor `x`."""
    return _core.expr_grad(y, x)


# ---- Views ----


def reshape(x: ArrayLike, shape: Ints) -> Expr:
    return _core.expr_reshape(x, shape)


def transpose(x: ArrayLike, axes: Ints | None = None) -> Expr:
    return _core.expr_transpose(x, axes)


def swapaxes(x: ArrayLike, first: int, second: int) -> Expr:
    return tensor(x).swapaxes(first, second)


def moveaxis(x: ArrayLike, source: int, destination: int) -> Expr:
    x = tensor(x)
    order = [axis for axis in range(x.ndim) if axis != axis_of(x, source)]
    order.insert(axis_of(x, destination), source)
    return x.transpose(order)


def expand_dims(x: ArrayLike, axis: int) -> Expr:
    return moveaxis(tensor(x)[None], 0, axis)


def flip(x: ArrayLike, axis: Ints | None = None) -> Expr:
    x = tensor(x)
    axes = range(x.ndim) if axis is None else axes_of(x, axis)
    return x[tuple(slice(None, None, -1 if i in axes else 1) for i in range(x.ndim))]


def broadcast_to(x: ArrayLike, shape: Ints) -> Expr:
    return _core.expr_broadcast(x, shape)


def concatenate(parts: Iterable[ArrayLike], axis: int | None = 0) -> Expr:
    """Assigning to the result writes to the parts, if they are assignable and of one type."""
    if axis is None:
        parts = (reshape(part, -1) for part in parts)
    return _core.expr_concat(tuple(parts), axis or 0)


def stack(parts: Iterable[ArrayLike], axis: int = 0) -> Expr:
    return concatenate((expand_dims(part, axis) for part in parts), axis)


def windows(x: ArrayLike, size: int, axis: int = -1, step: int = 1, dilation: int = 1) -> Expr:
    """Sliding windows: `axis` counts them, and a new last axis has the elements of each."""
    return _core.expr_windows(x, axis, size, step, dilation)


def repeat(x: ArrayLike, count: int, axis: int | None = None) -> Expr:
    x = tensor(x).ravel() if axis is None else tensor(x)
    at = axis_of(x, axis or 0)
    before, size, after = x.shape[:at], x.shape[at], x.shape[at + 1 :]
    copies = broadcast_to(expand_dims(x, at + 1), (*before, size, count, *after))
    return copies.reshape((*before, size * count, *after))


def pad(x: ArrayLike, widths: Any, value: ArrayLike = 0) -> Expr:
    """`widths` is one number, one (before, after) pair, or a pair for each axis."""
    x = tensor(x)
    try:
        pairs = np.broadcast_to(widths, (x.ndim, 2)).tolist()
    except ValueError:
        raise InvalidShape(f"cannot pad {x!r} by {widths}") from None
    x = x.astype(x.dtype)
    for axis, (before, after) in enumerate(pairs):
        x = _core.expr_pad(x, axis, before, after, value) if before or after else x
    return x


# ---- Look-ups ----


def take(x: ArrayLike, indices: ArrayLike, axis: int | None = None) -> Expr:
    return _core.expr_take(reshape(x, -1) if axis is None else x, indices, axis or 0)


def add_at(x: ArrayLike, indices: ArrayLike, values: ArrayLike, axis: int = 0) -> Expr:
    """`x` with `values` added where `take(x, indices, axis)` reads. Repeated indices add up."""
    x, indices = tensor(x), tensor(indices)
    at, count = axis_of(x, axis), indices.ndim
    values = broadcast_to(tensor(values), take(x, indices, at).shape)
    order = [*range(at, at + count), *range(at), *range(at + count, values.ndim)]
    added = _core.expr_scatter(
        moveaxis(x, at, 0), indices[..., None], values.transpose(order), True
    )
    return moveaxis(added, 0, at)


# ---- Reductions ----


def sum(x: ArrayLike, axis: Ints | None = None, keepdims: bool = False) -> Expr:
    return tensor(x).sum(axis, keepdims=keepdims)


def prod(x: ArrayLike, axis: Ints | None = None, keepdims: bool = False) -> Expr:
    return tensor(x).prod(axis, keepdims=keepdims)


def mean(x: ArrayLike, axis: Ints | None = None, keepdims: bool = False) -> Expr:
    return tensor(x).mean(axis, keepdims=keepdims)


def min(x: ArrayLike, axis: Ints | None = None, keepdims: bool = False) -> Expr:
    return tensor(x).min(axis, keepdims=keepdims)


def max(x: ArrayLike, axis: Ints | None = None, keepdims: bool = False) -> Expr:
    return tensor(x).max(axis, keepdims=keepdims)


def any(x: ArrayLike, axis: Ints | None = None, keepdims: bool = False) -> Expr:
    return tensor(x).any(axis, keepdims=keepdims)


def all(x: ArrayLike, axis: Ints | None = None, keepdims: bool = False) -> Expr:
    return tensor(x).all(axis, keepdims=keepdims)


def argmin(x: ArrayLike, axis: Ints | None = None, keepdims: bool = False) -> Expr:
    return tensor(x).argmin(axis, keepdims=keepdims)


def argmax(x: ArrayLike, axis: Ints | None = None, keepdims: bool = False) -> Expr:
    return tensor(x).argmax(axis, keepdims=keepdims)
