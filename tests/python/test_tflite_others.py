"""TFLite's operators that one case each covers."""

import numpy as np
from tflite_cases import I16, I32, I64, U8, F, each, floats
from tflite_cases import seeded as seeded
from tflite_models import (
    SAME,
    Graph,
    Tensor,
    check,
    const,
    feed,
    node,
    options,
    run,
    sample,
    write,
)

import tazza

IDS = feed([2, -1, 0, 2])
CORNERS = feed(np.abs(floats(30, 4).data) + np.float32([0, 0, 1, 1]))
OTHERS = {
    "shape": ("SHAPE", [floats(2, 3)], [I64], ("Shape", 4)),
    "rank": ("RANK", [floats(2, 3)], [I32]),
    "range": ("RANGE", [feed(9), feed(1), feed(-3)], [I32]),
    "power": ("POW", [feed([0.5, 2, 3]), floats(2, 3)], [F]),
    "broadcast args": ("BROADCAST_ARGS", [feed([2, 1, 0]), feed([5, 1])], [I32]),
    "one hot": ("ONE_HOT", [feed([[0, -1], [2, 3]]), 3, 5.0, -1.0], [F], ("OneHot", 1)),
    "where": ("WHERE", [feed([[True, False], [True, True]])], [I64]),
    "unique": ("UNIQUE", [feed([3, 1, 3, 2, 1])], [I32, I32], ("Unique",)),
    "top k": ("TOPK_V2", [feed([[1, 3, 3, 0], [4, 4, 4, 5]]), 2], [I32, I32]),
    "arg max": ("ARG_MAX", [feed(np.int8([[1, 3, 3], [-4, -5, -4]])), [1]], [I32], ("ArgMax", 2)),
    "arg min": ("ARG_MIN", [floats(4, 3, 2), -2], [I64], ("ArgMin", 4)),
    "cumsum": ("CUMSUM", [floats(3, 4), 1], [F], ("Cumsum", True, True)),
    "l2 pool": ("L2_POOL_2D", [floats(1, 5, 5, 2)], [F], ("Pool2D", SAME, 2, 2, 3, 2)),
    "fake quant": ("FAKE_QUANT", [floats(50)], [F], ("FakeQuant", -0.4, 0.9, 4)),
    "reverse sequence": (
        "REVERSE_SEQUENCE",
        [floats(2, 3, 4), feed([4, 2, 1])],
        [F],
        ("ReverseSequence", 2, 1),
    ),
    "scatter": ("SCATTER_ND", [feed([[1], [3], [1]]), floats(3, 2), [4, 2]], [F]),
    "sparse to dense": (
        "SPARSE_TO_DENSE",
        [feed([[0, 1], [2, 0]]), [3, 2], floats(2), -1.0],
        [F],
        ("SparseToDense",),
    ),
    "segments": ("SEGMENT_SUM", [floats(4, 2), feed([0, 0, 1, 1])], [F]),
    **{
        f"unsorted {how}": (f"UNSORTED_SEGMENT_{how}", [floats(4, 2), IDS, 3], [F])
        for how in ("SUM", "PROD")
    },
    **{
        f"unsorted {how}": (f"UNSORTED_SEGMENT_{how}", [feed([[1], [2], [3], [4]]), IDS, 3], [I32])
        for how in ("MAX", "MIN")
    },
    "bucketize": ("BUCKETIZE", [feed([-1.0, 0, 0.2, 7])], [I32], ("Bucketize", [0, 0.5, 1])),
    "bitcast": ("BITCAST", [floats(3)], [I32]),
    "bitcast apart": ("BITCAST", [floats(3)], [I16]),
    "bitcast together": ("BITCAST", [feed(np.int8([[1, -2, 3, -4]]))], [I32]),
    "hybrid embedding": (
        "EMBEDDING_LOOKUP",
        [feed([1, 1, 0]), const(np.int8([[1, -2], [3, 4]]), [0.5, 0.1])],
        [F],
    ),
    "rescaled concatenation": (
        "CONCATENATION",
        [feed(np.arange(256, dtype=U8), s, z) for s, z in ((0.03, 9), (0.1, 7))],
        [Tensor(U8, (), 0.1, 7)],
        ("Concatenation",),
    ),
    "suppression": ("NON_MAX_SUPPRESSION_V4", [CORNERS, floats(30), 20, 0.4, -0.5], [I32, I32]),
    "suppression with scores": (
        "NON_MAX_SUPPRESSION_V5",
        [CORNERS, floats(30), 20, 0.4, 0.0, 0.0],
        [I32, F, I32],
    ),
}


@each("name", list(OTHERS))
def test_others(name):
    op, inputs, outputs, *chosen = OTHERS[name]
    outputs = [y if isinstance(y, Tensor) else Tensor(y) for y in outputs]
    check(node(op, inputs, outputs, options(*chosen[0]) if chosen else None))


@each("op, lengths", ["REAL", "IMAG", "COMPLEX_ABS"], [[1, 16], [4, 8]])
def test_spectra(op, lengths):
    x, spectrum = sample(F, 3, lengths[0], 10), Tensor("complex64")
    check(Graph([node("RFFT2D", [x, lengths], spectrum), node(op, [spectrum], Tensor(F))]))


@each("op, low, spread", [("RANDOM_UNIFORM", 0.5, 12**-0.5), ("RANDOM_STANDARD_NORMAL", 0, 1)])
def test_random(op, low, spread):
    session = tazza.InferenceSession(
        write(node(op, [[50, 200]], Tensor(F), options("Random", 3, 4)))
    )
    (first,), (second,) = run(session, []), run(session, [])
    assert first.shape == (50, 200) and not np.array_equal(first, second)
    assert abs(first.mean() - low) < 0.05 and abs(first.std() - spread) < 0.05
