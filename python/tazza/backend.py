"""Tazza behind the ``onnx.backend`` interface. This module needs the ``onnx`` package."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

from tazza import Error, InferenceSession
from tazza._device import absence

__all__ = [
    "TazzaBackend",
    "TazzaRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]

Model = onnx.ModelProto | bytes | str | os.PathLike[str]

# The interface passes a test's tolerances along with the keywords that are meant for a back end.
_NOT_FOR_SESSIONS = ("rtol", "atol")
_NEWEST_OPSETS = {"": 29, "ai.onnx.ml": 5}


class TazzaRep(BackendRep):
    """A model that is ready to run."""

    def __init__(self, session: InferenceSession) -> None:
        self.session = session
        self._inputs = [port.name for port in session.get_inputs()]
        self._inputs += [port.name for port in session.get_overridable_initializers()]
        self._outputs = namedtupledict("Outputs", [port.name for port in session.get_outputs()])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes the inputs by name or in order, or one array. Outputs index by place or name."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) > len(self._inputs):
                raise Error(f"got {len(values)} inputs, but the model has {len(self._inputs)}")
            inputs = dict(zip(self._inputs, values, strict=False))
        feeds = {k: np.asarray(v) if isinstance(v, np.generic) else v for k, v in inputs.items()}
        return self._outputs(*self.session.run(None, feeds))


def _type_of(value: Any) -> onnx.TypeProto:
    if isinstance(value, list):
        item = _type_of(value[0] if value else np.float32(0))
        item.tensor_type.ClearField("shape")
        return helper.make_sequence_type_proto(item)
    array = np.asarray(value)
    dtype = np.dtype(object) if array.dtype.kind in "SU" else array.dtype
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(dtype), array.shape)


class TazzaBackend(Backend):
    """Keywords, such as ``threads`` and ``backends``, go to ``InferenceSession``."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        kind = device.partition(":")[0]
        return kind == "CPU" or (kind == "CUDA" and not absence(device))

    @classmethod
    def is_compatible(cls, model: Model, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether ``prepare`` succeeds."""
        try:
            cls.prepare(model, device, **kwargs)
        except Error:
            return False
        return True

    @classmethod
    def prepare(cls, model: Model, device: str = "CPU", **kwargs: Any) -> TazzaRep:
        if not cls.supports_device(device):
            raise Error(f'device "{device}" is not supported; expected "CPU", or "CUDA" with a GPU')
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        options = {key: value for key, value in kwargs.items() if key not in _NOT_FOR_SESSIONS}
        if device.startswith("CUDA"):
            options.setdefault("backends", [device.lower(), "cpu"])
        return TazzaRep(InferenceSession(source, **options))

    @classmethod
    def run_model(
        cls, model: Model, inputs: Any, device: str = "CPU", **kwargs: Any
    ) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[Any, tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node at ``opset_version``, by default the newest. Outputs are inferred."""
        names = [name for name in node.input if name]
        feeds = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
        graph = helper.make_graph(
            [node],
            node.op_type,
            [helper.make_value_info(name, _type_of(value)) for name, value in feeds.items()],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        opset = kwargs.pop("opset_version", _NEWEST_OPSETS.get(node.domain, 1))
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid(node.domain, opset)])
        return cls.run_model(model, feeds, device, **kwargs)


supports_device = TazzaBackend.supports_device
is_compatible = TazzaBackend.is_compatible
prepare = TazzaBackend.prepare
run_model = TazzaBackend.run_model
run_node = TazzaBackend.run_node
