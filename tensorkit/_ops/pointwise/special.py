"""Special functions."""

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
from tensorkit._dispatch.op import Form, Public
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.rules import (
    FLOATING,
    REAL_TO_FLOAT,
)
from tensorkit._errors import ArgumentValueError

SPECIAL = Public(Form.FUNCTION | Form.OUT, module="special")
# `mvlgamma` makes a pass over its input for each dimension.
_MOST_DIMENSIONS = 100_000
# Up to this many, one loop does them all.
_MOST_UNROLLED = 8
# Up to this many elements, another pass over them costs next to nothing.
_FEW = 1024


@pointwise(REAL_TO_FLOAT)
def erf(input: Array) -> Array:
    r"""The error function.

    .. math:: y = \frac{2}{\sqrt{\pi}} \int_0^x e^{-t^2} dt

    >>> tk.erf(tk.tensor([-1.0, 0.0, 0.5]))
    tensor([-0.8427,  0.0000,  0.5205], dtype=float32)
    """
    return special("erf", input)


erf.derivative(
    input=lambda input: (-input.square()).exp() * (2 / math.sqrt(math.pi)),
)
erf.expression(lambda input: e.call("erf", input))


@pointwise(REAL_TO_FLOAT)
def erfc(input: Array) -> Array:
    r"""One minus :func:`erf`, accurate for large inputs.

    .. math:: y = \frac{2}{\sqrt{\pi}} \int_x^\infty e^{-t^2} dt

    >>> tk.erfc(tk.tensor([-1.0, 0.0, 0.5]))
    tensor([1.8427, 1.0000, 0.4795], dtype=float32)
    """
    return special("erfc", input)


erfc.derivative(
    input=lambda input: (-input.square()).exp() * (-2 / math.sqrt(math.pi)),
)
erfc.expression(lambda input: e.call("erfc", input))


@pointwise(REAL_TO_FLOAT, Public(Form.WITH_IN_PLACE))
def erfinv(input: Array) -> Array:
    r"""The inverse of :func:`erf`, from -1 to 1.

    .. math:: \operatorname{erf} y = x

    >>> tk.erfinv(tk.tensor([0.0, 0.5, 1.0]))
    tensor([0.0000, 0.4769,    inf], dtype=float32)
    """
    if input.size <= _FEW:  # SciPy takes microseconds over each element outside the domain.
        input = np.where(np.absolute(input) > 1, np.nan, input)
    return np.copysign(special("erfinv", input), input)


erfinv.derivative(
    input=lambda result: result.square().exp() * (math.sqrt(math.pi) / 2),
)
erfinv.expression(lambda input: special_functions.erfinv(input))


def _log_gamma(values: Array) -> Array:
    return np.where(np.isinf(values), np.inf, special("gammaln", values))


@pointwise(REAL_TO_FLOAT, Public(Form.WITH_IN_PLACE))
def lgamma(input: Array) -> Array:
    r"""The logarithm of the size of the gamma function.

    .. math:: y = \ln |\Gamma(x)|

    >>> tk.lgamma(tk.tensor([0.5, 1.0, 4.0]))
    tensor([0.5724, 0.0000, 1.7918], dtype=float32)
    """
    return _log_gamma(input)


lgamma.derivative(
    input=lambda input: input.digamma(),
)
lgamma.expression(lambda input: special_functions.log_gamma(special_functions.in_double(input)))


@pointwise(REAL_TO_FLOAT, Public(Form.WITH_IN_PLACE))
def digamma(input: Array) -> Array:
    r"""The derivative of :func:`lgamma`.

    .. math:: y = \frac{\Gamma'(x)}{\Gamma(x)}

    >>> tk.digamma(tk.tensor([0.5, 1.0, 4.0]))
    tensor([-1.9635, -0.5772,  1.2561], dtype=float32)
    """
    return special("digamma", input)


digamma.derivative(
    input=lambda input: input.polygamma(1),
)
digamma.expression(lambda input: special_functions.polygamma(0, input))


@pointwise(REAL_TO_FLOAT, Public(Form.WITH_IN_PLACE))
def polygamma(n: int, input: Array) -> Array:
    r"""A derivative of :func:`digamma`.

    .. math:: y = \frac{d^{n+1}}{dx^{n+1}} \ln \Gamma(x)

    :param n: Which derivative; 0 is :func:`digamma` itself.

    >>> tk.polygamma(1, tk.tensor([0.5, 1.0]))
    tensor([4.9348, 1.6449], dtype=float32)
    """
    if n < 0:
        raise ArgumentValueError(f"needs an n of at least 0, got {n}")
    if n == 0:
        return special("digamma", input)
    order = np.float64(n + 1)
    series = special("zeta", order, input.astype(np.float64))
    return (series if n % 2 else -series) * special("gamma", order)


polygamma.derivative(
    input=lambda input, n: input.polygamma(n + 1),
)
polygamma.expression(lambda n, input: special_functions.polygamma(n, input))


@pointwise(REAL_TO_FLOAT._replace(common=d.RealNumber), Public(Form.WITH_IN_PLACE))
def mvlgamma(input: Array, p: int) -> Array:
    r"""The logarithm of the multivariate gamma function.

    .. math:: y = \frac{p (p - 1)}{4} \ln \pi + \sum_{j=0}^{p-1} \ln \Gamma(x - j / 2)

    :param p: The number of dimensions, up to 100,000. Elements should exceed ``(p - 1) / 2``.

    >>> tk.mvlgamma(tk.tensor([1.5, 3.0]), 2)
    tensor([0.4516, 1.5502], dtype=float32)
    """
    if not 1 <= p <= _MOST_DIMENSIONS:
        raise ArgumentValueError(f"needs a p from 1 to {_MOST_DIMENSIONS:,}, got {p}")
    return sum(_log_gamma(input - j / 2) for j in range(p)) + p * (p - 1) / 4 * math.log(math.pi)


mvlgamma.derivative(
    input=lambda input, p: sum((input - j / 2).digamma() for j in range(p)),
)


def _multivariate_element(input: e.Expr, p: int) -> e.Expr:
    if not 1 <= p <= _MOST_UNROLLED:
        raise e.Inexpressible
    terms = [
        special_functions.log_gamma(special_functions.in_double(input - j / 2)) for j in range(p)
    ]
    return sum(terms[1:], terms[0]) + p * (p - 1) / 4 * math.log(math.pi)


mvlgamma.expression(_multivariate_element)


@pointwise(FLOATING, Public(Form.WITH_IN_PLACE))
def igamma(input: Array, other: Array) -> Array:
    r"""The regularised lower incomplete gamma function.

    .. math:: y = \frac{1}{\Gamma(a)} \int_0^b t^{a-1} e^{-t} dt

    :param input: The shape :math:`a`.
    :param other: The limit :math:`b`.

    >>> tk.igamma(tk.tensor([1.0, 4.0]), tk.tensor([1.0, 3.0]))
    tensor([0.6321, 0.3528], dtype=float32)
    """
    return special("gammainc", input, other)


def _gamma_density(input: Tensor[Any], other: Tensor[Any]) -> Tensor[Any]:
    exponent: Tensor[Any] = (input - 1) * other.log() - other - input.lgamma()
    return exponent.exp()


igamma.derivative(
    input=None,
    other=_gamma_density,
)


@pointwise(FLOATING, Public(Form.WITH_IN_PLACE))
def igammac(input: Array, other: Array) -> Array:
    r"""One minus :func:`igamma`, accurate in the tail.

    .. math:: y = \frac{1}{\Gamma(a)} \int_b^\infty t^{a-1} e^{-t} dt

    :param input: The shape :math:`a`.
    :param other: The limit :math:`b`.

    >>> tk.igammac(tk.tensor([1.0, 4.0]), tk.tensor([1.0, 3.0]))
    tensor([0.3679, 0.6472], dtype=float32)
    """
    if input.itemsize > 4:
        return special("gammaincc", input, other)
    # Outside the tail 64 bits have digits to spare, and SciPy's own series there is very slow.
    rest = 1 - special("gammainc", input.astype(np.float64), other.astype(np.float64))
    tail = special("gammaincc", input, np.where(rest < 1e-4, other, 0))
    return np.where(rest < 1e-4, tail, rest)


igammac.derivative(
    input=None,
    other=lambda input, other: -_gamma_density(input, other),
)


@pointwise(REAL_TO_FLOAT, SPECIAL)
def zeta(input: ArrayOrScalar, other: ArrayOrScalar) -> Array:
    r"""The Hurwitz zeta function. With 1 for ``other`` it is Riemann's.

    .. math:: y = \sum_{k=0}^\infty \frac{1}{(k + q)^x}

    :param input: The exponent :math:`x`. Below 1 the result is NaN.
    :param other: The offset :math:`q`.

    >>> tk.special.zeta(tk.tensor([2.0, 4.0]), 1)
    tensor([1.6449, 1.0823], dtype=float32)
    """
    series = special("zeta", input, other)
    # Where every term underflows, the sum's correction terms overflow to NaN.
    return np.where(np.isnan(series) & (input > 1) & (other > 1), 0, series)


zeta.derivative(
    input=None,
    other=lambda input, other: -input * zeta(input + 1, other),
)
