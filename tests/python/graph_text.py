"""Models in ONNX's text form, and a check of every way that Tazza can run one."""

import numpy as np
import onnx.parser
from support import assert_close, run_tazza

import tazza


def parse(text, opset=21, **initializers):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> {text}')
    for name, array in initializers.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return model


def run_plain(model, feeds):
    """On the reference kernels, with nothing folded or fused."""
    options = tazza.SessionOptions()
    options.graph_optimization_level = tazza.GraphOptimizationLevel.ORT_DISABLE_ALL
    return run_tazza(model, feeds, sess_options=options, backends=["ref"])


def check_every_way(model, feeds, expected, tolerance=None):
    assert_close(run_plain(model, feeds), expected, tolerance)
    assert_close(run_tazza(model, feeds, backends=["ref"]), expected, tolerance)
    assert_close(run_tazza(model, feeds), expected, tolerance)


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)
