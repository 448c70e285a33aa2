"""Runs single Caffe2 operators on arrays."""

import numpy as np

from tazza.caffe2 import core, workspace

RNG = np.random.default_rng(0)


def noise(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def step(name, inputs, outputs, **arguments):
    workspace.RunOperatorOnce(core.CreateOperator(name, inputs, outputs, **arguments))


def run(name, inputs, outputs="y", **arguments):
    """The inputs are x0, x1, ...; `outputs` has names with spaces between. One comes back bare."""
    workspace.ResetWorkspace()
    names = [f"x{i}" for i in range(len(inputs))]
    for blob, array in zip(names, inputs, strict=True):
        workspace.FeedBlob(blob, array)
    step(name, names, outputs.split(), **arguments)
    results = [workspace.FetchBlob(blob) for blob in outputs.split()]
    return results if len(results) > 1 else results[0]


def floats(*arrays):
    return [np.asarray(array, np.float32) for array in arrays]
