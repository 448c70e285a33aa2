"""What all optimisers share: the learning rate, and the names of their blobs."""

from __future__ import annotations

import copy
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from . import caffe2_pb2, scope, utils
from ._checks import expect
from .core import BlobReference, DeviceOption, GradientSlice, IsGPUDeviceType, Net
from .modeling.parameter_info import ParameterInfo

instance_counts: Counter[str] = Counter()


class AuxOptimizerParams(NamedTuple):
    """An optimiser's blobs: those of one parameter, and those of all."""

    local: list[BlobReference]
    shared: list[BlobReference]


def current_device() -> caffe2_pb2.DeviceOption:
    return scope.CurrentDeviceScope() or DeviceOption(caffe2_pb2.CPU)


def number(init_net: Net, name: str, value: float) -> Any:
    return init_net.ConstantFill([], name, shape=[1], value=float(value))


class Optimizer:
    """Calling one adds the operators that update a parameter. A subclass has them in `_run`."""

    def __init__(self) -> None:
        self._aux_params = AuxOptimizerParams([], [])
        self._instance_num = instance_counts[type(self).__name__]
        instance_counts[type(self).__name__] += 1
        self._lr_multiplier: Any = None
        self._local_lr_multiplier: Any = None

    def __call__(self, net: Net, param_init_net: Net, param: Any, grad: Any = None) -> None:
        """`param` is a blob, or without `grad`, a ParameterInfo that has its gradient."""
        if grad is not None:
            param = ParameterInfo(None, BlobReference(param), grad=grad)
        known = isinstance(param, ParameterInfo) and param.grad is not None
        expect(known, f"parameter {param} comes without a gradient")
        self._run(net, param_init_net, param)

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no _run")

    def scale_learning_rate(self, scale: float) -> None:
        """For the parameters that are added afterwards."""
        raise NotImplementedError(f"{type(self).__name__} has no scale_learning_rate")

    def get_auxiliary_parameters(self) -> AuxOptimizerParams:
        return self._aux_params

    @property
    def attributes(self) -> dict[str, Any]:
        return {name: copy.copy(v) for name, v in vars(self).items() if name != "_instance_num"}

    # ---- Blobs ----

    def get_cpu_blob_name(self, base_str: str, node_name: str = "") -> str:
        return f"{type(self).__name__}_{self._instance_num}_{base_str}{node_name}_cpu"

    def get_gpu_blob_name(self, base_str: str, gpu_id: int, node_name: str) -> str:
        return f"{type(self).__name__}_{self._instance_num}_{base_str}{node_name}_gpu{gpu_id}"

    def make_unique_blob_name(self, base_str: str) -> str:
        """A name that no other optimiser has, nor this one on another device."""
        device = current_device()
        if IsGPUDeviceType(device.device_type):
            return self.get_gpu_blob_name(base_str, device.device_id, device.node_name)
        return self.get_cpu_blob_name(base_str, device.node_name)

    def _state(self, init_net: Net, param: BlobReference, suffix: str, **arguments: Any) -> Any:
        """Zeros in the shape of the parameter."""
        state = init_net.ConstantFill([param], f"{param}_{suffix}", value=0.0, **arguments)
        self._aux_params.local.append(state)
        return state

    def _row_state(self, init_net: Net, info: ParameterInfo, suffix: str) -> Any:
        """A zero for each row of the parameter."""
        param = info.blob
        expect(isinstance(info.grad, GradientSlice), f"rowWise needs a sparse gradient for {param}")
        rows = init_net.Shape([param], f"{param}_shape_numrows", axes=[0])
        state = init_net.ConstantFill([rows], f"{param}_{suffix}", input_as_shape=1, value=0.0)
        self._aux_params.local.append(state)
        return state

    @staticmethod
    def dedup(net: Net, sparse_dedup_aggregator: str | None, grad: GradientSlice) -> GradientSlice:
        expect(isinstance(grad, GradientSlice), f"found {grad!r}; expected a sparse gradient")
        if not sparse_dedup_aggregator:
            return grad
        return net.DeduplicateGradientSlices(grad, sparse_dedup_aggregator)

    # ---- The learning rate ----

    def add_lr_multiplier(self, lr_multiplier: Any) -> None:
        """A blob of one number, or None, for the parameters that are added afterwards."""
        self._lr_multiplier = lr_multiplier

    def _use_lars(self, net: Net, init_net: Net, info: ParameterInfo, offset: float | None) -> None:
        self._local_lr_multiplier = None
        if offset is None or isinstance(info.grad, GradientSlice):
            return
        expect(offset >= 0, f"found lars={offset}; expected 0 or more")
        settings = {"weight_decay": 0, "trust": 1, "lr_max": float(np.finfo(np.float32).max)}
        self._local_lr_multiplier = net.Lars(
            [info.blob, info.grad, *(number(init_net, *item) for item in settings.items())],
            self.make_unique_blob_name(f"{info.blob}_lars"),
            offset=float(offset),
            lr_min=0.0,
        )

    def build_lr(
        self,
        net: Net,
        param_init_net: Net,
        base_learning_rate: float,
        learning_rate_blob: Any = None,
        policy: str = "fixed",
        iter_val: int = 0,
        **kwargs: Any,
    ) -> tuple[BlobReference, BlobReference]:
        """The blobs of minus the rate and of the iteration. `kwargs` go to LearningRate."""
        name = self.make_unique_blob_name
        iteration = utils.BuildUniqueMutexIter(param_init_net, net, iter_val=iter_val)
        blob = name("lr") if learning_rate_blob is None else learning_rate_blob
        if net.BlobIsDefined(blob):
            lr = net.GetBlobRef(blob)
        else:
            base = -float(base_learning_rate)
            lr = net.LearningRate([iteration], blob, base_lr=base, policy=policy, **kwargs)
        if self._lr_multiplier is not None:
            factor = net.CopyFromCPUInput(self._lr_multiplier, name("lr_multiplier"))
            lr = net.Mul([lr, factor], name("scaled_lr"), broadcast=1)
        if self._local_lr_multiplier is not None:
            lr = net.Mul([lr, self._local_lr_multiplier], name("local_scaled_lr"), broadcast=1)
        return lr, iteration
