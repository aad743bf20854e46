"""The sparse matrices that resize one side of an image.

They are worked out in the precision that PyTorch uses, which decides where a boundary falls.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tensorkit._backends.arrays import Array, Storage

_Values: TypeAlias = Any  # An array, or for `grid_sample` a tensor, which this layer cannot name.
_RADII = {"linear": 1, "cubic": 2, "lanczos": 3}


class Resizing(NamedTuple):
    length: int
    number: int
    # The step between results, in elements of the input.
    step: float
    kernel: str  # "nearest", "nearest-exact" or one of `_RADII`.
    align_corners: bool
    antialias: bool
    # Whether the weights are rounded as in PyTorch's and Pillow's integer arithmetic for bytes.
    is_fixed_point: bool


def cubic_near(x: _Values, a: float) -> _Values:
    """Keys' cubic, up to a distance of 1."""
    return ((x * (a + 2) - (a + 3)) * x * x) + 1


def cubic_far(x: _Values, a: float) -> _Values:
    """The same from 1 to 2."""
    return ((x * a - 5 * a) * x + 8 * a) * x - 4 * a


def _nearest(side: Resizing, step: Array) -> Array:
    numbers = np.arange(side.number, dtype=step.dtype) + (side.kernel == "nearest-exact") / 2
    return np.floor((numbers * step).astype(np.float32))[:, None]


def _interpolating(side: Resizing, step: Array) -> tuple[Array, Array]:
    numbers = np.arange(side.number, dtype=np.float64)
    exact = numbers * step if side.align_corners else (numbers + 0.5) * step - 0.5
    centres = (exact if side.kernel == "cubic" else exact.clip(0)).astype(step.dtype)[:, None]
    starts = np.minimum(np.floor(centres), side.length - 1)
    t = (centres - starts).clip(0, 1)
    if side.kernel == "linear":
        return starts + np.arange(2), np.hstack([1 - t, t])
    near, far = (
        cubic_near(np.hstack([t, 1 - t]), -0.75),
        cubic_far(np.hstack([t + 1, 2 - t]), -0.75),
    )
    return starts + np.arange(-1, 3), np.hstack([far[:, :1], near, far[:, 1:]])


def _antialiasing(side: Resizing, step: Array) -> tuple[Array, Array, Array]:
    """When shrinking, the kernel is stretched by the step. It is cut off at the edges."""
    stretch = np.maximum(step, 1)
    radius = _RADII[side.kernel] * stretch
    centres = (np.arange(side.number, dtype=step.dtype)[:, None] + 0.5) * step
    starts = np.trunc((centres - radius).astype(np.float64) + 0.5).clip(0)
    stops = np.trunc((centres + radius).astype(np.float64) + 0.5).clip(0, side.length)
    places = starts + np.arange((stops - starts).max())
    x = np.absolute((places.astype(step.dtype) - centres + 0.5) * (1 / stretch))
    if side.kernel == "linear":
        weights = 1 - x
    elif side.kernel == "cubic":
        weights = np.where(x < 1, cubic_near(x, -0.5), cubic_far(x, -0.5))
    else:
        weights = np.sinc(x) * np.sinc(x / 3)
    weights = np.where((places < stops) & (x < _RADII[side.kernel]), weights, 0)
    totals = weights.sum(1, keepdims=True)
    return places, weights / np.where(totals == 0, 1, totals), places < stops


def _in_fixed_point(places: Array, weights: Array) -> Array:
    """Taps on one element are merged first, and the largest weight gets 15 bits."""
    for tap in reversed(range(1, places.shape[1])):
        repeated = np.where(places[:, tap] == places[:, tap - 1], weights[:, tap], 0)
        weights[:, tap - 1] += repeated
        weights[:, tap] -= repeated
    bits = next((n for n in range(22) if weights.max() * (2 << n) + 0.5 >= 1 << 15), 22)
    return np.trunc(weights * (1 << bits) + np.copysign(0.5, weights)) / (1 << bits)


@lru_cache(maxsize=32)
def resizing_matrix(side: Resizing, storage: Storage) -> tuple[Array, Array, Array]:
    """The rows, columns and values of its entries. Call it under `quiet`, and write to none."""
    step = np.asarray(side.step, np.float64 if side.is_fixed_point else storage)
    is_used = None
    if side.kernel not in _RADII:
        places = _nearest(side, step)
        weights = np.ones_like(places)
    elif side.antialias:
        places, weights, is_used = _antialiasing(side, step)
    else:
        places, weights = _interpolating(side, step)
    places = places.clip(0, side.length - 1).astype(np.int64)
    if side.is_fixed_point:
        weights = _in_fixed_point(places, weights)
    rows, taps = np.nonzero(np.ones_like(places) if is_used is None else is_used)
    return rows, places[rows, taps], weights[rows, taps].astype(storage)
