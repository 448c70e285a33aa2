"""Caffe2's normalisations, segments, losses and optimisers, against NumPy."""

import numpy as np
import pytest
from caffe2_ops import RNG, floats, noise, run
from support import assert_close


def in_order(x, order):
    return np.ascontiguousarray(np.moveaxis(x, 1, -1)) if order == "NHWC" else x


def standardise(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
class TestImages:
    x, scale, bias = noise(2, 4, 3, 5), noise(4), noise(4)

    def run(self, name, order, outputs, *more, **arguments):
        inputs = [in_order(self.x, order), self.scale, self.bias, *more]
        return run(name, inputs, outputs, order=order, **arguments)

    def affine(self, x, order):
        return in_order(x * self.scale[:, None, None] + self.bias[:, None, None], order)

    def test_spatial_bn_in_training(self, order):
        mean, var, axes = noise(4), noise(4) ** 2, (0, 2, 3)
        got = self.run("SpatialBN", order, "y x3 x4 m s", mean, var, is_test=0, momentum=0.75)
        expected = floats(
            self.affine(standardise(self.x, axes), order),
            0.75 * mean + 0.25 * self.x.mean(axes),
            0.75 * var + 0.25 * self.x.var(axes, ddof=1),
            self.x.mean(axes),
            (self.x.var(axes) + 1e-5) ** -0.5,
        )
        assert_close(got, expected)

    @pytest.mark.parametrize(("name", "groups"), [("InstanceNorm", 4), ("GroupNorm", 2)])
    def test_groups(self, order, name, groups):
        rows = self.x.reshape(2, groups, -1)
        y = self.affine(standardise(rows, 2).reshape(self.x.shape), order)
        expected = floats(y, rows.mean(2), (rows.var(2) + 1e-5) ** -0.5)
        assert_close(self.run(name, order, "y m s", group=groups), expected)

    def test_affine_channel(self, order):
        assert_close(self.run("AffineChannel", order, "y"), self.affine(self.x, order))

    def test_lrn(self, order):
        squares = np.pad(self.x**2, [(0, 0), (1, 1), (0, 0), (0, 0)])
        scale = 2 + 0.5 * (squares[:, :-2] + squares[:, 1:-1] + squares[:, 2:]) / 3
        arguments = {"size": 3, "alpha": 0.5, "beta": 0.75, "bias": 2.0, "order": order}
        got = run("LRN", [in_order(self.x, order)], "y s", **arguments)
        assert_close(got, [in_order(a, order) for a in floats(self.x / scale**0.75, scale)])


def test_layer_norm():
    x, gamma, beta = noise(2, 3, 4), noise(12), noise(12)
    rows = x.reshape(2, 12)
    y = (standardise(rows, 1) * gamma + beta).reshape(x.shape)
    expected = floats(y, rows.mean(1)[:, None], np.sqrt(rows.var(1) + 1e-5)[:, None])
    assert_close(run("LayerNorm", [x, gamma, beta], "y m s", elementwise_affine=1), expected)


@pytest.mark.parametrize("width", [2, 3, 5])
def test_segments_are_packed_and_unpacked(width):
    lengths, data = np.int32([1, 0, 3]), noise(4, 2)
    parts = [part[:width] for part in np.split(data, [1, 1])]
    expected = np.full((3, width, 2), -np.inf, np.float32)
    for row, part in zip(expected, parts, strict=True):
        row[: len(part)] = part
    arguments = {"max_length": width, "pad_minf": 1, "return_presence_mask": 1}
    got = run("PackSegments", [lengths, data], "y mask", **arguments)
    assert_close(got, [expected, np.isfinite(expected[..., 0])])
    assert_close(run("UnpackSegments", [lengths, got[0]], max_length=width), np.concatenate(parts))


@pytest.mark.parametrize("ids", [[0, 0, 1, 2, 2], []])
def test_sums_by_id(ids):
    ids, data = np.int32(ids), noise(len(ids), 3)
    expected = np.zeros((len(set(ids)), 3), np.float32)
    np.add.at(expected, ids, data)
    assert_close(run("SortedSegmentSum", [data, ids]), expected)
    assert_close(run("UnsortedSegmentSum", [data[::-1].copy(), ids[::-1].copy()]), expected)
    assert_close(run("SparseToDense", [ids, data]), expected)


@pytest.mark.parametrize("soft", [0, 1])
@pytest.mark.parametrize("by_batch", [0, 1])
def test_softmax_with_loss(soft, by_batch):
    x, weights, labels = noise(2, 3, 4), noise(6) ** 2, np.int32(RNG.integers(4, size=(2, 3)))
    p = np.exp(x) / np.exp(x).sum(2, keepdims=True)
    hot = np.eye(4, dtype=np.float32)[labels]
    loss = -3 * (hot * np.log(p)).sum(2).ravel() @ weights / (6 if by_batch else weights.sum())
    arguments = {"axis": 2, "scale": 3.0, "label_prob": soft, "average_by_batch_size": by_batch}
    got = run("SoftmaxWithLoss", [x, hot if soft else labels, weights], "p loss", **arguments)
    assert_close(got, floats(p, loss))


def test_a_loss_without_weight_is_zero():
    inputs = [noise(1, 3), np.int32([1]), np.float32([0])]
    assert run("SoftmaxWithLoss", inputs, "p loss")[1] == 0


@pytest.mark.parametrize("form", ["plain", "log_D_trick", "unjoined_lr_loss"])
def test_sigmoid_cross_entropy_of_large_logits(form):
    x, t = noise(3, 5) * 100, RNG.random((3, 5), np.float32)
    log_yes, log_no = -np.logaddexp(0, -x), -np.logaddexp(0, x)
    gain = {
        "plain": t * log_yes + (1 - t) * log_no,
        "log_D_trick": (2 * t - 1) * log_yes,
        "unjoined_lr_loss": t * x + (1 - t) * log_no,
    }[form]
    assert_close(run("SigmoidCrossEntropyWithLogits", [x, t], **{form: 1}), -gain.mean(1))


@pytest.mark.parametrize("k", [1, 3])
def test_accuracy_among_ties(k):
    x, labels = np.round(noise(50, 5)), np.int32(RNG.integers(5, size=50))
    best = np.argsort(-x, kind="stable")[:, :k]
    assert run("Accuracy", [x, labels], top_k=k) == pytest.approx((labels == best.T).sum() / 50)


def test_adam():
    w, m, v, g = noise(5), noise(5), noise(5) ** 2, noise(5)
    inputs = [w, m, v, g, np.float32([-0.5]), np.int64([6])]
    got = run("Adam", inputs, "x0 x1 x2 d", beta1=0.75, beta2=0.875, epsilon=0.125)
    m, v = 0.75 * m + 0.25 * g, 0.875 * v + 0.125 * g * g
    direction = np.sqrt(1 - 0.875**7) / (1 - 0.75**7) * m / (np.sqrt(v) + 0.125)
    assert_close(got, floats(w - 0.5 * direction, m, v, direction))


def test_adagrad():
    w, h, g = noise(5), noise(5) ** 2, noise(5)
    got = run("Adagrad", [w, h, g, np.float32([-2])], "x0 x1 r s", decay=0.5, weight_decay=0.25)
    g = g + 0.25 * w
    h = 0.5 * h + g * g
    rates = -2 / (np.sqrt(h) + 1e-5)
    assert_close(got, floats(w + rates * g, h, rates, rates * g))


def test_nesterov_momentum():
    g, v, w = noise(5), noise(5), noise(5)
    inputs = [g, v, np.float32([0.25]), w]
    got = run("MomentumSGDUpdate", inputs, "x0 x1 x3", momentum=0.5, nesterov=1)
    v = 0.5 * v + 0.25 * g
    ahead = 0.5 * v + 0.25 * g
    assert_close(got, floats(ahead, v, w - ahead))


def test_scatter_weighted_sum_with_a_repeated_index():
    table, rows, indices = noise(4, 2), noise(3, 2), np.int64([1, 3, 1])
    inputs = [table, np.float32([0.5]), indices, rows, np.float32([2])]
    got = run("ScatterWeightedSum", inputs, "x0")
    np.multiply.at(table, indices, 0.5)
    np.add.at(table, indices, 2 * rows)
    assert_close(got, table)


WARM_UP = {
    "start_warmup_multiplier": 0.5,
    "constant_warmup_num_iter": 2,
    "linear_warmup_num_iter": 2,
}
PARTS = {
    "sub_policy_num_iters": [2, 9],
    "sub_policy_0_policy": "fixed",
    "sub_policy_0_lr_scale": 3.0,
    "sub_policy_1_policy": "exp",
    "sub_policy_1_gamma": 0.5,
}
WAVES = {"min_lr": 0.0, "max_lr": 2.0, "period": 2, "lr_shrink": 0.5}


@pytest.mark.parametrize(
    ("policy", "arguments", "factors"),
    [
        ("step", {"stepsize": 2, "gamma": 0.5}, [1, 0.5, 0.5, 0.25]),
        ("inv", {"gamma": 1.0, "power": 2.0}, [1 / 4, 1 / 9]),
        ("poly", {"max_iter": 4, "power": 2.0}, [9 / 16, 1 / 4, 1 / 16, 0]),
        ("linearWarmup", {"num_iter": 2, "start_multiplier": 0.5}, [0.75, 1, 1]),
        ("constantWarmup", {"num_iter": 2}, [0.5, 1]),
        ("pieceWarmup", {"m1": 1.0, "n1": 2, "m2": 2.0, "n2": 3}, [1, 2, 0.5]),
        ("gate", {"num_iter": 2, "multiplier_2": 3.0}, [1, 3]),
        ("alter", {"active_period": 2, "inactive_period": 1}, [1, 0, 1, 1, 0]),
        (
            "hill",
            {"num_iter": 2, "gamma": 1.0, "power": 1.0, "end_multiplier": 0.4},
            [0.5, 1, 0.5, 0.4],
        ),
        ("slope", {"num_iter_1": 2, "num_iter_2": 4, "multiplier_1": 1.0}, [1, 1, 0.5, 0, 0]),
        ("cyclical", {"stepsize": 2, "max_lr": 6.0, "decay": 0.5}, [2, 3, 2, 1, 1.5, 2]),
        ("cosine", WAVES, [1, 1, 0.5, 0.5]),
        ("cosine", WAVES | {"t_mult": 2.0}, [1, 1, 0.5 + 0.125**0.5, 0.5, 0.5 - 0.125**0.5, 0.5]),
        ("constantThenLinearWarmup", WARM_UP, [0.5, 0.5, 0.75, 1]),
        ("compositeCosine", WARM_UP | {"cosine_period": 2}, [0.5, 0.5, 0.75, 0.5, 0.3]),
        (
            "compositeCyclical",
            WARM_UP | {"cyclical_step_size": 1, "cyclical_max_lr": 6.0},
            [0.5, 0.5, 0.75, 1, 3, 1],
        ),
        ("composite", PARTS, [3, 3, 1 / 8]),
    ],
)
def test_learning_rates_from_iteration_one(policy, arguments, factors):
    for t, factor in enumerate(factors, 1):
        got = run("LearningRate", [np.int64([t])], base_lr=-2.0, policy=policy, **arguments)
        assert got == pytest.approx(-2 * factor, abs=1e-6)


ROWS, ONE = noise(3, 2), np.float32([1])


@pytest.mark.parametrize(
    ("name", "inputs", "outputs", "message"),
    [
        (
            "AffineChannel",
            [ROWS, ONE, ONE],
            "y",
            r"input 1 .* is float32\[1\]; expected 2 elements",
        ),
        ("LengthsToRanges", [np.int32([1, -1])], "y", "a length is -1"),
        ("SortedSegmentSum", [ROWS, np.int32([1, 1, 2])], "y", "the first id is 1"),
        ("SortedSegmentSum", [ROWS, np.int32([0, 2, 2])], "y", "have no gaps"),
        ("UnsortedSegmentSum", [ROWS, np.int32([0, -1, 1])], "y", "an id is -1"),
        ("SparseToDense", [np.int32([0, 1, 3]), ROWS, ROWS], "y", "is 3, expected 0 to 2"),
        ("PackSegments", [np.int32([1, 1]), ROWS], "y", "lengths is 2, expected 3"),
        ("UnpackSegments", [np.int32([1, 3, 1]), ROWS], "y", "a length is 3, expected 0 to 2"),
        ("BatchPermutation", [ROWS, np.int32([0, 1, -1])], "y", "an index is -1"),
        ("LabelCrossEntropy", [ROWS, np.int32([0, -1, 0])], "y", "-1 is not one of 2 classes"),
        ("Accuracy", [ROWS, np.int32([0, 2, 0])], "y", "2 is not one of 2 classes"),
        ("CrossEntropy", [ROWS, ROWS * 0 + 1.5], "y", "is 1.5, expected 0 to 1"),
        ("ScatterWeightedSum", [ONE, ONE, np.int32([1]), ONE, ONE], "x0", "index 1 is not a row"),
        ("Iter", [np.int64([-1])], "x0", "the next iteration is 0"),
    ],
)
def test_refusals(name, inputs, outputs, message):
    with pytest.raises(RuntimeError, match=message):
        run(name, inputs, outputs)
