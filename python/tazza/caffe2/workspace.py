"""Feeds and fetches blobs, and runs operators, nets and plans, in the current workspace."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._blobs import Int8Tensor
from .._errors import InvalidArgument, InvalidType
from .._streams import Event, Stream
from ..operators import Operator
from . import _blobs, _import_c_extension, _log_operators, _timing, _workspaces, caffe2_pb2
from ._workspaces import GetNetName as GetNetName
from ._workspaces import StringifyBlobName as StringifyBlobName
from ._workspaces import StringifyProto as StringifyProto
from ._workspaces import Workspace as Workspace
from .scope import CurrentNameScope

_log_operators.register()
C = _import_c_extension
Blobs = C.blobs
Predictor = C.Predictor
CurrentWorkspace = C.current_workspace
GetNameScope = CurrentNameScope
RegisteredOperators = C.registered_operators
RootFolder = C.root_folder
StringifyNetName = GetNetName
SwitchWorkspace = C.switch_workspace
Workspaces = C.workspaces

has_gpu_support = has_cuda_support = has_hip_support = has_fbgemm = is_asan = False
GpuDeviceType = caffe2_pb2.CUDA


def NumGpuDevices() -> int:
    return 0


NumCudaDevices = NumGpuDevices

# ---- Workspaces ----


def GlobalInit(args: Iterable[str]) -> None:
    """New workspaces follow these flags, and no others count.

    --caffe2_omp_num_threads=N, --tazza_backends=LIST and --tazza_memory_limit=BYTES
    """
    for arg in args:
        key, _, value = arg.lstrip("-").partition("=")
        _workspaces.flags[key] = value


def ResetWorkspace(root_folder: str | None = None) -> bool:
    """Drops every blob and net. `root_folder` is where Save and Load find relative paths."""
    if root_folder is not None:
        os.makedirs(root_folder, exist_ok=True)
    return C.reset_workspace(RootFolder() if root_folder is None else os.fspath(root_folder))


@contextmanager
def WorkspaceGuard(workspace_name: str) -> Iterator[None]:
    """Switches to a workspace, which is made if need be, and back."""
    previous = CurrentWorkspace()
    SwitchWorkspace(workspace_name, True)
    try:
        yield
    finally:
        SwitchWorkspace(previous)


# ---- Blobs ----


def _blob(name: object) -> _blobs.Blob:
    return _blobs.Blob(Workspace.current._address(name))


def HasBlob(name: object) -> bool:
    return Workspace.current.has_blob(name)


def CreateBlob(name: object) -> bool:
    Workspace.current.create_blob(name)
    return True


def ResetBlob(name: object) -> None:
    """Empties it."""
    _blob(name).set(None)


def FeedBlob(name: object, arr: object, device_option: object = None) -> bool:
    """Copies in an array, a string, an Int8Tensor or a TensorProto."""
    return Workspace.current.feed_blob(name, arr)


def FetchBlob(name: object) -> Any:
    """A copy of a tensor, in which strings are bytes."""
    value = _blobs.fetch(Workspace.current._address(name))
    if isinstance(value, Int8Tensor):
        raise InvalidType(f"{name} is an Int8 blob: use FetchInt8Blob")
    return value


def FetchBlobs(names: Iterable[object]) -> list[Any]:
    return [FetchBlob(name) for name in names]


def FetchInt8Blob(name: object) -> Int8Tensor:
    return Int8Tensor(*Workspace.current.fetch_int8_blob(name))


def FetchInt8BlobRealVal(name: object) -> NDArray[np.float32]:
    codes, scale, zero_point = FetchInt8Blob(name)
    return (codes.astype(np.int32) - zero_point).astype(np.float32) * np.float32(scale)


def GetBlobSizeBytes(name: object) -> int:
    """Of a tensor of numbers; otherwise 0."""
    blob = _blob(name)
    if blob.dtype is None or blob.dtype.kind == "O":
        return 0
    return blob.dtype.itemsize * int(np.prod(blob.shape or ()))


def SerializeBlob(name: object) -> bytes:
    return _blob(name).serialize()


def DeserializeBlob(name: object, serialized: bytes) -> None:
    Workspace.current.create_blob(name).deserialize(serialized)


class _BlobDict(MutableMapping[Any, Any]):
    """The current workspace's blobs."""

    def __getitem__(self, name: object) -> Any:
        return FetchBlob(name)

    def __setitem__(self, name: object, value: object) -> None:
        FeedBlob(name, value)

    def __delitem__(self, name: object) -> None:
        if not Workspace.current.remove_blob(name):
            raise KeyError(name)

    def __contains__(self, name: object) -> bool:
        return HasBlob(name)

    def __iter__(self) -> Iterator[str]:
        return iter(Blobs())

    def __len__(self) -> int:
        return len(Blobs())


blobs = _BlobDict()

# ---- Operators and nets ----


def RunOperatorOnce(operator: object) -> bool:
    _core.workspace_run(Workspace.current._handle, StringifyProto(operator), False)
    return True


def RunOperatorsOnce(operators: Iterable[object]) -> bool:
    return all(map(RunOperatorOnce, operators))


def CreateOperator(operator: object) -> Operator:
    """Checks an OperatorDef once, for many runs."""
    return Workspace.current.create_operator(operator)


def RunOperatorMultiple(operator: object, num_runs: int) -> bool:
    created = CreateOperator(operator)
    for _ in range(num_runs):
        created.run()
    return True


def RunNetOnce(net: object) -> bool:
    _core.workspace_run(Workspace.current._handle, StringifyProto(net), True)
    return True


def CreateNet(
    net: object, overwrite: bool = False, input_blobs: Iterable[object] | None = None
) -> bool:
    """Prepares a net for RunNet. `input_blobs` are inputs that will be fed later."""
    for name in input_blobs or ():
        CreateBlob(name)
    Workspace.current.create_net(net, overwrite)
    return True


def RunNet(name: object, num_iter: int = 1, allow_fail: bool = False) -> bool:
    """Runs a net that CreateNet has prepared. An operator's error is raised in any case."""
    net = Workspace.current._net(name)
    for _ in range(num_iter):
        net.run()
    return True


def RunNetAsync(name: object, stream: Stream) -> Event:
    """Queues a run of a net that CreateNet has prepared."""
    return Workspace.current._net(name).run_async(stream)


def BenchmarkNet(
    name: object, warmup_runs: int, main_runs: int, run_individual: bool
) -> list[float]:
    """Prints and returns the milliseconds of a run and, if asked, of each operator."""
    return _timing.benchmark(Workspace.current._net(name), warmup_runs, main_runs, run_individual)


def BenchmarkNetOnce(name: object) -> float:
    """The microseconds of one run."""
    start = time.perf_counter()
    RunNet(name)
    return (time.perf_counter() - start) * 1e6


def _plan_def(plan_or_step: Any) -> caffe2_pb2.PlanDef:
    if not hasattr(plan_or_step, "Substeps"):
        return caffe2_pb2.PlanDef.FromString(StringifyProto(plan_or_step))
    nets = [net.Proto() for net in plan_or_step.Nets()]
    return caffe2_pb2.PlanDef(network=nets, execution_step=[plan_or_step.Proto()])


def RunPlan(plan_or_step: object) -> bool:
    Workspace.current.run(_plan_def(plan_or_step))
    return True


class RunPlanInBackground:
    def __init__(self, plan_or_step: object) -> None:
        executor = ThreadPoolExecutor(1)
        self._future = executor.submit(Workspace.current.run, _plan_def(plan_or_step))
        executor.shutdown(wait=False)

    def is_done(self) -> bool:
        return self._future.done()

    def is_succeeded(self) -> bool:
        """Waits for the plan."""
        return self._future.exception() is None


def InferShapesAndTypes(
    nets: Iterable[object],
    blob_dimensions: Mapping[Any, Sequence[int]] | None = None,
    nets_proto: bool = False,
    blob_types: Mapping[Any, int] | None = None,
) -> tuple[dict[str, list[int]], dict[str, int]]:
    """The shape and the DataType of each blob that can be told without a run.

    It starts from `blob_dimensions`, whose types default to float, or else from the workspace.
    """
    if blob_types is not None and blob_types.keys() != (blob_dimensions or {}).keys():
        raise InvalidArgument("blob_types and blob_dimensions name different blobs")
    numbers = {kind: _core.element_type(np.empty(0, t)) for kind, t in _blobs.DTYPES.items()}
    given = []
    for name, dims in (blob_dimensions or {}).items():
        dtype = _blobs.dtype_of((blob_types or {}).get(name, caffe2_pb2.TensorProto.FLOAT))
        sizes = np.array(dims, np.int64).tobytes()
        given.append((StringifyBlobName(name), _core.element_type(np.empty(0, dtype)), sizes))
    start = Workspace.current if blob_dimensions is None else Workspace()
    found = _core.workspace_infer(start._handle, tuple(map(StringifyProto, nets)), tuple(given))
    kinds = {number: kind for kind, number in numbers.items()}
    known = [entry for entry in found if min(entry[2], default=0) >= 0]
    shapes = {name: list(dims) for name, _, dims in known}
    return shapes, {name: kinds.get(number, 0) for name, number, _ in known}


# ---- Immediate mode, in which core.CreateOperator also runs each operator that it makes ----

_immediate: Workspace | None = None


def IsImmediate() -> bool:
    return _immediate is not None


def StartImmediate(i_know: bool = False) -> None:
    global _immediate
    _immediate = Workspace()


def StopImmediate() -> None:
    global _immediate
    _immediate = None


def _immediate_workspace() -> Workspace:
    if _immediate is None:
        raise InvalidArgument("immediate mode is off: call StartImmediate first")
    return _immediate


def ImmediateBlobs() -> list[str]:
    return _immediate_workspace()._names()


def RunOperatorImmediate(op: caffe2_pb2.OperatorDef) -> None:
    _immediate_workspace().run(op)


def FeedImmediate(name: object, arr: object, device_option: object = None) -> bool:
    return _immediate_workspace().feed_blob(name, arr)


def FetchImmediate(name: object) -> Any:
    return _immediate_workspace().fetch_blob(name)
