"""Where ONNX Runtime keeps its exceptions, for code that catches them by name."""

# Absolute, since this package is also imported as `onnxruntime.capi`.
from tazza.capi import onnxruntime_pybind11_state

__all__ = ["onnxruntime_pybind11_state"]
