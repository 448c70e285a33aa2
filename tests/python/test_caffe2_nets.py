"""Whole Caffe2 nets as models: their two files, their open types, their control flow."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from caffe2_nets import Net, assert_matches, fills, run
from command import refusal
from command import tazza as command
from support import ROOT, ort_session

import tazza

RNG = np.random.default_rng(0)


def noise(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def only_output(net, **feeds):
    (result,) = run(net.session(), feeds).values()
    return result


# ---- A small classifier, in its two files ----

WEIGHTS = {"w": noise(4, 3, 1, 1), "b": noise(4), "fw": noise(5, 4), "fb": noise(5)}
PREDICT = Net(
    """
h = Conv(data, w, b, kernel=1)
h = Relu(h)
p = AveragePool(h, global_pooling=1)
y = FC(p, fw, fb)
""",
    inputs=["data", *WEIGHTS],
    outputs=["y"],
)
INIT = fills(**WEIGHTS)
IMAGE = noise(2, 3, 5, 6)


def classify(x):
    w, b, fw, fb = WEIGHTS.values()
    h = np.maximum(np.einsum("nchw,mc->nmhw", x, w[:, :, 0, 0]) + b[:, None, None], 0)
    return h.mean((2, 3)) @ fw.T + fb


@pytest.fixture
def files(tmp_path):
    np.save(tmp_path / "x.npy", IMAGE)
    return PREDICT.save(tmp_path / "predict.pbtxt"), INIT.save(tmp_path / "init.pbtxt")


def test_weights_come_from_a_path_or_from_bytes(files):
    for weights in (files[1], str(files[1]), bytes(INIT)):
        session = tazza.InferenceSession(files[0], weights=weights)
        (port,) = session.get_inputs()
        assert (port.name, port.type, len(port.shape)) == ("data", "tensor(float)", 4)
        assert_matches(session.run(None, {"data": IMAGE})[0], classify(IMAGE))
        assert session.placement()["ref"] == 0


def test_weights_may_be_fed_instead():
    assert_matches(only_output(PREDICT, data=IMAGE, **WEIGHTS), classify(IMAGE))


@pytest.mark.parametrize(
    "dummy",
    [
        "ConstantFill(shape=[1])",
        "GivenTensorFill(shape=[1, 1], values=[0.0])",
        "GaussianFill(shape=[1, 3, 2, 2])",
    ],
)
def test_an_input_that_the_init_net_fills_is_still_an_input(dummy):
    session = PREDICT.session(weights=bytes(INIT) + bytes(Net(f"data = {dummy}")))
    assert [port.name for port in session.get_inputs()] == ["data"]
    assert_matches(session.run(None, {"data": IMAGE})[0], classify(IMAGE))


def test_a_small_setting_may_be_overridden():
    session = Net("y = Mul(x, gain)", ["x", "gain"]).session(fills(gain=np.float32([2])))
    x = np.float32([1, 2])
    assert_matches(run(session, {"x": x})["y"], 2 * x)
    assert_matches(run(session, {"x": x, "gain": x[:, None]})["y"], np.outer(x, x))


def test_the_commands_take_weights(files, tmp_path):
    model = (files[0], "--weights", files[1])
    command("run", *model, tmp_path / "x.npy", "-o", tmp_path / "out")
    assert_matches(np.load(tmp_path / "out/0.npy"), classify(IMAGE))
    report = json.loads(command("inspect", *model, "--shape", "data=Nx3x8x8", "--json").stdout)
    assert report["outputs"] == [{"name": "y", "dtype": "float32", "shape": ["N", 5]}]
    assert "[2,3,8,8]" in command("bench", *model, "--shape", "data=2x3x8x8", "--runs", 1).stdout
    command("convert", *model, tmp_path / "m.onnx", "--shape", "data=Nx3x5x6")
    theirs = ort_session(str(tmp_path / "m.onnx"))
    assert theirs.get_inputs()[0].shape == ["N", 3, 5, 6]
    assert_matches(theirs.run(None, {"data": IMAGE})[0], classify(IMAGE))


def test_check_takes_a_caffe2_case(tmp_path):
    PREDICT.save(tmp_path / "predict_net.pb")
    INIT.save(tmp_path / "init_net.pb")
    for name, array in {"in/d%61ta": IMAGE, "out/y": classify(IMAGE)}.items():
        (tmp_path / name).parent.mkdir()
        np.save(tmp_path / name, array)
    assert "1 of 1 passed" in command("check", tmp_path).stdout
    others = fills(**WEIGHTS | {"fb": noise(5)}).save(tmp_path / "others.pb")
    assert 'output 0 "y"' in refusal("check", tmp_path, "--weights", others)


def test_swapped_and_missing_files_are_named(files, tmp_path):
    predict, init = files
    rest = {"run": [tmp_path / "x.npy"], "bench": [], "convert": [tmp_path / "m.onnx"]}
    for verb, words in (rest | {"inspect": []}).items():
        assert "swapped" in refusal(verb, init, *words, "--weights", predict)
        assert "the predict net is missing" in refusal(verb, init, *words)
    for verb, words in rest.items():
        assert "--weights" in refusal(verb, predict, *words)
    assert "--weights" in command("inspect", predict).stderr
    other = fills(a=noise(1), c=noise(1)).save(tmp_path / "other.pbtxt")
    for model, weights, message in [
        (predict, predict, "a predict net too"),
        (init, init, "both init nets"),
        (predict, other, "another model"),
        (predict, tmp_path / "x.npy", "a NumPy array"),
        (predict, tmp_path / "absent.pb", "absent.pb"),
        (ROOT / "examples/fashion/model.onnx", init, "holds its own weights"),
    ]:
        assert message in refusal("inspect", model, "--weights", weights)
    with pytest.raises(tazza.Error, match=r"init net .* is missing"):
        PREDICT.session().run(None, {"data": IMAGE})


def test_unsupported_operators_are_listed_together():
    with pytest.raises(tazza.Error, match=r"2 unsupported .*: Odd \(2 nodes\), Even \(1 node\)"):
        Net("a = Odd(x); b = Even(a); c = Odd(b)").session()


# ---- Binary and text ----


def test_binary_and_text_convert_both_ways(tmp_path):
    from google.protobuf import text_format

    from tazza.caffe2 import caffe2_pb2

    code = (
        "y = If(c, then_net=Net('y = Fill(f=0.1, l=[1e-8, inf], i=-2**63, s=bytes(range(256)))'))"
    )
    want = text_format.Parse(Net(code, ["c"], ["y"], seed=7).text, caffe2_pb2.NetDef(name="é"))
    want.op[0].is_gradient_op = True
    want.arg.add(name="t").t.CopyFrom(caffe2_pb2.TensorProto(data_type=13, double_data=[0.1, 2]))
    (tmp_path / "a.pbtxt").write_text(text_format.MessageToString(want))
    command("convert", tmp_path / "a.pbtxt", tmp_path / "b.pb")
    assert caffe2_pb2.NetDef.FromString((tmp_path / "b.pb").read_bytes()) == want
    (tmp_path / "c.pb").write_bytes(want.SerializeToString())
    command("convert", tmp_path / "c.pb", tmp_path / "d.pbtxt")
    assert text_format.Parse((tmp_path / "d.pbtxt").read_text(), caffe2_pb2.NetDef()) == want


def test_text_as_people_write_it():
    text = """\ufeff# A comment.\r
    op: < input: ['x'] output: "y", type: "Sc" 'ale'; # two strings\r
          arg { name: "scale" f: 2.5e0f } arg { name: "unused" ints: [0x10, -1] } >\r\n"""
    assert tazza.InferenceSession(text.encode()).run(None, {"x": np.float32([2])})[0] == 5


@pytest.mark.parametrize("escaped", [r"\u00e9\U0001F600", r"\303\XA9\ud83d\ude00"])
def test_escapes_and_signs(escaped):
    text = f'op {{ type: "Scale" input: "x" output: "{escaped}" arg {{ name: "scale" f: - 2 }} }}'
    assert run(tazza.InferenceSession(text.encode()), {"x": np.float32([1])}) == {"é😀": -2}


def test_text_in_another_encoding_is_named():
    with pytest.raises(tazza.Error, match="text in UTF-16"):
        tazza.InferenceSession(PREDICT.text.encode("utf-16"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (r'op { type: "\ud83d" }', "an escape"),
        (r'op { type: "\u12" }', "an escape"),
        ('op {\n type: "Relu"\n inptu: "x" }', 'line 3: expected a field.*found "inptu"'),
        ('op { type: "Relu', "a closing quote"),
        ('op { type: "Relu"', "the end of the file"),
        ("op { arg { i: 1.5 } }", "a whole number"),
        ('name: "LeNet"\nlayer { }', "the first Caffe"),
        ("op { arg { n { " * 100, "nested"),
    ],
)
def test_faulty_text_is_located(text, message):
    with pytest.raises(tazza.Error, match=message):
        tazza.InferenceSession(text.encode())


# ---- Types and ranks that nothing declares ----


def test_a_session_follows_what_it_is_fed():
    session = Net("t = Transpose(a); y = Add(t, t)").session()
    feeds = [
        np.arange(np.prod(shape)).reshape(shape).astype(dtype)
        for dtype in ("f4", "f8", "i4", "i8")
        for shape in ((3,), (2, 3), (2, 1, 4))
    ] * 3
    with ThreadPoolExecutor(4) as pool:
        for a, results in zip(
            feeds, pool.map(lambda a: run(session, {"a": a}), feeds), strict=True
        ):
            assert_matches(results["y"], 2 * a.T)
    with pytest.raises(tazza.Error, match=r"Transpose \(node 0\): input 0 \(X\) is bool"):
        run(session, {"a": np.array([True])})
    assert run(Net("y = IsEmpty(x)").session(), {"x": np.array(["text"])})["y"] == np.False_


def test_inputs_are_guessed_from_what_reads_them():
    net = Net("s = Scale(x); p = MaxPool(s, kernel=2); y = Gather(p, i); z = Not(m)")
    ports = {port.name: (port.type, len(port.shape)) for port in net.session().get_inputs()}
    assert ports["x"] == ("tensor(float)", 4)
    assert (ports["i"][0], ports["m"][0]) == ("tensor(int32)", "tensor(bool)")


def test_a_rank_may_follow_from_the_length_of_an_input(tmp_path):
    net = Net("r, old = Reshape(x, shape); y = ReduceBackSum(r)")
    session, x = net.session(), noise(24)
    for shape in ([4, 6], [2, 3, 4], [6, 4]):
        assert_matches(
            run(session, {"x": x, "shape": np.int64(shape)})["y"], x.reshape(shape).sum(-1)
        )
    path = net.save(tmp_path / "net.pbtxt")
    assert "declares no types or shapes" in refusal("inspect", path)
    command("inspect", path, "--shape", "x=24", "--shape", "shape=3")


@pytest.mark.parametrize(
    ("code", "feeds", "message"),
    [
        ("y = Sum(a, b)", {"a": noise(2, 3), "b": noise(1, 3)}, r"is \[1,3\]; expected \[2,3\]"),
        ("y = Scale(a, scale=2)", {"a": noise(1)}, "is an int; expected a float"),
        ("a = IsEmpty(a)", {"a": noise(1)}, "cannot work in place"),
        ("y = Concat(a, a)", {"a": noise(1, 1)}, "has 1 output; expected 2"),
        ("y = MaxPool(a, kernel=3)", {"a": noise(1, 1, 2, 5)}, "larger than the padded input"),
        ("y = Slice(a, starts=[1, 1], ends=[2, 2])", {"a": noise(3, 3)}, "only one axis"),
        ("y = BatchGather(a, i)", {"a": noise(2, 2), "i": np.int32([-1])}, "negative"),
        ("a = Add(a, b)", {"a": noise(1), "b": noise(3)}, "broadcast to"),
        ("a = Free(a); y = Sqr(a)", {"a": noise(1)}, 'reads "a", which was freed'),
        ("y = Free(a)", {"a": noise(1)}, "it works in place"),
        ("a = Free(a, b)", {"a": noise(1), "b": noise(1)}, "an output for each input"),
        ("p, y = SoftmaxWithLoss(a, a, label_prob=1)", {"a": np.ones((1, 2), "f4")}, "add up to 1"),
        ("[] = Assert(a, error_msg='oh')", {"a": np.int32([1, 0])}, r"oh \(at element 1\)"),
    ],
)
def test_refusals(code, feeds, message):
    with pytest.raises(tazza.Error, match=message):
        run(Net(code).session(), feeds)


SQUARE = np.arange(16, dtype="f4").reshape(1, 1, 4, 4)


@pytest.mark.parametrize(
    ("code", "x", "y"),
    [
        ("y = MaxPool(x, kernel=2, kernels=[3, 4])", SQUARE, [[[[11], [15]]]]),
        ("y = MaxPool(x, kernel_h=2, kernel_w=2, kernels=[3, 4])", SQUARE, [[[[11], [15]]]]),
        ("y = MaxPool(x, kernel=3, pad=1, pads=[0, 0, 0, 0])", SQUARE, [[[[10, 11], [14, 15]]]]),
        ("y = ReduceSum(x, keepdims=2)", [1, 2], [3]),
        ("c = GivenTensorBoolFill(shape=[2], values=[4, 0]); y = Cast(c)", [], [1, 0]),
        ("t = ConstantFill(x, value=1.0); y = CrossEntropy(x, t)", [[0.5, 0.25]], [2.0794415]),
    ],
)
def test_what_caffe2_lets_pass(code, x, y):
    """The results are real Caffe2's."""
    assert_matches(only_output(Net(code), x=np.float32(x)), np.float32(y))


# ---- Random fillers ----


@pytest.mark.parametrize("op", ["UniformFill", "GaussianFill", "XavierFill", "MSRAFill"])
def test_a_seed_repeats_a_filler(op):
    def draws(seed):
        session = Net(f"y = {op}(like)", seed=seed).session()
        return [run(session, {"like": noise(4, 8)})["y"].tobytes() for _ in range(2)]

    assert draws(3) == draws(3) and len({*draws(3), *draws(4), *draws(None), *draws(None)}) == 8


# ---- In-place blobs and control flow, also as ONNX ----

BRANCH = """
y = ConstantFill(shape=[1])
none = IsEmpty(x)
[] = If(none, then_net=Net(''), else_net=Net('''
t = Sqr(x); t = Scale(t, scale=2.0); y = Negative(t)'''))
"""
GROWTH = """
n = ConstantFill(shape=[], value=0)
limit = ConstantFill(shape=[], value=6)
go = LT(n, limit)
[] = While(go, loop_net=Net('''
t, w = Concat(x, x, axis=0); x = Copy(t); n = Size(x); go = LT(n, limit)'''))
y = Negative(t)
"""
NESTED = """
limit = ConstantFill(shape=[1], value=20.0)
y = Copy(x)
go = LT(y, limit)
[] = While(go, cond_net=Net('go = LT(y, limit)'), loop_net=Net('''
half = Scale(limit, scale=0.5)
low = LT(y, half)
[] = If(low, then_net=Net("y = Sqr(y)"), else_net=Net("y = Add(y, x)"))'''))
"""
SCOPED = """
t = Copy(x)
s = CreateScope()
z, s = Do(x, s, net=Net('t = Sqr(a); b = Add(t, a)'),
          inner_blobs=['a', 'b'], outer_blobs_idx=[0, 1])
y = Sub(z, t)
"""


@pytest.mark.parametrize(
    ("code", "x", "y"),
    [
        (BRANCH, [1, 3], [-2, -18]),
        (BRANCH, [], [0]),
        (GROWTH, [1, 2], [-1, -2] * 4),
        (NESTED, [2], [20]),
        (NESTED, [30], [30]),
        (SCOPED, [3], [9]),
        ("a = Sqr(x); y = Alias(a); a = Scale(a, scale=2.0)", [3], [18]),
        ("a = Sqr(x); y = Copy(a); a = Scale(a, scale=2.0)", [3], [9]),
        ("a = Sqr(x); y = Alias(a); a, x = Free(a, x); a = Free(a)", [3], [9]),
        ("a = Size(x); y = Copy(x); a = Free(a); a = Sqr(x); y = Add(y, a)", [3], [12]),
        (GROWTH.replace("n = Size(x)", "w = Free(w); n = Size(x)"), [1, 2], [-1, -2] * 4),
        ("y, old = Reshape(x, shape=[0, -1])", [1, 2], [[1], [2]]),
    ],
)
def test_whole_nets(code, x, y, tmp_path):
    net, feeds = Net(code, outputs=["y"]), {"x": np.float32(x)}
    assert_matches(only_output(net, **feeds), np.float32(y))
    command("convert", net.save(tmp_path / "n.pbtxt"), tmp_path / "n.onnx", "--shape", "x=N")
    assert_matches(ort_session(str(tmp_path / "n.onnx")).run(None, feeds)[0], np.float32(y))


def test_deeply_nested_loops():
    def nest(depth):
        inner = nest(depth - 1) if depth > 1 else 'op {type: "Sqr" input: "x" output: "x"}'
        return f'op {{type: "While" input: "go" arg {{name: "loop_net" n {{{inner}}}}}}}'

    feeds = {"go": np.array(False), "x": np.float32([3])}
    assert tazza.InferenceSession(nest(8).encode()).run(None, feeds) == [3]
    with pytest.raises(tazza.Error, match="loops nest too deeply"):
        tazza.InferenceSession(nest(12).encode()).run(None, feeds)


def test_a_freed_blob_is_no_output():
    code = "t = Sqr(x); y = Negative(t); t = Free(t)"
    assert only_output(Net(code), x=np.float32([3])) == -9
    with pytest.raises(tazza.Error, match='the output "t" is freed'):
        Net(code, outputs=["t"]).session()


def test_a_branch_gives_only_the_blobs_that_are_read_later(tmp_path):
    path = Net(BRANCH, outputs=["y"]).save(tmp_path / "net.pbtxt")
    nodes = json.loads(command("inspect", path, "--json").stdout)["nodes"]
    assert [node["outputs"] for node in nodes if node["op"] == "If"] == [["y"]]


def test_nhwc_costs_no_transposes():
    code = "h = Conv(x, w, kernel=1, order='NHWC'); h = Relu(h)\n"
    code += "y = MaxPool(h, kernel=2, order='NHWC')"
    x, w = noise(1, 2, 2, 3), noise(4, 1, 1, 3)
    session = Net(code).session(fills(w=w))
    assert_matches(
        run(session, {"x": x})["y"], np.maximum(x @ w[:, 0, 0].T, 0).max((1, 2), keepdims=True)
    )
    assert session.placement() == {"cpu": 2, "ref": 0}
