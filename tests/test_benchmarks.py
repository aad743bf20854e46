"""The benchmark covers what it says it does. Nothing here is timed, and nothing needs PyTorch."""

import json

import pytest

import tensorkit as tk
from benchmarks import growth, programs, report
from benchmarks.agreement import disagreement
from benchmarks.large_samples import LARGE_SAMPLES
from benchmarks.models import MODELS
from benchmarks.op_calls import Bound, Call, calls_of
from benchmarks.program_times import difference
from benchmarks.targets import TARGETS, Target
from tensorkit._dispatch.op import REGISTRY
from tests.samples import NEEDS_GPU
from tools.docs import figures, readme

# They take no tensor, or one of a single element.
UNSCALABLE = {"promote_types", "can_cast", "broadcast_shapes", "item", "backward"}


@pytest.mark.parametrize(("large", "left_out"), [(False, set()), (True, UNSCALABLE)])
def test_every_op_has_a_call_to_time(large, left_out):
    missing = {path for path in REGISTRY.keys() - NEEDS_GPU if not any(calls_of(path, large))}
    assert missing == left_out
    assert LARGE_SAMPLES.keys() <= REGISTRY.keys()


@pytest.mark.parametrize("path", ["add", "arange", "diag_embed", "nn.functional.conv2d"])
def test_a_large_call_has_about_a_million_elements(path):
    assert 800_000 < Bound(tk, next(calls_of(path, large=True))).run().numel() < 1_200_000


def test_only_the_call_is_left_to_time():
    bound = Bound(tk, Call("addmm", "T.addmm(x, y[:, 1:], z, beta=1 / 2)", "float32"))
    assert bound.statement == "a0(a1, a2, a3, beta=a4)"
    x, y, z = (bound.scope[name] for name in "xyz")
    assert bound.run().allclose(x / 2 + y[:, 1:] @ z)


def test_a_wrong_result_is_noticed():
    x = tk.tensor([1.0, 2.0, 300.0])
    assert disagreement((x, x + 1e-5), (x, x)) is None
    for wrong in (x + tk.tensor([0.1, 0, 0]), x.double(), x[None], x * float("nan")):
        assert disagreement((x, wrong), (x, x))
    assert disagreement(tk.tensor([10_001]), tk.tensor([10_000]))


def test_saving_one_suite_keeps_the_others():
    def run(seconds, *suites):
        rows = [report.Row(suite=x, case="add", seconds={"torch": seconds}) for x in suites]
        gaps = [report.Gap(suite=x, case="cuda", reason=str(seconds)) for x in suites]
        return report.gathered("a machine", [*rows, *gaps])

    merged = report.updated(run(1.0, "a", "b", "gone"), run(2.0, "a"), ["a", "b"])
    assert json.loads(report.as_json(merged)) == merged
    assert merged["rows"] == run(2.0, "a")["rows"] + run(1.0, "b")["rows"]
    assert merged["gaps"] == run(2.0, "a")["gaps"] + run(1.0, "b")["gaps"]


@pytest.mark.parametrize("name", ["MLP", "LSTM", "second-order", "transformer", "CNN"])
def test_a_training_step_lowers_the_loss_and_reaches_every_parameter(name):
    program = programs.PROGRAMS[f"{name} step"](tk)
    assert program.step() > program.step()
    assert all(tensor.any() for tensor in program.checked)


def test_a_wrong_gradient_is_noticed_though_adam_hides_it_from_the_loss():
    def program(slope):
        data = programs.Data(tk)
        weight = data.weight(4, 4)
        return programs.training(data, lambda: 1 + slope * weight.sum())

    assert difference(program(1e-6), program(1e-6)) is None
    assert "gradient" in difference(program(1.05e-6), program(1e-6))


def test_each_growth_case_gives_its_known_result():
    x, steps = tk.linspace(1, 2, 4 * 256).view(4, 256), tk.arange(8.0)
    cut, joined = [2 * x], [tk.full((8,), 2.0 * i) for i in range(4)]
    expected = [cut, cut, cut, joined, joined, steps, [2 * steps], [32 * steps]]
    for (prepare, _), result in zip(growth.CASES.values(), expected, strict=True):
        assert disagreement(prepare(tk, 4)(), result) is None


def rows_of(suite, **ratios):
    return [
        report.Row(suite=suite, case=case, seconds={"tensorkit": ratio, "torch": 1.0})
        for case, ratio in ratios.items()
    ]


def test_a_target_is_missed_by_its_mean_or_by_its_worst_cases():
    rows = rows_of("some", a=0.125, b=0.5, c=0.5, d=2.0)
    assert Target("some", 0.6, 1.5, 0.25).is_met(rows)
    assert not Target("some", 0.6, 1.5).is_met(rows)
    assert not Target("some", 0.4).is_met(rows)
    assert {x.work for x in TARGETS if x.suite} <= {*programs.PROGRAMS, *MODELS}


def test_each_of_the_worst_recorded_ops_has_its_reason():
    table = figures.TABLES["worst ops"](figures.recorded())
    assert len(table.splitlines()) == 12
    assert "not yet known" not in table, "add it to benchmarks/reasons.py"


def test_the_tables_lead_with_programs_and_name_the_worst_op():
    ops = rows_of(report.OPS_SUITES[0], add=0.5, cat=8.0)
    run = report.gathered("", [*ops, *rows_of(report.PROGRAMS_SUITE, stencil=0.7)])
    assert readme.table(run).splitlines()[2:] == [
        "| nine whole programs, such as a transformer's training step | 0.70 |  |",
        "| every op, small | 2.00 | 8.00 (`cat`) |",
    ]
    assert "| 2 | 2.00 | 50.0% | `cat` 8.0, `add` 0.5 |" in figures.TABLES["ops"](run)
    assert "| 2.00, 50.0% | **missed** |" in figures.TABLES["targets"](run)
