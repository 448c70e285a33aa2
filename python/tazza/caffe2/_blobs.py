"""Blobs and tensors under Caffe2's names, and with its rules for what may be fed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _blobs, _core
from .._errors import InvalidArgument, InvalidType
from . import caffe2_pb2
from .utils import STORAGE

DTYPES: dict[int, np.dtype[Any]] = {
    caffe2_pb2.TensorProto.DataType.Value(kind): np.dtype(dtype)
    for kind, (dtype, _) in STORAGE.items()
}
_NUMBERS = frozenset(dtype.num for dtype in DTYPES.values() if dtype.kind != "O") | {
    np.dtype(np.longlong).num
}


def dtype_of(data_type: int) -> np.dtype[Any]:
    if data_type not in DTYPES:
        raise InvalidArgument(f"{data_type} is not the DataType of a tensor")
    return DTYPES[data_type]


def _is_feedable(array: NDArray[Any]) -> bool:
    if array.dtype.kind == "O":
        return all(isinstance(item, (str, bytes)) for item in array.flat)
    return array.dtype.num in _NUMBERS or array.dtype.kind in "SUT"


def feed(address: _core.Blob, value: object) -> bool:
    """Takes an array, a string, an Int8Tensor, a TensorProto, or a PyTorch tensor."""
    if isinstance(value, np.ndarray):
        if not _is_feedable(value):
            raise InvalidType(f"blob {address[1]!r}: Caffe2 has no tensors of {value.dtype}")
        _core.blob_set(address, value)
    elif isinstance(value, (str, bytes, _blobs.Int8Tensor)):
        _blobs.Blob(address).set(value)
    elif isinstance(value, caffe2_pb2.TensorProto):
        proto = caffe2_pb2.BlobProto(type="Tensor", tensor=value)
        _core.blob_set_bytes(address, proto.SerializeToString(), True)
    elif hasattr(value, "__dlpack__") and not isinstance(value, np.generic):
        feed(address, _core.from_dlpack(value))
    else:
        found = type(value).__name__
        raise InvalidType(f"blob {address[1]!r}: found {found}; expected an array or a string")
    return True


def fetch(address: _core.Blob) -> Any:
    """What a blob holds, or a description in bytes if Python cannot hold that."""
    value = _blobs.read(address)
    if value is not None:
        return value
    facts = _blobs.Blob(address)._facts()
    return f"{facts.name}, a native value of type {facts.type_name}.".encode()


class TensorCPU:
    """A blob's tensor. In a Python operator, `data` may be written until the function returns."""

    def __init__(self, blob: _blobs.Blob, buffered: bool = False) -> None:
        self._blob = blob
        self._buffered = buffered
        self._buffer: NDArray[Any] | None = None

    @property
    def data(self) -> NDArray[Any]:
        if self._buffer is not None:
            return self._buffer
        array = self.fetch()
        if self._buffered:
            self._buffer = array
        else:
            array.flags.writeable = False  # it is a copy, so a write would be lost
        return array

    @property
    def shape(self) -> tuple[int, ...]:
        shape = self._blob.shape
        return (0,) if shape is None else shape

    def fetch(self) -> NDArray[Any]:
        if self._buffer is not None:
            return self._buffer.copy()
        if self._blob.kind not in ("tensor", "empty"):
            raise InvalidType(f"found {self._blob!r}; expected a tensor")
        array: NDArray[Any] | None = self._blob.get()
        return np.zeros(0, np.float32) if array is None else array

    def feed(self, array: NDArray[Any]) -> None:
        if not isinstance(array, np.ndarray):
            raise InvalidType(f"found {type(array).__name__}; expected an array")
        feed(self._blob._address, array)
        self._buffer = None

    def init(self, dims: Sequence[int], caffe_type: int) -> None:
        """Makes it a tensor of zeros, of a DataType."""
        dtype = dtype_of(caffe_type)
        self.feed(np.full(dims, b"" if dtype.kind == "O" else 0, dtype))

    def reshape(self, dims: Sequence[int]) -> None:
        """Keeps the type, and also the elements if their count stays the same."""
        self.feed(np.resize(self.fetch(), tuple(dims)))

    def _flush(self) -> None:
        if self._buffer is not None:
            self.feed(self._buffer)


class Blob(_blobs.Blob):
    def fetch(self) -> Any:
        return fetch(self._address)

    def feed(self, arg: object, device_option: object = None) -> bool:
        return feed(self._address, arg)

    def is_tensor(self) -> bool:
        return self.kind == "tensor"

    def tensor(self) -> TensorCPU:
        return TensorCPU(self)

    as_tensor = tensor

    def serialize(self, name: str | None = None) -> bytes:
        """The bytes of a BlobProto, which records `name` in place of the blob's own."""
        content = _core.blob_serialize(self._address)
        if name is None or name == self.name:
            return content
        proto = caffe2_pb2.BlobProto.FromString(content)
        proto.name = name
        if proto.HasField("tensor"):
            proto.tensor.name = name
        return bytes(proto.SerializeToString())

    def deserialize(self, content: bytes) -> None:
        _core.blob_set_bytes(self._address, content, True)
