"""Convolutions and their transposes in the image, as products with windows packed on the fly.

A thread makes a tile of some filters by some windows in its scratch, and then copies it out. Where
a group has few filters, as in a depthwise convolution, it adds the taps up directly.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorkit._backends import caches
from tensorkit._backends.arrays import Array
from tensorkit._backends.cpu.buffers import allocate
from tensorkit._backends.cpu.copies import TILE
from tensorkit._backends.cpu.native import NativeKernel, can_run
from tensorkit._backends.cpu.threads import get_num_threads
from tensorkit._backends.layout import row_major
from tensorkit._codegen import expressions as e
from tensorkit._codegen.expressions import Expr
from tensorkit._dtypes import classes as d
from tensorkit._kernels.convolution import conv_backward_input
from tensorkit._kernels.native import gemm, winograd
from tensorkit._kernels.native.gemm import Matrix
from tensorkit._kernels.native.staging import Side, is_compact, offsets
from tensorkit._kernels.native.windows import Grid, Source, even_part, grid_of
from tensorkit._kernels.sliding import Windows

if TYPE_CHECKING:
    from tensorkit._codegen.llvm.pointers import Lanes, Pointer, Strided
    from tensorkit._codegen.llvm.writer import Writer

# The windows in a tile, and the most filters.
_WINDOWS, _FILTERS = 128, 384
# A group with no more filters and taps than these is direct, in tiles of this many windows.
FEW_FILTERS, FEW_TAPS, _DIRECT_WINDOWS = 4, 49, 1024
# The transpose is one convolution for each remainder of a position over the strides.
_MOST_PHASES = 1024


def sides_of(windows: Sequence[Windows]) -> tuple[Side, ...]:
    return _sides_of(tuple(windows))


@lru_cache(maxsize=256)
def _sides_of(windows: tuple[Windows, ...]) -> tuple[Side, ...]:
    return tuple(
        [
            Side(range(-x.before, x.reach - x.before, x.dilation), x.stride, x.number)
            for x in windows
        ]
    )


def suits(lengths: Sequence[int], windows: Sequence[Windows], *arrays: Array | None) -> bool:
    """Whether these kernels take a convolution of an image with these sides, or its transposes."""
    first = arrays[0]
    if first is None or first.dtype.char not in "fd" or not can_run(*arrays):
        return False
    has_few_phases = math.prod([x.stride for x in windows]) <= _MOST_PHASES
    return has_few_phases and is_compact(tuple(lengths), sides_of(windows))


def _copy_out(
    k: Writer,
    tile: Matrix,
    filters: Expr,
    target: Grid,
    step: Expr,
    channel: Expr,
    first: Expr,
    count: Expr,
) -> None:
    width = k.width(tile.start.dtype)
    for start, column, length in target.runs(k, first, count, step):
        for row in k.range(filters):
            source = tile.at(row, column).start
            line = start + (channel + row) * target.array.strides[1]
            for is_long in k.either(step.eq(1) & (length >= width)):
                for at in k.range(0, length, width if is_long else 1):
                    if is_long:  # The last vector overlaps the one before it.
                        lanes = k.lanes(e.minimum(at, length - width), width)
                        line[lanes] = source[lanes]
                    else:
                        line[at * step] = source[at]


def _pack_windows(
    k: Writer,
    source: Grid,
    taps: Pointer,
    shift: Expr,
    depth: Expr,
    first: Expr,
    count: Expr,
    packed: Pointer,
) -> None:
    """As `gemm.pack` lays them out. A row's store runs over into the next, which comes later."""
    panel = gemm.panel_width(k, packed.dtype)
    pieces = k.stack(d.int64, 3 * panel)
    for left in k.range(0, count, panel):
        found, target = k.variable(0), packed + left * depth
        for start, column, length in source.runs(k, first + left, e.minimum(count - left, panel)):
            for place, value in enumerate([start.since(source.array) + shift, column, length]):
                pieces[3 * found.value + place] = value
            found.value += 1

        def piece(number: Expr | int) -> tuple[Pointer, Expr, Lanes]:
            start, column, length = (pieces[3 * number + place] for place in range(3))
            return source.array + start, column, k.lanes(0, panel, length)

        for number in (1, 2):
            with k.when(found.value.eq(number)):
                known = [piece(place) for place in range(number)]
                for row in k.range(depth):
                    tap = taps[row]
                    for start, column, lanes in known:
                        (target + row * panel)[k.lanes(column, panel)] = (start + tap)[lanes]
        with k.when(found.value > 2):
            for row in k.range(depth):
                tap = taps[row]
                for turn in k.range(found.value):
                    start, column, lanes = piece(turn)
                    (target + row * panel)[k.lanes(column, panel)] = (start + tap)[lanes]


@NativeKernel
def _by_products(
    k: Writer,
    image: Strided,
    rows: Strided,
    width: Expr,
    taps: Strided,
    result: Strided,
    result_rows: Strided,
    result_width: Expr,
    step: Expr,
    filters: Strided,
    bias: Strided | None,
    band: Expr,
    deep: Expr,
) -> None:
    """`filters` is (groups, filters, taps). A task has a `band` of them."""
    source, target = Grid(image, rows, width), Grid(result, result_rows, result_width)
    (groups, each, depth), dtype = filters.shape, image.dtype
    packed, panel = k.scratch(dtype, (deep + 1) * _WINDOWS), gemm.panel_width(k, dtype)
    tile, zero = Matrix(k.scratch(dtype, band * _WINDOWS), _WINDOWS), gemm.zeros(k, dtype)
    counts = groups, k.ceil_divide(source.count, _WINDOWS), k.ceil_divide(each, band)
    channels = k.divide(image.shape[1], groups)
    for task in k.tasks(counts[0] * counts[1] * counts[2]):
        group, block, part = k.unravel(task, counts)
        first, top = k.now(block * _WINDOWS), k.now(part * band)
        count, height = (
            k.now(e.minimum(source.count - first, _WINDOWS)),
            k.now(e.minimum(each - top, band)),
        )
        channel, padded = group * each + top, (count + (panel - 1)) & -panel
        start = zero if bias is None else Matrix(bias.at(channel), bias.strides[0], 0)
        for front in k.range(0, depth, deep):
            steps, shift = (
                k.now(e.minimum(depth - front, deep)),
                group * channels * image.strides[1],
            )
            _pack_windows(k, source, taps + front, shift, steps, first, count, packed)
            factor = gemm.matrix_at(filters, [group]).at(top, front)
            added = gemm.either(front.eq(0), start, tile)
            gemm.multiply_packed(k, (height, padded, steps), factor, packed, tile, added)
        _copy_out(k, tile, height, target, step, channel, first, count)


@NativeKernel
def _directly(
    k: Writer,
    image: Strided,
    rows: Strided,
    width: Expr,
    taps: Strided,
    result: Strided,
    result_rows: Strided,
    result_width: Expr,
    step: Expr,
    filters: Strided,
    bias: Strided | None,
    *,
    depth: int,
) -> None:
    source, target = Grid(image, rows, width), Grid(result, result_rows, result_width)
    (groups, each, _), dtype = filters.shape, image.dtype
    tile, vector = k.stack(dtype, _DIRECT_WINDOWS + 16), k.width(dtype)
    counts = groups, k.ceil_divide(source.count, _DIRECT_WINDOWS), each
    channels, places = k.divide(image.shape[1], groups), [taps[tap] for tap in range(depth)]
    for task in k.tasks(counts[0] * counts[1] * counts[2]):
        group, block, own = k.unravel(task, counts)
        first, channel = k.now(block * _DIRECT_WINDOWS), k.now(group * each + own)
        count = k.now(e.minimum(source.count - first, _DIRECT_WINDOWS))
        weights = [filters.at(group, own, tap)[0] for tap in range(depth)]
        start = e.constant(0, dtype) if bias is None else bias.at(channel)[0]
        for run, column, length in source.runs(k, first, count):
            line = run + group * channels * image.strides[1]
            for lanes in k.vectors(length, vector):
                # Several sums, so that each step need not wait for the last.
                totals = [start, *[e.constant(0, dtype)] * min(depth // 8, 3)]
                for tap, (weight, place) in enumerate(zip(weights, places, strict=True)):
                    turn = tap % len(totals)
                    totals[turn] = e.fma(weight, (line + place)[lanes], totals[turn])
                (tile + column)[k.lanes(lanes.start, vector)] = sum(totals[1:], totals[0])
        _copy_out(k, Matrix(tile, 0), e.constant(1, d.int64), target, step, channel, first, count)


def _convolve(source: tuple[Any, ...], result: Array, filters: Array, bias: Array | None) -> None:
    groups, each, depth = filters.shape
    arguments = *source, *grid_of(result), result.strides[-1] // result.itemsize, filters, bias
    nanoseconds = result.size * (0.5 + depth / 30)
    if depth == 0 or (each <= FEW_FILTERS and depth <= FEW_TAPS):
        _directly(2 * nanoseconds, *arguments, depth=depth)
        return
    blocks = groups * -(-result.size // (groups * each * _WINDOWS))
    bands = max(-(-each // _FILTERS), min(-(-4 * (get_num_threads() - 1) // blocks), each // 48))
    _by_products(
        nanoseconds, *arguments, -(-each // (24 * bands)) * 24, even_part(depth, gemm.DEPTH)
    )


def forward(
    image: Array, weight: Array, bias: Array | None, windows: Sequence[Windows], groups: int
) -> Array:
    result = allocate((len(image), len(weight), *[x.number for x in windows]), image.dtype)
    if winograd.suits(result.shape, weight, windows, groups):
        winograd.convolve(image, weight, bias, [x.before for x in windows], result)
        return result
    filters = row_major(weight).reshape(groups, len(weight) // groups, -1)
    _convolve(Source(image, sides_of(windows)).arguments(weight.shape[1]), result, filters, bias)
    return result


@NativeKernel
def _turn_filters(k: Writer, weight: Strided, taps: Strided, turned: Strided) -> None:
    """From (groups, filters, channels, all taps) to (groups, channels, filters, these taps)."""
    groups, channels, filters, count = turned.shape
    counts = groups, k.ceil_divide(channels, 16)
    for task in k.tasks(counts[0] * counts[1]):
        group, band = k.unravel(task, counts)
        for left in k.range(0, filters, 16):
            for channel in k.range(band * 16, e.minimum(band * 16 + 16, channels)):
                for tap in k.range(count):
                    source = weight.at(group, 0, channel, taps[tap])
                    target = turned.at(group, channel, 0, tap)
                    for row in k.range(left, e.minimum(left + 16, filters)):
                        target[row * count] = source[row * weight.strides[1]]


@lru_cache(maxsize=256)
def _phases(
    size: tuple[int, ...], windows: tuple[Windows, ...]
) -> tuple[tuple[Side, ...], list[Any]]:
    """Windows on the transpose's source, and for each phase where it writes and which taps meet.

    Position `phase + n * stride` of the result has each tap from window `n + shift`.
    """
    sides, choices = [], []
    for length, x in zip(size, windows, strict=True):
        phases = range(min(x.stride, length))
        gaps = [
            [divmod(n + x.before - tap * x.dilation, x.stride) for tap in range(x.size)]
            for n in phases
        ]
        meeting = [
            {tap: shift for tap, (shift, rest) in enumerate(each) if not rest} for each in gaps
        ]
        shifts = sorted({shift for each in meeting for shift in each.values()}) or [0]
        sides.append(Side(tuple(shifts), 1, -(-length // x.stride)))
        choices.append(
            [
                (slice(n, None, x.stride), [*each], [*map(shifts.index, each.values())])
                for n, each in zip(phases, meeting, strict=True)
            ]
        )

    def flat(picks: Sequence[list[int]], sizes: Sequence[int]) -> Array:
        return offsets(
            [np.array(x, np.int64) * math.prod(sizes[n + 1 :]) for n, x in enumerate(picks)]
        )

    found = []
    for choice in product(*choices):
        spans, taps, shifts = zip(*choice, strict=True)
        found.append(
            (
                spans,
                flat(taps, [x.size for x in windows]),
                tuple(flat(shifts, [len(x.taps) for x in sides]).tolist()),
            )
        )
    return tuple(sides), found


caches.register(_phases.cache_clear)


@NativeKernel
def _refuse_unless_finite(k: Writer, values: Strided) -> None:
    (count,), width = values.shape, 4 * k.width(values.dtype)
    for task in k.tasks(k.ceil_divide(count, TILE)):
        zeros = k.variable(0, values.dtype, width)
        for lanes in k.vectors(e.minimum(count - task * TILE, TILE), width):
            value = (values + task * TILE)[lanes]
            zeros.value += value - value
        with k.when(k.any(e.is_nan(zeros.value))):
            k.refuse(0)


def backward_input(
    image: Array, weight: Array, size: Sequence[int], windows: Sequence[Windows], groups: int
) -> Array:
    each, channels, weight = len(weight) // groups, weight.shape[1], row_major(weight)
    # The zeros around the source are no terms of the sum, but an infinity would make NaN of them.
    if _refuse_unless_finite(weight.size / 12, weight.reshape(-1)) is not None:
        return conv_backward_input(image, weight, size, windows, groups)
    result = allocate((len(image), groups * channels, *size), image.dtype)
    if winograd.suits(result.shape, weight, windows, groups):
        flipped = weight.swapaxes(0, 1)[:, :, ::-1, ::-1]
        winograd.convolve(image, flipped, None, [2 - x.before for x in windows], result)
        return result
    filters = weight.reshape(groups, each, channels, -1)
    sides, phases = _phases(tuple(size), tuple(windows))
    source = Source(image, sides)
    for spans, taps, shifts in phases:
        target = result[:, :, *spans]
        if filters.shape[3] == len(taps) == 1 and channels <= _FILTERS:
            turned = filters[..., 0].mT
        else:
            turned = allocate((groups, channels, each, len(taps)), image.dtype)
            _turn_filters(turned.size, filters, taps, turned)
            turned = turned.reshape(groups, channels, each * len(taps))
        _convolve(source.arguments(each, shifts, target.shape[2:]), target, turned, None)
    return result
