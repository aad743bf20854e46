"""Sorts with every NaN last, on any device.

CuPy sorts a vector by its bits, which puts a NaN with the sign bit first, and `0 / 0` makes such a
NaN. Its `lexsort` does not order NaN at all.
"""

from __future__ import annotations

from typing import Literal

import numpy as np

from tensorkit._backends.arrays import Array, on_host
from tensorkit._backends.cpu.blocks import BLOCK, Block, for_each
from tensorkit._backends.cpu.buffers import allocate
from tensorkit._backends.cpu.native import can_run
from tensorkit._backends.layout import row_major
from tensorkit._kernels.native import searches

# Sorting a whole lane is as quick as selecting from it, unless it is this many times too long.
_WORTH_SELECTING = 16
# Up to this many of a lane's first elements are kept in order as it is read.
_WORTH_INSERTING = 32
# Keys do not repay their making on this few elements, or on shorter lanes than this.
_FEW, _SHORT_LANE = 2048, 8
_INT64 = np.dtype(np.int64)


def _is_safe(array: Array) -> bool:
    return on_host(array) or array.dtype.kind != "f"


def _with_plain_nan(array: Array) -> Array:
    return array if _is_safe(array) else np.where(np.isnan(array), np.nan, array)


def sort(array: Array, axis: int) -> Array:
    if not on_host(array):
        return np.sort(_with_plain_nan(array), axis=axis)
    ordered = array.copy("K")
    ordered.sort(axis)
    return ordered


def argsort(array: Array, axis: int, kind: Literal["stable"] | None = None) -> Array:
    if on_host(array):
        return array.argsort(axis, kind)
    return np.argsort(_with_plain_nan(array), axis=axis, kind=kind)


def lexsort(keys: Array) -> Array:
    if _is_safe(keys):
        return np.lexsort(keys)
    # Integers in the same order. Both zeros give 0.
    bits = _with_plain_nan(keys).view(f"i{keys.itemsize}")
    return np.lexsort(np.where(bits < 0, np.iinfo(bits.dtype).min - bits, bits))


def takes_keys(lanes: Array, axis: int) -> bool:
    """Whether `order_at` serves these lanes."""
    is_long = lanes.size > _FEW and lanes.shape[axis] >= _SHORT_LANE
    return is_long and lanes.dtype.kind in "if" and lanes.itemsize >= 4 and can_run(lanes)


def _rows_of(lanes: Array, axis: int) -> Array:
    return row_major(lanes.swapaxes(axis, -1)).reshape(-1, lanes.shape[axis])


def _order_by_keys(rows: Array, descending: bool, start: int, stop: int) -> Array:
    keys, places, is_exact = searches.keys_of(rows, descending)
    if is_exact and (stop - start) * 2 < rows.shape[1]:
        keys.partition(stop - 1)
        if stop - start > 1:
            keys[:, :stop].sort()
    else:
        keys.sort()
    if is_exact:
        return keys[:, start:stop] & places
    is_tied, order = (keys[:, 1:] ^ keys[:, :-1]).view(np.uint64) <= places, keys & places
    # The keys lack some low bits. Where that may matter, the rows are nearly in order by now.
    unsure = np.flatnonzero(is_tied.any(1))
    again = _plain_order(np.take_along_axis(rows[unsure], order[unsure], 1), 1, descending)
    order[unsure] = np.take_along_axis(order[unsure], again, 1)
    return order[:, start:stop]


def order_at(lanes: Array, axis: int, descending: bool, start: int, stop: int) -> Array:
    """A stretch of each lane's stable order, which has elements."""
    rows = _rows_of(lanes, axis)
    if stop <= _WORTH_INSERTING and stop * stop <= rows.shape[1]:
        order = searches.select_few(rows, stop, descending)[:, start:]
    elif rows.size <= BLOCK or len(rows) == 1:
        order = _order_by_keys(rows, descending, start, stop)
    else:
        order, step = allocate((len(rows), stop - start), _INT64), -(-BLOCK // rows.shape[1])

        def fill(block: Block) -> None:
            order[block] = _order_by_keys(rows[block], descending, start, stop)

        blocks: list[Block] = [(slice(at, at + step),) for at in range(0, len(rows), step)]
        for_each(fill, blocks, 8 * rows.size)
    return order.reshape(*lanes.swapaxes(axis, -1).shape[:-1], -1).swapaxes(axis, -1)


def stable_order(lanes: Array, axis: int, descending: bool) -> Array:
    if takes_keys(lanes, axis):
        return order_at(lanes, axis, descending, 0, lanes.shape[axis])
    return _plain_order(lanes, axis, descending)


def _plain_order(lanes: Array, axis: int, descending: bool) -> Array:
    if not descending:
        return argsort(lanes, axis, "stable")
    # Negating would overflow integers and leave NaN last.
    backwards = (slice(None),) * axis + (slice(None, None, -1),)
    return lanes.shape[axis] - 1 - argsort(lanes[backwards], axis, "stable")[backwards]


def first_few(lanes: Array, k: int, largest: bool, skipped: int = 0) -> Array:
    """The first `k` of `stable_order` along the last axis, without the first few of those."""
    if k and takes_keys(lanes, -1):
        return order_at(lanes, -1, largest, skipped, k)
    order = _plain_first_few(lanes, k, largest)
    return order[..., skipped:] if skipped else order


def _plain_first_few(lanes: Array, k: int, largest: bool) -> Array:
    last, length = lanes.ndim - 1, lanes.shape[-1]
    if not on_host(lanes) or not 0 < k * _WORTH_SELECTING < length or (lanes != lanes).any():
        return stable_order(lanes, last, largest)[..., :k]
    rank = length - k if largest else k - 1
    limit = np.partition(lanes, rank)[..., rank, None]
    beyond, tied = lanes > limit if largest else lanes < limit, lanes == limit
    chosen = beyond | (tied & (tied.cumsum(last) <= k - beyond.sum(last, keepdims=True)))
    places = (np.flatnonzero(chosen) % length).reshape(*lanes.shape[:last], k)
    order = stable_order(np.take_along_axis(lanes, places, last), last, largest)
    return np.take_along_axis(places, order, last)
