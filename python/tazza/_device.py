"""Tensors that stay on a GPU: what an OrtValue on "cuda" or "opencl" holds."""

from __future__ import annotations

from . import _core
from ._errors import InvalidArgument, InvalidType, Unsupported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    import numpy as np
    from numpy.typing import DTypeLike, NDArray

_DLPACK_CPU = 1
_DLPACK_TYPES = {"cuda": 2, "opencl": 4}
_LEGACY_DEFAULT_STREAM = 1  # of CUDA, for which Tazza's streams wait
_FLOAT32 = 1


def absence(device: str) -> str:
    """Why a device such as "cuda:1" cannot be used; or "" if it can, and is then open."""
    try:
        _core.device_tensor(device, _FLOAT32, (0,))
    except (Unsupported, InvalidArgument, MemoryError) as error:
        return str(error)
    return ""


def device_named(device_type: str, device_id: int) -> str | None:
    """The name of a GPU that can be used, or None for the CPU."""
    kind = device_type.lower()
    if kind == "cpu":
        return None
    if kind not in _DLPACK_TYPES:
        raise Unsupported(f'found the device {device_type!r}; expected "cpu", "cuda" or "opencl"')
    device = f"{kind}:{device_id}"
    _core.device_tensor(device, _FLOAT32, (0,))
    return device


def _element_type(dtype: DTypeLike) -> int:
    import numpy as np

    return _core.element_type(np.empty(0, dtype))


def _dlpack_type(source: Any) -> int:
    if hasattr(source, "__dlpack_device__"):
        return int(source.__dlpack_device__()[0])
    return _core.dlpack_device_type(source)


def is_on_device(source: object) -> bool:
    """Of a DLPack capsule, or of an object that can make one."""
    return _dlpack_type(source) in _DLPACK_TYPES.values()


def as_device_tensor(source: object) -> DeviceTensor | None:
    """For the extension: an input of a run, if that is on a GPU."""
    content = getattr(source, "_tazza_content", source)
    if isinstance(content, DeviceTensor):
        return content
    return DeviceTensor.from_dlpack(content) if is_on_device(content) else None


class DeviceTensor:
    """A tensor in C order on a GPU. Tazza's work on it is done whenever a call has returned."""

    def __init__(self, value: object, is_read_only: bool = False) -> None:
        self._tazza_device_value = value  # the extension looks for this name
        self.device, self.element_type, self.shape, self.buffer = _core.device_describe(value)
        self.is_read_only = is_read_only

    @classmethod
    def empty(cls, device: str, dtype: DTypeLike, shape: Sequence[int]) -> DeviceTensor:
        return cls(_core.device_tensor(device, _element_type(dtype), tuple(shape)))

    @classmethod
    def over(cls, device: str, dtype: DTypeLike, shape: Sequence[int], buffer: int) -> DeviceTensor:
        return cls(_core.device_wrap(device, _element_type(dtype), tuple(shape), buffer))

    @classmethod
    def from_dlpack(cls, source: Any) -> DeviceTensor:
        if hasattr(source, "__dlpack__"):
            is_cuda = _dlpack_type(source) == _DLPACK_TYPES["cuda"]
            stream = {"stream": _LEGACY_DEFAULT_STREAM} if is_cuda else {}
            try:
                source = source.__dlpack__(**stream, max_version=(1, 1))
            except TypeError:  # an exporter from before version 1
                source = source.__dlpack__(**stream)
        return cls(*_core.device_from_dlpack(source))

    @property
    def dtype(self) -> np.dtype[Any]:
        return _core.numpy_dtype(self.element_type)

    def numpy(self) -> NDArray[Any]:
        import numpy as np

        array = np.empty(self.shape, self.dtype)
        _core.device_copy(array, self._tazza_device_value)
        return array

    def assign(self, array: NDArray[Any]) -> None:
        _core.device_copy(self._tazza_device_value, array)

    def __deepcopy__(self, memo: object) -> DeviceTensor:
        twin = DeviceTensor.empty(self.device, self.dtype, self.shape)
        twin.assign(self.numpy())
        return twin

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, _, number = self.device.partition(":")
        return _DLPACK_TYPES[kind], int(number)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """The elements are ready, so the consumer's `stream` has nothing to wait for."""
        if stream is not None and not isinstance(stream, int):
            raise InvalidType(f"stream: found {stream!r}; expected an integer or None")
        if stream is not None and self.device.startswith("cuda") and (not stream or stream < -1):
            raise InvalidArgument(f"stream: found {stream}; expected -1, 1, 2 or a CUDA stream")
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if dl_device[0] != _DLPACK_CPU or copy is False:
                raise BufferError(f"a tensor on {self.device} can only be copied to the CPU")
            versions = {"max_version": max_version} if max_version else {}
            return self.numpy().__dlpack__(**versions)  # type: ignore[arg-type]
        versioned = max_version is not None and max_version[0] >= 1
        tensor = self.__deepcopy__(None) if copy else self
        if tensor.is_read_only and not versioned:
            raise BufferError("a read-only tensor needs version 1 of DLPack")
        try:
            return _core.device_to_dlpack(tensor._tazza_device_value, versioned)
        except Unsupported as error:
            raise BufferError(str(error)) from error
