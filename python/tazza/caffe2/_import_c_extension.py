"""`workspace.C`: the classes and functions that Caffe2 keeps in its extension module."""

from __future__ import annotations

from typing import Any

from .._errors import InvalidArgument
from . import _python_operator  # noqa: F401  (it registers the operator)
from ._blobs import Blob, TensorCPU
from ._minidb import DB, Cursor, Mode, Transaction
from ._registry import OpSchema, nearby_opnames
from ._registry import operator_names as registered_operators
from ._timing import make_observer
from ._workspaces import Net, Predictor, Workspace

__all__ = [
    "DB",
    "Blob",
    "Cursor",
    "Mode",
    "Net",
    "OpSchema",
    "Predictor",
    "TensorCPU",
    "Transaction",
    "Workspace",
    "nearby_opnames",
    "registered_operators",
]

has_gpu_support = has_cuda_support = has_hip_support = has_mkldnn = use_mkldnn = False
create_db = DB

_workspaces = {"default": Workspace()}
_current_name = "default"
Workspace.current = _workspaces[_current_name]


def workspaces() -> list[str]:
    return sorted(_workspaces)


def current_workspace() -> str:
    return _current_name


def switch_workspace(name: str, create_if_missing: bool = False) -> None:
    global _current_name
    if name not in _workspaces:
        if not create_if_missing:
            raise InvalidArgument(f'there is no workspace "{name}": pass create_if_missing=True')
        _workspaces[name] = Workspace()
    _current_name, Workspace.current = name, _workspaces[name]


def create_child_workspace(parent_ws_name: str, child_ws_name: str) -> None:
    if parent_ws_name not in _workspaces:
        raise InvalidArgument(f'there is no workspace "{parent_ws_name}"')
    _workspaces.setdefault(child_ws_name, Workspace(_workspaces[parent_ws_name]))


def reset_workspace(root_folder: str = ".") -> bool:
    Workspace.current = _workspaces[_current_name] = Workspace(root_folder=root_folder)
    return True


def root_folder() -> str:
    return Workspace.current._root_folder


def blobs() -> list[str]:
    return Workspace.current._names()


def local_blobs() -> list[str]:
    return Workspace.current._names(inherited=False)


def nets() -> list[str]:
    return sorted(Workspace.current.nets)


def delete_net(name: str) -> bool:
    Workspace.current._nets.pop(name, None)
    return True


def registered_dbs() -> list[str]:
    return ["minidb"]


def add_observer_to_net(net_name: str, observer: Any) -> Any:
    net = Workspace.current._net(net_name)
    return net.attach(make_observer(observer) if isinstance(observer, str) else observer)


def remove_observer_from_net(net_name: str, observer: object) -> None:
    Workspace.current._net(net_name).detach(observer)


def num_observers_on_net(net_name: str) -> int:
    return len(Workspace.current._net(net_name).observers)
