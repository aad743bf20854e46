"""Times one case in each library, taking turns so that all meet the same noise."""

from __future__ import annotations

import importlib
import os
import statistics
import sys
import threading
import time
import timeit
import tracemalloc
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from operator import add
from types import SimpleNamespace
from typing import Any

import ml_dtypes
import numpy as np

import tensorkit as tk
from benchmarks.cases import Case, Suite
from benchmarks.chains import chains_in
from tensorkit._backends import generated
from tensorkit._backends.cpu import buffers

Scope = dict[str, Any]

_TURN_SECONDS = 0.02
# PyTorch's threads spin for a while after each op, which would slow whoever came next.
_REST_SECONDS = 0.01
# Those of NumPy's BLAS spin for much longer.
_BLAS_REST_SECONDS = 0.2
# In place of a number of seconds: rest for as long as some thread spins.
UNTIL_QUIET = -1.0


def operands_of(suite: Suite) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    x, y, z = rng.standard_normal((3, *suite.shape), np.float32)
    arrays = {"x": x, "y": y, "z": z, "row": y[-1:], "mask": x > 0}
    arrays |= {name: np.abs(source) + 0.5 for name, source in zip("pqr", (y, x, z), strict=True)}
    arrays |= {"i": (y * 100).astype(np.int32), "h": x.astype(np.float16)}
    arrays |= {f"{name}64": arrays[name].astype(np.float64) for name in "xypqr"}

    used = {name for case in suite.cases for name in _names_in(case.source + "," + case.numpy)}
    return {name: array for name, array in arrays.items() if name in used or name == "x"}


def _names_in(source: str) -> tuple[str, ...]:
    return compile(source, "<case>", "eval").co_names


def _jax_scope(arrays: Mapping[str, Any]) -> Scope:
    jax = importlib.import_module("jax")
    jax.config.update("jax_enable_x64", True)

    def along(function: Any) -> Any:
        return lambda x, dim=None, keepdim=False: function(x, dim, keepdims=keepdim)

    ops = {name: getattr(jax.numpy, name) for name in ("exp", "log", "log1p", "sqrt", "tanh")}
    ops |= {name: along(getattr(jax.numpy, name)) for name in ("sum", "mean", "amax")}
    library = SimpleNamespace(erf=jax.lax.erf, rsqrt=jax.lax.rsqrt, sigmoid=jax.nn.sigmoid, **ops)

    def finished(function: Any, *operands: Any) -> Any:
        return jax.block_until_ready(function(*operands))

    chains = {name: partial(finished, jax.jit(f)) for name, f in chains_in(library).items()}
    return chains | {name: jax.numpy.array(array) for name, array in arrays.items()}


def scopes_for(suite: Suite, device: str = "cpu") -> dict[str, Scope]:
    """The same data for tensorkit and each peer, in memory that the library allocated."""
    arrays, scopes = operands_of(suite), dict[str, Scope]()
    peers = [x for x in suite.peers if device == "cpu" or x in ("torch", "torch.compile", "copy")]
    for name in ("tensorkit", "torch"):
        library = importlib.import_module(name)
        scope = {key: library.tensor(array, device=device) for key, array in arrays.items()}
        scope |= {"T": library, "F": library.nn.functional, "b": scope["x"].bfloat16()}
        scopes[name] = scope | chains_in(library)
    scopes["tensorkit"] |= {name: tk.compile(f) for name, f in chains_in(tk).items()}
    if "torch.compile" in peers:
        torch = scopes["torch"]["T"]
        torch.compiler.reset()  # It would give up on a function after a few shapes.
        compiled = {name: torch.compile(f, dynamic=False) for name, f in chains_in(torch).items()}
        scopes["torch.compile"] = scopes["torch"] | compiled
    if "jax" in peers:
        scopes["jax"] = _jax_scope(arrays)
    if "numpy" in peers:
        scopes["numpy"] = {"np": np, "b": arrays["x"].astype(ml_dtypes.bfloat16)}
        scopes["numpy"] |= {name: np.array(array) for name, array in arrays.items()}
    if "no loops" in peers:
        scopes["no loops"] = scopes["tensorkit"]
    return scopes


def pause(rest: float) -> None:
    if rest != UNTIL_QUIET:
        time.sleep(rest)
        return
    step = _REST_SECONDS / 2  # Linux counts another thread's time every 4 ms or so.
    for _ in range(int(_BLAS_REST_SECONDS / step)):
        before = time.process_time()
        time.sleep(step)
        if time.process_time() - before < step / 4:
            return


def interleaved(
    turns: Mapping[str, Callable[[], float]], rounds: int, rest: float = _REST_SECONDS
) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in turns}
    for _ in range(rounds):
        for name, turn in turns.items():
            pause(rest)
            times[name].append(turn())
    return {name: statistics.median(seconds) for name, seconds in times.items()}


@contextmanager
def _loops(are_on: bool) -> Iterator[None]:
    before, generated.is_enabled = generated.is_enabled, are_on and generated.is_enabled
    try:
        yield
    finally:
        generated.is_enabled = before


@contextmanager
def _threads_apart() -> Iterator[None]:
    """Linux may wake PyTorch's helper on the caller's core, where the two spin for milliseconds."""
    cores = os.sched_getaffinity(0) if sys.platform == "linux" else set()
    if len(cores) < 2 or tk.get_num_threads() < 2:
        yield
        return

    def place(own: set[int], others: set[int]) -> None:
        for thread in map(int, os.listdir("/proc/self/task")):
            with suppress(ProcessLookupError):
                os.sched_setaffinity(thread, own if thread == threading.get_native_id() else others)

    place({min(cores)}, cores - {min(cores)})
    try:
        yield
    finally:
        place(cores, cores)


def settings_for(name: str, device: str = "cpu") -> AbstractContextManager[None]:
    uses_openmp = name.startswith(("torch", "copy")) and device == "cpu"
    return _threads_apart() if uses_openmp else _loops(name != "no loops")


def _seconds(timer: timeit.Timer, count: int, device: str) -> float:
    if device == "cpu":
        return timer.timeit(count) / count
    # Both libraries work on the default stream, so the same events can time each.
    torch = importlib.import_module("torch")
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    timer.timeit(1)  # It keeps the device busy while the first timed call is launched.
    start.record()
    timer.timeit(count)
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / count


def _checked_results(case: Case, scopes: Mapping[str, Scope]) -> list[Any]:
    torch = importlib.import_module("torch")
    found = [eval(case.source, scopes[name]) for name in ("tensorkit", "torch")]
    ours, theirs = ([*x] if isinstance(x, tuple) else [x] for x in found)
    for own, expected in zip(ours, theirs, strict=True):
        assert str(own.dtype).split(".")[1] == str(expected.dtype).split(".")[1], case.name
        rtol = 1.6e-2 if own.dtype is tk.bfloat16 else 2e-3  # It has fewer digits.
        actual = torch.from_dlpack(own.detach().double())
        torch.testing.assert_close(
            actual, expected.double(), rtol=rtol, atol=2e-3, msg=partial(add, f"{case.name}: ")
        )
    return theirs


def bytes_moved(case: Case, scope: Scope, results: list[Any]) -> int:
    """What must be read and written at the least: each operand and each result, once."""
    operands = [scope[name] for name in _names_in(case.source) if name in scope]
    tensors = [x for x in (*operands, *results) if hasattr(x, "element_size")]
    return sum([x.numel() * x.element_size() for x in tensors])


def peak_bytes(work: Callable[[], object]) -> int:
    """The most memory that `work` holds at once, beyond what was there before."""
    buffers.forget()  # Memory kept from an earlier result would go uncounted.
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def time_case(
    case: Case, suite: Suite, scopes: Mapping[str, Scope], rounds: int, device: str = "cpu"
) -> dict[str, float]:
    """Median seconds for one call, by library. The results must agree."""
    moved = bytes_moved(case, scopes["torch"], _checked_results(case, scopes))
    sources = {name: case.numpy if name == "numpy" else case.source for name in scopes}
    timers = {name: timeit.Timer(x, globals=scopes[name]) for name, x in sources.items() if x}
    if "copy" in suite.peers:
        torch = scopes["torch"]["T"]
        pair = {name: torch.ones(moved // 8, device=device) for name in ("source", "target")}
        timers["copy"] = timeit.Timer("target.copy_(source)", globals=pair)
    rest = _BLAS_REST_SECONDS if suite.uses_blas else _REST_SECONDS if device == "cpu" else 0

    def turn_of(name: str) -> Callable[[], float]:
        def turn(count: int) -> float:
            with settings_for(name, device):
                return _seconds(timers[name], count, device)

        time.sleep(rest)
        return partial(turn, max(1, int(max(_TURN_SECONDS, rest / 2) / min(turn(1), turn(1)))))

    return interleaved({name: turn_of(name) for name in timers}, rounds, rest)
