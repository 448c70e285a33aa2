"""The gradients of If and Do: operators of the same type, whose nets are backward passes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from . import caffe2_pb2
from ._backward import BRANCHES, BackwardPass
from ._gradients import (
    Gradient,
    GradientSlice,
    Made,
    OperatorDef,
    beside,
    dense_gradient,
    densified,
    makers,
)
from ._operator_def import rename_in_operator
from ._ssa import get_ssa, get_undefined_blobs
from .utils import ArgsToDict


def _seeds(op: OperatorDef, given: list[Gradient], ops: list[OperatorDef]) -> dict[str, str]:
    return {op.output[i]: dense_gradient(op, i, g, ops) for i, g in enumerate(given) if g}


def _read(ops: Iterable[OperatorDef]) -> list[str]:
    return sorted(get_undefined_blobs(get_ssa(caffe2_pb2.NetDef(op=ops))[0]))


def _body_gradient(
    op: OperatorDef, body: Any, seeds: Mapping[str, str], wanted: Iterable[str], prefix: str
) -> tuple[list[OperatorDef], dict[str, str]]:
    """Operators that write only blobs under the prefix, and the gradients of what is wanted."""
    backward = BackwardPass(body.op)
    stand_ins = {y: f"{prefix}{y}_seed" for y in seeds if y in backward.latest}
    backward.run(stand_ins)
    backward.refuse_copies()
    ops, found = backward.ops, {}
    for blob in wanted:
        gradient = backward.initial_gradient(blob) if blob in backward.latest else seeds.get(blob)
        if isinstance(gradient, GradientSlice):
            ops.append(densified(op, blob, gradient, gradient := f"{blob}_grad_dense"))
        if gradient:
            found[blob] = gradient
    # Of the forward blobs, only scopes are written again.
    renames = {y: prefix + y for made in ops for y in made.output if y not in backward.latest}
    found = {blob: renames.get(g, g) if blob in backward.latest else g for blob, g in found.items()}
    given = {stand_in: seeds[y] for y, stand_in in stand_ins.items()}
    for made in ops:
        rename_in_operator(made, renames | given)
    return ops, {blob: given.get(gradient, gradient) for blob, gradient in found.items()}


def _publish(op: OperatorDef, results: Mapping[str, str], ops: list[OperatorDef]) -> Made:
    """The names in a net cannot change any more, but those of copies can."""
    ops += [beside(op, "Copy", [result], [f"{blob}_grad"]) for blob, result in results.items()]
    firsts = [blob in results and blob not in op.input[:i] for i, blob in enumerate(op.input)]
    return ops, [f"{x}_grad" if first else None for x, first in zip(op.input, firsts, strict=True)]


def _if(op: OperatorDef, given: list[Gradient]) -> Made:
    ops: list[OperatorDef] = []
    seeds, arguments = _seeds(op, given, ops), ArgsToDict(op.arg)
    prefix = f"{next(iter(seeds))}_if/"
    passes = [
        _body_gradient(op, arguments.get(name, caffe2_pb2.NetDef()), seeds, op.input, prefix)
        for name in BRANCHES
    ]
    results = {blob: f"{prefix}{blob}_result" for _, found in passes for blob in found}
    for body, found in passes:
        body += [
            beside(op, "Copy", [found[blob]], [result])
            if blob in found
            else beside(op, "ConstantFill", [blob], [result], value=0.0)
            for blob, result in results.items()
        ]
    nets = {
        name: caffe2_pb2.NetDef(name=f"{name}_grad", op=body)
        for name, (body, _) in zip(BRANCHES, passes, strict=True)
    }
    outer = {*op.input, *op.output, *seeds.values()}
    read = [blob for body, _ in passes for blob in _read(body) if blob in outer]
    inputs = list(dict.fromkeys([op.input[0], *read]))
    ops.append(beside(op, "If", inputs, list(results.values()), **nets))
    return _publish(op, results, ops)


def _do(op: OperatorDef, given: list[Gradient]) -> Made:
    ops: list[OperatorDef] = []
    arguments, scope = ArgsToDict(op.arg), op.output[-1]
    blobs = [*op.input[:-1], *op.output[:-1]]
    bindings = zip(arguments["inner_blobs"], arguments["outer_blobs_idx"], strict=True)
    outer = {name.decode(): blobs[index] for name, index in bindings}
    inner = {blob: name for name, blob in outer.items()}
    seeds = {inner[y]: f"given/{seed}" for y, seed in _seeds(op, given, ops).items()}
    outer |= {name: name.removeprefix("given/") for name in seeds.values()}
    wanted = [inner[blob] for blob in op.input[:-1]]
    body, found = _body_gradient(op, arguments["net"], seeds, wanted, "gradient/")
    results = {outer[name]: f"{scope}/{outer[name]}_result" for name in found}
    body += [beside(op, "Copy", [found[name]], [results[outer[name]]]) for name in found]
    bound = [name for name in _read(body) if name in outer]
    made = beside(
        op,
        "Do",
        [*(outer[name] for name in bound), scope],
        [*results.values(), scope],
        net=caffe2_pb2.NetDef(name=f"{arguments['net'].name}_grad", op=body),
        inner_blobs=[*bound, *results.values()],
        outer_blobs_idx=list(range(len(bound) + len(results))),
        saved_fwd_blobs=[name for name in _read(body) if name not in outer],
    )
    return _publish(op, results, [*ops, made])


def register() -> None:
    makers.update(If=_if, Do=_do)
