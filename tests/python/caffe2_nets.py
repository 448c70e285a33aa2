"""Caffe2 nets for tests: written in a few lines of Python, or read from the outside cases."""

import ast
import tarfile
from urllib.parse import unquote

import numpy as np

import tazza


class Net:
    """Operators, each a line like `Y, old = Reshape(X, shape=[2, -1])`, as a NetDef in text."""

    def __init__(self, code, inputs=(), outputs=(), seed=None):
        self.statements = ast.parse(code).body
        self.text = "".join(f"op {{ {operator(s)} }}\n" for s in self.statements)
        self.text += "".join(f'external_input: "{name}"\n' for name in inputs)
        self.text += "".join(f'external_output: "{name}"\n' for name in outputs)
        if seed is not None:
            self.text += f"device_option {{ random_seed: {seed} }}\n"

    def __bytes__(self):
        return self.text.encode()

    def save(self, path):
        path.write_text(self.text)
        return path

    def session(self, weights=None, **keywords):
        return tazza.InferenceSession(bytes(self), weights=weights and bytes(weights), **keywords)


def operands(statement):
    """The names of the inputs and of the outputs."""
    target = statement.targets[0]
    outputs = target.elts if isinstance(target, (ast.Tuple, ast.List)) else [target]
    return [name.id for name in statement.value.args], [name.id for name in outputs]


def operator(statement):
    inputs, outputs = operands(statement)
    fields = [f'type: "{statement.value.func.id}"']
    fields += [f'input: "{name}"' for name in inputs] + [f'output: "{name}"' for name in outputs]
    for keyword in statement.value.keywords:
        value = eval(ast.unparse(keyword.value), {"Net": Net, **vars(np)})
        fields.append(f'arg {{ name: "{keyword.arg}" {argument(value)} }}')
    return " ".join(fields)


def argument(value):
    if isinstance(value, Net):
        return f'n {{ name: "net{id(value)}" {value.text} }}'
    if isinstance(value, np.ndarray):
        value = value.ravel().tolist()
    if isinstance(value, (list, tuple)):
        plural = {"f": "floats", "i": "ints", "s": "strings"}
        return " ".join(plural[text[0]] + text[1:] for text in map(argument, value))
    if isinstance(value, (str, bytes)):
        data = value.encode() if isinstance(value, str) else value
        return 's: "' + "".join(f"\\{byte:03o}" for byte in data) + '"'
    return f"f: {float(value)!r}" if isinstance(value, (float, np.floating)) else f"i: {int(value)}"


def fills(**arrays):
    """An init net of float32 weights."""
    return Net(
        "\n".join(
            f"{name} = GivenTensorFill(shape={list(a.shape)}, values={a.ravel().tolist()})"
            for name, a in arrays.items()
        )
    )


def run(session, feeds):
    """The outputs by name. Feeds that are no input of the session are left out."""
    ports = session.get_inputs() + session.get_overridable_initializers()
    results = session.run(None, {p.name: feeds[p.name] for p in ports if p.name in feeds})
    return {port.name: result for port, result in zip(session.get_outputs(), results, strict=True)}


def unpack_cases(shared, folder):
    with tarfile.open(shared / "caffe2/cases.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "cases"


def arrays(folder):
    return {unquote(path.stem): np.load(path) for path in folder.glob("*.npy")}


def assert_matches(got, want, name="", atol=1e-4):
    assert got.shape == want.shape, name
    if want.dtype.kind in "SO":
        assert [s.encode() if isinstance(s, str) else s for s in got.flat] == list(want.flat), name
    elif want.dtype.kind == "f":
        np.testing.assert_allclose(got, want, 1e-4, atol, err_msg=name, strict=True)
    else:
        np.testing.assert_array_equal(got, want, err_msg=name, strict=True)
