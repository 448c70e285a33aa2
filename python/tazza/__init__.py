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
from .options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from .session import InferenceSession, ModelMetadata, NodeArg

__all__ = [
    "Error",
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
    "OrtValue",
    "OutOfBounds",
    "OutOfMemory",
    "RunOptions",
    "SessionOptions",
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
