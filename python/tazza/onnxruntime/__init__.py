"""Puts Tazza in the place of ONNX Runtime, for packages that import `onnxruntime` themselves."""

import os
import sys

# A folder on the path, unlike an import hook, reaches child processes too.
_SITE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "site")

__all__ = ["install"]


def install() -> None:
    """Makes `import onnxruntime` give Tazza from now on."""
    imported = sys.modules.get("onnxruntime")
    if imported and imported.InferenceSession is not sys.modules["tazza"].InferenceSession:
        raise ImportError("ONNX Runtime is already imported: call install() before that")
    if sys.path[:1] != [_SITE]:
        sys.path.insert(0, _SITE)
