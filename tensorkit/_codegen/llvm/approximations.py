"""Transcendental functions as plain arithmetic, for a processor whose own take one value at a time.

Each is within 4 ULP in float32 and float64. `tests/generated/test_accuracy.py` measures that.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from tensorkit._codegen.expressions import Expr, bits, cast, constant, fma, maximum, minimum, where
from tensorkit._codegen.llvm import coefficients
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import DType

_LN2 = Fraction("0.69314718055994530941723212145817656807550013436025525412068")
_HALF_PI = Fraction("1.57079632679489661923132169163975144209858469968755291048747")


class _Format(NamedTuple):
    integer: DType
    fraction: int  # Its number of bits.
    bias: int
    # `exp` is 0 below the first and infinite above the second.
    exp_range: tuple[float, float]
    erf_is_one: float
    # Up to this angle, three pieces of pi leave enough digits.
    tame_angle: float


_FORMATS = {
    32: _Format(d.int32, 23, 127, (-104.5, 89.0), 4.0, 2.0**15),
    64: _Format(d.int64, 52, 1023, (-746.0, 710.0), 6.0, 2.0**30),
}


def _pieces(value: Fraction, width: int, count: int) -> list[float]:
    """Floats of this width that add up to `value`, each refining the last."""
    found = []
    for _ in range(count):
        piece = float(value)
        found.append(struct.unpack("f", struct.pack("f", piece))[0] if width == 32 else piece)
        value -= Fraction(found[-1])
    return found


def _polynomial(x: Expr, table: Mapping[int, Sequence[float]]) -> Expr:
    *lower, highest = table[x.width]
    result = constant(highest, x.dtype)
    for coefficient in reversed(lower):
        result = fma(result, x, coefficient)
    return result


def _raw(x: Expr) -> Expr:
    return bits(x, _FORMATS[x.width].integer)


def _sign_bit(raw: Expr) -> Expr:
    return raw & -(1 << raw.width - 1)


def _with_sign_of(x: Expr, size: Expr) -> Expr:
    return bits(_raw(abs(size)) | _sign_bit(_raw(x)), x.dtype)


def _reduce_range(x: Expr, period: Fraction, pieces: int) -> tuple[Expr, Expr]:
    """The nearest whole number of periods, in the low bits of an integer, and the rest."""
    rounder = 1.5 * 2.0 ** _FORMATS[x.width].fraction  # Adding it pushes the fraction out.
    shifted = fma(x, float(1 / period), rounder)
    periods = shifted - rounder
    for piece in _pieces(period, x.width, pieces):
        x = fma(periods, -piece, x)
    return _raw(shifted), x


def _two_to(power: Expr, dtype: DType) -> Expr:
    """Only the low bits of `power` count."""
    form = _FORMATS[power.width]
    return bits((power << form.fraction) + (form.bias << form.fraction), dtype)


def _near_one(rest: Expr) -> Expr:
    return fma(fma(_polynomial(rest, coefficients.EXP), rest, 1), rest, 1)


def _times_two_to(power: Expr, x: Expr) -> Expr:
    # In two halves, as the whole factor may be out of range where the product is not.
    half = power >> 1
    return x * _two_to(half, x.dtype) * _two_to(power - half, x.dtype)


def _exp(x: Expr) -> Expr:
    low, high = _FORMATS[x.width].exp_range
    power, rest = _reduce_range(minimum(maximum(x, low), high), _LN2, 2)
    return _times_two_to(power, _near_one(rest))


def _exp_of_negative(x: Expr) -> Expr:
    """For a softmax, where `x` is at most 0. A subnormal result is 0, as those are slow."""
    least = (2 - _FORMATS[x.width].bias) * math.log(2)
    power, rest = _reduce_range(maximum(x, least), _LN2, 2)
    return where(x < least, 0, _near_one(rest) * _two_to(power, x.dtype))


def _exp2(x: Expr) -> Expr:
    low, high = (limit / math.log(2) for limit in _FORMATS[x.width].exp_range)
    power, rest = _reduce_range(minimum(maximum(x, low), high), Fraction(1), 1)
    return _times_two_to(power, _near_one(rest * math.log(2)))


def _tame_expm1(x: Expr) -> Expr:
    """For an `x` whose exponential is a normal number."""
    power, rest = _reduce_range(x, _LN2, 2)
    scale = _two_to(power, x.dtype)
    return fma(fma(_polynomial(rest, coefficients.EXP), rest * rest, rest), scale, scale - 1)


def _expm1(x: Expr) -> Expr:
    return where(x > 40, _exp(x), _with_sign_of(x, _tame_expm1(maximum(x, -40))))


def _tanh(x: Expr) -> Expr:
    size = minimum(abs(x), 20)
    grown = _tame_expm1(size + size)
    return _with_sign_of(x, grown / (grown + 2))


def _erf(x: Expr) -> Expr:
    size = minimum(abs(x), _FORMATS[x.width].erf_is_one)
    return _with_sign_of(x, _tame_expm1(size * _polynomial(size, coefficients.ERF)))


def _logarithm(x: Expr, of_two: float, of_e: float) -> Expr:
    """In the base in which 2 and e have these logarithms."""
    form = _FORMATS[x.width]
    is_tiny = x < 2.0 ** (1 - form.bias)
    raw = _raw(where(is_tiny, x * 2.0**form.fraction, x))
    # x = 2^power (1 + rest), with 1 + rest between the square roots of 1/2 and of 2.
    offset = raw - _raw(constant(math.sqrt(0.5), x.dtype))
    rest = bits(raw - (offset & -(1 << form.fraction)), x.dtype) - 1
    power = cast(cast(offset >> form.fraction, d.int32), x.dtype)
    power = power - where(is_tiny, constant(form.fraction, x.dtype), 0)
    s = rest / (2 + rest)
    square = s * s
    natural = fma(s, fma(square, _polynomial(square, coefficients.LOG), -rest), rest)
    result = fma(power, of_two, natural if of_e == 1 else natural * of_e)
    outside = where(x.eq(0), -math.inf, constant(math.nan, x.dtype))
    return where(x > 0, where(x < math.inf, result, x), outside)


def _log(x: Expr) -> Expr:
    return _logarithm(x, math.log(2), 1)


def _log1p(x: Expr) -> Expr:
    rounded = 1 + x
    lost = (x - (rounded - 1)) / rounded
    return _with_sign_of(x, _log(rounded) + where(abs(lost) < 1, lost, 0))


def _wave(x: Expr, name: str) -> Expr:
    size = abs(x)
    quarters, rest = _reduce_range(size, _HALF_PI, 3)
    quarters, square = quarters + 1 if name == "cos" else quarters, rest * rest
    sine = fma(rest * square, _polynomial(square, coefficients.SIN), rest)
    cosine = fma(square, _polynomial(square, coefficients.COS), 1)
    flips = quarters << x.width - 2
    flips = flips ^ _raw(x) if name == "sin" else flips
    result = _raw(where(quarters << x.width - 1 < 0, cosine, sine)) ^ _sign_bit(flips)
    # Where the condition holds, which is seldom, the C library's function takes over.
    is_wild = size > _FORMATS[x.width].tame_angle
    return Expr("rarely", x.dtype, (is_wild, bits(result, x.dtype), x), name)


APPROXIMATIONS: dict[str, Callable[[Expr], Expr]] = {
    "exp": _exp,
    "exp_of_negative": _exp_of_negative,
    "exp2": _exp2,
    "expm1": _expm1,
    "log": _log,
    "log2": lambda x: _logarithm(x, 1, math.log2(math.e)),
    "log10": lambda x: _logarithm(x, math.log10(2), math.log10(math.e)),
    "log1p": _log1p,
    "sin": lambda x: _wave(x, "sin"),
    "cos": lambda x: _wave(x, "cos"),
    "tanh": _tanh,
    "erf": _erf,
}
