""" "Python" and "PythonGradient", which call the functions that Net.Python keeps under a token."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

from .. import _core, operators
from .._errors import Escape, InvalidArgument
from ._blobs import TensorCPU
from ._workspaces import Workspace


class _Function(NamedTuple):
    forward: Any  # a function, or (builder, args, kwargs) to make one for each operator
    backward: Any
    pass_workspace: bool


_functions: dict[str, _Function] = {}
_numbers = itertools.count()


def register_function(
    f: Any, grad_f: Any, python_func_type: Callable[[Any], Any] | None, pass_workspace: bool
) -> str:
    """Keeps the functions for the rest of the process, and returns their token."""
    if python_func_type:
        pair = python_func_type(f)
        f, grad_f = pair.forward, pair.backward
    token = f"{getattr(f, '__name__', 'function')}:{next(_numbers)}"
    _functions[token] = _Function(f, grad_f, pass_workspace)
    return token


class _Call:
    def __init__(self, op: operators.Operator) -> None:
        token = op.argument("token", "")
        if token not in _functions:
            raise InvalidArgument(f"this process has registered no function as {token!r}")
        forward, backward, pass_workspace = _functions[token]
        if not (f := forward if op.type == "Python" else backward):
            raise InvalidArgument("Net.Python was given no grad_f")
        self.op = op
        self.function = f[0](*f[1], **f[2]) if isinstance(f, tuple) else f
        if pass_workspace:
            self.function = functools.partial(self.with_workspace, self.function)

    def with_workspace(self, function: Callable[..., object], *tensors: object) -> None:
        handle = _core.operator_workspace(self.op._handle)
        try:
            function(*tensors, Workspace._around(handle))
        finally:
            _core.expire(handle)

    def run(self) -> None:
        blobs = (*self.op.inputs, *self.op.outputs)
        tensors = {blob.name: TensorCPU(blob, buffered=True) for blob in blobs}
        inputs = [tensors[blob.name] for blob in self.op.inputs]
        outputs = [tensors[blob.name] for blob in self.op.outputs]
        try:
            self.function(inputs, outputs)
        except Exception as error:
            raise Escape(f"{type(error).__name__}: {error}") from error
        for tensor in outputs:
            tensor._flush()


operators._Type(_Call).register(
    "Python", (0, None), (0, None), "Calls a Python function; see Net.Python.", in_place=True
)
operators._Type(_Call).register(
    "PythonGradient", (0, None), (0, None), "Calls the grad_f of Net.Python.", in_place=True
)
