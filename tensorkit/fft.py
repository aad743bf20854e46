"""Discrete Fourier transforms, with the names of `torch.fft`."""

from tensorkit._api.build import FUNCTIONS as _FUNCTIONS
from tensorkit._errors import explain_missing_names as _explain_missing_names

globals().update(_FUNCTIONS["fft"])
__all__ = sorted(_FUNCTIONS["fft"])

_explain_missing_names(__name__)
