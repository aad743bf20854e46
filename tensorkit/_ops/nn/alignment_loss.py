"""The loss of a sequence of labels, summed over its alignments with the frames."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from tensorkit._backends.cpu.native import can_run
from tensorkit._backends.placement import device_of
from tensorkit._core.flags import abandon_tape
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import (
    Array,
    IntegerTensor,
    Of,
    Operand,
    Result,
)
from tensorkit._dispatch.handlers import is_transformed
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._dispatch.op import shape_rule
from tensorkit._dispatch.parameters import as_ints
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.rules import FLOATING
from tensorkit._errors import (
    DTypeError,
    OpError,
)
from tensorkit._kernels.elementwise import full_array
from tensorkit._kernels.native import alignments
from tensorkit._ops.creation.factories import positions, tensor
from tensorkit._ops.indexing.positions import take_at
from tensorkit._ops.nn.layer_activation import FUNCTIONAL
from tensorkit._ops.nn.layers import check_classes
from tensorkit._ops.nn.losses import apply_reduction
from tensorkit._ops.nn.padding import pad
from tensorkit._ops.precision import to_dtype, to_opmath
from tensorkit._ops.shape.joining import stack
from tensorkit._shapes.rules import losses as loss_shapes


@structural()
def _path_scores(emissions: Array, skips: Array) -> Array:
    """The log-probability of being in each state after each number of frames, from none on.

    `emissions` is (frames, ..., states). A path starts in state 0, and with each frame it stays or
    moves on by one, or by two with the log-probability, 0 or -inf, that `skips` has for its goal.
    """
    frames, *batch, states = emissions.shape
    if len(batch) == 1 and skips.shape == emissions.shape[1:] and can_run(emissions, skips):
        return alignments.path_scores(emissions, skips)
    scores = full_array((frames + 1, *batch, states + 2), skips.dtype, device_of(skips), -math.inf)
    scores[0, ..., 2] = 0
    for frame in range(frames):
        last = scores[frame]
        ways = last[..., 2:], last[..., 1:-1], last[..., :-2] + skips
        best = np.maximum(np.maximum(ways[0], ways[1]), ways[2])
        # The floor is lost in the sum. It keeps NaN and slow underflows from `exp`.
        stay, step, skip = [np.exp(np.fmax(way - best, -50)) for way in ways]
        scores[frame + 1, ..., 2:] = np.log(stay + step + skip) + best + emissions[frame]
    return scores[..., 2:].copy()


@structural()
def _carried(input: Array, shares: Array, is_backward: bool) -> Array:
    """Running totals over the frames, which pass along the moves between states or against them.

    `shares[k, t, ..., s]` is the factor of the move from state `s` after `t` frames to `s + k`.
    """
    totals, (_, frames, *_, states) = input.copy(), shares.shape
    for frame in range(frames)[:: -1 if is_backward else 1]:
        for move in range(min(states, 3)):
            early, late = totals[frame, ..., : states - move], totals[frame + 1, ..., move:]
            source, target = (late, early) if is_backward else (early, late)
            target += source * shares[move, frame, ..., : states - move]
    return totals


def _ahead(values: Operand, move: int, fill: float) -> Operand:
    return pad(values, (0, move), value=fill)[..., move:]


def _in_shares(grad: Operand, shares: Operand, is_backward: bool, result: Operand) -> Operand:
    other = _carried(grad, shares, not is_backward)
    early, late = (other, result) if is_backward else (result, other)
    return stack(tuple([early[:-1] * _ahead(late[1:], move, 0) for move in range(3)]))


_carried.derivative(
    input=lambda grad, shares, is_backward: _carried(grad, shares, not is_backward),
    shares=_in_shares,
).batching(
    lambda input, shares, is_backward: _carried(
        input.transpose(0, 1), shares.movedim(0, 2), is_backward
    ).transpose(0, 1)
)


def _back_along_paths(
    grad: Operand, emissions: Operand, skips: Operand, result: Operand
) -> Operand:
    """Each state hands its gradient back to those that lead to it, by their shares of its score."""
    before, after = result[:-1], result[1:]
    gains = emissions - after.masked_fill(after == -math.inf, 0)
    moves = gains, _ahead(gains, 1, -math.inf), _ahead(gains + skips, 2, -math.inf)
    return _carried(grad, (stack(moves) + before).exp(), True)[1:]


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
    losses = losses / lengths.clamp_min(1).double() if reduction == "mean" else losses
    losses = losses if log_probs.ndim == 3 else losses[0]
    return apply_reduction(losses, None, reduction, log_probs.dtype)
