"""Compiles programs for this processor, and runs them on the thread pool."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

from tensorkit._backends import caches
from tensorkit._backends.cpu.entry import starter_of
from tensorkit._backends.cpu.machine_code import Function, functions_of
from tensorkit._backends.cpu.relay import ALONE, team_for
from tensorkit._backends.cpu.threads import get_num_threads
from tensorkit._codegen.llvm.loops import WIDEST_BAND, formats_of, layout_of, llvm_source
from tensorkit._codegen.nests import Machine, Nest
from tensorkit._codegen.planning import Launch
from tensorkit._codegen.programs import Program

# Elements that a thread takes at once, at the least.
_PIECE = 1 << 14
# From this many bytes read and written, a result would not be in the cache for its reader anyway.
_STREAMED = 32 << 20
# A second thread pays from this many steps of a program on one element each.
_THREADED = 1 << 18
# The shuffles that part woven rows grow with the square of their number.
_MOST_WOVEN = 8


def _stretch(nest: Nest, is_across: bool) -> int:
    if is_across:
        return max(128, 4 * _PIECE // nest.lanes.length)
    return _PIECE // 8 if max(map(abs, nest.lanes.strides)) > 8 else _PIECE


CPU_MACHINE = Machine(
    short_reduced=16,
    short_kept=8,
    long_lane=1 << 16,
    stretch=_stretch,
    gathers_partials=False,
    scans=True,
)


@lru_cache(maxsize=256)
def kernel_of(program: Program) -> Function:
    return functions_of(llvm_source(program), kernel=())[0]


caches.register(kernel_of.cache_clear)


def _in_pieces(nest: Nest, program: Program) -> Nest:
    if program.is_across:
        # Short lanes that lie along memory are read again by each row, so they must stay in cache.
        is_local = max(map(abs, nest.lanes.strides)) > 8
        widest = WIDEST_BAND // 4 if is_local else WIDEST_BAND
        if nest.pieces == 1 and nest.rows.length * nest.lanes.length > _PIECE:
            widest = min(widest, max(64, nest.lanes.length // 64 * 16))  # Some for each thread.
        return nest.cut(lanes=widest) if nest.lanes.length > widest else nest
    if not program.reduces:
        if nest.is_crossed:
            # Lanes a large power of two apart compete for the same few places in the cache.
            collide = any(stride and stride % 1024 == 0 for stride in nest.lanes.strides)
            return nest.cut(rows=256).cut(lanes=16) if collide else nest.cut(128).cut(lanes=128)
        if 0 < abs(nest.rows.strides[0]) < abs(nest.lanes.strides[0]):
            return nest.cut(lanes=_PIECE // 16)  # Each row's turn must find the others' in cache.
        if nest.most_lanes > _PIECE:
            nest = nest.cut(lanes=_PIECE)
    is_large = nest.most_rows * nest.most_lanes > _PIECE and nest.most_rows > 1
    return nest.cut(rows=max(1, _PIECE // nest.most_lanes)) if is_large else nest


def _with_weaving(program: Program, nest: Nest) -> Program:
    """Marks the arrays in which the few rows of each lane lie together, with no gaps."""
    rows = nest.rows.length
    if not program.is_across or not 1 < rows <= _MOST_WOVEN:
        return program
    arrays = [
        x._replace(lanes="unit", woven_rows=rows)
        if (down, along) == (x.dtype.itemsize, rows * x.dtype.itemsize)
        else x
        for x, down, along in zip(
            program.arrays, nest.rows.strides, nest.lanes.strides, strict=True
        )
    ]
    return Program(program.stores, arrays, program.parameters, is_across=True)


class LoopCall(NamedTuple):
    kernel: Function
    formats: str
    layout: bytes
    most_threads: int


def loop_call(launch: Launch) -> LoopCall:
    program, nest = _with_weaving(launch.program, launch.nest), launch.nest
    moving = [x.dtype.itemsize for x in program.arrays if x.is_inner]
    size = nest.pieces * nest.most_rows * nest.most_lanes * sum(moving)
    # A cache line that is streamed only in part is slow to write.
    fills_lines = nest.lanes.length >= 256 or not any(nest.lanes.length * n % 64 for n in moving)
    streams = launch.is_fresh and size >= _STREAMED and fills_lines
    nest = _in_pieces(nest, program)
    kernel, formats = kernel_of(program), formats_of(program)
    elements = nest.pieces * nest.most_rows * nest.most_lanes
    cost = sum([12 if node.op == "call" else 1 for node in program.nodes]) + sum(moving) // 2
    if elements * cost < _THREADED:
        return LoopCall(kernel, formats, layout_of(nest, nest.pieces, streams), 1)
    # Long runs keep threads off each other's memory pages; several each absorb a slow thread.
    layout = layout_of(nest, -(-nest.pieces // (16 * get_num_threads())), streams)
    return LoopCall(kernel, formats, layout, min(nest.pieces, 2 * elements * cost // _THREADED))


def prepare_launch(launch: Launch) -> Callable[..., object]:
    """A function of arrays of the strides that the kernel was planned for, and then its scalars."""
    kernel, formats, layout, most = loop_call(launch)
    start = starter_of(kernel, formats, layout)
    if most == 1:
        return partial(start, ALONE)
    return lambda *arguments: start(team_for(most), *arguments)
