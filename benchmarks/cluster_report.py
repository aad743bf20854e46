"""The results of a run on a cluster, as data and as Markdown. The docs read it without Dask."""

from __future__ import annotations

from typing import TypedDict

from benchmarks.report import markdown


class Row(TypedDict):
    variant: str
    seconds: float
    peak_bytes: int


class Run(TypedDict):
    machine: str
    array_bytes: int
    workers: int
    worker_bytes: int
    rounds: int
    # The first is the one that the others are compared with.
    rows: list[Row]


def table(run: Run) -> str:
    peer = run["rows"][0]
    lines = [["", "time", f"over {peer['variant']}", "peak memory of a worker"]]
    for row in run["rows"]:
        time, ratio = f"{row['seconds']:.1f} s", f"{row['seconds'] / peer['seconds']:.2f}"
        lines.append([row["variant"], time, ratio, f"{row['peak_bytes'] / 1e6:.0f} MB"])
    return (
        f"{markdown(lines)}\n\n"
        f"An array of {run['array_bytes'] / 1e9:.1f} GB, on {run['workers']} workers of one thread "
        f"and {run['worker_bytes'] / 1e6:.0f} MB each. The best of {run['rounds']} runs. "
        f"{run['machine']}."
    )
