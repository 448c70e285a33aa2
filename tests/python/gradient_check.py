"""Holds the gradients of a graph to finite differences."""

from dataclasses import dataclass

import numpy as np

import tazza

# For each type: the step of a central difference, and the error allowed, over the largest slope.
PRECISION = {"float64": (1e-6, 1e-6), "float32": (1 / 256, 2e-3)}


@dataclass
class Fixed:
    """Floats that are a constant of the graph, and get no gradient."""

    array: np.ndarray


@dataclass
class Fed:
    """What is an input of the graph, so that only a run knows it, but gets no gradient."""

    array: np.ndarray


@dataclass
class Case:
    """`build(graph, *edges)` gives the outputs. Each array of floats among `inputs` varies."""

    op: str
    build: object
    inputs: tuple
    dtype: str = "float64"
    closed: tuple = ()  # the inputs whose sizes are never symbols
    is_flat: bool = False  # whether every slope may be zero


def varies(item):
    return isinstance(item, np.ndarray) and item.dtype.kind == "f"


def forward_graph(case, dtype, symbolic):
    graph, feeds, edges = tazza.Graph(), {}, []
    for i, item in enumerate(case.inputs):
        if varies(item) or isinstance(item, Fed):
            array = item.astype(dtype) if varies(item) else np.asarray(item.array)
            is_open = symbolic and varies(item) and i not in case.closed
            feeds[f"x{i}"] = array
            edges.append(
                graph.input(f"x{i}", array.dtype, [None] * array.ndim if is_open else array.shape)
            )
        elif isinstance(item, Fixed):
            edges.append(graph.constant(np.asarray(item.array, dtype)))
        else:
            edges.append(None if item is None else graph.constant(np.asarray(item)))
    outputs = case.build(graph, *edges)
    for i, edge in enumerate(outputs if isinstance(outputs, tuple | list) else [outputs]):
        graph.output(f"y{i}", edge)
    return graph, feeds


def run(graph, feeds, names=None, **options):
    return tazza.InferenceSession(graph, threads=1, **options).run(names, feeds)


def gradients(case, weights, dtype, symbolic, names):
    """Of the sum of the outputs times `weights`, which is None for one that does not count."""
    graph, feeds = forward_graph(case, dtype, symbolic)
    terms = []
    for edge, weight in zip(graph.outputs.values(), weights, strict=True):
        if weight is not None:
            weighted = graph.add("Mul", [edge, graph.add("CastLike", [weight, edge])])
            terms.append(
                graph.add("CastLike", [graph.add("ReduceSum", [weighted], keepdims=0), weight])
            )
    backward = graph.differentiate(graph.add("Sum", terms), names)
    return run(backward, feeds, [f"{name}_grad" for name in names])


def differences(function, array, step):
    """The slopes of `function()` along each element of `array`, which it reads."""
    slopes = np.zeros(array.shape)
    for index in np.ndindex(array.shape):
        middle, sides = array[index], []
        for shifted in middle + step, middle - step:
            array[index] = shifted
            sides.append(function())
        array[index] = middle
        slopes[index] = (sides[0] - sides[1]) / (2 * step)
    return slopes


def check(case):
    """On fixed sizes and on symbols; in float32, which has other kernels; and for each input alone.

    Returns the largest slope.
    """
    step, tolerance = PRECISION[case.dtype]
    graph, feeds = forward_graph(case, case.dtype, symbolic=False)
    session = tazza.InferenceSession(graph, threads=1, backends=["ref"])
    random = np.random.default_rng(0)
    weights = [
        np.asarray(random.uniform(-1, 1, y.shape)) if y.dtype.kind == "f" else None
        for y in session.run(None, feeds)
    ]

    def loss():
        results = zip(session.run(None, feeds), weights, strict=True)
        return sum(np.vdot(y, weight) for y, weight in results if weight is not None)

    names = [f"x{i}" for i, item in enumerate(case.inputs) if varies(item)]
    expected = {name: differences(loss, feeds[name], step) for name in names}
    largest = max(np.abs(slopes).max(initial=0) for slopes in expected.values())
    ways = [(case.dtype, False, names), (case.dtype, True, names), ("float32", True, names)]
    ways += [("float32", False, [name]) for name in names]
    for way in ways:
        dtype, _, wanted = way
        allowed = (tolerance if dtype == case.dtype else 1e-4) * largest
        for name, got in zip(wanted, gradients(case, weights, *way), strict=True):
            assert (got.dtype, got.shape) == (dtype, expected[name].shape)
            np.testing.assert_allclose(got, expected[name], 0, allowed, err_msg=f"{name} {way}")
    return largest
