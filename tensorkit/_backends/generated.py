"""Runs expressions over whole arrays, as generated loops on the arrays' device."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from tensorkit._backends import placement
from tensorkit._backends.arrays import Array, native_follower, storage_of
from tensorkit._backends.devices import Device
from tensorkit._backends.registry import backend_on
from tensorkit._backends.written import function_of
from tensorkit._codegen.expressions import Expr, Memory

if TYPE_CHECKING:
    from tensorkit._codegen.planning import Allocation

# The modules that generate code are imported on first use, to keep the import quick.
is_enabled = os.environ.get("TENSORKIT_JIT", "1") != "0"
_OPENING = """def run(inputs, scalars):
 if (follower := following()) is not None:
  return list(follower.routine(routine, inputs, scalars))"""


def can_run_on(device: Device) -> bool:
    return is_enabled and backend_on(device).can_compile()


class Routine:
    """The kernels for some results, given arrays of certain dtypes, shapes and strides."""

    # Call it on the inputs and scalars with the device selected. It gives the plan's allocations.
    run: Callable[[Sequence[Array], Sequence[object]], list[Array]]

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
        # Written out, since loops over the plan would take longer than a small kernel.
        scope: dict[str, object] = {"routine": self, "following": native_follower.get}

        def named(value: object) -> str:
            scope[name := f"c{len(scope)}"] = value
            return name

        arrays = [f"a{slot}" for slot in range(inputs + len(self.plan.allocations))]
        lines = [f"[{', '.join(arrays[:inputs])}] = inputs"]
        for name, (shape, dtype, order) in zip(arrays[inputs:], self.plan.allocations, strict=True):
            if list(order) == sorted(order):
                make = backend.allocator(shape, storage_of(dtype), device)
            else:
                make = partial(placement.empty, shape, storage_of(dtype), device, order)
            lines.append(f"{name} = {named(make)}(inputs)")
        for launch in self.plan.launches:
            given = [arrays[slot] for slot in launch.slots]
            given += [
                named(x.value) if x.slot is None else f"scalars[{x.slot}]" for x in launch.numbers
            ]
            lines.append(f"{named(prepare(launch))}({', '.join(given)})")
        lines.append(f"return [{', '.join(arrays[inputs:])}]")
        self.run = function_of("\n ".join([_OPENING, *lines]), scope)
