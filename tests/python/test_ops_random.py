"""Random operators: their distributions, and when their results repeat."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from support import assert_close, make_model, op_model, run_tazza, tazza_session

import tazza

COUNT = 20000


def draw(op, inputs, n_outputs=1, **attrs):
    return run_tazza(*op_model(op, inputs, n_outputs, opset=22, **attrs))


def test_a_seed_starts_numpys_stream():
    (uniform,) = draw("RandomUniform", [], shape=[999], seed=7.0, low=-1.0, high=3.0)
    assert_close(uniform, np.random.RandomState(7).uniform(-1, 3, 999).astype("f4"))
    (normal,) = draw("RandomNormalLike", [np.zeros(999)], seed=7.0, mean=2.0, scale=0.5)
    assert_close(normal, np.random.RandomState(7).normal(2, 0.5, 999))


@pytest.mark.parametrize("seed", [None, 0.5])
def test_only_a_seed_repeats_results_and_only_across_sessions(seed):
    nodes = [helper.make_node("RandomNormal", [], [y], shape=[8], seed=seed) for y in "ab"]
    sessions = [tazza_session(make_model(nodes, {}, ["a", "b"])) for _ in range(2)]
    results = [{y.tobytes() for _ in range(3) for y in s.run(None, {})} for s in sessions]
    if seed is None:
        assert len(results[0] | results[1]) == 12
    else:
        assert results[0] == results[1]
        assert len(results[0]) == 3


def test_uniform_never_rounds_up_to_its_end():
    (y,) = draw("RandomUniform", [], shape=[COUNT], dtype=TensorProto.FLOAT16, seed=1.0)
    assert 0.99 < y.max() < 1


def test_bernoulli():
    p = np.tile(np.array([0, 0.3, 1], "f4"), (COUNT, 1))
    (y,) = draw("Bernoulli", [p], dtype=TensorProto.BOOL, seed=1.0)
    assert y.dtype == bool
    assert y.mean(0).tolist() == [0, pytest.approx(0.3, abs=0.015), 1]


def test_multinomial():
    logits = np.array([[-np.inf, 1000, 1000 + np.log(3), -np.inf]], "f4")
    (y,) = draw("Multinomial", [logits], sample_size=COUNT, seed=1.0)
    assert y.dtype == np.int32
    assert set(y[0]) == {1, 2}
    assert (y == 2).mean() == pytest.approx(0.75, abs=0.015)


def test_dropout_is_random_only_in_training():
    x, ratio = np.ones(COUNT, "f4"), np.array(0.25, "f4")
    y, mask = draw("Dropout", [x, ratio, np.array(True)], 2, seed=3)
    assert_close(y, (mask / 0.75).astype("f4"))
    assert mask.mean() == pytest.approx(0.75, abs=0.015)
    for inputs in ([x], [x, ratio, np.array(False)]):
        assert_close(draw("Dropout", inputs, 2), [x, x == 1])


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "message"),
    [
        ("Dropout", [np.ones(2), np.array(1.0), np.array(True)], {}, r"must be in \[0, 1\)"),
        ("Multinomial", [np.ones((1, 0))], {}, "no class"),
        ("RandomNormal", [], {"shape": [2, -1]}, "negative size"),
        ("RandomUniformLike", [np.ones(2, np.int32)], {}, "cannot draw int32"),
    ],
)
def test_refusals(op, inputs, attrs, message):
    with pytest.raises(tazza.Error, match=message):
        draw(op, inputs, **attrs)
