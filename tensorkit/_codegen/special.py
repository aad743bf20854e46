"""Special functions as expressions, for every backend.

Most take only float32, and reach 4 ULP by working in float64. For a float64 they raise
`Inexpressible`, which leaves it to SciPy.
"""

from __future__ import annotations

import math

from tensorkit._codegen import coefficients
from tensorkit._codegen.expressions import (
    Expr,
    Inexpressible,
    bits,
    call,
    cast,
    constant,
    fma,
    is_finite,
    maximum,
    minimum,
    polynomial,
    raw_bits,
    where,
)
from tensorkit._dtypes import classes as d

# Bernoulli's numbers by their index, for the series that hold from `_FAR` on.
_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730}
_FAR = 8
# Within this distance of a root those series cancel, and Taylor's take over, less their constant.
_NEAR = 2.0**-10
_EULER, _ZETA_2, _ZETA_3 = 0.5772156649015329, math.pi**2 / 6, 1.2020569031595942
_LOG_GAMMA_ROOTS = {
    1.0: (-_EULER, _ZETA_2 / 2, -_ZETA_3 / 3),
    2.0: (1 - _EULER, (_ZETA_2 - 1) / 2, (1 - _ZETA_3) / 3),
}
_DIGAMMA_ROOTS = {1.4616321449683622: (0.9676722454476212, -0.4427631689835921, 0.258499760955651)}


def in_double(x: Expr) -> Expr:
    if x.dtype is not d.float32:
        raise Inexpressible
    return cast(x, d.float64)


def frexp(x: Expr) -> tuple[Expr, Expr]:
    fraction, bias = (23, 127) if x.width == 32 else (52, 1023)
    is_tiny = abs(x) < 2.0 ** (1 - bias)
    raw = raw_bits(where(is_tiny, x * 2.0**fraction, x))
    exponent = ((raw >> fraction) & 2 * bias + 1) - (bias - 1)
    mantissa, is_plain = bits(raw - (exponent << fraction), x.dtype), is_finite(x) & x.ne(0)
    exponent = where(is_tiny, exponent - fraction, exponent)
    return where(is_plain, mantissa, x), where(is_plain, exponent, 0)


def times_power_of_two(x: Expr, exponent: Expr) -> Expr:
    power = in_double(exponent)
    # The power alone overflows only where it does in the op's kernel.
    bounded = where(abs(power) <= 4096, minimum(maximum(power, -300), 300), power)
    return in_double(x) * call("exp2", bounded)


def _folded(size: Expr) -> Expr:
    """Maps the sizes from 0 to infinity onto -1 to 1."""
    return 1 - 8 / (size + 4)


def _right_erfcx(size: Expr) -> Expr:
    return polynomial(_folded(size), coefficients.ERFCX[32]) / (size + 0.5)


def erfcx(x: Expr) -> Expr:
    x = in_double(x)
    right = _right_erfcx(abs(x))
    return where(x < 0, 2 * call("exp", x * x) - right, right)


def _normal_parts(x: Expr) -> tuple[Expr, Expr]:
    """The chance of exceeding |x| is exp of the first, times the second."""
    x = in_double(x)
    return -0.5 * x * x, 0.5 * _right_erfcx(abs(x) * math.sqrt(0.5))


def normal_tail(x: Expr) -> Expr:
    exponent, factor = _normal_parts(x)
    tail = call("exp", exponent) * factor
    return where(x < 0, 1 - tail, tail)


def log_normal_tail(x: Expr) -> Expr:
    exponent, factor = _normal_parts(x)
    logarithm = where(x < 0, call("log1p", -call("exp", exponent) * factor), call("log", factor))
    return where(x < 0, logarithm, exponent + logarithm)


def erfinv(x: Expr) -> Expr:
    if x.dtype is not d.float32:
        raise Inexpressible
    w = -call("log", fma(x, -x, 1))
    middle = polynomial(w - 2.5, coefficients.ERFINV[32])
    tail = polynomial(call("sqrt", w) - 3, coefficients.ERFINV_TAIL[32])
    return x * where(w < 5, middle, where(w.eq(math.inf), w, tail))


def scaled_bessel(order: int, x: Expr) -> Expr:
    x = in_double(x)
    inverse = 1 / (abs(x) + 4)
    table = (coefficients.I1E if order else coefficients.I0E)[32]
    even = polynomial(1 - 8 * inverse, table) * call("sqrt", inverse)
    return even * (minimum(maximum(x + 0, -1e300), 1e300) * inverse) if order else even


def bessel(order: int, x: Expr) -> Expr:
    return scaled_bessel(order, x) * call("exp", abs(in_double(x)))


def _near_roots(x: Expr, value: Expr, roots: dict[float, tuple[float, float, float]]) -> Expr:
    for root, terms in roots.items():
        value = where(abs(x - root) < _NEAR, (x - root) * polynomial(x - root, terms) + 0, value)
    return value


def _angle(x: Expr) -> Expr:
    """pi x, less whole half turns."""
    return (x - call("rint", x)) * math.pi


def log_gamma(x: Expr) -> Expr:
    """Of a float32 that is `in_double`."""
    size = abs(x)
    product = size
    for step in range(1, _FAR):
        product = product * (size + step)
    far, product = where(size < _FAR, size + _FAR, size), where(size < _FAR, product, 1)
    inverse = 1 / far
    series = polynomial(inverse * inverse, [b / (n * n - n) for n, b in _BERNOULLI.items()])
    stirling = (far - 0.5) * call("log", far) - far + fma(series, inverse, math.log(math.tau) / 2)
    # Gamma(-a) Gamma(a) = -pi / (a sin(pi a)).
    reflected = abs(call("sin", _angle(x))) * size / (math.pi * product)
    scale = call("log", where(x < 0, reflected, product))
    value = where(x < 0, -stirling, stirling) - scale
    return where(size.eq(math.inf), math.inf, _near_roots(x, value, _LOG_GAMMA_ROOTS))


def polygamma(order: int, x: Expr) -> Expr:
    if order not in (0, 1):
        raise Inexpressible
    x = in_double(x)
    size = where(x < 0, 1 - x, abs(x))
    # The first terms of the sum over 1 / (x + k)^(order + 1), as one fraction.
    above, below = constant(0, x.dtype), constant(1, x.dtype)
    for step in range(_FAR):
        term = (size + step) * (size + step) if order else size + step
        above, below = fma(above, term, below), below * term
    far, first = where(size < _FAR, size + _FAR, size), where(size < _FAR, above / below, 0)
    inverse, angle = 1 / far, _angle(x)
    square = inverse * inverse
    if order:
        value = (
            first + inverse + square * fma(polynomial(square, [*_BERNOULLI.values()]), inverse, 0.5)
        )
        sine = where(is_finite(x), call("sin", angle), 0)  # -inf counts as a pole.
        return where(x < 0, math.pi**2 / (sine * sine) - value, value)
    series = polynomial(square, [b / n for n, b in _BERNOULLI.items()])
    value = call("log", far) - fma(series, square, 0.5 * inverse) - first
    reflected = where(angle.eq(0), math.nan, value - math.pi / call("tan", angle))
    value = where(x < 0, reflected, where(x.eq(0), -1 / x, value))
    return _near_roots(x, value, _DIGAMMA_ROOTS)
