"""Discrete Fourier transforms, with the names of `torch.fft`."""

from tensorkit._api.build import FUNCTIONS as _FUNCTIONS

globals().update(_FUNCTIONS["fft"])
__all__ = sorted(_FUNCTIONS["fft"])
