"""The singular value decomposition and its derivatives, on which norms and others build."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorkit._core.flags import BATCHED
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, Operand
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._errors import GradientError
from tensorkit._kernels import lapack
from tensorkit._ops.linalg.stacks import diagonal_mask
from tensorkit._ops.shape.joining import stack

# How far a gradient may lean on an arbitrary phase, as a share of its size, and still be rounding.
_PHASE_TOLERANCE = 1e-2


@structural()
def _singular_values(input: Array) -> Array:
    return lapack.singular_values(input)


@structural()
def _svd(input: Array, full_matrices: bool) -> tuple[Array, ...]:
    return lapack.svd(input, full_matrices)


singular_values, singular_factors = _singular_values, _svd.several


def singular_vectors(input: Operand) -> tuple[Operand, Operand]:
    """U and Vh. Each pair has an arbitrary phase, on which nothing made of them may depend."""
    left, _, right = singular_factors(input, False)
    return left, right


def check_phases(*within: Operand) -> None:
    """Refuse a loss that turns with complex vectors. Each argument is `V.mH @` V's gradient."""
    if not within[0].dtype.is_complex or any(each._key & BATCHED for each in within):
        return
    both = stack(tuple([each.detach() for each in within]))
    drift, size = both.diagonal(0, -2, -1).sum(0).imag, both.abs().sum((0, -2))
    if (drift.abs() > _PHASE_TOLERANCE * (size + 1)).any():
        raise GradientError(
            "cannot differentiate a loss that depends on the phase of a complex eigenvector or "
            "singular vector, which is arbitrary; use abs() or a product with the conjugate"
        )


def _with_values(grad: Operand, input: Operand) -> Tensor[Any]:
    left, right = singular_vectors(input)
    return (left * grad.unsqueeze(-2)).matmul(right)


def _through_svd(
    grads: Sequence[Operand | None], result: Operand, second: Operand, third: Operand
) -> Tensor[Any]:
    """As in PyTorch, what comes through the vectors is not finite where singular values repeat."""
    values, count, (of_left, of_values, of_right) = second, second.shape[-1], grads
    left, right = result[..., :count], third[..., :count, :]
    if of_left is None and of_right is None and of_values is not None:
        return (left * of_values.unsqueeze(-2)).matmul(right)
    of_left = left.new_zeros(left.shape) if of_left is None else of_left[..., :count]
    of_right = right.new_zeros(right.shape) if of_right is None else of_right[..., :count, :]
    across, down, is_diagonal = values.unsqueeze(-2), values.unsqueeze(-1), diagonal_mask(values)
    within_left, within_right = left.mH.matmul(of_left), of_right.matmul(right.mH)
    check_phases(within_left, within_right.mH)
    turn_left, turn_right = within_left - within_left.mH, within_right.mH - within_right
    # Their product, a difference of squares, would leave the dtype's range long before they do.
    gaps, sums = ((across + sign * down).masked_fill(is_diagonal, 1) for sign in (-1, 1))
    core = ((turn_left * across + down * turn_right) / sums / gaps).masked_fill(is_diagonal, 0)
    if left.dtype.is_complex:
        core = core + ((turn_left - turn_right).diagonal(0, -2, -1) / (4 * values)).diag_embed()
    if of_values is not None:
        core = core + of_values.diag_embed()
    found: Tensor[Any] = left.matmul(core).matmul(right)
    # The vectors of the longer side can also turn out of the space that they span.
    if left.shape[-2] > count:
        found = found + ((of_left - left.matmul(within_left)) / across).matmul(right)
    elif right.shape[-1] > count:
        found = found + left.matmul((of_right - within_right.matmul(right)) / down)
    return found


_singular_values.derivative(input=_with_values).batching(lambda input: _singular_values(input))
_svd.derivative(input=_through_svd).batching(
    lambda input, full_matrices: singular_factors(input, full_matrices)
)
