"""Where expressions run: the shared threads, and streams."""

from numpy.typing import ArrayLike

from .. import _core, streams
from ..errors import InvalidArgument, InvalidType
from ..streams import Event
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


class Stream(streams.Stream):
    """A tazza.Stream that also does assignments."""

    def assign(self, target: ArrayLike, source: ArrayLike, op: str = "=") -> Event:
        """Queues `target[...] = source`, or with `op`, +=, -=, *= or /=."""
        if op not in _UPDATES:
            raise InvalidArgument(f"op is {op!r}; expected one of {', '.join(_UPDATES)}")
        if not isinstance(target, Expr) and not hasattr(target, "__array_interface__"):
            raise InvalidType(f"the target is a {type(target).__name__}; expected an array")
        handle = _core.stream_assign(self._handle, target, BINARY[_UPDATES[op]], source)
        return self._track(Event(handle))
