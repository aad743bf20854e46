"""Inverses, determinants, factors and norms of matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

from tensorkit._core.dims import axes_of
from tensorkit._core.results import FactorAndInfo, InverseAndInfo, SignAndLog
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, Operand, Result, Second
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.parameters import as_float, as_ints
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import DType
from tensorkit._dtypes.rules import ACCUMULATE, INEXACT, MAGNITUDE
from tensorkit._dtypes.terms import COMPLEX_TO_REAL
from tensorkit._errors import ArgumentValueError, OpError
from tensorkit._kernels import elimination, lapack
from tensorkit._ops.creation.basics import contiguous
from tensorkit._ops.creation.conversion import to
from tensorkit._ops.linalg.products import shapes_of, widen
from tensorkit._ops.linalg.singular import singular_values, singular_vectors
from tensorkit._ops.linalg.stacks import (
    LINALG,
    SYSTEM,
    WITH_REAL,
    as_matrices,
    as_square,
    flipped,
    in_double,
    solve_systems,
    to_real_of,
)
from tensorkit._ops.linalg.triangular import left_divide
from tensorkit._ops.reductions import sums
from tensorkit._ops.reductions.extrema import amax, amin
from tensorkit._ops.reductions.statistics import vector_norm
from tensorkit._ops.shape.diagonals import diagonal
from tensorkit._ops.shape.views import permute, squeeze, unsqueeze
from tensorkit._shapes.rules import factors as factor_shapes
from tensorkit._shapes.rules import matrices as matrix_shapes

_ORDERS = ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)
_MATRIX_NORM = MAGNITUDE._replace(each=d.Inexact, widens_only=True)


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
    return lapack.determinant(input)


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
    return to(_determinant(as_square(A)), A.dtype)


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
    return lapack.sign_and_log(input)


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
@composite(WITH_REAL, LINALG._replace(name="slogdet"))
def linalg_slogdet(A: Operand) -> SignAndLog[Result, Second]:
    r"""The determinant as a sign and the logarithm of a size, which does not overflow.

    The sign of a complex matrix lies on the unit circle, and that of a singular one is 0.

    .. math:: \det A = \text{sign} \cdot e^\text{logabsdet}

    >>> tk.linalg.slogdet(tk.tensor([[1.0, 2.0], [3.0, 4.0]]))
    SignAndLog(sign=tensor(-1., dtype=float32), logabsdet=tensor(0.6931, dtype=float32))
    """
    sign, log = _sign_and_log.several(as_square(A))
    return SignAndLog(to(sign, A.dtype), to(log, COMPLEX_TO_REAL.compute(A.dtype)))


@shape_rule(matrix_shapes.two_for_each)
@composite(WITH_REAL, Public(Form.WITH_EXACT_OUT))
def slogdet(input: Operand) -> SignAndLog[Result, Second]:
    """The same as :func:`linalg.slogdet`.

    >>> tk.zeros(2, 2).slogdet().logabsdet
    tensor(-inf, dtype=float32)
    """
    return linalg_slogdet(input)


@shape_rule(matrix_shapes.one_for_each)
@composite(INEXACT)
def logdet(input: Operand) -> Tensor[Result]:
    r"""The logarithm of the determinant. For a real matrix it is NaN where that is negative.

    .. math:: y = \log \det A

    >>> (2 * tk.eye(3)).logdet()
    tensor(2.0794, dtype=float32)
    """
    sign, log = _sign_and_log.several(as_square(input))
    if input.dtype.is_complex:
        return to(sign.log() + log, input.dtype)
    return to(log.masked_fill(sign < 0, math.nan), input.dtype)


@structural()
def _inverse(input: Array) -> Array:
    return lapack.inverse(input)


@structural()
def _inverse_and_info(input: Array) -> tuple[Array, Array]:
    return elimination.inverse_and_info(input)


def _through_inverse(grad: Operand, result: Operand) -> Tensor[Any]:
    return result.mH.matmul(grad).matmul(result.mH).neg()


_inverse.derivative(input=_through_inverse).batching(lambda input: _inverse(input))
_inverse_and_info.derivative(input=_through_inverse).batching(
    lambda input: _inverse_and_info.several(input)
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
    return to(_inverse(as_square(A)), A.dtype)


@shape_rule(matrix_shapes.square)
@composite(INEXACT, Public(Form.WITH_EXACT_OUT))
def inverse(input: Operand) -> Tensor[Result]:
    """The same as :func:`linalg.inv`.

    >>> tk.tensor([[4.0]]).inverse()
    tensor([[0.25]], dtype=float32)
    """
    return inv(input)


@shape_rule(factor_shapes.with_info)
@composite(INEXACT, LINALG)
def inv_ex(A: Operand, *, check_errors: bool = False) -> InverseAndInfo[Result]:
    """As :func:`linalg.inv`, but it reports a singular matrix in ``info`` and goes on.

    ``info`` is 0 for a success, and otherwise the place of the first zero pivot, counted from 1.
    That inverse is then not finite.

    :param check_errors: Whether to raise :func:`linalg.LinAlgError` after all.

    >>> tk.linalg.inv_ex(tk.stack([tk.eye(2), tk.ones(2, 2)])).info
    tensor([0, 2], dtype=int32)
    """
    if check_errors:
        return InverseAndInfo(inv(A), A.new_zeros(A.shape[:-2], dtype=d.int32))
    found, info = _inverse_and_info.several(as_square(A))
    return InverseAndInfo(to(found, A.dtype), info)


@structural()
def _solution(matrices: Array, sides: Array) -> Array:
    return lapack.solution(matrices, sides)


_solution.derivative(
    matrices=lambda grad, matrices, result: -(_solution(matrices.mH, grad) @ result.mH),
    sides=lambda grad, matrices: _solution(matrices.mH, grad),
).batching(lambda matrices, sides, narrow: solve_systems(_solution, matrices, sides))


@shape_rule(matrix_shapes.solve)
@composite(SYSTEM, LINALG)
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
    matrices, are_vectors = as_square(A), B.ndim == 1 or B.shape == A.shape[:-1]
    sides = unsqueeze(widen(B), -1) if are_vectors else widen(B)
    if are_vectors and not left:
        raise OpError("cannot take vectors for B with left=False; use B.unsqueeze(-2)")
    if B.ndim == 0 or sides.shape[-2 if left else -1] != A.shape[-1]:
        equation = "A X = B" if left else "X A = B"
        raise OpError(f"needs shapes that fit {equation}, got {shapes_of(A, B)}")
    if left:
        found = solve_systems(_solution, matrices, sides)
    else:
        found = flipped(solve_systems(_solution, flipped(matrices), flipped(sides)))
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
    half = left_divide(factor, (lower + lower.tril(-1).mH) / 2, upper=True)
    return left_divide(factor, half.mH, upper=True).mH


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
    return to(_factor(as_square(A), upper), A.dtype)


@structural()
def _factor_and_info(input: Array, upper: bool) -> tuple[Array, Array]:
    found, info = lapack.lower_factor_and_info(input.swapaxes(-1, -2) if upper else input)
    return found.swapaxes(-1, -2).copy() if upper else found, info


_factor_and_info.derivative(input=_through_factor).batching(
    lambda input, upper: _factor_and_info.several(input, upper)
)


@shape_rule(factor_shapes.with_info)
@composite(INEXACT, LINALG)
def cholesky_ex(
    input: Operand, *, upper: bool = False, check_errors: bool = False
) -> FactorAndInfo[Result]:
    """As :func:`linalg.cholesky`, but it reports a failure in ``info`` and goes on.

    ``info`` is 0 for a success, and otherwise the size of the first leading square that is not
    positive definite. That factor is then unfinished.

    :param input: A square matrix, or a batch of them in the last two dimensions.
    :param upper: Whether to return :math:`L^H` in place of :math:`L`.
    :param check_errors: Whether to raise :func:`linalg.LinAlgError` after all.

    >>> tk.linalg.cholesky_ex(tk.stack([tk.eye(2), tk.ones(2, 2)])).info
    tensor([0, 2], dtype=int32)
    """
    if check_errors:
        found = cholesky(input, upper=upper)
        return FactorAndInfo(found, input.new_zeros(input.shape[:-2], dtype=d.int32))
    found, info = _factor_and_info.several(as_square(input), upper)
    return FactorAndInfo(to(found, input.dtype), info)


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
@composite(_MATRIX_NORM, LINALG)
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
    if order not in _ORDERS:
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


@shape_rule(factor_shapes.matrix_norm)
@composite(_MATRIX_NORM, LINALG)
def matrix_norm(
    input: Operand,
    ord: float | Literal["fro", "nuc"] = "fro",
    dim: int | Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor[Result]:
    """The norm of a matrix, or of each in a batch.

    :param ord: One of the orders for matrices that :func:`linalg.norm` lists.
    :param dim: The two dimensions that count rows and columns.
    :param dtype: A wider dtype of the same kind to compute in.

    >>> tk.linalg.matrix_norm(tk.tensor([[3.0, 0.0], [0.0, -4.0]]), "nuc")
    tensor(7., dtype=float32)
    """
    if input.ndim < 2 or len(as_ints("dim", dim)) != 2:
        raise OpError(f"needs two dimensions, got dim={dim} for shape {shapes_of(input)}")
    return norm(
        input, ord if isinstance(ord, str) else as_float("ord", ord), dim, keepdim, dtype=dtype
    )


@shape_rule(factor_shapes.cond)
@composite(MAGNITUDE, LINALG)
def cond(input: Operand, p: float | Literal["fro", "nuc"] | None = None) -> Tensor[Result]:
    r"""The condition number: the most by which solving with a matrix magnifies a relative error.

    .. math:: \kappa = \lVert A \rVert_p \, \lVert A^{-1} \rVert_p

    :param input: A matrix, or a batch of them. It must be square unless the order is 2 or -2.
    :param p: An order of :func:`linalg.matrix_norm`. The default is 2, which gives the largest
        singular value over the smallest.

    >>> tk.linalg.cond(tk.tensor([[8.0, 0.0], [0.0, 2.0]]))
    tensor(4., dtype=float32)
    """
    order = 2 if p is None else p if isinstance(p, str) else as_float("p", p)
    if order not in _ORDERS:
        raise ArgumentValueError(f"has no matrix norm of order {p!r}")
    matrices = in_double((as_matrices if order in (2, -2) else as_square)(input))
    if not min(input.shape[-2:]):
        return to_real_of(matrices.real.sum((-2, -1)), input)
    if order not in (2, -2, "nuc"):
        sizes = [matrix_norm(x, order) for x in (matrices, _inverse_and_info.several(matrices)[0])]
        found = sizes[0] * sizes[1]
        return to_real_of(found.masked_fill(found.isnan(), math.inf), input)
    values = singular_values(matrices)
    if order == "nuc":
        return to_real_of(values.sum(-1) * values.reciprocal().sum(-1), input)
    largest, smallest = values[..., 0], values[..., -1]
    return to_real_of(largest / smallest if order == 2 else smallest / largest, input)
