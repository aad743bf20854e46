"""The results of a run, as data and as text."""

from __future__ import annotations

import importlib
import os
import platform
import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean
from typing import TypedDict

PEERS = {
    "torch": "PyTorch",
    "torch.compile": "torch.compile",
    "jax": "jax.jit",
    "numpy": "NumPy",
    "no loops": "loops off",
    "copy": "a copy",
}


class Row(TypedDict):
    suite: str
    case: str
    seconds: dict[str, float]


class Peak(TypedDict):
    """The most memory held at once, over what the case cannot do without."""

    suite: str
    case: str
    ratio: float


class Run(TypedDict):
    machine: str
    rows: list[Row]
    peaks: list[Peak]


def processor() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    return model[1] if model else platform.machine()


def machine(threads: int) -> str:
    return (
        f"{processor()}, {threads} threads on {os.cpu_count()} cores, Python "
        f"{platform.python_version()}, NumPy {version('numpy')}, PyTorch {version('torch')}, "
        f"JAX {version('jax')}, llvmlite {version('llvmlite')}"
    )


def card() -> str:
    torch, cupy = map(importlib.import_module, ("torch", "cupy"))
    return f"{torch.cuda.get_device_name()}, CuPy {cupy.__version__}, PyTorch {torch.__version__}"


def ratio(row: Row, peer: str) -> float:
    return row["seconds"]["tensorkit"] / row["seconds"][peer]


def mean_ratio(rows: Sequence[Row], peer: str) -> float:
    return geometric_mean(ratio(row, peer) for row in rows)


def mean_text(rows: Sequence[Row], peer: str) -> str:
    """The mean ratio over the cases that the peer ran, or a dash if it ran none."""
    shared = [row for row in rows if peer in row["seconds"]]
    return f"{mean_ratio(shared, peer):.2f}" if shared else "-"


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.1f} s"
    return f"{seconds * 1e6:.2f} µs" if seconds < 1e-4 else f"{seconds * 1e3:.2f} ms"


def by_suite(rows: Sequence[Row]) -> dict[str, list[Row]]:
    grouped: dict[str, list[Row]] = {}
    for row in rows:
        grouped.setdefault(row["suite"], []).append(row)
    return grouped


def peers_of(rows: Sequence[Row]) -> list[str]:
    return [peer for peer in PEERS if any(peer in row["seconds"] for row in rows)]


def cells(rows: Sequence[Row]) -> list[list[str]]:
    """A heading, each case's time and ratios, and their means."""
    peers = peers_of(rows)
    lines = [[rows[0]["suite"], "tensorkit", *[f"/ {PEERS[peer]}" for peer in peers]]]
    for row in rows:
        ratios = [mean_text([row], peer) for peer in peers]
        lines.append([row["case"], duration(row["seconds"]["tensorkit"]), *ratios])
    return [*lines, ["geometric mean", "", *[mean_text(rows, peer) for peer in peers]]]


def table(rows: Sequence[Row]) -> str:
    lines = [f"{first:28}" + "".join([f"{x:>16}" for x in rest]) for first, *rest in cells(rows)]
    return "\n" + "\n".join(lines)


def markdown(lines: Sequence[Sequence[str]]) -> str:
    heading, *body = [f"| {' | '.join(line)} |" for line in lines]
    return "\n".join([heading, "| --- " * len(lines[0]) + "|", *body])
