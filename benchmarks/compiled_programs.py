"""Times the whole programs under `tk.compile`, in both modes, beside the other compilers."""

from __future__ import annotations

import importlib
import json
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import tensorkit as tk
from benchmarks.agreement import disagreement
from benchmarks.first_calls import run_afresh
from benchmarks.program_times import program_timer
from benchmarks.programs import PROGRAMS, Program
from benchmarks.report import DIFFERS, PLAIN_SUITE, STATIC_SUITE, WARM_UP_SUITE, Gap, Row
from benchmarks.timing import UNTIL_QUIET
from benchmarks.turns import Settings, Timer, time_in_turns, timer

# Enough for a static step to be recorded, checked and then replayed more than once.
_CHECKED_STEPS = 7
_TURN_SECONDS, _WARM_UP_SECONDS = 0.1, 1.5
_FINER = 5
_WARM_UP = """
import json, time
from benchmarks.compiled_programs import static_program
step, seconds = static_program({name!r}).step, []
for _ in range({calls}):
    start = time.{clock}()
    step()
    seconds.append(time.{clock}() - start)
print(json.dumps(seconds))
"""


def _with_adam(program: Program, adam: Any, loss_of: Callable[[], Any]) -> Program:
    """The same training step with a library's optimiser, as a static one cannot count its steps."""

    def step() -> Any:
        loss = loss_of()
        loss.backward()
        adam.step()
        adam.zero_grad()
        return loss.detach()

    return program._replace(step=step, optimizer=adam)


def static_program(name: str) -> Program:
    program = PROGRAMS[name](tk)
    if program.loss_of:
        program = _with_adam(program, tk.optim.Adam(program.parameters), program.loss_of)
    return program._replace(step=tk.compile(program.step, static=True))


def _under_torch_compile(name: str) -> Program:
    """It compiles a loss and its backward pass. The fused Adam is as quick as a compiled one."""
    torch = importlib.import_module("torch")
    torch.compiler.reset()
    program = PROGRAMS[name](torch)
    if program.loss_of is None:
        return program._replace(step=torch.compile(program.step, dynamic=False))
    adam = torch.optim.Adam(program.parameters, fused=True)
    return _with_adam(program, adam, torch.compile(program.loss_of, dynamic=False))


def _as_tensors(result: Any) -> Any:
    """JAX's results as PyTorch's, whose integers are wider."""
    if isinstance(result, tuple):
        return tuple(map(_as_tensors, result))
    array = np.array(result)
    return tk.from_numpy(array.astype(np.int64) if array.dtype.kind == "i" else array)


def _jax_timer(stepper: Any, settings: Settings) -> Timer:
    steps = timer("step()", {"step": stepper}, settings.clock)

    def seconds(count: int) -> float:
        stepper.reset()
        return steps(count)

    return seconds


def _pass_the_early_checks(steps: Timer) -> None:
    """A static function's Python runs on calls 2, 4, 8 and so on, which a long run hides."""
    deadline = time.perf_counter() + _WARM_UP_SECONDS
    while time.perf_counter() < deadline:
        steps(20)


def _time_program(name: str, settings: Settings) -> Iterator[Row | Gap]:
    in_jax = importlib.import_module("benchmarks.jax_programs").IN_JAX
    theirs = PROGRAMS[name](importlib.import_module("torch"))
    plain, eager = PROGRAMS[name](tk), PROGRAMS[name](tk)
    programs = {
        "static": static_program(name),
        "plain": plain._replace(step=tk.compile(plain.step)),
    }
    if name != "second-order step":  # It refuses a gradient of a gradient.
        programs["torch.compile"] = _under_torch_compile(name)
    steps = {key: program.step for key, program in programs.items()}
    if stepper := name in in_jax and in_jax[name](eager):
        steps["jax"] = lambda: _as_tensors(stepper())
    for number in range(1, _CHECKED_STEPS + 1):
        expected = theirs.step()
        for key, step in steps.items():
            if problem := disagreement(step(), expected):
                reason = f"{DIFFERS}: {key}, step {number}: {problem}"
                yield Gap(suite=STATIC_SUITE, case=name, reason=reason)
                return
    programs |= {"torch": theirs, "eager": eager}
    timers = {key: program_timer(program, settings) for key, program in programs.items()}
    _pass_the_early_checks(timers["static"])
    timers |= {"jax": _jax_timer(stepper, settings)} if stepper else {}
    pair = {"tensorkit": timers.pop("plain"), "eager": timers["eager"]}
    seconds = time_in_turns(timers, settings.rounds, _TURN_SECONDS, UNTIL_QUIET)
    # A shared machine's speed drifts by more than these two may differ, so their turns are short.
    unfused = time_in_turns(pair, _FINER * settings.rounds, _TURN_SECONDS / _FINER, 0)
    yield Row(suite=STATIC_SUITE, case=name, seconds={"tensorkit": seconds.pop("static")} | seconds)
    yield Row(suite=PLAIN_SUITE, case=name, seconds=unfused)


def _time_warm_up(name: str, settings: Settings) -> Row:
    """In a new interpreter. The calls after the first check it, and compile its loops."""
    source = _WARM_UP.format(name=name, calls=_CHECKED_STEPS, clock=settings.clock.__name__)
    calls = json.loads(run_afresh(source))
    seconds = {"tensorkit": max(calls), "second": 1.0, "first": calls[0], "all": sum(calls)}
    return Row(suite=WARM_UP_SUITE, case=name, seconds=seconds)


def time_compiled_programs(settings: Settings) -> Iterator[Row | Gap]:
    for name in filter(settings.wants, PROGRAMS):
        yield from _time_program(name, settings)
        yield _time_warm_up(name, settings)
