"""brew.cond and brew.loop, whose bodies keep their own blobs to themselves."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from . import caffe2_pb2
from ._checks import expect
from .core import BlobReference, DataType, Net, get_ssa, get_undefined_blobs
from .model_helper import ModelHelper


def _blobs(names: Iterable[object]) -> list[BlobReference]:
    return [BlobReference(name) for name in dict.fromkeys(names)]


class _Statement:
    """Gathers what the bodies of one If or While read and write outside themselves."""

    def __init__(self, net: Net, condition: object, visible: Iterable[object]) -> None:
        self.net = net
        self.visible = set(map(str, visible))
        self.read: list[object] = [str(condition)]
        self.written: list[object] = []

    def enclose(self, model: Any, label: str, repeats: bool = False) -> caffe2_pb2.NetDef:
        """A net of one Do, which runs the model's net in a scope of its own."""
        body = (model.net if isinstance(model, ModelHelper) else model).Proto()
        read = sorted(get_undefined_blobs(get_ssa(body)[0]))
        hidden = [name for name in read if name not in self.visible]
        expect(not hidden, f"net {body.name} reads {hidden}, which external_blobs does not list")
        written = sorted({name for op in body.op for name in op.output} & self.visible)
        if repeats:  # one round's results are the next one's inputs
            read = sorted({*read, *written})
        bound = sorted({*read, *written})
        inner_scope = self.net.NextScopedBlob(f"{self.net}/workspace_{label}")
        self.net.CreateScope([], inner_scope)
        inputs, outputs = _blobs([*read, inner_scope]), _blobs([*written, inner_scope])
        self.read += inputs
        self.written += outputs
        enclosure = Net(f"do_{label}")
        enclosure.Do(
            inputs,
            outputs,
            net=body,
            inner_blobs=bound,
            outer_blobs_idx=[(read + written).index(name) for name in bound],
            copy_external_blobs=repeats or None,
        )
        enclosure.AddExternalOutput(*outputs)
        return enclosure.Proto()

    def add(self, op_type: str, **bodies: caffe2_pb2.NetDef) -> None:
        getattr(self.net, op_type)(_blobs(self.read), _blobs(self.written), **bodies)
        self.net.AddExternalOutput(*_blobs(self.written))


def cond(
    model: ModelHelper,
    cond_blob: object,
    external_blobs: Sequence[object],
    then_model: ModelHelper,
    else_model: ModelHelper | None = None,
) -> None:
    """Runs one of two models, which may read and write `external_blobs`."""
    statement = _Statement(model.net, cond_blob, external_blobs)
    then_net = statement.enclose(then_model, "if_then")
    else_net = else_model and statement.enclose(else_model, "if_else")
    statement.add("If", then_net=then_net, else_net=else_net)


def loop(
    model: ModelHelper,
    cond_blob: object,
    external_blobs: Sequence[object],
    loop_model: ModelHelper,
    cond_model: ModelHelper | None = None,
) -> None:
    """Runs `loop_model` while `cond_blob`, which `cond_model` computes before each round, holds."""
    statement = _Statement(model.net, cond_blob, external_blobs)
    loop_net, cond_net = statement.enclose(loop_model, "loop_body", repeats=True), None
    if cond_model is not None:
        if str(cond_blob) not in statement.visible:
            model.net.ConstantFill([], BlobReference(cond_blob), dtype=DataType.BOOL, value=False)
            statement.visible.add(str(cond_blob))
        computed = any(str(cond_blob) in op.output for op in cond_model.Proto().op)
        expect(computed, f"cond_model does not write {cond_blob}")
        cond_net = statement.enclose(cond_model, "loop_cond")
    statement.add("While", loop_net=loop_net, cond_net=cond_net)
