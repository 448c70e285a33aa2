"""Initialisers: each adds to an init net the operator that gives a parameter its first value."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..core import BlobReference, DataType, Net, ScopedBlobReference
from .parameter_info import ParameterInfo

Filler = tuple[str, Mapping[str, Any]]  # an operator's type and arguments


class Initializer:
    """Fills with an operator, as in `Initializer("GaussianFill", std=0.01)`."""

    def __init__(self, operator_name: str | None = None, **kwargs: Any) -> None:
        self.operator_name = operator_name
        self.operator_kwargs: Mapping[str, Any] = kwargs

    def update(self, operator_name: str, kwargs: Mapping[str, Any]) -> None:
        if self.operator_name is not None:
            raise Exception(f"the initialiser already fills with {self.operator_name}")
        self.operator_name, self.operator_kwargs = operator_name, kwargs

    def _fill(self, blob: object, init_net: Net, shape: Sequence[int]) -> Any:
        filler = getattr(init_net, str(self.operator_name))
        return filler([], blob, shape=shape, **self.operator_kwargs)

    def create_param(self, param_name: Any, init_net: Net, shape: Sequence[int]) -> ParameterInfo:
        return ParameterInfo(None, self._fill(param_name, init_net, shape), shape=shape)


class ExternalInitializer:
    """For a parameter that is already in the workspace."""

    def create_param(self, param_name: Any, init_net: Net, shape: Sequence[int]) -> ParameterInfo:
        if isinstance(param_name, str):
            return ParameterInfo(None, ScopedBlobReference(param_name, init_net), shape=shape)
        if not isinstance(param_name, BlobReference):
            raise TypeError(f"found {param_name!r}; expected a parameter's name")
        return ParameterInfo(None, BlobReference(param_name, init_net), shape=shape)


class PseudoFP16Initializer(Initializer):
    """A float16 parameter, with a float32 copy for the optimiser."""

    def create_param(self, param_name: Any, init_net: Net, shape: Sequence[int]) -> ParameterInfo:
        wide = self._fill(param_name + "_fp32", init_net, shape)
        narrow = init_net.FloatToHalf(wide, param_name)
        return ParameterInfo(None, narrow, shape=shape, blob_copy={DataType.FLOAT: wide})


class ReversePseudoFP16Initializer(Initializer):
    """A float32 parameter, with a float16 copy."""

    def create_param(self, param_name: Any, init_net: Net, shape: Sequence[int]) -> ParameterInfo:
        wide = self._fill(param_name, init_net, shape)
        narrow = init_net.FloatToHalf(wide, param_name + "_fp16")
        return ParameterInfo(None, wide, shape=shape, blob_copy={DataType.FLOAT16: narrow})


def update_initializer(
    initializer_class: type[Initializer] | None,
    operator_name_and_kwargs: Filler | None,
    default_operator_name_and_kwargs: Filler,
) -> Initializer:
    """An instance of the class, by default Initializer, for a filler or else the default one."""
    name, arguments = operator_name_and_kwargs or default_operator_name_and_kwargs
    return (initializer_class or Initializer)(name, **arguments)
