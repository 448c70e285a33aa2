"""Models and expressions in float16 and bfloat16, which `cpu` computes in float32."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from graph_text import floats, parse, run_plain
from onnx import helper
from support import assert_close, make_model, run_ort, run_tazza, tazza_session

import tazza
from tazza import expr

HALVES = [np.float16, ml_dtypes.bfloat16]

# Each is a body from x to y, the shape of x, and the shapes of its weights.
NETS = {
    "convolutions": (
        """a = Conv<pads=[1,1,1,1]>(x, w)  v = Abs(g)  n = BatchNormalization(a, g, b, b, v)
        r = Relu(n)  p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r)
        sizes = Constant<value_ints=[1,8,12,12]>()  u = Resize<mode="linear">(p, , , sizes)
        s = Add(u, a)  m = GlobalAveragePool(s)  f = Flatten(m)  y = Gemm(f, h, b)""",
        (1, 3, 12, 12),
        {"w": (8, 3, 3, 3), "g": (8,), "b": (8,), "h": (8, 8)},
    ),
    "attention": (
        """n = LayerNormalization(x, g, b)  q = MatMul(n, w)  k = Transpose<perm=[0,1,3,2]>(x)
        s = MatMul(q, k)  p = Softmax(s)  o = MatMul(p, n)  m = Mish(o)  y = Sum(m, x, n)""",
        (1, 2, 9, 8),
        {"w": (8, 8), "g": (8,), "b": (8,)},
    ),
    "gelu": (
        """root = Constant<value_float=1.4142135>()  one = Constant<value_float=1.0>()
        half = Constant<value_float=0.5>()
        r = CastLike(root, x)  o = CastLike(one, x)  h = CastLike(half, x)
        a = MatMul(x, w)  d = Div(a, r)  e = Erf(d)  s = Add(e, o)  m = Mul(a, s)  y = Mul(m, h)""",
        (5, 8),
        {"w": (8, 8)},
    ),
    "recurrent": (
        "all = LSTM<hidden_size=4>(x, w, r)  y = ReduceMean<keepdims=0>(all)",
        (5, 2, 3),
        {"w": (1, 16, 3), "r": (1, 16, 4)},
    ),
}


def type_name(dtype):
    return onnx.TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(np.dtype(dtype))).lower()


def net(name, dtype, rounding):
    body, shape, shapes = NETS[name]
    weights = {k: floats(*s, seed=ord(k)).astype(rounding).astype(dtype) for k, s in shapes.items()}
    model = parse(f"net ({type_name(dtype)}{list(shape)} x) => (y) {{ {body} }}", **weights)
    return model, {"x": floats(*shape).astype(rounding).astype(dtype)}


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("name", NETS)
def test_a_net_runs_on_the_float32_kernels_and_rounds_once(name, dtype):
    single, (model, feeds) = net(name, np.float32, dtype), net(name, dtype, dtype)
    session = tazza_session(model)
    step = float(ml_dtypes.finfo(dtype).eps)
    assert_close(session.run(None, feeds), [run_ort(*single)[0].astype(dtype)], step)
    steps, expected = session.placement(), tazza_session(single[0]).placement()
    assert steps.get("ref", 0) == expected.get("ref", 0)
    assert steps["cpu"] <= expected["cpu"] + 2


def test_values_between_operators_stay_wide_unless_optimisation_is_off():
    model = parse("net (float16[N] x) => (y) { a = Mul(x, x)  y = Div(a, x) }")
    feeds = {"x": np.float16([300, 3])}
    assert run_tazza(model, feeds)[0].tolist() == [300, 3]
    assert run_plain(model, feeds)[0].tolist() == [np.inf, 3]
    options = tazza.SessionOptions()
    options.graph_optimization_level = tazza.GraphOptimizationLevel.ORT_DISABLE_ALL
    assert run_tazza(model, feeds, sess_options=options)[0].tolist() == [np.inf, 3]


@pytest.mark.parametrize("cast", ["Cast<to=10>(x)", "CastLike(x, zero)"])
def test_a_cast_of_the_models_own_rounds(cast):
    text = f"net (float[N] x) => (y) {{ h = {cast}  a = Add(h, zero)  y = Cast<to=1>(a) }}"
    x = np.float32([1 / 3, 1e5, 1e-9])
    got = run_tazza(parse(text, zero=np.float16(0)), {"x": x})[0]
    assert got.tolist() == [float(np.float16(1 / 3)), np.inf, 0]


def test_what_reads_the_bits_or_decides_a_shape_gets_the_rounded_value():
    text = """net (float16 x) => (whole, steps) {
        a = Add(x, small)  whole = Cast<to=7>(a)  steps = Range(one, a, one) }"""
    model = parse(text, opset=27, small=np.float16(-1e-4), one=np.float16(1))
    whole, steps = run_tazza(model, {"x": np.array(3, np.float16)})
    assert whole == 3
    assert steps.tolist() == [1, 2]


def test_subgraphs_tables_and_caches():
    text = """net (int64[2] i, float16[T,64] past, bool c) => (present, y) {
        rows = Gather(table, i)  new = MatMul(rows, w)  present = Concat<axis=0>(past, new)
        y = If<then_branch = yes () => (p) { p = MatMul(present, w) },
               else_branch = no () => (q) { t = Transpose(table)  q = MatMul(present, t) }>(c) }"""
    table, w, past = (floats(rows, 64).astype(np.float16) for rows in (600, 64, 3))
    session = tazza_session(parse(text, table=table, w=w))
    present = np.concatenate([past, table[[5, 599]].astype(float) @ w]).astype(np.float16)
    for c, factor in [(True, w), (False, table.T)]:
        got = session.run(None, {"i": np.array([5, 599]), "past": past, "c": np.array(c)})
        assert_close(got, [present, (present.astype(float) @ factor).astype(np.float16)])
    assert session.placement().get("ref", 0) <= 1  # the If


def test_four_bit_weights_stay_packed():
    attrs = {"K": 256, "N": 128, "block_size": 32, "domain": "com.microsoft"}
    node = helper.make_node("MatMulNBits", ["x", "codes", "scales"], ["y"], **attrs)
    weights = {
        "codes": np.random.default_rng(0).integers(0, 256, (128, 8, 16), np.uint8),
        "scales": floats(128 * 8).astype(np.float16),
    }
    feeds = {"x": floats(3, 256).astype(np.float16)}
    model = make_model([node], feeds, ["y"], weights)
    session = tazza_session(model)
    assert_close(session.run(None, feeds), run_ort(model, feeds))
    assert "tazza.MatMulCoded" in {step.op for step in session.placement(detailed=True)}


@pytest.mark.parametrize("dtype", HALVES)
def test_expressions_round_after_each_operation(dtype):
    a, b, c = ((floats(3000, seed=seed) * 100).astype(dtype) for seed in range(3))
    x, y, z = map(expr.tensor, (a, b, c))
    with np.errstate(all="ignore"):
        expected = np.sqrt(abs((a * b + c) / a - b)) * c
    got = np.asarray(expr.sqrt(abs((x * y + z) / x - y)) * z)
    np.testing.assert_array_equal(got.astype(float), expected.astype(float))
