"""The ratios that the project holds itself to. The performance page says which a run meets."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.cases import COMPILED_SUITES, SIZE_SUITES
from benchmarks.models import MODELS
from benchmarks.report import (
    MODELS_SUITE,
    PLAIN_SUITE,
    PROGRAMS_SUITE,
    SLOW,
    STATIC_SUITE,
    WARM_UP_SUITE,
    Row,
    Run,
    layers_suite,
    mean_ratio,
    ops_suite,
    ratio,
)


class Target(NamedTuple):
    # The name of a suite, or of one case in `suite`.
    work: str
    mean: float
    # At most the `share` of the cases may be above this ratio.
    ceiling: float = math.inf
    share: float = 0
    peer: str = "torch"
    suite: str = ""

    def rows_in(self, run: Run) -> list[Row]:
        if self.suite:
            return [x for x in run["rows"] if (x["suite"], x["case"]) == (self.suite, self.work)]
        return [x for x in run["rows"] if x["suite"] == self.work and self.peer in x["seconds"]]

    def _share_above(self, rows: Sequence[Row]) -> float:
        return sum([ratio(row, self.peer) > self.ceiling for row in rows]) / len(rows)

    def is_met(self, rows: Sequence[Row]) -> bool:
        return mean_ratio(rows, self.peer) <= self.mean and self._share_above(rows) <= self.share

    def texts(self, rows: Sequence[Row]) -> tuple[str, str]:
        """The target, and what the rows reach."""
        wanted, found = f"{self.mean}", f"{mean_ratio(rows, self.peer):.2f}"
        if self.share:
            wanted += f", at most {self.share:.0%} above {self.ceiling}"
            found += f", {self._share_above(rows):.1%}"
        elif self.ceiling < math.inf:
            wanted += f", none above {self.ceiling}"
            found += f", {max([ratio(row, self.peer) for row in rows]):.2f}"
        return wanted, found


TARGETS = (
    Target(PROGRAMS_SUITE, 0.8, 1.3),
    *[Target(name, 0.9, suite=MODELS_SUITE) for name in MODELS],
    *[Target(layers_suite(backward), 0.8, 1.6, 0.05) for backward in (False, True)],
    Target(ops_suite(large=True, backward=False), 0.7, 2, 0.05),
    Target("MLP step", 0.8, suite=PROGRAMS_SUITE),
    Target("LSTM step", 1.0, suite=PROGRAMS_SUITE),
    Target("second-order step", 0.8, suite=PROGRAMS_SUITE),
    Target("Kalman filter", 0.6, suite=PROGRAMS_SUITE),
    Target(ops_suite(large=False, backward=False), 1.0, SLOW, 0.05),
    Target(SIZE_SUITES[0].name, 0.8, 2.5),
    *[Target(suite.name, 0.8, 1.5) for suite in SIZE_SUITES[1:]],
    *[
        Target(suite.name, mean, peer=peer)
        for peer, mean in (("torch", 0.3), ("torch.compile", 0.75), ("jax", 0.85))
        for suite in COMPILED_SUITES
    ],
    Target(STATIC_SUITE, 0.35, 1.0),
    *[Target(STATIC_SUITE, 1.0, peer=peer) for peer in ("torch.compile", "jax")],
    Target("MLP step", 0.2, suite=STATIC_SUITE),
    Target("LSTM step", 0.35, suite=STATIC_SUITE),
    Target("Kalman filter", 0.1, suite=STATIC_SUITE),
    Target(WARM_UP_SUITE, 1.0, 1.0, peer="second"),
    Target(PLAIN_SUITE, 1.1, 1.1, peer="eager"),
    Target("first compiled call", 0.1, peer="torch.compile"),
    Target("jagged", 0.3, 0.8),
    Target("import", 0.15),
)
