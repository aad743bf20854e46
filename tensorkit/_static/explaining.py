"""Writes out how a recording is replayed."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from tensorkit._static.fusing import Task, schedule
from tensorkit._static.recording import Recording
from tensorkit._static.steps import GeneratedLoop, NativeCall, UfuncLoop
from tensorkit._static.table import plan_memory

_KINDS = {GeneratedLoop: "loop", UfuncLoop: "NumPy's loop", NativeCall: "kernel", bool: "check"}


def _count(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _line(task: Task) -> str:
    assert task.instruction is not None
    work, places, written = task.instruction
    names = [name for name, _ in groupby([step.source.op for step in task.steps])]
    kind = "fused" if len(names) > 1 else _KINDS[type(work)]
    place = places[written.index(True) if isinstance(work, GeneratedLoop) else -1]
    return f"  {kind}: {', '.join(names)} on {place.storage.name}{list(place.shape)}"


def _lines(tasks: Sequence[Task]) -> list[str]:
    lines = []
    for is_python, run in groupby(tasks, lambda task: task.instruction is None):
        part = list(run)
        if is_python:
            lines += [f"Python: {task.steps[0].source.op}" for task in part]
        else:
            lines += [f"table of {_count(len(part), 'call')}", *map(_line, part)]
    return lines


def explanation(recording: Recording) -> str:
    tasks, kept = schedule(recording.steps, recording.results.buffers), recording.results.buffers
    adopted = {x for task in tasks if task.instruction is None for x in task.steps[0].made}
    size = plan_memory(tasks, kept | adopted)[1]
    return "\n".join([*_lines(tasks), f"{_count(size, 'byte')} of temporaries"])
