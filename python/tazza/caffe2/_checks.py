"""Caffe2 reports misuse of its Python API with AssertionError, and scripts catch that."""


def expect(condition: object, message: str) -> None:
    """An assertion that `python -O` does not remove."""
    if not condition:
        raise AssertionError(message)
