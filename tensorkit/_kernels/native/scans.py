"""Scans that take their elements strictly in order, on several lanes at once."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

from tensorkit._backends.arrays import Array, Storage
from tensorkit._backends.cpu.buffers import allocate
from tensorkit._backends.cpu.native import NativeKernel
from tensorkit._backends.layout import row_major
from tensorkit._codegen import expressions as e
from tensorkit._codegen.expressions import Expr
from tensorkit._dtypes import classes as d

if TYPE_CHECKING:
    from tensorkit._codegen.llvm.pointers import Strided
    from tensorkit._codegen.llvm.writer import Writer

# Takes the state or None, the next element and its position. Gives the next state, and the results.
Step: TypeAlias = Callable[
    [Sequence[Expr] | None, Expr, Expr], tuple[Sequence[Expr], Sequence[Expr]]
]
# Lanes in a vector, and the most that one task walks side by side.
_WIDTH, _BAND = 8, 512


def running_product(
    state: Sequence[Expr] | None, x: Expr, position: Expr
) -> tuple[list[Expr], list[Expr]]:
    term = e.cast(x, d.float64) if x.is_float else x
    product = term if state is None else state[0] * term
    return [product], [e.cast(product, x.dtype)]


def running_extreme(sign: int) -> Step:
    """The last of equal elements counts, and so does the last NaN."""

    def step(
        state: Sequence[Expr] | None, x: Expr, position: Expr
    ) -> tuple[list[Expr], list[Expr]]:
        found = [x, position]
        if state is not None:
            leads = (x >= state[0] if sign > 0 else x <= state[0]) | e.is_nan(x)
            found = [e.where(leads, new, old) for new, old in zip(found, state, strict=True)]
        return found, found

    return step


def running_log_total(
    state: Sequence[Expr] | None, x: Expr, position: Expr
) -> tuple[list[Expr], list[Expr]]:
    """It keeps the largest element, and the sum of the others' exponentials relative to that."""
    term = e.cast(x, d.float64)
    if state is None:
        return [term, e.where(e.is_nan(term), term, 0)], [x + 0]
    peak, rest = state
    share = e.call("exp", e.where(term.eq(peak), 0, -abs(term - peak)))
    peak, rest = e.larger(peak, term), e.where(term > peak, (rest + 1) * share, rest + share)
    return [peak, rest], [e.cast(peak + e.call("log1p", rest), x.dtype)]


@NativeKernel
def _across(k: Writer, x: Strided, *results: Strided, step: Step) -> None:
    """Along the middle of three dimensions. A band of lanes keeps its state on the stack."""
    outer, length, inner = x.shape
    bands = k.ceil_divide(inner, _BAND)
    for task in k.tasks(outer * bands):
        block, band = k.unravel(task, (outer, bands))
        left = k.now(band * _BAND)
        count = k.now(e.minimum(inner - left, _BAND))
        kinds, _ = step(None, x[0], left)
        kept = [k.stack(kind.dtype, _BAND) for kind in kinds]

        def advance(row: Expr, is_first: bool) -> None:
            source, *targets = [array.at(block, row) + left for array in (x, *results)]  # noqa: B023
            for lanes in k.vectors(count, _WIDTH):  # noqa: B023
                whole = k.lanes(lanes.start, _WIDTH)
                before = None if is_first else [part[whole] for part in kept]  # noqa: B023
                state, values = step(before, source[lanes], row)
                for part, value in zip(kept, state, strict=True):  # noqa: B023
                    part[whole] = value
                for target, value in zip(targets, values, strict=True):
                    target[lanes] = value

        advance(k.now(0), True)
        for row in k.range(1, length):
            advance(row, False)


@NativeKernel
def _along(k: Writer, x: Strided, *results: Strided, step: Step, width: int) -> None:
    """Along the rows of a matrix, with one in each of `width` lanes. The last may be repeated."""
    height, length = x.shape
    for task in k.tasks(k.ceil_divide(height, width)):
        rows = [k.now(e.minimum(task * width + lane, height - 1)) for lane in range(width)]
        sources = [x.at(row) for row in rows]
        targets = [[result.at(row) for row in rows] for result in results]

        def advance(before: Sequence[Expr] | None, at: Expr) -> Sequence[Expr]:
            state, values = step(before, k.vector_of([row[at] for row in sources]), at)  # noqa: B023
            for places, value in zip(targets, values, strict=True):  # noqa: B023
                for lane, row in enumerate(places):
                    row[at] = k.lane(value, lane) if value.shape else value
            return state

        kept = [k.variable(part, width=width) for part in advance(None, k.now(0))]
        for at in k.range(1, length):
            state = [k.now(part) for part in advance([part.value for part in kept], at)]
            for part, value in zip(kept, state, strict=True):
                part.value = value


def scan_in_order(
    step: Step, cost: float, array: Array, axis: int, storages: Sequence[Storage]
) -> list[Array]:
    """`cost` is a guess at the nanoseconds for each element."""
    shape = array.shape
    outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    results = [allocate(shape, storage) for storage in storages]
    folded = (outer, shape[axis], inner) if inner > 1 else (outer, shape[axis])
    arrays = [x.reshape(folded) for x in (row_major(array), *results)]
    if inner > 1:
        _across(cost * array.size, *arrays, step=step)
    else:
        _along(cost * array.size, *arrays, step=step, width=4 if outer > 2 else 1)
    return results
