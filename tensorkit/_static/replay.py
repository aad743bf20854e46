"""Makes one call from a recording: native tables, with Python between them where it is needed."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from tensorkit._backends.arrays import Array, quiet
from tensorkit._backends.devices import CPU
from tensorkit._backends.layout import may_overlap
from tensorkit._backends.placement import working_on
from tensorkit._core.record import version_of
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.generator import Generator
from tensorkit._errors import TensorkitError, TransformError, with_subject
from tensorkit._static.fusing import schedule
from tensorkit._static.memory import (
    Buffer,
    Origin,
    Place,
    address_of,
    allocator,
    copy_in,
    items_of,
    layout_of,
    map_nest,
    view_from,
)
from tensorkit._static.recording import Recording
from tensorkit._static.steps import Diverged, Kind, Step
from tensorkit._static.table import Table, new_arena, plan_memory


class Declined(Exception):
    """The call has changed nothing, and must run in Python. The message completes "because"."""


class _Failure(Exception):
    def __init__(self, step: Step, error: Exception) -> None:
        self.step, self.error = step, error


class Replay:
    def __init__(self, recording: Recording) -> None:
        self._recording, steps = recording, recording.steps
        self._lock = threading.Lock()
        kept = recording.results.buffers
        tasks = schedule(steps, kept)
        # What a step in Python returns is used where it lies.
        adopted = {x for task in tasks if task.instruction is None for x in task.steps[0].made}
        offsets, size = plan_memory(tasks, kept | adopted)
        self._arena = new_arena(size)
        self._offsets, self._views = offsets, dict[Place, Array]()
        self._slots = {x: slot for slot, x in enumerate(recording.given) if x is not None}
        self._makers: list[Callable[[], Array]] = []
        addresses = {x: address_of(self._arena) + offset for x, offset in offsets.items()}
        touched = [place.buffer for task in tasks for place in task.places]
        for buffer in dict.fromkeys([*touched, *kept]):
            if buffer in addresses or buffer in self._slots:
                continue
            is_own = buffer.origin is Origin.CONSTANT and (buffer.is_written or buffer in kept)
            if buffer.anchor is not None and not is_own:
                addresses[buffer] = address_of(buffer.anchor)
                continue
            self._slots[buffer] = len(recording.given) + len(self._makers)
            self._makers.append(type(None) if buffer in adopted else _maker(buffer))

        self._parts: list[Table | Step] = []
        last_uses: dict[Buffer, int] = {}
        for is_python, run in groupby(tasks, lambda task: task.instruction is None):
            for part in [[task] for task in run] if is_python else [list(run)]:
                last_uses |= {x.buffer: len(self._parts) for task in part for x in task.places}
                self._parts.append(
                    part[0].steps[0] if is_python else Table(part, addresses, self._slots)
                )
        self._sources = {
            x for x in steps if x.device is CPU and type(x.results) is Place and not x.operands
        }
        self._spent: list[list[int]] = [[] for _ in self._parts]
        for buffer in adopted - kept:
            self._spent[last_uses[buffer]].append(self._slots[buffer])

        # Up to this step a call can be taken back, and then runs in Python.
        assumed = max([x.number for x in steps if x.kind is Kind.ASSUMPTION], default=-1)
        first_write = min([x.number for x in steps if x.is_seen_outside], default=len(steps))
        self._point_of_no_return = max(assumed + 1, first_write)
        early = [x.target for x in steps[: assumed + 1] if x.target and x.is_seen_outside]
        self._undone = list(dict.fromkeys(early))
        draws = [x for step in steps if step.kind is Kind.DRAW for x in step.args]
        self._generators = list(dict.fromkeys([x for x in draws if isinstance(x, Generator)]))
        self._written = [n for n, x in enumerate(recording.given) if x is not None and x.is_written]
        self._versions = [version for version, _ in recording.versions]

    def __call__(self, given: Sequence[Tensor[Any]]) -> Any:
        versions = self._versions + [version_of(given[place]) for place in self._written]
        for version in versions:
            if version[1]:
                raise Declined("it writes to a tensor that has a conjugated view")
        if self._lock.locked():
            raise Declined("several threads call it at once")
        anchors = [tensor._data for tensor in given] + [make() for make in self._makers]

        def view(place: Place) -> Array:
            slot = self._slots.get(place.buffer)
            return self._fixed_view(place) if slot is None else place.in_anchor(anchors[slot])

        positions = [generator._position() for generator in self._generators]
        backups = [view(place).copy() for place in self._undone]
        try:
            with self._lock:
                self._run(anchors, view)
        except _Failure as failure:
            step, error = failure.step, failure.error
            if step.number < self._point_of_no_return:
                for place, backup in zip(self._undone, backups, strict=True):
                    view(place)[...] = backup
                for generator, position in zip(self._generators, positions, strict=True):
                    generator._next = position
                versions = []
                raise Declined("an op keeps branching another way on a value") from None
            self._recording.results.abandon(given, step.number)
            raise _explained(step, error) from None
        finally:
            for version in versions:
                version[0] += 1
        for link in self._recording.flags:
            link.holder[link.key] = link.value
        return self._recording.results.deliver(given, view)

    def _fixed_view(self, place: Place) -> Array:
        view = self._views.get(place)
        if view is None:
            buffer = place.buffer
            if buffer in self._offsets:
                view = view_from(self._arena, self._offsets[buffer] + place.offset, place.layout)
            else:
                view = place.in_anchor(buffer.anchor)
            self._views[place] = view
        return view

    def _run(self, anchors: list[Array], view: Callable[[Place], Array]) -> None:
        for part, spent in zip(self._parts, self._spent, strict=True):
            if isinstance(part, Step):
                made = _from_nothing(part) if part in self._sources else _in_python(part, view)
                for place, array in made:
                    if layout_of(array) != place.layout:
                        array = copy_in(place.layout, array)
                    anchors[self._slots[place.buffer]] = array
            else:
                stop = part.run(anchors, 0)
                while stop >= 0:
                    (step,) = part.tasks[stop].steps
                    for place, array in _in_python(step, view):
                        view(place)[...] = array
                    while stop < len(part.tasks) and part.tasks[stop].steps[0] is step:
                        stop += 1
                    stop = part.run(anchors, stop)
            for slot in spent:
                anchors[slot] = None


def _maker(buffer: Buffer) -> Callable[[], Array]:
    if buffer.origin is Origin.CONSTANT:
        return lambda: copy_in(buffer.layout, buffer.anchor)
    return allocator(buffer.layout, buffer.device)


def _from_nothing(step: Step) -> list[tuple[Place, Array]]:
    """`_in_python` for a step that takes no array and gives one, as numbers and draws do."""
    try:
        array = quiet().run(step.kernel, *step.args, **step.kwargs)[...]
        if array.shape != step.results.shape:
            raise Diverged
    except Exception as error:
        raise _Failure(step, error) from None
    return [(step.results, array)]


def _in_python(step: Step, view: Callable[[Place], Array]) -> list[tuple[Place, Array]]:
    """Run its kernel, and give its new results."""
    arrays: list[Array] = []

    def filled(item: Any) -> Any:
        if type(item) is not Place:
            return item
        arrays.append(view(item))
        return arrays[-1]

    args, kwargs = map_nest(filled, step.args), step.kwargs and map_nest(filled, step.kwargs)
    found: list[tuple[Place, Array]] = []
    try:
        with working_on(step.device):
            results = quiet().run(step.kernel, *args, **kwargs)
            if step.target is not None or step.results is None:
                return []
            for place, array in zip(items_of(step.results), items_of(results), strict=True):
                array = np.asarray(array) if isinstance(array, np.generic) else array
                if getattr(array, "shape", None) != getattr(place, "shape", None):
                    raise Diverged
                if type(place) is not Place:
                    continue
                if place.buffer not in step.made:
                    if address_of(array) != address_of(view(place)):
                        raise Diverged
                    continue
                may_alias = getattr(array, "base", ...) is not None
                others = [*arrays, *[x for _, x in found]]
                if any(array is x or (may_alias and may_overlap(array, x)) for x in others):
                    array = array.copy()
                found.append((place, array))
    except Exception as error:
        raise _Failure(step, error) from None
    return found


def _explained(step: Step, error: Exception) -> Exception:
    _, subject, line = step.source
    if isinstance(error, Diverged):
        return TransformError(
            f"has gone another way than when it was recorded ({line}), which a function compiled "
            "with static=True cannot follow once it has written to a tensor",
            subject,
        )
    if isinstance(error, TensorkitError | MemoryError) and subject:
        error = with_subject(error, subject)
    error.add_note(f"in a replay of {line}")
    return error
