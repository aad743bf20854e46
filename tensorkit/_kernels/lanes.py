"""Runs reductions and scans over arrays of any size, a block at a time.

The cut depends on the shape and strides alone, so results never depend on the number of threads.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tensorkit._backends.arrays import Array, Storage, cast, span, to_storage
from tensorkit._backends.cpu.blocks import (
    BLOCK,
    LONG_RUN,
    Block,
    block_shape,
    cut,
    for_each,
    is_worth_threads,
    merge_blocks,
    runs_of,
)
from tensorkit._backends.cpu.threads import parallel_map
from tensorkit._backends.devices import CPU, Device
from tensorkit._backends.layout import memory_order, row_major
from tensorkit._backends.placement import empty

# Whatever a kernel gives for one block: an array or a tuple. Only its own op looks inside.
Partial: TypeAlias = Any

# Partial results per block. Several wait to be combined, so they must be smaller than a block.
_MAX_LANES = BLOCK // 16
# How many ways one long reduction is split for the threads.
_SHARES = 16


class Stages(NamedTuple):
    start: Callable[[Sequence[Array]], Partial]
    # None if a lane cannot be cut, as for a median or a scan.
    combine: Callable[[Partial, Partial], Partial] | None
    finish: Callable[[Partial], Sequence[Array]]
    # Whether `combine` needs its partial results to be neighbours in row-major order.
    ordered: bool = False
    # Whether `start` makes no temporaries the size of its block.
    is_lean: bool = False


def _extents(array: Array, axes: Sequence[int], stages: Stages) -> tuple[list[int], list[int]]:
    """The shape of a block, and the order in which blocks are visited."""
    order = memory_order(array)
    if stages.ordered and len(axes) > 1:
        order.sort()
    kept = [axis for axis in order if axis not in axes]
    length = math.prod(array.shape[axis] for axis in axes)
    if stages.combine is None:
        return block_shape(array.shape, kept, BLOCK // length), order
    # Follow memory, but take only as many lanes as leave room for a long stretch of each.
    size = BLOCK * LONG_RUN if stages.is_lean else BLOCK
    natural = block_shape(array.shape, order, size)
    most = max(_MAX_LANES, min(size // length, BLOCK))
    extents = block_shape(array.shape, kept, min(math.prod(natural[axis] for axis in kept), most))
    budget = size // math.prod(extents[axis] for axis in kept)
    return block_shape(extents, [axis for axis in order if axis in axes], budget), order


def _reduce_tile(
    stages: Stages,
    arrays: Sequence[Array],
    axes: Sequence[int],
    tile: Block,
    stretches: Sequence[Block],
) -> Partial:
    """It is no closure, since one that calls itself would keep the arrays until a collection."""
    if stages.combine is None or len(stretches) == 1:
        block = merge_blocks(tile, stretches[0], axes)
        return stages.start([array[block] for array in arrays])
    # A balanced tree keeps long sums accurate and few partial results alive.
    middle = len(stretches) // 2
    halves = stretches[:middle], stretches[middle:]
    return stages.combine(*[_reduce_tile(stages, arrays, axes, tile, half) for half in halves])


def map_lanes(
    stages: Stages,
    arrays: Sequence[Array],
    axes: Sequence[int],
    shape: tuple[int, ...],
    storages: Sequence[Storage],
    device: Device,
) -> list[Array]:
    """Row-major results of `shape` from equally shaped `arrays`. Call it under `quiet`."""
    first, combine = arrays[0], stages.combine
    if first.size <= BLOCK or device is not CPU:
        whole = map(to_storage, stages.finish(stages.start(arrays)), storages)
        return list(map(row_major, whole))

    extents, order = _extents(first, axes, stages)
    tiles = cut(first.shape, extents, [axis for axis in order if axis not in axes])
    stretches = cut(first.shape, extents, [axis for axis in order if axis in axes])
    results = [empty(shape, storage, device) for storage in storages]

    def partial(tile: Block, stretches: Sequence[Block]) -> Partial:
        return _reduce_tile(stages, arrays, axes, tile, stretches)

    def store(tile: Block, whole: Partial) -> None:
        for result, values in zip(results, stages.finish(whole), strict=False):
            result[tile] = cast(values, result.dtype)

    if combine is None or len(tiles) >= _SHARES or not is_worth_threads(first.size):
        for_each(lambda tile: store(tile, partial(tile, stretches)), tiles, first.size)
        return results

    shares = runs_of(stretches, -(-_SHARES // len(tiles)))
    jobs = [(tile, share) for tile in tiles for share in shares]
    partials = iter(parallel_map(lambda job: partial(*job), jobs))
    for tile in tiles:
        store(tile, reduce(combine, islice(partials, len(shares))))
    return results


def _side_by_side(partials: Sequence[Partial], axis: int) -> Partial:
    first = partials[0]
    if not isinstance(first, tuple):
        return first if isinstance(first, int) else np.concatenate(partials, axis)
    fields = [_side_by_side(field, axis) for field in zip(*partials, strict=True)]
    return type(first)(*fields) if hasattr(first, "_fields") else tuple(fields)


def partial_of(stages: Stages, arrays: Sequence[Array], axes: Sequence[int]) -> Partial:
    """The unfinished result for host arrays that hold only a stretch of each lane."""
    first = arrays[0]
    if first.size <= BLOCK:
        return stages.start(arrays)
    extents, order = _extents(first, axes, stages)
    # Lanes are shared out first, so that partial results are small when they are combined.
    cuttable = [axis for axis in order if extents[axis] < first.shape[axis]]
    if not cuttable:
        return stages.start(arrays)
    axis = min(cuttable, key=lambda axis: axis in axes)
    middle = -(-first.shape[axis] // extents[axis]) // 2 * extents[axis]
    halves = [
        partial_of(stages, [span(array, axis, *ends) for array in arrays], axes)
        for ends in ((0, middle), (middle, None))
    ]
    assert stages.combine is not None
    return stages.combine(*halves) if axis in axes else _side_by_side(halves, axis)
