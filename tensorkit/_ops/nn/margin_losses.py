"""The losses that push scores or vectors apart by a margin."""

from __future__ import annotations

from typing import Literal

from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import (
    Of,
    Operand,
    Result,
)
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.op import shape_rule
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.rules import FLOATING, REAL_TO_FLOAT
from tensorkit._errors import ArgumentValueError, OpError
from tensorkit._ops.nn.layer_activation import FUNCTIONAL, logsigmoid
from tensorkit._ops.nn.losses import apply_reduction, legacy_reduction
from tensorkit._ops.nn.normalization import LENGTH, pairwise_distance
from tensorkit._ops.precision import resolve_dtype, to_opmath
from tensorkit._shapes.rules import losses as loss_shapes


def _check_ranks(*tensors: Operand) -> None:
    if len({tensor.ndim for tensor in tensors}) > 1:
        shapes = ", ".join([str(tuple(tensor.shape)) for tensor in tensors])
        raise OpError(f"needs tensors of one rank, got shapes {shapes}")


@shape_rule(loss_shapes.soft_margin_loss)
@composite(FLOATING, FUNCTIONAL, fuses="always")
def soft_margin_loss(
    input: Operand,
    target: Of[d.Real],
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
) -> Tensor[Result]:
    r"""The logistic loss of scores against signs.

    .. math:: \ell_i = \ln (1 + e^{-t_i x_i})

    :param target: 1 or -1 for each score. It broadcasts to ``input``.

    >>> tk.nn.functional.soft_margin_loss(tk.tensor([0.0]), tk.tensor([-1.0]))
    tensor(0.6931, dtype=float32)
    """
    dtype, signs = input.dtype, to_opmath(target, input.dtype).expand(input.shape)
    losses = -logsigmoid(to_opmath(input) * signs)
    return apply_reduction(losses, None, legacy_reduction(size_average, reduce, reduction), dtype)


@shape_rule(loss_shapes.of_errors)
@composite(FLOATING, FUNCTIONAL, fuses="without gradients")
def hinge_embedding_loss(
    input: Operand,
    target: Of[d.Real],
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
) -> Tensor[Result]:
    r"""The distance of a like pair, or what that of an unlike pair lacks of a margin.

    .. math:: \ell_i = \begin{cases} x_i & t_i = 1 \\ \max(m - x_i, 0) & t_i = -1 \end{cases}

    :param input: The distances.
    :param target: 1 for a like pair, and -1 for an unlike one.
    :param margin: The margin :math:`m`.

    >>> tk.nn.functional.hinge_embedding_loss(tk.tensor([0.25]), tk.tensor([-1]))
    tensor(0.75, dtype=float32)
    """
    values, dtype = to_opmath(input), input.dtype
    losses = (margin - values).clamp_min(0).where(target != 1, 0) + values.where(target != -1, 0)
    return apply_reduction(losses, None, legacy_reduction(size_average, reduce, reduction), dtype)


@shape_rule(loss_shapes.margin_ranking_loss)
@composite(REAL_TO_FLOAT, FUNCTIONAL, fuses="without gradients")
def margin_ranking_loss(
    input1: Operand,
    input2: Operand,
    target: Operand,
    margin: float = 0.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
) -> Tensor[Result]:
    r"""How far the score that should be the higher of two falls short of leading by a margin.

    .. math:: \ell_i = \max(m - t_i (a_i - b_i), 0)

    :param input1: The first scores.
    :param input2: The second scores.
    :param target: 1 where the first should be higher, and -1 where the second should. All three
        have one rank, and broadcast.
    :param margin: The margin :math:`m`.

    >>> tk.nn.functional.margin_ranking_loss(tk.tensor([1.0]), tk.tensor([3.0]), tk.tensor([1]))
    tensor(2., dtype=float32)
    """
    _check_ranks(input1, input2, target)
    dtype = resolve_dtype(REAL_TO_FLOAT, input1, input2, target).compute
    first, second, signs = (to_opmath(x, dtype) for x in (input1, input2, target))
    losses = (margin - signs * (first - second)).clamp_min(0)
    return apply_reduction(losses, None, legacy_reduction(size_average, reduce, reduction), dtype)


@shape_rule(loss_shapes.cosine_embedding_loss)
@composite(REAL_TO_FLOAT, FUNCTIONAL, fuses="without gradients")
def cosine_embedding_loss(
    input1: Operand,
    input2: Operand,
    target: Of[d.Real],
    margin: float = 0.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
) -> Tensor[Result]:
    r"""How far like vectors are from parallel, or unlike ones from a cosine below a margin.

    .. math:: \ell_i = \begin{cases} 1 - \cos(a_i, b_i) & t_i = 1 \\
        \max(\cos(a_i, b_i) - m, 0) & t_i = -1 \end{cases}

    :param input1: The first vectors, of shape ``([batch,] features)``.
    :param input2: The second vectors.
    :param target: 1 for a like pair, and -1 for an unlike one.
    :param margin: The margin :math:`m`.

    >>> a, b = tk.tensor([[1.0, 0.0]]), tk.tensor([[3.0, 4.0]])
    >>> tk.nn.functional.cosine_embedding_loss(a, b, tk.tensor([1]))
    tensor(0.4, dtype=float32)
    """
    if target.ndim > 1 or not input1.ndim == input2.ndim == target.ndim + 1:
        shapes = ", ".join([str(tuple(x.shape)) for x in (input1, input2, target)])
        raise OpError(f"needs inputs ([batch,] features) and a target ([batch]), got {shapes}")
    dtype = resolve_dtype(REAL_TO_FLOAT, input1, input2).compute
    first, second = to_opmath(input1, dtype), to_opmath(input2, dtype)
    squares = [x.square().sum(-1) + 1e-12 for x in (first, second)]
    cosines = (first * second).sum(-1) / (squares[0] * squares[1]).sqrt()
    unlike = (cosines - margin).clamp_min(0).where(target == -1, 0)
    losses = (1 - cosines).where(target == 1, unlike)
    return apply_reduction(losses, None, legacy_reduction(size_average, reduce, reduction), dtype)


@shape_rule(loss_shapes.triplet_margin_loss)
@composite(LENGTH, FUNCTIONAL, fuses="without gradients")
def triplet_margin_loss(
    anchor: Operand,
    positive: Operand,
    negative: Operand,
    margin: float = 1.0,
    p: float = 2.0,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
) -> Tensor[Result]:
    r"""How far a vector falls short of being nearer, by a margin, to its like than to its unlike.

    .. math:: \ell_i = \max(d(a_i, p_i) - d(a_i, n_i) + m, 0)

    :param anchor: The vectors, along the last dimension.
    :param positive: Those that they should be near.
    :param negative: Those that they should be far from. All three have one rank, and broadcast.
    :param margin: The margin :math:`m`.
    :param p: The order of the distance, as for :func:`nn.functional.pairwise_distance`.
    :param eps: What that adds to each difference.
    :param swap: Whether the negative's distance from the positive counts, if it is the smaller.

    >>> a, p, n = tk.tensor([[0.0], [3.0], [2.0]])
    >>> tk.nn.functional.triplet_margin_loss(a, p, n)
    tensor(2., dtype=float32)
    """
    if not margin > 0:
        raise ArgumentValueError(f"needs a positive margin, got {margin}")
    _check_ranks(anchor, positive, negative)
    compute, (dtype,) = resolve_dtype(LENGTH, anchor, positive, negative)
    anchor, positive, negative = (to_opmath(x, compute) for x in (anchor, positive, negative))
    far = pairwise_distance(anchor, negative, p, eps)
    if swap:
        far = far.minimum(pairwise_distance(positive, negative, p, eps))
    losses = (pairwise_distance(anchor, positive, p, eps) + margin - far).clamp_min(0)
    return apply_reduction(losses, None, legacy_reduction(size_average, reduce, reduction), dtype)
