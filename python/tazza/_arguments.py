"""From what callers pass to what the extension takes."""

from __future__ import annotations

import os

from . import _core
from ._errors import InvalidArgument, InvalidType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    Path = str | os.PathLike[str]


def encode_name(name: object) -> bytes:
    if not isinstance(name, str):
        raise InvalidType(f"found {name!r}; expected a name")
    if "\0" in name:
        raise InvalidArgument(f"the name {name!r} holds a NUL character")
    return name.encode("utf-8", "surrogateescape")


def encode_path(path: Path) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise InvalidArgument(f"the path {path!r} holds a NUL character")
    return encoded


def read_model(source: object, settings: _core.Settings) -> _core.Model:
    if isinstance(source, (str, os.PathLike)):
        return _core.load_model(encode_path(source), settings)
    if isinstance(source, (bytes, bytearray, memoryview)):
        return _core.read_model(bytes(source), settings)
    if hasattr(source, "_tazza_model"):  # a Graph, whose module needs NumPy
        model: _core.Model = source._tazza_model()
        return model
    hint = ": pass model.SerializeToString()" if hasattr(source, "SerializeToString") else ""
    raise InvalidType(f"found {type(source)}; expected a model's path or bytes{hint}")


def _set_weights(settings: _core.Settings, weights: object) -> None:
    if isinstance(weights, (bytes, bytearray, memoryview)):
        settings["weights_bytes"] = bytes(weights)
    elif isinstance(weights, (str, os.PathLike)):
        settings["weights"] = encode_path(weights)
    elif weights is not None:
        raise InvalidType(f"weights: found {type(weights)}; expected a path or bytes")


def count_of(name: str, value: Any, limit: int = 2**31) -> int:
    if not hasattr(value, "__index__"):
        raise InvalidType(f"{name}: found {value!r}; expected an integer")
    if not 0 <= value < limit:
        raise InvalidArgument(f"{name}: found {value}; expected a count, or 0 for the default")
    return int(value)


def _memory_limit(value: Any) -> int:
    whole = int(value) if isinstance(value, float) and value.is_integer() else value  # as in 2e9
    return 0 if value is None else count_of("memory_limit", whole, 2**63)


def text_of(name: str, value: object) -> str | None:
    if value is None or (isinstance(value, str) and value.isprintable()):
        return value
    raise InvalidType(f"{name}: found {value!r}; expected text")


def _backend_name(backend: object) -> str:
    if isinstance(backend, os.PathLike):
        return os.path.abspath(os.fsdecode(backend))  # a path is told from a name by its slash
    if not isinstance(backend, str):
        raise InvalidType(f"backends: found {backend!r}; expected text")
    return backend


def settings_of(
    *,
    weights: object,
    signature: str | None,
    weights_folder: Path | None = None,
    threads: int | None = None,
    backends: str | Sequence[Path] | None = None,
    precision: str | None = None,
    memory_limit: int | None = None,
) -> _core.Settings:
    """The keywords that sessions, trainers and graphs have in common."""
    if isinstance(backends, (list, tuple)):
        backends = ",".join(map(_backend_name, backends))
    settings: _core.Settings = {
        "threads": 0 if threads is None else count_of("threads", threads),
        "memory_limit": _memory_limit(memory_limit),
        "backends": text_of("backends", backends),
        "precision": text_of("precision", precision),
        "signature": text_of("signature", signature),
    }
    if weights_folder:
        settings["weights_folder"] = encode_path(weights_folder)
    _set_weights(settings, weights)
    return settings
