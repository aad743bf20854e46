"""Runs tasks that call BLAS on our own threads.

BLAS threads only its products, and its threads then spin through the work in between. Giving each
of our threads whole tasks, with BLAS held to one thread meanwhile, keeps every core busy.
threadpoolctl cannot reach Apple's Accelerate, which therefore keeps its threads.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from tensorkit._backends.cpu.blocks import Block
from tensorkit._backends.cpu.threads import parallel_map
from tensorkit._backends.interrupts import call_uninterrupted, call_with_cleanup, call_with_lock

if TYPE_CHECKING:
    from threadpoolctl import LibController

_Result = TypeVar("_Result")

_lock = threading.RLock()
# The setting belongs to the process, so only the last of these to leave may restore it.
_holders: set[object] = set()
_counts_before: dict[str, tuple[LibController, int]] = {}


def _search() -> list[LibController]:
    import threadpoolctl

    return threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers


@cache
def _libraries() -> list[LibController]:
    # An interrupt in its callback would be lost, with a library.
    return call_uninterrupted(_search)


def note_new_library() -> None:
    """Call this after an import that brings its own BLAS, as SciPy's does."""
    call_with_lock(_lock, _libraries.cache_clear)


def _set_count(library: LibController, count: int) -> None:
    # threadpoolctl lets one thread own OpenBLAS's setting, and silently ignores the rest. Here the
    # thread that restores it need not be the one that changed it.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


def _hold(holder: object) -> None:
    _holders.add(holder)
    for library in _libraries():
        if library.filepath not in _counts_before:
            _counts_before[library.filepath] = library, library.num_threads
            _set_count(library, 1)


def _let_go(holder: object) -> None:
    _holders.discard(holder)
    if not _holders:
        for library, count in _counts_before.values():
            _set_count(library, count)
        _counts_before.clear()


def _forget_holders() -> None:
    # A forked child has none of the threads that would have let go.
    global _lock
    _lock = threading.RLock()
    _holders.clear()
    _let_go(None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_holders)


def on_one_blas_thread(function: Callable[[], _Result]) -> _Result:
    holder = object()

    def work() -> _Result:
        call_with_lock(_lock, _hold, holder)
        return function()

    return call_with_cleanup(work, lambda: call_with_lock(_lock, _let_go, holder))


def for_each_product(task: Callable[[Block], object], blocks: Sequence[Block]) -> None:
    on_one_blas_thread(lambda: parallel_map(task, blocks))
