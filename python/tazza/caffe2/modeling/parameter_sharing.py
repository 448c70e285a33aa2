"""Lets the layers under one name scope use the parameters of those under another."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from .. import scope
from .._checks import expect


class ParameterSharingContext:
    def __init__(self) -> None:
        self._layers: list[Mapping[str, str]] = []

    def add_scope_overrides(self, shared_scopes: Mapping[str, str]) -> None:
        self._layers.append(shared_scopes)

    def pop(self) -> None:
        self._layers.pop()

    def _resolve(self, path: str) -> str:
        """Replaces the longest leading part that is shared, and resolves its replacement too."""
        shared = {old: new for layer in self._layers for old, new in layer.items()}
        lead = max(filter(path.startswith, shared), key=len, default=None)
        if lead is None or shared[lead] == lead:
            return path
        return self._resolve(shared[lead]) + path[len(lead) :]

    def get_parameter_name(self, name: str) -> str:
        """The full name of a parameter that is created in the current scope."""
        return self._resolve(scope.CurrentNameScope()) + name


parameter_sharing_context = ParameterSharingContext()


@contextmanager
def ParameterSharing(shared_scopes: Mapping[str, str]) -> Iterator[None]:
    """With `{"b": "a"}`, parameters created under `b/` are those under `a/`."""

    def path(name: str) -> str:
        full = scope.CurrentNameScope() + name
        return full if not full or full.endswith("/") else full + "/"

    for old, new in shared_scopes.items():
        expect(not path(new).startswith(path(old)), f"{old!r} cannot share with its part {new!r}")
    parameter_sharing_context.add_scope_overrides(
        {path(old): path(new) for old, new in shared_scopes.items()}
    )
    try:
        yield
    finally:
        parameter_sharing_context.pop()
