"""Abstract values, which say what is known of a value before a run, and the analysis of a model.

>>> t = Tuple([Scalar(1), Tensor("float32", ["N", 3])])
>>> t.join(Tuple([Scalar(2), Tensor("float32", ["N", 5])]))
tuple(int64, float32[N,?])
"""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeAlias, TypeVar

import numpy as np

from . import _core
from ._arguments import read_model, settings_of
from ._errors import InvalidArgument, InvalidShape, InvalidType

__all__ = [
    "Abstract",
    "Analysis",
    "AnyValue",
    "Dim",
    "Function",
    "List",
    "Map",
    "Never",
    "Node",
    "NoneValue",
    "Optional",
    "OutOfRange",
    "Reference",
    "Scalar",
    "Shape",
    "Tensor",
    "Tuple",
    "analyze",
    "reduced_shape",
]

#: A number, a Python expression over symbols, or None where only a run can tell.
Dim: TypeAlias = int | str | None
_Self = TypeVar("_Self", bound="Abstract")
_CLASSES: dict[int, type[Abstract]] = {}


class OutOfRange(InvalidArgument, IndexError):
    """An index lies outside a tuple or list."""


class Shape(tuple[Dim, ...]):
    """A tuple of dimensions. It also equals the list that a session's ports would give."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return tuple(self) == (tuple(other) if isinstance(other, (list, tuple)) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(tuple(self))


class _Fields(NamedTuple):
    kind: int
    dtype: str | None
    dims: list[Dim] | None
    elements: list[Dim] | None
    length: int
    name: str | None
    parts: list[_core.Abstract]


def _wrap(handle: _core.Abstract) -> Any:
    fields = _Fields(*_core.abstract_describe(handle))
    made = object.__new__(_CLASSES[fields.kind])
    made._handle, made._fields = handle, fields
    return made


def _handles(values: Iterable[object]) -> tuple[_core.Abstract, ...]:
    handles = []
    for value in values:
        if not isinstance(value, Abstract):
            raise InvalidType(f"found {type(value).__name__}; expected an abstract value")
        handles.append(value._handle)
    return tuple(handles)


def _dtype_name(dtype: Any) -> str:
    if isinstance(dtype, str):
        return dtype
    try:
        known = np.dtype(dtype)
    except TypeError as error:
        raise InvalidType(f"{dtype!r} is not an element type") from error
    return "string" if known.kind in "OSU" else known.name


def _constant(value: Any, dtype: Any, *, scalar: bool) -> _core.Abstract:
    """Refuses what NumPy would truncate, or could only hold as objects."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InvalidType(f"{value!r} is not a tensor") from error
    name = _dtype_name(array.dtype if dtype is None else dtype)
    if array.dtype.kind == "O" and not all(isinstance(x, (str, bytes)) for x in array.flat):
        raise InvalidType(f"{value!r} fits no element type")
    if array.dtype.kind == "f" and array.size and "int" in name:
        raise InvalidType(f"{value!r} is not of type {name}")
    return _core.abstract_constant(name, value, scalar)


def _dims(dims: Iterable[Dim]) -> tuple[Dim, ...]:
    if isinstance(dims, str) or not isinstance(dims, Iterable):
        raise InvalidType(f"found {dims!r}; expected a list of dimensions")
    return tuple(dims)


class Abstract:
    """What every kind shares. Abstract values are immutable, and can be compared and hashed."""

    __slots__ = ("_fields", "_handle")
    _kind: ClassVar[int]
    _fields: _Fields
    _handle: _core.Abstract

    def __init_subclass__(cls, kind: int | None = None) -> None:
        if kind is not None:
            cls._kind = kind
            _CLASSES[kind] = cls

    def _hold(self, handle: _core.Abstract) -> None:
        self._handle, self._fields = handle, _Fields(*_core.abstract_describe(handle))

    def _create(
        self, parts: Iterable[object] = (), name: str | None = None, *, open_ended: bool = False
    ) -> None:
        self._hold(_core.abstract_create(self._kind, name, _handles(parts), open_ended))

    @property
    def _parts(self) -> list[Any]:
        return [_wrap(part) for part in self._fields.parts]

    @property
    def _known(self) -> bool:
        return False

    @property
    def dtype(self) -> Any:
        """The element type's name; for a sequence, those of its elements."""
        return self._fields.dtype

    @property
    def shape(self) -> Any:
        """The dimensions, or None if the rank is unknown; for a sequence, its elements' shapes."""
        return None if self._fields.dims is None else Shape(self._fields.dims)

    @property
    def value(self) -> Any:
        """The real value, or None unless all of it is known."""
        return None

    def join(self, other: Abstract) -> Abstract:
        """The least value that covers both. The error names the path to the parts that clash."""
        joined: Abstract = _wrap(_core.abstract_apply("join", *_handles([self, other])))
        return joined

    def _apply(self: _Self, name: str) -> _Self:
        result: _Self = _wrap(_core.abstract_apply(name, self._handle))
        return result

    def broaden(self: _Self) -> _Self:
        """Forgets values, and keeps types and shapes."""
        return self._apply("broaden")

    def partial_broaden(self: _Self) -> _Self:
        """Forgets the values of tensors alone: scalars and references keep theirs."""
        return self._apply("partial_broaden")

    def clone(self: _Self) -> _Self:
        """An equal value that shares nothing with this one."""
        return self._apply("clone")

    def __deepcopy__(self: _Self, memo: object) -> _Self:
        return self.clone()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Abstract):
            return NotImplemented
        return _core.abstract_equal(self._handle, other._handle)

    def __hash__(self) -> int:
        return _core.abstract_hash(self._handle)

    def __repr__(self) -> str:
        return _core.abstract_text(self._handle)


class AnyValue(Abstract, kind=0):
    """Covers every value."""

    def __init__(self) -> None:
        self._create()


class Never(Abstract, kind=1):
    """Covers no value, as the result of a branch that cannot finish."""

    def __init__(self) -> None:
        self._create()


class Scalar(Abstract, kind=2):
    """A number, bool or string: `Scalar(1)`, or `Scalar(dtype="int64")` if its value is unknown."""

    def __init__(self, value: Any = None, dtype: Any = None) -> None:
        if value is None and dtype is None:
            raise InvalidArgument("a scalar needs a value or a dtype")
        if value is None:
            self._hold(_core.abstract_scalar(_dtype_name(dtype)))
        else:
            self._hold(_constant(value, dtype, scalar=True))

    @property
    def _known(self) -> bool:
        return self.value is not None

    @property
    def value(self) -> Any:
        array = _core.abstract_value(self._handle)
        return None if array is None else array.item()


class Tensor(Abstract, kind=3):
    """`Tensor("float32", ["N", 3])`. A shape of None is an unknown rank.

    `value` is all of the content. `elements` gives a small integer tensor's as dimensions.
    """

    def __init__(
        self,
        dtype: Any = None,
        shape: Iterable[Dim] | None = None,
        value: Any = None,
        *,
        elements: Iterable[Dim] | None = None,
    ) -> None:
        if (value is None and dtype is None) or (value is not None and elements is not None):
            raise InvalidArgument("a tensor needs a dtype or a value, and has a value or elements")
        dims = None if shape is None else _dims(shape)
        if value is None:
            given = None if elements is None else _dims(elements)
            self._hold(_core.abstract_tensor(_dtype_name(dtype), dims, given))
            return
        self._hold(_constant(value, dtype, scalar=False))
        if dims is not None and self.shape != dims:
            raise InvalidShape(f"the value has the shape {list(self.shape)}, not {list(dims)}")

    @property
    def _known(self) -> bool:
        return self.value is not None

    @property
    def value(self) -> Any:
        return _core.abstract_value(self._handle)

    @property
    def elements(self) -> tuple[Dim, ...] | None:
        """Those of a small integer or bool tensor that is known at least in part, in C order."""
        return None if self._fields.elements is None else tuple(self._fields.elements)


class _Sequence(Abstract):
    _python: ClassVar[type]

    def __init__(self, elements: Iterable[Abstract] = (), *, each: Abstract | None = None) -> None:
        parts = list(elements)
        if each is not None and parts:
            raise InvalidArgument("give the elements, or `each` for an unknown number of them")
        self._create(parts if each is None else [each], open_ended=each is not None)

    @property
    def length(self) -> int | None:
        """The number of elements, or None if it is not known."""
        return None if self._fields.length < 0 else self._fields.length

    @property
    def each(self) -> Abstract | None:
        """What covers every element, if their number is not known."""
        return self._parts[0] if self.length is None else None

    def _gather(self, field: str) -> Any:
        if self.length is None:
            return None
        return self._python(getattr(part, field) for part in self._parts)

    @property
    def _known(self) -> bool:
        return self.length is not None and all(part._known for part in self._parts)

    @property
    def dtype(self) -> Any:
        return self._gather("dtype")

    @property
    def shape(self) -> Any:
        return self._gather("shape")

    @property
    def value(self) -> Any:
        return self._gather("value") if self._known else None

    def __bool__(self) -> bool:
        return self.length != 0

    def __len__(self) -> int:
        if self.length is None:
            raise InvalidType(f"the length of {self} is not known")
        return self.length

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: int) -> Any:
        try:
            return _wrap(_core.abstract_index(self._handle, operator.index(index)))
        except InvalidType:
            raise
        except (InvalidArgument, OverflowError) as error:
            raise OutOfRange(str(error)) from None


class Tuple(_Sequence, kind=4):
    """`Tuple([a, b])`, or `Tuple(each=a)` for one of unknown length. It never equals a list."""

    _python = tuple


class List(_Sequence, kind=5):
    """`List([a, b])`, or `List(each=a)` for one of unknown length: ONNX's sequence."""

    _python = list


class Map(Abstract, kind=6):
    """`Map({"a": x})` with its entries in order, or `Map(each=(key, value))` if those are open."""

    def __init__(
        self,
        entries: Mapping[Any, Abstract] | Iterable[tuple[Any, Abstract]] = (),
        *,
        each: tuple[Abstract, Abstract] | None = None,
    ) -> None:
        pairs = list(entries.items() if isinstance(entries, Mapping) else entries)
        if each is not None and pairs:
            raise InvalidArgument("give the entries, or `each` for an unknown number of them")
        parts = [part for key, item in ([each] if each else pairs) for part in (_lift(key), item)]
        self._create(parts, open_ended=bool(each))

    def _pairs(self) -> list[tuple[Any, Any]]:
        parts = self._parts
        return list(zip(parts[::2], parts[1::2], strict=True))

    @property
    def entries(self) -> list[tuple[Any, Any]] | None:
        """The keys and values, or None if they are not known one by one."""
        return None if self._fields.length < 0 else self._pairs()

    @property
    def each(self) -> tuple[Any, Any] | None:
        """What covers every key and every value, if the entries are not known."""
        return self._pairs()[0] if self._fields.length < 0 else None

    @property
    def _known(self) -> bool:
        return self._fields.length >= 0 and all(
            isinstance(key, Scalar) and key._known and item._known for key, item in self._pairs()
        )

    @property
    def value(self) -> Any:
        return {key.value: item.value for key, item in self._pairs()} if self._known else None


class _Holder(Abstract):
    @property
    def content(self) -> Any:
        """The value inside."""
        return self._parts[0]

    @property
    def dtype(self) -> Any:
        return self.content.dtype

    @property
    def shape(self) -> Any:
        return self.content.shape


class Optional(_Holder, kind=7):
    """None, or its content. One that is known to be full is just the content."""

    def __init__(self, content: Abstract) -> None:
        self._create([content])
        if self._fields.kind != self._kind:
            raise InvalidType(f"an optional of {content} is {self}; use that")


class NoneValue(Abstract, kind=8):
    """An optional that is known to be empty."""

    def __init__(self) -> None:
        self._create()

    @property
    def _known(self) -> bool:
        return True


class Reference(_Holder, kind=9):
    """A tensor that can be written. `key` tells which, or is None if that is not known."""

    def __init__(self, tensor: Tensor, key: str | None = None) -> None:
        self._create([tensor], key)

    @property
    def key(self) -> str | None:
        return self._fields.name

    @property
    def _known(self) -> bool:
        return self.value is not None

    @property
    def value(self) -> Any:
        return self.content.value


class Function(Abstract, kind=10):
    """A named function, with the arguments that it has captured or been given so far.

    Joining functions gives their union. One that is named after an operator, as in
    `Function("Concat axis=1")`, can be called on abstract values.
    """

    def __init__(self, name: str, arguments: Iterable[Abstract] = ()) -> None:
        self._create(arguments, name)

    @property
    def name(self) -> str | None:
        """None for a union."""
        return self._fields.name

    @property
    def arguments(self) -> list[Abstract]:
        return [] if self.name is None else self._parts

    @property
    def members(self) -> list[Function]:
        """The functions that it may be."""
        return self._parts if self.name is None else [self]

    def partial(self, *arguments: Abstract) -> Abstract:
        """The same function, with more of its arguments given."""
        result: Abstract = Never()
        for member in self.members:
            result = result.join(Function(member.name or "", [*member.arguments, *arguments]))
        return result

    def __call__(self, *arguments: Abstract, outputs: int = 1) -> Any:
        """What it gives for these arguments; a Tuple if `outputs` is above 1."""
        return _wrap(_core.abstract_call(self._handle, _handles(arguments), outputs))


def _lift(value: Any) -> Abstract:
    if isinstance(value, (list, tuple)):
        return (List if isinstance(value, list) else Tuple)([_lift(item) for item in value])
    return value if isinstance(value, Abstract) else Scalar(value)


def reduced_shape(shape: Abstract | Sequence[Dim], axes: Abstract | int | Sequence[int]) -> Any:
    """The shape with 1 on the given axes, or on all of them if there are none.

    A plain shape gives a plain one. A Tuple, List or Tensor gives another of its kind.
    """
    given = shape if isinstance(shape, Abstract) else Tensor("bool", shape)
    result = _wrap(_core.abstract_apply("reduce_shape", *_handles([given, _lift(axes)])))
    return result if given is shape else result.shape


class Node(NamedTuple):
    """A node of the main graph. An absent input or output is "", and an unnamed one None."""

    name: str | None
    op: str
    inputs: list[str | None]
    outputs: list[str | None]
    parameters: int
    multiply_adds: Dim


@dataclass(frozen=True)
class Analysis:
    """What a model needs, gives and costs. `values` has every named value but the inputs."""

    inputs: dict[str, Any]
    outputs: dict[str, Any]
    values: dict[str, Any]
    nodes: list[Node]
    parameters: int
    parameter_bytes: int
    multiply_adds: Dim
    peak_bytes: Dim


def analyze(
    model: str | os.PathLike[str] | bytes,
    shapes: Mapping[str, Iterable[Dim]] | None = None,
    *,
    weights: str | os.PathLike[str] | bytes | None = None,
    signature: str | None = None,
) -> Analysis:
    """Infers a model, from its path or its bytes, without running it.

    `shapes` pins the sizes of inputs, or replaces them with symbols. The keywords are those of
    `InferenceSession`.
    """
    loaded = read_model(model, settings_of(weights=weights, signature=signature))
    pins = tuple((name, _dims(dims)) for name, dims in (shapes or {}).items())
    found = _core.analyze(loaded, pins)
    inputs, outputs, values = ({name: _wrap(a) for name, a in pairs} for pairs in found[:3])
    return Analysis(inputs, outputs, values, [Node(*node) for node in found[3]], *found[4:])
