"""Small models and data for `tazza train`, and the same training in NumPy."""

import json
import re
import struct
import subprocess

import numpy as np
import onnx
from command import tazza
from onnx import helper, numpy_helper
from support import COMMAND, make_model

RNG = np.random.default_rng(0)
X = RNG.standard_normal((24, 6)).astype(np.float32)
Y = RNG.integers(0, 3, len(X))
PLAIN = ("--optimizer", "sgd", "--lr", 0.5, "--epochs", 2, "--batch", 8, "--no-shuffle")


def first_weights(features, classes=3):
    rng = np.random.default_rng(1)
    return {
        "w": rng.standard_normal((features, classes)).astype(np.float32) / features,
        "b": np.zeros(classes, np.float32),
    }


def save_linear(folder, sample=(6,), classes=3, batch="N"):
    """y = flatten(x) w + b"""
    nodes = [helper.make_node("Flatten", ["x"], ["f"]), helper.make_node("Gemm", list("fwb"), "y")]
    weights = first_weights(int(np.prod(sample)), classes)
    model = make_model(nodes, {"x": ("float32", [batch, *sample])}, ["y"], weights)
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def save_network(folder, width=16):
    """Two layers, with Dropout between them."""
    rng = np.random.default_rng(2)
    nodes = [
        helper.make_node("MatMul", ["x", "w1"], ["a"]),
        helper.make_node("Tanh", ["a"], ["h"]),
        helper.make_node("Dropout", ["h"], ["d"]),
        helper.make_node("MatMul", ["d", "w2"], ["y"]),
    ]
    shapes = {"w1": (6, width), "w2": (width, 3)}
    weights = {k: rng.standard_normal(s).astype(np.float32) / s[0] for k, s in shapes.items()}
    onnx.save(make_model(nodes, {"x": ("float32", ["N", 6])}, ["y"], weights), folder / "net.onnx")
    return folder / "net.onnx"


def save_arrays(folder, x=X, y=Y):
    """The flags that name them."""
    np.save(folder / "x.npy", x)
    np.save(folder / "y.npy", y)
    return "--data", folder / "x.npy", "--labels", folder / "y.npy"


def weights_of(path):
    return {t.name: numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer}


def train(model, *words, name="out"):
    """The trained weights, and the finished process."""
    path = model.parent / f"{name}.onnx"
    done = tazza("train", model, *words, "-o", path, "--threads", 1)
    return weights_of(path), done


def softmax(scores):
    powers = np.exp(scores - scores.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def numpy_sgd(x, y, classes=3, epochs=2, batch=8, update=None, mse=False):
    """What PLAIN gives for the model of save_linear. `update(step, name, gradient, weight)` may
    replace the change that a step makes."""
    x = x.reshape(len(x), -1).astype(np.float64)
    weights = {k: v.astype(np.float64) for k, v in first_weights(x.shape[1], classes).items()}
    steps = -(-len(x) // batch)
    for step in range(epochs * steps):
        rows = (step % steps * batch + np.arange(batch)) % len(x)
        scores = x[rows] @ weights["w"] + weights["b"]
        if mse:
            slope = 2 * (scores - y[rows].reshape(scores.shape)) / scores.size
        else:
            slope = (softmax(scores) - np.eye(classes)[y[rows]]) / batch
        for name, gradient in ("w", x[rows].T @ slope), ("b", slope.sum(0)):
            weights[name] -= update(step, name, gradient, weights[name]) if update else gradient / 2
    return weights


def assert_weights(got, expected, tolerance=1e-5):
    for name, weight in expected.items():
        np.testing.assert_allclose(got[name], weight, rtol=0, atol=tolerance, err_msg=name)


def checkpoint_header(path):
    content = path.read_bytes()
    (size,) = struct.unpack_from("<Q", content)
    return json.loads(content[8 : 8 + size]), content[8 + size :]


def epoch_lines(text):
    """Without their times."""
    return re.findall(r"^(epoch .*?)  [\d.]+ s$", text, re.MULTILINE)


def start(*words, launcher=(), **keywords):
    return subprocess.Popen(
        [*launcher, COMMAND, *map(str, words)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **keywords,
    )


def wait_for_epoch(process, epoch):
    while not (line := process.stdout.readline()).startswith(f"epoch {epoch}/"):
        assert line, process.communicate()
