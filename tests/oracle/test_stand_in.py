"""The stand-in for CuPy offers nothing that the real one lacks. No GPU is needed."""

import inspect

import pytest

from tests import stand_in

cupy = pytest.importorskip("cupy")


@pytest.mark.parametrize("name", stand_in.FUNCTIONS)
def test_function(name):
    function = getattr(cupy if hasattr(cupy, name) else cupy.linalg, name)
    assert set(stand_in.FUNCTIONS[name].split()) <= set(inspect.signature(function).parameters)


@pytest.mark.parametrize("name", stand_in.METHODS)
def test_method(name):
    signature = getattr(cupy.ndarray, name).__doc__.splitlines()[0]
    assert all(f"{keyword}=" in signature for keyword in stand_in.METHODS[name].split())


def test_ufuncs():
    import cupyx.scipy.special

    assert all(isinstance(getattr(cupy, name), cupy.ufunc) for name in stand_in.UFUNCS.split())
    for name in stand_in.SPECIAL.split():
        assert isinstance(getattr(cupyx.scipy.special, name), cupy.ufunc)


@pytest.mark.parametrize("name", stand_in.FOURIER.split())
def test_fourier(name):
    import cupyx.scipy.fft

    parameters = inspect.signature(getattr(cupyx.scipy.fft, name)).parameters
    assert list(parameters)[:4] == ["x", "s", "axes", "norm"]


def test_as_strided():
    parameters = inspect.signature(cupy.lib.stride_tricks.as_strided).parameters
    assert list(parameters)[:3] == ["x", "shape", "strides"]
