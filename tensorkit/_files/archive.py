"""Zip files, which checkpoints and `.npz` files are. Members are aligned so they can be mapped."""

from __future__ import annotations

import struct
import zipfile
from collections.abc import Iterable
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from tensorkit._backends.arrays import Array
from tensorkit._errors import FileError
from tensorkit._files.source import CHUNK, Source

_ALIGNMENT = 64
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_BEST_DEFLATION = 1032


class Archive:
    """Reads one, and believes no size that the file's own length rules out."""

    def __init__(self, source: Source) -> None:
        file: Any = source  # It has what `zipfile` calls of a file.
        self.source, self._zip = source, zipfile.ZipFile(file)
        self.members = {info.filename: info for info in self._zip.infolist()}
        end = 0
        for info in sorted(self._zip.infolist(), key=lambda info: info.header_offset):
            if not end and info.header_offset > 0:
                raise ValueError("it has bytes before its archive, as after two saves to one file")
            if info.header_offset < end:
                raise ValueError(f"{info.filename!r} overlaps another member")
            end = info.header_offset + _LOCAL_HEADER.size + info.compress_size
            if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise FileError(f"reads only stored and deflated members, unlike {source.name}'s")
            ratio = _BEST_DEFLATION if info.compress_type else 1
            if end > source.size or info.file_size > ratio * info.compress_size:
                raise ValueError(f"{info.filename!r} claims {info.file_size} bytes")

    def size_of(self, name: str) -> int:
        if name not in self.members:
            raise ValueError(f"it lacks the member {name!r}")
        return self.members[name].file_size

    def start_of(self, name: str, count: int) -> bytes:
        """Up to `count` of a member's first bytes."""
        info = self.members[name]
        if not info.compress_type:
            self.source.seek(self._offset_of(info))
            return self.source.read(min(count, info.file_size))
        with self._zip.open(name) as member:
            return member.read(count)

    def memory(self, name: str, alignment: int) -> Array:
        count, info = self.size_of(name), self.members[name]
        if info.compress_type:
            memory = np.empty(count, np.uint8)
            with self._zip.open(name) as member:
                for done in range(0, count, CHUNK):
                    memory.data[done : done + CHUNK] = member.read(CHUNK)
            return memory
        # PyTorch can be told to write no checksums, and then writes zeros.
        return self.source.memory(self._offset_of(info), count, alignment, info.CRC)

    def _offset_of(self, info: zipfile.ZipInfo) -> int:
        self.source.seek(info.header_offset)
        magic, *lengths = _LOCAL_HEADER.unpack(self.source.read(_LOCAL_HEADER.size))
        if magic != b"PK\x03\x04" or info.flag_bits & 1:
            raise ValueError(f"{info.filename!r} is encrypted, or is not where its entry says")
        return self.source.tell() + int(sum(lengths))


class Member(NamedTuple):
    name: str
    size: int
    parts: Iterable[bytes | memoryview]


class _Stream:
    """Counts from the archive's start and never seeks, so that any file object serves."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._count = file, 0
        self.is_abandoned = False

    def write(self, data: bytes | memoryview) -> int:
        if not self.is_abandoned:
            self._file.write(data)
        self._count += len(data)
        return len(data)

    def tell(self) -> int:
        return self._count

    def flush(self) -> None:
        pass


def write(file: BinaryIO, members: Iterable[Member], comment: bytes = b"") -> None:
    stream: Any = _Stream(file)  # It has what `zipfile` calls of a file.
    with zipfile.ZipFile(stream, "w") as archive:
        try:
            for member in members:
                info, is_large = zipfile.ZipInfo(member.name), member.size >= 1 << 30
                info.CRC, info.comment = 0, comment
                padding = -(stream.tell() + len(info.FileHeader(is_large)) + 4) % _ALIGNMENT
                info.extra = b"FB" + struct.pack("<H", padding) + bytes(padding)
                with archive.open(info, "w", force_zip64=is_large) as target:
                    for part in member.parts:
                        for done in range(0, len(part), CHUNK):
                            target.write(part[done : done + CHUNK])
        except BaseException:
            stream.is_abandoned = True  # With its directory, a part would pass for the whole.
            raise
