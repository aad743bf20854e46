"""Fourier transforms by NumPy's pocketfft, an axis at a time, on our own threads."""

from __future__ import annotations

import math

import numpy as np

from tensorkit._backends.arrays import Array, Storage, cast, one_step, quiet
from tensorkit._backends.cpu import buffers
from tensorkit._backends.cpu.blocks import Block, block_shape, cut
from tensorkit._backends.cpu.threads import parallel_map
from tensorkit._backends.interrupts import preload
from tensorkit._backends.protocol import Axes, Transform

# The elements in a block, unless that makes too many blocks, or too few lanes to fill a vector.
_BLOCK, _MOST_BLOCKS, _LEAST_LANES = 1 << 15, 32, 8


def _along(
    routine: np.ufunc, array: Array, factor: Array, axis: int, length: int, storage: Storage
) -> Array:
    """In blocks of whole lanes, which depend on the shape alone."""
    shape = (*array.shape[:axis], length, *array.shape[axis + 1 :])
    out, axes = buffers.allocate(shape, storage), [(axis,), (), (axis,)]
    if array.size <= _BLOCK or array.ndim == 1:
        return routine(array, factor, axes=axes, out=out)

    def run(block: Block) -> None:
        quiet().run(routine, array[block], factor, axes=axes, out=out[block])

    others = [other for other in range(array.ndim) if other != axis]
    lanes = max(max(_BLOCK, array.size // _MOST_BLOCKS) // array.shape[axis], _LEAST_LANES)
    parallel_map(run, cut(shape, block_shape(shape, others, lanes), others))
    return out


def transform(name: Transform, array: Array, lengths: Axes, axes: Axes, norm: str | None) -> Array:
    preload("numpy.fft")
    from numpy.fft import _pocketfft_umath as pocketfft  # type: ignore[attr-defined]

    is_inverse, real = name.startswith("i"), np.finfo(array.dtype).dtype
    power = 0.5 if norm == "ortho" else is_inverse != (norm == "forward")
    scale, storage = math.prod(lengths) ** -power, np.result_type(real, np.complex64)
    each = pocketfft.ifft if is_inverse else pocketfft.fft
    passes = [(each, axis, length, storage) for axis, length in zip(axes, lengths, strict=True)]
    if name == "irfftn":
        passes[-1] = pocketfft.irfft, axes[-1], lengths[-1], real
    elif name == "rfftn":
        half = pocketfft.rfft_n_odd if lengths[-1] % 2 else pocketfft.rfft_n_even
        passes = [(half, axes[-1], lengths[-1] // 2 + 1, storage), *passes[:-1]]
    array = array if name == "rfftn" else cast(array, storage)
    for routine, axis, length, storage in passes:
        array = one_step(_along, routine, array, np.array(scale, real), axis, length, storage)
        scale = 1
    return array
