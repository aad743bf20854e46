"""Checks and times the whole programs beside eager PyTorch."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import tensorkit as tk
from benchmarks.agreement import disagreement, norm_disagreement
from benchmarks.programs import Program
from benchmarks.report import DIFFERS, Gap, Row
from benchmarks.timing import UNTIL_QUIET
from benchmarks.turns import Settings, Timer, time_in_turns, timer

_CHECKED_STEPS = 4
# Of a tensor's norm. Rounding can flip a ReLU, which has moved a gradient of the CNN by 0.9%.
_GRADIENT_TOLERANCE = 2e-2
_TURN_SECONDS = 0.1


def difference(ours: Program, theirs: Program) -> str | None:
    """Takes the first steps of two programs, and says how they differ, or None if they agree."""
    for number in range(1, _CHECKED_STEPS + 1):
        if problem := disagreement(ours.step(), theirs.step()):
            return f"step {number}: {problem}"
        if number == 1:
            for own, expected in zip(ours.checked, theirs.checked, strict=True):
                if problem := norm_disagreement(own, expected, _GRADIENT_TOLERANCE):
                    return f"a gradient or a buffer: {problem}"
    return None


def program_timer(program: Program, settings: Settings) -> Timer:
    """Each turn starts from the same state, since long training on one batch ends in subnormals."""
    moments = program.optimizer.state.values() if program.optimizer else ()
    state = [*program.state, *[tensor for each in moments for tensor in each.values()]]
    start = [tensor.detach().clone() for tensor in state]
    steps = timer("step()", {"step": program.step}, settings.clock)

    def seconds(count: int) -> float:
        for tensor, values in zip(state, start, strict=True):
            tensor.detach().copy_(values)
        return steps(count)

    return seconds


def time_programs(
    suite: str, programs: Mapping[str, Callable[[Any], Program]], settings: Settings
) -> Iterator[Row | Gap]:
    for name in filter(settings.wants, programs):
        ours, theirs = map(programs[name], (tk, importlib.import_module("torch")))
        if problem := difference(ours, theirs):
            yield Gap(suite=suite, case=name, reason=f"{DIFFERS}: {problem}")
            continue
        timers = {
            "tensorkit": program_timer(ours, settings),
            "torch": program_timer(theirs, settings),
        }
        seconds = time_in_turns(timers, settings.rounds, _TURN_SECONDS, UNTIL_QUIET)
        yield Row(suite=suite, case=name, seconds=seconds)
