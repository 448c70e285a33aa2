"""Seeded random graphs give the same results with and without optimisation.

The steps are those that passes and back ends fuse. Most read the latest value, so that chains form;
some read an earlier one, share weights or become outputs, so that chains must sometimes stay apart.
"""

import os

import numpy as np
import pytest
from graph_text import run_plain
from onnx import helper
from support import make_model, tazza_session

GRAPHS = int(os.environ.get("TAZZA_RANDOM_GRAPHS", "400"))
BATCHES = 8
WIDTHS = [1, 3, 4, 8, 16, 17, 32]


class Net:
    """A graph under construction. Sizes are written for a batch of N."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.constants, self.shapes, self.weights = [], {}, {}, {}

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, p):
        return self.rng.random() < p

    def constant(self, array):
        name = f"c{len(self.constants)}"
        array = np.asarray(array)
        self.constants[name] = array.astype(np.float32) if array.dtype.kind == "f" else array
        return name

    def weight(self, shape, fan_in=1):
        key = (tuple(shape), fan_in)
        if key not in self.weights or self.chance(0.6):
            self.weights[key] = self.constant(self.rng.standard_normal(shape) / fan_in**0.5)
        return self.weights[key]

    def positive(self, shape):
        return self.constant(self.rng.uniform(0.5, 1.5, shape))

    def add(self, op, *inputs, shape=None, **attrs):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, names, [name], **attrs))
        self.shapes[name] = tuple(shape or next(self.shapes[x] for x in names if x in self.shapes))
        return name

    def commuted(self, op, x, other):
        return self.add(op, *self.pick((x, other), (other, x)), shape=self.shapes[x])


N = "N"


def window(n, sizes):
    kernel = [min(n.pick(1, 1, 2, 3, 3, 5), size) for size in sizes]
    strides = [n.pick(1, 1, 2)] * len(sizes)
    pads = [n.pick(0, k // 2, k // 2) for k in kernel * 2]
    return kernel, strides, pads


def slide(sizes, kernel, strides, pads):
    ends = zip(sizes, kernel, strides, pads, pads[len(sizes) :], strict=False)
    return [(size + a + b - k) // s + 1 for size, k, s, a, b in ends]


def conv(n, x):
    batch, channels, *sizes = n.shapes[x]
    if not sizes:
        return gemm(n, x)
    kernel, strides, pads = window(n, sizes)
    group = n.pick(1, 1, channels, 2 - channels % 2)
    width = group * n.pick(1, 1, 2) if group > 2 else group * n.pick(*WIDTHS)
    bias = [n.weight([width])] if n.chance(0.5) else []
    fan_in = channels // group * int(np.prod(kernel))
    attrs = {"group": group, "strides": strides, "pads": pads}
    if n.chance(0.15) and max(sizes) < 10:
        ends = zip(sizes, kernel, strides, pads, pads[len(sizes) :], strict=False)
        grown = [(size - 1) * s + k - a - b for size, k, s, a, b in ends]
        w = n.weight([channels, width // group, *kernel], fan_in)
        return n.add("ConvTranspose", x, w, *bias, shape=[batch, width, *grown], **attrs)
    dilation = 2 if n.chance(0.2) and min(sizes) > 2 * max(kernel) else 1
    reach = [(k - 1) * dilation + 1 for k in kernel]
    shape = [batch, width, *slide(sizes, reach, strides, pads)]
    w = n.weight([width, channels // group, *kernel], fan_in)
    return n.add("Conv", x, w, *bias, shape=shape, dilations=[dilation] * len(sizes), **attrs)


def pool(n, x):
    batch, channels, *sizes = n.shapes[x]
    if not sizes:
        return x
    if n.chance(0.2):
        op = n.pick("GlobalAveragePool", "GlobalMaxPool")
        return n.add(op, x, shape=[batch, channels] + [1] * len(sizes))
    kernel, strides, pads = window(n, sizes)
    op, attrs = n.pick(("MaxPool", {}), ("AveragePool", {"count_include_pad": n.pick(0, 1)}))
    shape = [batch, channels, *slide(sizes, kernel, strides, pads)]
    return n.add(op, x, shape=shape, kernel_shape=kernel, strides=strides, pads=pads, **attrs)


def pad(n, x):
    batch, *sizes = n.shapes[x]
    before, after = (
        [n.pick(0, 0, 1) if i else int(n.chance(0.1)) for i in range(len(sizes))] for _ in "ab"
    )
    shape = [batch, *(size + a + b for size, a, b in zip(sizes, before, after, strict=True))]
    mode = n.pick("constant", "constant", "edge")
    y = n.add("Pad", x, [0, *before, 0, *after], n.pick("", 0.0, 0.5), shape=shape, mode=mode)
    return n.pick(conv, conv, pool)(n, y)


def gemm(n, x):
    batch, *sizes = n.shapes[x]
    depth, width, flipped = int(np.prod(sizes)), n.pick(*WIDTHS), n.pick(0, 1)
    flat = n.add("Flatten", x, shape=[batch, depth])
    w = n.weight([width, depth] if flipped else [depth, width], depth)
    bias = [n.weight(n.pick([width], [1, width], []))] if n.chance(0.7) else []
    attrs = {"alpha": n.pick(1.0, 0.5), "beta": n.pick(1.0, 2.0), "transB": flipped}
    return n.add("Gemm", flat, w, *bias, shape=[batch, width], **attrs)


def matmul(n, x):
    *lead, depth = n.shapes[x]
    width = n.pick(depth, *WIDTHS)
    w = n.weight([depth, width], depth)
    if n.chance(0.3):
        w = n.add("Transpose", n.weight([width, depth], depth), shape=[depth, width])
        del n.shapes[w]
    y = n.add("MatMul", x, w, shape=[*lead, width])
    return n.commuted("Add", y, n.weight([width])) if n.chance(0.6) else y


def batch_norm(n, x):
    shape = [n.shapes[x][1]]
    parameters = n.weight(shape), n.weight(shape), n.weight(shape), n.positive(shape)
    return n.add("BatchNormalization", x, *parameters)


def activation(n, x):
    if n.chance(0.2):
        return n.add("Clip", x, n.pick(0.0, -1.0, ""), 1.5)
    if n.chance(0.15):
        return n.commuted("Mul", x, n.add("Sigmoid", x))
    ops = ["Relu"] * 4 + ["LeakyRelu", "Sigmoid", "Tanh", "HardSwish", "Abs", "Gelu", "Identity"]
    return n.add(n.pick(*ops), x)


def with_constant(n, x):
    _, *sizes = n.shapes[x]
    shape = n.pick([], [sizes[0]] + [1] * len(sizes[1:]), sizes[-1:], sizes)
    if n.chance(0.15):
        return n.add("Div", x, n.positive(shape))
    return n.commuted(n.pick("Add", "Mul", "Sub", "Max"), x, n.weight(shape))


def with_earlier(n, x):
    others = [name for name, shape in n.shapes.items() if shape == n.shapes[x]]
    other = n.pick(*others)
    if n.chance(0.2):
        batch, channels, *sizes = n.shapes[x]
        return n.add("Concat", x, other, axis=1, shape=[batch, 2 * channels, *sizes])
    return n.commuted(n.pick("Add", "Add", "Sub", "Mul", "Min"), x, other)


def permuted(n, x, perm):
    return n.add("Transpose", x, perm=perm, shape=[n.shapes[x][axis] for axis in perm])


def transpose(n, x):
    return permuted(n, x, [0, *(1 + n.rng.permutation(len(n.shapes[x]) - 1)).tolist()])


def reshape(n, x):
    batch, *sizes = n.shapes[x]
    count = int(np.prod(sizes))
    part = n.pick(*[d for d in range(1, 9) if count % d == 0])
    sizes = n.pick([part, count // part], [count // part, part, 1], sizes)
    target = n.add("Concat", n.add("Shape", x, end=1), sizes, axis=0)
    for name in (target, n.nodes[-2].output[0]):
        del n.shapes[name]
    return n.add("Reshape", x, target, shape=[batch, *sizes])


def gelu(n, x):
    gate = n.commuted("Add", n.add("Erf", n.add("Div", x, 2**0.5)), 1.0)
    return n.commuted("Mul", n.commuted("Mul", x, gate), 0.5)


def norm(n, x):
    *lead, width = n.shapes[x]
    if n.chance(0.7):
        x = n.add("Sub", x, n.add("ReduceMean", x, [-1], shape=[*lead, 1]))
    variance = n.add("ReduceMean", n.add("Pow", x, 2.0), [-1], shape=[*lead, 1])
    y = n.add("Div", x, n.add("Sqrt", n.add("Add", variance, 0.1)))
    return n.commuted("Mul", y, n.weight([width]))


def attention(n, x):
    rank = len(n.shapes[x])
    if rank == 2 or max(n.shapes[x][1:]) > 40:
        return n.add("Softmax", x)
    q = transpose(n, n.add("Tanh", x))
    *lead, rows, _ = n.shapes[q]
    k = permuted(n, n.add("Sin", q), [*range(rank - 2), rank - 1, rank - 2])
    scores = n.add("Mul", n.add("MatMul", q, k, shape=[*lead, rows, rows]), 0.3)
    if n.chance(0.5):
        scores = n.add("Where", np.tri(rows, dtype=bool), scores, -9.0)
    if n.chance(0.5):
        scores = n.commuted("Add", scores, n.weight(n.pick([rows], [rows, rows], [rows, 1])))
    y = n.add("MatMul", n.add("Softmax", scores), q, shape=n.shapes[q])
    return transpose(n, y) if n.chance(0.5) else y


STEPS = {
    conv: 6,
    batch_norm: 3,
    activation: 5,
    with_constant: 4,
    with_earlier: 5,
    pool: 2,
    pad: 2,
    matmul: 2,
    transpose: 2,
    gemm: 0.5,
    reshape: 0.5,
    gelu: 1,
    norm: 1,
    attention: 1,
}


def random_model(seed):
    n = Net(seed)
    sizes = [n.pick(*WIDTHS), *n.rng.integers(1, 13, n.pick(0, 1, 2, 2, 2, 2)).tolist()]
    n.shapes["x"] = (N, *sizes)
    x = "x"
    odds = np.array(list(STEPS.values()))
    for step in n.rng.choice(list(STEPS), n.rng.integers(3, 14), p=odds / odds.sum()):
        source = n.pick(*n.shapes) if n.chance(0.1) else x
        if np.prod(n.shapes[source][1:]) < 8000:
            x = step(n, source)
    x = n.add("Identity", x)
    outputs = [name for name in n.shapes if name not in ("x", x) and n.chance(0.08)]
    batches = n.pick([1], [2], [3, 1, 0])
    declared = [batches[0] if len(batches) == 1 else N, *sizes]
    model = make_model(n.nodes, {"x": (np.float32, declared)}, [x, *outputs], n.constants)
    return model, [{"x": n.rng.standard_normal((b, *sizes), np.float32)} for b in batches]


@pytest.mark.parametrize("first", range(BATCHES))
def test_optimised_against_plain(first):
    for seed in range(first, GRAPHS, BATCHES):
        model, inputs = random_model(seed)
        session = tazza_session(model, threads=1 + seed % 2)
        for feeds in inputs:
            for got, expected in zip(
                session.run(None, feeds), run_plain(model, feeds), strict=True
            ):
                assert got.shape == expected.shape, f"seed {seed}"
                # Values are near 1, so a result that cancels to less is held to that scale.
                bound = 1e-4 * np.abs(expected).max(initial=1)
                np.testing.assert_allclose(got, expected, 0, bound, err_msg=f"seed {seed}")
