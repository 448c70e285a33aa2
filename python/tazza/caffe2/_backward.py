"""The backward pass of a list of operators: which gradient operators, on which blobs."""

from __future__ import annotations

import copy
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from . import caffe2_pb2
from ._blob_reference import BlobReference
from ._gradients import (
    Gradient,
    GradientSlice,
    Made,
    Maker,
    OperatorDef,
    beside,
    densified,
    gradient_of,
    makers,
    plain,
)
from ._ssa import Version, get_ssa, get_undefined_blobs
from .utils import ArgsToDict

BRANCHES = ("then_net", "else_net")
# Their gradients do without the values of an input that the output has replaced.
_SPARING_INPUTS = frozenset(("Add", "Sub", "Div"))


def _blobs(gradient: Gradient) -> Sequence[str]:
    return [gradient] if isinstance(gradient, str) else gradient or ()


def _reference(gradient: Gradient) -> Any:
    if isinstance(gradient, GradientSlice):
        return GradientSlice(*map(BlobReference, gradient))
    return BlobReference(gradient)


def _with_implied_inputs(op: OperatorDef) -> OperatorDef:
    """An If also depends on what its branches read, and on the outputs that one leaves alone."""
    if op.type != "If":
        return op
    full = copy.deepcopy(op)
    arguments = ArgsToDict(op.arg)
    for branch in (arguments.get(name, caffe2_pb2.NetDef()) for name in BRANCHES):
        ssa, latest = get_ssa(caffe2_pb2.NetDef(op=map(_with_implied_inputs, branch.op)))
        implied = get_undefined_blobs(ssa) | {blob for blob in op.output if not latest.get(blob)}
        full.input.extend(sorted(implied.difference(full.input)))
    return full


class BackwardPass:
    """Walks back once. A blob has a gradient for each version, summed over all that read it."""

    def __init__(self, operators: Iterable[OperatorDef]) -> None:
        self.forward = [_with_implied_inputs(op) for op in operators]
        self.ssa, self.latest = get_ssa(caffe2_pb2.NetDef(op=self.forward))
        self.ops: list[OperatorDef] = []
        # What must run before a forward operator, to keep an input that it overwrites; last first.
        self.copies: list[tuple[int, OperatorDef]] = []
        self._terms: defaultdict[Version, list[Gradient]] = defaultdict(list)
        self._found: dict[str, Gradient] = {}
        self._holders: Counter[str] = Counter()  # of each blob, among the terms and the found

    def run(self, ys: Any) -> dict[BlobReference, Any]:
        """Fills `ops`, and gives the gradient of the earliest version of each blob that has one."""
        if isinstance(ys, (str, bytes, BlobReference)) or not isinstance(ys, Iterable):
            raise TypeError(f"found {ys!r}; expected a list of blobs, or a dict of their gradients")
        for y, seed in (ys if isinstance(ys, Mapping) else dict.fromkeys(ys)).items():
            self._seed(str(BlobReference(y)), plain(seed))
        first_readers = {v: p for p, (read, _) in reversed([*enumerate(self.ssa)]) for v in read}
        self._refuse_orphans({blob for blob, _ in (*first_readers, *self._terms)})
        for position in reversed(range(len(self.forward))):
            self._step_back(position)
            for version in dict.fromkeys(self.ssa[position][0]):
                if first_readers[version] == position and version in self._terms:
                    self._settle(version, self.forward[position])
        return {BlobReference(blob): _reference(found) for blob, found in self._found.items()}

    def initial_gradient(self, blob: str) -> Gradient:
        """After `run`, that of the value which the blob had before the first operator."""
        return self._terms.get((blob, 0), [None])[0]

    def refuse_copies(self) -> None:
        """For a caller that cannot add to the forward operators."""
        for position, op in self.copies[:1]:
            raise RuntimeError(
                f"the gradient of operator {position}, {self.forward[position].type}, needs"
                f" {op.input[0]}, which it overwrites: give its output another name"
            )

    # ---- Names ----

    def _hold(self, gradients: Iterable[Gradient], change: int) -> None:
        for gradient in gradients:
            for blob in _blobs(gradient):
                self._holders[blob] += change

    def _free_name(self, name: str) -> str:
        others = (f"_{name}_autosplit_{number}" for number in itertools.count())
        return next(n for n in itertools.chain([name], others) if not self._holders[n])

    def _add_term(self, version: Version, gradient: Gradient) -> None:
        self._terms[version].append(gradient)
        self._hold([gradient], 1)

    def _report(self, blob: str, gradient: Gradient) -> None:
        self._hold([self._found.pop(blob, None)], -1)
        self._hold([gradient], 1)
        if gradient:
            self._found[blob] = gradient

    def _rename_output(self, ops: list[OperatorDef], name: str, claimed: set[Any]) -> str:
        """Moves a gradient that `ops` write to a blob in which no other is waiting."""
        for n in reversed(range(len(ops))):
            for k, output in enumerate(ops[n].output):
                if output == name and (n, k) not in claimed:
                    claimed.add((n, k))
                    ops[n].output[k] = free = self._free_name(name)
                    for later in ops[n + 1 :]:
                        later.input[:] = [free if blob == name else blob for blob in later.input]
                    return free
        return name

    # ---- Steps ----

    def _seed(self, y: str, seed: Gradient) -> None:
        if y not in self.latest:
            raise KeyError(f"cannot differentiate {y}: no operator reads or writes it")
        if not seed:
            writer = next((op for op in reversed(self.forward) if y in op.output), OperatorDef())
            seed = f"{y}_autogen_grad"
            self.ops.append(beside(writer, "ConstantFill", [y], [seed], value=1.0))
        self._add_term((y, self.latest[y]), seed)
        self._report(y, seed)

    def _refuse_orphans(self, used: set[str]) -> None:
        for op in self.forward:
            if op.type == "StopGradient" and not used.issuperset(op.output):
                raise ValueError(
                    f"nothing reads {op.output[0]}, so its StopGradient stops nothing:"
                    " give it its input as its output"
                )

    def _step_back(self, position: int) -> None:
        op, (read, written) = self.forward[position], self.ssa[position]
        given = [self._terms.pop(version, [None])[0] for version in written]
        if not any(given):
            return
        ops, gradients = self._gradient_of(position, given)
        if len(gradients) != len(read):
            raise Exception(f"{op.type} has {len(read)} inputs, but {len(gradients)} gradients")
        self._check_versions(position, ops, gradients, given)
        for blob, gradient in zip(op.input, gradients, strict=True):
            if gradient or blob in op.output:
                self._report(blob, None)
        # Only the gradient of an operator that works in place may do so too.
        in_place = [g for blob, g in zip(op.output, given, strict=True) if blob in op.input]
        self._hold(in_place, -1)
        claimed: set[Any] = set()
        for version, gradient in zip(read, gradients, strict=True):
            if isinstance(gradient, GradientSlice):
                values = self._rename_output(ops, gradient.values, claimed)
                self._add_term(version, gradient._replace(values=values))
            elif gradient:
                self._add_term(version, self._rename_output(ops, gradient, claimed))
        self._hold(in_place, 1)
        self._hold(given, -1)
        self.ops += ops

    def _gradient_of(self, position: int, given: list[Gradient]) -> Made:
        op, (read, _) = self.forward[position], self.ssa[position]
        lost = () if op.type in _SPARING_INPUTS else set(op.output)
        copies = {blob: f"{blob}_version_{number}" for blob, number in read if blob in lost}
        ops, gradients = gradient_of(op, given, [copies.get(blob, blob) for blob in op.input])
        for blob, name in copies.items():
            if any(name in made.input for made in ops):
                self.copies.append(
                    (position, OperatorDef(type="Copy", input=[blob], output=[name]))
                )
        return ops, gradients

    def _check_versions(
        self, position: int, ops: list[OperatorDef], results: list[Gradient], given: list[Gradient]
    ) -> None:
        """The forward blobs that a gradient reads must still be as its operator left them."""
        op, (read, written) = self.forward[position], self.ssa[position]
        versions = dict(read + written)
        local = {blob for gradient in given for blob in _blobs(gradient)}
        needed = [g.indices for g in results if isinstance(g, GradientSlice)]
        for made in ops:
            needed += [blob for blob in made.input if blob not in local]
            local.update(made.output)
        for blob in needed:
            if blob in versions and versions[blob] != self.latest[blob]:
                raise RuntimeError(
                    f"the gradient of operator {position}, {op.type}, needs a version of {blob}"
                    " that a later operator overwrites: give that one's output another name"
                )

    def _settle(self, version: Version, reader: OperatorDef) -> None:
        """Leaves one term, once all have come."""
        blob, terms = version[0], self._terms.pop(version)
        self._report(blob, None)
        if all(isinstance(term, GradientSlice) for term in terms):
            total = self._join(blob, terms, reader)
        else:
            total = self._add_up(blob, terms, reader)
        self._add_term(version, total)
        self._report(blob, total)

    def _join(self, blob: str, terms: list[Any], reader: OperatorDef) -> Gradient:
        joined: GradientSlice = terms[0]
        if len(terms) > 1:
            names = (self._free_name(f"{blob}_grad_{part}_concat") for part in joined._fields)
            joined = GradientSlice(*names)
            for name, parts in zip(joined, zip(*terms, strict=True), strict=True):
                self.ops.append(beside(reader, "Concat", parts, [name, f"{name}_split"], axis=0))
        self._hold(terms, -1)
        return joined

    def _add_up(self, blob: str, terms: list[Any], reader: OperatorDef) -> Gradient:
        for i, term in enumerate(terms):
            if isinstance(term, GradientSlice):
                terms[i] = self._free_name(f"{blob}_grad")
                self.ops.append(densified(reader, blob, term, terms[i]))
                self._hold([terms[i]], 1)
                self._hold([term], -1)
        if len(terms) == 1:
            self._hold(terms, -1)
            return str(terms[0])
        # Sum works in place only on its first input.
        terms.sort(key=lambda term: term != f"{blob}_grad")
        self._hold(terms[:1], -1)
        total = self._free_name(f"{blob}_grad")
        self._hold(terms[1:], -1)
        self.ops.append(beside(reader, "Sum", terms, [total]))
        return total


class GradientRegistry:
    @staticmethod
    def RegisterGradient(op_type: str) -> Callable[[Maker], Maker]:
        """Decorates `f(op, output_gradients) -> (operators, input_gradients)`, for an operator that
        has no gradient of its own."""

        def register(maker: Maker) -> Maker:
            makers[op_type] = maker
            return maker

        return register

    @staticmethod
    def GetGradientForOp(op: OperatorDef, g_output: Sequence[Any]) -> Made:
        return gradient_of(op, g_output)

    @staticmethod
    def GetBackwardPass(
        operators: Iterable[OperatorDef], ys: Any, ys_generate_gradient: bool = False
    ) -> tuple[list[OperatorDef], dict[BlobReference, Any]]:
        backward = BackwardPass(operators)
        gradients = backward.run(ys)
        backward.refuse_copies()
        return backward.ops, gradients
