"""The losses that come from a distribution: of classes, counts or measurements."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np

from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import (
    Array,
    Operand,
    Out,
    Result,
    Scalar,
)
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.pointwise import pointwise
from tensorkit._dispatch.op import shape_rule
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.rules import FLOATING, REAL_TO_FLOAT
from tensorkit._errors import (
    ArgumentValueError,
)
from tensorkit._ops.nn.layer_activation import FUNCTIONAL
from tensorkit._ops.nn.losses import ALL_FLOATING, apply_reduction, legacy_reduction
from tensorkit._ops.precision import common_in_mode, resolve_dtype, to_dtype, to_opmath
from tensorkit._shapes.rules import losses as loss_shapes


@shape_rule(loss_shapes.of_errors)
@composite(ALL_FLOATING, FUNCTIONAL, fuses="without gradients")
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
@composite(REAL_TO_FLOAT, FUNCTIONAL, fuses="without gradients")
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
