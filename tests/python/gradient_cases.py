"""Nodes and small graphs, for each operator that has a gradient."""

import itertools

import numpy as np
from gradient_check import Case, Fed, Fixed

import tazza

CASES = []
random = np.random.default_rng(1)


def x(*shape, low=-2.0, high=2.0):
    """Elements that differ, so that no step of a finite difference crosses a tie."""
    count = int(np.prod(shape))
    places = random.permutation(count) + random.uniform(0.3, 0.7, count)
    return np.asarray((low + (high - low) * places / max(count, 1)).reshape(shape))


def positive(*shape):
    return x(*shape, low=0.5)


def int32(*values):
    return np.array(values, np.int32)


def node(op, *inputs, outputs=1, only=None, dtype="float64", closed=(), flat=False, **attributes):
    def build(graph, *edges):
        results = graph.add(op, edges, outputs=outputs, **attributes)
        return results if only is None else results[only]

    CASES.append(Case(op, build, inputs, dtype, closed, flat))


def graph_of(op, *inputs, closed=()):
    return lambda build: CASES.append(Case(op, build, inputs, closed=closed))


# ---- Element by element ----

for op in """Abs Asinh Atan Celu Cos Cosh Elu Erf Exp Expm1 Gelu HardSigmoid Identity LeakyRelu Mish
    Neg Relu Selu Shrink Sigmoid Sin Sinh Softplus Softsign Swish Tanh ThresholdedRelu""".split():
    node(op, x(2, 5, low=-3, high=3))
for op in "Log", "Log1p", "Reciprocal", "Sqrt":
    node(op, positive(2, 3))
for op in "Acos", "Asin", "Atanh", "Tan":
    node(op, x(2, 3, low=-0.9, high=0.9))
node("Acosh", x(5, low=1.5, high=4))
node("HardSwish", x(12, low=-5, high=5))
node("Gelu", x(12, low=-5, high=5), approximate="tanh")
for op, alpha in itertools.product(
    ["Celu", "Elu", "LeakyRelu", "Selu", "ThresholdedRelu"], [-0.5, 0.7]
):
    node(op, x(8), alpha=alpha)
node("Cast", x(4), to="float32", dtype="float32")
node("Cast", x(4), to="float64")
node("CastLike", x(4), Fixed(np.zeros(1)))

BROADCASTS = [((2, 3), (2, 3)), ((2, 3), (3,)), ((), (2, 3)), ((2, 1, 3), (4, 1)), ((1, 3), (2, 3))]
for op, (a, b) in itertools.product("Add Sub Mul Div Max Min Mod Pow PRelu".split(), BROADCASTS):
    node(op, positive(*a) if op == "Pow" else x(*a), positive(*b))
node("Mod", x(6, low=-5, high=5), positive(6), fmod=1)
for exponent in 0, 1, 2, 3, -2:
    node("Pow", x(2, 3), Fixed(exponent), flat=exponent == 0)
node("Pow", x(2, 3), [2, 3, 0])
for op in "Sum", "Mean", "Max", "Min":
    node(op, x(2, 3), x(3), x(2, 1))
node("Max", x(3))
node("Where", x(2, 1, 3) > 0, x(4, 1), x(3))
node("Clip", x(3, 4), np.array(-0.77), np.array([0.9]))
node("Clip", x(3, 4), None, Fixed(0.5))
node("Clip", x(3, 4), np.array(0.9), np.array(-0.77))
node("SwiGLU", x(2, 3), x(2, 3), alpha=1.5)
node("GeGLU", x(2, 3), x(2, 3))
node("Dropout", x(2, 3), outputs=2)
node("tazza.TrainingDropout", x(2, 3), Fixed(0.5), Fed(False))
node("tazza.CheckRange", x(3), -5, 5)
node("tazza.AlignAxes", x(3), Fixed(np.ones((2, 3, 4))), axis=1)


@graph_of("Mul", x(2, 3))
def used_many_times(g, a):
    return g.add("Mul", [g.add("Add", [a, a]), g.add("Tanh", [a])]), a


# ---- Products ----

for a, b in [
    ((2, 3), (3, 4)), ((2, 3, 4), (4, 2)), ((3, 4), (2, 4, 2)), ((2, 1, 2, 3), (3, 3, 2)),
    ((1, 2, 3), (2, 3, 2)), ((3,), (3,)), ((3,), (2, 3, 4)), ((2, 4, 3), (3,)),
]:  # fmt: skip
    node("MatMul", x(*a), x(*b))
for swap_a, swap_b, batch in itertools.product([0, 1], [0, 1], [(), (2,)]):
    a, b = x(*batch, *(2, 3)[:: -1 if swap_a else 1]), x(*(3, 4)[:: -1 if swap_b else 1])
    node(
        "Gemm", a, b, x(2, 1) if swap_a else x(4), transA=swap_a, transB=swap_b, alpha=0.5, beta=2.0
    )
node("Gemm", x(3), x(3, 2))
for equation, shapes in {
    "bij,bjk->bik": [(2, 2, 3), (2, 3, 2)],
    "bhqd,bhkd->bhqk": [(1, 2, 2, 3), (1, 2, 3, 3)],
    "...i,ij,j->...": [(2, 2, 3), (3, 2), (2,)],
    "iij->j": [(3, 3, 2)],
    "i,j": [(2,), (3,)],
}.items():
    node("Einsum", *(x(*shape) for shape in shapes), equation=equation)
node("tazza.Diagonal", x(3, 2, 3), axes=[0, 1, 0])
node("GroupedMatMul", x(3, 2), x(3, 2, 4), [[0, 2], [2, 1], [2, 2]], x(3, 4))
node("GroupedMatMul", x(2, 2), x(2, 3, 2), [[1], [1]], transB=1)

# ---- Reductions ----

for op in "Sum Mean Prod Max Min L1 L2 SumSquare LogSum LogSumExp".split():
    make = positive if op == "LogSum" else x
    node(f"Reduce{op}", make(2, 3), keepdims=0)
    node(f"Reduce{op}", make(2, 3, 2), [-1, 0], keepdims=0)
    node(f"Reduce{op}", make(2, 3, 2), [1])
    node(f"Reduce{op}", make(2, 3), Fed([1]), keepdims=0)
    node(f"Reduce{op}", make(2, 3), noop_with_empty_axes=1)
node("ReduceProd", np.array([[0.0, 2, 3], [0, 0, 4], [1, 2, 3]]), [1])
node("tazza.SumTo", x(2, 3, 2), [3, 1])
for exclusive, reverse in itertools.product([0, 1], repeat=2):
    node("CumSum", x(2, 3), -1, exclusive=exclusive, reverse=reverse)
    lines = np.array([[2, -3, 0.5, 4], [2, 0, 3, 4], [3, 0, 2, 0]])
    node("CumProd", lines, 1, exclusive=exclusive, reverse=reverse)
node("LogCumSumExp", x(4, 2, low=-9, high=9))
node("LogCumSumExp", x(2, 3), axis=-1)
node("TopK", x(4, 3), [2], outputs=2, axis=0)
for how in "sum", "mean", "max":
    node("tazza.ReduceSegments", x(5, 2), int32(2, 0, 3), reduction=how, dtype="float32")
node("tazza.ReduceSegments", x(4, 2), int32(1, 2), int32(3, 0, 3), x(3), dtype="float32")

# ---- Moving elements ----

node("Reshape", x(2, 3, 2), [0, -1])
node("Flatten", x(2, 3, 2), axis=2)
node("Squeeze", x(2, 1, 3), [1])
node("Unsqueeze", x(2, 3), [0, -1])
node("Transpose", x(2, 3, 4), perm=[1, 2, 0])
node("Transpose", x(2, 3, 4))
node("Concat", x(2, 1), x(2, 0), x(2, 3), Fixed(np.ones((2, 2))), axis=-1)
node("Split", x(2, 5), outputs=3, num_outputs=3, axis=1)
node("Split", x(5, 2), [1, 3, 1], outputs=3, only=1)
node("Expand", x(3, 1), [2, 1, 4])
node("Tile", x(2, 3, 2), [2, 1, 3])
node("Tile", x(2, 3), Fed([1, 2]))
END = 2**63 - 1
for bounds in [
    ([1], [3]), ([-2, 1], [END, -1], [1, 0]), ([-9], [9], [-1]),
    ([0, 1], [4, 5], [0, 1], [1, 2]), ([-1, 3], [-END, 0], [0, 1], [-1, -2]),
    (int32(1), int32(3), int32(1)), (Fed([-3]), Fed([4]), [1]), ([1], [4], Fed([1]), Fed([2])),
]:  # fmt: skip
    node("Slice", x(4, 5), *bounds)
node("Slice", x(4, 5), [3], [1], flat=True)
node("Slice", x(4, 5), [7], [9], flat=True)
node("Gather", x(4, 3), Fed([[1, 1], [-1, 0]]))
node("Gather", x(2, 4, 3), int32(3, 3, 0).reshape(3, 1), axis=1)
node("Gather", x(2, 3, 4), 2, axis=-1)
node("GatherElements", x(3, 3), [[0, 0], [-1, 1]], axis=1)
node("GatherND", x(3, 2, 2), [[0, 1], [0, 1], [-1, 0]])
node("GatherND", x(2, 3, 2), [[[1], [1]], [[0], [2]]], batch_dims=1)
for how in "none", "add", "mul", "max", "min", "mean":
    again = 0 if how == "none" else 2
    node("ScatterND", x(4, 2), [[2], [-1], [again]], x(3, 2), reduction=how)
    node("ScatterElements", x(2, 4), [[2, again], [1, -1]], x(2, 2), reduction=how, axis=1)
node(
    "ScatterND",
    np.array([0.0, 2, 0]),
    [[0], [1], [1], [2]],
    np.array([3.0, 0, 4, 0]),
    reduction="mul",
)
node("TensorScatter", x(2, 4, 2), x(2, 2, 2), [3, 1], mode="circular")
for mode in "constant", "reflect", "edge", "wrap":
    node("Pad", x(2, 3, 4), [0, 2, -1, 0, 1, 3], mode=mode)
    node("Pad", x(3, 4), Fed([2, 1]), None, [-1], mode=mode)
node("Pad", x(2, 3), [1, 0, 0, 2], x())
node("Pad", x(2, 3), [1, 2], None, Fed([1]), mode="edge")
node("CenterCropPad", x(5, 2, 3), [2, 5], axes=[0, 1])
node("Trilu", x(2, 3, 4), 1)
node("Trilu", x(3, 3), upper=0)
node("ReverseSequence", x(4, 2, 2), [3, 1])
node("DepthToSpace", x(1, 8, 2, 1), blocksize=2, mode="CRD")
node("SpaceToDepth", x(1, 2, 2, 4), blocksize=2)
node("Compress", x(3, 2), Fed([True, False, True]), axis=0)
node("OneHot", [0, 2], 3, x(2))
node("tazza.AppendToCache", x(2, 1, 3, 2), x(2, 1, 1, 2), [1, 3], [4])


@graph_of("Gather", x(4, 3))
def tied_embeddings(g, table):
    rows = g.add("Gather", [table, [1, 3, 1]])
    return g.add("Gemm", [rows, table], transB=1), g.add("Gather", [table, [0, 0]], axis=1)


@graph_of("Slice", x(2, 7))
def overlapping_parts(g, a):
    ranges = [(0, 2, 1), (2, 4, 1), (1, 3, 1), (-2, END, 1), (2, 4, 1), (1, 2, 0), (0, 7, 1)]
    parts = [g.add("Slice", [a, [begin], [end], [axis]]) for begin, end, axis in ranges]
    return *parts, g.add("Gather", [a, -3], axis=1), g.add("Gather", [a, [0, 0]])


@graph_of("SplitToSequence", x(2, 5))
def pieces(g, a):
    lists = [
        g.add("SplitToSequence", [a, *sizes], axis=1, keepdims=0)
        for sizes in ([], [2], [[1, 3, 1]])
    ]
    return [g.add("SequenceAt", [pieces, i]) for pieces in lists for i in (0, 2)]


def edited_list(g, a, b, c):
    items = g.add("SequenceInsert", [g.add("SequenceConstruct", [a, b]), c, -1])
    items = g.add("SequenceErase", [g.add("SequenceInsert", [items, a]), 0])
    joined = [g.add("ConcatFromSequence", [items], axis=-1, new_axis=new) for new in (0, 1)]
    return *joined, g.add("SequenceAt", [items, -2])


for op in "ConcatFromSequence SequenceAt SequenceConstruct SequenceErase SequenceInsert".split():
    graph_of(op, x(2, 2), x(2, 2), x(2, 2))(edited_list)

# ---- Windows and images ----

node("Conv", x(2, 2, 4, 4), x(3, 2, 3, 3), x(3), pads=[1, 1, 1, 1])
node(
    "Conv",
    x(1, 4, 5, 4),
    x(4, 2, 2, 3),
    group=2,
    strides=[2, 1],
    dilations=[2, 1],
    pads=[1, 0, 0, 2],
)
node("Conv", x(1, 2, 5, 4), x(2, 1, 2, 3), group=2, strides=[2, 2], auto_pad="SAME_LOWER")
node("Conv", x(2, 2, 6), x(2, 2, 3), x(2), strides=[2], kernel_shape=[3])
node("Conv", x(1, 1, 3, 3, 3), x(2, 1, 2, 2, 2))
for window in [
    {}, {"strides": [2, 2], "pads": [1, 0, 1, 1], "output_padding": [1, 0]},
    {"strides": [3, 2], "output_padding": [2, 1], "dilations": [1, 2]},
    {"strides": [2, 3], "auto_pad": "SAME_UPPER"}, {"strides": [2, 1], "auto_pad": "SAME_LOWER"},
    {"strides": [2, 2], "output_shape": [6, 5]}, {"auto_pad": "VALID", "group": 2},
]:  # fmt: skip
    node("ConvTranspose", x(1, 2, 3, 2), x(2, 2, 3, 2), x(2 * window.get("group", 1)), **window)
node(
    "CausalConvWithState",
    x(1, 2, 4),
    x(2, 1, 3),
    x(2),
    x(1, 2, 2),
    outputs=2,
    activation="silu",
    closed=[1],
)
node("CausalConvWithState", x(2, 2, 3), x(2, 1, 3), outputs=2, dilation=2, closed=[1])
for op, window in itertools.product(
    ["MaxPool", "AveragePool", "LpPool"],
    [
        {"kernel_shape": [2, 2], "strides": [2, 2]},
        {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 1, 1, 0], "ceil_mode": 1},
        {"kernel_shape": [2, 2], "dilations": [2, 1], "auto_pad": "SAME_UPPER"},
    ],
):
    node(op, x(1, 2, 4, 5), **window)
node("MaxPool", x(2, 1, 6), kernel_shape=[3], outputs=2, storage_order=1)
node("AveragePool", x(1, 2, 5), kernel_shape=[3], pads=[1, 2], count_include_pad=1)
for op in "GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool":
    node(op, x(2, 2, 3, 2))
node("GlobalLpPool", x(1, 2, 3), p=3)
node("MaxUnpool", x(1, 1, 2), [[[1, 2]]], kernel_shape=[2], strides=[2])
node("Col2Im", x(1, 8, 6), [3, 4], [2, 2], strides=[1, 2], pads=[0, 1, 0, 1])
for mode in "nearest", "linear", "cubic":
    node("Resize", x(1, 2, 3, 4), None, Fed(np.float32([1, 1, 2, 0.6])), mode=mode)
    node("Resize", x(2, 5, 3), None, None, [2, 7], axes=[1, 2], mode=mode, antialias=1)
    node(
        "Resize",
        x(3, 4),
        None,
        None,
        [5, 6],
        mode=mode,
        coordinate_transformation_mode="align_corners",
    )
    node("Resize", x(3, 4), Fixed([0.2, -0.3, 1.2, 0.8]), None, [4, 3], mode=mode,
         coordinate_transformation_mode="tf_crop_and_resize", extrapolation_value=5.0)  # fmt: skip
node("Resize", x(2, 2), None, None, [2, 2])
for ratio in 0, 2:
    regions = Fixed([[0.3, 0.1, 3.2, 2.6], [-1.5, 1, 2, 6]])
    node(
        "RoiAlign",
        x(2, 2, 4, 4),
        regions,
        [1, 1],
        output_height=2,
        output_width=3,
        sampling_ratio=ratio,
    )
for mode, (padding, corners) in itertools.product(
    ["nearest", "linear", "cubic"],
    [("zeros", 0), ("border", 1), ("reflection", 0), ("reflection", 1)],
):
    node(
        "GridSample",
        x(2, 2, 3, 2),
        x(2, 2, 2, 2),
        mode=mode,
        padding_mode=padding,
        align_corners=corners,
    )
node("GridSample", x(1, 1, 2, 3, 2), x(1, 1, 2, 2, 3, low=-1, high=1))
node("AffineGrid", x(2, 2, 3), [2, 1, 3, 2])
node("AffineGrid", x(1, 3, 4), [1, 1, 2, 2, 3], align_corners=1)

node("DeformConv", x(1, 2, 3, 3), x(2, 2, 2, 2), x(1, 8, 2, 2), x(2))
node("DeformConv", x(2, 4, 5), x(2, 2, 2), x(2, 4, 3), None, x(2, 4, 3),
     group=2, offset_group=2, strides=[2], pads=[2, 0], dilations=[2])  # fmt: skip

# ---- Signals ----

for inverse, parts, length in itertools.product([0, 1], [1, 2], [None, 3, 6]):
    node("DFT", x(2, 4, parts), length, inverse=inverse)
for length in None, 3, 8:
    node("DFT", x(5, 2, 1), length, 0, onesided=1)
    node("DFT", x(4, 2, 2), length, 0, onesided=1, inverse=1)
node("STFT", x(2, 9), 2, x(4))
node("STFT", x(1, 7, 2), 3, None, 3, onesided=0)

# ---- Normalisations and losses ----

for op, axis in itertools.product(["Softmax", "LogSoftmax", "LpNormalization"], [-1, 0]):
    node(op, x(3, 2, 4), axis=axis)
node("LpNormalization", x(2, 3), p=1)
node("tazza.FlatSoftmax", x(2, 3, 2))
node("tazza.FlatLogSoftmax", x(2, 3, 2))
for shape, channels in ((3, 2, 2, 2), 2), ((4, 3), 3), ((4,), 1):
    inputs = x(*shape), x(channels), x(channels), x(channels), positive(channels)
    node("BatchNormalization", *inputs, epsilon=0.125)
    node("BatchNormalization", *inputs, training_mode=1)
    node("BatchNormalization", *inputs, training_mode=1, outputs=3)
node("InstanceNormalization", x(2, 2, 3, 2), x(2), x(2))
node("GroupNormalization", x(2, 4, 3), x(4), x(4), num_groups=2)
node("GroupNormalization", x(2, 6), x(6), x(6), num_groups=2)
node("LayerNormalization", x(2, 3, 4), x(4), x(4))
node("LayerNormalization", x(2, 3, 4), x(3, 1), axis=1)
node("LayerNormalization", x(2, 4), x(4), x(2, 4), outputs=3, stash_type=11)
node("RMSNormalization", x(2, 3, 4), x(4))
node("RMSNormalization", x(2, 3, 2), x(3, 2), axis=1, epsilon=0.25)
node("MeanVarianceNormalization", x(2, 2, 3, 2))
for size in 3, 4, 11:
    node("LRN", x(1, 5, 2), size=size, alpha=0.5)
for op, how in itertools.product(
    ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"], ["mean", "sum", "none"]
):
    node(op, x(3, 4), Fed([1, 3, 1]), reduction=how)
    node(op, x(2, 3, 2), Fed([[0, -100], [2, 2]]), reduction=how, ignore_index=-100)
    node(op, x(4, 3), int32(0, 1, 2, 2), positive(3), reduction=how, ignore_index=1)
node("SoftmaxCrossEntropyLoss", x(3, 4), [1, 3, 1], outputs=2)

# ---- Recurrent layers ----


def recurrent(op, direction="forward", lengths=None, full=True, layout=0, steps=3, **attributes):
    gates, count = {"RNN": 1, "GRU": 3, "LSTM": 4}[op], 1 + (direction == "bidirectional")
    batch, size, hidden = 3, 2, 2

    def small(*shape):
        return x(*shape, low=-1, high=1)

    def state():
        return small(*(count, batch)[:: -1 if layout else 1], hidden)

    inputs = [x(*(steps, batch)[:: -1 if layout else 1], size)]
    inputs += [small(count, gates * hidden, size), small(count, gates * hidden, hidden)]
    if full:
        inputs += [small(count, 2 * gates * hidden), lengths and Fed(int32(*lengths)), state()]
        inputs += [state(), small(count, 3 * hidden)] if op == "LSTM" else []
    outputs = 2 + (op == "LSTM")
    node(op, *inputs, outputs=outputs, direction=direction, layout=layout, **attributes)


for op in "RNN", "GRU", "LSTM":
    recurrent(op, full=False)
    recurrent(op, full=False, only=1, direction="reverse", hidden_size=2)
    recurrent(op, "bidirectional", [3, 0, 2])
    recurrent(op, "reverse", [1, 3, 2], layout=1, clip=0.875)
    recurrent(op, "bidirectional", layout=1, steps=1)
recurrent("GRU", "bidirectional", [2, 3, 1], linear_before_reset=1)
recurrent("GRU", full=False, linear_before_reset=1)
recurrent("LSTM", input_forget=1, only=2)
recurrent("RNN", "bidirectional", activations=["Relu", "Softplus"])
recurrent("GRU", "bidirectional", activations=["HardSigmoid", "Elu", "Softsign", "LeakyRelu"])
recurrent("LSTM", activations=["ScaledTanh", "Affine", "ThresholdedRelu"],
          activation_alpha=[0.5, 0.75, 0.125], activation_beta=[1.5, 0.25])  # fmt: skip

# ---- Transformers ----

MS = "com.microsoft."
BLIND = np.array([[True, False, True], [False, False, False]])
node("Attention", x(1, 2, 2, 2), x(1, 2, 3, 2), x(1, 2, 3, 3), x(2, 3))
node("Attention", x(1, 2, 2, 2), x(1, 1, 3, 2), x(1, 1, 3, 2), Fed(BLIND), softcap=2.0)
node("Attention", x(2, 2, 4), x(2, 2, 2), x(2, 2, 2), None, x(2, 1, 1, 2), x(2, 1, 1, 2),
     outputs=4, q_num_heads=2, kv_num_heads=1, is_causal=1)  # fmt: skip
node("ai.onnx.preview.FlexAttention", x(1, 2, 2, 2), x(1, 2, 3, 2), x(1, 2, 3, 2))
node("tazza.Attend", x(2, 2, 3), x(2, 4, 3), x(2, 4, 2), x(4), x(2, 4) > -1, scale=0.5, fill=-3.0,
     k_perm=[0, 2, 1], y_perm=[1, 0, 2])  # fmt: skip
node("tazza.Attend", x(1, 2, 2), x(1, 2, 3), x(1, 3, 2), None, BLIND, fill=-np.inf, nan_to_zero=1)
node("LinearAttention", x(1, 3, 4), x(1, 3, 2), x(1, 3, 3), outputs=2,
     q_num_heads=2, kv_num_heads=1, update_rule="linear", scale=0.5)  # fmt: skip
for decays, betas in (2, 1), (4, 2):
    node("LinearAttention", x(2, 2, 2), x(2, 2, 2), x(2, 2, 6), x(2, 2, 2, 3),
         x(2, 2, decays, high=0), x(2, 2, betas),
         outputs=3, q_num_heads=1, kv_num_heads=1, v_num_heads=2)  # fmt: skip
for interleaved in 0, 1:
    node("RotaryEmbedding", x(1, 2, 2, 4), x(3, 2), x(3, 2), [[2, 0]], interleaved=interleaved)
    node(
        MS + "RotaryEmbedding",
        x(1, 2, 8),
        [[2, 0]],
        x(3, 2),
        x(3, 2),
        interleaved=interleaved,
        num_heads=2,
    )
node("RotaryEmbedding", x(1, 2, 8), x(1, 2, 1), x(1, 2, 1), num_heads=2, rotary_embedding_dim=2)
node(MS + "Attention", x(2, 3, 2), x(2, 12, low=-1, high=1), x(12), int32(3, 2), num_heads=2)
node(MS + "MultiHeadAttention", x(1, 2, 4), x(1, 3, 4), x(1, 3, 4), x(12), num_heads=2)
node(MS + "GroupQueryAttention", x(1, 2, 4), x(1, 2, 2), x(1, 2, 2), x(1, 1, 1, 2), x(1, 1, 1, 2),
     int32(2), np.int32(3), outputs=3, num_heads=2, kv_num_heads=1)  # fmt: skip
for op in "Gelu", "QuickGelu":
    node(MS + op, x(2, 3))
for op in "BiasGelu", "FastGelu":
    node(MS + op, x(2, 3), x(3))
node(MS + "FusedConv", x(1, 2, 3, 3), x(2, 2, 2, 2), x(2), x(1, 2, 2, 2), activation="Tanh")
node(MS + "FusedGemm", x(2, 3), x(4, 3), x(4), transB=1, activation="Relu")
node(MS + "FusedMatMul", x(2, 3, 2), x(2, 4, 3), transA=1, transB=1, alpha=0.5)
node("SimplifiedLayerNormalization", x(2, 3), x(3))
node(MS + "SkipLayerNormalization", x(2, 2, 3), x(2, 2, 3), x(3), x(3), x(3))
node(MS + "SkipSimplifiedLayerNormalization", x(2, 2, 3), x(1, 2, 3), x(3))
node(MS + "EmbedLayerNormalization", Fed(int32([1, 1], [2, 0])), int32([0, 1], [0, 0]),
     x(3, 3), x(2, 3), x(2, 3), x(3), x(3), outputs=2)  # fmt: skip

# ---- Subgraphs ----


def subgraph(count, build):
    body = tazza.Graph()
    for i, edge in enumerate(build(body, *(body.input(f"in{i}") for i in range(count)))):
        body.output(f"out{i}", edge)
    return body


def branches(g, condition, a, w, unused):
    def inner(g, condition, a, w, unused):
        square = subgraph(1, lambda g, a: [g.add("Mul", [a, a])])
        sine = subgraph(1, lambda g, a: [g.add("Sin", [a])])
        return g.add("If", [condition], then_branch=sine, else_branch=square, captures=[a]), w

    def other(g, condition, a, w, unused):
        return g.add("MatMul", [a, w]), g.constant(np.ones((3, 2), dtype))

    dtype, sides = a.dtype, {}
    sides |= {"then_branch": subgraph(4, other), "else_branch": subgraph(4, inner)}
    return g.add("If", [condition], outputs=2, captures=[condition, a, w, unused], **sides)


for condition in Fed(True), Fed(False), True, False:
    graph_of("If", condition, x(2, 3), x(3, 2), x(1))(branches)


@graph_of("Scan", x(2), x(3, 2), x(2, 3), x(2, 2), np.int64(0))
def scan(g, state, rows, columns, w, count):
    def step(g, state, count, row, column, w):
        state = g.add("Tanh", [g.add("Add", [g.add("MatMul", [state, w]), row])])
        return state, g.add("Add", [count, 1]), g.add("Mul", [state, column]), row

    order = {"scan_input_axes": [0, -1], "scan_input_directions": [0, 1]}
    order |= {"scan_output_axes": [1, 0], "scan_output_directions": [1, 0]}
    inputs = [state, count, rows, columns]
    return g.add(
        "Scan", inputs, outputs=4, body=subgraph(5, step), num_scan_inputs=2, captures=[w], **order
    )


def loop(g, trips, state, table):
    def step(g, trip, going, state, table):
        state = g.add("Sin", [g.add("Mul", [state, g.add("Gather", [table, trip])])])
        return g.add("Less", [trip, 2]), state, g.add("Exp", [state])

    return g.add("Loop", [trips, True, state], outputs=2, body=subgraph(4, step), captures=[table])


for trips in 0, 2, 5:
    graph_of("Loop", Fed(trips), x(2), x(4, 2), closed=() if trips else (1, 2))(loop)
