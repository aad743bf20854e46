"""The one way to run a kernel. Whatever else a call does with arrays, no plan is made of it."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from tensorkit._backends.arrays import follower, quiet
from tensorkit._core.flags import RECORDING, TAPING, abandon_tape, state
from tensorkit._core.record import bump_version
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.plans.probes import Probe, follow
from tensorkit._dispatch.plans.tape import Effect, Kernel, Step, Tape, Unplannable, Value

# On more elements, a kernel's own Python costs little, and it may use threads or generated code.
MOST_FOLLOWED = (1 << 15) - 1


def launch(kernel: Kernel, /, *args: Any, **kwargs: Any) -> Any:
    """Run a kernel with NumPy's warnings off. It gives an array, a tuple of them, or None.

    It must not write to its arguments, nor reach a tensor's elements in any other way.
    """
    if state.mode & RECORDING:
        return state.tape.record(kernel, args, kwargs)
    if state.mode & TAPING:
        return _record_step(Step(kernel, args, kwargs, None, Effect.RAISES))
    result = quiet().run(kernel, *args, **kwargs)
    return result if result.__class__ is np.ndarray else _as_arrays(result)


def launch_view(kernel: Kernel, /, **kwargs: Any) -> Any:
    """The same for a kernel whose work does not grow with its array."""
    if state.mode & RECORDING:
        return state.tape.record(kernel, (), kwargs, is_view=True)
    if state.mode & TAPING:
        return _record_step(Step(kernel, (), kwargs, None, Effect.RAISES), most=math.inf)
    return kernel(**kwargs)


def launch_whole(kernel: Kernel, /, *args: Any) -> Any:
    """The same for a kernel that a plan must call as it is."""
    if state.mode & RECORDING:
        return state.tape.record(kernel, args, {})
    if state.mode & TAPING:
        return _record_step(Step(kernel, args, {}, None, Effect.RAISES), most=-1)
    return _as_arrays(quiet().run(kernel, *args))


def launch_last(kernel: Kernel, /, **kwargs: Any) -> Any:
    """The same for a kernel whose results' shapes depend on values. A plan can only end with it."""
    if state.mode & RECORDING:
        return state.tape.record_search(kernel, kwargs)
    if not state.mode & TAPING:
        abandon_tape()
        return launch(kernel, **kwargs)
    result = _record_step(Step(kernel, (), kwargs, None, Effect.RAISES), most=-1)
    if state.tape.is_whole:
        state.tape.leave_open()
    return result


def launch_write(target: Tensor[Any], kernel: Kernel, /, *args: Any) -> None:
    """Run a kernel that writes to the array of `target`, which is among its arguments."""
    if state.mode & RECORDING:
        state.tape.record(kernel, args, {}, target=target)
    elif state.mode & TAPING:
        _record_step(Step(kernel, args, {}, None, Effect.WRITES), target)
    else:
        quiet().run(kernel, *args)
        bump_version(target)


def launch_draw(kernel: Kernel, /, *args: Any) -> Any:
    """Run a kernel that advances a generator."""
    if state.mode & RECORDING:
        return state.tape.record_draw(kernel, args)
    if state.mode & TAPING:
        return _record_step(Step(kernel, args, {}, None, Effect.DRAWS))
    return _as_arrays(quiet().run(kernel, *args))


def number(name: str, value: Any, convert: Kernel | None = None) -> Any:
    """An argument for a kernel, which a plan takes afresh if the op lists it as `varying`.

    The result is good only for `launch`.
    """
    if state.mode & TAPING:
        tape: Tape = state.tape
        given, taped = tape.numbers.get(name, (None, None))
        if given is value and taped is not None:
            tape.used_numbers.add(name)
            probe = Probe(tape, taped, value)
            try:
                return follow(tape, convert, (probe,), is_opaque=True) if convert else probe
            except Unplannable:
                tape.is_whole = False
    return quiet().run(convert, value) if convert else value


def _as_arrays(result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(map(_as_arrays, result))
    return result[...] if isinstance(result, np.generic) else result  # type: ignore[index]


def _tree_map(change: Kernel, nest: Any) -> Any:
    kind = type(nest)
    if kind is tuple or kind is list:
        return kind([_tree_map(change, item) for item in nest])
    return (
        {name: _tree_map(change, x) for name, x in nest.items()} if kind is dict else change(nest)
    )


def _example(item: Any) -> Any:
    return item.example if type(item) is Probe else item


def _record_step(step: Step, target: Tensor[Any] | None = None, most: float | None = None) -> Any:
    tape: Tape = state.tape
    kernel, given = step.function, (step.args, step.kwargs)
    assert callable(kernel)
    examples: list[tuple[Value, object]] = []

    def probe_for(item: Any) -> Any:
        if type(item) is np.ndarray:
            item = Probe(tape, tape.value_of(item), item)
        if type(item) is Probe:
            examples.append((item.value, item.example))
        return item

    mode = state.mode
    tape.is_whole &= not tape.open_results
    try:
        state.mode = mode & ~TAPING  # A kernel that calls ops is still one step.
        try:
            probes = _tree_map(probe_for, given) if tape.is_whole else given
        except Unplannable:
            tape.is_whole = False
        most = MOST_FOLLOWED if most is None else most
        is_small = all(value.size <= most for value, _ in examples)
        if tape.is_whole and step.effect is Effect.RAISES and examples and is_small:
            count = len(tape.steps)
            try:
                return _follow_kernel(tape, kernel, *probes)
            except (Unplannable, Exception):  # If the error is real, it comes again below.
                del tape.steps[count:]
        args, kwargs = _tree_map(_example, given)
        result = _as_arrays(quiet().run(kernel, *args, **kwargs))
        if target is not None:
            result = None
            bump_version(target)
        if tape.is_whole:
            try:
                _add_whole(tape, step._replace(result=result), probes, examples, target)
            except Unplannable:
                tape.is_whole = False
        return result
    finally:
        state.mode = mode


def _follow_kernel(tape: Tape, kernel: Kernel, args: Any, kwargs: Any) -> Any:
    def array_for(item: Any) -> Any:
        if item is None:
            return None
        if type(item) is not Probe:
            raise Unplannable
        tape.bind(item.example, item.value)
        return item.example

    context = quiet()
    context.run(follower.set, partial(follow, tape))
    return _tree_map(array_for, _as_arrays(context.run(kernel, *args, **kwargs)))


def _add_whole(
    tape: Tape,
    step: Step,
    probes: Any,
    examples: list[tuple[Value, object]],
    target: Tensor[Any] | None,
) -> None:
    args, kwargs = _tree_map(lambda item: item.value if type(item) is Probe else item, probes)
    written = None if target is None else tape.value_of(target._data)
    made = tape.add(
        step._replace(args=args, kwargs=kwargs, target=written, is_opaque=True), examples
    )
    if isinstance(made, tuple):
        for array, value in zip(step.result, made, strict=True):
            tape.bind(array, value)
    elif made is not None:
        tape.bind(step.result, made)
