"""tazza run, on pictures. An Identity model shows its input, which must be Pillow's pixels."""

import io
import json
import struct
import zlib

import numpy as np
import pytest
from command import refusal, save_identity, tazza
from PIL import Image, ImageOps

BILINEAR, BICUBIC = Image.Resampling.BILINEAR, Image.Resampling.BICUBIC
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
OPEN = [1, "h", "w", 3]


def noise(height=37, width=53):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), "uint8"))


def encode(picture, kind="PNG", **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def centre(picture, height, width):
    top, left = (picture.height - height) // 2, (picture.width - width) // 2
    return picture.crop((left, top, left + width, top + height))


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def handmade_png(height, width, depth, colour, interlace, rows, trailer=b""):
    """For the kinds that Pillow reads and does not write."""
    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlace)
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    chunks = png_chunk(b"IHDR", header) + png_chunk(b"IDAT", data) + trailer
    return b"\x89PNG\r\n\x1a\n" + chunks + png_chunk(b"IEND", b"")


@pytest.fixture
def words(tmp_path):
    def make(content, *flags, dtype="uint8", shape=OPEN, config=None):
        (tmp_path / "picture").write_bytes(content)
        if config is not None:
            text = config if isinstance(config, str) else json.dumps(config)
            (tmp_path / "preprocessor_config.json").write_text(text)
        return ["run", save_identity(tmp_path / "onnx", dtype, shape), tmp_path / "picture", *flags]

    return make


@pytest.fixture
def seen(tmp_path, words):
    def run(*arguments, **keywords):
        tazza(*words(*arguments, **keywords), "-o", tmp_path)
        return np.load(tmp_path / "0.npy")

    return run


def assert_pixels(got, picture):
    np.testing.assert_array_equal(got, np.asarray(picture.convert("RGB"))[None], strict=True)


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        *((mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "1", "P")),
        ("P", {"bits": 2}),
        ("P", {"transparency": 3}),
        ("RGB", {"transparency": (1, 2, 3)}),
    ],
)
def test_png(seen, mode, options):
    picture = noise().quantize(4) if mode == "P" else noise().convert(mode)
    if mode.endswith("A"):
        picture.putalpha(noise().getchannel(0))
    assert_pixels(seen(encode(picture, **options)), picture)


@pytest.mark.parametrize(("channels", "colour"), [(1, 0), (2, 4), (3, 2), (4, 6)])
def test_png_of_16_bits(seen, channels, colour):
    samples = np.random.default_rng(0).integers(0, 65536, (5, 7, channels)).astype(">u2")
    expected = samples[..., [0, 1, 2] if channels > 2 else [0, 0, 0]] >> 8
    np.testing.assert_array_equal(seen(handmade_png(5, 7, 16, colour, 0, samples))[0], expected)


def test_interlaced_png(seen):
    passes = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2)]
    pixels = np.asarray(noise())
    rows = [row for y, dy, x, dx in [*passes, (1, 2, 0, 1)] for row in pixels[y::dy, x::dx]]
    assert_pixels(seen(handmade_png(37, 53, 8, 2, 1, rows)), noise())


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("RGB", {}),
        ("RGB", {"subsampling": 0, "quality": 95}),
        ("RGB", {"progressive": True}),
        ("L", {}),
        ("CMYK", {}),
    ],
)
def test_jpeg(seen, mode, options):
    picture = noise().convert(mode)
    if mode == "CMYK":
        picture = Image.merge(mode, [*picture.split()[:3], noise().rotate(180).getchannel(0)])
    content = encode(picture, "JPEG", **options)
    assert_pixels(seen(content), Image.open(io.BytesIO(content)))


def exif(orientation, order):
    width, turn = struct.pack(f"{order}HHII", 0x100, 4, 1, 53), (0x112, 3, 1, orientation, 0)
    head = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, 2)
    return head + width + struct.pack(f"{order}HHIHH", *turn) + bytes(4)


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("orientation", range(10))
def test_orientation(seen, kind, order, orientation):
    content = encode(noise(), kind, exif=b"Exif\0\0" + exif(orientation, order))
    assert_pixels(seen(content), ImageOps.exif_transpose(Image.open(io.BytesIO(content))))


def test_orientation_after_the_pixels(seen):
    content = handmade_png(37, 53, 8, 2, 0, np.asarray(noise()), png_chunk(b"eXIf", exif(6, ">")))
    assert_pixels(seen(content), noise().transpose(Image.Transpose.ROTATE_270))


@pytest.mark.parametrize("size", [0, 3, 9, 25])
def test_a_damaged_exif_block_is_ignored(seen, size):
    content = encode(noise(), "JPEG", exif=b"Exif\0\0" + exif(6, "<")[:size])
    assert seen(content).shape == (1, 37, 53, 3)


@pytest.mark.parametrize(
    ("kind", "options"), [("PNG", {}), ("JPEG", {}), ("JPEG", {"progressive": True})]
)
def test_cut_off_pictures(tmp_path, kind, options):
    whole = encode(noise(), kind, **options)
    paths = [tmp_path / str(size) for size in range(8, len(whole) - 2, 41)]
    for path in paths:
        path.write_bytes(whole[: int(path.name)])
    done = tazza("run", save_identity(tmp_path, "uint8", OPEN), *paths, status=1)
    assert done.stderr.count(f"the {kind} picture is cut off") == len(paths)
    assert not done.stdout


def test_damaged_and_oversized_pictures(words):
    png, jpeg = encode(noise()), encode(noise(), "JPEG")
    assert "cannot decode the PNG" in refusal(*words(png[:200] + bytes(50) + png[250:]))
    assert "cannot decode the JPEG" in refusal(*words(jpeg[:-500] + jpeg[-2:]))
    assert "over the limit" in refusal(*words(handmade_png(100_000, 100_000, 8, 2, 0, [])))


@pytest.mark.parametrize("resample", [Image.Resampling(number) for number in range(6)])
@pytest.mark.parametrize("size", [(16, 16), (100, 71), (37, 20), (1, 1), (74, 53), (11, 53)])
def test_resizing(seen, resample, size):
    got = seen(encode(noise()), "--resize={}x{}".format(*size), "--resample", resample.name)
    assert_pixels(got, noise().resize(size[::-1], resample))


@pytest.mark.parametrize(
    ("flags", "shape", "expected"),
    [
        ("", [1, 20, 30, 3], noise().resize((30, 20), BILINEAR)),
        ("--resize 20", OPEN, noise().resize((28, 20), BILINEAR)),
        ("--resize 20", [1, 17, 17, 3], centre(noise().resize((28, 20), BILINEAR), 17, 17)),
        ("--resize 20 --crop 9x12", OPEN, centre(noise().resize((28, 20), BILINEAR), 9, 12)),
        ("--crop 40x20", OPEN, centre(noise(), 40, 20)),
    ],
)
def test_sizes(seen, flags, shape, expected):
    assert_pixels(seen(encode(noise()), *flags.split(), shape=shape), expected)


@pytest.mark.parametrize("crop", [(9, 9), (30, 6), (20, 50)])
def test_a_tall_picture_is_resized_downwards_first(seen, crop):
    tall = noise(90, 30)
    got = seen(encode(tall), "--resize=20x12", "--crop={}x{}".format(*crop))
    assert_pixels(got, centre(tall.resize((30, 20), BILINEAR).resize((12, 20), BILINEAR), *crop))


def test_a_thin_picture_is_cropped_without_being_enlarged_whole(seen):
    content = encode(Image.new("RGB", (60_000, 1), (9, 9, 9)))
    assert (seen(content, "--resize", 512, "--crop", 8) == 9).all()


RGB = np.asarray(noise())
CHW = RGB.transpose(2, 0, 1)
GREY = np.asarray(noise().convert("L"))


@pytest.mark.parametrize(
    ("dtype", "shape", "flags", "expected"),
    [
        ("float32", ["n", 3, 37, 53], "", CHW[None] / 255),
        ("float32", ["n", "c", "h", "w"], "", CHW[None] / 255),
        ("float32", ["n", "h", "w", "c"], "--layout nhwc", RGB[None] / 255),
        ("float32", None, "", CHW[None] / 255),
        ("float32", [1, 1, 37, 53], "--mean 0.5 --std 0.25", (GREY[None, None] / 255 - 0.5) * 4),
        ("float32", ["n", 37, 53], "--scale 1/2", GREY[None] / 2),
        ("float16", [3, 37, 53], "--scale 1", CHW),
        ("float64", OPEN, "--scale 1 --bgr --mean 1,2,3", RGB[None, :, :, ::-1] - [1.0, 2, 3]),
        ("uint8", [1, 37, 53, 1], "", GREY[None, :, :, None]),
        ("int32", ["h", "w", 3], "", RGB),
    ],
)
def test_layouts_and_types(seen, dtype, shape, flags, expected):
    got = seen(encode(noise()), *flags.split(), dtype=dtype, shape=shape)
    np.testing.assert_allclose(got, expected.astype(dtype), atol=1e-6, strict=True)


@pytest.mark.parametrize(
    ("dtype", "shape", "flags", "message"),
    [
        ("float32", [1, 784], "", 'input "x" is float32[1,784], but a picture needs'),
        ("float32", [1, 4, 8, 8], "", "1 or 3 channels"),
        ("float32", [2, 3, 8, 8], "", "a picture needs [1,C,H,W]"),
        ("bool", OPEN, "", "needs floats, quantised numbers or integers"),
        ("uint8", OPEN, "--mean 1", "--scale, --mean and --std are for floats"),
        ("float32", [1, 1, 8, 8], "--mean 1,2,3", "has one channel"),
        ("float32", [1, 3, 8, 8], "--crop 9", 'cropped to 9x9, but input "x" is float32[1,3,8,8]'),
    ],
)
def test_inputs_that_take_no_picture(words, dtype, shape, flags, message):
    assert message in refusal(*words(encode(noise()), *flags.split(), dtype=dtype, shape=shape))


CONVNEXT = {"feature_extractor_type": "ConvNextFeatureExtractor", "crop_pct": 0.875, "resample": 3}


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"size": 16}, noise().resize((16, 16), BILINEAR)),
        ({"size": {"height": 9, "width": 12}, "resample": 3}, noise().resize((12, 9), BICUBIC)),
        ({"size": {"shortest_edge": 20}}, noise().resize((28, 20), BILINEAR)),
        ({"size": {"shortest_edge": 20, "longest_edge": 21}}, noise().resize((21, 15), BILINEAR)),
        ({"size": 16, "do_resize": False, "crop_size": None}, noise()),
        (CONVNEXT | {"size": 21}, centre(noise().resize((34, 24), BICUBIC), 21, 21)),
        (CONVNEXT | {"size": {"shortest_edge": 384}}, noise().resize((384, 384), BICUBIC)),
        (
            {"image_processor_type": "CLIPImageProcessor", "size": 20, "crop_size": 20},
            centre(noise().resize((28, 20), BICUBIC), 20, 20),
        ),
        (
            {"size": 20, "crop_size": {"height": 9, "width": 12}, "do_center_crop": True},
            centre(noise().resize((20, 20), BILINEAR), 9, 12),
        ),
        ({"size": 20, "crop_size": 9, "do_center_crop": False}, noise().resize((20, 20), BILINEAR)),
    ],
)
def test_config_sizes(seen, config, expected):
    assert_pixels(seen(encode(noise()), config=config), expected)


@pytest.mark.parametrize(
    ("config", "flags", "expected"),
    [
        ({"image_mean": MEAN, "image_std": STD}, "", (RGB / 255 - MEAN) / STD),
        ({"image_mean": MEAN, "image_std": STD}, "--std 2", (RGB / 255 - MEAN) / 2),
        ({"image_mean": MEAN, "image_std": STD, "do_normalize": False}, "", RGB / 255),
        ({"image_mean": 100, "image_std": 2, "do_rescale": False}, "", (RGB - 100.0) / 2),
        ({"rescale_factor": 0.01}, "", (RGB * 0.01 - 0.5) / 0.5),
        ({"do_normalize": False, "do_flip_channel_order": True}, "", RGB[..., ::-1] / 255),
    ],
)
def test_config_colours(seen, config, flags, expected):
    got = seen(encode(noise()), *flags.split(), dtype="float32", config=config)
    np.testing.assert_allclose(got[0], expected, atol=1e-6)


def test_config_from_elsewhere(tmp_path, seen):
    (tmp_path / "other.json").write_text('\ufeff{"size": 4}\r\n')
    got = seen(encode(noise()), "--preprocessor", tmp_path / "other.json", config={"size": 8})
    assert got.shape == (1, 4, 4, 3)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ('{"size": 224,}', "line 1 is not valid JSON"),
        ("[]", "expected a JSON object"),
        ({"size": "224"}, '"size" is "224"; expected a whole number'),
        ({"size": {"height": 0, "width": 5}}, '"size" is'),
        ({"size": 224, "crop_pct": 0}, '"crop_pct" is'),
        ({"resample": 9}, '"resample" is'),
        ({"do_resize": "no"}, "expected true or false"),
        ({"image_std": [1, 0, 1]}, "one nonzero number or three"),
    ],
)
def test_bad_config(words, config, message):
    text = refusal(*words(encode(noise()), config=config))
    assert "preprocessor_config.json: " in text
    assert message in text


@pytest.mark.parametrize(
    ("config", "note"),
    [
        (None, "no preprocessor_config.json"),
        ({"size_divisor": 32}, '"size_divisor" is not applied'),
    ],
)
def test_notes_on_what_is_assumed(words, config, note):
    assert note in tazza(*words(encode(noise()), dtype="float32", config=config)).stderr
