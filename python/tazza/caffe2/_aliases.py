"""An import hook under which `caffe2.python.X` and `caffe2.proto.X` are `tazza.caffe2.X`."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

_PACKAGES = ("caffe2", "caffe2.python", "caffe2.proto")


def _our_name(name: str) -> str:
    return f"{__package__}.{name.split('.', 2)[2]}"


class _Aliases(MetaPathFinder, Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in _PACKAGES:
            return ModuleSpec(name, self, is_package=True)
        ours = name.startswith(("caffe2.python.", "caffe2.proto."))
        found = ours and importlib.util.find_spec(_our_name(name))
        return ModuleSpec(name, self) if found else None

    def exec_module(self, module: ModuleType) -> None:
        # Both names must give one module, or there would be two current workspaces.
        if module.__name__ not in _PACKAGES:
            sys.modules[module.__name__] = importlib.import_module(_our_name(module.__name__))


def install() -> None:
    """Makes `import caffe2.python...` and `caffe2.proto...` give Tazza's modules from now on."""
    if any(isinstance(finder, _Aliases) for finder in sys.meta_path):
        return
    if "caffe2" in sys.modules:
        raise ImportError("another caffe2 is already imported: call install() before that")
    sys.meta_path.insert(0, _Aliases())
