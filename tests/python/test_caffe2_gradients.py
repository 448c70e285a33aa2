"""AddGradientOperators and the gradient operators, against finite differences and NumPy."""

import numpy as np
import pytest
from caffe2_gradients import CASES, dense, names, positive, real
from caffe2_nets import run as run_session
from caffe2_ops import run

import tazza
from tazza.caffe2 import brew, caffe2_pb2, core, model_helper, workspace


@pytest.fixture(autouse=True)
def empty_workspace():
    workspace.ResetWorkspace()


def feed(blobs):
    for name, value in blobs.items():
        workspace.FeedBlob(name, value)


def check(net, feeds, ys, wrt):
    """Compares the slope along a random direction for each input. Gives the gradients' map."""
    forward = net.Clone("forward")
    feed(feeds)
    workspace.RunNetOnce(forward)
    seeds = {f"{y}_seed": real(*workspace.FetchBlob(y).shape) for y in ys}

    def loss(changed):
        feed(feeds | changed)
        workspace.RunNetOnce(forward)
        return sum(np.vdot(np.float64(workspace.FetchBlob(y)), seeds[f"{y}_seed"]) for y in ys)

    gradients = net.AddGradientOperators({y: f"{y}_seed" for y in ys})
    feed(feeds | seeds)
    workspace.RunNetOnce(net.Proto().SerializeToString())
    found = {x: dense(workspace, gradients[x], feeds[x]) for x in wrt}
    for x, gradient in found.items():
        assert gradient.shape == feeds[x].shape
        step = real(*gradient.shape) / 1024
        rise = (loss({x: feeds[x] + step}) - loss({x: feeds[x] - step})) / 2
        scale = float(np.linalg.norm(gradient * step))
        assert np.vdot(gradient, step) == pytest.approx(rise, abs=0.02 * scale + 1e-6), x
    return gradients


def ops_of(net, first=0):
    return [
        f"{' '.join(op.output)} = {op.type} {' '.join(op.input)}" for op in net.Proto().op[first:]
    ]


@pytest.mark.parametrize(
    ("op", "inputs", "outputs", "of", "wrt", "arguments"), CASES, ids=[case[0] for case in CASES]
)
def test_operator(op, inputs, outputs, of, wrt, arguments):
    read, written = names(op, inputs, outputs)
    net = core.Net("one")
    getattr(net, op)(read, written, **arguments)
    feeds = dict(zip(read, inputs, strict=True))
    check(net, feeds, [written[i] for i in of], [read[i] for i in wrt])


def test_every_gradient_has_a_case():
    forward = {case[0] for case in CASES}
    for name in workspace.RegisteredOperators():
        forms = workspace.C.OpSchema.get(name).gradient_forms
        if forms not in ([], ["none"]) and not name.endswith(("1D", "2D", "3D")):
            assert name in forward or "Half" in name, name


# ---- Caffe2's conventions ----


def test_names_are_caffe2s():
    net = core.Net("names")
    net.FC(["x", "w", "b"], "h").Relu([], "h")
    net.SoftmaxWithLoss([net.Add(["h", "h"], "sum"), "labels"], ["p", "loss"])
    gradients = net.AddGradientOperators(["loss"])
    assert ops_of(net, 4) == [
        "loss_autogen_grad = ConstantFill loss",
        "sum_grad = SoftmaxWithLossGradient sum labels p loss_autogen_grad",
        "h_grad _h_grad_autosplit_0 = AddGradient sum_grad h h",
        "h_grad = Sum h_grad _h_grad_autosplit_0",
        "h_grad = ReluGradient h h_grad",
        "w_grad b_grad x_grad = FCGradient x w h_grad",
    ]
    assert gradients == {"loss": "loss_autogen_grad"} | {x: f"{x}_grad" for x in ["sum", *"hxwb"]}
    assert [op.is_gradient_op for op in net.Proto().op[4:]] == [0, 1, 1, 0, 1, 1]


TIED = np.float32([[[[1, 3], [3, 3]]]])


@pytest.mark.parametrize(
    ("op", "inputs", "arguments"),
    [
        ("MaxPoolGradient", [TIED, TIED[..., 1:, 1:], TIED[..., 1:, 1:]], {"kernel": 2}),
        ("MaxPoolGradient", [TIED, TIED[..., 1:, 1:], TIED[..., 1:, 1:]], {"global_pooling": 1}),
        ("ReduceMaxGradient", [TIED[..., 1:, 1:], TIED, TIED[..., 1:, 1:]], {}),
        ("MaxGradient", [TIED * 0 + 3, TIED * 0 + 3, TIED, TIED * 0 + 3], {}),
    ],
)
def test_each_tied_maximum_gets_the_whole_gradient(op, inputs, arguments):
    assert run(op, inputs, **arguments).ravel().tolist() == [0, 3, 3, 3]


def test_a_clipped_output_passes_nothing_back():
    y, dy = np.float32([0, 0.5, 1]), np.float32([2, 2, 2])
    assert run("ClipGradient", [y, dy], min=0.0, max=1.0).tolist() == [0, 2, 0]


@pytest.mark.parametrize("op", ["SpatialBN", "InstanceNorm", "GroupNorm", "PRelu", "Conv", "FC"])
@pytest.mark.parametrize("any_size", [False, True])
def test_an_empty_batch_gives_zeros(op, any_size):
    _, (x, *weights), outputs, _, wrt, arguments = next(case for case in CASES if case[0] == op)
    read, written = names(op, [x, *weights], outputs)
    net = core.Net("empty")
    getattr(net, op)(read, written, **arguments)
    net.AddGradientOperators(written[:1])
    workspace.CreateNet(net, input_blobs=read)
    for batch in (1, 2, 3, 4, 5, 0) if any_size else (0,):
        feed(dict(zip(read, [real(batch, *x.shape[1:]), *weights], strict=True)))
        workspace.RunNet(net)
        assert batch or not any(workspace.FetchBlob(f"x{i}_grad").any() for i in wrt)


def test_dropout_uses_its_mask():
    net = core.Net("dropout")
    net.Dropout("x", ["x", "mask"], is_test=0, ratio=0.75)
    net.AddGradientOperators([net.SumElements("x", "loss")])
    workspace.FeedBlob("x", real(200))
    workspace.CreateNet(net)
    for _ in range(2):
        workspace.RunNet(net)
        assert np.array_equal(workspace.FetchBlob("x_grad"), workspace.FetchBlob("mask") * 4)


def test_forms_that_older_caffe2_wrote():
    b, c, dc = positive(3), real(3), real(3)
    da, db = run("DivGradient", [b, c, dc], "da db")
    np.testing.assert_allclose([da, db], [dc / b, -dc * c / b], rtol=1e-5)
    got = run("LengthsMeanGradient", [np.float32([6, 5]), np.int32([2, 1])])
    assert got.tolist() == [3, 3, 5]
    got = run("ReduceFrontMeanGradient", [np.float32([6, 4]), np.int64([2, 2])])
    assert got.tolist() == [[3, 2], [3, 2]]


# ---- Blobs that are shared or overwritten ----


def build(code):
    net = core.Net("built")
    for line in code.split(";"):
        outputs, call = line.split("=")
        op_type, *inputs = call.split()
        getattr(net, op_type)(inputs, outputs.split())
    return net


@pytest.mark.parametrize(
    "code",
    [
        "y = Mul x x; y = Add y w",
        "y = Sum x x w x",
        "h = Sin x; h = Sum h w; h = Tanh h; y = Mul h w",
        "r = Cos w; h = Sin x; h = Sqr h; h = Sum h r; y = Cos h",  # r waits in h's gradient
        "h = Sin x; a = Negative h; h = Mul a w; y = Cos h",  # a name is used again
        "h = Sin x; r = Transpose h; h = Sum r; y = Sum h w",
        "h = Sin x; h = Mul h w; y = Cos h",  # w's gradient needs what was overwritten
        "h = Exp w; g = Sin x; g = Div g h; y = Cos g",
        "x = Tanh x; y = Mul x w",
        "s = StopGradient z; h = Mul s x; y = Sum h w s",
    ],
)
def test_wiring(code):
    gradients = check(build(code), {name: real(5) for name in "xwz"}, ["y"], "xw")
    assert "z" not in gradients


def test_two_losses_and_one_that_is_read_again():
    check(build("a = Sin x; b = Mul a x"), {"x": real(4)}, ["a", "b"], "x")


def test_skip():
    net = build("h = Sin x; y = Cos h")
    assert set(net.AddGradientOperators(["y"], skip=1)) == {"h", "y"}


SPARSE = {"t": real(5, 2), "i": np.int32([4, 1, 4]), "j": np.int32([0, 4, 2]), "w": real(3, 2)}


def test_sparse_gradients_are_joined():
    gradients = check(build("a = Gather t i; b = Gather t j; y = Mul a b"), SPARSE, ["y"], "t")
    assert gradients["t"] == core.GradientSlice("t_grad_indices_concat", "t_grad_values_concat")


@pytest.mark.parametrize(
    "code", ["h = Sin t; y = Gather h i", "a = Gather t i; s = SumElements t; y = Mul a s"]
)
def test_sparse_gradients_turn_dense_where_they_must(code):
    assert check(build(code), SPARSE, ["y"], "t")["t"] == "t_grad"


def test_parameters_do_not_share_a_gradient():
    model = model_helper.ModelHelper()
    for name in "ab":
        model.AddParameter(model.param_init_net.ConstantFill([], name, shape=[2]))
    model.AddGradientOperators([model.net.Sum(["a", "b"], "y")])
    assert len(set(model.param_to_grad.values())) == 2


# ---- Branches ----


@pytest.mark.parametrize("taken", [True, False])
def test_if(taken):
    net = build("y = Sin w")
    net.If(["c"], ["y"], then_net=build("h = Mul x y; h = Tanh h; v = Mul h x; y = Copy v").Proto())
    net.Cos("y", "z")
    net.AddExternalInput("x")
    feeds = {"c": np.array(taken), "x": real(3), "w": real(3)}
    with pytest.raises(RuntimeError, match="needs a version of y"):
        net.Clone("overwriting").AddGradientOperators(["z"])
    net.Proto().op[1].arg[0].n.CopyFrom(build("h = Sin x; h = Tanh h; y = Mul h x").Proto())
    check(net, feeds, ["z"], "xw")


@pytest.mark.parametrize("outer", [True, False])
@pytest.mark.parametrize("inner", [True, False])
def test_nested_cond(outer, inner):
    def model_of(code):
        model = model_helper.ModelHelper()
        model.net = build(code)
        return model

    first, model = model_of("g = Sin x"), model_of("h = Tanh w")
    brew.cond(first, "d", [*"gwy"], model_of("k = Exp g; y = Mul k w"), model_of("y = Cos g"))
    brew.cond(model, "c", [*"dxwhy"], first, model_of("k = Mul h h; y = Sin k"))
    feeds = {"c": np.array(outer), "d": np.array(inner), "x": real(3), "w": real(3)}
    check(model.net, feeds, ["y"], "xw")


# ---- Operators of the user's ----


def test_a_python_operator():
    def forward(inputs, outputs):
        outputs[0].feed(inputs[0].data ** 3)

    def backward(inputs, outputs):
        x, _, dy = inputs
        outputs[0].feed(3 * x.data**2 * dy.data)

    net = core.Net("python")
    net.Python(forward, backward)(["x"], ["y"])
    check(net, {"x": real(4)}, ["y"], "x")


def test_a_registered_gradient():
    tazza.operators.register("Triple")(lambda op, x: 3 * x)

    @core.GradientRegistry.RegisterGradient("Triple")
    def gradient(op, given):
        return core.CreateOperator("Triple", given, f"{op.input[0]}_grad"), [f"{op.input[0]}_grad"]

    check(build("h = Triple x; y = Mul h x"), {"x": real(4)}, ["y"], "x")


# ---- Other ways to run ----


def test_any_sizes_and_one_session():
    net = build(
        "h = FC x w b; h = Relu h; p = Softmax h; l = LabelCrossEntropy p k; y = AveragedLoss l"
    )
    net.AddExternalOutput(net.AddGradientOperators(["y"])["w"])
    session = tazza.InferenceSession(net.Proto().SerializeToString())
    workspace.CreateNet(net, input_blobs="xwbk")
    for batch in range(1, 9):
        x, w, b, k = real(batch, 3), real(4, 3), real(4), np.arange(batch, dtype=np.int32) % 4
        feed(feeds := {"x": x, "w": w, "b": b, "k": k})
        workspace.RunNet(net)
        h = np.maximum(x @ w.T + b, 0)
        dh = (np.exp(h) / np.exp(h).sum(1, keepdims=True) - np.eye(4)[k]) * (h > 0) / batch
        for got in (workspace.FetchBlob("w_grad"), run_session(session, feeds)["w_grad"]):
            np.testing.assert_allclose(got, dh.T @ x, atol=1e-6)


# ---- Refusals ----


@pytest.mark.parametrize(
    ("code", "kind", "message"),
    [
        ("y = Floor x", Exception, r"Floor\(x\) -> \(y\): it has no gradient"),
        ("y = Cast x", Exception, "give it from_type"),
        ("y = Dropout x", Exception, "lacks an operand"),
        ("y loss = SoftmaxWithLoss x k", Exception, "no gradient back from its output y"),
        ("h = Sigmoid x; h = Negative h; y = Sin h", RuntimeError, "Sigmoid, needs a version of h"),
        ("s = StopGradient x; y = Sin x", ValueError, "nothing reads s"),
        ("z = Sin x", KeyError, "no operator"),
    ],
)
def test_refused_nets_stay_as_they_were(code, kind, message):
    net = build(code)
    before = caffe2_pb2.NetDef.FromString(net.Proto().SerializeToString())
    with pytest.raises(kind, match=message):
        net.AddGradientOperators(["y"])
    assert net.Proto() == before


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        ("ReluGradient", [real(2)], r"expected X_grad = ReluGradient\(Y, Y_grad\)"),
        ("ReluGradient", [real(2), real(3)], "expected 2 elements"),
        ("ReluGradient", [np.int32([1]), np.int32([1])], "float32"),
        ("LabelCrossEntropyGradient", [positive(1, 2), np.int32([2]), real(1)], "2"),
    ],
)
def test_refused_operands(op, inputs, message):
    with pytest.raises(RuntimeError, match=message):
        run(op, inputs)
