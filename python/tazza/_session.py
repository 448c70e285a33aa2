"""InferenceSession, with ONNX Runtime's interface. Its `run` is in the extension."""

from __future__ import annotations

import os
import warnings

from . import _core
from ._arguments import count_of, encode_name, encode_path, read_model, settings_of
from ._binding import IOBinding, OrtValue
from ._device import absence
from ._environment import GPU_PROVIDERS, PROVIDER
from ._errors import InvalidArgument, InvalidType
from ._observers import Observable
from ._options import GraphOptimizationLevel, RunOptions, SessionOptions
from ._streams import Event, Stream, Task, stream_handle

TYPE_CHECKING = False  # typing takes longer to import than this whole package
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping, Sequence
    from typing import Any

    from ._arguments import Path
    from .graph import Graph

    Providers = Sequence[str | tuple[str, Mapping[str, Any]]]

_WEIGHTS_FOLDER_ENTRY = "session.model_external_initializers_file_folder_path"


class NodeArg:
    """An input or output. A dimension is a size, a name, or None if nothing is known of it.

    `quantization` is None, or the (scale, zero_point) by which an element q of a quantised tensor
    stands for `scale * (q - zero_point)`.
    """

    def __init__(
        self,
        name: str,
        type: str,
        shape: list[int | str | None],
        quantization: tuple[float, int] | None = None,
    ) -> None:
        self.name = name
        self.type = type
        self.shape = shape
        self.quantization = quantization

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


class ModelMetadata:
    """What a model's file says about itself."""

    def __init__(self, model: _core.Model) -> None:
        self.producer_name = _core.model_property(model, "producer_name")
        self.domain = _core.model_property(model, "domain")
        self.description = _core.model_property(model, "description")
        self.graph_name = _core.model_property(model, "graph_name")
        self.graph_description = _core.model_property(model, "graph_description")
        self.version = int(_core.model_property(model, "version") or 0)
        keys = _core.model_property(model, "signatures")
        self.signatures = keys.split(",") if keys else []
        self.custom_metadata_map = dict(_core.model_metadata(model))


class Placement:
    """Where a node runs. `reason` says why each preferred back end did not take it, or is None."""

    def __init__(self, *fields: bytes | None) -> None:
        texts = [text and text.decode("utf-8", "surrogateescape") for text in fields]
        name, op, output, backend, reason = (text or None for text in texts)
        self.name = name
        self.op = op or ""
        self.output = output
        self.backend = backend or ""
        self.reason = reason

    def __repr__(self) -> str:
        return f"Placement({', '.join(f'{key}={value!r}' for key, value in vars(self).items())})"


def _warn_of_absences(placement: dict[str, int]) -> None:
    for name, steps in placement.items():
        if not steps and name.partition(":")[0] in ("cuda", "opencl") and (why := absence(name)):
            warnings.warn(f"{why}; the other back ends take over", stacklevel=3)


def _backends_for(
    providers: Providers | None, provider_options: Sequence[Mapping[str, Any]] | None
) -> list[str]:
    """The GPUs that come before the CPU. As in ONNX Runtime, a missing one is a warning."""
    devices = []
    for i, provider in enumerate([providers] if isinstance(providers, str) else providers or ()):
        listed = provider_options[i] if provider_options and i < len(provider_options) else {}
        name, settings = (provider, listed) if isinstance(provider, str) else provider
        if name == PROVIDER:
            break
        reason = ""
        if name in GPU_PROVIDERS:
            kind = GPU_PROVIDERS[name]
            device = f"{kind}:{(settings or {}).get('device_id', 0)}"
            if not (reason := absence(device)):
                devices.append(kind if device == f"{kind}:0" else device)
                continue
        message = f"{name} is not available, so the next provider or {PROVIDER} is used"
        warnings.warn(f"{message} ({reason})" if reason else message, stacklevel=3)
    return [*devices, "cpu"]


class InferenceSession(_core.Session, Observable):
    """A model, loaded and optimised for this machine. Many threads may run it at once.

    The positional parameters are ONNX Runtime's. Of the keywords,

    - `threads` defaults to the CPUs that affinity and the container's quota allow;
    - `backends` are in order of preference, by default those of `providers`, or `["cpu", "ref"]`;
    - `extra_outputs` names intermediate tensors, or their nodes, to have after the model's outputs;
    - `precision` is the arithmetic of float32 products, by default `"f32"`;
    - `map_weights` leaves large weights in the file, which must then stay unchanged;
    - `weights` is a checkpoint or a Caffe2 init net, as a path or as bytes;
    - `weights_folder` holds the external weights of a model that is given as bytes;
    - `plan_cache_size` is how many sets of input shapes keep their plan;
    - `memory_limit` is the most bytes that it may hold, with its runs and their outputs;
    - `signature` is the entry point of a TFLite model to read, by default its first subgraph;
    - `share_state` is a session whose variables of the same names this one uses;
    - the rest are ONNX Runtime's, and have no effect.
    """

    def __init__(
        self,
        path_or_bytes: Path | bytes | bytearray | memoryview | Graph,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        threads: int | None = None,
        backends: str | Sequence[Path] | None = None,
        extra_outputs: str | Iterable[str] = (),
        precision: str | None = None,
        map_weights: bool = False,
        weights: Path | bytes | bytearray | memoryview | None = None,
        weights_folder: Path | None = None,
        plan_cache_size: int = 0,
        memory_limit: int | None = None,
        signature: str | None = None,
        share_state: InferenceSession | None = None,
        disabled_optimizers: Iterable[str] | None = None,
        enable_fallback: bool = True,
        read_config_from_model: bool = False,
    ) -> None:
        options = SessionOptions() if sess_options is None else sess_options
        if not hasattr(options, "intra_op_num_threads"):
            raise InvalidType(f"sess_options: found {type(options)}; expected SessionOptions")
        if providers and backends is None:
            backends = _backends_for(providers, provider_options)
        if options.enable_profiling:
            warnings.warn(
                "enable_profiling has no effect: use `tazza bench --profile`", stacklevel=2
            )
        if threads is None:
            threads = max(options.intra_op_num_threads, 0)
        extra = [extra_outputs] if isinstance(extra_outputs, str) else extra_outputs
        level = int(options.graph_optimization_level)
        # ONNX Runtime's own SessionOptions, which are accepted too, have no private attributes.
        folder = weights_folder or getattr(options, "_entries", {}).get(_WEIGHTS_FOLDER_ENTRY)
        settings = settings_of(
            weights=weights,
            signature=signature,
            weights_folder=folder,
            threads=threads,
            backends=backends,
            precision=precision,
            memory_limit=memory_limit,
        )
        settings["plan_cache_size"] = count_of("plan_cache_size", plan_cache_size)
        settings["map_weights"] = map_weights
        settings["skip_optimization"] = level == GraphOptimizationLevel.ORT_DISABLE_ALL
        sizes = getattr(options, "_dimensions", {})

        def describe(port: _core._Port) -> NodeArg:
            name, type, shape, _, scale, zero_point = port
            quantization = (scale, zero_point) if scale else None
            return NodeArg(name, type, [sizes.get(size, size) for size in shape], quantization)

        if share_state is not None and not isinstance(share_state, InferenceSession):
            raise InvalidType(f"share_state: found {type(share_state)}; expected a session")
        shared = () if share_state is None else (share_state,)
        model = read_model(path_or_bytes, settings)
        inputs, outputs = self._open(model, settings, tuple(map(encode_name, extra)), *shared)
        if options.optimized_model_filepath:
            _core.save_model(model, encode_path(options.optimized_model_filepath))
        _warn_of_absences(self.placement())
        self._options = options
        self._model_path = (  # ONNX Runtime's name, which Optimum reads
            os.fspath(path_or_bytes) if isinstance(path_or_bytes, (str, os.PathLike)) else None
        )
        self._metadata = ModelMetadata(model)
        self._inputs = [describe(port) for port in inputs if not port[3]]
        self._initializers = [describe(port) for port in inputs if port[3]]
        self._outputs = [describe(port) for port in outputs]

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default."""
        return list(self._initializers)

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_session_options(self) -> SessionOptions:
        return self._options

    def placement(self, detailed: bool = False) -> Any:
        """How many steps each back end runs, as a dict; or a Placement for each node."""
        return [Placement(*row) for row in self._nodes()] if detailed else dict(self._placement())

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        """Runs on the bound inputs, and writes each bound output straight into its buffer."""
        names = tuple(iobinding._buffers)
        if not names:
            raise InvalidArgument("no output is bound")
        buffers = tuple(iobinding._buffers.values())
        results = self._run_into(names, iobinding._inputs, buffers, run_options)
        iobinding._results = dict(zip(names, results, strict=True))

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        results = self.run(output_names, input_dict_ort_values, run_options)
        return self._ort_values(output_names or [port.name for port in self._outputs], results)

    def _ort_values(self, names: Iterable[str], results: Iterable[Any]) -> list[OrtValue]:
        types = {port.name: port.type for port in self._outputs}
        return [OrtValue(result, types[name]) for name, result in zip(names, results, strict=True)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on a new thread, which then calls `callback(outputs, user_data, error_message)`."""
        import threading

        feed = dict(input_feed)

        def work() -> None:
            try:
                results, message = self.run(output_names, feed, run_options), ""
            except Exception as error:  # the caller waits for the callback, whatever went wrong
                results, message = [], str(error) or repr(error)
            callback(results, user_data, message)

        threading.Thread(target=work, name="tazza.run_async").start()

    def submit(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], stream: Stream
    ) -> Task:
        """Queues a run, which reads its inputs when it starts. The task's result is run's."""
        stream_handle(stream)
        feed = dict(input_feed)

        def work(event: Event) -> list[Any]:
            options = RunOptions()
            options._stop = event._handle
            return self.run(output_names, feed, options)

        return stream.call(work)

    def get_providers(self) -> list[str]:
        return list(self.get_provider_options())

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        providers = {kind: provider for provider, kind in GPU_PROVIDERS.items()}
        found = {}
        for backend, _ in self._placement():
            kind, _, number = backend.partition(":")
            if kind in providers and not absence(backend):
                found[providers[kind]] = {"device_id": number or "0"}
        return {**found, PROVIDER: {}}

    # ONNX Runtime's names, which InsightFace reads.
    _providers = property(get_providers)
    _provider_options = property(get_provider_options)

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Cannot move a session, which no longer has its model, and warns if asked to."""
        wanted = _backends_for(providers, provider_options)
        if providers and wanted != _backends_for(list(self.get_provider_options().items()), None):
            warnings.warn("set_providers has no effect: make a new session", stacklevel=2)

    def enable_fallback(self) -> None:
        """Has no effect: `backends` says what runs where."""

    def disable_fallback(self) -> None:
        """Has no effect: `backends` says what runs where."""

    def end_profiling(self) -> str:
        """The name of the profile's file, which is empty because none is written."""
        return ""
