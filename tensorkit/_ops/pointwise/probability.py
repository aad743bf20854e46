"""The normal distribution's functions, and the terms of entropies."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorkit._backends.routines import special
from tensorkit._codegen import expressions as e
from tensorkit._codegen import special as special_functions
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, ArrayOrScalar
from tensorkit._dispatch.kinds.pointwise import pointwise
from tensorkit._dtypes.rules import REAL_TO_FLOAT
from tensorkit._ops.pointwise.special import SPECIAL
from tensorkit._ops.pointwise.tails import slope_of

_ROOT_TWO_PI = math.sqrt(2 * math.pi)


@pointwise(REAL_TO_FLOAT, SPECIAL)
def erfcx(input: Array) -> Array:
    r"""The function :func:`erfc`, scaled so that it does not underflow.

    .. math:: y = e^{x^2} \operatorname{erfc} x

    >>> tk.special.erfcx(tk.tensor([0, 1, 100]))
    tensor([1.0000, 0.4276, 0.0056], dtype=float32)
    """
    return special("erfcx", input)


erfcx.derivative(
    input=lambda input: slope_of(
        "erfcx", lambda x: 2 * x * erfcx(x) - 2 / math.sqrt(math.pi), input
    ),
)
erfcx.expression(lambda input: special_functions.erfcx(input))


@pointwise(REAL_TO_FLOAT, SPECIAL)
def ndtr(input: Array) -> Array:
    r"""The chance that a standard normal number is below each element.

    .. math:: y = \Phi(x) = \frac{1}{\sqrt{2 \pi}} \int_{-\infty}^x e^{-t^2 / 2} dt

    >>> tk.special.ndtr(tk.tensor([-1.0, 0.0, 1.96]))
    tensor([0.1587, 0.5000, 0.9750], dtype=float32)
    """
    return special("ndtr", input)


ndtr.derivative(
    input=lambda input: (input.square() * -0.5).exp() / _ROOT_TWO_PI,
)
ndtr.expression(lambda input: special_functions.normal_tail(-input))


@pointwise(REAL_TO_FLOAT, SPECIAL)
def log_ndtr(input: Array) -> Array:
    r"""The logarithm of :func:`special.ndtr`, accurate in both tails.

    .. math:: y = \ln \Phi(x)

    >>> tk.special.log_ndtr(tk.tensor([-20.0, 0.0]))
    tensor([-203.9172,   -0.6931], dtype=float32)
    """
    return special("log_ndtr", input)


def _log_ndtr_slope(input: Tensor[Any], result: Tensor[Any]) -> Tensor[Any]:
    # On the left, the logarithms of the density and of the chance would cancel.
    is_left = input < 0
    left: Tensor[Any] = (2 / _ROOT_TWO_PI) / erfcx(input.where(is_left, 0) * -math.sqrt(0.5))
    right: Tensor[Any] = (input.square() * -0.5 - result).where(~is_left, 0).exp() / _ROOT_TWO_PI
    slope: Tensor[Any] = left.where(is_left, right)
    return slope


log_ndtr.derivative(
    input=_log_ndtr_slope,
)
log_ndtr.expression(lambda input: special_functions.log_normal_tail(-input))


@pointwise(REAL_TO_FLOAT, SPECIAL)
def ndtri(input: Array) -> Array:
    r"""The inverse of :func:`special.ndtr`: the quantiles of the standard normal distribution.

    .. math:: \Phi(y) = x

    >>> tk.special.ndtri(tk.tensor([0.0, 0.5, 0.975]))
    tensor([-inf, 0.00, 1.96], dtype=float32)
    """
    return special("ndtri", input)


ndtri.derivative(
    input=lambda result: (result.square() * 0.5).exp() * _ROOT_TWO_PI,
)


@pointwise(REAL_TO_FLOAT, SPECIAL)
def entr(input: Array) -> Array:
    r"""What each probability adds to an entropy. It is 0 at zero, and minus infinity below.

    .. math:: y = -x \ln x

    >>> tk.special.entr(tk.tensor([-1.0, 0.0, 0.5]))
    tensor([  -inf, 0.0000, 0.3466], dtype=float32)
    """
    return np.where(input < 0, -np.inf, np.where(input == 0, 0, -input * np.log(input)))


entr.derivative(
    input=lambda input: -1 - input.log(),
)
entr.expression(
    lambda input: e.where(
        input < 0, -math.inf, e.where(input.eq(0), 0, -input * e.call("log", input))
    )
)


@pointwise(REAL_TO_FLOAT, SPECIAL)
def xlog1py(input: ArrayOrScalar, other: ArrayOrScalar) -> Array:
    r"""Multiply by :func:`log1p`, taking 0 times the logarithm of 0 as 0.

    .. math:: y = \text{input} \cdot \ln (1 + \text{other})

    >>> tk.special.xlog1py(tk.tensor([0.0, 2.0]), tk.tensor([-1.0, 2.0]))
    tensor([0.0000, 2.1972], dtype=float32)
    """
    return np.where((input == 0) & (other == other), 0, input * np.log1p(other))


xlog1py.derivative(
    input=lambda input, other: other.where((input != 0) | ~(other <= -1), 0).log1p(),
    other=lambda input, other: input / (other + 1),
)
xlog1py.expression(
    lambda input, other: e.where(input.eq(0) & ~e.is_nan(other), 0, input * e.call("log1p", other))
)
