"""Rewrites the README's table of speeds from the benchmark's recorded results."""

from __future__ import annotations

import re
from pathlib import Path

from benchmarks.report import (
    MODELS_SUITE,
    OPS_SUITES,
    PROGRAMS_SUITE,
    STATIC_SUITE,
    Run,
    by_suite,
    layers_suite,
    markdown,
    mean_text,
)
from tools.docs import figures

_HEADING = ["work", "time over PyTorch's", "worst case"]
_SUITES = {
    PROGRAMS_SUITE: "nine whole programs, such as a transformer's training step",
    STATIC_SUITE: "the same under `tk.compile(static=True)`",
    MODELS_SUITE: "MiniLM and ResNet-18",
    **{layers_suite(backward): layers_suite(backward) for backward in (False, True)},
    **{suite: suite for suite in OPS_SUITES},
    "compiled, 16M": "`tk.compile` on chains of ops over 16M elements",
    "jagged": "jagged tensors, over `torch.nested`",
    "import": "`import`",
}


def table(run: Run) -> str:
    suites, lines = by_suite(run["rows"]), [_HEADING]
    for suite, work in _SUITES.items():
        if rows := suites.get(suite):
            lines.append(
                [work, mean_text(rows, "torch"), figures.worst_text(rows) * (len(rows) > 1)]
            )
    return markdown(lines)


def updated(text: str, run: Run) -> str:
    heading = re.escape(f"| {' | '.join(_HEADING)} |")
    result, count = re.subn(rf"{heading}(\n\|.*)*", lambda _: table(run), text)
    if count != 1:
        raise ValueError(f"the README must have one table with the columns {_HEADING}")
    return result


if __name__ == "__main__":
    path = Path(__file__).parents[2] / "README.md"
    path.write_text(updated(path.read_text(encoding="utf-8"), figures.recorded()), encoding="utf-8")
