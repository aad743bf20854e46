"""Gathers and scatters by any number of index arrays, which broadcast against each other.

Both walk over the selection. The table moves along a dimension of the walk by its own stride, by
the indices, or by both. Each index is tested as it is used, since a saved one can have been
overwritten through NumPy. Each function here says whether it took the call.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from tensorkit._backends.arrays import WIDENED, Array, cast, dtype_of, native_follower, upcast_half
from tensorkit._backends.cpu.blocks import BLOCK, block_shape
from tensorkit._backends.cpu.buffers import allocate
from tensorkit._backends.cpu.copies import LEAST_MOVED, TILE, Run, as_bits, copy_run, run_for
from tensorkit._backends.cpu.native import NativeKernel, can_run
from tensorkit._backends.cpu.threads import get_num_threads
from tensorkit._backends.cpu.tiles import (
    Dim,
    Tile,
    dims_of,
    lengthen_runs,
    merge_dims,
    numbers_of,
    steps_of,
    tiles,
)
from tensorkit._codegen import expressions as e
from tensorkit._codegen.expressions import Expr, Term
from tensorkit._dtypes import classes as d
from tensorkit._errors import OutOfRangeError

if TYPE_CHECKING:
    from tensorkit._codegen.llvm.pointers import Pointer, Strided
    from tensorkit._codegen.llvm.writer import Writer

_INT64 = np.dtype(np.int64)
_KINDS: dict[object, str] = {
    np.add: "add",
    np.multiply: "mul",
    np.maximum: "max",
    np.minimum: "min",
}
# Each index array adds to the code that is compiled.
_MOST_INDICES = 8
# Threads that write to one row take at least this many bytes of it.
_STRETCH = 256
_LONG_ROW = 16

_Layout: TypeAlias = tuple[tuple[int, ...], tuple[int, ...]]


def is_outside(index: Expr, length: Expr) -> Expr:
    return e.bits(index, d.uint64) >= e.bits(length, d.uint64)  # type: ignore[arg-type]  # Only compared.


class _Form(NamedTuple):
    """What a kernel is compiled for."""

    # The table's axes that have an index, and whether the stride of each is 1.
    axes: tuple[int, ...]
    are_dense: tuple[bool, ...]
    # Each array's stride along the innermost dimension, if that is 0 or 1.
    steps: tuple[int | None, ...]
    run: Run


class _Line(NamedTuple):
    """The innermost dimension of a walk."""

    length: Expr
    selection: Pointer
    # After the indices that stay the same along the line.
    table: Pointer
    steps: Sequence[Expr]
    # The element of the table for a place.
    cell: Callable[[Expr], Pointer]


def _line_of(
    k: Writer, selection: Strided, table: Strided, indices: list[Strided], form: _Form, part: Tile
) -> _Line:
    pairs = zip(form.steps, part.strides[0], strict=True)
    steps = [step if known is None else k.now(known) for known, step in pairs]
    starts = [index + at for index, at in zip(indices, part.offsets[2:], strict=True)]

    def moved(cell: Pointer, place: Term, varies: bool) -> Pointer:
        for which, axis in enumerate(form.axes):
            if (form.steps[2 + which] != 0) == varies:
                value = starts[which][steps[2 + which] * place]
                with k.when(is_outside(value, table.shape[axis])):
                    k.refuse(value)
                    k.leave()
                cell += value if form.are_dense[which] else value * table.strides[axis]
        return cell

    first = moved(table + part.offsets[1], 0, False)
    return _Line(
        part.lengths[0],
        selection + part.offsets[0],
        first,
        steps,
        lambda place: moved(first + place * steps[1], place, True),
    )


def _lines(
    k: Writer, selection: Strided, table: Strided, rest: Sequence[Strided | Expr], form: _Form
) -> Iterator[_Line]:
    """`rest` is the indices, and then the walk's numbers."""
    indices = [x for x in rest if not isinstance(x, Expr)]
    for tile in tiles(k, [x for x in rest if isinstance(x, Expr)], len(form.steps)):
        for part in tile.parts(k):
            yield _line_of(k, selection, table, indices, form, part)


@NativeKernel
def _gather(k: Writer, result: Strided, table: Strided, *rest: Strided | Expr, form: _Form) -> None:
    for line in _lines(k, result, table, rest, form):
        if form.run.width:
            copy_run(k, line.selection, line.table, line.length, line.steps, form.run)
            continue
        for place in k.range(line.length):
            line.selection[place * line.steps[0]] = line.cell(place)[0]


@NativeKernel
def _scatter(
    k: Writer, values: Strided, table: Strided, *rest: Strided | Expr, form: _Form, kind: str | None
) -> None:
    width, step = form.run
    for line in _lines(k, values, table, rest, form):
        whole = k.now(line.length & -width if width else 0)
        for start in k.range(0, whole, width) if width else ():
            lanes = k.lanes(start, width)
            new = line.selection[lanes if step else 0]
            line.table[lanes] = e.combine_pair(kind, line.table[lanes], new) if kind else new
        for place in k.range(whole, line.length):
            cell, new = line.cell(place), line.selection[place * line.steps[0]]
            cell[0] = e.combine_pair(kind, cell[0], new) if kind else new


class _Call(NamedTuple):
    """All that a walk depends on. The indices stand for the table's axes from `axis`."""

    shape: tuple[int, ...]
    selection: _Layout
    table: _Layout
    indices: tuple[_Layout, ...]
    # For each index, whether it only counts from 0 along one dimension, and so is just a stride.
    counts: tuple[bool, ...]
    axis: int
    itemsize: int

    def dims(self) -> list[Dim]:
        """Their strides are those of the selection, the table, and each index that is left."""
        rank, steps = len(self.shape), steps_of(*self.table, self.itemsize, 0)
        before, after = steps[: self.axis], steps[self.axis + len(self.indices) :]
        own, by_index = [*before, *[0] * (rank - len(before) - len(after)), *after], []
        for axis, (index, counts) in enumerate(zip(self.indices, self.counts, strict=True)):
            moves = steps_of(*index, 8, rank - len(after)) + [0] * len(after)
            if counts:
                own[[step != 0 for step in moves].index(True)] += steps[self.axis + axis]
            else:
                by_index.append(moves)
        return dims_of(self.shape, steps_of(*self.selection, self.itemsize, rank), own, *by_index)

    def axes(self) -> tuple[int, ...]:
        return tuple([axis for axis, counts in enumerate(self.counts, self.axis) if not counts])


class _Walk(NamedTuple):
    numbers: tuple[int, ...]
    form: _Form


def _walk_of(call: _Call, dims: list[Dim], extents: list[int], run: Run) -> _Walk:
    axes, steps = call.axes(), tuple([x if x in (0, 1) else None for x in dims[-1].strides])
    are_dense = tuple([call.table[1][axis] == call.itemsize for axis in axes])
    return _Walk(numbers_of(dims, extents), _Form(axes, are_dense, steps, run))


@lru_cache(maxsize=1024)
def _gathering(call: _Call) -> _Walk:
    axes = call.axes()
    dims = merge_dims(call.dims(), 2 + len(axes))
    extents = block_shape([dim.length for dim in dims], range(len(dims)), TILE)
    lengthen_runs(dims, extents, 4)
    length, (result_step, table_step, *steps) = dims[-1]
    run = Run() if any(steps) else run_for(length, result_step, table_step, call.itemsize)
    return _walk_of(call, dims, extents, run)


@lru_cache(maxsize=1024)
def _scattering(call: _Call, threads: int) -> _Walk:
    """Only dimensions with a stride in the table are cut, so a place gets its values in order."""
    dims, axes = call.dims(), call.axes()
    jump = min([abs(call.table[1][axis]) // call.itemsize for axis in axes], default=0)
    by_values, in_order = all(dim.strides[0] for dim in dims), (x for x in dims if not x.strides[1])
    ranked = sorted(dims, key=lambda x: -abs(x.strides[0] if by_values else x.strides[1] or jump))
    dims = merge_dims([dim if dim.strides[1] else next(in_order) for dim in ranked], 2 + len(axes))
    extents, wanted = [], 4 * threads
    for length, (_, step, *_) in dims:
        reach = abs(step) * call.itemsize
        most = wanted if reach >= _STRETCH else min(length * reach // _STRETCH, -(-wanted // 4))
        pieces = max(min(length, most), 1)
        extents.append(-(-length // pieces))
        wanted = -(-wanted // pieces)
    length, (value_step, table_step, *steps) = dims[-1]
    run = run_for(min(length, 32 // call.itemsize), table_step, value_step, call.itemsize)
    run = Run() if any(steps) or value_step < 0 else run
    return _walk_of(call, dims, extents, run)


def _only_counts(index: Array, length: int, total: int) -> bool:
    """As do the indices that `gather` adds for the other dimensions."""
    size = index.size
    if not (1 < size <= min(length, total // 4) and size in index.shape):
        return False
    return bool((index.reshape(-1) == np.arange(size)).all())


def _call_of(
    shape: tuple[int, ...], selection: Array, table: Array, indices: Sequence[Array], axis: int
) -> _Call:
    total = math.prod(shape) if len(indices) > 1 else 0
    counts = [_only_counts(x, n, total) for x, n in zip(indices, table.shape[axis:], strict=False)]
    first, second, *others = [(x.shape, x.strides) for x in (selection, table, *indices)]
    return _Call(shape, first, second, tuple(others), tuple(counts), axis, table.itemsize)


def _suits(shape: tuple[int, ...], indices: Sequence[Array], *arrays: Array) -> bool:
    # In a static function's table a kernel starts at once.
    return (
        math.prod(shape) >= (2 if native_follower.get() else LEAST_MOVED)
        and len(indices) <= _MOST_INDICES
        and can_run(*arrays, *indices)
        and all(index.dtype == _INT64 for index in indices)
        and all(x.itemsize <= 8 and as_bits(x).flags.aligned for x in arrays)
    )


def _run(
    kernel: NativeKernel,
    call: _Call,
    walk: _Walk,
    arrays: Sequence[Array],
    indices: Sequence[Array],
    **options: str | None,
) -> None:
    numbers, form = walk
    time = math.prod(call.shape) * (call.itemsize / 16 if form.run.width else 1)
    used = [indices[axis - call.axis] for axis in form.axes]
    refused = kernel(time, *arrays, *used, *numbers, form=form, **options)
    if refused is not None:
        raise OutOfRangeError(f"got index {refused} for a tensor of shape {call.table[0]}")


def gather(
    table: Array, indices: Sequence[Array], axis: int, shape: tuple[int, ...]
) -> Array | None:
    """The row-major selection, of `shape`."""
    takes_rows = len(indices) == 1 and math.prod(table.shape[axis + 1 :]) >= _LONG_ROW
    is_quick = takes_rows and math.prod(shape) <= BLOCK and table.flags.c_contiguous
    if is_quick and not native_follower.get():
        return None  # NumPy copies rows as quickly, and starts sooner.
    if not _suits(shape, indices, table):
        return None
    result = allocate(shape, table.dtype)
    call = _call_of(shape, result, table, indices, axis)
    _run(_gather, call, _gathering(call), (as_bits(result), as_bits(table)), indices)
    return result


def scatter(
    table: Array,
    indices: Sequence[Array],
    values: Array,
    combine: np.ufunc | None,
    shape: tuple[int, ...],
) -> bool:
    """Write to the selection, of `shape`, on the leading axes. The last repeat wins."""
    if not _suits(shape, indices, table, values) or table.dtype != values.dtype:
        return False
    if combine is None:
        table, values = as_bits(table), as_bits(values)
    elif table.dtype.kind == "c" or dtype_of(table.dtype) in (*d.STORAGE, d.complex32):
        return False
    elif dtype_of(table.dtype) in WIDENED:  # It must round only once.
        if table.size > 16 * math.prod(shape):
            return False
        wide = upcast_half(table)
        scatter(wide, indices, upcast_half(values), combine, shape)
        table[...] = cast(wide, table.dtype)
        return True
    call = _call_of(shape, values, table, indices, 0)
    walk = _scattering(call, get_num_threads())
    _run(
        _scatter,
        call,
        walk,
        (values, table),
        indices,
        kind=None if combine is None else _KINDS[combine],
    )
    return True


@NativeKernel
def _check(k: Writer, index: Strided, result: Strided | None, length: Expr, wrap: Expr) -> None:
    (count,), width = index.shape, 2 * k.width(d.int64)
    for task in k.tasks(k.ceil_divide(count, TILE)):
        source = index + task * TILE
        signs = k.variable(0, d.int64, width)
        for lanes in k.vectors(e.minimum(count - task * TILE, TILE), width):
            value = e.cast(source[lanes], d.int64)
            if result is not None:
                (result + task * TILE)[lanes] = value = value + e.where(value < 0, wrap, 0)
            signs.value |= value | (length - 1 - value)
        with k.when(k.any(signs.value < 0)):
            k.refuse(0)


def checked_index(index: Array, length: int, wraps: bool, copies: bool) -> Array | None:
    """The indices as int64 from 0, if all are in range. Unless it `copies`, they may be a view."""
    if index.size < LEAST_MOVED or not (can_run(index) and index.flags.c_contiguous):
        return None
    if not (copies or wraps) and index.dtype == _INT64:
        return (
            index.view()
            if _check(index.size / 3, index.reshape(-1), None, length, 0) is None
            else None
        )
    result = allocate(index.shape, _INT64)
    arguments = index.reshape(-1), result.reshape(-1), length, length * wraps
    return result if _check(index.size / 2, *arguments) is None else None
