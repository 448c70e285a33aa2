"""Kinds of fault that other engines have had, each over the whole range in which it could occur."""

import itertools

import numpy as np
import pytest
from graph_text import check_every_way, floats, parse
from onnx import helper
from support import element_type, make_model, op_model, run_ort


def check_with_ort(model, **feeds):
    check_every_way(model, feeds, run_ort(model, feeds))


def pooled(x, kernel, stride, pads, count_pads):
    """AveragePool with ceil_mode along the last axis, from its definition."""
    size, (before, after) = x.shape[-1], pads
    starts = range(-before, size + after - kernel + stride, stride)
    columns = []
    for start in (s for s in starts if s < size):
        inside = x[..., max(start, 0) : start + kernel]
        divisor = min(start + kernel, size + after) - start if count_pads else inside.shape[-1]
        columns.append(inside.sum(axis=-1) / np.float32(divisor))
    return np.stack(columns, axis=-1)


@pytest.mark.parametrize("count_pads", [0, 1])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_average_pool_divides_by_what_its_window_covers(rank, count_pads):
    x = floats(1, 17, *[6, 7, 4][:rank])
    for kernel, stride, pads in itertools.product([2, 3], [2, 3], [(0, 0), (1, 1), (1, 0), (0, 1)]):
        expected = x
        for axis in range(2, x.ndim):
            along = pooled(expected.swapaxes(axis, -1), kernel, stride, pads, count_pads)
            expected = along.swapaxes(axis, -1)
        model, feeds = op_model(
            "AveragePool",
            [x],
            kernel_shape=[kernel] * rank,
            strides=[stride] * rank,
            pads=[pads[0]] * rank + [pads[1]] * rank,
            ceil_mode=1,
            count_include_pad=count_pads,
        )
        check_every_way(model, feeds, [expected])


def statistics(channels):
    return {name: np.abs(floats(channels, seed=i)) + 0.5 for i, name in enumerate("stmv")}


@pytest.mark.parametrize(
    ("op", "rest"), [("Conv", (5, 5)), ("ConvTranspose", (5, 5)), ("Gemm", ())]
)
def test_folding_leaves_shared_weights_and_biases_alone(op, rest):
    model = parse(
        f"""g (float[] x) => (p, q, r, u, w2, b2) {{
            a = {op}(x, w, b)  p = BatchNormalization(a, s, t, m, v)
            n = Neg(x)  c = {op}(n, w, b)  q = BatchNormalization(c, t, s, v, m)
            e = Abs(x)  d = {op}(e, w, b)  r = Mul(d, k)
            f = Sin(x)  u = {op}(f, w, b)
            w2 = Identity(w)  b2 = Identity(b)
        }}""".replace("float[]", f"float{[2, 4, *rest]}"),
        w=floats(4, 4, *[3] * len(rest)),
        b=floats(4),
        k=floats(4, *[1] * len(rest)),
        **statistics(4),
    )
    check_with_ort(model, x=floats(2, 4, *rest))


@pytest.mark.parametrize("middle", ["int8", "int32", "int64", "bool", "float16"])
@pytest.mark.parametrize("last", ["bool", "float32", "float64", "int32"])
def test_a_chain_of_casts_loses_what_each_loses(middle, last):
    x = np.tile(np.array([0, 0.6, -0.6, 1.9, -2.5, 100.03, 1e-9], np.float32), 11)
    nodes = [
        helper.make_node("Cast", ["x"], ["a"], to=element_type(middle)),
        helper.make_node("Cast", ["a"], ["y"], to=element_type(last)),
    ]
    expected = [x.astype(middle).astype(last)]
    check_every_way(make_model(nodes, {"x": x}, ["y"]), {"x": x}, expected, tolerance=0)
    check_every_way(make_model(nodes, {}, ["y"], {"x": x}), {}, expected, tolerance=0)


STEPS = [
    "Relu({})",
    "Clip({}, low, high)",
    "BatchNormalization({}, s, t, m, v)",
    "Mul({}, k)",
    "Add({}, x)",
]


@pytest.mark.parametrize("layer", ["Conv<pads = [1, 1, 1, 1]>", "Gemm"])
def test_steps_after_a_layer_keep_their_order(layer):
    rest = () if layer == "Gemm" else (5, 6)
    constants = {
        "w": floats(8, 8, *[3] * len(rest)),
        "k": floats(8, *[1] * len(rest)),
        "low": np.float32(-1),
        "high": np.float32(2),
    }
    for steps in itertools.permutations(STEPS, 3):
        lines = " ".join(f"y{i + 1} = {step.format(f'y{i}')}" for i, step in enumerate(steps))
        text = f"g (float{[2, 8, *rest]} x) => (y3) {{ y0 = {layer}(x, w) {lines} }}"
        check_with_ort(parse(text, **constants, **statistics(8)), x=floats(2, 8, *rest))


@pytest.mark.parametrize("threshold", [0, 99])
def test_an_empty_selection_flows_through(threshold):
    model = parse(
        """g (float[N,4] boxes, float[N] scores, float limit) => (all, sum, p, q, e, t, c, most) {
            keep = Greater(scores, limit)
            found = NonZero(keep)
            index = Squeeze(found, zero)
            chosen = Gather(boxes, index)
            whole = Cast<to = 6>(chosen)
            back = Cast<to = 1>(whole)
            all = Concat<axis = 0>(back, boxes, chosen)
            sum = ReduceSum(chosen, zero)
            most = ReduceMax(chosen, zero)
            p = MatMul(chosen, w)
            t = Transpose(chosen)
            q = MatMul(t, chosen)
            e = Softmax(p)
            image = Unsqueeze(chosen, inner)
            convolved = Conv(image, kernel)
            c = Relu(convolved)
        }""",
        zero=[0],
        inner=[2, 3],
        w=floats(4, 3),
        kernel=floats(5, 4, 1, 1),
    )
    boxes, scores = floats(9, 4) * 3, floats(9)
    chosen = boxes[scores > threshold]
    p = chosen @ floats(4, 3)
    expected = [
        np.concatenate([np.trunc(chosen), boxes, chosen]),
        chosen.sum(axis=0, keepdims=True),
        p,
        chosen.T @ chosen,
        np.exp(p) / np.exp(p).sum(axis=1, keepdims=True),
        chosen.T,
        np.maximum(chosen @ floats(5, 4, 1, 1)[..., 0, 0].T, 0)[..., None, None],
        chosen.max(axis=0, keepdims=True, initial=-np.inf),
    ]
    feeds = {"boxes": boxes, "scores": scores, "limit": np.array(threshold, np.float32)}
    check_every_way(model, feeds, expected)


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize(("op", "rank"), [("Gemm", 2), ("MatMul", 2), ("MatMul", 3)])
def test_a_transpose_before_a_product_does_what_its_perm_says(op, rank, constant):
    shape = [130] * 2 if rank == 2 else [5] * 3  # a large constant matrix is left to the back end
    a, b = floats(*shape), floats(*shape, seed=1)
    for p, q in itertools.product(itertools.permutations(range(rank)), repeat=2):
        model = parse(
            f"""g (float{shape} a {"" if constant else f", float{shape} b"}) => (y) {{
                s = Transpose<perm = {list(p)}>(a)  t = Transpose<perm = {list(q)}>(b)
                y = {op}(s, t)
            }}""",
            **({"b": b} if constant else {}),
        )
        feeds = {"a": a} if constant else {"a": a, "b": b}
        check_every_way(model, feeds, [a.transpose(p) @ b.transpose(q)])


@pytest.mark.parametrize(
    "types", list(itertools.product(["uint8", "int8"], repeat=2)), ids="-".join
)
@pytest.mark.parametrize("depth", [2, 67, 1030])
def test_integer_products_do_not_saturate(types, depth):
    rng = np.random.default_rng(depth)
    ends = [np.array([np.iinfo(t).min, np.iinfo(t).max], t) for t in types]
    a, b = rng.choice(ends[0], (5, depth)), rng.choice(ends[1], (depth, 19))
    a[:2], b[:, :2] = ends[0][:, None], ends[1]
    for zeros in ([], [ends[0][1], ends[1][0]]):
        names = {"za": zeros[0], "zb": zeros[1]} if zeros else {}
        exact = (a.astype(int) - int(names.get("za", 0))) @ (
            b.astype(int) - int(names.get("zb", 0))
        )
        exact = exact.astype(np.int32)
        node = helper.make_node("MatMulInteger", ["a", "b", *names], ["y"])
        check_every_way(make_model([node], {"a": a}, ["y"], names | {"b": b}), {"a": a}, [exact])
        node = helper.make_node("ConvInteger", ["a", "b", *names], ["y"])
        image, kernel = a[..., None, None], b.T[..., None, None]
        model = make_model([node], {"a": image}, ["y"], names | {"b": kernel})
        check_every_way(model, {"a": image}, [exact[..., None, None]])


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(("op", "function"), [("Min", np.minimum), ("Max", np.maximum)])
def test_min_and_max_keep_nan_from_either_side(op, function, dtype):
    a, b = floats(3, 37).astype(dtype), floats(3, 37, seed=1).astype(dtype)
    a[:2, ::5], b[1:, 1::7] = np.nan, np.nan
    operands = [b, b[1], b[:, 1:2], np.array(0.5, dtype), np.array(np.nan, dtype)]
    for other, order in itertools.product(operands, ["ab", "ba", "bab"]):
        nodes = [helper.make_node(op, list(order), ["y"])]
        both = {"a": a, "b": other}
        check_every_way(make_model(nodes, both, ["y"]), both, [function(a, other)])
        model = make_model(nodes, {"a": a}, ["y"], {"b": other})
        check_every_way(model, {"a": a}, [function(a, other)])
    for axis in (0, 1):
        model, feeds = op_model(f"Reduce{op}", [a, np.array([axis])], keepdims=0)
        check_every_way(model, feeds, [function.reduce(a, axis)])


@pytest.mark.parametrize("trips", [1, 4])
@pytest.mark.parametrize("condition", ["Less(i, two)", "Constant<value = bool {1}>()"])
def test_values_read_only_from_inner_scopes_survive(condition, trips):
    model = parse(
        f"""g (int64 m, float[4,4] x) => (y, z) {{
            computed = Exp(x)
            alias = Identity(x)
            folded = Neg(w)
            product = MatMul(x, w)
            fusable = Relu(product)
            churn = Sin(fusable)
            start = Cos(churn)
            y = Loop(m, "", start) <body = b (int64 i, bool c, float[4,4] s) => (bool d, t) {{
                d = Identity(c)
                early = {condition}
                local = Tanh(s)
                t = If(early) <
                    then_branch = p () => (r) {{ r = Sum(local, computed, folded, product) }},
                    else_branch = q () => (r) {{
                        r = Scan(local) <num_scan_inputs = 1, body = f (float[4] row) => (u) {{
                            u = MatMul(row, alias)
                        }}>
                    }}>
            }}>
            z = Abs(start)
        }}""",
        w=floats(4, 4, seed=1),
        two=2,
    )
    check_with_ort(model, m=np.array(trips), x=floats(4, 4))


@pytest.mark.parametrize(
    "user",
    [
        "MaxPool<kernel_shape = [3, 3]>(p)",
        "MaxPool<kernel_shape = [2, 2], strides = [2, 2], pads = [1, 0, 0, 1]>(p)",
        "AveragePool<kernel_shape = [3, 3]>(p)",
        "AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(p)",
        "GlobalMaxPool(p)",
        "Conv<pads = [0, 1, 2, 0], strides = [2, 1]>(p, w)",
        'Conv<auto_pad = "SAME_LOWER", strides = [2, 2]>(p, w)',
    ],
)
def test_explicit_padding_counts_as_data(user):
    for mode, value in [("constant", 0), ("constant", 2), ("edge", 0), ("reflect", 0)]:
        model = parse(
            f'g (float[N,3,5,6] x) => (y) {{ p = Pad<mode = "{mode}">(x, pads, k) y = {user} }}',
            pads=[0, 0, 1, 2, 0, 0, 1, 0],
            k=np.float32(value),
            w=floats(4, 3, 3, 3),
        )
        check_with_ort(model, x=-np.abs(floats(2, 3, 5, 6)) - 1)


ROUNDINGS = {
    None: lambda at: np.ceil(at - 0.5),
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
SOURCES = {
    "asymmetric": lambda i, scale: i / scale,
    "half_pixel": lambda i, scale: (i + 0.5) / scale - 0.5,
}


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("coordinates", SOURCES)
def test_nearest_resize_rounds_as_told(coordinates, rounding):
    x = floats(1, 3, 4, 8)
    for scales in [(2, 2), (4, 4), (0.5, 8), (1, 0.25)]:
        expected = x
        for axis, scale in zip((2, 3), scales, strict=True):
            at = SOURCES[coordinates](np.arange(int(x.shape[axis] * scale)), scale)
            expected = expected.take(ROUNDINGS[rounding](at).astype(int), axis, mode="clip")
        node = helper.make_node(
            "Resize",
            ["x", "", "scales"],
            ["y"],
            coordinate_transformation_mode=coordinates,
            nearest_mode=rounding,
        )
        model = make_model([node], {"x": x}, ["y"], {"scales": np.float32([1, 1, *scales])})
        check_every_way(model, {"x": x}, [expected])


@pytest.mark.parametrize("step", [-1, -2, -3, -(2**63)])
def test_slices_walk_backwards(step):
    x = floats(5, 7)
    starts, ends = [-1, -4, 0, 3, 9, 2**63 - 1], [-(2**63), -9, -6, -1, 0, 2, 9]
    bounds = list(itertools.product(starts, ends))
    constants = {"axes": [0, -1], "steps": [step, step]}
    nodes = []
    for i, (start, end) in enumerate(bounds):
        constants |= {f"s{i}": [start] * 2, f"e{i}": [end] * 2}
        nodes.append(helper.make_node("Slice", ["x", f"s{i}", f"e{i}", "axes", "steps"], [f"y{i}"]))
    expected = [x[start:end:step, start:end:step] for start, end in bounds]
    for shape in ([5, 7], ["N", "M"]):
        model = make_model(nodes, {"x": (x.dtype, shape)}, [n.output[0] for n in nodes], constants)
        check_every_way(model, {"x": x}, expected)


NORMALISERS = {
    "Softmax": lambda x, axis: np.exp(x) / np.exp(x).sum(axis, keepdims=True),
    "LogSoftmax": lambda x, axis: x - np.log(np.exp(x).sum(axis, keepdims=True)),
    "Hardmax": lambda x, axis: (x == x.max(axis, keepdims=True)).astype(x.dtype),
}


@pytest.mark.parametrize("op", NORMALISERS)
@pytest.mark.parametrize("opset", [7, 11, 12, 13])
def test_softmax_axes_follow_the_opset(op, opset):
    x = floats(2, 3, 4, 5)
    for axis in [None, 0, 2, 3] + [-1, -3] * (opset >= 11):
        first = (1 if opset < 13 else -1) if axis is None else axis
        axes = tuple(range(first % 4, 4)) if opset < 13 else first
        nodes = [helper.make_node(op, ["x"], ["y"], axis=axis)]
        for shape in (x.shape, ["N", 3, "H", "W"], None):
            model = make_model(nodes, {"x": (x.dtype, shape)}, ["y"], opset=opset)
            check_every_way(model, {"x": x}, [NORMALISERS[op](x, axes)])
