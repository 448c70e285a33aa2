"""Tazza under ONNX Runtime's name. `tazza.onnxruntime` puts this package on the path."""

import pkgutil
import sys

import tazza
from tazza import capi

# Graph needs NumPy, and is not ONNX Runtime's.
globals().update({name: getattr(tazza, name) for name in tazza.__all__ if name != "Graph"})
sys.modules[f"{__name__}.capi"] = capi

# The release whose interface Tazza follows. Programs compare it with the one that they need.
__version__ = "1.32.0"

# The tools of an installed ONNX Runtime, such as its quantiser, are plain Python and run on Tazza.
__path__ = pkgutil.extend_path(__path__, __name__)
