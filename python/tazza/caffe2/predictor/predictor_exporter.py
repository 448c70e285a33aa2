"""Saves a net and its parameters as one database, and loads that into the workspace."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..._errors import InvalidModel
from .. import caffe2_pb2, core, scope, workspace
from .._checks import expect

# The blobs under which Caffe2 keeps the nets, and the database while it loads.
_NETS, _READER = core.BlobReference("!!META_NET_DEF"), core.BlobReference("!!PREDICTOR_DBREADER")
_ROLES = ("GLOBAL_INIT_NET_TYPE", "PREDICT_INIT_NET_TYPE", "PREDICT_NET_TYPE")  # in running order


@dataclass
class PredictorExportMeta:
    """What to save. The inputs and outputs need `shapes`, unless they are in the workspace."""

    predict_net: Any
    parameters: Sequence[Any]
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    shapes: Mapping[Any, Sequence[int]] | None = None
    name: str = ""
    extra_init_net: core.Net | None = None
    global_init_net: core.Net | None = None
    net_type: str | None = None
    num_workers: int | None = None

    def __post_init__(self) -> None:
        if isinstance(self.predict_net, core.Net):
            self.predict_net = self.predict_net.Proto()
        self.parameters, self.inputs, self.outputs = (
            [str(blob) for blob in blobs] for blobs in (self.parameters, self.inputs, self.outputs)
        )
        both = set(self.parameters) & {*self.inputs, *self.outputs}
        expect(not both, f"parameters cannot also be inputs or outputs: {sorted(both)}")


def _nets(meta: PredictorExportMeta) -> list[caffe2_pb2.NetDef]:
    load, fill = core.Net("global-init"), core.Net("predict-init")
    with scope.EmptyNameScope(), scope.EmptyDeviceScope():
        load.Load(_READER, list(meta.parameters))
        for blob in dict.fromkeys([*meta.inputs, *meta.outputs]):
            shape = (meta.shapes or {}).get(blob)
            shape = workspace.FetchBlob(blob).shape if shape is None else shape
            fill.ConstantFill([], blob, shape=shape, value=0.0)
    for net, extra in (load, meta.global_init_net), (fill, meta.extra_init_net):
        if extra is not None:
            net.AppendNet(extra)
    predict = caffe2_pb2.NetDef(
        name=meta.predict_net.name or "predict",
        op=meta.predict_net.op,
        arg=meta.predict_net.arg,
        type=meta.net_type,
        num_workers=meta.num_workers,
        external_input=[*meta.inputs, *meta.parameters],
        external_output=meta.outputs,
    )
    return [load.Proto(), fill.Proto(), predict]


def get_meta_net_def(predictor_export_meta: PredictorExportMeta) -> caffe2_pb2.MetaNetDef:
    meta = predictor_export_meta
    ending = meta.name and f"_{meta.name}"
    whole = caffe2_pb2.MetaNetDef()
    for role, net in zip(_ROLES, _nets(meta), strict=True):
        whole.nets.add(key=role + ending, value=net)
    for role in ("parameters", "inputs", "outputs"):
        whole.blobs.add(key=f"{role.upper()}_BLOB_TYPE{ending}", value=getattr(meta, role))
    return whole


def save_to_db(
    db_type: str, db_destination: str, predictor_export_meta: PredictorExportMeta, **kwargs: Any
) -> None:
    workspace.FeedBlob(_NETS, get_meta_net_def(predictor_export_meta).SerializeToString())
    blobs = [_NETS, *map(core.BlobReference, predictor_export_meta.parameters)]
    kwargs |= {"db": str(db_destination), "db_type": db_type, "absolute_path": True}
    workspace.RunOperatorOnce(core.CreateOperator("Save", blobs, [], **kwargs))


def load_from_db(
    filename: str, db_type: str, device_option: caffe2_pb2.DeviceOption = None
) -> caffe2_pb2.MetaNetDef:
    """Opens the database and returns its nets, whose operators take `device_option` if given."""
    workspace.RunOperatorOnce(
        core.CreateOperator("CreateDB", [], _READER, db=str(filename), db_type=db_type)
    )
    workspace.RunOperatorOnce(core.CreateOperator("Load", _READER, _NETS))
    whole = caffe2_pb2.MetaNetDef.FromString(workspace.FetchBlob(_NETS))
    if device := device_option or scope.CurrentDeviceScope():
        for op in (op for entry in whole.nets for op in entry.value.op):
            op.device_option.CopyFrom(device)
    return whole


def prepare_prediction_net(
    filename: str, db_type: str, device_option: caffe2_pb2.DeviceOption = None
) -> core.Net:
    """Loads the parameters, and returns the net, which is ready for workspace.RunNet."""
    nets = {entry.key: entry.value for entry in load_from_db(filename, db_type, device_option).nets}
    if not nets.keys() >= set(_ROLES):
        raise InvalidModel(f"{filename}: found the nets {sorted(nets)}; expected {_ROLES}")
    load, fill, predict = (nets[role] for role in _ROLES)
    workspace.RunNetOnce(load)
    workspace.RunNetOnce(fill)
    net = core.Net(predict)
    workspace.CreateNet(net)
    return net
