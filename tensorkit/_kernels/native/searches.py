"""Bisection, and the keys and selections behind sorts.

A key is an int64 that holds an element's order in its high bits and its position in the low ones.
No two are equal, so NumPy's vectorised sort and partition, which are not stable, order them stably.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from tensorkit._backends.arrays import Array, native_follower
from tensorkit._backends.cpu.buffers import allocate
from tensorkit._backends.cpu.copies import TILE
from tensorkit._backends.cpu.native import NativeKernel, can_run
from tensorkit._backends.layout import row_major
from tensorkit._codegen import expressions as e
from tensorkit._codegen.expressions import Expr
from tensorkit._dtypes import classes as d

if TYPE_CHECKING:
    from tensorkit._codegen.llvm.pointers import Lanes, Pointer, Strided
    from tensorkit._codegen.llvm.writer import Writer

_INT64 = np.dtype(np.int64)
_SHORT_ROW = 32


def _stretches(k: Writer, shape: tuple[Expr, ...], width: int) -> Iterator[tuple[Expr, Lanes]]:
    """Tasks over the vectors of a matrix: whole rows if they are short, and else parts of one."""
    rows, length = shape
    each, parts = k.now(k.ceil_divide(TILE, length)), k.now(k.ceil_divide(length, TILE))
    counts = [k.now(k.ceil_divide(rows, each)), parts]
    for task in k.tasks(counts[0] * parts):
        group, part = k.unravel(task, counts)
        for row in k.range(group * each, e.minimum(group * each + each, rows)):
            for run in k.vectors(e.minimum(length - part * TILE, TILE), width):
                yield row, k.lanes(part * TILE + run.start, width, run.count)


@NativeKernel
def _bisect(k: Writer, sequence: Strided, values: Strided, result: Strided, *, right: bool) -> None:
    length, width = sequence.shape[1], 16
    for row, lanes in _stretches(k, values.shape, width):
        line, value = sequence.at(row), values.at(row)[lanes]
        low, high = k.variable(0, d.int32, width), k.variable(e.cast(length, d.int32), width=width)
        longest = k.variable(length)
        with k.repeat_while(lambda: longest.value > 0):  # noqa: B023
            start, stop = low.value, high.value
            middle = start + ((stop - start) >> 1)
            pivot = line.gather(e.minimum(middle, e.cast(length - 1, d.int32)))
            is_before = (pivot > value if right else pivot >= value) | start.eq(stop)
            low.value = e.where(is_before, start, middle + 1)
            high.value = e.where(is_before, middle, stop)
            longest.value >>= 1
        result.at(row)[lanes] = low.value


def insertion_points(sequence: Array, values: Array, right: bool) -> Array:
    """Both have elements, and the sequence's lanes are shorter than 2**31."""
    lanes = row_major(sequence).reshape(-1, sequence.shape[-1])
    result = allocate(values.shape, _INT64)
    arrays = [x.reshape(len(lanes), -1) for x in (row_major(values), result)]
    _bisect(values.size * lanes.shape[1].bit_length(), lanes, *arrays, right=right)
    return result


def _rank(value: Expr, descending: bool) -> Expr:
    """An integer in the order of the values, in which both zeros are equal and NaN is largest."""
    if value.is_float:
        bits = e.bits(value + 0, d.int32 if value.width == 32 else d.int64)
        most = (1 << value.width - 1) - 1
        value = e.where(e.is_nan(value), most, bits ^ ((bits >> value.width - 1) & most))
    elif value.width < 32:
        value = e.cast(value, d.int32)
    return ~value if descending else value


@NativeKernel
def _pack(
    k: Writer, x: Strided, keys: Strided, shift: Expr, places: Expr, *, descending: bool
) -> None:
    for row, lanes in _stretches(k, x.shape, 8):
        high = e.cast(_rank(x.at(row)[lanes], descending), d.int64) << shift
        keys.at(row)[lanes] = (high & ~places) | (lanes.numbers() + lanes.start)


def keys_of(rows: Array, descending: bool) -> tuple[Array, int, bool]:
    """For a row-major matrix: its keys, their positions' mask, and whether no bit was dropped."""
    shift = (rows.shape[1] - 1).bit_length()
    places, size = (1 << shift) - 1, 32 if rows.itemsize <= 4 else 64
    if size == 64 and rows.dtype.kind == "i":
        size = max(~int(rows.min()), int(rows.max())).bit_length() + 1
    keys, is_exact = allocate(rows.shape, _INT64), size + shift <= 64
    _pack(rows.size / 2, rows, keys, min(shift, 64 - size), places, descending=descending)
    return keys, places, is_exact


@NativeKernel
def _select(k: Writer, x: Strided, result: Strided, *, descending: bool) -> None:
    (rows, length), count, width = x.shape, result.shape[1], 16
    dtype = d.int64 if x.dtype.itemsize == 8 else d.int32
    best = k.scratch(dtype, count)
    for row in k.tasks(rows):
        line, places = x.at(row), result.at(row)

        def insert(place: Expr, slot: Expr) -> None:
            rank, at = k.now(_rank(line[place], descending)), k.variable(slot)  # noqa: B023
            with k.repeat_while(lambda: (at.value > 0) & (rank < best[e.maximum(at.value - 1, 0)])):
                best[at.value], places[at.value] = best[at.value - 1], places[at.value - 1]  # noqa: B023
                at.value -= 1
            best[at.value], places[at.value] = rank, place  # noqa: B023

        for place in k.range(count):
            insert(place, place)
        for run in k.vectors(length - count, width):
            lanes = k.lanes(count + run.start, width, run.count)
            hits = k.variable(
                k.bits_of(lanes.where(_rank(line[lanes], descending) < best[count - 1], 0))
            )
            with k.repeat_while(lambda: hits.value.ne(0)):  # noqa: B023
                place = k.now(lanes.start + k.lowest_bit(hits.value))
                hits.value &= hits.value - 1
                with k.when(_rank(line[place], descending) < best[count - 1]):
                    insert(place, count - 1)


def select_few(rows: Array, count: int, largest: bool) -> Array:
    """The first positions of each row's stable order, by insertion: `count` must be small."""
    result = allocate((len(rows), count), _INT64)
    _select(rows.size / 3 + 40 * result.size, rows, result, descending=largest)
    return result


@NativeKernel
def _lead(k: Writer, x: Strided, values: Strided, places: Strided, *, largest: bool) -> None:
    (rows, length), width = x.shape, 64 // x.dtype.itemsize
    least = -(1 << 8 * x.dtype.itemsize - 1)

    def ranks(line: Pointer, lanes: Lanes) -> Expr:
        value = line[lanes]
        return lanes.where(e.where(e.is_nan(value), least, _rank(value, largest)), ~least)

    each = k.now(k.ceil_divide(TILE, length))
    for task in k.tasks(k.ceil_divide(rows, each)):
        for row in k.range(task * each, e.minimum(task * each + each, rows)):
            line, place = x.at(row), k.variable(0)
            best = k.variable(~least, d.int32 if width == 16 else d.int64)
            for lanes in k.vectors(length, width):
                rank = k.now(ranks(line, lanes))
                lowest = k.now(k.fold("min", rank))
                first = lanes.start + k.lowest_bit(k.bits_of(rank.eq(lowest)))
                place.value = e.where(lowest < best.value, first, place.value)
                best.value = e.minimum(lowest, best.value)
            values[row], places[row] = line[place.value], place.value


def first_extremes(array: Array, largest: bool) -> tuple[Array, Array] | None:
    """Each row's first extreme and its position, where NumPy is slow: on many short rows."""
    # In a static function's table a kernel starts at once.
    pays = array.shape[-1] <= _SHORT_ROW if array.size > 2 * TILE else native_follower.get()
    if not (pays and array.dtype.char in "fd" and can_run(array) and array.flags.c_contiguous):
        return None
    rows, shape = array.reshape(-1, array.shape[-1]), (*array.shape[:-1], 1)
    values, places = allocate((len(rows),), array.dtype), allocate((len(rows),), _INT64)
    _lead(array.size / 2, rows, values, places, largest=largest)
    return values.reshape(shape), places.reshape(shape)
