"""The operators on pictures and regions, beyond ONNX's own cases."""

import io
import itertools

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from PIL import Image
from support import assert_close, check_op, make_model, op_model, run_tazza, tazza_session

import tazza
from tazza.abstract import analyze

TRANSFORMS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def floats(*values):
    return np.array(values, np.float32)


def run(op, inputs, **attrs):
    return run_tazza(*op_model(op, inputs, **attrs))[0]


def resize_arguments():
    x = noise(2, 2, 14, 10)
    for scales in [(2, 3), (0.5, 0.7), (1.7, 0.3), (1, 0.1)]:
        yield [x, None, floats(1, 1, *scales)]
    for sizes in [(20, 6), (3, 25), (1, 10), (49, 3)]:
        yield [x, None, None, np.array([2, 2, *sizes])]


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(
    "attrs",
    [
        *(
            {"nearest_mode": m}
            for m in ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
        ),
        {"mode": "linear"},
        {"mode": "cubic"},
        {"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5},
        {"mode": "linear", "antialias": 1, "exclude_outside": 1},
        {"mode": "cubic", "antialias": 1, "exclude_outside": 1},
    ],
    ids=str,
)
def test_resize(transform, attrs):
    for inputs in resize_arguments():
        check_op("Resize", inputs, coordinate_transformation_mode=transform, **attrs)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_resize_crops_any_axes(mode, dtype):
    x = np.random.default_rng(1).integers(0, 256, (5, 2, 6, 3)).astype(dtype)
    model, feeds = op_model(
        "Resize",
        [x, floats(-0.25, 0.125, 0.75, 1.5), None, np.array([9, 5])],
        axes=[2, 0],
        mode=mode,
        coordinate_transformation_mode="tf_crop_and_resize",
        extrapolation_value=7.0,
    )
    assert_close(run_tazza(model, feeds), ReferenceEvaluator(model).run(None, feeds))


@pytest.mark.parametrize("scale", [2, 0.5, 1.5, 1 / 3, 0.6, 1 / 300, 0.7])
def test_resize_sizes_are_those_of_float32(scale):
    node = op_model("Resize", {"x": noise(1), "roi": None, "scales": floats(1)})[0].graph.node[0]
    model = make_model([node], {"x": (np.float32, ["n"])}, ["y0"], {"scales": floats(scale)})
    session = tazza_session(model)
    (size,) = analyze(model.SerializeToString()).outputs["y0"].shape
    assert size is not None or scale == 0.7
    for n in [*range(40), 90, 170, 299, 300, 2100, 30000]:
        expected = int(np.float32(n) * np.float32(scale))
        assert session.run(None, {"x": noise(n)})[0].shape == (expected,)
        assert size is None or eval(size, {"n": n}) == expected


@pytest.mark.parametrize(
    ("mode", "padding", "corners"),
    list(
        itertools.product(["nearest", "linear", "cubic"], ["zeros", "border", "reflection"], [0, 1])
    ),
)
def test_grid_sample(mode, padding, corners):
    attrs = {"mode": mode, "padding_mode": padding, "align_corners": corners}
    check_op("GridSample", [noise(2, 3, 4, 5), 2 * noise(2, 6, 7, 2)], **attrs)
    if mode != "cubic":
        check_op("GridSample", [noise(1, 2, 3, 4, 5), 2 * noise(1, 2, 3, 4, 3)], **attrs)


def test_grid_sample_takes_points_that_are_not_finite_as_outside():
    grid = floats(np.nan, np.inf, -np.inf, 1e30).reshape(1, 4, 1)
    assert_close(run("GridSample", [noise(1, 1, 3), grid]), np.zeros((1, 1, 4), np.float32))


REGIONS = floats(
    [0, 0, 17, 15], [3.3, 2.1, 9.7, 4], [-9, -5, 30, 28], [5, 5, 5, 5], [40, 40, 50, 50]
)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("transform", ["half_pixel", "output_half_pixel"])
@pytest.mark.parametrize("ratio", [0, 3])
def test_roi_align(mode, transform, ratio):
    check_op(
        "RoiAlign",
        [noise(2, 3, 8, 9), REGIONS, np.array([1, 0, 1, 0, 1])],
        mode=mode,
        coordinate_transformation_mode=transform,
        sampling_ratio=ratio,
        output_height=3,
        output_width=2,
        spatial_scale=0.5,
    )


def test_max_roi_pool():
    rois = np.hstack([floats([1], [0], [1], [0], [1]), REGIONS])
    check_op("MaxRoiPool", [noise(2, 3, 8, 9), rois], pooled_shape=[3, 2], spatial_scale=0.5)


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize("least", [None, floats(0.2), floats(9)])
def test_non_max_suppression(centred, least):
    scores = noise(2, 3, 200).round(1)
    inputs = [np.abs(noise(2, 200, 4)), scores, np.array([40]), floats(0.3), least]
    check_op("NonMaxSuppression", inputs, center_point_box=centred)


def test_col2im():
    attrs = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 2, 1]}
    check_op("Col2Im", [noise(2, 18, 12), np.array([5, 6]), np.array([2, 3])], **attrs)


def encoded(mode, kind, **options):
    pixels = np.random.default_rng(2).integers(0, 256, (7, 13, 3), np.uint8)
    picture, file = Image.fromarray(pixels).convert(mode), io.BytesIO()
    picture.save(file, kind, **options)
    return np.frombuffer(file.getvalue(), np.uint8), np.array(picture.convert("RGB"))


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *itertools.product(["BMP", "TIFF"], ["1", "L", "P", "RGB", "RGBA"]),
        *itertools.product(["PPM"], ["1", "L", "RGB"]),
    ],
)
def test_image_decoder(kind, mode):
    file, rgb = encoded(mode, kind)
    assert_close(run("ImageDecoder", [file]), rgb)
    assert_close(run("ImageDecoder", [file], pixel_format="BGR"), rgb[..., ::-1])
    grey = ((rgb @ np.array([299, 587, 114]) + 500) // 1000).astype(np.uint8)
    assert_close(run("ImageDecoder", [file], pixel_format="Grayscale"), grey[..., None])
    assert run("ImageDecoder", [file[:-5]]).shape == (0, 0, 3)


def test_image_decoder_reads_text_pictures():
    for text, grey in [(b"P1 3 1 010", [255, 0, 255]), (b"P2 # a\n3 1 5 0 1 5", [0, 51, 255])]:
        got = run("ImageDecoder", [np.frombuffer(text, np.uint8)], pixel_format="Grayscale")
        assert got.ravel().tolist() == grey


X = noise(1, 1, 2, 2)


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        ("Resize", [X], "either scales or sizes"),
        ("Resize", [X, None, floats(1, 1, 0, 1)], "positive and finite"),
        ("Resize", [X, None, floats(1, 1, 1e30, 1)], "Resize"),
        ("Resize", [X, None, floats(2, 2)], "scales has 2 entries, expected 4"),
        ("Resize", [X[:0], None, None, np.array([1, 1, 2, 2])], "empty axis 0"),
        ("GridSample", [X, noise(1, 2, 2, 3)], "a last axis of 2"),
        ("AffineGrid", [noise(1, 3, 3), np.array([1, 1, 2, 2])], r"expected \[N,2,3\]"),
        ("RoiAlign", [X, REGIONS[:1], np.array([1])], "region 0 is of image 1"),
        ("RoiAlign", [X, REGIONS[:1] * 1e20, np.array([0])], "spans more than"),
        ("NonMaxSuppression", [noise(1, 3, 4), noise(1, 1, 2)], r"expected \[N,B,4\]"),
        ("Col2Im", [noise(1, 4, 5), np.array([3, 3]), np.array([2, 2])], r"expected \[N,C\*4,4\]"),
        ("ImageDecoder", [encoded("RGB", "PNG")[0]], "the picture is PNG"),
        ("ImageDecoder", [encoded("RGB", "JPEG")[0]], "the picture is JPEG,"),
    ],
)
def test_refusals(op, inputs, message):
    with pytest.raises(tazza.Error, match=message):
        run(op, inputs)
