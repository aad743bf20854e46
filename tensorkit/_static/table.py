"""Plans a replay's memory, and writes the entries that the native runner goes through."""

from __future__ import annotations

import ctypes
import struct
from bisect import insort
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tensorkit._backends.arrays import Array
from tensorkit._backends.cpu.loops import loop_call
from tensorkit._backends.cpu.machine_code import address_of_function, functions_of
from tensorkit._backends.cpu.relay import muster
from tensorkit._backends.cpu.threads import get_num_threads
from tensorkit._codegen.llvm.entry import packed
from tensorkit._codegen.llvm.runner import runner_source
from tensorkit._codegen.llvm.values import DATA_OFFSET
from tensorkit._static.fusing import Task
from tensorkit._static.memory import Buffer, Origin, Place, address_of
from tensorkit._static.steps import GeneratedLoop, Instruction, NativeCall, UfuncLoop

_LINE = 64


def plan_memory(tasks: Sequence[Task], apart: Collection[Buffer]) -> tuple[dict[Buffer, int], int]:
    """The offset of each temporary's anchor in one arena, and the size of that."""
    starts, ends = defaultdict[int, list[Buffer]](list), dict[Buffer, int]()
    for number, task in enumerate(tasks):
        for buffer in [place.buffer for place in task.places]:
            if buffer.origin is Origin.COMPUTED and buffer not in apart:
                starts[number] += [buffer] * (buffer not in ends)
                ends[buffer] = number
    freed = defaultdict[int, list[tuple[int, int]]](list)
    offsets, gaps, top = dict[Buffer, int](), list[tuple[int, int]](), 0
    for number in range(len(tasks)):
        for buffer in starts[number]:
            size = -(-(buffer.high - buffer.low) // _LINE) * _LINE
            fitting = [gap for gap in gaps if gap[1] - gap[0] >= size]
            gap = min(fitting, key=lambda gap: gap[1] - gap[0], default=None)
            gap = gap or (gaps[-1] if gaps and gaps[-1][1] == top else (top, top))
            if gap in gaps:
                gaps.remove(gap)
            start, top = gap[0], max(top, gap[0] + size)
            if start + size < gap[1]:
                insort(gaps, (start + size, gap[1]))
            offsets[buffer] = start - buffer.low
            freed[ends[buffer]].append((start, start + size))
        for low, high in freed.pop(number, ()):
            for gap in [gap for gap in gaps if gap[1] == low or gap[0] == high]:
                gaps.remove(gap)
                low, high = min(low, gap[0]), max(high, gap[1])
            insort(gaps, (low, high))
    return offsets, top


def new_arena(size: int) -> Array:
    memory = np.empty(size + _LINE, np.uint8)
    return memory[-address_of(memory) % _LINE :]


class _Runner(NamedTuple):
    run: Any
    ufunc: Any
    branch: Any


@cache
def _runner() -> _Runner:
    pointer, number = ctypes.c_void_p, ctypes.c_int64
    run = (pointer, number, ctypes.c_char_p, number, pointer, pointer)
    return _Runner(*functions_of(runner_source(), run=run, ufunc=(), branch=()))


class Table:
    """A run of instructions, as one native call. `llvm/runner.py` says how it is laid out."""

    def __init__(
        self, tasks: Sequence[Task], addresses: Mapping[Buffer, int], slots: Mapping[Buffer, int]
    ) -> None:
        """Buffers have either a fixed address, or a slot among the anchors of each call."""
        self.tasks, self._addresses, self._slots = tasks, addresses, slots
        # All that the entries point to.
        self._held: list[object] = []
        self._arrays: dict[Place, int] = {}
        self._moves: list[int] = []
        self._moved: dict[int, int] = {}
        self._status = self._cells([0, 0])
        entries = [self._entry(task.instruction) for task in tasks if task.instruction]
        self._threads = max([entry[3] for entry in entries])
        cells = [cell for entry in entries for cell in entry]
        head = [0, len(self._moves) // 3, len(entries), *map(self._cells, (self._moves, cells))]
        self._head = self._cells(head)
        self._stop = ctypes.c_int64.from_address(self._head)
        self._pack, self._run = struct.Struct(f"{len(self._moved)}Q").pack, _runner().run

    def _block(self, content: bytes) -> int:
        block = (ctypes.c_int64 * (len(content) // 8 + 1))()
        ctypes.memmove(block, content, len(content))
        self._held.append(block)
        return ctypes.addressof(block)

    def _cells(self, cells: Sequence[int]) -> int:
        return self._block(struct.pack(f"{len(cells)}q", *cells))

    def _array(self, place: Place) -> int:
        """What a kernel takes for an array object. It reads only these fields of one."""
        if place not in self._arrays:
            rank, start = len(place.shape), self._addresses.get(place.buffer, 0)
            sizes = self._cells([*place.shape, *place.strides])
            fields = self._cells([start + place.offset, rank, sizes, sizes + 8 * rank])
            self._arrays[place] = fields - DATA_OFFSET
            if place.buffer not in self._addresses:
                number = self._moved.setdefault(self._slots[place.buffer], len(self._moved))
                self._moves += [fields, number, place.offset]
        return self._arrays[place]

    def _entry(self, instruction: Instruction) -> list[int]:
        work, arrays = instruction.work, list(map(self._array, instruction.places))
        first, threads = self._status, 1
        if isinstance(work, GeneratedLoop):
            kernel, formats, layout, threads = loop_call(work.launch)
            first = self._block(layout)
            arguments = self._block(packed(formats, *arrays, *work.scalars))
        elif isinstance(work, NativeCall):
            remaining, kernel, threads = iter(arrays), work.code.function, work.threads
            cells = [next(remaining) if x is ... else 0 if x is None else x for x in work.arguments]
            arguments = self._block(packed(work.code.formats, *cells))
        elif isinstance(work, UfuncLoop):
            offsets = [offset for row in work.offsets for offset in row]
            lists = map(self._cells, (work.sizes, work.strides, arrays, offsets))
            counts = len(arrays), len(work.offsets), work.is_strict
            kernel, arguments = _runner().ufunc, self._cells([*work.loop[:3], *counts, *lists])
        else:
            kernel, arguments = _runner().branch, self._cells([arrays[0], work is True])
        self._held.append(kernel)
        return [address_of_function(kernel), first, arguments, threads, instruction.can_stop]

    def run(self, anchors: Sequence[Array], start: int) -> int:
        """From one entry on. It gives the number of the one that stopped, or else -1."""
        objects = self._pack(*[id(anchors[slot]) for slot in self._moved])
        threads = min(self._threads, get_num_threads()) if self._threads > 1 else 1
        relay = muster(threads)
        if relay is None:
            self._run(self._head, start, objects, 1, None, None)
        else:
            self._run(self._head, start, objects, threads, relay.lead, relay.board)
        return self._stop.value
