"""The optimisers. Keywords that one does not know are arguments of its LearningRate policy."""

from __future__ import annotations

from typing import Any, ClassVar

from .._errors import Unsupported
from . import workspace
from ._checks import expect
from ._optimizer import Optimizer, current_device, number
from .core import DataType, GradientSlice, Net
from .modeling.parameter_info import ParameterInfo


def _is_sparse(info: ParameterInfo) -> bool:
    return isinstance(info.grad, GradientSlice)


def _on_device(init_net: Net, name: str, value: float, node_name: str = "") -> Any:
    device = current_device()
    return number(init_net, f"{name}_{device.device_type}_{device.device_id}{node_name}", value)


class WeightDecayBuilder(Optimizer):
    """Adds a share of the parameter to its gradient."""

    def __init__(self, weight_decay: float) -> None:
        super().__init__()
        self.weight_decay = weight_decay

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        if _is_sparse(param_info):
            raise ValueError(f"weight decay needs a dense gradient, but {param_info}'s is sparse")
        one = _on_device(param_init_net, "ONE", 1)
        share = _on_device(param_init_net, "wd", self.weight_decay)
        net.WeightedSum([param_info.grad, one, param_info.blob, share], param_info.grad)


class SgdOptimizer(Optimizer):
    def __init__(
        self,
        base_learning_rate: float = 0.01,
        policy: str = "fixed",
        momentum: float = 0.0,
        nesterov: bool = True,
        sparse_dedup_aggregator: str | None = None,
        lars: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        self.base_learning_rate, self.policy, self.init_kwargs = base_learning_rate, policy, kwargs
        self.momentum, self.nesterov = momentum, nesterov
        self.sparse_dedup_aggregator, self.lars = sparse_dedup_aggregator, lars

    def scale_learning_rate(self, scale: float) -> None:
        self.base_learning_rate *= scale

    def _is_idle(self) -> bool:
        rate = self.base_learning_rate
        expect(rate >= 0, f"found base_learning_rate={rate}; expected 0 or more")
        return not rate

    def _rate(self, net: Net, init_net: Net, positive: bool) -> Any:
        base = -self.base_learning_rate if positive else self.base_learning_rate
        return self.build_lr(net, init_net, base, policy=self.policy, **self.init_kwargs)[0]

    def _accelerate(self, net: Net, param: Any, grad: Any, velocity: Any, lr: Any) -> None:
        *indices, values = grad if isinstance(grad, GradientSlice) else [grad]
        update = net.SparseMomentumSGDUpdate if indices else net.MomentumSGDUpdate
        update(
            [values, velocity, lr, param, *indices],
            [values, velocity, param],
            momentum=float(self.momentum),
            nesterov=self.nesterov,
        )

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        if self._is_idle():
            return
        param, grad = param_info.blob, param_info.grad
        self._use_lars(net, param_init_net, param_info, self.lars)
        lr = self._rate(net, param_init_net, positive=self.momentum > 0)
        one = _on_device(param_init_net, "ONE", 1, current_device().node_name)
        self._aux_params.shared.append(one)
        if _is_sparse(param_info):
            grad = self.dedup(net, self.sparse_dedup_aggregator, grad)
        if self.momentum > 0:
            self._accelerate(net, param, grad, self._state(param_init_net, param, "momentum"), lr)
        elif _is_sparse(param_info):
            net.ScatterWeightedSum([param, one, *grad, lr], param)
        else:
            net.WeightedSum([param, one, grad, lr], param)


class MultiPrecisionSgdOptimizer(SgdOptimizer):
    """Updates the float32 copy of a float16 parameter, and rounds that."""

    def __init__(
        self,
        base_learning_rate: float = 0.1,
        momentum: float = 0.0,
        policy: str = "fixed",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(base_learning_rate, policy, momentum, *args, **kwargs)

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        wide = (param_info.blob_copy or {}).get(DataType.FLOAT)
        if wide is None or self._is_idle():
            super()._run(net, param_init_net, param_info)
            return
        param, grad = param_info.blob, param_info.grad
        expect(not _is_sparse(param_info), f"{param} is float16, so its gradient must be dense")
        self._local_lr_multiplier = None
        lr = self._rate(net, param_init_net, positive=True)
        velocity = self._state(param_init_net, param, "momentum")
        self._accelerate(net, wide, net.HalfToFloat(grad, grad + "_fp32"), velocity, lr)
        net.FloatToHalf(wide, param)


class _Adaptive(Optimizer):
    """`alpha` is the learning rate."""

    # Options of Caffe2's that Tazza lacks, with the value at which each is off.
    _ABSENT: ClassVar[dict[str, Any]] = {}

    def __init__(
        self, alpha: float, policy: str, aggregator: str | None, engine: str, kwargs: dict[str, Any]
    ) -> None:
        super().__init__()
        for option, off in self._ABSENT.items():
            if (kwargs.pop(option, off) or off) != off:
                raise Unsupported(f"{type(self).__name__} has no {option} in Tazza")
        self.alpha, self.policy, self.init_kwargs = alpha, policy, kwargs
        self.sparse_dedup_aggregator, self.engine = aggregator, engine

    def scale_learning_rate(self, scale: float) -> None:
        self.alpha *= scale

    def _rate(self, net: Net, init_net: Net, sign: int = 1) -> tuple[Any, Any]:
        base = sign * self.alpha
        return self.build_lr(net, init_net, base, policy=self.policy, **self.init_kwargs)

    def _update(
        self,
        net: Net,
        op_type: str,
        info: ParameterInfo,
        states: list[Any],
        last: list[Any],
        reports: tuple[str, ...] = (),
        **settings: float | None,
    ) -> None:
        """Adds the dense operator or its sparse form. `last` are the inputs after the gradient."""
        grad = [info.grad]
        if _is_sparse(info):
            op_type = ("RowWiseSparse" if getattr(self, "rowWise", False) else "Sparse") + op_type
            grad = [*self.dedup(net, self.sparse_dedup_aggregator, info.grad)]
        getattr(net, op_type)(
            [info.blob, *states, *grad, *last],
            [info.blob, *states, *(f"{info.blob}_{report}" for report in reports)],
            engine=self.engine or None,
            **{name: float(value) for name, value in settings.items() if value is not None},
        )


class AdagradOptimizer(_Adaptive):
    _ABSENT = dict.fromkeys(("pruning_options", "swa_options", "ema_options", "weight_scale"))
    _ABSENT["counter_halflife"] = -1

    def __init__(
        self,
        alpha: float = 0.01,
        epsilon: float = 1e-4,
        decay: float = 1,
        weight_decay: float = 0.0,
        policy: str = "fixed",
        sparse_dedup_aggregator: str | None = None,
        rowWise: bool = False,
        engine: str = "",
        lars: float | None = None,
        output_effective_lr: bool = False,
        output_effective_lr_and_update: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(alpha, policy, sparse_dedup_aggregator, engine, kwargs)
        self.epsilon, self.decay, self.weight_decay = epsilon, decay, weight_decay
        self.rowWise, self.lars = rowWise, lars
        self.output_effective_lr = output_effective_lr
        self.output_effective_lr_and_update = output_effective_lr_and_update

    def _decay_of(self, init_net: Net, info: ParameterInfo) -> float | None:
        """Vectors, such as biases, do not decay."""
        if self.weight_decay <= 0:
            return None
        shape = workspace.InferShapesAndTypes([init_net])[0].get(info.name, info.shape)
        expect(shape is not None, f"weight_decay needs the shape of {info}, which is not known")
        return None if len(shape or ()) == 1 else self.weight_decay

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        if self.alpha <= 0:
            return
        sparse = _is_sparse(param_info)
        expect(not sparse or self.decay == 1, f"{param_info} is sparse, so decay must be 1")
        self._use_lars(net, param_init_net, param_info, self.lars)
        lr, _ = self._rate(net, param_init_net)
        if self.rowWise:
            squares = self._row_state(param_init_net, param_info, "avg_squared_sum")
        else:
            squares = self._state(param_init_net, param_info.blob, "squared_sum")
        reported = 2 if self.output_effective_lr_and_update else int(self.output_effective_lr)
        self._update(
            net,
            "Adagrad",
            param_info,
            [squares],
            [lr],
            () if sparse else ("effective_lr", "update")[:reported],
            epsilon=self.epsilon,
            decay=None if sparse else self.decay,
            weight_decay=self._decay_of(param_init_net, param_info),
        )


class AdadeltaOptimizer(_Adaptive):
    def __init__(
        self,
        alpha: float = 0.01,
        epsilon: float = 1e-4,
        decay: float = 0.95,
        policy: str = "fixed",
        sparse_dedup_aggregator: str | None = None,
        engine: str = "",
        **kwargs: Any,
    ) -> None:
        super().__init__(alpha, policy, sparse_dedup_aggregator, engine, kwargs)
        self.epsilon, self.decay = epsilon, decay

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        if self.alpha <= 0:
            return
        lr, _ = self._rate(net, param_init_net)
        names = ("squared_moment", "squared_moment_update")
        states = [self._state(param_init_net, param_info.blob, name) for name in names]
        settings = {"epsilon": self.epsilon, "decay": self.decay}
        self._update(net, "Adadelta", param_info, states, [lr], (), **settings)


class FtrlOptimizer(_Adaptive):
    def __init__(
        self,
        alpha: float = 0.01,
        beta: float = 1e-4,
        lambda1: float = 0,
        lambda2: float = 0,
        sparse_dedup_aggregator: str | None = None,
        engine: str = "",
    ) -> None:
        super().__init__(alpha, "fixed", sparse_dedup_aggregator, engine, {})
        self.beta, self.lambda1, self.lambda2 = beta, lambda1, lambda2

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        if self.alpha <= 0:
            return
        state = self._state(param_init_net, param_info.blob, "ftrl_nz", extra_shape=[2])
        settings = {name: getattr(self, name) for name in ("alpha", "beta", "lambda1", "lambda2")}
        self._update(net, "Ftrl", param_info, [state], [], (), **settings)


class AdamOptimizer(_Adaptive):
    _ABSENT = dict.fromkeys(("use_lr_adaption", "enableRAdam", "use_smart_decay"), False)

    def __init__(
        self,
        alpha: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        policy: str = "fixed",
        *,
        sparse_dedup_aggregator: str | None = None,
        rowWise: bool = False,
        engine: str = "",
        **kwargs: Any,
    ) -> None:
        super().__init__(alpha, policy, sparse_dedup_aggregator, engine, kwargs)
        self.beta1, self.beta2, self.epsilon, self.rowWise = beta1, beta2, epsilon, rowWise

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        if self.alpha <= 0:
            return
        lr, iteration = self._rate(net, param_init_net)
        self._aux_params.shared.append(iteration)
        means = self._state(param_init_net, param_info.blob, "first_moment")
        if self.rowWise:
            squares = self._row_state(param_init_net, param_info, "avg_second_moment")
        else:
            squares = self._state(param_init_net, param_info.blob, "second_moment")
        settings = {"beta1": self.beta1, "beta2": self.beta2, "epsilon": self.epsilon}
        self._update(net, "Adam", param_info, [means, squares], [lr, iteration], (), **settings)


class RmsPropOptimizer(_Adaptive):
    def __init__(
        self,
        alpha: float = 0.01,
        decay: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-5,
        policy: str = "fixed",
        engine: str = "",
        **kwargs: Any,
    ) -> None:
        super().__init__(alpha, policy, None, engine, kwargs)
        self.decay, self.momentum, self.epsilon = decay, momentum, epsilon

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        param = param_info.blob
        expect(self.alpha > 0, f"found alpha={self.alpha}; expected more than 0")
        expect(not _is_sparse(param_info), f"RmsProp needs a dense gradient for {param}")
        one = _on_device(param_init_net, "ONE", 1)
        lr, _ = self._rate(net, param_init_net, sign=-1)
        step = param_init_net.ConstantFill([param], f"{param}_grad_o", value=0.0)
        squares = self._state(param_init_net, param, "mean_squares")
        velocity = self._state(param_init_net, param, "momentum")
        net.RmsProp(
            [param_info.grad, squares, velocity, one],
            [step, squares, velocity],
            engine=self.engine or None,
            **{name: float(getattr(self, name)) for name in ("decay", "momentum", "epsilon")},
        )
        net.MomentumSGDUpdate([step, velocity, lr, param], [step, velocity, param])
