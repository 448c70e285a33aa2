"""Writing a file whole or not at all."""

from __future__ import annotations

import os
from pathlib import Path

from .._errors import FileError


def replace(path: str | os.PathLike[str], content: bytes) -> None:
    """Whoever has the old file open, or mapped, keeps it."""
    temporary = Path(f"{os.fspath(path)}.{os.urandom(4).hex()}.tmp")
    try:
        temporary.write_bytes(content)
        temporary.replace(path)
    except OSError as error:
        raise FileError(f'cannot write "{path}": {error.strerror}') from error
    finally:
        temporary.unlink(missing_ok=True)
