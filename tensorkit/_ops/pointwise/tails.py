"""Derivatives by asymptotic series, for functions whose usual formula cancels far from zero."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array
from tensorkit._dispatch.kinds.pointwise import pointwise
from tensorkit._dtypes.rules import FLOATING

_TERMS = 14


class _Series(NamedTuple):
    """`first / x**power + ...`. The powers fall by `step`, and `ratio(k)` leads to term k."""

    first: float
    power: float
    step: int
    ratio: Callable[[int], float]
    # From here on, `_TERMS` terms reach double precision.
    start: float


def _scaled_bessel(order: int) -> _Series:
    first = 1 / math.sqrt(2 * math.pi)
    return _Series(first, 0.5, 1, lambda k: ((2 * k - 1) ** 2 - 4 * order**2) / (8 * k), 40)


_SERIES = {
    "erfcx": _Series(1 / math.sqrt(math.pi), 1, 2, lambda k: 0.5 - k, 12),
    "i0e": _scaled_bessel(0),
    "i1e": _scaled_bessel(1),
}


@cache
def _coefficients(name: str, order: int) -> tuple[float, ...]:
    first, power, step, ratio, _ = _SERIES[name]
    return tuple(
        first
        * math.prod(map(ratio, range(1, k + 1)))
        * math.prod(-(power + k * step + n) for n in range(order))
        for k in range(_TERMS)
    )


@pointwise(FLOATING)
def _tail(input: Array, name: str, order: int) -> Array:
    series = _SERIES[name]
    small = 1 / (input if series.step == 1 else np.square(input))
    *earlier, last = _coefficients(name, order)
    total = small * last
    for coefficient in earlier[:0:-1]:
        total = (total + coefficient) * small
    return (total + earlier[0]) * np.power(input, -(series.power + order))


_tail.derivative(
    input=lambda input, name, order: _tail(input, name, order + 1),
)


def slope_of(
    name: Literal["erfcx", "i0e", "i1e"],
    formula: Callable[[Tensor[Any]], Tensor[Any]],
    input: Tensor[Any],
) -> Tensor[Any]:
    """The derivative: `formula` in double precision, and the series where `input` is large."""
    start = _SERIES[name].start
    is_far = input > start
    near = formula(input.where(~is_far, start).double()).to(input.dtype)
    return _tail(input.where(is_far, start), name, 1).where(is_far, near)
