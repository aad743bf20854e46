"""What runs in a worker process."""

from __future__ import annotations

import os
import pickle
import queue
import random
import signal
import socket
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

import tensorkit as tk
from tensorkit._errors import WorkerError
from tensorkit.utils.data._channel import Channel, Message, pack, unpack
from tensorkit.utils.data._fetch import Fetcher, Recipe

# The seconds in which a worker that is no longer wanted may finish its batch.
GRACE = 1.0


@dataclass(frozen=True)
class WorkerInfo:
    """What :func:`utils.data.get_worker_info` gives in a worker.

    ``id`` counts from 0 up to ``num_workers``. ``seed`` is that of its default generator, and
    ``dataset`` is its own copy.

    >>> tk.utils.data.WorkerInfo(id=0, num_workers=2, seed=7, dataset=[]).num_workers
    2
    """

    id: int
    num_workers: int
    seed: int
    dataset: Any


_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """Which of a loader's workers this process is, or ``None`` outside of one.

    >>> tk.utils.data.get_worker_info() is None
    True
    """
    return _info


class Job(NamedTuple):
    recipe: Recipe
    initialize: Callable[[int], object] | None
    promotion: Literal["standard", "torch", "strict"]


class Task(NamedTuple):
    """Asks for a batch of one pass. The worker may forget any pass that is not under way."""

    key: int
    indices: Any
    under_way: list[int]


def _exception(kind: type[Exception], text: str) -> Exception:
    error = kind.__new__(kind)
    error.args = (text,)
    return error


class Failure:
    """An exception on its way to the loader, in the closest form that survives pickling."""

    def __init__(self, error: Exception, worker: int) -> None:
        text = "".join(traceback.format_exception(error)).rstrip()
        self._note = f"Raised in DataLoader worker {worker}:\n{text}"
        self._summary = f"raised {type(error).__name__}: {error}"
        self._pickle: bytes | None = None
        for form in error, _Remade(error):
            with suppress(Exception):
                candidate = pickle.dumps(form)
                if str(pickle.loads(candidate)) == str(error):
                    self._pickle = candidate
                    break

    def error(self) -> Exception:
        error: Exception = WorkerError(self._summary, "a DataLoader worker")
        if self._pickle is not None:
            with suppress(Exception):
                error = pickle.loads(self._pickle)
        error.add_note(self._note)
        return error


class _Remade:
    """Unpickles as an exception of the same class and text, without calling its constructor."""

    def __init__(self, error: Exception) -> None:
        self._facts = type(error), str(error)

    def __reduce__(self) -> tuple[object, ...]:
        return _exception, self._facts


def _listen(channel: Channel, inbox: queue.SimpleQueue[Message], is_over: threading.Event) -> None:
    """Take in tasks, so that the loader never waits to send one, and end with the loader."""
    try:
        with suppress(EOFError, ConnectionError):
            while True:
                inbox.put(channel.receive())
    finally:
        is_over.set()
        inbox.put([])
        time.sleep(GRACE)
        os._exit(1)


def _prepare(job: Job, number: int, count: int, seed: int) -> Recipe:
    global _info
    tk.promotion(job.promotion).__enter__()  # For the rest of the process.
    tk.set_num_threads(1)
    tk.manual_seed(seed)
    random.seed(seed)
    np.random.seed(np.random.SeedSequence(seed).generate_state(4))
    _info = WorkerInfo(number, count, seed, job.recipe.dataset)
    if job.initialize is not None:
        job.initialize(number)
    return job.recipe


def work(end: socket.socket, job: Job | None, number: int, count: int, seed: int) -> None:
    """Answer each task in turn. Without a job, the first message is its pickle."""
    # Ctrl-C reaches every process, and is the loader's to handle.
    signal.signal(signal.SIGINT, lambda *_: None)
    end.settimeout(None)
    channel, inbox, is_over = Channel(end), queue.SimpleQueue[Message](), threading.Event()
    threading.Thread(target=_listen, args=(channel, inbox, is_over), daemon=True).start()
    recipe: Recipe | Failure
    try:
        recipe = _prepare(job or unpack(inbox.get()), number, count, seed)
    except Exception as error:
        recipe = Failure(error, number)
    fetchers: dict[int, Fetcher] = {}
    with suppress(ConnectionError):
        while (message := inbox.get()) and not is_over.is_set():
            task: Task = unpack(message)
            for key in fetchers.keys() - task.under_way:
                del fetchers[key]
            channel.send(_answer(recipe, fetchers, task, number))


def _answer(
    recipe: Recipe | Failure, fetchers: dict[int, Fetcher], task: Task, number: int
) -> Message:
    if isinstance(recipe, Failure):
        return pack((task.key, recipe))
    try:
        if task.key not in fetchers:
            fetchers[task.key] = Fetcher(recipe)
        batch = fetchers[task.key].fetch(task.indices)
        try:
            return pack((task.key, batch))
        except Exception as error:
            raise WorkerError(f"cannot pickle its batch: {error}", "a DataLoader worker") from error
    except Exception as error:
        return pack((task.key, Failure(error, number)))
