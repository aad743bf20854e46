"""Walks over several strided arrays at once, for the native kernels that move elements.

The caller describes the walk as `Dim`s, and passes `numbers_of` them after the arrays. In the
kernel, `tiles` turns those numbers into tasks.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tensorkit._codegen import expressions as e
from tensorkit._codegen.expressions import Expr

if TYPE_CHECKING:
    from tensorkit._codegen.llvm.writer import Writer

# Walks of fewer dimensions are padded to this many, so that they share their code.
_RANK = 3
# Starting a loop costs as much as moving this many elements.
_SHORT = 8


class Dim(NamedTuple):
    length: int
    # For each array, in elements.
    strides: tuple[int, ...]


def steps_of(shape: Sequence[int], strides: Sequence[int], itemsize: int, rank: int) -> list[int]:
    """The strides in elements of an array that is broadcast to `rank` dimensions."""
    own = [0 if n == 1 else stride // itemsize for n, stride in zip(shape, strides, strict=True)]
    return [0] * (rank - len(own)) + own


def dims_of(shape: Sequence[int], *steps: Sequence[int]) -> list[Dim]:
    return [Dim(n, tuple(each)) for n, *each in zip(shape, *steps, strict=True) if n > 1]


def merge_dims(dims: Iterable[Dim], arrays: int) -> list[Dim]:
    """The same walk, with neighbours joined where every array allows it."""
    merged: list[Dim] = []
    for length, strides in dims:
        joins = merged and merged[-1].strides == tuple([length * step for step in strides])
        merged.append(Dim(length * merged.pop().length if joins else length, strides))
    return [Dim(1, (0,) * arrays)] * (_RANK - len(merged)) + merged


def lengthen_runs(dims: list[Dim], extents: list[int], short: int = _SHORT) -> None:
    """If a tile's innermost side is short, put its longest there."""
    if extents[-1] < short and max(extents) > 2 * extents[-1]:
        longest = extents.index(max(extents))
        dims.append(dims.pop(longest))
        extents.append(extents.pop(longest))


def numbers_of(dims: Sequence[Dim], extents: Sequence[int]) -> tuple[int, ...]:
    rows = zip(dims, extents, strict=True)
    return tuple([x for (length, strides), extent in rows for x in (length, extent, *strides)])


class Tile(NamedTuple):
    lengths: list[Expr]
    # For each dimension, each array's stride.
    strides: list[Sequence[Expr]]
    # Of each array's first element.
    offsets: list[Expr]

    def parts(self, k: Writer, rank: int = 1) -> Iterator[Tile]:
        """Loops over all but the last `rank` dimensions."""
        if len(self.lengths) == rank:
            yield self
            return
        for place in k.range(self.lengths[0]):
            offsets = [k.now(offset) for offset in self.moved(place)]
            yield from Tile(self.lengths[1:], self.strides[1:], offsets).parts(k, rank)

    def moved(self, place: Expr) -> list[Expr]:
        """The offsets at a place along the first dimension."""
        return [at + place * step for at, step in zip(self.offsets, self.strides[0], strict=True)]


def tiles(k: Writer, numbers: Sequence[Expr], arrays: int) -> Iterator[Tile]:
    """The kernel's tasks."""
    rows = [numbers[at : at + 2 + arrays] for at in range(0, len(numbers), 2 + arrays)]
    counts = [k.now(k.ceil_divide(length, extent)) for length, extent, *_ in rows]
    total = k.now(1)
    for count in counts:
        total = total * count
    for task in k.tasks(total):
        lengths, offsets = [], [k.now(0)] * arrays
        for place, (length, extent, *strides) in zip(k.unravel(task, counts), rows, strict=True):
            start = place * extent
            lengths.append(k.now(e.minimum(length - start, extent)))
            offsets = [k.now(at + start * step) for at, step in zip(offsets, strides, strict=True)]
        yield Tile(lengths, [row[2:] for row in rows], offsets)
