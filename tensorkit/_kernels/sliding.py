"""Windows that slide along an axis of a raw array, and the pooling of what they cover."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, product
from typing import NamedTuple

import numpy as np

from tensorkit._backends.arrays import Array, Storage, is_exact, on_host, one_step, span
from tensorkit._backends.cpu.blocks import BLOCK, Block, block_shape, cut, for_each
from tensorkit._backends.devices import CPU
from tensorkit._backends.placement import device_of, empty, positions
from tensorkit._backends.routines import along, fold
from tensorkit._kernels.elementwise import full_array
from tensorkit._kernels.zeros import has_negative_zero

# Up to this many taps in all, copying them side by side is quicker than a pass for each.
_FEW_TAPS = 2048
# The same for the passes that also track positions, which are many times slower.
_FEW_SEARCHED = 1 << 20
# The most taps in a plane whose places are listed and kept.
_LISTED_TAPS = 1 << 15


class Windows(NamedTuple):
    """The windows on one axis. Each has `size` taps, which lie `dilation` apart."""

    size: int
    stride: int
    dilation: int
    # How far before the axis's first element the first window starts.
    before: int
    number: int

    @property
    def reach(self) -> int:
        """The length that one window spans."""
        return self.dilation * (self.size - 1) + 1

    def part(self, run: slice) -> Windows:
        start, stop, _ = run.indices(self.number)
        return self._replace(before=self.before - start * self.stride, number=stop - start)

    def taps(self, length: int) -> Iterator[tuple[int, slice, slice]]:
        """Each tap, with the windows in which it lies on an axis of `length`, and where it lies."""
        starts = range(self.before - (self.number - 1) * self.stride, self.before + 1, self.stride)
        # Windows further apart than the axis is long have none of the taps between them on it.
        spans = (
            zip(starts, starts, strict=True)
            if self.stride > length
            else [(starts.start, self.before)]
        )
        runs = (_within(low, high + length - 1, self.dilation, self.size) for low, high in spans)
        for tap in chain.from_iterable(runs):
            offset = tap * self.dilation - self.before
            if inside := _within(-offset, length - 1 - offset, self.stride, self.number):
                yield (
                    tap,
                    slice(inside.start, inside.stop),
                    _strided_slice(inside, self.stride, offset),
                )

    def covered(self, window: int, length: int) -> slice:
        """The elements of an axis of `length` that one window has."""
        offset = window * self.stride - self.before
        inside = _within(-offset, length - 1 - offset, self.dilation, self.size)
        return _strided_slice(inside, self.dilation, offset) if inside else slice(0)


def _within(low: int, high: int, step: int, count: int) -> range:
    """The numbers below `count` whose product with `step` is from `low` to `high`."""
    return range(max(-(-low // step), 0), min(high // step + 1, count))


def _strided_slice(numbers: range, step: int, offset: int) -> slice:
    return slice(numbers[0] * step + offset, numbers[-1] * step + offset + 1, step)


def _start(combine: np.ufunc, array: Array, axis: int, number: int) -> Array:
    """What `number` windows on `axis` hold before they have met an element."""
    lowest = np.iinfo(array.dtype).min if is_exact(array) else -np.inf
    shape = (*array.shape[:axis], number, *array.shape[axis + 1 :])
    return full_array(shape, array.dtype, device_of(array), 0 if combine is np.add else lowest)


def _pooled_along(combine: np.ufunc, array: Array, axis: int, windows: Windows) -> Array:
    result, outer = _start(combine, array, axis, windows.number), (slice(None),) * axis
    if windows.size <= max(windows.number, 8):
        for _, targets, sources in windows.taps(array.shape[axis]):
            part = result[(*outer, targets)]
            combine(part, array[(*outer, sources)], out=part)
        return result
    for window in range(windows.number):
        part = array[(*outer, windows.covered(window, array.shape[axis]))]
        if part.size:
            result[(*outer, slice(window, window + 1))] = fold(combine, part, (axis,))
    return result


class _Taps(NamedTuple):
    """Where in a plane each window has each of its taps, row by row: (windows, taps)."""

    # A tap in the padding has the place of its window's first that is not.
    places: Array
    is_inside: Array


@lru_cache(maxsize=64)
def _taps_in_plane(lengths: tuple[int, ...], windows: tuple[Windows, ...]) -> _Taps | None:
    """None if a window has nothing but padding."""
    places, is_inside = np.zeros((1, 1), np.int64), np.ones((1, 1), np.bool_)
    for length, x in zip(lengths, windows, strict=True):
        starts = np.arange(x.number)[:, None, None] * x.stride - x.before
        own, shape = starts + np.arange(x.size) * x.dilation, (len(places) * x.number, -1)
        places = (places[:, None, :, None] * length + own).reshape(shape)
        is_inside = (is_inside[:, None, :, None] & (own >= 0) & (own < length)).reshape(shape)
    first = along(places, is_inside.argmax(1, keepdims=True), 1)
    return _Taps(np.where(is_inside, places, first), is_inside) if is_inside.any(1).all() else None


def _few_taps(array: Array, windows: Sequence[Windows], most: int) -> tuple[Array, _Taps] | None:
    """The flattened planes and their taps, if one copy of all those beats a pass for each tap."""
    per_plane = math.prod([each.number * each.size for each in windows])
    count = math.prod(array.shape[: -len(windows)]) * per_plane
    is_near = all(max(each) <= most for each in windows)  # Or the places could overflow.
    is_small = 0 < count <= most and per_plane <= _LISTED_TAPS and array.size <= 2 * BLOCK
    if not (on_host(array) and is_small and is_near):
        return None
    lengths = array.shape[-len(windows) :]
    taps = _taps_in_plane(lengths, tuple(windows))
    return taps and (array.reshape(-1, math.prod(lengths)), taps)


def _pooled_shape(array: Array, windows: Sequence[Windows]) -> tuple[int, ...]:
    return (*array.shape[: -len(windows)], *[each.number for each in windows])


def _summed_in_order(array: Array, windows: Sequence[Windows]) -> Array:
    """Adding row by row gives PyTorch's very bits, which matter when averages are then floored."""
    shape, sides = _pooled_shape(array, windows), len(windows)
    # NumPy would add the taps of a lone window pairwise.
    if max(shape[-sides:]) > 1 and (few := _few_taps(array, windows, _FEW_TAPS)):
        planes, (places, is_inside) = few
        values = planes.take(places.T.copy(), 1)
        values = values if is_inside.all() else np.where(is_inside.T.copy(), values, 0)
        return np.add.reduce(values, 1, array.dtype).reshape(shape)
    result = full_array(shape, array.dtype, device_of(array), 0)
    for taps in product(*map(Windows.taps, windows, array.shape[-sides:])):
        _, targets, sources = zip(*taps, strict=True)
        part = result[..., *targets]
        np.add(part, array[..., *sources], out=part)
    return result


def _first_maxima(array: Array, windows: Sequence[Windows]) -> Array:
    """The elements that `maxima_positions` finds. Of 0.0 and -0.0, `np.maximum` gives either."""
    places, flat = _search_maxima(array, windows), (*array.shape[: -len(windows)], -1)
    last = math.prod(array.shape[-len(windows) :]) - 1  # A window may hold nothing but padding.
    within = np.minimum(np.maximum(places, 0), last).reshape(flat)
    return np.take_along_axis(array.reshape(flat), within, -1).reshape(places.shape)


def _by_planes(
    pool: Callable[[Array], Array], array: Array, windows: Sequence[Windows], storage: Storage
) -> Array:
    """`pool(array)`, a block of its planes at a time."""
    leading, device = range(array.ndim - len(windows)), device_of(array)
    if array.size <= BLOCK or device is not CPU:
        return pool(array)
    shape = _pooled_shape(array, windows)
    result, plane = empty(shape, storage, device), array[(0,) * len(leading)].size

    def pool_block(block: Block) -> None:
        result[block] = pool(array[block])

    extents = block_shape(shape, leading, 2 * BLOCK // plane)
    for_each(pool_block, cut(shape, extents, leading), array.size)
    return result


def pool_windows(combine: np.ufunc, array: Array, windows: Sequence[Windows]) -> Array:
    """The sum or maximum of each window on the last axes. Call it under `quiet`."""

    def pool(part: Array) -> Array:
        if combine is np.add and math.prod([each.size for each in windows]) <= 49:
            return _summed_in_order(part, windows)
        if combine is np.maximum and (few := _few_taps(part, windows, _FEW_TAPS)):
            values = few[0].take(few[1].places, 1)
            return along(values, values.argmax(2, keepdims=True), 2).reshape(
                _pooled_shape(part, windows)
            )
        # A box can be pooled an axis at a time. The outer one is faster, so it goes first.
        found = part
        for axis, each in enumerate(windows, part.ndim - len(windows)):
            found = _pooled_along(combine, found, axis, each)
        if combine is np.maximum and has_negative_zero(part):
            return np.where(found == 0, _first_maxima(part, windows), found)
        return found

    return _by_planes(pool, array, windows, array.dtype)


def unpool_windows(array: Array, lengths: Sequence[int], windows: Sequence[Windows]) -> Array:
    """The transpose of pooling by sums: each element gets the sum of the windows that cover it."""
    for axis in reversed(range(array.ndim - len(windows), array.ndim)):
        length, outer = lengths[axis - array.ndim], (slice(None),) * axis
        result = _start(np.add, array, axis, length)
        for _, numbers, places in windows[axis - array.ndim].taps(length):
            part = result[(*outer, places)]
            np.add(part, array[(*outer, numbers)], out=part)
        array = result
    return array


def _first_taps(windows: Windows, beside: Array) -> Array:
    """Where each window first has a tap that is not before the axis."""
    starts = positions(windows.number, device_of(beside)) * windows.stride - windows.before
    return np.where(starts < 0, np.remainder(starts, windows.dilation), starts)


def maxima_positions(array: Array, windows: Sequence[Windows]) -> Array:
    """Where in its plane, counted row by row, each window has its first maximum or its last NaN."""
    return _by_planes(
        lambda part: _search_maxima(part, windows), array, windows, np.dtype(np.int64)
    )


def _search_maxima(array: Array, windows: Sequence[Windows]) -> Array:
    few = _few_taps(array, windows, _FEW_SEARCHED)
    if few and not np.count_nonzero(array != array):
        planes, (places, _) = few
        winners = planes.take(places, 1).argmax(2) + np.arange(0, places.size, places.shape[1])
        return one_step(np.ndarray.take, places, winners).reshape(_pooled_shape(array, windows))
    lengths = array.shape[-len(windows) :]
    starts = positions(math.prod(lengths), device_of(array)).reshape(lengths)
    places = np.broadcast_to(starts, array.shape)
    for axis in reversed(range(array.ndim - len(windows), array.ndim)):
        each, inner = windows[axis - array.ndim], (slice(None),) * (array.ndim - axis - 1)
        # A window of nothing but the lowest value keeps the place of its first tap.
        first = _first_taps(each, array) * math.prod(lengths[len(lengths) - len(inner) :])
        starts = span(starts, len(lengths) - len(inner) - 1, 0, 1) + first.reshape(
            -1, *[1] * len(inner)
        )
        best, outer = _start(np.maximum, array, axis, each.number), (slice(None),) * axis
        found = np.broadcast_to(starts, best.shape).copy(order="C")
        for _, targets, sources in each.taps(array.shape[axis]):
            target, source = (*outer, targets), (*outer, sources)
            wins = (array[source] > best[target]) | (array[source] != array[source])
            found[target] = np.where(wins, places[source], found[target])
            best[target] = np.maximum(best[target], array[source])
        array, places = best, found
    return places
