"""Conversions between Python's values, NumPy's arrays and Caffe2's messages."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import caffe2_pb2  # first, for its message when protobuf is missing

# isort: split

from google.protobuf import text_format
from google.protobuf.message import DecodeError, Message

from . import _files

OPTIMIZER_ITERATION_NAME = "optimizer_iteration"
ITERATION_MUTEX_NAME = "iteration_mutex"

_INTEGERS = (int, np.integer, np.bool_)
_FLOATS = (float, np.floating)

# By the name of a TensorProto's type: NumPy's type, and the field that holds the elements.
STORAGE = {
    "FLOAT": ("float32", "float_data"),
    "DOUBLE": ("float64", "double_data"),
    "FLOAT16": ("float16", "int32_data"),  # as bit patterns
    "INT64": ("int64", "int64_data"),
    "INT32": ("int32", "int32_data"),
    "INT16": ("int16", "int32_data"),
    "INT8": ("int8", "int32_data"),
    "UINT16": ("uint16", "int32_data"),
    "UINT8": ("uint8", "int32_data"),
    "BOOL": ("bool", "int32_data"),
    "STRING": ("object", "string_data"),
}


def _as_bytes(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode()
    return value.SerializeToString() if isinstance(value, Message) else value


def _fill_list(argument: caffe2_pb2.Argument, items: list[Any]) -> None:
    kinds = set(map(type, items))

    def all_are(*wanted: Any) -> bool:
        return all(issubclass(kind, wanted) for kind in kinds)

    if all_are(_FLOATS):
        argument.floats.extend(items if kinds == {float} else map(float, items))
    elif all_are(_INTEGERS):
        argument.ints.extend(items if kinds == {int} else map(int, items))
    elif all_are(caffe2_pb2.NetDef):
        argument.nets.extend(items)
    elif all_are(str, bytes) or all_are(Message):
        argument.strings.extend(map(_as_bytes, items))
    else:
        found = " and ".join(sorted(kind.__name__ for kind in kinds))
        raise ValueError(
            f"argument {argument.name!r}: found a list of {found}; "
            "expected only floats, only ints, only strings or only messages"
        )


def fill_argument(argument: caffe2_pb2.Argument, value: object) -> None:
    """Puts `value` in the field that its type selects."""
    if isinstance(value, _FLOATS):
        argument.f = float(value)
    elif isinstance(value, _INTEGERS):
        argument.i = int(value)
    elif isinstance(value, caffe2_pb2.NetDef):
        argument.n.CopyFrom(value)
    elif isinstance(value, (str, bytes, Message)):
        argument.s = _as_bytes(value)
    elif isinstance(value, np.ndarray):
        _fill_list(argument, value.ravel().tolist())
    elif isinstance(value, Iterable):
        _fill_list(argument, list(value))
    else:
        raise ValueError(
            f"argument {argument.name!r}: found {type(value).__name__}; "
            "expected a number, a string, a message, or a list of one of these"
        )


def MakeArgument(key: str, value: object) -> caffe2_pb2.Argument:
    argument = caffe2_pb2.Argument(name=key)
    fill_argument(argument, value)
    return argument


def ArgsToDict(args: Iterable[caffe2_pb2.Argument]) -> dict[str, Any]:
    """Each Argument's value by its name. An empty list reads as None."""
    return {
        arg.name: next((value for field, value in arg.ListFields() if field.name != "name"), None)
        for arg in args
        if arg.HasField("name")
    }


def OpAlmostEqual(
    op_a: caffe2_pb2.OperatorDef,
    op_b: caffe2_pb2.OperatorDef,
    ignore_fields: str | list[str] | None = None,
) -> bool:
    """Compares two operators but for some fields, and for the order of their arguments."""

    def essence(op: caffe2_pb2.OperatorDef) -> caffe2_pb2.OperatorDef:
        op = copy.deepcopy(op)
        for field in [ignore_fields] if isinstance(ignore_fields, str) else ignore_fields or ():
            op.ClearField(field)
        op.arg.sort(key=lambda arg: arg.name)
        return op

    return bool(essence(op_a) == essence(op_b))


def Caffe2TensorToNumpyArray(tensor: caffe2_pb2.TensorProto) -> NDArray[Any]:
    kind = caffe2_pb2.TensorProto.DataType.Name(tensor.data_type)
    if kind not in STORAGE:
        raise RuntimeError(f"NumPy has no array for a TensorProto of {kind}")
    dtype, field = STORAGE[kind]
    elements = np.array(list(getattr(tensor, field)), "uint16" if kind == "FLOAT16" else dtype)
    return elements.view(dtype).reshape(tuple(tensor.dims))


def NumpyArrayToCaffe2Tensor(arr: NDArray[Any], name: str | None = None) -> caffe2_pb2.TensorProto:
    dtype = "object" if arr.dtype.kind in "SU" else arr.dtype.name
    kind = next((kind for kind, storage in STORAGE.items() if storage[0] == dtype), None)
    if kind is None:
        raise RuntimeError(f"Caffe2 has no tensors of {arr.dtype}")
    field = STORAGE[kind][1]
    elements = arr.ravel()
    if field == "int32_data":
        elements = (elements.view(np.uint16) if kind == "FLOAT16" else elements).astype(np.int32)
    items = map(_as_bytes, elements.tolist()) if kind == "STRING" else elements.tolist()
    return caffe2_pb2.TensorProto(
        name=name or None, dims=arr.shape, data_type=kind, **{field: items}
    )


def CaffeBlobToNumpyArray(blob: Any) -> NDArray[np.float32]:
    """For a BlobProto of the first Caffe, with its shape in the old fields or the new one."""
    dims = (blob.num, blob.channels, blob.height, blob.width) if blob.num else blob.shape.dim
    return np.array(blob.data, np.float32).reshape(tuple(dims))


def TryReadProtoWithClass(cls: Any, s: str | bytes) -> Any:
    """Parses a message that is either text or binary."""
    try:
        return text_format.Parse(s, cls())
    except (text_format.ParseError, UnicodeDecodeError) as error:
        if isinstance(s, str):
            raise DecodeError(f"not the text of a {cls.__name__}: {error}") from error
        return cls.FromString(s)


def GetContentFromProto(obj: Any, function_map: Mapping[type, Callable[[Any], Any]]) -> Any:
    function = function_map.get(type(obj))
    return function(obj) if function else None


def GetContentFromProtoString(
    s: str | bytes, function_map: Mapping[type, Callable[[Any], Any]]
) -> Any:
    """Calls the function of the first class as which `s` parses."""
    for cls, function in function_map.items():
        try:
            message = TryReadProtoWithClass(cls, s)
        except DecodeError:
            continue
        return function(message)
    raise DecodeError(f"not a message of {', '.join(cls.__name__ for cls in function_map)}")


def ConvertProtoToBinary(
    proto_class: Any, filename: str | os.PathLike[str], out_filename: str | os.PathLike[str]
) -> None:
    message = TryReadProtoWithClass(proto_class, Path(filename).read_bytes())
    _files.replace(out_filename, message.SerializeToString())


def BuildUniqueMutexIter(
    init_net: Any,
    net: Any,
    iter: str | None = None,
    iter_mutex: str | None = None,
    iter_val: int = 0,
) -> Any:
    """The blob that counts runs of `net`, which is made on the first call for `init_net`."""
    name = iter or OPTIMIZER_ITERATION_NAME
    if init_net.BlobIsDefined(name):
        return init_net.GetBlobRef(name)
    on_cpu = caffe2_pb2.DeviceOption(
        device_type=caffe2_pb2.CPU, device_id=0, extra_info=["device_type_override:cpu"]
    )
    int64 = caffe2_pb2.TensorProto.INT64
    count = init_net.ConstantFill(
        [], name, shape=[1], value=iter_val, dtype=int64, device_option=on_cpu
    )
    mutex = init_net.CreateMutex([], iter_mutex or ITERATION_MUTEX_NAME, device_option=on_cpu)
    net.AtomicIter([mutex, count], count, device_option=on_cpu)
    return count


def EnumClassKeyVals(cls: type) -> dict[str, str]:
    """A class's upper-case attributes that are strings."""
    values = {key: getattr(cls, key) for key in dir(cls) if key == key.upper()}
    return {key: value for key, value in values.items() if isinstance(value, str)}


def raiseIfNotEqual(a: object, b: object, msg: str) -> None:
    if a != b:
        raise Exception(f"{msg}. {a} != {b}")


def NHWC2NCHW(tensor: NDArray[Any]) -> NDArray[Any]:
    return np.moveaxis(tensor, -1, 1)


def NCHW2NHWC(tensor: NDArray[Any]) -> NDArray[Any]:
    return np.moveaxis(tensor, 1, -1)
