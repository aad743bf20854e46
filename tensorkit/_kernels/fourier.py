"""Discrete Fourier transforms of 32-bit and 64-bit arrays, by NumPy or by CuPy."""

from __future__ import annotations

import numpy as np

from tensorkit._backends.arrays import Array
from tensorkit._backends.placement import device_of, empty
from tensorkit._backends.protocol import Transform
from tensorkit._backends.registry import backend_of


def fourier_transform(
    name: Transform, array: Array, lengths: tuple[int, ...], axes: tuple[int, ...], norm: str | None
) -> Array:
    """A new array. `lengths` are the signal's along `axes`, and `array` must already fit them."""
    if array.size == 0:  # CuPy refuses an empty batch.
        shape, storage = list(array.shape), np.result_type(array.dtype, np.complex64)
        shape[axes[-1]] = lengths[-1] // 2 + 1 if name == "rfftn" else lengths[-1]
        storage = array.real.dtype if name == "irfftn" else storage
        return empty(tuple(shape), storage, device_of(array))
    return backend_of(array).fft(name, array, lengths, axes, norm)
