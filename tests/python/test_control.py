"""If, Loop, Scan, SequenceMap, lists and optionals, beyond the ONNX node cases."""

import numpy as np
import pytest
from graph_text import check_every_way, floats, parse
from support import run_ort, run_tazza, tazza_session

import tazza


def check(model, **feeds):
    feeds = {k: v if isinstance(v, list) else np.asarray(v) for k, v in feeds.items()}
    check_every_way(model, feeds, run_ort(model, feeds))


def refusal(model, **feeds):
    with pytest.raises(tazza.Error) as caught:
        run_tazza(model, {k: v if isinstance(v, list) else np.asarray(v) for k, v in feeds.items()})
    return str(caught.value)


@pytest.mark.parametrize("condition", [False, True])
def test_branches_of_different_rank(condition):
    model = parse("""g (bool c, float[N,3] x) => (float[] y) {
        a = If(c) <then_branch = t () => (float[] r) { r = Flatten<axis = 0>(x) },
                   else_branch = e () => (float[] r) { r = ReduceSum<keepdims = 0>(x) }>
        y = Neg(a)
    }""")
    check(model, c=condition, x=floats(2, 3))


BROKEN_BRANCH = """g (bool given, float[2,3] x) => (float[] y) {
    c = %s
    y = If(c) <then_branch = t () => (float[] r) { r = MatMul(x, x) },
               else_branch = e () => (float[] r) { r = Relu(x) }>
}"""


def test_a_broken_branch_matters_only_when_it_runs():
    x = floats(2, 3)
    model = parse(BROKEN_BRANCH % "Identity(given)")
    check_every_way(model, {"given": np.array(False), "x": x}, [np.maximum(x, 0)])
    assert "cannot multiply" in refusal(model, given=True, x=x)
    tazza_session(parse(BROKEN_BRANCH % "Constant<value = bool {0}>()"))
    with pytest.raises(tazza.Error, match=r"then_branch.*cannot multiply"):
        tazza_session(parse(BROKEN_BRANCH % "Constant<value = bool {1}>()"))


def test_what_a_branch_needs_is_not_assumed_outside_it():
    model = parse(
        """g (bool c, float[N] x) => (float[] y, int64[1] n) {
            y = If(c) <then_branch = t () => (float[] r) { r = MatMul(x, w) },
                       else_branch = e () => (float[] r) { r = Neg(x) }>
            n = Shape(x)
        }""",
        w=floats(3, 2),
    )
    check(model, c=False, x=floats(5))
    check(model, c=True, x=floats(3))


GROWING = """g (int64 m, bool go, float[N,3] x) => (float[] grown, float[] rows, int64[] counts) {
    grown, rows, counts = Loop(m, go, x) <body = b (int64 i, bool c, float[] s)
            => (bool again, float[] t, float[] row, int64 count) {
        t = Concat<axis = 0>(s, x)
        row = Neg(x)
        count = Size(s)
        limit = Constant<value = int64 {3}>()
        again = Less(i, limit)
    }>
}"""


@pytest.mark.parametrize("limit", [1, 2, 9])
def test_loop_with_a_growing_tensor(limit):
    check(parse(GROWING), m=limit, go=True, x=floats(2, 3))


@pytest.mark.parametrize(("limit", "go"), [(0, True), (-1, True), (5, False)])
def test_loop_without_a_trip_gives_shaped_empty_outputs(limit, go):
    x = floats(2, 3)
    feeds = {"m": np.array(limit), "go": np.array(go), "x": x}
    check_every_way(
        parse(GROWING), feeds, [x, np.empty((0, 2, 3), np.float32), np.empty(0, np.int64)]
    )


@pytest.mark.parametrize("size", [1, 3000])
def test_loop_swaps_and_passes_on_its_values(size):
    model = parse("""g (int64 m, float[N] x, float[N] y) => (float[] p, float[] q, float[] r) {
        p, q, r = Loop(m, "", x, y, x) <body = b (int64 i, bool c, float[] u, float[] v, float[] w)
                => (bool c, float[] v, float[] t, float[] u) {
            t = Sub(w, v)
        }>
    }""")
    x, y = floats(size), floats(size, seed=1)
    u, v, w = x, y, x
    for _ in range(21):
        u, v, w = v, w - v, u
    check_every_way(model, {"m": np.array(21), "x": x, "y": y}, [u, v, w])


def test_loop_edits_both_ends_of_a_list():
    model = parse(
        """g (int64 m, float[N] x) => (float[] y) {
            first = SequenceConstruct(x)
            last = Loop(m, "", first) <body = b (int64 i, bool c, seq(float[]) s)
                    => (bool again, seq(float[]) t) {
                again = Identity(c)
                f = Cast<to = 1>(i)
                a = Add(x, f)
                n = Neg(a)
                front = SequenceInsert(s, a, zero)
                both = SequenceInsert(front, n)
                middle = SequenceInsert(both, x, one)
                t = SequenceErase(middle, two)
            }>
            y = ConcatFromSequence<axis = 1, new_axis = 1>(last)
        }""",
        zero=0,
        one=1,
        two=2,
    )
    check(model, m=60, x=floats(100))


def test_loop_carries_and_stacks_strings():
    model = parse("""g (int64 m, string[1] x) => (string[1] y, string[] all) {
        y, all = Loop(m, "", x) <body = b (int64 i, bool c, string[1] s)
                => (bool again, string[1] t, string[1] kept) {
            again = Identity(c)
            t = StringConcat(s, x)
            kept = Identity(t)
        }>
    }""")
    rows = np.array([["ab" * n] for n in range(2, 202)], object)
    check_every_way(model, {"m": np.array(200), "x": np.array(["ab"], object)}, [rows[-1], rows])


def test_loop_refuses_results_that_change_shape():
    model = parse(GROWING.replace("Neg(x)", "Neg(s)"))
    assert "cannot stack float32[4,3] from trip 1" in refusal(model, m=3, go=True, x=floats(2, 3))


def test_endless_loop_is_refused_at_load():
    model = parse("""g (float x) => (float y) {
        y = Loop("", "", x) <body = b (int64 i, bool c, float s) => (bool d, float t) {
            d = Identity(c)
            t = Neg(s)
        }>
    }""")
    with pytest.raises(tazza.Error, match="never ends"):
        tazza_session(model)


def test_deeply_nested_loops_that_grow_load():
    depth = 14
    body = f"t{depth} = Concat<axis = 0>(s{depth}, x)"
    for d in reversed(range(depth)):
        body = f"""t{d} = Loop(m, "", s{d}) <body = b (int64 i{d}, bool c{d}, float[] s{d + 1})
            => (bool c{d}, float[] t{d + 1}) {{ {body} }}>"""
    model = parse(f"g (int64 m, float[2] x, float[2] s0) => (float[] t0) {{ {body} }}")
    x = floats(2)
    check_every_way(model, {"m": np.array(1), "x": x, "s0": -x}, [np.concatenate([-x, x])])


SCAN = """g (float[2,3] s, float[2,T,3] a, float[2,3,U] b) => (float[] r, float[] y, float[] z) {
    r, y, z = Scan(s, a, b) <num_scan_inputs = 2, scan_input_axes = [1, -1],
            scan_input_directions = [1, 0], scan_output_axes = [-1, 1],
            scan_output_directions = [0, 1],
            body = f (float[] u, float[] p, float[] q) => (float[] v, float[] w, float[] x) {
        w = Mul(u, p)
        v = Add(w, q)
        x = Transpose(v)
    }>
}"""


def test_scan_axes_and_directions():
    check(parse(SCAN), s=floats(2, 3), a=floats(2, 4, 3), b=floats(2, 3, 4))


def test_scan_of_nothing():
    feeds = {"s": floats(2, 3), "a": floats(2, 0, 3), "b": floats(2, 3, 0)}
    check_every_way(parse(SCAN), feeds, [feeds["s"], floats(2, 3, 0), floats(3, 0, 2)])


def test_scan_refuses_uneven_inputs():
    message = refusal(parse(SCAN), s=floats(2, 3), a=floats(2, 4, 3), b=floats(2, 3, 5))
    assert "Scan" in message
    assert {"4", "5"} <= set(message)


def test_sequence_map_over_items_of_different_sizes():
    model = parse("""g (seq(float[]) s, float k) => (seq(float[]) p, seq(int64[]) q) {
        p = Identity(mapped)
        mapped, q = SequenceMap(s) <body = b (float[] x) => (float[] y, int64[] n) {
            y = Mul(x, k)
            n = Shape(x)
        }>
    }""")
    items = [floats(2), floats(0), floats(3, 1)]
    feeds = {"s": items, "k": np.array(2, np.float32)}
    check_every_way(model, feeds, [[2 * x for x in items], [np.array(x.shape) for x in items]])
    check_every_way(model, feeds | {"s": []}, [[], []])


SPLIT = """g (float[N,M] x, int64[] sizes) => (seq(float[]) s, float[] y) {
    s = SplitToSequence<axis = -1>(x, sizes)
    y = ConcatFromSequence<axis = 1>(s)
}"""


@pytest.mark.parametrize(
    ("sizes", "cuts"), [(2, [2, 4]), (9, []), ([1, 0, 4], [1, 1]), ([5], [])], ids=str
)
def test_split_and_concat(sizes, cuts):
    x = floats(3, 5)
    expected = [np.split(x, cuts, axis=1), x]
    check_every_way(parse(SPLIT), {"x": x, "sizes": np.array(sizes)}, expected)
    fixed = SPLIT.replace("[N,M] x, int64[] sizes", "[3,5] x")
    check_every_way(parse(fixed, sizes=sizes), {"x": x}, expected)


@pytest.mark.parametrize(
    "sizes", [0, -1, [2, 2], [6, -1], [2**62, 2**62, 2**62, 2**62, 5]], ids=str
)
def test_split_refuses_bad_sizes(sizes):
    assert "split" in refusal(parse(SPLIT), x=floats(3, 5), sizes=sizes)


@pytest.mark.parametrize(
    ("node", "position"),
    [("SequenceAt(s, p)", 2), ("SequenceErase(s, p)", -3), ("SequenceInsert(s, x, p)", 3)],
)
def test_positions_out_of_range(node, position):
    model = parse(f"g (float[1] x, int64 p) => (y) {{ s = SequenceConstruct(x, x) y = {node} }}")
    message = refusal(model, x=floats(1), p=position)
    assert f"position {position} is out of range for a list of 2 items" in message


@pytest.mark.parametrize(("items", "reason"), [([], "empty"), ([(2, 3), (2, 4)], "cannot join")])
def test_concat_refuses_lists_that_do_not_fit(items, reason):
    model = parse("g (seq(float[]) s) => (float[] y) { y = ConcatFromSequence<axis = 0>(s) }")
    assert reason in refusal(model, s=[floats(*shape) for shape in items])


def test_optional_guarded_by_a_branch():
    model = parse("""g (optional(float[2]) o, float[2] x) => (float[2] y) {
        c = OptionalHasElement(o)
        y = If(c) <then_branch = t () => (float[2] r) { r = OptionalGetElement(o) },
                   else_branch = e () => (float[2] r) { r = Neg(x) }>
    }""")
    x = floats(2)
    check_every_way(model, {"o": 2 * x, "x": x}, [2 * x])
    check_every_way(model, {"o": None, "x": x}, [-x])
    unguarded = parse("g (optional(float[2]) o) => (float[2] y) { y = OptionalGetElement(o) }")
    with pytest.raises(tazza.Error, match="the optional is empty"):
        run_tazza(unguarded, {"o": None})


@pytest.mark.parametrize("count", [14, 20])
def test_a_change_of_shape_that_takes_many_rounds_to_spread(count):
    """Each carried value takes over from the one before, and only the first grows."""
    names = [f"v{i}" for i in range(count)]
    shifts = "\n".join(f"w{i} = Identity(v{i - 1})" for i in range(1, count))
    model = parse(f"""
        g (float[1] x, int64 n) => ({", ".join(f"float[?] y{i}" for i in range(count))}) {{
            {", ".join(f"y{i}" for i in range(count))} = Loop(n, "", {", ".join(["x"] * count)}) <
                body = b (int64 i, bool go, {", ".join(f"float[?] {name}" for name in names)})
                    => (bool on, {", ".join(f"float[?] w{i}" for i in range(count))}) {{
                    on = Identity(go)
                    w0 = Concat<axis = 0>(v0, x)
                    {shifts}
                }}>
        }}""")
    for n in 0, count + 2:
        feeds = {"x": floats(1), "n": np.array(n)}
        expected = [np.full(max(n - i, 0) + 1, feeds["x"][0]) for i in range(count)]
        check_every_way(model, feeds, expected)
