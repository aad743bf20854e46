"""Times one case in each library, taking turns so that all meet the same noise."""

from __future__ import annotations

import compileall
import importlib
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Mapping
from pathlib import Path

import ml_dtypes
import numpy as np

import tensorkit as tk
from benchmarks.cases import Case, Suite, chain, training_step

LIBRARIES = ("tensorkit", "numpy", "torch")
Scopes = Mapping[str, dict[str, object]]

_TURN_SECONDS = 0.02
# PyTorch's threads spin for a while after each op, which would slow whoever came next.
_REST_SECONDS = 0.01
# Those of NumPy's BLAS spin for much longer.
_BLAS_REST_SECONDS = 0.2


def scopes_for(suite: Suite) -> Scopes:
    """The same data in each library, in memory that the library allocated."""
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((2, *suite.shape), np.float32)
    arrays = {"x": x, "y": y, "p": np.abs(y) + 0.5, "row": y[-1:], "mask": x > 0}
    arrays |= {"i": (y * 100).astype(np.int32), "h": x.astype(np.float16)}
    arrays |= {name: rng.standard_normal(shape, np.float32) for name, shape in suite.extras}
    arrays["labels"] = rng.integers(0, 10, len(x))
    scopes: dict[str, dict[str, object]] = {}
    for name in LIBRARIES:
        library = importlib.import_module(name)
        copy = np.array if name == "numpy" else library.tensor
        scopes[name] = {"T": library, "np": np} | {key: copy(a) for key, a in arrays.items()}
        is_numpy = name == "numpy"
        scopes[name]["b"] = (
            x.astype(ml_dtypes.bfloat16) if is_numpy else library.tensor(x).bfloat16()
        )
        if not is_numpy:
            scopes[name]["F"] = library.nn.functional
            scopes[name] |= {"chain": chain, "training_step": training_step}
    return scopes


def _interleaved(
    turns: Mapping[str, Callable[[], float]], rounds: int, rest: float = _REST_SECONDS
) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in turns}
    for _ in range(rounds):
        for name, turn in turns.items():
            time.sleep(rest)
            times[name].append(turn())
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def time_case(case: Case, scopes: Scopes, rounds: int, uses_blas: bool) -> dict[str, float]:
    """Median seconds for one call, by library. The results must agree."""
    sources = {name: case.numpy if name == "numpy" else case.source for name in LIBRARIES}
    results, rtol = [eval(sources[n], scopes[n]) for n in ("tensorkit", "torch")], 2e-3
    if results[0].dtype is tk.bfloat16:  # It has fewer digits, and PyTorch cannot export it.
        results, rtol = [result.float() for result in results], 1.6e-2
    ours, theirs = map(np.asarray, results)
    np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=2e-3, strict=True, err_msg=case.name)

    rest = _BLAS_REST_SECONDS if uses_blas else _REST_SECONDS

    def turn_of(name: str) -> Callable[[], float]:
        time.sleep(rest)
        timer = timeit.Timer(sources[name], globals=scopes[name])
        count = max(2, int(max(_TURN_SECONDS, rest / 2) / min(timer.repeat(3, 1))))
        return lambda: timer.timeit(count) / count

    return _interleaved({name: turn_of(name) for name in LIBRARIES if sources[name]}, rounds, rest)


def time_import(rounds: int) -> dict[str, float]:
    """Median seconds for `import`, each in a new interpreter."""

    def turn_of(name: str) -> Callable[[], float]:
        script = f"from time import perf_counter as t; s = t(); import {name}; print(t() - s)"
        return lambda: float(subprocess.check_output([sys.executable, "-c", script]))

    # pip does this for an installed package, as it has for the others.
    compileall.compile_dir(Path(tk.__file__).parent, quiet=1)

    return _interleaved({name: turn_of(name) for name in LIBRARIES}, rounds)
