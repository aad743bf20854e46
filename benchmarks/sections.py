"""The parts of the benchmark that can be run and saved alone, in the order of the report."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from benchmarks import (
    cases,
    compiled_programs,
    first_calls,
    growth,
    jagged,
    layers,
    memory,
    ops,
    program_times,
    timing,
)
from benchmarks.models import MODELS
from benchmarks.programs import PROGRAMS, Program
from benchmarks.report import (
    FIRST_STEP_SUITE,
    GROWTH_SUITE,
    MEMORY_SUITES,
    MODELS_SUITE,
    PLAIN_SUITE,
    PROGRAMS_SUITE,
    STATIC_SUITE,
    WARM_UP_SUITE,
    Result,
    Row,
    layers_suite,
    ops_suite,
)
from benchmarks.turns import Settings


class Section(NamedTuple):
    suites: Sequence[str]
    measure: Callable[[Settings], Iterable[Result]]
    rounds: int = 5
    takes_cpu_time: bool = False


def _time_suites(
    suites: Sequence[cases.Suite], device: str, settings: Settings
) -> Iterator[Result]:
    for suite in suites:
        wanted = [case for case in suite.cases if settings.wants(f"{suite.name} {case.name}")]
        if not wanted:
            continue
        suite = suite._replace(cases=tuple(wanted))
        scopes = timing.scopes_for(suite, device)
        for case in wanted:
            seconds = timing.time_case(case, suite, scopes, settings.rounds, device)
            yield Row(suite=suite.name, case=case.name, seconds=seconds)
        del scopes
        if device == "cpu" and "jax" in suite.peers:
            yield from first_calls.measure_peaks(suite)


def _of_suites(suites: Sequence[cases.Suite], device: str = "cpu") -> Section:
    return Section([suite.name for suite in suites], partial(_time_suites, suites, device))


def _of_ops(large: bool, backward: bool) -> Section:
    measure = partial(ops.time_ops, large, backward)
    return Section([ops_suite(large, backward)], measure, 3 if large else 5, takes_cpu_time=True)


def _of_programs(
    suite: str, programs: Mapping[str, Callable[[Any], Program]], rounds: int
) -> Section:
    measure = partial(program_times.time_programs, suite, programs)
    return Section([suite], measure, rounds, takes_cpu_time=True)


def _of_layers(backward: bool) -> Section:
    return Section(
        [layers_suite(backward)], partial(layers.time_layers, backward), takes_cpu_time=True
    )


def _time_jagged(settings: Settings) -> list[Result]:
    if not settings.wants("jagged"):
        return []
    return [*jagged.time_jagged(settings.rounds), *jagged.measure_peaks()]


SECTIONS = {
    "programs": _of_programs(PROGRAMS_SUITE, PROGRAMS, 21),
    "static": Section(
        [STATIC_SUITE, PLAIN_SUITE, WARM_UP_SUITE],
        compiled_programs.time_compiled_programs,
        7,
        takes_cpu_time=True,
    ),
    "models": _of_programs(MODELS_SUITE, MODELS, 5),
    "memory": Section(MEMORY_SUITES, memory.measure_programs),
    "layers": _of_layers(backward=False),
    "layers-backward": _of_layers(backward=True),
    "small": _of_ops(large=False, backward=False),
    "small-backward": _of_ops(large=False, backward=True),
    "large": _of_ops(large=True, backward=False),
    "large-backward": _of_ops(large=True, backward=True),
    "growth": Section([GROWTH_SUITE], growth.time_growth, takes_cpu_time=True),
    "sizes": _of_suites(cases.SIZE_SUITES),
    "compiled": _of_suites(cases.COMPILED_SUITES),
    "products": _of_suites(cases.PRODUCT_SUITES),
    "jagged": Section(["jagged"], _time_jagged),
    "import": Section(["import"], first_calls.time_import),
    "first-calls": Section(
        ["first compiled call", "first eager call", FIRST_STEP_SUITE],
        first_calls.time_first_calls,
        3,
    ),
}
GROUPS = {"ops": ["small", "small-backward", "large", "large-backward"]}
CUDA_SECTIONS = {
    "sizes": _of_suites(cases.CUDA_SUITES[:1], "cuda"),
    "compiled": _of_suites(cases.CUDA_SUITES[1:], "cuda"),
}
