"""OrtValue and IOBinding: inputs and outputs in memory that the caller chooses.

NumPy is imported where it is used, so that importing the package stays quick.
"""

from __future__ import annotations

import math

from . import _core
from ._device import DeviceTensor, device_named, is_on_device
from ._errors import InvalidArgument, InvalidShape, InvalidType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from numpy.typing import DTypeLike, NDArray

    from ._session import InferenceSession, NodeArg

# The types that ONNX spells unlike NumPy, once underscores are dropped.
_ONNX_NAMES = {1: "float", 8: "string", 11: "double", 23: "float4e2m1", 24: "float8e8m0"}


def _numpy_dtype(element_type: int | DTypeLike) -> DTypeLike:
    return _core.numpy_dtype(element_type) if isinstance(element_type, int) else element_type


def _array_at(address: int, element_type: int | DTypeLike, shape: Sequence[int]) -> NDArray[Any]:
    import ctypes

    import numpy as np

    dtype = np.dtype(_numpy_dtype(element_type))
    if dtype.kind in "OSUT":
        raise InvalidType("strings cannot be bound by address; bind an array or an OrtValue")
    if any(size < 0 for size in shape):
        raise InvalidShape(f"found the shape {list(shape)}; expected no negative size")
    size = math.prod(shape) * dtype.itemsize
    if not size:
        return np.empty(shape, dtype)
    if not address:
        raise InvalidArgument(f"found a null buffer_ptr; expected the address of {size} bytes")
    memory = memoryview((ctypes.c_char * size).from_address(address))
    return np.frombuffer(memory, dtype).reshape(shape)


def _tensor_at(
    device: str | None, address: int, element_type: int | DTypeLike, shape: Sequence[int]
) -> NDArray[Any] | DeviceTensor:
    if device:
        return DeviceTensor.over(device, _numpy_dtype(element_type), shape, address)
    return _array_at(address, element_type, shape)


class OrtValue:
    """An input or output: a tensor, or a list, a dict or None.

    A tensor on the host shares an array's memory. One on "cuda" or "opencl" stays there.
    """

    def __init__(self, content: Any, onnx_type: str | None = None) -> None:
        self._tazza_content = content  # the extension looks for this name
        self._onnx_type = onnx_type

    @classmethod
    def ortvalue_from_numpy(
        cls,
        numpy_obj: NDArray[Any],
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        import numpy as np

        device = device_named(device_type, device_id)
        # As in ONNX Runtime, data_ptr() is that of a tensor in C order.
        array = np.asarray(numpy_obj, order="C")
        _core.element_type(array)
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder())
        if not device:
            return cls(array)
        tensor = DeviceTensor.empty(device, array.dtype, array.shape)
        tensor.assign(array)
        return cls(tensor)

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: NDArray[Any], onnx_element_type: int
    ) -> OrtValue:
        """Reads the bits of `data` as another type of the same size: uint16 as bfloat16, say."""
        dtype = _core.numpy_dtype(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise InvalidType(f"cannot read {data.dtype} as {dtype}, which has another size")
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: int | DTypeLike,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        import numpy as np

        zeros = np.zeros(shape, _numpy_dtype(element_type))
        return cls.ortvalue_from_numpy(zeros, device_type, device_id)

    @classmethod
    def from_dlpack(cls, data: object) -> OrtValue:
        """Shares the memory of a DLPack capsule, or of an object that has `__dlpack__`."""
        return cls(
            DeviceTensor.from_dlpack(data) if is_on_device(data) else _core.from_dlpack(data)
        )

    def _tensor(self) -> NDArray[Any] | DeviceTensor:
        if not self.is_tensor():
            raise InvalidType(f"found {self.data_type()}; expected a tensor")
        tensor: NDArray[Any] | DeviceTensor = self._tazza_content
        return tensor

    def numpy(self) -> NDArray[Any]:
        """The array itself, or a copy of a tensor that is on a device."""
        tensor = self._tensor()
        return tensor.numpy() if isinstance(tensor, DeviceTensor) else tensor

    def update_inplace(self, data: NDArray[Any] | OrtValue) -> None:
        target = self._tensor()
        source = data.numpy() if isinstance(data, OrtValue) else data
        if source.dtype != target.dtype:
            raise InvalidType(f"found {source.dtype}; expected {target.dtype}")
        if source.size != math.prod(target.shape):
            raise InvalidShape(f"found the shape {list(source.shape)}; expected {self.shape()}")
        if isinstance(target, DeviceTensor):
            target.assign(source.reshape(target.shape))
        else:
            target[...] = source.reshape(target.shape)

    def data_type(self) -> str:
        """The type in ONNX's spelling, such as "tensor(float)"."""
        if not self.is_tensor():
            return self._onnx_type or type(self._tazza_content).__name__
        name = _ONNX_NAMES.get(self.element_type()) or self._tensor().dtype.name.replace("_", "")
        return f"tensor({name})"

    def element_type(self) -> int:
        tensor = self._tensor()
        return (
            tensor.element_type if isinstance(tensor, DeviceTensor) else _core.element_type(tensor)
        )

    def shape(self) -> list[int]:
        return list(self._tensor().shape)

    def data_ptr(self) -> int:
        """The address of the first element; with OpenCL, the cl_mem."""
        tensor = self._tensor()
        return tensor.buffer if isinstance(tensor, DeviceTensor) else tensor.ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return math.prod(self.shape()) * self._tensor().dtype.itemsize

    def device_name(self) -> str:
        content = self._tazza_content
        return content.device.partition(":")[0] if isinstance(content, DeviceTensor) else "cpu"

    def has_value(self) -> bool:
        return self._tazza_content is not None

    def is_tensor(self) -> bool:
        return hasattr(self._tazza_content, "dtype")

    def is_tensor_sequence(self) -> bool:
        return (
            self.data_type().startswith(("seq(tensor", "optional(seq(tensor")) and self.has_value()
        )

    def is_sparse_tensor(self) -> bool:
        return False

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False and self.device_name() != "cpu":
            raise InvalidArgument(f"a tensor on {self.device_name()} reaches NumPy only as a copy")
        array = self.numpy()
        return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))

    def __dlpack__(self, **keywords: Any) -> Any:
        return self._tensor().__dlpack__(**keywords)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._tensor().__dlpack_device__()


class IOBinding:
    """The inputs and output buffers of InferenceSession.run_with_iobinding.

    Each run reads and writes the bound memory as it then is. Memory that is bound by its address
    must outlive the binding. Use a binding from one thread at a time.
    """

    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._buffers: dict[str, NDArray[Any] | DeviceTensor | str | None] = {}
        self._results: dict[str, Any] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        session = self._session
        _require_port("input", name, session.get_inputs() + session.get_overridable_initializers())
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue._tazza_content)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: int | DTypeLike,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        device = device_named(device_type, device_id)
        self.bind_cpu_input(name, _tensor_at(device, buffer_ptr, element_type, shape))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: int | DTypeLike | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run makes a new tensor, of whatever shape, on the device."""
        device = device_named(device_type, device_id)
        if buffer_ptr is None:
            self._bind_buffer(name, device)
        elif element_type is None or shape is None:
            raise InvalidArgument("buffer_ptr needs element_type and shape as well")
        else:
            self._bind_buffer(name, _tensor_at(device, buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_buffer(name, ortvalue._tensor())

    def _bind_buffer(self, name: str, buffer: NDArray[Any] | DeviceTensor | str | None) -> None:
        _require_port("output", name, self._session.get_outputs())
        if isinstance(buffer, DeviceTensor) and buffer.is_read_only:
            raise InvalidArgument(f'the tensor bound to output "{name}" is read-only')
        self._buffers[name] = buffer
        self._results[name] = None if isinstance(buffer, str) else buffer

    def get_outputs(self) -> list[OrtValue]:
        """The last run's outputs, in the order in which they were bound. Nothing is copied."""
        return self._session._ort_values(self._results, self._results.values())

    def copy_outputs_to_cpu(self) -> list[Any]:
        import copy

        return [
            result.numpy() if isinstance(result, DeviceTensor) else copy.deepcopy(result)
            for result in self._results.values()
        ]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._buffers.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Has nothing to wait for: a copy to a device is done when its call returns."""

    def synchronize_outputs(self) -> None:
        """Has nothing to wait for: a run is done when it returns."""


def _require_port(role: str, name: str, ports: Sequence[NodeArg]) -> None:
    if all(port.name != name for port in ports):
        known = ", ".join(f'"{port.name}"' for port in ports)
        raise InvalidArgument(f'the model has no {role} named "{name}"; its {role}s are {known}')
