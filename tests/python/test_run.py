"""What InferenceSession.run takes and gives."""

import gc
import sys
import threading
import types
from collections import UserDict
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper
from support import assert_close, element_type, make_model, op_model, run_ort, tazza_session

import tazza

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4) - 7
NUMPY_TYPES = [np.dtype(code) for code in "?bhilqBHILQefdFD"]
SMALL_TYPES = [
    "bfloat16",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float4_e2m1fn",
    "int4",
    "int2",
    "uint4",
    "uint2",
    "float8_e8m0fnu",
]


def one_node(op_type, spec, **attrs):
    node = helper.make_node(op_type, ["x"], ["y"], **attrs)
    return tazza_session(make_model([node], {"x": spec}, ["y"], opset=25))


def echo(dtype, x):
    return one_node("Identity", (dtype, None)).run(None, {"x": x})[0]


@pytest.fixture
def session():
    nodes = [helper.make_node("Neg", ["x"], ["neg"]), helper.make_node("Abs", ["x"], ["abs"])]
    return tazza_session(make_model(nodes, {"x": ("float32", ["n", 3, 4])}, ["neg", "abs"]))


class Exporter:
    """Shows an array through DLPack alone."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **keywords):
        return self.array.__dlpack__(**keywords)


class OldExporter(Exporter):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class ArrayLike:
    def __array__(self, dtype=None, copy=None):
        return X


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def record_field(array):
    records = np.zeros(array.shape, [("tag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


LAYOUTS = {
    "fortran": np.asfortranarray,
    "reversed": lambda a: a[::-1, :, ::-1],
    "stepped": lambda a: a[:, ::2, 1::2],
    "broadcast": lambda a: np.broadcast_to(a[0, :, :1], a.shape),
    "swapped": lambda a: a.astype(a.dtype.newbyteorder()).T,
    "unaligned": unaligned,
    "record": record_field,
    "empty": lambda a: a[:, :0],
    "rank 0": lambda a: a[1, 1, 1, ...],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["float32", "int16", "complex128"])
def test_layouts(layout, dtype):
    x = LAYOUTS[layout](X.astype(dtype))
    assert_close(echo(dtype, x), x.astype(dtype))


@pytest.mark.parametrize("dtype", NUMPY_TYPES, ids=lambda dtype: dtype.char)
def test_numpy_types(dtype):
    x = np.abs(X).astype(dtype)
    for given in x, Exporter(x), x.tolist():
        assert_close(echo(dtype.name, given), x)
    assert_close(echo(dtype.name, x[0, 0, 0]), x[0, 0, 0])


@pytest.mark.parametrize("name", SMALL_TYPES)
def test_small_types(name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    numbers = np.array([[1, 1], [1, 2 if "e8m0" in name else 0 if name[0] == "u" else -2]], "f4")
    x = numbers.astype(dtype)
    widen = one_node("Cast", (dtype, None), to=TensorProto.FLOAT)
    for given in x, np.asfortranarray(x), numbers.astype(int).tolist():
        assert_close(widen.run(None, {"x": given}), [numbers])
    narrow = one_node("Cast", numbers, to=element_type(dtype))
    assert_close(narrow.run(None, {"x": numbers}), [x])


def test_small_types_name_their_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(tazza.Error, match="bfloat16 needs `pip install -U ml_dtypes`"):
        one_node("Cast", X, to=TensorProto.BFLOAT16).run(None, {"x": X})


@pytest.mark.parametrize(
    "x",
    [
        X.tolist(),
        tuple(X),
        X.astype(int).tolist(),
        ArrayLike(),
        memoryview(X),
        Exporter(np.asfortranarray(X)),
        Exporter(np.broadcast_to(X, X.shape)),
        OldExporter(X),
        tazza.OrtValue.ortvalue_from_numpy(X),
    ],
    ids=lambda x: type(x).__name__,
)
def test_things_like_arrays(session, x):
    assert_close(session.run(["neg"], {"x": x}), [-X])


def test_python_scalars_take_the_type_of_the_input():
    assert_close(echo("float32", 2), np.float32(2))
    assert_close(echo("int32", 2), np.int32(2))
    assert_close(echo("bool", True), np.True_)
    assert_close(echo(object, "é"), np.array("é", object))


def test_torch():
    torch = pytest.importorskip("torch", reason="torch is not among the test extras")
    for name in "float32", "int64", "bool", "bfloat16", "float8_e5m2":
        dtype = np.dtype(getattr(ml_dtypes, name, name))
        tensor = torch.from_numpy(X).to(getattr(torch, name))
        assert_close(echo(dtype, tensor[1:, :, ::2].mT), X.astype(dtype)[1:, :, ::2].mT)
    assert_close(echo("float32", torch.zeros(0, 3)), np.zeros((0, 3), "f4"))
    with pytest.raises(tazza.Error, match="detach"):
        echo("float32", torch.ones(2, requires_grad=True))


@pytest.mark.parametrize("dtype", [object, "U", ">U9", np.dtypes.StringDType(), "S", list])
def test_strings(dtype):
    words = np.array([["a", ""], ["naïve", "東\0京"]], object)
    if dtype is list:
        x = words.T.tolist()
    elif dtype == "S":
        x = np.char.encode(words.astype("U")).T
    else:
        x = words.astype(dtype).T
    y = echo(object, x)
    assert y.dtype == object
    assert y.tolist() == words.T.tolist()


def test_strings_that_are_not_text():
    y = echo(object, np.array([b"\xff", np.nan, 3], object))
    assert y.tolist() == ["\udcff", "nan", "3"]
    assert echo(object, y).tolist() == y.tolist()
    assert echo(object, np.empty((0, 2), object)).shape == (0, 2)
    with pytest.raises(tazza.InvalidType, match="differ in length"):
        echo(object, [["a"], ["b", "c"]])


def test_sequences():
    session = one_node("Identity", [X])
    assert_close(session.run(None, {"x": (X.T, [1, 2])}), [[X.T, np.float32([1, 2])]])
    assert session.run(None, {"x": []}) == [[]]
    for wrong in X, [X, X.astype(int)], [[None, "a"]]:
        with pytest.raises(tazza.InvalidType, match='input "x"'):
            session.run(None, {"x": wrong})


def test_optionals():
    tensor = helper.make_tensor_type_proto(TensorProto.FLOAT, None)
    session = one_node("Identity", helper.make_optional_type_proto(tensor))
    assert session.run(None, {}) == session.run(None, {"x": None}) == [None]
    assert_close(session.run(None, {"x": X.tolist()}), [X])
    tensors = helper.make_optional_type_proto(helper.make_sequence_type_proto(tensor))
    assert_close(one_node("Identity", tensors).run(None, {"x": [X, X]}), [[X, X]])


@pytest.mark.parametrize(
    ("key_type", "keys", "kind"),
    [(TensorProto.STRING, ["b", "é", "a"], "string"), (TensorProto.INT64, [5, -1, 9], "int64")],
)
def test_maps(key_type, keys, kind):
    number = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    inputs = {"x": helper.make_map_type_proto(key_type, number)}
    model, _ = op_model("DictVectorizer", {}, domain="ai.onnx.ml", **{f"{kind}_vocabulary": keys})
    model.graph.node[0].input.append("x")
    model.graph.input.append(helper.make_value_info("x", inputs["x"]))
    feeds = {"x": {keys[2]: 1.5, keys[1]: 2.0}}
    assert_close(tazza_session(model).run(None, feeds), run_ort(model, feeds))
    assert_close(tazza_session(model).run(None, {"x": {}}), [np.zeros((1, 3), "f4")])

    labels = {f"classlabels_{kind}s": keys}
    model, feeds = op_model("ZipMap", [X[:, :, 0]], domain="ai.onnx.ml", **labels)
    (rows,) = tazza_session(model).run(None, feeds)
    assert [rows] == run_ort(model, feeds)
    assert type(rows[0][keys[0]]) is float


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (None, [-X, abs(X)]),
        ([], [-X, abs(X)]),
        (["abs"], [abs(X)]),
        (("abs", "neg", "abs"), [abs(X), -X, abs(X)]),
        (np.array(["neg"]), [-X]),
    ],
)
def test_output_names(session, names, expected):
    assert_close(session.run(names, {"x": X}), expected)


@pytest.mark.parametrize("mapping", [dict, UserDict, types.MappingProxyType])
def test_keywords_and_mappings(session, mapping):
    options = tazza.RunOptions()
    got = session.run(input_feed=mapping({"x": X}), run_options=options, output_names=["neg"])
    assert_close(got, [-X])


def test_many_ports():
    feeds = {f"x{i}": X + i for i in range(50)}
    nodes = [helper.make_node("Neg", [name], [f"-{name}"]) for name in feeds]
    model = make_model(nodes, feeds, [node.output[0] for node in nodes])
    got = tazza_session(model).run(None, dict(reversed(feeds.items())))
    assert_close(got, [-x for x in feeds.values()])


def terminated():
    options = tazza.RunOptions()
    options.terminate = True
    return options


REFUSALS = [
    ((None, {"y": X}), ValueError, ['"y"', '"x"']),
    ((None, {"x": X, "x\0": X}), tazza.Error, ["x\\x00"]),
    ((None, {0: X}), TypeError, ["found 0", "name of an input"]),
    ((None, {}), ValueError, ["missing", '"x"']),
    ((None, [X]), TypeError, ["list", "dict"]),
    ((["sum"], {"x": X}), ValueError, ['"sum"', '"neg"', '"abs"']),
    (([["neg"]], {"x": X}), TypeError, ["['neg']"]),
    (("neg", {"x": X}), TypeError, ["str", "list of names"]),
    (({"x": X},), TypeError, ["output_names, input_feed"]),
    ((None, {"x": X}, 1), TypeError, ["int", "RunOptions"]),
    ((None, {"x": X}, terminated()), tazza.Error, ["terminate"]),
    ((None, {"x": X.astype("f8")}), TypeError, ['"x"', "64", "32"]),
    ((None, {"x": X.astype(object)}), TypeError, ['"x"', "object", "tensor(float)"]),
    ((None, {"x": X.astype("M8[s]")}), TypeError, ['"x"', "datetime64", "tensor(float)"]),
    ((None, {"x": None}), TypeError, ['"x"', "none"]),
    ((None, {"x": {"a": 1}}), TypeError, ['"x"', "dict"]),
    ((None, {"x": [[1], [2, 3]]}), TypeError, ['"x"', "inhomogeneous"]),
    ((None, {"x": X[0]}), ValueError, ['"x"', "[3,4]", "[n,3,4]"]),
    ((None, {"x": X[:, :2]}), ValueError, ['"x"', "[2,2,4]", "[n,3,4]"]),
    ((None, {"x": np.zeros([1] * 17, "f4")}), ValueError, ['"x"', "17", "16"]),
]


@pytest.mark.parametrize(("args", "kind", "parts"), REFUSALS)
def test_refusals(session, args, kind, parts):
    with pytest.raises(kind) as caught:
        session.run(*args)
    assert isinstance(caught.value, tazza.Error)
    assert [part for part in parts if part not in str(caught.value)] == [], caught.value
    assert_close(session.run(["neg"], {"x": X}), [-X])


def test_an_interrupt_stays_one(session):
    class Interrupted:
        def __array__(self, dtype=None, copy=None):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        session.run(None, {"x": Interrupted()})


def test_outputs_belong_to_the_caller():
    nodes = [helper.make_node("Neg", ["x"], ["y"]), helper.make_node("Identity", ["y"], ["z"])]
    session = tazza_session(make_model(nodes, {"x": X}, ["x", "y", "z", "c"], {"c": X}))
    x = X.copy()
    for spoiled in session.run(None, {"x": x}):
        spoiled[...] = 0
    outputs = session.run(None, {"x": x})
    session.run(None, {"x": x + 1})
    del session
    gc.collect()
    outputs[1] += 1
    assert_close(outputs, [X, 1 - X, -X, X])
    assert all(y.flags.c_contiguous and y.flags.aligned for y in outputs)


def test_threads_share_a_session(session):
    def work(seed):
        for n in range(200):
            x = np.full(((seed + n) % 23, 3, 4), seed - n, np.float32)
            neg, size = session.run(None, {"x": x})
            assert np.array_equal(neg, -x) and np.array_equal(size, abs(x))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_other_threads_run_meanwhile():
    """With no forced switch, the other thread can only get its turn when a run drops the GIL."""
    x = np.ones((256, 256), np.float32)
    model, feeds = op_model("MatMul", [x, x])
    session = tazza_session(model, threads=1)
    start, ran = threading.Event(), []
    thread = threading.Thread(target=lambda: (start.wait(), ran.append(True)))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread.start()
        start.set()
        assert any(session.run(None, feeds) and ran for _ in range(5000))
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_nothing_leaks(session):
    x, word, names = X.copy(), "".join(["wo", "rd"]), ["abs", "abs"]
    strings, lists = one_node("Identity", (object, None)), one_node("Identity", [X])
    zipmap, scores = op_model("ZipMap", [X[0]], domain="ai.onnx.ml", classlabels_int64s=range(4))
    zipmap = tazza_session(zipmap)
    model = op_model("Neg", [X])[0].SerializeToString()

    def work():
        for given in x, x[::-1], x.astype(">f4"), x.tolist(), Exporter(x), OldExporter(x):
            session.run(names, UserDict(x=given))
        strings.run(None, {"x": [word, 1.5]})
        lists.run(None, {"x": [x, x]})
        zipmap.run(None, scores)
        tazza.InferenceSession(model, threads=1).placement()
        for args, _, _ in [*REFUSALS, ((None, {"x": x, "y": x}), None, None)]:
            with pytest.raises(tazza.Error):
                session.run(*args)

    def measure():
        for _ in range(100):
            work()
        gc.collect()
        # Python's cache of attribute look-ups keeps some thousands of their names alive.
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
        watched = x, X, word, names, names[0], session, model, x.dtype, tazza.InferenceSession
        return [sys.getrefcount(thing) for thing in watched], sys.getallocatedblocks()

    measure()
    (references, blocks), (references_later, blocks_later) = measure(), measure()
    assert references_later == references
    assert blocks_later - blocks < 50  # one leak in each round would make 100
