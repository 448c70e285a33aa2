"""Watching the runs of a session, a net or an operator."""

from __future__ import annotations

from . import _core
from ._errors import InvalidArgument, InvalidType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeVar

    _Observer = TypeVar("_Observer")


class Span:
    """A whole run, or one step of it: a session's kernel, or a net's operator."""

    kind: str  # "run" or "step"
    id: int  # the same whenever this step, net or session runs
    name: str
    op: str
    position: int  # of the node or operator; -1 for a run
    backend: str
    kernel: str
    start: float  # on the clock of time.monotonic
    # The rest are known only at the stop.
    seconds: float
    failed: bool
    multiply_adds: int
    dtype: str | None  # of a step's first output
    shape: tuple[int, ...] | None

    def __init__(self, *fields: object) -> None:
        vars(self).update(zip(Span.__annotations__, fields, strict=True))

    def __repr__(self) -> str:
        return f"Span({', '.join(f'{key}={value!r}' for key, value in vars(self).items())})"


class Observer:
    """Override either method. Both are called on the threads that do the work."""

    def start(self, span: Span) -> None:
        pass

    def stop(self, span: Span) -> None:
        """Follows each start, after a failure too."""


class _Listener:
    """What the library calls. It borrows this object and its handle while they are attached."""

    def __init__(self, observer: Any) -> None:
        self.observer = observer
        self.handle = _core.observer_create(self)

    def start(self, *fields: object) -> None:
        self.observer.start(Span(*fields))

    def stop(self, *fields: object) -> None:
        self.observer.stop(Span(*fields))


class Observable:
    """Observers cost nothing while there are none. No run may be in progress while they change."""

    _listeners: tuple[_Listener, ...] = ()

    def _observe(self, observer: _core.Observer, attach: bool, /) -> bool:
        raise NotImplementedError

    @property
    def observers(self) -> list[Any]:
        return [listener.observer for listener in self._listeners]

    def attach(self, observer: _Observer) -> _Observer:
        """Has an Observer see each run and its steps, and returns it."""
        if not (hasattr(observer, "start") and hasattr(observer, "stop")):
            raise InvalidType(f"found {type(observer).__name__}; expected an Observer")
        listener = _Listener(observer)
        self._observe(listener.handle, True)
        self._listeners += (listener,)
        return observer

    def detach(self, observer: object) -> None:
        found = next((item for item in self._listeners if item.observer is observer), None)
        if found is None:
            raise InvalidArgument("the observer is not attached")
        if not self._observe(found.handle, False):
            raise InvalidArgument("an observer cannot be detached during a run")
        self._listeners = tuple(item for item in self._listeners if item is not found)
