"""Groups the tensors of a checkpoint by the memory that they share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tensorkit._backends.arrays import Array
from tensorkit._backends.devices import CPU
from tensorkit._backends.layout import as_strided, bounds, is_dense, memory_order
from tensorkit._backends.placement import device_of, to_device, working_on
from tensorkit._backends.spans import allocation_of, distinct
from tensorkit._core.copies import ImportedVersion
from tensorkit._core.record import mirror_of, values_of
from tensorkit._core.tensor import Tensor
from tensorkit._dtypes.classes import DType
from tensorkit._files.npy import bytes_of


class Entry:
    """One tensor to save. `group_by_memory` gives it its storage."""

    storage: Group

    def __init__(self, tensor: Tensor[Any]) -> None:
        array, mirror = values_of(tensor), mirror_of(tensor)
        original = mirror.original(array) if mirror is not None and array.size else None
        self.array: Array = array if original is None else original
        self.is_conj = original is not None
        self.dtype: DType = tensor.dtype
        self.requires_grad = tensor.requires_grad
        self.location = str(device_of(array))
        self._version = tensor._version

    @cached_property
    def bounds(self) -> tuple[int, int]:
        return bounds(self.array) if self.array.size else (0, 0)

    def allocation(self) -> tuple[int, int]:
        low, high = (
            self._version.allocation if isinstance(self._version, ImportedVersion) else (0, 0)
        )
        is_within = low <= self.bounds[0] and self.bounds[1] <= high
        return (low, high) if is_within else allocation_of(self.array)

    def fits(self, start: int) -> bool:
        """Whether it lies a whole number of elements from `start`, and steps forward by such."""
        array = self.array
        steps = [step for size, step in zip(array.shape, array.strides, strict=True) if size > 1]
        return all(n >= 0 and n % array.itemsize == 0 for n in (self.bounds[0] - start, *steps))

    def separate(self) -> None:
        """Take a copy, for a layout that the format cannot describe."""
        with working_on(device_of(self.array)):
            self.array = self.array.copy()
        del self.bounds

    def offset(self) -> int:
        return (self.bounds[0] - self.storage.low) // self.array.itemsize

    def strides(self) -> tuple[int, ...]:
        shape, reach, strides = self.array.shape, 1, []
        for length, step in zip(reversed(shape), reversed(self.array.strides), strict=True):
            count, rest = divmod(step, self.array.itemsize)
            is_free = not self.array.size or (length == 1 and (count <= 0 or rest))
            strides.append(reach if is_free else count)
            reach = max(length, 1) * max(strides[-1], 1)
        return tuple(reversed(strides))


class Group:
    """A storage of the file. It has its tensors' elements, and nothing else of their memory."""

    def __init__(self, key: int, entries: Sequence[Entry], start: int) -> None:
        self.key, self._entries = str(key), entries
        dtypes = {entry.dtype for entry in entries}
        # None if they differ.
        self.dtype = entries[0].dtype if len(dtypes) == 1 else None
        low = min(entry.bounds[0] for entry in entries)
        self.low = low - (low - start) % max(dtype.itemsize for dtype in dtypes)
        self.size = max(entry.bounds[1] for entry in entries) - self.low
        for entry in entries:
            entry.storage = self

    def parts(self) -> Iterator[memoryview]:
        """Its bytes, which are made only now so that one storage's copy exists at a time."""
        if not self.size:
            return
        for entry in self._entries:
            if entry.array.size * entry.array.itemsize == self.size and is_dense(entry.array):
                with working_on(device_of(entry.array)):
                    array = to_device(entry.array.transpose(memory_order(entry.array)), CPU)
                yield bytes_of(array)
                return
        memory = np.zeros(self.size, np.uint8)
        for entry in self._entries:
            array, start = distinct(entry.array), entry.bounds[0] - self.low
            if array.size > (length := (entry.bounds[1] - entry.bounds[0]) // array.itemsize):
                array = as_strided(array, (length,), (array.itemsize,))  # Overlapping windows.
            first = memory[start : start + array.itemsize].view(array.dtype)
            with working_on(device_of(array)):
                as_strided(first, array.shape, array.strides)[...] = to_device(array, CPU)
        yield memory.data


def group_by_memory(entries: Sequence[Entry]) -> list[Group]:
    # Two imports of one array have allocations that overlap, and are not the same.
    spans = sorted(
        (entry.location, *entry.allocation(), place)
        for place, entry in enumerate(entries)
        if entry.array.size
    )
    # Where each entry's stretch of memory starts.
    starts: dict[int, tuple[str, int]] = {}
    start, end = ("", 0), 0
    for location, low, high, place in spans:
        if location != start[0] or low >= end:
            start, end = (location, low), high
        starts[place], end = start, max(end, high)
    members: dict[object, tuple[list[Entry], int]] = {}
    for place, entry in enumerate(entries):
        if place in starts and entry.fits(starts[place][1]):
            members.setdefault(starts[place], ([], starts[place][1]))[0].append(entry)
            continue
        if place in starts and not entry.fits(entry.bounds[0]):
            entry.separate()
        members[place] = [entry], entry.bounds[0]
    return [Group(key, *group) for key, group in enumerate(members.values())]
