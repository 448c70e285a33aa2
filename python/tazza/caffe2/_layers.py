"""The layers that `brew` offers. Each takes the model, its input and its output's name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from . import caffe2_pb2
from ._checks import expect
from .core import BlobReference, DataType, DeviceOption
from .model_helper import ModelHelper
from .modeling.initializers import ExternalInitializer, Filler, Initializer, update_initializer
from .modeling.parameter_info import ParameterTags

Blob = Any  # a name or a BlobReference
Layer = Callable[..., Any]
InitializerClass = type[Initializer] | None

_XAVIER: Filler = ("XavierFill", {})
_ZEROS: Filler = ("ConstantFill", {})
_WEIGHT, _BIAS, _COMPUTED = ParameterTags.WEIGHT, ParameterTags.BIAS, ParameterTags.COMPUTED_PARAM


def _constant(value: float) -> Filler:
    return "ConstantFill", {"value": value}


def _parameter(
    model: ModelHelper,
    name: Blob,
    shape: Sequence[int],
    tag: str | None,
    filler: Filler,
    kind: InitializerClass = None,
) -> BlobReference:
    fill = update_initializer(kind, filler, filler) if model.init_params else ExternalInitializer()
    return model.create_param(name, shape, fill, tag)


def _with_engine(arguments: dict[str, Any], use_cudnn: bool) -> dict[str, Any]:
    """The engine is only a preference, and is recorded for the sake of saved nets."""
    return arguments | {"engine": "CUDNN"} if use_cudnn else arguments


def _named(name: str, layer: Layer, op_type: str) -> Layer:
    layer.__name__ = layer.__qualname__ = name
    layer.__doc__ = f"Adds a {op_type} operator."
    return layer


# ---- Layers without parameters ----


def _plain(name: str, op_type: str) -> Layer:
    def layer(model: ModelHelper, blob_in: Blob, blob_out: Blob, **kwargs: Any) -> Any:
        return getattr(model.net, op_type)(blob_in, blob_out, **kwargs)

    return _named(name, layer, op_type)


def _with_choice_of_engine(name: str, op_type: str) -> Layer:
    def layer(
        model: ModelHelper,
        blob_in: Blob,
        blob_out: Blob = None,
        use_cudnn: bool = False,
        **kwargs: Any,
    ) -> Any:
        return getattr(model.net, op_type)(blob_in, blob_out, **_with_engine(kwargs, use_cudnn))

    return _named(name, layer, op_type)


def _on_images(name: str, op_type: str) -> Layer:
    def layer(
        model: ModelHelper,
        blob_in: Blob,
        blob_out: Blob,
        use_cudnn: bool = False,
        order: str = "NCHW",
        **kwargs: Any,
    ) -> Any:
        arguments = _with_engine(kwargs, use_cudnn)
        return getattr(model.net, op_type)(blob_in, blob_out, order=order, **arguments)

    return _named(name, layer, op_type)


def lrn(
    model: ModelHelper,
    blob_in: Blob,
    blob_out: Blob,
    order: str = "NCHW",
    use_cudnn: bool = False,
    **kwargs: Any,
) -> Any:
    return model.net.LRN(blob_in, [blob_out, "_" + blob_out + "_scale"], order=order, **kwargs)[0]


def dropout(
    model: ModelHelper, blob_in: Blob, blob_out: Blob, use_cudnn: bool = False, **kwargs: Any
) -> Any:
    expect("is_test" in kwargs, "dropout needs is_test")
    kwargs["engine"] = "CUDNN" if use_cudnn else "DEFAULT"
    return model.net.Dropout(blob_in, [blob_out, "_" + blob_out + "_mask"], **kwargs)[0]


def concat(model: ModelHelper, blobs_in: Sequence[Blob], blob_out: Blob, **kwargs: Any) -> Any:
    """Joins along `axis`, or else along the channels of `order`."""
    if "axis" in kwargs:
        kwargs.pop("order", None)
    return model.net.Concat(blobs_in, [blob_out, "_" + blob_out + "_concat_dims"], **kwargs)[0]


def depth_concat(
    model: ModelHelper, blobs_in: Sequence[Blob], blob_out: Blob, **kwargs: Any
) -> Any:
    return concat(model, blobs_in, blob_out, **kwargs)


def accuracy(model: ModelHelper, blob_in: Sequence[Blob], blob_out: Blob, **kwargs: Any) -> Any:
    """Of the predictions and labels in `blob_in`."""
    return model.net.Accuracy(blob_in, blob_out, top_k=kwargs.get("top_k"))


def iter(model: ModelHelper, blob_out: Blob, **kwargs: Any) -> Any:
    """Counts the runs of the net."""
    kwargs.pop("device_option", None)
    zero = {"shape": [1], "value": 0, "dtype": DataType.INT64}
    on_cpu = DeviceOption(caffe2_pb2.CPU)
    model.param_init_net.ConstantFill([], blob_out, device_option=on_cpu, **zero, **kwargs)
    return model.net.Iter(blob_out, blob_out, **kwargs)


def db_input(
    model: ModelHelper, blobs_out: Sequence[Blob], batch_size: int, db: str, db_type: str
) -> Any:
    return model.TensorProtosDBInput([], blobs_out, batch_size, db, db_type)


def add_weight_decay(model: ModelHelper, weight_decay: float) -> None:
    """Adds `weight_decay` times each weight of the current name scope to its gradient."""
    if weight_decay <= 0:
        return
    rate = model.param_init_net.ConstantFill([], "wd", shape=[1], value=weight_decay)
    one = model.param_init_net.ConstantFill([], "ONE", shape=[1], value=1.0)
    for weight in model.GetParams():
        if weight in model.weights:
            grad = model.param_to_grad[weight]
            model.net.WeightedSum([grad, one, weight, rate], grad)


# ---- Products ----


def fc(
    model: ModelHelper,
    blob_in: Blob,
    blob_out: Blob,
    dim_in: int,
    dim_out: int,
    weight_init: Filler | None = None,
    bias_init: Filler | None = None,
    WeightInitializer: InitializerClass = None,
    BiasInitializer: InitializerClass = None,
    enable_tensor_core: bool = False,
    float16_compute: bool = False,
    **kwargs: Any,
) -> Any:
    """A dense layer, with the parameters `_w` and `_b`."""
    y = blob_out or model.net.NextName()
    shape = [dim_out, dim_in]
    w = _parameter(model, y + "_w", shape, _WEIGHT, weight_init or _XAVIER, WeightInitializer)
    b = _parameter(model, y + "_b", [dim_out], _BIAS, bias_init or _ZEROS, BiasInitializer)
    return model.net.FC([blob_in, w, b], y, **kwargs)


def _image_product(
    model: ModelHelper,
    op_type: str,
    blob_in: Blob,
    blob_out: Blob,
    channels: tuple[int, int, int],  # the filter's two, and the bias's
    sizes: Sequence[int],
    fillers: tuple[Filler | None, Filler | None],
    kinds: tuple[InitializerClass, InitializerClass] = (None, None),
    /,
    *,
    transform_inputs: Callable[[ModelHelper, Blob, list[Blob]], object] | None = None,
    no_bias: bool = False,
    order: str = "NCHW",
    use_cudnn: bool = False,
    cudnn_exhaustive_search: bool = False,
    ws_nbytes_limit: int | None = None,
    **kwargs: Any,
) -> Any:
    if kwargs.get("engine") is not None and (kwargs["engine"] == "CUDNN") != bool(use_cudnn):
        raise ValueError(f"engine={kwargs['engine']!r} contradicts use_cudnn={use_cudnn}")
    if use_cudnn:
        kwargs |= {"exhaustive_search": cudnn_exhaustive_search, "ws_nbytes_limit": ws_nbytes_limit}
    y = blob_out or model.net.NextName()
    outer, inner, biases = channels
    shape = [outer, inner, *sizes] if order == "NCHW" else [outer, *sizes, inner]
    inputs = [blob_in, _parameter(model, y + "_w", shape, _WEIGHT, fillers[0] or _XAVIER, kinds[0])]
    if not no_bias:
        inputs.append(_parameter(model, y + "_b", [biases], _BIAS, fillers[1] or _ZEROS, kinds[1]))
    if transform_inputs:
        transform_inputs(model, y, inputs)
    return getattr(model.net, op_type)(inputs, y, order=order, **_with_engine(kwargs, use_cudnn))


def _convolution(name: str, window: Callable[[Any], tuple[list[int], dict[str, Any]]]) -> Layer:
    def layer(
        model: ModelHelper,
        blob_in: Blob,
        blob_out: Blob,
        dim_in: int,
        dim_out: int,
        kernel: int | Sequence[int],
        weight_init: Filler | None = None,
        bias_init: Filler | None = None,
        WeightInitializer: InitializerClass = None,
        BiasInitializer: InitializerClass = None,
        group: int = 1,
        transform_inputs: Callable[[ModelHelper, Blob, list[Blob]], object] | None = None,
        **kwargs: Any,
    ) -> Any:
        sizes, arguments = window(kernel)
        arguments |= {"group": None if group == 1 else group, "transform_inputs": transform_inputs}
        channels = dim_out, dim_in // group, dim_out
        fillers, kinds = (weight_init, bias_init), (WeightInitializer, BiasInitializer)
        return _image_product(
            model, "Conv", blob_in, blob_out, channels, sizes, fillers, kinds, **arguments, **kwargs
        )

    return _named(name, layer, "Conv")


def _flat_window(kernel: Any) -> tuple[list[int], dict[str, Any]]:
    """The sizes of a 2-D kernel, and the arguments that state them."""
    if not isinstance(kernel, (list, tuple)):
        return [kernel, kernel], {"kernel": kernel}
    expect(len(kernel) == 2, f"found kernel={kernel}; expected two sizes, or conv_nd")
    return list(kernel), {"kernel_h": kernel[0], "kernel_w": kernel[1]}


def _any_window(kernel: Any) -> tuple[list[int], dict[str, Any]]:
    sizes = list(kernel) if isinstance(kernel, (list, tuple)) else [kernel]
    return sizes, {"kernels": sizes}


def conv_transpose(
    model: ModelHelper,
    blob_in: Blob,
    blob_out: Blob,
    dim_in: int,
    dim_out: int,
    kernel: int | Sequence[int],
    weight_init: Filler | None = None,
    bias_init: Filler | None = None,
    **kwargs: Any,
) -> Any:
    sizes, arguments = _flat_window(kernel)
    channels = dim_in, dim_out // kwargs.get("group", 1), dim_out
    fillers = weight_init, bias_init
    return _image_product(
        model, "ConvTranspose", blob_in, blob_out, channels, sizes, fillers, **arguments, **kwargs
    )


def prelu(
    model: ModelHelper,
    blob_in: Blob,
    blob_out: Blob,
    num_channels: int = 1,
    slope_init: Filler | None = None,
    **kwargs: Any,
) -> Any:
    filler = slope_init or _constant(0.25)
    slope = _parameter(model, blob_out + "_slope", [num_channels], None, filler)
    order = kwargs.get("order") if kwargs.get("order") != "NCHW" else None
    return model.net.PRelu([blob_in, slope], blob_out, order=order)


# ---- Normalisation ----


def _scale_and_bias(
    model: ModelHelper,
    y: Blob,
    size: int,
    values: tuple[float, float],
    kinds: tuple[InitializerClass, InitializerClass] = (None, None),
) -> list[BlobReference]:
    return [
        _parameter(model, y + "_s", [size], _WEIGHT, _constant(values[0]), kinds[0]),
        _parameter(model, y + "_b", [size], _BIAS, _constant(values[1]), kinds[1]),
    ]


def spatial_bn(
    model: ModelHelper,
    blob_in: Blob,
    blob_out: Blob,
    dim_in: int,
    init_scale: float = 1.0,
    init_bias: float = 0.0,
    ScaleInitializer: InitializerClass = None,
    BiasInitializer: InitializerClass = None,
    RunningMeanInitializer: InitializerClass = None,
    RunningVarianceInitializer: InitializerClass = None,
    order: str = "NCHW",
    **kwargs: Any,
) -> Any:
    """Batch normalisation, with `_s`, `_b`, and the running mean `_rm` and variance `_riv`."""
    y = blob_out or model.net.NextName()
    kinds = ScaleInitializer, BiasInitializer
    affine = _scale_and_bias(model, y, dim_in, (init_scale, init_bias), kinds)
    running = [
        _parameter(model, y + "_rm", [dim_in], _COMPUTED, _constant(0.0), RunningMeanInitializer),
        _parameter(
            model, y + "_riv", [dim_in], _COMPUTED, _constant(1.0), RunningVarianceInitializer
        ),
    ]
    extra = [] if kwargs.get("is_test") else [*running, y + "_sm", y + "_siv"]
    results = model.net.SpatialBN([blob_in, *affine, *running], [y, *extra], order=order, **kwargs)
    return results[0] if extra else results


def spatial_gn(
    model: ModelHelper,
    blob_in: Blob,
    blob_out: Blob,
    dim_in: int,
    init_scale: float = 1.0,
    init_bias: float = 0.0,
    ScaleInitializer: InitializerClass = None,
    BiasInitializer: InitializerClass = None,
    order: str = "NCHW",
    **kwargs: Any,
) -> Any:
    """Group normalisation, with `_s` and `_b`."""
    y = blob_out or model.net.NextName()
    kinds = ScaleInitializer, BiasInitializer
    inputs = [blob_in, *_scale_and_bias(model, y, dim_in, (init_scale, init_bias), kinds)]
    layout = None if order == "NCHW" else order
    return model.net.GroupNorm(inputs, [y, y + "_mean", y + "_std"], order=layout, **kwargs)[0]


def instance_norm(
    model: ModelHelper,
    blob_in: Blob,
    blob_out: Blob,
    dim_in: int,
    order: str = "NCHW",
    **kwargs: Any,
) -> Any:
    y = blob_out or model.net.NextName()
    inputs = [blob_in, *_scale_and_bias(model, y, dim_in, (1.0, 0.0))]
    if kwargs.get("is_test"):
        return model.net.InstanceNorm(inputs, y, order=order, **kwargs)
    return model.net.InstanceNorm(inputs, [y, y + "_sm", y + "_siv"], order=order, **kwargs)[0]


def layer_norm(
    model: ModelHelper,
    blob_in: Blob,
    blob_out: Blob,
    dim_in: int | Sequence[int],
    axis: int = 1,
    epsilon: float = 1e-4,
    initial_scale: float = 1.0,
    initial_bias: float = 0.0,
) -> Any:
    """Returns the result, the mean and the deviation."""
    shape = dim_in if isinstance(dim_in, Sequence) else [dim_in]
    scale = _parameter(model, f"{blob_out}_scale", shape, _WEIGHT, _constant(initial_scale))
    bias = _parameter(model, f"{blob_out}_bias", shape, _BIAS, _constant(initial_bias))
    outputs = [blob_out, blob_out + "_mean", blob_out + "_std"]
    return model.net.LayerNorm(
        [blob_in, scale, bias], outputs, axis=axis, epsilon=epsilon, elementwise_affine=True
    )


LAYERS: list[Layer] = [
    _plain("arg_min", "ArgMin"),
    _plain("batch_mat_mul", "BatchMatMul"),
    _plain("mat_mul", "MatMul"),
    _plain("reduce_sum", "ReduceSum"),
    _plain("sub", "Sub"),
    _plain("sum", "Sum"),
    _with_choice_of_engine("softmax", "Softmax"),
    _with_choice_of_engine("transpose", "Transpose"),
    _on_images("average_pool", "AveragePool"),
    _on_images("max_pool", "MaxPool"),
    _on_images("relu", "Relu"),
    _on_images("tanh", "Tanh"),
    _convolution("conv", _flat_window),
    _convolution("conv_nd", _any_window),
    _convolution("group_conv", _flat_window),
    accuracy,
    add_weight_decay,
    concat,
    conv_transpose,
    db_input,
    depth_concat,
    dropout,
    fc,
    instance_norm,
    iter,
    layer_norm,
    lrn,
    prelu,
    spatial_bn,
    spatial_gn,
]
