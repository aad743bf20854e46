"""Bessel functions."""

from __future__ import annotations

import math
from typing import Any

from tensorkit._backends.routines import special
from tensorkit._codegen import special as special_functions
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array
from tensorkit._dispatch.kinds.pointwise import pointwise
from tensorkit._dtypes.rules import REAL_TO_FLOAT
from tensorkit._ops.pointwise.special import SPECIAL
from tensorkit._ops.pointwise.tails import slope_of


def _over(values: Tensor[Any], input: Tensor[Any], sign: int, rate: int = 0) -> Tensor[Any]:
    """`values / input`, where `values` is J1 (`sign` -1) or I1 (1), times `exp(-rate * input)`."""
    is_small = input.abs() < 1e-3
    small: Tensor[Any] = input.where(is_small, 0)
    square: Tensor[Any] = small.square()
    series: Tensor[Any] = (square / 384 + sign / 16) * square + 0.5
    if rate:
        series = series * (small * -rate).exp()
    ratio: Tensor[Any] = series.where(is_small, values / input.where(~is_small, 1))
    return ratio


@pointwise(REAL_TO_FLOAT)
def i0(input: Array) -> Array:
    r"""The modified Bessel function of the first kind and order zero.

    .. math:: y = \sum_{k=0}^\infty \frac{(x / 2)^{2k}}{(k!)^2}

    >>> tk.i0(tk.tensor([0, 1, 2]))
    tensor([1.0000, 1.2661, 2.2796], dtype=float32)
    """
    return special("i0", input)


@pointwise(REAL_TO_FLOAT, SPECIAL)
def i1(input: Array) -> Array:
    r"""The modified Bessel function of the first kind and order one.

    .. math:: y = \sum_{k=0}^\infty \frac{(x / 2)^{2k+1}}{k! \, (k+1)!}

    >>> tk.special.i1(tk.tensor([0, 1, 2]))
    tensor([0.0000, 0.5652, 1.5906], dtype=float32)
    """
    return special("i1", input)


i0.derivative(
    input=lambda input: i1(input),
)
i1.derivative(
    input=lambda input, result: (i0(input) - _over(result, input, 1)).where(
        ~result.isinf(), math.inf
    ),
)
i0.expression(lambda input: special_functions.bessel(0, input))
i1.expression(lambda input: special_functions.bessel(1, input))


@pointwise(REAL_TO_FLOAT, SPECIAL)
def i0e(input: Array) -> Array:
    r"""The function :func:`i0`, scaled so that it does not overflow.

    .. math:: y = e^{-|x|} I_0(x)

    >>> tk.special.i0e(tk.tensor([0, 1, 1000]))
    tensor([1.0000, 0.4658, 0.0126], dtype=float32)
    """
    return special("i0e", input)


@pointwise(REAL_TO_FLOAT, SPECIAL)
def i1e(input: Array) -> Array:
    r"""The function :func:`special.i1`, scaled so that it does not overflow.

    .. math:: y = e^{-|x|} I_1(x)

    >>> tk.special.i1e(tk.tensor([0, 1, 1000]))
    tensor([0.0000, 0.2079, 0.0126], dtype=float32)
    """
    return special("i1e", input)


def _i1e_slope(size: Tensor[Any]) -> Tensor[Any]:
    values = i1e(size)
    slope: Tensor[Any] = i0e(size) - values - _over(values, size, 1, rate=1)
    return slope


i0e.derivative(
    input=lambda input: input.sgn() * slope_of("i0e", lambda x: i1e(x) - i0e(x), input.abs()),
)
i1e.derivative(
    input=lambda input: slope_of("i1e", _i1e_slope, input.abs()),
)
i0e.expression(lambda input: special_functions.scaled_bessel(0, input))
i1e.expression(lambda input: special_functions.scaled_bessel(1, input))


@pointwise(REAL_TO_FLOAT, SPECIAL)
def bessel_j0(input: Array) -> Array:
    r"""The Bessel function of the first kind and order zero.

    .. math:: y = \sum_{k=0}^\infty \frac{(-1)^k (x / 2)^{2k}}{(k!)^2}

    >>> tk.special.bessel_j0(tk.tensor([0, 1, 3]))
    tensor([ 1.0000,  0.7652, -0.2601], dtype=float32)
    """
    return special("j0", input)


@pointwise(REAL_TO_FLOAT, SPECIAL)
def bessel_j1(input: Array) -> Array:
    r"""The Bessel function of the first kind and order one.

    .. math:: y = \sum_{k=0}^\infty \frac{(-1)^k (x / 2)^{2k+1}}{k! \, (k+1)!}

    >>> tk.special.bessel_j1(tk.tensor([0, 1, 3]))
    tensor([0.0000, 0.4401, 0.3391], dtype=float32)
    """
    return special("j1", input)


bessel_j0.derivative(
    input=lambda input: -bessel_j1(input),
)
bessel_j1.derivative(
    input=lambda input, result: bessel_j0(input) - _over(result, input, -1),
)
