"""Exports MindIR models with MindSpore, and stores MindSpore's own results beside them.

    python tests/mindir/export.py FOLDER [NAME]...

It needs MindSpore, and not Tazza. A NAME is a network of nets.py, a group of cases.txt or
"weights"; the default is all. Each gives NAME.mindir, and NAME.npz with the inputs and outputs of
its runs. The folders beside this script hold what the releases of their names gave, with the larger
models compressed by gzip.
"""

import argparse
import ast
import importlib
import json
import re
import sys
import tempfile
from pathlib import Path
from unittest import mock

import mindspore as ms
import nets
import numpy as np

# The inputs of the cases: a name's kind of values, and its shape. The sizes in OPEN can be dynamic.
OPEN = {"N": (2, 3), "H": (6, 7), "W": (5, 8), "R": (3, 5), "L": (5, 6)}
INPUTS = {
    "x y": ("normal", "N 4 H W"),
    "z": ("normal", "N 2 4 W H"),
    "s": ("normal", "N L 8"),
    "ids": ("token", "N L"),
    "a b": ("normal", "R 4"),
    "p": ("positive", "R 4"),
    "u": ("unit", "R 4"),
    "h": ("half", "R 4"),
    "i j": ("nonzero", "R 4"),
    "n": ("wide index", "R 4"),
    "t": ("bool", "R 4"),
    "m": ("normal", "4 5"),
    "v": ("normal", "4"),
    "k": ("index", "3"),
}
KINDS = {
    "normal": lambda rng, shape: rng.standard_normal(shape, np.float32),
    "half": lambda rng, shape: rng.standard_normal(shape).astype(np.float16),
    "positive": lambda rng, shape: rng.uniform(0.2, 2, shape).astype(np.float32),
    "unit": lambda rng, shape: rng.uniform(-0.9, 0.9, shape).astype(np.float32),
    "nonzero": lambda rng, shape: rng.choice(np.int32([-7, -4, -2, -1, 1, 2, 3, 6]), shape),
    "token": lambda rng, shape: rng.integers(0, 10, shape, np.int32),
    "index": lambda rng, shape: rng.integers(0, 4, shape, np.int32),
    "wide index": lambda rng, shape: rng.integers(0, 4, shape, np.int64),
    "bool": lambda rng, shape: rng.random(shape) < 0.5,
}
CELL = """
import mindspore as ms
from mindspore import Tensor, mint, nn, ops
from mindspore.mint.nn import functional as F
from mindspore.ops import operations as P
from mindspore.ops.auto_generate import gen_ops_prim as G

def assign(x, index, value):
    x = x * 1
    x[index] = value
    return x

class Cases(nn.Cell):
    def __init__(self):
        super().__init__()
        {layers}

    def construct(self, {inputs}):
        return {results},
"""


def groups():
    """The expressions of each group of cases.txt."""
    found = {}
    for line in Path(__file__).with_name("cases.txt").read_text("utf-8").splitlines():
        if line.startswith("["):
            group = found[line.strip("[]")] = []
        elif line and not line.startswith("#"):
            text = line.replace("«", "LAYER[").replace("»", "]")
            group += map(ast.unparse, ast.parse(f"{text},", mode="eval").body.elts)
    return found


def case_inputs(names, variant):
    values = {}
    for group, (kind, sizes) in INPUTS.items():
        shape = [OPEN[size][variant] if size in OPEN else int(size) for size in sizes.split()]
        for name in group.split():
            values[name] = KINDS[kind](np.random.default_rng(list(name.encode())), shape)
    return [values[name] for name in names]


def cell_of(expressions, dynamic):
    """A cell that returns the expressions, and its inputs. MindSpore reads a cell from its file."""
    layers = []

    class Hoist(ast.NodeTransformer):
        def visit_Subscript(self, node):
            if ast.unparse(node.value) != "LAYER":
                return self.generic_visit(node)
            layers.append(f"self.layer{len(layers)} = {ast.unparse(node.slice)}")
            return ast.Name(f"self.layer{len(layers) - 1}")

    trees = [Hoist().visit(ast.parse(text.split(" is ")[0])) for text in expressions]
    results = ", ".join(map(ast.unparse, trees))
    names = [
        name for name in " ".join(INPUTS).split() if re.search(rf"(?<![\w.]){name}\b", results)
    ]
    source = CELL.format(layers="; ".join(layers), inputs=", ".join(names), results=results)
    module = f"cases_{len(list(Path(sys.path[0]).glob('*.py')))}"
    Path(sys.path[0], f"{module}.py").write_text(source)
    importlib.invalidate_caches()
    cell = importlib.import_module(module).Cases
    return cell, [case_inputs(names, variant) for variant in range(1 + dynamic)]


def randomize(cell, seed):
    """Weights that keep activations near 1, with no zero bias or unit scale to hide a fault."""
    rng = np.random.default_rng(seed)
    for name, weight in cell.parameters_and_names():
        values = rng.standard_normal(weight.shape) / np.sqrt(np.prod(weight.shape[1:]))
        if weight.ndim == 1:
            is_scale = re.search("gamma|var", name)
            values = rng.uniform(0.5, 1.5, weight.shape) if is_scale else values * 0.2
        weight.set_data(ms.Tensor(values, weight.dtype))


def argument(values):
    """What stands for one input in all of the runs."""
    first = values[0]
    if isinstance(first, tuple | list):
        return ms.mutable(type(first)(map(argument, zip(*values, strict=True))))
    if not isinstance(first, np.ndarray):
        return ms.mutable(first)
    if len({value.ndim for value in values}) > 1:
        return ms.Tensor(shape=None, dtype=ms.Tensor(first).dtype)
    sizes = zip(*(value.shape for value in values), strict=True)
    shape = [axis[0] if len(set(axis)) == 1 else None for axis in sizes]
    tensor = ms.Tensor(first.copy())
    return ms.Tensor(shape=shape, dtype=tensor.dtype) if None in shape else tensor


def describe(value, arrays):
    """The value as JSON, with the keys of `arrays` in place of its tensors and numbers."""
    if isinstance(value, tuple | list):
        return {type(value).__name__: [describe(item, arrays) for item in value]}
    if isinstance(value, dict):
        return describe(tuple(value.values()), arrays)
    if value is None:
        return None
    if isinstance(value, float):  # as the graph holds it
        value = np.float32(value)
    key = str(len(arrays))
    arrays[key] = np.array(value.asnumpy() if isinstance(value, ms.Tensor) else value)
    return key


def export(make, runs, stem, labels=()):
    """Writes both files, and gives the cell."""
    cell = make().set_train(False)
    randomize(cell, 1)
    arguments = [argument(values) for values in zip(*runs, strict=True)]
    ms.export(cell, *arguments, file_name=str(stem), file_format="MINDIR")
    Path(f"{stem}.mindir").chmod(0o644)
    arrays, described = {}, []
    for inputs in runs:
        given = describe(inputs, arrays)
        outputs = None if stem.name.startswith("unrun") else cell(*(argument([v]) for v in inputs))
        described.append([given, describe(outputs, arrays)])
    index = json.dumps({"runs": described, "labels": labels})
    np.savez_compressed(f"{stem}.npz", index=index, **arrays)
    return cell


def export_weights(folder):
    """The network "tiny" in the other ways that weights travel."""
    folder.mkdir(exist_ok=True)
    make, runs = nets.SMALL["tiny"]
    cell = export(make, runs, folder / "tiny")
    example = ms.Tensor(runs[0][0])
    key = {"enc_key": b"0123456789abcdef", "enc_mode": "AES-GCM"}
    ms.export(cell, example, file_name=str(folder / "encrypted"), file_format="MINDIR", **key)
    ms.save_checkpoint(cell, str(folder / "tiny.ckpt"))
    ms.save_checkpoint(cell, str(folder / "checked.ckpt"), crc_check=True)
    ms.save_checkpoint(cell, str(folder / "encrypted.ckpt"), **key)
    ms.save_checkpoint(cell, str(folder / "tiny.safetensors"), format="safetensors")
    with mock.patch.object(ms.train.serialization, "TOTAL_SAVE", 0):  # else only from 1 GB up
        ms.export(cell, example, file_name=str(folder / "split"), file_format="MINDIR")
    randomize(cell, 2)
    ms.export(cell, example, file_name=str(folder / "untrained"), file_format="MINDIR")
    for path in folder.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--dynamic", action="store_true", help="leave sizes open in the cases")
    options = parser.parse_args()
    ms.set_context(mode=ms.GRAPH_MODE)
    options.folder.mkdir(parents=True, exist_ok=True)
    networks, cases = nets.SMALL | nets.LARGE, groups()
    with tempfile.TemporaryDirectory() as modules:
        sys.path.insert(0, modules)
        for name in options.names or [*networks, *cases, "weights"]:
            print(name, flush=True)
            if name == "weights":
                export_weights(options.folder / name)
                continue
            dynamic = options.dynamic or name.startswith("dynamic")
            made = networks[name] if name in networks else cell_of(cases[name], dynamic)
            export(*made, options.folder / name, cases.get(name, ()))


if __name__ == "__main__":
    main()
