"""The results of a run, as data and as text."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean
from typing import TypedDict


class Row(TypedDict):
    suite: str
    case: str
    seconds: dict[str, float]


class Run(TypedDict):
    machine: str
    rows: list[Row]


def processor() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    return model[1] if model else platform.machine()


def machine(threads: int) -> str:
    return (
        f"{processor()}, {threads} threads on {os.cpu_count()} cores, Python "
        f"{platform.python_version()}, NumPy {version('numpy')}, PyTorch {version('torch')}"
    )


def ratio(row: Row, peer: str) -> float:
    return row["seconds"]["tensorkit"] / row["seconds"][peer]


def mean_ratio(rows: Sequence[Row], peer: str) -> float:
    return geometric_mean(ratio(row, peer) for row in rows)


def mean_text(rows: Sequence[Row], peer: str) -> str:
    """The mean ratio, or a dash if the peer did not run every case."""
    return f"{mean_ratio(rows, peer):.2f}" if all(peer in row["seconds"] for row in rows) else "-"


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:.2f} µs" if seconds < 1e-4 else f"{seconds * 1e3:.2f} ms"


def heading(suite: str) -> str:
    return f"\n{suite:20}{'tensorkit':>12}{'/ NumPy':>10}{'/ PyTorch':>11}"


def _ratios(rows: Sequence[Row]) -> str:
    return f"{mean_text(rows, 'numpy'):>10}{mean_text(rows, 'torch'):>11}"


def line(row: Row) -> str:
    time = duration(row["seconds"]["tensorkit"])
    return f"{row['case']:20}{time:>12}{_ratios([row])}"


def summary(rows: Sequence[Row]) -> str:
    return f"{'geometric mean':32}{_ratios(rows)}"
