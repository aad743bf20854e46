"""Inverses, determinants, factors and norms of matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from tensorkit._core.dims import axes_of, broadcast_shape
from tensorkit._core.results import SignAndLog
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, Operand, Result, Second
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.parameters import as_float, as_ints
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import DType
from tensorkit._dtypes.rule import COMMON
from tensorkit._dtypes.rules import ACCUMULATE, INEXACT, MAGNITUDE
from tensorkit._dtypes.terms import COMPLEX_TO_REAL
from tensorkit._errors import ArgumentValueError, OpError
from tensorkit._kernels import lapack
from tensorkit._ops.creation.basics import contiguous
from tensorkit._ops.creation.conversion import to
from tensorkit._ops.linalg.products import shapes_of, widen
from tensorkit._ops.linalg.singular import singular_values, singular_vectors
from tensorkit._ops.reductions import sums
from tensorkit._ops.reductions.extrema import amax, amin
from tensorkit._ops.reductions.statistics import vector_norm
from tensorkit._ops.shape.diagonals import diagonal
from tensorkit._ops.shape.views import expand, permute, reshape, squeeze, transpose, unsqueeze
from tensorkit._shapes.rules import matrices as matrix_shapes

LINALG = Public(Form.FUNCTION | Form.OUT | Form.EXACT_TARGET, module="linalg")
_SIGN_AND_LOG = INEXACT.with_extra(COMPLEX_TO_REAL(COMMON))


def _square(tensor: Operand) -> Operand:
    """`tensor` in a dtype that LAPACK has, if it holds square matrices."""
    if tensor.ndim < 2 or tensor.shape[-1] != tensor.shape[-2]:
        raise OpError(f"needs a square matrix or a batch of them, got shape {shapes_of(tensor)}")
    return widen(tensor)


def _flip_matrix(tensor: Operand) -> Operand:
    return transpose(tensor, -1, -2)


@shape_rule(matrix_shapes.trace)
@composite(ACCUMULATE._replace(each=d.Number))
def trace(input: Operand) -> Tensor[Result]:
    r"""The sum of a matrix's diagonal. Integers add up in int64.

    .. math:: y = \sum_i x_{ii}

    >>> tk.tensor([[1, 2], [3, 4]]).trace()
    tensor(5, dtype=int64)
    """
    if input.ndim != 2:
        raise OpError(f"needs a matrix, got shape {shapes_of(input)}")
    return sums.sum(diagonal(input))


@structural()
def _determinant(input: Array) -> Array:
    return np.linalg.det(input)


def _cofactors(grad: Operand, input: Operand, result: Operand) -> Tensor[Any]:
    if result.all():
        return (grad * result.conj())[..., None, None] * _inverse(input).mH
    # A singular matrix has no inverse, but it has cofactors.
    left, right = singular_vectors(input)
    scale = grad * (_determinant(left) * _determinant(right)).conj()
    others = sums.product_of_others(singular_values(input))
    return scale[..., None, None] * (left * others.unsqueeze(-2)).matmul(right)


_determinant.derivative(input=_cofactors).batching(lambda input: _determinant(input))


@shape_rule(matrix_shapes.one_for_each)
@composite(INEXACT, LINALG._replace(name="det"))
def linalg_det(A: Operand) -> Tensor[Result]:
    """The determinant of a square matrix, or of each in a batch.

    >>> tk.linalg.det(tk.tensor([[1.0, 2.0], [3.0, 4.0]]))
    tensor(-2., dtype=float32)
    """
    return to(_determinant(_square(A)), A.dtype)


@shape_rule(matrix_shapes.one_for_each)
@composite(INEXACT)
def det(input: Operand) -> Tensor[Result]:
    """The same as :func:`linalg.det`.

    >>> tk.eye(3).det()
    tensor(1., dtype=float32)
    """
    return linalg_det(input)


@structural()
def _sign_and_log(input: Array) -> tuple[Array, Array]:
    sign, log = np.linalg.slogdet(input)
    return np.where(np.isnan(log), log, sign), log  # The sign would depend on the pivots.


def _through_sign_and_log(
    grad: Operand | None, second_grad: Operand | None, input: Operand, result: Operand
) -> Tensor[Any]:
    if second_grad is None and not input.dtype.is_complex:
        return input.new_zeros(input.shape)
    scale = result.new_zeros(()) if second_grad is None else second_grad
    if grad is not None and input.dtype.is_complex:
        scale = scale + (grad * result.conj()).imag * 1j
    # A singular matrix has no finite gradient, but it must not stop the rest of its batch.
    is_singular = (result == 0)[..., None, None]
    inverses = _inverse(input.where(~is_singular, input.new_ones(input.shape[-1]).diag_embed()))
    return scale[..., None, None] * inverses.mH.masked_fill(is_singular, math.nan)


_sign_and_log.derivative(input=_through_sign_and_log).batching(
    lambda input: _sign_and_log.several(input)
)


@shape_rule(matrix_shapes.two_for_each)
@composite(_SIGN_AND_LOG, LINALG._replace(name="slogdet"))
def linalg_slogdet(A: Operand) -> SignAndLog[Result, Second]:
    r"""The determinant as a sign and the logarithm of a size, which does not overflow.

    The sign of a complex matrix lies on the unit circle, and that of a singular one is 0.

    .. math:: \det A = \text{sign} \cdot e^\text{logabsdet}

    >>> tk.linalg.slogdet(tk.tensor([[1.0, 2.0], [3.0, 4.0]]))
    SignAndLog(sign=tensor(-1., dtype=float32), logabsdet=tensor(0.6931, dtype=float32))
    """
    sign, log = _sign_and_log.several(_square(A))
    return SignAndLog(to(sign, A.dtype), to(log, COMPLEX_TO_REAL.compute(A.dtype)))


@shape_rule(matrix_shapes.two_for_each)
@composite(_SIGN_AND_LOG, Public(Form.WITH_EXACT_OUT))
def slogdet(input: Operand) -> SignAndLog[Result, Second]:
    """The same as :func:`linalg.slogdet`.

    >>> tk.zeros(2, 2).slogdet().logabsdet
    tensor(-inf, dtype=float32)
    """
    return linalg_slogdet(input)


@structural()
def _inverse(input: Array) -> Array:
    return lapack.inverse(input)


_inverse.derivative(input=lambda grad, result: -(result.mH @ grad @ result.mH)).batching(
    lambda input: _inverse(input)
)


@shape_rule(matrix_shapes.square)
@composite(INEXACT, LINALG)
def inv(A: Operand) -> Tensor[Result]:
    """The inverse of a square matrix, or of each in a batch.

    A singular matrix raises :func:`linalg.LinAlgError`. To multiply by an inverse,
    :func:`linalg.solve` is faster and more accurate.

    >>> tk.linalg.inv(tk.tensor([[1.0, 2.0], [3.0, 4.0]]))
    tensor([[-2.0,  1.0],
            [ 1.5, -0.5]], dtype=float32)
    """
    return to(_inverse(_square(A)), A.dtype)


@shape_rule(matrix_shapes.square)
@composite(INEXACT, Public(Form.WITH_EXACT_OUT))
def inverse(input: Operand) -> Tensor[Result]:
    """The same as :func:`linalg.inv`.

    >>> tk.tensor([[4.0]]).inverse()
    tensor([[0.25]], dtype=float32)
    """
    return inv(input)


@structural()
def _solution(matrices: Array, sides: Array) -> Array:
    return lapack.solution(matrices, sides)


def _solve_systems(matrices: Operand, sides: Operand) -> Operand:
    batch = broadcast_shape([tuple(matrices.shape[:-2]), tuple(sides.shape[:-2])])
    rows, columns = sides.shape[-2:]
    if not batch or math.prod(matrices.shape[:-2]) != 1:
        return _solution(
            expand(matrices, (*batch, rows, rows)), expand(sides, (*batch, rows, columns))
        )
    # One matrix is factorised once, with every right-hand side as a column.
    every = reshape(_flip_matrix(sides), (math.prod(batch) * columns, rows))
    found = _solution(reshape(matrices, (rows, rows)), _flip_matrix(every))
    return _flip_matrix(reshape(_flip_matrix(found), (*batch, columns, rows)))


_solution.derivative(
    matrices=lambda grad, matrices, result: -(_solution(matrices.mH, grad) @ result.mH),
    sides=lambda grad, matrices: _solution(matrices.mH, grad),
).batching(lambda matrices, sides, narrow: _solve_systems(matrices, sides))


@shape_rule(matrix_shapes.solve)
@composite(INEXACT._replace(same=True), LINALG)
def solve(A: Operand, B: Operand, *, left: bool = True) -> Tensor[Result]:
    """The solution of a square system of linear equations, or of each in a batch.

    A singular matrix raises :func:`linalg.LinAlgError`.

    .. math:: A X = B

    :param B: Matrices, whose batch dimensions broadcast against those of ``A``. It holds vectors
        if it has one dimension, or the shape of ``A`` without the last.
    :param left: If false, the system is :math:`X A = B`, and ``B`` must hold matrices.

    >>> tk.linalg.solve(tk.tensor([[2.0, 0.0], [1.0, 1.0]]), tk.tensor([4.0, 5.0]))
    tensor([2., 3.], dtype=float32)
    """
    matrices, are_vectors = _square(A), B.ndim == 1 or B.shape == A.shape[:-1]
    sides = unsqueeze(widen(B), -1) if are_vectors else widen(B)
    if are_vectors and not left:
        raise OpError("cannot take vectors for B with left=False; use B.unsqueeze(-2)")
    if B.ndim == 0 or sides.shape[-2 if left else -1] != A.shape[-1]:
        equation = "A X = B" if left else "X A = B"
        raise OpError(f"needs shapes that fit {equation}, got {shapes_of(A, B)}")
    if left:
        found = _solve_systems(matrices, sides)
    else:
        found = _flip_matrix(_solve_systems(_flip_matrix(matrices), _flip_matrix(sides)))
    return contiguous(to(squeeze(found, (-1,)) if are_vectors else found, A.dtype))


@structural()
def _factor(input: Array, upper: bool) -> Array:
    if upper:
        return lapack.lower_factor(input.swapaxes(-1, -2)).swapaxes(-1, -2).copy()
    return lapack.lower_factor(input)


def _through_factor(grad: Operand, result: Operand, upper: bool) -> Tensor[Any]:
    """As in PyTorch, the matrix is taken to stay Hermitian, so both triangles get a gradient."""
    factor = result if upper else result.mH
    lower = factor.matmul(grad.mH if upper else grad).tril()
    return _solution(factor, _solution(factor, (lower + lower.tril(-1).mH) / 2).mH).mH


_factor.derivative(input=_through_factor).batching(lambda input, upper: _factor(input, upper))


@shape_rule(matrix_shapes.square)
@composite(INEXACT, LINALG)
def cholesky(A: Operand, *, upper: bool = False) -> Tensor[Result]:
    """The triangular factor of a Hermitian positive-definite matrix, or of each in a batch.

    Only the triangle that the factor has is read. A matrix that is not positive definite raises
    :func:`linalg.LinAlgError`.

    .. math:: A = L L^H

    :param upper: Whether to return :math:`L^H` in place of :math:`L`.

    >>> tk.linalg.cholesky(tk.tensor([[4.0, 2.0], [2.0, 10.0]]))
    tensor([[2., 0.],
            [1., 3.]], dtype=float32)
    """
    return to(_factor(_square(A), upper), A.dtype)


def _matrix_norm(matrices: Operand, ord: float | str) -> Operand:
    """Over the last two dimensions."""
    if isinstance(ord, str):
        return sums.sum(singular_values(matrices), (-1,))
    if abs(ord) == 2:
        sizes = singular_values(matrices)
    else:
        sizes = vector_norm(matrices, 1, (-2 if abs(ord) == 1 else -1,))
    if ord < 0:
        return amin(sizes, (-1,))
    return amax(sizes, (-1,)) if sizes.shape[-1] else sums.sum(sizes, (-1,))


@shape_rule(matrix_shapes.norm)
@composite(MAGNITUDE._replace(each=d.Inexact, widens_only=True), LINALG)
def norm(
    input: Operand,
    ord: float | Literal["fro", "nuc"] | None = None,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor[Result]:
    """A vector norm over one dimension, or a matrix norm over two.

    :param ord: For vectors, as in :func:`linalg.vector_norm`. For matrices, ``"fro"`` is the
        length of all elements and ``"nuc"`` the sum of the singular values; 1, 2 and infinity
        give the largest column sum, singular value and row sum, and their negatives the smallest.
        By default, the length of all elements.
    :param dim: One dimension or two. ``None`` means all, of which there may be more only with the
        default ``ord``.
    :param dtype: A wider dtype of the same kind to compute in.

    >>> tk.linalg.norm(tk.tensor([[1.0, -2.0], [3.0, 4.0]]), 1)
    tensor(6., dtype=float32)
    """
    if ord is None and dim is None:
        return vector_norm(input, 2, (), keepdim, dtype=dtype)
    dims = tuple(range(input.ndim)) if dim is None else as_ints("dim", dim)
    if len(dims) not in (1, 2):
        raise ArgumentValueError(f"needs one dimension or two, got {len(dims)}; pass dim=")
    order = ord if isinstance(ord, str) else "fro" if ord is None else as_float("ord", ord)
    if len(dims) == 1 and not isinstance(ord, str):
        length = 2 if isinstance(order, str) else order
        return vector_norm(input, length, dims, keepdim, dtype=dtype)
    if order not in ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise ArgumentValueError(f"has no matrix norm of order {ord!r}")
    if len(dims) == 1 or input.ndim < 2:
        raise ArgumentValueError(f"needs two dimensions for the matrix norm of order {order!r}")
    if order == "fro":
        return vector_norm(input, 2, dims, keepdim, dtype=dtype)
    axes, compute = axes_of(dims, input.ndim), dtype or input.dtype
    others = [axis for axis in range(input.ndim) if axis not in axes]
    result = _matrix_norm(permute(widen(to(input, compute)), (*others, *axes)), order)
    if keepdim:
        result = unsqueeze(unsqueeze(result, min(axes)), max(axes))
    return to(result, COMPLEX_TO_REAL.compute(compute))
