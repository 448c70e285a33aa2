"""Turns a net and the parameters in a workspace into the usual pair of NetDefs."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import caffe2_pb2, core

_FILLERS = {
    "float32": "GivenTensorFill",
    "float64": "GivenTensorDoubleFill",
    "int32": "GivenTensorIntFill",
    "int64": "GivenTensorInt64Fill",
    "bool": "GivenTensorBoolFill",
    "object": "GivenTensorStringFill",
    "uint8": "GivenTensorByteStringToUInt8Fill",
}


def add_tensor(net: caffe2_pb2.NetDef, name: object, blob: NDArray[Any]) -> None:
    """Appends the filler that writes an array."""
    if blob.dtype.name not in _FILLERS:
        raise TypeError(f"no filler writes {name}, a tensor of {blob.dtype}")
    values = [blob.tobytes()] if blob.dtype == np.uint8 else blob
    output = core.BlobReference(name)
    net.op.append(
        core.CreateOperator(_FILLERS[blob.dtype.name], [], output, shape=blob.shape, values=values)
    )


def Export(
    workspace: Any, net: Any, params: Iterable[object]
) -> tuple[caffe2_pb2.NetDef, caffe2_pb2.NetDef]:
    """The init net and the predict net. The first also writes a placeholder for each input."""
    predict_net = copy.deepcopy(net.Proto() if isinstance(net, core.Net) else net)
    init_net = caffe2_pb2.NetDef()
    names = [str(param) for param in params]
    for name in names:
        add_tensor(init_net, name, workspace.FetchBlob(name))

    ssa, latest = core.get_ssa(predict_net)
    free = core.get_undefined_blobs(ssa).union(predict_net.external_input).difference(names)
    inputs = [name for name in latest if name in free]
    for name in inputs:
        add_tensor(init_net, name, np.zeros((1, 1), np.float32))
    predict_net.external_input[:] = inputs + names
    if not predict_net.external_output:
        read = {version for reads, _ in ssa for version in reads}
        unread = [name for name, count in latest.items() if count and (name, count) not in read]
        predict_net.external_output.extend(unread)
    return init_net, predict_net
