"""The one path by which an op draws random numbers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from tensorkit._backends.arrays import Array, Storage, storage_of
from tensorkit._backends.devices import CPU, Device
from tensorkit._backends.placement import check_shape, to_device, working_on
from tensorkit._backends.registry import backend_on
from tensorkit._backends.sampling import RUN, Noise, Sampler, finish_sample, sample_in_runs
from tensorkit._backends.streams import first_stream
from tensorkit._core.batched import levels_of, mapping, rebatch, running, unbatch
from tensorkit._core.exclusive import exclusively
from tensorkit._core.flags import BATCHED, MAPPING, abandon_tape, state
from tensorkit._core.tensor import Tensor, wrap
from tensorkit._dispatch.generator import DEFAULT, Generator
from tensorkit._dispatch.handlers import handler_of
from tensorkit._dispatch.parameters import wrong_type
from tensorkit._dispatch.plans.keys import NUMBERS
from tensorkit._dispatch.plans.launch import launch, launch_draw, number
from tensorkit._dispatch.writes import Destination
from tensorkit._dtypes.classes import DType
from tensorkit._errors import TransformError

NUMBERS.add(Generator)  # One plan serves every generator.


class Wanted(NamedTuple):
    """The tensor to draw."""

    shape: tuple[int, ...]
    dtype: DType
    device: Device


def _noise(generator: Generator, noise: Noise, *parameters: Array) -> Array:
    return noise(first_stream(*exclusively(generator._advance)), *parameters)


def _large_sample(generator: Generator, sampler: Sampler, *rest: Any) -> Array:
    return sample_in_runs(sampler, exclusively(generator._advance), *rest)


def _sample(sampler: Sampler, source: object, shape: tuple[int, ...], storage: Storage) -> Array:
    parameters, sampler = sampler.parameters, sampler._replace(parameters=())
    if sampler.is_elementwise and math.prod(shape) > RUN:
        return launch_draw(_large_sample, source, sampler, shape, storage, *parameters)
    draw = sampler.noise(shape or (1,), storage)
    noise = launch_draw(_noise, source, draw, *parameters * sampler.is_steered)
    return launch(finish_sample, sampler.finish, noise, shape, storage, *parameters)


def draw_sample(
    sampler: Sampler, wanted: Wanted, generator: object, out: Destination | None = None
) -> Tensor[Any]:
    """A sample, from noise drawn on the CPU. A refused call leaves the generator as it was."""
    generator = DEFAULT if generator is None else generator
    if not isinstance(generator, Generator):
        raise wrong_type("generator", "a tk.Generator", generator)
    shape, dtype, device = wanted
    storage = storage_of(dtype)
    check_shape(shape, storage.itemsize)
    backend_on(device).check_storage(storage)
    if out is not None:
        out.claim(out.tensors(1)[0], dtype, shape, device, exact=True)

    def draw(shape: tuple[int, ...]) -> Tensor[Any]:
        with working_on(device):
            source = number("generator", generator)
            sample = _sample(sampler, source, shape, storage)
            return wrap(sample if device is CPU else launch(to_device, sample, device))

    result = handler_of(BATCHED).draw(shape, draw) if state.mode & MAPPING else draw(shape)
    return result if out is None else out.deliver([result], exact=True)[0]


def for_each_example(
    draw: Callable[[Tensor[Any]], Tensor[Any]], parameter: Tensor[Any]
) -> Tensor[Any]:
    """Draw for a parameter that `vmap` maps. `draw` gets it with the examples in front."""
    abandon_tape()
    if any(level.randomness != "different" for level in levels_of(parameter)):
        raise TransformError('has a mapped parameter, so needs randomness="different" under vmap')
    levels = tuple([level for level in running.levels if level.randomness == "different"])
    whole = unbatch(parameter.detach(), levels)
    with mapping(tuple([level for level in running.levels if level not in levels])):
        draws = draw(whole)
    return rebatch(draws, levels)
