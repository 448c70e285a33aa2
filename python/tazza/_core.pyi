from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, TypedDict, type_check_only

import numpy as np
from numpy.typing import NDArray

from .options import RunOptions

__version__: str

@type_check_only
class Model: ...

@type_check_only
class Settings(TypedDict, total=False):
    backends: str | None
    precision: str | None
    weights_folder: bytes
    threads: int
    plan_cache_size: int
    map_weights: bool
    skip_optimization: bool

_Port: TypeAlias = tuple[str, str, list[int | str | None], bool]

def numpy_dtype(element_type: int, /) -> np.dtype[Any]: ...
def element_type(array: NDArray[Any], /) -> int: ...
def from_dlpack(source: object, /) -> NDArray[Any]: ...
def load_model(path: bytes, settings: Settings, /) -> Model: ...
def read_model(content: bytes, settings: Settings, /) -> Model: ...
def save_model(model: Model, path: bytes, /) -> None: ...
def model_property(model: Model, key: str, /) -> str: ...
def model_metadata(model: Model, /) -> list[tuple[str, str]]: ...

class Session:
    def run(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]: ...
    def _run_into(
        self,
        names: tuple[str, ...],
        feed: Mapping[str, Any],
        buffers: tuple[Any, ...],
        run_options: RunOptions | None,
        /,
    ) -> list[Any]: ...
    def _open(self, model: Model, settings: Settings, /) -> tuple[list[_Port], list[_Port]]: ...
    def _placement(self) -> list[tuple[str, int]]: ...
