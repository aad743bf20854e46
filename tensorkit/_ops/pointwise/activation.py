"""Activation functions."""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np

from tensorkit._backends.routines import quotient, reciprocal_of, special
from tensorkit._codegen import expressions as e
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import (
    Array,
    Operand,
    Out,
    Result,
)
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.pointwise import pointwise
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.writes import Destination
from tensorkit._dtypes.rules import (
    FLOATING,
    INEXACT,
    REAL_NUMBER,
    REAL_TO_FLOAT,
    TO_FLOAT,
)
from tensorkit._kernels.zeros import relu_array
from tensorkit._shapes.checks import like_input


@pointwise(REAL_NUMBER, Public(Form.PLAIN | Form.IN_PLACE | Form.IN_PLACE_FUNCTION))
def relu(input: Array, *, out: Out = None) -> Array:
    r"""Replace negative elements with zero.

    .. math:: y = \max(x, 0)

    >>> tk.relu(tk.tensor([-2.0, 0.0, 3.0]))
    tensor([0., 0., 3.], dtype=float32)
    """
    return relu_array(input, out)


relu.derivative(
    input=lambda result: result != 0,
)
relu.expression(lambda input: e.maximum(input, 0))


@pointwise(TO_FLOAT)
def sigmoid(input: Array, *, out: Out = None) -> Array:
    r"""The logistic function, which squeezes the real line between 0 and 1.

    .. math:: y = \frac{1}{1 + e^{-x}}

    >>> tk.sigmoid(tk.tensor([-2.0, 0.0, 2.0]))
    tensor([0.1192, 0.5000, 0.8808], dtype=float32)
    """
    return reciprocal_of(1 + np.exp(-input), out)


sigmoid.derivative(
    input=lambda result: result * (1 - result),
)
sigmoid.expression(lambda input: e.sigmoid(input))


@pointwise(REAL_TO_FLOAT)
def logit(input: Array, eps: float | None = None, *, out: Out = None) -> Array:
    r"""The log-odds of each probability: the inverse of :func:`sigmoid`.

    .. math:: y = \ln \frac{x}{1 - x}

    :param eps: If given, inputs are first held between ``eps`` and ``1 - eps``.

    >>> tk.logit(tk.tensor([0.0, 0.5, 0.9]), eps=0.01)
    tensor([-4.5951,  0.0000,  2.1972], dtype=float32)
    """
    if eps is not None and eps >= 0:
        input = np.where(input < eps, eps, np.minimum(input, 1 - input.dtype.type(eps)))
    return np.log(input / (1 - input), out=out)


def _logit_slope(input: Operand, eps: float | None) -> Operand:
    is_clamped = eps is not None and eps >= 0
    margin = (eps or 0.0) * is_clamped
    is_inside = (input >= margin) & (input <= 1 - margin)
    inside = input.where(is_inside, 0.5)  # Or the next derivative would divide by zero outside.
    slope: Operand = 1 / (inside * (1 - inside))
    return slope.where(is_inside, 0 if is_clamped else math.nan)


logit.derivative(
    input=_logit_slope,
)


def _log_odds(input: e.Expr, eps: e.Expr | None) -> e.Expr:
    if eps is not None:
        input = e.where(eps >= 0, e.where(input < eps, eps, e.minimum(input, 1 - eps)), input)
    return e.call("log", input / (1 - input))


logit.expression(_log_odds)


@pointwise(INEXACT)
def _silu(input: Array, *, out: Out = None) -> Array:
    return quotient(input, 1 + np.exp(-input), out)


def _silu_slope(input: Operand) -> Operand:
    gate = input.sigmoid()
    return gate * (1 + input * (1 - gate))


_silu.derivative(input=_silu_slope)
_silu.expression(lambda input: input * e.sigmoid(input))


@shape_rule(like_input)
@composite(INEXACT, Public(Form.FUNCTION, module="nn.functional"))
def silu(input: Operand, inplace: bool = False) -> Tensor[Result]:
    r"""Weight each element by its own :func:`sigmoid`. Also called swish.

    .. math:: y = \frac{x}{1 + e^{-x}}

    >>> tk.nn.functional.silu(tk.tensor([-1.0, 0.0, 2.0]))
    tensor([-0.2689,  0.0000,  1.7616], dtype=float32)
    """
    return _silu(input, out=Destination(input, in_place=True) if inplace else None)


@pointwise(FLOATING, Public(Form.FUNCTION | Form.OUT | Form.EXACT_TARGET, module="nn.functional"))
def gelu(input: Array, approximate: Literal["none", "tanh"] = "none", *, out: Out = None) -> Array:
    r"""Weight each element by the normal distribution's cumulative probability at it.

    .. math:: y = \frac{x}{2} \left(1 + \operatorname{erf} \frac{x}{\sqrt{2}}\right)

    :param approximate: ``"tanh"`` replaces the error function with
        :math:`\tanh(\sqrt{2 / \pi} (x + 0.044715 x^3))`.

    >>> tk.nn.functional.gelu(tk.tensor([-1.0, 0.0, 2.0]))
    tensor([-0.1587,  0.0000,  1.9545], dtype=float32)
    """
    if approximate == "tanh":
        gate = np.tanh(math.sqrt(2 / math.pi) * (input + 0.044715 * np.square(input) * input))
    else:
        gate = special("erf", input * math.sqrt(0.5))
    return np.multiply(0.5 * input, 1 + gate, out=out)


def _gelu_slope(input: Operand, approximate: str) -> Any:
    if approximate == "tanh":
        scale = math.sqrt(2 / math.pi)
        gate = (scale * (input + 0.044715 * input.square() * input)).tanh()
        density = 0.5 * scale * (1 - gate.square()) * (1 + 3 * 0.044715 * input.square())
    else:
        gate = (input * math.sqrt(0.5)).erf()
        density = (-0.5 * input.square()).exp() / math.sqrt(2 * math.pi)
    return 0.5 * (1 + gate) + input * density


gelu.derivative(
    input=_gelu_slope,
)


def _gelu_of_element(input: e.Expr, approximate: str) -> e.Expr:
    if approximate == "tanh":  # (1 + tanh(u)) / 2 is the sigmoid of 2u, which cancels nowhere.
        return input * e.sigmoid(
            math.sqrt(8 / math.pi) * (input + 0.044715 * input * input * input)
        )
    return 0.5 * input * (1 + e.call("erf", input * math.sqrt(0.5)))


gelu.expression(_gelu_of_element)
