"""The bytes of an open file, which are never read past its real end."""

from __future__ import annotations

import io
import mmap
import os
import stat
import struct
import sys
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from tensorkit._backends.arrays import Array
from tensorkit._backends.ownership import owner_of
from tensorkit._errors import ArgumentValueError, FileError

# Small enough to be in the cache still when its checksum is taken.
CHUNK = 1 << 20
# What parsing nonsense raises. `RuntimeError` covers `RecursionError` and zipfile's refusals.
_DAMAGE = (
    ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RuntimeError, EOFError,
    struct.error, zlib.error, BadZipFile,
)  # fmt: skip
_mapped_files: weakref.WeakKeyDictionary[mmap.mmap, os.stat_result] = weakref.WeakKeyDictionary()


def status_of(file: Any) -> os.stat_result | None:
    """None unless the object gives the very bytes of a file, as `gzip.open`'s does not."""
    is_plain = isinstance(getattr(file, "raw", file), io.FileIO)
    return os.fstat(file.fileno()) if is_plain else None


def is_mapped_from(array: Array, file: os.stat_result) -> bool:
    memory = owner_of(array).base
    mapping = memory.obj if isinstance(memory, memoryview) else memory
    known = _mapped_files.get(mapping) if isinstance(mapping, mmap.mmap) else None
    return known is not None and os.path.samestat(known, file)


def _map(file: Any) -> mmap.mmap:
    """Private pages, so that no write reaches the file."""
    status = status_of(file)
    if status is None or not stat.S_ISREG(status.st_mode):
        raise ArgumentValueError("can map only a file on disk; pass its path, or drop mmap=True")
    if sys.platform == "linux":
        no_reserve = 0x4000  # `mmap.MAP_NORESERVE`, for files larger than the memory.
        mapping = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE | no_reserve)
    else:
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    _mapped_files[mapping] = status
    return mapping


class Source:
    """A binary file from where it stands to its end. It is itself a file, for `zipfile`."""

    def __init__(self, file: Any, name: str, maps: bool, path: Path | None = None) -> None:
        self.name, self.path = name, path
        if not (hasattr(file, "readinto") and getattr(file, "seekable", bool)()):
            file = io.BytesIO(file.read())
        self._file, self._start, self._position = file, file.tell(), 0
        file.seek(0, os.SEEK_END)
        self.size: int = max(file.tell() - self._start, 0)
        self._mapping = _map(file) if maps and self.size else None

    @classmethod
    def open(cls, path: Path, maps: bool) -> Source:
        mode = path.stat().st_mode  # Opening a pipe would wait for a writer.
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            raise FileError(f"found a pipe or a device at {path}; open it, and pass the object")
        file = path.open("rb")
        try:
            return cls(file, str(path), maps, path)
        except BaseException:
            file.close()
            raise

    def close(self) -> None:
        self._file.close()

    @contextmanager
    def parsing(self) -> Iterator[None]:
        """Blame the file for what goes wrong within."""
        try:
            yield
        except FileError:
            raise
        except _DAMAGE as error:
            cause = str(error)[:300] or type(error).__name__
            raise FileError(f"found {self.name} damaged or cut short: {cause}") from None

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = min(max(offset + (0, self._position, self.size)[whence], 0), self.size)
        return self._position

    def read(self, count: int = -1) -> bytes:
        left = self.size - self._position
        self._file.seek(self._start + self._position)
        data: bytes = self._file.read(left if count < 0 else min(count, left))
        self._position += len(data)
        return data

    def leave_at(self, offset: int) -> None:
        """Put the caller's file object where the next thing in it starts."""
        if self.path is None:
            self._file.seek(self._start + offset)

    def memory(self, offset: int, count: int, alignment: int, checksum: int = 0) -> Array:
        """Writable bytes. They are mapped if they can be; if read, any CRC-32 is checked."""
        if not 0 <= offset <= offset + count <= self.size:
            raise ValueError(f"it needs {offset + count} bytes, and it has {self.size}")
        start = self._start + offset
        if self._mapping is not None and count and start % alignment == 0:
            return np.frombuffer(self._mapping, np.uint8, count, start)
        memory, done, found = np.empty(count, np.uint8), 0, 0
        self._file.seek(start)
        while done < count:
            part = memory.data[done : done + CHUNK]
            if not (length := self._file.readinto(part)):
                raise ValueError("it shrank while it was read")
            found = zlib.crc32(part[:length], found) if checksum else 0
            done += length
        if found != checksum:
            raise ValueError(f"the {count} bytes from byte {offset} on fail their checksum")
        return memory
