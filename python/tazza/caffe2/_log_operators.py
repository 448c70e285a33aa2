"""Print and Summarize. They are here because the library itself never prints."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import numpy as np

from .. import operators
from .._errors import InvalidModel
from . import _import_c_extension

_C_TYPES = {"float32": "float", "float64": "double", "int32": "int", "int64": "long"}


class _Log:
    """With `to_file`, lines go to a file in the workspace's folder that is named after input 0."""

    suffix = ""

    def __init__(self, op: operators.Operator) -> None:
        self.runs, self.path = 0, None
        if op.argument("to_file", 0):
            name = op.inputs[0].name.lstrip("/") + self.suffix
            folder = Path(_import_c_extension.root_folder()).resolve()
            self.path = (folder / name).resolve()
            if not self.path.is_relative_to(folder):
                raise InvalidModel(f'the log "{name}" would be outside the workspace\'s folder')
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.write_text("")

    def write(self, line: str) -> None:
        if not self.path:
            print(line, file=sys.stderr)
            return
        with self.path.open("a", encoding="utf-8") as file:
            print(line, file=file)


class _Print(_Log):
    """Shows up to `limit` elements of a tensor, in every `every_n`th run, or logs them."""

    suffix = ".log"

    def __call__(self, op: operators.Operator, x: Any) -> None:
        self.runs += 1
        if (self.runs - 1) % max(op.argument("every_n", 1), 1):
            return
        x = np.asarray(x)
        shown = x.ravel()[: op.argument("limit", 0) or 1000].tolist()
        self.write(
            f"Tensor {op.inputs[0].name} of type {_C_TYPES.get(x.dtype.name, x.dtype.name)}."
            f" Dims: ({''.join(f'{size},' for size in x.shape)}): "
            + ",".join(f"{item:g}" if isinstance(item, float) else str(item) for item in shown)
        )


class _Summarize(_Log):
    """The minimum, maximum, mean and unbiased standard deviation of a tensor's elements."""

    suffix = ".summary"

    def __call__(self, op: operators.Operator, x: Any) -> Any:
        deviation = x.std(ddof=1, dtype=np.float64) if x.size > 1 else 0
        summary = np.array([x.min(), x.max(), x.mean(dtype=np.float64), deviation], np.float32)
        if self.path:
            self.write(" ".join(f"{number:g}" for number in summary))
        return summary


def register() -> None:
    operators.register("Print", outputs=0)(_Print)
    operators.register("Summarize", outputs=(0, 1))(_Summarize)
