"""Seeded random fills."""

import operator
import secrets
import threading

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _core
from ._base import Expr, Ints, type_number
from ._functions import broadcast_to
from ._ufuncs import log1p

_UNIFORM, _NORMAL, _GAMMA, _POISSON = range(4)


class Random:
    """A source of fills. Each differs from the others, and is the same at every evaluation.

    The parameters of a distribution are numbers or expressions that broadcast to `shape`.
    """

    def __init__(self, seed: int | None = None) -> None:
        self._seed = secrets.randbits(64) if seed is None else operator.index(seed) % 2**64
        self._lock = threading.Lock()

    def _draw(self, kind: int, parameter: ArrayLike | None, shape: Ints, dtype: DTypeLike) -> Expr:
        with self._lock:
            x, self._seed = _core.expr_random(
                kind, parameter, type_number(dtype), shape, self._seed
            )
        return x

    @staticmethod
    def _settle(x: Expr, shape: Ints, dtype: DTypeLike) -> Expr:
        return broadcast_to(x, shape).astype(dtype)

    def uniform(
        self, shape: Ints, low: ArrayLike = 0, high: ArrayLike = 1, dtype: DTypeLike = np.float32
    ) -> Expr:
        x = self._draw(_UNIFORM, None, shape, dtype)
        return self._settle(x * high + (1 - x) * low, shape, dtype)

    def normal(
        self, shape: Ints, mean: ArrayLike = 0, scale: ArrayLike = 1, dtype: DTypeLike = np.float32
    ) -> Expr:
        return self._settle(self._draw(_NORMAL, None, shape, dtype) * scale + mean, shape, dtype)

    def exponential(self, shape: Ints, scale: ArrayLike = 1, dtype: DTypeLike = np.float32) -> Expr:
        return self._settle(-log1p(-self._draw(_UNIFORM, None, shape, dtype)) * scale, shape, dtype)

    def gamma(
        self, shape: Ints, alpha: ArrayLike, scale: ArrayLike = 1, dtype: DTypeLike = np.float32
    ) -> Expr:
        return self._settle(self._draw(_GAMMA, alpha, shape, dtype) * scale, shape, dtype)

    def poisson(self, shape: Ints, mean: ArrayLike, dtype: DTypeLike = np.int64) -> Expr:
        return self._draw(_POISSON, mean, shape, np.float64).astype(dtype)

    def negative_binomial(
        self, shape: Ints, successes: ArrayLike, p: ArrayLike, dtype: DTypeLike = np.int64
    ) -> Expr:
        """The failures before so many successes, each of probability `p`."""
        odds = 1 / _core.expr_tensor(p) - 1
        return self.poisson(shape, self.gamma(shape, successes, odds, np.float64), dtype)
