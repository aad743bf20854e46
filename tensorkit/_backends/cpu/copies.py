"""Copies and fills between arrays of any strides, as native kernels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tensorkit._backends.arrays import Array, dtype_of
from tensorkit._backends.cpu.blocks import block_shape, tile_shape
from tensorkit._backends.cpu.native import NativeKernel, can_run
from tensorkit._backends.cpu.tiles import (
    Tile,
    dims_of,
    lengthen_runs,
    merge_dims,
    numbers_of,
    steps_of,
    tiles,
)
from tensorkit._codegen import expressions as e
from tensorkit._codegen.expressions import Expr

if TYPE_CHECKING:
    from tensorkit._codegen.llvm.pointers import Pointer, Strided
    from tensorkit._codegen.llvm.writer import Writer

# On fewer elements, NumPy has finished before a native kernel has gained on it.
LEAST_MOVED = 1 << 15
# With no gaps NumPy is as quick as one thread, so it is only beaten from this many bytes.
_LEAST_SHARED = 1 << 19
# The elements of a task.
TILE = 4096
_LINE = 64
_INTEGERS = {size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}


def as_bits(array: Array) -> Array:
    """A view as integers, so that dtypes of one size share code. Complex128 gains a dimension."""
    size = array.itemsize
    return array.view(_INTEGERS[size]) if size <= 8 else array[..., None].view(_INTEGERS[8])


class Run(NamedTuple):
    """How the innermost dimension is copied: by vectors of `width`, or if 0 one by one."""

    width: int = 0
    # The source's stride, for vectors: 1, 0 or -1.
    step: int = 0


def run_for(length: int, target_step: int, source_step: int, itemsize: int) -> Run:
    if target_step != 1 or abs(source_step) > 1 or length * itemsize < 16:
        return Run()
    size = _LINE if length * itemsize >= 4 * _LINE else 32 if length * itemsize >= 32 else 16
    return Run(size // itemsize, source_step)


def _starts(k: Writer, length: Expr, width: int, skew: Expr | None = None) -> Iterator[Expr]:
    """The last vector overlaps the one before, even in the tile before: that beats a mask."""
    last = k.now(length - width)
    for start in k.range(0 if skew is None else -skew, length, width):
        yield e.minimum(start if skew is None else e.maximum(start, 0), last)


def copy_run(
    k: Writer, target: Pointer, source: Pointer, length: Expr, steps: Sequence[Expr], run: Run
) -> None:
    width, step = run
    if not width:
        for place in k.range(length):
            target[place * steps[0]] = source[place * steps[1]]
        return
    first = source[0]
    # A store that straddles two cache lines costs as much as two.
    skew = target.place_in(_LINE) if width * target.dtype.itemsize == _LINE else None
    for start in _starts(k, length, width, skew):
        values = first
        if step:
            values = source[k.lanes(start if step == 1 else 1 - width - start, width)]
        if step == -1:
            values = k.shuffle(values, values, range(width)[::-1])
        target[k.lanes(start, width)] = values


def _transpose(k: Writer, target: Pointer, source: Pointer, plane: Tile, side: int) -> None:
    (down, _), (_, across) = plane.strides
    for row in _starts(k, plane.lengths[0], side):
        for column in _starts(k, plane.lengths[1], side):
            corner = source + (row + column * across)
            block = [corner[k.lanes(across * line, side)] for line in range(side)]
            corner = target + (row * down + column)
            for line, values in enumerate(k.transpose(block)):
                corner[k.lanes(down * line, side)] = values


@NativeKernel
def _copy(k: Writer, target: Strided, source: Strided, *numbers: Expr, run: Run, side: int) -> None:
    for tile in tiles(k, numbers, 2):
        for part in tile.parts(k, 2 if side else 1):
            to, of = target + part.offsets[0], source + part.offsets[1]
            if side:
                _transpose(k, to, of, part, side)
            else:
                copy_run(k, to, of, part.lengths[0], part.strides[0], run)


@NativeKernel
def _copy_whole(k: Writer, target: Strided, source: Strided, *, is_fill: bool) -> None:
    """Of one dimension, with no gaps, and longer than a tile."""
    (count,), width, first = target.shape, 2 * _LINE // target.dtype.itemsize, source[0]

    def move(start: Expr) -> None:
        lanes = k.lanes(start, width)
        target[lanes] = first if is_fill else source[lanes]

    skew, last = k.now(-target.place_in(_LINE) & width // 2 - 1), k.now(count - width)
    for piece in k.tasks(k.ceil_divide(count, TILE)):
        for start in k.range(piece * TILE + skew, e.minimum((piece + 1) * TILE, last), width):
            move(start)
        with k.when(piece.eq(0)):
            move(k.now(0))
            move(last)


@NativeKernel
def _add_zero_parts(k: Writer, pairs: Strided, source: Strided) -> None:
    (count,), width = source.shape, k.width(pairs.dtype) // 2
    places = [place for lane in range(width) for place in (lane, width)]
    zeros = k.variable(0, source.dtype, width).value
    for piece in k.tasks(k.ceil_divide(count, TILE)):
        for lanes in k.vectors(e.minimum(count - piece * TILE, TILE), width):
            both = k.shuffle((source + piece * TILE)[lanes], zeros, places)
            left = None if lanes.count is None else 2 * lanes.count
            pairs[k.lanes(2 * (piece * TILE + lanes.start), 2 * width, left)] = both


def _copy_to_complex(source: Array, target: Array) -> bool:
    """From float32 of the same shape, unless NumPy should."""
    is_whole = (
        source.flags.c_contiguous and target.flags.c_contiguous and source.size == target.size
    )
    dtype = dtype_of(target.dtype)
    if not (is_whole and source.dtype == np.float32 and dtype and dtype.is_complex):
        return False
    pairs = target.ravel().view(f"f{target.itemsize // 2}")
    _add_zero_parts(target.nbytes / 20, pairs, source.ravel())
    return True


@lru_cache(maxsize=1024)
def _walk(
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    source_shape: tuple[int, ...],
    source_strides: tuple[int, ...],
    itemsize: int,
) -> tuple[tuple[int, ...], Run, int]:
    """The kernel's numbers, its run, and the side of the blocks to transpose if there are any."""
    pairs = (shape, strides), (source_shape, source_strides)
    dims = dims_of(shape, *[steps_of(*pair, itemsize, len(shape)) for pair in pairs])
    dims = merge_dims(sorted(dims, key=lambda dim: -abs(dim.strides[0])), 2)
    order, side = range(len(dims)), 4 if itemsize == 8 else 8
    across = min(reversed(order), key=lambda axis: abs(dims[axis].strides[1]) or np.inf)
    if across != order[-1] and abs(dims[-1].strides[1]) > 1:
        dims.insert(-1, dims.pop(across))
        extents = tile_shape([dim.length for dim in dims], order, order[-2], TILE)
        extents[-2:] = [extent + -extent % 16 for extent in extents[-2:]]
        rows, columns = dims[-2:]
        if rows.strides[1] == columns.strides[0] == 1 and min(rows.length, columns.length) >= side:
            return numbers_of(dims, extents), Run(), side
        extents = [min(extent, dim.length) for extent, dim in zip(extents, dims, strict=True)]
    else:
        extents = block_shape([dim.length for dim in dims], order, TILE)

    def innermost() -> Run:
        length, (target_step, source_step) = dims[-1]
        return run_for(length, target_step, source_step, itemsize)

    if not innermost().width:
        lengthen_runs(dims, extents)
    return numbers_of(dims, extents), innermost(), 0


def copy_natively(source: Array, target: Array) -> bool:
    """Broadcast `source` into `target`, unless NumPy should. They must not partly overlap."""
    if target.size < LEAST_MOVED or not can_run(source, target):
        return False
    if source.dtype != target.dtype:
        return _copy_to_complex(source, target)
    is_fill = source.size == 1
    is_whole = is_fill or (source.size == target.size and source.flags.c_contiguous)
    is_whole = is_whole and target.flags.c_contiguous and target.itemsize <= 8
    if is_whole and target.nbytes < _LEAST_SHARED:
        return False
    source, target = as_bits(source), as_bits(target)
    if not (source.flags.aligned and target.flags.aligned):
        return False
    if is_whole:
        _copy_whole(target.nbytes / 25, target.ravel(), source.ravel(), is_fill=is_fill)
        return True
    size = target.itemsize
    numbers, run, side = _walk(target.shape, target.strides, source.shape, source.strides, size)
    time = target.nbytes / 20 if run.width else target.size / 2
    _copy(time, target, source, *numbers, run=run, side=side)
    return True
