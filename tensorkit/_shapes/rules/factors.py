"""Decompositions of batches of matrices, and the systems that they solve."""

from __future__ import annotations

from tensorkit._shapes.checks import Dims, agree, broadcast, last, listed, reduced, require, same
from tensorkit._shapes.rules.matrices import batch_and_side, holds_vectors, square
from tensorkit._shapes.shape import ANY, Shape
from tensorkit._shapes.sizes import UNKNOWN, Dim, Undecided, known, less, smaller

_EMPTY = Shape(0)


def _sides(input: Shape) -> tuple[Shape, Dim, Dim, Dim]:
    """The batch, the rows, the columns, and the fewer of those."""
    batch, (rows, columns) = last(input, 2)
    return batch, rows, columns, smaller(rows, columns)


def with_info(input: Shape) -> tuple[Shape, Shape]:
    return square(input), batch_and_side(input)[0]


def eigenvalues(input: Shape) -> Shape:
    return square(input)[:-1]


def eigenpairs(input: Shape) -> tuple[Shape, Shape]:
    return eigenvalues(input), square(input)


def singular_values(input: Shape) -> Shape:
    batch, _, _, count = _sides(input)
    return Shape(*batch, count)


def linalg_svd(input: Shape, full_matrices: bool) -> tuple[Shape, Shape, Shape]:
    batch, rows, columns, count = _sides(input)
    left, right = (rows, columns) if known(full_matrices) else (count, count)
    return Shape(*batch, rows, left), Shape(*batch, count), Shape(*batch, right, columns)


def svd(input: Shape, some: bool, compute_uv: bool) -> tuple[Shape, Shape, Shape]:
    left, values, right = linalg_svd(input, not (known(some) and known(compute_uv)))
    return left, values, Shape(*right[:-2], right[-1], right[-2])


def pca_lowrank(A: Shape, q: Dim | None) -> tuple[Shape, Shape, Shape]:
    batch, rows, columns, most = _sides(A)
    count = smaller(6, most) if q is None else q
    require(not (less(most, count) or less(count, 0)), f"needs q from 0 to {most}")
    return Shape(*batch, rows, count), Shape(*batch, count), Shape(*batch, columns, count)


def qr(A: Shape, mode: str) -> tuple[Shape, Shape]:
    batch, rows, columns, count = _sides(A)
    count = rows if known(mode) == "complete" else count
    return _EMPTY if mode == "r" else Shape(*batch, rows, count), Shape(*batch, count, columns)


def lu(A: Shape, pivot: bool) -> tuple[Shape, Shape, Shape]:
    batch, rows, _, _ = _sides(A)
    return Shape(*batch, rows, rows) if known(pivot) else _EMPTY, *qr(A, "reduced")


def lu_factor(A: Shape) -> tuple[Shape, Shape]:
    return A, singular_values(A)


def system(input: Shape, B: Shape, left: bool) -> Shape:
    (batch, side), (rest, (rows, columns)) = batch_and_side(input), last(B, 2)
    if known(left):
        rows = agree(side, rows, "needs {} rows in B, not {}")
    else:
        columns = agree(side, columns, "needs {} columns in B, not {}")
    return Shape(*broadcast(batch, rest), rows, columns)


def cholesky_solve(input: Shape, input2: Shape) -> Shape:
    return system(input2, input, left=True)


def lu_solve(LU: Shape, pivots: Shape, B: Shape, left: bool) -> Shape:
    same(square(LU)[:-1], pivots, "needs a pivot for each row of LU")
    return system(LU, B, left)


def rank(input: Shape, older: object, hermitian: bool, atol: object, rtol: object) -> Shape:
    batch = batch_and_side(input)[0] if hermitian is True else last(input, 2)[0]
    return broadcast(batch, older, atol, rtol)


def pinv(
    input: Shape, rcond: object, hermitian: bool = False, atol: object = None, rtol: object = None
) -> Shape:
    return Shape(*rank(input, rcond, hermitian, atol, rtol), input[-1], input[-2])


def lstsq(input: Shape, b: Shape, driver: str | None) -> tuple[Shape, Shape, Shape, Shape]:
    batch, rows, columns, count = _sides(input)
    if input.variadic != b.variadic or (input.variadic and not input.variadic.name):
        raise Undecided
    are_vectors = b.least_rank == input.least_rank - 1
    require(are_vectors or b.least_rank == input.least_rank, "needs b of that rank or one less")
    rest, (height, width) = last(Shape(*b, 1) if are_vectors else b, 2)
    agree(rows, height, "needs {} rows in b, not {}")
    whole, has_values = broadcast(batch, rest), known(driver) in ("gelsd", "gelss")
    if driver in (None, "gelsy") or rows == columns or less(rows, columns):
        residuals = _EMPTY
    elif driver == "gels" and less(columns, rows):
        residuals = Shape(*whole, width)
    else:  # They may be empty.
        residuals = Shape(UNKNOWN) if whole.rank == 0 else ANY
    return (
        Shape(*whole, columns, *[width] * (not (are_vectors and holds_vectors(input, b)))),
        residuals,
        _EMPTY if driver == "gels" else batch,
        Shape(*batch, count) if has_values else _EMPTY,
    )


def cond(input: Shape, p: object) -> Shape:
    is_any = p is None or p is UNKNOWN or p in (2, -2) or not isinstance(p, str | int | float)
    return last(input, 2)[0] if is_any else batch_and_side(input)[0]


def matrix_norm(input: Shape, dim: Dims, keepdim: bool) -> Shape:
    last(input, 2)
    require(len(listed(dim)) == 2, "needs two dimensions")
    return reduced(input, dim, keepdim)


def vander(x: Shape, N: Dim | None) -> Shape:
    rows = Shape(1) if x.rank == 0 else x if x.least_rank else ANY
    count = rows[-1] if N is None else N
    require(not less(count, 2), "needs at least 2 columns")
    return Shape(*rows, count)
