"""ONNX Runtime's module-level functions. Tazza has no log or telemetry for them to configure."""

from ._core import __version__
from ._device import absence

PROVIDER = "CPUExecutionProvider"
GPU_PROVIDERS = {"CUDAExecutionProvider": "cuda", "OpenCLExecutionProvider": "opencl"}


def get_available_providers() -> list[str]:
    """OpenCL's is left out: programs pass this list on, and its device may be a slow one."""
    return [PROVIDER] if absence("cuda") else ["CUDAExecutionProvider", PROVIDER]


def get_all_providers() -> list[str]:
    return [*GPU_PROVIDERS, PROVIDER]


def get_device() -> str:
    return "CPU" if absence("cuda") else "GPU"


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"Tazza {__version__}"


def set_default_logger_severity(severity: int) -> None:
    """Has no effect."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """Has no effect."""


def enable_telemetry_events() -> None:
    """Has no effect."""


def disable_telemetry_events() -> None:
    """Has no effect."""


def preload_dlls(*args: object, **keywords: object) -> None:
    """Has no effect."""
