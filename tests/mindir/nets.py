"""The networks that export.py exports. Importing this needs MindSpore."""

import mindspore as ms
import numpy as np
from mindspore import nn, ops

rng = np.random.default_rng(1)


def floats(*shape):
    return rng.standard_normal(shape, dtype=np.float32)


# ---- Layers ----


def lenet():
    layers = [nn.Conv2d(1, 6, 5, pad_mode="valid"), nn.ReLU(), nn.MaxPool2d(2, 2)]
    layers += [nn.Conv2d(6, 16, 5, pad_mode="valid"), nn.ReLU(), nn.MaxPool2d(2, 2), nn.Flatten()]
    layers += [nn.Dense(400, 120), nn.ReLU(), nn.Dense(120, 84), nn.ReLU(), nn.Dense(84, 10)]
    return nn.SequentialCell(layers)


def conv_norm(inputs, outputs, kernel, stride=1, group=1):
    conv = nn.Conv2d(inputs, outputs, kernel, stride, "pad", kernel // 2, group=group)
    return [conv, nn.BatchNorm2d(outputs)]


class Residual(nn.Cell):
    def __init__(self, body, shortcut=()):
        super().__init__()
        self.body = nn.SequentialCell(body)
        self.shortcut = nn.SequentialCell(list(shortcut))

    def construct(self, x):
        return self.body(x) + self.shortcut(x)


class Head(nn.Cell):
    def __init__(self, channels, classes=1000):
        super().__init__()
        self.dense = nn.Dense(channels, classes)

    def construct(self, x):
        return self.dense(x.mean((2, 3)))


def resnet18():
    layers, inputs = [*conv_norm(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, "same")], 64
    for outputs in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = outputs // inputs
        body = [*conv_norm(inputs, outputs, 3, stride), nn.ReLU(), *conv_norm(outputs, outputs, 3)]
        shortcut = conv_norm(inputs, outputs, 1, stride) if stride > 1 else []
        layers += [Residual(body, shortcut), nn.ReLU()]
        inputs = outputs
    return nn.SequentialCell([*layers, Head(512)])


def mobilenet_v2():
    layers, inputs = [*conv_norm(3, 32, 3, 2), nn.ReLU6()], 32
    stages = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for outputs, blocks, first_stride in stages:
        for stride in [first_stride] + [1] * (blocks - 1):
            wide = inputs * (1 if outputs == 16 else 6)
            body = [*conv_norm(inputs, wide, 1), nn.ReLU6()] if wide != inputs else []
            body += [*conv_norm(wide, wide, 3, stride, wide), nn.ReLU6()]
            body += conv_norm(wide, outputs, 1)
            layers += [Residual(body)] if inputs == outputs else body
            inputs = outputs
    return nn.SequentialCell([*layers, *conv_norm(320, 1280, 1), nn.ReLU6(), Head(1280)])


def tiny():
    return nn.SequentialCell([*conv_norm(2, 3, 3), nn.ReLU(), Head(3, 4)])


class AnyRank(nn.Cell):
    def construct(self, x, bias):
        y = ops.softmax(ops.relu(ops.bias_add(x, bias))) + x.mean()
        return y.reshape(x.shape[0], -1), ops.ones(x.shape[1:] + x.shape), x.shape[0]


class Lstm(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(20, 6)
        self.lstm = nn.LSTM(6, 5, 2, batch_first=True, bidirectional=True)
        self.dense = nn.Dense(10, 3)

    def construct(self, ids):
        steps, _ = self.lstm(self.embedding(ids))
        return self.dense(steps[:, -1])


class Encoder(nn.Cell):
    def __init__(self, width, heads, layers):
        super().__init__()
        layer = nn.TransformerEncoderLayer(width, heads, 4 * width, 0.1, "gelu", batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, layers)

    def construct(self, x):
        return self.encoder(x)


# ---- Tuples and lists ----


class NestedOutputs(nn.Cell):
    def construct(self, x, y):
        halves = ops.split(x, 2, 1)
        return x + y, (halves[0], [halves[1] * 2, (y.sum(), y > 0)]), [x, x.argmax(1)]


class NestedInputs(nn.Cell):
    def construct(self, x, pair, more):
        first, (second, third) = pair
        return (x * first, [second + more[0]]), third - more[1]


class Scalars(nn.Cell):
    def construct(self, x, count, scale):
        return x * scale + count, count * 2 + 1, (scale / count, count > 2), x.shape, None, 7


# ---- Branches and loops ----


class Stepper(nn.Cell):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Dense(4, 4), nn.Dense(4, 4)


class Branch(Stepper):
    def construct(self, x):
        if x.sum() > 1:
            y, z = self.first(x), x
        elif x.sum() > -1 and x[0, 0] > 0:
            y, z = x * 2, -x
        else:
            y, z = self.second(x), x + 1
        if y.max() > 1:
            return y, z
        return self.first(y + z), z


class While(Stepper):
    def construct(self, x):
        steps = ms.Tensor(0, ms.int32)
        while x.abs().sum() < 100:
            x = x * 1.5 + ops.tanh(self.first(x)) * 0.1
            steps = steps + 1
        return self.second(x), steps


class BranchInLoop(Stepper):
    def construct(self, x, count):
        i = 0
        while i < count:
            x = self.first(x) if x.sum() > 0 else self.second(x) + i
            i += 1
        return x


class LoopInLoop(Stepper):
    def construct(self, x, count):
        i = count * 0
        while i < count:
            j = i
            while j < count:
                x = ops.tanh(self.first(x)) + j
                j = j + 1
            x = self.second(x)
            i = i + 1
        while x.abs().max() > 0.1:
            x = x / 2
        return x, i


class Jumps(Stepper):
    def construct(self, x, count):
        while count > 0:
            count = count - 1
            x = self.first(x) + 0.5
            if x[0, 0] > 0.5:
                continue
            if x[0, 1] > 1:
                break
            if x[0, 2] > 1:
                return -x, count
            x = x * 2
        return self.second(x), count


class LoopInBranch(Stepper):
    def construct(self, x, count):
        state = (x, x * 0)
        if x.sum() > 0:
            while count > 0:
                state = (self.first(state[0]), state[1] + state[0])
                count = count - 1
        return state


class OverRows(Stepper):
    def construct(self, x):
        total = x[0]
        for i in range(x.shape[0]):
            total = ops.tanh(self.first(total) + x[i])
        return total


class Uneven(nn.Cell):
    def construct(self, x, count):
        parts = (x, x + 1) if count > 2 else (x, x * 2, x * 3)
        return parts[1], len(parts)


class Choose(nn.Cell):
    def __init__(self):
        super().__init__()
        self.layers = nn.CellList([nn.Dense(4, 4), nn.ReLU(), nn.Tanh()])

    def construct(self, x, count):
        return self.layers[count % 3](x)


class Counter(nn.Cell):
    def __init__(self):
        super().__init__()
        self.total = ms.Parameter(floats(2, 4), "total")

    def construct(self, x, count):
        before = self.total * 1
        while count > 0:
            if x.sum() > 0:
                ops.assign_add(self.total, x)
            count = count - 1
        self.total = self.total * 0.5
        return before, self.total + 1


class Raises(nn.Cell):
    def construct(self, x, count):
        if count > 10:
            raise ValueError(f"{count} is too many")
        return x * count


class Recursive(nn.Cell):
    def construct(self, x, count):
        def factorial(n):
            return x if n <= 1 else factorial(n - 1) * n

        return factorial(count)


class InPlace(nn.Cell):
    def construct(self, x, count):
        y = x * 2
        same = y
        y += 1
        y *= x
        y[0] -= 2
        if count > 2:
            y.add_(1)
        rows = ops.zeros((6, 4))
        while count > 0:
            rows[count] = y[0] * count
            count = count - 1
        return y, same, rows


class Cache(nn.Cell):
    def __init__(self):
        super().__init__()
        self.rows = ms.Parameter(floats(6, 4), "rows")

    def construct(self, x, count):
        ops.scatter_update(self.rows, count.reshape(1), x[:1])
        ops.scatter_nd_add(self.rows, count.reshape(1, 1) // 2, x[1:])
        return self.rows.sum(0)


class Unsupported(nn.Cell):
    def construct(self, x):
        return ops.lgamma(ops.lgamma(x)) + ops.digamma(x)


def rows(*counts):
    return [[floats(count, 4)] for count in counts]


def counted():
    return [[floats(2, 4), np.array(count % 6, np.int32)] for count in range(12)]


def nested():
    x = floats(2, 3)
    return [[x, (floats(3), (floats(2, 2), np.arange(3))), [floats(2), np.array([5, 7, 9])]]]


# For each: what makes the cell, and the inputs of some runs. A size or a rank that differs between
# the runs is exported as dynamic.
LARGE = {
    "lenet": (lenet, [[floats(2, 1, 32, 32)]]),
    "resnet18": (resnet18, [[floats(1, 3, 224, 224)]]),
    "mobilenet_v2": (mobilenet_v2, [[floats(1, 3, 224, 224)]]),
    "encoder": (lambda: Encoder(256, 4, 4), [[floats(1, 128, 256)], [floats(3, 17, 256)]]),
}
SMALL = {
    "tiny": (tiny, [[floats(1, 2, 5, 5)]]),
    "lstm": (Lstm, [[rng.integers(0, 20, (2, 7), np.int32)]]),
    "small_encoder": (lambda: Encoder(8, 2, 1), [[floats(1, 5, 8)], [floats(3, 2, 8)]]),
    "any_rank": (AnyRank, [[floats(2, 4), floats(4)], [floats(3, 4, 2), floats(4)]]),
    "nested_outputs": (NestedOutputs, [[floats(2, 4), floats(4)]]),
    "nested_inputs": (NestedInputs, nested()),
    "scalars": (Scalars, [[floats(2, 4), 3, 0.5], [floats(3, 4), 2, 1.5]]),
    "branch": (Branch, rows(*[2] * 16)),
    "while": (While, [*rows(2, 2, 2), [floats(2, 4) * 100]]),
    "branch_in_loop": (BranchInLoop, counted()),
    "loop_in_loop": (LoopInLoop, counted()),
    "jumps": (Jumps, counted()),
    "loop_in_branch": (LoopInBranch, counted()),
    "over_rows": (OverRows, rows(3, 1, 5)),
    "uneven": (Uneven, counted()),
    "choose": (Choose, counted()),
    "counter": (Counter, counted()),
    "cache": (Cache, counted()),
    "in_place": (InPlace, counted()),
    "raises": (Raises, counted()[:2]),
    "recursive": (Recursive, counted()[:1]),
    "unsupported": (Unsupported, rows(2)),
}
