"""NumPy's indexing with arrays of integers and masks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._errors import InvalidIndex

if TYPE_CHECKING:
    from ._base import Expr


def _parse(item: Any) -> Any:
    """None, Ellipsis, a slice, or an expression of integers or bools."""
    if item is None or item is ... or isinstance(item, slice):
        return item
    index = item if isinstance(item, _core.Expression | np.ndarray) else np.asarray(item)
    if isinstance(item, list | tuple) and 0 in index.shape:
        index = np.zeros(index.shape, np.int64)
    if index.dtype.kind not in "biu":
        raise InvalidIndex(f"found an index of {index.dtype}; expected integers or bools")
    return _core.expr_tensor(index)


def _is_mask(item: Any) -> bool:
    return isinstance(item, _core.Expression) and item.dtype == bool


def _width(item: Any) -> int:
    """How many axes an item stands for."""
    return int(item.ndim) if _is_mask(item) else int(item is not None and item is not ...)


class Selection:
    """`x[key]`, as index arrays into the leading axes of a view of `x`."""

    def __init__(self, x: Expr, key: object) -> None:
        items = [_parse(item) for item in (key if isinstance(key, tuple) else (key,))]
        spare = x.ndim - sum(map(_width, items))
        if spare < 0:
            raise InvalidIndex(f"found {x.ndim - spare} indices for {x.ndim} axes")
        basic: list[object] = []
        axes: list[int] = []
        self.indices: list[Expr] = []
        axis = 0
        for item in items:
            if isinstance(item, _core.Expression):
                start = axis - basic.count(None)
                for index in self._expand(item, x.shape[start:]):
                    basic.append(None if _is_mask(item) and not item.shape else slice(None))
                    self.indices.append(index)
                    axes.append(axis)
                    axis += 1
            else:
                basic.append(item)
                axis += spare if item is ... else 1
        view = x[tuple(basic)]
        self.view = view.transpose(axes + [i for i in range(view.ndim) if i not in axes])
        # The selected axes stay where the arrays are, if nothing stands between those.
        at = [i for i, item in enumerate(items) if isinstance(item, _core.Expression)]
        self.position = axes[0] if at[-1] - at[0] < len(at) else 0
        self.whole = view if len(axes) == 1 else None
        self.axis = axes[0]
        try:
            self.shape = np.broadcast_shapes(*(index.shape for index in self.indices))
        except ValueError:
            shapes = ", ".join(str(index.shape) for index in self.indices)
            raise InvalidIndex(f"indices of the shapes {shapes} do not broadcast") from None

    @staticmethod
    def _expand(item: Any, sizes: tuple[int, ...]) -> list[Expr]:
        """A mask is read now, since it decides the shape."""
        if not _is_mask(item):
            return [item]
        if item.shape != sizes[: item.ndim]:
            raise InvalidIndex(f"a mask of shape {item.shape} meets axes of {sizes[: item.ndim]}")
        return [_core.expr_tensor(index) for index in np.atleast_1d(np.asarray(item)).nonzero()]

    def _places(self) -> Expr:
        columns = (_core.expr_broadcast(i.astype(np.int64), self.shape) for i in self.indices)
        return _core.expr_concat(tuple(column[..., None] for column in columns), -1)

    def _order(self) -> list[int]:
        """From the gathered axes, in which the selected ones lead, to NumPy's."""
        count = len(self.shape)
        rest = list(range(count, count + self.view.ndim - len(self.indices)))
        return [*rest[: self.position], *range(count), *rest[self.position :]]

    def read(self) -> Expr:
        if self.whole is not None:
            return _core.expr_take(self.whole, self.indices[0], self.axis)
        return _core.expr_gather(self.view, self._places()).transpose(self._order())

    def write(self, value: ArrayLike) -> None:
        shape = self.read().shape
        values = _core.expr_tensor(value).astype(self.view.dtype)
        while values.ndim > len(shape) and values.shape[0] == 1:
            values = values[0]
        values = _core.expr_broadcast(values, shape).transpose(np.argsort(self._order()).tolist())
        self.view[...] = _core.expr_scatter(self.view, self._places(), values, False)


def write(x: Expr, key: object, value: ArrayLike) -> None:
    """`x[key] = value`. One value under one mask needs no list of places, and takes one pass."""
    mask = _parse(key) if isinstance(key, _core.Expression | np.ndarray) else None
    if mask is None or not _is_mask(mask) or mask.shape != x.shape[: mask.ndim] or np.ndim(value):
        Selection(x, key).write(value)
        return
    mask = mask.reshape(mask.shape + (1,) * (x.ndim - mask.ndim))
    x[...] = _core.expr_where(mask, _core.expr_tensor(value).astype(x.dtype), x)
