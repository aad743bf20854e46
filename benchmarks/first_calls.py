"""What happens once in a process, each time in a new interpreter, and a fused chain's memory."""

from __future__ import annotations

import compileall
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import tensorkit as tk
from benchmarks import timing
from benchmarks.cases import Suite
from benchmarks.report import CACHED, FIRST_STEP_SUITE, Peak, Row
from benchmarks.turns import Settings

_TIMED = """
from time import perf_counter
{setup}
start = perf_counter()
{work}
print(perf_counter() - start)
"""
_OPERANDS = """
import {library} as T
from benchmarks.chains import chains_in
x = T.ones(512, 1024)
"""
_FIRST_COMPILED = {
    "Black-Scholes": "T.compile(chains_in(T)['black_scholes'])(x, y, z)",
    "layer norm": "T.compile(chains_in(T)['layer_norm'])(x, x[:1])",
}
_PROGRAMS = "import tensorkit; from benchmarks.programs import PROGRAMS"
_FIRST_EAGER = ("x + x", "x.exp()", "x.sum()", "x.softmax(1)")


def run_afresh(source: str, **environment: str) -> bytes:
    """What it prints in a new interpreter, for which no library has a kernel on disk."""
    with tempfile.TemporaryDirectory() as empty:
        caches = dict.fromkeys(("TENSORKIT_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"), empty)
        return subprocess.check_output(
            [sys.executable, "-c", source],
            cwd=Path(__file__).parents[1],
            env=os.environ | caches | environment,
        )


def _seconds(setup: str, work: str, **environment: str) -> float:
    return float(run_afresh(_TIMED.format(setup=setup, work=work), **environment))


def _first_times(
    setup: str, work: str, rounds: int, peers: Mapping[str, Callable[[], float]]
) -> dict[str, float]:
    """With no kernel on disk, and with those that an earlier process left."""
    with tempfile.TemporaryDirectory() as kept:
        cached = partial(_seconds, setup, work, TENSORKIT_CACHE_DIR=kept)
        cached()
        cold = partial(_seconds, setup, work)
        return timing.interleaved({"tensorkit": cold, CACHED: cached, **peers}, rounds)


def _compile_bytecode() -> None:
    """pip does this for an installed package, as it has for the others."""
    compileall.compile_dir(Path(tk.__file__).parent, quiet=1)


def time_import(settings: Settings) -> list[Row]:
    if not settings.wants("import"):
        return []
    _compile_bytecode()
    imports = {x: partial(_seconds, "", f"import {x}") for x in ("tensorkit", "numpy", "torch")}
    return [
        Row(suite="import", case="import", seconds=timing.interleaved(imports, settings.rounds))
    ]


def time_first_calls(settings: Settings) -> list[Row]:
    if not settings.wants("first calls"):
        return []
    _compile_bytecode()
    rows, rounds = [], settings.rounds
    ours, theirs = (_OPERANDS.format(library=name) for name in ("tensorkit", "torch"))
    for case, work in _FIRST_COMPILED.items():
        more = "y, z = x.clone(), x.clone()"
        seconds = _first_times(ours, f"{more}; {work}", rounds, {})
        seconds["torch.compile"] = _seconds(theirs, f"{more}; {work}")  # Once: it takes a while.
        rows.append(Row(suite="first compiled call", case=case, seconds=seconds))
    # Making a large tensor of ones compiles nothing, so each of these pays for loading LLVM.
    for work in _FIRST_EAGER:
        peers = {"no loops": partial(_seconds, ours, work, TENSORKIT_JIT="0")}
        seconds = _first_times(ours, work, rounds, peers)
        rows.append(Row(suite="first eager call", case=work, seconds=seconds))
    for name in ("MLP step", "transformer step", "CNN step"):
        built = f"{_PROGRAMS}; step = PROGRAMS[{name!r}](tensorkit).step"
        peers = {"later": partial(_seconds, f"{built}; [step() for _ in range(12)]", "step()")}
        seconds = _first_times(built, "step()", rounds, peers)
        rows.append(Row(suite=FIRST_STEP_SUITE, case=name, seconds=seconds))
    return rows


def measure_peaks(suite: Suite) -> list[Peak]:
    """The most that each compiled case holds at once, over its operands and results."""
    scope, peaks = timing.scopes_for(suite._replace(peers=()))["tensorkit"], []
    for case in suite.cases:
        results = eval(case.source, scope)
        made = [*results] if isinstance(results, tuple) else [results]
        operands, needed = (timing.bytes_moved(case, scope, each) for each in ([], made))
        peak = timing.peak_bytes(partial(eval, case.source, scope))
        peaks.append(Peak(suite=suite.name, case=case.name, ratio=(operands + peak) / needed))
    return peaks
