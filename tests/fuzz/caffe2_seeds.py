"""A small net for each Caffe2 operator, from its example, and for each gradient; and minidbs."""

import ast
import re
import struct
import sys
from pathlib import Path

import numpy as np
from google.protobuf import text_format

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "tests/python"))

from caffe2_gradients import CASES  # noqa: E402
from caffe2_nets import Net  # noqa: E402

import tazza  # noqa: E402
from tazza.caffe2 import caffe2_pb2, core, utils, workspace  # noqa: E402

MANUAL = (ROOT / "docs/caffe2-operators.md").read_text()
ENTRIES = dict(re.findall(r"\n## (\w+)\n\n```text\n(.*?)```", MANUAL, re.DOTALL))
TYPES = {"float32": 1, "int32": 2, "object": 4, "bool": 5, "int64": 10, "float64": 13}
NUMBERS = np.arange(6).reshape(3, 2)


def filler(name, value):
    """Operators that make an array, or an Int8 blob from its codes, scale and zero point."""
    if isinstance(value, tuple):
        codes, scale, zero = value
        kind, values = ("", codes.tobytes()) if codes.itemsize == 1 else ("Int", codes.ravel())
        given = {"shape": codes.shape, "Y_scale": float(scale), "Y_zero_point": zero}
        return [core.CreateOperator(f"Int8Given{kind}TensorFill", [], name, values=values, **given)]
    array = np.asarray(value)
    number = TYPES.get(array.dtype.name)
    if not number:
        op, to = ("FloatToHalf", 12) if array.dtype == np.float16 else ("Cast", 6)
        cast = core.CreateOperator(op, f"{name}'", name, to=to)
        return [*filler(f"{name}'", np.float32(array)), cast]
    given = {"shape": list(array.shape), "dtype": TYPES[array.dtype.name]}
    return [
        core.CreateOperator("GivenTensorFill", [], name, values=array.ravel().tolist(), **given)
    ]


def example(entry):
    """The values of its inputs, and its operators."""
    feeds, ops = {}, []
    names = {**vars(np), "Int8": lambda *parts: parts}
    for statement in ast.parse(entry.split("\nExample\n")[1].replace("\n  ", "\n")[2:]).body:
        if isinstance(statement, ast.Expr):
            continue
        if getattr(getattr(statement.value, "func", None), "id", None) in ENTRIES:
            ops += text_format.Parse(Net(ast.unparse(statement)).text, caffe2_pb2.NetDef()).op
        else:
            blob = statement.targets[0].id
            feeds.setdefault(blob, eval(ast.unparse(statement.value), names | feeds))
    return feeds, ops


def net_of(feeds, ops):
    return caffe2_pb2.NetDef(op=[op for pair in feeds.items() for op in filler(*pair)] + ops)


def is_read(net):
    try:
        tazza.InferenceSession(net.SerializeToString(), threads=1, backends="ref")
    except tazza.Error:
        return False
    return True


def spell_defaults(entry, feeds, ops):
    """A mutation can change an argument that is there, but would never think of its name."""
    op = ops[-1]
    for name, kind, value in re.findall(r"\n  (\w+): (int|bool|float) = (-?[\d.e-]+)\b", entry):
        if all(arg.name != name for arg in op.arg):
            op.arg.append(utils.MakeArgument(name, (float if kind == "float" else int)(value)))
            if not is_read(net_of(feeds, ops)):
                del op.arg[-1]


def with_gradient(op, inputs, outputs, of, _, arguments):
    feeds = {f"x{i}": x for i, x in enumerate(inputs)}
    names = [f"y{i}" for i in range(outputs)] if isinstance(outputs, int) else outputs
    ops = [core.CreateOperator(op, list(feeds), names, **arguments)]
    seeds = {core.BlobReference(names[i]): None for i in of}
    return feeds, ops + core.GradientRegistry.GetBackwardPass(ops, seeds)[0]


def nets():
    """Each with all of its inputs filled, and with the first one left to be fed."""
    cases = [with_gradient(*case) for case in CASES]
    for entry in ENTRIES.values():
        if "Only a workspace" not in entry:
            cases.append(example(entry))
            spell_defaults(entry, *cases[-1])
    for feeds, ops in cases:
        yield net_of(feeds, ops)
        yield net_of(dict(list(feeds.items())[1:]), ops)


def minidb():
    def record(key, value):
        return struct.pack("<ii", len(key), len(value)) + key + value

    def saved(name):
        return record(name.encode(), workspace.SerializeBlob(name))

    def tensor(**fields):
        return caffe2_pb2.TensorProto(dims=[3, 2], **fields)

    def blob(part):
        whole = caffe2_pb2.BlobProto(type="Tensor", tensor=part)
        return record(b"x#%0", whole.SerializeToString())

    tensors = [utils.NumpyArrayToCaffe2Tensor(NUMBERS.astype(t)) for t in "i4 i8 f4 f8".split()]
    tensors += [
        *(tensor(data_type=number, int32_data=NUMBERS.ravel()) for number in (5, 7, 9, 12)),
        *(tensor(data_type=number, byte_data=bytes(6)) for number in (3, 5, 6)),
        tensor(data_type=4, string_data=[b"", b"a", b"bc"] * 2),
        tensor(data_type=1, data_format=1, raw_data=bytes(12)),
    ]
    for whole in tensors:
        yield blob(whole)
        yield record(b"k", caffe2_pb2.TensorProtos(protos=[whole]).SerializeToString()) * 2
    halves = [{"begin": 3, "end": 6}, {"begin": 0, "end": 3}]
    for fields in ({"float_data": [1, 2, 3]}, {"data_type": 4, "string_data": [b"a"] * 3}):
        yield b"".join(blob(tensor(segment=half, **fields)) for half in halves)
    workspace.FeedBlob("codes", workspace.Int8Tensor(NUMBERS.astype("u1"), 0.5, 3))
    workspace.FeedBlob("text", "a note")
    workspace.RunOperatorOnce(core.CreateOperator("CreateMutex", [], "mutex"))
    yield from map(saved, ("codes", "text", "mutex"))
    source = b"\x12\x04a.db\x1a\x06minidb"
    yield record(b"r", caffe2_pb2.BlobProto(type="DBReader", content=source).SerializeToString())
