"""What the ops on stacks of matrices share: checks of shapes, precision and broadcasting."""

from __future__ import annotations

import math
from collections.abc import Callable

from tensorkit._backends.arrays import WIDENED
from tensorkit._backends.cpu.factorisations import is_large
from tensorkit._core.dims import broadcast_shape
from tensorkit._dispatch.annotations import Operand
from tensorkit._dispatch.op import Form, Public
from tensorkit._dtypes.classes import float64
from tensorkit._dtypes.rule import COMMON, Rule
from tensorkit._dtypes.rules import INEXACT
from tensorkit._dtypes.terms import COMPLEX_TO_REAL, promote
from tensorkit._errors import OpError
from tensorkit._ops.creation.conversion import to
from tensorkit._ops.shape.views import expand, reshape, transpose

LINALG = Public(Form.FUNCTION | Form.OUT | Form.EXACT_TARGET, module="linalg")
SYSTEM: Rule = INEXACT._replace(same=True)
WITH_REAL: Rule = INEXACT.with_extra(COMPLEX_TO_REAL(COMMON))


def as_matrices(tensor: Operand) -> Operand:
    """`tensor` in a dtype that LAPACK has, if it holds matrices."""
    if tensor.ndim < 2:
        raise OpError(f"needs a matrix or a batch of them, got shape {tuple(tensor.shape)}")
    return to(tensor, WIDENED[tensor.dtype]) if tensor.dtype in WIDENED else tensor


def as_square(tensor: Operand) -> Operand:
    """The same, for square matrices."""
    if tensor.ndim < 2 or tensor.shape[-1] != tensor.shape[-2]:
        raise OpError(f"needs a square matrix or a batch of them, got shape {tuple(tensor.shape)}")
    return as_matrices(tensor)


def in_double(tensor: Operand) -> Operand:
    """For a composite of several factorisations, which must round only once."""
    return to(tensor, promote(tensor.dtype, float64))


def in_working_precision(matrices: Operand) -> Operand:
    """The same for one of several eliminations, which do without that on large matrices."""
    return matrices if is_large(matrices.shape) else in_double(matrices)


def to_real_of(tensor: Operand, model: Operand) -> Operand:
    return to(tensor, COMPLEX_TO_REAL.compute(model.dtype))


def flipped(tensor: Operand) -> Operand:
    return transpose(tensor, -1, -2)


def diagonal_mask(values: Operand) -> Operand:
    """True on the diagonal of a matrix with a row for each of the last dimension."""
    return values.new_ones(values.shape[-1]).bool().diag_embed()


def check_sides(matrices: Operand, sides: Operand, left: bool) -> None:
    if sides.ndim < 2 or sides.shape[-2 if left else -1] != matrices.shape[-1]:
        raise OpError(
            f"needs matrices that fit {'A X = B' if left else 'X A = B'}, got shapes "
            f"{tuple(matrices.shape)} and {tuple(sides.shape)}"
        )


def solve_systems(
    solver: Callable[[Operand, Operand], Operand], matrices: Operand, sides: Operand
) -> Operand:
    """Broadcast the batch dimensions for a solver that cannot."""
    batch = broadcast_shape([tuple(matrices.shape[:-2]), tuple(sides.shape[:-2])])
    rows, columns = sides.shape[-2:]
    if math.prod(batch) < 2 or math.prod(matrices.shape[:-2]) != 1:
        return solver(
            expand(matrices, (*batch, rows, rows)), expand(sides, (*batch, rows, columns))
        )
    # One matrix is factorised once, with every right-hand side as a column.
    every = reshape(flipped(sides), (math.prod(batch) * columns, rows))
    found = solver(reshape(matrices, (rows, rows)), flipped(every))
    return flipped(reshape(flipped(found), (*batch, columns, rows)))
