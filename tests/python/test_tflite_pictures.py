"""TFLite's pools, resizing and detection."""

import numpy as np
from ai_edge_litert.interpreter import OpResolverType
from flatbuffers import flexbuffers
from support import assert_close
from tflite_cases import ALL, U8, F, each, floats
from tflite_cases import seeded as seeded
from tflite_models import (
    RELU_N1_TO_1,
    SAME,
    VALID,
    Tensor,
    check,
    const,
    draw,
    feed,
    inputs_of,
    like,
    litert,
    node,
    options,
    run,
    run_litert,
    sample,
    write,
)

import tazza


@each("op, dtype, padding", ["AVERAGE_POOL_2D", "MAX_POOL_2D"], ALL, [SAME, VALID])
def test_pools(op, dtype, padding):
    x = sample(dtype, 2, 11, 12, 9)
    check(node(op, [x], like(x), options("Pool2D", padding, 2, 1, 2, 3)))
    check(node(op, [x], like(x), options("Pool2D", padding, 3, 3, 12, 11, RELU_N1_TO_1)))


@each("op, typed", ["MaxPool3D", "AveragePool3D"], [False, True])
def test_pools_of_three_dimensions(op, typed):
    flex = flexbuffers.Builder()
    with flex.Map():
        for key in ("ksize", "strides"):
            flex.Key(key)
            (flex.TypedVectorFromElements if typed else flex.VectorFromElements)([1, 2, 1, 3, 1])
        flex.String("padding", "SAME")
        flex.String("data_format", "NDHWC")
    x = sample(F, 1, 4, 5, 2, 3)
    session = tazza.InferenceSession(write(node(op, [x], like(x), bytes(flex.Finish()))))
    combine = np.max if op == "MaxPool3D" else np.mean
    expected = combine(x.data.reshape(1, 2, 2, 5, 1, 2, 3), axis=(2, 5))
    assert_close(run(session, [x.data]), [expected])


@each("dtype, mode", ALL, [(False, False), (True, False), (False, True)])
def test_resize(dtype, mode):
    x = sample(dtype, 2, 6, 7, 5)
    for size in ([12, 14], [13, 3], [1, 29], [9, 21]):
        check(node("RESIZE_BILINEAR", [x, size], like(x), options("ResizeBilinear", *mode)))
        check(
            node(
                "RESIZE_NEAREST_NEIGHBOR",
                [x, size],
                like(x),
                options("ResizeNearestNeighbor", *mode),
            )
        )


def test_local_response_normalization():
    """The reference kernel leaves out the last neighbour, which TensorFlow and this one count."""
    x, chosen = floats(1, 2, 2, 7), options("LocalResponseNormalization", 2, 1.5, 0.3, 0.6)
    model = write(node("LOCAL_RESPONSE_NORMALIZATION", [x], Tensor(F), chosen))
    expected = run_litert(litert(model, OpResolverType.BUILTIN), [x.data])
    assert_close(run(tazza.InferenceSession(model), [x.data]), expected)


@each("dtype, regular, classes_each, threshold", [F, U8], [False, True], [1, 2], [0.0, 1.9])
def test_detections(dtype, regular, classes_each, threshold):
    settings = {
        "max_detections": 12,
        "max_classes_per_detection": classes_each,
        "num_classes": 3,
        "nms_score_threshold": threshold,
        "nms_iou_threshold": 0.3,
        "use_regular_nms": regular,
        "y_scale": 10.0,
        "x_scale": 9.0,
        "h_scale": 5.0,
        "w_scale": 4.0,
        "detections_per_class": 5,
    }
    scores = feed(np.argsort(draw(F, 240)).reshape(1, 60, 4).astype(dtype), 1 / 120)
    if dtype == F:
        scores = feed(scores.data / 120)
    anchors = (
        const(draw(F, (60, 4), 0.2, 0.8))
        if dtype == F
        else const(draw(U8, (60, 4), 50, 200), 1 / 256)
    )
    op = node(
        "TFLite_Detection_PostProcess",
        [sample(dtype, 1, 60, 4), scores, anchors],
        [Tensor(F) for _ in range(4)],
        bytes(flexbuffers.Dumps(settings)),
    )
    found = run(tazza.InferenceSession(write(op)), inputs_of(op))
    expected = run_litert(litert(write(op)), inputs_of(op))
    filled = int(expected[3][0]) * (1 if regular else classes_each)
    assert filled and found[3] == expected[3]
    for ours, theirs in zip(found[:3], expected[:3], strict=True):
        assert (
            ours.shape == theirs.shape and not ours[:, filled:].any()
        )  # LiteRT leaves these unset
        assert_close(ours[:, :filled], theirs[:, :filled])
