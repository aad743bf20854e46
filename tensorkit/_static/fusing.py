"""Puts a recording's work in order, with neighbouring pointwise instructions joined into loops.

A group waits until something else touches its memory. It takes in an instruction that has its
shape and that meets its places only element for element. A value that nothing outside the group
reads is never stored.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from tensorkit._backends.cpu.loops import CPU_MACHINE
from tensorkit._codegen.expressions import Expr, Memory, broadcast_to
from tensorkit._codegen.planning import plan_kernels
from tensorkit._codegen.programs import in_order
from tensorkit._static.memory import Buffer, Origin, Place, places_in
from tensorkit._static.steps import GeneratedLoop, Instruction, Kind, Step

# These bound one kernel's time to compile, and the streams of memory that it walks.
_MOST_INSTRUCTIONS, _MOST_PLACES, _MOST_WAITING = 32, 16, 16


class Task(NamedTuple):
    """An instruction, or with None a step that runs in Python."""

    instruction: Instruction | None
    steps: Sequence[Step]
    # Whether it belongs to a step that may stop, and then run in Python.
    is_guarded: bool = False

    @property
    def places(self) -> list[Place]:
        """All the memory that must be there for it."""
        own = [] if self.instruction is None else list(self.instruction.places)
        if self.instruction is None or self.is_guarded:
            own += _places_of(self.steps[0])
        return own


def _places_of(step: Step) -> list[Place]:
    return [*step.operands, *places_in(step.results)]


def _squeezed(place: Place) -> Place:
    pairs = [pair for pair in zip(place.shape, place.strides, strict=True) if pair[0] != 1]
    shape, strides = zip(*pairs or [(1, place.storage.itemsize)], strict=True)
    return place._replace(shape=shape, strides=strides)


class _Group:
    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.stores: dict[Place, Expr] = {}
        self.loads: dict[Place, Expr] = {}
        # The step of each of its instructions, by the instruction's number.
        self.members: dict[int, Step] = {}
        self.first_store: dict[Place, int] = {}

    def conflicts(self, places: Sequence[Place], written: Sequence[bool]) -> list[bool]:
        """For each meeting in which either side writes, whether it is element for element."""
        return [
            own == place
            for place, is_written in zip(places, written, strict=True)
            for own in ((*self.stores, *self.loads) if is_written else self.stores)
            if own.meets(place)
        ]

    def absorb(self, other: _Group) -> None:
        self.stores |= other.stores
        self.loads |= other.loads
        self.members |= other.members
        self.first_store |= other.first_store

    def add(self, number: int, step: Step, value: Expr, places: Sequence[Place]) -> None:
        twins: dict[Expr, Expr] = {}
        for x in in_order([value]):
            if x.op != "array":
                twins[x] = Expr(x.op, x.dtype, tuple([twins[y] for y in x.operands]), x.detail)
            elif (place := places[x.detail.slot]) in self.stores:
                twins[x] = self.stores[place]
            else:
                twins[x] = self.loads.setdefault(
                    place, Expr("array", x.dtype, (), place, self.shape)
                )
        self.stores[places[0]], self.members[number] = twins[value], step
        self.first_store.setdefault(places[0], number)

    def instructions(self, stores: dict[Place, Expr]) -> list[Instruction]:
        places, twins = list(stores), dict[Expr, Expr]()
        for x in in_order(stores.values()):
            detail = x.detail
            if x.op == "array":
                places += [detail] * (detail not in places[len(stores) :])
                detail = Memory(places.index(detail, len(stores)), detail.strides)
            twins[x] = Expr(x.op, x.dtype, tuple([twins[y] for y in x.operands]), detail, x.shape)
        results = [
            (broadcast_to(twins[value], self.shape), Memory(slot, place.strides))
            for slot, (place, value) in enumerate(stores.items())
        ]
        (launch,) = plan_kernels(results, len(places), CPU_MACHINE).launches
        loop = GeneratedLoop(launch, [number.value for number in launch.numbers])
        written = tuple([slot < len(stores) for slot in launch.slots])
        return [Instruction(loop, tuple([places[slot] for slot in launch.slots]), written)]


class _Scheduler:
    def __init__(self, steps: Sequence[Step], kept: Collection[Buffer]) -> None:
        self.tasks: list[Task] = []
        self._waiting: list[_Group] = []
        self._kept = kept
        # For each buffer, the numbers of the instructions and steps that touch it.
        self._uses: defaultdict[Buffer, list[int]] = defaultdict(list)
        numbered, count = [], 0
        for step in steps:
            instructions = step.instructions or []
            is_whole = step.instructions is None or any(x.can_stop for x in instructions)
            numbered.append((step, count, is_whole))
            for places in [*[x.places for x in instructions], _places_of(step) * is_whole]:
                for place in places:
                    self._uses[place.buffer].append(count)
                count += 1
        for step, first, is_whole in numbered:
            if is_whole:
                self._add_whole(step, first)
            else:
                self._add_instructions(step, first)
        self._finish(self._waiting)

    def _finish(self, groups: Iterable[_Group]) -> None:
        for group in list(groups):
            self._waiting.remove(group)
            stores = {x: y for x, y in group.stores.items() if self._is_needed(x, group)}
            steps = list(dict.fromkeys([step for _, step in sorted(group.members.items())]))
            self.tasks += [Task(x, steps) for x in (group.instructions(stores) if stores else ())]

    def _is_needed(self, place: Place, group: _Group) -> bool:
        buffer, first = place.buffer, group.first_store[place]
        if buffer.origin is not Origin.COMPUTED or buffer in self._kept:
            return True
        return any(use > first and use not in group.members for use in reversed(self._uses[buffer]))

    def _add_whole(self, step: Step, first: int) -> None:
        """It may raise, so every earlier write that outlasts the call must come before it."""
        buffers = {place.buffer for place in _places_of(step)}
        self._finish(
            group
            for group in self._waiting
            if step.kind is Kind.EFFECT
            or any(x.buffer.is_outside or x.buffer in buffers for x in group.stores)
            or (step.target and any(x.buffer is step.target.buffer for x in group.loads))
        )
        if step.instructions is None:
            self.tasks.append(Task(None, [step]))
            return
        outer, self._waiting, start = self._waiting, [], len(self.tasks)
        self._add_instructions(step, first)
        self._finish(self._waiting)
        self.tasks[start:] = [task._replace(is_guarded=True) for task in self.tasks[start:]]
        self._waiting = outer

    def _add_instructions(self, step: Step, first: int) -> None:
        for number, instruction in enumerate(step.instructions or (), first):
            work, places, written = instruction
            if isinstance(work, Expr):
                self._add_pointwise(number, step, work, list(map(_squeezed, places)), written)
            else:
                self._finish(x for x in self._waiting if x.conflicts(places, written))
                self.tasks.append(Task(instruction, [step]))

    def _add_pointwise(
        self, number: int, step: Step, value: Expr, places: list[Place], written: Sequence[bool]
    ) -> None:
        joined = _Group(places[0].shape)
        for group in self._waiting.copy():
            if not (conflicts := group.conflicts(places, written)):
                continue
            stores = [x for y in (joined, group) for x in y.stores if self._is_needed(x, y)]
            fits = (
                len(joined.members) + len(group.members) < _MOST_INSTRUCTIONS
                and len(stores) + len(joined.loads) + len(group.loads) < _MOST_PLACES
            )
            if all(conflicts) and fits and 0 not in places[0].strides:
                self._waiting.remove(group)
                joined.absorb(group)
            else:
                self._finish([group])
        joined.add(number, step, value, places)
        self._waiting.append(joined)
        if 0 in places[0].strides:  # Its elements share memory.
            self._finish([joined])
        self._finish(self._waiting[:-_MOST_WAITING])


def _live(steps: Sequence[Step], kept: Collection[Buffer]) -> list[Step]:
    """Without the steps that cannot raise and whose results nothing reads."""
    read, live = set(kept), []
    for step in reversed(steps):
        written = step.made if step.target is None else [step.target.buffer]
        is_pure = step.instructions is not None and not any(x.can_stop for x in step.instructions)
        if not is_pure or step.is_seen_outside or not read.isdisjoint(written):
            read.update([place.buffer for place in step.operands])
            live.append(step)
    return live[::-1]


def schedule(steps: Sequence[Step], kept: Collection[Buffer]) -> list[Task]:
    """`kept` are the buffers that outlast the call."""
    effects = [step.number for step in steps if step.kind is Kind.EFFECT]
    # Numbers from Python are read first where they can be, so that they do not part the table.
    early = {x for x in steps[: min(effects, default=len(steps))] if x.kind is Kind.NUMBER}
    return _Scheduler(sorted(_live(steps, kept), key=lambda step: step not in early), kept).tasks
