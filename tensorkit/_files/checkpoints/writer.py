"""Writes a checkpoint."""

from __future__ import annotations

import io
import pickle
import sys
from types import SimpleNamespace
from typing import Any, BinaryIO

from tensorkit._backends.arrays import on_host
from tensorkit._errors import ArgumentValueError, FileError
from tensorkit._files import archive
from tensorkit._files.checkpoints.pickler import Pickler, rebuilding
from tensorkit._files.checkpoints.storages import group_by_memory
from tensorkit._files.source import is_mapped_from, status_of


def _member(name: str, data: bytes) -> archive.Member:
    return archive.Member(f"archive/{name}", len(data), [data])


class Checkpoint:
    """Making one refuses all that cannot be written."""

    def __init__(self, obj: object) -> None:
        pickler = Pickler()
        try:
            pickler.add(obj)
        except RecursionError:
            raise ArgumentValueError("cannot write values that are nested so deeply") from None
        self._entries = [entry for entry, *_ in pickler.entries]
        self._groups, parts = group_by_memory(self._entries), pickler.parts
        for entry, function, arguments in pickler.entries:
            parts[function], parts[arguments] = rebuilding(entry)
        self._pickle = b"".join([*parts, pickle.STOP])

    def write(self, file: BinaryIO) -> None:
        storages = [
            archive.Member(f"archive/data/{group.key}", group.size, group.parts())
            for group in self._groups
        ]
        first = _member("data.pkl", self._pickle), _member("byteorder", sys.byteorder.encode())
        archive.write(file, [*first, *storages, _member("version", b"3\n")])

    def write_in_place(self, file: Any) -> None:
        """Write to the caller's own file object."""
        if (status := status_of(file)) is not None and any(
            on_host(entry.array) and is_mapped_from(entry.array, status) for entry in self._entries
        ):
            raise FileError(
                "cannot write through a file object to the file that its tensors are mapped from; "
                "pass the path"
            )

        def write_all(data: bytes | memoryview) -> None:
            left = memoryview(data)
            while left:
                if (count := file.write(left)) is None:
                    raise BlockingIOError("the file object does not block, and is full")
                left = left[count:]

        # An unbuffered file may take only a part of what it is given.
        target: Any = SimpleNamespace(write=write_all) if isinstance(file, io.RawIOBase) else file
        self.write(target)
        if hasattr(file, "flush"):
            file.flush()
