"""CNNModelHelper, the older way to write `brew.conv(model, ...)`: `model.Conv(...)`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from . import brew, caffe2_pb2
from .model_helper import ModelHelper
from .modeling.initializers import Filler

_LAYERS = {
    "Accuracy": "accuracy",
    "AddWeightDecay": "add_weight_decay",
    "AveragePool": "average_pool",
    "Concat": "concat",
    "Conv": "conv",
    "ConvNd": "conv_nd",
    "ConvTranspose": "conv_transpose",
    "DepthConcat": "depth_concat",
    "Dropout": "dropout",
    "FC": "fc",
    "GroupConv": "group_conv",
    "InstanceNorm": "instance_norm",
    "Iter": "iter",
    "LRN": "lrn",
    "MaxPool": "max_pool",
    "PRelu": "prelu",
    "Relu": "relu",
    "Softmax": "softmax",
    "SpatialBN": "spatial_bn",
    "SpatialGN": "spatial_gn",
    "Sum": "sum",
    "Transpose": "transpose",
}


class CNNModelHelper(ModelHelper):
    XavierInit: Filler = ("XavierFill", {})
    MSRAInit: Filler = ("MSRAFill", {})
    ZeroInit: Filler = ("ConstantFill", {})

    def __init__(
        self,
        order: str = "NCHW",
        name: str | None = None,
        use_cudnn: bool = True,
        cudnn_exhaustive_search: bool = False,
        ws_nbytes_limit: int | None = None,
        init_params: bool = True,
        skip_sparse_optim: bool = False,
        param_model: ModelHelper | None = None,
    ) -> None:
        if order not in ("NCHW", "NHWC"):
            raise ValueError(f'found order={order!r}; expected "NCHW" or "NHWC"')
        self.order, self.use_cudnn = order, use_cudnn
        self.cudnn_exhaustive_search = cudnn_exhaustive_search
        self.ws_nbytes_limit = ws_nbytes_limit
        defaults = {key: value for key, value in vars(self).items() if value is not None}
        super().__init__(name or "CNN", init_params, True, skip_sparse_optim, param_model, defaults)

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        if op_type in _LAYERS:
            return functools.partial(getattr(brew, _LAYERS[op_type]), self)
        return super().__getattr__(op_type)

    def ConstantInit(self, value: float) -> Filler:
        return "ConstantFill", {"value": value}

    @property
    def CPU(self) -> caffe2_pb2.DeviceOption:
        return caffe2_pb2.DeviceOption(device_type=caffe2_pb2.CPU)
