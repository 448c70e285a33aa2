"""The cases of the onnx package's backend test suite that need no download, and converting."""

import functools
import os
import pickle
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import DATA_DIR, load_model_tests
from onnx.backend.test.runner import Runner
from support import BUILD, COMMAND, source_of

CACHE = BUILD / f"onnx-{onnx.__version__}-node-cases.pickle"
LINES = Path(__file__).with_name("onnx_suite_failures.txt").read_text().splitlines()
FAILURES = dict(line.split(": ", 1) for line in LINES if line and not line.startswith("#"))


@dataclass
class Case:
    name: str
    model: bytes
    data_sets: list  # of (inputs, expected outputs)
    rtol: float
    atol: float

    def check(self, outputs, expected):
        """The suite's own comparison, which cannot walk a sequence that holds a scalar."""
        assert len(outputs) == len(expected)
        for output, wanted in zip(outputs, expected, strict=True):
            if isinstance(wanted, list):
                assert isinstance(output, list)
                self.check(output, wanted)
            else:
                Runner.assert_similar_outputs([wanted], [output], self.rtol, self.atol)


def as_arrays(values):
    return [numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else v for v in values]


@functools.cache
def node_cases():
    """These are generated, which takes seconds, so they are kept in the build folder."""
    if CACHE.exists():
        return pickle.loads(CACHE.read_bytes())
    with np.errstate(all="ignore"):
        tests = load_model_tests(kind="node")
    cases = [
        Case(
            test.name,
            test.model.SerializeToString(),
            [(as_arrays(inputs), as_arrays(outputs)) for inputs, outputs in test.data_sets],
            test.rtol,
            test.atol,
        )
        for test in tests
    ]
    CACHE.parent.mkdir(exist_ok=True)
    unfinished = CACHE.with_suffix(f".{os.getpid()}.part")
    unfinished.write_bytes(pickle.dumps(cases))
    unfinished.replace(CACHE)
    return cases


def read_values(folder, prefix, ports):
    values = []
    for index in range(len(list(folder.glob(f"{prefix}_*.pb")))):
        content = (folder / f"{prefix}_{index}.pb").read_bytes()
        if ports[index].type.HasField("sequence_type"):
            values.append(numpy_helper.to_list(onnx.SequenceProto.FromString(content)))
        else:
            values.append(numpy_helper.to_array(onnx.TensorProto.FromString(content)))
    return values


def folder_case(folder, rtol=1e-3, atol=1e-7):
    """A case from a folder in ONNX's test-data layout."""
    content = (folder / "model.onnx").read_bytes()
    graph = onnx.load_from_string(content).graph
    data_sets = [
        (read_values(data, "input", graph.input), read_values(data, "output", graph.output))
        for data in sorted(folder.glob("test_data_set_*"))
    ]
    return Case(folder.name, content, data_sets, rtol, atol)


def light_case(test):
    """A classic network whose weights are one repeated number."""
    path = Path(DATA_DIR) / "light" / Path(test.url).name
    graph = onnx.load(path).graph
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [
        Runner.generate_dummy_data(port, name=test.model_name)
        for port in graph.input
        if port.name not in weights
    ]
    expected = as_arrays([onnx.load_tensor(path.with_name(f"{path.stem}_output_0.pb"))])
    return Case(test.name, path.read_bytes(), [(inputs, expected)], test.rtol, test.atol)


def stored_tests():
    kinds = [path.name for path in Path(DATA_DIR).iterdir() if path.name not in ("light", "node")]
    tests = [test for kind in kinds for test in load_model_tests(kind=kind)]
    offline = [test for test in tests if test.model_dir or "/data/light/" in test.url]
    return sorted(offline, key=lambda test: test.name)


def stored_case(test):
    if test.model_dir:
        return folder_case(Path(test.model_dir), test.rtol, test.atol)
    return light_case(test)


def convert(source, target):
    return subprocess.run([COMMAND, "convert", source, target], capture_output=True, text=True)


def converted(model):
    """What `tazza convert` makes of a model, which ONNX's checker must accept."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        path.write_bytes(source_of(model))
        assert convert(path, path).stderr == ""
        result = onnx.load(path)
    onnx.checker.check_model(result, full_check=True)
    return result
