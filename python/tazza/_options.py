"""ONNX Runtime's option objects. An attribute with no comment is accepted and has no effect."""

from __future__ import annotations

from enum import IntEnum

from . import _core
from ._errors import InvalidArgument, Unsupported


class GraphOptimizationLevel(IntEnum):
    """ORT_DISABLE_ALL runs the graph as it was written. The other levels optimise it fully."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class _Options:
    def __init__(self) -> None:
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self._entries: dict[str, str] = {}

    def _entry(self, key: str) -> str:
        if key not in self._entries:
            raise InvalidArgument(f"{type(self).__name__} has no entry {key!r}")
        return self._entries[key]


class SessionOptions(_Options):
    """Settings for an InferenceSession, whose own keywords take precedence."""

    def __init__(self) -> None:
        super().__init__()
        self.intra_op_num_threads = 0  # 0 uses the CPUs that affinity and the quota allow
        self.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL  # see that class
        self.optimized_model_filepath = ""  # receives the model as portable ONNX
        self.enable_cpu_mem_arena = True
        self.enable_mem_pattern = True
        self.enable_mem_reuse = True
        self.enable_profiling = False
        self.execution_mode = ExecutionMode.ORT_SEQUENTIAL
        self.execution_order = ExecutionOrder.DEFAULT
        self.inter_op_num_threads = 0
        self.profile_file_prefix = "onnxruntime_profile_"
        self.use_deterministic_compute = False
        self.use_per_session_threads = True
        self._dimensions: dict[str, int] = {}

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Only session.model_external_initializers_file_folder_path has an effect."""
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entry(key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Shows in get_inputs and get_outputs. Runs are specialised to their shapes in any case."""
        self._dimensions[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Has no effect: runs are specialised to their shapes in any case."""

    def add_initializer(self, name: str, value: object) -> None:
        raise Unsupported(f"cannot replace the initializer {name!r}; feed it as an input instead")

    def add_external_initializers(self, names: object, values: object) -> None:
        raise Unsupported("external weights are read from files; name their weights_folder instead")

    def register_custom_ops_library(self, path: str) -> None:
        raise Unsupported(
            f"cannot load {path}: ONNX Runtime's custom operators do not run in Tazza"
        )


class RunOptions(_Options):
    """Settings for one run."""

    def __init__(self) -> None:
        super().__init__()
        self.only_execute_path_to_fetches = False
        self._stop = _core.event_create()
        self._terminate = False

    @property
    def terminate(self) -> bool:
        """Setting it, from any thread, fails the runs that have these options with Cancelled."""
        return self._terminate

    @terminate.setter
    def terminate(self, stop: bool) -> None:
        if stop:
            _core.event_cancel(self._stop)
        elif self._terminate:
            self._stop = _core.event_create()  # runs in progress keep the old one, and still stop
        self._terminate = bool(stop)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return self._entry(key)
