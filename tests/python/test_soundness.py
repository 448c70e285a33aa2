"""Every value that a random graph computes lies inside what was inferred for it.

A graph grows one node at a time. It is inferred on symbols, and run at one set of sizes by ONNX
Runtime and at several, zero among them, by the reference kernels.
"""

import random

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_cases import FAILURES, node_cases
from support import make_model, run_ort, tazza_session, value_info

import tazza
from tazza.abstract import Tensor, analyze

SYMBOLS = ["a", "b", "c"]
BIG = 2**63 - 1


def evaluate(dim, sizes):
    return eval(dim, {"min": min, "max": max}, dict(sizes)) if isinstance(dim, str) else dim


def assert_covers(abstract, array, sizes):
    """Returns how many symbolic claims were checked."""
    assert isinstance(abstract, Tensor)
    assert abstract.dtype in (None, "string" if array.dtype.kind in "OU" else array.dtype.name)
    claims = []
    if abstract.shape is not None:
        claims += zip(abstract.shape, array.shape, strict=True)
    if abstract.elements is not None:
        claims += zip(abstract.elements, array.ravel().tolist(), strict=True)
    for dim, real in claims:
        assert dim is None or evaluate(dim, sizes) == real, (abstract, sizes)
    return sum(isinstance(dim, str) for dim, _ in claims)


class Grower:
    """A graph, with the value of each tensor at one set of sizes."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.sizes = {name: self.random.randint(1, 5) for name in SYMBOLS}
        choices = [*SYMBOLS, *SYMBOLS, 1, 2, 4]
        self.shapes = {f"x{i}": self.random.choices(choices, k=self.number(1, 3)) for i in range(3)}
        self.values = self.feeds(self.sizes)
        self.nodes, self.pending, self.names = [], [], 0

    def feeds(self, sizes):
        rng = np.random.default_rng(sum(sizes.values()))
        return {
            name: rng.integers(0, 2, [evaluate(d, sizes) for d in shape]).astype(np.float32)
            for name, shape in self.shapes.items()
        }

    def model(self):
        inputs = {name: (np.float32, shape) for name, shape in self.shapes.items()}
        return make_model(self.nodes, inputs, [v for v in self.values if v not in inputs])

    def number(self, least, most):
        return self.random.randint(least, most)

    def name(self):
        self.names += 1
        return f"v{self.names}"

    def op(self, kind, *inputs, outputs=1, **attrs):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        made = [self.name() for _ in range(outputs)]
        self.pending.append(helper.make_node(kind, names, made, **attrs))
        return made[0]

    def constant(self, value):
        return self.op("Constant", value=numpy_helper.from_array(np.asarray(value)))

    def tensor(self):
        floats = [n for n, v in self.values.items() if v.dtype == np.float32 and 0 < v.ndim < 5]
        return self.random.choice(floats[-6:] if self.number(0, 1) else floats)

    def size(self, depth=2):
        """A vector of one integer."""
        if depth and self.number(0, 1):
            kind = self.random.choice(["Add", "Sub", "Mul", "Min", "Max", "Div", "Mod"])
            right = [self.random.choice([2, 3, -2])] if kind in ("Div", "Mod") else self.size(0)
            return self.op(kind, self.size(depth - 1), right)
        if self.number(0, 2):
            return self.op("Gather", self.op("Shape", self.tensor()), [self.number(-1, 0)])
        return self.constant([self.number(-3, 4)])

    def condition(self):
        if self.number(0, 1):
            kind = self.random.choice(["Less", "Equal", "GreaterOrEqual"])
            return self.op(kind, self.size(), self.size())
        return self.op("Greater", self.op("ReduceSum", self.tensor(), keepdims=0), np.float32(1))

    def step(self, x, rank, depth=1):
        """One operation on x, whose rank is probably `rank`."""
        axis, op, n = self.number(-rank, rank - 1), self.op, self.number
        stride = self.random.choice([1, 1, 2, 3, -1, -2])

        def window(kind, *weights):
            signal = op("Reshape", x, [1, 1, -1])
            pads = [1, n(1, 2)]  # ONNX Runtime rounds up where a window does not fit at all
            return op(kind, signal, *weights, kernel_shape=[3], strides=[n(1, 3)], pads=pads)

        def where():
            return op("Where", self.condition(), self.size(), self.size())

        steps = [
            lambda: op("Add", x, self.tensor()),
            lambda: op("Sum", x, self.tensor(), self.tensor()),
            lambda: op("MatMul", x, op("Transpose", self.tensor())),
            lambda: op("Concat", x, self.random.choice([x, self.tensor()]), axis=axis),
            lambda: op("Transpose", x),
            lambda: op("Flatten", x, axis=axis),
            lambda: op("Unsqueeze", x, [axis]),
            lambda: op("Squeeze", x),
            lambda: op("Squeeze", x, [axis]),
            # A 0 that copies another axis is the one exception that docs/shapes.md lists.
            lambda: op("Reshape", x, op("Concat", op("Shape", x, end=1), [-1], axis=0)),
            lambda: op("Reshape", x, op("Concat", op("Max", self.size(0), [1]), [-1], axis=0)),
            lambda: op("Reshape", x, op("Shape", self.tensor()), allowzero=1),
            lambda: op("Slice", x, self.size(), self.size(), [axis], [stride]),
            lambda: op("Slice", x, self.size(), [BIG if stride > 0 else -BIG], [axis], [stride]),
            lambda: op("Pad", x, op("Concat", op("Abs", self.size()), [1], axis=0), "", [axis]),
            lambda: op("Expand", x, op("Concat", op("Abs", self.size()), [1], axis=0)),
            lambda: op("Tile", x, [n(1, 2) for _ in range(rank)]),
            lambda: op("Split", x, axis=axis, num_outputs=2, outputs=2),
            lambda: op("ReduceSum", x, [axis], keepdims=n(0, 1)),
            lambda: op("Cast", op("NonZero", x), to=TensorProto.FLOAT),
            lambda: op("ConstantOfShape", op("Concat", self.size(), op("Abs", where()), axis=0)),
            lambda: op("Cast", op("Range", *self.scalars(), stride), to=TensorProto.FLOAT),
            lambda: window("Conv", np.ones((2, 1, 3), np.float32)),
            lambda: window("ConvTranspose", np.ones((1, 2, 3), np.float32)),
            lambda: window("MaxPool"),
        ]
        control = [lambda: self.branch(x, rank, depth - 1), lambda: self.loop(x, rank, depth - 1)]
        return self.random.choice(steps + control * 3 * (depth >= 0))()

    def scalars(self):
        return [self.op("Squeeze", self.size()) for _ in range(2)]

    def subgraph(self, inputs, build):
        outer, self.pending = self.pending, []
        outputs = [helper.make_empty_tensor_value_info(name) for name in build()]
        nodes, self.pending = self.pending, outer
        return helper.make_graph(nodes, self.name(), inputs, outputs)

    def branch(self, x, rank, depth):
        then, other = (self.subgraph([], lambda: [self.step(x, rank, depth)]) for _ in range(2))
        return self.op("If", self.condition(), then_branch=then, else_branch=other)

    def loop(self, x, rank, depth):
        trip, going, state = self.name(), self.name(), self.name()
        inputs = [
            helper.make_tensor_value_info(trip, TensorProto.INT64, []),
            helper.make_tensor_value_info(going, TensorProto.BOOL, []),
            helper.make_tensor_value_info(state, TensorProto.FLOAT, None),
        ]

        def build():
            again = self.op("Identity", going) if self.number(0, 2) else self.op("Less", trip, 1)
            return [again, self.step(state, rank, depth), self.op("Size", state)]

        trips = self.op("Squeeze", self.op("Min", self.size(), [3]))
        return self.op("Loop", trips, True, x, body=self.subgraph(inputs, build), outputs=2)

    def grow(self):
        """Keeps a step if ONNX Runtime can run it."""
        self.pending = []
        x = self.tensor()
        self.step(x, self.values[x].ndim)
        names = [name for node in self.pending for name in node.output]
        open_inputs = {name: (value.dtype, None) for name, value in self.values.items()}
        try:
            results = run_ort(make_model(self.pending, open_inputs, names), self.values)
        except Exception:  # ONNX Runtime's errors have no base class of their own
            return
        if all(0 < result.size < 2000 for result in results):
            self.nodes += self.pending
            self.values |= zip(names, results, strict=True)


def check_graph(seed):
    grower = Grower(seed)
    for _ in range(12):
        grower.grow()
    model = grower.model()
    analysis = analyze(model.SerializeToString())
    inferred = analysis.inputs | analysis.outputs
    options = tazza.SessionOptions()
    options.graph_optimization_level = tazza.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = tazza_session(model, sess_options=options, backends=["ref"])
    checked = 0
    for trial in range(12):
        changed = grower.random.sample(SYMBOLS, min(trial, 1 + trial % 3))
        sizes = grower.sizes | {name: grower.number(0, 6) for name in changed}
        feeds = grower.feeds(sizes)
        try:
            results = session.run(None, feeds)
        except tazza.Error as error:
            # ONNX Runtime ran the first sizes, though it also lets a scalar have an axis.
            if not trial and "out of range for rank 0" not in str(error):
                raise
            continue
        real = feeds | dict(zip(analysis.outputs, results, strict=True))
        for values in [real] if trial else [real, grower.values]:
            checked += sum(assert_covers(inferred[n], v, sizes) for n, v in values.items())
    return checked


@pytest.mark.parametrize("first", range(0, 120, 20))
def test_computed_values_lie_inside_the_inferred_ones(first):
    assert sum(check_graph(seed) for seed in range(first, first + 20)) > 1000


# ---- Every operator, through ONNX's own cases ----


def loosened(case, mode):
    """The model with a symbol for each size or with no ranks, and the symbols' real values."""
    model, sizes = onnx.load_from_string(case.model), {}
    for port, array in zip(list(model.graph.input), case.data_sets[0][0], strict=False):
        if not port.type.HasField("tensor_type"):
            continue
        if mode == "known integers" and np.asarray(array).dtype in (np.int32, np.int64):
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), port.name))
            model.graph.input.remove(port)
            continue
        port.type.tensor_type.ClearField("shape")
        if mode != "no ranks":
            own = {f"s{len(sizes) + axis}": size for axis, size in enumerate(np.shape(array))}
            port.CopyFrom(value_info(port.name, (port.type.tensor_type.elem_type, list(own))))
            sizes |= own
    return model.SerializeToString(), sizes


@pytest.mark.parametrize("mode", ["symbols", "known integers", "no ranks"])
def test_expected_outputs_of_the_node_cases_lie_inside_the_inferred_ones(mode):
    checked, faults = 0, []
    for case in node_cases():
        if case.name in FAILURES:
            continue
        model, sizes = loosened(case, mode)
        try:
            inferred = analyze(model).outputs.values()
            for abstract, array in zip(inferred, case.data_sets[0][1], strict=False):
                if isinstance(abstract, Tensor):
                    assert_covers(abstract, np.asarray(array), sizes)
                    checked += 1
        except (AssertionError, tazza.Error) as error:
            faults.append(f"{case.name}: {error}")
    assert not faults, "\n".join(faults)
    assert checked > 1500
