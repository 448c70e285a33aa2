"""Layers for a ModelHelper: `brew.fc(model, "x", "y", dim_in=4, dim_out=2)`.

A layer's keywords come from the call, else from `arg_scope`, else from the model's `arg_scope`.
"""

from __future__ import annotations

import copy
import functools
import inspect
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from . import _control_layers
from ._checks import expect
from ._layers import LAYERS, Layer
from .model_helper import ModelHelper


class _Defaults(threading.local):
    def __init__(self) -> None:
        self.by_helper: dict[str, dict[str, Any]] = {}


_defaults = _Defaults()
_helpers: dict[str, Layer] = {}


@contextmanager
def arg_scope(single_helper_or_list: Layer | Sequence[Layer], **kwargs: Any) -> Iterator[None]:
    """Gives some layers default keywords, as in `with brew.arg_scope([brew.conv], pad=1):`."""
    given = single_helper_or_list
    outer = _defaults.by_helper
    inner = dict(outer)
    for helper in given if isinstance(given, Sequence) else [given]:
        expect(callable(helper), f"found {helper!r}; expected a layer such as brew.fc")
        inner[helper.__name__] = outer.get(helper.__name__, {}) | kwargs
    _defaults.by_helper = inner
    try:
        yield
    finally:
        _defaults.by_helper = outer


def Register(helper: Layer) -> None:
    """Offers a function, whose first parameter is the model, as a layer under its own name."""
    name = helper.__name__
    if has_helper(name):
        raise AttributeError(f"brew already has a helper named {name}")
    signature = inspect.getfullargspec(helper)
    known = {*signature.args, *signature.kwonlyargs}

    @functools.wraps(helper)
    def with_defaults(*args: Any, **kwargs: Any) -> Any:
        model = args[0] if args else kwargs.get("model")
        if not isinstance(model, ModelHelper):
            raise RuntimeError(f"brew.{name}: found {model!r}; expected a ModelHelper first")
        offered = copy.deepcopy(model.arg_scope)
        defaults = {key: offered[key] for key in offered if signature.varkw or key in known}
        defaults |= _defaults.by_helper.get(name, {})
        for positional in signature.args[: len(args)]:
            defaults.pop(positional, None)
        return helper(*args, **defaults | kwargs)

    _helpers[name] = with_defaults


def has_helper(helper_or_helper_name: Layer | str) -> bool:
    name = getattr(helper_or_helper_name, "__name__", helper_or_helper_name)
    return name in _helpers or name == "arg_scope"


def __getattr__(name: str) -> Layer:
    if name not in _helpers:
        raise AttributeError(f"brew has no helper named {name}")
    return _helpers[name]


def __dir__() -> list[str]:
    return sorted(["Register", "arg_scope", "has_helper", *_helpers])


for _layer in [*LAYERS, _control_layers.cond, _control_layers.loop]:
    Register(_layer)
