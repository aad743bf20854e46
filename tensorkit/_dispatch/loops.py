"""Runs one eager op on large tensors as a generated loop, where that beats the NumPy kernel."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, TypeAlias

from tensorkit._backends import generated
from tensorkit._backends.arrays import FLOAT8, Array, storage_of
from tensorkit._backends.cpu.blocks import BLOCK
from tensorkit._backends.devices import CPU, Device
from tensorkit._backends.generated import Routine, can_run_on
from tensorkit._backends.layout import memory_order
from tensorkit._backends.placement import device_of
from tensorkit._codegen.expressions import (
    NOTABLE,
    Expr,
    Inexpressible,
    Memory,
    Number,
    Shape,
    cast,
)
from tensorkit._codegen.storage import carrier_of, converted
from tensorkit._dispatch.lowering import Element, fit_to_shape, lower_call, stored_dtype, wide
from tensorkit._dispatch.op import Arguments, Op
from tensorkit._dispatch.plans.cache import memoize
from tensorkit._dtypes.classes import (
    STORAGE,
    DType,
    bool_,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
)
from tensorkit._dtypes.rule import Resolution

# From this many elements, a loop repays the few microseconds that it takes to start one.
WORTH_A_LOOP = 1 << 15
_TRUNCATED = (bool_, uint8, int8, int16, int32, int64)
_if_notable = {value: value for value in NOTABLE}.get
# Takes a target or None, the arrays and then the numbers. Gives an array, or a tuple if several.
Loop: TypeAlias = Callable[..., Any]


def leaf(array: Array, slot: int) -> Expr:
    return Expr("array", stored_dtype(array.dtype), (), Memory(slot, array.strides), array.shape)


def result_order(arrays: Sequence[Array], shape: Shape) -> Shape:
    """A pointwise result is laid out like the first operand of its shape."""
    model = next((array for array in arrays if array.shape == shape), None)
    return tuple(range(len(shape)) if model is None else memory_order(model))


def _routine(key: object, build: Callable[[], Routine]) -> Routine | None:
    def attempt() -> Routine | None:
        try:
            return build()
        except Inexpressible:
            return None

    return memoize(key, attempt)


def check_speed(results: Sequence[Expr], device: Device) -> None:
    from tensorkit._codegen.llvm.values import is_vectorised
    from tensorkit._codegen.programs import in_order

    nodes = in_order(results)
    if not can_run_on(device) or (device is CPU and not all(map(is_vectorised, nodes))):
        raise Inexpressible
    if any(x.op == "scan" and x.shape[x.detail.axes[0]] == 1 for x in nodes):
        raise Inexpressible  # There is no lane to walk along.


def loop_for(
    op: Op,
    arrays: Arguments,
    numbers: Collection[str],
    options: Arguments,
    resolution: Resolution,
    shape: Shape,
    otherwise: Loop,
    target: Array | None = None,
) -> Loop:
    """For arrays that are laid out as these are, and any values of the numbers.

    The results have `shape`, or go to a target like this one. `otherwise` runs where no loop does.
    """
    if op.scalar_form is None or resolution.compute.is_complex:
        return otherwise
    names, device = op.scalar_form.names, device_of(next(iter(arrays.values())))
    leaves = {name: leaf(array, slot) for slot, (name, array) in enumerate(arrays.items())}
    home = None if target is None else leaf(target, len(arrays))
    order = result_order([] if "dim" in options else list(arrays.values()), shape)
    is_small = device is CPU and max([array.size for array in arrays.values()]) <= BLOCK
    layouts = [(x.dtype, x.shape, x.strides) for x in (*arrays.values(), target) if x is not None]
    chosen, places = [options[name] for name in names if name in options], [*numbers]
    facts = (op, resolution, device.index, shape, *arrays, *layouts, *places, *chosen)
    routines: dict[object, Routine | None] = {}
    first, count = len(arrays), len(resolution.results)

    def build(scalars: Sequence[Any]) -> Routine:
        from tensorkit._codegen.planning import Allocation

        given = options | {name: Element(x, x.dtype) for name, x in leaves.items()}
        for slot, (name, value) in enumerate(zip(places, scalars, strict=True)):
            given[name] = Expr("scalar", wide(resolution.compute), (), Number(value, slot))
        found = lower_call(op, given, resolution)
        check_speed(found, device)
        results = [
            cast(fit_to_shape(x, shape), y) for x, y in zip(found, resolution.results, strict=True)
        ]
        if home is not None:
            return Routine([(cast(results[0], home.dtype), home.detail)], len(leaves) + 1, device)
        homes = [(x, Allocation(shape, x.dtype, order)) for x in results]
        return Routine(homes, len(leaves), device, is_small)

    def loop(target: Array | None, *operands: Any) -> Any:
        if not generated.is_enabled:
            return otherwise(target, *operands)
        scalars = operands[first:]
        notable: tuple[float | None, ...] = ()
        for scalar in scalars:
            notable += (_if_notable(float(scalar)),)
        if notable not in routines:
            routines[notable] = _routine((*facts, notable), partial(build, scalars))
        if (routine := routines[notable]) is None:
            return otherwise(target, *operands)
        if target is not None:
            routine.run((*operands[:first], target), scalars)
            return target
        made = routine.run(operands[:first], scalars)
        return made[0] if count == 1 else tuple(made[:count])

    return loop


def converted_by_loop(array: Array, dtype: DType, device: Device) -> Array | None:
    """A copy of `array` as another dtype, in the same layout."""
    source = stored_dtype(array.dtype)
    # Which integer stands for a float out of range depends on the instruction. For these dtypes,
    # a loop on the CPU uses NumPy's.
    is_plain = device is CPU and source in (float32, float64) and dtype in _TRUNCATED
    if source.is_complex or (
        source.is_floating_point and not (dtype.is_floating_point or is_plain)
    ):
        return None
    if not can_run_on(device) or (device is not CPU and dtype in FLOAT8):
        return None
    carried = array.view(storage_of(carrier_of(source))) if source in STORAGE else array

    def build() -> Routine:
        from tensorkit._codegen.planning import Allocation

        home = Allocation(array.shape, carrier_of(dtype), tuple(memory_order(array)))
        if source.is_floating_point and dtype is uint8:  # As `cast` does, so that it wraps.
            return Routine([(cast(cast(leaf(array, 0), int64), uint8), home)], 1, device)
        return Routine([(converted(leaf(carried, 0), source, dtype), home)], 1, device)

    routine = _routine((dtype, device.index, array.dtype, array.shape, array.strides), build)
    if routine is None:
        return None
    result = routine.run([carried], ())[0]
    return result.view(storage_of(dtype)) if dtype in STORAGE else result
