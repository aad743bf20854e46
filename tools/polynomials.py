"""Fits the polynomials in `tensorkit/_codegen/coefficients.py`: `python -m tools.polynomials`.

Each is a weighted least-squares fit in 80 digits, reweighted towards the minimax one (Lawson).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from decimal import Decimal, getcontext
from pathlib import Path
from typing import NamedTuple

import scipy.special

Function = Callable[[Decimal], Decimal]
_POINTS, _ROUNDS, _TERMS = 160, 25, 220
_PI = Decimal("3.14159265358979323846264338327950288419716939937510582097494459")


def _series(first: Decimal, ratio: Callable[[int], Decimal]) -> Decimal:
    total = term = first
    for n in range(1, _TERMS):
        term *= ratio(n)
        total += term
    return total


def _erf(x: Decimal) -> Decimal:
    return _series(x, lambda n: 2 * x * x / (2 * n + 1)) * 2 / _PI.sqrt() * (-x * x).exp()


def _erfcx(a: Decimal) -> Decimal:
    if a < 3:
        return (1 - _erf(a)) * (a * a).exp()
    fraction = a
    for n in range(_TERMS, 0, -1):
        fraction = a + Decimal(n) / 2 / fraction
    return 1 / (fraction * _PI.sqrt())


def _atan_ratio(z: Decimal) -> Decimal:
    """atan(t) / t, where z = t^2, by Euler's series."""
    return _series(1 / (1 + z), lambda n: 2 * n * z / (2 * n + 1) / (1 + z))


def _erfinv_ratio(w: Decimal) -> Decimal:
    x = math.sqrt(-math.expm1(-w))
    return Decimal(scipy.special.erfinv(x) / x)


def _unfolded(u: Decimal) -> Decimal:
    """The a for which u = (a - 4) / (a + 4)."""
    return 4 * (1 + u) / (1 - u)


def _scaled_bessel(order: int, u: Decimal) -> Decimal:
    a = float(_unfolded(u))
    scaled = scipy.special.i1e(a) * (a + 4) / a if order else scipy.special.i0e(a)
    return Decimal(scaled * math.sqrt(a + 4))


class Fit(NamedTuple):
    meaning: str
    target: Function
    # What an error in the polynomial costs the result, relatively.
    weight: Function
    # For float32 and perhaps float64: the interval and the degree.
    cases: tuple[tuple[float, float, int], ...]


def _relative(meaning: str, target: Function, *cases: tuple[float, float, int]) -> Fit:
    return Fit(meaning, target, lambda x: 1 / target(x), cases)


_FITS = {
    "EXP": Fit(
        "exp(r) = 1 + r + r^2 P(r)",
        lambda r: (r.exp() - 1 - r) / r / r,
        abs,
        ((-0.3468, 0.3468, 4), (-0.3468, 0.3468, 10)),
    ),
    "LOG": Fit(
        "2 atanh(s) = s (2 + z P(z)), where z = s^2",
        lambda z: _series(Decimal(2) / 3, lambda n: z * (2 * n + 1) / (2 * n + 3)),
        lambda z: z / 2,
        ((0, 0.0295, 2), (0, 0.0295, 6)),
    ),
    "SIN": Fit(
        "sin(r) = r (1 + z P(z)), where z = r^2",
        lambda z: _series(Decimal(-1) / 6, lambda n: -z / (2 * n + 2) / (2 * n + 3)),
        abs,
        ((0, 0.625, 2), (0, 0.625, 5)),
    ),
    "COS": Fit(
        "cos(r) = 1 + z P(z), where z = r^2",
        lambda z: _series(Decimal(-1) / 2, lambda n: -z / (2 * n + 1) / (2 * n + 2)),
        abs,
        ((0, 0.625, 3), (0, 0.625, 6)),
    ),
    "ERF": Fit(
        "erf(a) = -expm1(a P(a))",
        lambda a: (1 - _erf(a)).ln() / a,
        lambda a: a * (1 - _erf(a)) / _erf(a),
        ((0, 4, 8), (0, 6, 23)),
    ),
    "ATAN": Fit(
        "atan(t) = t (1 + z P(z)), where z = t^2",
        lambda z: (_atan_ratio(z) - 1) / z,
        abs,
        ((0, 1, 7), (0, 1, 19)),
    ),
    "ASIN": Fit(
        "asin(s) = s (1 + z P(z)), where z = s^2",
        lambda z: _series(
            Decimal(1) / 6, lambda n: z * (2 * n + 1) ** 2 / (2 * n + 2) / (2 * n + 3)
        ),
        abs,
        ((0, 0.25, 4), (0, 0.25, 11)),
    ),
    "ERFCX": _relative(
        "erfcx(a) = P(u) / (a + 1/2), where u = (a - 4) / (a + 4)",
        lambda u: _erfcx(_unfolded(u)) * (_unfolded(u) + Decimal("0.5")),
        (-1, 1, 12),
        (-1, 1, 23),
    ),
    "ERFINV": _relative(
        "erfinv(x) = x P(w - 5/2), where w = -log(1 - x^2) is below 5",
        lambda v: _erfinv_ratio(v + Decimal("2.5")),
        (-2.5, 2.5, 10),
    ),
    "ERFINV_TAIL": _relative(
        "erfinv(x) = x P(sqrt(w) - 3), for a larger w",
        lambda v: _erfinv_ratio((v + 3) ** 2),
        (-0.77, 1, 8),
    ),
    "I0E": _relative("i0e(a) = P(u) / sqrt(a + 4)", lambda u: _scaled_bessel(0, u), (-1, 1, 18)),
    "I1E": _relative("i1e(a) = a P(u) / (a + 4)^1.5", lambda u: _scaled_bessel(1, u), (-1, 1, 18)),
}


def _solved(rows: list[list[Decimal]]) -> list[Decimal]:
    """Gauss-Jordan elimination of positive definite equations."""
    for i in range(len(rows)):
        pivot = [entry / rows[i][i] for entry in rows[i]]
        rows = [[a - row[i] * b for a, b in zip(row, pivot, strict=True)] for row in rows]
        rows[i] = pivot
    return [row[-1] for row in rows]


def _fitted(fit: Fit, low: float, high: float, degree: int) -> tuple[list[float], float]:
    """The coefficients, constant first, and the largest relative error that they cause."""
    spread = [(1 - math.cos(math.pi * (i + 0.5) / _POINTS)) / 2 for i in range(_POINTS)]
    points = [Decimal(low + (high - low) * share) for share in spread]
    rows = [
        [weight * x**power for power in range(degree + 1)] + [weight * fit.target(x)]
        for x, weight in zip(points, map(fit.weight, points), strict=True)
    ]
    emphasis = [Decimal(1)] * _POINTS
    for _ in range(_ROUNDS):
        normal = [
            [
                sum([e * row[i] * row[j] for e, row in zip(emphasis, rows, strict=True)], Decimal())
                for j in range(degree + 2)
            ]
            for i in range(degree + 1)
        ]
        found = _solved(normal)
        errors = [
            abs(sum([c * x for c, x in zip(found, row, strict=False)], -row[-1])) for row in rows
        ]
        emphasis = [e * error / max(errors) for e, error in zip(emphasis, errors, strict=True)]
    return list(map(float, found)), float(max(errors))


def main() -> None:
    getcontext().prec = 80
    lines = ['"""Written by `python -m tools.polynomials`. By width in bits, constant first."""']
    for name, fit in _FITS.items():
        lines += ["", f"# {fit.meaning}", f"{name} = {{"]
        for bits, case in zip((32, 64), fit.cases, strict=False):
            coefficients, error = _fitted(fit, *case)
            lines.append(f"    {bits}: (  # Relative error {error:.1e}, before rounding.")
            lines += [*[f"        {value!r}," for value in coefficients], "    ),"]
        lines.append("}")
    target = Path(__file__).parent.parent / "tensorkit/_codegen/coefficients.py"
    target.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
