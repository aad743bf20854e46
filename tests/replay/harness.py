"""Compares static functions with eager ones."""

import warnings

import numpy as np
import pytest

import tensorkit as tk
from tensorkit._backends.cpu import native

needs_tables = pytest.mark.skipif(not native.can_run(), reason="native code is off")


class Static:
    """A static function that counts the runs of its Python, and may not warn."""

    def __init__(self, function):
        self.calls = 0
        runs = self._runs = []

        def counted(*args, **kwargs):
            runs.append(())
            return function(*args, **kwargs)

        self.compiled = tk.compile(counted, static=True)

    def __call__(self, *args, **kwargs):
        self.calls += 1
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*static=True")
            return self.compiled(*args, **kwargs)

    @property
    def runs(self):
        return len(self._runs)

    @property
    def replays(self):
        return self.calls - self.runs


def assert_same(actual, expected, ulps=0):
    """`ulps` counts from the largest element, as a sum in another order needs."""
    if isinstance(expected, tuple | list | dict):
        assert type(actual) is type(expected) and len(actual) == len(expected)
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            assert_same(actual[key], expected[key], ulps)
        return
    if not isinstance(expected, tk.Tensor):
        assert actual == expected
        return
    facts = [(x.dtype, x.shape, x.stride(), x.requires_grad) for x in (actual, expected)]
    assert facts[0] == facts[1]
    if not isinstance(expected.dtype, tk.Inexact) or not ulps:
        a, b = (x.detach().cpu().clone() for x in (actual, expected))
        np.testing.assert_array_equal(a._data, b._data)
        return
    a, b = (x.detach().cpu().cdouble().numpy(force=True) for x in (actual, expected))
    scale = np.abs(b[np.isfinite(b)]).max(initial=0)
    np.testing.assert_allclose(a, b, 0, ulps * tk.finfo(expected.dtype).eps * scale)
