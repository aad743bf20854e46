"""Eigenvalues and singular values, and their vectors."""

from __future__ import annotations

from typing import Literal

from tensorkit._core.results import SVD, USV, Eigenpairs
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, Operand, Result, Second
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.rule import COMMON, Rule
from tensorkit._dtypes.rules import MAGNITUDE
from tensorkit._dtypes.terms import PROMOTED, promote
from tensorkit._errors import ArgumentValueError, LinAlgError
from tensorkit._kernels import lapack
from tensorkit._ops.creation.conversion import to
from tensorkit._ops.creation.random import randn
from tensorkit._ops.linalg.factors import qr
from tensorkit._ops.linalg.matrices import solve
from tensorkit._ops.linalg.singular import check_phases, singular_factors, singular_values
from tensorkit._ops.linalg.stacks import (
    LINALG,
    WITH_REAL,
    as_matrices,
    as_square,
    diagonal_mask,
    to_real_of,
)
from tensorkit._shapes.rules import factors as factor_shapes

_TO_COMPLEX = Rule(PROMOTED(COMMON, d.complex32), common=d.Inexact)
_MOST_PASSES = 10_000
_DEFECTIVE = "cannot go through the eigenvalues of a matrix that lacks independent eigenvectors"


@structural()
def _eigenpairs(input: Array, hermitian: bool) -> tuple[Array, ...]:
    return (lapack.eigh if hermitian else lapack.eig)(input, vectors=True)


@structural()
def _eigenvalues(input: Array, hermitian: bool) -> Array:
    return (lapack.eigh if hermitian else lapack.eig)(input, vectors=False)[0]


def _through_eigenpairs(
    grad: Operand | None,
    second_grad: Operand | None,
    result: Operand,
    second: Operand,
    hermitian: bool,
) -> Operand:
    """Only what comes through the vectors is divided by the gaps between eigenvalues."""
    values, vectors = result, second
    total = None if grad is None else grad.unsqueeze(-1) * vectors.mH
    if second_grad is not None:
        within, is_diagonal = vectors.mH @ second_grad, diagonal_mask(values)
        check_phases(within)
        if hermitian:
            within = (within - within.mH) / 2
        else:  # The vectors keep their length of 1.
            within = within - vectors.mH @ (vectors * within.diagonal(0, -2, -1).real.unsqueeze(-2))
        gaps = (values.unsqueeze(-2) - values.unsqueeze(-1)).conj().masked_fill(is_diagonal, 1)
        turn = (within / gaps).masked_fill(is_diagonal, 0) @ vectors.mH
        total = turn if total is None else total + turn
    assert total is not None
    if hermitian:
        return vectors.matmul(total)
    try:
        return solve(vectors.mH, total)
    except LinAlgError as error:
        raise LinAlgError(error._complaint.replace(lapack.SINGULAR, _DEFECTIVE)) from None


def _through_eigenvalues(grad: Operand, input: Operand, hermitian: bool) -> Operand:
    values, vectors = _eigenpairs.several(input, hermitian)
    return _through_eigenpairs(grad, None, values, vectors, hermitian)


_eigenpairs.derivative(input=_through_eigenpairs).batching(
    lambda input, hermitian: _eigenpairs.several(input, hermitian)
)
_eigenvalues.derivative(input=_through_eigenvalues).batching(
    lambda input, hermitian: _eigenvalues(input, hermitian)
)


@shape_rule(factor_shapes.eigenpairs)
@composite(_TO_COMPLEX, LINALG)
def eig(input: Operand) -> Eigenpairs[Result, Result]:
    r"""The eigenvalues of a square matrix, in no set order, and a column of length 1 for each.

    Both are complex, even for a real matrix. Each vector has an arbitrary phase, on which a loss
    must not depend. Where eigenvalues repeat, their gradient is finite if the vectors are
    independent, but that of the vectors is not. An element that is not finite raises
    :func:`linalg.LinAlgError`.

    .. math:: A V = V \operatorname{diag}(\lambda)

    :param input: A square matrix, or a batch of them in the last two dimensions.

    >>> tk.linalg.eig(tk.tensor([[0.0, -1.0], [1.0, 0.0]])).eigenvalues
    tensor([0.+1.j, 0.-1.j], dtype=complex64)
    """
    values, vectors = _eigenpairs.several(as_square(input), False)
    dtype = promote(input.dtype, d.complex32)
    return Eigenpairs(to(values, dtype), to(vectors, dtype))


@shape_rule(factor_shapes.eigenvalues)
@composite(_TO_COMPLEX, LINALG)
def eigvals(input: Operand) -> Tensor[Result]:
    """The eigenvalues of :func:`linalg.eig` alone, which take less time.

    :param input: A square matrix, or a batch of them in the last two dimensions.

    >>> tk.linalg.eigvals(tk.tensor([[1.0, 5.0], [0.0, 2.0]]))
    tensor([1.+0.j, 2.+0.j], dtype=complex64)
    """
    return to(_eigenvalues(as_square(input), False), promote(input.dtype, d.complex32))


def _as_lower(input: Operand, triangle: str) -> Operand:
    return as_square(input).mH if triangle in "Uu" else as_square(input)


@shape_rule(factor_shapes.eigenpairs)
@composite(MAGNITUDE.with_extra(COMMON), LINALG)
def eigh(input: Operand, UPLO: Literal["L", "U", "l", "u"] = "L") -> Eigenpairs[Result, Second]:
    r"""The real eigenvalues of a Hermitian matrix, ascending, and an orthonormal column for each.

    Each vector has an arbitrary sign or phase, on which a loss must not depend. Where eigenvalues
    repeat, their gradient is finite but that of the vectors is not. The matrix is taken to stay
    Hermitian, so both triangles get a gradient.

    .. math:: A = Q \operatorname{diag}(\lambda) Q^H

    :param input: A square matrix, or a batch of them in the last two dimensions.
    :param UPLO: The one triangle that is read: ``"L"`` for the lower, or ``"U"`` for the upper.

    >>> tk.linalg.eigh(tk.tensor([[2.0, 1.0], [1.0, 2.0]])).eigenvalues
    tensor([1., 3.], dtype=float32)
    """
    values, vectors = _eigenpairs.several(_as_lower(input, UPLO), True)
    return Eigenpairs(to_real_of(values, input), to(vectors, input.dtype))


@shape_rule(factor_shapes.eigenvalues)
@composite(MAGNITUDE, LINALG)
def eigvalsh(input: Operand, UPLO: Literal["L", "U", "l", "u"] = "L") -> Tensor[Result]:
    """The eigenvalues of :func:`linalg.eigh` alone, which take less time.

    :param input: A square matrix, or a batch of them in the last two dimensions.
    :param UPLO: The one triangle that is read: ``"L"`` for the lower, or ``"U"`` for the upper.

    >>> tk.linalg.eigvalsh(tk.tensor([[2, 1j], [-1j, 2]]))
    tensor([1., 3.], dtype=float32)
    """
    return to_real_of(_eigenvalues(_as_lower(input, UPLO), True), input)


def _check_driver(A: Operand, driver: str | None) -> None:
    if driver is not None and not A.is_cuda:
        raise ArgumentValueError(f"takes driver={driver!r} only on a GPU; leave it out")


@shape_rule(factor_shapes.linalg_svd)
@composite(WITH_REAL, LINALG._replace(name="svd"))
def linalg_svd(
    A: Operand,
    full_matrices: bool = True,
    *,
    driver: Literal["gesvd", "gesvdj", "gesvda"] | None = None,
) -> SVD[Result, Second]:
    r"""A matrix as orthonormal columns, real singular values that descend, and orthonormal rows.

    Each pair of vectors has an arbitrary sign or phase, on which a loss must not depend. Where
    singular values repeat, their gradient is finite but that of the vectors is not. A NaN raises
    :func:`linalg.LinAlgError`, and an infinity gives NaN.

    .. math:: A = U \operatorname{diag}(S) V^H

    :param A: A matrix, or a batch of them in the last two dimensions.
    :param full_matrices: Whether to fill out ``U`` and ``Vh`` to squares. The added vectors are
        arbitrary, and pass on no gradient.
    :param driver: Accepted on a GPU so that ported code runs. CuPy chooses the routine.

    >>> U, S, Vh = tk.linalg.svd(tk.tensor([[3.0, 0.0, 0.0], [0.0, 0.0, 4.0]]), full_matrices=False)
    >>> S, Vh.shape
    (tensor([4., 3.], dtype=float32), tensorkit.Size([2, 3]))
    """
    _check_driver(A, driver)
    left, values, right = singular_factors(as_matrices(A), full_matrices)
    return SVD(to(left, A.dtype), to_real_of(values, A), to(right, A.dtype))


@shape_rule(factor_shapes.singular_values)
@composite(MAGNITUDE, LINALG)
def svdvals(
    A: Operand, *, driver: Literal["gesvd", "gesvdj", "gesvda"] | None = None
) -> Tensor[Result]:
    """The singular values of :func:`linalg.svd` alone, which take less time.

    :param A: A matrix, or a batch of them in the last two dimensions.
    :param driver: As for :func:`linalg.svd`.

    >>> tk.linalg.svdvals(tk.tensor([[3j, 4]]))
    tensor([5.], dtype=float32)
    """
    _check_driver(A, driver)
    return to_real_of(singular_values(as_matrices(A)), A)


def _row_major(*factors: Operand) -> tuple[Operand, Operand, Operand]:
    left, values, right = (each.new_empty(each.shape).copy_(each) for each in factors)
    return left, values, right


@shape_rule(factor_shapes.svd)
@composite(WITH_REAL, Public(Form.WITH_EXACT_OUT))
def svd(input: Operand, some: bool = True, compute_uv: bool = True) -> USV[Result, Second]:
    r"""The older form of :func:`linalg.svd`, which gives :math:`V` in place of :math:`V^H`.

    .. math:: A = U \operatorname{diag}(S) V^H

    :param some: The opposite of ``full_matrices``.
    :param compute_uv: If false, ``U`` and ``V`` are squares of zeros.

    >>> tk.ones(5, 2).svd().V.shape
    tensorkit.Size([2, 2])
    """
    if compute_uv:
        left, values, right = linalg_svd(input, not some)
        return USV(*_row_major(left, values, right.mH))
    values, (*batch, rows, columns) = svdvals(input), input.shape
    left, right = (input.new_zeros((*batch, size, size)) for size in (rows, columns))
    return USV(left, values, right)


@shape_rule(factor_shapes.pca_lowrank)
@composite(WITH_REAL, Public(Form.FUNCTION))
def pca_lowrank(
    A: Operand, q: int | None = None, center: bool = True, niter: int = 2
) -> tuple[Tensor[Result], Tensor[Second], Tensor[Result]]:
    r"""The leading principal components, estimated from a random projection, as ``U, S, V``.

    The columns of ``V`` are the directions, and ``S**2 / (m - 1)`` the variances along them. It
    draws from the default generator.

    .. math:: A - \bar{A} \approx U \operatorname{diag}(S) V^H

    :param A: ``m`` samples as the rows of a matrix, or a batch of such matrices.
    :param q: How many components to find: 6 by default, or all if there are fewer. Ask for a few
        more than you need, as the last ones are the least accurate.
    :param center: Whether to subtract the mean of each column first.
    :param niter: The number of passes that refine the estimate.

    >>> U, S, V = tk.pca_lowrank(tk.tensor([[0.0, 0.0], [6.0, 8.0]]), q=1)
    >>> S
    tensor([7.0711], dtype=float32)
    """
    data, most = as_matrices(A), min(A.shape[-2:])
    count = min(6, most) if q is None else q
    if not 0 <= count <= most or not 0 <= niter <= _MOST_PASSES:
        raise ArgumentValueError(
            f"needs q from 0 to {most} and niter from 0 to {_MOST_PASSES:,}, got {q} and {niter}"
        )
    data = data - data.mean(-2, keepdim=True) if center else data
    is_wide = data.shape[-2] < data.shape[-1]
    tall = data.mH if is_wide else data
    basis = qr(tall @ randn((most, count), dtype=tall.dtype, device=A.device)).Q
    for _ in range(niter):
        basis = qr(tall @ qr(tall.mH @ basis).Q).Q
    left, values, right = singular_factors(basis.mH @ tall, False)
    left, right = basis @ left, right.mH
    left, right = (right, left) if is_wide else (left, right)
    return _row_major(to(left, A.dtype), to_real_of(values, A), to(right, A.dtype))
