"""Native scans and ranges give what their NumPy kernels give."""

import numpy as np
import pytest

import tensorkit as tk
from tests.generated.conftest import numpy_alone

_LAYOUTS = [((5, 7001), 1), ((7001, 5), 0), ((3, 13, 1030), 1), ((33_001,), 0), ((33_001, 1), 1)]


def _assert_twins(call, rtol=0):
    with numpy_alone():
        expected = call()
    tk.testing.assert_close(call(), expected, rtol=rtol, atol=rtol, equal_nan=True)


@pytest.mark.parametrize("name", ["cumprod", "cummax", "cummin", "logcumsumexp"])
@pytest.mark.parametrize("dtype", [tk.float32, tk.float64, tk.float16, tk.int64, tk.bool])
def test_scans(name, dtype):
    if name == "logcumsumexp" and not dtype.is_floating_point:
        dtype = tk.bfloat16
    rng = np.random.default_rng(0)
    rtol = 2 * tk.finfo(dtype).eps * (50 if dtype is tk.float64 else 1) if "log" in name else 0
    for shape, dim in _LAYOUTS:
        values = np.exp(rng.standard_normal(shape) / 9).round(2) * rng.choice([-1, 1], shape)
        if dtype.is_floating_point:
            values.flat[-20_000::1999] = np.resize(
                [0, -np.inf, -np.inf, np.inf, np.inf, np.nan], 11
            )
        x = tk.from_numpy(values).to(dtype)
        for view, axis in ((x, dim), (x.transpose(0, -1), x.ndim - 1 - dim)):
            _assert_twins(lambda: getattr(view, name)(axis), rtol)  # noqa: B023


@pytest.mark.parametrize(
    "source",
    [
        "arange(40_001)",
        "arange(2**62, 2**62 - 120_000, -3)",
        "arange(2**60, 2**60 + 40_001, dtype=float32)",
        "arange(40_001, dtype=int16)",
        "arange(0.5, 40_000)",
        "arange(-1, 1, 1 / 30_001, dtype=float64)",
        "linspace(-3, 0.1, 40_001)",
        "linspace(0, 7, 40_002, dtype=float64)",
        "linspace(0, 700, 40_002, dtype=int32)",
        "logspace(-3, 2, 40_001)",
        "hann_window(40_001)",
    ],
)
def test_ranges(source):
    _assert_twins(lambda: eval(source, vars(tk).copy()), 1e-7 * source.startswith(("log", "hann")))


def test_assigning_a_large_view_to_itself_counts_as_a_write():
    u, weight = tk.ones(400, 400), tk.ones((), requires_grad=True)
    u[1:-1, 1:-1] += 2
    assert u.sum().item() == 400 * 400 + 2 * 398 * 398
    product = (u * weight).sum()
    u[1:] = u[1:]
    with pytest.raises(tk.TensorkitError, match="changed in place"):
        product.backward()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("length", [2, 7, 16, 29])
def test_the_first_extremes_of_short_rows(dtype, length):
    choices = np.array([-np.inf, -1, -0.0, 0.0, 2, np.inf, np.nan], dtype)
    rng = np.random.default_rng(0)
    chosen = choices[rng.integers(0, rng.integers(1, 8, (2, 2100, 1)), (2, 2100, length))]
    for array in (chosen, -chosen):
        for name in ("max", "min"):
            values, places = getattr(tk.from_numpy(array), name)(2)
            np.testing.assert_array_equal(places, getattr(array, f"arg{name}")(2))
            np.testing.assert_array_equal(values, getattr(array, name)(2))


@pytest.mark.parametrize("name", ["tril_indices", "triu_indices"])
@pytest.mark.parametrize(
    "size", [(301, 307, 0), (20_001, 3, -2), (3, 40_001, 20_000), (513, 411, -97)]
)
def test_triangle_indices(name, size):
    rows, columns, offset = size
    places = getattr(tk, name)(rows, columns, offset)
    np.testing.assert_array_equal(places.numpy(), getattr(np, name)(rows, offset, columns))
