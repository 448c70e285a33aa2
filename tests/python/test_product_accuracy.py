"""Products with constant weights stay accurate on awkward numbers, crossed or not."""

import numpy as np
import pytest
from onnx import helper
from support import make_model, run_tazza

ROWS, DEPTH, COLUMNS = 23, 700, 130


@pytest.fixture(autouse=True, params=["0", "1"])
def spare_adders(request, monkeypatch):
    monkeypatch.setenv("TAZZA_SPARE_ADDERS", request.param)


def operands():
    rng = np.random.default_rng(0)
    return rng.normal(size=(ROWS, DEPTH)), rng.normal(size=(DEPTH, COLUMNS)), rng


def multiply(a, b, threads=1):
    a, b = a.astype(np.float32), b.astype(np.float32)
    node = helper.make_node("MatMul", ["a", "b"], ["y"])
    return run_tazza(make_model([node], {"a": a}, ["y"], {"b": b}), {"a": a}, threads=threads)[0]


def decades(rng, shape, most):
    return 10 ** rng.uniform(-most, most, shape)


CHANGES = {
    "plain": lambda a, b, rng: (a, b),
    "positive": lambda a, b, rng: (np.abs(a) + 5, np.abs(b)),
    "rows": lambda a, b, rng: (a * decades(rng, (ROWS, 1), 25), b),
    "columns": lambda a, b, rng: (a, b * decades(rng, COLUMNS, 10)),
    "features": lambda a, b, rng: (a * (unit := decades(rng, DEPTH, 6)), b / unit[:, None]),
    "outliers": lambda a, b, rng: (a * np.where(rng.random(DEPTH) < 0.01, 1e4, 1), b),
    "tiny weights": lambda a, b, rng: (a, b * 1e-25),
    "huge weights": lambda a, b, rng: (a, b * 1e25),
    "zero rows": lambda a, b, rng: (a * (rng.random((ROWS, 1)) < 0.8), b),
    "zero columns": lambda a, b, rng: (a, b * (rng.random(COLUMNS) < 0.8)),
    "dead inputs": lambda a, b, rng: (a, b * (rng.random((DEPTH, 1)) < 0.8)),
    "filter bank": lambda a, b, rng: (
        decades(rng, a.shape, 6),
        np.abs(b) * (np.arange(DEPTH)[:, None] // 6 == np.arange(COLUMNS)),
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_each_result_is_near_the_sum_of_its_terms(change):
    a, b = (x.astype(np.float32).astype(np.float64) for x in CHANGES[change](*operands()))
    assert (np.abs(multiply(a, b) - a @ b) <= 3e-6 * (np.abs(a) @ np.abs(b))).all()


@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("at", [3, 200, 340])
def test_what_is_not_finite_reaches_only_its_own_row_or_column(value, side, at):
    a, b, _ = operands()
    (a, b.T)[side][7, at] = value
    np.testing.assert_allclose(multiply(a, b), np.einsum("ik,kj", a, b), atol=2e-4)


@pytest.mark.parametrize("rows", [1, 2, 5, 6])
def test_few_rows_of_an_open_batch(rows):
    a, b = (x.astype(np.float32) for x in operands()[:2])
    node = helper.make_node("MatMul", ["a", "b"], ["y"])
    model = make_model([node], {"a": (np.float32, ["N", DEPTH])}, ["y"], {"b": b})
    np.testing.assert_allclose(run_tazza(model, {"a": a[:rows]})[0], a[:rows] @ b, atol=2e-4)


def test_threads_change_no_bit():
    a, b, _ = operands()
    np.testing.assert_array_equal(multiply(a, b, threads=2), multiply(a, b))


def test_layers_share_their_weights():
    a, b, _ = operands()
    a, b = a[:, :COLUMNS].astype(np.float32), b[:COLUMNS].astype(np.float32) / 10
    nodes = [
        helper.make_node("MatMul", ["a", "b"], ["h"]),
        helper.make_node("Gemm", ["h", "b"], ["i"], transB=1),
        helper.make_node("MatMul", ["i", "b"], ["y"]),
    ]
    (y,) = run_tazza(make_model(nodes, {"a": a}, ["y"], {"b": b}), {"a": a})
    np.testing.assert_allclose(y, a @ b @ b.T @ b, atol=1e-4)
