"""The cross entropies of classes, and of yes-or-no predictions."""

from __future__ import annotations

from typing import Annotated, Literal, overload

import numpy as np

from tensorkit._core.dims import broadcast_shape
from tensorkit._core.flags import ON_DASK
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, LongIndices, Of, Operand, Result
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.fused import Kernels, fused
from tensorkit._dispatch.kinds.pointwise import pointwise
from tensorkit._dispatch.op import shape_rule
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import DType
from tensorkit._dtypes.rules import EXACT, FLOATING
from tensorkit._errors import ArgumentValueError, DTypeError, OpError, OutOfRangeError
from tensorkit._kernels.native import cross_entropy as native
from tensorkit._ops.creation.factories import positions
from tensorkit._ops.indexing.positions import take_at
from tensorkit._ops.nn.layer_activation import FUNCTIONAL, logsigmoid
from tensorkit._ops.nn.layers import check_classes, check_probability
from tensorkit._ops.nn.losses import ALL_FLOATING, apply_reduction, legacy_reduction
from tensorkit._ops.precision import resolve_dtype, to_dtype, to_opmath
from tensorkit._ops.reductions.picks import take_per_lane
from tensorkit._shapes.rules import losses as loss_shapes

_ONE_FLOATING = FLOATING._replace(same=True)
# PyTorch's least divisor in the gradient of `binary_cross_entropy`, which it keeps in float32.
_LEAST_VARIANCE = float(np.float32(1e-12))


def _check_binary(input: Operand, target: Operand, *weights: Operand | None) -> None:
    shape = tuple(input.shape)
    if target.shape != shape:
        raise ArgumentValueError(f"needs a target of shape {shape}, got {tuple(target.shape)}")
    for factor in weights:
        if factor is not None and broadcast_shape([tuple(factor.shape), shape]) != shape:
            raise OpError(f"needs weights that broadcast to {shape}, got {tuple(factor.shape)}")


def _only_probabilities(compute: DType, input: Array, target: Array) -> None:
    for name, array in (("input", input), ("target", target)):
        if not ((array >= 0) & (array <= 1)).all():
            raise OpError(
                f"needs probabilities from 0 to 1 for {name}, and no NaN; "
                "binary_cross_entropy_with_logits takes scores"
            )


@pointwise(_ONE_FLOATING, guard=_only_probabilities)
def _surprise(input: Array, target: Array) -> Array:
    """It has no expression, since its guard needs the values at once."""
    log_no, log_yes = np.maximum(np.log1p(-input), -100), np.maximum(np.log(input), -100)
    return (target - 1) * log_no - target * log_yes


_surprise.derivative(
    input=lambda input, target: (input - target) / ((1 - input) * input).clamp_min(_LEAST_VARIANCE),
    target=lambda input: -input.logit(),
)


@shape_rule(loss_shapes.binary_cross_entropy)
@composite(_ONE_FLOATING, FUNCTIONAL)
def binary_cross_entropy(
    input: Operand,
    target: Operand,
    weight: Of[d.Real] | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
) -> Tensor[Result]:
    r"""The cross entropy of yes-or-no predictions, given as probabilities.

    Each logarithm is held above -100, so a certain and wrong prediction has a finite loss.

    .. math:: \ell_i = -w_i \left(t_i \ln x_i + (1 - t_i) \ln (1 - x_i)\right)

    :param input: The predicted probability of yes, from 0 to 1.
    :param target: The true one, in the same shape.
    :param weight: A factor for each loss, which broadcasts. The mean still divides by the count.

    >>> tk.nn.functional.binary_cross_entropy(tk.tensor([0.5, 0.0]), tk.ones(2), reduction="none")
    tensor([  0.6931, 100.0000], dtype=float32)
    """
    _check_binary(input, target, weight)
    losses, dtype = _surprise(to_opmath(input), to_opmath(target)), input.dtype
    losses = losses if weight is None else losses * to_opmath(weight, dtype)
    return apply_reduction(losses, None, legacy_reduction(size_average, reduce, reduction), dtype)


@shape_rule(loss_shapes.binary_cross_entropy)
@composite(FLOATING, FUNCTIONAL, fuses="always")
def binary_cross_entropy_with_logits(
    input: Of[d.Floating],
    target: Operand,
    weight: Of[d.Real] | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
    pos_weight: Of[d.Real] | None = None,
) -> Tensor[Result]:
    r"""The cross entropy of yes-or-no predictions, given as log-odds. It has ``target``'s dtype.

    .. math:: \ell_i = -w_i \left(p_i t_i \ln \sigma(x_i) + (1 - t_i) \ln \sigma(-x_i)\right)

    :param target: The probability of yes, in the shape of ``input``.
    :param weight: A factor for each loss, which broadcasts. The mean still divides by the count.
    :param pos_weight: The factor :math:`p` for the term of yes, which broadcasts.

    >>> tk.nn.functional.binary_cross_entropy_with_logits(tk.tensor([0.0]), tk.tensor([1.0]))
    tensor(0.6931, dtype=float32)
    """
    _check_binary(input, target, weight, pos_weight)
    dtype = target.dtype
    logits, target = to_opmath(input, dtype), to_opmath(target)
    log_yes = logsigmoid(logits)
    if pos_weight is not None:
        log_yes = log_yes * ((to_opmath(pos_weight, dtype) - 1) * target + 1)
    losses = (1 - target) * logits - log_yes
    losses = losses if weight is None else losses * to_opmath(weight, dtype)
    return apply_reduction(losses, None, legacy_reduction(size_average, reduce, reduction), dtype)


def _class_axis(input: Operand, weight: Operand | None) -> int:
    if input.ndim == 0:
        raise ArgumentValueError("needs an input with a dimension of classes, got a 0-dim tensor")
    axis = min(input.ndim - 1, 1)
    if weight is not None and weight.shape != (input.shape[axis],):
        raise OpError(
            f"needs a weight for each of {input.shape[axis]} classes, got shape "
            f"{tuple(weight.shape)}"
        )
    return axis


def _class_total(values: Operand, weight: Operand | None, axis: int) -> Operand:
    if weight is not None:
        shape = (len(weight), *[1] * (values.ndim - axis - 1))
        values = values * to_dtype(weight, values.dtype).reshape(shape)
    return values.sum(axis)


def _picked(logs: Operand, labels: Operand, axis: int) -> Operand:
    return -take_per_lane(logs, labels.unsqueeze(axis), axis).squeeze(axis)


@fused(Kernels(native.forward, native.backward))
def _logit_losses(input: Operand, labels: LongIndices, smoothing: float) -> Operand:
    """For each row of a matrix, whose label has been checked."""
    logs = input.log_softmax(1)
    losses = _picked(logs, labels, 1)
    return (1 - smoothing) * losses - smoothing * logs.mean(1) if smoothing else losses


def _all_true(compute: DType, is_known: Array) -> None:
    if not is_known.all():
        raise OutOfRangeError("needs each target to be a class of the input, or ignore_index")


@pointwise(EXACT, guard=_all_true)
def _known_classes(is_known: Array) -> Array:
    return is_known.copy()


def _label_mask(logs: Operand, labels: Operand, axis: int) -> Operand:
    """True at each label's class. Dask has no look-up, and checks each block as it comes."""
    classes = positions(logs.shape[axis], logs.device).reshape(-1, *[1] * (labels.ndim - axis))
    lazy = labels + logs.new_zeros((), dtype=d.int64)
    is_known = _known_classes((lazy >= 0) & (lazy < len(classes)))
    return (lazy.unsqueeze(axis) == classes) & is_known.unsqueeze(axis)


def _label_loss(
    logs: Operand,
    target: Operand,
    weight: Operand | None,
    ignore_index: int,
    reduction: str,
    smoothing: float = 0,
    are_logits: bool = False,
) -> Operand:
    """The loss of log-probabilities, or of logits, against class numbers."""
    axis = _class_axis(logs, weight)
    classes, shape = logs.shape[axis], (*logs.shape[:axis], *logs.shape[axis + 1 :])
    if target.shape != shape and (shape or target.shape != (1,)):
        raise ArgumentValueError(
            f"needs a target of shape {shape} for an input of shape {tuple(logs.shape)}, got "
            f"{tuple(target.shape)}"
        )
    labels = to_dtype(target, d.int64).reshape(shape)
    counts = labels != ignore_index
    labels, mask = labels.where(counts, 0), None
    if any(x._key & ON_DASK for x in (logs, labels, weight) if x is not None):
        mask = _label_mask(logs, labels, axis)
    else:
        labels = check_classes(labels, "targets", classes)
    is_fusable = are_logits and logs.ndim == 2 and (weight is None or not smoothing)
    if is_fusable and mask is None and _logit_losses.is_native(logs, labels, smoothing):
        losses, smoothing = _logit_losses(logs, labels, smoothing), 0
    else:
        logs = logs.log_softmax(axis) if are_logits else logs
        losses = _picked(logs, labels, axis) if mask is None else -logs.where(mask, 0).sum(axis)
    if weight is not None:
        if mask is None:
            shares = take_at(to_opmath(weight), (labels,))
        else:
            by_class = to_opmath(weight).reshape(-1, *[1] * (labels.ndim - axis))
            shares = by_class.where(mask, 0).sum(axis)
        # An ignored loss may be infinite, which would put NaN in the weight's gradient.
        losses, shares = losses.where(counts, 0) * shares, shares.where(counts, 0)
    if smoothing and classes:
        losses = (1 - smoothing) * losses - smoothing / classes * _class_total(logs, weight, axis)
    losses = losses.where(counts, 0)
    if reduction != "mean":
        return losses if reduction == "none" else losses.sum()
    total = counts.count_nonzero() if weight is None else shares.sum()
    return losses.sum() / to_dtype(total, logs.dtype)


@shape_rule(loss_shapes.nll_loss)
@composite(_ONE_FLOATING, FUNCTIONAL)
def nll_loss(
    input: Operand,
    target: Of[d.Int64 | d.UInt8],
    weight: Operand | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
) -> Tensor[Result]:
    r"""The negative log-probability of the right class.

    .. math:: \ell_i = -w_{t_i} x_{i,t_i}

    :param input: Log-probabilities, of shape ``(classes,)`` or ``(batch, classes, ...)``.
    :param target: The right classes, in the shape of ``input`` without its classes.
    :param weight: A weight for each class. The mean divides by the sum of the targets' weights.
    :param ignore_index: A target that has no loss, and does not count in the mean.

    >>> tk.nn.functional.nll_loss(tk.tensor([[-0.5, -1.0], [-2.0, -0.1]]), tk.tensor([1, 0]))
    tensor(1.5, dtype=float32)
    """
    chosen = legacy_reduction(size_average, reduce, reduction)
    return to_dtype(
        _label_loss(to_opmath(input), target, weight, ignore_index, chosen), input.dtype
    )


# Only the generated signatures can tell these targets apart.
@overload
def cross_entropy(
    input: Operand,
    target: Of[d.Int64 | d.UInt8],
    weight: Operand | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
    label_smoothing: float = 0.0,
) -> Annotated[Tensor[Result], _ONE_FLOATING]: ...
@overload
def cross_entropy(  # type: ignore[overload-cannot-match]
    input: Operand,
    target: Operand,
    weight: None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
    label_smoothing: float = 0.0,
) -> Annotated[Tensor[Result], ALL_FLOATING]: ...
@overload
def cross_entropy(  # type: ignore[overload-cannot-match]
    input: Operand,
    target: Operand,
    weight: Operand | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
    label_smoothing: float = 0.0,
) -> Annotated[Tensor[Result], ALL_FLOATING]: ...
@shape_rule(loss_shapes.cross_entropy)
@composite(None, FUNCTIONAL)
def cross_entropy(
    input: Operand,
    target: Operand,
    weight: Operand | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
    label_smoothing: float = 0.0,
) -> Tensor[Result]:
    r"""The cross entropy of scores against the right classes, or against their probabilities.

    .. math:: \ell_i = -\sum_c w_c \, t_{i,c} \ln \operatorname{softmax}(x_i)_c

    :param input: Scores, of shape ``(classes,)`` or ``(batch, classes, ...)``.
    :param target: Class numbers as for :func:`nn.functional.nll_loss`, or floating probabilities in
        the shape of ``input``.
    :param weight: A weight for each class. With class numbers, the mean divides by the sum of the
        targets' weights.
    :param ignore_index: A class number that has no loss, and does not count in the mean.
    :param label_smoothing: The share of each target to spread evenly over all classes.

    >>> tk.nn.functional.cross_entropy(tk.tensor([[0.0, 0.0]]), tk.tensor([1]))
    tensor(0.6931, dtype=float32)
    """
    chosen, has_labels = (
        legacy_reduction(size_average, reduce, reduction),
        target.dtype in (d.int64, d.uint8),
    )
    if not (has_labels or target.dtype.is_floating_point):
        raise DTypeError(
            f"needs int64 classes or floating probabilities for target, got {target.dtype._name}; "
            "call .long()"
        )
    rule, operands = (_ONE_FLOATING, [weight]) if has_labels else (ALL_FLOATING, [target, weight])
    dtype, axis = resolve_dtype(rule, input, *operands).compute, _class_axis(input, weight)
    check_probability("label_smoothing", label_smoothing)
    logits = to_opmath(input, dtype)
    if has_labels:
        loss = _label_loss(logits, target, weight, ignore_index, chosen, label_smoothing, True)
        return to_dtype(loss, dtype)
    logs = logits.log_softmax(axis)
    if target.shape != input.shape:
        raise ArgumentValueError(
            f"needs probabilities of shape {tuple(input.shape)}, got {tuple(target.shape)}; "
            "class numbers must be int64"
        )
    if ignore_index >= 0:
        raise ArgumentValueError("takes ignore_index only with class numbers for target")
    target, classes = to_opmath(target, dtype), input.shape[axis]
    if label_smoothing and classes:
        target = target * (1 - label_smoothing) + label_smoothing / classes
    losses = -_class_total(logs * target, weight, axis)
    return apply_reduction(losses, None, chosen, dtype)
