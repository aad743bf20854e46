"""Sums along a row, within a native kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from tensorkit._backends.arrays import Array
from tensorkit._codegen import expressions as e
from tensorkit._codegen.expressions import Expr
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import DType

if TYPE_CHECKING:
    from tensorkit._codegen.llvm.pointers import Lanes, Pointer
    from tensorkit._codegen.llvm.writer import Writer

# The most elements whose sum is kept in their own precision.
_RUN = 1024


def sums_along(
    k: Writer,
    length: Expr,
    dtype: DType,
    count: int,
    terms: Callable[[Lanes], Sequence[Expr]],
) -> list[Expr]:
    """The float64 sums of the `count` vectors of `dtype` that `terms` gives. It may store too."""
    totals = [k.variable(0, d.float64) for _ in range(count)]
    for start in k.range(0, length, _RUN):
        parts = [k.variable(0, dtype, 2 * k.width(dtype)) for _ in totals]
        for run in k.vectors(e.minimum(length - start, _RUN), 2 * k.width(dtype)):
            lanes = k.lanes(start + run.start, run.width, run.count)
            for part, term in zip(parts, terms(lanes), strict=True):
                part.value += lanes.where(term, 0)
        for total, part in zip(totals, parts, strict=True):
            total.value += e.cast(k.fold("add", part.value), d.float64)
    return [total.value for total in totals]


def dot(k: Writer, a: Pointer, b: Pointer, length: Expr) -> Expr:
    return sums_along(k, length, a.compute, 1, lambda lanes: [a[lanes] * b[lanes]])[0]


def with_contiguous_rows(array: Array) -> Array:
    """Itself if its last dimension has no gaps, and otherwise a copy."""
    is_fit = array.strides[-1] == array.itemsize and array.flags.aligned
    return array if is_fit else array.copy(order="C")
