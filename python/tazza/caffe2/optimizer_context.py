"""UseOptimizer: gives the parameters that are made within it an optimiser of their own."""

from __future__ import annotations

import threading
from collections import ChainMap
from collections.abc import Iterable
from typing import Any

from ._checks import expect

DEFAULT_OPTIM = "DEFAULT"


class OptimizerContext(threading.local):
    """The optimisers in force, by the tags of parameters. Each thread has its own."""

    def __init__(self) -> None:
        self.by_tag: ChainMap[Any, Any] = ChainMap()

    @staticmethod
    def current() -> OptimizerContext:
        return _current

    def has_optimizer(self, name: str) -> bool:
        return name in self.by_tag

    def get_optimizer(self, name: str) -> Any:
        expect(self.has_optimizer(name), f"no optimiser is in force for {name}")
        return self.by_tag[name]

    def optimizer_for(self, tags: Iterable[Any]) -> Any:
        return next(
            (self.by_tag[tag] for tag in (*tags, DEFAULT_OPTIM) if tag in self.by_tag), None
        )


_current = OptimizerContext()


class UseOptimizer:
    """Takes an optimiser, or a dict of them by ParameterTags and "DEFAULT"."""

    def __init__(self, modifier_or_dict: Any) -> None:
        given = modifier_or_dict
        self._by_tag = given if isinstance(given, dict) else {DEFAULT_OPTIM: given}

    def __enter__(self) -> UseOptimizer:
        _current.by_tag = _current.by_tag.new_child(self._by_tag)
        return self

    def __exit__(self, *_: object) -> None:
        _current.by_tag = _current.by_tag.parents
