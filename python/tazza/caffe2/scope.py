"""The name prefix and the device option that new operators take. Each thread has its own."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from . import caffe2_pb2
from ._checks import expect

_NAMESCOPE_SEPARATOR = "/"


class _Scopes(threading.local):
    name = ""
    device: caffe2_pb2.DeviceOption = None


_current = _Scopes()


@contextmanager
def _replace(which: str, value: object) -> Iterator[None]:
    outer = getattr(_current, which)
    setattr(_current, which, value)
    try:
        yield
    finally:
        setattr(_current, which, outer)


def CurrentNameScope() -> str:
    """The prefix, which is empty or ends in a slash."""
    return _current.name


def CurrentDeviceScope() -> caffe2_pb2.DeviceOption:
    """The DeviceOption, or None."""
    return _current.device


@contextmanager
def NameScope(prefix: str, reset: bool = False) -> Iterator[None]:
    """Puts `prefix/` before blobs that are named by a string. `reset` drops the outer prefixes."""
    expect(isinstance(prefix, str), f"found {prefix!r}; expected a string as the scope's name")
    outer = "" if reset else _current.name
    with _replace("name", outer + prefix + _NAMESCOPE_SEPARATOR if prefix else outer):
        yield


@contextmanager
def DeviceScope(scope: caffe2_pb2.DeviceOption, node_name: str | None = None) -> Iterator[None]:
    """Gives operators a DeviceOption, which inherits the outer node name and extra_info."""
    expect(
        isinstance(scope, caffe2_pb2.DeviceOption) or (not scope and node_name),
        f"found {scope!r}; expected a DeviceOption, or None and a node name",
    )
    option = caffe2_pb2.DeviceOption()
    if outer := _current.device:
        option.extra_info.extend(outer.extra_info)
        if outer.HasField("node_name"):
            option.node_name = outer.node_name
    if scope:
        option.MergeFrom(scope)
    if node_name:
        option.node_name = node_name
    option.extra_info.sort()
    with _replace("device", option):
        yield


def EmptyNameScope() -> AbstractContextManager[None]:
    return _replace("name", "")


def EmptyDeviceScope() -> AbstractContextManager[None]:
    return _replace("device", None)
