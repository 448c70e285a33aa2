"""Which operators there are, and their schemas."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator
from typing import NamedTuple

from .. import _core

_known: set[str] = set()  # an operator is never unregistered


def operator_names() -> list[str]:
    return sorted(set(_core.operator_names()))


def nearby_opnames(name: str) -> list[str]:
    return difflib.get_close_matches(name, operator_names())


def IsOperator(op_type: str) -> bool:
    if op_type not in _known and op_type.isprintable() and _core.operator_schema(op_type):
        _known.add(op_type)
    return op_type in _known


def check_operator(op_type: str) -> None:
    if not IsOperator(op_type):
        similar = " or ".join(nearby_opnames(op_type))
        hint = f"; did you mean {similar}?" if similar else ""
        raise AttributeError(f"{op_type} is not a registered operator{hint}")


class Argument(NamedTuple):
    name: str
    description: str
    required: bool


class OpSchema(NamedTuple):
    """`doc` is the whole entry that `tazza ops NAME` prints."""

    doc: str
    min_input: int
    max_input: int
    min_output: int
    max_output: int

    @staticmethod
    def get(op_type: str) -> OpSchema | None:
        fields = _core.operator_schema(op_type)
        return OpSchema(*fields) if fields else None

    @property
    def inf(self) -> int:
        """The count that stands for no limit."""
        return 2**31 - 1

    def num_inputs_allowed(self, count: int) -> bool:
        return self.min_input <= count <= self.max_input

    def num_outputs_allowed(self, count: int) -> bool:
        return self.min_output <= count <= self.max_output

    def num_inputs_outputs_allowed(self, inputs: int, outputs: int) -> bool:
        return self.num_inputs_allowed(inputs) and self.num_outputs_allowed(outputs)

    def CalculateOutput(self, input_count: int) -> int:
        """The number of outputs, or -1 if that is open."""
        return self.min_output if self.min_output == self.max_output else -1

    def _lines(self, title: str) -> Iterator[str]:
        found = re.search(rf"^{title}\n((?: .*\n)*)", self.doc, re.MULTILINE)
        return map(str.strip, (found[1] if found else "").splitlines())

    def _section(self, title: str) -> dict[str, str]:
        """Its lines, as in "a, b: text", by each of their names."""
        lines = (line.partition(": ") for line in self._lines(title))
        return {name: text for names, _, text in lines for name in names.split(", ")}

    def _operands(self, title: str) -> list[tuple[str, str]]:
        texts = self._section("Operands")
        return [(name, texts.get(name, kind)) for name, kind in self._section(title).items()]

    @property
    def input_desc(self) -> list[tuple[str, str]]:
        return self._operands("Inputs")

    @property
    def output_desc(self) -> list[tuple[str, str]]:
        return self._operands("Outputs")

    @property
    def gradient_forms(self) -> list[str]:
        return list(self._lines("Gradient"))

    @property
    def args(self) -> list[Argument]:
        described = self._section("Arguments").items()
        return [Argument(name, text, "required" in text) for name, text in described]
