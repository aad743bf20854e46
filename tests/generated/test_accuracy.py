"""The transcendentals in generated loops, against a wider precision."""

import math

import numpy as np
import pytest
import scipy.special

import tensorkit as tk

MOST_ULP = 4
REFERENCES = {
    name: getattr(np, name)
    for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tanh")
} | {"erf": scipy.special.erf, "sigmoid": lambda x: 1 / (1 + np.exp(-x))}


def worst_ulp(name, x, expected, place="cpu"):
    """It also requires the right NaNs, infinities and signs."""
    actual = getattr(tk.from_numpy(x).to(place), name)().cpu().numpy()
    rounded, largest = expected.astype(x.dtype), np.finfo(x.dtype).max
    assert np.array_equal(np.isnan(actual), np.isnan(rounded))
    assert not ((np.signbit(actual) != np.signbit(rounded)) & (rounded == rounded)).any()
    is_exact = (x == 0) | np.isinf(x) | np.isinf(expected)
    assert np.array_equal(actual[is_exact], rounded[is_exact], equal_nan=True)
    ulp = np.spacing(np.minimum(np.abs(rounded), np.nextafter(largest, 0, dtype=x.dtype)))
    errors = np.abs(actual - expected) / ulp
    return float(np.where((actual == rounded) & np.isinf(actual), 0, np.nan_to_num(errors)).max())


def sweep(name, bits, place="cpu"):
    x = bits.astype(np.uint32).view(np.float32)
    with np.errstate(all="ignore"):
        return worst_ulp(name, x, REFERENCES[name](x.astype(np.float64)), place)


@pytest.mark.parametrize("name", REFERENCES)
def test_float32_across_its_range(name, place, loops):
    turns = np.arange(1, 30_000) * (math.pi / 2)  # Where a sine or a cosine nearly vanishes.
    marks = np.array([0, 1, 2**-149, 2**-126, 88.72283, 88.72284, 103.97, math.inf, math.nan])
    chosen = np.concatenate([turns, marks, -marks]).astype(np.float32).view(np.uint32)
    assert sweep(name, np.concatenate([np.arange(0, 2**32, 8191), chosen]), place) <= MOST_ULP


@pytest.mark.thorough
@pytest.mark.parametrize("name", REFERENCES)
def test_every_127th_float32(name, loops):
    every = np.arange(0, 2**32, 127, dtype=np.uint32)
    worst = max(sweep(name, part) for part in np.array_split(every, 256))
    print(f"{name}: {worst:.2f} ULP")
    assert worst <= MOST_ULP


def _long_erf(x):
    size = np.minimum(np.abs(x), 7)
    total = term = size
    for n in range(1, 200):
        term = term * 2 * size * size / (2 * n + 1)
        total = total + term
    return np.copysign(total * np.exp(-size * size) / np.sqrt(np.arctan(np.longdouble(1))), x)


@pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="there is no wider precision")
@pytest.mark.parametrize("name", REFERENCES)
def test_float64(name, place, loops):
    rng = np.random.default_rng(0)
    anywhere = rng.integers(0, 2**64, 15_000, np.uint64).view(np.float64)
    near = rng.standard_normal(30_000) * 10 ** rng.uniform(-2, 3, 30_000)
    marks = [0.0, -0.0, 5e-324, 709.78, 709.79, -745.1, math.inf, -math.inf, 2.0**30, 1e22]
    x = np.concatenate([anywhere, near, np.arange(1, 5000) * (math.pi / 2), marks])
    with np.errstate(all="ignore"):
        expected = (REFERENCES | {"erf": _long_erf})[name](x.astype(np.longdouble))
        assert worst_ulp(name, x, expected, place) <= MOST_ULP
