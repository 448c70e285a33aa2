"""Writes the seeds that record.py does not, in $TAZZA_FUZZ_SEEDS: a folder for each target."""

import gzip
import io
import json
import struct
from pathlib import Path

import caffe2_seeds
import mindir_seeds
import numpy as np
import pattern_seeds
from onnx import helper, numpy_helper
from record import keep, keep_onnx

MINDIR = Path(__file__).parents[1] / "mindir"
NUMBERS = np.arange(6).reshape(3, 2)


def saved(save, *arguments, **keywords):
    file = io.BytesIO()
    save(file, *arguments, **keywords)
    return file.getvalue()


def npy():
    for dtype in "? u1 >i2 <i8 <f2 >f4 <f8 >c8 S3 >U2 <U1".split():
        array = NUMBERS.astype(dtype)
        for shaped in (array, np.asfortranarray(array), array[:0], array[0, 0, ...]):
            yield saved(np.save, shaped)
    for version in (2, 3):
        yield saved(np.lib.format.write_array, NUMBERS, (version, 0))
    yield saved(np.savez, x=NUMBERS, y=NUMBERS.T)
    yield saved(np.savez_compressed, NUMBERS)


def idx():
    for code, dtype in {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}.items():
        for array in (NUMBERS, NUMBERS.ravel(), NUMBERS[:, None]):
            header = struct.pack(f">2xBB{array.ndim}I", code, array.ndim, *array.shape)
            yield header + array.astype(dtype).tobytes()
    yield gzip.compress(header + array.astype(dtype).tobytes(), mtime=0)


def safetensors():
    yield (MINDIR / "2.10/weights/tiny.safetensors").read_bytes()
    for dtype, size in {"BOOL": 1, "F8_E5M2": 1, "BF16": 2, "I32": 4, "F64": 8}.items():
        entries = {
            "__metadata__": {"note": 'a "\u00e9\U0001f600"\n'},
            "a": {"dtype": dtype, "shape": [3, 2], "data_offsets": [0, 6 * size]},
            "b\u20ac": {"dtype": "U8", "shape": [], "data_offsets": [6 * size, 6 * size + 1]},
        }
        header = json.dumps(entries).encode()
        yield struct.pack("<Q", len(header)) + header + bytes(6 * size + 1)


def onnx():
    """Files of one value."""
    tensor = numpy_helper.from_array(NUMBERS)
    values = [
        tensor,
        helper.make_tensor("text", tensor.STRING, [2], [b"a", b""]),
        helper.make_tensor("narrow", tensor.INT4, [3], [1, -2, 3]),
        numpy_helper.from_list([NUMBERS, NUMBERS.T]),
        numpy_helper.from_dict({1: NUMBERS}),
        numpy_helper.from_optional([NUMBERS]),
    ]
    return [value.SerializeToString() for value in values]


def ckpt():
    return [path.read_bytes() for path in sorted(MINDIR.glob("*/weights/*.ckpt"))]


if __name__ == "__main__":
    for make in (npy, idx, safetensors, onnx, ckpt, caffe2_seeds.minidb):
        for content in make():
            keep(make.__name__, content)
    for model in pattern_seeds.models():
        keep_onnx(model.SerializeToString(), {})
    for content, kind in mindir_seeds.models():
        keep("mindir", content, kind)
    for net in caffe2_seeds.nets():
        keep("caffe2", net.SerializeToString())
        keep("caffe2_text", str(net).encode())
