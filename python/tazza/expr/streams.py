"""Where expressions run: the shared threads, and streams."""

import threading
from collections import deque

from numpy.typing import ArrayLike

from .. import _core
from ..errors import InvalidArgument, InvalidType
from .base import BINARY, Expr

_UPDATES = {"=": "set", "+=": "add", "-=": "subtract", "*=": "multiply", "/=": "divide"}


def set_threads(count: int) -> None:
    """Sets how many threads all expressions share; 0 is one for each usable CPU."""
    _core.expr_set_threads(count)


def get_threads() -> int:
    return _core.expr_threads()


def compilations() -> int:
    """How many expressions this process has compiled. Those that hit the cache add nothing."""
    return _core.expr_compilations()


class Event:
    """The end of a queued assignment."""

    def __init__(self, handle: "_core.Event") -> None:
        self._handle = handle

    def done(self) -> bool:
        return _core.event_is_done(self._handle)

    def wait(self) -> None:
        """Returns when the assignment is over, or raises its error."""
        _core.event_wait(self._handle)


class Stream:
    """Does assignments in order, on a thread of its own. Leaving a `with` block waits for them."""

    def __init__(self) -> None:
        self._handle = _core.stream_create()
        self._pending: deque[Event] = deque()  # dropping an unfinished event would wait for it
        self._lock = threading.Lock()

    def assign(self, target: ArrayLike, source: ArrayLike, op: str = "=") -> Event:
        """Queues `target[...] = source`, or with `op`, +=, -=, *= or /=."""
        if op not in _UPDATES:
            raise InvalidArgument(f"op is {op!r}; expected one of {', '.join(_UPDATES)}")
        if not isinstance(target, Expr) and not hasattr(target, "__array_interface__"):
            raise InvalidType(f"the target is a {type(target).__name__}; expected an array")
        event = Event(_core.stream_assign(self._handle, target, BINARY[_UPDATES[op]], source))
        with self._lock:
            self._pending.append(event)
        self._forget_finished()
        return event

    def _forget_finished(self) -> None:
        with self._lock:
            while self._pending and self._pending[0].done():
                self._pending.popleft()

    def wait(self) -> None:
        """Waits for all that is queued, and raises the first error since the last wait."""
        try:
            _core.stream_wait(self._handle)
        finally:
            self._forget_finished()

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *exception: object) -> None:
        self.wait()
