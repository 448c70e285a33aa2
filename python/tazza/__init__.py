"""Tazza: a small, fast neural-network engine. `import tazza as ort` runs ONNX Runtime code."""

from ._binding import IOBinding, OrtValue
from ._core import __version__
from ._environment import (
    disable_telemetry_events,
    enable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_build_info,
    get_device,
    get_version_string,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from ._errors import (
    Cancelled,
    Error,
    FileError,
    InvalidArgument,
    InvalidData,
    InvalidIndex,
    InvalidModel,
    InvalidShape,
    InvalidType,
    NoSuchFile,
    OutOfBounds,
    OutOfMemory,
    Unsupported,
)
from ._observers import Observer, Span
from ._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from ._session import InferenceSession, ModelMetadata, NodeArg, Placement
from ._streams import Event, Stream, Task
from ._trainer import Trainer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import capi as capi
    from .graph import Graph
else:

    def __getattr__(name):
        """Imports on first use what few programs need, and Graph, which needs NumPy."""
        if name == "capi":
            return __import__("tazza.capi", fromlist=["*"])
        if name != "Graph":
            raise AttributeError(f"module 'tazza' has no attribute {name!r}")
        from .graph import Graph

        return Graph


__all__ = [
    "Cancelled",
    "Error",
    "Event",
    "ExecutionMode",
    "ExecutionOrder",
    "FileError",
    "Graph",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgument",
    "InvalidData",
    "InvalidIndex",
    "InvalidModel",
    "InvalidShape",
    "InvalidType",
    "ModelMetadata",
    "NoSuchFile",
    "NodeArg",
    "Observer",
    "OrtValue",
    "OutOfBounds",
    "OutOfMemory",
    "Placement",
    "RunOptions",
    "SessionOptions",
    "Span",
    "Stream",
    "Task",
    "Trainer",
    "Unsupported",
    "__version__",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]
