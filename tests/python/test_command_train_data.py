"""The data sets of `tazza train`. However data is stored, the weights are NumPy's."""

import gzip
import io
import re
import resource
import struct

import numpy as np
import onnx
import pytest
from caffe2_nets import Net
from command import refusal, tazza
from onnx import helper
from PIL import Image
from support import make_model
from train_command import (
    PLAIN,
    X,
    Y,
    assert_weights,
    first_weights,
    numpy_sgd,
    save_arrays,
    save_linear,
    softmax,
    train,
)

WHOLE = np.rint(X * 2)
PIXELS = np.random.default_rng(3).integers(0, 256, (len(Y), 4, 5, 3), np.uint8)
GREY = PIXELS[..., 0]
NAMES = np.array(["ant", "bée & <b>", "cat"])


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def idx(array):
    code = {"u1": 8, "i1": 9, "i2": 11, "i4": 12, "f4": 13, "f8": 14}[array.dtype.str[1:]]
    header = struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape)
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def npz(save=np.savez, **arrays):
    save(stream := io.BytesIO(), **arrays)
    return stream.getvalue()


def write(folder, x, y):
    (folder / "x").write_bytes(x)
    (folder / "y").write_bytes(y)
    return "--data", folder / "x", "--labels", folder / "y"


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (npy(WHOLE.astype(">f8")), npy(Y.astype(">i2"))),
        (npy(np.asfortranarray(WHOLE.reshape(-1, 2, 3), ">f2")), npy(Y.astype("u1")[:, None])),
        (npy(WHOLE.astype("i1")[:, None]), npy(Y.astype("f4"))),
        (npy(WHOLE), npy(np.eye(3, dtype=bool)[Y])),
        (npy(WHOLE), npy(np.asfortranarray(np.eye(3)[Y]))),
        (npy(WHOLE), npy(NAMES[Y])),
        (idx(WHOLE.astype("f4")), idx(Y.astype("u1"))),
        (gzip.compress(idx(WHOLE.astype("i2"))), gzip.compress(idx(Y.astype("i4")))),
        (gzip.compress(npy(WHOLE)[:99]) + gzip.compress(npy(WHOLE)[99:]), npz(anything=Y)),
        (npz(np.savez_compressed, x=np.asfortranarray(WHOLE), z=X), npz(other=X, labels=Y)),
    ],
    ids=range(10),
)
def test_forms_of_arrays(tmp_path, x, y):
    weights, _ = train(save_linear(tmp_path), *write(tmp_path, x, y), *PLAIN)
    assert_weights(weights, numpy_sgd(WHOLE, Y))


@pytest.mark.parametrize("shape", [(-1, 1), (-1,)])
def test_values_are_fitted_by_the_mean_squared_error(tmp_path, shape):
    targets = WHOLE[:, 0].reshape(shape)
    weights, done = train(
        save_linear(tmp_path, classes=1), *save_arrays(tmp_path, X / 2, targets), *PLAIN
    )
    assert "loss mse" in done.stdout
    assert_weights(weights, numpy_sgd(X / 2, targets, classes=1, mse=True))


def test_one_archive_can_hold_everything(tmp_path):
    model, archive = save_linear(tmp_path), tmp_path / "a=b:c.npz"
    np.savez(archive, x_test=X[:5], y_test=Y[:5], X_train=X, y_train=Y)
    weights, done = train(model, "--data", archive, "--val-data", archive, *PLAIN)
    assert_weights(weights, numpy_sgd(X, Y))
    assert "24 samples in batches of 8, and 5 to validate" in done.stdout
    np.savez(archive, X, Y)
    assert_weights(train(model, "--data", archive, *PLAIN)[0], numpy_sgd(X, Y))
    np.savez(archive, first=X, second=Y)
    words = ("--data", f"x={archive}:first", "--labels", f"{archive}:second", *PLAIN)
    assert_weights(train(model, *words)[0], numpy_sgd(X, Y))
    message = refusal("train", model, "--data", archive, "-o", tmp_path / "o.onnx")
    assert f'as in {archive}:NAME; there are "first", "second"' in message


def test_several_inputs(tmp_path):
    nodes = [
        helper.make_node("Cast", ["counts"], ["c"], to=onnx.TensorProto.FLOAT),
        helper.make_node("Concat", ["left", "c"], ["f"], axis=1),
        helper.make_node("Gemm", list("fwb"), ["y"]),
    ]
    inputs = {"left": ("float32", ["N", 2]), "counts": ("int32", ["N", 4])}
    model = tmp_path / "m.onnx"
    onnx.save(make_model(nodes, inputs, ["y"], first_weights(6)), model)
    left, counts, labels, both = (tmp_path / name for name in "l.npy c.npy y.npy b.npz".split())
    np.save(left, WHOLE[:, :2]), np.save(counts, WHOLE[:, 2:]), np.save(labels, Y)
    np.savez(both, counts=WHOLE[:, 2:], left=WHOLE[:, :2], labels=Y)
    for words in (
        (f"--data=counts={counts}", f"--data=left={left}", "--labels", labels),
        ("--data", counts, f"--data=left={left}", "--labels", labels),
        ("--data", both),
    ):
        assert_weights(train(model, *words, *PLAIN)[0], numpy_sgd(WHOLE, Y))
    words = ("train", model, "--labels", labels, "-o", tmp_path / "o.onnx", "--data", left)
    assert 'missing input "counts" (int32[N,4]); give it as --data counts=FILE' in refusal(*words)
    assert 'no input "count"; expected "left" or "counts"' in refusal(*words, "--data=count=c")
    np.save(counts, WHOLE[:, 2:] + (np.arange(24) == 7)[:, None] / 2)
    assert re.search(r"sample 7 holds \S+5, which is no int32", refusal(*words, "--data", counts))


def test_a_class_for_each_place_in_a_sequence(tmp_path):
    nodes = [helper.make_node("MatMul", "xw", "p"), helper.make_node("Add", "pb", "y")]
    inputs = {"x": ("float32", ["N", "T", 6])}
    onnx.save(make_model(nodes, inputs, ["y"], first_weights(6)), tmp_path / "m.onnx")
    data = save_arrays(tmp_path, X.reshape(6, 4, 6), Y.reshape(6, 4))
    held = np.where(np.arange(24) % 4, Y, -100)
    np.savez(tmp_path / "v.npz", X.reshape(8, 3, 6), held.reshape(8, 3))
    words = (*data, *PLAIN, "--batch", 2, "--val-data", tmp_path / "v.npz")
    weights, done = train(tmp_path / "m.onnx", *words)
    assert_weights(weights, numpy_sgd(X, Y))
    right = (X @ weights["w"] + weights["b"]).argmax(1) == held
    assert re.findall(r"accuracy (\S+)%", done.stdout)[-1] == f"{100 * right.sum() / 18:.2f}"


@pytest.mark.parametrize("order", "CF")
def test_data_need_not_fit_in_memory(tmp_path, order):
    count, width, limit = 2**15, 2**10, 96 << 20
    shape = {"shape": (count, width), "fortran_order": order == "F"}
    np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float32, **shape)[-1] = 1
    np.save(tmp_path / "y.npy", np.zeros(count, np.uint8))
    assert (tmp_path / "x.npy").stat().st_size > limit
    words = ("--data", "x.npy", "--labels", "y.npy", "--epochs", 1, "--batch", 256, "--threads", 1)
    model = save_linear(tmp_path, [width])

    def confine():
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))

    tazza("train", model, *words, "-o", "o.onnx", cwd=tmp_path, preexec_fn=confine)
    (trained,) = [t for t in onnx.load(tmp_path / "o.onnx").graph.initializer if t.name == "w"]
    assert (onnx.numpy_helper.to_array(trained) != first_weights(width)["w"]).all()


def test_a_pipe(tmp_path):
    model, data = save_linear(tmp_path), save_arrays(tmp_path)
    words = ("train", model, "--data", "/dev/stdin", *data[2:], "-o", tmp_path / "o.onnx")
    assert "24 samples" in tazza(*words, input=npy(X).decode("latin1"), encoding="latin1").stdout


# ---- Pictures ----


@pytest.mark.parametrize(
    ("stored", "sample", "flags", "expected"),
    [
        (GREY, (1, 4, 5), "", GREY / 255),
        (GREY, (20,), "--mean 0.5 --std 2", (GREY / 255 - 0.5) / 2),
        (GREY.reshape(-1, 20), (1, 4, 5), "--scale 1/500", GREY / 500),
        (GREY.reshape(-1, 20) % 2, (20,), "", GREY % 2),
        (PIXELS, (3, 4, 5), "--mean 0,0.5,1", (PIXELS / 255 - [0, 0.5, 1]).transpose(0, 3, 1, 2)),
        (PIXELS.transpose(0, 3, 1, 2), (4, 5, 3), "--bgr", PIXELS[..., ::-1] / 255),
        (GREY, (1, 2, 3), "--crop 2x3", GREY[:, 1:3, 1:4] / 255),
    ],
    ids=range(7),
)
def test_arrays_of_pixels_follow_the_recipe(tmp_path, stored, sample, flags, expected):
    data = write(tmp_path, idx(stored), npy(Y))
    weights, _ = train(save_linear(tmp_path, sample), *data, *PLAIN, *flags.split())
    assert_weights(weights, numpy_sgd(expected, Y), 1e-4)


@pytest.mark.parametrize(
    ("layer", "shape", "flags"),
    [
        ("FC(x, w, b)", [3, 20], ""),
        ("Conv(x, w, b, kernels=[4, 5])", [3, 1, 4, 5], ""),
        ("Conv(x, w, b, kernels=[4, 5])", [3, 1, 4, 5], "--shape x=Nx1x4x5"),
    ],
)
def test_a_caffe2_net_does_not_say_what_it_takes(tmp_path, layer, shape, flags):
    first = first_weights(20)["w"].T.ravel().tolist()
    fills = f"w = GivenTensorFill(values={first}, shape={shape})\nb = ConstantFill(shape=[3])"
    net = Net(f"s = {layer}\ny = Flatten(s)", "xwb", "y").save(tmp_path / "net.pbtxt")
    data = save_arrays(tmp_path, GREY.reshape(-1, 20) if flags else GREY)
    words = ("--weights", Net(fills).save(tmp_path / "init.pbtxt"), "--scale", "1/255")
    weights, _ = train(net, *data, *words, *PLAIN, *flags.split())
    weights["w"] = weights["w"].reshape(3, 20).T
    assert_weights(weights, numpy_sgd(GREY / 255, Y), 1e-4)


@pytest.fixture
def folder(tmp_path):
    for i, (pixels, name) in enumerate(zip(PIXELS, NAMES[Y], strict=True)):
        (tmp_path / "data" / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / "data" / name / f"{i}.{'PNG' if i % 2 else 'png'}")
    return tmp_path / "data"


def best_classes(model, picture):
    return re.findall(r"([\d.]+)%  (.*) \((\d)\)", tazza("run", model, picture).stdout)


def test_a_folder_of_classes(tmp_path, folder):
    (folder / "ant/notes.txt").touch(), (folder / "ant/._0.png").touch()
    model = save_linear(tmp_path, (3, 3, 3), classes=4)
    recipe = ("--resize", "6x7", "--crop", 3, "--resample", "bicubic", "--mean", "0.1,0.2,0.3")
    words = ("train", model, "--data", folder, *PLAIN, *recipe, "-o", tmp_path / "out.onnx")
    assert "leaving out 1 file, such as" in tazza(*words, "--threads", 3).stderr

    resized = [Image.fromarray(p).resize((7, 6), Image.Resampling.BICUBIC) for p in PIXELS]
    x = (np.array(resized)[:, 1:4, 2:5] / 255 - [0.1, 0.2, 0.3]).transpose(0, 3, 1, 2)
    order = np.argsort(Y, kind="stable")
    expected = numpy_sgd(x[order], Y[order], classes=4)
    chances = softmax(x[:1].reshape(1, -1) @ expected["w"] + expected["b"])[0]
    (tmp_path / "config.json").write_text('{"id2label": ["of", "some", "other", "model"]}')
    found = best_classes(tmp_path / "out.onnx", folder / NAMES[Y[0]] / "0.png")
    assert {int(number): name for _, name, number in found} == dict(enumerate([*NAMES, "unused"]))
    assert all(abs(float(share) - 100 * chances[int(number)]) < 0.01 for share, _, number in found)


@pytest.mark.parametrize("flag", ["--classes", "--labels", None])
def test_classes_keep_their_numbers(tmp_path, folder, flag):
    (tmp_path / "names.txt").write_text("\r\n".join(["Cat", "ant", NAMES[1]]))
    if not flag:
        (tmp_path / "config.json").write_text(f'{{"id2label": ["Cat", "ant", "{NAMES[1]}"]}}')
    words = (flag, tmp_path / "names.txt") if flag else ()
    weights, _ = train(save_linear(tmp_path, (4, 5, 3)), "--data", folder, *words, *PLAIN)
    order = np.argsort(Y, kind="stable")
    assert_weights(weights, numpy_sgd(PIXELS[order] / 255, (Y[order] + 1) % 3), 1e-4)
    (tmp_path / "config.json").unlink(missing_ok=True)
    found = best_classes(tmp_path / "out.onnx", folder / NAMES[Y[0]] / "0.png")
    assert ("Cat", "0") in [row[1:] for row in found]


def test_bad_folders(tmp_path, folder):
    def refuse(*words, classes=3):
        model = save_linear(tmp_path, (4, 5, 3), classes)
        return refusal("train", model, *words, *PLAIN, "-o", tmp_path / "out.onnx")

    assert 'has 3 classes, but output "y" is float32[N,2]' in refuse("--data", folder, classes=2)
    assert "expected a folder of JPEG or PNG pictures for each" in refuse("--data", folder / "ant")
    (tmp_path / "held/dog").mkdir(parents=True)
    Image.fromarray(PIXELS[0]).save(tmp_path / "held/dog/1.jpg")
    message = refuse("--data", folder, "--val-data", tmp_path / "held")
    assert 'has the class "dog", which is not in the training data' in message
    (tmp_path / "parts/train").mkdir(parents=True), (tmp_path / "parts/val").mkdir()
    assert "holds the parts of a data set" in refuse("--data", tmp_path / "parts")
    (folder / "cat/99.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    message = refuse("--data", folder)
    assert "cat/99.png: the PNG picture is cut off" in message and "after step 3 of 8" in message


# ---- Refusals ----


def damage(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (b"", npy(Y), "x: the file is empty"),
        (b"1,2,3\n4,5,6\n", npy(Y), "expected .npy, .npz, IDX or a folder of pictures"),
        (npy(X)[:-1], npy(Y), "the file is cut off"),
        (idx(X)[:-1], npy(Y), "the IDX file is cut off: it has 587 bytes, and its header says 588"),
        (idx(X)[:6], npy(Y), "the IDX file is cut off"),
        (b"\0\0\x08\x03" + b"\xff" * 12, npy(Y), "the shape in the IDX header is too large"),
        (gzip.compress(idx(X))[:-9], npy(Y), "the gzipped file is cut off"),
        (damage(gzip.compress(idx(X)), -6), npy(Y), "the gzipped file is damaged"),
        (npz(x=X)[:-30], npy(Y), "archive is cut off"),
        (damage(npz(x=X), 300), npy(Y), 'array "x" is damaged'),
        (damage(npz(np.savez_compressed, x=X), 300), npy(Y), 'array "x" is damaged'),
        (npy(X[:0]), npy(Y[:0]), "float32[0,6], which holds no samples"),
        (npy(X + 1j), npy(Y), "expected real numbers"),
        (npy(X.astype(str)), npy(Y), 'holds text, but input "x" is float32[N,6]'),
        (npy(X[:, :5]), npy(Y), 'float32[24,5], whose samples do not fit input "x", float32[N,6]'),
        (npy(X), npy(Y[1:]), "has 24 samples, but"),
        (npy(X), npy(Y + 1), 'holds 3, but the classes of output "y", float32[N,3], are numbered'),
        (npy(X), npy(Y - 1), "holds -1, but the classes"),
        (npy(X), npy(X[:, 0]), "sample 0 holds a fraction"),
        (npy(X), npy(np.where(np.arange(24) == 5, np.nan, Y)), "sample 5 holds NaN"),
        (npy(X), npy(X[:, :2]), 'is float32[24,2], but output "y" is float32[N,3]'),
    ],
    ids=range(21),
)
def test_bad_data_is_refused_before_training(tmp_path, x, y, message):
    model = save_linear(tmp_path)
    done = tazza("train", model, *write(tmp_path, x, y), "-o", tmp_path / "out.onnx", status=1)
    assert message in done.stderr
    assert not done.stdout and not list(tmp_path.glob("out*"))


def test_axes_in_another_order_are_not_reshaped(tmp_path):
    data = save_arrays(tmp_path, PIXELS / 255)
    model = save_linear(tmp_path, (3, 4, 5))
    assert "do not fit" in refusal("train", model, *data, "-o", tmp_path / "out.onnx")
