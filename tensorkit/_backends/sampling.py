"""Draws random host arrays. The values depend on a key alone, and never on the thread count."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from tensorkit._backends.arrays import (
    WIDENED,
    Array,
    Storage,
    cast,
    dtype_of,
    loaded,
    storage_of,
    widened,
)
from tensorkit._backends.devices import CPU
from tensorkit._backends.placement import empty
from tensorkit._backends.threads import parallel_map
from tensorkit._dtypes.terms import COMPLEX_TO_REAL

# Elements drawn from one stream. Changing it changes what every seed gives.
_RUN = 1 << 16
# NumPy refuses a Poisson rate near 2**63. Far below that, the normal approximation is exact.
_HUGE_RATE = 2.0**60

Stream: TypeAlias = "np.random.Generator"  # Quoted, as NumPy imports `random` on first use.


class Key(NamedTuple):
    """What one call draws from."""

    seed: int
    call: int

    def stream(self, part: int = 0) -> Stream:
        words = np.array([*self, part], "<u8").view("<u4")
        return np.random.Generator(np.random.SFC64(words.astype(np.uint32)))


# Makes a whole array of this shape and storage. Call it under `quiet`.
Sampler: TypeAlias = Callable[[Key, tuple[int, ...], Storage], Array]


def _elementwise(draw: Callable[..., Array], *parameters: Array) -> Sampler:
    """`draw` takes a stream, a count, the storage, and that many values of each parameter."""

    def sample(key: Key, shape: tuple[int, ...], storage: Storage) -> Array:
        result = empty(shape, storage, CPU)
        flat = result.reshape(-1)
        columns = [np.broadcast_to(array, shape).reshape(-1) for array in parameters]

        def fill(start: int) -> None:
            run = slice(start, start + _RUN)
            values = [widened(column[run]) for column in columns]
            drawn = draw(key.stream(start // _RUN), flat[run].size, storage, *values)
            flat[run] = cast(drawn, storage)

        parallel_map(fill, range(0, flat.size, _RUN))
        return result

    return sample


def _parts(storage: Storage) -> tuple[Storage, Storage, int]:
    """The storage of a real part, what it is computed in, and the parts in an element."""
    dtype = dtype_of(storage)
    assert dtype is not None
    part = COMPLEX_TO_REAL.compute(dtype)
    return storage_of(part), storage_of(WIDENED.get(part, part)), 1 + dtype.is_complex


def _paired(parts: Array, count: int) -> Array:
    return parts if count == 1 else parts.view(np.result_type(parts, np.complex64))


def uniform(low: float, high: float) -> Sampler:
    def draw(stream: Stream, count: int, storage: Storage) -> Array:
        part, wide, each = _parts(storage)
        values = stream.random(count * each, wide)
        if (low, high, part) != (0, 1, wide):
            start, end = loaded(np.array([low, high], wide), part)
            values = loaded(values * (high - low) + low, part)
            values[values >= end] = start  # Rounding can reach the end that is left out.
        return _paired(values, each)

    return _elementwise(draw)


def normal(mean: Array | complex, std: Array | float) -> Sampler:
    """Each of `mean` and `std` is a number, or an array that broadcasts."""

    def draw(stream: Stream, count: int, storage: Storage, *varying: Array) -> Array:
        _, wide, each = _parts(storage)
        centre = varying[0] if isinstance(mean, np.ndarray) else mean
        spread = varying[-1] if isinstance(std, np.ndarray) else std
        values = _paired(stream.standard_normal(count * each, wide), each)
        values *= spread if each == 1 else spread / math.sqrt(2)  # The parts share the variance.
        values += centre
        return values

    return _elementwise(draw, *[value for value in (mean, std) if isinstance(value, np.ndarray)])


def integers(low: int, high: int, least: int, most: int) -> Sampler:
    """From `low` up to but not including `high`, and then clipped to `least` and `most`."""
    return _elementwise(
        lambda stream, count, _: stream.integers(low, high, count).clip(least, most)
    )


def bernoulli(chance: Array | float) -> Sampler:
    # Double precision, as float32 would make every chance a multiple of 2**-24.
    return _elementwise(lambda stream, count, _, p: stream.random(count) < p, np.asarray(chance))


def poisson(rates: Array) -> Sampler:
    def draw(stream: Stream, count: int, storage: Storage, rate: Array) -> Array:
        rate = rate.astype(np.float64)
        counts = stream.poisson(np.minimum(rate, _HUGE_RATE)).astype(np.float64)
        huge = rate > _HUGE_RATE
        counts[huge] = rate[huge] * (1 + stream.standard_normal(huge.sum()) / np.sqrt(rate[huge]))
        return counts

    return _elementwise(draw, rates)


def permutation(key: Key, shape: tuple[int, ...], storage: Storage) -> Array:
    return cast(key.stream().permutation(shape[0]), storage)


def _search_rows(rows: Array, values: Array) -> Array:
    """For each value, the first place in its row that holds more. The last always does."""
    if len(rows) == 1:
        return np.searchsorted(rows[0], values, side="right")
    low, high = np.zeros(values.shape, np.int64), np.full(values.shape, rows.shape[1] - 1)
    for _ in range(rows.shape[1].bit_length()):
        middle = (low + high) // 2
        is_more = np.take_along_axis(rows, middle, 1) > values
        low, high = np.where(is_more, low, middle + 1), np.where(is_more, middle, high)
    return low


def categories(weights: Array, replacement: bool) -> Sampler:
    """Positions in each row of `weights`, whose elements are finite and not all zero."""

    def sample(key: Key, shape: tuple[int, ...], storage: Storage) -> Array:
        rows, count = widened(weights).astype(np.float64).reshape(-1, weights.shape[-1]), shape[-1]
        if replacement or count == 1:
            totals = np.cumsum(rows / rows.max(1, keepdims=True), 1)
            found = _search_rows(totals / totals[:, -1:], key.stream().random((len(rows), count)))
        else:
            # A race: each category arrives after an exponential time whose rate is its weight.
            times = np.log(key.stream().standard_exponential(rows.shape)) - np.log(rows)
            found = np.argsort(times, 1, kind="stable")[:, :count]
        return found.astype(storage, order="C").reshape(shape)

    return sample
