"""The transcendentals in generated loops, against a wider precision."""

import math

import numpy as np
import pytest
import scipy.special

import tensorkit as tk
from tests.generated.conftest import numpy_alone

MOST_ULP = 4
_ELEMENTARY = "exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh"
_INVERSES = "asin acos atan asinh acosh atanh"
REFERENCES = {name: getattr(np, name) for name in f"{_ELEMENTARY} {_INVERSES}".split()} | {
    "erf": scipy.special.erf,
    "erfc": scipy.special.erfc,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}
# These have loops in float32 alone.
SINGLE = {
    name: getattr(scipy.special, name)
    for name in ("digamma", "erfcx", "ndtr", "log_ndtr", "i0", "i1", "i0e", "i1e")
} | {
    "erfinv": lambda x: np.copysign(scipy.special.erfinv(np.where(abs(x) > 1, np.nan, x)), x),
    "lgamma": lambda x: np.where(np.isinf(x), np.inf, scipy.special.gammaln(x)),
}


def worst_ulp(name, x, expected, place="cpu", others=()):
    """It also requires the right NaNs, infinities and signs."""
    function = getattr(tk, name, None) or getattr(tk.special, name)
    actual = function(*[tk.from_numpy(each).to(place) for each in (x, *others)]).cpu().numpy()
    rounded, largest = expected.astype(x.dtype), np.finfo(x.dtype).max
    assert np.array_equal(np.isnan(actual), np.isnan(rounded))
    assert not ((np.signbit(actual) != np.signbit(rounded)) & (rounded == rounded)).any()
    is_exact = (
        ((x == 0) & (name in REFERENCES)) | (np.isinf(x) & (name != "atan2")) | np.isinf(expected)
    )
    assert np.array_equal(actual[is_exact], rounded[is_exact], equal_nan=True)
    ulp = np.spacing(np.minimum(np.abs(rounded), np.nextafter(largest, 0, dtype=x.dtype)))
    errors = np.abs(actual - expected) / ulp
    return float(np.where((actual == rounded) & np.isinf(actual), 0, np.nan_to_num(errors)).max())


def sweep(name, bits, place="cpu"):
    x = bits.astype(np.uint32).view(np.float32)
    with np.errstate(all="ignore"):
        return worst_ulp(name, x, (REFERENCES | SINGLE)[name](x.astype(np.float64)), place)


@pytest.mark.parametrize("name", REFERENCES | SINGLE)
def test_float32_across_its_range(name, place, loops):
    turns = np.arange(1, 30_000) * (math.pi / 2)  # Where a sine or a cosine nearly vanishes.
    marks = np.array([0, 1, 2**-149, 2**-126, 88.72283, 88.72284, 103.97, math.inf, math.nan])
    roots = (
        np.array([[1], [2], [1.4616321], [-2.4570247], [-0.504083]]) + np.arange(-99, 99) / 2**23
    )
    chosen = (
        np.concatenate([turns, marks, -marks, roots.ravel()]).astype(np.float32).view(np.uint32)
    )
    assert sweep(name, np.concatenate([np.arange(0, 2**32, 8191), chosen]), place) <= MOST_ULP


@pytest.mark.thorough
@pytest.mark.parametrize("name", REFERENCES | SINGLE)
def test_every_127th_float32(name, loops):
    every = np.arange(0, 2**32, 127, dtype=np.uint32)
    worst = max(sweep(name, part) for part in np.array_split(every, 256))
    print(f"{name}: {worst:.2f} ULP")
    assert worst <= MOST_ULP


def test_trigamma(place, loops):
    poles = [0, -1, -1e10, -math.inf, math.inf]
    x = np.arange(0, 2**32, 65_537).astype(np.uint32).view(np.float32)
    x = tk.from_numpy(np.append(x, np.float32(poles)))
    with numpy_alone():
        expected = x[x > -100].polygamma(1)
    actual = x.to(place).polygamma(1).cpu()
    tk.testing.assert_close(actual[x > -100], expected, rtol=2.0**-22, atol=2.0**-148)
    assert actual[-5:].tolist() == [math.inf] * 4 + [0]


def _long_erf(x):
    size = np.minimum(np.abs(x), 7)
    total = term = size
    for n in range(1, 200):
        term = term * 2 * size * size / (2 * n + 1)
        total = total + term
    return np.copysign(total * np.exp(-size * size) / np.sqrt(np.arctan(np.longdouble(1))), x)


def _long_erfc(x):
    size = fraction = np.clip(np.abs(x), 1, 30)
    for n in range(400, 0, -1):
        fraction = size + n / 2 / fraction
    high = size.astype(np.float32).astype(x.dtype)  # Its square is exact.
    decay = np.exp(-high * high) * np.exp((high - size) * (high + size))
    tail = decay / fraction / np.sqrt(4 * np.arctan(np.longdouble(1)))
    return np.where(x > 1, tail, 1 - _long_erf(x))


needs_wider = pytest.mark.skipif(
    np.finfo(np.longdouble).nmant < 63, reason="there is no wider precision"
)


@needs_wider
@pytest.mark.parametrize("name", REFERENCES)
def test_float64(name, place, loops):
    rng = np.random.default_rng(0)
    anywhere = rng.integers(0, 2**64, 15_000, np.uint64).view(np.float64)
    near = rng.standard_normal(30_000) * 10 ** rng.uniform(-2, 3, 30_000)
    marks = [0.0, -0.0, 5e-324, 709.78, 709.79, -745.1, math.inf, -math.inf, 2.0**30, 1e22]
    x = np.concatenate([anywhere, near, np.arange(1, 5000) * (math.pi / 2), marks])
    with np.errstate(all="ignore"):
        expected = (REFERENCES | {"erf": _long_erf, "erfc": _long_erfc})[name](
            x.astype(np.longdouble)
        )
        assert worst_ulp(name, x, expected, place) <= MOST_ULP


def _pairs(dtype):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    anywhere = np.frombuffer(rng.bytes(40_000 * limits.bits // 8), dtype).reshape(2, -1)
    near = rng.standard_normal((2, 20_000)) * 10 ** rng.uniform(-2, 2, (2, 20_000))
    # Powers whose results span the range, where an error in the logarithm counts most.
    bases = rng.uniform(0.5, 2, 20_000)
    steep = [bases, rng.uniform(-1, 1, 20_000) * np.log(limits.max) / np.log(bases)]
    marks = [0, 0.5, 1, 2, 3, limits.smallest_subnormal, limits.max, math.inf, math.nan]
    grid = np.reshape(np.meshgrid(*[[*marks, *np.negative(marks)]] * 2), (2, -1))
    parts = [anywhere, near, near.round(), steep, grid]
    values = np.concatenate(parts, axis=1, dtype=dtype, casting="same_kind")
    return np.where(np.isnan(values), np.nan, values)  # C treats a signalling NaN apart.


@needs_wider
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["pow", "atan2", "hypot"])
def test_two_operands(name, dtype, place, loops):
    with np.errstate(all="ignore"):
        x, y = _pairs(dtype)
        expected = getattr(np, name)(x.astype(np.longdouble), y.astype(np.longdouble))
        assert worst_ulp(name, x, expected, place, [y]) <= MOST_ULP


_DIVISIONS = ["x % y", "x // y", "x.fmod(y)", "x.div(y, rounding_mode='trunc')"]
_OF_FLOATS = ["x.nextafter(y)", "x.frexp()[0]", "x.frexp()[1]", "x.nan_to_num(1, None, -2)"]
_OF_FLOATS += [
    "x.angle()",
    "x.round(decimals=2)",
    "x.isreal()",
    "x.bool()",
    "x.char()",
    "x.short()",
]
_OF_FLOATS += ["x.int()", "x.long()", "x.ldexp(y.round().float().clamp(-400, 400))"]


def _assert_exact(source, x, y):
    scope = {"x": tk.from_numpy(x), "y": tk.from_numpy(y)}
    actual = eval(source, scope).numpy()
    with numpy_alone():
        expected = eval(source, scope).numpy()
    np.testing.assert_array_equal(actual, expected, source, strict=True)
    assert np.array_equal(np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0])), (
        source
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("source", _DIVISIONS + _OF_FLOATS)
def test_exact_on_floats(source, dtype, loops):
    with np.errstate(all="ignore"):
        _assert_exact(source, *_pairs(dtype))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16, np.int32, np.int64])
def test_exact_on_integers(dtype, loops):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    x, y = rng.integers(limits.min, limits.max, (2, 40_001), dtype, endpoint=True)
    y >>= rng.integers(0, limits.bits, y.size, dtype)
    x[::5], x[1::50] = limits.min, limits.max
    for source in ("x << y", "x >> y"):
        _assert_exact(source, x, y)
    for source in _DIVISIONS:
        _assert_exact(source, x, np.where(y == 0, 1, y))
