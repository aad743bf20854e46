"""The loader's side of its workers: starting them, handing out tasks, and ending them.

A worker ends when its socket closes, which the system does if the loader's process is killed. No
wait here is endless: each wakes often, to see that the workers live and that time is left.
"""

from __future__ import annotations

import itertools
import math
import os
import signal
import socket
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing import connection, util
from multiprocessing.process import BaseProcess
from multiprocessing.reduction import ForkingPickler
from typing import Any

from tensorkit._errors import WorkerError
from tensorkit.utils.data._channel import Channel, Message, pack, unpack
from tensorkit.utils.data._fetch import Signal
from tensorkit.utils.data._worker import GRACE, Job, Task, work

_TICK = 0.1
_own_ends: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def _close_inherited_ends() -> None:
    """A forked child that kept one open would hide the loader's end from its worker."""
    for end in list(_own_ends):
        end.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited_ends)


class _Parcel:
    """Has a job pickled while a process starts, as locks and shared values require, but keeps it.

    `start` would wait for ever to write a large argument to a child that has failed on import.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        self.message: Message = []

    def __reduce__(self) -> tuple[object, ...]:
        try:
            self.message = [memoryview(ForkingPickler.dumps(self._job, 5))]
        except Exception as error:
            error.add_note(
                "Workers that are not forked need a dataset, collate_fn and worker_init_fn that "
                "can be pickled. Define them at the top level of a module."
            )
            raise
        return type(None), ()


def _stop(channels: list[Channel], processes: list[BaseProcess]) -> None:
    try:
        for channel in channels:
            channel.socket.close()
        deadline = time.monotonic() + GRACE
        for process in processes:
            process.join(max(0, deadline - time.monotonic()))
    finally:
        for process in processes:
            process.kill()
        for process in processes:
            process.join()
        processes.clear()


def _fate(code: int | None) -> str:
    if code is None:
        return "closed its connection"
    if code >= 0:
        return f"exited with status {code}"
    with suppress(ValueError):
        hint = ", perhaps for lack of memory" * (-code == signal.SIGKILL)
        return f"was killed by {signal.Signals(-code).name}{hint}"
    return f"was killed by signal {-code}"


class Pool:
    """Workers that may serve several passes, in turn or at once. They end when it is dropped."""

    def __init__(self, context: Any, job: Job, count: int, seed: int) -> None:
        self.count, self._owner = count, os.getpid()
        self._channels: list[Channel] = []
        self._processes: list[BaseProcess] = []
        self._passes: weakref.WeakValueDictionary[int, ParallelPass] = weakref.WeakValueDictionary()
        self._keys = itertools.count()
        self._method = context.get_start_method()
        self._has_answered = False
        # Unlike `weakref.finalize`, it runs at exit before `multiprocessing` joins its children.
        self.stop = util.Finalize(self, _stop, (self._channels, self._processes), exitpriority=10)
        try:
            for number in range(count):
                self._start(context, job, number, seed + number)
        except BaseException:
            self.stop()
            raise

    def _start(self, context: Any, job: Job, number: int, seed: int) -> None:
        ours, theirs = socket.socketpair()
        ours.settimeout(_TICK)
        _own_ends.add(ours)
        self._channels.append(Channel(ours))
        parcel = None if self._method == "fork" else _Parcel(job)
        with theirs:
            arguments = theirs, parcel or job, number, self.count, seed
            process = context.Process(target=work, args=arguments, daemon=True)
            process.start()
            self._processes.append(process)
        if parcel is not None:
            self._send(number, parcel.message, self.check)

    @property
    def is_running(self) -> bool:
        return self.stop.still_active() and os.getpid() == self._owner

    def enrol(self, each: ParallelPass) -> int:
        key = next(self._keys)
        self._passes[key] = each
        return key

    def _death(self, number: int) -> WorkerError:
        process = self._processes[number]
        process.join(GRACE)
        text = f"{number} (pid {process.pid}) {_fate(process.exitcode)}"
        if self._method != "fork" and process.exitcode == 1 and not self._has_answered:
            text += (
                f'. With "{self._method}" it imports the main script, whose own work must be under '
                '`if __name__ == "__main__":`'
            )
        return WorkerError(text, "DataLoader worker")

    def check(self) -> None:
        for number, process in enumerate(self._processes):
            if not process.is_alive():
                raise self._death(number)

    def _send(self, number: int, message: Message, on_wait: Callable[[], None]) -> None:
        with suppress(ConnectionError):
            return self._channels[number].send(message, on_wait)
        raise self._death(number)

    def submit(self, number: int, key: int, indices: Any, on_wait: Callable[[], None]) -> None:
        self._send(number, pack(Task(key, indices, list(self._passes))), on_wait)

    def receive(self, number: int, on_wait: Callable[[], None]) -> None:
        """Take a worker's next answer to the pass that asked for it, unless that is gone."""
        message = None
        with suppress(EOFError, ConnectionError):
            message = self._channels[number].receive(on_wait)
        if message is None:
            raise self._death(number)
        self._has_answered = True
        key, answer = unpack(message)
        if (each := self._passes.get(key)) is not None:
            each.answers[number].append(answer)

    def receive_any(self, on_wait: Callable[[], None]) -> None:
        ends = [channel.socket for channel in self._channels]
        while not (ready := connection.wait(ends, _TICK)):
            on_wait()
        for number, end in enumerate(ends):
            if end in ready:
                self.receive(number, on_wait)


class ParallelPass:
    """One pass over a dataset. A worker gets a new task as each of its batches is taken."""

    def __init__(
        self,
        pool: Pool,
        tasks: Iterator[Any],
        *,
        prefetch: int,
        timeout: float,
        in_order: bool,
        owns_pool: bool,
    ) -> None:
        self._pool, self._tasks, self._in_order = pool, tasks, in_order
        self._timeout, self._owns_pool = timeout, owns_pool
        self._key, self._deadline = pool.enrol(self), math.inf
        self.answers: list[deque[Any]] = [deque() for _ in range(pool.count)]
        # The worker of each task whose batch has not been taken, oldest first.
        self._waiting: deque[int] = deque()
        self._guard(self._fill, prefetch)

    def _guard(self, action: Callable[..., Any], *args: Any) -> Any:
        """After Ctrl-C or any other error here, a message may have been cut short."""
        self._deadline = time.monotonic() + (self._timeout or math.inf)
        try:
            return action(*args)
        except BaseException:
            self._pool.stop()
            raise

    def _on_wait(self) -> None:
        self._pool.check()
        if time.monotonic() > self._deadline:
            raise WorkerError(f"timed out after {self._timeout} seconds", "DataLoader")

    def _fill(self, prefetch: int) -> None:
        for number in [*range(self._pool.count)] * prefetch:
            self._submit(number)

    def _submit(self, number: int) -> None:
        for indices in itertools.islice(self._tasks, 1):
            self._pool.submit(number, self._key, indices, self._on_wait)
            self._waiting.append(number)

    def _next_ready(self) -> int:
        if self._in_order:
            while not self.answers[self._waiting[0]]:
                self._pool.receive(self._waiting[0], self._on_wait)
            return self._waiting[0]
        while not any(self.answers):
            self._pool.receive_any(self._on_wait)
        return next(number for number in self._waiting if self.answers[number])

    def _take(self) -> Any:
        while self._waiting:
            if not self._pool.is_running:
                raise WorkerError("has lost its workers; start another pass", "DataLoader")
            number = self._next_ready()
            self._waiting.remove(number)
            if (answer := self.answers[number].popleft()) is not Signal.END:
                self._submit(number)
                return answer
        return Signal.END

    def take(self) -> Any:
        """The next batch, a `Failure` in its place, or the end."""
        answer = self._guard(self._take)
        if self._owns_pool and not self._waiting:
            self._pool.stop()
        return answer
