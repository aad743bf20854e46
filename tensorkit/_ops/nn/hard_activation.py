"""The activation functions that are made of straight or parabolic pieces."""

from __future__ import annotations

import numpy as np

from tensorkit._codegen import expressions as e
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import (
    Array,
    Constant,
    Fill,
    Operand,
    Out,
    Result,
    Weight,
)
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.pointwise import pointwise
from tensorkit._dispatch.op import shape_rule
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.limits import finfo
from tensorkit._dtypes.rules import FLOATING, REAL_NUMBER
from tensorkit._errors import ArgumentValueError, OpError
from tensorkit._ops.nn.layer_activation import FUNCTIONAL, FUNCTIONAL_WITH_OUT, in_place_target
from tensorkit._shapes.checks import like_input


@pointwise(REAL_NUMBER)
def _hardtanh(input: Array, low: Fill, high: Fill, *, out: Out = None) -> Array:
    return np.minimum(np.maximum(input, low), high, out=out)


# Unlike that of `clamp`, it is 0 at the bounds.
_hardtanh.derivative(input=lambda input, low, high: (input > low) & (input < high))
_hardtanh.expression(lambda input, low, high: e.minimum(e.maximum(input, low), high))


@shape_rule(like_input)
@composite(REAL_NUMBER, FUNCTIONAL)
def hardtanh(
    input: Operand, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor[Result]:
    r"""Hold each element between two bounds, at which the gradient is 0.

    .. math:: y = \min(\max(x, a), b)

    :param min_val: The lower bound :math:`a`. For integers it rounds toward zero.
    :param max_val: The upper bound :math:`b`, likewise.

    >>> tk.nn.functional.hardtanh(tk.tensor([-2.0, 0.5, 3.0]))
    tensor([-1.0,  0.5,  1.0], dtype=float32)
    """
    if min_val > max_val:
        raise ArgumentValueError(f"needs min_val up to max_val, got {min_val} and {max_val}")
    if input.dtype is d.uint8 and min_val <= -1:
        raise OpError(f"needs bounds that are not negative for uint8, got {min_val}")
    return _hardtanh(input, min_val, max_val, out=in_place_target(input, inplace))


@shape_rule(like_input)
@composite(REAL_NUMBER, FUNCTIONAL, mutates=True)
def hardtanh_(input: Operand, min_val: float = -1.0, max_val: float = 1.0) -> Tensor[Result]:
    """The in-place form of :func:`nn.functional.hardtanh`.

    :param min_val: The lower bound.
    :param max_val: The upper bound.

    >>> tk.nn.functional.hardtanh_(tk.tensor([-2.0, 0.5, 3.0]))
    tensor([-1.0,  0.5,  1.0], dtype=float32)
    """
    return hardtanh(input, min_val, max_val, inplace=True)


@shape_rule(like_input)
@composite(REAL_NUMBER, FUNCTIONAL)
def relu6(input: Operand, inplace: bool = False) -> Tensor[Result]:
    r"""Hold each element between 0 and 6.

    .. math:: y = \min(\max(x, 0), 6)

    >>> tk.nn.functional.relu6(tk.tensor([-2.0, 3.0, 9.0]))
    tensor([0., 3., 6.], dtype=float32)
    """
    return hardtanh(input, 0, 6, inplace)


def _ramp(input: Array) -> Array:
    return np.minimum(np.maximum(input + 3, 0), 6)


def _ramp_of_element(input: e.Expr) -> e.Expr:
    return e.minimum(e.maximum(input + 3, 0), 6)


@pointwise(FLOATING)
def _hardsigmoid(input: Array, *, out: Out = None) -> Array:
    return np.divide(_ramp(input), 6, out=out)


# PyTorch's sixth is that of float32 in every dtype.
_SIXTH = float(np.float32(1 / 6))
_hardsigmoid.derivative(input=lambda grad, input: (grad * _SIXTH).where(input.abs() < 3, 0))
_hardsigmoid.expression(lambda input: _ramp_of_element(input) / 6)


@shape_rule(like_input)
@composite(FLOATING, FUNCTIONAL)
def hardsigmoid(input: Operand, inplace: bool = False) -> Tensor[Result]:
    r"""A cheap likeness of :func:`sigmoid`: a straight line from 0 at -3 to 1 at 3.

    .. math:: y = \frac{\min(\max(x + 3, 0), 6)}{6}

    >>> tk.nn.functional.hardsigmoid(tk.tensor([-4.0, 0.0, 4.0]))
    tensor([0.0, 0.5, 1.0], dtype=float32)
    """
    return _hardsigmoid(input, out=in_place_target(input, inplace))


@pointwise(FLOATING)
def _hardswish(input: Array, *, out: Out = None) -> Array:
    return np.divide(input * _ramp(input), 6, out=out)


_hardswish.derivative(
    input=lambda input: (input / 3 + 0.5).masked_fill(input <= -3, 0).masked_fill(input >= 3, 1)
)
_hardswish.expression(lambda input: input * _ramp_of_element(input) / 6)


@shape_rule(like_input)
@composite(FLOATING, FUNCTIONAL)
def hardswish(input: Operand, inplace: bool = False) -> Tensor[Result]:
    r"""Weight each element by its own :func:`nn.functional.hardsigmoid`.

    .. math:: y = x \, \frac{\min(\max(x + 3, 0), 6)}{6}

    >>> tk.nn.functional.hardswish(tk.tensor([1.5, 4.0]))
    tensor([1.125, 4.000], dtype=float32)
    """
    return _hardswish(input, out=in_place_target(input, inplace))


@pointwise(REAL_NUMBER)
def _threshold(input: Array, threshold: Weight, value: Weight) -> Array:
    return np.where(input <= threshold, value, input)


_threshold.derivative(input=lambda input, threshold: ~(input <= threshold))
_threshold.expression(lambda input, threshold, value: e.where(input <= threshold, value, input))


@shape_rule(like_input)
@composite(REAL_NUMBER, FUNCTIONAL)
def threshold(
    input: Operand, threshold: Constant, value: Constant, inplace: bool = False
) -> Tensor[Result]:
    r"""Replace the elements that are not above a threshold.

    .. math:: y = \begin{cases} v & x \le t \\ x & \text{otherwise} \end{cases}

    :param threshold: The largest element :math:`t` that is replaced.
    :param value: What replaces it. For integers, both round toward zero.

    >>> tk.nn.functional.threshold(tk.tensor([1.0, 2.0]), 1.0, -9.0)
    tensor([-9.,  2.], dtype=float32)
    """
    return _threshold(input, threshold, value, out=in_place_target(input, inplace))


@shape_rule(like_input)
@composite(REAL_NUMBER, FUNCTIONAL, mutates=True)
def threshold_(input: Operand, threshold: Constant, value: Constant) -> Tensor[Result]:
    """The in-place form of :func:`nn.functional.threshold`.

    :param threshold: The largest element that is replaced.
    :param value: What replaces it.

    >>> tk.nn.functional.threshold_(tk.tensor([1.0, 2.0]), 1.0, -9.0)
    tensor([-9.,  2.], dtype=float32)
    """
    return _threshold(input, threshold, value, out=in_place_target(input, True))


@pointwise(FLOATING, FUNCTIONAL_WITH_OUT)
def hardshrink(input: Array, lambd: float = 0.5) -> Array:
    r"""Replace the elements near zero with zero.

    .. math:: y = \begin{cases} 0 & |x| \le \lambda \\ x & \text{otherwise} \end{cases}

    :param lambd: How near.

    >>> tk.nn.functional.hardshrink(tk.tensor([-2.0, 0.5, 1.0]))
    tensor([-2.,  0.,  1.], dtype=float32)
    """
    return np.where(np.absolute(input) <= lambd, 0, input)


hardshrink.derivative(input=lambda input, lambd: input.abs() > lambd)
hardshrink.expression(lambda input, lambd: e.where(abs(input) <= lambd, 0, input))


@pointwise(FLOATING)
def _softshrink(input: Array, lambd: float, *, out: Out = None) -> Array:
    return np.subtract(input, np.minimum(np.maximum(input, -lambd), lambd), out=out)


_softshrink.derivative(input=lambda input, lambd: input.abs() > lambd)
_softshrink.expression(lambda input, lambd: input - e.minimum(e.maximum(input, -lambd), lambd))


@shape_rule(like_input)
@composite(FLOATING, FUNCTIONAL_WITH_OUT)
def softshrink(input: Operand, lambd: float = 0.5) -> Tensor[Result]:
    r"""Move each element toward zero by a fixed amount, and no further than zero.

    .. math:: y = \operatorname{sign}(x) \max(|x| - \lambda, 0)

    :param lambd: The amount.

    >>> tk.nn.functional.softshrink(tk.tensor([-2.0, 0.25, 1.0]))
    tensor([-1.5,  0.0,  0.5], dtype=float32)
    """
    largest = finfo(input.dtype).max
    if not 0 <= lambd <= largest:
        raise ArgumentValueError(f"needs a lambd from 0 to {largest:g}, got {lambd}")
    return _softshrink(input, lambd)
