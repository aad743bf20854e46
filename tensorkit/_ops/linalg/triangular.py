"""Systems whose matrix is a triangle, or is given by its Cholesky factor."""

from __future__ import annotations

from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, Operand, Result
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dtypes.rules import INEXACT
from tensorkit._kernels import elimination, lapack
from tensorkit._ops.creation.basics import contiguous
from tensorkit._ops.creation.conversion import to
from tensorkit._ops.linalg.stacks import (
    LINALG,
    SYSTEM,
    as_matrices,
    as_square,
    check_sides,
    flipped,
    in_working_precision,
    solve_systems,
)
from tensorkit._shapes.rules import factors as factor_shapes
from tensorkit._shapes.rules import matrices as matrix_shapes


@structural()
def _substitution(matrices: Array, sides: Array, upper: bool, unit: bool) -> Array:
    return elimination.triangular_solution(matrices, sides, upper, unit)


def left_divide(matrices: Operand, sides: Operand, upper: bool, unit: bool = False) -> Operand:
    """The X of A X = B, where A is one triangle of `matrices`."""
    return solve_systems(lambda a, b: _substitution(a, b, upper, unit), matrices, sides)


def right_divide(matrices: Operand, sides: Operand, upper: bool, unit: bool = False) -> Operand:
    """The X of X A = B."""
    return flipped(left_divide(flipped(matrices), flipped(sides), not upper, unit))


def _by_sides(grad: Operand, matrices: Operand, upper: bool, unit: bool) -> Operand:
    return _substitution(matrices.mH, grad, not upper, unit)


def _by_triangle(
    grad: Operand, matrices: Operand, result: Operand, upper: bool, unit: bool
) -> Operand:
    whole: Operand = -(_by_sides(grad, matrices, upper, unit) @ result.mH)
    return whole.triu(int(unit)) if upper else whole.tril(-int(unit))


_substitution.derivative(matrices=_by_triangle, sides=_by_sides).batching(
    lambda matrices, sides, upper, unit, narrow: left_divide(matrices, sides, upper, unit)
)


@structural()
def _invertible(input: Array) -> Array:
    lapack.refuse_any(elimination.first_zero(input) != 0, lapack.SINGULAR)
    return input


_invertible.derivative(input=None).batching(lambda input: _invertible(input))


def check_diagonal(triangles: Operand) -> None:
    """Refuse a zero on it, under `vmap` too."""
    _invertible(triangles.detach())


@shape_rule(factor_shapes.system)
@composite(SYSTEM, LINALG)
def solve_triangular(
    input: Operand, B: Operand, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor[Result]:
    """The solution of a triangular system of linear equations, or of each in a batch.

    A zero on the diagonal is no error, and gives infinities or NaN.

    .. math:: A X = B

    :param input: The square matrices :math:`A`. Only one triangle is read.
    :param B: Matrices, whose batch dimensions broadcast against those of ``input``.
    :param upper: Whether that is the upper triangle.
    :param left: If false, the system is :math:`X A = B`.
    :param unitriangular: Whether to take the diagonal as ones, without reading it.

    >>> A = tk.tensor([[2.0, 0.0], [1.0, 1.0]])
    >>> tk.linalg.solve_triangular(A, tk.tensor([[4.0], [5.0]]), upper=False)
    tensor([[2.],
            [3.]], dtype=float32)
    """
    matrices, divide = as_square(input), left_divide if left else right_divide
    check_sides(input, B, left)
    return contiguous(to(divide(matrices, as_matrices(B), upper, unitriangular), input.dtype))


@shape_rule(factor_shapes.cholesky_solve)
@composite(SYSTEM, Public(Form.WITH_EXACT_OUT))
def cholesky_solve(input: Operand, input2: Operand, upper: bool = False) -> Tensor[Result]:
    """The solution of a system whose matrix is given by its :func:`linalg.cholesky` factor.

    .. math:: L L^H X = B

    :param input: The matrices :math:`B`.
    :param input2: The factors, whose batch dimensions broadcast. Only their triangle is read.
    :param upper: Whether they are :math:`L^H` in place of :math:`L`.

    >>> tk.tensor([[8.0], [9.0]]).cholesky_solve(tk.tensor([[2.0, 0.0], [0.0, 3.0]]))
    tensor([[2.],
            [1.]], dtype=float32)
    """
    factor = in_working_precision(as_square(input2))
    check_sides(input2, input, left=True)
    lower = factor.mH if upper else factor
    half = left_divide(lower, to(input, factor.dtype), upper=False)
    return contiguous(to(left_divide(lower.mH, half, upper=True), input.dtype))


@shape_rule(matrix_shapes.square)
@composite(INEXACT, Public(Form.WITH_EXACT_OUT))
def cholesky_inverse(input: Operand, upper: bool = False) -> Tensor[Result]:
    """The inverse of a matrix that is given by its :func:`linalg.cholesky` factor.

    A zero on the diagonal raises :func:`linalg.LinAlgError`.

    .. math:: Y = (L L^H)^{-1}

    :param input: The factors. Only their triangle is read.
    :param upper: Whether they are :math:`L^H` in place of :math:`L`.

    >>> tk.tensor([[2.0]]).cholesky_inverse()
    tensor([[0.25]], dtype=float32)
    """
    factor = in_working_precision(as_square(input))
    check_diagonal(factor)
    identity = factor.new_ones(factor.shape[-1]).diag_embed()
    half = left_divide(factor.mH if upper else factor, identity, upper=False)
    return to(half.mH @ half, input.dtype)
