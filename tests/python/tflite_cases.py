"""Shorthand for the tests of TFLite operators, which compare with LiteRT's reference kernels."""

import itertools

import numpy as np
import pytest
from tflite_models import feed, reseed

F, I8, U8, I16, I32, I64, B = "float32", "int8", "uint8", "int16", "int32", "int64", "bool"
ALL = [F, I8, U8, I16]


def each(names, *values):
    return pytest.mark.parametrize(
        names, list(itertools.product(*values)) if values[1:] else values[0]
    )


def table(text):
    """Pairs of an operator and a type, from lines of operators, a colon and types."""
    rows = [line.split(":") for line in text.strip().splitlines()]
    return pytest.mark.parametrize(
        "op, dtype",
        [pair for ops, types in rows for pair in itertools.product(ops.split(), types.split())],
    )


def floats(*shape):
    return feed(np.sin(np.arange(np.prod(shape)) * 1.7).reshape(shape))


@pytest.fixture(autouse=True)
def seeded(request):
    """Each test that is beside an import of this draws numbers of its own."""
    reseed(request.node.name)
