"""Adds the operators that train a model's parameters, after its AddGradientOperators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from . import caffe2_pb2, workspace
from ._checks import expect
from ._optimizer import AuxOptimizerParams, Optimizer, instance_counts, number
from ._optimizers import (
    AdadeltaOptimizer,
    AdagradOptimizer,
    AdamOptimizer,
    FtrlOptimizer,
    MultiPrecisionSgdOptimizer,
    RmsPropOptimizer,
    SgdOptimizer,
    WeightDecayBuilder,
)
from .core import DeviceScope, GradientSlice, NameScope
from .model_helper import ModelHelper
from .modeling.parameter_info import ParameterInfo

__all__ = [
    "AdadeltaOptimizer",
    "AdagradOptimizer",
    "AdamOptimizer",
    "AuxOptimizerParams",
    "FtrlOptimizer",
    "MultiPrecisionSgdOptimizer",
    "Optimizer",
    "RmsPropOptimizer",
    "SgdOptimizer",
    "WeightDecayBuilder",
    "add_weight_decay",
    "build_adadelta",
    "build_adagrad",
    "build_adam",
    "build_ftrl",
    "build_multi_precision_sgd",
    "build_rms_prop",
    "build_sgd",
    "get_lr_injection",
    "get_param_device",
    "reset_optimizer_instance_count",
    "set_lr_injection",
]

_LEARNING_RATE_INJECTION = "lr_injection"
_Kind = TypeVar("_Kind", bound=Optimizer)


def reset_optimizer_instance_count() -> None:
    """The blobs of the next optimiser of each class are numbered 0 again."""
    instance_counts.clear()


def get_lr_injection() -> Any:
    return workspace.FetchBlob(_LEARNING_RATE_INJECTION)


def set_lr_injection(lr_injection_value: float) -> None:
    """A factor of the learning rate, for optimisers that were built with allow_lr_injection."""
    workspace.FeedBlob(_LEARNING_RATE_INJECTION, np.array([lr_injection_value], np.float32))


def _clipping_factor(model: ModelHelper, params: Sequence[ParameterInfo], most: float) -> Any:
    """What brings the norm of all the gradients together down to `most`."""
    net = model.net
    with NameScope("norm_clipped_grad_update"):
        grads = (p.grad.values if isinstance(p.grad, GradientSlice) else p.grad for p in params)
        squares = [net.SumSqrElements(g, f"grad_{i}_squared_sum") for i, g in enumerate(grads)]
        norm = net.Sum(squares, "grad_squared_full_sum").Pow([], "global_norm", exponent=0.5)
        limit = model.param_init_net.ConstantFill([], "clip_norm", shape=[], value=float(most))
        return net.Div([limit, net.Max([norm, limit], "max_norm")], "norm_ratio")


def _get_param_to_device(model: ModelHelper) -> dict[str, caffe2_pb2.DeviceOption]:
    """Of the first operator that writes each blob."""
    ops = reversed([*model.param_init_net.Proto().op, *model.net.Proto().op])
    return {blob: op.device_option for op in ops for blob in op.output}


def get_param_device(
    param_name: Any, grad: Any, param_to_device: Any = None, default_device: Any = None
) -> caffe2_pb2.DeviceOption:
    """That of the parameter, or else of its gradient."""
    known = param_to_device or {}
    blobs = map(str, (param_name, *(grad[::-1] if isinstance(grad, GradientSlice) else [grad])))
    device = next((known[blob] for blob in blobs if blob in known), default_device)
    expect(device is not None, f"no operator writes {param_name} or its gradient")
    return device


def _build(
    model: ModelHelper,
    optimizer: _Kind,
    weights_only: bool = False,
    use_param_info_optim: bool = True,
    max_gradient_norm: float | None = None,
    allow_lr_injection: bool = False,
) -> _Kind:
    model.Validate()
    params = model.GetOptimizationParamInfo()
    params = [info for info in params if not weights_only or info.blob in model.weights]
    factor = None
    if max_gradient_norm is not None and params:
        factor = _clipping_factor(model, params, max_gradient_norm)
    if allow_lr_injection:
        injected = _LEARNING_RATE_INJECTION
        if not model.net.BlobIsDefined(injected):
            injected = number(model.param_init_net, injected, 1)
        factor = (
            model.net.Mul([factor, injected], "lr_multiplier", broadcast=1) if factor else injected
        )
    optimizer.add_lr_multiplier(factor)
    devices = _get_param_to_device(model)
    for info in params:
        chosen = (use_param_info_optim and info.optimizer) or optimizer
        with DeviceScope(
            get_param_device(info.name, info.grad, devices, caffe2_pb2.DeviceOption())
        ):
            chosen(model.net, model.param_init_net, info)
    return optimizer


def _builder(kind: Callable[..., _Kind]) -> Callable[..., _Kind]:
    def build(
        model: ModelHelper,
        base_learning_rate: float,
        max_gradient_norm: float | None = None,
        allow_lr_injection: bool = False,
        **kwargs: Any,
    ) -> _Kind:
        """Adds the updates of all parameters that have a gradient, and returns the optimiser.

        `max_gradient_norm` lowers the rate in a step whose gradients are together longer than it.
        """
        optimizer = kind(base_learning_rate, **kwargs)
        return _build(model, optimizer, False, True, max_gradient_norm, allow_lr_injection)

    return build


def _ignoring_parameters(build: Callable[..., _Kind]) -> Callable[..., _Kind]:
    """Caffe2's takes `parameters` third, and makes no use of it."""

    def wrapped(
        model: ModelHelper, base_learning_rate: float, parameters: Any = None, *args: Any, **kw: Any
    ) -> _Kind:
        return build(model, base_learning_rate, *args, **kw)

    wrapped.__doc__ = build.__doc__
    return wrapped


build_sgd = _builder(SgdOptimizer)
build_multi_precision_sgd = _builder(MultiPrecisionSgdOptimizer)
build_adam = _builder(AdamOptimizer)
build_rms_prop = _builder(RmsPropOptimizer)
build_adagrad = _ignoring_parameters(_builder(AdagradOptimizer))
build_adadelta = _ignoring_parameters(_builder(AdadeltaOptimizer))


def build_ftrl(model: ModelHelper, engine: str = "SIMD", **kwargs: Any) -> FtrlOptimizer:
    return _build(model, FtrlOptimizer(engine=engine, **kwargs))


def add_weight_decay(model: ModelHelper, weight_decay: float) -> None:
    """Adds `weight_decay` times each weight, but no bias, to its gradient. Call it first."""
    _build(model, WeightDecayBuilder(weight_decay), weights_only=True, use_param_info_optim=False)
