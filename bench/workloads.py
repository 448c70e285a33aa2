"""What versus.py runs: a benchmark graph, perhaps on other shapes, or a folder of test data."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import numpy as np
import onnx
from onnx import numpy_helper

Feeds = dict[str, np.ndarray]

# The graphs' tables of positions end here.
LONGEST_TEXT = 512
LONGEST_PAST = 1023
LENGTHS = 40  # more than a session keeps plans for


@dataclass(frozen=True)
class Workload:
    file: Path
    inputs: list[Feeds]
    tolerance: float | None = None
    is_quantized: bool = False


def from_folder(folder: Path) -> Workload:
    graph = onnx.load(folder / "model.onnx", load_external_data=False).graph
    constants = {tensor.name for tensor in graph.initializer}
    names = [value.name for value in graph.input if value.name not in constants]
    feeds = {
        name: numpy_helper.to_array(onnx.load_tensor(folder / f"test_data_set_0/input_{i}.pb"))
        for i, name in enumerate(names)
    }
    file = folder / "tolerance"
    tolerance = float(file.read_text()) if file.exists() else None
    return Workload(folder / "model.onnx", [feeds], tolerance)


def resample(array: np.ndarray, axis: int, size: int) -> np.ndarray:
    return array.take(np.arange(size) * array.shape[axis] // size, axis)


def stretched(feeds: Feeds, factor: float) -> Feeds:
    """With `factor` times the image's area, the text's length or the cache's."""
    if "input" in feeds:
        image = feeds["input"]
        for axis in range(2, image.ndim):
            image = resample(image, axis, round(image.shape[axis] * factor**0.5))
        return {"input": image}
    if "position_ids" not in feeds:
        length = min(round(feeds["input_ids"].shape[1] * factor), LONGEST_TEXT)
        return {name: resample(array, 1, length) for name, array in feeds.items()}
    past = min(round(int(feeds["position_ids"][0, 0]) * factor), LONGEST_PAST)
    return {
        "input_ids": feeds["input_ids"],
        "attention_mask": np.ones((1, past + 1), np.int64),
        "position_ids": np.full((1, 1), past, np.int64),
    } | {name: resample(array, 2, past) for name, array in feeds.items() if array.ndim == 4}


def with_open_image(file: Path) -> Path:
    """A copy of the graph that takes images of any size."""
    model, copy = onnx.load(file), file.with_stem(f"{file.stem}_open")
    for dim, name in zip(model.graph.input[0].type.tensor_type.shape.dim[2:], "hw", strict=True):
        dim.dim_param = name
    del model.graph.value_info[:]
    onnx.save(model, copy)
    return copy


def from_graph(graphs: ModuleType, name: str, batch: int, stretch: float, vary: bool) -> Workload:
    factors = [stretch * (1 - i / 128) for i in range(LENGTHS)] if vary else [stretch] * 2
    inputs = [graphs.feeds(name, i % 2) for i in range(len(factors))]
    file = graphs.path(name)
    if factors != [1, 1]:
        file = with_open_image(file) if "input" in inputs[0] else file
        inputs = list(map(stretched, inputs, factors))
    inputs = [{key: x.repeat(batch, axis=0) for key, x in feeds.items()} for feeds in inputs]
    return Workload(file, inputs, is_quantized=bool(graphs.GRAPHS[name].quantize))
