"""Products, reductions and rankings, against NumPy."""

import numpy as np
import pytest
from support import assert_close, check_op, op_model, run_tazza
from test_ops_math import run_op

import tazza
from tazza.abstract import analyze


def numbers(shape, dtype=np.float32, seed=0):
    values = np.random.default_rng(seed).normal(size=shape) * 4
    return np.asarray(values).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@pytest.mark.parametrize(
    "shapes",
    [
        ((3,), (3,)),
        ((3,), (2, 3, 5)),
        ((2, 4, 3), (3,)),
        ((2, 1, 4, 3), (3, 3, 5)),
        ((2, 0), (0, 3)),
        ((0, 2, 3), (3, 1)),
    ],
)
def test_matmul(shapes, dtype):
    a, b = (numbers(shape, dtype, seed) for seed, shape in enumerate(shapes))
    assert_close(run_op("MatMul", [a, b]), a @ b)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize("shape", [(3,), (3, 2), (4, 3, 2)])
def test_gemm_of_any_rank(shape, dtype):
    a, b, c = numbers(shape, dtype), numbers((5, 3), dtype, 1), numbers(5, dtype, 2)
    left = a.swapaxes(-1, -2) if a.ndim > 1 else a
    got = run_op("Gemm", [a, b, c], transA=1, transB=1, alpha=2.0, beta=-3.0)
    assert_close(got, 2 * left @ b.T - 3 * c)


def test_gemm_ignores_c_when_beta_is_zero():
    a = numbers((2, 2))
    assert_close(run_op("Gemm", [a, a, np.array([np.nan], "f4")], beta=0.0), a @ a)


EQUATIONS = [
    ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
    ("abcd,cdef->feba", [(2, 3, 4, 5), (4, 5, 2, 3)]),
    ("ij,jk,kl", [(2, 3), (3, 4), (4, 5)]),
    ("i,j->ji", [(2,), (3,)]),
    ("ij,ij->", [(2, 3), (2, 3)]),
    ("ijk,j->i", [(2, 3, 4), (3,)]),
    ("iij,jkk->ik", [(2, 2, 3), (3, 4, 4)]),
    ("ii", [(3, 3)]),
    ("bA", [(2, 3)]),
    ("...ij, ...jk -> ...ik", [(2, 1, 3, 4), (5, 4, 2)]),
    ("i...j,j->...i", [(2, 3, 4, 5), (5,)]),
    (",i->i", [(), (3,)]),
    ("ij,jk->ik", [(2, 0), (0, 3)]),
    ("abc,cde->abde", [(0, 2, 3), (3, 2, 2)]),
]


@pytest.mark.parametrize(("equation", "shapes"), [*EQUATIONS, ("ij,jk->ik", [(2, 1), (3, 4)])])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_einsum(equation, shapes, dtype):
    inputs = [numbers(shape, dtype, seed) for seed, shape in enumerate(shapes)]
    assert_close(run_op("Einsum", inputs, equation=equation), np.einsum(equation, *inputs))


@pytest.mark.parametrize("ranked", [True, False])
@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij,jk->ik", [(2, 1), (3, 4)]),
        ("ij,jk->ik", [(2, 0), (1, 4)]),
        ("bijk,bkj->bi", [(1, 2, 1, 5), (3, 1, 4)]),
    ],
)
def test_einsum_broadcasts_sizes_that_only_a_run_gives(equation, shapes, ranked):
    inputs = [numbers(shape, seed=seed) for seed, shape in enumerate(shapes)]
    specs = [(np.float32, [None] * len(shape) if ranked else None) for shape in shapes]
    model, feeds = op_model("Einsum", specs, equation=equation)
    got = run_tazza(model, dict(zip(feeds, inputs, strict=True)))
    assert_close(got, [np.einsum(equation, *inputs)])


@pytest.mark.parametrize(("equation", "shapes"), EQUATIONS)
def test_einsum_of_unknown_ranks(equation, shapes):
    inputs = [numbers(shape, seed=seed) for seed, shape in enumerate(shapes)]
    model, feeds = op_model("Einsum", [(np.float32, None)] * len(shapes), equation=equation)
    got = run_tazza(model, dict(zip(feeds, inputs, strict=True)))
    assert_close(got, [np.einsum(equation, *inputs)])


@pytest.mark.parametrize(("equation", "shapes"), EQUATIONS)
def test_einsum_of_symbolic_sizes(equation, shapes):
    inputs = [numbers(shape, seed=seed) for seed, shape in enumerate(shapes)]
    specs = [(np.float32, [f"n{size}" for size in shape]) for shape in shapes]
    model, feeds = op_model("Einsum", specs, equation=equation)
    got = run_tazza(model, dict(zip(feeds, inputs, strict=True)))
    assert_close(got, [np.einsum(equation, *inputs)])
    inferred = analyze(model.SerializeToString()).outputs["y0"].shape
    sizes = {f"n{size}": size for size in range(7)}
    assert tuple(eval(size, sizes) for size in inferred) == got[0].shape


@pytest.mark.parametrize(
    ("op", "shapes", "attrs", "message"),
    [
        ("MatMul", [(2, 3), (5, 4)], {}, r"cannot multiply float32\[2,3\] by float32\[5,4\]"),
        ("MatMul", [(), (1,)], {}, "cannot multiply"),
        ("Gemm", [(2, 3), (3, 4), (3,)], {}, "does not broadcast to the product"),
        ("Det", [(2, 3)], {}, "not square"),
        ("Einsum", [(2, 3)], {"equation": "ij,jk"}, "one term of letters for each input"),
        ("Einsum", [(2, 3)], {"equation": "i"}, "one label for each axis"),
        ("Einsum", [(2, 3)], {"equation": "ij->k"}, "label that no input has"),
        ("Einsum", [(2, 3)], {"equation": "ij->ii"}, "repeats a label"),
        ("Einsum", [(2, 3)], {"equation": "ii"}, "does not fit"),
        ("ArgMax", [(2, 0)], {"axis": 1}, "no element to choose"),
        ("ArgMin", [(2,)], {"axis": 1}, "out of range"),
    ],
)
def test_refusals(op, shapes, attrs, message):
    with pytest.raises(tazza.Error, match=message):
        run_op(op, [numbers(shape) for shape in shapes], **attrs)


def test_det():
    x = numbers((3, 5, 5), np.float64)
    x[0, :, 0] = 0
    x[1, 0, 0] = 0
    assert_close(run_op("Det", [x]), np.linalg.det(x))


def test_grouped_matmul_checks_its_indices():
    with pytest.raises(tazza.Error, match=r"group index -1 is outside \[0, 2\)"):
        run_op("GroupedMatMul", [numbers((1, 3)), numbers((2, 3, 4)), np.array([[-1]])])


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("op", ["Sum", "Prod", "Mean", "Max", "Min", "L1", "L2", "SumSquare"])
def test_reductions(op, dtype):
    for axes in ([0], [-1], [2, 0], [1, 1], []):
        x = numbers((2, 3, 2), dtype)
        check_op(f"Reduce{op}", [x, np.array(axes, np.int64)], keepdims=len(axes) % 2)


def test_reductions_at_the_edges():
    big = np.array([2**63 + 1, 5], np.uint64)
    assert run_op("ReduceMax", [big]).tolist() == [2**63 + 1]
    assert run_op("ReduceSum", [big]).tolist() == [2**63 + 6]
    assert run_op("ReduceMax", [np.zeros(0, np.int8)]).tolist() == [-128]
    assert run_op("ReduceMin", [np.zeros(0, np.uint64)]).tolist() == [2**64 - 1]
    for op in ("ReduceMax", "ReduceMin", "ReduceLogSumExp"):
        assert np.isnan(run_op(op, [np.array([1, np.nan, 2], "f4")]))
    x = np.array([[1000, 1000], [-np.inf, -np.inf], [np.inf, 0]])
    got = run_op("ReduceLogSumExp", [x, np.array([1])], keepdims=0)
    assert_close(got, np.logaddexp.reduce(x, axis=1))


def test_a_reduction_over_unknown_axes_keeps_what_it_can():
    model, _ = op_model("ReduceSum", [(np.float32, [1, 5]), (np.int64, [1])])
    assert analyze(model.SerializeToString()).outputs["y0"].shape == (1, None)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("k", [0, 1, 7, 300])
def test_top_k_is_a_stable_sort(k, largest, dtype):
    x = numbers((2, 300, 3)).round().astype(dtype)
    order = np.argsort(-x if largest else x, axis=1, kind="stable")[:, :k]
    model, feeds = op_model("TopK", [x, np.array([k])], 2, axis=1, largest=largest)
    assert_close(run_tazza(model, feeds), [np.take_along_axis(x, order, 1), order])


def test_top_k_refuses_too_many():
    model, feeds = op_model("TopK", [numbers(3), np.array([4])], 2)
    with pytest.raises(tazza.Error, match="cannot take 4 elements"):
        run_tazza(model, feeds)


def test_arg_extremes():
    x = np.array([[1, np.nan, 3], [-0.0, 0, -1], [-np.inf, -np.inf, -np.inf]], "f4")
    assert_close(run_op("ArgMax", [x], axis=1, keepdims=0), x.argmax(1))
    assert_close(run_op("ArgMin", [x], axis=1, keepdims=0), x.argmin(1))
    assert run_op("ArgMax", [np.array([2**63, 2**63 + 1, 1], np.uint64)]).tolist() == [1]


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_cum_sum(dtype):
    for exclusive, reverse in np.ndindex(2, 2):
        inputs = [numbers((2, 4, 3), dtype), np.array(-2)]
        check_op("CumSum", inputs, exclusive=exclusive, reverse=reverse)
    with pytest.raises(tazza.Error, match="axis 3"):
        run_op("CumSum", [numbers(2, dtype), np.array(3)])
