"""The losses that come from a distribution: of classes, counts, measurements or alignments."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from tensorkit._backends.placement import device_of
from tensorkit._codegen import expressions as e
from tensorkit._core.flags import abandon_tape
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import (
    Array,
    IntegerTensor,
    Of,
    Operand,
    Out,
    Result,
    Scalar,
)
from tensorkit._dispatch.handlers import is_transformed
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.pointwise import pointwise
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._dispatch.op import shape_rule
from tensorkit._dispatch.parameters import as_ints
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.rules import FLOATING, REAL_TO_FLOAT
from tensorkit._errors import (
    ArgumentValueError,
    DTypeError,
    OpError,
)
from tensorkit._kernels.elementwise import full_array
from tensorkit._ops.creation.factories import positions, tensor
from tensorkit._ops.indexing.positions import take_at
from tensorkit._ops.nn.layer_activation import FUNCTIONAL
from tensorkit._ops.nn.layers import check_classes
from tensorkit._ops.nn.losses import ALL_FLOATING, apply_reduction, legacy_reduction
from tensorkit._ops.nn.padding import pad
from tensorkit._ops.precision import common_in_mode, resolve_dtype, to_dtype, to_opmath
from tensorkit._ops.shape.joining import stack
from tensorkit._shapes.rules import losses as loss_shapes


@shape_rule(loss_shapes.of_errors)
@composite(ALL_FLOATING, FUNCTIONAL)
def kl_div(
    input: Operand,
    target: Operand,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum", "batchmean"] = "mean",
    log_target: bool = False,
) -> Tensor[Result]:
    r"""The terms of the Kullback-Leibler divergence. One whose target is 0 is 0.

    .. math:: \ell_i = t_i \, (\ln t_i - x_i)

    :param input: The predicted log-probabilities.
    :param target: The true probabilities.
    :param reduction: Whether to give every term, their mean or their sum. ``"batchmean"`` divides
        the sum by the first size of ``input``, which gives the mean divergence.
    :param log_target: Whether ``target`` holds log-probabilities too.

    >>> x, t = tk.tensor([[0.5, 0.5]]).log(), tk.tensor([[0.0, 1.0]])
    >>> tk.nn.functional.kl_div(x, t, reduction="batchmean")
    tensor(0.6931, dtype=float32)
    """
    dtype, chosen = common_in_mode(input, target), legacy_reduction(size_average, reduce, reduction)
    logs, target = to_opmath(input, dtype), to_opmath(target, dtype)
    losses = target.exp() * (target - logs) if log_target else target.xlogy(target) - target * logs
    losses = apply_reduction(losses, None, "sum" if chosen == "batchmean" else chosen, logs.dtype)
    return to_dtype(
        losses / len(input) if reduction == "batchmean" and input.ndim else losses, dtype
    )


@shape_rule(loss_shapes.of_errors)
@composite(REAL_TO_FLOAT, FUNCTIONAL)
def poisson_nll_loss(
    input: Operand,
    target: Operand,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
) -> Tensor[Result]:
    r"""The negative log-likelihood of counts under Poisson distributions.

    .. math:: \ell_i = \lambda_i - t_i \ln \lambda_i

    :param input: The rates :math:`\lambda`, or their logarithms.
    :param target: The counts.
    :param log_input: Whether ``input`` holds logarithms.
    :param full: Whether to add Stirling's estimate of :math:`\ln t!` for counts above 1.
    :param eps: What to add to a rate before its logarithm is taken.

    >>> tk.nn.functional.poisson_nll_loss(tk.tensor([1.0]), tk.tensor([2]))
    tensor(0.7183, dtype=float32)
    """
    dtype = resolve_dtype(REAL_TO_FLOAT, input, target).compute
    x, counts = to_opmath(input, dtype), to_opmath(target, dtype)
    losses = x.exp() - counts * x if log_input else x - counts * (x + eps).log()
    if full:
        large = counts.masked_fill(counts <= 1, 1)  # Keeps NaN from the gradient at 0.
        stirling = large * large.log() - large + 0.5 * (2 * math.pi * large).log()
        losses = losses + stirling.masked_fill(counts <= 1, 0)
    return apply_reduction(losses, None, legacy_reduction(size_average, reduce, reduction), dtype)


def _never_negative(compute: d.DType, input: Array) -> None:
    if (input < 0).any():
        raise ArgumentValueError("needs a var that is not negative")


@pointwise(FLOATING, guard=_never_negative)
def _floored_variance(input: Array, eps: float, *, out: Out = None) -> Array:
    return np.maximum(input, eps, out=out)


# The gradient passes, so that a variance below the floor can still learn to grow.
_floored_variance.derivative(input=lambda grad: grad)
_floored_variance.expression(lambda input, eps: e.maximum(input, eps))


def _variance_for(input: Operand, var: Operand) -> Operand:
    """`var`, ready to broadcast along the one dimension that shares it, if there is one."""
    lined_up = var[..., None] if var.shape == input.shape[:-1] != input.shape else var
    others = [b for a, b in zip(input.shape, lined_up.shape, strict=False) if a != b]
    if lined_up.ndim != input.ndim or others not in ([], [1]):
        raise ArgumentValueError(
            f"needs a var of shape {tuple(input.shape)}, or with one size 1 or without the last, "
            f"got {tuple(var.shape)}"
        )
    return lined_up


@shape_rule(loss_shapes.gaussian_nll_loss)
@composite(FLOATING, FUNCTIONAL)
def gaussian_nll_loss(
    input: Operand,
    target: Operand,
    var: Operand | Scalar,
    full: bool = False,
    eps: float = 1e-6,
    reduction: Literal["none", "mean", "sum"] = "mean",
) -> Tensor[Result]:
    r"""The negative log-likelihood of measurements under normal distributions.

    .. math:: \ell_i = \frac{1}{2} \left(\ln v_i + \frac{(x_i - t_i)^2}{v_i}\right)

    :param input: The means.
    :param target: The measurements.
    :param var: The variances: one number, or a tensor of the shape of ``input``, in which one size
        may be 1 or the last may be missing.
    :param full: Whether to add the constant :math:`\ln(2 \pi) / 2`.
    :param eps: The least variance to use. Gradients pass through this floor.

    >>> tk.nn.functional.gaussian_nll_loss(tk.tensor([1.0]), tk.tensor([3.0]), 1.0)
    tensor(2., dtype=float32)
    """
    dtype = resolve_dtype(FLOATING, input, target, var).compute
    errors = to_opmath(input, dtype) - to_opmath(target, dtype)
    if isinstance(var, Tensor):
        variance = _floored_variance(to_opmath(_variance_for(input, var), dtype), eps)
    else:
        variance = _floored_variance(errors.new_full((), var), eps)
    losses = 0.5 * (variance.log() + errors.square() / variance)
    losses = losses + 0.5 * math.log(2 * math.pi) if full else losses
    return apply_reduction(losses, None, reduction, dtype)


@structural()
def _path_scores(emissions: Array, skips: Array) -> Array:
    """The log-probability of being in each state after each number of frames, from none on.

    `emissions` is (frames, ..., states). A path starts in state 0, and with each frame it stays or
    moves on by one, or by two with the log-probability, 0 or -inf, that `skips` has for its goal.
    """
    frames, *batch, states = emissions.shape
    scores = full_array((frames + 1, *batch, states + 2), skips.dtype, device_of(skips), -math.inf)
    scores[0, ..., 2] = 0
    lowest = np.finfo(skips.dtype).min
    for frame in range(frames):
        last = scores[frame]
        stay, step, skip = last[..., 2:], last[..., 1:-1], last[..., :-2] + skips
        best = np.maximum(np.maximum(stay, step), np.maximum(skip, lowest))
        total = np.exp(stay - best) + np.exp(step - best) + np.exp(skip - best)
        scores[frame + 1, ..., 2:] = np.log(total) + best + emissions[frame]
    return scores[..., 2:].copy()


def _back_along_paths(
    grad: Operand, emissions: Operand, skips: Operand, result: Operand
) -> Operand:
    """Each state hands its gradient back to those that lead to it, by their shares of its score."""
    before, after = result[:-1], result[1:]
    gains = emissions - after.masked_fill(after == -math.inf, 0)
    onward = pad(gains, (0, 1), value=-math.inf)[..., 1:]
    beyond = pad(gains + skips, (0, 2), value=-math.inf)[..., 2:]
    shares = [(before + each).exp().unbind() for each in (gains, onward, beyond)]
    *earlier, total = grad.unbind()
    totals = []
    for own, stay, step, skip in reversed(list(zip(earlier, *shares, strict=True))):
        totals.append(total)
        ahead = pad(total, (0, 2))
        total = own + total * stay + ahead[..., 1:-1] * step + ahead[..., 2:] * skip
    return stack(tuple(totals[::-1]))


_path_scores.derivative(emissions=_back_along_paths, skips=None).batching(
    lambda emissions, skips: _path_scores(emissions.transpose(0, 1), skips).transpose(0, 1)
)


def _lengths(name: str, value: object, count: int, most: int) -> tuple[int, ...]:
    if isinstance(value, Tensor):
        if not isinstance(value.dtype, d.Integer):
            raise DTypeError(f"needs integers for {name}, got {value.dtype._name}; call .long()")
        value = value.flatten().tolist()
    lengths = as_ints(name, value)
    if len(lengths) != count:
        raise OpError(f"needs {count} {name}, one for each sequence, got {len(lengths)}")
    if min(lengths) < 0 or max(lengths) > most:
        raise OpError(f"needs {name} from 0 to {most}, got {min(lengths)} to {max(lengths)}")
    return lengths


def _label_rows(targets: Operand, lengths: Operand, longest: int, blank: int) -> Operand:
    """The labels of each sequence in a row, filled up with blanks."""
    places = positions(longest, targets.device)
    is_label = places < lengths[:, None]
    if targets.ndim == 1:
        places = places + (lengths.cumsum(0) - lengths)[:, None]
    rows = targets[places.where(is_label, 0)] if targets.ndim == 1 else targets[:, :longest]
    return rows.where(is_label, blank)


@shape_rule(loss_shapes.ctc_loss)
@composite(FLOATING, FUNCTIONAL)
def ctc_loss(
    log_probs: Operand,
    targets: Of[d.Integer],
    input_lengths: IntegerTensor | Sequence[int],
    target_lengths: IntegerTensor | Sequence[int],
    blank: int = 0,
    reduction: Literal["none", "mean", "sum"] = "mean",
    zero_infinity: bool = False,
) -> Tensor[Result]:
    r"""The connectionist temporal classification loss, of labels whose timing is unknown.

    It sums over the paths :math:`\pi` that give the labels once repeats are merged and blanks are
    dropped. As in PyTorch, the gradient is that of the scores that :func:`log_softmax` was applied
    to, which is the same once it has passed through that op.

    .. math:: \ell = -\ln \sum_\pi \prod_t e^{x_{t, \pi_t}}

    :param log_probs: Log-probabilities, of shape ``(frames, [batch,] classes)``.
    :param targets: The labels, as a padded row for each sequence or all in one vector.
    :param input_lengths: The number of frames of each sequence.
    :param target_lengths: The number of its labels.
    :param blank: The class that stands for no label.
    :param reduction: Whether to give every loss, their sum, or the mean of each divided by its
        number of labels.
    :param zero_infinity: Whether labels that cannot fit in their frames have a loss and a gradient
        of 0, in place of infinity and NaN.

    >>> halves = tk.full((2, 1, 2), 0.5).log()
    >>> tk.nn.functional.ctc_loss(halves, tk.tensor([[1]]), [2], [1]).neg().exp()
    tensor(0.75, dtype=float32)
    """
    abandon_tape()  # A plan would have steps for every frame.
    if log_probs.ndim not in (2, 3) or not log_probs.numel():
        raise OpError(
            f"needs non-empty log_probs (frames, [batch,] classes), got {tuple(log_probs.shape)}"
        )
    logs = to_opmath(log_probs if log_probs.ndim == 3 else log_probs[:, None])
    device = logs.device
    frames, count, classes = logs.shape
    if not 0 <= blank < classes:
        raise OpError(f"needs a blank from 0 to {classes - 1}, got {blank}")
    if targets.ndim != 1 and targets.shape[:-1] != (count,):
        raise OpError(f"needs a vector or {count} rows of targets, got {tuple(targets.shape)}")
    ends = tensor(_lengths("input_lengths", input_lengths, count, frames), device=device)
    sizes = _lengths("target_lengths", target_lengths, count, targets.shape[-1])
    if targets.ndim == 1 and sum(sizes) != len(targets):
        raise OpError(f"needs target_lengths that add up to {len(targets)}, got {sum(sizes)}")
    lengths: Operand = tensor(sizes, device=device)
    labels = _label_rows(to_dtype(targets, d.int64), lengths, max(sizes), blank)
    check_classes(labels, "targets", classes)

    # The states are the labels, with a blank before, between and after them.
    states = pad(pad(labels[..., None], (1, 0), value=blank).flatten(1), (0, 1), value=blank)
    is_repeat = states == pad(states, (2, 0), value=blank)[:, :-2]
    skips = logs.new_zeros(states.shape, dtype=d.float64).masked_fill(is_repeat, -math.inf)
    rows = positions(count, device)
    is_over = (positions(frames, device)[:, None] >= ends)[..., None]
    # Scores grow with the frames, so in float32 their differences would have few digits.
    emissions = take_at(logs, (rows[:, None], states), 1).masked_fill(is_over, 0).double()
    scores = pad(_path_scores(emissions, skips)[ends, rows], (1, 0), value=-math.inf)
    finals = scores.gather(1, 2 * lengths[:, None] + positions(2, device))
    is_dropped = (finals == -math.inf).all(1) & zero_infinity
    losses = -finals.masked_fill(is_dropped[:, None], 0).logsumexp(1)
    if is_transformed(logs._key):
        mass = logs.masked_fill(is_over, -math.inf).exp().sum((0, 2)).double()
        losses = losses + (mass - mass.detach()).nan_to_num()
    losses = losses.masked_fill(is_dropped, 0)
    losses = losses / lengths.clamp_min(1) if reduction == "mean" else losses
    losses = losses if log_probs.ndim == 3 else losses[0]
    return apply_reduction(losses, None, reduction, log_probs.dtype)
