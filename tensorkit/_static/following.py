"""Runs a recorded kernel again on probes, to find its instructions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorkit._backends.arrays import Array, follower, native_follower, quiet, storage_of
from tensorkit._backends.cpu import backend as cpu
from tensorkit._backends.generated import Routine
from tensorkit._codegen.expressions import Expr, Inexpressible, Memory, Number
from tensorkit._codegen.programs import in_order
from tensorkit._static import numpy_calls
from tensorkit._static.memory import Buffer, Place, items_of, map_nest
from tensorkit._static.probes import Probe, Trail, scalar_expr
from tensorkit._static.steps import GeneratedLoop, Instruction, NativeCall, Step
from tensorkit._static.ufunc_loops import Unfollowable


class _Follower:
    """Takes the calls that NumPy does not hand to their arguments."""

    def __init__(self, trail: Trail) -> None:
        self._trail = trail

    def __call__(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        trail, probes = self._trail, [x for x in items_of(args) if type(x) is Probe]
        if function is cpu.by_lapack:
            return numpy_calls.by_lapack(trail, *args)
        if function is np.ndarray or function is cpu.by_interface:
            view = function(*numpy_calls.examples(args))
            return probes[0].viewed(view) if probes else view
        result = function(*args)
        if probes or type(result) is not np.ndarray or not result.size:
            return result
        made = trail.fresh(result)
        if function is not np.empty:
            trail.copy(made.place, result)
        return made

    def kernel(self, code_for: Callable[..., Any], arguments: Sequence[Any], threads: int) -> None:
        # A real array becomes a constant, and the trail refuses a write to that.
        places = [self._trail.probe(x).place for x in arguments if isinstance(x, np.ndarray)]
        rest = tuple([... if isinstance(x, np.ndarray) else x for x in arguments])
        code = code_for(numpy_calls.examples(tuple(arguments)))
        self._trail.add(Instruction(NativeCall(code, rest, threads), tuple(places), code.written))

    def routine(self, routine: Routine, inputs: Sequence[Any], scalars: Sequence[Any]) -> list[Any]:
        trail, made = self._trail, []
        for allocation in routine.plan.allocations:
            shape, order = allocation.shape, allocation.order
            dense = np.empty([shape[axis] for axis in order], storage_of(allocation.dtype))
            made.append(trail.fresh(dense.transpose([*map(order.index, range(len(shape)))])))
        if any(type(array) is not Probe for array in inputs):  # It counts on their strides.
            raise Unfollowable
        places = [array.place for array in (*inputs, *made)]

        def value_of(number: Number) -> Any:
            return number.value if number.slot is None else scalars[number.slot]

        (value, home), *others = routine.results
        target = places[home.slot if isinstance(home, Memory) else len(inputs)]
        if not others and all(x.op not in ("view", "reduce", "scan") for x in in_order([value])):
            trail.store_expression(_bound(value, value_of), [target, *places[: len(inputs)]])
            return made
        for launch in routine.plan.launches:
            written = [n < len(launch.program.stores) for n in range(len(launch.slots))]
            loop = GeneratedLoop(launch, list(map(value_of, launch.numbers)))
            trail.add(Instruction(loop, tuple([places[n] for n in launch.slots]), tuple(written)))
        return made


def _bound(value: Expr, value_of: Callable[[Number], Any]) -> Expr:
    """With its scalars' values, and with the first slot left for the target."""
    twins: dict[Expr, Expr] = {}
    for x in in_order([value]):
        if x.op == "array":
            twins[x] = Expr("array", x.dtype, (), Memory(x.detail.slot + 1, ()), ())
        elif x.op == "scalar":
            twins[x] = scalar_expr(value_of(x.detail), x.dtype)
        else:
            twins[x] = Expr(x.op, x.dtype, tuple([twins[y] for y in x.operands]), x.detail)
    return twins[value]


def instructions_of(step: Step, arrays: Sequence[Array]) -> list[Instruction] | None:
    """`arrays` are those that its operands stood for. None if it has no native form."""
    trail, remaining = Trail(step.target and step.target.buffer), iter(arrays)
    args, kwargs = map_nest(
        lambda x: Probe(trail, x, next(remaining)) if type(x) is Place else x,
        (step.args, step.kwargs),
    )
    context, listener = quiet(), _Follower(trail)
    context.run(follower.set, listener)
    context.run(native_follower.set, listener)
    try:
        results = context.run(step.kernel, *args, **kwargs)
        moves = {} if step.target else _deliver(trail, step, results)
    except (Unfollowable, Inexpressible, Exception):
        return None

    def moved(place: Place) -> Place:
        buffer, shift = moves.get(place.buffer, (place.buffer, 0))
        return place._replace(buffer=buffer, offset=place.offset - shift)

    return [x._replace(places=tuple(map(moved, x.places))) for x in trail.instructions]


def _deliver(trail: Trail, step: Step, results: Any) -> dict[Buffer, tuple[Buffer, int]]:
    """Get each result to its recorded place. Give the buffers that can simply become that."""
    moves: dict[Buffer, tuple[Buffer, int]] = {}
    for found, wanted in zip(items_of(results), items_of(step.results), strict=True):
        if type(wanted) is not Place:
            if type(found) is Probe:
                raise Unfollowable
            continue
        place = found.place if type(found) is Probe else None
        if found.shape != wanted.shape or found.dtype != wanted.storage:
            raise Unfollowable
        if wanted.buffer not in step.made:
            if place != wanted:
                raise Unfollowable
        elif (
            place is not None
            and place.buffer in trail.own - moves.keys()
            and place.spread(place.shape).strides == wanted.spread(place.shape).strides
            and place.extent == (place.buffer.low, place.buffer.high)
        ):
            moves[place.buffer] = wanted.buffer, place.offset
        else:
            trail.own.add(wanted.buffer)
            trail.copy(wanted, found)
    return moves
