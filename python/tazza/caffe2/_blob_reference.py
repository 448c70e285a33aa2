"""BlobReference: the name of a blob, which remembers the net that writes it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from . import scope
from ._registry import check_operator, operator_names


class BlobReference:
    """Compares and hashes as its name. Unlike a string, it takes no prefix from a NameScope.

    `blob.Relu([], "y")` is short for `blob.Net().Relu([blob], "y")`, and so on for every operator.
    """

    def __init__(self, name: object, net: Any = None) -> None:
        self._name = name.decode() if isinstance(name, bytes) else str(name)
        self._from_net = net
        self.meta: dict[str, Any] = {}

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f'BlobReference("{self._name}")'

    def __hash__(self) -> int:
        return hash(self._name)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, bytes):
            return self._name.encode() == other
        return isinstance(other, (str, BlobReference)) and self._name == str(other)

    def __add__(self, suffix: str) -> BlobReference:
        return BlobReference(self._name + _affix(suffix), self._from_net)

    def __radd__(self, prefix: str) -> BlobReference:
        return BlobReference(_affix(prefix) + self._name, self._from_net)

    def Net(self) -> Any:
        return self._from_net

    def GetNameScope(self) -> str:
        """The name up to and including its last slash."""
        return self._name[: self._name.rfind("/") + 1]

    def GetUnscopedName(self) -> str:
        return self._name.rpartition("/")[2]

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        if op_type.startswith("_"):
            raise AttributeError(op_type)
        check_operator(op_type)
        if self._from_net is None:
            raise AttributeError(f"{self!r} belongs to no net: write net.{op_type}(blob, ...)")

        def add(inputs: Any = None, *args: Any, **kwargs: Any) -> Any:
            rest = [inputs] if isinstance(inputs, (str, bytes, BlobReference)) else inputs or ()
            return getattr(self._from_net, op_type)([self, *rest], *args, **kwargs)

        return add

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *operator_names()})


def _affix(text: object) -> str:
    if not isinstance(text, str):
        raise RuntimeError(f"found {type(text).__name__}; only a string joins a BlobReference")
    return text


def ScopedName(name: str | bytes) -> str:
    return scope.CurrentNameScope() + (name.decode() if isinstance(name, bytes) else name)


def ScopedBlobReference(name: str | bytes, net: Any = None) -> BlobReference:
    return BlobReference(ScopedName(name), net)


def references(blobs: object, net: Any = None) -> list[BlobReference]:
    """One blob, or a list of them, as a list. Strings take the current scope, and `net`."""
    found = []
    for blob in blobs if isinstance(blobs, (list, tuple)) else [blobs]:
        if isinstance(blob, (str, bytes)):
            blob = ScopedBlobReference(blob, net)
        elif not isinstance(blob, BlobReference):
            raise TypeError(f"found {blob!r}; expected a blob's name or a BlobReference")
        found.append(blob)
    return found
