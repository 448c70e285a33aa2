"""Convolutions, pools, normalisations, recurrent layers and losses."""

import itertools

import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator
from support import (
    assert_close,
    check_op,
    make_model,
    op_model,
    run_ort,
    run_tazza,
    tazza_session,
)

import tazza
from tazza.abstract import analyze


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def check_reference(op_type, inputs, n_outputs=1, opset=22, **attrs):
    model, feeds = op_model(op_type, inputs, n_outputs, opset, **attrs)
    assert_close(run_tazza(model, feeds), ReferenceEvaluator(model).run(None, feeds))


def random_window(rng, rank):
    kernel = rng.integers(1, 4, rank)
    attrs = {"strides": rng.integers(1, 4, rank), "dilations": rng.integers(1, 3, rank)}
    attrs["pads"] = rng.integers(0, np.tile(kernel, 2))
    sizes = (kernel - 1) * attrs["dilations"] + rng.integers(1, 6, rank)
    return sizes.tolist(), kernel.tolist(), {name: a.tolist() for name, a in attrs.items()}


@pytest.mark.parametrize("seed", range(18))
def test_convolutions_on_random_windows(seed):
    rng = np.random.default_rng(seed)
    sizes, kernel, attrs = random_window(rng, 1 + seed % 3)
    group = int(rng.integers(1, 4))
    x = normal(2, 2 * group, *sizes)
    bias = normal(3 * group) if seed % 2 else None
    check_op("Conv", [x, normal(3 * group, 2, *kernel), bias], group=group, **attrs)
    attrs["output_padding"] = rng.integers(0, attrs["strides"]).tolist()
    check_op("ConvTranspose", [x, normal(2 * group, 3, *kernel), bias], group=group, **attrs)


@pytest.mark.parametrize("seed", range(18))
def test_pools_on_random_windows(seed):
    sizes, kernel, attrs = random_window(np.random.default_rng(seed), 1 + seed % 3)
    x = [normal(2, 3, *[size + 1 for size in sizes])]
    attrs |= {"kernel_shape": kernel, "ceil_mode": seed % 2}
    check_op("MaxPool", x, 2, storage_order=seed // 9, **attrs)
    check_op("AveragePool", x, count_include_pad=seed // 9, **attrs)
    check_op("LpPool", x, p=1 + seed // 6, **attrs)


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER", "VALID", ""])
def test_auto_pad(mode):
    x, attrs = normal(1, 2, 7, 6), {"auto_pad": mode, "strides": [2, 3]}
    check_op("Conv", [x, normal(3, 2, 2, 4)], **attrs)
    check_op("ConvTranspose", [x, normal(2, 3, 3, 4)], **attrs)
    check_op("ConvTranspose", [x, normal(2, 3, 3, 4)], output_shape=[14, 16], **attrs)
    check_op("MaxPool", [x], kernel_shape=[2, 4], **attrs)
    check_op("AveragePool", [x], kernel_shape=[2, 4], count_include_pad=1, **attrs)


def test_same_padding_counts_dilation_and_is_never_negative():
    x = normal(1, 2, 8, 8)
    check_reference("Conv", [x, normal(2, 2, 3, 2)], auto_pad="SAME_UPPER", dilations=[2, 3])
    model, feeds = op_model(
        "MaxPool", [x], kernel_shape=[1, 1], strides=[4, 4], auto_pad="SAME_UPPER"
    )
    assert_close(run_tazza(model, feeds)[0], x[:, :, ::4, ::4])


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int8, np.uint8])
def test_max_pool_types(dtype):
    x = (abs(normal(1, 2, 5, 5)) * 30).astype(dtype)
    check_op("MaxPool", [x], kernel_shape=[2, 2], pads=[1, 0, 0, 1])


@pytest.mark.parametrize("op_type", ["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"])
@pytest.mark.parametrize("shape", [(2, 3, 5), (1, 2, 3, 4, 2)])
def test_global_pools(op_type, shape):
    check_op(op_type, [normal(*shape)])


def test_an_average_of_padding_alone_is_zero():
    check_op("AveragePool", [normal(1, 2, 3)], kernel_shape=[2], dilations=[4], pads=[1, 1])


def test_an_empty_batch_adds_nothing_to_the_gradients_of_its_normalisation():
    inputs = [normal(0, 3, 2)] * 2 + [normal(3)] * 3
    model, feeds = op_model("BatchNormGrad", inputs, 3, domain="tazza", training_mode=1)
    assert_close(run_tazza(model, feeds)[1:], [np.zeros(3, np.float32)] * 2)


def test_convolution_without_channels_gives_the_bias():
    model, feeds = op_model("Conv", [normal(1, 0, 4), normal(2, 0, 3), np.float32([1, 2])])
    assert_close(run_tazza(model, feeds)[0], np.float32([[[1, 1], [2, 2]]]))


def test_deformable_convolution():
    inputs = [normal(2, 4, 5, 4), normal(2, 2, 2, 3), normal(2, 24, 3, 2) * 2, normal(2)]
    inputs.append(normal(2, 12, 3, 2))
    attrs = {"group": 2, "offset_group": 2, "strides": [2, 1], "pads": [1, 1, 0, 1]}
    check_op("DeformConv", inputs, opset=22, dilations=[1, 2], **attrs)


def test_deformable_convolution_of_rank_three_by_whole_offsets():
    x, w = normal(1, 2, 4, 3, 3), normal(3, 2, 2, 2, 2)
    offset = np.zeros((1, 8, 3, 3, 2, 2), np.float32)
    offset[:, :, 0] = 1
    got = run_tazza(*op_model("DeformConv", [x, w, offset.reshape(1, 24, 3, 2, 2)], opset=22))
    assert_close(got, run_ort(*op_model("Conv", [x[:, :, 1:], w], pads=[0, 0, 0, 1, 0, 0])))


X = normal(2, 6, 3, 4)
PER_CHANNEL = [normal(6, seed=i) for i in range(3)] + [abs(normal(6, seed=3))]


@pytest.mark.parametrize(
    ("op_type", "inputs", "n_outputs", "attrs"),
    [
        ("BatchNormalization", [X[:, :, 0, 0], *PER_CHANNEL], 1, {"epsilon": 0.1}),
        ("InstanceNormalization", [X[..., 0], *PER_CHANNEL[:2]], 1, {}),
        ("LayerNormalization", [X, normal(3, 4), normal(3, 4, seed=1)], 3, {"axis": 2}),
        ("LayerNormalization", [X, normal(2, 1, 1, 4)], 1, {}),
        ("LayerNormalization", [X.astype(np.float16), normal(4, dtype=np.float16)], 1, {}),
        ("RMSNormalization", [X, normal(3, 4)], 1, {"axis": -2, "opset": 23}),
        ("LRN", [X], 1, {"size": 3, "alpha": 0.5}),
        ("LpNormalization", [X], 1, {"axis": 1, "p": 1}),
        ("LpNormalization", [np.zeros((2, 3), np.float32)], 1, {}),
        ("MeanVarianceNormalization", [X], 1, {"axes": [2, 3]}),
        ("Softmax", [X * 100], 1, {"axis": 1}),
        ("Softmax", [normal(0, 3)], 1, {}),
        ("LogSoftmax", [X.astype(np.float64)], 1, {"axis": 0}),
        ("Hardmax", [X.round()], 1, {"axis": -2}),
    ],
)
def test_normalizations(op_type, inputs, n_outputs, attrs):
    check_op(op_type, inputs, n_outputs, **attrs)


def test_normalizations_against_the_specification():
    check_reference("BatchNormalization", [X, *PER_CHANNEL], 3, training_mode=1, momentum=0.7)
    check_reference("LRN", [X[..., 0]], size=4, alpha=0.5)
    groups = X.reshape(2, 3, -1)
    unit = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    scale, bias = (p[:, None, None] for p in PER_CHANNEL[:2])
    got = run_tazza(*op_model("GroupNormalization", [X, *PER_CHANNEL[:2]], num_groups=3))
    assert_close(got[0], unit.reshape(X.shape) * scale + bias)


GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def recurrent_inputs(op_type, directions, lengths=(5, 2, 0)):
    rows = GATES[op_type] * 3
    inputs = [normal(5, 3, 4), normal(directions, rows, 4) / 2, normal(directions, rows, 3) / 2]
    inputs += [normal(directions, 2 * rows), np.int32(lengths), normal(directions, 3, 3, seed=1)]
    if op_type == "LSTM":
        inputs += [normal(directions, 3, 3, seed=2), normal(directions, 9)]
    return inputs, 3 if op_type == "LSTM" else 2


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op_type", "attrs"),
    [
        ("RNN", {}),
        ("RNN", {"clip": 0.4}),
        ("GRU", {}),
        ("GRU", {"linear_before_reset": 1, "clip": 0.8}),
        ("LSTM", {}),
        ("LSTM", {"input_forget": 1, "clip": 0.8}),
    ],
)
def test_recurrent_layers(op_type, attrs, direction):
    inputs, count = recurrent_inputs(op_type, 2 if direction == "bidirectional" else 1)
    attrs = attrs | {"hidden_size": 3, "direction": direction}
    y, *states = check_op(op_type, inputs, count, **attrs)

    for i in (0, 5, 6):
        inputs[i : i + 1] = [x.swapaxes(0, 1) for x in inputs[i : i + 1]]
    batch_first = run_tazza(*op_model(op_type, inputs, count, layout=1, **attrs))
    assert_close(batch_first, [y.transpose(2, 0, 1, 3)] + [s.swapaxes(0, 1) for s in states])


@pytest.mark.parametrize(
    "names",
    [
        ["HardSigmoid", "LeakyRelu", "Softsign", "Sigmoid", "ScaledTanh", "Elu"],
        ["sigmoid", "Affine", "Relu", "Softsign", "ThresholdedRelu", "Softplus"],
    ],
)
def test_recurrent_activations(names):
    inputs, count = recurrent_inputs("LSTM", 2)
    attrs = {"activation_alpha": [0.3, 0.2, 0.7, 0.9], "activation_beta": [0.4, 0.6]}
    check_op(
        "LSTM", inputs, count, hidden_size=3, direction="bidirectional", activations=names, **attrs
    )


@pytest.mark.parametrize(
    ("reduction", "ignored"),
    list(itertools.product(["none", "sum", "mean"], [{}, {"ignore_index": 2}])),
)
def test_losses(reduction, ignored):
    inputs = [X, np.arange(24, dtype=np.int32).reshape(2, 3, 4) % 5, abs(normal(6))]
    check_reference("NegativeLogLikelihoodLoss", inputs, reduction=reduction, **ignored)
    check_reference("SoftmaxCrossEntropyLoss", inputs, 2, reduction=reduction, **ignored)


@pytest.mark.parametrize(
    ("op_type", "shapes", "attrs"),
    [
        ("Conv", [(3, 2, 3, 2)], {"strides": [2, 3], "pads": [1, 0, 2, 1], "dilations": [1, 2]}),
        ("Conv", [(3, 2, 3, 2)], {"strides": [2, 3], "auto_pad": "SAME_LOWER"}),
        ("ConvTranspose", [(2, 3, 3, 2)], {"strides": [2, 3], "output_padding": [1, 0]}),
        ("MaxPool", [], {"kernel_shape": [3, 2], "strides": [2, 3], "ceil_mode": 1}),
        ("GlobalAveragePool", [], {}),
    ],
)
def test_symbolic_sizes_are_those_of_a_run(op_type, shapes, attrs):
    weights = {f"w{i}": normal(*shape) for i, shape in enumerate(shapes)}
    node = helper.make_node(op_type, ["x", *weights], ["y"], **attrs)
    model = make_model([node], {"x": (np.float32, ["N", 2, "H", "W"])}, ["y"], weights)
    session, inferred = tazza_session(model), analyze(model.SerializeToString()).outputs["y"]
    for n, h, w in [(1, 5, 6), (2, 6, 7), (0, 8, 8)]:
        feeds = {"x": normal(n, 2, h, w)}
        sizes = [eval(str(d), {"N": n, "H": h, "W": w}) for d in inferred.shape]
        got = session.run(None, feeds)
        assert_close(got, run_ort(model, feeds))
        assert list(got[0].shape) == sizes


W = normal(4, 6, 2, 2)
LSTM = recurrent_inputs("LSTM", 1)[0]


@pytest.mark.parametrize(
    ("op_type", "inputs", "attrs", "message"),
    [
        ("Conv", [X, W[:, :5]], {}, "has 6 channels, but the weights .* expect 5"),
        ("Conv", [X, W[0]], {}, "differ in rank"),
        ("Conv", [X, W, normal(3)], {}, r"bias is float32\[3\], expected float32\[4\]"),
        ("Conv", [X, W], {"group": 0}, "group is 0"),
        ("Conv", [X, W[:, :2]], {"group": 3}, "do not divide into 3 groups"),
        ("Conv", [X, W], {"strides": [1, 0]}, "strides holds 0"),
        ("Conv", [X, W], {"pads": [1, 1]}, "pads has 2 values, expected 4"),
        ("Conv", [X, W], {"dilations": [1, 1 << 62]}, "dilations holds"),
        ("Conv", [X, W], {"dilations": [3, 1]}, "axis 2 .* is too small"),
        ("Conv", [X, W], {"kernel_shape": [3, 3]}, "kernel_shape has 3"),
        ("Conv", [X, W], {"auto_pad": "SAME"}, 'auto_pad is "SAME"'),
        ("MaxPool", [X], {"kernel_shape": [9, 1]}, "too small"),
        ("LpPool", [X], {"kernel_shape": [1, 1], "p": 0}, "p is 0"),
        ("MaxUnpool", [X, np.full(X.shape, 999)], {"kernel_shape": [1, 1]}, "index 999"),
        ("DeformConv", [X, W, normal(2, 7, 2, 3)], {}, r"expected float32\[2,8,2,3\]"),
        ("InstanceNormalization", [X, normal(5), normal(6)], {}, "one value for each channel"),
        ("GroupNormalization", [X, normal(6), normal(6)], {"num_groups": 4}, "into 4 groups"),
        ("LayerNormalization", [X, normal(3)], {}, "does not broadcast"),
        ("Softmax", [X], {"axis": 4}, "axis"),
        ("LSTM", LSTM, {"hidden_size": 2}, r"R is .* expected float32\[1,8,2\]"),
        ("LSTM", LSTM, {"activations": ["Tanh", "Tanh", "Swish"]}, '"Swish" is not known'),
        ("LSTM", LSTM, {"activations": ["Tanh"]}, "1 activations, expected 3"),
        ("LSTM", [*LSTM[:4], np.int32([1, 6, 1])], {}, "sequence_lens holds 6, expected 0 to 5"),
        ("NegativeLogLikelihoodLoss", [normal(1, 3), np.int64([3])], {}, "target 3"),
    ],
)
def test_refusals(op_type, inputs, attrs, message):
    with pytest.raises(tazza.Error, match=message):
        run_tazza(*op_model(op_type, inputs, opset=22, **attrs))
