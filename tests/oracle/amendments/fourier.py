"""Amendments for Fourier transforms and windows."""

import torch

from tests.oracle.amendments.registry import amends

_WINDOWS = "hamming_window hann_window bartlett_window blackman_window kaiser_window"
TRANSFORMS = """
    fft.fft fft.ifft fft.rfft fft.irfft fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2 fft.fftn fft.ifftn
    fft.rfftn fft.irfftn fft.hfft fft.ihfft
"""


@amends("transforms", TRANSFORMS)
def _in_double(run, input, *args, **kwargs):
    is_exact = not (input.is_floating_point() or input.is_complex())
    input = input.float() if is_exact else input
    result = run(input.to(torch.promote_types(input.dtype, torch.float64)), *args, **kwargs)
    dtype = torch.promote_types(input.dtype, torch.complex32)
    return result.to(dtype if result.is_complex() else dtype.to_real())


@amends("transforms", f"fft.fftfreq fft.rfftfreq {_WINDOWS}")
def _made_in_double(run, *args, dtype=None, **kwargs):
    result = run(*args, dtype=dtype, **kwargs)
    if result.itemsize > 2:
        return result
    return run(*args, dtype=torch.float64, **kwargs).to(dtype)


@amends("refusal by dtype", _WINDOWS)
def _never_complex(run, *args, dtype=None, **kwargs):
    run(2, dtype=dtype)
    return run(*args, dtype=dtype, **kwargs)
