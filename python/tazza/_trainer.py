"""Trainer, which trains any model that Tazza reads. docs/training.md is its manual."""

from __future__ import annotations

import _thread
import warnings

from . import _core
from ._arguments import encode_name, encode_path, read_model, settings_of, text_of
from ._errors import InvalidArgument, InvalidType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence
    from typing import Any

    from numpy.typing import NDArray

    from ._arguments import Path
    from .graph import Graph

_STEP, _LOSS, _PREDICT, _GRADIENTS = range(4)
_ZERO = 1e-300  # TAZZA_ZERO, since 0 itself chooses the default


def _number(name: str, value: Any) -> float:
    if not hasattr(value, "__float__"):
        raise InvalidType(f"{name}: found {value!r}; expected a number")
    return float(value)


def _setting(name: str, value: Any) -> float:
    return 0.0 if value is None else _number(name, value) or _ZERO


def _integer(name: str, value: Any, least: int, limit: int) -> int:
    if not hasattr(value, "__index__"):
        raise InvalidType(f"{name}: found {value!r}; expected an integer")
    if not least <= value < limit:
        raise InvalidArgument(f"{name}: found {value}; expected {least} to {limit - 1}")
    return int(value)


def _patterns(names: Any) -> tuple[bytes, ...] | None:
    if names is None:
        return None
    several = hasattr(names, "__iter__") and not isinstance(names, str)
    return tuple(map(encode_name, names if several else [names]))


class Trainer:
    """A model's weights and an optimiser. Threads that share it take turns.

    - `loss` is `"cross_entropy"`, `"mse"`, or the name of a tensor whose mean is the loss.
      `output` is the tensor that is compared with the target, by default the first output, and
      `class_axis` its axis of classes, which by default follows from the target.
    - `optimizer` is `"adam"`, `"adamw"`, `"sgd"` or `"adagrad"`. It takes `lr`, `weight_decay`,
      `momentum`, `nesterov`, `betas` and `eps` as in `torch.optim`, with the same defaults.
    - The rate rises during `warmup_steps`. The `schedule` is then `"constant"`; `"linear"` or
      `"cosine"`, which reach 0 after `schedule_steps` in all; or `"step"`, which multiplies it by
      `schedule_factor` after every `schedule_steps`.
    - `clip_norm` limits the norm of all gradients together, and `clip_value` each element.
    - `train` names the weights to train instead of all, and `freeze` some to leave out. In a name,
      `*` stands for any text and `?` for one character.
    - `training_mode` has BatchNormalization use each batch's statistics, and turns Dropout on,
      which draws from `seed`. By default a step runs the model as it is written.
    - `weights` is a checkpoint to start afresh from, or a Caffe2 init net.
    - The rest are as for `InferenceSession`.

    A batch is a dict of inputs by name, or just the array if the model has one input.
    """

    def __init__(
        self,
        model: Path | bytes | bytearray | memoryview | Graph,
        loss: str = "cross_entropy",
        optimizer: str = "adam",
        lr: float | None = None,
        *,
        output: str | None = None,
        class_axis: int | None = None,
        weight_decay: float | None = None,
        momentum: float = 0,
        nesterov: bool = False,
        betas: tuple[float, float] | None = None,
        eps: float | None = None,
        schedule: str = "constant",
        warmup_steps: int = 0,
        schedule_steps: int = 0,
        schedule_factor: float | None = None,
        clip_norm: float | None = None,
        clip_value: float | None = None,
        train: str | Iterable[str] | None = None,
        freeze: str | Iterable[str] | None = None,
        training_mode: bool = False,
        seed: int = 0,
        weights: Path | bytes | bytearray | memoryview | None = None,
        weights_folder: Path | None = None,
        signature: str | None = None,
        threads: int | None = None,
        backends: str | Sequence[Path] | None = None,
        precision: str | None = None,
        memory_limit: int | None = None,
    ) -> None:
        settings = settings_of(
            weights=weights,
            signature=signature,
            weights_folder=weights_folder,
            threads=threads,
            backends=backends,
            precision=precision,
            memory_limit=memory_limit,
        )
        if betas is not None and not (isinstance(betas, (list, tuple)) and len(betas) == 2):
            raise InvalidType(f"betas: found {betas!r}; expected two numbers")
        self._handle = _core.trainer_create(
            read_model(model, settings),
            settings,
            (
                encode_name(loss),
                text_of("output", output),
                _integer("class_axis", class_axis or 0, -16, 16),
            ),
            (
                encode_name(optimizer),
                _setting("lr", lr),
                _setting("weight_decay", weight_decay),
                _setting("momentum", momentum),
                nesterov,
                *(_setting("betas", beta) for beta in betas or (None, None)),
                _setting("eps", eps),
            ),
            (
                encode_name(schedule),
                _integer("warmup_steps", warmup_steps, 0, 2**62),
                _integer("schedule_steps", schedule_steps, 0, 2**62),
                _setting("schedule_factor", schedule_factor),
            ),
            (_setting("clip_norm", clip_norm), _setting("clip_value", clip_value)),
            (_patterns(train), _patterns(freeze)),
            (training_mode, _integer("seed", seed, 0, 2**64)),
        )
        self._inputs = _core.trainer_inputs(self._handle)
        self._weights = dict(_core.trainer_weights(self._handle))
        self._lock = _thread.allocate_lock()

    def _run(self, work: int, inputs: Any, target: Any) -> tuple[float, list[NDArray[Any]]]:
        if not hasattr(inputs, "keys"):
            if len(self._inputs) != 1:
                raise InvalidType(f"found {type(inputs)}; expected a dict of {self._inputs}")
            inputs = {self._inputs[0]: inputs}
        for name in inputs:
            if name not in self._inputs:
                raise InvalidArgument(f"the model has no input {name!r}; it has {self._inputs}")
        with self._lock:
            return _core.trainer_run(self._handle, work, (*map(inputs.get, self._inputs), target))

    def step(self, inputs: Mapping[str, Any] | Any, target: Any = None) -> float:
        """Updates the weights, and returns the mean loss that the batch had before.

        A loss or gradient that is not finite raises InvalidData. No failure changes anything.
        """
        return self._run(_STEP, inputs, target)[0]

    def gradients(
        self, inputs: Mapping[str, Any] | Any, target: Any = None
    ) -> dict[str, NDArray[Any]]:
        """The gradient of the mean loss for each trained weight, before any clipping or decay."""
        return dict(zip(self._weights, self._run(_GRADIENTS, inputs, target)[1], strict=True))

    def evaluate(self, inputs: Mapping[str, Any] | Any, target: Any = None) -> float:
        """The mean loss of the model as it would be saved. It changes nothing."""
        return self._run(_LOSS, inputs, target)[0]

    def predict(self, inputs: Mapping[str, Any] | Any) -> NDArray[Any]:
        """The output of the model as it would be saved."""
        return self._run(_PREDICT, inputs, None)[1][0]

    def weights(self) -> dict[str, NDArray[Any]]:
        """A copy of each weight that is trained."""
        with self._lock:
            return {name: view.copy() for name, view in self._weights.items()}

    @property
    def steps(self) -> int:
        """How many steps have succeeded, those before a checkpoint that was resumed included."""
        return _core.trainer_progress(self._handle)[0]

    @property
    def lr(self) -> float:
        """The rate of the next step. Setting it replaces the rate that the schedule scales."""
        return _core.trainer_progress(self._handle)[1]

    @lr.setter
    def lr(self, rate: float) -> None:
        with self._lock:
            _core.trainer_set_rate(self._handle, _number("lr", rate))

    def save(self, path: Path) -> None:
        """Writes the model with its present weights as ONNX, for inference."""
        with self._lock:
            warning = _core.trainer_save(self._handle, encode_path(path))
        if warning:
            warnings.warn(warning, stacklevel=2)

    def checkpoint(self, path: Path, metadata: Mapping[str, str] | None = None) -> None:
        """Writes the weights, the optimiser's state and your own texts as safetensors."""
        for key, text in (metadata or {}).items():
            if not isinstance(text, str):
                raise InvalidType(f"metadata: {key!r} is {text!r}; expected text")
        texts = tuple(encode_name(text) for entry in (metadata or {}).items() for text in entry)
        with self._lock:
            _core.trainer_checkpoint(self._handle, encode_path(path), texts)

    def resume(self, path: Path) -> dict[str, str]:
        """Goes on from a checkpoint, and returns the metadata that it was given."""
        with self._lock:
            return dict(_core.trainer_resume(self._handle, encode_path(path)))
