"""What optimisation must not change, seen from outside. tests/c/test_passes.c has the patterns."""

import numpy as np
import onnx
import pytest
from graph_text import check_every_way, floats, parse
from support import assert_close, run_ort, run_tazza, tazza_session

import tazza


@pytest.mark.parametrize(
    ("body", "good", "bad"),
    [
        ("r = Reshape(a, six) y = Add(r, b)", (6, 1), (5, 1)),
        ("unread = MatMul(a, w) y = Shape(a)", (3, 1), (5, 1)),
        ("s = Shape(b) r = Reshape<allowzero = 1>(a, s) y = Neg(r)", (4, 4), (4, 5)),
        ("unread = MatMul(a, b) s = Shape(a) t = Shape(b) y = Sub(s, t)", (4, 4), (4, 5)),
    ],
)
def test_a_removed_node_still_refuses_the_sizes_it_cannot_take(body, good, bad):
    model = parse(f"g (float[N] a, float[M] b) => (y) {{ {body} }}", six=[6], w=floats(3, 2))
    feeds = {"a": floats(good[0]), "b": floats(good[1])}
    check_every_way(model, feeds, run_ort(model, feeds))
    with pytest.raises(tazza.Error, match=r"Reshape|MatMul"):
        run_tazza(model, {"a": floats(bad[0]), "b": floats(bad[1])})


def test_a_default_that_the_caller_overrides_is_not_folded():
    model = parse(
        "g (float[2,3] x, float[3] k) => (y) { e = Exp(k) g = Gemm(x, w) y = Mul(g, e) }",
        k=floats(3),
        w=floats(3, 3),
    )
    for feeds in ({"x": floats(2, 3)}, {"x": floats(2, 3), "k": floats(3, seed=1)}):
        check_every_way(model, feeds, run_ort(model, feeds))


@pytest.mark.parametrize(
    "shapes",
    [
        ([2, 3, 1, 8], [2, 3, 8, 7], [2, 3, 7, 5], [2, 1, 4, 7], [7]),
        ([2, 4, 8], [2, 8, 1], [2, 7, 5], [7], [4, 1]),
        ([1, 1, 4, 8], [1, 3, 8, 7], [1, 1, 7, 5], [2, 1, 1, 1], [2, 3, 4, 7]),
        ([2, 4, 0], [2, 0, 7], [2, 7, 5], [4, 7], []),
    ],
    ids=["more rows", "more keys", "more batches", "no depth"],
)
def test_masks_may_enlarge_the_scores_of_attention(shapes):
    ports = [
        f"{'bool' if name == 'keep' else 'float'}[{','.join(f'{name}{i}' for i in range(len(s)))}] "
        f"{name}".replace("[]", "")
        for name, s in zip(["q", "k", "v", "bias", "keep"], shapes, strict=True)
    ]
    model = parse(
        f"""g ({", ".join(ports)}) => (y) {{
            s = MatMul(q, k)  w = Where(keep, s, fill)  l = Add(w, bias)
            p = Softmax(l)  y = MatMul(p, v)
        }}""",
        fill=np.float32(-2),
    )
    q, k, v, bias, keep = (floats(*shape, seed=i) for i, shape in enumerate(shapes))
    keep = np.asarray(keep > 0)
    weights = np.exp(np.where(keep, q @ k, np.float32(-2)) + bias)
    expected = weights / weights.sum(axis=-1, keepdims=True) @ v
    check_every_way(model, {"q": q, "k": k, "v": v, "bias": bias, "keep": keep}, [expected])
    assert sum(tazza_session(model).placement().values()) == 1


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True])
def test_pytorch_attention_is_recognised(dynamo, tmp_path):
    torch = pytest.importorskip("torch", reason="needs PyTorch to export with")
    pytest.importorskip("onnxscript", reason="PyTorch's exporter needs it")

    class Attention(torch.nn.Module):
        def forward(self, q, k, v, mask):
            q, k, v = (x.transpose(1, 2) for x in (q, k, v))
            y = torch.nn.functional.scaled_dot_product_attention(q, k, v, mask)
            return y.transpose(1, 2)

    feeds = {name: floats(2, 5, 3, 8, seed=i) for i, name in enumerate("qkv")}
    feeds["mask"] = np.tri(5, dtype=bool)
    sample = tuple(map(torch.from_numpy, feeds.values()))
    axes = {name: {0: "batch", 1: "length"} for name in "qkv"} | {
        "mask": {0: "length", 1: "length"}
    }
    path = tmp_path / "attention.onnx"
    torch.onnx.export(
        Attention().eval(),
        sample,
        path,
        input_names=list(feeds),
        dynamic_axes=axes,
        dynamo=dynamo,
        opset_version=18,
    )
    model = onnx.load(path)
    check_every_way(model, feeds, [Attention()(*sample).numpy()])
    # One step turns the mask into a bias, and the other is the attention.
    assert sum(tazza_session(model, backends=["ref"]).placement().values()) == 2


@pytest.mark.parametrize(
    ("port", "target", "shapes"),
    [
        (
            "float[1,N,4]",
            "n = Gather(s, one) t = Concat<axis = 0>(n, open)",
            [(1, 0, 4), (1, 3, 4)],
        ),
        (
            "float[A,B,N]",
            "n = Gather(s, two) half = Div(n, two) t = Concat<axis = 0>(half, two)",
            [(1, 2, 1), (1, 1, 6)],
        ),
        (
            "float[A,B,4]",
            "b = Gather(s, one) a = Gather(s, zero) t = Concat<axis = 0>(b, a, two, two)",
            [(0, 0, 4), (2, 3, 4)],
        ),
    ],
    ids=["a factor", "a split axis", "swapped axes"],
)
def test_a_computed_size_of_zero_copies_an_axis(port, target, shapes):
    model = parse(
        f"""g ({port} x) => (y, sizes, last) {{
            s = Shape(x)  {target}  y = Reshape(x, t)  sizes = Shape(y)  last = Gather(sizes, open)
        }}""",
        zero=[0],
        one=[1],
        two=[2],
        open=[-1],
    )
    for shape in shapes:
        feeds = {"x": floats(*shape)}
        check_every_way(model, feeds, run_ort(model, feeds))


def test_defaults_that_are_not_overridden_are_folded():
    model = parse(
        "g (float[1,2,4,4] x, float[2] k) => (y) { y = BatchNormalization(x, k, k, k, v) }",
        k=floats(2),
        v=np.ones(2, np.float32),
    )
    assert tazza_session(model).placement().get("ref", 0) == 0


@pytest.mark.parametrize(("kernel", "shape"), [((3, 3), "H,W"), ((5,), "W")])
def test_one_session_convolves_tiny_and_large_images(kernel, shape):
    pads = [1] * 2 * len(kernel)
    model = parse(
        f"g (float[1,32,{shape}] x) => (y) {{ y = Conv<pads = {pads}>(x, w) }}",
        w=floats(48, 32, *kernel),
    )
    session = tazza_session(model)
    for size in (3, 70, 4):
        feeds = {"x": floats(1, 32, *[size] * len(kernel))}
        assert_close(session.run(None, feeds)[0], run_ort(model, feeds)[0])
