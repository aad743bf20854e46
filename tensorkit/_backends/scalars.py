"""Turns Python and NumPy scalars into values of a dtype."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import TypeAlias

import numpy as np

from tensorkit._backends.arrays import WIDENED, Array, cast, storage_of, upcast_half
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import DType
from tensorkit._dtypes.limits import finfo, iinfo
from tensorkit._dtypes.rule import ScalarPolicy
from tensorkit._dtypes.terms import ScalarKind
from tensorkit._errors import ScalarOverflowError

# To a checker `complex` also means bool, int and float.
Scalar: TypeAlias = complex | np.number | np.bool_
Converter: TypeAlias = Callable[[complex], Array]


def _scalar_kind(cls: type) -> ScalarKind | None:
    """The Python type that values of `cls` count as, or None if they are not scalars."""
    if issubclass(cls, bool | np.bool_):
        return bool
    if issubclass(cls, int | np.integer) and not issubclass(cls, np.timedelta64):
        return int
    if issubclass(cls, float | np.floating):
        return float
    return complex if issubclass(cls, complex | np.complexfloating) else None


# Not a decorator, as mypy doubts that a class is hashable.
scalar_kind: Callable[[type], ScalarKind | None] = cache(_scalar_kind)


def overflow(value: complex, dtype: DType) -> ScalarOverflowError:
    huge = isinstance(value, int) and value.bit_length() > 128
    shown = "an integer this large" if huge else repr(value)
    return ScalarOverflowError(f"cannot convert {shown} to {dtype._name} without overflow")


def _integer_converter(dtype: DType, limits: iinfo, checked: bool) -> Converter:
    make = storage_of(dtype).type
    smallest, largest, span = limits.min, limits.max, 1 << limits.bits
    if checked:
        # PyTorch lets -1 mean 255 for uint8.
        floor, ceiling = (smallest if dtype.is_signed else -largest), largest
    else:
        floor, ceiling = -(2**63), 2**64 - 1

    def convert(value: complex) -> Array:
        if not floor <= value.real <= ceiling:
            raise overflow(value, dtype if checked else d.int64)
        return make((int(value.real) - smallest) % span + smallest)

    return convert


def _inexact_converter(dtype: DType, largest: float, policy: ScalarPolicy) -> Converter:
    make = storage_of(WIDENED.get(dtype, dtype)).type
    checked, rounded = policy == "fit", dtype in WIDENED and policy != "wide"

    is_plain = isinstance(dtype, d.Floating) and not rounded
    smallest = -largest

    def convert(value: complex) -> Array:
        if is_plain and smallest <= value.real <= largest:
            return make(value)
        if checked and any(largest < abs(part) < math.inf for part in (value.real, value.imag)):
            raise overflow(value, dtype)
        try:
            scalar = make(value)
        except OverflowError:
            raise overflow(value, dtype) from None
        return upcast_half(cast(np.asarray(scalar), storage_of(dtype)))[()] if rounded else scalar

    return convert


@cache
def converter(dtype: DType, policy: ScalarPolicy) -> Converter:
    """A function from a Python scalar to the NumPy scalar that a kernel sees. Run it quietly."""
    if isinstance(dtype, d.Integer | d.WideUnsigned):
        return _integer_converter(dtype, iinfo(dtype), checked=policy in ("fit", "fit integers"))
    if isinstance(dtype, d.Inexact):
        return _inexact_converter(dtype, finfo(dtype).max, policy)
    if isinstance(dtype, d.Float8):  # PyTorch rounds every scalar to it, and refuses none.
        return _inexact_converter(dtype, finfo(dtype).max, "wrap")
    return np.bool_
