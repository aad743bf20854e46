"""Compaction by a mask: the true places of each stretch are counted, and then visited."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tensorkit._backends.arrays import Array
from tensorkit._backends.cpu.buffers import allocate
from tensorkit._backends.cpu.copies import LEAST_MOVED, as_bits
from tensorkit._backends.cpu.native import NativeKernel, can_run
from tensorkit._backends.layout import row_major
from tensorkit._codegen import expressions as e
from tensorkit._codegen.expressions import Expr
from tensorkit._dtypes import classes as d

if TYPE_CHECKING:
    from tensorkit._codegen.llvm.pointers import Strided
    from tensorkit._codegen.llvm.writer import Writer

_STRETCH = 2048
# Places are listed without a branch, but a group of this many with no true one is passed over.
_GROUP = 32
_INT64 = np.dtype(np.int64)


@NativeKernel
def _count(k: Writer, mask: Strided, counts: Strided) -> None:
    for task in k.tasks(counts.shape[0]):
        flags, length = mask + task * _STRETCH, e.minimum(mask.shape[0] - task * _STRETCH, _STRETCH)
        whole, sums = k.now(length & -_GROUP), k.variable(0, d.int8, _GROUP)
        for start in k.range(0, whole, _GROUP):
            sums.value += e.cast(flags[k.lanes(start, _GROUP)], d.int8)
        total = k.variable(e.cast(k.fold("add", e.cast(sums.value, d.int16)), d.int64))
        for place in k.range(whole, length):
            total.value += e.cast(flags[place], d.int64)
        counts[task] = total.value


def _true_places(k: Writer, mask: Strided, ends: Strided) -> Iterator[tuple[Expr, Expr]]:
    """Each true place, and how many come before it."""
    found = k.stack(d.int32, _STRETCH + 1)
    for task in k.tasks(ends.shape[0]):
        first = k.now(task * _STRETCH)
        flags, length = mask + first, k.now(e.minimum(mask.shape[0] - first, _STRETCH))
        whole, count = k.now(length & -_GROUP), k.variable(0)

        def note(place: Expr) -> None:
            found[count.value] = place  # noqa: B023
            count.value += e.cast(flags[place], d.int64)  # noqa: B023

        for start in k.range(0, whole, _GROUP):
            with k.when(k.any(flags[k.lanes(start, _GROUP)])):
                for place in k.range(start, start + _GROUP, 4):
                    for step in range(4):
                        note(place + step)
        for place in k.range(whole, length):
            note(place)
        before = k.now(e.where(task > 0, ends[e.maximum(task - 1, 0)], 0))
        # Whatever another thread does to the mask meanwhile, the ranks stay within the total.
        for rank in k.range(e.minimum(count.value, ends[task] - before)):
            yield first + e.cast(found[rank], d.int64), before + rank


@NativeKernel
def _move(
    k: Writer, mask: Strided, ends: Strided, spread: Strided, packed: Strided, *, packs: bool
) -> None:
    for place, rank in _true_places(k, mask, ends):
        if packs:
            packed[rank] = spread[place]
        else:
            spread[place] = packed[rank]


@NativeKernel
def _locate(k: Writer, mask: Strided, ends: Strided, result: Strided, *shape: Expr) -> None:
    # The row of the last place, which saves dividing for the next.
    start, row = k.variable(0), [k.variable(0) for _ in shape[1:]]
    for place, rank in _true_places(k, mask, ends):
        with k.when((place < start.value) | (place - start.value >= shape[-1])):
            *leading, column = k.unravel(place, shape)
            start.value = place - column
            for variable, value in zip(row, leading, strict=True):
                variable.value = value
        for axis, value in enumerate([*[x.value for x in row], place - start.value]):
            result.at(rank, axis)[0] = value


class Counted(NamedTuple):
    """A mask, and the number of true places up to the end of each stretch."""

    flags: Array
    ends: Array
    shape: tuple[int, ...]
    total: int

    def coordinates(self, by_rows: bool) -> Array:
        """A row for each true place. The memory is that of the transpose, unless `by_rows`."""
        size = self.total, len(self.shape)
        result = allocate(size, _INT64) if by_rows else allocate(size[::-1], _INT64).T
        _locate(self.flags.size / 4 + result.size, self.flags, self.ends, result, *self.shape)
        return result

    def pack(self, array: Array) -> Array:
        result = allocate((self.total,), array.dtype)
        self._move(row_major(array), result, True)
        return result

    def unpack(self, source: Array, target: Array) -> None:
        """The target is contiguous, and the source has enough elements."""
        self._move(target, row_major(source), False)

    def _move(self, spread: Array, packed: Array, packs: bool) -> None:
        arrays = as_bits(spread.reshape(-1)), as_bits(packed)
        _move(self.flags.size / 4 + self.total, self.flags, self.ends, *arrays, packs=packs)


def counted(mask: Array, *moved: Array) -> Counted | None:
    """None if NumPy should serve. Any element of `mask` but zero is true."""
    if mask.size < LEAST_MOVED or not can_run(mask, *moved) or any(x.itemsize > 8 for x in moved):
        return None
    flags = row_major(mask if mask.dtype == np.bool_ else mask != 0).reshape(-1)
    counts = allocate((-(-flags.size // _STRETCH),), _INT64)
    _count(flags.size / 30, flags, counts)
    ends = counts.cumsum()
    return Counted(flags, ends, mask.shape, int(ends[-1]))
