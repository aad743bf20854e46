"""Every op gives its recorded answer: values, dtypes, shapes, aliases and refusals.

The answers are PyTorch's, amended where docs/porting.md lists a difference.
"""

import numpy as np
import pytest

import tensorkit as tk
from tests import answers
from tests.calls import plainest
from tests.edge_cases import EDGE_CASES, ZERO_DIM_PROMOTION
from tests.inputs import Scope, cases_of
from tests.on_device import OPS, expected_on, home_of, samples_on
from tests.outcomes import (
    Findings,
    Several,
    Values,
    is_tensor,
    mismatch,
    observed,
    outcome,
    result_of,
)
from tests.programs import run_program
from tests.samples import SAMPLES

# Their answers are about the layout itself.
_LAYOUT_OPS = ("is_contiguous", "stride", "view")


@pytest.mark.parametrize("path", OPS)
def test_op(path, device):
    recorded, findings, home = answers.load(path), Findings(), home_of(device.name, path)

    # A GPU compiles a kernel for each pair, and its ops cast their operands as `to` does.
    all_pairs = home != "cuda:0" or path in ("to", "copy_", "view", "add")

    def run(scope, source):
        result = scope.run(source)
        for tensor in filter(is_tensor, result if isinstance(result, tuple) else [result]):
            assert str(tensor.device) == home, source
        return result

    for sample, text in samples_on(home, path):
        source = plainest(path, text).source
        for case in cases_of(sample, device.dtypes, all_pairs=all_pairs):
            scope, answer = Scope(tk, case, home), recorded[answers.key_of(sample, case)]
            actual = observed(scope, run, scope, source, refusals=tk.TensorkitError)
            expected = expected_on(home, path, sample, case, answer)
            findings.compare(f"{source} [{case}]", actual, expected)
    findings.check()


class ScatteredScope(Scope):
    """The same values, with the axes in reverse order in memory, and gaps between elements."""

    def initial(self, name):
        array = super().initial(name)
        if name == "y" or array.ndim == 0:
            return array[..., ::-1].copy()[..., ::-1] if array.ndim else array
        spread = np.zeros((*array.shape[::-1], 2), array.dtype)[..., 0].T
        spread[...] = array
        return spread


class TransposedScope(Scope):
    def initial(self, name):
        return np.array(super().initial(name), order="F")


@pytest.mark.thorough
@pytest.mark.parametrize("path", sorted(set(OPS) - set(_LAYOUT_OPS)))
def test_op_in_blocks_and_any_layout(path, tiny_blocks):
    recorded, findings = answers.load(path), Findings()
    for sample in SAMPLES[path]:
        source = plainest(path, sample).source
        for case in cases_of(sample, ("bool", "int64", "bfloat16", "float32", "complex64")):
            expected = result_of(recorded[answers.key_of(sample, case)])
            for kind in (Scope, ScatteredScope, TransposedScope):
                actual = outcome(kind(tk, case).run, source, refusals=tk.TensorkitError)
                findings.compare(f"{source} [{case}] in {kind.__name__}", actual, expected)
    findings.check()


class DeepScope(Scope):
    """The same values, with dimensions of length 1 in front, up to the most that are allowed."""

    def initial(self, name):
        array = super().initial(name)
        return array.reshape((1,) * (64 - array.ndim) + array.shape)


def _flattened(answer):
    if isinstance(answer, Several):
        return answer._replace(items=tuple(map(_flattened, answer.items)))
    if isinstance(answer, Values):
        return Values(answer.dtype, (answer.array.size,), answer.array.reshape(-1))
    return answer


_DEEP_SAMPLES = ("x", "x, y", "x, 0.5", "cube, -1")
_RANK_OPS = ("argwhere", "nonzero", "T", "dim", "size", "t", "tolist", "where", *_LAYOUT_OPS)
_RANK_OPS += ("H", "diag_embed", "diagonal", "t_", "unbind", "view_as_real")


@pytest.mark.parametrize(
    "path", [p for p in OPS if p not in _RANK_OPS and set(SAMPLES[p]) & set(_DEEP_SAMPLES)]
)
def test_op_at_64_dimensions(path):
    recorded, findings = answers.load(path), Findings()
    for sample in set(SAMPLES[path]) & set(_DEEP_SAMPLES):
        source = plainest(path, sample).source
        for case in cases_of(sample, ("int8", "float32", "complex32"), wild=False):
            if case.first == case.second:
                actual = outcome(DeepScope(tk, case).run, source, refusals=tk.TensorkitError)
                expected = result_of(recorded[answers.key_of(sample, case)])
                findings.compare(f"{source} [{case}]", _flattened(actual), _flattened(expected))
    findings.check()


@pytest.mark.parametrize("kind", [kind for kind in EDGE_CASES if kind != ZERO_DIM_PROMOTION])
def test_edge_cases(kind):
    recorded, findings = answers.load(kind), Findings()
    for source in EDGE_CASES[kind]:
        for attempt in ("first", "second"):  # The second may come from the tables.
            actual = outcome(run_program, tk, source, refusals=tk.TensorkitError)
            findings.compare(f"{source} ({attempt} time)", actual, recorded[source])
    findings.check()


def test_no_recorded_file_is_stale():
    assert set(answers.FOLDER.iterdir()) == set(map(answers.file_of, [*OPS, *EDGE_CASES]))


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        ("T.tensor([1.0])", "T.tensor([1.00001])"),
        ("T.tensor([1.0])", "T.tensor([nan])"),
        ("T.tensor([nan])", "T.tensor([1.0])"),
        ("T.tensor([inf])", "T.tensor([-inf])"),
        ("T.tensor([3e38])", "T.tensor([inf])"),
        ("T.tensor([1j])", "T.tensor([complex(nan, 1)])"),
        ("T.tensor([2**53])", "T.tensor([2**53 + 1])"),
        ("T.tensor([1])", "T.tensor([1]).int()"),
        ("T.tensor([1])", "T.tensor(1)"),
        ("T.ones(1).max(0)", "tuple(T.ones(1).max(0))"),
        ("T.ones(1)", "T.ones(-1)"),
        ("T.ones(-1)", "T.ones(1)[1]"),
        ("1", "1.0"),
    ],
)
def test_the_comparison_tells_outcomes_apart(actual, expected):
    assert mismatch(outcome(run_program, tk, actual), outcome(run_program, tk, expected))


@pytest.mark.parametrize("source", ["T.ones(undefined)", "T.no_such_op()", "{}[0]", "1 / 0"])
def test_a_mistake_in_a_test_is_not_a_refusal(source):
    with pytest.raises((NameError, AttributeError, KeyError, ZeroDivisionError)):
        outcome(run_program, tk, source)
