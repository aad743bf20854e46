"""Functions of batches of matrices."""

from __future__ import annotations

from tensorkit._shapes.checks import (
    Dims,
    agree,
    broadcast,
    last,
    listed,
    of_rank,
    reduced,
    require,
    shapes_differ,
)
from tensorkit._shapes.shape import REST, SCALAR, Shape
from tensorkit._shapes.sizes import UNKNOWN, Dim, Undecided


def batch_and_side(input: Shape) -> tuple[Shape, Dim]:
    batch, (rows, columns) = last(input, 2)
    return batch, agree(rows, columns, "needs square matrices, not {} by {}")


def square(input: Shape) -> Shape:
    batch, side = batch_and_side(input)
    return Shape(*batch, side, side)


def one_for_each(input: Shape) -> Shape:
    return batch_and_side(input)[0]


def two_for_each(input: Shape) -> tuple[Shape, Shape]:
    return (one_for_each(input),) * 2


def trace(input: Shape) -> Shape:
    of_rank(input, 2)
    return SCALAR


def holds_vectors(A: Shape, B: Shape) -> bool:
    """Whether a right-hand side is read as a batch of vectors, and not of matrices."""
    if B.rank == 1 or (A[:-1] == B and {UNKNOWN, REST}.isdisjoint(B)):
        return True
    if B.least_rank < 2 or not shapes_differ(A[:-1], B):
        raise Undecided
    return False


def solve(A: Shape, B: Shape, left: bool = True) -> Shape:
    batch, side = batch_and_side(A)
    last(B, 1)
    if holds_vectors(A, B):
        require(left is not False, "needs matrices for B with left=False")
        return Shape(*batch, agree(side, B[-1], "needs {} rows in B, not {}"))
    rest, (rows, columns) = last(B, 2)
    if left:
        rows = agree(side, rows, "needs {} rows in B, not {}")
    else:
        columns = agree(side, columns, "needs {} columns in B, not {}")
    return Shape(*broadcast(batch, rest), rows, columns)


def norm(input: Shape, ord: object, dim: Dims | None, keepdim: bool) -> Shape:
    if dim is None and ord is not None and ord is not UNKNOWN:
        require(input.rank != 0 and input.least_rank <= 2, "needs a vector or a matrix, or dim")
    if dim is not None and dim is not UNKNOWN:
        require(len(listed(dim)) <= 2, "takes one dimension or two")
    if isinstance(ord, str) and dim is not UNKNOWN:
        is_matrix = input.rank in (2, None) if dim is None else len(listed(dim)) == 2
        require(is_matrix, f"needs two dimensions for the norm {ord!r}")
    return reduced(input, dim, keepdim)
