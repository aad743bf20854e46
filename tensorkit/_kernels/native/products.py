"""Batches of matrix products, as tiles that our own threads share."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from tensorkit._backends.arrays import Array
from tensorkit._backends.cpu.buffers import allocate
from tensorkit._backends.cpu.native import NativeKernel
from tensorkit._backends.cpu.threads import get_num_threads
from tensorkit._backends.layout import broadcast_view
from tensorkit._codegen import expressions as e
from tensorkit._codegen.expressions import Expr
from tensorkit._kernels.native import gemm
from tensorkit._kernels.native.gemm import Matrix, matrix_at
from tensorkit._kernels.native.sums import with_contiguous_rows

if TYPE_CHECKING:
    from tensorkit._codegen.llvm.pointers import Strided
    from tensorkit._codegen.llvm.writer import Writer

# Up to this many rows, packing the other factor would cost more than it saves.
_FEW, _FEWEST = 16, 4
# The most columns whose sums are kept in the first cache.
_STRIP = 1024
# Up to this size on every side, a product is written out term by term.
_TINY = 4
# A result of up to this many elements is too small to share, so a long depth is cut into parts.
_SMALL_RESULT, _PART, _MOST_PARTS = 64 * 64, 2048, 256

_NO_BIAS = {char: np.zeros(1, char) for char in "fd"}


@NativeKernel
def _tiny(k: Writer, a: Strided, b: Strided, c: Strided, *, sizes: tuple[int, int, int]) -> None:
    rows, columns, depth = sizes
    *outer, inner = c.shape[:-2]
    pieces = k.ceil_divide(inner, 256)
    for task in k.tasks(math.prod(outer, start=pieces)):
        *index, piece = k.unravel(task, [*outer, pieces])
        for last in k.range(piece * 256, e.minimum(piece * 256 + 256, inner)):
            left, right, result = (matrix_at(x, [*index, last]) for x in (a, b, c))
            factors = [[right.at(i, j).start[0] for i in range(depth)] for j in range(columns)]
            for i in range(rows):
                row = [left.at(i, step).start[0] for step in range(depth)]
                for j, column in enumerate(factors):
                    total = e.constant(0, c.dtype)
                    for pair in zip(row, column, strict=True):
                        total = e.fma(*pair, total)
                    result.start[i * columns + j] = total


@NativeKernel
def _in_tiles(
    k: Writer, a: Strided, b: Strided, bias: Strided, c: Strided, tall: Expr, wide: Expr, deep: Expr
) -> None:
    """`c` has a first dimension for the parts of the depth. `bias` is a row, or one zero."""
    scratch = gemm.scratch_for(k, c.dtype)
    *batch, rows, columns = c.shape
    counts = [*batch, k.ceil_divide(rows, tall), k.ceil_divide(columns, wide)]
    along = e.cast(bias.shape[0] > 1, rows.dtype)
    for task in k.tasks(math.prod(counts[1:], start=counts[0])):
        part, *index, down, across = k.unravel(task, counts)
        top, left, front = down * tall, across * wide, part * deep
        sizes = (
            e.minimum(rows - top, tall),
            e.minimum(columns - left, wide),
            e.minimum(a.shape[-1] - front, deep),
        )
        factors = matrix_at(a, index).at(top, front), matrix_at(b, index).at(front, left)
        result = matrix_at(c, [part, *index]).at(top, left)
        gemm.multiply(k, sizes, *factors, result, Matrix(bias, 0, along).at(0, left), scratch)


@NativeKernel
def _by_dots(
    k: Writer, a: Strided, b: Strided, bias: Strided, c: Strided, deep: Expr, *, few: int, many: int
) -> None:
    """For a few rows of `a` and many columns of `b`, both of which lie along the depth."""
    run, width = 32, k.width(c.dtype) * (4 if few == many == 1 else 1)
    *batch, rows, columns = c.shape
    counts = [*batch, k.ceil_divide(columns, run)]
    along = e.cast(bias.shape[0] > 1, rows.dtype)
    for task in k.tasks(math.prod(counts[1:], start=counts[0])):
        part, *index, piece = k.unravel(task, counts)
        front, result = part * deep, matrix_at(c, [part, *index])
        first, second = matrix_at(a, index).at(0, front), matrix_at(b, index).at(front)
        depth = k.now(e.minimum(a.shape[-1] - front, deep))
        for left in k.range(piece * run, e.minimum(piece * run + run, columns), many):
            # Past the end, the last row or column is computed and stored again.
            places = [k.now(e.minimum(left + j, columns - 1)) for j in range(many)]
            rights = [second.at(0, j).start for j in places]
            for top in k.range(0, rows, few):
                lines = [k.now(e.minimum(top + i, rows - 1)) for i in range(few)]
                lefts = [first.at(i).start for i in lines]
                sums = [[k.variable(0, c.dtype, width) for _ in lines] for _ in places]
                ahead = second.at(0, left + many + (k.divide(top, few) & many - 1)).start
                for lanes in k.vectors(depth, width):
                    (ahead + lanes.start).prefetch()
                    factors = [source[lanes] for source in lefts]
                    for source, totals in zip(rights, sums, strict=True):
                        vector = source[lanes]
                        for total, factor in zip(totals, factors, strict=True):
                            total.value = e.fma(factor, vector, total.value)
                for j, totals in zip(places, sums, strict=True):
                    for i, total in zip(lines, totals, strict=True):
                        result.at(i, j).start[0] = k.fold("add", total.value) + bias[j * along]


@NativeKernel
def _by_rows(
    k: Writer,
    a: Strided,
    b: Strided,
    bias: Strided,
    c: Strided,
    wide: Expr,
    deep: Expr,
    *,
    few: int,
) -> None:
    """For just `few` rows of `a`. Multiples of the rows of `b` are added up, a strip at a time."""
    width, totals = k.width(c.dtype), k.stack(c.dtype, few * _STRIP)
    *batch, _, columns = c.shape
    counts = [*batch, k.ceil_divide(columns, wide)]
    along = e.cast(bias.shape[0] > 1, columns.dtype)
    for task in k.tasks(math.prod(counts[1:], start=counts[0])):
        part, *index, piece = k.unravel(task, counts)
        front, left = part * deep, piece * wide
        first, second = matrix_at(a, index).at(0, front), matrix_at(b, index).at(front, left)
        depth = k.now(e.minimum(a.shape[-1] - front, deep))
        length = k.now(e.minimum(columns - left, wide))
        for row in range(few):
            for column in k.range(0, length, width):
                (totals + row * _STRIP)[k.lanes(column, width)] = 0
        group = 8 // few
        grouped = k.now(k.divide(depth, group) * group)
        for start, stop, steps in ((0, grouped, group), (grouped, depth, 1)):
            for step in k.range(start, stop, steps):
                sources = [second.at(step + j).start for j in range(steps)]
                factors = [
                    [first.at(i, step + j).start[0] for j in range(steps)] for i in range(few)
                ]
                for lanes in k.vectors(length, width):
                    vectors, whole = (
                        [source[lanes] for source in sources],
                        k.lanes(lanes.start, width),
                    )
                    for row in range(few):
                        total = (totals + row * _STRIP)[whole]
                        for pair in zip(factors[row], vectors, strict=True):
                            total = e.fma(*pair, total)
                        (totals + row * _STRIP)[whole] = total
        result, addend = (
            matrix_at(c, [part, *index]).at(0, left),
            Matrix(bias, 0, along).at(0, left),
        )
        gemm.store_sum(
            k, e.constant(few, length.dtype), length, Matrix(totals, _STRIP), addend, result
        )


def _tile_sizes(count: int, rows: int, columns: int) -> tuple[int, int]:
    """A few tiles for each thread. Each packs its own columns, so tall ones waste the least."""
    wanted = -(-4 * get_num_threads() // count) if get_num_threads() > 1 else 1
    across = min(wanted, -(-columns // 96))
    down = min(-(-wanted // across), max(rows // 96, 1))
    if across * down == 1 < wanted:
        across, down = (2, 1) if columns >= 64 else (1, 2)
    return -(-rows // (24 * down)) * 24, -(-columns // (32 * across)) * 32


def product(a: Array, b: Array, shape: tuple[int, ...], bias: Array | None = None) -> Array:
    """`a @ b + bias` in float32 or float64, for arrays with elements. `bias` is one row."""
    *batch, rows, columns = shape
    depth, count, dtype = a.shape[-1], math.prod(batch), a.dtype
    if batch:
        a, b = broadcast_view(a, (*batch, rows, depth)), broadcast_view(b, (*batch, depth, columns))
    moved = count * (rows * depth + depth * columns + rows * columns)
    nanoseconds = (count * rows * columns * depth / 40 + moved / 8) * dtype.itemsize / 4
    if batch and max(rows, columns, depth) <= _TINY and bias is None:
        result = allocate(shape, dtype)
        _tiny(4 * nanoseconds, a, b, result, sizes=(rows, columns, depth))
        return result
    is_shared = count * rows * columns > _SMALL_RESULT
    deep = depth if is_shared else max(_PART, -(-depth // _MOST_PARTS))
    parts = -(-depth // deep)
    result = target = allocate((parts, *shape), dtype)
    # A narrow result is made as its transpose, whose long side then fills the vectors.
    is_turned = columns <= _FEW < rows and (columns == 1 or (depth >= 128 and _lies_along(a)))
    if is_turned:
        a, b, target, rows, columns = b.mT, a.mT, target.mT, columns, rows
    is_fused = bias is not None and parts == 1 and not is_turned
    row = with_contiguous_rows(bias) if is_fused else _NO_BIAS[dtype.char]
    suits_rows = rows <= _FEWEST and _lies_along(b)
    suits_dots = rows <= _FEW and (depth >= 64 or rows == 1 or is_turned) and _lies_along(b.mT)
    if suits_dots and not (suits_rows and depth < columns):
        a = a if _lies_along(a) else a.copy(order="C")
        few = 1 if rows == 1 else 3
        _by_dots(nanoseconds, a, b, row, target, deep, few=few, many=4 if columns > 1 else 1)
    elif suits_rows:
        wide = -(-columns // (16 * max(get_num_threads(), -(-columns // _STRIP)))) * 16
        _by_rows(nanoseconds, a, b, row, target, wide, deep, few=rows)
    else:
        _in_tiles(nanoseconds, a, b, row, target, *_tile_sizes(count * parts, rows, columns), deep)
    result = result[0] if parts == 1 else result.sum(0)
    return result if bias is None or is_fused else np.add(result, bias, out=result)


def _lies_along(array: Array) -> bool:
    """Whether each row is contiguous."""
    return bool(array.strides[-1] == array.itemsize or array.shape[-1] == 1)
