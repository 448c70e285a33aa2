"""Builds operators, nets and plans."""

from __future__ import annotations

from typing import Any

from . import _control_gradients, caffe2_pb2, scope, utils, workspace
from ._backward import GradientRegistry
from ._blob_reference import BlobReference, ScopedBlobReference, ScopedName
from ._gradients import GradientSlice
from ._net import Net
from ._operator_def import (
    CreateOperator,
    CreatePythonOperator,
    DataType,
    DeviceOption,
    IsGPUDeviceType,
    device_option_equal,
)
from ._plan import ExecutionStep, Plan, execution_step, scoped_execution_step, to_execution_step
from ._registry import IsOperator
from ._ssa import get_op_ids_in_path, get_output_producers, get_ssa, get_undefined_blobs
from ._workspaces import GetNetName
from .scope import DeviceScope, NameScope

__all__ = [
    "BlobReference",
    "CreateOperator",
    "CreatePythonOperator",
    "DataType",
    "DeviceOption",
    "DeviceScope",
    "ExecutionStep",
    "GetGlobalInitArgs",
    "GlobalInit",
    "GradientRegistry",
    "GradientSlice",
    "IsGPUDeviceType",
    "IsOperator",
    "IsOperatorWithEngine",
    "NameScope",
    "Net",
    "Plan",
    "RefreshRegisteredOperators",
    "ScopedBlobReference",
    "ScopedName",
    "caffe2_pb2",
    "device_option_equal",
    "execution_step",
    "get_net_name",
    "get_op_ids_in_path",
    "get_output_producers",
    "get_ssa",
    "get_undefined_blobs",
    "output_to_list",
    "scope",
    "scoped_execution_step",
    "to_execution_step",
    "utils",
    "workspace",
]

_control_gradients.register()
_init_args: list[str] = []
_REGISTERED_OPERATORS = set(workspace.RegisteredOperators())


def GlobalInit(args: list[str]) -> None:
    _init_args.extend(args[1:])
    workspace.GlobalInit(args)


def GetGlobalInitArgs() -> list[str]:
    return list(_init_args)


def IsOperatorWithEngine(op_type: str, engine: str) -> bool:
    """Only the default engine is reported, although an operator may ask for any."""
    return engine in ("", "DEFAULT") and IsOperator(op_type)


def RefreshRegisteredOperators(trigger_lazy: bool = True) -> None:
    """A Net needs no such call to see a new operator."""
    _REGISTERED_OPERATORS.update(workspace.RegisteredOperators())


def get_net_name(netlike: object) -> str:
    return GetNetName(netlike)


def output_to_list(op_output: Any) -> list[BlobReference]:
    """What a Net's operator returned, as a list."""
    return [op_output] if isinstance(op_output, BlobReference) else list(op_output)
