"""tazza.Trainer: losses, the choice of weights, modes, batch sizes and refusals."""

import re
import subprocess

import numpy as np
import onnx
import pytest
from support import BUILD, ROOT, assert_close, run_ort, run_tazza
from training import assert_identical, linear, log_softmax, model_of, noisy, randoms

import tazza

X, CLASSES = randoms(5, 3), np.array([0, 3, 1, 1, 2])
ONE_HOT = np.eye(4)[CLASSES]


def check_linear(trainer, target, loss_and_slope):
    """`loss_and_slope` gives the loss and its gradient from the product's result."""
    weights = trainer.weights()
    loss, slope = loss_and_slope(X @ weights["w"] + weights["b"])
    assert trainer.evaluate(X, target) == pytest.approx(loss, rel=1e-5)
    expected = {"w": X.T @ slope, "b": slope.sum(0)}
    for key, gradient in trainer.gradients({"x": X}, target).items():
        assert_close(gradient, expected.pop(key).astype("float32"))
    assert not expected
    assert_identical(trainer.weights(), weights)
    assert trainer.step(X, target) == pytest.approx(loss, rel=1e-5)


def cross_entropy(probabilities):
    def of(z):
        rows, logs = probabilities.any(1).sum(), log_softmax(z)
        slope = np.exp(logs) * probabilities.sum(1, keepdims=True) - probabilities
        return -(probabilities * logs).sum() / rows, slope / rows

    return of


# ---- Losses ----


@pytest.mark.parametrize("last", ["Identity", "Softmax", "LogSoftmax"])
@pytest.mark.parametrize(
    ("target", "probabilities"),
    [
        (CLASSES, ONE_HOT),
        (CLASSES.tolist(), ONE_HOT),
        (CLASSES.astype("uint8")[:, None], ONE_HOT),
        (np.repeat(CLASSES.astype(">f4"), 2)[::2], ONE_HOT),
        (ONE_HOT.astype(bool), ONE_HOT),
        (ONE_HOT * 0.6 + 0.1, ONE_HOT * 0.6 + 0.1),
        (np.where(CLASSES == 1, -100, CLASSES), ONE_HOT * (CLASSES != 1)[:, None]),
    ],
)
def test_cross_entropy(last, target, probabilities):
    check_linear(tazza.Trainer(linear(last)), target, cross_entropy(probabilities))


@pytest.mark.parametrize("opset", [11, 21])
def test_probabilities_that_round_to_zero_still_teach(opset):
    body = "z = Mul(x, w) p = Softmax<axis=1>(z) y = Flatten(p)"
    w = np.float32([[[500]], [[-500]]])
    trainer = tazza.Trainer(model_of("(float[N,2,1,1] x) => (y)", body, opset=opset, w=w))
    x = np.ones((1, 2, 1, 1), "float32")
    assert trainer.evaluate(x, [1]) == 1000
    assert trainer.gradients(x, [1])["w"].ravel().tolist() == [1, -1]


@pytest.mark.parametrize(
    ("declared", "shape", "axis", "keywords"),
    [
        ("N,4,H,W", (2, 4, 3, 4), 1, {}),
        ("N,4,1,1", (4, 4, 1, 1), 1, {}),
        ("N,T,4", (2, 4, 4), 2, {}),
        ("N,3,4", (2, 3, 4), 1, {}),
        ("N,3,4", (2, 3, 4), 2, {}),
        ("N,4,4", (2, 4, 4), 1, {}),
        ("N,4,4", (2, 4, 4), 2, {"class_axis": -1}),
        ("N,2,4,3", (2, 2, 4, 3), 2, {"class_axis": 2}),
        ("4", (4,), 0, {}),
    ],
)
def test_classes_on_any_axis(declared, shape, axis, keywords):
    x, w = randoms(*shape), randoms(*(size if i == axis else 1 for i, size in enumerate(shape)))
    classes = randoms(*shape, seed=1).argmax(axis)
    one_hot = np.moveaxis(np.eye(shape[axis])[classes], -1, axis)
    model = model_of(f"(float[{declared}] x) => (y)", "y = Add(x, w)", w=w)
    loss = -(one_hot * log_softmax(x + w, axis)).sum() / classes.size
    for target in (classes, classes.squeeze(), one_hot):
        assert tazza.Trainer(model, **keywords).step(x, target) == pytest.approx(loss, rel=1e-5)


def test_squared_error():
    target = randoms(5, 4, dtype="float64")
    trainer = tazza.Trainer(linear(), loss="MSE")
    check_linear(trainer, target, lambda z: (((z - target) ** 2).mean(), (z - target) / 10))


def test_a_column_of_results_takes_a_list_of_targets():
    model = model_of("(float[N,3] x) => (y)", "y = MatMul(x, w)", w=np.ones((3, 1), "float32"))
    loss = tazza.Trainer(model, "mse").step(X, CLASSES)
    assert loss == pytest.approx(((X.sum(1) - CLASSES) ** 2).mean(), rel=1e-5)


def test_a_loss_in_the_graph():
    signature = "(float[N,3] x, int64[N] labels) => (y, cost)"
    body = 'y = Gemm(x, w, b) cost = SoftmaxCrossEntropyLoss<reduction="none">(y, labels)'
    model = model_of(signature, body, w=(3, 4), b=(4,))
    own, usual = tazza.Trainer(model, loss="cost"), tazza.Trainer(model)
    expected = usual.gradients({"x": X}, CLASSES)["w"]
    assert_close(own.gradients({"x": X, "labels": CLASSES})["w"], expected)
    assert_close(own.gradients({"x": X}, CLASSES)["w"], expected)


def test_an_inner_tensor_as_the_output():
    check_linear(tazza.Trainer(linear("Tanh"), output="z"), CLASSES, cross_entropy(ONE_HOT))


# ---- Weights ----


def test_settings_are_not_weights():
    body = """
        half = Constant<value = float[1,2,1,1] {0.5, 0.25}>()
        a = Conv(x, w, b) n = BatchNormalization(a, scale, shift, mean, variance)
        c = Clip(n, low, high) r = Resize(c, "", scales) p = Pow(r, two) m = Add(p, mask)
        s = Softmax(m) h = Mul(s, half) e = Add(h, epsilon) y = Mul(e, temperature)"""
    two, one = np.float32([1, 2]), np.float32(2)
    model = model_of(
        "(float[N,1,2,2] x) => (y)", body, w=(2, 1, 1, 1), b=(2,), scale=(2,), shift=(2,),
        mean=two, variance=two, low=-one, high=one, scales=np.float32([1, 1, 2, 2]), two=one,
        mask=np.float32([0, 0, -np.inf, 0]), epsilon=one, temperature=one,
    )  # fmt: skip
    assert list(tazza.Trainer(model, "mse").weights()) == [
        "w",
        "b",
        "scale",
        "shift",
        "temperature",
    ]
    assert list(tazza.Trainer(model, "mse", train=["half", "s*"]).weights()) == [
        "scale",
        "shift",
        "half",
    ]


def test_frozen_weights_stay(tmp_path):
    trainer = tazza.Trainer(
        noisy(), "cross_entropy", "adamw", freeze=["s????", "w1"], training_mode=True
    )
    trainer.step(X, CLASSES)
    trainer.save(tmp_path / "m.onnx")
    old, new = (
        m.graph.initializer
        for m in (onnx.load_from_string(noisy()), onnx.load(tmp_path / "m.onnx"))
    )
    assert {t.name for t in new} - {t.name for t in new if t in old} == {"w2"}


def test_weights_that_pytorch_merged_are_parted():
    body = """second = Identity(first) a = MatMul(x, first) n = LayerNormalization(a, gain)
        b = MatMul(n, second) y = LayerNormalization(b, gain)"""
    weights = {"first": (3, 3), "gain": np.ones(3, "float32")}
    tied, parted = (
        tazza.Trainer(model_of("(float[N,3] x) => (y)", body, producer, **weights)).gradients(
            X, CLASSES % 3
        )
        for producer in ("", "pytorch")
    )
    assert list(parted) == ["first", "gain", "second", "gain_1"]
    assert_close(tied["first"], parted["first"] + parted["second"])
    assert_close(tied["gain"], parted["gain"] + parted["gain_1"])


def test_weights_in_a_branch(tmp_path):
    branches = """
        then_branch = t () => (float[N,3] a) <float[3] inner = {1, 2, 3}> { a = Mul(x, inner) },
        else_branch = e () => (float[N,3] b) { b = Add(x, outer) }"""
    model = model_of("(float[N,3] x, bool c) => (y)", f"y = If<{branches}>(c)", outer=(3,))
    trainer, feeds = tazza.Trainer(model, "mse", "sgd", 0.5), {"x": X, "c": np.array(True)}
    gradients = trainer.gradients(feeds, X)
    assert_close(gradients["inner"], (X * X).sum(0) * np.float32([0, 2, 4]) / X.size)
    assert not gradients["outer"].any()
    trainer.step(feeds, X)
    trainer.save(tmp_path / "m.onnx")
    assert_close(
        run_ort(tmp_path / "m.onnx", feeds)[0], X * (np.float32([1, 2, 3]) - gradients["inner"] / 2)
    )


def test_a_gradient_that_is_another_weight():
    model = model_of("() => (y)", "y = Mul(a, b)", a=np.float32(3), b=np.float32(5))
    trainer = tazza.Trainer(model, "y", "sgd", 1)
    assert trainer.step({}) == 15
    assert trainer.weights() == {"a": -2, "b": 2}


def test_a_built_graph_with_an_input_of_any_rank(tmp_path):
    g = tazza.Graph()
    product = g.add("MatMul", [g.input("x", "float32", None), g.constant(randoms(3, 4))])
    g.output("y", g.add("Add", [product, g.constant(np.zeros(4, "float32"))]))
    trainer = tazza.Trainer(g, lr=0.2)
    losses = [trainer.step(X, CLASSES) for _ in range(50)]
    assert losses[-1] < losses[0] / 10
    trainer.checkpoint(tmp_path / "c")
    assert_close(run_tazza(g, {"x": X}, weights=tmp_path / "c")[0], trainer.predict(X))


@pytest.mark.parametrize(("dtype", "name"), [("float16", "float16"), ("float64", "double")])
def test_other_floats(dtype, name, tmp_path):
    """Half weights are held as float32, or else these steps would round to nothing."""
    model = model_of(f"({name}[N,1] x) => (y)", "y = Mul(x, w)", w=np.ones(1, dtype))
    trainer = tazza.Trainer(model, "mse", lr=1e-4)
    for _ in range(20):
        trainer.step(np.ones((1, 1), dtype), [0])
    assert trainer.weights()["w"] == pytest.approx(0.998, abs=1e-6)
    trainer.save(tmp_path / "m.onnx")
    saved = run_tazza(tmp_path / "m.onnx", {"x": np.ones((1, 1), dtype)})[0]
    assert saved.item() == trainer.weights()["w"].astype(dtype)


def test_initializers_that_are_also_inputs(tmp_path):
    model = model_of(
        "(float[N,3] x, float[3,4] w, float[4] b) => (y)", "y = Gemm(x, w, b)", w=(3, 4), b=(4,)
    )
    trainer = tazza.Trainer(model)
    check_linear(trainer, CLASSES, cross_entropy(ONE_HOT))
    trainer.save(tmp_path / "m.onnx")
    assert [port.name for port in onnx.load(tmp_path / "m.onnx").graph.input] == ["x", "w", "b"]
    assert_close(run_ort(tmp_path / "m.onnx", {"x": X})[0], trainer.predict(X))


# ---- Modes ----


def test_a_model_runs_as_it_is_written_unless_asked():
    inference = -(log_softmax(run_ort(noisy(), {"x": X})[0]) * ONE_HOT).sum() / 5
    assert tazza.Trainer(noisy()).step(X, CLASSES) == pytest.approx(inference, rel=1e-5)
    written, asked = tazza.Trainer(noisy("training")), tazza.Trainer(noisy(), training_mode=True)
    for trainer in (written, asked):
        assert trainer.evaluate(X, CLASSES) == pytest.approx(inference, rel=1e-5)
    assert written.step(X, CLASSES) == asked.step(X, CLASSES) != pytest.approx(inference)


def test_dropout_follows_the_seed_and_the_step():
    ones = np.ones((1, 4000), "float32")
    body = "a = Mul(x, w) b = Dropout(a, ratio) y = Dropout(b, ratio)"
    model = model_of("(float[N,4000] x) => (y)", body, w=ones, ratio=np.float32(0.25))

    def masks(seed):
        trainer = tazza.Trainer(model, "y", "sgd", 0, training_mode=True, seed=seed)
        for _ in range(2):
            gradient = trainer.gradients(ones)["w"]
            assert trainer.step(ones) == pytest.approx(gradient.sum(), rel=1e-4)
            yield gradient != 0

    (first, second), (again, _), (other, _) = masks(1), masks(1), masks(2)
    assert (first == again).all()
    assert first.mean() == pytest.approx(0.75**2, abs=0.03)
    for independent in (second, other):
        assert (first & independent).mean() == pytest.approx(0.75**4, abs=0.03)


# ---- Batch sizes ----

HEAD = " r = Reshape(h, flat) y = MatMul(r, head)"
FOR_ONE_ROW = {
    "flattened": "h = Mul(x, w)",
    "squeezed": "p = Mul(x, w) h = Squeeze(p)",
    "token": "c = Concat<axis=1>(token, x) m = ReduceMax(c, one) h = Mul(m, w)",
    "centred": "m = ReduceMean(x) c = Sub(x, m) h = Mul(c, w)",
    "merged": "p = Mul(x, w) s = Squeeze(p) h = Softmax<axis=0>(s)",
}


@pytest.mark.parametrize("name", FOR_ONE_ROW)
def test_a_model_for_one_row_takes_many(name):
    model = model_of(
        "(float[1,2,3] x) => (y)", FOR_ONE_ROW[name] + HEAD, w=(2, 3), head=(6, 4), token=(1, 1, 3),
        flat=[1, -1], one=[1],
    )  # fmt: skip
    trainer = tazza.Trainer(model, optimizer="sgd", lr=1)
    x, classes = randoms(5, 2, 3), np.array([0, 3, -100, 1, 2])
    rows = [run_ort(model, {"x": row[None]})[0] for row in x]
    assert_close(trainer.predict(x), np.concatenate(rows))
    each = [trainer.gradients(x[i : i + 1], classes[i : i + 1]) for i in (0, 1, 3, 4)]
    before, loss = trainer.weights(), trainer.evaluate(x, classes)
    assert trainer.step(x, classes) == pytest.approx(loss)
    for key, weight in trainer.weights().items():
        assert_close(weight, before[key] - sum(g[key] for g in each) / 4)


@pytest.mark.parametrize("name", ["flattened", "centred"])
def test_only_a_model_that_keeps_rows_apart_takes_any_number(name):
    body = FOR_ONE_ROW[name] + HEAD
    model = model_of("(float[2,2,3] x) => (y)", body, w=(2, 3), head=(6, 4), flat=[2, 6])
    trainer, x = tazza.Trainer(model), randoms(4, 2, 3)
    expected = np.concatenate([run_ort(model, {"x": pair})[0] for pair in (x[:2], x[2:])])
    assert_close(trainer.predict(x), expected)
    if name == "flattened":
        assert_close(trainer.predict(x[:3]), expected[:3])
    else:
        with pytest.raises(tazza.InvalidShape, match="tied to batches of 2"):
            trainer.predict(x[:3])


def test_ranks_that_depend_on_sizes():
    body = "s = Squeeze(x) p = MatMul(s, w) y = Add(p, b)"
    model = model_of("(float[N,1,3] x) => (y)", body, w=(3, 4), b=(4,))
    trainer, usual = tazza.Trainer(model), tazza.Trainer(linear())
    for rows in [*range(1, 20), 1, 19]:
        x, classes = randoms(rows, 3), np.arange(rows) % 4
        assert trainer.step(x[:, None], classes) == pytest.approx(usual.step(x, classes))
    assert_close(trainer.weights()["w"], usual.weights()["w"])
    with pytest.raises(tazza.InvalidShape, match='input "x" has the wrong shape'):
        trainer.step(X, CLASSES)


# ---- Refusals ----


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"loss": "hinge"}, 'the loss "hinge" is unknown; expected "cross_entropy", "mse" or'),
        ({"output": "q"}, 'the output "q" is unknown'),
        ({"optimizer": "lion"}, 'expected "adam", "adamw", "sgd" or "adagrad"'),
        ({"lr": -1}, "learning_rate is -1"),
        ({"lr": float("nan")}, "learning_rate is nan"),
        ({"lr": "0.1"}, "expected a number"),
        ({"momentum": 0.9}, 'the optimizer "adam" has no momentum'),
        ({"optimizer": "sgd", "nesterov": True}, "nesterov needs"),
        ({"betas": (0.9, 1)}, "beta2 is 1"),
        ({"eps": 0}, "epsilon is 0"),
        ({"schedule": "cosine"}, "needs schedule_steps above 0"),
        ({"class_axis": 2}, "class_axis is 2"),
        ({"freeze": "conv*"}, 'freeze: "conv*" matches no weight; the weights are "w", "b"'),
        ({"freeze": "*"}, "no weight is left to train"),
        ({"seed": -1}, "seed: found -1"),
    ],
)
def test_wrong_options(keywords, message):
    with pytest.raises(tazza.Error, match=re.escape(message)):
        tazza.Trainer(linear(), **keywords)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Relu(x)", "no float weights"),
        ("h = Mul(x, w) y = ArgMax(h)", "a loss needs floats"),
        ("h = Mul(x, w) y = ReduceMax<axes=[1]>(h)", "two classes or more"),
        (
            "h = Mul(x, w) q, s, z = DynamicQuantizeLinear(h) y = Cast<to=1>(q)",
            "DynamicQuantizeLinear",
        ),
    ],
)
def test_wrong_models(body, message):
    with pytest.raises(tazza.Error, match=message):
        tazza.Trainer(model_of("(float[N,3] x) => (y)", body, opset=17, w=(3,)))


@pytest.mark.parametrize(
    ("loss", "inputs", "target", "message"),
    [
        ("cross_entropy", X, [0, 1, 4, 0, 0], "is 4; expected a class from 0 to 3"),
        ("cross_entropy", X, [0, 1.5, 0, 0, 0], "element 1 of the target is 1.5"),
        ("cross_entropy", X, [0, 1], "expected class indices [5] or probabilities [5,4]"),
        ("cross_entropy", X, list("abcde"), "expected real numbers"),
        ("cross_entropy", X, None, "needs a target"),
        ("cross_entropy", X[:0], [], "an empty batch"),
        ("cross_entropy", X[:, :2], CLASSES, 'input "x" has the wrong shape'),
        ("cross_entropy", {"z": X}, CLASSES, "no input 'z'"),
        ("cross_entropy", {}, CLASSES, 'missing input "x"'),
        ("cross_entropy", X * np.nan, CLASSES, "step 2: the loss is NaN"),
        ("mse", X, ONE_HOT[:1], "the target is float64[1,4], but the output is [5,4]"),
        ("mse", X, ONE_HOT.T, "the target is float64[4,5]"),
        ("mse", X, ONE_HOT * 1e30, "step 2: the loss is infinite"),
    ],
)  # fmt: skip
def test_a_wrong_batch_changes_nothing(loss, inputs, target, message, tmp_path):
    trainer = tazza.Trainer(noisy("training"), loss)
    trainer.step(X, ONE_HOT)
    trainer.checkpoint(tmp_path / "before")
    with pytest.raises(tazza.Error, match=re.escape(message)):
        trainer.step(inputs, target)
    trainer.checkpoint(tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()


def test_a_loss_needs_its_target():
    with pytest.raises(tazza.InvalidArgument, match="needs a target"):
        tazza.Trainer(linear()).evaluate(X)


def test_a_gradient_that_is_not_finite_is_named():
    model = model_of("() => (y)", "r = Sqrt(b) y = Add(a, r)", a=(2,), b=np.float32([1, 0]))
    trainer = tazza.Trainer(model, "y")
    before = trainer.weights()
    with pytest.raises(tazza.InvalidData, match='the gradient of "b" is infinite'):
        trainer.step({})
    assert_identical(trainer.weights(), before)


# ---- The example ----


def test_the_example_in_c(tmp_path):
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/include"]
    libraries = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-ltazza"]
    subprocess.run(["cc", *flags, ROOT / "examples/train.c", *libraries], cwd=tmp_path, check=True)
    model = ROOT / "examples/fashion/model.onnx"
    subprocess.run(["./a.out", model, "stripes.onnx"], cwd=tmp_path, check=True)
    pictures = np.full((2, 1, 28, 28), -0.8, "float32")
    pictures[0, :, 10:14], pictures[1, :, :, 10:14] = 2, 2
    session = tazza.InferenceSession(tmp_path / "stripes.onnx")
    assert session.run(None, {session.get_inputs()[0].name: pictures})[0].argmax(1).tolist() == [
        0,
        1,
    ]
