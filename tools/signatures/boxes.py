"""Covers a table with boxes: products of one set of indices for each axis.

An overload is such a box, since each of its parameters accepts a set of dtypes on its own.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import permutations
from operator import getitem
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Box: TypeAlias = tuple[frozenset[int], ...]
Cells: TypeAlias = NDArray[np.bool_]


def index_of(box: Box) -> tuple[NDArray[np.intp], ...]:
    return np.ix_(*[np.array(sorted(side), dtype=np.intp) for side in box])


def contains(outer: Box, inner: Box) -> bool:
    return all(a >= b for a, b in zip(outer, inner, strict=True))


def _grown(cell: Sequence[int], allowed: Cells, order: Sequence[int]) -> Box:
    sides = [frozenset([int(index)]) for index in cell]
    for axis in order:
        sides[axis] = frozenset(range(allowed.shape[axis]))
        others = tuple(other for other in range(allowed.ndim) if other != axis)
        fits = allowed[index_of(tuple(sides))].all(axis=others)
        sides[axis] = frozenset(np.flatnonzero(fits).tolist())
    return tuple(sides)


def cover(wanted: Cells, allowed: Cells) -> Iterator[Box]:
    """Few boxes that hold every wanted cell, and only allowed ones. The last axis grows first."""
    wanted, last = wanted.copy(), allowed.ndim - 1
    while wanted.any():
        cell = max(np.argwhere(wanted).tolist(), key=lambda cell: cell[::-1])
        boxes = [_grown(cell, allowed, (last, *order)) for order in permutations(range(last))]
        best = max(boxes, key=lambda box: int(wanted[index_of(box)].sum()))
        wanted[index_of(best)] = False
        yield best


def largest(choices: Sequence[Sequence[frozenset[int]]], allowed: Cells) -> list[Box]:
    """Every allowed box with sides from `choices` that no other such box contains."""

    def any_along(cells: Cells, matrix: Sequence[Sequence[bool]], axis: int) -> Cells:
        """For each row of `matrix`, whether any cell that it picks on `axis` is true."""
        picked = np.moveaxis(cells, axis, -1) @ np.array(matrix, dtype=np.bool_).T
        return np.moveaxis(picked, -1, axis)

    spoilt = ~allowed
    for axis, sides in enumerate(choices):
        holds = [[index in side for index in range(allowed.shape[axis])] for side in sides]
        spoilt = any_along(spoilt, holds, axis)
    # If a larger box is allowed, so is one that is larger on a single side.
    best = ~spoilt
    for axis, sides in enumerate(choices):
        best &= ~any_along(~spoilt, [[other > side for other in sides] for side in sides], axis)
    boxes = [tuple(map(getitem, choices, cell)) for cell in np.argwhere(best).tolist()]
    return sorted(boxes, key=lambda box: -sum(map(len, box)))
