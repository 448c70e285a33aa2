"""Work that is done later: streams, their events, and cancellation."""

from __future__ import annotations

import atexit
import os
from _thread import RLock
from collections import deque

from . import _core
from ._errors import InvalidData, InvalidType, to_status

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    _Event = TypeVar("_Event", bound="Event")
    _Stream = TypeVar("_Stream", bound="Stream")

_STATES = ("idle", "pending", "succeeded", "failed")
_SECONDS_BETWEEN_SIGNALS = 0.1  # Python handles Ctrl-C only between two waits


class Event:
    """The outcome of some work. A new one is idle, and is yours to finish."""

    def __init__(self, handle: _core.Event | None = None) -> None:
        self._handle = handle or _core.event_create()
        self._process = os.getpid()

    @property
    def state(self) -> str:
        """One of "idle", "pending", "succeeded" and "failed"."""
        return _STATES[_core.event_query(self._handle)[0]]

    def done(self) -> bool:
        return self.state in ("succeeded", "failed")

    def cancelled(self) -> bool:
        """Whether it was asked to stop since it was last reset."""
        return _core.event_query(self._handle)[1]

    def _await(self, timeout: float | None = None) -> None:
        left = float("inf") if timeout is None else timeout
        while not _core.event_wait_for(self._handle, min(left, _SECONDS_BETWEEN_SIGNALS)):
            if self._process != os.getpid():
                return  # nothing will finish it, which the library's wait reports
            left -= _SECONDS_BETWEEN_SIGNALS
            if left <= 0:
                raise TimeoutError(f"the event is still {self.state} after {timeout} s")

    def wait(self, timeout: float | None = None) -> None:
        """Returns when it has succeeded, or raises its error, or TimeoutError."""
        self._await(timeout)
        _core.event_wait(self._handle)

    def finish(self, error: BaseException | str | None = None) -> bool:
        """Ends it, with an error for all that wait on it, or without. False if it was done."""
        if error is None:
            return _core.event_finish(self._handle)
        failure = error if isinstance(error, BaseException) else InvalidData(error)
        return _core.event_finish(self._handle, *to_status(failure))

    def cancel(self) -> None:
        """Asks its work to stop, after which it fails with Cancelled."""
        _core.event_cancel(self._handle)

    def reset(self) -> None:
        """Makes it idle again, unless it is pending."""
        _core.event_reset(self._handle)


class Task(Event):
    """The event of work that gives a result."""

    _result: Any = None
    _error: BaseException | None = None

    def result(self, timeout: float | None = None) -> Any:
        """Waits, and returns what the work returned or raises what it raised."""
        self._await(timeout)
        if self._error:
            raise self._error
        self.wait()
        return self._result


def event_handle(event: Event) -> _core.Event:
    if not isinstance(event, Event):
        raise InvalidType(f"found {type(event).__name__}; expected an Event")
    return event._handle


def stream_handle(stream: Stream) -> _core.Stream:
    if not isinstance(stream, Stream):
        raise InvalidType(f"found {type(stream).__name__}; expected a Stream")
    return stream._handle


class Stream:
    """A thread that does work in order. Leaving a `with` block waits for it."""

    def __init__(self) -> None:
        self._handle = _core.stream_create()
        self._queued: deque[tuple[Event, object]] = deque()  # with what each must keep alive

    def _track(self, event: _Event, borrowed: object = None) -> _Event:
        with _lock:
            self._queued.append((event, borrowed))
            _in_use.add(self)
        _forget_finished()
        return event

    def call(self, function: Callable[[Event], object]) -> Task:
        """Queues `function(event)`. Long work should give up once `event.cancelled()`."""
        task = Task()

        def work(handle: _core.Event) -> None:
            try:
                task._result = function(Event(handle))
            except BaseException as error:
                task._error = error
                raise

        _being_queued.add(work)  # an interrupt before it is tracked must not free it
        task._handle = _core.stream_call(self._handle, work)
        self._track(task, work)
        _being_queued.remove(work)
        return task

    def after(self, *events: Event) -> None:
        """Makes the next work wait for these events, and fail unstarted if one of them fails."""
        for event in events:
            _core.stream_after(self._handle, event_handle(event))

    def is_free(self) -> bool:
        """Whether nothing is queued or running."""
        return _core.stream_is_free(self._handle)

    def wait(self) -> None:
        """Waits for all that is queued, and raises the first error since the last wait."""
        for event, _ in list(self._queued):
            if event.state == "pending":  # one that was reset would be waited for in vain
                event._await()
        try:
            _core.stream_wait(self._handle)
        finally:
            _forget_finished()

    def __enter__(self: _Stream) -> _Stream:
        return self

    def __exit__(self, *exception: object) -> None:
        self.wait()


# A stream with unfinished work is kept, so that its own thread never has to free it.
_in_use: set[Stream] = set()
_being_queued: set[object] = set()
_lock = RLock()


def _forget_finished() -> None:
    dropped = []  # freeing these may wait, so it is left until the lock is released
    with _lock:
        for stream in list(_in_use):
            while stream._queued and stream._queued[0][0].state != "pending":
                dropped.append((stream, stream._queued.popleft()))
            if not stream._queued:
                _in_use.remove(stream)


@atexit.register
def _stop_all() -> None:
    """Work that outlived the interpreter could not take the GIL again."""
    queued = [event for stream in list(_in_use) for event, _ in list(stream._queued)]
    events = [event for event in queued if event.state == "pending"]
    for event in reversed(events):
        event.cancel()
    for event in events:
        event._await()


os.register_at_fork(after_in_child=_in_use.clear)
