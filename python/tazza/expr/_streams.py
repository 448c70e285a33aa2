"""Where expressions run: the shared threads, back ends and streams."""

import os
from collections.abc import Sequence

from numpy.typing import ArrayLike

from .. import _core, _streams
from .._errors import InvalidArgument, InvalidType
from .._streams import Event
from ._base import BINARY, Expr

_UPDATES = {"=": "set", "+=": "add", "-=": "subtract", "*=": "multiply", "/=": "divide"}


def set_threads(count: int) -> None:
    """Sets how many threads all expressions share; 0 is one for each usable CPU."""
    _core.expr_set_threads(count)


def get_threads() -> int:
    return _core.expr_threads()


def set_backends(backends: str | Sequence[str | os.PathLike[str]] | None) -> None:
    """Sets where all expressions run, in order of preference; None is `["cpu", "ref"]`."""
    if isinstance(backends, (list, tuple)):
        backends = ",".join(map(os.fspath, backends))
    if backends is not None and not isinstance(backends, str):
        raise InvalidType(f"backends: found {backends!r}; expected a list of names")
    _core.expr_set_backends(backends)


def steps(backend: str) -> int:
    """How many steps a back end has been given since the threads or back ends were last set."""
    return _core.expr_steps(backend)


def compilations() -> int:
    """How many expressions this process has compiled. Those that hit the cache add nothing."""
    return _core.expr_compilations()


class Stream(_streams.Stream):
    """A tazza.Stream that also does assignments."""

    def assign(self, target: ArrayLike, source: ArrayLike, op: str = "=") -> Event:
        """Queues `target[...] = source`, or with `op`, +=, -=, *= or /=."""
        if op not in _UPDATES:
            raise InvalidArgument(f"op is {op!r}; expected one of {', '.join(_UPDATES)}")
        if not isinstance(target, Expr) and not hasattr(target, "__array_interface__"):
            raise InvalidType(f"the target is a {type(target).__name__}; expected an array")
        handle = _core.stream_assign(self._handle, target, BINARY[_UPDATES[op]], source)
        return self._track(Event(handle))
