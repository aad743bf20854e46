"""Runs expressions over whole arrays, as generated loops on the arrays' device."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING

from tensorkit._backends import placement
from tensorkit._backends.arrays import Array, native_follower, storage_of
from tensorkit._backends.devices import Device
from tensorkit._backends.registry import backend_on
from tensorkit._codegen.expressions import Expr, Memory

if TYPE_CHECKING:
    from tensorkit._codegen.planning import Allocation

# The modules that generate code are imported on first use, to keep the import quick.
is_enabled = os.environ.get("TENSORKIT_JIT", "1") != "0"


def can_run_on(device: Device) -> bool:
    return is_enabled and backend_on(device).can_compile()


class Routine:
    """The kernels for some results, given arrays of certain dtypes, shapes and strides."""

    def __init__(
        self,
        results: Sequence[tuple[Expr, Allocation | Memory]],
        inputs: int,
        device: Device,
        is_small: bool = False,
    ) -> None:
        from tensorkit._codegen.planning import plan_kernels

        self.results, backend = results, backend_on(device)
        machine, prepare = backend.compiler()
        self.plan = plan_kernels(results, inputs, machine, is_small)
        self._makers = [
            backend.allocator(shape, storage_of(dtype), device)
            if list(order) == sorted(order)
            else partial(placement.empty, shape, storage_of(dtype), device, order)
            for shape, dtype, order in self.plan.allocations
        ]
        self._steps = [(prepare(x), _picker(x.slots), x.numbers) for x in self.plan.launches]

    def __call__(self, inputs: Sequence[Array], scalars: Sequence[object]) -> list[Array]:
        """The new arrays, results first. Call it with the device selected."""
        if (follower := native_follower.get()) is not None:
            return list(follower.routine(self, inputs, scalars))
        arrays = [*inputs]
        for make in self._makers:
            arrays.append(make(inputs))
        for run, pick, numbers in self._steps:
            values = numbers and [x.value if x.slot is None else scalars[x.slot] for x in numbers]
            run(pick(arrays), values)
        return arrays[len(inputs) :]


def _picker(slots: Sequence[int]) -> Callable[[list[Array]], Sequence[Array]]:
    return itemgetter(*slots) if len(slots) > 1 else itemgetter(slice(slots[0], slots[0] + 1))
