"""Transcendental functions as plain arithmetic, for a processor whose own take one value at a time.

Each is within 4 ULP in float32 and float64. `tests/generated/test_accuracy.py` measures that.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from tensorkit._codegen import coefficients
from tensorkit._codegen.expressions import (
    Expr,
    bits,
    call,
    cast,
    constant,
    fma,
    is_nan,
    maximum,
    minimum,
    polynomial,
    raw_bits,
    where,
)
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import DType

_LN2 = Fraction("0.69314718055994530941723212145817656807550013436025525412068")
_HALF_PI = Fraction("1.57079632679489661923132169163975144209858469968755291048747")


class _Format(NamedTuple):
    fraction: int  # Its number of bits.
    bias: int
    # `exp` is 0 below the first and infinite above the second.
    exp_range: tuple[float, float]
    erf_is_one: float
    # Up to this angle, three pieces of pi leave enough digits.
    tame_angle: float


_FORMATS = {
    32: _Format(23, 127, (-104.5, 89.0), 4.0, 2.0**15),
    64: _Format(52, 1023, (-746.0, 710.0), 6.0, 2.0**30),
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
    return polynomial(x, table[x.width])


def _sign_bit(raw: Expr) -> Expr:
    return raw & -(1 << raw.width - 1)


def _with_sign_of(x: Expr, size: Expr) -> Expr:
    return bits(raw_bits(abs(size)) | _sign_bit(raw_bits(x)), x.dtype)


def _reduce_range(x: Expr, period: Fraction, pieces: int) -> tuple[Expr, Expr]:
    """The nearest whole number of periods, in the low bits of an integer, and the rest."""
    rounder = 1.5 * 2.0 ** _FORMATS[x.width].fraction  # Adding it pushes the fraction out.
    shifted = fma(x, float(1 / period), rounder)
    periods = shifted - rounder
    for piece in _pieces(period, x.width, pieces):
        x = fma(periods, -piece, x)
    return raw_bits(shifted), x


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


def _split_exponent(x: Expr) -> tuple[Expr, Expr]:
    """x = 2^power (1 + rest), with 1 + rest between the square roots of 1/2 and of 2."""
    form = _FORMATS[x.width]
    is_tiny = x < 2.0 ** (1 - form.bias)
    raw = raw_bits(where(is_tiny, x * 2.0**form.fraction, x))
    offset = raw - raw_bits(constant(math.sqrt(0.5), x.dtype))
    rest = bits(raw - (offset & -(1 << form.fraction)), x.dtype) - 1
    power = cast(cast(offset >> form.fraction, d.int32), x.dtype)
    return power - where(is_tiny, constant(form.fraction, x.dtype), 0), rest


def _logarithm(x: Expr, of_two: float, of_e: float) -> Expr:
    """In the base in which 2 and e have these logarithms."""
    power, rest = _split_exponent(x)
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


def _rarely(name: str, is_wild: Expr, usual: Expr, *operands: Expr) -> Expr:
    """Where the condition holds, which is seldom, the C library's function takes over."""
    return Expr("rarely", usual.dtype, (is_wild, usual, *operands), name)


def _wave(x: Expr, name: str) -> Expr:
    size = abs(x)
    quarters, rest = _reduce_range(size, _HALF_PI, 3)
    quarters, square = quarters + 1 if name == "cos" else quarters, rest * rest
    sine = fma(rest * square, _polynomial(square, coefficients.SIN), rest)
    cosine = fma(square, _polynomial(square, coefficients.COS), 1)
    odd = quarters << x.width - 1
    result, flips = where(odd < 0, cosine, sine), quarters << x.width - 2
    if name == "tan":
        result, flips = result / where(odd < 0, sine, cosine), odd
    flips = flips if name == "cos" else flips ^ raw_bits(x)
    signed = bits(raw_bits(result) ^ _sign_bit(flips), x.dtype)
    return _rarely(name, size > _FORMATS[x.width].tame_angle, signed, x)


def _from_quarter_turns(count: int, angle: Expr) -> Expr:
    """`count` right angles less `angle`."""
    high, low = _pieces(count * _HALF_PI, angle.width, 2)
    return high - (angle - low)


def _slope_angle(slope: Expr, is_steep: Expr) -> Expr:
    """The arctangent of a slope from 0 to 1, or of its reciprocal."""
    square = slope * slope
    angle = fma(slope * square, _polynomial(square, coefficients.ATAN), slope)
    return where(is_steep, _from_quarter_turns(1, angle), angle)


def _atan(x: Expr) -> Expr:
    size = abs(x)
    return _with_sign_of(x, _slope_angle(where(size > 1, 1 / size, size), size > 1))


def _atan2(y: Expr, x: Expr) -> Expr:
    rise, run = abs(y), abs(x)
    is_steep = rise > run
    slope = where(is_steep, run, rise) / where(is_steep, rise, run)
    # Two zeros or two infinities have no quotient.
    slope = where(rise.eq(run), cast(run > 0, x.dtype), slope)
    angle = _slope_angle(slope, is_steep)
    return _with_sign_of(y, where(raw_bits(x) < 0, _from_quarter_turns(2, angle), angle))


def _arc(size: Expr) -> Expr:
    """The arcsine of a size up to 1/2, and the arccosine of a larger one."""
    is_large = size > 0.5
    square = where(is_large, fma(size, -0.5, 0.5), size * size)
    root = where(is_large, 2 * call("sqrt", square), size)
    return fma(root * square, _polynomial(square, coefficients.ASIN), root)


def _asin(x: Expr) -> Expr:
    arc = _arc(abs(x))
    return _with_sign_of(x, where(abs(x) > 0.5, _from_quarter_turns(1, arc), arc))


def _acos(x: Expr) -> Expr:
    arc = _arc(abs(x))
    inner = _from_quarter_turns(1, _with_sign_of(x, arc))
    return where(x > 0.5, arc, where(x < -0.5, _from_quarter_turns(2, arc), inner))


def _half_exp(size: Expr) -> Expr:
    """It is still finite where the exponential has just overflowed."""
    power, rest = _reduce_range(minimum(size, _FORMATS[size.width].exp_range[1] + 1), _LN2, 2)
    return _times_two_to(power - 1, _near_one(rest))


def _cosh(x: Expr) -> Expr:
    half = _half_exp(abs(x))
    return half + 0.25 / half


def _sinh(x: Expr) -> Expr:
    size, square = abs(x), x * x
    terms = [1 / math.factorial(2 * n + 3) for n in range(4 if x.width == 32 else 8)]
    half, near = _half_exp(size), fma(size * square, polynomial(square, terms), size)
    return _with_sign_of(x, where(size < 1, near, half - 0.25 / half))


def _area(size: Expr, growth: Expr) -> Expr:
    """log(1 + growth), or log(2 size) where a square in `growth` could have overflowed."""
    is_huge = size > 2.0**56
    return _log1p(where(is_huge, size, growth)) + cast(is_huge, size.dtype) * math.log(2)


def _asinh(x: Expr) -> Expr:
    size = abs(x)
    growth = fma(size, size / (1 + call("sqrt", fma(x, x, 1))), size)
    return _with_sign_of(x, _area(size, growth))


def _acosh(x: Expr) -> Expr:
    excess = x - 1
    growth = excess + call("sqrt", fma(excess, excess, excess + excess))
    return where(x < 1, math.nan, _area(x, growth))


def _atanh(x: Expr) -> Expr:
    size = abs(x)
    return _with_sign_of(x, 0.5 * _log1p((size + size) / (1 - size)))


def _hypot(x: Expr, y: Expr) -> Expr:
    a, b, bias = abs(x), abs(y), _FORMATS[x.width].bias
    high, low, shift = where(a > b, a, b), where(a > b, b, a), 2.0 ** (bias * 3 // 4)
    # These keep the squares in range, exactly.
    is_huge, is_tiny = high > 2.0 ** (bias * 2 // 5), high < 2.0 ** -(bias * 2 // 5)
    down, up = (
        where(is_huge, n, where(is_tiny, 1 / n, constant(1, x.dtype))) for n in (1 / shift, shift)
    )
    length = call("sqrt", fma(high * down, high * down, low * down * (low * down))) * up
    return where(a.eq(math.inf) | b.eq(math.inf), math.inf, length)


def _fmod(x: Expr, y: Expr) -> Expr:
    """Exact, as the rounded quotient's whole part is right or one too large."""
    a, b = abs(x), abs(y)
    times = call("floor", a / b)
    rest = fma(-times, b, a)
    rest = where(b.eq(math.inf) & (a < b), a, where(rest < 0, rest + b, rest))
    is_wild = (times >= 2.0 ** _FORMATS[x.width].fraction) & (b > 0)
    return _rarely("fmod", is_wild, _with_sign_of(x, rest), x, y)


def _exact_sum(large: Expr, small: Expr) -> tuple[Expr, Expr]:
    total = large + small
    return total, small - (total - large)


def _exact_product(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    product = a * b
    return product, fma(a, b, -product)


def _long_log(x: Expr) -> tuple[Expr, Expr]:
    """Two float64s whose sum is good to 64 bits, for a finite and positive `x`."""
    power, rest = _split_exponent(x)
    divisor, lost = _exact_sum(constant(2, x.dtype), rest)
    inverse = 1 / divisor
    s = rest * inverse
    s_low = fma(-s, lost, fma(-s, divisor, rest)) * inverse
    # The logarithm is 2 s + 2 s^3 / 3 + ..., and its first two terms need the longer precision.
    square, square_low = _exact_product(s, s)
    cube, cube_low = _exact_product(square, s)
    thirds = _pieces(Fraction(2, 3), 64, 2)
    second, low = _exact_product(cube, constant(thirds[0], x.dtype))
    low = fma(fma(square_low, s, cube_low), thirds[0], fma(cube, thirds[1], low))
    low = fma(s_low + s_low, fma(square, square, 1 + square), low)
    low = fma(cube * square, polynomial(square, [2 / (2 * n + 5) for n in range(11)]), low)
    series, carry = _exact_sum(s + s, second)
    coarse = math.ldexp(round(_LN2 * 2**40), -40)  # Its product with `power` is exact.
    total, top_carry = _exact_sum(power * coarse, series)
    return _exact_sum(total, fma(power, float(_LN2 - Fraction(coarse)), low + carry + top_carry))


def _positive_power(size: Expr, y: Expr) -> Expr:
    if size.width == 32:
        power, rest = (cast(part, d.float64) for part in _split_exponent(size))
        s = rest / (2 + rest)
        series = polynomial(s * s, [2 / math.log(2) / (2 * n + 1) for n in range(7)])
        exponent = minimum(maximum(cast(y, d.float64) * fma(s, series, power), -152), 129)
        whole = call("rint", exponent)
        fraction = cast((exponent - whole) * math.log(2), size.dtype)
        return _times_two_to(cast(cast(whole, size.dtype), d.int32), _near_one(fraction))
    high, low = _long_log(size)
    exponent, lost = _exact_product(y, high)
    least, most = _FORMATS[64].exp_range
    power, rest = _reduce_range(minimum(maximum(exponent, least), most), _LN2, 2)
    rest = rest + where(abs(exponent) < -least, fma(y, low, lost), 0)
    return _times_two_to(power, _near_one(rest))


def _pow(x: Expr, y: Expr) -> Expr:
    size, zero = abs(x), constant(0, x.dtype)
    limit = where((size < 1) ^ (y < 0), zero, math.inf)
    result = where(size.eq(0) | size.eq(math.inf), limit, _positive_power(size, y))
    is_whole, half = call("trunc", y).eq(y), y * 0.5
    result = where(size.eq(1), 1, result)
    result = where(is_whole & call("trunc", half).ne(half), _with_sign_of(x, result), result)
    is_undefined = is_nan(x) | is_nan(y) | ((x < 0) & (size < math.inf) & ~is_whole)
    return where(y.eq(0) | x.eq(1), 1, where(is_undefined, math.nan, result))


def _erfcx(size: Expr) -> tuple[Expr, Expr]:
    """exp(a^2) erfc(a) as a sum. What each of its two divisions loses is put back."""
    inverse = 1 / (size + 4)
    folded = fma(-8, inverse, 1)
    folded = fma(inverse, fma(-folded, size, fma(-4, folded + 1, size)), folded)
    above, inverse = _polynomial(folded, coefficients.ERFCX), 1 / (size + 0.5)
    quotient = above * inverse
    return quotient, fma(-quotient, size, fma(quotient, -0.5, above)) * inverse


def _erfc(x: Expr) -> Expr:
    size = minimum(abs(x), 10.5 if x.width == 32 else 27.5)
    square, lost = _exact_product(size, size)
    power, rest = _reduce_range(-square, _LN2, 2)
    rest = rest - lost
    growth = fma(_polynomial(rest, coefficients.EXP), rest * rest, rest)
    scaled, low = _erfcx(size)
    tail = _times_two_to(power, scaled + fma(scaled, growth, fma(low, growth, low)))
    return where(x < 0, 2 - tail, where(x.eq(0), 1, tail))


APPROXIMATIONS: dict[str, Callable[..., Expr]] = {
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
    "erfc": _erfc,
    "tan": lambda x: _wave(x, "tan"),
    "asin": _asin,
    "acos": _acos,
    "atan": _atan,
    "atan2": _atan2,
    "sinh": _sinh,
    "cosh": _cosh,
    "asinh": _asinh,
    "acosh": _acosh,
    "atanh": _atanh,
    "hypot": _hypot,
    "fmod": _fmod,
    "pow": _pow,
}
