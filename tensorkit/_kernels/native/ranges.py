"""Evenly spaced values, written straight into their dtype."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tensorkit._backends.cpu.native import NativeKernel
from tensorkit._codegen import expressions as e
from tensorkit._codegen.expressions import Expr
from tensorkit._dtypes import classes as d

if TYPE_CHECKING:
    from tensorkit._codegen.llvm.pointers import Strided
    from tensorkit._codegen.llvm.writer import Writer

_PIECE = 1 << 13


@NativeKernel
def fill_line(k: Writer, result: Strided, start: Expr, gap: Expr, end: Expr | None) -> None:
    """The numbers are all ints or all floats. Given an `end`, the second half counts from it."""
    (count,) = result.shape
    half = count if end is None else e.maximum(count >> 1, 1)
    for piece in k.tasks(k.ceil_divide(count, _PIECE)):
        first = k.now(piece * _PIECE)
        for lanes in k.vectors(e.minimum(count - first, _PIECE), 8):
            places = e.cast(lanes.numbers(d.int32), gap.dtype) + e.cast(
                first + lanes.start, gap.dtype
            )
            values = start + gap * places
            if end is not None:
                back = end - gap * (e.cast(count - 1, gap.dtype) - places)
                values = e.where(places < e.cast(half, gap.dtype), values, back)
            (result + first)[lanes] = values


@NativeKernel
def fill_runs(
    k: Writer, places: Strided, starts: Strided, counts: Strided, lefts: Strided, top: Expr
) -> None:
    """The rows and columns of a run of elements in each row of a matrix, from row `top` on."""
    for run in k.tasks(starts.shape[0]):
        rows, columns = places.at(0) + starts[run], places.at(1) + starts[run]
        left = lefts[run]
        for lanes in k.vectors(counts[run], k.width(places.dtype)):
            rows[lanes] = top + run
            columns[lanes] = lanes.numbers() + (left + lanes.start)
