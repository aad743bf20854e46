"""Ranks, pseudo-inverses and least squares, for matrices that may be singular or oblong."""

from __future__ import annotations

from typing import Literal

from tensorkit._core.dims import broadcast_shape
from tensorkit._core.flags import BATCHED
from tensorkit._core.results import LeastSquares
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, Operand, Result, Second
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.parameters import as_float
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import Real
from tensorkit._dtypes.limits import finfo
from tensorkit._dtypes.rule import COMMON, Rule
from tensorkit._dtypes.rules import INEXACT, REAL
from tensorkit._errors import ArgumentTypeError, OpError
from tensorkit._kernels import lapack
from tensorkit._ops.creation.conversion import to
from tensorkit._ops.linalg.products import shapes_of
from tensorkit._ops.linalg.spectra import eigvalsh, svdvals
from tensorkit._ops.linalg.stacks import (
    LINALG,
    WITH_REAL,
    as_matrices,
    as_square,
    in_double,
    to_real_of,
)
from tensorkit._shapes.rules import factors as factor_shapes


def _default_cutoff(matrices: Operand) -> float:
    return finfo(matrices.dtype).eps * max(matrices.shape[-2:])


def _tolerance(name: str, given: object, matrices: Operand) -> Operand:
    if not isinstance(given, Tensor):
        return matrices.new_full((), as_float(name, given), dtype=d.float64)
    REAL.resolve([given.dtype])
    return to(given.detach(), d.float64)


def _tolerances(matrices: Operand, atol: object, rtol: object) -> tuple[Operand, Operand]:
    absolute = _tolerance("atol", 0 if atol is None else atol, matrices)
    relative = _tolerance("rtol", _default_cutoff(matrices) if rtol is None else rtol, matrices)
    return absolute, relative.masked_fill(absolute > 0, 0) if rtol is None else relative


def _check_alone(name: str, older: object, atol: object, rtol: object) -> None:
    if older is not None and (atol is not None or rtol is not None):
        raise ArgumentTypeError(f"takes either {name} or else atol and rtol")


@shape_rule(factor_shapes.rank)
@composite(Rule(d.int64, compute=COMMON, common=d.Inexact), LINALG)
def matrix_rank(
    input: Operand,
    tol: float | Tensor[Real] | None = None,
    hermitian: bool = False,
    *,
    atol: float | Tensor[Real] | None = None,
    rtol: float | Tensor[Real] | None = None,
) -> Tensor[Result]:
    r"""The number of singular values that are above the tolerances.

    .. math:: y = \#\{i : \sigma_i > \max(\text{atol}, \text{rtol} \cdot \sigma_1)\}

    :param input: A matrix, or a batch of them in the last two dimensions.
    :param tol: An older spelling of ``atol``, with an ``rtol`` of 0.
    :param hermitian: Whether to read only the lower triangle, and use its eigenvalues.
    :param atol: The absolute tolerance, by default 0. A tensor broadcasts against the batch.
    :param rtol: The tolerance relative to the largest singular value. By default it is 0 with a
        positive ``atol``, and otherwise the longer side times the epsilon of at least float32.

    >>> tk.linalg.matrix_rank(tk.tensor([[1.0, 2.0], [2.0, 4.0]]))
    tensor(1, dtype=int64)
    """
    _check_alone("tol", tol, atol, rtol)
    matrices = (as_square if hermitian else as_matrices)(input).detach()
    absolute, relative = _tolerances(matrices, *((atol, rtol) if tol is None else (tol, 0)))
    sizes = eigvalsh(matrices).abs() if hermitian else svdvals(matrices)
    largest = sizes.amax(-1) if sizes.shape[-1] else sizes.sum(-1)
    return (sizes > absolute.maximum(relative * largest).unsqueeze(-1)).sum(-1)


@structural()
def _pseudo_inverse(input: Array, absolute: Array, relative: Array, hermitian: bool) -> Array:
    return lapack.pseudo_inverse(input, absolute, relative, hermitian)


def _through_pseudo_inverse(grad: Operand, input: Operand, result: Operand) -> Operand:
    """At a constant rank. It needs no singular vectors, so it is finite where values repeat."""
    if input.shape[-2] < input.shape[-1]:  # So that no square has the longer side.
        return _through_pseudo_inverse(grad.mH, input.mH, result.mH).mH
    outward, inward = grad.mH @ (result @ result.mH), result @ grad.mH
    inward = inward - inward @ (result @ input) - inward.mH
    found: Operand = outward - input @ (result @ outward) + result.mH @ inward
    return found


_pseudo_inverse.derivative(input=_through_pseudo_inverse, absolute=None, relative=None).batching(
    lambda input, absolute, relative, hermitian: _pseudo_inverse(
        input, absolute, relative, hermitian
    )
)


def _inverse_within(
    matrices: Operand, absolute: Operand, relative: Operand, hermitian: bool = False
) -> Operand:
    batch = broadcast_shape([*map(tuple, (matrices.shape[:-2], absolute.shape, relative.shape))])
    matrices = matrices.expand((*batch, *matrices.shape[-2:]))
    return _pseudo_inverse(matrices, absolute.expand(batch), relative.expand(batch), hermitian)


@shape_rule(factor_shapes.pinv)
@composite(INEXACT, LINALG)
def pinv(
    input: Operand,
    rcond: float | Tensor[Real] | None = None,
    hermitian: bool = False,
    *,
    atol: float | Tensor[Real] | None = None,
    rtol: float | Tensor[Real] | None = None,
) -> Tensor[Result]:
    r"""The Moore-Penrose inverse, which takes singular values within the tolerances as 0.

    Its gradient is that at a constant rank. To multiply by it, :func:`linalg.lstsq` is faster.

    .. math:: A^+ = V \operatorname{diag}(S)^+ U^H

    :param input: A matrix, or a batch of them in the last two dimensions.
    :param rcond: An older spelling of ``rtol``.
    :param hermitian: Whether to read only the lower triangle, and use its eigenvalues.
    :param atol: As for :func:`linalg.matrix_rank`.
    :param rtol: As for :func:`linalg.matrix_rank`.

    >>> tk.linalg.pinv(tk.tensor([[1.0, 1.0]]))
    tensor([[0.5],
            [0.5]], dtype=float32)
    """
    _check_alone("rcond", rcond, atol, rtol)
    matrices = (as_square if hermitian else as_matrices)(input)
    tolerances = _tolerances(matrices, atol, rtol if rcond is None else rcond)
    return to(_inverse_within(matrices, *tolerances, hermitian), input.dtype)


@shape_rule(factor_shapes.pinv)
@composite(INEXACT, Public(Form.PLAIN))
def pinverse(input: Operand, rcond: float = 1e-15) -> Tensor[Result]:
    """The same as :func:`linalg.pinv`, with another default tolerance.

    :param rcond: The tolerance, relative to the largest singular value.

    >>> tk.tensor([[2.0, 0.0]]).pinverse()
    tensor([[0.5],
            [0.0]], dtype=float32)
    """
    return pinv(input, rcond)


@structural()
def _least_squares(matrices: Array, sides: Array, cutoff: float) -> tuple[Array, Array]:
    """The two have equally many dimensions."""
    return lapack.least_squares(matrices, sides, cutoff)


def _by_sides(grad: Operand, matrices: Operand, cutoff: float) -> Operand:
    return _least_squares.several(matrices.mH, grad, cutoff)[0]


def _by_matrices(
    grad: Operand, matrices: Operand, sides: Operand, result: Operand, cutoff: float
) -> Operand:
    inverse = pinv(matrices, cutoff)
    of_sides, residuals = inverse.mH @ grad, sides - matrices @ result
    unseen = grad - inverse @ (matrices @ grad)
    found: Operand = residuals @ (inverse @ of_sides).mH - of_sides @ result.mH
    return found.add((inverse.mH @ result) @ unseen.mH)


def _least_squares_in_batch(
    matrices: Operand, sides: Operand, cutoff: float, size: int, narrow: bool
) -> tuple[Operand, Operand]:
    found, rank = _least_squares.several(matrices, sides, cutoff)
    return found, rank.expand((size, *rank.shape[1:]))


_least_squares.derivative(matrices=_by_matrices, sides=_by_sides).batching(_least_squares_in_batch)


@shape_rule(factor_shapes.lstsq)
@composite(WITH_REAL._replace(same=True), LINALG)
def lstsq(
    input: Operand,
    b: Operand,
    rcond: float | None = None,
    *,
    driver: Literal["gels", "gelsy", "gelsd", "gelss"] | None = None,
) -> LeastSquares[Result, Second]:
    r"""The shortest of the solutions that leave the least squared error.

    An element of ``input`` that is not finite raises :func:`linalg.LinAlgError`.

    .. math:: X = A^+ B, \quad \text{which minimises } \lVert A X - B \rVert

    :param input: The matrices :math:`A`.
    :param b: Matrices with as many dimensions, or vectors with one fewer. The batches broadcast.
    :param rcond: Singular values up to this share of the largest count as 0. The default is that
        of ``rtol`` in :func:`linalg.matrix_rank`.
    :param driver: Which other results to fill in, where the rest are empty. ``"gelsy"``, the
        default, gives ``rank``. ``"gels"`` assumes full rank, and gives the squared ``residuals``
        of a matrix with more rows than columns. ``"gelsd"`` and ``"gelss"`` give ``rank``,
        ``singular_values`` and, if every such matrix has full rank, ``residuals``.

    >>> A = tk.tensor([[1.0, 0.0], [1.0, 1.0], [1.0, 2.0]])
    >>> tk.linalg.lstsq(A, tk.tensor([1.0, 3.0, 5.0])).solution
    tensor([1., 2.], dtype=float32)
    """
    matrices, are_vectors = as_matrices(input), b.ndim == input.ndim - 1
    sides, (rows, columns) = b.unsqueeze(-1) if are_vectors else b, input.shape[-2:]
    if sides.ndim != input.ndim or sides.shape[-2] != rows:
        raise OpError(
            "needs b to have the rows of the matrix, and as many dimensions or one fewer, got "
            f"shapes {shapes_of(input, b)}"
        )
    broadcast_shape([tuple(input.shape[:-2]), tuple(sides.shape[:-2])])
    cutoff = _default_cutoff(matrices) if rcond is None else rcond
    if driver == "gels" or not 0 < cutoff < 1:  # LAPACK reads such a cutoff as its own precision.
        cutoff = finfo(d.float64 if driver == "gels" else matrices.dtype).eps / 2
    has_values = driver in ("gelsd", "gelss")
    has_residuals = rows > columns and (has_values or driver == "gels")
    matrices, sides = (in_double(x) if has_residuals else as_matrices(x) for x in (matrices, sides))
    found, rank = _least_squares.several(matrices, sides, cutoff)
    residuals = to_real_of(input.new_empty(0, dtype=d.float32), input)
    # Under `vmap`, no shape can depend on the ranks.
    if has_residuals and (driver == "gels" or rank._key & BATCHED or (rank == columns).all()):
        errors = matrices @ found - sides
        residuals = to_real_of((errors * errors.conj()).real.sum(-2), input)
    return LeastSquares(
        to(found.squeeze(-1) if b.shape == input.shape[:-1] else found, input.dtype),
        residuals,
        rank.new_empty(0) if driver == "gels" else rank,
        svdvals(input) if has_values else residuals.new_empty(0),
    )
