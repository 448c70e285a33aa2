"""`tazza train`: its flags, validation, checkpoints and endings."""

import fcntl
import os
import pty
import re
import signal
import subprocess
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from command import read_screen, refusal, tazza
from onnx import helper
from support import COMMAND, make_model, run_ort
from train_command import (
    PLAIN,
    X,
    Y,
    assert_weights,
    checkpoint_header,
    epoch_lines,
    first_weights,
    numpy_sgd,
    save_arrays,
    save_linear,
    save_network,
    softmax,
    start,
    train,
    wait_for_epoch,
    weights_of,
)


@pytest.fixture
def model(tmp_path):
    return save_linear(tmp_path)


@pytest.fixture
def data(tmp_path):
    return save_arrays(tmp_path)


def test_the_defaults_lower_the_loss(model, data):
    _, done = train(model, *data)
    losses = [float(line.split()[3]) for line in epoch_lines(done.stdout)]
    assert len(losses) == 10 and losses == sorted(losses, reverse=True) and losses[-1] < losses[0]
    assert "21 parameters in 2 weights; loss cross_entropy, optimizer adam" in done.stdout
    assert not done.stderr
    made = {path.name for path in model.parent.glob("out*")}
    assert made == {"out.onnx", "out.checkpoint.safetensors"}


def momentum(nesterov):
    sums = {}

    def update(step, name, gradient, weight):
        sums[name] = 0.9 * sums.get(name, 0) + gradient
        return (gradient + 0.9 * sums[name] if nesterov else sums[name]) / 2

    return update


def adam(decay=0.0, first=0.9, second=0.999, epsilon=1e-8):
    means, squares = {}, {}

    def update(step, name, gradient, weight):
        means[name] = first * means.get(name, 0) + (1 - first) * gradient
        squares[name] = second * squares.get(name, 0) + (1 - second) * gradient**2
        mean, square = means[name] / (1 - first ** (step + 1)), squares[name]
        return (
            decay * weight + mean / (np.sqrt(square / (1 - second ** (step + 1))) + epsilon)
        ) / 2

    return update


@pytest.mark.parametrize(
    ("flags", "update"),
    [
        ("", None),
        ("--lr 0", lambda step, name, g, w: 0),
        ("--weight-decay 0.1", lambda step, name, g, w: (g + 0.1 * w) / 2),
        ("--momentum 0.9", momentum(nesterov=False)),
        ("--momentum 0.9 --nesterov", momentum(nesterov=True)),
        ("--optimizer AdamW", adam(decay=0.01)),
        ("--optimizer adamw --weight-decay 0", adam()),
        ("--optimizer adam --beta1 0 --beta2 0.5 --epsilon 0.1", adam(0, 0, 0.5, 0.1)),
        ("--clip-value 0.05", lambda step, name, g, w: np.clip(g, -0.05, 0.05) / 2),
        (
            "--clip-norm 0.01 --train w",
            lambda step, name, g, w: (name == "w") * g * 0.01 / np.linalg.norm(g) / 2,
        ),
        ("--freeze w", lambda step, name, g, w: (name == "b") * g / 2),
        ("--train w,b", None),
        ("--schedule linear", lambda step, name, g, w: (1 - step / 6) * g / 2),
        ("--schedule cosine", lambda step, name, g, w: (1 + np.cos(np.pi * step / 6)) * g / 4),
        (
            "--schedule step --schedule-steps 2 --schedule-factor 0.5",
            lambda step, name, g, w: 0.5 ** (step // 2) * g / 2,
        ),
        ("--warmup 4", lambda step, name, g, w: min((step + 1) / 4, 1) * g / 2),
    ],
)
def test_flags_reach_the_trainer(model, data, flags, update):
    weights, _ = train(model, *data, *PLAIN, *flags.split())
    assert_weights(weights, numpy_sgd(X, Y, update=update), 3e-5)


def test_the_last_batch_is_filled_from_the_start(model, data):
    assert_weights(train(model, *data, *PLAIN, "--batch", 10)[0], numpy_sgd(X, Y, batch=10))
    assert_weights(train(model, *data, *PLAIN, "--batch", 99)[0], numpy_sgd(X, Y, batch=len(X)))


def test_each_epoch_has_every_sample_once_in_an_order_from_the_seed(tmp_path):
    """With x = 1, a step sets b to b/2 + y/2, so b's bits spell the order of the last epoch."""
    count = 12
    node = helper.make_node("Mul", ["x", "b"], ["y"])
    inputs, weights = {"x": ("float32", ["N", count])}, {"b": np.zeros(count, np.float32)}
    onnx.save(make_model([node], inputs, ["y"], weights), tmp_path / "m.onnx")
    data = save_arrays(tmp_path, np.ones((count, count), "f"), np.eye(count, dtype="f"))

    def order(*words):
        words = (*data, "--loss", "mse", "--optimizer", "sgd", "--lr", count / 4, *words)
        ages = -np.log2(train(tmp_path / "m.onnx", *words, "--batch", 1)[0]["b"])
        return np.ceil(ages - 0.01).astype(int).tolist()

    orders = [
        order("--epochs", epochs, "--seed", seed) for epochs, seed in [(1, 0), (2, 0), (1, 1)]
    ]
    assert all(sorted(found) == list(range(1, count + 1)) for found in orders)
    assert len(set(map(tuple, orders))) == 3
    assert order("--epochs", 1, "--seed", 1) == orders[2]
    assert order("--epochs", 1, "--no-shuffle") == list(range(count, 0, -1))


def test_a_loss_in_the_graph(tmp_path):
    nodes = [
        helper.make_node("Gemm", list("xwb"), ["y"]),
        helper.make_node("SoftmaxCrossEntropyLoss", ["y", "truth"], ["cost"]),
    ]
    inputs = {"x": ("float32", ["N", 6]), "truth": ("int64", ["N"])}
    onnx.save(make_model(nodes, inputs, ["y", "cost"], first_weights(6)), tmp_path / "m.onnx")
    words = (*save_arrays(tmp_path), *PLAIN, "--loss")
    assert_weights(train(tmp_path / "m.onnx", *words, "cost")[0], numpy_sgd(X, Y))
    assert 'named "mae"; other losses are' in refusal(
        "train", tmp_path / "m.onnx", *words, "mae", "-o", tmp_path / "o.onnx"
    )


def test_an_inner_tensor_can_be_the_prediction(tmp_path, data):
    nodes = [helper.make_node("Gemm", list("xwb"), ["s"]), helper.make_node("ArgMax", "s", "y")]
    inputs = {"x": ("float32", ["N", 6])}
    onnx.save(make_model(nodes, inputs, ["y"], first_weights(6)), tmp_path / "m.onnx")
    weights, _ = train(tmp_path / "m.onnx", *data, *PLAIN, "--prediction", "s")
    assert_weights(weights, numpy_sgd(X, Y))


def fix_batch(path, batch):
    """Adds a constant with a row for each sample, so that no other batch fits."""
    model = onnx.load(path)
    model.graph.node[-1].output[0] = "scores"
    rows = onnx.numpy_helper.from_array(np.zeros((batch, 3), np.int64))
    model.graph.node.extend(
        [
            helper.make_node("Constant", [], ["rows"], value=rows),
            helper.make_node("CastLike", ["rows", "scores"], ["zeros"]),
            helper.make_node("Add", ["scores", "zeros"], ["y"]),
        ]
    )
    onnx.save(model, path)


@pytest.mark.parametrize("batch", ["N", 8])
def test_validation_agrees_with_onnx_runtime(tmp_path, data, batch):
    model = save_linear(tmp_path, batch=batch)
    if batch == 8:
        fix_batch(model, batch)
    x, y = X[:19] + 0.5, Y[:19]
    np.savez(tmp_path / "held.npz", x=x, y=y)
    _, done = train(model, *data, *PLAIN, "--val-data", tmp_path / "held.npz")
    saved = onnx.load(tmp_path / "out.onnx")
    scores = np.concatenate([run_ort(saved, {"x": rows})[0] for rows in np.split(X + 0.5, 3)])[:19]
    loss, accuracy = re.findall(r"validation loss (\S+)  accuracy (\S+)%", done.stdout)[-1]
    assert float(loss) == pytest.approx(-np.log(softmax(scores)[range(19), y]).mean(), rel=1e-3)
    assert accuracy == f"{100 * (scores.argmax(1) == y).mean():.2f}"


def test_a_fixed_batch_is_followed(tmp_path, data):
    model = save_linear(tmp_path, batch=12)
    fix_batch(model, 12)
    words = (*data, "--optimizer", "sgd", "--lr", 0.5, "--epochs", 2, "--no-shuffle")
    assert_weights(train(model, *words)[0], numpy_sgd(X, Y, batch=12))
    assert "fixes that batch size" in refusal("train", model, *words, "--batch=4", "-o", model)


def test_held_out_samples_are_not_trained_on(tmp_path):
    model = save_linear(tmp_path, [20])
    data = save_arrays(tmp_path, np.eye(20), Y[:20])
    weights, done = train(model, *data, *PLAIN, "--val-split", 0.25)
    untouched = (weights["w"] == first_weights(20)["w"]).all(1)
    assert untouched.sum() == 5 and "15 samples in batches of 8, and 5 to validate" in done.stdout
    scores = (weights["w"] + weights["b"])[untouched]
    loss = -np.log(softmax(scores)[range(5), Y[:20][untouched]]).mean()
    assert float(epoch_lines(done.stdout)[-1].split()[6]) == pytest.approx(loss, rel=1e-3)


def test_the_plot_shows_the_losses(model, data):
    plot = model.parent / "loss.svg"
    _, done = train(model, *data, "--epochs", 200, "--batch", 8, "--val-split", 0.1, "--plot", plot)
    root = ElementTree.parse(plot).getroot()
    training, validation, _ = [
        np.array([point.split(",") for point in line.get("points").split()], float)
        for line in root.iterfind("{*}polyline")
    ]
    assert 128 < len(training) <= 256 and (np.diff(training[:, 0]) > 0).all()
    printed = [float(line.split()[6]) for line in epoch_lines(done.stdout)]
    assert np.corrcoef(validation[:, 1], printed)[0, 1] < -0.99
    assert {"Loss", "validation", "epochs", "200"} <= {t.text for t in root.iterfind("{*}text")}


def test_a_terminal_gets_a_progress_bar(model, data):
    ours, theirs = pty.openpty()
    words = [COMMAND, "train", model, *data, "-o", model.parent / "out.onnx"]
    subprocess.run(words, stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    shown = read_screen(ours, theirs)
    assert re.match(r"\r\[### +\] 1/10  loss [\d.]+  0:00:\d\d left", shown)
    assert shown.endswith("\r\x1b[K")


# ---- Checkpoints ----


def stop_and_resume(tmp_path, data, number):
    """The run cannot finish first: it prints more than its pipe holds."""
    words = (save_network(tmp_path), *data, "--batch", 5, "--epochs", 150, "--val-split", 0.2)
    words += ("--training-mode", "--schedule", "cosine", "--checkpoint-every", 97)
    expected, whole = train(*words, "--plot", tmp_path / "whole.svg", name="whole")

    def prepare():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        fcntl.fcntl(1, fcntl.F_SETPIPE_SZ, 4096)

    process = start("train", *words, "-o", tmp_path / "out.onnx", "--threads=1", preexec_fn=prepare)
    printed = b""
    while b"epoch 30/" not in printed:
        printed += (more := os.read(process.stdout.fileno(), 64))
        assert more, process.communicate()
    process.send_signal(number)
    _, message = process.communicate()
    assert process.returncode == -number and not (tmp_path / "out.onnx").exists()

    weights, rest = train(*words, "--resume", "--plot", tmp_path / "out.svg")
    assert_weights(weights, expected, 0)
    lines = epoch_lines(rest.stdout)
    assert 0 < len(lines) < 130 and lines == epoch_lines(whole.stdout)[-len(lines) :]
    assert (tmp_path / "out.svg").read_text() == (tmp_path / "whole.svg").read_text()
    return message, rest.stderr


def test_a_killed_run_resumes_to_the_same_weights(tmp_path, data):
    _, note = stop_and_resume(tmp_path, data, signal.SIGKILL)
    assert int(re.search(r"after step (\d+)", note)[1]) % 97 == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_saves_its_step(tmp_path, data, number):
    message, note = stop_and_resume(tmp_path, data, number)
    step = re.search(r"interrupted\n.*after step (\d+) of 600; --resume", message)[1]
    assert int(step) >= 120 and f"after step {step}\n" in note


def test_a_finished_run_can_go_on(model, data):
    assert "starts afresh" in train(model, *data, *PLAIN, "--resume")[1].stderr
    weights, done = train(model, *data, *PLAIN, "--epochs", 3, "--resume")
    assert_weights(weights, numpy_sgd(X, Y, epochs=3))
    assert "other settings: 24 samples --epochs 2" in done.stderr
    words = ("train", model, *data, *PLAIN, "--resume", "-o", model.parent / "out.onnx")
    assert "made with 8 samples in a step, but this run has 4" in refusal(*words, "--batch", 4)
    (model.parent / "out.checkpoint.safetensors").write_bytes(b"junk")
    assert "out.checkpoint.safetensors" in refusal(*words)


def test_forgetting_resume_keeps_the_checkpoint(model, data):
    process = start("train", model, *data, "--epochs", 10**9, "-o", model.parent / "out.onnx")
    wait_for_epoch(process, 1)
    process.terminate()
    process.communicate()
    kept = (model.parent / "out.checkpoint.safetensors").read_bytes()
    assert "out.checkpoint.safetensors.old" in train(model, *data)[1].stderr
    assert not train(model, *data)[1].stderr
    assert (model.parent / "out.checkpoint.safetensors.old").read_bytes() == kept


@pytest.mark.parametrize(("rate", "epochs"), [(1e3, 50), (1e30, 1)])
def test_a_loss_that_is_not_finite_keeps_the_last_good_checkpoint(tmp_path, model, rate, epochs):
    data = save_arrays(tmp_path, y=X[:, :3])
    out = tmp_path / "out.onnx"
    out.write_text("an older model")
    words = (*data, *PLAIN, "--batch", 24, "--epochs", epochs, "--checkpoint-every", 1)
    message = refusal("train", model, *words, "--lr", rate, "-o", out)
    assert re.search("NaN|finite", message) and out.read_text() == "an older model"
    step = int(re.search(r"last good checkpoint is .*, after step (\d+)", message)[1])
    assert (step > 0) == (epochs > 1)
    header, content = checkpoint_header(tmp_path / "out.checkpoint.safetensors")
    assert np.isfinite(np.frombuffer(content[slice(*header["w"]["data_offsets"])], "f")).all()
    tazza("train", model, *words, "--lr", 0.1, "--resume", "-o", out)
    assert np.isfinite(weights_of(out)["w"]).all()


# ---- Refusals ----


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("-o absent/out.onnx", 1, 'cannot write "absent/out.onnx": No such file'),
        ("-o .", 1, "it is a folder"),
        ("-o pipe", 1, "not a regular file"),
        ("-o o.onnx --plot absent/a.svg", 1, "absent/a.svg"),
        ("-o o.onnx --checkpoint absent/c", 1, "absent/c"),
        ("-o ./y.npy", 2, "would replace --labels"),
        ("-o o.onnx --checkpoint model.onnx", 2, "would replace the model"),
        ("-o o.onnx --checkpoint ./o.onnx", 2, "two files would be written"),
        ("", 2, "train needs -o OUT.onnx"),
        ("-o o.onnx --plot a.png", 2, "end its name in .svg"),
        ("-o o.onnx --lr fast", 2, '--lr takes a number from 0 to 3.40282e+38, not "fast"'),
        ("-o o.onnx --lr nan", 2, "--lr takes a number"),
        ("-o o.onnx --momentum 0.9", 2, "--momentum is for --optimizer sgd, not adam"),
        ("-o o.onnx --schedule step", 2, "needs --schedule-steps"),
        ("-o o.onnx --schedule-factor 1", 2, "is for --schedule step, not constant"),
        ("-o o.onnx --val-labels y.npy", 2, "--val-labels needs --val-data"),
        ("-o o.onnx --val-split 1", 1, "leaves none of the 24 samples"),
        ("-o o.onnx --mean 0.5", 2, "flags for pictures"),
        ("-o o.onnx --class-axis 2", 1, "class_axis is 2"),
        ("-o o.onnx --train nothing", 1, "nothing"),
    ],
)
def test_mistakes_are_found_before_training(tmp_path, model, data, flags, status, message):
    os.mkfifo(tmp_path / "pipe")
    before = sorted(tmp_path.iterdir())
    done = tazza("train", model, *data, *flags.split(), status=status, cwd=tmp_path)
    assert message in done.stderr
    assert not done.stdout and sorted(tmp_path.iterdir()) == before
