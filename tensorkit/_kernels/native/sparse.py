"""A sparse matrix times dense ones with long rows. Each sum takes its entries in order."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from tensorkit._backends.arrays import Array
from tensorkit._backends.cpu.buffers import allocate
from tensorkit._backends.cpu.native import NativeKernel, can_run
from tensorkit._codegen import expressions as e
from tensorkit._codegen.expressions import Expr
from tensorkit._errors import OutOfRangeError
from tensorkit._kernels.native.indexing import is_outside
from tensorkit._kernels.native.sums import with_contiguous_rows

if TYPE_CHECKING:
    from tensorkit._codegen.llvm.pointers import Strided
    from tensorkit._codegen.llvm.writer import Writer

_INT64 = np.dtype(np.int64)
_SHORTEST_ROW = 8
# The entries whose rows of the dense matrix are read side by side.
_ABREAST = 8


def suits(dense: Array, rows: Array, columns: Array, values: Array) -> bool:
    is_float = dense.dtype.char in "fd" and values.dtype == dense.dtype
    is_indexed = rows.dtype == columns.dtype == _INT64
    is_wide = dense.shape[-1] >= _SHORTEST_ROW
    return is_float and is_indexed and is_wide and can_run(dense, rows, columns, values)


@NativeKernel
def _sort_by_row(
    k: Writer, rows: Strided, columns: Strided, length: Expr, starts: Strided, order: Strided
) -> None:
    """A counting sort. `starts` comes as zeros, with two more than there are rows."""
    count, entries = starts.shape[0] - 2, rows.shape[0]
    for _ in k.tasks(1):
        for entry in k.range(entries):
            row, column = rows.at(entry)[0], columns.at(entry)[0]
            for index, stop in ((row, count), (column, length)):
                with k.when(is_outside(index, stop)):
                    k.refuse(index)
                    k.leave()
            starts[row + 2] += 1
        for row in k.range(count):
            starts[row + 2] += starts[row + 1]
        for entry in k.range(entries):
            following = starts + (rows.at(entry)[0] + 1)
            order[following[0]] = entry
            following[0] += 1


@NativeKernel
def _multiply(
    k: Writer,
    dense: Strided,
    columns: Strided,
    values: Strided,
    starts: Strided,
    order: Strided,
    result: Strided,
) -> None:
    planes, count, width = result.shape
    vector = k.width(dense.dtype)
    for task in k.tasks(planes * count):
        plane, row = k.unravel(task, (planes, count))
        target, first, stop = result.at(plane, row), starts[row], starts[row + 1]

        for lanes in k.vectors(width, vector):
            target[lanes] = 0
        whole = k.now(first + ((stop - first) & -_ABREAST))
        for low, high, number in ((first, whole, _ABREAST), (whole, stop, 1)):
            for start in k.range(low, high, number):
                entries = [order[start + place] for place in range(number)]
                lines = [dense.at(plane, columns.at(entry)[0]) for entry in entries]
                factors = [values.at(entry)[0] for entry in entries]
                for lanes in k.vectors(width, vector):
                    total = target[lanes]
                    for factor, line in zip(factors, lines, strict=True):
                        total = e.fma(factor, line[lanes], total)
                    target[lanes] = total


def product(dense: Array, rows: Array, columns: Array, values: Array, count: int) -> Array:
    """`dense` has three dimensions."""
    planes, length, width = dense.shape
    starts, order = allocate((count + 2,), _INT64), allocate(rows.shape, _INT64)
    starts[...] = 0
    if (refused := _sort_by_row(0, rows, columns, length, starts, order)) is not None:
        raise OutOfRangeError(f"got index {refused} for a matrix of shape {(count, length)}")
    result = allocate((planes, count, width), dense.dtype)
    nanoseconds = planes * (rows.size + count) * (2 + width / 8)
    _multiply(nanoseconds, with_contiguous_rows(dense), columns, values, starts, order, result)
    return result
