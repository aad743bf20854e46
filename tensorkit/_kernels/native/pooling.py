"""The maximum or the sum of each window, and their transposes, a staged plane at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from tensorkit._backends.arrays import Array
from tensorkit._backends.cpu.buffers import allocate
from tensorkit._backends.cpu.native import NativeKernel, can_run
from tensorkit._codegen import expressions as e
from tensorkit._codegen.expressions import Expr
from tensorkit._dtypes import classes as d
from tensorkit._kernels.native.convolution import sides_of
from tensorkit._kernels.native.staging import (
    Staging,
    element_strides,
    is_compact,
    stage_plane,
    staged_copy,
    staging_for,
)
from tensorkit._kernels.native.sums import with_contiguous_rows
from tensorkit._kernels.native.windows import copy_run
from tensorkit._kernels.sliding import Windows

if TYPE_CHECKING:
    from tensorkit._codegen.llvm.pointers import Lanes, Pointer, Strided
    from tensorkit._codegen.llvm.writer import Writer

# Below this many elements, NumPy's few calls start sooner.
_FEWEST = 2048
# A longer sum would need more than its own precision.
_MOST_TAPS = 1024


def suits(array: Array, lengths: Sequence[int], windows: Sequence[Windows]) -> bool:
    """For an image with sides of these lengths, or what is pooled from it."""
    if array.size < _FEWEST or array.dtype.char not in "fd" or math.prod(lengths) >= 2**31:
        return False
    # Such a window can straddle the image, and hold nothing but padding.
    may_be_empty = any(x.dilation > 1 and x.before for x in windows)
    has_few_taps = math.prod([x.size for x in windows]) <= _MOST_TAPS
    return (
        can_run(array)
        and has_few_taps
        and not may_be_empty
        and is_compact(tuple(lengths), sides_of(windows))
    )


def _combine(
    k: Writer, line: Pointer, places: Pointer | None, taps: Strided, lanes: Lanes, kind: str
) -> Expr:
    """The sums, the first maxima or last NaNs, or given `places` where those lie."""
    best = k.variable(0 if kind == "add" else -math.inf, line.dtype, lanes.width)
    found = k.variable(-1, d.int32, lanes.width)
    for number in k.range(taps.shape[0]):
        value = (line + taps[number])[lanes]
        if kind == "add":
            best.value += value
            continue
        wins = k.now((value > best.value) | e.is_nan(value))
        best.value = e.where(wins, value, best.value)
        if places is not None:  # The padding's place is -1.
            found.value = e.where(
                wins | (found.value < 0), (places + taps[number])[lanes], found.value
            )
    return best.value if places is None else found.value


@NativeKernel
def _pool(
    k: Writer,
    image: Strided,
    sources: Strided,
    parts: Strided,
    step: Expr,
    part_length: Expr,
    size: Expr,
    rows: Strided,
    taps: Strided,
    width: Expr,
    places: Strided | None,
    grad: Strided | None,
    result: Strided,
    *,
    kind: str,
) -> None:
    """With `places` it gives where each maximum lies, and with `grad` it adds that there."""
    staged, vector, count = (
        k.scratch(image.dtype, size),
        k.width(image.dtype),
        rows.shape[0] * width,
    )
    pooled = k.scratch(image.dtype if places is None else d.int32, count + vector)
    for task in k.tasks(image.shape[0] * image.shape[1]):
        at = k.unravel(task, image.shape[:2])
        fill = 0 if kind == "add" else -math.inf
        stage_plane(k, image.at(*at), staged, sources, parts, step, part_length, fill)
        for row in k.range(rows.shape[0]):
            start = rows[row]
            for left in k.range(0, width, vector):
                lanes = k.lanes(left, vector)
                found = _combine(k, staged + start, places and places + start, taps, lanes, kind)
                (pooled + row * width)[lanes] = found
        target = result.at(task)
        for lanes in k.vectors(result.shape[1], vector):
            target[lanes] = pooled[lanes] if grad is None else 0
        if grad is not None:
            for window in k.range(count):
                target[e.cast(pooled[window], d.int64)] += grad.at(task, window)[0]


@NativeKernel
def _unpool(
    k: Writer,
    grad: Strided,
    size: Expr,
    rows: Strided,
    taps: Strided,
    width: Expr,
    places: Strided,
    used: Expr,
    result: Strided,
) -> None:
    staged, vector = k.scratch(grad.dtype, size), k.width(grad.dtype)
    seeds = k.scratch(grad.dtype, grad.shape[1] + vector)
    for task in k.tasks(grad.shape[0]):
        target = result.at(task)
        for line, length in ((staged, size), (target, result.shape[1])):
            for lanes in k.vectors(length, vector):
                line[lanes] = 0
        for is_dense in k.either(grad.strides[1].eq(1)):
            if is_dense:
                copy_run(k, grad.at(task), seeds, grad.shape[1])
                continue
            for window in k.range(grad.shape[1]):
                seeds[window] = grad.at(task, window)[0]
        for number in k.range(taps.shape[0]):
            for row in k.range(rows.shape[0]):
                line = staged + rows[row] + taps[number]
                for lanes in k.vectors(width, vector):
                    line[k.lanes(lanes.start, vector)] += (seeds + row * width)[lanes]
        for spot in k.range(used):
            place = e.cast(places[spot], d.int64)
            with k.when(place >= 0):
                target[place] = staged[spot]


def _places(lengths: tuple[int, ...], windows: Sequence[Windows]) -> tuple[Array, Staging]:
    """A staged plane whose elements are their own places."""
    plane = np.arange(math.prod(lengths), dtype=np.int32).reshape(1, 1, *lengths)
    staging = staging_for(lengths, element_strides(plane)[2:], sides_of(windows))
    return staged_copy(plane, staging, -1)[0, 0], staging


def pool(
    array: Array,
    windows: Sequence[Windows],
    kind: Literal["add", "max", "where"],
    grad: Array | None = None,
) -> Array:
    """With "where" and a `grad` of the maxima, it gives the gradient of the array."""
    leading, lengths = array.shape[: -len(windows)], array.shape[-len(windows) :]
    image = array if len(leading) == 2 else array.reshape(1, -1, *lengths)
    staging = staging_for(lengths, element_strides(image)[2:], sides_of(windows))
    sides, planes = [x.number for x in windows] if grad is None else lengths, math.prod(leading)
    dtype = np.dtype(np.int64) if kind == "where" and grad is None else array.dtype
    result = allocate((planes, math.prod(sides)), dtype)
    places = _places(lengths, windows)[0] if kind == "where" else None
    grad = None if grad is None else with_contiguous_rows(grad).reshape(planes, -1)
    _pool(array.size, image, *staging[:7], windows[-1].number, places, grad, result, kind=kind)
    return result.reshape(*leading, *sides)


def unpool(array: Array, lengths: Sequence[int], windows: Sequence[Windows]) -> Array:
    leading = array.shape[: -len(windows)]
    places, staging = _places(tuple(lengths), windows)
    result = allocate((math.prod(leading), math.prod(lengths)), array.dtype)
    used = len(staging.sources) * len(staging.parts) * staging.part_length
    arguments = *staging[4:7], windows[-1].number, places, used, result
    _unpool(result.size, array.reshape(len(result), -1), *arguments)
    return result.reshape(*leading, *lengths)
