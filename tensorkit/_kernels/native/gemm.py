"""The matrix product within a native kernel, on one thread, in float32 or float64.

The right factor is copied, a block at a time, into panels that are two vectors wide. A few rows of
the left factor then meet each panel in registers. An element's terms are added in an order that
depends on the depth alone, so the result is the same however rows and columns are shared out.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from tensorkit._backends.cpu.native import Subroutine
from tensorkit._codegen import expressions as e
from tensorkit._codegen.expressions import Expr, Term
from tensorkit._dtypes.classes import DType, int64

if TYPE_CHECKING:
    from tensorkit._codegen.llvm.pointers import Pointer, Strided
    from tensorkit._codegen.llvm.writer import Writer

# A packed block has at most this depth and this many bytes, which stay in the second cache.
DEPTH = 256
BLOCK_BYTES = 192 << 10
# How many rows of a transposed left factor are copied at once.
_COPIED_ROWS = 48


class Matrix(NamedTuple):
    start: Pointer
    down: Term  # The stride from row to row.
    along: Term = 1

    def at(self, row: Term, column: Term = 0) -> Matrix:
        return self._replace(start=self.start + row * self.down + column * self.along)

    @property
    def T(self) -> Matrix:
        return Matrix(self.start, self.along, self.down)


def matrix_at(array: Strided, index: Sequence[Expr]) -> Matrix:
    """One of a batch."""
    return Matrix(array.at(*index), *array.strides[-2:])


def either(condition: Expr, a: Matrix, b: Matrix) -> Matrix:
    strides = [
        e.where(condition, e.constant(x, int64), y) for x, y in zip(a[1:], b[1:], strict=True)
    ]
    return Matrix(a.start.where(condition, b.start), *strides)


def panel_width(k: Writer, dtype: DType) -> int:
    return 2 * k.width(dtype)


def scratch_for(k: Writer, dtype: DType) -> Pointer:
    """What `multiply` needs."""
    return k.scratch(dtype, BLOCK_BYTES // dtype.itemsize + DEPTH * _COPIED_ROWS)


def zeros(k: Writer, dtype: DType) -> Matrix:
    """The addend of a plain product."""
    zero = k.stack(dtype, 1)
    zero[0] = 0
    return Matrix(zero, 0, 0)


def multiply(
    k: Writer,
    sizes: tuple[Term, Term, Term],
    a: Matrix,
    b: Matrix,
    c: Matrix,
    addend: Matrix,
    scratch: Pointer,
) -> None:
    """`c = a @ b + addend`, given rows, columns and a depth of at least 1.

    `a` and `b` have any strides. `c.along` is 1. The addend's is 1 or 0, and it may be `c`.
    """
    _multiply(k, *sizes, *a, *b, *c[:2], *addend, scratch)


def pack(k: Writer, depth: Term, columns: Term, b: Matrix, packed: Pointer) -> None:
    """Lay `b` out as (panel, depth, `panel_width`), with the last panel filled up."""
    _pack(k, depth, columns, *b, packed)


def multiply_packed(
    k: Writer, sizes: tuple[Term, Term, Term], a: Matrix, packed: Pointer, c: Matrix, addend: Matrix
) -> None:
    """As `multiply`, for a right factor that is packed already."""
    _multiply_packed(k, *sizes, *a, packed, *c[:2], *addend)


@Subroutine
def _pack(
    k: Writer, depth: Expr, columns: Expr, b: Pointer, down: Expr, along: Expr, packed: Pointer
) -> None:
    width, panel = k.width(packed.dtype), panel_width(k, packed.dtype)
    padded = k.now((columns + (panel - 1)) & -panel)

    def place_of(column: Expr) -> Pointer:
        return packed + (column & -panel) * depth + (column & panel - 1)

    for is_by_rows in k.either(along.eq(1)):
        if is_by_rows:
            whole = k.now(columns & -panel)
            for row in k.range(depth):
                source, target = b + row * down, packed + row * panel
                for column in k.range(0, whole, panel):
                    (target + column * depth)[k.lanes(0, panel)] = source[k.lanes(column, panel)]
                with k.when(whole < columns):
                    rest = source[k.lanes(whole, panel, columns - whole)]
                    (target + whole * depth)[k.lanes(0, panel)] = rest
            continue
        turned = k.now(e.where(down.eq(1), depth & -width, 0))
        for column in k.range(0, padded, width):
            sources = [b + e.minimum(column + lane, columns - 1) * along for lane in range(width)]
            target = place_of(column)
            for row in k.range(0, turned, width):
                block = k.transpose([source[k.lanes(row, width)] for source in sources])
                for place, vector in enumerate(block):
                    (target + row * panel)[k.lanes(place * panel, width)] = vector
        with k.when(turned < depth):
            for column in k.range(padded):
                source, target = b + e.minimum(column, columns - 1) * along, place_of(column)
                for row in k.range(turned, depth):
                    target[row * panel] = source[row * down]


@Subroutine
def _multiply_packed(
    k: Writer,
    rows: Expr,
    columns: Expr,
    depth: Expr,
    a: Pointer,
    a_down: Expr,
    a_along: Expr,
    packed: Pointer,
    c: Pointer,
    c_down: Expr,
    addend: Pointer,
    addend_down: Expr,
    addend_along: Expr,
) -> None:
    dtype, height = packed.dtype, 8 if k.register_bytes == 64 else 6
    width, panel = k.width(dtype), panel_width(k, dtype)
    tile = k.stack(dtype, height * panel)
    for top in k.range(0, rows, height):
        # Past the last row, that row is multiplied again and not stored.
        lefts = [a + e.minimum(top + row, rows - 1) * a_down for row in range(height)]
        for left in k.range(0, columns, panel):
            right, target = packed + left * depth, c + top * c_down + left
            added = addend + top * addend_down + left * addend_along
            sums = [[k.variable(0, dtype, width) for _ in range(2)] for _ in range(height)]
            for row in range(height):
                (target + row * c_down + (panel - 1)).prefetch()
            for step in k.range(depth):
                halves = [(right + step * panel)[k.lanes(at, width)] for at in (0, width)]
                for source, pair in zip(lefts, sums, strict=True):
                    factor = source[step * a_along]
                    for total, half in zip(pair, halves, strict=True):
                        total.value = e.fma(factor, half, total.value)
            is_whole = (left + panel <= columns) & (top + height <= rows)
            for is_direct in k.either(is_whole):
                for is_vector in k.either(addend_along.eq(1)) if is_direct else [False]:
                    for row, pair in enumerate(sums):
                        for at, total in zip((0, width), pair, strict=True):
                            lanes = k.lanes(at, width)
                            if not is_direct:
                                (tile + row * panel)[lanes] = total.value
                                continue
                            more = (added + row * addend_down)[lanes if is_vector else 0]
                            (target + row * c_down)[lanes] = total.value + more
            with k.when(~is_whole):
                sizes = e.minimum(rows - top, height), e.minimum(columns - left, panel)
                matrices = Matrix(added, addend_down, addend_along), Matrix(target, c_down)
                store_sum(k, *sizes, Matrix(tile, panel), *matrices)


def store_sum(
    k: Writer, rows: Expr, columns: Expr, tile: Matrix, addend: Matrix, c: Matrix
) -> None:
    """`c = tile + addend`. A masked store can be slow, so the last columns go one by one."""
    width = k.width(c.start.dtype)
    whole = k.now(columns & -width)
    for row in k.range(rows):
        sums, added, target = (matrix.at(row).start for matrix in (tile, addend, c))
        for column in k.range(0, whole, width):
            lanes = k.lanes(column, width)
            for is_vector in k.either(e.constant(addend.along, rows.dtype).eq(1)):
                target[lanes] = sums[lanes] + added[lanes if is_vector else 0]
        for column in k.range(whole, columns):
            target[column] = sums[column] + added[column * addend.along]


def _even_part(k: Writer, length: Expr, most: int, multiple: int) -> Expr:
    """The size of equal parts, so that the last is not a sliver."""
    part = k.ceil_divide(length, k.ceil_divide(e.maximum(length, 1), most))
    return k.now((part + (multiple - 1)) & -multiple)


@Subroutine
def _multiply(
    k: Writer,
    rows: Expr,
    columns: Expr,
    depth: Expr,
    a: Pointer,
    a_down: Expr,
    a_along: Expr,
    b: Pointer,
    b_down: Expr,
    b_along: Expr,
    c: Pointer,
    c_down: Expr,
    addend: Pointer,
    addend_down: Expr,
    addend_along: Expr,
    packed: Pointer,
) -> None:
    dtype = packed.dtype
    room, panel = BLOCK_BYTES // dtype.itemsize, panel_width(k, dtype)
    copied, deep = packed + room, _even_part(k, depth, DEPTH, 16)
    wide = _even_part(k, columns, room // DEPTH, panel)
    # The steps of a transposed factor may be far apart, and so crowd each other out of the cache.
    copies = k.now(a_down.eq(1) & (abs(a_along) > 2 * _COPIED_ROWS))
    tall = k.now(e.where(copies, _COPIED_ROWS, e.maximum(rows, 1)))
    for left in k.range(0, columns, wide):
        width = k.now(e.minimum(columns - left, wide))
        for front in k.range(0, depth, deep):
            steps, is_first = k.now(e.minimum(depth - front, deep)), front.eq(0)
            pack(k, steps, width, Matrix(b, b_down, b_along).at(front, left), packed)
            added = either(is_first, Matrix(addend, addend_down, addend_along), Matrix(c, c_down))
            added = added.at(0, left)
            for top in k.range(0, rows, tall):
                height = k.now(e.minimum(rows - top, tall))
                source = Matrix(a, a_down, a_along).at(top, front)
                with k.when(copies):
                    for step in k.range(steps):
                        line, target = source.start + step * a_along, copied + step * _COPIED_ROWS
                        for ahead in range(_COPIED_ROWS, 2 * _COPIED_ROWS, 64 // dtype.itemsize):
                            (line + ahead).prefetch()
                        for lanes in k.vectors(height, panel // 2):
                            target[k.lanes(lanes.start, lanes.width)] = line[lanes]
                along = e.where(copies, _COPIED_ROWS, a_along)
                factor = Matrix(copied.where(copies, source.start), a_down, along)
                result = Matrix(c, c_down).at(top, left)
                multiply_packed(k, (height, width, steps), factor, packed, result, added.at(top))
