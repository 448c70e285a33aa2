"""Shape inference: how exact it is beside ONNX's and ONNX Runtime's, and how its time grows.

    python bench/shapes.py [--real] [NAME...]     exactness on the benchmark graphs
    python bench/shapes.py --time                 time on graphs of up to 100,000 nodes

A tensor counts as exact if each dimension is a number or an expression over the inputs' symbols,
and all of them match runs of ONNX Runtime at two sets of sizes.
"""

from __future__ import annotations

import argparse
import time
from collections import Counter
from collections.abc import Callable, Sequence

import graphs
import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

from tazza import _core
from tazza.abstract import Dim, analyze

Shapes = dict[str, Sequence[Dim] | None]
Sizes = dict[str, int]

REAL = "Xenova/all-MiniLM-L6-v2"
PICTURES = ("resnet50", "mobilenet_v2", "resnet50_int8")
SIZES: list[Sizes] = [
    {"batch": 2, "sequence": 5, "past": 3, "total": 8, "height": 67, "width": 45},
    {"batch": 1, "sequence": 1, "past": 6, "total": 7, "height": 32, "width": 98},
]
for _sizes in SIZES:
    _sizes.update(batch_size=_sizes["batch"], sequence_length=_sizes["sequence"])


def load(name: str) -> onnx.ModelProto:
    """Without the file's own annotations, so that each tool has to find every shape."""
    if name == REAL:
        from huggingface_hub import hf_hub_download

        model = onnx.load(hf_hub_download(REAL, "onnx/model.onnx"))
    else:
        model = onnx.load(graphs.path(name))
    del model.graph.value_info[:]
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    if name in PICTURES:
        dims = model.graph.input[0].type.tensor_type.shape.dim
        dims[2].dim_param, dims[3].dim_param = "height", "width"
    return model


def dims_of(value: onnx.ValueInfoProto) -> list[Dim] | None:
    if not value.type.tensor_type.HasField("shape"):
        return None
    dims = value.type.tensor_type.shape.dim
    return [d.dim_value if d.HasField("dim_value") else d.dim_param or None for d in dims]


def annotations(model: onnx.ModelProto) -> Shapes:
    return {v.name: dims_of(v) for v in [*model.graph.value_info, *model.graph.output]}


def by_tazza(model: onnx.ModelProto) -> Shapes:
    return {name: value.shape for name, value in analyze(model.SerializeToString()).values.items()}


def by_onnx(model: onnx.ModelProto) -> Shapes:
    return annotations(onnx.shape_inference.infer_shapes(model, data_prop=True))


def by_onnxruntime(model: onnx.ModelProto) -> Shapes:
    from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

    return annotations(SymbolicShapeInference.infer_shapes(model, auto_merge=True))


def evaluate(dims: Sequence[Dim] | None, sizes: Sizes) -> tuple[int, ...] | None:
    """None if a dimension is unknown, or is a name that the tool made up."""
    functions = {"floor": np.floor, "ceiling": np.ceil, "Min": min, "Max": max}
    if dims is None or None in dims:
        return None
    try:
        return tuple(int(eval(str(dim), functions, sizes)) for dim in dims)
    except NameError:
        return None


def real_shapes(model: onnx.ModelProto, names: list[str]) -> list[dict[str, tuple[int, ...]]]:
    exposed = onnx.ModelProto()
    exposed.CopyFrom(model)
    del exposed.graph.output[:]
    exposed.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(exposed.SerializeToString(), options)
    runs = []
    for sizes in SIZES:
        feeds = {
            port.name: np.ones(
                evaluate(dims_of(port), sizes) or (),
                helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type),
            )
            for port in model.graph.input
        }
        runs.append({n: v.shape for n, v in zip(names, session.run(None, feeds), strict=True)})
    return runs


def score(shapes: Shapes, runs: list[dict[str, tuple[int, ...]]]) -> Counter[str]:
    verdicts: Counter[str] = Counter()
    for name in runs[0]:
        found = [evaluate(shapes.get(name), sizes) for sizes in SIZES]
        right = found == [run[name] for run in runs]
        verdicts["exact" if right else "open" if None in found else "wrong"] += 1
    return verdicts


def compare(names: list[str]) -> bool:
    tools: list[Callable[[onnx.ModelProto], Shapes]] = [by_tazza, by_onnx, by_onnxruntime]
    print("| Graph | Tensors | Tazza | onnx.shape_inference | ONNX Runtime, symbolic |")
    print("| --- | --- | --- | --- | --- |")
    all_exact = True
    for name in names:
        model = load(name)
        tensors = [out for n in model.graph.node if n.op_type != "Constant" for out in n.output]
        runs, cells = real_shapes(model, tensors), []
        for tool in tools:
            try:
                verdicts = score(tool(model), runs)
            except Exception as error:
                if tool is by_tazza:
                    raise
                cells.append(f"fails ({type(error).__name__})")
                continue
            wrong = f", {verdicts['wrong']} wrong" if verdicts["wrong"] else ""
            cells.append(f"{verdicts['exact']}{wrong}")
            all_exact &= tool is not by_tazza or verdicts["exact"] == len(tensors)
        print(f"| {name} | {len(tensors)} | {' | '.join(cells)} |", flush=True)
    return all_exact


def chain(count: int) -> bytes:
    """Blocks of ten nodes that split a tensor into heads, by its run-time shape, and merge it."""
    nodes, x = [], "x"
    for block in range(count // 10):
        steps = [
            ("Shape", [x], {}),
            ("Gather", ["0", "leading"], {}),
            ("Concat", ["1", "heads"], {"axis": 0}),
            ("Reshape", [x, "2"], {}),
            ("Transpose", ["3"], {"perm": [0, 2, 1, 3]}),
            ("Softmax", ["4"], {}),
            ("Transpose", ["5"], {"perm": [0, 2, 1, 3]}),
            ("Reshape", ["6", "0"], {}),
            ("MatMul", ["7", "w"], {}),
            ("Add", ["8", x], {}),
        ]
        for i, (kind, inputs, attrs) in enumerate(steps):
            names = [f"{block}.{name}" if name.isdigit() else name for name in inputs]
            nodes.append(helper.make_node(kind, names, [f"{block}.{i}"], **attrs))
        x = f"{block}.9"
    stored = {"leading": [0, 1], "heads": [4, -1], "w": np.eye(16, dtype=np.float32)}
    graph = helper.make_graph(
        nodes,
        "chain",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["batch", "sequence", 16])],
        [helper.make_empty_tensor_value_info(x)],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in stored.items()],
    )
    return bytes(graphs.as_model(graph).SerializeToString())


def time_loading() -> None:
    print("| Nodes | Reading and inferring | For each node |\n| --- | --- | --- |")
    for count in (1_000, 10_000, 100_000):
        content, best = chain(count), float("inf")
        for _ in range(5):
            start = time.process_time()
            _core.read_model(content, {})
            best = min(best, time.process_time() - start)
        print(f"| {count:,} | {best * 1e3:.1f} ms | {best / count * 1e6:.1f} µs |")


def main() -> int:
    parser = argparse.ArgumentParser(description="Measures shape inference.")
    parser.add_argument("names", metavar="NAME", nargs="*", help=", ".join(graphs.GRAPHS))
    parser.add_argument("--real", action="store_true", help=f"also download and check {REAL}")
    parser.add_argument("--time", action="store_true", help="measure time instead")
    args = parser.parse_args()
    if args.time:
        time_loading()
        return 0
    return int(not compare((args.names or list(graphs.GRAPHS)) + [REAL] * args.real))


if __name__ == "__main__":
    raise SystemExit(main())
