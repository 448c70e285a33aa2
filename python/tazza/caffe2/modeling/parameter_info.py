"""What a ModelHelper knows about one parameter."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .._checks import expect
from ..core import BlobReference


class ParameterTags:
    BIAS = "BIAS"
    WEIGHT = "WEIGHT"
    COMPUTED_PARAM = "COMPUTED_PARAM"  # kept up to date by its operator, and not trained


class ParameterInfo:
    def __init__(
        self,
        param_id: int | None,
        param: BlobReference,
        key: object = None,
        shape: Sequence[int] | None = None,
        length: int | None = None,
        grad: Any = None,
        blob_copy: dict[int, BlobReference] | None = None,
    ) -> None:
        expect(isinstance(param, BlobReference), f"found {param!r}; expected a BlobReference")
        self.param_id = param_id
        self.name = str(param)
        self.blob = param
        self.key = key
        self.shape = shape
        self.size = None if shape is None else math.prod(shape)
        self.length = max(length or 1, 1)
        self.grad = grad
        self.blob_copy = blob_copy  # the same parameter in other types, by DataType
        self.optimizer: Any = None

    @property
    def parameter(self) -> BlobReference:
        return self.blob

    def __str__(self) -> str:
        return self.name
