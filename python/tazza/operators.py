"""Operators of your own, for Caffe2 nets and for ONNX models.

>>> @register("com.example.Shift", inputs=1, outputs=1, infer=lambda op, x: x.broaden())
... def shift(op, x):
...     return x + op.argument("by", 1.0)
"""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future
from typing import Any, NamedTuple, TypeVar

from . import _core, abstract
from ._blobs import Blob, Int8Tensor
from ._errors import Cancelled, InvalidArgument, InvalidType
from ._observers import Observable
from ._streams import Event, Stream, event_handle, stream_handle

__all__ = ["Blob", "DeviceOption", "Int8Tensor", "Operator", "register"]

_Kernel = TypeVar("_Kernel", bound=Callable[..., Any])
_ANY_COUNT = 2**31 - 1


class DeviceOption(NamedTuple):
    device_type: int
    device_id: int
    random_seed: int | None


class Operator(Observable):
    """An operator that was created in a workspace, or for a node of a model."""

    def __init__(self, handle: _core.Operator, owner: object = None) -> None:
        self._handle = handle
        self._owner = owner  # of a handle that is only lent
        described = _core.operator_describe(handle)
        self.type, self.name, self.engine, self.position = described[:4]
        self._definition, input_count, output_count, *device, seed = described[4:]
        self.device_option = DeviceOption(device[0], device[1], None if seed < 0 else seed)
        blobs = [Blob((handle, i)) for i in range(input_count + output_count)]
        self.inputs, self.outputs = blobs[:input_count], blobs[input_count:]

    def __repr__(self) -> str:
        return f"<Operator {self.type} {self.name!r}>"

    @property
    def definition(self) -> Any:
        """Its OperatorDef, or None for a node of a model."""
        if not self._definition:
            return None
        from .caffe2 import caffe2_pb2

        return caffe2_pb2.OperatorDef.FromString(self._definition)

    @functools.cached_property
    def arguments(self) -> dict[str, Any]:
        """Each is an int, a float, a str or a list of one of these; a net or a tensor is None."""
        return dict(_core.operator_arguments(self._handle))

    def argument(self, name: str, default: Any = None) -> Any:
        """An argument's value, which must be of the default's type, or else the default."""
        value = self.arguments.get(name, default)
        if name not in self.arguments or default is None:
            return value
        if isinstance(default, (list, tuple)):
            fits = isinstance(value, list) and all(map(_is_like, value, default[:1]))
        else:
            fits = _is_like(value, default)
        if not fits:
            raise InvalidType(f"argument {name}: found {value!r}; expected one like {default!r}")
        return bool(value) if isinstance(default, bool) else value

    def run(self) -> None:
        """Returns once all of it is done, an asynchronous part too."""
        _core.operator_run(self._handle)

    def run_async(self, stream: Stream) -> Event:
        """Queues a run, and returns the operator's event."""
        _core.operator_run(self._handle, stream_handle(stream))
        return stream._track(Event(_core.operator_event(self._handle)), self)

    @property
    def event(self) -> Event | None:
        """Its own event, which each run resets and finishes; None while that is disabled."""
        handle = _core.operator_event(self._handle)
        return Event(handle) if handle else None

    def enable_event(self, enable: bool = True) -> None:
        _core.operator_enable_event(self._handle, enable)

    def after(self, *others: Event | Operator | None) -> None:
        """Makes the next run wait for events or operators, and fail unstarted if one fails."""
        for other in others:
            if event := other.event if isinstance(other, Operator) else other:
                _core.operator_after(self._handle, event_handle(event))

    def _observe(self, observer: _core.Observer, attach: bool, /) -> bool:
        return _core.operator_observe(self._handle, observer, attach)


def _is_like(value: object, model: object) -> bool:
    return type(value) is (int if isinstance(model, bool) else type(model))


def _one_for_each_output(op: Operator, results: Any) -> Sequence[Any]:
    count = len(op.outputs)
    several = isinstance(results, tuple) and not isinstance(results, Int8Tensor)
    if not several:
        results = () if results is None else (results,)
    if len(results) < count:
        raise InvalidArgument(f"found {len(results)} results; expected a tuple of {count}")
    return tuple(results[:count])


class _Instance:
    """What the library calls for one operator."""

    def __init__(self, kernel: Any, op: Operator) -> None:
        self.op = op
        self.function: Any = kernel
        if inspect.isclass(self.function):
            self.function = kernel(op)

    def compute(self) -> Any:
        return self.function(self.op, *(blob.get() for blob in self.op.inputs))

    def store(self, results: Any) -> None:
        for blob, value in zip(
            self.op.outputs, _one_for_each_output(self.op, results), strict=True
        ):
            blob.set(value)

    def run(self) -> None:
        self.store(self.compute())

    def cancel(self) -> None:
        """Only an asynchronous part can be stopped."""


class _AsynchronousInstance(_Instance):
    def __init__(self, kernel: Any, op: Operator) -> None:
        super().__init__(kernel, op)
        self.lock = threading.Lock()  # a result that comes after cancel must write no blob
        self.future: Future[Any] | None = None

    def run(self) -> None:
        future = self.compute()
        if not isinstance(future, Future):
            raise InvalidType(f"found {type(future).__name__}; expected a Future as the result")
        self.future = future
        event = Event(_core.operator_event(self.op._handle))
        future.add_done_callback(functools.partial(self.conclude, event))

    def conclude(self, event: Event, future: Future[Any]) -> None:
        failure: BaseException | None = None
        with self.lock:
            if future is not self.future:
                return
            self.future = None
            try:
                self.store(future.result())
            except CancelledError:
                failure = Cancelled("the asynchronous part was cancelled")
            except BaseException as error:
                failure = error
        event.finish(failure)

    def cancel(self) -> None:
        with self.lock:
            future, self.future = self.future, None
        if future:
            future.cancel()


class _Type:
    """What the library calls for a type of operator."""

    def __init__(
        self, instance: Callable[[Operator], object], infer: Callable[..., Any] | None = None
    ) -> None:
        self.instance, self.inference = instance, infer

    def create(self, handle: _core.Operator) -> object:
        return self.instance(Operator(handle))

    def infer(self, handle: _core.Operator, inputs: list[Any]) -> list[Any]:
        assert self.inference
        op = Operator(handle)
        results = self.inference(op, *(item and abstract._wrap(item) for item in inputs))
        return [
            None if item is None else abstract._handles([item])[0]
            for item in _one_for_each_output(op, results)
        ]

    def register(
        self,
        name: str,
        inputs: int | tuple[int, int | None],
        outputs: int | tuple[int, int | None],
        doc: str,
        engine: str | None = None,
        in_place: bool = False,
        asynchronous: bool = False,
    ) -> None:
        def limits(count: int | tuple[int, int | None]) -> tuple[int, int]:
            least, most = (count, count) if isinstance(count, int) else count
            return least, _ANY_COUNT if most is None else most

        flags = in_place, asynchronous, self.inference is not None
        _core.operator_register(self, name, engine, doc, limits(inputs), limits(outputs), *flags)


def register(
    name: str,
    *,
    inputs: int | tuple[int, int | None] = 1,
    outputs: int | tuple[int, int | None] = 1,
    doc: str | None = None,
    infer: Callable[..., Any] | None = None,
    in_place: bool = False,
    engine: str | None = None,
    asynchronous: bool = False,
) -> Callable[[_Kernel], _Kernel]:
    """Decorates `kernel(op, *inputs)`, which returns its output, or a tuple of them.

    A class is made as `kernel(op)` for each operator, and its instance is then called in that way.

    - `name` with a domain, as in "com.example.Swish", also serves ONNX models that are read later.
    - `inputs` and `outputs` are counts, or pairs of the least and the most (None for no limit).
    - `doc` defaults to the kernel's docstring.
    - `infer(op, *inputs)` does for abstract values what the kernel does for real ones.
    - `in_place` lets an output be one of the inputs.
    - `engine` adds a kernel that an OperatorDef may ask for. A class that raises Unsupported when
      it is made passes the operator on to the next engine.
    - An `asynchronous` kernel returns a concurrent.futures.Future of its result.
    """

    def decorate(kernel: _Kernel) -> _Kernel:
        if not callable(kernel):
            raise InvalidType(f"found {type(kernel).__name__}; expected a function or a class")
        instance = functools.partial(_AsynchronousInstance if asynchronous else _Instance, kernel)
        text = inspect.cleandoc(kernel.__doc__ or "") if doc is None else doc
        _Type(instance, infer).register(name, inputs, outputs, text, engine, in_place, asynchronous)
        return kernel

    return decorate
