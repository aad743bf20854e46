"""Lays the planes of an image out so that one tap of neighbouring windows is one vector.

A staged plane has its padding written in. Its last side is split by the remainder of each position
over the stride, so windows that are a stride apart have their taps side by side. Tables then say
where each row of windows starts and where each tap lies, for any number of sides.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache, reduce
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tensorkit._backends import caches
from tensorkit._backends.arrays import Array
from tensorkit._backends.cpu.buffers import allocate
from tensorkit._backends.cpu.native import NativeKernel, Subroutine
from tensorkit._codegen import expressions as e
from tensorkit._codegen.expressions import Expr, Term

if TYPE_CHECKING:
    from tensorkit._codegen.llvm.pointers import Pointer, Strided
    from tensorkit._codegen.llvm.writer import Writer

_PADDING = np.iinfo(np.int64).min
# After each plane, for the vectors that run over its end.
_SLACK = 32


class Side(NamedTuple):
    """Windows along one side. The first has its taps at `taps`, which may be outside the image."""

    taps: Sequence[int]
    stride: int
    number: int

    @property
    def span(self) -> int:
        return (self.number - 1) * self.stride + max(self.taps) - min(self.taps) + 1


def offsets(steps: Sequence[Sequence[int] | Array]) -> Array:
    """Every sum of one step from each list, row by row."""
    lists = [np.asarray(each, np.int64) for each in steps]
    return reduce(np.add.outer, lists, np.zeros((), np.int64)).reshape(-1)


def element_strides(array: Array) -> tuple[int, ...]:
    return tuple([stride // array.itemsize for stride in array.strides])


class Staging(NamedTuple):
    # Where each staged row comes from in the plane, or `_PADDING`.
    sources: Array
    # For each part of a row: how much padding is first, how many elements follow, and from where.
    parts: Array
    step: int
    part_length: int
    size: int
    # Where each row of windows starts in a staged plane, and where its first window's taps lie.
    rows: Array
    taps: Array
    # From one window to the next, along each side.
    steps: tuple[int, ...]


@lru_cache(maxsize=256)
def is_compact(lengths: tuple[int, ...], sides: tuple[Side, ...]) -> bool:
    """Whether a staged plane is not mostly padding or gaps."""
    used = math.prod(lengths) + math.prod([side.number for side in sides])
    return math.prod([side.span + side.stride for side in sides]) <= 4 * used + 4096


@lru_cache(maxsize=256)
def staging_for(
    lengths: tuple[int, ...], strides: tuple[int, ...], sides: tuple[Side, ...]
) -> Staging:
    *outer, last = sides
    lowest = min(last.taps)
    phases = sorted({(tap - lowest) % last.stride for tap in last.taps})
    part_length = last.number + (max(last.taps) - lowest) // last.stride
    parts = []
    for start in [lowest + phase for phase in phases]:
        skipped = min(max(-(start // last.stride), 0), part_length)
        end = min(-((start - lengths[-1]) // last.stride), part_length)
        parts.append(
            [skipped, max(end - skipped, 0), (start + skipped * last.stride) * strides[-1]]
        )
    gaps = [divmod(tap - lowest, last.stride) for tap in last.taps]
    taps, steps = [np.array([phases.index(phase) * part_length + n for n, phase in gaps])], [1]
    places = [np.arange(side.span) + min(side.taps) for side in outer]
    pitch = len(phases) * part_length
    for side in outer[::-1]:
        taps.insert(0, (np.array(side.taps) - min(side.taps)) * pitch)
        steps.insert(0, side.stride * pitch)
        pitch *= side.span
    outside = offsets([(x < 0) | (x >= n) for x, n in zip(places, lengths, strict=False)])
    starts = offsets([x * stride for x, stride in zip(places, strides, strict=False)])
    sources, step = np.where(outside, _PADDING, starts), last.stride * strides[-1]
    rows = offsets([np.arange(side.number) * n for side, n in zip(outer, steps, strict=False)])
    copying = sources, np.array(parts), step, part_length, pitch + _SLACK
    return Staging(*copying, rows, offsets(taps), tuple(steps))


caches.register(staging_for.cache_clear)


def stage_plane(
    k: Writer,
    plane: Pointer,
    target: Pointer,
    sources: Strided,
    parts: Strided,
    step: Expr,
    part_length: Expr,
    fill: Term,
) -> None:
    counts = sources.shape[0], parts.shape[0]
    _stage_plane(
        k, plane, target, sources, parts, *counts, step, part_length, e.constant(fill, target.dtype)
    )


@Subroutine
def _stage_plane(
    k: Writer,
    plane: Pointer,
    target: Pointer,
    sources: Pointer,
    parts: Pointer,
    rows: Expr,
    phases: Expr,
    step: Expr,
    part_length: Expr,
    fill: Expr,
) -> None:
    """Whole vectors are stored, so each part runs over into the next, which comes later."""
    width = k.width(target.dtype)
    for row in k.range(rows):
        start = sources[row]
        for phase in k.range(phases):
            line, skipped = target + (row * phases + phase) * part_length, parts[3 * phase]
            count = k.now(e.where(start.eq(_PADDING), 0, parts[3 * phase + 1]))
            for at in k.range(0, skipped, width):
                line[k.lanes(at, width)] = fill
            source, inside = plane + start + parts[3 * phase + 2], line + skipped
            with k.when(step.eq(1)):
                for lanes in k.vectors(count, width):
                    inside[k.lanes(lanes.start, width)] = source[lanes]
            with k.when(step.eq(2)):
                for at in k.range(0, count, width):
                    both = source[k.lanes(2 * at, 2 * width, 2 * (count - at) - 1)]
                    inside[k.lanes(at, width)] = k.shuffle(both, both, range(0, 2 * width, 2))
            with k.when(step.ne(1) & step.ne(2)):
                for at in k.range(count):
                    inside[at] = source[at * step]
            for at in k.range(skipped + count, part_length, width):
                line[k.lanes(at, width)] = fill


@NativeKernel
def _stage(
    k: Writer,
    image: Strided,
    staged: Strided,
    sources: Strided,
    parts: Strided,
    step: Expr,
    part_length: Expr,
    fill: Expr,
) -> None:
    batch, channels = staged.shape[:2]
    for task in k.tasks(batch * channels):
        at = k.unravel(task, (batch, channels))
        stage_plane(
            k,
            image.at(*at),
            staged.at(*at),
            sources,
            parts,
            step,
            part_length,
            e.cast(fill, image.dtype),
        )


def staged_copy(image: Array, staging: Staging, fill: int = 0) -> Array:
    """Of shape (batch, channels, `staging.size`)."""
    staged = allocate((*image.shape[:2], staging.size), image.dtype)
    _stage(staged.size / 3, image, staged, *staging[:4], fill)
    return staged
