"""Draws random arrays. The values depend on a key alone, never on the threads or the device."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from itertools import compress
from operator import methodcaller
from typing import NamedTuple, TypeAlias

import numpy as np

from tensorkit._backends.arrays import (
    WIDENED,
    Array,
    Storage,
    cast,
    dtype_of,
    is_complex,
    on_host,
    storage_of,
    to_compute,
    upcast_half,
)
from tensorkit._backends.cpu.threads import parallel_map
from tensorkit._backends.devices import CPU
from tensorkit._backends.layout import row_major
from tensorkit._backends.placement import device_of, empty, to_device
from tensorkit._backends.routines import associative_scan
from tensorkit._backends.streams import Stream, seeded_stream
from tensorkit._dtypes.terms import COMPLEX_TO_REAL

# Elements drawn from one stream. Changing it changes what every seed gives.
RUN = 1 << 16
# NumPy refuses a Poisson rate near 2**63. Far below that, the normal approximation is exact.
_HUGE_RATE = 2.0**60
# NumPy takes as long to check an array of rates as to draw for this many, one by one.
_FEW_RATES = 12
# Comparing this many pairs is quicker than a bisection.
_FEW_PAIRS = 4096

Shape: TypeAlias = tuple[int, ...]
# It takes a stream, and the parameters if they steer it.
Noise: TypeAlias = Callable[..., Array]


class Key(NamedTuple):
    """What one call draws from."""

    seed: int
    call: int


class Sampler(NamedTuple):
    """A distribution in two steps, so that a plan can follow the second. Run them under `quiet`."""

    noise: Callable[[Shape, Storage], Noise]
    # Makes the values from the noise and the parameters, on the device of the parameters.
    finish: Callable[..., Array] = lambda noise, *unused: noise
    parameters: tuple[Array, ...] = ()
    # Whether how many numbers the noise uses up depends on the parameters.
    is_steered: bool = False
    is_elementwise: bool = True


def finish_sample(
    finish: Callable[..., Array], noise: Array, shape: Shape, storage: Storage, *parameters: Array
) -> Array:
    noise = to_device(noise, device_of(parameters[0])) if parameters else noise
    return row_major(cast(finish(noise, *map(upcast_half, parameters)), storage)).reshape(shape)


def sample_in_runs(
    sampler: Sampler, key: Key, shape: Shape, storage: Storage, *parameters: Array
) -> Array:
    """A sample of more than `RUN` elements, from an elementwise sampler."""
    if not all(map(on_host, parameters)):
        kind = sampler.noise((0,), storage)(seeded_stream(*key, 0)).dtype
        alone = Sampler(lambda run, _: sampler.noise(run, storage))
        return finish_sample(
            sampler.finish, sample_in_runs(alone, key, shape, kind), shape, storage, *parameters
        )
    result = empty(shape, storage, CPU)
    flat = result.reshape(-1)
    columns = [np.broadcast_to(array, shape).reshape(-1) for array in parameters]

    def fill(start: int) -> None:
        run, stream = slice(start, start + RUN), seeded_stream(*key, start // RUN)
        values = [upcast_half(column[run]) for column in columns]
        noise = sampler.noise(flat[run].shape, storage)(stream, *values * sampler.is_steered)
        flat[run] = cast(sampler.finish(noise, *values), storage)

    parallel_map(fill, range(0, flat.size, RUN))
    return result


def _parts(storage: Storage) -> tuple[Storage, Storage, int]:
    """The storage of a real part, what it is computed in, and the parts in an element."""
    dtype = dtype_of(storage)
    assert dtype is not None
    part = COMPLEX_TO_REAL.compute(dtype)
    return storage_of(part), storage_of(WIDENED.get(part, part)), 1 + dtype.is_complex


def _noise_by(method: str, shape: Shape, storage: Storage) -> Noise:
    """Of the storage that it is computed in. A complex number gets a draw for each part."""
    _, wide, each = _parts(storage)
    draw = methodcaller(method, (*shape[:-1], shape[-1] * each), wide)
    if each == 1:
        return draw
    paired = np.result_type(wide, np.complex64)
    return lambda stream: draw(stream).view(paired)


def uniform(low: float, high: float, storage: Storage) -> Sampler:
    part, wide, _ = _parts(storage)

    def finish(noise: Array) -> Array:
        if (low, high, part) == (0, 1, wide):
            return noise
        start, end = to_compute(np.array([low, high], wide), part)
        values = to_compute(noise.view(wide) * (high - low) + low, part)
        values[values >= end] = start  # Rounding can reach the end that is left out.
        return values.view(noise.dtype)

    return Sampler(partial(_noise_by, "random"), finish)


def normal(mean: Array | complex, std: Array | float) -> Sampler:
    """Each of `mean` and `std` is a number, or an array that broadcasts."""
    is_array = [not isinstance(value, int | float | complex) for value in (mean, std)]

    def finish(noise: Array, *varying: Array) -> Array:
        spread, values = varying[-1] if is_array[1] else std, noise
        spread = spread / math.sqrt(2) if is_complex(noise) else spread  # Shared by the parts.
        if is_array[1] or spread != 1:
            values = cast(values * spread, noise.dtype)
        if is_array[0] or mean or values is not noise:  # Adding 0 turns -0.0 into 0.0.
            values = cast(values + (varying[0] if is_array[0] else mean), noise.dtype)
        return values

    parameters = tuple(compress((mean, std), is_array))
    return Sampler(partial(_noise_by, "standard_normal"), finish, parameters)


def log_normal(mean: float, std: float) -> Sampler:
    return Sampler(partial(_noise_by, "standard_normal"), lambda noise: np.exp(noise * std + mean))


def exponential(rate: float) -> Sampler:
    # Drawn in float32, one in 2**23 would be 0, whose logarithm or reciprocal users then take.
    return Sampler(
        lambda shape, _: methodcaller("standard_exponential", shape), lambda noise: noise / rate
    )


def integers(low: int, high: int, least: int, most: int) -> Sampler:
    """From `low` up to but not including `high`, and then clipped to `least` and `most`."""
    return Sampler(
        lambda shape, _: methodcaller("integers", low, high, shape),
        lambda noise: noise if (least, most) == (low, high - 1) else noise.clip(least, most),
    )


def bernoulli(chance: Array | float) -> Sampler:
    # Double precision, as float32 would make every chance a multiple of 2**-24.
    uniforms = Sampler(lambda shape, _: methodcaller("random", shape))
    if isinstance(chance, int | float):
        limit = np.array(chance, np.float64)
        return uniforms._replace(finish=lambda noise: np.less(noise, limit))
    return uniforms._replace(finish=np.less, parameters=(chance,))


def _counts(shape: Shape, stream: Stream, rates: Array) -> Array:
    rates = upcast_half(rates).astype(np.float64)
    if rates.size == math.prod(shape) <= _FEW_RATES:
        few = rates.ravel().tolist()
        if max(few, default=0) <= _HUGE_RATE:
            return np.array([*map(stream.poisson, few)], np.float64).reshape(shape)
    counts = stream.poisson(np.minimum(rates, _HUGE_RATE), shape).astype(np.float64)
    if np.count_nonzero(rates > _HUGE_RATE):
        rates = np.broadcast_to(rates, shape)
        huge = rates > _HUGE_RATE
        counts[huge] = rates[huge] * (1 + stream.standard_normal(huge.sum()) / np.sqrt(rates[huge]))
    return counts


def poisson(rates: Array) -> Sampler:
    on_cpu = (to_device(rates, CPU),)
    return Sampler(lambda shape, _: partial(_counts, shape), parameters=on_cpu, is_steered=True)


def gamma(concentrations: Array, least: float) -> Sampler:
    def draw(shape: Shape, stream: Stream, given: Array) -> Array:
        return np.maximum(stream.standard_gamma(upcast_half(given), shape), least)

    on_cpu = (to_device(concentrations, CPU),)
    return Sampler(lambda shape, _: partial(draw, shape), parameters=on_cpu, is_steered=True)


PERMUTATION = Sampler(lambda shape, _: methodcaller("permutation", shape[0]), is_elementwise=False)


def _search_rows(rows: Array, values: Array) -> Array:
    """For each value, the first place in its row that holds more. The last always does."""
    if rows.shape[0] == 1:
        return np.searchsorted(rows[0], values, side="right")
    if on_host(rows) and values.size * rows.shape[1] <= _FEW_PAIRS:
        return (rows[:, None] <= values[..., None]).sum(-1)
    low = np.zeros_like(values, dtype=np.int64)
    high = low + (rows.shape[1] - 1)
    for _ in range(rows.shape[1].bit_length()):
        middle = (low + high) // 2
        is_more = np.take_along_axis(rows, middle, 1) > values
        low, high = np.where(is_more, low, middle + 1), np.where(is_more, middle, high)
    return low


def categories(weights: Array, count: int, replacement: bool) -> Sampler:
    """Positions in each row of `weights`, whose elements are finite and not all zero."""
    height, width = math.prod(weights.shape[:-1]), weights.shape[-1]

    def by_search(noise: Array, weights: Array) -> Array:
        rows = weights.astype(np.float64).reshape(height, width)
        totals = (rows / rows.max(1, keepdims=True)).cumsum(1)
        if not on_host(rows):
            # A parallel sum can round up or down across a weight of 0, which must not be drawn.
            totals = associative_scan(np.maximum, np.where(rows > 0, totals, 0), 1)
        return _search_rows(totals / totals[:, -1:], noise)

    def by_race(noise: Array, weights: Array) -> Array:
        """Each category arrives after an exponential time whose rate is its weight."""
        times = np.log(noise) - np.log(weights.astype(np.float64).reshape(height, width))
        return np.argsort(times, 1, kind="stable")[:, :count].copy()

    if replacement or count == 1:
        noise, finish = methodcaller("random", (height, count)), by_search
    else:
        noise, finish = methodcaller("standard_exponential", (height, width)), by_race
    return Sampler(lambda *unused: noise, finish, (weights,), is_elementwise=False)
