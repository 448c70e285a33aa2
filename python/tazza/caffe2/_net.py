"""Net: builds a NetDef an operator at a time."""

from __future__ import annotations

import copy
import functools
import itertools
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from . import caffe2_pb2, workspace
from ._backward import BackwardPass
from ._blob_reference import BlobReference, ScopedBlobReference, ScopedName, references
from ._checks import expect
from ._gradients import GradientSlice
from ._operator_def import CreateOperator, DataType, rename_in_net
from ._python_operator import register_function
from ._registry import check_operator, operator_names
from ._ssa import get_op_ids_in_path, get_ssa, get_undefined_blobs
from .utils import MakeArgument

RemapFunctions = Mapping[str, Callable[[caffe2_pb2.OperatorDef, str, Mapping[Any, Any]], object]]

_FILLERS = {
    "int32": "GivenTensorIntFill",
    "int64": "GivenTensorInt64Fill",
    "bool": "GivenTensorBoolFill",
}


def variants(name: str, joint: str, first: int) -> Iterator[str]:
    """`name`, and then `name` with each number from `first` on."""
    yield name
    yield from (f"{name}{joint}{number}" for number in itertools.count(first))


def claim_name(candidates: Iterable[str], taken: set[str]) -> str:
    name = next(name for name in candidates if name not in taken)
    taken.add(name)
    return name


class Net:
    """Every operator is a method: `net.FC([x, w, b], "y", axis=1)` returns the output `y`.

    Outputs may be names, a count, or left out. A net that takes a used name gets a number after it.
    """

    _net_names_used: ClassVar[set[str]] = set()

    def __init__(self, name_or_proto: str | caffe2_pb2.NetDef, inplace: bool = False) -> None:
        if isinstance(name_or_proto, caffe2_pb2.NetDef):
            self._net = name_or_proto if inplace else copy.deepcopy(name_or_proto)
        else:
            self._net = caffe2_pb2.NetDef(name=name_or_proto)
        self._defined: set[str] | None = None
        self._reserved: set[str] = set()
        self._attributes: defaultdict[str, list[Any]] = defaultdict(list)
        numbered = re.compile(re.escape(self._net.name) + r"_blob_(\d+)")
        matches = filter(None, map(numbered.fullmatch, self._defined_names()))
        self._next_number = max((int(match[1]) + 1 for match in matches), default=0)
        self._net.name = claim_name(variants(self._net.name, "_", 1), Net._net_names_used)

    def Name(self) -> str:
        return str(self._net.name)

    def __str__(self) -> str:
        return self.Name()

    def Proto(self) -> caffe2_pb2.NetDef:
        """The NetDef itself, which the caller may edit."""
        self._defined = None
        return self._net

    # ---- Blobs ----

    def _defined_names(self) -> set[str]:
        if self._defined is None:
            written = (name for op in self._net.op for name in op.output)
            self._defined = {*self._net.external_input, *written}
        return self._defined

    def BlobIsDefined(self, blob: object) -> bool:
        """Whether it is an external input, or an operator writes it."""
        return str(blob) in self._defined_names()

    def UsesBlob(self, blob: object) -> bool:
        """Whether it is an external input, or an operator reads it."""
        return self.is_external_input(blob) or any(str(blob) in op.input for op in self._net.op)

    def UsedBlobNames(self) -> set[str]:
        read = (name for op in self._net.op for name in op.input)
        return {*self._defined_names(), *read, *self._net.external_output}

    def GetBlobRef(self, blob_name: object) -> BlobReference:
        if not self.BlobIsDefined(blob_name):
            raise KeyError(f"net {self} does not define the blob {blob_name}")
        return BlobReference(blob_name, self)

    def NextName(self, prefix: str | None = None, output_id: int | None = None) -> str:
        """A name that the net does not define yet."""
        if not prefix:
            self._next_number += 1
            return f"{self}_blob_{self._next_number - 1}"
        ending = "" if output_id is None else f":{output_id}"
        names = (name + ending for name in variants(f"{self}/{prefix}", "_", 2))
        return next(name for name in names if not self.BlobIsDefined(ScopedName(name)))

    def NextBlob(self, prefix: object = "unnamed") -> BlobReference:
        """A blob that is neither defined nor was handed out before."""
        free = itertools.filterfalse(self.BlobIsDefined, variants(str(prefix), "_auto_", 0))
        return BlobReference(claim_name(free, self._reserved))

    def NextScopedBlob(self, prefix: str = "unnamed") -> BlobReference:
        return self.NextBlob(ScopedName(prefix))

    # ---- Inputs and outputs ----

    def is_external_input(self, blob: object) -> bool:
        return str(blob) in self._net.external_input

    @property
    def external_inputs(self) -> list[BlobReference]:
        return [BlobReference(name) for name in self._net.external_input]

    @property
    def external_outputs(self) -> list[BlobReference]:
        return [BlobReference(name) for name in self._net.external_output]

    def AddExternalInput(self, *inputs: object) -> Any:
        """Returns a BlobReference, or a list of them for several inputs."""
        expect(inputs, "expected at least one input")
        names = [str(BlobReference(blob)) for blob in inputs]
        for i, name in enumerate(names):
            repeated = self.is_external_input(name) or name in names[:i]
            expect(not repeated, f"net {self} already has the input {name}")
        self._net.external_input.extend(names)
        self._defined_names().update(names)
        added = [BlobReference(name) for name in names]
        return added if len(added) > 1 else added[0]

    def AddExternalOutput(self, *outputs: BlobReference) -> None:
        for blob in outputs:
            expect(isinstance(blob, BlobReference), f"found {blob!r}; expected a BlobReference")
            expect(self.BlobIsDefined(blob), f"net {self} does not define the blob {blob}")
        self._net.external_output.extend(map(str, outputs))

    AddExternalInputs = AddExternalInput
    AddExternalOutputs = AddExternalOutput

    def AddScopedExternalInputs(self, *inputs: str) -> list[BlobReference]:
        return references(self.AddExternalInput(*map(ScopedName, inputs)))

    def AddScopedExternalOutputs(self, *outputs: str) -> None:
        self.AddExternalOutput(*map(ScopedBlobReference, outputs))

    # ---- Operators ----

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        if op_type.startswith("_"):
            raise AttributeError(op_type)
        check_operator(op_type)
        return functools.partial(self._add, op_type)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *operator_names()})

    def _add(self, op_type: str, /, inputs: object, outputs: object = None, **kwargs: Any) -> Any:
        read = references(inputs)
        if outputs is None:
            outputs = self.NextName(op_type)
        elif isinstance(outputs, int):
            outputs = [self.NextName(op_type, i) for i in range(outputs)]
        written = references(outputs, self)
        op = CreateOperator(op_type, read, written, **kwargs)
        defined = self._defined_names()
        for name in op.input:
            if name not in defined:
                self._net.external_input.append(name)
                defined.add(name)
        self.extend_ops([op])
        results = tuple(BlobReference(blob, self) for blob in written)
        return results if len(results) > 1 else results[0] if results else None

    def extend_ops(self, new_ops: Iterable[caffe2_pb2.OperatorDef]) -> None:
        for op in list(new_ops):
            self._net.op.append(op)
            self._defined_names().update(op.output)

    def insert_op_at_idx(self, op: caffe2_pb2.OperatorDef, op_idx: int) -> None:
        expect(op_idx >= 0, f"found position {op_idx}; expected one from 0 on")
        self.Proto().op.insert(op_idx, op)
        self._net.external_input.extend(name for name in op.input if not self.BlobIsDefined(name))
        self._defined = None

    def Const(self, array: Any, blob_out: object = None, dtype: DTypeLike | None = None) -> Any:
        """Adds a filler that writes `array`. Types that have no filler become float32."""
        if isinstance(array, bool):
            return self.ConstantFill([], blob_out or 1, dtype=DataType.BOOL, value=array)
        values = np.asarray(array, dtype)
        if values.dtype.kind in "OSU":
            filler = "GivenTensorStringFill"
        elif not (filler := _FILLERS.get(values.dtype.name, "")):
            filler, values = "GivenTensorFill", values.astype(np.float32)
        return self._add(filler, [], blob_out or 1, shape=values.shape, values=values)

    def Python(
        self,
        f: Any,
        grad_f: Any = None,
        python_func_type: Callable[[Any], Any] | None = None,
        pass_workspace: bool = False,
        grad_output_indices: Sequence[int] | None = None,
        grad_input_indices: Sequence[int] | None = None,
    ) -> Callable[..., Any]:
        """`net.Python(f)(inputs, outputs)` adds an operator that calls `f(inputs, outputs)`.

        Both are lists of tensors with `data` and `shape`; an output is set by `feed(array)`, or by
        `reshape(shape)` and writing to `data`. `pass_workspace` adds the workspace as a third
        argument. `f` may be a tuple `(builder, args, kwargs)`, whose result is the function.
        `grad_f` gets the inputs, the outputs and their gradients, and sets the inputs' gradients.
        """
        return functools.partial(
            self._add,
            "Python",
            grad_output_indices=grad_output_indices or [],
            grad_input_indices=grad_input_indices or [],
            token=register_function(f, grad_f, python_func_type, pass_workspace),
        )

    def AddGradientOperators(self, ys: Any, skip: int = 0) -> dict[Any, Any]:
        """Appends the backward pass of the operators from position `skip` on.

        `ys` lists the losses, or maps blobs to the blobs that hold their gradients. The result maps
        each blob that has a gradient to that: a BlobReference, or a GradientSlice of two.
        """
        positions = range(len(self._net.op))[skip:]
        backward = BackwardPass(self._net.op[skip:])
        gradients = backward.run(ys)
        for position, op in backward.copies:
            self.Proto().op.insert(positions[position], op)
        if self._net.external_input:  # a net that declares inputs must declare them all
            seeds = get_undefined_blobs(get_ssa(caffe2_pb2.NetDef(op=backward.ops))[0])
            self._net.external_input.extend(sorted(seeds - self.UsedBlobNames()))
            self._defined = None
        self.extend_ops(backward.ops)
        for op in backward.ops if workspace.IsImmediate() else ():
            workspace.RunOperatorImmediate(op)
        return gradients

    def DeduplicateGradientSlices(self, g: GradientSlice, aggregator: str = "sum") -> GradientSlice:
        """One row for each distinct index: the sum or the mean of its rows."""
        if aggregator.lower() not in ("sum", "mean"):
            raise ValueError(f'found aggregator={aggregator!r}; expected "sum" or "mean"')
        indices, ids = self.Unique([g.indices], 2)
        reduction = f"UnsortedSegment{aggregator.capitalize()}"
        return GradientSlice(indices, self._add(reduction, [g.values, ids], 1))

    def AddArgument(self, arg_name: str, arg_value: object) -> None:
        self._net.arg.append(MakeArgument(arg_name, arg_value))

    def set_rand_seed(
        self, seed: int = 100, sequence_seed: bool = True, seed_on_op_def: bool = False
    ) -> None:
        """Seeds each operator with `seed`, varied by its position or else by its definition."""
        expect(not (sequence_seed and seed_on_op_def), "seed_on_op_def needs sequence_seed=False")
        for position, op in enumerate(self._net.op):
            if seed_on_op_def:
                op.device_option.random_seed = zlib.crc32(op.SerializeToString(), seed)
            else:
                op.device_option.random_seed = seed + position * sequence_seed

    def RunAllOnGPU(self, gpu_id: int = 0, use_cudnn: bool = False) -> None:
        """Marks the net for a GPU, for the sake of the file that it is saved to."""
        device = caffe2_pb2.DeviceOption(device_type=caffe2_pb2.CUDA, device_id=gpu_id)
        self._net.device_option.CopyFrom(device)
        for op in self._net.op if use_cudnn else ():
            op.engine = "CUDNN"

    # ---- Whole nets ----

    def AppendNet(self, net: Net, device_option: caffe2_pb2.DeviceOption = None) -> Net:
        """Adds another net's operators, inputs and outputs, and returns this net."""
        expect(isinstance(net, Net), f"found {type(net).__name__}; expected a Net")
        ours, theirs = self._net, net._net
        ours.external_input.extend([x for x in theirs.external_input if not self.BlobIsDefined(x)])
        ours.external_output.extend(
            [y for y in theirs.external_output if y not in ours.external_output]
        )
        first = len(ours.op)
        self.Proto().op.extend(list(theirs.op))
        for op in ours.op[first:] if device_option is not None else ():
            op.device_option.CopyFrom(device_option)
        return self

    def Clone(
        self,
        name: str,
        blob_remap: Mapping[Any, Any] | None = None,
        op_id_mask: Iterable[int] | None = None,
        remap_funcs: RemapFunctions | None = None,
        keep_schema: bool = True,
        update_external_list: bool = False,
    ) -> Net:
        """A copy with blobs renamed, and with only the operators at the positions in `op_id_mask`.

        `update_external_list` declares as inputs what is read before it is written, and as outputs
        what is written and never read.
        """
        proto = copy.deepcopy(self._net)
        proto.name = name
        if op_id_mask is not None:
            del proto.op[:]
            proto.op.extend(self._net.op[position] for position in op_id_mask)
        if blob_remap:
            rename_in_net(proto, blob_remap)
        for op in proto.op:
            if remap_funcs and op.type in remap_funcs:
                remap_funcs[op.type](op, name and f"{name}/", blob_remap or {})
        if update_external_list:
            ssa, _ = get_ssa(proto)
            read = [version for inputs, _ in ssa for version in inputs]
            inner = {blob for blob, version in read if version}
            written = (blob for op in proto.op for blob in op.output)
            proto.external_input[:] = list(dict.fromkeys(b for b, version in read if not version))
            proto.external_output[:] = list(dict.fromkeys(b for b in written if b not in inner))
        clone = Net(proto, inplace=True)
        clone._attributes.update((key, list(items)) for key, items in self._attributes.items())
        return clone

    def ClonePartial(
        self,
        name: str,
        inputs: Any,
        outputs: Sequence[object],
        remap_funcs: RemapFunctions | None = None,
    ) -> tuple[Net, list[BlobReference]]:
        """The operators that lead from `inputs` to `outputs` as a new net, and its outputs.

        `inputs` lists blobs, or maps them to new names. What the net writes goes under `name/`.
        """
        pairs = inputs.items() if isinstance(inputs, Mapping) else inputs
        pairs = [item if isinstance(item, tuple) else (item, item) for item in pairs]
        given = {str(old): str(new) for old, new in pairs}
        for blob in outputs:
            expect(self.BlobIsDefined(blob), f"net {self} does not define the blob {blob}")
        ssa, latest = get_ssa(self._net, dict.fromkeys(given, 0))
        kept = get_op_ids_in_path(ssa, latest, given, outputs)
        expect(
            set(kept).isdisjoint(get_op_ids_in_path(ssa, latest, [], given)),
            "an operator that the outputs need also leads to one of the inputs",
        )
        outside = sorted(get_undefined_blobs([ssa[position] for position in kept]) - given.keys())
        prefix = name and f"{name}/"
        renames = {blob: prefix + blob for blob in latest.keys() - outside} | given
        clone = self.Clone(name, renames, kept, remap_funcs)
        clone.Proto().external_input[:] = [*given.values(), *outside]
        clone.Proto().external_output[:] = [renames.get(blob, blob) for blob in map(str, outputs)]
        return clone, [clone.GetBlobRef(blob) for blob in clone._net.external_output]

    def add_attribute(self, name: str, obj: object) -> None:
        """Keeps a Python object with the net. It is not part of the NetDef."""
        self._attributes[name].append(obj)

    def get_attributes(self, name: str) -> list[Any]:
        return self._attributes.get(name, [])

    # ---- Observers, on the net that workspace.CreateNet made from this one ----

    def AddObserver(self, observer_type: Any) -> Any:
        """Attaches "TimeObserver", or an Observer of your own, and returns it."""
        return workspace.C.add_observer_to_net(self.Name(), observer_type)

    def RemoveObserver(self, observer: Any) -> None:
        workspace.C.remove_observer_from_net(self.Name(), observer)

    def NumObservers(self) -> int:
        return workspace.C.num_observers_on_net(self.Name())
