"""What a written page can ask for with a line such as `<!-- insert: lattice -->`."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks import cluster_report
from benchmarks.report import (
    PEERS,
    Row,
    Run,
    by_suite,
    cells,
    duration,
    markdown,
    mean_text,
    peers_of,
    ratio,
)
from tensorkit._dtypes.rules import ANY
from tensorkit._dtypes.terms import SCALAR_KINDS
from tools.docs import pictures, support
from tools.docs.dtype_tables import pair_table

_RESULTS = Path(__file__).parents[2] / "benchmarks" / "results.json"


def _run() -> Run:
    run: Run = json.loads(_RESULTS.read_text(encoding="utf-8"))
    return run


def suites() -> dict[str, list[Row]]:
    return by_suite(_run()["rows"])


def worst_of(rows: Sequence[Row], peer: str) -> Row:
    return max(rows, key=lambda row: ratio(row, peer))


def _summary() -> str:
    peers = ("torch", "torch.compile", "jax", "numpy")
    lines = [["work", *[f"over {PEERS[peer]}" for peer in peers], "worst case over PyTorch"]]
    for suite, rows in suites().items():
        if "torch" in peers_of(rows):
            worst = worst_of(rows, "torch")
            means = [mean_text(rows, peer) for peer in peers]
            lines.append([suite, *means, f"{ratio(worst, 'torch'):.2f} ({worst['case']})"])
    return markdown(lines)


def _cases() -> str:
    return "\n\n".join(
        f"### {suite}\n\n{pictures.ratio_chart(rows)}\n\n{markdown(cells(rows))}"
        for suite, rows in suites().items()
        if len(rows) > 1 and "torch" in peers_of(rows)
    )


def _first_calls() -> str:
    lines = [["first call", "tensorkit", "peer"]]
    for row in [row for row in _run()["rows"] if row["suite"].startswith("first")]:
        (peer,), seconds = peers_of([row]), row["seconds"]
        work = f"`{row['case']}`" if peer == "no loops" else f"compiled {row['case']}"
        theirs = f"{duration(seconds[peer])} ({PEERS[peer]})"
        lines.append([work, duration(seconds["tensorkit"]), theirs])
    return markdown(lines)


def _peaks() -> str:
    peaks = _run()["peaks"]
    fused = max([peak["ratio"] for peak in peaks if peak["suite"] != "jagged"])
    lines = [
        ["work", "peak memory", "over"],
        ["any compiled case", f"{fused:.2f}", "its operands and results"],
    ]
    for peak in [peak for peak in peaks if peak["suite"] == "jagged"]:
        lines.append(
            [f"jagged {peak['case'].removeprefix('ragged ')}", f"{peak['ratio']:.2f}", "its values"]
        )
    return markdown(lines)


def _cluster() -> str:
    saved = _RESULTS.with_name("cluster.json").read_text(encoding="utf-8")
    return cluster_report.table(json.loads(saved))


_INSERTS: dict[str, Callable[[], str]] = {
    "lattice": pictures.lattice,
    "promotion table": lambda: pair_table(ANY),
    "scalar table": lambda: pair_table(ANY, SCALAR_KINDS),
    "support table": support.table,
    "benchmark machine": lambda: f"{_run()['machine']}.",
    "benchmark summary": _summary,
    "benchmark cases": _cases,
    "benchmark first calls": _first_calls,
    "benchmark peaks": _peaks,
    "cluster benchmark": _cluster,
}


def expanded(page: str) -> str:
    return re.sub(r"<!-- insert: (.+?) -->", lambda request: _INSERTS[request[1]](), page)
