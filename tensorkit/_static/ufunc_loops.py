"""Calls of NumPy's inner loops, which need no compiling and give the bits that eager gives."""

from __future__ import annotations

import ctypes
import itertools
import math
import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from tensorkit._backends.arrays import Storage
from tensorkit._static.memory import Place
from tensorkit._static.steps import Instruction, UfuncLoop

# With more rows than this, the offsets would take room and the kernel's Python costs little.
_MOST_ROWS = 4096
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Unfollowable(BaseException):
    """The kernel does something that has no native form. No kernel's `except` may catch it."""


class _CallInfo(ctypes.Structure):
    _fields_ = (
        ("loop", ctypes.c_void_p),
        ("context", ctypes.c_void_p),
        ("data", ctypes.c_void_p),
        ("needs_python", ctypes.c_bool),
    )


@cache
def _loop_of(ufunc: Any, storages: tuple[Storage, ...]) -> tuple[int, int, int, object] | None:
    try:  # NumPy calls this interface experimental. The capsule's name vouches for its layout.
        resolved, capsule = ufunc._resolve_dtypes_and_context(storages)
        ufunc._get_strided_loop(capsule)
        info = _CallInfo.from_address(_pointer_in(capsule, b"numpy_1.24_ufunc_call_info"))
    except (AttributeError, TypeError, ValueError):
        return None
    if resolved != storages or info.needs_python:
        return None
    return info.loop, info.context or 0, info.data or 0, capsule


def _loops_over(shape: Sequence[int], strides: Sequence[Sequence[int]]) -> list[list[int]]:
    """For each loop, outermost first: its length and each operand's stride."""
    axes = [axis for axis, size in enumerate(shape) if size != 1]
    leader = max(strides, key=lambda each: sum([each[axis] != 0 for axis in axes]))
    loops: list[list[int]] = []
    for axis in sorted(axes, key=lambda axis: -abs(leader[axis])):
        length, steps = shape[axis], [each[axis] for each in strides]
        if loops and loops[-1][1:] == [step * length for step in steps]:
            length *= loops.pop()[0]
        loops.append([length, *steps])
    return loops or [[1] + [0] * len(strides)]


def _instruction(
    ufunc: np.ufunc,
    places: Sequence[Place],
    loops: list[list[int]],
    core: tuple[Sequence[int], Sequence[int]] = ((), ()),
    is_strict: bool = False,
) -> Instruction:
    *outer, (length, *strides) = loops
    loop = _loop_of(ufunc, tuple([place.storage for place in places]))
    if loop is None or math.prod([each[0] for each in outer]) > _MOST_ROWS:
        raise Unfollowable
    offsets = [
        [sum([at * each[n + 1] for at, each in zip(index, outer, strict=True)]) for n in operands]
        for operands in [range(len(places))]
        for index in itertools.product(*[range(each[0]) for each in outer])
    ]
    work = UfuncLoop(loop, [length, *core[0]], [*strides, *core[1]], offsets, is_strict)
    return Instruction(work, tuple(places), (False,) * ufunc.nin + (True,) * ufunc.nout)


def elementwise(ufunc: np.ufunc, operands: Sequence[Place], result: Place) -> Instruction:
    places = [place.spread(result.shape) for place in (*operands, result)]
    loops = _loops_over(result.shape, [place.strides for place in places])
    if len(loops) == 1 and loops[0][0] == 1:  # A stride of 0 would look like a reduction.
        loops = [[1, *[place.storage.itemsize for place in places]]]
    return _instruction(ufunc, places, loops)


def accumulating(ufunc: np.ufunc, operand: Place, totals: Place) -> Instruction:
    """Folds `operand` into `totals`, which has its reduced dimensions kept."""
    source, target = operand.spread(operand.shape), totals.spread(operand.shape)
    loops = _loops_over(operand.shape, [source.strides, target.strides])
    return _instruction(ufunc, [target, source, target], [[n, b, a, b] for n, a, b in loops])


def generalised(ufunc: np.ufunc, places: Sequence[Place], is_strict: bool) -> Instruction:
    """For one that works on matrices. The last place is its result."""
    groups = [re.findall(r"\w+", x) for x in re.findall(r"\((.*?)\)", ufunc.signature or "")]
    sizes: dict[str, int] = {}
    core_strides, batches = list[int](), []
    batch = places[-1].shape[: len(places[-1].shape) - len(groups[-1])]
    for place, names in zip(places, groups, strict=True):
        if (rank := len(place.shape) - len(names)) < 0:
            raise Unfollowable
        sizes.update(zip(names, place.shape[rank:], strict=True))
        core_strides += place.strides[rank:]
        leading = place._replace(shape=place.shape[:rank], strides=place.strides[:rank])
        batches.append(leading.spread(batch).strides)
    core = list(sizes.values()), core_strides
    return _instruction(ufunc, places, _loops_over(batch, batches), core, is_strict)
