"""The tables of the performance page, from the benchmark's recorded results."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks import report
from benchmarks.reasons import REASONS
from benchmarks.report import OPS_SUITES, PEERS, PROGRAMS_SUITE, Row, Run, duration, markdown
from benchmarks.targets import TARGETS
from tools.docs import pictures

RESULTS = Path(__file__).parents[2] / "benchmarks" / "results.json"
_WORST_OPS = 10
_PROGRAM_SUITES = (PROGRAMS_SUITE, report.MODELS_SUITE)
LARGE_OPS = report.ops_suite(large=True, backward=False)


def recorded() -> Run:
    run: Run = json.loads(RESULTS.read_text(encoding="utf-8"))
    return run


def worst_text(rows: Sequence[Row]) -> str:
    worst = report.worst_first(rows)[0]
    name = f"`{worst['case']}`" if worst["suite"] in OPS_SUITES else worst["case"]
    return report.mean_text([worst], "torch") + (f" ({name})" if len(rows) > 1 else "")


def _suites(run: Run, wanted: Callable[[str], bool]) -> dict[str, list[Row]]:
    return report.by_suite([row for row in run["rows"] if wanted(row["suite"])])


def _chosen_suites(run: Run) -> dict[str, list[Row]]:
    own_sections = (report.STATIC_SUITE, *_PROGRAM_SUITES, report.GROWTH_SUITE, *OPS_SUITES)
    suites = _suites(run, lambda suite: suite not in own_sections)
    return {suite: rows for suite, rows in suites.items() if "torch" in report.peers_of(rows)}


def _charted(rows: Sequence[Row]) -> str:
    return f"{pictures.ratio_chart(rows)}\n\n{markdown(report.cells(rows))}"


def _programs(run: Run) -> str:
    suites = _suites(run, lambda suite: suite in _PROGRAM_SUITES)
    return "\n\n".join(map(_charted, suites.values()))


def _static(run: Run) -> str:
    suites = report.by_suite(run["rows"])
    if report.STATIC_SUITE not in suites:
        return ""
    lines = report.cells(suites[report.STATIC_SUITE])
    plain, warm_up = suites[report.PLAIN_SUITE], suites[report.WARM_UP_SUITE]
    more = [["program", "plain `compile` / eager", "first static call", "slowest", "first seven"]]
    for row, calls in zip(plain, warm_up, strict=True):
        times = [duration(calls["seconds"][key]) for key in ("first", "tensorkit", "all")]
        more.append([row["case"], report.mean_text([row], "eager"), *times])
    return f"{markdown(lines)}\n\n{markdown(more)}"


def _ops(run: Run) -> str:
    suites = _suites(run, lambda suite: suite in OPS_SUITES)
    lines = [["work", "ops timed", "geometric mean", f"above {report.SLOW}", "the worst"]]
    for suite, rows in suites.items():
        slowest = report.worst_first(rows)[:_WORST_OPS]
        worst = ", ".join([f"`{x['case']}` {report.ratio(x, 'torch'):.1f}" for x in slowest])
        mean = report.mean_text(rows, "torch")
        lines.append([suite, str(len(rows)), mean, report.share_slow(rows), worst])
    return markdown(lines) if suites else ""


def _op_chart(run: Run) -> str:
    return "".join(map(pictures.every_op_chart, _suites(run, LARGE_OPS.__eq__).values()))


def _worst_ops(run: Run) -> str:
    rows = report.worst_first([row for row in run["rows"] if row["suite"] == LARGE_OPS])
    lines = [["large op", "tensorkit", "/ PyTorch", "why"]]
    for row in rows[:_WORST_OPS]:
        times = duration(row["seconds"]["tensorkit"]), report.mean_text([row], "torch")
        lines.append([f"`{row['case']}`", *times, REASONS.get(row["case"], "not yet known")])
    return markdown(lines) if rows else ""


def _gaps(run: Run) -> str:
    reasons = report.by_reason(run["gaps"])
    suites = dict.fromkeys([gap["suite"] for gap in run["gaps"]])
    lines = [["not timed", *suites]]
    for reason in reasons:
        found = [gap["suite"] for gap in run["gaps"] if gap["reason"] == reason]
        lines.append([reason, *[str(found.count(suite)) for suite in suites]])
    return markdown(lines) if reasons else ""


def _growth(run: Run) -> str:
    lines = report.growth_cells(run)
    return markdown(lines) if lines[1:] else ""


def _targets(run: Run) -> str:
    lines = [["work", "over", "target", "measured", "result"]]
    for target in TARGETS:
        if rows := target.rows_in(run):
            verdict = "met" if target.is_met(rows) else "**missed**"
            work = f"{target.work}, static" if target.suite == report.STATIC_SUITE else target.work
            lines.append([work, PEERS[target.peer], *target.texts(rows), verdict])
    return markdown(lines)


def _summary(run: Run) -> str:
    peers = ("torch", "torch.compile", "jax", "numpy")
    lines = [["work", *[f"over {PEERS[peer]}" for peer in peers], "worst case over PyTorch"]]
    for suite, rows in _chosen_suites(run).items():
        lines.append([suite, *[report.mean_text(rows, peer) for peer in peers], worst_text(rows)])
    return markdown(lines)


def _cases(run: Run) -> str:
    suites = _chosen_suites(run).items()
    return "\n\n".join([f"### {suite}\n\n{_charted(rows)}" for suite, rows in suites if rows[1:]])


def _first_calls(run: Run) -> str:
    lines = [["first call", "with an empty cache", "with its kernels on disk", "peer"]]
    for row in [row for row in run["rows"] if row["suite"].startswith("first")]:
        seconds = dict(row["seconds"])
        ours = [duration(seconds.pop(name)) for name in ("tensorkit", report.CACHED)]
        (peer,) = seconds
        forms = {"no loops": "`{}`", "torch.compile": "compiled {}"}
        work = forms.get(peer, "{}").format(row["case"])
        lines.append([work, *ours, f"{duration(seconds[peer])} ({PEERS[peer]})"])
    return markdown(lines)


def _program_peaks(run: Run) -> str:
    lines = {
        "": ["program", *[f"{x}{y}" for x in report.MEMORY_SUITES for y in ("", " / PyTorch")]]
    }
    for peak in [peak for peak in run["peaks"] if peak["suite"] in report.MEMORY_SUITES]:
        line = lines.setdefault(peak["case"], [peak["case"]])
        line += f"{peak['sizes']['tensorkit'] / 2**20:.1f} MiB", f"{peak['ratio']:.2f}"
    return markdown([*lines.values()]) if len(lines) > 1 else ""


def _greedy_ops(run: Run) -> str:
    lines = [["work", f"peaks over {report.GREEDY} times the operands and results"]]
    for suite in _suites(run, lambda suite: suite in OPS_SUITES[2:]):
        found = sorted([(x["ratio"], x["case"]) for x in run["peaks"] if x["suite"] == suite])
        named = [f"`{case}` {ratio:.1f}" for ratio, case in found[::-1]]
        lines.append([suite, ", ".join(named) or "none"])
    return markdown(lines) if lines[1:] else ""


def _peaks(run: Run) -> str:
    lines = [["work", "peak memory", "over"]]
    if fused := [peak["ratio"] for peak in run["peaks"] if peak["suite"].startswith("compiled")]:
        lines.append(["any compiled case", f"{max(fused):.2f}", "its operands and results"])
    for peak in [peak for peak in run["peaks"] if peak["suite"] == "jagged"]:
        lines.append(
            [f"jagged {peak['case'].removeprefix('ragged ')}", f"{peak['ratio']:.2f}", "its values"]
        )
    return markdown(lines)


TABLES: dict[str, Callable[[Run], str]] = {
    "programs": _programs,
    "static": _static,
    "ops": _ops,
    "op chart": _op_chart,
    "worst ops": _worst_ops,
    "gaps": _gaps,
    "growth": _growth,
    "targets": _targets,
    "summary": _summary,
    "cases": _cases,
    "first calls": _first_calls,
    "program peaks": _program_peaks,
    "greedy ops": _greedy_ops,
    "peaks": _peaks,
    "machine": lambda run: f"{run['machine']}.",
}


def insert(name: str) -> str:
    return TABLES[name](recorded()) or "The recorded run has no figures for this table."
