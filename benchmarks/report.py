"""The results of a run, as data and as text."""

from __future__ import annotations

import importlib
import json
import os
import platform
import re
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NotRequired, TypedDict, TypeVar

# A first call in a process that finds its kernels on disk.
CACHED = "cached"
PEERS = {
    "torch": "PyTorch",
    "torch.compile": "torch.compile",
    "jax": "jax.jit",
    "numpy": "NumPy",
    "no loops": "loops off",
    "copy": "a copy",
    "eager": "tensorkit, eager",
    "second": "one second",
    "later": "a later step",
    CACHED: "kernels on disk",
}
# The reason for a gap starts with this when the result was wrong.
DIFFERS = "differs from PyTorch"
# The share of ops above this ratio is reported.
SLOW = 3
PROGRAMS_SUITE, GROWTH_SUITE = "whole programs", "growth"
MODELS_SUITE, FIRST_STEP_SUITE = "models", "first training step"
STATIC_SUITE, PLAIN_SUITE = "static programs", "compiled programs"
WARM_UP_SUITE = "slowest call of a static program"
MEMORY_SUITES = ("whole process", "program alone")
# A large op is reported if its peak is over this many times its operands and results.
GREEDY = 4
# After a library's name, this marks its time at a tenth of the size.
TENTH = ", a tenth"


class Row(TypedDict):
    suite: str
    case: str
    seconds: dict[str, float]


class Peak(TypedDict):
    """The most memory held at once, over what the case needs, or over a tenth of the case."""

    suite: str
    case: str
    ratio: float
    # In bytes by library, where the ratio is over PyTorch's.
    sizes: NotRequired[dict[str, int]]


class Gap(TypedDict):
    """A case that has no ratio."""

    suite: str
    case: str
    reason: str


class Run(TypedDict):
    machine: str
    rows: list[Row]
    peaks: list[Peak]
    gaps: list[Gap]


Result = Row | Peak | Gap
_Result = TypeVar("_Result", Row, Peak, Gap)


def ops_suite(large: bool, backward: bool) -> str:
    return f"every op, {'large' if large else 'small'}{', with backward' * backward}"


def layers_suite(backward: bool) -> str:
    return f"layers{', with backward' * backward}"


OPS_SUITES = [ops_suite(large, backward) for large in (False, True) for backward in (False, True)]


def gathered(machine: str, results: Iterable[Result]) -> Run:
    found: list[Any] = list(results)  # A key tells them apart, which mypy cannot follow.
    rows, peaks, gaps = ([x for x in found if key in x] for key in ("seconds", "ratio", "reason"))
    return Run(machine=machine, rows=rows, peaks=peaks, gaps=gaps)


def updated(saved: Run, run: Run, order: Sequence[str]) -> Run:
    """The saved results, with each suite of `run` replaced. Only the suites in `order` stay."""
    results: list[Result] = [*run["rows"], *run["gaps"], *run["peaks"]]
    fresh = {result["suite"] for result in results}

    def merged(old: list[_Result], new: list[_Result]) -> list[_Result]:
        return [x for name in order for x in (new if name in fresh else old) if x["suite"] == name]

    return Run(
        machine=run["machine"],
        rows=merged(saved["rows"], run["rows"]),
        peaks=merged(saved["peaks"], run["peaks"]),
        gaps=merged(saved["gaps"], run["gaps"]),
    )


def as_json(run: Run) -> str:
    """One result a line, with four digits, which is more than any figure is good for."""
    short = json.loads(json.dumps(run), parse_float=lambda text: float(f"{float(text):.4g}"))
    parts = [f'"machine": {json.dumps(short.pop("machine"))}']
    for key, results in short.items():
        parts.append(f'"{key}": [\n' + ",\n".join(map(json.dumps, results)) + "\n]")
    return "{\n" + ",\n".join(parts) + "\n}\n"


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


def growth_cells(run: Run) -> list[list[str]]:
    """Each case's time, and by what factors its costs exceed those of a tenth of the pieces."""
    peaks = {x["case"]: x["ratio"] for x in run["peaks"] if x["suite"] == GROWTH_SUITE}
    lines = [
        ["work, pieces", "tensorkit", "/ PyTorch", "time growth", "PyTorch's", "memory growth"]
    ]
    for row in by_suite(run["rows"]).get(GROWTH_SUITE, []):
        case, seconds = row["case"], row["seconds"]
        factors = [seconds[x] / seconds[x + TENTH] for x in ("tensorkit", "torch")]
        growth = [f"{factor:.1f}" for factor in (*factors, peaks[case])]
        lines.append([case, duration(seconds["tensorkit"]), mean_text([row], "torch"), *growth])
    return lines


def _aligned(lines: Sequence[Sequence[str]]) -> str:
    width = max([len(line[0]) for line in lines])
    return "".join([f"\n{x:{width}}" + "".join([f" {y:>15}" for y in rest]) for x, *rest in lines])


def worst_first(rows: Sequence[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: -ratio(row, "torch"))


def share_slow(rows: Sequence[Row]) -> str:
    return f"{sum([ratio(row, 'torch') > SLOW for row in rows]) / len(rows):.1%}"


def by_reason(gaps: Sequence[Gap]) -> dict[str, list[str]]:
    grouped: dict[str, list[str]] = {}
    for gap in gaps:
        grouped.setdefault(gap["reason"], []).append(gap["case"])
    return grouped


def _ops_table(rows: Sequence[Row]) -> str:
    """The worst come last, where a terminal leaves them in sight."""
    width = max(len(rows[0]["suite"]), *[len(row["case"]) for row in rows])
    lines = [f"\n{rows[0]['suite']:{width}}{'tensorkit µs':>14}{'PyTorch µs':>14}{'ratio':>9}"]
    for row in reversed(worst_first(rows)):
        times = "".join([f"{row['seconds'][x] * 1e6:14.2f}" for x in ("tensorkit", "torch")])
        lines.append(f"{row['case']:{width}}{times}{ratio(row, 'torch'):9.2f}")
    mean, share = mean_text(rows, "torch"), share_slow(rows)
    return "\n".join([*lines, f"{len(rows)} calls: geometric mean {mean}, {share} above {SLOW}"])


def text(run: Run) -> str:
    parts = [
        _ops_table(rows)
        if suite in OPS_SUITES
        else _aligned(growth_cells(run) if suite == GROWTH_SUITE else cells(rows))
        for suite, rows in by_suite(run["rows"]).items()
    ]
    peaks = [peak for peak in run["peaks"] if peak["suite"] != GROWTH_SUITE]
    parts += [f"peak memory, {x['suite']}, {x['case']}: {x['ratio']:.2f}" for x in peaks]
    parts += [f"not timed, {why}: {', '.join(x)}" for why, x in by_reason(run["gaps"]).items()]
    return "\n".join(parts)


def markdown(lines: Sequence[Sequence[str]]) -> str:
    heading, *body = [f"| {' | '.join(line)} |" for line in lines]
    return "\n".join([heading, "| --- " * len(lines[0]) + "|", *body])
