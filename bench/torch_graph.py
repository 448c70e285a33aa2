"""Runs the graphs of graphs.py in PyTorch, each node as the function that it was exported from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from onnx import helper, numpy_helper

Feeds = dict[str, np.ndarray]


def cut(x: torch.Tensor, *bounds: list[int]) -> torch.Tensor:
    index = [slice(None)] * x.ndim
    for start, end, axis, *step in zip(*bounds, strict=True):
        index[axis] = slice(start, end, *step)
    return x[tuple(index)]


def gather(x: torch.Tensor, indices: torch.Tensor, axis: int = 0) -> torch.Tensor:
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    return x.index_select(axis, indices.reshape(-1)).reshape(shape)


OPERATORS: dict[str, Callable[..., torch.Tensor]] = {
    "Add": torch.add,
    "BatchNormalization": lambda x, scale, bias, mean, variance, epsilon, **_: F.batch_norm(
        x, mean, variance, scale, bias, eps=epsilon
    ),
    "Cast": lambda x, to: x.to(getattr(torch, helper.tensor_dtype_to_np_dtype(to).name)),
    "Clip": torch.clamp,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Conv": lambda *operands, strides, pads, dilations, group, **_: F.conv2d(
        *operands, stride=strides, padding=pads[:2], dilation=dilations, groups=group
    ),
    "Div": torch.div,
    "Erf": torch.erf,
    "Flatten": lambda x, axis: x.flatten(axis),
    "Gather": gather,
    "Gemm": lambda x, w, bias, transB, **_: F.linear(x, w if transB else w.T, bias),
    "GlobalAveragePool": lambda x: F.adaptive_avg_pool2d(x, 1),
    "LayerNormalization": lambda x, scale, bias, epsilon, **_: F.layer_norm(
        x, scale.shape, scale, bias, epsilon
    ),
    "MatMul": torch.matmul,
    "MaxPool": lambda x, kernel_shape, strides, pads, **_: F.max_pool2d(
        x, kernel_shape, strides, pads[:2]
    ),
    "Mul": torch.mul,
    "Relu": torch.relu,
    "Reshape": lambda x, shape, **_: x.reshape(shape),
    "Shape": lambda x: torch.tensor(x.shape, device=x.device),
    "Slice": cut,
    "Softmax": lambda x, axis: x.softmax(axis),
    "Sub": torch.sub,
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": lambda x, axes: x.unsqueeze(*axes),
}
# All inputs of these but the first are Python's own numbers.
TAKE_NUMBERS = {"Clip", "Reshape", "Slice", "Unsqueeze"}


class Model:
    """For one set of shapes. What follows from them is worked out once, as a trace would have it,
    and on a GPU the rest is replayed as a CUDA graph."""

    def __init__(self, file: str, sample: Feeds, device: str) -> None:
        graph = onnx.load(file).graph

        def tensor(array: np.ndarray) -> torch.Tensor:
            return torch.tensor(array, device=device)

        self.values = {t.name: tensor(numpy_helper.to_array(t)) for t in graph.initializer}
        self.values |= {name: tensor(array) for name, array in sample.items()}
        self.outputs = [output.name for output in graph.output]
        self.steps: list[tuple[str, Callable[..., torch.Tensor], list[Any], dict[str, Any]]] = []
        varying = set(sample)
        for node in graph.node:
            attrs = {a.name: helper.get_attribute_value(a) for a in node.attribute}
            if node.op_type == "Constant":
                self.values[node.output[0]] = tensor(numpy_helper.to_array(attrs["value"]))
                continue
            operands: list[Any] = list(node.input)
            if node.op_type in TAKE_NUMBERS:
                operands[1:] = [self.values[name].tolist() for name in operands[1:]]
            step = (node.output[0], OPERATORS[node.op_type], operands, attrs)
            self.perform([step])
            if node.op_type != "Shape" and varying.intersection(node.input):
                varying.add(node.output[0])
                self.steps.append(step)
        self.recording = None
        if device != "cpu":
            self.recording = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.recording):
                self.perform(self.steps)

    def perform(self, steps: Sequence[Any]) -> None:
        values = self.values
        for output, function, operands, attrs in steps:
            values[output] = function(
                *(values[x] if isinstance(x, str) else x for x in operands), **attrs
            )

    def __call__(self, feeds: Feeds) -> list[np.ndarray]:
        for name, array in feeds.items():
            self.values[name].copy_(torch.from_numpy(array))
        if self.recording:
            self.recording.replay()
        else:
            self.perform(self.steps)
        return [self.values[name].cpu().numpy() for name in self.outputs]
