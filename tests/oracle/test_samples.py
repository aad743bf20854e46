"""The samples against PyTorch itself."""

import pytest
import torch

import tensorkit as tk
from tests import answers
from tests.calls import calls_of, plainest
from tests.differences import DIFFERENCES
from tests.inputs import Case, Scope, cases_of
from tests.on_device import OPS
from tests.oracle.amendments import registry
from tests.oracle.reference import NAMES, amended_counts, answer, answers_to_record
from tests.outcomes import (
    Findings,
    OracleFault,
    Refusal,
    Several,
    Values,
    mismatch,
    observed,
    outcome,
    result_of,
    without_values,
)
from tests.programs import run_program
from tests.samples import SAMPLES


@pytest.mark.parametrize("path", OPS)
def test_values_for_every_pair_of_dtypes(path):
    findings = Findings()
    for sample in SAMPLES[path]:
        source = plainest(path, sample).source
        for case in cases_of(sample, all_pairs=True):
            scope = Scope(tk, case)
            actual = observed(scope, scope.run, source, refusals=tk.TensorkitError)
            findings.compare(f"{source} [{case}]", actual, answer(path, sample, case))
    findings.check()


@pytest.mark.parametrize("name", NAMES)
def test_the_recorded_answers_are_current(name):
    recorded, live, findings = answers.load(name), answers_to_record(name), Findings()
    assert recorded.keys() == live.keys(), f"run python -m tests.oracle.record {name}"
    for key, value in live.items():
        findings.compare(key, value, recorded[key])
    findings.check()


@pytest.mark.parametrize("path", [name for name in NAMES if name in SAMPLES])
def test_each_amendment_changes_the_pinned_number_of_answers(path):
    assert amended_counts(path) == answers.pinned_counts().get(path, {})


@pytest.mark.parametrize("name", [name for name, entry in DIFFERENCES.items() if entry.example])
def test_each_listed_difference_is_one(name):
    example = DIFFERENCES[name].example
    if name in ("absolute_", "typed checks"):
        with pytest.raises(AttributeError, match="module 'torch' has no attribute"):
            run_program(torch, example)
    elif name in ("module features", "storage options"):
        run_program(torch, example)
        with pytest.raises(AttributeError, match="but tensorkit does not"):
            run_program(tk, example)
    else:
        assert mismatch(*(outcome(run_program, T, example) for T in (tk, torch)))


# The differences "out dtypes" and "out as dtype", and for a bool `out` "complex fill" and "refusal
# by dtype". test_forms.py checks what these ops do instead.
_OWN_RULE_FOR_OUT = """
    abs all any max min clamp clamp_min clamp_max lerp ldexp logsumexp std var mean
    full linspace logspace fft.ifft fft.irfft fft.irfft2 bernoulli normal
    fft.hfft fft.ihfft fft.irfftn cholesky_inverse cholesky_solve matrix_power linalg.matrix_power
    inner linalg.cond linalg.eig linalg.eigvals linalg.lstsq linalg.matrix_rank linalg.pinv
"""
_OUT_DTYPES = ("bool", "uint8", "int64", "float16", "float64", "complex128")


def _typed(library, source, case, out_dtypes=()):
    scope = Scope(library, case)
    outs = tuple(library.empty(0, dtype=getattr(library, dtype)) for dtype in out_dtypes)
    scope["out"] = outs[0] if len(outs) == 1 else outs
    refusals = tk.TensorkitError if library is tk else Exception
    return without_values(outcome(scope.run, source, refusals=refusals))


def _is_gap(theirs, has_out):
    """The difference "missing kernel", and with `out=` "out everywhere" and "out as dtype"."""
    signs = ("not implemented for '",)
    if has_out:
        signs += ("invalid combination", "missing 1 req", "must be Tensor", "mean.dtype_out()")
        signs += ("must match the size of tensor b (0)",)
    return isinstance(theirs, Refusal) and any(sign in theirs.message for sign in signs)


def _variants(call, result):
    yield call.source, ()
    if (
        call.entry.takes_out
        and isinstance(result, Values | Several)
        and call.source != "T.where(x)"
    ):
        own, *rest = [part.dtype for part in getattr(result, "items", [result])]
        is_free = call.entry.op.path not in _OWN_RULE_FOR_OUT.split()
        for dtype in {own, *(_OUT_DTYPES if is_free else ())}:
            yield call.with_out().source, (dtype, *rest)


@pytest.mark.parametrize("path", [path for path in OPS if path not in registry.NOT_IN_PYTORCH])
def test_every_form_accepts_what_pytorchs_does(path):
    """The values are compared with the function's in test_forms.py."""
    recorded, findings = answers.load(path), Findings()
    for call in calls_of(path):
        if call.source == "picks.repeat_interleave()":
            continue  # The difference "counts alone".
        function = plainest(path, call.sample).source
        for case in cases_of(call.sample, wild=False):
            ours, result = (_typed(T, function, case) for T in (tk, torch))
            if mismatch(ours, result):
                # Only an amendment may explain that. PyTorch's other forms then show nothing.
                listed = result_of(recorded[answers.key_of(call.sample, case)])
                label, listed = f"{function} [{case}]", without_values(listed)
                findings.compare(label, ours, listed)
                findings.require(label, mismatch(listed, result), "no amendment changes this")
                continue
            for source, outs in _variants(call, result):
                ours, theirs = (_typed(T, source, case, outs) for T in (tk, torch))
                if source == function or not _is_gap(theirs, bool(outs)):
                    findings.compare(f"{source} [{case}] {outs}", ours, theirs)
    findings.check()


def test_a_fault_in_pytorch_is_not_a_refusal():
    with pytest.raises(RuntimeError, match="allocate"):
        outcome(torch.empty, 2**60)


def test_a_broken_amendment_is_not_a_refusal(monkeypatch):
    broken = [("broken", lambda run, input: run(input).reshape(7))]
    monkeypatch.setitem(registry._AMENDMENTS, "exp", broken)
    with pytest.raises(OracleFault):
        answer("exp", "x", Case())
