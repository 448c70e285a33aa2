"""Caffe2's Python API on Tazza: `from tazza.caffe2 import core, workspace`.

The modules have the names of those in `caffe2.python`, and `caffe2_pb2` is among them.
`python -m tazza.caffe2 script.py` runs a script that imports them from `caffe2`.
"""

from ._aliases import install

__all__ = ["install"]
