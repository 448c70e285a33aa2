"""The attention operators, of ONNX and of ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from support import (
    assert_close,
    check_op,
    make_model,
    op_model,
    run_ort,
    run_tazza,
)

import tazza
from tazza.abstract import analyze

MS = "com.microsoft"
RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def run_reference(model, feeds):
    return ReferenceEvaluator(model).run(None, feeds)


def open_up(model, keep_last=True):
    """Turns the sizes of all inputs into symbols of their own."""
    for value in model.graph.input:
        dims = value.type.tensor_type.shape.dim
        for axis, dim in enumerate(dims[: len(dims) - keep_last]):
            dim.dim_param = f"{value.name}_{axis}"
    return model


def check(op_type, inputs, n_outputs=1, domain=MS, peer=run_ort, **attrs):
    """With fixed sizes, and then with fewer and fewer of them known."""
    opset = 21 if domain else 29
    model, feeds = op_model(op_type, inputs, n_outputs, opset, domain, **attrs)
    expected = peer(model, feeds)
    assert_close(run_tazza(model, feeds), expected)
    assert_close(run_tazza(open_up(model), feeds), expected)
    assert_close(run_tazza(open_up(model, keep_last=False), feeds, backends=["ref"]), expected)


Q, K, V = normal(2, 4, 3, 8), normal(2, 2, 5, 8), normal(2, 2, 5, 6)


@pytest.mark.parametrize(
    ("extra", "n_outputs", "attrs"),
    [
        ([], 1, {"is_causal": 1, "softcap": 2.0}),
        ([normal(3, 5)], 1, {"scale": 0.3}),
        ([normal(4, 1, 4)], 1, {}),
        ([normal(2, 1, 3, 5) > 1], 1, {}),
        ([normal(2, 4, 3, 5) > 1], 4, {"qk_matmul_output_mode": 3}),
        ([None, normal(2, 2, 2, 8), normal(2, 2, 2, 6)], 3, {"left_window_size": 1}),
        ([None, normal(2, 2, 0, 8), normal(2, 2, 0, 6)], 3, {"right_window_size": 1}),
        ([None, None, None, np.int64([1, 4])], 1, {"is_causal": 1}),
    ],
)
def test_attention(extra, n_outputs, attrs):
    check("Attention", [Q, K, V, *extra], n_outputs, "", run_reference, **attrs)


def test_attention_knows_its_shapes():
    inputs = {
        "q": (np.float32, ["B", "S", 32]),
        "k": (np.float32, ["B", "S", 16]),
        "past": (np.float32, ["B", 2, "P", 8]),
    }
    names = ["q", "k", "k", "", "past", "past"]
    node = helper.make_node(
        "Attention", names, ["y", "key", "value"], q_num_heads=4, kv_num_heads=2, is_causal=1
    )
    model = make_model([node], inputs, ["y", "key"], opset=25)
    y, key = (output.shape for output in analyze(model.SerializeToString()).outputs.values())
    assert list(y) == ["B", "S", 32]
    assert [eval(str(d), {"B": 3, "S": 5, "P": 7}) for d in key] == [3, 2, 12, 8]
    feeds = {"q": normal(0, 2, 32), "k": normal(0, 2, 16), "past": normal(0, 2, 3, 8)}
    assert [output.shape for output in run_tazza(model, feeds)] == [(0, 2, 32), (0, 2, 5, 8)]


def test_flex_attention_modifier_reads_outer_values():
    scores, result = (helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in "sr")
    modifier = helper.make_graph(
        [helper.make_node("Add", ["s", "m"], "r")], "m", [scores], [result]
    )
    node = helper.make_node(
        "FlexAttention", "qkv", "y", domain="ai.onnx.preview", score_mod=modifier
    )
    feeds = {"q": Q, "k": K, "v": V, "m": normal(4, 3, 5)}
    expected = run_reference(*op_model("Attention", feeds, opset=25))
    assert_close(run_tazza(make_model([node], feeds, ["y"], opset=26), feeds), expected)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("width", [0, 4])
@pytest.mark.parametrize("x", [Q, normal(2, 3, 32)], ids=["split", "packed"])
def test_rotary_embedding(x, width, interleaved):
    caches = [normal(9, (width or 8) // 2) for _ in range(2)]
    positions = RNG.integers(0, 9, (2, 3))
    attrs = {"interleaved": interleaved, "rotary_embedding_dim": width, "num_heads": 4}
    check("RotaryEmbedding", [x, *caches, positions], 1, "", run_reference, **attrs)
    check("RotaryEmbedding", [x, positions, *caches], **attrs)
    check("RotaryEmbedding", [x, np.int64([2]), *caches], **attrs | {"num_heads": width and 4})


@pytest.mark.parametrize("steps", [0, 3])
def test_stateful_operators(steps):
    inputs = [normal(2, steps, 6), normal(2, steps, 6), normal(2, steps, 8), normal(2, 4, 3, 2)]
    inputs += [-abs(normal(2, steps, 12)), normal(2, steps, 1)]
    heads = {"q_num_heads": 2, "kv_num_heads": 2, "v_num_heads": 4}
    check("LinearAttention", inputs, 3, "", run_reference, **heads)
    inputs = [normal(2, 3, steps), normal(3, 1, 3), normal(3), normal(2, 3, 4)]
    check("CausalConvWithState", inputs, 2, "", run_reference, dilation=2, activation="silu")


def bits(*shape):
    mask = RNG.integers(0, 2, shape, dtype=np.int32)
    mask[..., 0] = 1
    return mask


def masks(keys):
    return [None, np.int32([2, keys]), np.int32([keys, 3, 1, 0]), bits(2, keys), bits(2, 3, keys)]


@pytest.mark.parametrize("kind", range(5))
@pytest.mark.parametrize("past", [0, 2])
def test_microsoft_attention(kind, past):
    inputs = [normal(2, 3, 6), normal(6, 24) / 2, normal(24), masks(3 + past)[kind]]
    inputs += [normal(2, 2, 2, past, 4)] if past else [None, normal(1, 2, 3, 3)]
    check("Attention", inputs, 2, num_heads=2, unidirectional=past // 2)


def test_microsoft_attention_with_its_own_sizes_and_filter():
    inputs = [normal(2, 3, 6), normal(6, 20) / 2, normal(20), bits(2, 3)]
    attrs = {"qkv_hidden_sizes": [8, 8, 4], "scale": 0.2, "mask_filter_value": -1.0}
    check("Attention", inputs, num_heads=2, **attrs)


@pytest.mark.parametrize("columns", [(), (24,)])
def test_quantized_attention(columns):
    x, w = RNG.integers(0, 256, (2, 3, 6), np.uint8), RNG.integers(-60, 60, (6, 24), np.int8)
    scales = [np.array(0.01, np.float32), np.array(RNG.uniform(0.01, 0.02, columns), np.float32)]
    zeros = [np.array(120, np.uint8), np.array(RNG.integers(-3, 3, columns), np.int8)]
    inputs = [x, w, normal(24), *scales, np.int32([5, 4]), *zeros, normal(2, 2, 2, 2, 4)]
    check("QAttention", inputs, 2, num_heads=2, unidirectional=1)


@pytest.mark.parametrize("kind", [0, 1, 3, 4])
def test_multi_head_attention(kind):
    inputs = [normal(2, 3, 8), normal(2, 5, 8), normal(2, 5, 6), normal(22), masks(5)[kind]]
    check("MultiHeadAttention", [*inputs, normal(2, 1, 3, 5)], num_heads=2)


def test_multi_head_attention_with_a_past():
    inputs = [normal(2, 3, 8) for _ in range(3)] + [normal(24), None, None]
    inputs += [normal(2, 2, 4, 4), normal(2, 2, 4, 4)]
    check("MultiHeadAttention", inputs, 3, num_heads=2, unidirectional=1)
    model, feeds = op_model("MultiHeadAttention", inputs, 4, domain=MS, num_heads=2)
    model.graph.output[3].type.tensor_type.elem_type = TensorProto.FLOAT
    assert_close(run_tazza(model, feeds), run_ort(model, feeds))
    check("MultiHeadAttention", [inputs[0], *inputs[-2:], inputs[3]], num_heads=2)


def test_multi_head_attention_unpacks_its_inputs():
    packed, bias = normal(2, 3, 2, 3, 4), normal(24)
    parts = [packed[:, :, :, i].reshape(2, 3, 8) for i in range(3)]
    expected = check_op("MultiHeadAttention", [*parts, bias], domain=MS, num_heads=2)
    for inputs in ([packed, None], [parts[0], packed[:, :, :, 1:]]):
        model = op_model("MultiHeadAttention", [*inputs, None, bias], domain=MS, num_heads=2)
        assert_close(run_tazza(*model), expected)


def test_multi_head_attention_fills_a_shared_buffer():
    inputs = [normal(2, 1, 8) for _ in range(3)] + [None] * 3
    buffers = [normal(2, 2, 6, 4), normal(2, 2, 6, 4)]
    attrs = {"domain": MS, "num_heads": 2}
    expected = check_op("MultiHeadAttention", inputs + [b[:, :, :3] for b in buffers], 3, **attrs)
    model = op_model("MultiHeadAttention", [*inputs, *buffers, np.int32([3])], 3, **attrs)
    y, *present = run_tazza(*model)
    assert_close([y] + [p[:, :, :4] for p in present], expected)


def group_inputs(steps, past, ends, packed=False):
    batch = len(ends)
    inputs = [normal(batch, steps, size) for size in (64, 32, 32)]
    if packed:
        inputs = [np.concatenate(inputs, 2), None, None]
    inputs += [normal(batch, 2, past, 16) for _ in range(2)]
    return [*inputs, np.int32(ends) - 1, np.array(max(ends), np.int32), normal(9, 8), normal(9, 8)]


GROUPS = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1}


@pytest.mark.parametrize(
    "attrs",
    [
        {},
        {"local_window_size": 2, "rotary_interleaved": 1},
        {"softcap": 1.5, "scale": 0.4},
        {"smooth_softmax": 1},
        {"causal": 0},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "case",
    [(4, 0, [4, 4]), (1, 5, [6, 3], True), (3, 4, [7]), (1, 8, [4])],
    ids=["prompt", "step", "chunk", "buffer"],
)
def test_group_query_attention(case, attrs):
    check("GroupQueryAttention", group_inputs(*case), 3, **GROUPS, **attrs)


def test_group_query_attention_with_positions_bias_and_sinks():
    inputs = [*group_inputs(2, 3, [5]), np.int64([[7, 2]]), normal(1, 4, 2, 5), normal(4)]
    check("GroupQueryAttention", inputs, 3, **GROUPS)
    check("GroupQueryAttention", inputs, 4, qk_output=2, **GROUPS)


@pytest.mark.parametrize(
    ("case", "lengths", "extra"),
    [((4, 0, [4, 2]), [4, 2], []), ((3, 8, [5, 6]), [1, 3], [None] * 7 + [np.int32([1, 3])])],
)
def test_group_query_attention_on_padded_queries(case, lengths, extra):
    model = op_model("GroupQueryAttention", group_inputs(*case) + extra, 3, domain=MS, **GROUPS)
    got, expected = run_tazza(*model)[0], run_ort(*model)[0]
    assert np.isfinite(got).all()
    for item, length in enumerate(lengths):
        assert_close(got[item, :length], expected[item, :length])


def test_group_query_attention_normalizes_heads():
    inputs, weights = group_inputs(2, 3, [5]), [normal(16), normal(16)]
    extra = [None] * 5 + weights
    got = run_tazza(*op_model("GroupQueryAttention", inputs + extra, 3, domain=MS, **GROUPS))
    for i, weight in enumerate(weights):
        heads = inputs[i].reshape(1, 2, -1, 16)
        heads = heads / np.sqrt((heads**2).mean(-1, keepdims=True) + 1e-6) * weight
        inputs[i] = heads.reshape(1, 2, -1)
    assert_close(got, run_ort(*op_model("GroupQueryAttention", inputs, 3, domain=MS, **GROUPS)))


PACKED = [normal(1, 2, 6)] * 3
CACHES = [normal(2, 3, 3)] * 2


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "message"),
    [
        ("Attention", [Q[:, :3], K, V], {}, "do not fit together"),
        ("Attention", [Q, K, V[:, :, :4]], {}, "do not fit together"),
        ("Attention", [Q, K, V, normal(2, 5)], {}, r"mask float32\[2,5\] does not fit"),
        ("Attention", [Q, K, V, None, K], {}, "must be given together"),
        ("Attention", PACKED, {}, "q_num_heads is 0"),
        ("Attention", PACKED, {"q_num_heads": 4, "kv_num_heads": 2}, "into 4 heads"),
        ("RotaryEmbedding", [Q, *CACHES], {}, "3 angles for a position, expected 4"),
        ("RotaryEmbedding", [Q, *CACHES], {"rotary_embedding_dim": 10}, "cannot rotate 10"),
        ("LinearAttention", PACKED, {"q_num_heads": 2, "kv_num_heads": 2}, "takes a decay"),
        (f"{MS}.GroupQueryAttention", group_inputs(1, 2, [6]), GROUPS, "with a past of 2"),
        (f"{MS}.GroupQueryAttention", group_inputs(1, 2, [3])[:7], GROUPS, "needs cos_cache"),
        (f"{MS}.MultiHeadAttention", PACKED[:1], {"num_heads": 2}, "is absent"),
    ],
)
def test_refusals(name, inputs, attrs, message):
    domain, _, op_type = name.rpartition(".")
    n_outputs = 2 if op_type == "LinearAttention" else 1
    with pytest.raises(tazza.Error, match=message):
        run_tazza(*op_model(op_type, inputs, n_outputs, 29, domain, **attrs))
