"""Keeps the memory of a few large results for the next op.

The system hands out large blocks as fresh pages, and clearing those takes as long as an addition.
"""

from __future__ import annotations

import math
import weakref
from collections import deque
from collections.abc import Sequence

import numpy as np

from tensorkit._backends import caches
from tensorkit._backends.arrays import Array, Storage, native_follower, one_step

# malloc reuses smaller blocks by itself.
SMALLEST = 16 << 20
LARGEST = 128 << 20
_LINE, _PAGE = 64, 4096
# A deque's appends and pops are atomic, so a finaliser can use it with no lock.
_idle: deque[Array] = deque(maxlen=4)
# The latest sizes asked for. One is kept only if it recurs, so loading a model leaves nothing idle.
_asked: deque[int] = deque(maxlen=256)
_RECURRING = 4

# glibc gives freed temporaries back to the system, and then faults them in again, until it has
# seen one larger block freed. This one is never touched, so it costs nothing.
np.empty(SMALLEST, np.uint8)


def forget() -> None:
    _idle.clear()


caches.register(forget)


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


def _place_in_page(sources: Sequence[Array]) -> int:
    """Where a result should start: on a cache line, and not just after where a source starts.

    A processor makes a load wait for a recent store to the same place in any page. With the result
    a line ahead, each step of a loop waits for the last, and `exp` takes over twice as long.
    """
    starts = [source.ctypes.data for source in sources]
    return max(
        range(0, _PAGE, 16 * _LINE),
        key=lambda place: min([(place - start - 1) % _PAGE for start in starts], default=0),
    )


def allocate(shape: tuple[int, ...], storage: Storage, sources: Sequence[Array] = ()) -> Array:
    """An uninitialised host array, to be filled from `sources`."""
    size = math.prod(shape) * storage.itemsize
    if not SMALLEST <= size <= LARGEST or native_follower.get():
        return one_step(np.empty, shape, storage)
    memory = _take(size + _PAGE)
    start = (_place_in_page(sources) - memory.ctypes.data) % _PAGE
    # NumPy does not look through a memoryview, so every view and export keeps `owner` alive.
    owner = np.frombuffer(memory.data[start : start + size], storage)
    _asked.append(size)
    if list(_asked).count(size) >= _RECURRING:
        weakref.finalize(owner, _idle.append, memory).atexit = False
    return owner.reshape(shape)
