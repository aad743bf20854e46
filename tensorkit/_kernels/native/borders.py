"""Padding, its gradient, and triangles: rows with something else at their ends."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeAlias

from tensorkit._backends.arrays import Array
from tensorkit._backends.cpu.buffers import allocate
from tensorkit._backends.cpu.copies import TILE, as_bits
from tensorkit._backends.cpu.native import NativeKernel
from tensorkit._backends.layout import row_major
from tensorkit._codegen import expressions as e
from tensorkit._codegen.expressions import Expr, Term

if TYPE_CHECKING:
    from tensorkit._codegen.llvm.pointers import Lanes, Pointer, Strided
    from tensorkit._codegen.llvm.writer import Writer

# For each dimension, how many elements to add before it and after it.
Widths: TypeAlias = Sequence[tuple[int, int]]


def _source(place: Expr, size: Expr, mode: str) -> Expr:
    """The position that one beyond the edges copies."""
    if mode == "reflect":
        return size - 1 - abs(abs(place) - (size - 1))
    if mode == "circular":
        return place + e.where(place < 0, size, e.where(place >= size, -size, 0))
    return e.minimum(e.maximum(place, 0), size - 1)


def _store(
    k: Writer, row: Pointer, start: Term, stop: Expr, values: Callable[[Expr | Lanes], Term]
) -> None:
    """Fill a stretch of a row. Some of its elements may be stored twice."""
    width = 32 // row.dtype.itemsize
    for is_long in k.either(stop - start >= width):
        for place in k.range(start, stop, width if is_long else 1):
            at = k.lanes(e.minimum(place, stop - width), width) if is_long else place
            row[at] = values(at)


def _inside(before: Expr, size: Expr, length: Expr) -> tuple[Expr, Expr]:
    """The stretch of a padded row that is the row itself."""
    start, stop = [e.minimum(e.maximum(end, 0), length) for end in (before, before + size)]
    return start, stop


def _rows(k: Writer, shape: Sequence[Expr]) -> Iterator[list[Expr]]:
    """Tasks of some rows of one plane each."""
    *planes, height, length = shape
    each = k.now(k.ceil_divide(TILE, length))
    counts = [*planes, k.now(k.ceil_divide(height, each))]
    for task in k.tasks(math.prod(counts[1:], start=counts[0])):
        *plane, part = k.unravel(task, counts)
        for row in k.range(part * each, e.minimum(part * each + each, height)):
            yield [*plane, row]


@NativeKernel
def _pad(
    k: Writer, x: Strided, fill: Strided | None, y: Strided, *befores: Expr, mode: str
) -> None:
    size, length = x.shape[3], y.shape[3]
    start, stop = map(k.now, _inside(befores[2], size, length))
    for plane, *index in _rows(k, y.shape):
        places = [place - before for place, before in zip(index, befores, strict=False)]
        sources = [_source(*pair, mode) for pair in zip(places, x.shape[1:], strict=False)]
        line, row = x.at(plane, *sources), y.at(plane, *index)
        end = stop
        if fill is not None:
            end = k.now(e.where(places[0].eq(sources[0]) & places[1].eq(sources[1]), stop, start))
        _store(k, row, start, end, (line + -befores[2]).__getitem__)
        for low, high in ((k.now(0), start), (end, length)):
            if fill is not None:
                _store(k, row, low, high, lambda at: fill[0])
                continue
            for place in k.range(low, high):
                row[place] = line[_source(place - befores[2], size, mode)]


@NativeKernel
def _fold(k: Writer, grad: Strided, sums: Strided, *befores: Expr, mode: str) -> None:
    (planes, *sizes), length, width = sums.shape, grad.shape[3], k.width(sums.dtype)
    start, stop = map(k.now, _inside(befores[2], sizes[2], length))
    whole = k.now(start + ((stop - start) & -width))
    for plane in k.tasks(planes):
        _store(k, sums.at(plane), 0, sizes[0] * sizes[1] * sizes[2], lambda at: 0)
        for layer in k.range(grad.shape[1]):
            for place in k.range(grad.shape[2]):
                index = [at - before for at, before in zip((layer, place), befores, strict=False)]
                sources = [_source(*pair, mode) for pair in zip(index, sizes, strict=False)]
                line, row = grad.at(plane, layer, place), sums.at(plane, *sources)
                shifted = row + -befores[2]
                for at in k.range(start, whole, width):
                    lanes = k.lanes(at, width)
                    shifted[lanes] += line[lanes]
                for at in k.range(whole, stop):
                    shifted[at] += line[at]
                for ends in ((0, start), (stop, length)):
                    for at in k.range(*ends):
                        row[_source(at - befores[2], sizes[2], mode)] += line[at]


def count_sides(widths: Widths) -> int:
    """How many of the last dimensions take in all that are padded."""
    return max([len(widths) - axis for axis, pair in enumerate(widths) if any(pair)], default=0)


def _as_volumes(array: Array, sides: int) -> Array:
    """If only rows are padded, they make up one plane."""
    return array.reshape(-1, *(1, 1, *array.shape[-sides:])[-3:])


def _befores(widths: Widths) -> list[int]:
    return [0, 0, *[before for before, _ in widths]][-3:]


def padded(x: Array, widths: Widths, mode: str, fill: Array | None = None) -> Array:
    """Of an array with elements. The widths are checked, and the circular ones not negative."""
    shape = tuple([size + sum(pair) for size, pair in zip(x.shape, widths, strict=True)])
    y, sides = allocate(shape, x.dtype), max(count_sides(widths), 2)
    source, target = [as_bits(_as_volumes(array, sides)) for array in (row_major(x), y)]
    value = None if fill is None else as_bits(fill)
    _pad(y.size / 4, source, value, target, *_befores(widths), mode=mode)
    return y


def pad_forward(x: Array, widths: Widths, mode: str) -> tuple[Array, Array]:
    return padded(x, widths, mode), allocate((0,), x.dtype)


def pad_backward(
    wanted: tuple[bool, ...], grad: Array, unused: Array, x: Array, widths: Widths, mode: str
) -> tuple[Array, ...]:
    sums, sides = allocate(x.shape, x.dtype), max(count_sides(widths), 1)
    arrays = [_as_volumes(array, sides) for array in (row_major(grad), sums)]
    _fold(grad.size / 3, *arrays, *_befores(widths), mode=mode)
    return (sums,)


@NativeKernel
def _triangle(k: Writer, x: Strided, y: Strided, offset: Expr, *, is_lower: bool) -> None:
    length = y.shape[2]
    for index in _rows(k, y.shape):
        edge = k.now(e.minimum(e.maximum(index[1] + offset + int(is_lower), 0), length))
        kept, cleared = [(k.now(0), edge), (edge, length)][:: 1 if is_lower else -1]
        _store(k, y.at(*index), *kept, x.at(*index).__getitem__)
        _store(k, y.at(*index), *cleared, lambda at: 0)


def triangle_forward(x: Array, offset: int, is_lower: bool) -> tuple[Array, Array]:
    y = allocate(x.shape, x.dtype)
    arrays = [as_bits(array.reshape(-1, *x.shape[-2:])) for array in (row_major(x), y)]
    _triangle(y.size / 4, *arrays, offset, is_lower=is_lower)
    return y, allocate((0,), x.dtype)


def triangle_backward(
    wanted: tuple[bool, ...], grad: Array, unused: Array, x: Array, offset: int, is_lower: bool
) -> tuple[Array, ...]:
    return triangle_forward(grad, offset, is_lower)[:1]
