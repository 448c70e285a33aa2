"""Runs the `tazza` command."""

import contextlib
import os
import subprocess

import onnx
from onnx import helper
from support import COMMAND, make_model


def tazza(*words, status=0, **keywords):
    """The finished process, which must have exited with `status`."""
    done = subprocess.run(
        [COMMAND, *map(str, words)], capture_output=True, text=True, timeout=300, **keywords
    )
    assert done.returncode == status, done.stderr
    return done


def refusal(*words, status=1):
    """The error message."""
    return tazza(*words, status=status).stderr


def read_screen(screen, terminal):
    """Closes both ends of a terminal, and gives all that it showed, which comes in pieces."""
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as stream, contextlib.suppress(OSError):  # ends by EIO
        while part := stream.read(4096):
            shown += part
    return shown.decode()


def save_model(path, op_type, inputs, **attrs):
    """A model of one node, whose output is y."""
    path.parent.mkdir(parents=True, exist_ok=True)
    node = helper.make_node(op_type, list(inputs), ["y"], **attrs)
    onnx.save(make_model([node], inputs, ["y"]), path)
    return path


def save_identity(folder, dtype, shape):
    return save_model(folder / "model.onnx", "Identity", {"x": (dtype, shape)})
