"""OrtValue and IOBinding: inputs and outputs in memory that the caller chooses.

NumPy is imported where it is used, so that importing the package stays quick.
"""

from __future__ import annotations

import math

from . import _core
from .errors import InvalidArgument, InvalidShape, InvalidType, Unsupported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from numpy.typing import DTypeLike, NDArray

    from .session import InferenceSession, NodeArg

# The types that ONNX spells unlike NumPy, once underscores are dropped.
_ONNX_NAMES = {1: "float", 8: "string", 11: "double", 23: "float4e2m1", 24: "float8e8m0"}


def _require_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise Unsupported(f'found the device {device_type!r}; expected "cpu"')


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


class OrtValue:
    """An input or output: an array, whose memory it shares, or a list, a dict or None."""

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

        _require_cpu(device_type)
        # As in ONNX Runtime, data_ptr() is that of a tensor in C order.
        array = np.asarray(numpy_obj, order="C")
        _core.element_type(array)
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder())
        return cls(array)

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

        return cls.ortvalue_from_numpy(np.zeros(shape, _numpy_dtype(element_type)), device_type)

    @classmethod
    def from_dlpack(cls, data: object) -> OrtValue:
        return cls(_core.from_dlpack(data))

    def numpy(self) -> NDArray[Any]:
        if not self.is_tensor():
            raise InvalidType(f"found {self.data_type()}; expected a tensor")
        array: NDArray[Any] = self._tazza_content
        return array

    def update_inplace(self, data: NDArray[Any] | OrtValue) -> None:
        target = self.numpy()
        source = data.numpy() if isinstance(data, OrtValue) else data
        if source.dtype != target.dtype:
            raise InvalidType(f"found {source.dtype}; expected {target.dtype}")
        if source.size != target.size:
            raise InvalidShape(f"found the shape {list(source.shape)}; expected {self.shape()}")
        target[...] = source.reshape(target.shape)

    def data_type(self) -> str:
        """The type in ONNX's spelling, such as "tensor(float)"."""
        if not self.is_tensor():
            return self._onnx_type or type(self._tazza_content).__name__
        name = _ONNX_NAMES.get(self.element_type()) or self.numpy().dtype.name.replace("_", "")
        return f"tensor({name})"

    def element_type(self) -> int:
        return _core.element_type(self.numpy())

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def device_name(self) -> str:
        return "cpu"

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
        array = self.numpy()
        return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))

    def __dlpack__(self, **keywords: Any) -> Any:
        return self.numpy().__dlpack__(**keywords)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()


class IOBinding:
    """The inputs and output buffers of InferenceSession.run_with_iobinding.

    Each run reads and writes the bound memory as it then is. Memory that is bound by its address
    must outlive the binding. Use a binding from one thread at a time.
    """

    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._buffers: dict[str, NDArray[Any] | None] = {}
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
        _require_cpu(device_type)
        self.bind_cpu_input(name, _array_at(buffer_ptr, element_type, shape))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: int | DTypeLike | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run makes a new array."""
        _require_cpu(device_type)
        if buffer_ptr is None:
            self._bind_buffer(name, None)
        elif element_type is None or shape is None:
            raise InvalidArgument("buffer_ptr needs element_type and shape as well")
        else:
            self._bind_buffer(name, _array_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_buffer(name, ortvalue.numpy())

    def _bind_buffer(self, name: str, buffer: NDArray[Any] | None) -> None:
        _require_port("output", name, self._session.get_outputs())
        self._buffers[name] = self._results[name] = buffer

    def get_outputs(self) -> list[OrtValue]:
        """The last run's outputs, in the order in which they were bound. Nothing is copied."""
        return self._session._ort_values(self._results, self._results.values())

    def copy_outputs_to_cpu(self) -> list[Any]:
        import copy

        return [copy.deepcopy(result) for result in self._results.values()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._buffers.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Has nothing to wait for on the CPU."""

    def synchronize_outputs(self) -> None:
        """Has nothing to wait for on the CPU."""


def _require_port(role: str, name: str, ports: Sequence[NodeArg]) -> None:
    if all(port.name != name for port in ports):
        known = ", ".join(f'"{port.name}"' for port in ports)
        raise InvalidArgument(f'the model has no {role} named "{name}"; its {role}s are {known}')
