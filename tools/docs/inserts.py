"""What a written page can ask for with a line such as `<!-- insert: lattice -->`."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from pathlib import Path

from benchmarks import cluster_report
from benchmarks.report import Row, Run, duration, mean_text, ratio
from tensorkit._dtypes.rules import ANY
from tensorkit._dtypes.terms import SCALAR_KINDS
from tools.docs import pictures, support
from tools.docs.dtype_tables import pair_table

_RESULTS = Path(__file__).parents[2] / "benchmarks" / "results.json"


def _run() -> Run:
    run: Run = json.loads(_RESULTS.read_text(encoding="utf-8"))
    return run


def suites() -> dict[str, list[Row]]:
    grouped: dict[str, list[Row]] = {}
    for row in _run()["rows"]:
        grouped.setdefault(row["suite"], []).append(row)
    return grouped


def _summary() -> str:
    lines = ["| work | over NumPy | over PyTorch | worst case over PyTorch |", "| --- " * 4 + "|"]
    for suite, rows in suites().items():
        worst = max(rows, key=lambda row: ratio(row, "torch"))
        lines.append(
            f"| {suite} | {mean_text(rows, 'numpy')} | {mean_text(rows, 'torch')} | "
            f"{ratio(worst, 'torch'):.2f} ({worst['case']}, "
            f"{duration(worst['seconds']['tensorkit'])}) |"
        )
    return "\n".join(lines)


def _charts() -> str:
    return "\n\n".join(
        f"### {suite}\n\n{pictures.ratio_chart(rows)}"
        for suite, rows in suites().items()
        if len(rows) > 1
    )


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
    "benchmark charts": _charts,
    "cluster benchmark": _cluster,
}


def expanded(markdown: str) -> str:
    return re.sub(r"<!-- insert: (.+?) -->", lambda request: _INSERTS[request[1]](), markdown)
