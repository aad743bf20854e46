"""How the kernels of a convolution find its windows, which are counted across the whole batch."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tensorkit._backends import caches
from tensorkit._backends.arrays import Array
from tensorkit._codegen import expressions as e
from tensorkit._codegen.expressions import Expr, Term
from tensorkit._kernels.native.staging import (
    Side,
    element_strides,
    offsets,
    staged_copy,
    staging_for,
)

if TYPE_CHECKING:
    from tensorkit._codegen.llvm.pointers import Pointer, Strided
    from tensorkit._codegen.llvm.writer import Writer


class Grid(NamedTuple):
    """An element of each window in an array of shape (batch, channels, ...), as a kernel has it."""

    array: Strided
    rows: Strided  # Where each row of windows starts in a plane.
    width: Expr  # The windows in a row.

    @property
    def count(self) -> Expr:  # type: ignore[override]  # A tuple's is of no use here.
        return self.array.shape[0] * self.rows.shape[0] * self.width

    def runs(
        self, k: Writer, first: Expr, count: Term, step: Term = 1
    ) -> Iterator[tuple[Pointer, Expr, Expr]]:
        """Loops over some windows by rows: a pointer into channel 0, how many came before, and
        how many there are."""
        sizes = self.array.shape[0], self.rows.shape[0], self.width
        image, row, column = map(k.variable, k.unravel(first, sizes))
        done = k.variable(0)
        with k.repeat_while(lambda: done.value < count):
            length = k.now(e.minimum(self.width - column.value, count - done.value))
            yield (
                self.array.at(image.value) + self.rows[row.value] + column.value * step,
                done.value,
                length,
            )
            is_last = k.now((row.value + 1).eq(sizes[1]))
            done.value, column.value = done.value + length, 0
            image.value += e.cast(is_last, first.dtype)
            row.value = e.where(is_last, 0, row.value + 1)


@lru_cache(maxsize=256)
def _rows_of(numbers: tuple[int, ...], steps: tuple[int, ...]) -> tuple[Array, int]:
    """The start of each row and its width, where rows that follow on from each other are one."""
    *outer, width = numbers
    while outer and (outer[-1] == 1 or steps[len(outer) - 1] == width * steps[-1]):
        width *= outer.pop()
    return offsets([np.arange(n) * step for n, step in zip(outer, steps, strict=False)]), width


def grid_of(array: Array) -> tuple[Array, Array, int]:
    """Each element of a plane is a window's."""
    return array, *_rows_of(array.shape[2:], element_strides(array)[2:])


@lru_cache(maxsize=256)
def _is_in_place(lengths: tuple[int, ...], step: int, sides: tuple[Side, ...]) -> bool:
    return sides[-1].stride == step == 1 and all(
        min(side.taps) >= 0 and min(side.taps) + side.span <= length
        for side, length in zip(sides, lengths, strict=True)
    )


class _Layout(NamedTuple):
    lengths: tuple[int, ...]
    strides: tuple[int, ...]
    sides: tuple[Side, ...]


@lru_cache(maxsize=2048)
def _tables(
    layout: _Layout,
    between: int,
    channels: int,
    chosen: tuple[int, ...] | None,
    numbers: tuple[int, ...],
) -> tuple[Array, int, Array]:
    lengths, strides, sides = layout
    if _is_in_place(lengths, strides[-1], sides):
        steps = tuple([side.stride * step for side, step in zip(sides, strides, strict=True)])
        taps = offsets([np.array(x.taps) * step for x, step in zip(sides, strides, strict=True)])
    else:
        *_, taps, steps = staging_for(*layout)
    rows, width = _rows_of(numbers or tuple([side.number for side in sides]), steps)
    picked = taps if chosen is None else taps[list(chosen)]
    return rows, width, offsets([np.arange(channels) * between, picked])


caches.register(_rows_of.cache_clear)
caches.register(_tables.cache_clear)


class Source:
    """An image whose windows are side by side: itself if they are, and otherwise a staged copy."""

    def __init__(self, image: Array, sides: tuple[Side, ...]) -> None:
        self._layout = layout = _Layout(image.shape[2:], element_strides(image)[2:], sides)
        is_in_place = _is_in_place(layout.lengths, layout.strides[-1], sides)
        self._array = image if is_in_place else staged_copy(image, staging_for(*layout))

    def arguments(
        self, channels: int, chosen: tuple[int, ...] | None = None, numbers: tuple[int, ...] = ()
    ) -> tuple[Any, ...]:
        """A grid, and where each tap of this many channels lies.

        `chosen` picks some of the taps, and `numbers` the first windows along each side.
        """
        between = self._array.strides[1] // self._array.itemsize
        return self._array, *_tables(self._layout, between, channels, chosen, numbers)


def copy_run(k: Writer, source: Pointer, target: Pointer, length: Expr) -> None:
    """Into scratch, where it may run over by a vector."""
    for lanes in k.vectors(length, k.width(target.dtype)):
        target[k.lanes(lanes.start, lanes.width)] = source[lanes]


def even_part(length: int, most: int, multiple: int = 1) -> int:
    """The size of the fewest equal parts."""
    return -(-math.ceil(length / -(-length // most)) // multiple) * multiple
