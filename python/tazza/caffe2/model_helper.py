"""ModelHelper: a net, the net that initialises it, and the list of its parameters."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from . import caffe2_pb2, scope
from ._checks import expect
from ._operator_def import rename_in_net
from ._registry import check_operator, operator_names
from .core import BlobReference, GradientSlice, Net
from .modeling.parameter_info import ParameterInfo, ParameterTags
from .modeling.parameter_sharing import parameter_sharing_context
from .optimizer_context import OptimizerContext

# Adding these straight to the net would leave their parameters unknown to the model.
_WITH_PARAMETERS = frozenset(
    """AffineChannel Conv ConvTranspose FC FCTransposed GroupNorm InstanceNorm LayerNorm PRelu
    SpatialBN""".split()
)
_INIT_MARK = "/param_init_net"


def _within(blobs: Iterable[BlobReference], namescope: str | None) -> list[BlobReference]:
    prefix = scope.CurrentNameScope() if namescope is None else namescope
    if prefix and not prefix.endswith("/"):
        prefix += "/"
    return [blob for blob in blobs if str(blob).startswith(prefix)]


def _listed(tags: Any) -> list[Any]:
    return list(tags) if isinstance(tags, (list, tuple, set)) else [tags]


class ModelHelper:
    """The layers of `brew` add operators to `net` and fillers to `param_init_net`.

    With `init_params=False` the parameters are expected in the workspace. `param_model` is a model
    whose parameters this one shares, and `arg_scope` holds default keywords for every layer.
    """

    def __init__(
        self,
        name: str | None = None,
        init_params: bool = True,
        allow_not_known_ops: bool = True,
        skip_sparse_optim: bool = False,
        param_model: ModelHelper | None = None,
        arg_scope: Mapping[str, Any] | None = None,
    ) -> None:
        self.name = name or "model"
        self.net = Net(self.name)
        self.init_params = init_params
        self.allow_not_known_ops = allow_not_known_ops
        self.skip_sparse_optim = skip_sparse_optim
        self.gradient_ops_added = False
        self.grad_map: dict[Any, Any] = {}
        self.weights: list[BlobReference] = []
        self.biases: list[BlobReference] = []
        shared = param_model
        self.param_init_net: Net = shared.param_init_net if shared else Net(f"{self.name}_init")
        self.params: list[BlobReference] = shared.params if shared else []
        self.param_to_grad: dict[Any, Any] = shared.param_to_grad if shared else {}
        self._computed_params: list[BlobReference] = shared._computed_params if shared else []
        self._parameters_info: dict[Any, ParameterInfo] = shared._parameters_info if shared else {}
        defaults = {"order": "NCHW", "use_cudnn": True, "cudnn_exhaustive_search": False}
        self._arg_scope = {**defaults, **(arg_scope or {})}

    @property
    def arg_scope(self) -> dict[str, Any]:
        return self._arg_scope

    def get_name(self) -> str:
        return self.name

    def Proto(self) -> caffe2_pb2.NetDef:
        return self.net.Proto()

    def InitProto(self) -> caffe2_pb2.NetDef:
        return self.param_init_net.Proto()

    # ---- Parameters ----

    def create_param(
        self, param_name: Any, shape: Sequence[int], initializer: Any, tags: Any = None
    ) -> BlobReference:
        """Makes a parameter, or returns the one that already has this name and shape."""
        if not isinstance(param_name, (str, BlobReference)):
            raise TypeError(f"found {param_name!r}; expected a parameter's name")
        if isinstance(param_name, str):
            param_name = parameter_sharing_context.get_parameter_name(param_name)
        blob = BlobReference(param_name)
        if known := self._parameters_info.get(blob):
            same = list(known.shape or ()) == list(shape)
            expect(same, f"parameter {blob} has the shape {known.shape}, not {shape}")
            return known.blob
        info: ParameterInfo = initializer.create_param(
            param_name=blob, init_net=self.param_init_net, shape=shape
        )
        info.optimizer = OptimizerContext.current().optimizer_for(_listed(tags))
        self._parameters_info[str(blob)] = info
        self.AddParameter(info.blob, tags)
        return info.blob

    def AddParameter(self, param: BlobReference, tags: Any = None) -> None:
        """`tags` is one of ParameterTags, or a list of them."""
        expect(isinstance(param, BlobReference), f"found {param!r}; expected a BlobReference")
        tags = _listed(tags)
        computed = ParameterTags.COMPUTED_PARAM in tags
        (self._computed_params if computed else self.params).append(param)
        if ParameterTags.WEIGHT in tags:
            self.weights.append(param)
        if ParameterTags.BIAS in tags:
            self.biases.append(param)

    def get_param_info(self, param: BlobReference) -> ParameterInfo | None:
        """What create_param recorded, if it made this parameter."""
        return self._parameters_info.get(param)

    def GetParams(
        self, namescope: str | None = None, top_scope: bool = False
    ) -> list[BlobReference]:
        """The trained parameters under a name scope, by default the current one."""
        return _within(self.params, namescope)

    def GetComputedParams(self, namescope: str | None = None) -> list[BlobReference]:
        return _within(self._computed_params, namescope)

    def GetAllParams(self, namescope: str | None = None) -> list[BlobReference]:
        return self.GetParams(namescope) + self.GetComputedParams(namescope)

    def _Validate(self) -> list[str]:
        return sorted(name for name, count in Counter(map(str, self.params)).items() if count > 1)

    def Validate(self) -> None:
        expect(not self._Validate(), f"parameters are listed twice: {self._Validate()}")

    # ---- Gradients ----

    def AddGradientOperators(self, *args: Any, **kwargs: Any) -> dict[Any, Any]:
        if self.gradient_ops_added:
            raise RuntimeError(f"model {self.name} already has its gradient operators")
        self.Validate()
        self.grad_map = self.net.AddGradientOperators(*args, **kwargs)
        self.gradient_ops_added = True
        self._separate_gradients()
        self.param_to_grad = self.get_param_to_grad(self.params)
        for param, grad in self.param_to_grad.items():
            self._parameters_info.setdefault(str(param), ParameterInfo(None, param)).grad = grad
        return self.grad_map

    def _separate_gradients(self) -> None:
        """Sum hands one gradient to all its inputs, but optimisers overwrite theirs."""
        taken = set()
        for param, grad in self.get_param_to_grad(self.params).items():
            sparse = isinstance(grad, GradientSlice)
            values = grad.values if sparse else grad
            if values in taken:
                values = self.net.Copy(values, self.net.NextBlob(param + "_grad"))
                self.grad_map[param] = grad._replace(values=values) if sparse else values
            taken.add(values)

    def _need_gradients(self) -> None:
        if not self.gradient_ops_added:
            raise RuntimeError(f"model {self.name} has no gradients: call AddGradientOperators")

    def get_param_to_grad(self, params: Iterable[BlobReference]) -> dict[Any, Any]:
        self._need_gradients()
        return {param: self.grad_map[param] for param in params if param in self.grad_map}

    def GetOptimizationParamInfo(
        self, params: Iterable[BlobReference] | None = None
    ) -> list[ParameterInfo]:
        """The parameters that have a gradient."""
        self._need_gradients()
        trained = self.get_param_to_grad(params) if params else self.param_to_grad
        return [self._parameters_info[param] for param in trained]

    # ---- Operators and nets ----

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        if op_type.startswith("_"):
            raise AttributeError(op_type)
        check_operator(op_type)
        if op_type in _WITH_PARAMETERS and not self.allow_not_known_ops:
            raise AttributeError(f"{op_type} has parameters: add it through brew or model.net")
        return self.net.__getattr__(op_type)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *operator_names()})

    def CreateDB(self, blob_out: object, db: str, db_type: str, **kwargs: Any) -> Any:
        return self.param_init_net.CreateDB([], blob_out, db=db, db_type=db_type, **kwargs)

    def TensorProtosDBInput(
        self,
        unused_blob_in: object,
        blob_out: object,
        batch_size: int,
        db: str,
        db_type: str,
        **kwargs: Any,
    ) -> Any:
        """Opens a database in the init net, and reads a batch from it in each run of the net."""
        reader = self.CreateDB(f"dbreader_{db}", db, db_type)
        return self.net.TensorProtosDBInput(reader, blob_out, batch_size=batch_size, **kwargs)

    def RunAllOnGPU(self, *args: Any, **kwargs: Any) -> None:
        self.param_init_net.RunAllOnGPU(*args, **kwargs)
        self.net.RunAllOnGPU(*args, **kwargs)

    def GetCompleteNet(self) -> Net:
        """Both nets as one, which ConstructInitTrainNetfromNet takes apart again."""
        whole = self.param_init_net.Clone(f"{self.name}_complete_net")
        for op in whole.Proto().op:
            op.debug_info += _INIT_MARK
        if self.Proto().HasField("type"):
            whole.Proto().type = self.Proto().type
        return whole.AppendNet(self.net)

    def ConstructInitTrainNetfromNet(self, net: Net) -> None:
        def part(name: str, of_init: bool) -> Net:
            ops = enumerate(net.Proto().op)
            kept = [i for i, op in ops if (_INIT_MARK in op.debug_info) == of_init]
            return net.Clone(f"{net}/{name}", op_id_mask=kept, update_external_list=True)

        self.param_init_net = part("generated_init_net", True)
        self.net = part("generated_net", False)


def ExtractPredictorNet(
    net_proto: caffe2_pb2.NetDef,
    input_blobs: Iterable[object],
    output_blobs: Iterable[object],
    device: caffe2_pb2.DeviceOption = None,
    renames: Mapping[str, str] | None = None,
    disabled_inputs: Iterable[object] | None = None,
) -> tuple[Net, list[str]]:
    """Cuts out the operators from the first that reads an input to the last that writes an output.

    Those that need a blob from before the cut, or a disabled input, are left out. Returns the new
    net, and the parameters that must be saved with it.
    """
    inputs, outputs = [str(blob) for blob in input_blobs], [str(blob) for blob in output_blobs]
    ops = list(net_proto.op)
    readers = [i for i, op in enumerate(ops) if {*op.input} & {*inputs}]
    readers = [i for i in readers if ops[i].type != "StopGradient"]
    writers = [i for i, op in enumerate(ops) if {*op.output} & {*outputs}]
    if not readers or not writers:
        raise Exception(f"no operator {f'writes {outputs}' if readers else f'reads {inputs}'}")

    proto = caffe2_pb2.NetDef(name=f"{net_proto.name}_predict")
    available = {*net_proto.external_input, *inputs} - set(map(str, disabled_inputs or ()))
    for op in ops[readers[0] : writers[-1] + 1]:
        if not available.issuperset(op.input):
            continue
        if any(arg.name == "is_test" and not arg.i for arg in op.arg):
            raise Exception(f"{op.type} for {op.output[0]} has is_test=0: this net is for training")
        available.update(op.output)
        kept = copy.deepcopy(op)
        if device is not None:
            kept.device_option.device_type = device.device_type
            kept.device_option.device_id = device.device_id
        proto.op.append(kept)

    read = (name for op in proto.op for name in op.input if name in net_proto.external_input)
    written = (name for op in proto.op for name in op.output if name in net_proto.external_output)
    proto.external_input.extend(dict.fromkeys([*inputs, *read]))
    proto.external_output.extend(dict.fromkeys([*outputs, *written]))
    rename_in_net(proto, renames or {})
    return Net(proto, inplace=True), proto.external_input[len(set(inputs)) :]
