"""Runs tasks that call BLAS on our own threads.

BLAS threads only its products, and its threads then spin through the work in between. Giving each
of our threads whole tasks, with BLAS held to one thread meanwhile, keeps every core busy.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache, partial

from tensorkit._backends.blocks import Block
from tensorkit._backends.threads import parallel_map

_lock = threading.Lock()
_restore = ExitStack()
_holders = 0


def _forget_holders() -> None:
    # A forked child has none of the threads that would have let go.
    global _lock, _holders
    _lock, _holders = threading.Lock(), 0
    _restore.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_holders)


@cache
def _limiter() -> Callable[[], AbstractContextManager[object]]:
    import threadpoolctl  # It searches the loaded libraries, so only on first use.

    return partial(threadpoolctl.ThreadpoolController().select(user_api="blas").limit, limits=1)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    # The setting belongs to the process, so only the last caller to leave may restore it.
    global _holders
    with _lock:
        if not _holders:
            _restore.enter_context(_limiter()())
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _restore.close()


def for_each_product(task: Callable[[Block], object], blocks: Sequence[Block]) -> None:
    """Run `task` on every block. A single block is left to the threads of BLAS."""
    if len(blocks) == 1:
        task(blocks[0])
        return
    with one_blas_thread():
        parallel_map(task, blocks)
