"""Writes MindIR as MindSpore 1.6 and before did, from the numbers of its fields."""

import struct

import numpy as np

TYPES = {"float32": 1, "int32": 6, "int64": 7, "bool": 9}


def varint(number):
    number &= 2**64 - 1
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


def field(number, *values):
    encoded = b""
    for value in values:
        if isinstance(value, float):
            encoded += varint(number << 3 | 5) + struct.pack("<f", value)
        elif isinstance(value, int):
            encoded += varint(number << 3) + varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            encoded += varint(number << 3 | 2) + varint(len(data)) + data
    return encoded


def shape_of(array):
    return field(1, *array.shape) + field(2, TYPES[array.dtype.name])


def spell(value, numbers):
    if isinstance(value, tuple):
        return f"Tuple[{''.join(spell(item, numbers) for item in value)}],"
    numbers.append(value)
    return f"value{len(numbers)},"


def attribute(name, value):
    if isinstance(value, np.ndarray):
        body, layout = field(12, shape_of(value) + field(9, value.tobytes())), "tensor:value0"
    elif isinstance(value, np.dtype):
        body, layout = field(12, field(2, TYPES[value.name])), "type:value0"
    elif isinstance(value, tuple):
        numbers = []
        layout = f"scalar:{spell(value, numbers)}"
        body = field(10, *numbers) + field(16, 7)
    else:
        number, kind = {float: (2, 1), int: (3, 7), bool: (3, 9), str: (5, 8)}[type(value)]
        body, layout = field(number, value) + field(16, kind), "scalar:value0"
    return field(1, name) + body + field(15, layout)


def node(output, op, *inputs, **attributes):
    body = field(1, *inputs) + field(2, output) + field(4, op)
    return field(1, body + field(5, *(attribute(*pair) for pair in attributes.items())))


def constant(output, value):
    return node(output, "Constant", value=value)


def parameter(name, array, stored=True):
    return field(3, shape_of(array) + field(7, name) + (field(9, array.tobytes()) * stored))


def graph(name, inputs, parts, output):
    """`inputs` maps names to arrays like those that it takes, or to None."""
    ports = [field(1, k) + (b"" if x is None else field(2, shape_of(x))) for k, x in inputs.items()]
    return field(2, name) + b"".join(parts) + field(5, *ports) + field(6, field(1, output))


def model(main, *functions):
    header = field(1, "0.1.0") + field(2, "MindSpore") + field(5, "1.5.0")
    return header + field(7, main) + field(8, *functions)


def checkpoint(arrays, piece=1 << 20):
    """A tensor of more than `piece` bytes is saved in several entries."""
    entries = []
    for name, array in arrays.items():
        header = field(1, *(array.shape or [0])) + field(2, array.dtype.name.capitalize())
        for at in range(0, array.nbytes, piece):
            entries += [field(1, name) + field(2, header + field(3, array.tobytes()[at:][:piece]))]
    return field(1, *entries)
