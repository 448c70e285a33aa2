"""One call of each Caffe2 operator that has a gradient, for each form that the gradient takes."""

import numpy as np

_RANDOM = np.random.default_rng(0)


def real(*shape):
    """Distinct numbers, which stay clear of the kinks at 0 and at ties."""
    count = int(np.prod(shape))
    steps = (_RANDOM.permutation(count) + 1 + _RANDOM.uniform(0, 0.5)) / (count + 1)
    return np.float32((steps * 1.5 + 0.1) * _RANDOM.choice([-1, 1], count)).reshape(shape)


def positive(*shape):
    return abs(real(*shape)) + np.float32(0.4)


def shares(*shape):
    x = positive(*shape)
    return x / x.sum(-1, keepdims=True)


def case(op, *inputs, outputs=1, of=(0,), wrt=None, **arguments):
    """`of` are the outputs that get a gradient; `wrt` the inputs, by default all floats."""
    floats = [i for i, x in enumerate(inputs) if x.dtype == np.float32]
    return op, list(inputs), outputs, of, floats if wrt is None else wrt, arguments


i32, i64 = np.int32, np.int64
LENGTHS, PICKS = i32([2, 0, 3]), i64([3, 0, 3, 1, 3])
IMAGE, LAST = (2, 4, 5, 4), {"order": "NHWC"}
NORM = real(*IMAGE), real(4), real(4)
STEP = [real(1, 3, 2), real(1, 3, 2), real(1, 3, 8)]

# fmt: off
CASES = [
    *(case(op, real(2, 3)) for op in """Alias Copy EnsureCPUOutput CopyFromCPUInput Negative Abs Sqr
      Exp Sin Cos Atan Sinh Cosh Erf Relu LeakyRelu Elu Selu Sigmoid Tanh Softplus Softsign Swish
      Gelu Softmax Normalize SumElements SumSqrElements AveragedLoss FlattenToVec Transpose
      ReduceFrontSum ReduceFrontMean ReduceBackSum ReduceBackMean ReduceMax""".split()),
    *(case(op, positive(2, 3)) for op in ("Sqrt", "Rsqrt", "Log", "Reciprocal")),
    *(case(op, real(2, 3) / 2) for op in ("Tan", "Asin", "Acos")),
    case("Logit", positive(5) / 3),
    case("Scale", real(4), scale=-2.5),
    case("Clip", real(12), min=-0.75, max=0.95),
    case("HardSigmoid", real(12), alpha=0.7, beta=0.4),
    case("LeakyRelu", real(8), alpha=0.3),
    case("Elu", real(8), alpha=0.3),
    case("Selu", real(8), alpha=0.5, scale=2.0),
    case("Gelu", real(8), fast_gelu=True),
    case("Softmax", real(2, 3, 2)),
    case("Softmax", real(2, 3, 2), axis=2),
    case("PRelu", real(*IMAGE), real(4)),
    case("PRelu", real(*IMAGE), real(1), **LAST),
    case("Dropout", real(5), is_test=1),
    case("Cast", real(3), to=1, from_type=1),

    *(case(op, real(2, 3), positive(2, 3)) for op in ("Add", "Sub", "Mul", "Div")),
    *(case(op, real(2, 1, 3), positive(4, 1)) for op in ("Add", "Sub", "Mul", "Div")),
    *(case(op, real(2, 3, 2), positive(3), broadcast=1, axis=1) for op in ("Sub", "Mul", "Div")),
    case("Pow", positive(5), exponent=2.5),
    case("Pow", real(5), exponent=2.0),
    case("Pow", positive(5), real(5)),
    *(case(op, *real(3, 2, 3)) for op in ("Sum", "Mean", "Max", "Min")),
    case("WeightedSum", real(3), real(1), real(3), real(1), wrt=[0, 2]),
    case("WeightedSum", real(3), real(1), real(3), real(1), grad_on_w=1),

    case("Conv", real(*IMAGE), real(3, 4, 3, 3), real(3), kernel=3, pad=1, stride=2),
    case("Conv", real(*IMAGE), real(6, 2, 2, 2), kernel=2, group=2, dilation=2),
    case("Conv", real(*IMAGE), real(3, 2, 2, 4), real(3), kernel=2, legacy_pad=2, **LAST),
    case("Conv", real(*IMAGE), real(2, 4, 1, 1), real(2), kernel=1, no_gradient_to_input=1,
         wrt=[1, 2]),
    case("Conv", real(*IMAGE), real(2, 4, 1, 1), kernel=1, no_gradient_to_input=1, wrt=[1]),
    case("Conv1D", real(1, 2, 5), real(2, 2, 3), real(2), kernels=[3]),
    case("Conv3D", real(1, 1, 3, 3, 3), real(2, 1, 2, 2, 2), real(2), kernels=[2, 2, 2]),
    case("ConvTranspose", real(1, 2, 3, 3), real(2, 3, 3, 3), real(3), kernel=3, stride=2, adj=1),
    case("ConvTranspose", real(1, 3, 3, 2), real(2, 2, 2, 3), kernel=2, **LAST),
    *(case(op, real(1, 2, 5, 4), **window) for op in ("MaxPool", "AveragePool") for window in (
        {"kernel": 3, "stride": 2, "pad": 1}, {"kernel": 2, **LAST}, {"global_pooling": 1},
        {"kernel": 2, "stride": 2, "legacy_pad": 3})),
    case("MaxPool1D", real(1, 2, 5), kernels=[2]),
    *(case("PadImage", real(1, 2, 3, 3), pads=[1, 0, 2, 1], kernels=[1, 1], mode=mode)
      for mode in ("constant", "reflect", "edge")),
    case("PadImage", real(1, 2, 3, 2), pad=1, **LAST),
    case("ResizeNearest", real(1, 2, 2, 3), height_scale=2.0, width_scale=3.0),
    case("ResizeNearest", real(1, 2, 2, 3), np.float32([1.5, 2]), wrt=[0]),
    case("UpsampleBilinear", real(1, 2, 2, 3), height_scale=2.0, width_scale=2.0),
    case("ChannelShuffle", real(1, 6, 2, 1), group=2),
    *(case(op, real(1, 2, 3, 4)) for op in ("NCHW2NHWC", "NHWC2NCHW")),

    case("FC", real(2, 3, 2), real(4, 6), real(4)),
    case("FC", real(2, 3, 2), real(4, 2), real(4), axis=2),
    case("FCTransposed", real(2, 3), real(3, 4), real(4)),
    case("MatMul", real(2, 3), real(3, 4)),
    case("MatMul", real(3, 2), real(4, 3), trans_a=1, trans_b=1),
    case("BatchMatMul", real(2, 2, 3), real(2, 4, 3), trans_b=1),
    case("BatchMatMul", real(2, 2, 3), real(3, 4), broadcast=1),
    *(case(op, *real(2, 3, 4))
      for op in ("DotProduct", "CosineSimilarity", "SquaredL2Distance", "L1Distance")),
    case("LSTMUnit", *STEP, i32([3, 1, 2]), i32([1]), outputs=2, of=(0, 1), forget_bias=0.5),
    case("LSTMUnit", *STEP, i32([1]), outputs=2, of=(0, 1), sequence_lengths=0),

    case("SpatialBN", *NORM, real(4), positive(4), outputs=5, is_test=0, wrt=[0, 1, 2]),
    case("SpatialBN", *NORM, real(4), positive(4), outputs=5, is_test=0, wrt=[0, 1, 2], **LAST),
    case("SpatialBN", *NORM, real(4), positive(4), is_test=1, wrt=[0, 1, 2]),
    case("InstanceNorm", *NORM),
    case("InstanceNorm", *NORM, outputs=3, **LAST),
    case("GroupNorm", *NORM, outputs=3, group=2),
    case("LRN", real(*IMAGE), outputs=2, size=3, alpha=0.5, beta=0.75),
    case("AffineChannel", *NORM, wrt=[0]),
    case("AffineChannel", *NORM, is_learnable=1, **LAST),
    case("LayerNorm", real(2, 3, 2), outputs=3),
    case("LayerNorm", real(2, 2, 3), real(3), real(3), outputs=3, axis=2, elementwise_affine=1),

    *(case(f"Reduce{kind}", real(2, 3, 2), axes=[0, 2], keepdims=keep)
      for kind in ("Sum", "Mean", "Max", "Min", "L1", "L2") for keep in (0, 1)),
    case("ReduceBackSum", real(2, 3), i32([1, 3])),
    case("ReduceFrontMean", real(3, 2), i32([1, 3])),
    case("SumElements", real(2, 3), average=1),
    case("TopK", real(2, 4), outputs=2, k=2),
    case("TopK", real(2, 4), outputs=2, k=3, axis=0),

    case("Reshape", real(2, 3), outputs=2, shape=[3, -1]),
    case("Reshape", real(2, 3), i64([6]), outputs=2),
    case("Flatten", real(2, 3, 2), axis=2),
    case("ResizeLike", real(2, 3), real(6), wrt=[0]),
    case("Squeeze", real(2, 1), dims=[1]),
    case("ExpandDims", real(2), dims=[0]),
    case("Transpose", real(2, 3, 4), axes=[1, 2, 0]),
    case("Concat", real(2, 1), real(2, 3), outputs=2),
    case("Concat", real(2), real(2), outputs=2, axis=0, add_axis=1),
    case("Split", real(2, 3), outputs=2, of=(0, 1), axis=1, split=[1, 2]),
    case("Split", real(3, 2), outputs=3, of=(1,), axis=0),
    case("Tile", real(2, 3), tiles=2, axis=1),
    case("Tile", real(2, 3), i32([3]), i32([0])),
    case("Expand", real(3, 1), i64([2, 3, 2])),
    case("Slice", real(2, 4), starts=[0, 1], ends=[-1, -2]),
    case("Slice", real(4, 2), i32([1, 0]), i32([3, -1])),
    case("Gather", real(4, 2), PICKS),
    case("Gather", real(4, 2), PICKS, dense_gradient=1),
    case("Gather", real(2, 4), i32([[3, 3], [0, 1]]), axis=1),
    case("BatchGather", real(2, 4, 2), PICKS),
    case("BooleanMask", real(3, 2), np.array([True, False, True])),

    *(case(f"Lengths{kind}", real(5, 2), LENGTHS) for kind in ("Sum", "Mean", "Max")),
    case("LengthsWeightedSum", real(5, 2), real(5), LENGTHS, wrt=[0]),
    case("LengthsWeightedSum", real(5, 2), real(5), LENGTHS, grad_on_weights=1),
    *(case(f"SparseLengths{kind}", real(4, 2), PICKS, LENGTHS) for kind in ("Sum", "Mean")),
    case("SparseLengthsWeightedSum", real(4, 2), real(5), PICKS, LENGTHS, wrt=[0]),
    case("SparseLengthsWeightedSum", real(4, 2), real(5), PICKS, LENGTHS, grad_on_weights=1),
    case("SortedSegmentSum", real(4, 2), i32([0, 0, 1, 2])),
    *(case(f"UnsortedSegment{kind}", real(4, 2), i32([2, 0, 2, 0])) for kind in ("Sum", "Mean")),
    case("PackSegments", LENGTHS, real(5, 2)),
    case("UnpackSegments", LENGTHS, real(3, 3, 2)),
    case("SparseToDense", i32([2, 0, 2]), real(3, 2)),

    case("LabelCrossEntropy", positive(3, 4), i32([1, 0, 3])),
    case("CrossEntropy", positive(3, 4), shares(3, 4), wrt=[0]),
    *(case("SigmoidCrossEntropyWithLogits", real(2, 3), shares(2, 3), wrt=[0], **form)
      for form in ({}, {"log_D_trick": 1}, {"unjoined_lr_loss": 1})),
    case("SoftmaxWithLoss", real(3, 4), i32([1, 0, 3]), outputs=2, of=(1,), scale=2.0),
    case("SoftmaxWithLoss", real(3, 4), shares(3, 4), positive(3), outputs=2, of=(1,), wrt=[0],
         label_prob=1),
    case("RoIAlign", real(2, 2, 4, 4), np.float32([[1, 0.3, 0.5, 2.6, 3], [0, 1, 1, 3, 2]]),
         wrt=[0], pooled_h=2, pooled_w=2, sampling_ratio=2),
    case("BatchPermutation", real(3, 2), i32([2, 0, 1])),
]
# fmt: on


def names(op, inputs, outputs):
    """Of the inputs and the outputs."""
    read, written = [f"x{i}" for i in range(len(inputs))], [f"y{i}" for i in range(outputs)]
    if op == "SpatialBN" and outputs > 1:
        written[1:3] = read[3:5]
    return read, written


def dense(workspace, gradient, like):
    if not isinstance(gradient, tuple):
        return workspace.FetchBlob(gradient)
    total = np.zeros_like(like)
    np.add.at(total, *map(workspace.FetchBlob, gradient))
    return total
