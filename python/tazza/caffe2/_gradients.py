"""The gradient operators of one operator, from the forms in its schema."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from . import caffe2_pb2
from ._registry import OpSchema
from .utils import ArgsToDict, MakeArgument

OperatorDef: TypeAlias = caffe2_pb2.OperatorDef


class GradientSlice(NamedTuple):
    """A sparse gradient: the rows that it has, and their values."""

    indices: Any
    values: Any


Gradient = str | GradientSlice | None
Made = tuple[list[OperatorDef], list[Gradient]]  # the operators, and a gradient for each input
Maker = Callable[[OperatorDef, list[Any]], tuple[Any, Sequence[Any]]]

makers: dict[str, Maker] = {}  # for the operators whose schemas have no forms


def beside(
    op: OperatorDef, op_type: str, inputs: Sequence[str], outputs: Sequence[str], **arguments: Any
) -> OperatorDef:
    """An operator for the backward pass, on the device of `op`."""
    made = OperatorDef(type=op_type, name="", input=inputs, output=outputs)
    made.arg.extend(MakeArgument(*item) for item in arguments.items() if item[1] is not None)
    if op.HasField("device_option"):
        made.device_option.CopyFrom(op.device_option)
    return made


def _heir_of(
    op: OperatorDef, op_type: str, inputs: Sequence[str], outputs: Sequence[str], **arguments: Any
) -> OperatorDef:
    """The same, with the engine and the other arguments of `op`."""
    made = beside(op, op_type, inputs, outputs, **arguments)
    made.is_gradient_op = True
    made.arg.extend(arg for arg in op.arg if arg.name not in arguments)
    if op.HasField("engine"):
        made.engine = op.engine
    return made


def densified(op: OperatorDef, blob: str, gradient: GradientSlice, name: str) -> OperatorDef:
    return beside(op, "BatchGatherGradient", [blob, *gradient], [name], axis=0)


def dense_gradient(op: OperatorDef, index: int, given: Gradient, ops: list[OperatorDef]) -> str:
    """The gradient of an output, after adding to `ops` what turns none or a sparse one dense."""
    if isinstance(given, str):
        return given
    blob = op.output[index]
    name = f"{blob}_grad_dense"
    zeros = beside(op, "ConstantFill", [blob], [name], value=0.0)
    ops.append(densified(op, blob, given, name) if given else zeros)
    return name


# ---- Forms, such as "W_grad, X_grad = ConvGradient(X, W, Y_grad, no_bias=1) if flag" ----


class _Operand(NamedTuple):
    is_output: bool
    positions: slice
    is_gradient: bool
    rows: _Operand | None  # the indices of a sparse gradient


class _Form(NamedTuple):
    targets: list[_Operand | None]  # None is a blob that plays no part
    op_type: str | None
    sources: list[_Operand]
    arguments: dict[str, int | None]
    flag: str | None


_LINE = re.compile(r"(.+) = (?:(\w+)\((.*)\)|(\w+))(?: if (\w+))?")


@functools.cache
def _forms(op_type: str) -> list[_Form] | None:
    """None if the schema has none, and an empty list if the gradient ends here."""
    schema = OpSchema.get(op_type)
    if not schema or not (lines := schema.gradient_forms):
        return None
    places = {"*inputs": (False, slice(None)), "*outputs": (True, slice(None))}
    places["*even_inputs"] = (False, slice(0, None, 2))
    places["*odd_inputs"] = (False, slice(1, None, 2))
    for is_output, operands in ((True, schema.output_desc), (False, schema.input_desc)):
        places |= {name: (is_output, slice(i, i + 1)) for i, (name, _) in enumerate(operands)}

    def operand(text: str) -> _Operand:
        name, _, rows = text.rstrip("]").partition("[")
        place = places[name.removesuffix("_grad")]
        return _Operand(*place, name.endswith("_grad"), operand(rows) if rows else None)

    def form(targets: str, op_type: str | None, listed: str, passed: str, flag: str) -> _Form:
        items = [item.partition("=") for item in (listed or passed).split(", ")]
        return _Form(
            [None if text == "_" else operand(text) for text in targets.split(", ")],
            op_type,
            [operand(name) for name, _, value in items if not value],
            {name: None if value == "None" else int(value) for name, _, value in items if value},
            flag,
        )

    return [form(*match.groups()) for match in map(_LINE.fullmatch, lines) if match]


def _positions(op: OperatorDef, operand: _Operand) -> range:
    return range(len(op.output if operand.is_output else op.input))[operand.positions]


def _fits(op: OperatorDef, form: _Form) -> bool:
    flagged = not form.flag or any(arg.name == form.flag and arg.i for arg in op.arg)
    return flagged and all(_positions(op, o) for o in (*form.targets, *form.sources) if o)


def _apply(op: OperatorDef, form: _Form, given: list[Gradient], kept: Sequence[str]) -> Made:
    ops: list[OperatorDef] = []
    needed = [i for source in form.sources if source.is_gradient for i in _positions(op, source)]
    for i in set(range(len(given))).difference(needed):
        if given[i] and not any(given[k] for k in needed):
            raise Exception(f"{op.type} passes no gradient back from its output {op.output[i]}")
    read = [
        dense_gradient(op, i, given[i], ops)
        if source.is_gradient
        else (op.output if source.is_output else kept)[i]
        for source in form.sources
        for i in _positions(op, source)
    ]
    gradients: list[Gradient] = [None] * len(op.input)
    written: list[str] = []
    for target in form.targets:
        if not target:
            written.append(f"_{written[0]}_dims")
            continue
        for i in _positions(op, target):
            name = f"{op.input[i]}_grad{'_values' if target.rows else ''}"
            written.append(name if form.op_type else read[0])
            indices = target.rows and op.input[target.rows.positions.start]
            gradients[i] = GradientSlice(indices, written[-1]) if indices else written[-1]
    if form.op_type:
        ops.append(_heir_of(op, form.op_type, read, written, **form.arguments))
    return ops, gradients


def plain(gradient: Any) -> Gradient:
    """With names in place of BlobReferences."""
    if isinstance(gradient, tuple):
        return GradientSlice(*map(str, gradient))
    return None if gradient is None else str(gradient)


def gradient_of(op: OperatorDef, given: Sequence[Any], kept: Sequence[str] = ()) -> Made:
    """`given` has the gradient of each output, or None. `kept` is where to read the inputs."""
    forms = _forms(op.type)
    if forms is None and op.type in makers:
        ops, gradients = makers[op.type](op, [plain(gradient) for gradient in given])
        listed = ops if isinstance(ops, list) else [] if ops is None else [ops]
        return listed, [plain(gradient) for gradient in gradients]
    if forms == [] or not op.input:
        return [], [None] * len(op.input)
    for form in forms or ():
        if _fits(op, form):
            return _apply(op, form, [plain(g) for g in given], kept or op.input)
    blobs = f"{op.type}({', '.join(op.input)}) -> ({', '.join(op.output)})"
    reason = (
        "it lacks an operand of its schema that its gradient reads"
        if forms
        else "it has no gradient"
    )
    raise Exception(f"cannot differentiate {blobs}: {reason}")


# ---- Gradients that compute their arguments ----


def _one_heir(op: OperatorDef, given: list[Gradient], **arguments: Any) -> Made:
    ops: list[OperatorDef] = []
    read, name = dense_gradient(op, 0, given[0], ops), f"{op.input[0]}_grad"
    return [*ops, _heir_of(op, op.type, [read], [name], **arguments)], [name]


def _transpose(op: OperatorDef, given: list[Gradient]) -> Made:
    axes = ArgsToDict(op.arg).get("axes")
    return _one_heir(op, given, axes=np.argsort(axes).tolist() if axes else None)


def _cast(op: OperatorDef, given: list[Gradient]) -> Made:
    arguments = ArgsToDict(op.arg)
    if "from_type" not in arguments:
        raise Exception(
            f"cannot differentiate the Cast of {op.input[0]}: give it from_type, or follow it with"
            " StopGradient"
        )
    return _one_heir(op, given, to=arguments["from_type"], from_type=arguments.get("to"))


def _python(op: OperatorDef, given: list[Gradient]) -> Made:
    """The function gets the inputs, the outputs and the outputs' gradients."""
    arguments = ArgsToDict(op.arg)
    ops: list[OperatorDef] = []
    sources = arguments.get("grad_output_indices") or range(len(op.output))
    targets = arguments.get("grad_input_indices") or range(len(op.input))
    read = [*op.input, *op.output, *(dense_gradient(op, i, given[i], ops) for i in sources)]
    names = {i: f"{op.input[i]}_grad" for i in targets}
    ops.append(_heir_of(op, "PythonGradient", read, list(names.values())))
    return ops, [names.get(i) for i in range(len(op.input))]


makers.update(Transpose=_transpose, Cast=_cast, Python=_python)
