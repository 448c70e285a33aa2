"""Times tazza.expr beside NumPy, numexpr and plain C loops, and checks its results (Linux).

All write into an array that exists, and take turns; each time is the least of the rounds. NumPy
has one thread, and its last operation writes through `out=`. The loops are compiled with
`cc -O3 -march=native -fopenmp`.

ratio = the better of NumPy's and numexpr's time / Tazza's, so above 1 Tazza is faster.
GB/s  = the cache lines that Tazza has to read and write / its time. A line that is written only in
        part has to be read too. `of C` compares that with the plain loop for a*b+c, which memory
        alone limits.
extra = how far the process's own memory rose in Tazza's first run, which compiles the expression.
code  = the pages of libraries that this run was the first to touch. They are read-only and shared.
"""

import argparse
import ctypes
import os
import re
import statistics
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

os.environ["OMP_WAIT_POLICY"] = "passive"  # or its idle threads would spin in the others' time

import numexpr
import numpy as np

from tazza import expr

evaluate = numexpr.evaluate


@dataclass
class Case:
    name: str
    shape: tuple[int, ...]  # of each input, with -1 for what the element count leaves
    loop: str
    traffic: float  # bytes for each element of an input
    tazza: Callable
    numpy: Callable
    numexpr: Callable
    result: Callable = np.zeros_like


def slices(name, shape, loop, traffic):
    return Case(
        name,
        shape,
        loop,
        traffic,
        lambda a, b, c, out: out.__setitem__(np.s_[:, 1:3], a[:, 0:2] * 2 + b[:, 2:4]),
        lambda a, b, c, out: np.add(a[:, 0:2] * 2, b[:, 2:4], out=out[:, 1:3]),
        lambda a, b, c, out: evaluate("a*2+b", {"a": a[:, 0:2], "b": b[:, 2:4]}, out=out[:, 1:3]),
    )


def distances(shape):
    return Case(
        f"((a-b)**2).sum(axis=1), [n,{shape[1]}]",
        shape,
        "distances",
        8 + 4 / shape[1],
        lambda a, b, c, out: out.__setitem__(..., ((a - b) ** 2).sum(axis=1)),
        lambda a, b, c, out: ((a - b) ** 2).sum(axis=1, out=out),
        lambda a, b, c, out: evaluate("sum((a-b)**2, axis=1)", {"a": a, "b": b}, out=out),
        lambda a: np.zeros_like(a[:, 0]),
    )


CASES = [
    slices("slices, [n,4]", (-1, 4), "narrow_slices", 16),
    slices("slices, [n,4,1024]", (-1, 4, 1024), "wide_slices", 6),
    Case(
        "a*b+c",
        (-1, 4096),
        "multiply_add",
        16,
        lambda a, b, c, out: out.__setitem__(..., a * b + c),
        lambda a, b, c, out: np.add(a * b, c, out=out),
        lambda a, b, c, out: evaluate("a*b+c", {"a": a, "b": b, "c": c}, out=out),
    ),
    Case(
        "1/(1+exp(-(a*b+c)))",
        (-1, 4096),
        "logistic",
        16,
        lambda a, b, c, out: out.__setitem__(..., 1 / (1 + expr.exp(-(a * b + c)))),
        lambda a, b, c, out: np.divide(1, 1 + np.exp(-(a * b + c)), out=out),
        lambda a, b, c, out: evaluate("1/(1+exp(-(a*b+c)))", {"a": a, "b": b, "c": c}, out=out),
    ),
    Case(
        "a > b[0]",
        (-1, 4096),
        "comparison",
        5,
        lambda a, b, c, out: out.__setitem__(..., a > b[0]),
        lambda a, b, c, out: np.greater(a, b[0], out=out),
        lambda a, b, c, out: evaluate("a>b", {"a": a, "b": b[0]}, out=out),
        partial(np.zeros_like, dtype=bool),
    ),
    distances((-1, 4096)),
    distances((-1, 4)),
]

SMALL = [
    "a * b + c",
    "out[...] = a * b + c",
    "out[:, 1:3] = a[:, 0:2] * 2 + b[:, 2:4]",
    "1 / (1 + exp(-(a * b + c)))",
    "a > b",
    "a + b",
    "-a",
    "((a - b) ** 2).sum(axis=1)",
]


def compile_loops():
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("expressions_loops.c"), f"{folder}/loops.so"
        flags = ["-O3", "-march=native", "-fopenmp", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, source, "-o", library, "-lm"], check=True)
        return ctypes.CDLL(library)


def extra_kilobytes(run):
    """The rise of the peak, as the process's own memory and as pages of files."""

    def resident():
        status = Path("/proc/self/status").read_text()
        return np.array([int(re.search(rf"{k}:\s*(\d+)", status)[1]) for k in ("VmHWM", "RssFile")])

    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident()
    run()
    peak, code = resident() - before
    return max(peak - code, 0), code


def least_seconds(timers, rounds, calls=1):
    times = [[timer.timeit(calls) / calls for timer in timers] for _ in range(rounds)]
    return np.min(times, axis=0)


def measure(case, inputs, loops, threads, rounds):
    """The seconds of Tazza, NumPy, numexpr and C, and Tazza's extra memory."""
    a, b, c = (x.reshape(case.shape) for x in inputs)
    out, expected = case.result(a), case.result(a)
    case.numpy(a, b, c, expected)
    sizes = map(ctypes.c_int64, (len(a), a[0].size))
    runs = [
        partial(case.tazza, *map(expr.tensor, (a, b, c, out))),
        partial(case.numpy, a, b, c, out),
        partial(case.numexpr, a, b, c, out),
        partial(loops[case.loop], threads, *sizes, *(x.ctypes for x in (a, b, c, out))),
    ]
    extras = []
    for run in runs:
        out[...] = 0
        extras.append(extra_kilobytes(run))
        np.testing.assert_allclose(out, expected, rtol=1e-4, atol=1e-5)
    return least_seconds([timeit.Timer(run) for run in runs], rounds), extras[0]


def report_large(inputs, loops, threads, rounds):
    expr.set_threads(threads)
    numexpr.set_num_threads(threads)
    count = inputs[0].size
    results = [measure(case, inputs, loops, threads, rounds) for case in CASES]
    rates = [c.traffic * count / seconds for c, (seconds, _) in zip(CASES, results, strict=True)]
    memory = rates[[case.loop for case in CASES].index("multiply_add")][3]
    print(f"\n{count:,} floats, threads: {threads}, in ms")
    print(f"{'':34}  Tazza   NumPy numexpr       C  ratio   GB/s  of C     extra      code")
    ratios = []
    for case, (seconds, extra), rate in zip(CASES, results, rates, strict=True):
        ratios.append(min(seconds[1:3]) / seconds[0])
        times = "".join(f"{1e3 * value:8.2f}" for value in seconds)
        speed = f"{ratios[-1]:7.2f}{rate[0] / 1e9:7.1f}{rate[0] / memory:6.0%}"
        print(f"{case.name:33}{times}{speed}{extra[0]:7} kB{extra[1]:7} kB")
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}")


def report_small(inputs, rounds):
    arrays = dict(zip("abc", (x[:100].reshape(25, 4) for x in inputs), strict=True))
    arrays["out"] = np.zeros_like(arrays["a"])
    tensors = {name: expr.tensor(array) for name, array in arrays.items()}
    print("\n100 floats, built and evaluated from Python, in microseconds")
    print(f"{'':42}  Tazza   NumPy  Tazza / NumPy")
    for code in SMALL:
        lazy = code if code.startswith("out") else f"asarray({code})"
        timers = [
            timeit.Timer(lazy, globals={**tensors, "exp": expr.exp, "asarray": np.asarray}),
            timeit.Timer(code, globals={**arrays, "exp": np.exp}),
        ]
        ours, theirs = least_seconds(timers, 10 * rounds, 200) * 1e6
        print(f"{code:41}{ours:8.2f}{theirs:8.2f}{ours / theirs:8.2f}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--threads", type=int, nargs="*", default=sorted({1, expr.get_threads()}))
    parser.add_argument("--rows", type=int, default=4096, help="of 4096 floats, in each input")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    random = np.random.default_rng(0)
    inputs = [random.standard_normal(options.rows * 4096, np.float32) for _ in "abc"]
    loops = compile_loops()
    for threads in options.threads:
        report_large(inputs, loops, threads, options.rounds)
    report_small(inputs, options.rounds)


if __name__ == "__main__":
    main()
