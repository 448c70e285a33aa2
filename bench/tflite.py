"""Times Tazza beside LiteRT with XNNPACK on TFLite models, at one thread.

Each model is a folder with model.tflite, in/N.npy and out/N.npy. Both engines are called from
Python, with their inputs set and their outputs fetched, and take turns in short rounds. An
engine's time is the median of its best round.

ratio = LiteRT's time / Tazza's, so above 1 Tazza is faster. A model whose results are wrong has no
ratio, and makes the exit status 1. A model counts as an integer one if its convolutions and
products take integers; one with only its weights quantised counts as float.
"""

from __future__ import annotations

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

import tazza

Run = Callable[[], list[np.ndarray]]
PRODUCTS = {
    schema.BuiltinOperator.CONV_2D,
    schema.BuiltinOperator.DEPTHWISE_CONV_2D,
    schema.BuiltinOperator.FULLY_CONNECTED,
}


def arrays(folder: Path) -> list[np.ndarray]:
    return [np.load(file) for file in sorted(folder.glob("*.npy"), key=lambda f: int(f.stem))]


def is_integer(model: bytes) -> bool:
    root = schema.Model.GetRootAs(model)
    graph = root.Subgraphs(0)
    for op in map(graph.Operators, range(graph.OperatorsLength())):
        code = root.OperatorCodes(op.OpcodeIndex())
        if max(code.BuiltinCode(), code.DeprecatedBuiltinCode()) in PRODUCTS:
            return bool(graph.Tensors(op.Inputs(0)).Type() != schema.TensorType.FLOAT32)
    return False


def mended(model: bytes) -> bytes:
    """LiteRT refuses a bias whose scales claim to run along an axis that it does not have."""
    data = bytearray(model)
    graph = schema.Model.GetRootAs(data).Subgraphs(0)
    for tensor in map(graph.Tensors, range(graph.TensorsLength())):
        scales = tensor.Quantization()
        if scales and tensor.ShapeLength() == 1 and scales.QuantizedDimension():
            data[scales._tab.Pos + scales._tab.Offset(16)] = 0
    return bytes(data)


def open_litert(model: bytes, inputs: list[np.ndarray]) -> Run:
    interpreter = Interpreter(model_content=mended(model), num_threads=1)
    interpreter.allocate_tensors()
    feeds = [(p["index"], x) for p, x in zip(interpreter.get_input_details(), inputs, strict=True)]
    outputs = [port["index"] for port in interpreter.get_output_details()]

    def run() -> list[np.ndarray]:
        for index, array in feeds:
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return run


def open_tazza(model: bytes, inputs: list[np.ndarray]) -> Run:
    session = tazza.InferenceSession(model, threads=1)
    feeds = {port.name: x for port, x in zip(session.get_inputs(), inputs, strict=True)}
    return lambda: session.run(None, feeds)


def is_right(folder: Path, results: list[np.ndarray]) -> bool:
    file = folder / "tolerance"
    for found, expected in zip(results, arrays(folder / "out"), strict=True):
        share = float(file.read_text()) if file.exists() else 1e-4 * (expected.dtype.kind == "f")
        wide = expected.astype(np.float64)
        if found.shape != wide.shape or np.abs(found - wide).max() > share * np.abs(wide).max():
            return False
    return True


def median_time(run: Run, seconds: float) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="*", type=Path, help="default: $TAZZA_SHARED's models")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.05, help="of each engine's round")
    arguments = parser.parse_args()
    shared = Path(os.environ.get("TAZZA_SHARED", "../shared"), "tflite/models")
    folders = arguments.folders or sorted(f.parent for f in shared.glob("*/model.tflite"))
    if not folders:
        parser.error(f"{shared} holds no models; name their folders")

    ratios: dict[str, list[float]] = {"float": [], "integer": []}
    print(f"{'model':28}{'kind':9}{'LiteRT µs':>11}{'Tazza µs':>11}{'ratio':>7}")
    for folder in folders:
        model, inputs = (folder / "model.tflite").read_bytes(), arrays(folder / "in")
        kind = "integer" if is_integer(model) else "float"
        runs = open_litert(model, inputs), open_tazza(model, inputs)
        if not is_right(folder, runs[1]()):
            print(f"{folder.name:28}{kind:9}wrong results")
            continue
        rounds = [
            [median_time(run, arguments.seconds) for run in runs] for _ in range(arguments.rounds)
        ]
        theirs, ours = np.min(rounds, axis=0) * 1e6
        ratios[kind].append(theirs / ours)
        print(f"{folder.name:28}{kind:9}{theirs:11.1f}{ours:11.1f}{theirs / ours:7.2f}", flush=True)
    for kind, found in ratios.items():
        if found:
            mean = statistics.geometric_mean(found)
            print(f"geometric mean of {len(found)} {kind} models: {mean:.2f}")
    return int(sum(map(len, ratios.values())) < len(folders))


if __name__ == "__main__":
    sys.exit(main())
