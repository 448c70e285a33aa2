"""The expression type. Its operators, basic indexing and evaluation are in C."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _core
from .._errors import InvalidShape, InvalidType
from . import _indexing

Ints: TypeAlias = int | Sequence[int]


def _numbered(names: str) -> dict[str, int]:
    return {name: number for number, name in enumerate(names.split())}


# In the order of the enumerations in tazza/expr.h.
UNARY = _numbered(
    """positive negative absolute sign sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan
    arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh erf sigmoid floor ceil trunc rint
    isnan isinf isfinite logical_not invert"""
)
BINARY = _numbered(
    """set add subtract multiply divide floor_divide remainder power minimum maximum arctan2 hypot
    copysign equal not_equal less less_equal greater greater_equal logical_and logical_or
    logical_xor bitwise_and bitwise_or bitwise_xor left_shift right_shift"""
)
REDUCTIONS = _numbered("sum prod mean min max any all argmin argmax")


def type_number(dtype: DTypeLike) -> int:
    return _core.element_type(np.empty(0, dtype))


def axis_of(x: Expr, axis: int) -> int:
    """An axis of `x`, counted from the start."""
    if not -x.ndim <= axis < x.ndim:
        raise InvalidShape(f"{x!r} has no axis {axis}")
    return axis % x.ndim


def axes_of(x: Expr, axes: Ints) -> list[int]:
    found = [axis_of(x, int(axis)) for axis in np.ravel(axes)]
    if len(set(found)) < len(found):
        raise InvalidShape(f"an axis is repeated in {axes}")
    return found


@_core.expr_adopt
class Expr(_core.Expression):
    """A tensor, a view of one, or a computation that has not been done yet.

    It has NumPy's operators and _indexing. `np.asarray(x)` and `out[...] = x` evaluate it, from
    what its tensors hold at that moment.
    """

    __slots__ = ()

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> Expr:
        return _core.expr_transpose(self, None)

    def __repr__(self) -> str:
        return f"Expr({self.dtype}{list(self.shape)})"

    def __len__(self) -> int:
        if not self.shape:
            raise InvalidType("an expression with no axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Expr]:
        return (self[i] for i in range(len(self)))

    def __contains__(self, value: object) -> bool:
        return bool((self == value).any())

    def __copy__(self) -> Expr:
        return self

    # ---- Evaluation ----

    def item(self) -> Any:
        """The one element, as a Python number."""
        if self.size != 1:
            raise InvalidShape(f"{self!r} has {self.size} elements; expected one")
        return self.eval().item()

    def tolist(self) -> Any:
        return self.eval().tolist()

    def copy(self) -> Expr:
        """A new tensor with the expression's value now."""
        return _core.expr_tensor(self.eval())

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise InvalidType(f"found {self!r}; expected one integer")
        return int(self)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __imatmul__(self, other: ArrayLike) -> Expr:
        product = self @ other
        if not self.assignable:
            return product
        if product.shape != self.shape or not np.can_cast(product.dtype, self.dtype, "same_kind"):
            raise InvalidShape(f"cannot update {self!r} in place with {product!r}")
        self[...] = product
        return self

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """Keeps `array * x` and `np.exp(x)` lazy. What NumPy alone has, it computes at once."""
        name, out = ufunc.__name__, options.get("out", ())
        plain = method == "__call__" and options.keys() <= {"out"}
        if plain and name == "matmul":
            result = _core.expr_tensor(inputs[0]) @ inputs[1]
        elif plain and name in UNARY:
            result = _core.expr_unary(UNARY[name], *inputs)
        elif plain and name in BINARY:
            result = _core.expr_binary(BINARY[name], *inputs)
        else:
            if out:
                options["out"] = tuple(map(_memory, out))
            first = _memory(inputs[0]) if method == "at" else _value(inputs[0])
            if "where" in options:
                options["where"] = _value(options["where"])
            return getattr(ufunc, method)(first, *map(_value, inputs[1:]), **options)
        if not out:
            return result
        if not np.can_cast(result.dtype, out[0].dtype, "same_kind"):
            raise InvalidType(f"cannot write the {result.dtype} of {name} to {out[0].dtype}")
        _core.expr_assign(out[0], BINARY["set"], result)
        return out[0]

    # ---- Views and casts ----

    def _get_at(self, key: object) -> Expr:
        return _indexing.Selection(self, key).read()

    def _set_at(self, key: object, value: ArrayLike) -> None:
        _indexing.write(self, key, value)

    def reshape(self, *shape: Any, order: str = "C") -> Expr:
        if order != "C":
            raise InvalidShape(f'order is {order!r}; expected "C"')
        return _core.expr_reshape(self, shape[0] if len(shape) == 1 else shape)

    def ravel(self) -> Expr:
        return self.reshape(-1)

    def transpose(self, *axes: Any) -> Expr:
        return _core.expr_transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def swapaxes(self, first: int, second: int) -> Expr:
        order = list(range(self.ndim))
        first, second = axis_of(self, first), axis_of(self, second)
        order[first], order[second] = second, first
        return self.transpose(order)

    def squeeze(self, axis: Ints | None = None) -> Expr:
        ones = [i for i, size in enumerate(self.shape) if size == 1]
        gone = ones if axis is None else axes_of(self, axis)
        if not set(gone) <= set(ones):
            raise InvalidShape(f"cannot squeeze axis {axis} of {self!r}")
        return self.reshape([size for i, size in enumerate(self.shape) if i not in gone])

    def astype(self, dtype: DTypeLike) -> Expr:
        return _core.expr_cast(self, type_number(dtype))

    def clip(
        self, min: ArrayLike | None = None, max: ArrayLike | None = None, out: Any = None
    ) -> Expr:
        low, high = (self if min is None else min), (self if max is None else max)
        if max is None:
            return _deliver(_core.expr_binary(BINARY["maximum"], self, low), out)
        return _deliver(_core.expr_clip(self, low, high), out)

    # ---- Reductions. They have NumPy's parameters, so that np.sum(x) and its like stay lazy. ----

    def _reduce(
        self, name: str, axis: Ints | None, dtype: DTypeLike | None, out: Any, keepdims: bool
    ) -> Expr:
        x = self if dtype is None else self.astype(dtype)
        result = _core.expr_reduce(REDUCTIONS[name], x, axis, keepdims)
        return _deliver(result if dtype is None else result.astype(dtype), out)

    def sum(
        self,
        axis: Ints | None = None,
        dtype: DTypeLike | None = None,
        out: Any = None,
        keepdims: bool = False,
    ) -> Expr:
        return self._reduce("sum", axis, dtype, out, keepdims)

    def prod(
        self,
        axis: Ints | None = None,
        dtype: DTypeLike | None = None,
        out: Any = None,
        keepdims: bool = False,
    ) -> Expr:
        return self._reduce("prod", axis, dtype, out, keepdims)

    def mean(
        self,
        axis: Ints | None = None,
        dtype: DTypeLike | None = None,
        out: Any = None,
        keepdims: bool = False,
    ) -> Expr:
        return self._reduce("mean", axis, dtype, out, keepdims)

    def min(self, axis: Ints | None = None, out: Any = None, keepdims: bool = False) -> Expr:
        return self._reduce("min", axis, None, out, keepdims)

    def max(self, axis: Ints | None = None, out: Any = None, keepdims: bool = False) -> Expr:
        return self._reduce("max", axis, None, out, keepdims)

    def any(self, axis: Ints | None = None, out: Any = None, keepdims: bool = False) -> Expr:
        return self._reduce("any", axis, None, out, keepdims)

    def all(self, axis: Ints | None = None, out: Any = None, keepdims: bool = False) -> Expr:
        return self._reduce("all", axis, None, out, keepdims)

    def argmin(self, axis: Ints | None = None, out: Any = None, keepdims: bool = False) -> Expr:
        return self._reduce("argmin", axis, None, out, keepdims)

    def argmax(self, axis: Ints | None = None, out: Any = None, keepdims: bool = False) -> Expr:
        return self._reduce("argmax", axis, None, out, keepdims)

    def var(
        self,
        axis: Ints | None = None,
        dtype: DTypeLike | None = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
    ) -> Expr:
        x = self if dtype is None else self.astype(dtype)
        count = x.size if axis is None else math.prod(x.shape[i] for i in axes_of(x, axis))
        squares = ((x - x.mean(axis, keepdims=True)) ** 2).sum(axis, keepdims=keepdims)
        return _deliver(squares / max(count - ddof, 0), out)

    def std(
        self,
        axis: Ints | None = None,
        dtype: DTypeLike | None = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
    ) -> Expr:
        return _deliver(self.var(axis, dtype, None, ddof, keepdims) ** 0.5, out)


def _deliver(result: Expr, out: ArrayLike | None) -> Expr:
    if out is None:
        return result
    _core.expr_assign(out, BINARY["set"], result)
    return _core.expr_tensor(out)


def _value(x: object) -> object:
    return np.asarray(x) if isinstance(x, Expr) else x


Expr.__name__ = Expr.__qualname__ = "Expr"


def _memory(x: object) -> object:
    return x.__array__(copy=False) if isinstance(x, Expr) else x
