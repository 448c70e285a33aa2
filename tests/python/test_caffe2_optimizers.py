"""tazza.caffe2.optimizer, against each method as its paper gives it."""

import numpy as np
import pytest
from caffe2_ops import noise, run, step

import tazza
from tazza.caffe2 import brew, core, model_helper, optimizer, workspace
from tazza.caffe2.modeling.initializers import Initializer, PseudoFP16Initializer
from tazza.caffe2.modeling.parameter_info import ParameterTags
from tazza.caffe2.optimizer_context import UseOptimizer

RATE = 0.1


@pytest.fixture(autouse=True)
def empty_workspace():
    workspace.ResetWorkspace()


# Each takes a row, its gradient, its two states and the number of the step. It updates the states,
# and gives the new row.


def sgd(w, g, a, b, t):
    return w - RATE * g


def momentum(w, g, a, b, t):
    a[:] = 0.9 * a + g
    return w - RATE * a


def nesterov(w, g, a, b, t):
    a[:] = 0.9 * a + g
    return w - RATE * (g + 0.9 * a)


def adagrad(w, g, a, b, t, gather=np.positive):
    g = g + 0.25 * w
    a += gather(g * g)
    return w - RATE * g / (np.sqrt(a) + 1e-4)


def adam(w, g, a, b, t, gather=np.positive):
    a[:], b[:] = 0.9 * a + 0.1 * g, 0.999 * b + 0.001 * gather(g * g)
    return w - RATE * a / (1 - 0.9**t) / np.sqrt(b / (1 - 0.999**t))


def adadelta(w, g, a, b, t):
    a[:] = 0.95 * a + 0.05 * g * g
    change = np.sqrt((b + 1e-4) / (a + 1e-4)) * g
    b[:] = 0.95 * b + 0.05 * change * change
    return w - RATE * change


def ftrl(w, g, a, b, t):
    b += g - (np.sqrt(a + g * g) - np.sqrt(a)) / RATE * w
    a += g * g
    return (abs(b) > 2) * (2 * np.sign(b) - b) / ((1e-4 + np.sqrt(a)) / RATE + 0.5)


def rms_prop(w, g, a, b, t):
    a[:] = 0.9 * a + 0.1 * g * g
    return w - RATE * g / np.sqrt(a + 1e-5)


def by_rows(rule):
    return lambda *row: rule(*row, gather=np.mean)


BOTH = [
    ("sgd", {}, sgd),
    ("sgd", {"momentum": 0.9, "nesterov": False}, momentum),
    ("sgd", {"momentum": 0.9}, nesterov),
    ("adagrad", {"weight_decay": 0.25}, adagrad),
    ("adam", {}, adam),
    ("adadelta", {}, adadelta),
    ("ftrl", {"lambda1": 2, "lambda2": 0.5}, ftrl),
]
PICKS = [3, 0, 3, 1] * 3


def train(start, picks, build, steps=3):
    """The loss is the sum of the picked rows times "push", which is so their gradient."""
    model = model_helper.ModelHelper()
    model.AddParameter(w := model.param_init_net.Const(start, "w"), ParameterTags.WEIGHT)
    rows = model.net.Gather([w, model.param_init_net.Const(picks, "picks")]) if picks else w
    model.AddGradientOperators([model.net.Mul([rows, "push"]).SumElements([], "loss")])
    build(model)
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net, input_blobs=["push"])
    pushes = noise(steps, len(picks or start), start.shape[1])
    for push in pushes:
        workspace.FeedBlob("push", push)
        workspace.RunNet(model.net)
    return workspace.FetchBlob(w), np.float64(pushes)


@pytest.mark.parametrize(
    ("picks", "method", "options", "rule"),
    [
        *((picks, *row) for row in BOTH for picks in (None, PICKS)),
        (None, "rms_prop", {}, rms_prop),
        (PICKS, "adagrad", {"weight_decay": 0.25, "rowWise": True}, by_rows(adagrad)),
        (PICKS, "adam", {"rowWise": True}, by_rows(adam)),
    ],
)
def test_method(picks, method, options, rule):
    rate = {"alpha" if method == "ftrl" else "base_learning_rate": RATE}
    builder, start = getattr(optimizer, f"build_{method}"), noise(5, 11)
    got, pushes = train(start, picks, lambda model: builder(model, **rate, **options))
    w, (a, b) = np.float64(start), np.zeros((2, 5, 11))
    for t, push in enumerate(pushes, 2):  # the counter is 1 at first, and Adam adds 1 to it
        for row, g in zip(picks or range(5), push, strict=True):
            w[row] = rule(w[row], g, a[row], b[row], t)
    np.testing.assert_allclose(got, w, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("how", ["sum", "mean"])
def test_duplicate_rows_are_merged_on_request(how):
    start = noise(5, 2)
    got, (push,) = train(
        start, PICKS, lambda m: optimizer.build_sgd(m, 1, sparse_dedup_aggregator=how), steps=1
    )
    for row in set(PICKS):
        start[row] -= getattr(np, how)(push[np.equal(PICKS, row)], axis=0)
    np.testing.assert_allclose(got, start, atol=1e-5)


def decay_then_sgd(model):
    optimizer.add_weight_decay(model, 0.5)
    optimizer.build_sgd(model, 1)


@pytest.mark.parametrize(
    ("build", "change"),
    [
        (decay_then_sgd, lambda w, g: g + 0.5 * w),
        (lambda m: optimizer.build_sgd(m, 1, 0.5), lambda w, g: 0.5 * g / np.linalg.norm(g)),
        (lambda m: optimizer.build_sgd(m, 1, 500, True), lambda w, g: g),
        (lambda m: optimizer.build_sgd(m, 1, policy="exp", gamma=0.5), lambda w, g: g / 2),
        (
            lambda m: optimizer.build_sgd(m, 1, lars=0.25),
            lambda w, g: g / (np.linalg.norm(g) / np.linalg.norm(w) + 0.25),
        ),
    ],
)
def test_rates(build, change):
    start = noise(3, 4)
    got, (push,) = train(start, None, build, steps=1)
    np.testing.assert_allclose(got, start - change(start, push), atol=1e-5)


def one_layer():
    model = model_helper.ModelHelper()
    brew.fc(model, "x", "fc", 2, 1, ("ConstantFill", {}))
    workspace.FeedBlob("x", np.float32([[1, 2]]))
    return model


def test_injected_rate_and_blob_names():
    optimizer.reset_optimizer_instance_count()
    model = one_layer()
    model.AddGradientOperators(["fc"])
    built = optimizer.build_sgd(model, 1, momentum=0.5, nesterov=False, allow_lr_injection=True)
    assert built.get_auxiliary_parameters().local == ["fc_w_momentum", "fc_b_momentum"]
    workspace.RunNetOnce(model.param_init_net)
    optimizer.set_lr_injection(0.25)
    workspace.RunNetOnce(model.net)
    assert workspace.FetchBlob("fc_w").tolist() == [[-0.25, -0.5]]
    assert workspace.FetchBlob("SgdOptimizer_0_lr_cpu") == workspace.FetchBlob(
        "optimizer_iteration"
    )


def test_an_optimiser_for_some_parameters():
    with UseOptimizer({ParameterTags.BIAS: optimizer.SgdOptimizer(3)}):
        model = one_layer()
    model.AddGradientOperators(["fc"])
    optimizer.build_sgd(model, 1)
    workspace.RunNetOnce(model.param_init_net)
    workspace.RunNetOnce(model.net)
    assert [x.tolist() for x in workspace.FetchBlobs(["fc_w", "fc_b"])] == [[[-1, -2]], [-3]]


@pytest.mark.parametrize("kind", [Initializer, PseudoFP16Initializer])
def test_multi_precision(kind):
    model = model_helper.ModelHelper()
    w = model.create_param("w", [1], kind("ConstantFill", value=1.0))
    wide = w if kind is Initializer else model.net.HalfToFloat(w)
    model.AddGradientOperators([model.net.SumElements(wide)])
    optimizer.build_multi_precision_sgd(model, 2**-13)  # too small a step for float16
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net)
    workspace.RunNet(model.net, 8)
    assert workspace.FetchBlob(w) == 1 - 2**-10


# ---- In place ----


@tazza.operators.register("AddressOf")
def address_of(op, x):
    return np.array(x.ctypes.data)


@pytest.mark.parametrize(
    ("op", "inputs", "outputs", "arguments"),
    [
        ("WeightedSum", "w one g lr", "w", {}),
        ("MomentumSGDUpdate", "g a lr w", "g a w", {"momentum": 0.9, "nesterov": 1}),
        ("Adam", "w a b g lr count", "w a b", {}),
        ("Adagrad", "w a g lr", "w a", {}),
        ("ScatterWeightedSum", "w one picks g lr", "w", {}),
        ("SparseAdam", "w a b picks g lr count", "w a b", {}),
    ],
)
def test_an_update_stays_in_its_memory(op, inputs, outputs, arguments):
    for rows in range(1, 8):  # the later ones share a form for any size
        ones = dict.fromkeys(["w", "a", "b", "g"], np.ones((rows, 9), np.float32))
        others = {"one": np.float32([1]), "lr": np.float32([0.5]), "count": np.int64([0])}
        for name, value in (ones | others | {"picks": np.arange(rows)}).items():
            workspace.FeedBlob(name, value)
        places = []
        for _ in range(2):
            for name in outputs.split():
                step("AddressOf", name, f"{name}_at")
            places.append([workspace.FetchBlob(f"{name}_at") for name in outputs.split()])
            step(op, inputs.split(), outputs.split(), **arguments)
        assert places[0] == places[1] and (workspace.FetchBlob("w") != 1).all()


def test_a_refused_update_changes_nothing():
    table = noise(3, 2)
    with pytest.raises(RuntimeError, match="index 3 is not a row"):
        inputs = [table, abs(table), np.int32([0, 3]), noise(2, 2), np.float32([1])]
        run("SparseAdagrad", inputs, "x0 x1")
    assert np.array_equal(workspace.FetchBlob("x0"), table)


def test_an_alias_that_is_read_is_not_overwritten_early():
    workspace.FeedBlob("w", np.float32([1, 2, 4]))
    workspace.FeedBlob("picks", np.int32([2, 0, 1]))
    workspace.FeedBlob("one", np.float32([1]))
    step("Alias", "w", "rows")
    step("ScatterWeightedSum", ["w", "one", "picks", "rows", "one"], "w")
    assert workspace.FetchBlob("w").tolist() == workspace.FetchBlob("rows").tolist() == [3, 6, 5]


def test_a_layer_sees_its_updated_weights():
    layer = core.Net("layer")
    layer.FC(["x", "w", "b"], "y")
    for name, value in {"x": [[1, 1]], "w": [[1, 2]], "b": [0], "one": [1]}.items():
        workspace.FeedBlob(name, np.float32(value))
    workspace.CreateNet(layer)
    for expected in (3, 5, 7):
        workspace.RunNet(layer, 3)
        assert workspace.FetchBlob("y") == expected
        step("WeightedSum", ["w", "one", "x", "one"], "w")


# ---- Bookkeeping ----


def test_logs_and_checkpoints(tmp_path):
    workspace.ResetWorkspace(str(tmp_path))
    model = model_helper.ModelHelper()
    x, count = model.param_init_net.Const([1.0, 2.0, 6.0], "x"), brew.iter(model, "count")
    model.Print(x, [], to_file=1, every_n=3, limit=2)
    model.Summarize(x, [], to_file=1)
    model.Checkpoint([count, x], [], db="at_%02d.db", db_type="minidb", every=2)
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net)
    workspace.RunNet(model.net, 5)
    workspace.ResetWorkspace(".")
    assert sorted(path.name for path in tmp_path.glob("*.db")) == ["at_02.db", "at_04.db"]
    assert (tmp_path / "x.log").read_text() == "Tensor x of type float. Dims: (3,): 1,2\n" * 2
    assert (tmp_path / "x.summary").read_text() == "1 6 3 2.64575\n" * 5


def test_refusals():
    with pytest.raises(RuntimeError, match="call AddGradientOperators"):
        optimizer.build_sgd(one_layer(), 0.1)
    with pytest.raises(tazza.Unsupported, match="enableRAdam"):
        optimizer.AdamOptimizer(enableRAdam=True)
    with pytest.raises(ValueError, match="dense gradient"):
        train(noise(5, 2), PICKS, decay_then_sgd)
