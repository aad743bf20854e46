"""Carries pickles between a loader and a worker, over a pair of sockets.

A large message goes in a file with no name, whose descriptor is sent. So the sender need not wait
for the receiver, which maps its arrays and copies nothing, and nothing is left if either is killed.
"""

from __future__ import annotations

import io
import mmap
import os
import pickle
import socket
import struct
import tempfile
import weakref
from collections.abc import Callable
from typing import IO, Any, TypeAlias, TypeVar

import numpy as np

_T = TypeVar("_T")
# A pickle, and then the buffers that it left out.
Message: TypeAlias = list[memoryview]

_HEADER = struct.Struct("=Q?")  # The length of the body, and whether that lists a file's parts.
_LARGE = 1 << 16
_SENDS_FILES = hasattr(socket, "send_fds")
# A mapping holds a descriptor, so a program that keeps its batches gets copies beyond these.
_MOST_MAPPINGS = 64
_mappings: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        # A tensor pickles its elements as an array of a class that never lends its memory.
        is_ours = type(value).__module__.startswith("tensorkit.")
        if is_ours and isinstance(value, np.ndarray) and value.nbytes >= _LARGE:
            # As plain bytes, since bfloat16 has no buffer format.
            return np.ndarray.view, (np.asarray(value).view(f"V{value.itemsize}"), value.dtype)
        return NotImplemented


def pack(value: object) -> Message:
    stream, buffers = io.BytesIO(), list[memoryview]()

    def stays_in_band(buffer: pickle.PickleBuffer) -> bool:
        if (memory := buffer.raw()).nbytes < _LARGE:
            return True
        buffers.append(memory)
        return False

    _Pickler(stream, 5, buffer_callback=stays_in_band if _SENDS_FILES else None).dump(value)
    return [stream.getbuffer(), *buffers]


def unpack(message: Message) -> Any:
    return pickle.loads(message[0], buffers=message[1:])


def _offsets(sizes: list[int]) -> list[int]:
    offsets, page = [0], mmap.ALLOCATIONGRANULARITY
    for size in sizes[:-1]:
        offsets.append(offsets[-1] + size + -size % page)
    return offsets


def _nameless_file() -> IO[bytes]:
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("tensorkit batch"), "wb")
    return tempfile.TemporaryFile()


def _read_part(file: io.BufferedReader, offset: int, size: int) -> memoryview:
    if size >= _LARGE and len(_mappings) < _MOST_MAPPINGS:
        mapping = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_COPY, offset=offset)
        _mappings.add(mapping)
        return memoryview(mapping)
    memory = np.empty(size, np.uint8).data
    file.seek(offset)
    file.readinto(memory)
    return memory


class Channel:
    """One end. `receive` raises `EOFError`, or either call `ConnectionError`, if the other is gone.

    Each time that the socket times out, a call runs `on_wait`, which may raise to give up.
    """

    def __init__(self, end: socket.socket) -> None:
        self.socket = end

    def _retry(self, on_wait: Callable[[], None], call: Callable[..., _T], *args: Any) -> _T:
        while True:
            try:
                return call(*args)
            except TimeoutError:
                pass
            on_wait()

    def send(self, message: Message, on_wait: Callable[[], None] = lambda: None) -> None:
        sizes = [part.nbytes for part in message]
        if _SENDS_FILES and sum(sizes) >= _LARGE:
            data = _HEADER.pack(8 * len(sizes), True) + struct.pack(f"={len(sizes)}Q", *sizes)
            with _nameless_file() as file:
                for offset, part in zip(_offsets(sizes), message, strict=True):
                    file.seek(offset)
                    file.write(part)
                file.flush()
                sent = self._retry(on_wait, socket.send_fds, self.socket, [data], [file.fileno()])
        else:
            data, sent = _HEADER.pack(sizes[0], False) + message[0], 0
        while sent < len(data):
            sent += self._retry(on_wait, self.socket.send, memoryview(data)[sent:])

    def _read(self, size: int, on_wait: Callable[[], None], start: bytes = b"") -> memoryview:
        memory, filled = memoryview(bytearray(size)), len(start)
        memory[:filled] = start
        while filled < size:
            if not (count := self._retry(on_wait, self.socket.recv_into, memory[filled:])):
                raise EOFError
            filled += count
        return memory

    def receive(self, on_wait: Callable[[], None] = lambda: None) -> Message:
        start, descriptors = b"", list[int]()
        if _SENDS_FILES:
            start, descriptors, _, _ = self._retry(
                on_wait, socket.recv_fds, self.socket, _HEADER.size, 1
            )
        try:
            length, is_in_file = _HEADER.unpack(self._read(_HEADER.size, on_wait, start))
            body = self._read(length, on_wait)
            if not is_in_file:
                return [body]
            if not descriptors:
                raise OSError("cannot receive a batch, as this process has too many open files")
            sizes = body.cast("Q").tolist()
            with open(descriptors[0], "rb", closefd=False) as file:
                return [_read_part(file, *x) for x in zip(_offsets(sizes), sizes, strict=True)]
        finally:
            for descriptor in descriptors:
                os.close(descriptor)
