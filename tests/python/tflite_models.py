"""Writes small TFLite models, and runs them on Tazza and on LiteRT's reference kernels."""

import zlib
from dataclasses import dataclass, field, replace

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from support import assert_close

import tazza

SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6, TANH = 1, 2, 3, 4
_random = np.random.default_rng(0)


def reseed(text):
    _random.bit_generator.state = np.random.PCG64(zlib.crc32(text.encode())).state


@dataclass(eq=False)
class Tensor:
    """`role` is input, constant, variable or result; `data` is an input's or a constant's."""

    dtype: str
    shape: tuple = ()
    scale: object = None
    zero: object = 0
    role: str = "result"
    data: np.ndarray = None
    axis: int = 0
    name: str = None
    open_axes: tuple = ()
    fields: dict = field(default_factory=dict)  # of the schema's Tensor


def draw(dtype, shape, low=None, high=None):
    kind = np.dtype(dtype).kind
    if kind == "b":
        return np.asarray(_random.random(shape) < 0.5)
    if kind == "f":
        low, high = (-2, 2) if low is None else (low, high)
        return np.asarray(_random.uniform(low, high, shape), dtype)
    if low is None:
        small = np.dtype(dtype).itemsize <= 2
        low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if small else (-50, 50)
    return np.asarray(_random.integers(low, high, shape, endpoint=True), dtype)


def feed(data, scale=None, zero=0, wide=False, **more):
    """An input. Numbers of 64 bits become 32, unless `wide`."""
    data = np.asarray(data)
    if data.dtype.name in ("float64", "int64") and not wide:
        data = data.astype("float32" if data.dtype.kind == "f" else "int32")
    return Tensor(data.dtype.name, data.shape, scale, zero, "input", data, **more)


def const(data, *quantization, **more):
    tensor = data if isinstance(data, Tensor) else feed(data, *quantization, **more)
    return replace(tensor, role="constant")


def result(dtype, reach=None):
    """For 8 and 16 bits, quantised at random so that its codes span about -reach to reach."""
    if reach is None or np.dtype(dtype).kind in "fb" or np.dtype(dtype).itemsize > 2:
        return Tensor(dtype)
    info = np.iinfo(dtype)
    scale = float(np.float32(2 * reach * _random.uniform(0.8, 1.3) / (info.max - info.min)))
    if dtype == "int16":
        # Versions of LiteRT differ in whether they divide scales in float32, which shows in 16
        # bits. With few digits, products are exact; `exact_result` makes quotients so.
        fraction, exponent = np.frexp(scale)
        scale = float(np.ldexp(np.round(fraction * 512), exponent - 9))
    middle = (info.min + info.max + 1) // 2
    return Tensor(
        dtype, (), scale, 0 if dtype == "int16" else middle + int(_random.integers(-9, 9))
    )


def exact_result(dtype, reach):
    y = result(dtype, reach)
    return replace(y, scale=2.0 ** np.round(np.log2(y.scale))) if dtype == "int16" else y


def sample(dtype, *shape, reach=2, low=None, high=None):
    like = result(dtype, reach)
    return feed(draw(dtype, shape, low, high), like.scale, like.zero, wide=True)


def like(tensor):
    return Tensor(tensor.dtype, (), tensor.scale, tensor.zero)


def variable(tensor, *shape):
    return replace(like(tensor), shape=shape, role="variable")


@dataclass
class Node:
    op: str
    inputs: list
    outputs: list
    options: object = None
    intermediates: tuple = ()


def options(kind, *values, **named):
    """The schema's KINDOptions, whose fields may be given in its order."""
    return getattr(schema, f"{kind}OptionsT")(*values, **named)


def node(op, inputs, outputs, options=None, intermediates=()):
    """An input that is not a Tensor or None becomes a constant."""
    inputs = [x if x is None or isinstance(x, Tensor) else const(x) for x in inputs]
    return Node(
        op, inputs, outputs if isinstance(outputs, list) else [outputs], options, intermediates
    )


@dataclass
class Graph:
    """By default it takes the tensors that are inputs, and gives the last node's results."""

    nodes: list
    inputs: list = None
    outputs: list = None
    signature: str = None

    def __post_init__(self):
        if self.inputs is None:
            fed = (x for n in self.nodes for x in n.inputs if x and x.role == "input")
            self.inputs = list(dict.fromkeys(fed))
        if self.outputs is None:
            self.outputs = self.nodes[-1].outputs


def _tensor(model, tensor, name):
    made = schema.TensorT(
        list(tensor.shape), getattr(schema.TensorType, tensor.dtype.upper()), 0, tensor.name or name
    )
    made.isVariable = tensor.role == "variable"
    if tensor.open_axes:
        made.shapeSignature = [
            -1 if i in tensor.open_axes else n for i, n in enumerate(tensor.shape)
        ]
    if tensor.scale is not None:
        scales = np.atleast_1d(tensor.scale).astype("float32")
        made.quantization = schema.QuantizationParametersT(
            scale=scales,
            zeroPoint=np.full(len(scales), tensor.zero),
            quantizedDimension=tensor.axis,
        )
    if tensor.role == "constant":
        made.buffer = len(model.buffers)
        model.buffers.append(schema.BufferT(np.frombuffer(tensor.data.tobytes(), np.uint8)))
    vars(made).update(tensor.fields)
    return made


def _operator(model, source, index_of):
    code = getattr(schema.BuiltinOperator, source.op, schema.BuiltinOperator.CUSTOM)
    made = schema.OperatorT(
        len(model.operatorCodes), index_of(source.inputs), index_of(source.outputs)
    )
    custom = source.op if code == schema.BuiltinOperator.CUSTOM else None
    # For these, version 1 lacks options that the tests set, or does not exist.
    version = 2 if source.op in ("DEPTHWISE_CONV_2D", "LSTM", "BROADCAST_TO") else 1
    model.operatorCodes.append(schema.OperatorCodeT(min(code, 127), custom, version, code))
    made.intermediates = index_of(source.intermediates)
    kind = type(source.options).__name__[:-1]
    if isinstance(source.options, bytes):
        made.customOptions = list(source.options)
    elif hasattr(schema.BuiltinOptions, kind):
        made.builtinOptionsType, made.builtinOptions = (
            getattr(schema.BuiltinOptions, kind),
            source.options,
        )
    elif source.options:
        made.builtinOptions2Type, made.builtinOptions2 = (
            getattr(schema.BuiltinOptions2, kind),
            source.options,
        )
    return made


def _subgraph(model, graph):
    known = {}

    def index_of(tensors):
        return [known.setdefault(t, len(known)) if t else -1 for t in tensors]

    made = schema.SubGraphT(inputs=index_of(graph.inputs), outputs=index_of(graph.outputs))
    made.operators = [_operator(model, source, index_of) for source in graph.nodes]
    made.tensors = [_tensor(model, tensor, f"t{i}") for tensor, i in known.items()]
    if graph.signature:
        sides = [
            [schema.TensorMapT(f"{stem}{i}", index) for i, index in enumerate(indices)]
            for stem, indices in (("in", made.inputs), ("out", made.outputs))
        ]
        model.signatureDefs.append(
            schema.SignatureDefT(*sides, graph.signature, len(model.subgraphs))
        )
    return made


def write(*graphs):
    """The bytes of a model, from Graphs, or from one node."""
    model = schema.ModelT(3, [], [], "a test", [schema.BufferT()], signatureDefs=[])
    for graph in graphs:
        model.subgraphs.append(
            _subgraph(model, Graph([graph]) if isinstance(graph, Node) else graph)
        )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def litert(model, kernels=OpResolverType.BUILTIN_REF, **more):
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=kernels, **more)
    interpreter.allocate_tensors()
    return interpreter


def run_litert(interpreter, arrays):
    ports = interpreter.get_input_details()
    for port, array in zip(ports, arrays, strict=True):
        if tuple(port["shape"]) != array.shape:
            interpreter.resize_tensor_input(port["index"], array.shape, strict=True)
            interpreter.allocate_tensors()
    for port, array in zip(ports, arrays, strict=True):
        interpreter.set_tensor(port["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]


def run(session, arrays):
    names = [port.name for port in session.get_inputs()]
    return session.run(None, dict(zip(names, arrays, strict=True)))


def inputs_of(graph):
    return [x.data for x in (Graph([graph]) if isinstance(graph, Node) else graph).inputs]


def check(*graphs, calls=None, tolerance=1e-5, steps=0):
    """Compares with LiteRT, by default and on `ref`; integers may be off by `steps`.

    `calls` lists the inputs of consecutive runs, and defaults to one run on the graph's own.
    """
    model = write(*graphs)
    peer = litert(model)
    sessions = [tazza.InferenceSession(model, threads=1, backends=b) for b in (None, "ref")]
    for arrays in calls or [inputs_of(graphs[0])]:
        expected = run_litert(peer, arrays)
        for session in sessions:
            for found, wanted in zip(run(session, arrays), expected, strict=True):
                if steps and wanted.dtype.kind in "iu":
                    assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
                    assert np.abs(found.astype(int) - wanted).max() <= steps
                else:
                    assert_close(found, wanted, tolerance)
    return model
