"""The most memory that each program holds, as Linux counts it, in an interpreter of its own.

`python -m benchmarks.memory LIBRARY NAME` prints one program's two figures, in bytes.
"""

from __future__ import annotations

import ctypes
import gc
import importlib
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks.models import MODELS
from benchmarks.programs import PROGRAMS
from benchmarks.report import MEMORY_SUITES, Peak

if TYPE_CHECKING:
    from benchmarks.turns import Settings

_ALL, _STEPS = PROGRAMS | MODELS, 6
_OWN = Path("/proc/self")


def _status(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", (_OWN / "status").read_text())[0])


def _run(library: str, name: str) -> None:
    step = _ALL[name](importlib.import_module(library)).step
    for _ in range(_STEPS):
        step()


def _measure(library: str, name: str) -> tuple[int, int]:
    """The process's peak, and what a second run adds once the first has loaded all the code."""
    _run(library, name)
    whole = _status("VmHWM")
    gc.collect()
    if library == "tensorkit":
        importlib.import_module("tensorkit._backends.cpu.buffers").forget()
    ctypes.CDLL(None).malloc_trim(0)
    (_OWN / "clear_refs").write_text("5")  # It resets the peak.
    before = _status("VmRSS")
    _run(library, name)
    return whole, _status("VmHWM") - before


def measure_programs(settings: Settings) -> Iterator[Peak]:
    for name in filter(settings.wants, _ALL if _OWN.exists() else ()):
        ours, theirs = (
            subprocess.check_output(
                [sys.executable, "-m", "benchmarks.memory", library, name],
                cwd=Path(__file__).parents[1],
            ).split()
            for library in ("tensorkit", "torch")
        )
        for suite, own, other in zip(MEMORY_SUITES, map(int, ours), map(int, theirs), strict=True):
            sizes = {"tensorkit": own, "torch": other}
            yield Peak(suite=suite, case=name, ratio=own / max(other, 1), sizes=sizes)


if __name__ == "__main__":
    print(*_measure(*sys.argv[1:]))
