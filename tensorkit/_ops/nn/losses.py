"""The losses of regression, and the reductions that all losses share."""

from __future__ import annotations

from typing import Annotated, Literal, overload

import numpy as np

from tensorkit._codegen import expressions as e
from tensorkit._core.flags import abandon_tape
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, Of, Operand, Result
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.pointwise import pointwise
from tensorkit._dispatch.op import shape_rule
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import DType
from tensorkit._dtypes.rule import Rule
from tensorkit._dtypes.rules import FLOATING, MAGNITUDE
from tensorkit._errors import ArgumentValueError, warn
from tensorkit._ops.nn.layer_activation import FUNCTIONAL
from tensorkit._ops.precision import resolve_dtype, to_dtype, to_opmath
from tensorkit._shapes.rules import losses as loss_shapes

ALL_FLOATING = FLOATING._replace(each=d.Floating)
_DISTANCE = MAGNITUDE._replace(each=d.Number)


def legacy_reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """The reduction, which the two older flags overrule."""
    if size_average is None and reduce is None:
        return reduction
    return "none" if reduce is False else "sum" if size_average is False else "mean"


def apply_reduction(
    losses: Operand, weight: Operand | None, reduction: str, dtype: DType
) -> Operand:
    if weight is not None:
        weight = to_dtype(weight, losses.dtype)
        losses = losses * weight
    if reduction == "mean":
        losses = losses.mean() if weight is None else losses.sum() / weight.sum()
    return to_dtype(losses.sum() if reduction == "sum" else losses, dtype)


def _differences(
    input: Operand, target: Operand, weight: Operand | None, compute: DType
) -> Operand:
    shape = tuple(input.shape)
    if weight is not None and weight.shape != shape:
        raise ArgumentValueError(f"needs a weight of shape {shape}, got {tuple(weight.shape)}")
    errors = to_opmath(input, compute) - to_opmath(target, compute)
    if target.shape != shape:
        abandon_tape()  # A plan would not warn again.
        warn(
            f"a loss broadcasts an input of shape {shape} against a target of shape "
            f"{tuple(target.shape)}; give them one shape"
        )
    return errors


def _errors(
    rule: Rule, input: Operand, target: Operand, weight: Operand | None
) -> tuple[Operand, DType]:
    """`input - target`, and the dtype of a loss on it."""
    if weight is None or isinstance(weight.dtype, d.Exact):
        compute, (dtype,) = resolve_dtype(rule, input, target)
    else:
        compute, (dtype,) = resolve_dtype(ALL_FLOATING, input, target, weight)
    return _differences(input, target, weight, compute), dtype


@overload
def mse_loss(
    input: Operand,
    target: Operand,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
    weight: Of[d.Exact] | None = None,
) -> Annotated[Tensor[Result], FLOATING]: ...
@overload
def mse_loss(
    input: Operand,
    target: Operand,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
    weight: Operand | None = None,
) -> Annotated[Tensor[Result], ALL_FLOATING]: ...
@shape_rule(loss_shapes.of_errors)
@composite(None, FUNCTIONAL, fuses="always")
def mse_loss(
    input: Operand,
    target: Operand,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
    weight: Operand | None = None,
) -> Tensor[Result]:
    r"""The squared error.

    .. math:: \ell_i = (x_i - t_i)^2

    :param target: What ``input`` should be. If its shape is another, they broadcast with a warning.
    :param weight: A weight for each element of ``input``. The mean divides by their sum.

    >>> tk.nn.functional.mse_loss(tk.tensor([1.0, 5.0]), tk.tensor([2.0, 2.0]))
    tensor(5., dtype=float32)
    """
    errors, dtype = _errors(FLOATING, input, target, weight)
    return apply_reduction(
        errors.square(), weight, legacy_reduction(size_average, reduce, reduction), dtype
    )


@overload
def l1_loss(
    input: Operand,
    target: Operand,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
    weight: Of[d.Exact] | None = None,
) -> Annotated[Tensor[Result], _DISTANCE]: ...
@overload
def l1_loss(
    input: Operand,
    target: Operand,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
    weight: Operand | None = None,
) -> Annotated[Tensor[Result], ALL_FLOATING]: ...
@shape_rule(loss_shapes.of_errors)
@composite(None, FUNCTIONAL, fuses="without gradients")
def l1_loss(
    input: Operand,
    target: Operand,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
    weight: Operand | None = None,
) -> Tensor[Result]:
    r"""The absolute error.

    .. math:: \ell_i = |x_i - t_i|

    :param target: What ``input`` should be. If its shape is another, they broadcast with a warning.
    :param weight: A weight for each element of ``input``. The mean divides by their sum.

    >>> tk.nn.functional.l1_loss(tk.tensor([1.0, 5.0]), tk.tensor([2.0, 2.0]))
    tensor(2., dtype=float32)
    """
    errors, dtype = _errors(_DISTANCE, input, target, weight)
    return apply_reduction(
        errors.abs(), weight, legacy_reduction(size_average, reduce, reduction), dtype
    )


@pointwise(FLOATING)
def _huber(input: Array, width: float, curvature: float, slope: float) -> Array:
    """A parabola within `width` of 0, which goes on as a straight line."""
    size = np.absolute(input)
    return np.where(size < width, 0.5 * curvature * size * size, slope * (size - 0.5 * width))


_huber.derivative(input=lambda input, curvature, slope: (input * curvature).clamp(-slope, slope))
_huber.expression(
    lambda input, width, curvature, slope: e.where(
        abs(input) < width, 0.5 * curvature * input * input, slope * (abs(input) - 0.5 * width)
    )
)


@shape_rule(loss_shapes.of_errors)
@composite(FLOATING, FUNCTIONAL, fuses="always")
def smooth_l1_loss(
    input: Operand,
    target: Operand,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
    beta: float = 1.0,
) -> Tensor[Result]:
    r"""The absolute error, with its corner rounded off by a parabola.

    .. math:: \ell_i = \begin{cases} (x_i - t_i)^2 / 2\beta & |x_i - t_i| < \beta \\
        |x_i - t_i| - \beta / 2 & \text{otherwise} \end{cases}

    :param target: What ``input`` should be. If its shape is another, they broadcast with a warning.
    :param beta: The error at which the parabola ends. 0 gives the absolute error.

    >>> tk.nn.functional.smooth_l1_loss(tk.tensor([0.5, 3.0]), tk.zeros(2), reduction="none")
    tensor([0.125, 2.500], dtype=float32)
    """
    if not beta >= 0:
        raise ArgumentValueError(f"needs a beta that is not negative, got {beta}")
    errors, dtype = _errors(FLOATING, input, target, None)
    losses = _huber(errors, beta, 1 / beta, 1.0) if beta else errors.abs()
    return apply_reduction(losses, None, legacy_reduction(size_average, reduce, reduction), dtype)


@overload
def huber_loss(
    input: Operand,
    target: Of[d.Real],
    reduction: Literal["none", "mean", "sum"] = "mean",
    delta: float = 1.0,
    weight: Operand | None = None,
) -> Annotated[Tensor[Result], ALL_FLOATING]: ...
@overload
def huber_loss(
    input: Operand,
    target: Of[d.Real],
    reduction: Literal["none", "mean", "sum"] = "mean",
    delta: float = 1.0,
    weight: Of[d.Exact] | None = None,
) -> Annotated[Tensor[Result], FLOATING]: ...
@shape_rule(loss_shapes.huber_loss)
@composite(None, FUNCTIONAL, fuses="always")
def huber_loss(
    input: Operand,
    target: Of[d.Real],
    reduction: Literal["none", "mean", "sum"] = "mean",
    delta: float = 1.0,
    weight: Operand | None = None,
) -> Tensor[Result]:
    r"""Half the squared error up to ``delta``, and beyond that a straight line.

    .. math:: \ell_i = \begin{cases} (x_i - t_i)^2 / 2 & |x_i - t_i| < \delta \\
        \delta \, (|x_i - t_i| - \delta / 2) & \text{otherwise} \end{cases}

    :param target: What ``input`` should be. If its shape is another, they broadcast with a warning.
    :param delta: The error at which the parabola ends.
    :param weight: A factor for each element of ``input``. The mean still divides by the count.

    >>> tk.nn.functional.huber_loss(tk.tensor([1.0, 5.0]), tk.zeros(2), "none", delta=2.0)
    tensor([0.5, 8.0], dtype=float32)
    """
    if not delta > 0:
        raise ArgumentValueError(f"needs a positive delta, got {delta}")
    is_promoted = weight is not None and not isinstance(weight.dtype, d.Exact)
    dtype = resolve_dtype(ALL_FLOATING, input, weight if is_promoted else None).compute
    losses = _huber(_differences(input, target, weight, dtype), delta, 1.0, delta)
    losses = losses if weight is None else losses * to_opmath(weight, dtype)
    return apply_reduction(losses, None, reduction, dtype)
