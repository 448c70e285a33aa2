"""Builds OperatorDefs and DeviceOptions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from . import caffe2_pb2, scope, workspace
from ._blob_reference import references
from ._python_operator import register_function
from .utils import fill_argument


class DataType:
    """The numbers of the element types, for arguments such as `dtype` and `to`."""

    UNDEFINED, FLOAT, INT32, BYTE, STRING, BOOL, UINT8, INT8, UINT16, INT16, INT64 = range(11)
    FLOAT16, DOUBLE, ZERO_COLLISION_HASH, REBATCHING_BUFFER = range(12, 16)


def DeviceOption(
    device_type: int,
    device_id: int = 0,
    random_seed: int | None = None,
    node_name: str | None = None,
    numa_node_id: int | None = None,
    extra_info: Iterable[str] | None = None,
) -> caffe2_pb2.DeviceOption:
    return caffe2_pb2.DeviceOption(
        device_type=device_type,
        device_id=device_id,
        random_seed=random_seed,
        node_name=node_name,
        numa_node_id=numa_node_id,
        extra_info=extra_info,
    )


def IsGPUDeviceType(device_type: int) -> bool:
    return device_type in (caffe2_pb2.CUDA, caffe2_pb2.HIP)


def device_option_equal(
    opt1: caffe2_pb2.DeviceOption,
    opt2: caffe2_pb2.DeviceOption,
    ignore_node_name: bool = True,
    ignore_random_seed: bool = True,
) -> bool:
    """Whether two options, or Nones, name the same device. The CPU's device_id does not count."""

    def essence(option: caffe2_pb2.DeviceOption) -> object:
        return option and (
            option.device_type and (option.device_type, option.device_id),
            ignore_node_name or option.node_name,
            ignore_random_seed or option.random_seed,
        )

    return essence(opt1) == essence(opt2)


def CreateOperator(
    operator_type: str,
    inputs: object,
    outputs: object,
    name: str = "",
    control_input: object = None,
    device_option: caffe2_pb2.DeviceOption = None,
    arg: Iterable[caffe2_pb2.Argument] | None = None,
    engine: str | None = None,
    debug_info: str | None = None,
    random_seed: int | None = None,
    **kwargs: object,
) -> caffe2_pb2.OperatorDef:
    """An OperatorDef, whose arguments are the other keywords that are not None.

    Nothing is checked against the operator's schema until a workspace creates it.
    """
    op = caffe2_pb2.OperatorDef(
        type=operator_type,
        name=name,
        input=[str(blob) for blob in references(inputs)],
        output=[str(blob) for blob in references(outputs)],
        control_input=[str(blob) for blob in references(control_input or [])],
        engine=engine,
        debug_info=debug_info,
        arg=arg,
    )
    if device := device_option or scope.CurrentDeviceScope():
        op.device_option.CopyFrom(device)
    if random_seed is not None:
        op.device_option.random_seed = random_seed
    for key, value in kwargs.items():
        if value is not None:
            fill_argument(op.arg.add(name=key), value)
    if workspace.IsImmediate():
        workspace.RunOperatorImmediate(op)
    return op


def CreatePythonOperator(
    f: Any,
    inputs: object,
    outputs: object,
    grad_f: Any = None,
    pass_workspace: bool = False,
    python_func_type: Callable[[Any], Any] | None = None,
    *args: Any,
    **kwargs: Any,
) -> caffe2_pb2.OperatorDef:
    """An OperatorDef that calls `f`, as described at Net.Python."""
    token = register_function(f, grad_f, python_func_type, pass_workspace)
    return CreateOperator("Python", inputs, outputs, *args, token=token, **kwargs)


def rename_blobs(names: Any, renames: Mapping[Any, Any]) -> None:
    """Renames in a repeated field."""
    names[:] = [str(renames.get(name, name)) for name in names]


def rename_in_operator(op: caffe2_pb2.OperatorDef, renames: Mapping[Any, Any]) -> None:
    rename_blobs(op.input, renames)
    rename_blobs(op.output, renames)
    rename_blobs(op.control_input, renames)
    if op.type != "Do":  # whose body has names of its own
        for arg in op.arg:
            if arg.HasField("n"):
                rename_in_net(arg.n, renames)


def rename_in_net(net: caffe2_pb2.NetDef, renames: Mapping[Any, Any]) -> None:
    rename_blobs(net.external_input, renames)
    rename_blobs(net.external_output, renames)
    for op in net.op:
        rename_in_operator(op, renames)
