"""Workspace, Net and Predictor: the objects behind the functions of `workspace`."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from .. import _core
from .._errors import InvalidArgument
from .._observers import Observable
from .._streams import Event, Stream, stream_handle
from ..operators import Operator
from . import _blobs, _run_plan, caffe2_pb2
from ._checks import expect

flags: dict[str, str] = {}  # from GlobalInit


def StringifyProto(obj: Any) -> bytes:
    """The bytes of a message, or of an object's Proto(). A string is taken as it is."""
    if hasattr(obj, "SerializeToString"):
        return bytes(obj.SerializeToString())
    if isinstance(obj, (bytes, str)):
        return obj.encode() if isinstance(obj, str) else obj
    if hasattr(obj, "Proto"):
        return StringifyProto(obj.Proto())
    raise ValueError(f"found {type(obj).__name__}; expected a message, its bytes, or a Net")


def StringifyBlobName(name: object) -> str:
    if isinstance(name, str):
        return name
    if isinstance(name, bytes):
        return name.decode()
    found = type(name).__name__
    expect(found == "BlobReference", f"found {found}; expected a string or a BlobReference")
    return str(name)


def GetNetName(net: Any) -> str:
    if isinstance(net, (str, bytes)):
        return StringifyBlobName(net)
    if isinstance(net, caffe2_pb2.NetDef):
        return str(net.name)
    expect(hasattr(net, "Name"), f"found {type(net).__name__}; expected a net or its name")
    return str(net.Name())


def _threads() -> int:
    """As in Caffe2, a flag or else OpenMP's variable limits the threads. Zero is no limit."""
    for text in (flags.get("caffe2_omp_num_threads"), os.environ.get("OMP_NUM_THREADS")):
        if (count := (text or "").partition(",")[0].strip()).isdecimal() and int(count):
            return int(count)
    return 0


def _settings() -> _core.Settings:
    limit = flags.get("tazza_memory_limit") or "0"
    if not limit.isdecimal() or int(limit) >= 2**63:
        raise InvalidArgument(f"--tazza_memory_limit: found {limit!r}; expected a number of bytes")
    backends = flags.get("tazza_backends") or None
    return {"threads": _threads(), "backends": backends, "memory_limit": int(limit)}


class Net(Observable):
    """A net whose operators have been created."""

    def __init__(self, handle: _core.Net) -> None:
        self._handle = handle
        self.name = _core.net_name(handle)

    @functools.cached_property
    def operators(self) -> list[Operator]:
        return [Operator(handle, self) for handle in _core.net_operators(self._handle)]

    def run(self) -> None:
        _core.net_run(self._handle)

    def run_async(self, stream: Stream) -> Event:
        return stream._track(Event(_core.net_run_async(self._handle, stream_handle(stream))), self)

    def cancel(self) -> None:
        """Any thread may ask the run in progress to stop, which then raises Cancelled."""
        _core.net_cancel(self._handle)

    def _observe(self, observer: _core.Observer, attach: bool, /) -> bool:
        return _core.net_observe(self._handle, observer, attach)


class Workspace:
    """Named blobs and nets. The child of a `parent` also reads and writes the parent's blobs."""

    current: Workspace  # the class's own: the one that the functions of `workspace` use

    def __init__(self, parent: Workspace | None = None, root_folder: str = ".") -> None:
        self._parent = parent
        self._root_folder: str = parent._root_folder if parent else root_folder
        self._nets: dict[str, Net] = {}
        self._opening = threading.Lock()

    @classmethod
    def _around(cls, handle: _core.Workspace) -> Workspace:
        workspace = cls()
        workspace._handle = handle
        return workspace

    @functools.cached_property
    def _handle(self) -> _core.Workspace:
        """Made on first use, so that a GlobalInit at the top of a script counts."""
        with self._opening:
            if "_handle" not in vars(self):
                vars(self)["_handle"] = (
                    _core.workspace_child(self._parent._handle)
                    if self._parent
                    else _core.workspace_create(os.fsencode(self._root_folder), _settings())
                )
        handle: _core.Workspace = vars(self)["_handle"]
        return handle

    def _address(self, name: object) -> _core.Blob:
        return self._handle, StringifyBlobName(name)

    @property
    def _last_failed_op_net_position(self) -> int:
        return _core.workspace_failed_position(self._handle)

    # ---- Blobs ----

    def _names(self, inherited: bool = True) -> list[str]:
        return _core.workspace_blobs(self._handle, inherited)

    @property
    def blobs(self) -> dict[str, _blobs.Blob]:
        return {name: _blobs.Blob((self._handle, name)) for name in self._names()}

    def has_blob(self, name: object) -> bool:
        return _core.workspace_has(self._handle, StringifyBlobName(name))

    def create_blob(self, name: object) -> _blobs.Blob:
        """Adds an empty blob, unless there is one of that name."""
        _core.workspace_add(self._handle, StringifyBlobName(name))
        return _blobs.Blob(self._address(name))

    def remove_blob(self, name: object) -> bool:
        return _core.workspace_remove(self._handle, StringifyBlobName(name))

    def feed_blob(self, name: object, arr: object, device_option: object = None) -> bool:
        text = StringifyBlobName(name)
        _core.workspace_add(self._handle, text)
        return _blobs.feed((self._handle, text), arr)

    def fetch_blob(self, name: object) -> Any:
        return _blobs.fetch(self._address(name))

    def fetch_int8_blob(self, name: object) -> Any:
        value = self.fetch_blob(name)
        expect(isinstance(value, tuple), f"{name} is no Int8 blob: use FetchBlob")
        return value

    # ---- Operators and nets ----

    @property
    def nets(self) -> dict[str, Net]:
        return dict(self._nets)

    def _net(self, net: object) -> Net:
        name = GetNetName(net)
        if name not in self._nets:
            raise InvalidArgument(f'the workspace has no net "{name}": call CreateNet first')
        return self._nets[name]

    def create_operator(self, operator: object) -> Operator:
        """Checks an OperatorDef once, for many runs."""
        return Operator(_core.operator_create(self._handle, StringifyProto(operator)))

    def create_net(self, net: object, overwrite: bool = False) -> Net:
        created = Net(_core.net_create(self._handle, StringifyProto(net)))
        if created.name in self._nets and not overwrite:
            raise InvalidArgument(f'net "{created.name}" exists already: pass overwrite=True')
        self._nets[created.name] = created
        return created

    def run(self, obj: Any) -> None:
        """Runs an operator, a net or a plan once."""
        proto = obj.Proto() if hasattr(obj, "Proto") else obj
        if isinstance(proto, caffe2_pb2.PlanDef):
            _run_plan.run(self, proto)
        elif isinstance(proto, (caffe2_pb2.NetDef, caffe2_pb2.OperatorDef)):
            is_net = isinstance(proto, caffe2_pb2.NetDef)
            _core.workspace_run(self._handle, proto.SerializeToString(), is_net)
        else:
            raise ValueError(f"found {type(obj).__name__}; expected an operator, a net or a plan")


class Predictor:
    """Runs a net as one fused graph, which keeps only its external outputs.

    The init net runs once, in a child of the current workspace. Threads may share a predictor.
    Neither net may read or write files.
    """

    def __init__(self, init_net: object, predict_net: object) -> None:
        handle = Workspace(Workspace.current)._handle
        init = StringifyProto(init_net)
        _core.predictor_create(handle, init)  # refuses the operators that use files
        _core.workspace_run(handle, init, True)
        self._handle = _core.predictor_create(handle, StringifyProto(predict_net))

    def run(self, inputs: Mapping[Any, NDArray[Any]] | Sequence[NDArray[Any]]) -> list[Any]:
        """Takes the first external inputs in order, or any of them by name."""
        if not isinstance(inputs, Mapping):
            return _core.predictor_run(self._handle, tuple(inputs))
        names = tuple(map(StringifyBlobName, inputs))
        return _core.predictor_run(self._handle, tuple(inputs.values()), names)
