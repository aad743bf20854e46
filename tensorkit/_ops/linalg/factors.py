"""The QR and LU decompositions."""

from __future__ import annotations

from typing import Literal

from tensorkit._core.dims import broadcast_shape
from tensorkit._core.results import PLU, QR, LUAndPivots
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, Of, Operand, Result
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._dispatch.op import shape_rule
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.rules import INEXACT
from tensorkit._errors import OpError, UnsupportedError
from tensorkit._kernels import elimination, lapack
from tensorkit._ops.creation.basics import contiguous
from tensorkit._ops.creation.conversion import to
from tensorkit._ops.creation.factories import positions
from tensorkit._ops.linalg.products import shapes_of
from tensorkit._ops.linalg.stacks import (
    LINALG,
    SYSTEM,
    as_matrices,
    as_square,
    check_sides,
    in_working_precision,
)
from tensorkit._ops.linalg.triangular import check_diagonal, left_divide, right_divide
from tensorkit._ops.shape.joining import cat
from tensorkit._shapes.rules import factors as factor_shapes


@structural()
def _qr(input: Array, complete: bool) -> tuple[Array, ...]:
    return lapack.qr(input, "complete" if complete else "reduced")


@structural()
def _r_alone(input: Array) -> Array:
    return lapack.qr(input, "r")[0]


def _through_qr(
    grad: Operand | None, second_grad: Operand | None, result: Operand, second: Operand
) -> Operand:
    q, r, (count, columns) = result, second, second.shape[-2:]
    if count > columns:
        raise UnsupportedError(
            'cannot go through qr with mode="complete" and more rows than columns, as the last '
            'columns of Q are arbitrary; use mode="reduced"'
        )
    of_q = q.new_zeros(q.shape) if grad is None else grad
    of_r = r.new_zeros(r.shape) if second_grad is None else second_grad
    if columns > count:  # The first columns decide Q, and the rest of R is Q's product with A.
        beyond = of_r[..., count:]
        of_q = of_q + q @ r[..., count:] @ beyond.mH
        first = _through_qr(of_q, of_r[..., :count], q, r[..., :count])
        return cat((first, q @ beyond), -1)
    inner = (of_r @ r.mH - q.mH @ of_q).triu()
    hermitian = (inner + inner.mH + inner.triu(1) + inner.triu(1).mH) / 2
    return right_divide(r.mH, of_q + q @ hermitian, upper=False)


_qr.derivative(input=_through_qr).batching(lambda input, complete: _qr.several(input, complete))
_r_alone.derivative(input=lambda grad, input: _through_qr(None, grad, *_qr.several(input, False)))
_r_alone.batching(lambda input: _r_alone(input))


@shape_rule(factor_shapes.qr)
@composite(INEXACT, LINALG)
def qr(A: Operand, mode: Literal["reduced", "complete", "r"] = "reduced") -> QR[Result]:
    """A matrix as orthonormal columns times an upper triangle, whose diagonal is real.

    The gradient needs the first ``k = min(m, n)`` columns of an ``m`` by ``n`` matrix to be
    independent.

    .. math:: A = Q R

    :param A: A matrix, or a batch of them in the last two dimensions.
    :param mode: ``Q`` has ``k`` columns if ``"reduced"`` and ``m`` if ``"complete"``, which has no
        gradient for ``m > n``. With ``"r"`` it is an empty vector.

    >>> tk.linalg.qr(tk.tensor([[3.0], [4.0]])).R
    tensor([[-5.]], dtype=float32)
    """
    if mode == "r":
        return QR(A.new_empty(0), to(_r_alone(as_matrices(A)), A.dtype))
    q, r = _qr.several(as_matrices(A), mode == "complete")
    return QR(to(q, A.dtype), to(r, A.dtype))


@structural()
def _lu(input: Array, pivot: bool) -> tuple[Array, Array]:
    return elimination.lu_factor(input, pivot)


@structural()
def _row_order(pivots: Array, rows: int) -> Array:
    return elimination.row_order(pivots, rows)


def _rows_at(matrices: Operand, order: Operand) -> Operand:
    shape = (*broadcast_shape([matrices.shape[:-2], order.shape[:-1]]), *matrices.shape[-2:])
    return matrices.expand(shape).gather(-2, order.unsqueeze(-1).expand(shape))


def _triangles(packed: Operand) -> tuple[Operand, Operand]:
    rows, count = packed.shape[-2], min(packed.shape[-2:])
    is_diagonal = positions(rows, packed.device)[:, None] == positions(count, packed.device)
    return packed[..., :count].tril().masked_fill(is_diagonal, 1), packed[..., :count, :].triu()


def _through_lu(grad: Operand, result: Operand, second: Operand) -> Operand:
    (rows, columns), count = result.shape[-2:], second.shape[-1]
    lower, upper = _triangles(result[..., :count, :count])
    of_lower, of_upper = grad[..., :count, :count].tril(-1), grad[..., :count, :count].triu()
    # What lies beyond the leading square is a solution with one of its triangles.
    if columns > count:
        beyond = left_divide(lower.mH, grad[..., count:], upper=True)
        of_lower = of_lower - beyond @ result[..., count:].mH
    elif rows > count:
        beyond = right_divide(upper.mH, grad[..., count:, :], upper=False)
        of_upper = of_upper - result[..., count:, :].mH @ beyond
    inner = (lower.mH @ of_lower).tril(-1) + (of_upper @ upper.mH).triu()
    found = right_divide(upper.mH, left_divide(lower.mH, inner, upper=True), upper=False)
    if rows != columns:
        found = cat((found, beyond), -1 if columns > count else -2)
    return _rows_at(found, _row_order(second, rows).argsort(-1))


_lu.derivative(input=_through_lu).batching(lambda input, pivot: _lu.several(input, pivot))
_row_order.derivative(pivots=None).batching(lambda pivots, rows: _row_order(pivots, rows))


@shape_rule(factor_shapes.lu)
@composite(INEXACT, LINALG)
def lu(A: Operand, *, pivot: bool = True) -> PLU[Result]:
    """A matrix as a permutation, a lower triangle with ones on its diagonal, and an upper triangle.

    A singular matrix has these factors too, but they have no finite gradient.

    .. math:: A = P L U

    :param A: A matrix, or a batch of them in the last two dimensions.
    :param pivot: Whether to swap rows, which keeps the result accurate. If not, ``P`` is empty.

    >>> tk.linalg.lu(tk.tensor([[1.0, 2.0], [2.0, 6.0]])).U
    tensor([[ 2.,  6.],
            [ 0., -1.]], dtype=float32)
    """
    packed, pivots = _lu.several(as_matrices(A), pivot)
    lower, upper = _triangles(to(packed, A.dtype))
    if not pivot:
        return PLU(A.new_empty(0), lower, upper)
    order = _row_order(pivots, A.shape[-2]).unsqueeze(-2)
    return PLU(to(positions(A.shape[-2], A.device)[:, None] == order, A.dtype), lower, upper)


@shape_rule(factor_shapes.lu_factor)
@composite(INEXACT, LINALG)
def lu_factor(A: Operand, *, pivot: bool = True) -> LUAndPivots[Result]:
    """The factors of :func:`linalg.lu`, in the compact form that :func:`linalg.lu_solve` takes.

    ``LU`` holds both triangles. Step ``i`` swapped row ``i`` with row ``pivots[i] - 1``. A zero on
    the diagonal of ``U`` raises :func:`linalg.LinAlgError`.

    :param A: A matrix, or a batch of them in the last two dimensions.
    :param pivot: Whether to swap rows, which keeps the result accurate.

    >>> tk.linalg.lu_factor(tk.tensor([[1.0, 2.0], [2.0, 6.0]])).pivots
    tensor([2, 2], dtype=int32)
    """
    packed, pivots = _lu.several(as_matrices(A), pivot)
    check_diagonal(packed)
    return LUAndPivots(to(packed, A.dtype), pivots)


@shape_rule(factor_shapes.lu_solve)
@composite(SYSTEM, LINALG)
def lu_solve(
    LU: Operand, pivots: Of[d.Int32], B: Operand, *, left: bool = True, adjoint: bool = False
) -> Tensor[Result]:
    """The solution of a square system whose matrix is given by its :func:`linalg.lu_factor`.

    .. math:: A X = B

    :param LU: The triangles of :math:`A`.
    :param pivots: The swaps of its rows.
    :param B: Matrices, whose batch dimensions broadcast against those of ``LU``.
    :param left: If false, the system is :math:`X A = B`.
    :param adjoint: Whether :math:`A^H` stands in place of :math:`A`.

    >>> LU, pivots = tk.linalg.lu_factor(tk.tensor([[1.0, 2.0], [2.0, 6.0]]))
    >>> tk.linalg.lu_solve(LU, pivots, tk.tensor([[5.0], [14.0]]))
    tensor([[1.],
            [2.]], dtype=float32)
    """
    packed = in_working_precision(as_square(LU))
    check_sides(LU, B, left)
    if pivots.shape != LU.shape[:-1]:
        raise OpError(f"needs a pivot for each row of LU, got shapes {shapes_of(LU, pivots)}")
    order, sides = _row_order(pivots, LU.shape[-1]), to(B if left else B.mH, packed.dtype)
    if left != adjoint:
        half = left_divide(packed, _rows_at(sides, order), upper=False, unit=True)
        found = left_divide(packed, half, upper=True)
    else:
        half = left_divide(packed.mH, sides, upper=False)
        found = _rows_at(left_divide(packed.mH, half, upper=True, unit=True), order.argsort(-1))
    return contiguous(to(found if left else found.mT.conj_physical(), LU.dtype))
