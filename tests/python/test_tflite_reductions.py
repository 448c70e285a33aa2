"""TFLite's reductions."""

from tflite_cases import I8, I32, U8, F, each, table
from tflite_cases import seeded as seeded
from tflite_models import (
    Tensor,
    check,
    draw,
    feed,
    like,
    node,
    options,
    result,
    sample,
)


@table("""
    MEAN: float32 int8 uint8 int16 int32
    SUM: float32 int32 int8
    REDUCE_PROD: float32
    REDUCE_MAX REDUCE_MIN: float32 int8 uint8 int16 int64
    REDUCE_ANY REDUCE_ALL: bool
""")
@each("axes, keeps", [([1, 2], True), ([-1, 0, 0], False), (2, False)])
def test_reductions(op, dtype, axes, keeps):
    x = sample(dtype, 6, 7, 5, 30)
    y = result(dtype, 0.7 if op == "MEAN" else 20) if op in ("MEAN", "SUM") else like(x)
    check(node(op, [x, axes], y, options("Reducer", keeps)))


@table("REDUCE_MAX REDUCE_MIN: int8 uint8")
def test_extremes_of_no_codes(op, dtype):
    x = sample(dtype, 3, 0)
    check(node(op, [x, 1], like(x), options("Reducer")))


@each("dtype, length", [F, I8, U8], [3, 16, 21, 70])
def test_best_classes(dtype, length):
    x = feed(draw(I8, (50, length), -9, 9).astype(dtype))
    for op in ("Max", "Min"):
        check(node(f"ARG_{op.upper()}", [x, 1], Tensor(I32), options(f"Arg{op}", 2)))
