"""Reads and writes a minidb file record by record, as `workspace.C.create_db` does."""

from __future__ import annotations

import contextlib
import enum
import os
import struct

from .._errors import FileError, InvalidArgument, InvalidData, Unsupported
from . import _files

_SIZES = struct.Struct("<ii")


class Mode(enum.Enum):
    read = "rb"
    write = "ab"
    new = "wb"


def _bytes(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else text


class Cursor:
    def __init__(self, path: str) -> None:
        self._path = path
        self.seek_to_first()

    def seek_to_first(self) -> None:
        self._offset = 0
        self.next()

    def next(self) -> None:
        self._record: tuple[bytes, bytes] | None = None
        with open(self._path, "rb") as file:
            left = file.seek(0, os.SEEK_END) - file.seek(self._offset) - _SIZES.size
            if left == -_SIZES.size:
                return
            sizes = _SIZES.unpack(file.read(_SIZES.size)) if left >= 0 else (-1, -1)
            if min(sizes) < 0 or sum(sizes) > left:
                raise InvalidData(f"{self._path}: the record at byte {self._offset} is cut short")
            self._record = file.read(sizes[0]), file.read(sizes[1])
            self._offset = file.tell()

    def valid(self) -> bool:
        return self._record is not None

    def supports_seek(self) -> bool:
        return False

    def _part(self, index: int) -> bytes:
        if self._record is None:
            raise InvalidArgument(f"the cursor is past the end of {self._path}")
        return self._record[index]

    def key(self) -> bytes:
        return self._part(0)

    def value(self) -> bytes:
        return self._part(1)


class Transaction:
    """What was put reaches the file on `commit`, or when the transaction is dropped.

    If the disk is full, the file is left as it was after the last commit.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        self._committed = os.path.getsize(path)
        self._file = open(path, "ab")  # noqa: SIM115

    def _roll_back(self, error: OSError) -> FileError:
        with contextlib.suppress(OSError):
            self._file.close()
        os.truncate(self._path, self._committed)
        self._file = open(self._path, "ab")  # noqa: SIM115
        return FileError(f'cannot write "{self._path}": {error.strerror}')

    def put(self, key: str | bytes, value: str | bytes) -> None:
        key, value = _bytes(key), _bytes(value)
        try:
            self._file.write(_SIZES.pack(len(key), len(value)) + key + value)
        except OSError as error:
            raise self._roll_back(error) from error

    def commit(self) -> None:
        try:
            self._file.flush()
        except OSError as error:
            raise self._roll_back(error) from error
        self._committed = os.fstat(self._file.fileno()).st_size

    def __del__(self) -> None:
        try:
            self.commit()
        finally:
            self._file.close()


class DB:
    def __init__(self, db_type: str, source: str | os.PathLike[str], mode: Mode) -> None:
        if db_type.lower() != "minidb":
            raise Unsupported(f'found "{db_type}"; expected "minidb" (for LMDB, use `import lmdb`)')
        self._path, self._mode = os.path.abspath(source), mode
        if mode is Mode.new:
            _files.replace(source, b"")
        try:
            open(source, mode.value).close()
        except OSError as error:
            raise FileError(f"cannot open {source}: {error.strerror}") from error

    def new_cursor(self) -> Cursor:
        return Cursor(self._path)

    def new_transaction(self) -> Transaction:
        if self._mode is Mode.read:
            raise InvalidArgument(f"{self._path} is open for reading")
        return Transaction(self._path)

    def close(self) -> None:
        """A cursor or a transaction holds the file, and this object does not."""
