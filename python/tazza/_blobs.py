"""Blobs: the named values on which a workspace's operators run."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _core

_KINDS = ("empty", "tensor", "int8", "bytes", "object")


class Int8Tensor(NamedTuple):
    """Stands for `(data - zero_point) * scale`."""

    data: NDArray[Any]
    scale: float
    zero_point: int


class _Facts(NamedTuple):
    name: str
    kind: int
    type_name: str
    element_type: int
    shape: tuple[int, ...] | None


def read(address: _core.Blob) -> Any:
    parts = _core.blob_get(address)
    return parts[0] if len(parts) == 1 else Int8Tensor(*parts)


class Blob:
    """Arrays are copied in and out. Any other Python object is held as it is."""

    def __init__(self, address: _core.Blob) -> None:
        self._address = address

    def _facts(self) -> _Facts:
        return _Facts(*_core.blob_describe(self._address))

    @property
    def name(self) -> str:
        return self._facts().name

    @property
    def kind(self) -> str:
        """One of "empty", "tensor", "int8", "bytes" and "object"."""
        return _KINDS[self._facts().kind]

    @property
    def dtype(self) -> np.dtype[Any] | None:
        number = self._facts().element_type
        return _core.numpy_dtype(number) if number else None

    @property
    def shape(self) -> tuple[int, ...] | None:
        return self._facts().shape

    def get(self) -> Any:
        """An array, an Int8Tensor, bytes, a Python object, or else None."""
        return read(self._address)

    def set(self, value: object) -> None:
        """Takes what `get` gives. A number becomes an array, and a str its UTF-8."""
        if isinstance(value, (np.generic, int, float)):
            value = np.asarray(value)
        if value is None or isinstance(value, np.ndarray):
            _core.blob_set(self._address, value)
        elif isinstance(value, Int8Tensor):
            _core.blob_set(self._address, value.data)
            _core.blob_set_quantization(self._address, value.scale, value.zero_point)
        elif isinstance(value, (str, bytes)):
            _core.blob_set_bytes(self._address, value, False)
        else:
            _core.blob_set_object(self._address, value)

    def __repr__(self) -> str:
        facts = self._facts()
        held = facts.type_name if facts.shape is None else f"{self.dtype}{list(facts.shape)}"
        return f"<Blob {facts.name!r}: {held}>"
