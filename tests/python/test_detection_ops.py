"""The operators of the R-CNN detectors, against NumPy and against their spellings in ONNX."""

import numpy as np
import pytest
from own_ops import check_spelling, run_own
from support import assert_close, check_op, op_model, run_ort

import tazza

RNG = np.random.default_rng(0)
IMAGES = np.float32([[90, 100, 1], [80, 120, 0.8]])
THRESHOLDS = {"score_threshold": 0.2, "iou_threshold": 0.3}


def noise(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def chances(*shape):
    return RNG.random(shape, np.float32)


def some_boxes(*shape):
    corners = chances(*shape, 2) * 50
    return np.concatenate([corners, corners + 10 + chances(*shape, 2) * 40], axis=-1)


def decode(box, deltas, limits, extra):
    size = box[2:] - box[:2] + extra
    centre = box[:2] + size / 2 + deltas[:2] * size
    half = size * np.minimum(np.exp(deltas[2:]), 1000 / 16) / 2
    return np.clip([centre - half, centre + half - extra], 0, limits - extra).ravel()


def overlap(a, b, extra):
    both = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]) + extra, 0).prod()
    return both / ((a[2:] - a[:2] + extra).prod() + (b[2:] - b[:2] + extra).prod() - both)


def survivors(boxes, order, threshold, extra):
    kept = []
    for i in order:
        if all(overlap(boxes[i], boxes[k], extra) <= threshold for k in kept):
            kept.append(i)
    return kept


@pytest.mark.parametrize(("inclusive", "rescale"), [(0, 0), (1, 1)])
def test_decode_boxes(tmp_path, inclusive, rescale):
    image, rois, deltas = [0, 1, 1], some_boxes(3), noise(3, 2, 4) * 4
    weights = [10.0, 8.0, 1.0, 5.0]
    inputs = [np.float32(np.c_[image, rois]), deltas.reshape(3, 8), IMAGES]
    attrs = {"inclusive": inclusive, "rescale": rescale, "weights": weights}
    boxes, counts = check_spelling(tmp_path, "DecodeBoxes", inputs, 2, **attrs)
    expected = [
        decode(roi / scale, d / weights, np.round([width / scale, height / scale]), inclusive)
        * (scale if rescale else 1)
        for roi, per_class, (height, width, scale) in zip(rois, deltas, IMAGES[image], strict=True)
        for d in per_class
    ]
    assert_close(boxes, np.float32(expected).reshape(3, 8))
    assert counts.tolist() == [1, 2]


def test_rotated_boxes_wrap_and_are_clipped_only_when_upright():
    rois = np.float32([[0, 50, 20, 10, 80], [0, 50, 20, 10, 0]])
    deltas = np.float32([[0, 0.5, 0, np.log(2), np.pi / 6], [0] * 5])
    (got,) = run_own("DecodeBoxes", [rois, deltas, IMAGES[:1]], rotated=1, angle_range=[-90, 90])
    assert_close(got, np.float32([[0, 55, 20, 20, -70], [5, 50, 10, 10, 0]]))


@pytest.mark.parametrize(("inclusive", "tries", "most"), [(0, 0, 0), (1, 30, 0), (1, 0, 5)])
def test_propose_regions(tmp_path, inclusive, tries, most):
    scores, deltas, anchors = chances(2, 3, 4, 5), noise(2, 3, 4, 4, 5) / 2, some_boxes(3)
    inputs = [scores, deltas.reshape(2, 12, 4, 5), IMAGES, anchors]
    attrs = {"stride": 16.0, "iou_threshold": 0.5, "min_size": 12.0, "inclusive": inclusive}
    attrs |= {"max_candidates": tries, "max_regions": most}
    got = check_spelling(tmp_path, "ProposeRegions", inputs, 2, **attrs)
    rois, best = [], []
    for n, (height, width, scale) in enumerate(IMAGES):
        limits = np.array([width, height])
        boxes = [
            decode(anchors[a] + 16 * np.array([x, y] * 2), deltas[n, a, :, y, x], limits, inclusive)
            for a, y, x in np.ndindex(3, 4, 5)
        ]
        order = np.argsort(-scores[n].ravel())[: tries or None]
        order = [i for i in order if min(boxes[i][2:] - boxes[i][:2]) + inclusive >= 12 * scale]
        kept = survivors(boxes, order, 0.5, inclusive)[: most or None]
        rois += [[n, *boxes[i]] for i in kept]
        best += list(scores[n].ravel()[kept])
    assert_close(got, [np.float32(rois), np.float32(best)])


@pytest.mark.parametrize("most", [0, 6])
@pytest.mark.parametrize(("background", "shared"), [("first", 0), ("last", 0), ("first", 1)])
def test_suppress_boxes(tmp_path, most, background, shared):
    first = int(background == "first")
    scores, boxes = chances(30, 4), some_boxes(30, 1 if shared else 3 + first)
    attrs = {"background": background, "shared_boxes": shared, "max_detections": most}
    inputs = [scores, boxes.reshape(30, -1)]
    got = check_spelling(tmp_path, "SuppressBoxes", inputs, 3, inclusive=1, **attrs, **THRESHOLDS)
    found = []
    for column in range(first, 3 + first):
        own = boxes[:, 0 if shared else column]
        order = [i for i in np.argsort(-scores[:, column]) if scores[i, column] > 0.2]
        kept = survivors(own, order, 0.3, 1)
        found += [(scores[i, column], own[i], column + 1 - first) for i in kept]
    least = sorted(score for score, _, _ in found)[-most]
    found = [detection for detection in found if detection[0] >= least]
    assert_close(got, [np.float32(part) for part in zip(*found, strict=True)])


def test_each_image_is_suppressed_by_itself():
    scores, boxes = np.float32([[0, 0.5], [0, 0.6], [0, 0.9]]), np.float32([[0, 0, 9, 9]] * 3)
    inputs = [scores, boxes, np.int32([1, 0, 2])]
    got = run_own("SuppressBoxes", inputs, 6, shared_boxes=1, **THRESHOLDS)
    assert_close(got[0], np.float32([0.5, 0.9]))
    assert [part.tolist() for part in got[3:]] == [[1, 0, 1], [0, 1], [[0, 1], [0, 0], [0, 1]]]


def covers(box, points):
    """The angle turns the box against the clock, in an image whose y points down."""
    local = (points - complex(*box[:2])) * np.exp(1j * np.radians(box[4]))
    return (abs(local.real) < box[2] / 2) & (abs(local.imag) < box[3] / 2)


@pytest.mark.parametrize("decay", ["linear", "gaussian"])
def test_scores_decay_by_the_overlap_of_rotated_boxes(decay):
    line = np.linspace(-12, 12, 601)
    points = line + 1j * line[:, None]
    attrs = {"rotated": 1, "shared_boxes": 1, "score_threshold": 0.0, "iou_threshold": 0.0}
    for _ in range(8):
        boxes = np.float32(chances(2, 5) * [4, 4, 8, 4, 360] + [-2, -2, 4, 2, -180])
        a, b = (covers(box, points) for box in boxes)
        shared = (a & b).sum() / (a | b).sum()
        factor = 1 - shared if decay == "linear" else np.exp(-(shared**2) / 0.5)
        scores = np.float32([[0, 1], [0, 0.5]])
        got = run_own("SuppressBoxes", [scores, boxes], 3, decay=decay, **attrs)[0]
        assert got == pytest.approx([1, 0.5 * factor], abs=2e-3)


def test_the_peak_of_a_quadratic_is_found_exactly():
    y, x = np.mgrid[:6, :6] - np.array([3.2, 1.7])[:, None, None]
    heatmap = np.float32(4 - x * x - 2 * y * y + x * y / 2)
    boxes = np.float32([[10, 20, 22, 38]])
    (got,) = run_own("HeatmapPeaks", [heatmap[None, None], boxes], softmax=1)
    chance = np.exp(heatmap).max() / np.exp(heatmap).sum()
    assert_close(got.ravel(), np.float32([10 + 2.2 * 2, 20 + 3.7 * 3, 4, chance]))


@pytest.mark.parametrize("channels", [1, 16, 83])
@pytest.mark.parametrize("ratio", [0, 2])
def test_roi_align_on_many_channels(channels, ratio):
    inputs = [noise(2, channels, 9, 11), some_boxes(40) - 12, RNG.integers(2, size=40)]
    attrs = {"output_height": 3, "output_width": 2, "spatial_scale": 0.2}
    check_op("RoiAlign", inputs, sampling_ratio=ratio, **attrs)


def test_coarse_roi_align_rounds_its_weights():
    x, attrs = np.eye(4, dtype=np.float32).reshape(1, 4, 2, 2), {"sampling_ratio": 1}
    inputs = [x, np.float32([[0.3, 0.1, 1.3, 1.3]]), np.int64([0])]
    (weights,) = run_ort(*op_model("RoiAlign", inputs, **attrs))
    assert_close(run_own("CoarseRoiAlign", inputs, **attrs)[0], np.round(weights * 255) / 255)


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        ("DecodeBoxes", [np.float32([[2, 0, 0, 1, 1]]), noise(1, 4), IMAGES], "is of image 2"),
        ("DecodeBoxes", [noise(1, 4), noise(1, 4), IMAGES], "image_info is"),
        ("DecodeBoxes", [noise(1, 5), noise(1, 6), IMAGES], "4 columns for each class"),
        ("ProposeRegions", [noise(2, 3, 1, 1), noise(2, 8, 1, 1), IMAGES, noise(3, 4)], "deltas"),
        ("ProposeRegions", [noise(2, 3, 1, 1), noise(2, 9, 1, 1), IMAGES, noise(3, 3)], "anchors"),
        ("SuppressBoxes", [noise(3, 2), noise(3, 4)], "boxes is"),
        ("SuppressBoxes", [noise(3, 2), noise(3, 8), np.int32([1, 1])], "do not divide up"),
        ("SuppressBoxes", [noise(3, 2), noise(3, 8), np.int32([4, -1])], "do not divide up"),
        ("HeatmapPeaks", [noise(1, 1, 1, 1), noise(1, 4)], "2 by 2 or more"),
        ("HeatmapPeaks", [noise(1, 1, 2, 2), noise(1, 3)], "4 columns or more"),
    ],
)
@pytest.mark.parametrize("declared", [True, False])
def test_refusals(name, inputs, message, declared):
    attrs = {"ProposeRegions": {"stride": 1.0, "iou_threshold": 0.5}, "SuppressBoxes": THRESHOLDS}
    outputs = 3 if name == "SuppressBoxes" else 1
    model, feeds = op_model(name, inputs, outputs, domain="tazza", **attrs.get(name, {}))
    for port in [] if declared else model.graph.input:
        port.type.tensor_type.ClearField("shape")
    with pytest.raises(tazza.Error, match=message):
        tazza.InferenceSession(model.SerializeToString()).run(None, feeds)
