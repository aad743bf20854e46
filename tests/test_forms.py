"""Methods, operators, aliases, in-place forms and `out=` all agree with the function."""

import pytest

import tensorkit as tk
from tests.calls import calls_of, plainest
from tests.inputs import COMPLEXES, FLOATS, INTEGERS, Case, Scope, cases_of
from tests.on_device import OPS, every_fourth_at_once, home_of, samples_on
from tests.outcomes import (
    Findings,
    Refusal,
    Several,
    Values,
    array_of,
    described,
    name_of,
    observed,
    outcome,
    refusal,
)

_DTYPES = ("bool", "uint8", "int32", "int64", "bfloat16", "float32", "float64", "complex64")
_REFUSED = Refusal(("RuntimeError",))


def _cases(sample, device):
    return cases_of(sample, [dtype for dtype in _DTYPES if dtype in device.dtypes], wild=False)


def _category(dtype):
    return [dtype in kind for kind in (["bool"], INTEGERS, FLOATS, COMPLEXES)].index(True)


def _run(scope, source):
    return observed(scope, scope.run, source, refusals=tk.TensorkitError)


def _written_as(call, case, device, dtype):
    """What the function's result becomes in a target of `dtype`."""
    op, sample = call.entry.op, call.sample
    if op.takes_dtype and not op.exact_target and "dtype=" not in sample:
        sample += f", dtype=T.{dtype}"
    try:
        result = Scope(tk, case, device).run(plainest(op.path, sample).source)
    except tk.TensorkitError as error:
        return refusal(error)
    own = name_of(result.dtype)
    if own != dtype and (op.exact_target or op.takes_dtype or _category(own) > _category(dtype)):
        return _REFUSED
    return described(result.to(getattr(tk, dtype)))


def _with_several_forms():
    return [path for path in OPS if len(calls_of(path)) > len({c.sample for c in calls_of(path)})]


@pytest.mark.parametrize("path", _with_several_forms())
def test_methods_operators_and_aliases(path):
    findings = Findings()
    for call in calls_of(path, aliases=True):
        function = plainest(path, call.sample).source
        if not call.entry.in_place:
            for case in cases_of(
                call.sample, ("bool", "int32", "float16", "complex64"), wild=False
            ):
                actual, expected = (_run(Scope(tk, case), s) for s in (call.source, function))
                findings.compare(f"{call.source} [{case}]", actual, expected)
    findings.check()


@pytest.mark.parametrize("path", [p for p in OPS if any(call.target for call in calls_of(p))])
def test_in_place(path, device):
    findings = Findings()
    for call in calls_of(path, aliases=device.name == "cpu"):
        for case in _cases(call.sample, device) if call.target else ():
            label, scope = f"{call.source} [{case}]", Scope(tk, case, device.name)
            target = scope[call.target]
            alias, expected = target[...], _written_as(call, case, device.name, case.first)
            if isinstance(expected, Values) and expected.shape != target.shape:
                expected = _REFUSED
            try:
                result = scope.run(call.source)
            except tk.TensorkitError:
                findings.require(label, isinstance(expected, Refusal), "was refused")
                findings.require(label, not scope.written(), "was refused, but wrote")
                continue
            findings.require(label, result is target, "did not return its target")
            findings.require(label, set(scope.written()) <= {call.target}, "wrote to an input")
            findings.compare(label, described(alias), expected)
    findings.check()


def _out_calls(path, device):
    for _, text in samples_on(device, path):
        call = plainest(path, text)
        # These give a tuple as long as the rank, and have no `out`.
        if call.source not in ("T.where(x)", "T.nonzero(x, as_tuple=True)"):
            yield call


_WITH_OUT = [path for path in OPS if calls_of(path)[0].entry.takes_out]


def _filled(shape, dtype, device):
    return tk.ones(shape, dtype=getattr(tk, dtype), device=device)


@pytest.mark.parametrize("path", every_fourth_at_once(_WITH_OUT))
def test_out_of_the_results_dtype(path, device):
    findings, home = Findings(), home_of(device.name, path)
    for call in _out_calls(path, home):
        source = call.with_out().source
        for case in _cases(call.sample, device):
            expected = outcome(Scope(tk, case, home).run, call.source, refusals=tk.TensorkitError)
            if isinstance(expected, Refusal):
                continue
            parts = expected.items if isinstance(expected, Several) else [expected]
            # Views with gaps must be written through, and empty tensors resized.
            bases = [_filled((*part.shape, 2), part.dtype, home) for part in parts]
            empties = [_filled(0, part.dtype, home) for part in parts]
            for targets in ([base[..., 0] for base in bases], empties):
                label, scope = f"{source} [{case}]", Scope(tk, case, home)
                scope["out"] = tuple(targets) if len(targets) > 1 else targets[0]
                result = scope.run(source)
                findings.compare(label, described(result), expected)
                returned = result if isinstance(result, tuple) else [result]
                findings.require(label, [*map(id, returned)] == [*map(id, targets)], "not out")
                findings.require(label, not scope.written(), "wrote to an input")
            for base, part in zip(bases, parts, strict=True):
                findings.compare(f"{label}, in its base", described(base[..., 0]), part)
                findings.require(label, (array_of(base)[..., 1] == 1).all(), "wrote in the gaps")
    findings.check()


@pytest.mark.parametrize("path", _WITH_OUT)
def test_out_of_another_dtype_or_shape(path):
    findings = Findings()
    for call in _out_calls(path, "cpu"):
        source = call.with_out().source
        for case in (Case(dtype, dtype) for dtype in ("int32", "float32")):
            plain = outcome(Scope(tk, case).run, call.source, refusals=tk.TensorkitError)
            if isinstance(plain, Refusal):
                continue
            first, *rest = plain.items if isinstance(plain, Several) else [plain]
            trials = [(first.shape, dtype) for dtype in ("bool", "int8", "float16", "complex128")]
            for shape, dtype in [*trials, ((5, 1), first.dtype)]:
                label, scope = f"{source} [{case}] into {dtype}{shape}", Scope(tk, case)
                targets = [_filled(shape, dtype, "cpu")]
                targets += [_filled(part.shape, part.dtype, "cpu") for part in rest]
                scope["out"] = tuple(targets) if rest else targets[0]
                actual = outcome(scope.run, source, refusals=tk.TensorkitError)
                if shape != first.shape or (rest and dtype != first.dtype):
                    expected = _REFUSED
                else:
                    expected = plain if rest else _written_as(call, case, "cpu", dtype)
                findings.compare(label, actual, expected)
                if isinstance(actual, Refusal):
                    untouched = all((array_of(target) == 1).all() for target in targets)
                    findings.require(label, untouched, "was refused, but wrote")
    findings.check()
