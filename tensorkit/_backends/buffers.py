"""Keeps the memory of a few large results for the next op.

The system hands out large blocks as fresh pages, and clearing those takes as long as an addition.
"""

from __future__ import annotations

import math
import weakref
from collections import deque

import numpy as np

from tensorkit._backends.arrays import Array, Storage

# malloc reuses smaller blocks by itself.
SMALLEST = 16 << 20
LARGEST = 128 << 20
_LINE = 64
# A deque's appends and pops are atomic, so a finaliser can use it with no lock.
_idle: deque[Array] = deque(maxlen=4)

# glibc gives freed temporaries back to the system, and then faults them in again, until it has
# seen one larger block freed. This one is never touched, so it costs nothing.
np.empty(SMALLEST, np.uint8)


def forget() -> None:
    _idle.clear()


def _take(size: int) -> Array:
    for _ in range(len(_idle)):
        try:
            memory = _idle.pop()  # The latest is the likeliest to be in the cache.
        except IndexError:
            break
        if memory.size == size:
            return memory
        _idle.appendleft(memory)
    try:
        return np.empty(size, np.uint8)
    except MemoryError:
        forget()
        return np.empty(size, np.uint8)


def allocate(shape: tuple[int, ...], storage: Storage) -> Array:
    """An uninitialised host array."""
    size = math.prod(shape) * storage.itemsize
    if not SMALLEST <= size <= LARGEST:
        return np.empty(shape, storage)
    memory = _take(size + _LINE)
    start = -memory.ctypes.data % _LINE  # So that no vector straddles two cache lines.
    # NumPy does not look through a memoryview, so every view and export keeps `owner` alive.
    owner = np.frombuffer(memory.data[start : start + size], storage)
    weakref.finalize(owner, _idle.append, memory).atexit = False
    return owner.reshape(shape)
