"""Tazza: a small, fast neural-network engine. `import tazza as ort` runs ONNX Runtime code."""

from ._core import __version__
from .binding import IOBinding, OrtValue
from .environment import (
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
from .errors import (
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
from .observers import Observer, Span
from .options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from .session import InferenceSession, ModelMetadata, NodeArg
from .streams import Event, Stream, Task

__all__ = [
    "Cancelled",
    "Error",
    "Event",
    "ExecutionMode",
    "ExecutionOrder",
    "FileError",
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
    "RunOptions",
    "SessionOptions",
    "Span",
    "Stream",
    "Task",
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
